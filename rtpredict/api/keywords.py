"""The keywords of a verb, which come from its settings."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, Signature, cleandoc, signature
from typing import Any, TypeVar

from rtpredict.spec.errors import PLURAL_KEYWORDS, InputError, option
from rtpredict.spec.options import is_repeatable
from rtpredict.spec.quantities import checked_name

Returned = TypeVar("Returned")


class UnknownKeyword(InputError, TypeError):
    pass


def verb(*positional: str) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Give a function a keyword for each setting of its last parameter, which is an `Options`.

    The `positional` settings may also be given by position. A plural keyword such as `models` may
    also be spelt as its flag is, `model`.
    """

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        own = signature(function)
        *leading, taker = own.parameters.values()
        fields = taker.annotation.declared()
        keywords = {
            name: PLURAL_KEYWORDS.get(name, name) if is_repeatable(fields[name]) else name
            for name in [*positional, *fields]
        }
        settings = [
            Parameter(
                keyword,
                Parameter.POSITIONAL_OR_KEYWORD if name in positional else Parameter.KEYWORD_ONLY,
                default=Parameter.empty if fields[name].is_required() else fields[name].default,
            )
            for name, keyword in keywords.items()
        ]
        public = Signature([*leading, *settings], return_annotation=own.return_annotation)

        @wraps(function)
        def call(*arguments: Any, **given: Any) -> Returned:
            given = {keywords.get(name, name): value for name, value in given.items()}
            if unknown := given.keys() - public.parameters.keys():
                raise UnknownKeyword(f"{function.__name__} has no use for {option(min(unknown))}")
            bound = public.bind(*arguments, **given).arguments
            values = {name: bound.pop(keyword, None) for name, keyword in keywords.items()}
            return function(**bound, **{taker.name: taker.annotation.of(values)})

        helps = [
            f"{keyword}: {fields[name].description}"
            for name, keyword in keywords.items()
            if fields[name].description
        ]
        call.__doc__ = "\n".join([cleandoc(function.__doc__ or ""), "", *helps])
        call.__signature__ = public  # type: ignore[attr-defined]
        return call

    return decorate


def checked_names(keyword: str, names: Iterable[str]) -> list[str]:
    """Of signals and features."""
    try:
        return list(map(checked_name, names))
    except ValueError as error:
        raise InputError(f"{option(keyword)}: {error}") from None


def require_choice(keyword: str, value: object, choices: Iterable[str]) -> None:
    if value not in (known := list(choices)):
        raise InputError(f"{option(keyword, value)}: give one of {', '.join(known)}")
