"""The two datagrams as C declares them, made from the records that the kernel uses."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rtpredict.engine import records
from rtpredict.engine.records import FRAME, VERDICT, layout_id
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import MAX_DETECTORS, MAX_SIGNALS, REASONS, STATES, STATUSES
from rtpredict.spec.quantities import checked_name, is_signal
from rtpredict.spec.setup import Setup

SAMPLE_BYTES = 8
HEADER_BYTES = FRAME.itemsize - MAX_SIGNALS * SAMPLE_BYTES
_FLAGS = ("ADVISES", "REQUESTS", "PREDICTS_TIME", "LIMITS_DENSITY")


class Field(NamedTuple):
    name: str
    type: str  # As NumPy and MARTe2 both name it, such as uint32 or float64.
    elements: int | None  # None for a single number.
    offset: int


def frame_bytes(signals: Sequence[str]) -> int:
    return HEADER_BYTES + len(signals) * SAMPLE_BYTES


def check_signals(signals: Sequence[str]) -> None:
    """Refuse a list that cannot be the samples of a frame."""
    if not 0 < len(signals) <= MAX_SIGNALS:
        raise InputError(
            f"signals: name from 1 to {MAX_SIGNALS} signals in a frame's order, as in "
            "--signals ip,bt,n_e"
        )
    for index, name in enumerate(signals):
        try:
            checked_name(name)
        except ValueError as error:
            raise InputError(f"signals: {error}") from None
        if not is_signal(name):
            raise InputError(f"signals: {name} is computed by the service; name its signals")
        if name in signals[:index]:
            raise InputError(f"signals: {name} is named twice")


def check_carried(setup: Setup, signals: Sequence[str]) -> None:
    """The same, and refuse a list that lacks a signal of a model."""
    outline = setup.outline()
    if not signals:
        needs = [name for each in outline["detectors"].values() for name in each["signals"]]
        listed = ",".join(dict.fromkeys([*needs, *outline["arming_signals"]]))
        raise InputError(
            f"signals: name the signals in a frame's order; for these models and the arming, give "
            f"--signals {listed}"
        )
    check_signals(signals)
    for name, detector in outline["detectors"].items():
        if missing := [signal for signal in detector["signals"] if signal not in signals]:
            raise InputError(
                f"signals: {name} needs {', '.join(missing)}; add to --signals, and to the frames"
            )


def _fields(record: np.dtype[Any]) -> Iterator[Field]:
    assert record.fields is not None
    for name, (dtype, offset, *_) in record.fields.items():
        yield Field(name, dtype.base.name, dtype.shape[0] if dtype.shape else None, offset)


def frame_fields(signals: Sequence[str]) -> list[Field]:
    *header, samples = _fields(FRAME)
    return [*header, samples._replace(elements=len(signals))]


def verdict_fields() -> list[Field]:
    return list(_fields(VERDICT))


def frame_dtype(signals: Sequence[str]) -> np.dtype[Any]:
    """The kernel's frame, cut off after the sample of the last of these signals."""
    fields = frame_fields(signals)
    return np.dtype([(f.name, f.type, (f.elements,) if f.elements else ()) for f in fields])


def c_string(text: str) -> str:
    def escaped(byte: int) -> str:
        return chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"

    return f'"{"".join(map(escaped, text.encode()))}"'


def _c_detectors(setup: Setup) -> list[str]:
    names = ", ".join(c_string(detector.name) for detector in setup.detectors)
    roles = ", ".join(c_string(detector.role) for detector in setup.detectors)
    return [
        "/* The detectors, in the order of a verdict's arrays and of the bits of `requests`. */",
        f"#define RTP_DETECTORS {len(setup.detectors)}",
        f"#define RTP_DETECTOR_NAMES {{{names}}}",
        f"#define RTP_DETECTOR_ROLES {{{roles}}}",
        "",
    ]


def _c_struct(name: str, fields: list[Field], size: int) -> list[str]:
    lines = [f"typedef struct {name} {{"]
    for field in fields:
        kind = "double" if field.type == "float64" else f"{field.type}_t"
        length = f"[{field.elements}]" if field.elements else ""
        lines.append(f"    {f'{kind} {field.name}{length};':<40} /* At {field.offset}. */")
    check = f"typedef char {name}_has_no_padding[sizeof({name}) == {size} ? 1 : -1];"
    return [*lines, f"}} {name};", check, ""]


def _c_enum(comment: str, prefix: str, values: dict[str, int]) -> list[str]:
    names = ",\n".join(f"    {prefix}{name} = {value}" for name, value in values.items())
    return [f"/* {comment} */", "enum {", names, "};", ""]


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name.upper(): index for index, name in enumerate(names)}


def c_declarations(signals: Sequence[str], setup: Setup | None) -> str:
    """`rtp_frame`, `rtp_verdict` and their constants, for C99 and C++. They need <stdint.h>."""
    check_signals(signals)
    reasons = ", ".join(c_string(reason or "") for reason in REASONS)
    samples = {name: index for index, name in enumerate(signals)}  # Their case may tell them apart.
    lines = [
        f"#define RTP_LAYOUT 0x{layout_id(signals):08x}u /* Put this in each frame's `layout`. */",
        f"#define RTP_SIGNALS {len(signals)}",
        f'#define RTP_SIGNAL_NAMES "{",".join(signals)}"',
        f"#define RTP_MAX_DETECTORS {MAX_DETECTORS}",
        f"#define RTP_NAME_BYTES {records.NAME_BYTES} /* Of each name in `detector_name`. */",
        f"#define RTP_REASONS {{{reasons}}}",
        "",
        *(_c_detectors(setup) if setup else []),
        *_c_enum("Indices into `samples` and `signal_status`.", "RTP_SAMPLE_", samples),
        *_c_enum("Values of `state` and `detector_state`.", "RTP_", _numbered(STATES)),
        *_c_enum("Values of `signal_status`.", "RTP_STATUS_", _numbered(STATUSES)),
        *_c_enum("Bits of `detector_flags`.", "RTP_", {n: getattr(records, n) for n in _FLAGS}),
        "/* Both are little-endian. A sample of NaN is no new sample. */",
        *_c_struct("rtp_frame", frame_fields(signals), frame_bytes(signals)),
        *_c_struct("rtp_verdict", verdict_fields(), VERDICT.itemsize),
    ]
    return "\n".join(lines)


def c_header(signals: Sequence[str], setup: Setup | None = None) -> str:
    return (
        "/* The datagrams of rtpredict, from `rtpredict layout`. */\n"
        "#ifndef RTPREDICT_LAYOUT_H\n#define RTPREDICT_LAYOUT_H\n\n#include <stdint.h>\n\n"
        f"{c_declarations(signals, setup)}\n#endif\n"
    )
