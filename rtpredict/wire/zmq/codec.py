"""Bytes from the frames endpoint to Python values, within stated limits."""

from typing import Any

from msgpack import unpackb

from rtpredict.spec.errors import MalformedFrame

MAX_FRAME_BYTES = 64 * 2**10  # Room for two thousand signals.
MAX_ARRAY_ITEMS = 1024  # msgpack trusts an array's header, and allocates that many items.


class OversizedFrame(MalformedFrame):
    pass


def decode_frame(message: bytes) -> Any:
    """The value that a message holds. `Engine.step` checks that it is a frame."""
    if len(message) > MAX_FRAME_BYTES:
        raise OversizedFrame(f"it has {len(message)} bytes, and the limit is {MAX_FRAME_BYTES}")
    try:
        # Neither an unknown key of any type nor a signal of broken text may cost the whole frame.
        return unpackb(
            message, strict_map_key=False, unicode_errors="replace", max_array_len=MAX_ARRAY_ITEMS
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise MalformedFrame(f"it is not valid msgpack ({type(error).__name__})") from None
