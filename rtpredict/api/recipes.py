"""The recipes that the keywords of `train` and `study` name, with a function for each kind."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import fields
from inspect import signature
from typing import Any, Literal, NamedTuple

from rtpredict.analysis.boundary import FEATURE_SETS, BoundaryRecipe, ScalingRecipe
from rtpredict.analysis.examples import unavailable
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.inputs import measured_signals, trend_memories
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.scoring.thresholds import Aim
from rtpredict.analysis.training import Trainable
from rtpredict.api.keywords import Names, Numbers, names_in, numbers_in, require_choice
from rtpredict.archive import Archive
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import WINDSOR_INPUTS, checked_name, signals_behind
from rtpredict.spec.setup import named_model

log = logging.getLogger(__name__)

# The perceptron's defaults where the shots do not give the paper's inputs.
NEW_MACHINE: dict[str, Any] = {"hidden": (8,), "loss": "shots", "fits": 4, "f_factor": None}


def _checked(names: Sequence[str], keyword: str) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(map(checked_name, names)))
    except ValueError as error:
        raise InputError(f"{option(keyword)}: {error}") from None


class Offer(NamedTuple):
    """The shots that a model is to be fitted to."""

    archive: Archive
    machine: Machine


def _without(names: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    """Naming a signal also takes out all that is made from it."""
    return [name for name in names if not {name, *signals_behind([name])} & {*unwanted}]


def chosen_inputs(
    offer: Offer, inputs: Names, without: Names, trends: Numbers
) -> tuple[tuple[str, ...], bool]:
    """The inputs, and whether they were chosen from the shots, for want of the paper's."""
    plain, unwanted = [*_checked(names_in(inputs), "inputs")], names_in(without)
    memories, known = numbers_in("trends", trends, whole=True), []
    lacks = [] if plain else unavailable(*offer, _without(WINDSOR_INPUTS, unwanted))
    if lacks:
        plain = measured_signals(*offer)
        memories = trend_memories(offer.machine) if trends is None else memories
        known = [*WINDSOR_INPUTS, *offer.archive.signals]
    plain = plain or [*WINDSOR_INPUTS]
    slopes = [f"{name}_trend_{memory}ms" for memory in filter(None, memories) for name in plain]
    every = _checked(plain + slopes, "inputs")
    for name in unwanted:
        if _without([*every, *known], [name]) == [*every, *known]:
            raise InputError(f"{option('without', name)}: the inputs are {', '.join(every)}")
    if lacks:
        log.info(
            "the paper's inputs need %s, so the model takes the signals that these shots have: %s. "
            "Check that each is known in real time, and leave out any other with %s",
            ", ".join(lacks),
            ", ".join(_without(plain, unwanted)),
            option("without"),
        )
    return tuple(_without(every, unwanted)), bool(lacks)


def perceptron(
    offer: Offer,
    aim: Aim,
    inputs: Names = None,
    without: Names = None,
    trends: Numbers = None,
    hidden: Numbers = None,
    activation: Literal["sigmoid", "relu"] = "sigmoid",
    clip: float = 0.0,
    loss: Literal["frames", "shots"] | None = None,
    f_factor: float | None = None,
    fits: int | None = None,
    tune: bool = False,
    seed: int = 0,
) -> PerceptronRecipe:
    require_choice("loss", loss or "frames", ("frames", "shots"))
    require_choice("activation", activation, ("sigmoid", "relu"))
    layers = tuple(filter(None, numbers_in("hidden", hidden, whole=True)))
    names, from_shots = chosen_inputs(offer, inputs, without, trends)
    stated: dict[str, Any] = {"loss": loss, "f_factor": f_factor, "fits": fits}
    settings = (NEW_MACHINE if from_shots else {}) | {
        name: value for name, value in stated.items() if value is not None
    }
    if hidden is not None:
        settings["hidden"] = layers
    return PerceptronRecipe(
        names, activation=activation, clip=clip, aim=aim, seed=seed, tune=tune, **settings
    )


def boundary(
    offer: Offer,
    aim: Aim,
    features: Names = None,
    method: Literal["svm", "regression"] | None = None,
    scaling: Any = None,
) -> BoundaryRecipe | ScalingRecipe:
    if scaling is not None:
        if features or method:
            raise InputError(
                f"{option('scaling')} keeps its own exponents: leave out {option('features')} "
                f"and {option('method')}"
            )
        return ScalingRecipe.of(*named_model(scaling), aim)
    require_choice("method", method or "svm", ("svm", "regression"))
    names = names_in(features) or ["dimensionless"]
    if len(names) == 1 and names[0] not in FEATURE_SETS:
        raise InputError(
            f"{option('features', names[0])}: give {', '.join(FEATURE_SETS)}, or two or more "
            "quantities"
        )
    quantities = FEATURE_SETS[names[0]] if len(names) == 1 else _checked(names, "features")
    return BoundaryRecipe(quantities, method or "svm", aim)


def forest(
    offer: Offer,
    aim: Aim,
    inputs: Names = None,
    without: Names = None,
    trends: Numbers = None,
    method: Literal["random", "boosted"] = "random",
    trees: int = 100,
    depth: int | None = None,
    tune: bool = False,
    seed: int = 0,
) -> ForestRecipe:
    require_choice("method", method, ("random", "boosted"))
    names, _ = chosen_inputs(offer, inputs, without, trends)
    return ForestRecipe(names, method, trees, depth, aim, seed, tune=tune)


RECIPES: dict[str, Callable[..., Trainable]] = {
    "perceptron": perceptron,
    "boundary": boundary,
    "forest": forest,
}


def recipe_of(kind: str, keywords: dict[str, Any], job: str, offer: Offer) -> Trainable:
    """A keyword that the recipe would ignore is refused, so that it does not seem to have acted."""
    require_choice("kind", kind, RECIPES)
    given = {name: x for name, x in keywords.items() if x is not None and x is not False}
    aim = Aim(**{field.name: given.pop(field.name, None) for field in fields(Aim)})
    if idle := given.keys() - [*signature(RECIPES[kind]).parameters][2:]:
        raise InputError(f"{job} has no use for {option(min(idle))}; leave it out")
    return RECIPES[kind](offer, aim, **given)
