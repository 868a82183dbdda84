"""The values of keywords, as a flag gives them in text or as Python gives them."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from rtpredict.spec.errors import PLURAL_KEYWORDS, InputError, option

Keywords = ParamSpec("Keywords")
Returned = TypeVar("Returned")

Names = str | Iterable[str] | None  # Such as "ip,li" or ["ip", "li"].
Numbers = str | float | Iterable[float] | None  # Such as "8,4", 8 or [8, 4].

MAX_NUMBER = 1e6


def verb(function: Callable[Keywords, Returned]) -> Callable[Keywords, Returned]:
    """Let a plural keyword such as `models` also be spelt as its flag is, `model`."""

    @functools.wraps(function)
    def call(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Returned:
        for singular, plural in PLURAL_KEYWORDS.items():
            if singular in keywords and plural not in keywords:
                keywords[plural] = keywords.pop(singular)
        return function(*arguments, **keywords)

    return call


def several(value: Any) -> list[Any]:
    """The values of a keyword that takes none, one or many."""
    if value is None:
        return []
    is_one = isinstance(value, str | range | Mapping) or not isinstance(value, Iterable)
    return [value] if is_one or hasattr(value, "format_version") else list(value)


def names_in(value: Names) -> list[str]:
    return [name for text in several(value) for name in str(text).replace(",", " ").split()]


def numbers_in(keyword: str, value: Numbers, *, whole: bool = False) -> list[Any]:
    parts = names_in(value) if isinstance(value, str) else several(value)
    try:
        found = [float(part) for part in (value if isinstance(value, range) else parts)]
        if all(0 <= x < MAX_NUMBER and (x.is_integer() or not whole) for x in found):
            return [int(x) for x in found] if whole else found
    except (TypeError, ValueError):
        pass
    what = "whole numbers" if whole else "numbers"
    raise InputError(f"{option(keyword, value)}: give {what} from 0, with commas between them")


def thresholds_in(value: Mapping[str, float] | None) -> dict[str, float]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(
            f"{option('threshold', value)}: give a dictionary from each model's name to its "
            "threshold, such as {'greenwald': 0.9}"
        )
    return dict(value or {})


def require_choice(keyword: str, value: object, choices: Iterable[str]) -> None:
    if value not in (known := list(choices)):
        raise InputError(f"{option(keyword, value)}: give one of {', '.join(known)}")
