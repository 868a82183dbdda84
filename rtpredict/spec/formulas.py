"""The formulas of a profile's derived inputs. Their text is parsed, and never run."""

import ast
from functools import lru_cache
from math import isfinite
from typing import NamedTuple

MAX_LENGTH = 400  # Characters. It also keeps the nesting within Python's limits.

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
# Each with its operation, and whether it takes two values or more, in place of one.
_FUNCTIONS = {
    "abs": ("magnitude", False),
    "log": ("logarithm", False),
    "sqrt": ("square_root", False),
    "min": ("minimum", True),
    "max": ("maximum", True),
}


class Operation(NamedTuple):
    name: str  # Of a function in `engine/signals/features.py`.
    operands: tuple["Term", ...]


Term = Operation | str | float  # A text is the name of a quantity.


def _mistake(text: str, column: int, fault: str) -> ValueError:
    return ValueError(f"{fault}, at character {column + 1}: {text[:column]}-->{text[column:]}")


def _term(node: ast.expr, text: str) -> Term:
    fault = "use only numbers, names, + - * / **, and abs, min, max, log and sqrt"
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            if abs(number) < 1e300 and isfinite(number):
                return float(number)
            fault = "this number is too large"
        case ast.UnaryOp(ast.UAdd(), operand):
            return _term(operand, text)
        case ast.UnaryOp(ast.USub(), operand):
            return Operation("multiply", (-1.0, _term(operand, text)))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return Operation(_OPERATORS[type(operator)], (_term(left, text), _term(right, text)))
        case ast.BinOp(left, operator, _):
            hint = "write a power as **" if isinstance(operator, ast.BitXor) else fault
            raise _mistake(text, left.end_col_offset or 0, hint)
        case ast.Call(ast.Name(function), arguments, []) if function in _FUNCTIONS:
            name, takes_several = _FUNCTIONS[function]
            if arguments and (len(arguments) > 1) == takes_several:
                term, *others = (_term(each, text) for each in arguments)
                for other in others:
                    term = Operation(name, (term, other))
                return term if takes_several else Operation(name, (term,))
            fault = f"give {function} {'two values or more' if takes_several else 'one value'}"
    raise _mistake(text, node.col_offset, fault)


@lru_cache(1024)
def parsed(formula: str) -> Term:
    """Raises a `ValueError` that points to any mistake."""
    text = " ".join(formula.split())
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it has over {MAX_LENGTH} characters; split it into several inputs")
    for column, character in enumerate(text):
        if not (character.isascii() and character.isprintable()) or character == "#":
            raise _mistake(text, column, f"{character!r} has no meaning here")
    try:
        return _term(ast.parse(text, mode="eval").body, text)
    except SyntaxError as error:
        raise _mistake(text, (error.offset or len(text) + 1) - 1, error.msg) from None


def names_in(term: Term) -> list[str]:
    if isinstance(term, Operation):
        return [name for operand in term.operands for name in names_in(operand)]
    return [term] if isinstance(term, str) else []
