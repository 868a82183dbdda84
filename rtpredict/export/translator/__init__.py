"""Translates kernels into C99 that is also C++, and that a reviewer can lay beside the Python.

It takes this much of Python, and raises `Unsupported` for the rest.

- Statements: assignments, `if`, `while`, `break`, `continue`, `return`, and `for` over a `range`,
  an array or `enumerate` of an array.
- Values: booleans, NumPy's integers, float32 and float64; tuples of those; records; arrays of one
  dimension and their slices; and a module's constants, which may also be tables.
- Expressions: every operator on numbers, `in` with a tuple, `if ... else`, the functions named in
  `expressions.py`, `view` of one number, and calls of kernels with positional arguments.

Numbers have the types that Numba gives them, and each variable has one type. Three things cannot
be seen in the text, and a kernel must keep to them: an index or a slice lies inside its array, a
step that is not a constant is positive, and a signed integer does not overflow.
"""

from rtpredict.export.translator.statements import Translator
from rtpredict.export.translator.values import Unsupported

__all__ = ["Translator", "Unsupported"]
