"""How the kernels are compiled and cached. Every use of Numba's private names is here."""

import hashlib
import linecache
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

# Without Numba's run time, a kernel that allocates does not compile. Without fastmath, NaN checks
# stay, and sums keep their order, so a score is the same live and offline.
OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False}
OPTIONS["no_cfunc_wrapper"] = True  # Nothing calls such a wrapper, and each takes long to compile.

KERNELS: dict[Callable[..., Any], bool] = {}  # With whether each is inlined.
_unregistered: list[Callable[..., Any]] = []
_compiling = threading.RLock()
_results: dict[object, Any] = {}  # What Numba knows of each entry point.


def kernel(function: Function, inlined: bool = True) -> Function:
    """Let compiled code call this function, which it inlines. To Python it stays as it is."""
    KERNELS[function] = inlined
    _unregistered.append(function)
    return function


def register_kernels() -> None:
    """Load Numba, and tell it of every kernel so far. `entry_point` does this by itself."""
    from numba.extending import register_jitable

    with _compiling:
        _register_span()
        while _unregistered:
            function = _unregistered.pop()
            options = {"forceinline": KERNELS[function], "pipeline_class": _linking_compiler()}
            register_jitable(**options, **OPTIONS)(function)


@cache
def _linking_compiler() -> type:
    """Numba would optimise each kernel, and make machine code of it, again within each caller.

    A kernel is only ever run as part of an entry point, so that is left until there.
    """
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

    class Library(JITCodeLibrary):  # type: ignore[misc]
        @property
        def codegen(self) -> Any:
            generator = copy(self._codegen)
            generator.set_env = lambda *_: None  # It would write into the machine code's data.
            return generator

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            self._ensure_finalized()
            return 0

    class LinkingCompiler(Compiler):  # type: ignore[misc]
        def __init__(self, typing: Any, target: Any, _: None, *more: Any) -> None:
            super().__init__(typing, target, Library(target.codegen(), "kernel"), *more)

    return LinkingCompiler


def span(array: Array, first: int, end: int) -> Array:
    """`array[first:end]`, for bounds that are known to be inside it. Compiled, it checks none."""
    return cast(Array, array[first:end])


@cache
def _register_span() -> None:
    from numba import types
    from numba.extending import lower_builtin, type_callable

    def view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        first, end = (builder.zext(bound, array.nitems.type) for bound in arguments[1:])
        array.data, array.nitems = builder.gep(array.data, [first]), builder.sub(end, first)
        array.shape = builder.insert_value(array.shape, array.nitems, 0)
        return array._getvalue()

    type_callable(span)(lambda _: lambda array, first, end: array)
    lower_builtin(span, types.Array, types.uint32, types.uint32)(view)


def generated(name: str, lines: list[str], scope: dict[str, Any]) -> Callable[..., Any]:
    """The kernel that these lines define, since Numba cannot loop over a list of functions.

    The text is made only from the functions' own names, never from a model.
    """
    module = sys._getframe(1).f_globals["__name__"]  # It belongs to the caller.
    scope, file = scope | {"__name__": module}, f"<kernel {module}.{name}>"
    text = "\n".join(lines) + "\n"
    linecache.cache[file] = len(text), None, text.splitlines(True), file  # For `inspect`.
    exec(compile(text, file, "exec"), scope)
    return kernel(cast(Callable[..., Any], scope[name]))


def _source_digest() -> str:
    """Of every file from which a kernel may take code or a constant."""
    package = Path(__file__).parents[1]
    files = [*package.glob("engine/**/*.py"), *package.glob("physics/*.py")]
    files += [package / "spec" / "messages.py", package / "spec" / "model" / "steps.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()


# Numba's cache sees only an entry point's own file and closure, so each holds this in its closure.
SOURCE_DIGEST = _source_digest()


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@contextmanager
def _sealed_cache(folder: Path, function: Callable[..., Any]) -> Iterator[None]:
    """Numba runs whatever its cache holds, even a file that a power cut has damaged.

    So each of the function's files has a checksum beside it, and one that differs is removed.
    """
    name = function.__qualname__.replace("<", "").replace(">", "")
    pattern = f"{Path(function.__code__.co_filename).stem}.{name}-*.nb[ic]"
    for path in folder.glob(pattern):
        seal = Path(f"{path}.sha256")
        with suppress(FileNotFoundError):  # Another process may be doing the same.
            if not seal.exists() or seal.read_bytes() != _checksum(path):
                path.unlink()
    before = {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}
    yield
    for path in folder.glob(pattern):
        with suppress(OSError):
            if before.get(path) != path.stat().st_mtime_ns:
                Path(f"{path}.sha256").write_bytes(_checksum(path))


def entry_point(function: Callable[..., Any], *examples: object) -> Callable[..., Any]:
    """Compile now, for arguments of the examples' types. The result runs without the GIL.

    It skips Numba's dispatch on types, so it can never compile again, and must be given exactly
    those types.
    """
    with _compiling:
        import numba

        if numba.config.DISABLE_JIT:
            return function
        register_kernels()
        types = tuple(numba.typeof(example) for example in examples)
        try:
            dispatcher = numba.njit(function, cache=True, nogil=True, **OPTIONS)
            # The usual way first imports all that compiling needs, which takes half a second.
            dispatcher._cache.load_overload = dispatcher._cache._load_overload
            with _sealed_cache(Path(dispatcher.stats.cache_path), function):
                compiled = dispatcher.compile(types)
        except (RuntimeError, OSError):  # No folder can be written, or the disk is full.
            dispatcher = numba.njit(function, nogil=True, **OPTIONS)
            compiled = dispatcher.compile(types)
        _results[compiled] = dispatcher.overloads[types]
    return cast(Callable[..., Any], compiled)


def address_of(compiled: Callable[..., Any]) -> int:
    """Of an entry point's machine code, which has Numba's calling convention. 0 if it has none."""
    result = _results.get(compiled)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name) if result else 0


def caller_by_address() -> Any:
    """A function by which compiled code calls the engine's `answer` at its `address_of`."""
    from numba import types
    from numba.extending import intrinsic

    def call(
        _: Any, address: Any, program: Any, state: Any, event: Any, time: Any, wait: Any
    ) -> Any:
        kinds = program, state, types.int64, types.float64, types.float64

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention = context.call_conv
            pointer = convention.get_function_type(types.boolean, kinds).as_pointer()
            function = builder.inttoptr(values[0], pointer)
            return convention.call_function(builder, function, types.boolean, kinds, values[1:])[1]

        return types.boolean(types.intp, *kinds), generate

    return intrinsic(call)
