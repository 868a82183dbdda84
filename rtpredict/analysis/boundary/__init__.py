"""Training a density-limit boundary, by the methods of Maris et al."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from rtpredict.analysis.calibration import rounded
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.fitted import NAME, traces
from rtpredict.analysis.scoring import thresholds
from rtpredict.analysis.scoring.rule import SLACK, Event
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import Boundary
from rtpredict.spec.shot import Floats

# Table 2. The first of each is the quantity that is limited.
FEATURE_SETS = {
    "engineering": ("n_e", "p_input", "ip", "a_minor", "q95"),
    "edge": ("n_edge", "t_edge", "ip", "r_major", "q95"),
    "dimensionless": ("nu_star", "beta_edge", "rho_star", "q95"),
}
MAX_SVM_FRAMES = 200_000  # More are thinned evenly, since neighbouring frames are near repeats.
REGRESSION_TIME = 0.05  # s before the event, over which the regression averages.


def power_law(model: Boundary, multiple: float = 1.0) -> str:
    """Such as `nu_star limit = 3 beta_edge^-0.41`."""
    assert model.prefactor is not None
    powers = [f"{name}^{exponent:.3g}" for name, exponent in model.exponents.items()]
    return " ".join([model.quantity, "limit =", f"{multiple * model.prefactor:.3g}", *powers])


def density_limits(examples: Examples) -> Examples:
    """Where any shot has a labelled precursor, the other kinds of disruption are left out."""
    if not any(example.truth.event == "precursor" for example in examples.shots):
        return examples
    return examples.having(e for e in examples.shots if e.truth.event != "disruption")


def logarithms(values: Floats) -> Floats:
    logs: Floats = np.log(np.where(values > 0, values, np.nan))
    return logs


def _level(model: Boundary, examples: Examples, false_alarm_rate: float | None) -> float:
    """The engine's score of these shots at which the alarm should go."""
    line = examples.timeline()
    scores = np.concatenate(
        [trace.scores[NAME] for trace in traces(model, examples, both_armings=False)]
    )
    tally = line.tally(line.levels(scores))
    return rounded(thresholds.Aim(false_alarm_rate).level(tally, thresholds.catching_95), 6)


class _LimitRecipe:
    helpful: ClassVar = ()
    event: ClassVar[Event] = "precursor"

    def threshold_in_words(self, model: Any) -> str:
        return f"{power_law(model)}, with the alarm at {model.threshold:.3g} times that"


@dataclass(frozen=True)
class BoundaryRecipe(_LimitRecipe):
    quantities: tuple[str, ...] = FEATURE_SETS["dimensionless"]  # The limited one first.
    method: Literal["svm", "regression"] = "svm"
    false_alarm_rate: float | None = None  # For the threshold. Else it catches 95%.

    def fit(self, examples: Examples) -> Boundary:
        from rtpredict.analysis.boundary import power_laws  # scikit-learn takes a second to load.

        examples = density_limits(examples).scored()
        line, values = examples.timeline(), examples.columns(self.quantities)
        logs = logarithms(values)
        usable, unstable = examples.precursor_frames(line)
        usable &= np.isfinite(logs).all(axis=1)
        if self.method == "svm":
            rows = np.flatnonzero(usable)
            rows = rows[:: len(rows) // MAX_SVM_FRAMES + 1]
            if len(np.unique(unstable[rows])) < 2:
                raise InputError(
                    f"an SVM needs stable frames and precursor frames that have all of "
                    f"{', '.join(self.quantities)}; add shots, or choose other {option('features')}"
                )
            with threadpool_limits(1):
                offset, powers = power_laws.by_svm(logs[rows], unstable[rows], len(examples.shots))
        else:
            last = usable & (line.lead <= REGRESSION_TIME + SLACK)
            counts = line.total(last)
            sums = np.column_stack([line.total(np.where(last, own, 0.0)) for own in values.T])
            means = sums[counts > 0] / counts[counts > 0, None]
            offset, powers = power_laws.by_regression(np.log(means))
        # The prefactor takes up the rounding, which SI units would magnify.
        exponents = {column: round(power, 4) for column, power in powers.items()}
        offset += sum((powers[c] - exponents[c]) * logs[usable, c].mean() for c in powers)
        way = "a linear SVM" if self.method == "svm" else "regression"
        fields = {
            "format_version": 1,
            "kind": "boundary",
            "description": f"A limit fitted by {way} on {', '.join(self.quantities)}.",
            "origin": examples.origin(None),
            "quantity": self.quantities[0],
            "prefactor": rounded(np.exp(min(offset, 700.0)), 6),
            "exponents": {self.quantities[column]: power for column, power in exponents.items()},
        }
        model = validated(Boundary, fields, "the fitted boundary")
        threshold = _level(model, examples, self.false_alarm_rate)
        return validated(Boundary, fields | {"threshold": threshold}, "the fitted boundary")


@dataclass(frozen=True)
class ScalingRecipe(_LimitRecipe):
    """Keeps a published scaling's exponents, and fits its threshold, or its missing prefactor."""

    scaling: Boundary
    false_alarm_rate: float | None = None

    @property
    def quantities(self) -> tuple[str, ...]:
        return tuple(self.scaling.input_names)

    def fit(self, examples: Examples) -> Boundary:
        examples, published = density_limits(examples).scored(), self.scaling
        fitted = "threshold" if published.prefactor else "prefactor"
        origin = examples.origin(None)
        lineage = {
            "source": f"{origin.source}. The scaling: {published.origin.source}",
            "simulated": origin.simulated or published.origin.simulated,
            "terms": published.origin.terms,
        }
        fields: dict[str, Any] = dict(published) | {
            "description": f"{published.description} Its {fitted} is fitted here.",
            "origin": origin.model_copy(update=lineage),
            "prefactor": published.prefactor or 1.0,
            "threshold": 1.0,
        }
        level = _level(Boundary(**fields), examples, self.false_alarm_rate)
        return validated(Boundary, fields | {fitted: level}, "the fitted boundary")
