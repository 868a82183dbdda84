"""`rtpredict train perceptron`, `train boundary` and `train forest`."""

import shlex
import sys
from pathlib import Path

import typer

import rtpredict
from rtpredict.cli.app import Archives, Json, app, command, show
from rtpredict.spec.verbs import TrainBoundary, TrainForest, TrainOptions, TrainPerceptron

train = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(train, name="train", help="Fit a model to an archive, score it, and freeze it.")


def as_typed(*files: str | Path | None) -> str:
    """This command, without the folders of these files, and the flags that change no model."""
    paths = {Path(path) for path in files if path}

    def bare(word: str) -> str:
        flag = word[: word.find("=") + 1] if word[:2] == "--" else "-o" * (word[:2] == "-o")
        path = Path(word.removeprefix(flag))
        return flag + path.name if path in paths and path.name else word

    words = [
        bare(word) for word in sys.argv[1:] if word not in ("--force", "--json", "--all-figures")
    ]
    return shlex.join(["rtpredict", *words])


def _train(kind: str, archive: list[Path], options: TrainOptions, as_json: bool) -> None:
    given = options.given()
    typed = as_typed(*archive, *map(given.get, ("machine", "output", "labels", "scaling")))
    show(rtpredict.train(archive, kind, command=typed, **given), as_json)


@command(group=train, required="machine output")
def perceptron(archive: Archives, options: TrainPerceptron, as_json: Json = False) -> None:
    """A network that predicts the time to disruption.

    The defaults are Windsor's if the shots give the paper's inputs. If they do not, it is a small
    network on the signals that they have, with their trends.
    """
    _train("perceptron", archive, options, as_json)


@command(group=train, required="machine output")
def boundary(archive: Archives, options: TrainBoundary, as_json: Json = False) -> None:
    """A power law for the density limit, by Maris's methods."""
    _train("boundary", archive, options, as_json)


@command(group=train, required="machine output")
def forest(archive: Archives, options: TrainForest, as_json: Json = False) -> None:
    """scikit-learn's trees, which give the probability that a disruption is near."""
    _train("forest", archive, options, as_json)
