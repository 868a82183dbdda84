"""An expression of C with the type that Numba would give it, and the rules for mixing types."""

from dataclasses import dataclass, replace
from math import isinf, isnan
from typing import Any

import numpy as np

BOOL, INT, UNSIGNED, SINGLE, DOUBLE = map(np.dtype, ("?", "i8", "u8", "f4", "f8"))

# How loosely an expression of C binds.
ATOM, UNARY, PRODUCT, SUM, COMPARISON, BITS, AND, OR, CHOICE = range(9)

# In `Value.reads`, beside the names of variables and each field's name after a dot.
AN_ELEMENT, ANY_MEMORY = ".[]", ".*"


class Unsupported(Exception):
    """A kernel uses more of Python than can be translated."""


@dataclass(frozen=True)
class Array:
    element: "Type"


# A dtype is a number or a record, a tuple has the types of its items, and None is no value.
Type = np.dtype[Any] | Array | tuple[np.dtype[Any], ...] | None


@dataclass(frozen=True)
class Value:
    text: str
    type: Any
    binding: int = ATOM
    constant: Any = None  # Its number, if that is known.
    narrow: bool = False  # True if its type in C is narrower than `type`, as that of `1` is.
    pointer: bool = False  # True for a record that the text points to.
    length: "Value | None" = None  # Of an array.
    items: tuple["Value", ...] = ()  # Of a tuple, if each can be had by itself.
    roots: frozenset[str] = frozenset()  # The parameters into which a record or an array may point.
    reads: frozenset[str] = frozenset()  # What it depends on, of all that can change.
    writes: bool = False

    def within(self, *bindings: int) -> str:
        """The text, in brackets unless it binds as tightly as the first, or just as another."""
        fits = self.binding <= bindings[0] or self.binding in bindings
        return self.text if fits else f"({self.text})"

    @property
    def reads_memory(self) -> bool:
        return any(each.startswith(".") for each in self.reads)


def is_number(kind: Type) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "biuf"


def is_record(kind: Type) -> bool:
    return isinstance(kind, np.dtype) and kind.names is not None


def number_type(kind: np.dtype[Any]) -> str:
    names = {"bool": "bool", "float32": "float", "float64": "double"}
    return names.get(kind.name, f"{kind.name}_t")


def made_of(text: str, kind: Type, binding: int, *parts: Value, in_order: bool = False) -> Value:
    """C leaves open the order of most operands, so it must not matter."""
    active = [part for part in parts if part.writes or part.reads_memory]
    writes = any(part.writes for part in parts)
    if writes and len(active) > 1 and not in_order:
        raise Unsupported("a call that writes, beside a read in the same expression")
    reads = frozenset[str]().union(*(part.reads for part in parts))
    return Value(text, kind, binding, reads=reads, writes=writes)


def spelt(number: Any, kind: np.dtype[Any]) -> str:
    """A float has the fewest digits that give it back exactly."""
    if kind.kind == "b":
        return "true" if number else "false"
    if kind.kind != "f":
        if kind == UNSIGNED:
            return f"UINT64_C({int(number):#x})" if number > 9999 else f"UINT64_C({number})"
        return "INT64_MIN" if number == -(2**63) else str(int(number))
    if isnan(number) or isinf(number):
        return "NAN" if isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return f"{np.float32(number)!s}f" if kind == SINGLE else repr(float(number))


def literal(number: Any) -> Value:
    if not isinstance(number, int | float | np.number | np.bool_):
        raise Unsupported(f"a value of the type {type(number).__name__}")
    kind = np.asarray(number).dtype
    text = spelt(number, kind)
    narrow = (kind.kind in "iu" and kind != UNSIGNED and abs(int(number)) < 2**31) or (
        kind == DOUBLE and not np.isfinite(number)
    )
    return Value(text, kind, UNARY if text[0] == "-" else ATOM, number, narrow)


def cast(value: Value, kind: np.dtype[Any]) -> Value:
    """Of this type in C too."""
    if not is_number(value.type):
        raise Unsupported("something other than a number, where one is needed")
    if value.type == kind and not value.narrow:
        return value
    if kind == BOOL:
        return made_of(f"{value.within(SUM)} != 0", BOOL, COMPARISON, value)
    constant = None if value.constant is None else np.asarray(value.constant).astype(kind)[()]
    is_figure = constant is not None and value.text.lstrip("-")[0].isdigit()
    if is_figure and not literal(constant).narrow:
        return literal(constant)
    made = made_of(f"({number_type(kind)}){value.within(UNARY)}", kind, UNARY, value)
    return replace(made, constant=constant)


def converted(value: Value, kind: Type) -> Value:
    """With a cast only where the number might change."""
    if value.type == kind or not isinstance(kind, np.dtype):
        return value
    if is_number(value.type) and kind != BOOL:
        if value.constant is not None and value.type.kind != "f" and abs(value.constant) < 2**24:
            exact = kind.kind == "f" or np.iinfo(kind).min <= value.constant <= np.iinfo(kind).max
        else:
            exact = np.can_cast(value.type, kind) and value.type.itemsize < kind.itemsize
            exact |= value.type == BOOL and kind.kind != "f"
        if exact:
            return replace(value, type=kind, narrow=True)
    return cast(value, kind)


def promoted(left: Value, right: Value) -> np.dtype[Any]:
    """The type of a sum. Integers are always added in 64 bits."""
    if not (is_number(left.type) and is_number(right.type)):
        raise Unsupported("arithmetic on something other than numbers")
    kinds = left.type.kind + right.type.kind
    if "f" in kinds:
        return np.result_type(left.type, right.type)
    return UNSIGNED if kinds == "uu" else INT


def joined(first: Type, second: Type) -> Any:
    """The type of a variable that takes values of both."""
    if is_number(first) and is_number(second):
        return np.result_type(first, second)  # type: ignore[arg-type]
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        return tuple(map(joined, first, second))
    if type(first) is not type(second) or first != second:
        raise Unsupported("values of different types in one place")
    return first


def fitted(value: Value, kind: Type) -> Value:
    """For a variable. Numba would keep the two types apart wherever it could, and C cannot."""
    changes = value.type != kind and not (is_number(kind) and kind.kind != "f")  # type: ignore[union-attr]
    if changes and (value.constant is None or value.type == SINGLE):
        raise Unsupported(f"{value.type} and {kind} in one place")
    return converted(value, kind)
