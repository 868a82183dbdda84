"""What the compiled loop uses of Linux's C library, and of the processor.

Only compiled code can call these. Each pointer is passed as its address.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from rtpredict.engine.jit import SOURCE_DIGEST, kernel

CACHE_LINE = 64  # Bytes.
SIOCGSTAMPNS = 0x8907  # Asks a socket when its last datagram came, by the wall clock.

_int, _size = types.intc, types.intp

recvfrom = types.ExternalFunction("recvfrom", _size(_int, _size, _size, _int, _size, _size))
sendto = types.ExternalFunction("sendto", _size(_int, _size, _size, _int, _size, _int))
ppoll = types.ExternalFunction("ppoll", _int(_size, _size, _size, _size))
ioctl = types.ExternalFunction("ioctl", _int(_int, _size, _size))
clock_gettime = types.ExternalFunction("clock_gettime", _int(_int, _size))
sched_yield = types.ExternalFunction("sched_yield", _int())
sched_getcpu = types.ExternalFunction("sched_getcpu", _int())
memcpy = types.ExternalFunction("memmove", _size(_size, _size, _size))
memcmp = types.ExternalFunction("memcmp", _int(_size, _size, _size))


@intrinsic  # type: ignore[untyped-decorator]
def fence(_: Any) -> Any:
    """Other threads see all that was written before this, before anything that follows it."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("acq_rel")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic  # type: ignore[untyped-decorator]
def read_byte(_: Any, address: Any) -> Any:
    """This also keeps its line in the cache. The compiler cannot leave this out."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        return builder.load_atomic(pointer, "monotonic", 1)

    return types.uint8(_size), generate


@kernel
def keep_cached(spans: NDArray[np.intp]) -> None:
    """Each row is the address and the size of a piece of memory."""
    for span in spans:
        for address in range(span[0], span[0] + span[1], CACHE_LINE):
            read_byte(address)


@kernel
def clock(which: int, timespec: NDArray[np.int64]) -> float:
    clock_gettime(which, timespec.ctypes.data)
    return float(timespec[0] + 1e-9 * timespec[1])


def source_digest() -> str:
    """Of every file from which the loop may take code or a constant."""
    package = Path(__file__).parents[2]
    files = sorted([*package.glob("service/**/*.py"), *package.glob("wire/**/*.py")])
    return SOURCE_DIGEST + hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
