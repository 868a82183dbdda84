"""The papers' scans and comparisons, each on held-out shots.

Fits run through joblib, so `joblib.parallel_config` decides where.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rtpredict.analysis import validation
from rtpredict.analysis.boundary import BoundaryRecipe, ScalingRecipe, density_limits
from rtpredict.analysis.examples import Examples
from rtpredict.analysis.fitted import CheckedRecipe, traces
from rtpredict.analysis.forest import ForestRecipe
from rtpredict.analysis.limits import rounded
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.scoring.evaluation import ARMING_TITLES, REPORTED_RUNS
from rtpredict.analysis.studies.result import Row, Study
from rtpredict.analysis.validation import Folds, Forward, HeldOut, OtherShots, Split
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.model import Perceptron, load_model

FAILURES = ("failure_rate", "early_rate", "late_rate", "false_alarm_share")
RESIDUALS = ("output_residual", "time_residual")
SKILL = (
    "auc",
    "auc_30ms",
    "failure_rate",
    "best_failure_rate",
    "true_positive_rate",
    "false_alarm_rate",
)
MARIS = ("auc_30ms", "tnr_at_95_tpr")
SCALINGS = {
    "Greenwald": "greenwald",
    "Edge Greenwald": "edge-greenwald",
    "Stroth": "stroth",
    "Giacomin": "giacomin",
}


def _detail(held: HeldOut) -> str:
    """What was fitted. Of several folds: the middle threshold, or the first fold's alarm limit."""
    thresholds = [found.threshold for found in held.placed()]
    model = held.models[0]
    # A fitted limit's other terms differ from fold to fold, so its threshold must be its own.
    return model.in_words(float(np.median(thresholds)) if model.predicts_time else thresholds[0])


def _study(
    title: str, key: str, shown: Sequence[str], rows: list[Row], examples: Examples, split: Split
) -> Study:
    first, kind = rows[-1].evaluation, "simulated " if examples.simulated else ""
    rules = {row.evaluation.outline["machine"]: row.evaluation.rule for row in rows}
    windows = [
        f"{rule.mitigation_time * 1e3:g} to {rule.prediction_time * 1e3:g} ms ahead"
        + f" on {machine}" * (len(rules) > 1)
        for machine, rule in rules.items()
    ]
    description = (
        f"{len(examples.shots)} {kind}shots of {examples.machine.name}, {split}.\nArmed by "
        f"{ARMING_TITLES[first.arming]}. Measured against {first.event}."
        f" An alarm is good {' and '.join(windows)}."
    )
    return Study(title, description, key, tuple(shown), rows)


def _rows(recipes: Mapping[Any, CheckedRecipe], examples: Examples, split: Split) -> list[Row]:
    found = split.hold_out(list(recipes.values()), examples)
    return [
        Row(key, held.evaluation(), _detail(held)) for key, held in zip(recipes, found, strict=True)
    ]


def held_out(recipe: PerceptronRecipe, examples: Examples, split: Split) -> Study:
    """Windsor, table 1, runs 1 and 4."""
    (held,) = split.hold_out([recipe], examples)
    rows = [Row("Perceptron", held.evaluation(REPORTED_RUNS), _detail(held))]
    shown = (*FAILURES, "best_failure_rate", *RESIDUALS, "time_error", "auc", "auc_30ms")
    return _study(str(recipe), "Predictor", shown, rows, examples, split)


def forward(recipe: PerceptronRecipe, examples: Examples, split: Forward) -> Study:
    """A row for each step, and a last row for the test shots of all the steps together."""
    stages = split.stages(examples)
    (steps,) = validation.fit_and_test([recipe], stages)
    rows = [
        Row(
            f"{test.shots[0].shot.number} to {test.shots[-1].shot.number}",
            held.evaluation(),
            f"{len(test.shots)} shots, after fitting {len(earlier.shots)}; {_detail(held)}",
        )
        for (earlier, test), held in zip(stages, steps, strict=True)
    ]
    later = validation.pooled(steps)
    rows.append(Row("All steps", later.evaluation(), f"{len(later.examples.shots)} shots"))
    shown = ("failure_rate", "false_alarm_rate", "auc", "auc_30ms")
    return _study(f"{recipe}, forward in time", "Test shots", shown, rows, later.examples, split)


def hidden_units(
    recipe: PerceptronRecipe, examples: Examples, split: Split, values: Sequence[float] = ()
) -> Study:
    """Windsor, figures 3c and 6c."""
    if any(value != int(value) for value in values):
        raise InputError(f"{option('values')}: give whole numbers of hidden units")
    counts = [int(value) for value in values or (0, 2, 4, 6, 8, 10)]
    recipes = {count: replace(recipe, hidden=(count,) if count else ()) for count in counts}
    rows = _rows(recipes, examples, split)
    shown = ("failure_rate", "auc", *RESIDUALS)
    return _study("Hidden-unit scan", "Hidden units", shown, rows, examples, split)


def f_factor(
    recipe: PerceptronRecipe, examples: Examples, split: Split, values: Sequence[float] = ()
) -> Study:
    """Windsor, section 3."""
    recipes = {value: replace(recipe, f_factor=value) for value in values or (1, 2, 4, 8, 16)}
    rows = _rows(recipes, examples, split)
    return _study("Scan of F", "F", ("failure_rate", "auc", *RESIDUALS), rows, examples, split)


