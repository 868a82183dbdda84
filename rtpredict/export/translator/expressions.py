"""Python's expressions as C."""

import ast
import builtins
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from rtpredict.engine import jit
from rtpredict.export.translator.unit import Unit, field_name
from rtpredict.export.translator.values import (
    AN_ELEMENT,
    AND,
    ATOM,
    BITS,
    BOOL,
    CHOICE,
    COMPARISON,
    DOUBLE,
    INT,
    OR,
    PRODUCT,
    SINGLE,
    SUM,
    UNARY,
    UNSIGNED,
    Array,
    Type,
    Unsupported,
    Value,
    cast,
    converted,
    fitted,
    is_number,
    is_record,
    joined,
    literal,
    made_of,
    number_type,
    promoted,
)

# The sign in C, how loosely it binds, and how loosely each of its operands may.
INFIX: dict[type, tuple[str, int, int, int]] = {
    ast.Add: ("+", SUM, SUM, PRODUCT),
    ast.Sub: ("-", SUM, SUM, PRODUCT),
    ast.Mult: ("*", PRODUCT, PRODUCT, UNARY),
    ast.Div: ("/", PRODUCT, PRODUCT, UNARY),
    ast.BitAnd: ("&", BITS, UNARY, UNARY),
    ast.BitOr: ("|", BITS, UNARY, UNARY),
    ast.BitXor: ("^", BITS, UNARY, UNARY),
    ast.LShift: ("<<", BITS, UNARY, UNARY),
    ast.RShift: (">>", BITS, UNARY, UNARY),
}
COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
LIBM = (
    *(math.exp, math.expm1, math.log, math.log1p, math.log2, math.log10, math.sqrt, math.tanh),
    *(math.erf, math.erfc, math.sin, math.cos, math.copysign, math.pow, math.fabs),
)
TESTS = math.isnan, math.isinf, math.isfinite
ROUNDINGS = math.floor, math.ceil
CONVERSIONS = {bool: BOOL, int: INT, float: DOUBLE}


def _call(name: str, kind: Type, *arguments: Value) -> Value:
    return made_of(f"{name}({', '.join(each.text for each in arguments)})", kind, ATOM, *arguments)


def _libm(name: str, *arguments: Value) -> Value:
    kind = SINGLE if all(each.type == SINGLE for each in arguments) else DOUBLE
    return _call(name + "f" * (kind == SINGLE), kind, *(cast(each, kind) for each in arguments))


def _all_of(values: Sequence[Value], binding: int = AND) -> Value:
    """Or any of them. Brackets are kept where a compiler would ask for them."""
    if len(values) == 1:
        return values[0]
    texts = (cast(each, BOOL).within(COMPARISON, binding) for each in values)
    text = (" && " if binding == AND else " || ").join(texts)
    return made_of(text, BOOL, binding, *values, in_order=True)


def _negated(value: Value) -> Value:
    if is_number(value.type) and value.type != BOOL:
        return compared(value, "==", literal(0))
    return made_of(f"!{value.within(ATOM)}", BOOL, COMPARISON, value)


def _chosen(test: Value, first: Value, second: Value) -> Value:
    kind = joined(first.type, second.type)
    if isinstance(kind, Array) or is_record(kind):
        raise Unsupported("a choice between arrays or records")
    test, first, second = cast(test, BOOL), fitted(first, kind), fitted(second, kind)
    text = (
        f"{test.within(COMPARISON, AND, OR)} ? {first.within(SUM)} : {second.within(SUM, CHOICE)}"
    )
    made = made_of(text, kind, CHOICE, test, first, second, in_order=True)
    return replace(made, narrow=first.narrow and second.narrow)


def compared(left: Value, sign: str, right: Value) -> Value:
    promoted(left, right)  # Both must be numbers.
    kind = np.result_type(left.type, right.type)
    for one, other in (left, right), (right, left):
        if one.type.kind == "u" and one.type.itemsize >= 4 and other.type.kind == "i":
            if other.constant is not None and 0 <= other.constant <= np.iinfo(one.type).max:
                kind = one.type
            elif other.narrow or other.type != INT:  # C would make it unsigned.
                left, right = cast(left, kind), cast(right, kind)
    left, right = converted(left, kind), converted(right, kind)
    return made_of(f"{left.within(SUM)} {sign} {right.within(SUM)}", BOOL, COMPARISON, left, right)


