"""The engine's own kernels as LLVM code that takes plain pointers. It serves every set-up."""

import gzip
import hashlib
import os
import platform
import subprocess
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from rtpredict.engine import kernel
from rtpredict.engine.assemble import example
from rtpredict.engine.jit import OPTIONS, SOURCE_DIGEST, register_kernels
from rtpredict.engine.state import new_state
from rtpredict.spec.errors import InputError, RunError
from rtpredict.spec.files import replacing

ENTRY = "answer"  # The name of the one function that the code shows to others.
ALIGNMENT = 64  # Bytes: a cache line.


def pack(arrays: Iterable[NDArray[Any]]) -> tuple[bytearray, list[int]]:
    """The arrays in one block, and their spans: the offset and the length of each in turn."""
    block, spans = bytearray(), []
    for array in arrays:
        spans += [len(block), len(array)]
        # NumPy can leave stray bytes of this process between a record's fields.
        clean = np.zeros(len(array), array.dtype)
        for field in array.dtype.names or [...]:
            clean[field] = array[field]
        block += clean.tobytes() + bytes(-array.nbytes % ALIGNMENT)
    return block, spans


def _unpacker(arrays: tuple[NDArray[Any], ...]) -> Any:
    """The inverse of `pack` in compiled code, for tuples of the same type as this one.

    Numba's own `carray` would bring in its allocator.
    """
    assert all(array.ndim == 1 for array in arrays)
    tuple_type = numba.typeof(arrays)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def constant(number: int) -> Any:
            return context.get_constant(types.int64, number)

        block, spans = arguments
        views = []
        for index, array_type in enumerate(tuple_type.types):
            offset = builder.load(builder.gep(spans, [constant(2 * index)]))
            length = builder.load(builder.gep(spans, [constant(2 * index + 1)]))
            view, size = context.make_array(array_type)(context, builder), arrays[index].itemsize
            data = builder.bitcast(builder.gep(block, [offset]), view.data.type)
            populate_array(view, data, [length], [constant(size)], constant(size), meminfo=None)
            views.append(view._getvalue())
        return context.make_tuple(builder, tuple_type, views)

    return intrinsic(lambda _, block, spans: (tuple_type(block, spans), generate))


def _compile_here() -> bytes:
    program = example().program
    unpack_program, unpack_state = _unpacker(program), _unpacker(new_state(program))

    def answer(
        program: Any, program_spans: Any, block: Any, spans: Any, silent: int, seconds: float
    ) -> bool:
        state = unpack_state(block, spans)
        if silent:
            kernel.silence(state, seconds, False)
            return True
        return kernel.step(unpack_program(program, program_spans), state, seconds, 0.0)

    register_kernels()
    packed = types.voidptr, types.CPointer(types.int64)
    signature = types.int32(*packed, *packed, types.int32, types.float64)
    compiled = numba.njit(signature, no_cpython_wrapper=True, **OPTIONS)(answer)
    # Numba's labels are long. LLVM 15 would cut them short as it reads them, and then confuse them.
    llvm.set_option("", "-non-global-value-max-name-size=1000000")
    module = llvm.parse_assembly(compiled.inspect_llvm(signature.args))
    module.verify()
    module.get_function(compiled.overloads[signature.args].fndesc.mangled_name).name = ENTRY
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != ENTRY and not symbol.is_declaration:
            symbol.linkage = "internal"
    # The loops stay as they are until a program says how long each is.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    tuning.slp_vectorization = False
    target = llvm.Target.from_triple(module.triple).create_target_machine()
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(module.as_bitcode())


def _compile() -> bytes:
    """In a process of its own, since only there can Numba be told not to optimise for this host."""
    environment = os.environ | {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    code = f"import sys, {__name__} as kernels; sys.stdout.buffer.write(kernels._compile_here())"
    done = subprocess.run([sys.executable, "-P", "-c", code], env=environment, capture_output=True)
    if done.returncode:
        raise RunError(f"compiling the kernels failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def _cache_file() -> Path:
    makers = SOURCE_DIGEST, numba.__version__, llvm.llvm_version_info, platform.machine()
    digest = hashlib.sha256(repr(makers).encode() + Path(__file__).read_bytes()).hexdigest()
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rtpredict")
    return Path(numba.config.CACHE_DIR or usual, f"kernels-{digest[:20]}.bc.gz")


@cache
def bitcode() -> bytes:
    """Compiling takes a while, so the result is kept. Its checksum shows a damaged file."""
    with suppress(OSError, EOFError, RuntimeError, zlib.error):
        if kept := gzip.decompress(_cache_file().read_bytes()):
            return kept
    code = _compile()
    with suppress(OSError, RuntimeError, InputError):  # There is no folder that can be written.
        (path := _cache_file()).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(gzip.compress(code))
    return code
