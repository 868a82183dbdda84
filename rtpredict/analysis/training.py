"""A frozen model that says where it came from and how it scored."""

import logging
from math import sqrt
from typing import NamedTuple

import numpy as np

from rtpredict.analysis.boundary import BoundaryRecipe, ScalingRecipe, density_limits
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.limits import rounded
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, Evaluation
from rtpredict.analysis.scoring.thresholds import Aim
from rtpredict.analysis.scoring.timeline import Tally
from rtpredict.analysis.validation import Folds
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import Model
from rtpredict.spec.shot import Trace

Trainable = PerceptronRecipe | BoundaryRecipe | ScalingRecipe | ForestRecipe

RECORDED = (
    *("failure_rate", "true_positive_rate", "false_alarm_rate"),
    *("auc", "auc_30ms", "tpr_at_5_fpr", "tnr_at_95_tpr", "time_error"),
)
NOTABLE_GAIN = 0.15  # Of the disruptions.
STANDARD_ERRORS = 1.645  # A gain of this size comes by luck one time in twenty.

log = logging.getLogger(__name__)


class HeldOutScore(NamedTuple):
    evaluation: Evaluation
    traces: list[Trace]


def _check_skill(tally: Tally, level: float, aim: Aim, shots: str, force: bool) -> None:
    """Refuse a model that is no better than never alarming, by more than luck.

    It is better if it fails in fewer shots. It is better too if it tells disruptions from quiet
    shots, however early, and those that it catches are worth more than its false alarms.
    """
    disrupts = np.isfinite(tally["event_time"])
    alarms = tally["peak_in_time"] > level
    disruptive, quiet = int(disrupts.sum()), int((~disrupts).sum())
    caught, false = int((alarms & disrupts).sum()), int((alarms & ~disrupts).sum())
    good = caught - int((disrupts & (tally["peak_early"] > level)).sum())
    if good - false > STANDARD_ERRORS * sqrt(good + false):
        return
    outcome = (
        f"on {shots} it catches {caught} of {disruptive} disruptions, {caught - good} of them "
        f"early, and alarms in {false} of {quiet} quiet shots"
    )
    if quiet and disruptive and (aim.miss_cost or 1) * caught > false:
        hit_rate, false_rate = caught / disruptive, false / quiet
        variance = hit_rate * (1 - hit_rate) / disruptive + false_rate * (1 - false_rate) / quiet
        if hit_rate - false_rate > STANDARD_ERRORS * sqrt(variance):
            if 2 * good < caught:
                log.warning("%s. If such alarms are wanted, raise prediction_time", outcome)
            return
    if not force:
        raise InputError(
            f"the model does no better than never alarming: {outcome}. Add shots or other inputs, "
            f"choose the threshold with {option('false_alarm_rate', 0.05)}, or keep the model "
            f"with {option('force', True)}"
        )
    log.warning("the model does no better than never alarming: %s", outcome)


def _advise_on_misses(evaluation: Evaluation) -> None:
    """The usual threshold counts an early alarm as being as bad as a miss. A site may not."""
    caught, possible = map(evaluation.overall.figures.get, ("true_positive_rate", "tpr_at_5_fpr"))
    if caught and possible and possible.value > caught.value + NOTABLE_GAIN:
        log.warning(
            "this threshold avoids early alarms, and so catches only %.0f%% of the disruptions. "
            "With %s it would catch about %.0f%%; or raise prediction_time in the profile",
            100 * caught.value,
            option("false_alarm_rate", 0.05),
            100 * possible.value,
        )


def train(
    recipe: Trainable,
    examples: Examples,
    folds: Folds | None = None,
    *,
    source: str | None = None,
    terms: str | None = None,
    command: str | None = None,
    force: bool = False,
) -> tuple[Model, HeldOutScore | None]:
    """The model of all the shots, and the score of its recipe over the folds.

    `source` credits the data, and `terms` are the limits on use that it brings. A model that does
    no better than never alarming is refused, unless `force` is given.
    """
    if examples.simulated and not examples.machine.simulated:
        raise InputError(
            f"these shots are simulated, so a model fitted to them could not run on "
            f"{examples.machine.name}; make a simulated profile with `rtpredict calibrate`"
        )
    if recipe.event == "precursor":
        kept = density_limits(examples)
        if others := len(examples.shots) - len(kept.shots):
            log.info("left out %d disruptions that have no density-limit precursor", others)
        examples = kept
    fit = recipe.best_fit(examples)
    model: Model = fit.model
    score, scored_on = None, "Not scored on held-out shots."
    scores: dict[str, float] = {}
    alarms = evidence = None
    try:
        if folds:
            (held,) = folds.hold_out([recipe], examples)
            score = HeldOutScore(held.evaluation(), held.traces)
    except InputError as error:
        log.warning("the model has no held-out score: %s", error)
    if score is None:
        _check_skill(fit.tally, fit.level, recipe.aim, "its training shots", force)
    else:
        evaluation = score.evaluation
        _check_skill(evaluation.overall.tally, 1.0, recipe.aim, "held-out shots", force)
        if not recipe.aim:
            _advise_on_misses(evaluation)
        scored_on = (
            "Held-out shots, {folds}, armed by {armed_by}, against {event}, with a window of "
            "{mitigation_time:g} to {prediction_time:g} s: {disruptive} disruptive and {quiet} "
            "quiet. Left out: {left_out}. Blind: {blind}."
        ).format(folds=folds, armed_by=ARMING_TITLES[evaluation.arming], **evaluation.summary())
        alarms = model.threshold, rounded(evaluation.counts()["alarms"] / len(evaluation.shots))
        evidence = evaluation.evidence(model.threshold, model.basis(examples.machine))
        figures = evaluation.overall.figures
        for name in (name for name in RECORDED if name in figures):
            parts = zip(("", "_low", "_high", "_never_alarm"), figures[name], strict=True)
            scores |= {name + part: rounded(x, 3) for part, x in parts if x is not None}
    known = model.origin
    origin = {
        "source": f"{known.source}. {source}" if source else known.source,
        "terms": " ".join(filter(None, [known.terms, terms])) or None,
        "command": command,
        "scored_on": scored_on,
        "scores": scores,
        "levels": examples.levels(model.input_names),
        "alarms": alarms,
    }
    learnt = {"origin": known.model_copy(update=origin), "evidence": evidence}
    return model.model_copy(update=learnt), score
