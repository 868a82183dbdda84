"""`rtpredict train perceptron` and `rtpredict train boundary`."""

import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.spec.errors import InputError

if TYPE_CHECKING:
    from rtpredict.analysis.training import Trainable

Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")]
FoldCount = Annotated[
    int, Option(metavar="N", min=0, help="Folds for the held-out score. 0 skips it.")
]
Source = Annotated[str | None, Option(metavar="TEXT", help="The data's credit, for the model.")]
Terms = Annotated[str | None, Option(metavar="TEXT", help="Limits on use that the data brings.")]

train = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(train, name="train", help="Fit a model to an archive, score it, and freeze it.")


def _command(context: typer.Context) -> str:
    """As it was typed, without the folders of its files."""
    given = context.params
    named = [given.get(name) for name in ("machine", "output", "labels", "scaling")]
    paths = {Path(path) for path in [*given["archive"], *named] if path}

    def bare(word: str) -> str:
        flag = word[: word.find("=") + 1] if word[:2] == "--" else "-o" * (word[:2] == "-o")
        path = Path(word.removeprefix(flag))
        return flag + path.name if path in paths and path.name else word

    return shlex.join(["rtpredict", *map(bare, sys.argv[1:])])


def _train(context: typer.Context, recipe: "Trainable", event: options.Event) -> None:
    from rtpredict.analysis import training
    from rtpredict.analysis.boundary import power_law
    from rtpredict.analysis.examples import read_examples
    from rtpredict.analysis.validation import Folds
    from rtpredict.cli.results import describe
    from rtpredict.spec.documents import existing, save
    from rtpredict.spec.files import refuse_overwrite, replacing
    from rtpredict.spec.machine import load_machine
    from rtpredict.spec.model import Boundary, load_model
    from rtpredict.spec.setup import Setup, place

    given = context.params
    output, machine = Path(given["output"]), load_machine(given["machine"])
    opened = archives.archive_from(context, machine)
    folds = (
        Folds.suiting(opened.numbers, given["folds"], given["block"]) if given["folds"] else None
    )
    refuse_overwrite(output, *opened.paths, Path(given["machine"]))
    existing(output, load_model, "model")
    with replacing(output) as draft:
        model, evaluation = training.train(
            recipe,
            read_examples(opened, machine, recipe.quantities, recipe.helpful, event),
            folds,
            source=given["source"],
            terms=given["terms"],
            command=_command(context),
        )
        detector = place(output.stem, model, machine)
        save(model, draft)
    for caution in Setup(machine=machine, detectors=[detector]).cautions():
        logging.getLogger(__name__).warning(caution)
    print(f"Wrote {output}: {model.description} Fitted to {model.origin.source}")
    if isinstance(model, Boundary):
        print(f"{power_law(model)}, with the alarm at {model.threshold:.3g} times that")
    else:
        print(f"It alarms at a predicted {model.threshold * 1e3:.3g} ms before the disruption.")
    if evaluation:
        print(f"\nOn held-out shots, {folds}:\n{describe(evaluation)}")


@train.command()
def perceptron(
    context: typer.Context,
    archive: archives.Archives,
    machine: recipes.Machine,
    output: Output,
    inputs: recipes.Inputs = None,
    without: recipes.Without = None,
    trends: recipes.Trends = None,
    hidden: recipes.Hidden = None,
    loss: recipes.Loss = "frames",
    f_factor: recipes.FFactor = 8.0,
    fits: recipes.Fits = 1,
    false_alarm_rate: recipes.FalseAlarmRate = None,
    seed: recipes.Seed = 0,
    folds: FoldCount = 5,
    block: recipes.Block = None,
    source: Source = None,
    terms: Terms = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
) -> None:
    """A network that predicts the time to disruption. The defaults are Windsor's."""
    _train(context, recipes.perceptron_recipe(context), "disruption")


@train.command()
def boundary(
    context: typer.Context,
    archive: archives.Archives,
    machine: recipes.Machine,
    output: Output,
    features: recipes.Features = None,
    method: Annotated[
        Literal["svm", "regression"] | None, Option(help="How to fit it.  [default: svm]")
    ] = None,
    scaling: Annotated[
        str | None,
        Option(metavar="X", help="Keep this boundary's exponents, and fit only its threshold."),
    ] = None,
    false_alarm_rate: recipes.FalseAlarmRate = None,
    folds: FoldCount = 5,
    block: recipes.Block = None,
    source: Source = None,
    terms: Terms = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
) -> None:
    """A power law for the density limit, by Maris's methods."""
    from rtpredict.analysis.boundary import ScalingRecipe
    from rtpredict.spec.model import Boundary, load_model

    if scaling is None:
        _train(context, recipes.boundary_recipe(context), "precursor")
    elif features or method:
        raise InputError("--scaling keeps its own exponents: leave out --features and --method")
    elif isinstance(published := load_model(scaling), Boundary):
        _train(context, ScalingRecipe(published, false_alarm_rate), "precursor")
    else:
        raise InputError(f"--scaling {scaling}: that is a perceptron; give a boundary")
