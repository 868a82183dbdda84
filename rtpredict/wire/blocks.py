"""The block of frames that may follow a monitor message's own, as rows of a fixed layout."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.spec.messages import PLOTTED_FEATURES, MonitorMessage


@cache
def row_dtype(detectors: int, signals: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("seq", "<i8"),
            ("time", "<f8"),
            ("latency", "<f8"),
            ("features", "<f8", (len(PLOTTED_FEATURES),)),
            ("score", "<f8", (detectors,)),
            ("time_to_disruption", "<f8", (detectors,)),
            ("samples", "<f8", (signals,)),
        ]
    )


class Block(NamedTuple):
    """All that a row does not hold is as in the message."""

    rows: NDArray[Any]
    samples: dict[str, NDArray[np.float64]]  # Those of the rows, by signal.


def block_in(message: MonitorMessage) -> Block | None:
    if (following := message.get("following")) is None:
        return None
    signals = following["signals"]
    rows = np.frombuffer(following["rows"], row_dtype(len(message["detectors"]), len(signals)))
    return Block(rows, dict(zip(signals, rows["samples"].T, strict=True)))
