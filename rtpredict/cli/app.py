"""The application on which each command's module registers itself."""

import typer

app = typer.Typer(
    name="rtpredict",
    help="A real-time disruption alarm for tokamaks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Plain help starts faster, and leaves users' text as text.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
