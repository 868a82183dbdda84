"""`rtpredict import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rtpredict.cli import archives, options, recipes, train
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show


@app.command("import")
def import_model(
    context: typer.Context,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The exported model.")],
    machine: recipes.Machine,
    inputs: Annotated[
        str,
        Option(metavar="A,B,...", help="The signal, feature or trend of each column, in order."),
    ],
    threshold: Annotated[float, Option(metavar="P", help="The probability at which it alarms.")],
    output: train.Output,
    archive: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Shots, for calm values and plausible ranges. Repeatable."),
    ] = None,
    probability: Annotated[
        str | None, Option(metavar="NAME", help="Which output to read, if there are several.")
    ] = None,
    disruptive_class: Annotated[
        str | None,
        Option(metavar="LABEL", help="Which class is a disruption.  [default: 1, of 0 and 1]"),
    ] = None,
    logits: Annotated[
        bool, Option("--logits", help="The output lacks its last sigmoid or softmax.")
    ] = False,
    source: Annotated[str | None, Option(metavar="TEXT", help="The model's credit.")] = None,
    terms: Annotated[str | None, Option(metavar="TEXT", help="Limits on its use.")] = None,
    shot: archives.Shots = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Make a model from an ONNX file.

    It takes a network or trees, and proves that the engine agrees with ONNX Runtime.
    """
    from rtpredict.api.import_model import import_model

    given = keywords(context, archive=archive or None, command=train.typed_command(context))
    given["threshold"] = given.pop("thresholds")  # Elsewhere it is one for each model.
    show(import_model(**given), as_json)
