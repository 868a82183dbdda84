"""The recipes that the keywords of `train` and `study` name, with a function for each kind."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, Literal

from rtpredict.analysis.boundary import FEATURE_SETS, BoundaryRecipe, ScalingRecipe
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.training import Trainable
from rtpredict.api.keywords import Names, Numbers, names_in, numbers_in, require_choice
from rtpredict.api.setups import named_model
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import Boundary
from rtpredict.spec.quantities import WINDSOR_INPUTS, checked_name, signals_behind


def _checked(names: Sequence[str], keyword: str) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(map(checked_name, names)))
    except ValueError as error:
        raise InputError(f"{option(keyword)}: {error}") from None


def chosen_inputs(inputs: Names, without: Names, trends: Numbers) -> tuple[str, ...]:
    plain = names_in(inputs) or list(WINDSOR_INPUTS)
    memories = numbers_in("trends", trends, whole=True)
    chosen = _checked(
        plain + [f"{name}_trend_{memory}ms" for memory in memories for name in plain], "inputs"
    )
    for unwanted in names_in(without):
        # Naming a signal also takes out all that is made from it.
        kept = tuple(name for name in chosen if unwanted not in (name, *signals_behind([name])))
        if kept == chosen:
            raise InputError(f"{option('without', unwanted)}: the inputs are {', '.join(chosen)}")
        chosen = kept
    return chosen


def perceptron(
    inputs: Names = None,
    without: Names = None,
    trends: Numbers = None,
    hidden: Numbers = None,
    loss: Literal["frames", "shots"] = "frames",
    f_factor: float = 8.0,
    fits: int = 1,
    false_alarm_rate: float | None = None,
    seed: int = 0,
) -> PerceptronRecipe:
    require_choice("loss", loss, ("frames", "shots"))
    layers = tuple(filter(None, numbers_in("hidden", hidden, whole=True)))
    names = chosen_inputs(inputs, without, trends)
    return PerceptronRecipe(names, layers, loss, f_factor, fits, false_alarm_rate, seed)


def boundary(
    features: Names = None,
    method: Literal["svm", "regression"] | None = None,
    scaling: Any = None,
    false_alarm_rate: float | None = None,
) -> BoundaryRecipe | ScalingRecipe:
    if scaling is not None:
        if features or method:
            raise InputError(
                f"{option('scaling')} keeps its own exponents: leave out {option('features')} "
                f"and {option('method')}"
            )
        name, published = named_model(scaling)
        if not isinstance(published, Boundary):
            raise InputError(f"{option('scaling', name)}: that is no power law; give a boundary")
        return ScalingRecipe(published, false_alarm_rate)
    require_choice("method", method or "svm", ("svm", "regression"))
    names = names_in(features) or ["dimensionless"]
    if len(names) == 1 and names[0] not in FEATURE_SETS:
        raise InputError(
            f"{option('features', names[0])}: give {', '.join(FEATURE_SETS)}, or two or more "
            "quantities"
        )
    quantities = FEATURE_SETS[names[0]] if len(names) == 1 else _checked(names, "features")
    return BoundaryRecipe(quantities, method or "svm", false_alarm_rate)


RECIPES: dict[str, Callable[..., Trainable]] = {"perceptron": perceptron, "boundary": boundary}


def recipe_of(kind: str, keywords: dict[str, Any], job: str) -> Trainable:
    """A keyword that the recipe would ignore is refused, so that it does not seem to have acted."""
    require_choice("kind", kind, RECIPES)
    given = {name: value for name, value in keywords.items() if value is not None}
    if idle := given.keys() - signature(RECIPES[kind]).parameters.keys():
        raise InputError(f"{job} has no use for {option(min(idle))}; leave it out")
    return RECIPES[kind](**given)
