"""`rtpredict train perceptron`, `train boundary` and `train forest`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show

Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write.")]
FoldCount = Annotated[
    int, Option(metavar="N", min=0, help="Folds for the held-out score. 0 skips it.")
]
Source = Annotated[str | None, Option(metavar="TEXT", help="The data's credit, for the model.")]
Terms = Annotated[str | None, Option(metavar="TEXT", help="Limits on use that the data brings.")]

train = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(train, name="train", help="Fit a model to an archive, score it, and freeze it.")


def typed_command(context: typer.Context) -> str:
    """As it was typed, without the folders of its files, and the flags that change no model."""
    given = context.params
    named = [given.get(name) for name in ("file", "machine", "output", "labels", "scaling")]
    paths = {Path(path) for path in [*(given["archive"] or ()), *named] if path}

    def bare(word: str) -> str:
        flag = word[: word.find("=") + 1] if word[:2] == "--" else "-o" * (word[:2] == "-o")
        path = Path(word.removeprefix(flag))
        return flag + path.name if path in paths and path.name else word

    words = [
        bare(word) for word in sys.argv[1:] if word not in ("--force", "--json", "--all-figures")
    ]
    return shlex.join(["rtpredict", *words])


def run_training(context: typer.Context, kind: str) -> None:
    from rtpredict.api.train import train

    given = context.params
    trained = train(given["archive"], kind, command=typed_command(context), **keywords(context))
    show(trained, given["as_json"])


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
    activation: recipes.Activation = None,
    clip: recipes.Clip = None,
    loss: recipes.Loss = None,
    f_factor: recipes.FFactor = None,
    fits: recipes.Fits = None,
    tune: recipes.Tune = False,
    false_alarm_rate: recipes.FalseAlarmRate = None,
    early_alarm_rate: recipes.EarlyAlarmRate = None,
    miss_cost: recipes.MissCost = None,
    seed: recipes.Seed = None,
    folds: FoldCount = 5,
    block: recipes.Block = None,
    source: Source = None,
    terms: Terms = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    all_figures: recipes.AllFigures = False,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """A network that predicts the time to disruption.

    The defaults are Windsor's if the shots give the paper's inputs. If they do not, it is a small
    network on the signals that they have, with their trends.
    """
    run_training(context, "perceptron")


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
    early_alarm_rate: recipes.EarlyAlarmRate = None,
    miss_cost: recipes.MissCost = None,
    folds: FoldCount = 5,
    block: recipes.Block = None,
    source: Source = None,
    terms: Terms = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    all_figures: recipes.AllFigures = False,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """A power law for the density limit, by Maris's methods."""
    run_training(context, "boundary")


@train.command()
def forest(
    context: typer.Context,
    archive: archives.Archives,
    machine: recipes.Machine,
    output: Output,
    inputs: recipes.Inputs = None,
    without: recipes.Without = None,
    trends: recipes.Trends = None,
    method: Annotated[
        Literal["random", "boosted"] | None,
        Option(help="A random forest, or gradient boosting.  [default: random]"),
    ] = None,
    trees: Annotated[int | None, Option(metavar="N", min=1, help="[default: 100]")] = None,
    depth: Annotated[
        int | None, Option(metavar="N", min=1, help="Of each tree.  [default: any; 3 if boosted]")
    ] = None,
    tune: recipes.Tune = False,
    false_alarm_rate: recipes.FalseAlarmRate = None,
    early_alarm_rate: recipes.EarlyAlarmRate = None,
    miss_cost: recipes.MissCost = None,
    seed: recipes.Seed = None,
    folds: FoldCount = 5,
    block: recipes.Block = None,
    source: Source = None,
    terms: Terms = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    all_figures: recipes.AllFigures = False,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """scikit-learn's trees, which give the probability that a disruption is near."""
    run_training(context, "forest")
