"""The kernels and one program, optimised together into an object file.

The program is constant, so the optimiser puts its sizes and settings straight into the code.
"""

import platform
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from rtpredict.export import kernels
from rtpredict.spec.errors import InputError, option

NATIVE = "native"
# The first is the default. LLVM ends the process if it is given a name that it does not know.
CPUS = (
    ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", NATIVE)
    if platform.machine() == "x86_64"
    else ("generic", NATIVE)
)

# In instructions. In a loop that is written out in full, each signal's settings become constants.
# Above this limit the code only grows: a step takes fewer instructions, but no less time.
UNROLL_LIMIT, USUAL_UNROLL_LIMIT = 3000, 300

_BYTE, _INT, _LONG = map(ir.IntType, (8, 32, 64))
_SHARED = ("rtp_kernel", "rtp_program", "rtp_first_state")  # With c/library.c.in.


def checked_cpu(cpu: str | None) -> str:
    if cpu not in (None, *CPUS):
        raise InputError(f"{option('cpu', cpu)}: on this host, give one of {', '.join(CPUS)}")
    return cpu or CPUS[0]


class _Bytes(ir.FormattedConstant):  # type: ignore[misc]
    """llvmlite's own constant takes seconds to write out a large forest."""

    def __init__(self, block: bytearray) -> None:
        escaped = "\\" + block.hex("\\")
        super().__init__(ir.ArrayType(_BYTE, len(block)), f'c"{escaped}"')


def _caller(program: Any, state: Any) -> str:
    """The data, and `rtp_kernel(state, silent, seconds)`, which gives that data to the kernels."""
    module = ir.Module()

    def constant(name: str, value: Any) -> Any:
        variable = ir.GlobalVariable(module, value.type, name)
        variable.initializer, variable.global_constant = value, True
        variable.align = kernels.ALIGNMENT
        return variable.bitcast(value.type.element.as_pointer())

    def packed(name: str, arrays: Any) -> tuple[Any, Any]:
        block, spans = kernels.pack(arrays)
        table = ir.Constant(ir.ArrayType(_LONG, len(spans)), spans)
        return constant(name, _Bytes(block)), constant(f"{name}_spans", table)

    kind = ir.FunctionType(_INT, [_BYTE.as_pointer(), _INT, ir.DoubleType()])
    function = ir.Function(module, kind, "rtp_kernel")
    block, silent, seconds = function.args
    block.add_attribute("noalias")
    builder = ir.IRBuilder(function.append_basic_block())
    # A Numba function returns a status. It first takes places for its result and its exception.
    result, exception = builder.alloca(_INT), builder.alloca(_BYTE.as_pointer())
    builder.store(_INT(0), result)
    arguments = [result, exception, *packed("rtp_program", program), block]
    arguments += [packed("rtp_first_state", state)[1], silent, seconds]
    kind = ir.FunctionType(_INT, [argument.type for argument in arguments])
    builder.call(ir.Function(module, kind, kernels.ENTRY), arguments)
    builder.ret(builder.load(result))
    return str(module)


def object_file(program: Any, state: Any, cpu: str) -> bytes:
    """Position-independent code for `cpu`. No option lets LLVM change how a number is rounded."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    context = llvm.create_context()  # Its constants are freed with it.
    module = llvm.parse_bitcode(kernels.bitcode(), context)
    caller = llvm.parse_assembly(_caller(program, state), context)
    caller.triple, caller.data_layout = module.triple, module.data_layout
    module.link_in(caller)
    module.get_function(kernels.ENTRY).add_function_attribute("alwaysinline")
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name in _SHARED:
            symbol.visibility = "hidden"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    target = llvm.Target.from_triple(module.triple).create_target_machine(
        cpu=llvm.get_host_cpu_name() if cpu == NATIVE else cpu,
        features=llvm.get_host_cpu_features().flatten() if cpu == NATIVE else "",
        opt=3,
        reloc="pic",
        codemodel="small",
    )
    passes = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=3))
    llvm.set_option("", f"-unroll-threshold={UNROLL_LIMIT}")
    try:
        passes.getModulePassManager().run(module, passes)
    finally:  # The option holds for the whole process, and so for Numba too.
        llvm.set_option("", f"-unroll-threshold={USUAL_UNROLL_LIMIT}")
    return bytes(target.emit_object(module))
