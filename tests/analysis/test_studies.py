from dataclasses import replace

import joblib
import numpy as np
import pytest

from rtpredict.analysis import studies
from rtpredict.analysis.examples import prepare
from rtpredict.analysis.fitted import NAME
from rtpredict.analysis.perceptron import PerceptronRecipe
from rtpredict.analysis.validation import Folds, OtherShots
from rtpredict.spec.errors import InputError

RECIPE = PerceptronRecipe(f_factor=2)


def failure_rates(study):
    return {row.key: row.evaluation.overall.figures["failure_rate"].value for row in study.rows}


@pytest.mark.parametrize("folds", [Folds(3, 7), Folds(None)])
def test_no_model_has_seen_the_shots_that_it_is_scored_on(folds, sim_examples):
    examples = sim_examples.having(sim_examples.shots[:30])
    (held,) = folds.hold_out([RECIPE], examples)
    numbers = {example.shot.number for example in examples.shots}
    assert [trace.shot for trace in held.traces] == sorted(numbers)
    unseen = [numbers - set(model.origin.shots) for model in held.models]
    assert sorted(number for part in unseen for number in part) == sorted(numbers)
    if folds.count:
        assert all(len({number // 7 % 3 for number in part}) == 1 for part in unseen)
    else:
        assert all(len(part) == 1 for part in unseen)


def test_held_out_shots_change_no_range_weight_or_threshold(sim_shots, sim_examples):
    folds = Folds(2, 60)  # Fold 0 is shots 1 to 59, and 120.
    altered = [
        replace(shot, signals={name: 1.5 * values for name, values in shot.signals.items()})
        if shot.number < 60
        else shot
        for shot in sim_shots
    ]
    leaky = sim_examples.machine.model_copy(update={"ranges": {"li": (0.0, 9.0)}})
    (plain,) = folds.hold_out([RECIPE], sim_examples)
    (other,) = folds.hold_out([RECIPE], prepare(altered, leaky, sim_examples.names))
    assert other.models[0] == plain.models[0]
    assert other.models[1].inputs != plain.models[1].inputs
    assert not np.allclose(
        other.traces[0].scores[NAME], plain.traces[0].scores[NAME], equal_nan=True
    )


def test_test_shots_that_are_also_training_shots_are_refused(sim_examples):
    with pytest.raises(InputError, match="both training and test"):
        OtherShots(sim_examples).hold_out([RECIPE], sim_examples)


def test_saliency_finds_the_input_that_matters(sim_examples):
    recipe = replace(RECIPE, inputs=("locked_mode_norm", "q95"))
    causes = (None, "locked-mode")
    locked = sim_examples.having(e for e in sim_examples.shots if e.shot.label.cause in causes)
    rates = failure_rates(studies.saliency(recipe, locked, Folds()))
    assert rates["locked_mode_norm"] > 0.08 > max(rates["q95"], rates["(none)"])


def test_the_threshold_scan_trades_late_for_early(sim_examples):
    study = studies.threshold(RECIPE, sim_examples, Folds(), [0.005, 0.09, 5])
    short, right, long = (row.evaluation.summary() for row in study.rows)
    assert short["late"] > 0.8 * short["disruptive"] and short["false_alarm"] == 0
    assert right["failure_rate"]["value"] < 0.05
    assert (long["early"], long["false_alarm"]) == (long["disruptive"], long["quiet"])


def test_a_dask_cluster_and_processes_give_the_results_of_one_core(sim_examples):
    distributed = pytest.importorskip("distributed")

    def study():
        return studies.hidden_units(RECIPE, sim_examples, Folds(3), [0, 2]).as_json()

    alone = study()
    with joblib.parallel_config(n_jobs=2):
        assert study() == alone
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        assert study() == alone
    assert any("_run" in str(task["key"]) for task in stream.data)
