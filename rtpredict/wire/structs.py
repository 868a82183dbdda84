"""The frame and the verdict as C structs, made from the records that the kernel uses."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rtpredict.engine import records
from rtpredict.engine.records import FRAME, NAME_BYTES, VERDICT, layout_id
from rtpredict.spec.messages import REASONS, STATES, STATUSES

_FLAGS = ("ADVISES", "REQUESTS", "PREDICTS_TIME", "LIMITS_DENSITY")


class Field(NamedTuple):
    name: str
    scalar: np.dtype[Any]
    shape: tuple[int, ...]  # Empty unless the field is an array.
    offset: int  # Bytes.


def fields(dtype: np.dtype[Any]) -> list[Field]:
    return [
        Field(name, kind.base, kind.shape, offset)
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    ]


def frame_dtype(signals: Sequence[str]) -> np.dtype[Any]:
    """The kernel's frame, cut off after the sample of the last of these signals."""
    *header, samples = fields(FRAME)
    return np.dtype(
        [(each.name, each.scalar) for each in header]
        + [(samples.name, samples.scalar, (len(signals),))]
    )


def c_string(text: str) -> str:
    """A C literal of any text. It is safe in a comment too."""
    plain = " ,.:;-_+=()`'"
    escaped = (
        chr(byte) if chr(byte) in plain or bytes([byte]).isalnum() else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def _struct(name: str, dtype: np.dtype[Any]) -> str:
    lines = [f"typedef struct {name} {{"]
    for field in fields(dtype):
        kind = "double" if field.scalar == np.float64 else f"{field.scalar.name}_t"
        declaration = f"{kind} {field.name}{''.join(f'[{size}]' for size in field.shape)};"
        lines.append(f"    {declaration:<40}/* {field.offset:4} */")
    lines.append(f"}} {name};")
    # C99 has no static_assert, but it refuses an array of negative size.
    lines.append(f"typedef char {name}_size_check[sizeof({name}) == {dtype.itemsize} ? 1 : -1];")
    return "\n".join(lines)


def _enum(prefix: str, members: Iterable[tuple[int, str]]) -> str:
    return "enum {\n" + ",\n".join(f"    {prefix}{name} = {n}" for n, name in members) + "\n};"


def _texts(name: str, texts: Iterable[str | None]) -> str:
    items = "".join(f"    {c_string(text or '')}, \\\n" for text in texts)
    return f"#define {name} {{ \\\n{items}}}"


def c_declarations(signals: Sequence[str]) -> str:
    """Both structs with their constants, for C99 and C++. They need <stdint.h>."""
    return f"""\
/* Every frame must carry this as its `layout`. It stands for the signals and their order. */
#define RTP_LAYOUT UINT32_C(0x{layout_id(signals):08x})

/* Indices into a frame's `samples`, and into a verdict's `signal_status`. */
{_enum("RTP_SIGNAL_", enumerate(signals))}
#define RTP_SIGNALS {len(signals)}
{_texts("RTP_SIGNAL_NAMES", signals)}

/* A verdict's `state`, and each `detector_state`. */
{_enum("RTP_STATE_", enumerate(map(str.upper, STATES)))}
{_texts("RTP_STATE_NAMES", STATES)}

/* Each `signal_status`. */
{_enum("RTP_STATUS_", enumerate(map(str.upper, STATUSES)))}

/* The bits of each `detector_flags`. */
{_enum("RTP_FLAG_", ((getattr(records, name), name) for name in _FLAGS))}

/* A verdict's `reason` is an index into these texts. It is 0 when there is no reason. */
{_texts("RTP_REASON_TEXTS", REASONS)}

/* Each name in `detector_name` has this many bytes. A full one does not end with a zero. */
#define RTP_NAME_BYTES {NAME_BYTES}

/* The comment on a field is its offset. docs/protocol.md gives its meaning.
 * A sample is NaN when the signal has no new one, and `armed` is 1, 0, or -1 for not said. */
{_struct("rtp_frame", frame_dtype(signals))}

/* A number that is missing is NaN. */
{_struct("rtp_verdict", VERDICT)}
"""
