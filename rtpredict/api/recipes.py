"""The recipes that the keywords of `train` and `study` name, with a function for each kind."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rtpredict.analysis.boundary import FEATURE_SETS, BoundaryRecipe, ScalingRecipe
from rtpredict.analysis.examples import unavailable
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.inputs import measured_signals, trend_memories
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.scoring.thresholds import Aim
from rtpredict.api.keywords import checked_names
from rtpredict.archive import Archive
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.quantities import WINDSOR_INPUTS, ingredients, is_signal
from rtpredict.spec.setup import named_model
from rtpredict.spec.verbs import (
    AimOptions,
    BoundaryOptions,
    ForestOptions,
    InputOptions,
    PerceptronOptions,
)

log = logging.getLogger(__name__)

# The perceptron's defaults where the shots do not give the paper's inputs.
NEW_MACHINE: dict[str, Any] = {"hidden": (8,), "loss": "shots", "fits": 4, "f_factor": None}


def _checked(names: Sequence[str], keyword: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(checked_names(keyword, names)))


@dataclass
class Offer:
    """The shots that a model is to be fitted to, and what was chosen from them."""

    archive: Archive
    machine: Machine
    note: str = ""  # Which signals were chosen, if the shots do not give the paper's inputs.
    left_out: dict[str, str] = field(default_factory=dict)  # The others, each with why.


def _without(names: Sequence[str], unwanted: Sequence[str], machine: Machine) -> list[str]:
    """Naming a signal or a derived input also takes out all that is made from it."""
    sources = {name for name in unwanted if is_signal(name)}
    return [
        name
        for name in names
        if name not in unwanted and not sources & {*ingredients([name], machine.derived)}
    ]


def chosen_inputs(offer: Offer, options: InputOptions) -> tuple[tuple[str, ...], bool]:
    """The inputs, and whether they were chosen from the shots, for want of the paper's."""
    plain, unwanted = [*_checked(options.inputs, "inputs")], options.without
    memories, known = options.trends or [], []
    papers = _without(WINDSOR_INPUTS, unwanted, offer.machine)
    lacks = [] if plain else unavailable(offer.archive, offer.machine, papers)
    if lacks:
        plain, offer.left_out = measured_signals(offer.archive, offer.machine)
        memories = trend_memories(offer.machine) if options.trends is None else memories
        known = [*WINDSOR_INPUTS, *offer.archive.signals]
    plain = plain or [*WINDSOR_INPUTS]
    slopes = [f"{name}_trend_{memory}ms" for memory in filter(None, memories) for name in plain]
    every = _checked(plain + slopes, "inputs")
    for name in unwanted:
        if _without([*every, *known], [name], offer.machine) == [*every, *known]:
            raise InputError(f"{option('without', name)}: the inputs are {', '.join(every)}")
    if lacks:
        taken = ", ".join(_without(plain, unwanted, offer.machine))
        others = ", ".join(f"{name} ({reason})" for name, reason in offer.left_out.items())
        offer.note = (
            f"The paper's inputs need {', '.join(lacks)}, so the model takes the signals that "
            f"these shots have: {taken}. Check that each is known in real "
            f"time, and leave out any other with {option('without')}."
        ) + f" Left out of the inputs: {others}." * bool(others)
        log.warning("%s", offer.note)
    return tuple(_without(every, unwanted, offer.machine)), bool(lacks)


def _aim(options: AimOptions) -> Aim:
    return Aim(**options.given(AimOptions))


def perceptron(offer: Offer, options: PerceptronOptions) -> PerceptronRecipe:
    names, from_shots = chosen_inputs(offer, options)
    stated = options.model_dump(
        include={"activation", "clip", "loss", "f_factor", "fits", "tune", "seed"},
        exclude_none=True,
    )
    if options.hidden is not None:
        stated["hidden"] = tuple(filter(None, options.hidden))
    return PerceptronRecipe(
        names, aim=_aim(options), **(NEW_MACHINE if from_shots else {}) | stated
    )


def boundary(offer: Offer, options: BoundaryOptions) -> BoundaryRecipe | ScalingRecipe:
    if options.scaling is not None:
        if options.given().keys() & {"features", "method"}:
            raise InputError(
                f"{option('scaling')} keeps its own exponents: leave out {option('features')} "
                f"and {option('method')}"
            )
        return ScalingRecipe.of(*named_model(options.scaling), _aim(options))
    names = options.features or ["dimensionless"]
    if len(names) == 1 and names[0] not in FEATURE_SETS:
        raise InputError(
            f"{option('features', names[0])}: give {', '.join(FEATURE_SETS)}, or two or more "
            "quantities"
        )
    quantities = FEATURE_SETS[names[0]] if len(names) == 1 else _checked(names, "features")
    return BoundaryRecipe(quantities, options.method, _aim(options))


def forest(offer: Offer, options: ForestOptions) -> ForestRecipe:
    stated = options.model_dump(include={"method", "trees", "depth", "tune", "seed"})
    return ForestRecipe(chosen_inputs(offer, options)[0], aim=_aim(options), **stated)
