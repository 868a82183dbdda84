"""`rtpredict import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import rtpredict
from rtpredict.cli.app import Json, command, show
from rtpredict.cli.train import as_typed
from rtpredict.spec.verbs import ImportOptions


@command("import", required="machine output", without="cause")
def import_model(
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The exported model.")],
    options: ImportOptions,
    as_json: Json = False,
) -> None:
    """Make a model from an ONNX file.

    It takes a network, trees or a support-vector machine, and proves that the engine agrees with
    ONNX Runtime.
    """
    given = options.given()
    files = map(given.get, ("machine", "output", "labels"))
    typed = as_typed(file, *given.get("archive", ()), *files)
    show(rtpredict.import_model(file, command=typed, **given), as_json)