def infix(left: Value, operator: type, right: Value) -> Value:
    sign, binding, left_binding, right_binding = INFIX[operator]
    kind = promoted(left, right)
    if binding == BITS and kind.kind == "f":
        raise Unsupported("bit operations on a float")
    if sign in ("<<", ">>"):
        kind = UNSIGNED if left.type.kind == "u" else INT
        left = cast(left, kind)
    elif not (binding == BITS and left.type == right.type == BOOL):
        kind = DOUBLE if sign == "/" and kind.kind != "f" else kind
        left, right = converted(left, kind), converted(right, kind)
        if left.narrow and right.narrow:  # C would work in the narrower type.
            if sign == "&" and (right.constant or 0) > 0:  # A mask gives the same in either.
                text = f"{left.within(UNARY)} & {right.within(UNARY)}"
                return replace(made_of(text, kind, BITS, left, right), narrow=True)
            left = cast(left, kind)
    else:
        kind = BOOL
    text = f"{left.within(left_binding)} {sign} {right.within(right_binding)}"
    return made_of(text, kind, binding, left, right)


def address(value: Value) -> Value:
    """A record as a pointer to it."""
    if not is_record(value.type) or value.pointer:
        return value
    return replace(value, text=f"&{value.text}", binding=UNARY, pointer=True)


def sliced(array: Value, first: Value | None, end: Value | None) -> Value:
    if array.length is None or not isinstance(array.type, Array):
        raise Unsupported("a slice of anything but an array")
    first, end = (each and _from_start(array, each) for each in (first, end))
    length = converted(end or array.length, INT)
    if first:
        text = f"{array.within(SUM)} + {first.within(PRODUCT)}"
        length = infix(length, ast.Sub, converted(first, INT))
        array = replace(made_of(text, array.type, SUM, array, first), roots=array.roots)
    return replace(array, length=length, items=(), reads=array.reads | length.reads)


def _from_start(array: Value, index: Value) -> Value:
    if not is_number(index.type) or index.type.kind not in "iu":
        raise Unsupported("an index that is not an integer")
    if index.constant is not None and index.constant < 0 and array.length:
        return infix(array.length, ast.Sub, literal(-index.constant))
    return index


