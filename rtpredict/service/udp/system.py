"""The functions of Linux's C library, and two instructions, that the compiled loop uses.

Only compiled code can call these. Each pointer is passed as its address.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_int, _size = types.intc, types.intp

recvfrom = types.ExternalFunction("recvfrom", _size(_int, _size, _size, _int, _size, _size))
sendto = types.ExternalFunction("sendto", _size(_int, _size, _size, _int, _size, _int))
ppoll = types.ExternalFunction("ppoll", _int(_size, _size, _size, _size))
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
def touch(_: Any, address: Any) -> Any:
    """Read one byte, which keeps its line in the cache. The compiler cannot leave this out."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        builder.load_atomic(pointer, "monotonic", 1)
        return context.get_dummy_value()

    return types.none(_size), generate
