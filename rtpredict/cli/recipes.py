"""The flags that `train` and `study` share, and the recipes and examples that they name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from rtpredict.spec.errors import InputError

if TYPE_CHECKING:
    from rtpredict.analysis.boundary import BoundaryRecipe
    from rtpredict.analysis.perceptron import PerceptronRecipe

Machine = Annotated[str, Option(metavar="M", help="A shipped machine, or a profile's path.")]
Inputs = Annotated[
    str | None,
    Option(metavar="A,B,...", help="Signals, features and trends, in place of the paper's seven."),
]
Without = Annotated[str | None, Option(metavar="A,B,...", help="Inputs to leave out.")]
Trends = Annotated[
    str | None,
    Option(metavar="MS,MS,...", help="Add each input's trend with each of these memories."),
]
Hidden = Annotated[
    str | None, Option(metavar="N,N,...", help="Units in each hidden layer.  [default: 0]")
]
Loss = Annotated[
    Literal["frames", "shots"],
    Option(help="The paper's least squares, or a loss on each shot's soft maximum."),
]
FFactor = Annotated[
    float, Option(metavar="F", help="The confinement time over the target's time constant.")
]
Fits = Annotated[int, Option(metavar="N", min=1, max=100, help="Fits to merge into one network.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="For all that is random.")]
FalseAlarmRate = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        min=0,
        max=0.999,
        help="Set the threshold by this share of quiet training shots.",
    ),
]
Features = Annotated[
    str | None,
    Option(
        metavar="SET",
        help="engineering, edge, dimensionless (the default), or A,B,... with the limited first.",
    ),
]
Block = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        help="Shot numbers that share a fold.  [default: 20, or 1000 if they hold the date]",
    ),
]


def listed(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


def numbers(text: str | None, flag: str, kind: type[float] = int) -> list[Any]:
    try:
        found = [kind(part) for part in listed(text)]
        if all(0 <= number < 1e6 for number in found):
            return found
    except ValueError:
        pass
    what = "whole numbers" if kind is int else "numbers"
    raise InputError(f"{flag} {text}: give {what} from 0, with commas between them")


def _checked(names: Sequence[str], flag: str) -> tuple[str, ...]:
    from rtpredict.spec.quantities import checked_name

    try:
        return tuple(dict.fromkeys(map(checked_name, names)))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def perceptron_recipe(context: typer.Context) -> "PerceptronRecipe":
    from rtpredict.analysis.perceptron import PerceptronRecipe
    from rtpredict.spec.quantities import WINDSOR_INPUTS, signals_behind

    given = context.params
    plain = listed(given["inputs"]) or list(WINDSOR_INPUTS)
    memories = numbers(given["trends"], "--trends")
    inputs = _checked(
        plain + [f"{name}_trend_{memory}ms" for memory in memories for name in plain], "--inputs"
    )
    for unwanted in listed(given["without"]):
        # Naming a signal also takes out all that is made from it.
        kept = tuple(name for name in inputs if unwanted not in (name, *signals_behind([name])))
        if kept == inputs:
            raise InputError(f"--without {unwanted}: the inputs are {', '.join(inputs)}")
        inputs = kept
    return PerceptronRecipe(
        inputs,
        tuple(filter(None, numbers(given["hidden"], "--hidden"))),
        given["loss"],
        given["f_factor"],
        given["fits"],
        given["false_alarm_rate"],
        given["seed"],
    )


def boundary_recipe(context: typer.Context) -> "BoundaryRecipe":
    from rtpredict.analysis.boundary import FEATURE_SETS, BoundaryRecipe

    given = context.params
    features = given["features"] or "dimensionless"
    if features not in FEATURE_SETS and len(listed(features)) < 2:
        raise InputError(
            f"--features {features}: give {', '.join(FEATURE_SETS)}, or two or more quantities"
        )
    names = FEATURE_SETS.get(features) or _checked(listed(features), "--features")
    return BoundaryRecipe(names, given.get("method") or "svm", given["false_alarm_rate"])
