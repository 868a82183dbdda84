"""The application on which each command's module registers itself."""

from typing import Annotated

import typer

from rtpredict.spec.errors import naming_flags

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
