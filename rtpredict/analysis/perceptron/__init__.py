"""Training a perceptron, by Windsor's method or on the outcome of each shot."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import log
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy.special import log_expit
from threadpoolctl import ThreadpoolController

from rtpredict.analysis.calibration import calm_values, training_range
from rtpredict.analysis.conditions import learn_conditions
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.fitted import CheckedRecipe, Fit
from rtpredict.analysis.limits import rounded
from rtpredict.analysis.perceptron import losses
from rtpredict.analysis.perceptron.network import (
    Activation,
    Network,
    Ranges,
    fit_network,
    merged,
    scaled,
)
from rtpredict.analysis.scoring.thresholds import NO_AIM, Aim
from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import MAX_INPUTS, Model, Perceptron
from rtpredict.spec.model.perceptron import MAX_THRESHOLD_RATIO, MAX_WEIGHTS
from rtpredict.spec.quantities import WINDSOR_INPUTS
from rtpredict.spec.shot import Floats

# Windsor has no penalty on the weights. The one for that loss only keeps them finite.
DECAYS = {"frames": 1e-6, "shots": 5e-4}
ITERATIONS = {"frames": 300, "shots": 60}
MAX_CLIP = 0.25
INNER_FOLDS = 5  # For the threshold of a single fit.
# With this many shots a weight and no hidden units, it learns none by heart, and needs no folds.
SHOTS_A_WEIGHT = 20
# What `tune` tries: multiples of the decay, and for the loss by shot, weights of the ramp-down.
DECAY_FACTORS = {"frames": (1, 30, 1000), "shots": (1, 3)}
RAMP_DOWN_WEIGHTS = {"frames": (1.0,), "shots": (1.0, 0.15)}
# Where no confinement time is known, τ̄ is this many prediction times.
STAND_IN_TAU = 2.0


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


class _Task(NamedTuple):
    """What all the fits of one model share."""

    line: Timeline
    inputs: Floats  # Scaled, with a row for each frame of the timeline.
    time_constant: float  # s
    shot_weights: Floats
    random: np.random.Generator


@dataclass(frozen=True)
class PerceptronRecipe(CheckedRecipe):
    """The defaults are the paper's. The same recipe and shots give the same model."""

    inputs: tuple[str, ...] = WINDSOR_INPUTS
    hidden: tuple[int, ...] = ()  # Units in each hidden layer.
    activation: Activation = "sigmoid"
    clip: float = 0.0  # The share of the armed frames that each input is clipped in, at each end.
    loss: Literal["frames", "shots"] = "frames"
    # The typical confinement time over the target's time constant. With None, that constant is
    # half the prediction time.
    f_factor: float | None = 8.0
    # Several fits are merged into one wider network, and each leaves out a share of the shots.
    fits: int = 1
    aim: Aim = NO_AIM  # For the threshold. Without one it has the fewest failures.
    seed: int = 0
    tune: bool = False  # Whether to choose the next two within the training shots.
    decay: float | None = None  # The penalty on the squared weights. None is the loss's usual one.
    ramp_down_weight: float = 1.0  # Of a shot that disrupts in the ramp-down, in the loss by shot.
    helpful: ClassVar = ("tau_e", "a_minor")  # For τ̄, and for running on another machine.

    def __post_init__(self) -> None:
        if not 0 < len(set(self.inputs)) == len(self.inputs) <= MAX_INPUTS:
            raise InputError(f"{option('inputs')}: give 1 to {MAX_INPUTS}, each once")
        if min([*self.hidden, self.fits]) < 1 or self.seed < 0:
            raise InputError("give at least 1 fit, 1 unit in a hidden layer, and a seed from 0")
        if self.f_factor is not None and not 0.01 <= self.f_factor <= 1000:
            raise InputError(f"{option('f_factor', self.f_factor)}: give 0.01 to 1000")
        if not 0 <= self.clip <= MAX_CLIP:
            raise InputError(f"{option('clip', self.clip)}: give a share from 0 to {MAX_CLIP}")
        widths = [len(self.inputs), *(units * self.fits for units in self.hidden), 1]
        if (weights := sum((rows + 1) * units for rows, units in pairwise(widths))) > MAX_WEIGHTS:
            raise InputError(
                f"that network has {weights} weights, and the service runs at most {MAX_WEIGHTS}; "
                "give fewer hidden units or fits"
            )

    def __str__(self) -> str:
        layers = " + ".join(str(units * self.fits) for units in self.hidden) or "no"
        method = "by least squares" if self.loss == "frames" else "to each shot's soft maximum"
        if self.decay is not None:
            method += f", with a decay of {self.decay:g}"
        if self.ramp_down_weight != 1:
            method += f" and a weight of {self.ramp_down_weight:g} on the ramp-down"
        relu = bool(self.hidden) and self.activation == "relu"
        inputs = f"{len(self.inputs)}{' clipped' * bool(self.clip)} inputs"
        units = f"{layers} hidden{' ReLU' * relu} units"
        return f"A perceptron of {inputs} and {units}, fitted {method}"

    @property
    def quantities(self) -> tuple[str, ...]:
        return self.inputs

    def threshold_in_words(self, model: Model) -> str:
        return f"It alarms at a predicted {model.threshold * 1e3:.3g} ms before the disruption."

    def variants(self) -> list[Self]:
        if not self.tune:
            return [self]
        return [
            replace(self, decay=rounded(factor * DECAYS[self.loss]), ramp_down_weight=weight)
            for factor in DECAY_FACTORS[self.loss]
            for weight in RAMP_DOWN_WEIGHTS[self.loss]
        ]

    def _ranges(
        self, examples: Examples, line: Timeline, calm: dict[str, Floats]
    ) -> dict[str, tuple[float, float]]:
        """The profile's, or else those of these shots."""
        if lacks := [name for name in self.inputs if name not in calm]:
            raise InputError(
                f"the training shots have hardly any {', '.join(lacks)} while armed and away from "
                f"a disruption; leave that out with {option('without')}"
            )
        machine = examples.machine
        warnings = examples.columns(self.inputs)[line.window].T
        return {
            name: machine.ranges.get(name) or training_range(name, calm[name], warning, machine)
            for name, warning in zip(self.inputs, warnings, strict=True)
        }

    def _clips(self, examples: Examples, line: Timeline, ranges: Ranges) -> Ranges:
        """Limits for the scaled inputs. One that hardly varies keeps the usual limits."""
        if not self.clip:
            return {}
        inputs = scaled(examples.columns(self.inputs)[line.watched], ranges, {})
        ends = np.nanquantile(inputs, [self.clip, 1 - self.clip], axis=0).T
        limits = {
            name: (rounded(low), rounded(high))
            for name, (low, high) in zip(ranges, ends, strict=True)
        }
        return {name: (low, high) for name, (low, high) in limits.items() if low < high}

    def _one_fit(self, task: _Task, usable: Flags) -> Network:
        line = task.line
        if not (usable & line.window & np.isfinite(line.lead)).any():
            raise InputError(
                "too few training shots have all the inputs shortly before a disruption; add "
                "shots, or leave out inputs that `rtpredict inspect` shows to be missing"
            )
        if self.loss == "shots":
            rows = losses.thinned_frames(line, usable, task.random)
            loss = losses.by_shot(line, rows, task.shot_weights)
        else:
            rows = losses.windsor_frames(line, usable, task.random)
            loss = losses.least_squares(line.lead[rows], task.time_constant)
        decay = DECAYS[self.loss] if self.decay is None else self.decay
        return fit_network(
            task.inputs[rows],
            loss,
            self.hidden,
            task.random,
            decay,
            ITERATIONS[self.loss],
            self.activation,
        )

    def _cross_fitted(self, task: _Task, usable: Flags) -> tuple[Network, Floats]:
        """With each frame's logit from a fit that did not see its shot, where that matters."""
        line, inputs = task.line, task.inputs
        is_small = not self.hidden and len(line.starts) >= SHOTS_A_WEIGHT * (len(self.inputs) + 1)
        if is_small and self.fits == 1:
            network = self._one_fit(task, usable)
            return network, network.logits(inputs)
        count = self.fits if self.fits > 1 else INNER_FOLDS
        groups, logits, members = line.groups(count), np.empty(len(inputs)), []
        for left_out in (groups == group for group in range(count)):
            members.append(self._one_fit(task, usable & ~left_out))
            logits[left_out] = members[-1].logits(inputs[left_out])
        return merged(members) if self.fits > 1 else self._one_fit(task, usable), logits

    def _network(self, task: _Task) -> tuple[Network, Floats]:
        """With the logits from which its threshold is to be chosen."""
        line = task.line
        usable = line.watched & np.isfinite(task.inputs).all(axis=1)
        network, logits = self._cross_fitted(task, usable)
        if self.loss == "shots":
            # That loss only ranks. A gain and an offset turn its logit into Windsor's target.
            rows = losses.thinned_frames(line, usable, task.random)
            loss = losses.least_squares(line.lead[rows], task.time_constant)
            scale = fit_network(
                logits[rows, None], loss, (), task.random, DECAYS["frames"], ITERATIONS["frames"]
            )
            network, logits = network.followed_by(scale), scale.logits(logits[:, None])
        return network, logits

    def fit_and_check(self, examples: Examples) -> Fit:
        examples = examples.scored()
        machine, line = examples.machine, examples.timeline()
        calm = calm_values(examples, line, examples.names)
        ranges = self._ranges(examples, line, calm)
        clips = self._clips(examples, line, ranges)
        typical: dict[Any, float] = {
            name: rounded(float(np.median(calm[name]))) for name in {*self.helpful} & {*calm}
        }
        window = machine.prediction_time
        tau = typical.get("tau_e") or machine.typical.get("tau_e") or STAND_IN_TAU * window
        time_constant = rounded(tau / self.f_factor if self.f_factor else window / 2)
        # Sums over threads would change order with the number of cores, and so would the model.
        with _thread_pools().limit(limits=1):
            task = _Task(
                line,
                scaled(examples.columns(self.inputs), ranges, clips),
                time_constant,
                examples.shot_weights(self.ramp_down_weight),
                np.random.default_rng(self.seed),
            )
            network, logits = self._network(task)
        tally = line.tally(line.levels(np.exp(log_expit(logits))))
        level = self.aim.level(tally)
        constants = min(max(-log(level), 1e-6), MAX_THRESHOLD_RATIO - 1)
        fields = {
            "format_version": 3,
            "kind": "perceptron",
            "description": f"{self}.",
            "origin": examples.origin(self.seed),
            "conditions": learn_conditions(examples, self.inputs),
            "machine": machine.name,
            # The radius must be the one by which the profile will scale other machines' models.
            "minor_radius": machine.typical.get("a_minor") or typical.get("a_minor"),
            "time_constant": time_constant,
            "threshold": rounded(constants * time_constant, 6),
            "activation": self.activation,
            "inputs": ranges,
            "clips": clips,
            "layers": network.frozen(),
        }
        return Fit(validated(Perceptron, fields, "the fitted model"), tally, level)
