"""Lets the frames that change only a verdict's numbers share one monitor message.

A message with all its detail takes longer to make and to read than a period of 0.1 ms.
"""

import numpy as np

from rtpredict.engine.records import Records
from rtpredict.service.stage import Stage
from rtpredict.spec.messages import PLOTTED_FEATURES, Following
from rtpredict.wire.blocks import row_dtype

_CODES = ("state", "armed", "test", "reason", "requests", "alarm_number", "other_shot")


def starts(entries: Records) -> list[int]:
    """Where an entry of the ring differs from the one before in more than its numbers."""
    if len(entries) == 1:
        return [0]
    verdicts, frames = entries["verdict"][:, 0], entries["frame"]
    alike = np.column_stack(
        [
            *(verdicts[name] for name in _CODES),
            *(verdicts["detector_state"], np.isnan(verdicts["score"])),
            *(frames["armed"], frames["last"], entries["totals"]["shots"]),
        ]
    )
    statuses, beats = verdicts["signal_status"], verdicts["heartbeat"] != 0
    differs = (alike[1:] != alike[:-1]).any(axis=1) | beats[1:] | beats[:-1]
    # The signals' statuses count only where there is a reason to put in words.
    differs |= (verdicts["reason"][1:] != 0) & (statuses[1:] != statuses[:-1]).any(axis=1)
    return [0, *(np.flatnonzero(differs) + 1).tolist()]


def following(entries: Records, stage: Stage) -> Following:
    count = len(stage.setup.detectors)
    rows = np.empty(len(entries), row_dtype(count, len(stage.signals)))
    for name in ("seq", "time", "samples"):
        rows[name] = entries["frame"][name]
    for name in ("score", "time_to_disruption"):
        rows[name] = entries["verdict"][name][:, 0, :count]
    rows["latency"] = entries["sent_at"] - entries["received_at"]
    rows["features"] = entries["values"][:, stage.view.slots(PLOTTED_FEATURES)]
    return {"signals": stage.signals, "rows": rows.tobytes()}
