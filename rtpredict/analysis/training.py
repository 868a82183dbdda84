"""A frozen model that says where it came from and how it scored."""

import logging
from typing import NamedTuple

from rtpredict.analysis.boundary import BoundaryRecipe, ScalingRecipe, density_limits
from rtpredict.analysis.calibration import rounded
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.analysis.validation import Folds
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import Model
from rtpredict.spec.shot import Trace

Trainable = PerceptronRecipe | BoundaryRecipe | ScalingRecipe

RECORDED = ("failure_rate", "auc", "auc_30ms", "tpr_at_5_fpr", "tnr_at_95_tpr", "time_error")

log = logging.getLogger(__name__)


class HeldOutScore(NamedTuple):
    evaluation: Evaluation
    traces: list[Trace]


def train(
    recipe: Trainable,
    examples: Examples,
    folds: Folds | None = None,
    *,
    source: str | None = None,
    terms: str | None = None,
    command: str | None = None,
) -> tuple[Model, HeldOutScore | None]:
    """The model of all the shots, and the score of its recipe over the folds.

    `source` credits the data, and `terms` are the limits on use that it brings.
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
    model = recipe.fit(examples)
    score, scored_on = None, "Not scored on held-out shots."
    scores: dict[str, float] = {}
    try:
        if folds:
            (held,) = folds.hold_out([recipe], examples)
            score = HeldOutScore(held.evaluation(), held.traces)
    except InputError as error:
        log.warning("the model has no held-out score: %s", error)
    if score:
        evaluation = score.evaluation
        scored_on = (
            "Held-out shots, {folds}, against {event}, with a window of {mitigation_time:g} to "
            "{prediction_time:g} s: {disruptive} disruptive and {quiet} quiet, {blind} of them "
            "blind. Left out: {unarmed} unarmed, {truncated} truncated, {unlabelled} unlabelled."
        ).format(folds=folds, **evaluation.summary())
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
    }
    return model.model_copy(update={"origin": known.model_copy(update=origin)}), score
