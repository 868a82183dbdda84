"""Training a density-limit boundary, by the methods of Maris et al."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from threadpoolctl import threadpool_limits

from rtpredict.analysis.conditions import learn_conditions
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.fitted import NAME, CheckedRecipe, Fit, traces
from rtpredict.analysis.limits import rounded
from rtpredict.analysis.scoring.rule import SLACK, Event
from rtpredict.analysis.scoring.thresholds import NO_AIM, Aim, catching_95
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import Boundary, Model
from rtpredict.spec.shot import Floats

# Table 2. The first of each is the quantity that is limited.
FEATURE_SETS = {
    "engineering": ("n_e", "p_input", "ip", "a_minor", "q95"),
    "edge": ("n_edge", "t_edge", "ip", "r_major", "q95"),
    "dimensionless": ("nu_star", "beta_edge", "rho_star", "q95"),
}
MAX_SVM_FRAMES = 200_000  # More are thinned evenly, since neighbouring frames are near repeats.
REGRESSION_TIME = 0.05  # s before the event, over which the regression averages.


def density_limits(examples: Examples) -> Examples:
    """Where any shot has a labelled precursor, the other kinds of disruption are left out."""
    if not any(example.truth.event == "precursor" for example in examples.shots):
        return examples
    return examples.having(e for e in examples.shots if e.truth.event != "disruption")


def logarithms(values: Floats) -> Floats:
    logs: Floats = np.log(np.where(values > 0, values, np.nan))
    return logs


def _with_level(fields: dict[str, Any], field: str, examples: Examples, aim: Aim) -> Fit:
    """The boundary with `field` set to the engine's score at which the alarm should go.

    A power law has too few terms to learn its shots by heart, so the same shots set that level.
    """
    conditions = learn_conditions(examples, [fields["quantity"], *fields["exponents"]])
    fields = fields | {"format_version": 3, "conditions": conditions}
    line, model = examples.timeline(), validated(Boundary, fields, "the fitted boundary")
    found = traces(model, examples, both_armings=False)
    tally = line.tally(line.levels(np.concatenate([trace.scores[NAME] for trace in found])))
    level = rounded(aim.level(tally, catching_95), 6)
    return Fit(validated(Boundary, fields | {field: level}, "the fitted boundary"), tally, level)


class _LimitRecipe(CheckedRecipe):
    event: ClassVar[Event] = "precursor"

    def threshold_in_words(self, model: Model) -> str:
        return f"{model.in_words(1.0)}, with the alarm at {model.threshold:.3g} times that"


@dataclass(frozen=True)
class BoundaryRecipe(_LimitRecipe):
    quantities: tuple[str, ...] = FEATURE_SETS["dimensionless"]  # The limited one first.
    method: Literal["svm", "regression"] = "svm"
    aim: Aim = NO_AIM  # For the threshold. Without one it catches 95%.

    def fit_and_check(self, examples: Examples) -> Fit:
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
            sums = np.column_stack([line.total(np.where(last, one, 0.0)) for one in values.T])
            means = sums[counts > 0] / counts[counts > 0, None]
            offset, powers = power_laws.by_regression(np.log(means))
        # The prefactor takes up the rounding, which SI units would magnify.
        exponents = {column: round(power, 4) for column, power in powers.items()}
        offset += sum((powers[c] - exponents[c]) * logs[usable, c].mean() for c in powers)
        way = "a linear SVM" if self.method == "svm" else "regression"
        fields = {
            "kind": "boundary",
            "description": f"A limit fitted by {way} on {', '.join(self.quantities)}.",
            "origin": examples.origin(None),
            "quantity": self.quantities[0],
            "prefactor": rounded(np.exp(min(offset, 700.0)), 6),
            "exponents": {self.quantities[column]: power for column, power in exponents.items()},
        }
        return _with_level(fields, "threshold", examples, self.aim)


@dataclass(frozen=True)
class ScalingRecipe(_LimitRecipe):
    """Keeps a published scaling's exponents, and fits its threshold, or its missing prefactor."""

    scaling: Boundary
    aim: Aim = NO_AIM

    @classmethod
    def of(cls, name: str, model: Model, aim: Aim = NO_AIM) -> Self:
        if not isinstance(model, Boundary):
            raise InputError(f"{option('scaling', name)}: that is no power law; give a boundary")
        return cls(model, aim)

    @property
    def quantities(self) -> tuple[str, ...]:
        return tuple(self.scaling.input_names)

    def fit_and_check(self, examples: Examples) -> Fit:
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
        return _with_level(fields, fitted, examples, self.aim)