class Expressions:
    """Of one function."""

    def __init__(self, unit: Unit, function: Callable[..., Any]) -> None:
        self.unit, self.function = unit, function
        self.written: set[str] = set()  # The parameters through which the function writes.

    def variable(self, name: str) -> Value | None:
        raise NotImplementedError

    def call_kernel(self, kernel: Callable[..., Any], arguments: Sequence[Value]) -> Value:
        raise NotImplementedError

    def outside(self, node: ast.expr) -> tuple[ModuleType, str, Any] | None:
        """What a name that is no variable stands for, with the module in which it was found."""
        match node:
            case ast.Name(name) if name not in self.function.__code__.co_varnames:
                scope = vars(builtins) | self.function.__globals__
                if name not in scope:
                    raise Unsupported(f"{name}, which is not one of the module's names")
                return sys.modules[self.function.__module__], name, scope[name]
            case ast.Attribute(owner, name):
                if (found := self.outside(owner)) and isinstance(found[2], ModuleType):
                    return found[2], name, getattr(found[2], name)
        return None

    def condition(self, node: ast.expr) -> Value:
        if isinstance(node, ast.BoolOp):
            binding = AND if isinstance(node.op, ast.And) else OR
            return _all_of([self.condition(each) for each in node.values], binding)
        return cast(self.value(node), BOOL)

    def value(self, node: ast.expr) -> Value:
        if found := self.outside(node):
            return self.unit.constant(*found)
        match node:
            case ast.Constant(number):
                return literal(number)
            case ast.Name(name) if variable := self.variable(name):
                return variable
            case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(str(name))):
                return self._field(self.value(owner), name)
            case ast.Subscript(array, ast.Slice(first, end, None)):
                bounds = (self.value(each) if each else None for each in (first, end))
                return sliced(self.value(array), *bounds)
            case ast.Subscript(array, index) if not isinstance(index, ast.Slice):
                indices = index.elts if isinstance(index, ast.Tuple) else [index]
                return reduce(self.element, map(self.value, indices), self.value(array))
            case ast.Tuple(items):
                return self.packed([self.value(each) for each in items])
            case ast.UnaryOp(ast.Not(), ast.BoolOp() as operand):
                return _negated(self.condition(operand))
            case ast.UnaryOp(operator, operand):
                return self._unary(operator, self.value(operand))
            case ast.BinOp(left, operator, right):
                return self.binary(self.value(left), type(operator), self.value(right))
            case ast.BoolOp(operator, operands):
                if all(self.value(each).type == BOOL for each in operands):
                    return self.condition(node)
                raise Unsupported("`and` or `or` whose value is a number, outside bool()")
            case ast.Compare(left, operators, others):
                values = [self.value(each) for each in (left, *others)]
                if any(each.writes for each in values[1:-1]):
                    raise Unsupported("a call that writes, between two comparisons")
                return _all_of(list(map(self._comparison, values, operators, values[1:])))
            case ast.IfExp(test, first, second):
                return _chosen(self.condition(test), self.value(first), self.value(second))
            case ast.Call(function, arguments, []):
                return self._any_call(function, arguments)
        raise Unsupported(f"`{ast.unparse(node)}`")

    def _loaded(self, made: Value, owner: Value, place: str) -> Value:
        changes = is_number(made.type) and owner.roots & self.written
        return replace(
            made, roots=owner.roots, reads=made.reads | {place} if changes else made.reads
        )

    def _field(self, record: Value, name: str) -> Value:
        if not is_record(record.type) or name not in record.type.names:
            raise Unsupported(f"the attribute {name}, which is no field of a record")
        kind = record.type[name]
        text = f"{record.text}{'->' if record.pointer else '.'}{field_name(name)}"
        made = made_of(text, reduce(lambda of, _: Array(of), kind.shape, kind.base), ATOM, record)
        if kind.shape:
            length = Value(f"LENGTH({text})", INT) if kind.shape[0] else literal(0)
            made = replace(made, length=length)
        return self._loaded(made, record, f".{name}")

    def element(self, array: Value, index: Value) -> Value:
        index = _from_start(array, index)
        if isinstance(array.type, Array):
            text = f"{array.within(ATOM)}[{index.text}]"
            made = made_of(text, array.type.element, ATOM, array, index)
            return self._loaded(made, array, AN_ELEMENT)
        if isinstance(array.type, tuple) and len(set(array.type)) == 1:
            text = f"{array.within(ATOM)}.at[{index.text}]"
            return made_of(text, array.type[0], ATOM, array, index)
        if isinstance(array.type, tuple) and index.constant is not None:
            text = f"{array.within(ATOM)}.at{index.constant}"
            return made_of(text, array.type[index.constant], ATOM, array)
        raise Unsupported("an index into something that is neither an array nor a tuple")

    def packed(self, items: Sequence[Value]) -> Value:
        kinds = tuple(each.type for each in items)
        name = "a tuple of anything but numbers"  # Those can only be unpacked at once.
        if all(map(is_number, kinds)):
            parameters = {f"at{n}": kind for n, kind in enumerate(kinds)}
            listed, struct = ", ".join(parameters), self.unit.type_name(kinds)
            listed = f"{{{listed}}}" if len(set(kinds)) == 1 else listed
            body = f"{struct} made = {{{listed}}};", "return made;"
            name = self.unit.helper(f"new_{struct}", kinds, parameters, *body)
        text = f"{name}({', '.join(each.text for each in items)})"
        made = made_of(text, kinds, ATOM, *items, in_order=True)
        return replace(made, items=tuple(items), length=literal(len(items)))

    def _unary(self, operator: ast.unaryop, operand: Value) -> Value:
        if isinstance(operator, ast.Not):
            return _negated(operand)
        kind = promoted(operand, operand)
        if isinstance(operator, ast.USub) and operand.type.kind in "if":
            if operand.constant is not None:
                text = f"-{operand.within(ATOM)}"
                return replace(operand, text=text, binding=UNARY, constant=-operand.constant)
            return made_of(f"-{cast(operand, kind).within(ATOM)}", kind, UNARY, operand)
        if isinstance(operator, ast.Invert) and operand.type in (INT, UNSIGNED):
            return made_of(f"~{cast(operand, kind).within(ATOM)}", kind, UNARY, operand)
        raise Unsupported(f"this sign before a number of the type {operand.type}")

    def _comparison(self, left: Value, operator: ast.cmpop, right: Value) -> Value:
        if type(operator) in COMPARISONS:
            return compared(left, COMPARISONS[type(operator)], right)
        if isinstance(operator, ast.In | ast.NotIn) and right.items and not left.writes:
            found = _all_of([compared(left, "==", each) for each in right.items], OR)
            return found if isinstance(operator, ast.In) else _negated(found)
        raise Unsupported("`is`, or `in` with anything but a tuple")

    def _helped(self, name: str, kind: Any, result: str, *arguments: Value) -> Value:
        """A call of a function of `a` and `b` that C lacks."""
        parameters = dict.fromkeys("ab"[: len(arguments)], kind)
        name = self.unit.helper(f"{name}_{kind.name}", kind, parameters, f"return {result};")
        return _call(name, kind, *(converted(each, kind) for each in arguments))

    def binary(self, left: Value, operator: type, right: Value) -> Value:
        if operator in INFIX:
            return infix(left, operator, right)
        kind = promoted(left, right)
        if operator is ast.Pow and right.type.kind == "f":
            return _libm("pow", left, right)
        if operator is ast.Pow and right.constant in (2, 3):  # Numba multiplies too.
            name, product = ("square", "a * a") if right.constant == 2 else ("cube", "a * a * a")
            return self._helped(name, left.type if kind.kind == "f" else kind, product, left)
        if operator in (ast.FloorDiv, ast.Mod) and kind.kind != "f":
            down = " - (a % b != 0 && (a < 0) != (b < 0))" if kind == INT else ""  # C truncates.
            if operator is ast.FloorDiv:
                return self._helped("quotient", kind, f"b == 0 ? 0 : a / b{down}", left, right)
            rest = f"a - b * (a / b{down})" if down else "a % b"
            return self._helped("remainder", kind, f"b == 0 ? 0 : {rest}", left, right)
        raise Unsupported("this operator, on numbers of these types")

    def _any_call(self, function: ast.expr, nodes: Sequence[ast.expr]) -> Value:
        match function, nodes:
            case ast.Attribute(owner, "view"), [wanted] if found := self.outside(wanted):
                return self._viewed(self.value(owner), np.dtype(found[2]))
        if not (found := self.outside(function)):
            raise Unsupported(f"a call of `{ast.unparse(function)}`")
        callee = found[2]
        if callee is bool and len(nodes) == 1:
            return self.condition(nodes[0])
        arguments = [self.value(each) for each in nodes]
        if callee in jit.KERNELS:
            return self.call_kernel(callee, arguments)
        match arguments:
            case [array, first, end] if callee is jit.span:
                return sliced(array, first, end)
            case [array] if callee is len and array.length:
                return array.length
            case [number] if callee in CONVERSIONS:
                kept = callee is float and number.type == SINGLE  # Numba leaves it as it is.
                return number if kept else cast(number, CONVERSIONS[callee])
            case [number] if isinstance(callee, type) and issubclass(callee, np.number):
                return cast(number, np.dtype(callee))
            case [number] if callee is abs and promoted(number, number).kind == "f":
                return _libm("fabs", number)
            case [number] if callee is abs and number.type.kind == "i":
                return self._helped("abs", INT, "a < 0 ? -a : a", number)
            case [number] if callee in TESTS:
                real = cast(number, promoted(number, Value("", SINGLE)))
                return _call(callee.__name__, BOOL, real)
            case [number] if callee in ROUNDINGS:
                return cast(_libm(callee.__name__, number), INT)
            case [_, *_] if callee in LIBM:
                return _libm(callee.__name__, *arguments)
            case [_, _, *_] if callee in (min, max):
                # Unlike fmin, it keeps a NaN that comes first.
                result = "b < a ? b : a" if callee is min else "b > a ? b : a"

                def either(a: Value, b: Value) -> Value:
                    return self._helped(callee.__name__, joined(a.type, b.type), result, a, b)

                return reduce(either, arguments)
        raise Unsupported(f"this call of `{ast.unparse(function)}`")

    def _viewed(self, number: Value, kind: np.dtype[Any]) -> Value:
        if not is_number(number.type) or number.type.itemsize != kind.itemsize:
            raise Unsupported("`view` of anything but one number of the same size")
        body = f"{number_type(kind)} b;", "memcpy(&b, &a, sizeof b);", "return b;"
        name = f"{number.type.name}_as_{kind.name}"
        return _call(self.unit.helper(name, kind, {"a": number.type}, *body), kind, number)