def saliency(recipe: PerceptronRecipe, examples: Examples, split: Split) -> Study:
    """Windsor, table 2, with first the input whose loss costs most."""
    recipes = {"(none)": recipe} | {
        name: replace(recipe, inputs=tuple(other for other in recipe.inputs if other != name))
        for name in recipe.inputs
    }
    whole, *rows = _rows(recipes, examples, split)

    def merit(row: Row) -> tuple[float, float]:
        figures = row.evaluation.overall.figures
        return figures["auc"].value if "auc" in figures else 0, -figures["failure_rate"].value

    rows = [whole, *sorted(rows, key=merit)]
    found = _study("Saliency", "Input left out", (*FAILURES, "auc"), rows, examples, split)
    return replace(found, against_first=True)


def threshold(
    recipe: PerceptronRecipe, examples: Examples, split: Split, values: Sequence[float] = ()
) -> Study:
    """Windsor, figures 3b and 6d. The values are in seconds."""
    if any(value <= 0 for value in values):
        raise InputError(f"{option('values')}: give thresholds above 0, in seconds")
    (held,) = split.hold_out([recipe], examples)
    chosen = float(np.median([detector.threshold for detector in held.placed()]))
    values = values or [rounded(chosen * 2 ** (step / 4), 3) for step in range(-6, 5)]
    rows = [Row(value, held.at_threshold(value)) for value in values]
    return _study("Threshold scan", "Threshold, s", FAILURES, rows, examples, split)


def transfer(
    recipe: PerceptronRecipe, examples: Examples, split: OtherShots, folds: Folds
) -> Study:
    """Windsor, table 4, beside the score at home."""
    rows = _rows({f"{examples.machine.name}, {folds}": recipe}, examples, folds)
    rows += _rows({split.test.machine.name: recipe}, examples, split)
    shown = (*FAILURES, "best_failure_rate", *RESIDUALS)
    return _study("Transfer", "Tested on", shown, rows, examples, split)


def time_ratio(
    recipe: PerceptronRecipe, examples: Examples, split: OtherShots, values: Sequence[float] = ()
) -> Study:
    """Windsor, figures 5 and 8: the ratio scales τ̄, the time constant and the threshold."""
    home, away = examples.machine, split.test.machine
    if home.name == away.name or any(value <= 0 for value in values):
        raise InputError(
            f"a time-ratio scan needs another {option('test_machine')}, and ratios above 0"
        )
    (held,) = split.hold_out([recipe], examples)
    model = cast(Perceptron, held.models[0])  # The recipe is that of a perceptron.
    assert model.minor_radius is not None  # Without one it could not have run on that machine.
    expected = held.placed()[0].threshold / model.threshold
    tau = home.typical.get("tau_e", model.time_constant * (recipe.f_factor or 1))
    rows = []
    for ratio in values or [rounded(expected * 2 ** (step / 2), 3) for step in range(-4, 5)]:
        # The service scales a model's times by the square of the minor radius.
        typical = {"tau_e": ratio * tau, "a_minor": model.minor_radius * ratio**0.5}
        machine = away.model_copy(update={"typical": away.typical | typical})
        test = replace(split.test, machine=machine)
        rows.append(Row(ratio, HeldOut(test, traces(model, test), held.scorers).evaluation()))
    title = f"Time-ratio scan. The minor radii give {expected:.3g}"
    shown = ("failure_rate", "best_failure_rate", "time_residual")
    return _study(title, "Time ratio", shown, rows, examples, split)


def forest(recipe: PerceptronRecipe, examples: Examples, split: Split) -> Study:
    """The perceptron beside a forest on the same inputs. Both are tuned, or neither is."""
    baseline = ForestRecipe(recipe.inputs, aim=recipe.aim, seed=recipe.seed, tune=recipe.tune)
    rows = _rows({"Perceptron": recipe, "Random forest": baseline}, examples, split)
    return _study(f"{recipe}, and a forest", "Predictor", SKILL, rows, examples, split)


def scalings() -> dict[str, ScalingRecipe]:
    """Those that Maris compares with."""
    return {title: ScalingRecipe.of(name, load_model(name)) for title, name in SCALINGS.items()}


def boundaries(recipe: BoundaryRecipe, examples: Examples, split: Split, seed: int = 0) -> Study:
    """Maris, tables 3, 5, 6, 11 and 12, with each scaling whose quantities `examples` has."""
    examples = density_limits(examples)
    if isinstance(split, OtherShots):
        split = OtherShots(density_limits(split.test))
    baseline = ForestRecipe(recipe.quantities, seed=seed, task="maris")
    recipes: dict[str, CheckedRecipe] = {
        "Neural network": replace(baseline, method="network"),
        "Random forest": replace(baseline, depth=8),  # Maris, table 9.
        "Linear SVM": replace(recipe, method="svm"),
        "Regression": replace(recipe, method="regression"),
        **{name: s for name, s in scalings().items() if {*s.quantities} <= {*examples.names}},
    }
    rows = _rows(recipes, examples, split)
    title = f"Density-limit predictors on {', '.join(recipe.quantities)}"
    return _study(title, "Predictor", MARIS, rows, examples, split)
