"""Passing a command's flags to its function, and printing the result."""

import json
from typing import TYPE_CHECKING, Any

import typer

from rtpredict.spec.errors import PLURAL_KEYWORDS

if TYPE_CHECKING:
    from rtpredict.api.display import Result


def keywords(context: typer.Context, **changed: Any) -> dict[str, Any]:
    """The flags that have a value, as the keywords of the function behind the command."""
    return {
        PLURAL_KEYWORDS.get(name, name): list(value) if isinstance(value, tuple) else value
        for name, value in context.params.items()
        if name not in ("archive", "as_json") and value not in (None, (), [])
    } | changed


def show(result: "Result", as_json: bool = False) -> None:
    print(json.dumps(result.as_json(), allow_nan=False) if as_json else result)
