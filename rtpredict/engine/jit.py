"""How the kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's run time, a kernel that allocates does not compile. Without fastmath, NaN checks
# stay, and sums keep their order, so a score is the same live and offline.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False}


def kernel(function: Function) -> Function:
    """A part of an entry point, inlined into it."""
    compiled = numba.njit(
        function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast(Function, compiled)


def _source_digest() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for layer in ("engine", "physics", "spec"):
        for path in sorted((package / layer).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


# Numba's cache sees only an entry point's own file and closure, so each holds this in its closure.
SOURCE_DIGEST = _source_digest()


def entry_point(function: Callable[..., Any], *examples: object) -> Callable[..., Any]:
    """Compile now, for arguments of the examples' types.

    The result skips Numba's dispatch on types, so it can never compile again, and must be given
    exactly those types.
    """
    if numba.config.DISABLE_JIT:
        return function
    types = tuple(numba.typeof(example) for example in examples)
    try:
        compiled = numba.njit(function, cache=True, nogil=True, **_OPTIONS).compile(types)
    except (RuntimeError, OSError):  # No folder can be written, or the disk is full.
        compiled = numba.njit(function, nogil=True, **_OPTIONS).compile(types)
    return cast(Callable[..., Any], compiled)
