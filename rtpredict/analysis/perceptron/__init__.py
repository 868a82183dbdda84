"""Training a perceptron, by Windsor's method or on the outcome of each shot."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import log
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.special import log_expit
from threadpoolctl import ThreadpoolController

from rtpredict.analysis.calibration import calm_values, input_range, rounded
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.perceptron import losses
from rtpredict.analysis.perceptron.network import Network, fit_network, merged, scaled
from rtpredict.analysis.scoring import thresholds
from rtpredict.analysis.scoring.rule import Event
from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import MAX_INPUTS, Model, Perceptron
from rtpredict.spec.model.perceptron import MAX_THRESHOLD_RATIO, MAX_WEIGHTS
from rtpredict.spec.quantities import WINDSOR_INPUTS
from rtpredict.spec.shot import Floats

# Windsor has no penalty on the weights. This one only keeps them finite.
WINDSOR_FIT: dict[str, Any] = {"decay": 1e-6, "iterations": 300}
SHOT_FIT: dict[str, Any] = {"decay": 4e-4, "iterations": 100}


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@dataclass(frozen=True)
class PerceptronRecipe:
    """The defaults are the paper's. The same recipe and shots give the same model."""

    inputs: tuple[str, ...] = WINDSOR_INPUTS
    hidden: tuple[int, ...] = ()  # Units in each hidden layer.
    loss: Literal["frames", "shots"] = "frames"
    f_factor: float = 8.0  # The typical confinement time over the target's time constant.
    # Merged into one wider network. Of several, each leaves out a share of the training shots,
    # and the threshold comes from what it makes of those.
    fits: int = 1
    false_alarm_rate: float | None = None  # For the threshold. Else it has the fewest failures.
    seed: int = 0
    helpful: ClassVar = ("tau_e", "a_minor")  # For τ̄ and the radius. The profile can stand in.
    event: ClassVar[Event] = "disruption"

    def __post_init__(self) -> None:
        if not 0 < len(set(self.inputs)) == len(self.inputs) <= MAX_INPUTS:
            raise InputError(f"inputs: give 1 to {MAX_INPUTS}, each once")
        if min([*self.hidden, self.fits]) < 1 or self.seed < 0:
            raise InputError("give at least 1 fit, 1 unit in a hidden layer, and a seed from 0")
        if not 0.01 <= self.f_factor <= 1000:
            raise InputError(f"F: give 0.01 to 1000, not {self.f_factor:g}")
        widths = [len(self.inputs), *(units * self.fits for units in self.hidden), 1]
        if (weights := sum((rows + 1) * units for rows, units in pairwise(widths))) > MAX_WEIGHTS:
            raise InputError(
                f"that network has {weights} weights, and the service runs at most {MAX_WEIGHTS}; "
                "give fewer hidden units or fits"
            )

    def __str__(self) -> str:
        layers = " + ".join(str(units * self.fits) for units in self.hidden) or "no"
        method = "by least squares" if self.loss == "frames" else "to each shot's soft maximum"
        return (
            f"A perceptron of {len(self.inputs)} inputs and {layers} hidden units, fitted {method}"
        )

    @property
    def quantities(self) -> tuple[str, ...]:
        return self.inputs

    def threshold_in_words(self, model: Model) -> str:
        return f"It alarms at a predicted {model.threshold * 1e3:.3g} ms before the disruption."

    def _ranges(
        self, examples: Examples, calm: dict[str, Floats]
    ) -> dict[str, tuple[float, float]]:
        """The profile's, since the service will use those, or else these shots'."""
        if lacks := [name for name in self.inputs if name not in calm]:
            raise InputError(
                f"the training shots have hardly any {', '.join(lacks)} while armed and away from "
                f"a disruption; leave that out with {option('without')}"
            )
        machine = examples.machine
        return {
            name: machine.ranges.get(name) or input_range(name, calm[name], machine)
            for name in self.inputs
        }

    def _one_fit(
        self,
        line: Timeline,
        inputs: Floats,
        usable: Flags,
        time_constant: float,
        random: np.random.Generator,
    ) -> Network:
        if not (usable & line.window & np.isfinite(line.lead)).any():
            raise InputError(
                "too few training shots have all the inputs shortly before a disruption; add "
                "shots, or leave out inputs that `rtpredict inspect` shows to be missing"
            )
        if self.loss == "shots":
            rows = np.flatnonzero(usable)
            loss, settings = losses.by_shot(line, rows), SHOT_FIT
        else:
            rows = losses.windsor_frames(line, usable, random)
            loss, settings = losses.least_squares(line.lead[rows], time_constant), WINDSOR_FIT
        return fit_network(inputs[rows], loss, self.hidden, random, **settings)

    def _network(
        self, line: Timeline, inputs: Floats, time_constant: float
    ) -> tuple[Network, Floats]:
        """With each frame's logit: if there are several fits, from the one that did not see it."""
        usable = line.watched & np.isfinite(inputs).all(axis=1)
        random = np.random.default_rng(self.seed)
        groups, logits, members = line.groups(self.fits), np.empty(len(inputs)), []
        for group in range(self.fits):
            own = groups == group
            seen = usable & ~own if self.fits > 1 else usable
            members.append(self._one_fit(line, inputs, seen, time_constant, random))
            logits[own] = members[-1].logits(inputs[own])
        network = merged(members)
        if self.loss == "shots":
            # That loss only ranks. A gain and an offset turn its logit into Windsor's target.
            loss = losses.least_squares(line.lead[usable], time_constant)
            scale = fit_network(logits[usable, None], loss, (), random, **WINDSOR_FIT)
            network, logits = network.followed_by(scale), scale.logits(logits[:, None])
        return network, logits

    def fit(self, examples: Examples) -> Perceptron:
        examples = examples.scored()
        machine, line = examples.machine, examples.timeline()
        calm = calm_values(examples, line, examples.names)
        ranges = self._ranges(examples, calm)
        typical: dict[Any, float] = {
            name: rounded(float(np.median(calm[name]))) for name in {*self.helpful} & {*calm}
        }
        # The radius must be the one by which the profile will scale other machines' models.
        tau = typical.get("tau_e") or machine.typical.get("tau_e")
        radius = machine.typical.get("a_minor") or typical.get("a_minor")
        if tau is None or radius is None:
            raise InputError(
                f"these shots do not give {'a_minor' if tau else 'tau_e'}; state it under "
                f"[typical] in the profile of {machine.name}"
            )
        time_constant = rounded(tau / self.f_factor)
        # Sums over threads would change order with the number of cores, and so would the model.
        with _thread_pools().limit(limits=1):
            inputs = scaled(examples.columns(self.inputs), ranges)
            network, logits = self._network(line, inputs, time_constant)
        tally = line.tally(line.levels(np.exp(log_expit(logits))))
        level = thresholds.Aim(self.false_alarm_rate).level(tally)
        constants = min(max(-log(level), 1e-6), MAX_THRESHOLD_RATIO - 1)
        fields = {
            "format_version": 1,
            "kind": "perceptron",
            "description": f"{self}.",
            "origin": examples.origin(self.seed),
            "machine": machine.name,
            "minor_radius": radius,
            "time_constant": time_constant,
            "threshold": rounded(constants * time_constant, 6),
            "inputs": ranges,
            "layers": network.frozen(),
        }
        return validated(Perceptron, fields, "the fitted model")
