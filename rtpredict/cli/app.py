"""The application, and the decorator by which each module registers its command."""

import json
from collections.abc import Callable
from inspect import Parameter, Signature, isclass, signature
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from rtpredict.spec.errors import naming_flags
from rtpredict.spec.options import Options, is_repeatable

if TYPE_CHECKING:
    from rtpredict.api.display import Result

SHORT_FLAGS = {"output": ["-o"], "count": ["-n"]}

Archives = Annotated[
    list[Path],
    typer.Argument(
        metavar="ARCHIVE...",
        help="Files or folders: CSV, Parquet, netCDF, HDF5, Zarr, IMAS or recordings.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Parent = Annotated[int | None, typer.Option(hidden=True, help="End when this process does.")]

app = typer.Typer(
    name="rtpredict",
    help="A real-time disruption alarm for tokamaks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Plain help starts faster, and leaves users' text as text.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("rtpredict"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    context.with_resource(naming_flags())


def _typed_as(annotation: Any, repeatable: bool) -> Any:
    """What a flag's text is read as. The setting's own type makes the rest of it."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType) or (origin is list and repeatable):
        inner = next(part for part in get_args(annotation) if part is not NoneType)
        return _typed_as(inner, repeatable)
    is_choice = origin is Literal and not repeatable  # Typer 0.19 takes no list of choices.
    return annotation if is_choice or annotation in (bool, int, float) else str


def _flag(name: str, field: FieldInfo, required: bool) -> Parameter:
    repeatable, words = is_repeatable(field), name.replace("_", "-")
    kind, help = _typed_as(field.annotation, repeatable), f"{field.description}"
    if repeatable:
        kind, help = list[kind], f"{help} Repeatable."  # type: ignore[valid-type]
    if kind is not bool and isinstance(field.default, str | int | float | Path):
        help += f"  [default: {field.default}]"
    spelling = f"--{words}/--no-{words}" if field.json_schema_extra else f"--{words}"
    flag = typer.Option(
        spelling, *SHORT_FLAGS.get(name, ()), metavar=field.title or None, help=help
    )
    default = Parameter.empty if required or field.is_required() else None
    annotation = Annotated[kind | None, flag]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def command(
    name: str | None = None,
    *,
    only: str = "",
    without: str = "",
    required: str = "",
    group: typer.Typer = app,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a function as a command. Its parameter that is an `Options` stands for their flags.

    `only`, `without` and `required` name settings, with spaces between them. Any other parameter
    is Typer's own.
    """

    def register(function: Callable[..., None]) -> Callable[..., None]:
        parameters = list(signature(function).parameters.values())
        [(at, taker)] = [
            (at, each)
            for at, each in enumerate(parameters)
            if isclass(each.annotation) and issubclass(each.annotation, Options)
        ]
        fields = taker.annotation.declared()
        flags = [
            _flag(each, fields[each], each in required.split())
            for each in only.split() or fields
            if fields[each].description and each not in without.split()
        ]

        def run(**values: Any) -> None:
            given = {flag.name: values.pop(flag.name) for flag in flags}
            function(**values, **{taker.name: taker.annotation.of(given)})

        parameters[at : at + 1] = flags
        named = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters]
        run.__annotations__ = {}  # Typer would prefer these to the signature's.
        run.__signature__ = Signature(named)  # type: ignore[attr-defined]
        group.command(name or function.__name__, help=function.__doc__)(run)
        return function

    return register


def show(result: "Result", as_json: bool = False) -> None:
    print(json.dumps(result.as_json(), allow_nan=False) if as_json else result)
