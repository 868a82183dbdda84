"""Shots whose Greenwald fraction is set by hand, so that every outcome is known."""

import json
from dataclasses import replace
from math import pi

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from rtpredict.analysis import running, scoring
from rtpredict.analysis.running import run_shots
from rtpredict.analysis.scoring.metrics import failures
from rtpredict.analysis.scoring.thresholds import Aim
from rtpredict.api.evaluate import Scores
from rtpredict.report.tables import describe
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine
from rtpredict.spec.setup import load_setup
from rtpredict.spec.shot import UNSAID, Label, Shot

STEADY = {"ip": False, "n_e": False}  # These shots have no noise.
MACHINE = Machine(format_version=1, name="test", source="", mitigation_time=0.01, standstill=STEADY)
TIME = np.round(np.arange(101) * 0.01, 9)
QUIET = Label()


def shot(alarm=None, label=QUIET, *, armed=(0.1, 0.8), end=1.0, peak=2.0, number=1, **signals):
    """Its score is `peak` from the frame before `alarm`, and 0.1 until then."""
    fraction = np.where(TIME > (alarm or np.inf) - 0.015, peak, 0.1)  # noqa: SIM300
    every = {"ip": TIME * 0 + 1e6, "a_minor": TIME * 0 + 0.5, "n_e": fraction * 4e20 / pi} | signals
    flags = ((armed[0] <= TIME) & (armed[1] >= TIME)).astype(np.int8)
    kept = end >= TIME
    return Shot(number, TIME[kept], flags[kept], {k: v[kept] for k, v in every.items()}, label)


def score(shots, models=("greenwald",), advise=(), thresholds=None, machine=MACHINE, **options):
    setup = load_setup(machine, models, advise, thresholds)
    return scoring.score_shots(run_shots(setup, shots), setup.outline(), setup, **options)


def lost(value, start, end=np.inf):
    return np.where((start <= TIME) & (end >= TIME), np.nan, value)


@pytest.mark.parametrize(
    ("made", "outcome", "warning", "remarks"),
    [
        (shot(), "good", None, ()),
        (shot(0.5), "false_alarm", None, ()),
        (shot(0.9), "good", None, ()),  # Not armed by then.
        (shot(0.69, Label(0.8)), "early", 0.11, ()),
        (shot(0.7, Label(0.8)), "good", 0.1, ()),
        (shot(0.79, Label(0.8)), "good", 0.01, ()),
        (shot(0.79, Label(float(np.float32(0.7999999)))), "good", 0.01, ()),
        (shot(0.8, Label(0.8)), "late", 0.0, ()),
        (shot(0.75, Label(0.7)), "late", -0.05, ()),
        (shot(None, Label(0.8)), "late", None, ()),
        (shot(None, Label(0.805)), "late", None, ()),  # Between two frames.
        (shot(0.8, Label(0.85)), "unarmed", 0.05, ("unarmed",)),
        (shot(None, Label(0.9)), "unarmed", None, ("unarmed",)),
        (shot(None, Label(0.05)), "unarmed", None, ("unarmed",)),
        (shot(0.5, Label(-6.0)), "mistimed", -6.5, ("mistimed",)),
        (shot(armed=(2, 2)), "unarmed", None, ("unarmed",)),
        (shot(None, Label(0.91)), "good", None, ("disrupts_later",)),
        (shot(0.5, Label(0.91)), "false_alarm", 0.41, ("disrupts_later",)),
        (shot(0.5, None), "unlabelled", None, ("unlabelled",)),
        (shot(None, Label(0.8), end=0.6), "truncated", None, ("truncated",)),
        (shot(0.7, Label(0.8), end=0.79), "good", 0.1, ()),
        (shot(end=0.6), "good", None, ("ends_armed",)),
        (shot(end=0.6, ip=np.minimum(1, 4 * (0.65 - TIME)) * 1e6), "good", None, ()),
        (
            shot(None, Label(0.8), ip=np.minimum(1, 2.5 * (1 - TIME)) * 1e6),
            "late",
            None,
            ("ramp_down",),
        ),
        (shot(None, Label(0.8), ip=np.where(TIME == 0.4, 9e6, 1e6)), "late", None, ()),
        (shot(a_minor=lost(0.5, 0.2)), "good", None, ("blind",)),
        (shot(a_minor=np.where(TIME > 0.2, 0, 0.5)), "good", None, ("blind",)),
        (shot(0.75, Label(0.8), a_minor=lost(0.5, 0.65)), "late", None, ("blind",)),
        (shot(a_minor=lost(0.5, 0.3, 0.4)), "good", None, ("partly_blind",)),
        (shot(armed=(0, 0.8)), "good", None, ()),  # The first two samples are no blindness.
    ],
)
def test_outcome(made, outcome, warning, remarks):
    evaluation = score([made])
    (result,) = evaluation.shots
    assert (result.outcome, result.remarks) == (outcome, remarks)
    assert result.warning_time == pytest.approx(warning, abs=1e-6)
    summary = json.loads(json.dumps(evaluation.as_json(), allow_nan=False))["summary"]
    assert all(summary[name] == 1 for name in (outcome, *remarks))
    assert summary["scored"] + summary["left_out"] == 1


def test_the_event_is_named_and_decides_the_warning():
    limit = shot(0.65, Label(0.8, "density", 0.5, 0.7))
    assert score([limit]).shots[0].outcome == "early"
    assert score([limit]).event == "the labelled disruption"
    against_precursor = score([limit], event="precursor")
    assert against_precursor.shots[0][1:5] == (0.65, 0.8, 0.05, "good")
    assert against_precursor.event == "the end of the density-limit precursor"
    mixed = score([limit, shot(0.65, Label(precursor_start=0.5, precursor_end=0.7))])
    assert "disruption" in mixed.event and "precursor" in mixed.event


def test_an_alarm_exactly_30_ms_ahead_is_not_true_for_maris():
    quiet = shot(0.5, peak=1.5)
    assert score([quiet, shot(0.76, Label(0.8))]).overall.figures["auc_30ms"].value == 1
    figures = score([quiet, shot(0.77, Label(0.8))]).overall.figures
    assert (figures["auc"].value, figures["auc_30ms"].value) == (1, 0)


def test_one_high_frame_counts_for_nothing_even_across_two_shots():
    spike = np.where(np.isin(TIME, [0.02, 0.5, 1.0]), 9, 0.1) * 4e20 / pi
    tally = score([shot(armed=(0, 1), n_e=spike)] * 2).overall.tally
    assert tally["peak_in_time"] == pytest.approx(0.1)


cases = st.lists(
    st.tuples(st.booleans(), st.sampled_from([0.3, 0.75]), st.sampled_from([0.5, 0.8, 1.2, 2, 3])),
    min_size=2,
    max_size=45,
).filter(lambda drawn: len({disrupts for disrupts, _, _ in drawn}) == 2)


@given(cases)
@settings(max_examples=25)
def test_figures_agree_with_scikit_learn_and_with_moving_the_threshold(drawn):
    shots = [shot(when, Label(0.8 if ends else None), peak=peak) for ends, when, peak in drawn]
    card = score(shots).overall
    truth, _, peaks = zip(*drawn, strict=True)
    false, true, _ = roc_curve(truth, peaks, drop_intermediate=False)
    value = {name: figure.value for name, figure in card.figures.items()}
    assert value["auc"] == value["auc_30ms"] == pytest.approx(roc_auc_score(truth, peaks))
    assert value["tpr_at_5_fpr"] == pytest.approx(true[false <= 0.05].max())
    assert value["tnr_at_95_tpr"] == pytest.approx(1 - false[true >= 0.95].min())
    assert np.trapezoid(card.roc.y, card.roc.x) == pytest.approx(value["auc"])
    assert card.figures["failure_rate"].never_alarm == pytest.approx(np.mean(truth))

    levels = [0.05, 0.3, 0.6, 1, 1.5, 2.5, 4]
    moved = [score(shots, thresholds={"greenwald": level}).overall for level in levels]
    rates = [other.figures["failure_rate"].value for other in moved]
    assert sum(failures(card.tally, np.array(levels)).values()) == pytest.approx(rates)
    assert value["best_failure_rate"] == pytest.approx(min(rates))


def test_the_warning_curve_is_of_all_disruptions():
    card = score(
        [shot(alarm, Label(0.8)) for alarm in (0.5, 0.77, 0.79, None)] + [shot(0.3)]
    ).overall
    assert np.array(card.warning_curve).tolist() == [[0.01, 0.03, 0.3], [0.75, 0.5, 0.25]]
    shares = [card.figures[f"warned_{ms}ms"].value for ms in (10, 30, 100, 300, 1000)]
    assert shares == [0.75, 0.5, 0.25, 0.25, 0]


@pytest.mark.parametrize(("alarms", "shots"), [(120, 400), (0, 20), (1, 20), (20, 20), (1, 1)])
def test_a_share_of_shots_has_wilson_s_interval(alarms, shots):
    card = score([shot(0.5)] * alarms + [shot()] * (shots - alarms)).overall
    low, high = binomtest(alarms, shots).proportion_ci(method="wilson")
    assert card.figures["false_alarm_rate"] == pytest.approx((alarms / shots, low, high, 0))


def test_a_perfect_score_is_not_given_as_certain(sim_shots):
    found = score(sim_shots, ["sim-perceptron"], machine="sim")
    auc, counts = found.overall.figures["auc"], found.counts()
    fewer = min(counts["disruptive"], counts["quiet"])
    assert auc[:3] == pytest.approx((1, *binomtest(fewer, fewer).proportion_ci(method="wilson")))
    for part in [found.overall, *found.phases.values()]:
        shares = {name: x for name, x in part.figures.items() if name != "median_warning_time"}
        assert not [name for name, figure in shares.items() if figure.low == figure.high]


@pytest.mark.parametrize("model", ["collisionality", "sim-perceptron"])
@pytest.mark.parametrize("rate", [0, 0.05, 0.1, 0.2, 0.3])
def test_the_printed_threshold_meets_its_budget_when_it_is_typed_back(model, rate, sim_shots):
    found = score(sim_shots, [model], machine="sim", aim=Aim(rate))
    number, unit = found.printed_threshold(model).split(" [")[0].split(" ", 1)
    assert unit == {"collisionality": "times the limit", "sim-perceptron": "s"}[model]
    assert float(number) == found.summary()["thresholds"][model]["value"]
    moved = score(sim_shots, [model], thresholds={model: float(number)}, machine="sim")
    assert 0 <= int(rate * found.summary()["quiet"]) - moved.overall.counts["false_alarm"] <= 1


def graded():
    """Ten quiet shots, and ten disruptions whose score rises well ahead and again in time."""
    quiet = [shot(0.5, peak=1 + n / 10) for n in range(10)]
    fractions = [np.select([TIME > 0.74, TIME > 0.4], [1.55 + n, n / 4], 0.1) for n in range(10)]
    return quiet + [shot(None, Label(0.8), n_e=part * 4e20 / pi) for part in fractions]


@pytest.mark.parametrize(
    ("aim", "counts"),
    [
        (Aim(false_alarm_rate=0.7), (7, 5, 0)),
        (Aim(early_alarm_rate=0.2), (2, 2, 1)),
        (Aim(0.1, 0.5), (1, 2, 1)),
        (Aim(miss_cost=1), (0, 0, 1)),
        (Aim(miss_cost=10), (4, 3, 0)),
        (Aim(false_alarm_rate=0.2, miss_cost=10), (0, 0, 1)),
    ],
)
def test_a_threshold_is_chosen_by_budgets_or_by_cost(aim, counts):
    chosen = score(graded(), aim=aim).thresholds["greenwald"].value
    found = score(graded(), thresholds={"greenwald": chosen}).overall.counts
    assert (found["false_alarm"], found["early"], found["late"]) == counts


def test_each_point_of_the_roc_is_met_by_its_threshold():
    roc = score(graded()).summary()["detectors"]["greenwald"]["roc"]
    assert roc["threshold"][-1] is None and len(roc["threshold"]) == 21
    for point in (3, 12, 17):
        moved = score(graded(), thresholds={"greenwald": roc["threshold"][point] + 1e-9}).summary()
        for rate in ("false_alarm_rate", "true_positive_rate"):
            assert moved[rate]["value"] == pytest.approx(roc[rate][point])


def test_each_shot_has_each_detectors_outcome(sim_shots):
    both = score(sim_shots, ["collisionality"], ["sim-perceptron"], machine="sim")
    shots, table = both.as_json()["shots"], Scores(both).detectors
    for name in both.detectors:
        alone = [(r.outcome, r.alarm_time) for r in score(sim_shots, [name], machine="sim").shots]
        found = [entry["detectors"][name] for entry in shots]
        assert [(part["outcome"], part["alarm_time"]) for part in found] == alone
        assert table.filter(detector=name)["outcome", "alarm_time"].rows() == alone


RAMPS = np.interp(TIME, [0, 0.2, 0.6, 1], [0.1, 1, 1, 0.1]) * 1e6


def ramped(alarm, end=None, **options):
    fraction = np.where(TIME > (alarm or np.inf) - 0.015, 2, 0.1)  # noqa: SIM300
    return shot(None, Label(end), ip=RAMPS, n_e=fraction * RAMPS * 4e14 / pi, **options)


def test_the_score_is_split_by_phase():
    shots = [ramped(0.08, 0.12), ramped(0.45, 0.5), ramped(None, 0.5), ramped(0.4, 0.8)]
    shots += [ramped(0.8), ramped(None)]
    found = score([replace(each, armed=np.ones(len(TIME), np.int8)) for each in shots])
    phases = found.summary()["phases"]
    counts = ("disruptive", "good", "early", "late", "false_alarm")
    assert {phase: [part[name] for name in counts] for phase, part in phases.items()} == {
        "ramp-up": [1, 1, 0, 0, 0],
        "flat-top": [2, 1, 0, 1, 0],
        "ramp-down": [1, 0, 1, 0, 1],
    }
    assert phases["flat-top"]["true_positive_rate"]["value"] == 0.5
    assert phases["ramp-down"]["false_alarm_rate"]["value"] == 0.5


def test_shots_that_a_column_armed_are_scored_under_the_profiles_arming_too():
    shots = [ramped(0.8, armed=(0.2, 0.6)), ramped(0.6, 0.65, armed=(0.2, 0.6)), ramped(0.45, 0.5)]
    bare = [replace(each, armed=np.full(len(TIME), UNSAID, np.int8)) for each in shots]
    by_column, by_profile = score(shots).summary(), score(bare).summary()
    assert (by_column["arming"], by_column["false_alarm"], by_column["unarmed"]) == (
        "archive",
        0,
        1,
    )
    assert (by_profile["arming"], by_profile["false_alarm"]) == ("profile", 1)
    assert by_profile["profile_arming"] is None
    mixed = score([*shots[:2], bare[2]]).summary()
    assert mixed["arming"] == "mixed"
    for second in (by_column["profile_arming"], mixed["profile_arming"]):
        assert second == {name: by_profile[name] for name in second}


def test_shots_without_labels_still_count_as_blind_or_as_alarms():
    found = score([shot(0.5, None), shot(None, None, a_minor=lost(0.5, 0.2))])
    summary = found.summary()
    for part in (summary, summary["detectors"]["greenwald"]):
        assert (part["blind"], part["alarms"]) == (1, 1)
    assert "Blind on 1. An alarm in 1." in str(Scores(found))


def test_a_time_before_the_record_is_named_as_such():
    late = replace(shot(0.5, Label(0.95)), time=TIME + 7)
    assert "time, 0.95 s, is before its record, which runs from 7 to 8 s" in str(
        Scores(score([late]))
    )


def test_a_request_is_scored_and_raises_no_alarm():
    shots = [shot(0.5, Label(0.8)), shot(0.3), shot()]
    setup = load_setup(MACHINE, [], request=["greenwald"])
    found = Scores(scoring.score_shots(run_shots(setup, shots), setup.outline(), setup))
    summary = found.summary
    assert (summary["alarms"], summary["requests"], summary["setup_id"]) == (0, 2, setup.id)
    assert (summary["late"], summary["detectors"]["greenwald"]["early"]) == (1, 1)
    assert found.shots["request_time"].to_list() == [0.5, 0.3, None]
    assert ["greenwald", 2, 1, "0.300", 0, 1] in describe(found.evaluation)["requests"]


def test_the_default_table_is_short():
    found = score(graded())
    short, long = (Scores(found, all_figures=wanted).blocks()[2] for wanted in (False, True))
    assert len(short) == 8 and len(long) > 18


def test_time_errors_are_windsors(sim_shots):
    setup = load_setup("sim", ["sim-perceptron"])
    runs, constant = list(run_shots(setup, sim_shots)), setup.detectors[0].time_constant
    squares, relative = [], []
    for made, trace in runs:
        for time, armed, predicted in zip(
            trace.time, trace.armed, *trace.time_to_disruption.values(), strict=True
        ):
            lead = (made.label.disruption_time or np.inf) - time
            if armed and lead >= 0:
                squares.append((np.exp(-predicted / constant) - np.exp(-lead / constant)) ** 2)
                if 0.02 <= lead <= 0.3:
                    relative.append(abs(predicted - lead) / lead)
    figures = scoring.score_shots(runs, setup.outline(), setup).overall.figures
    assert figures["output_residual"].value == pytest.approx(np.sqrt(np.mean(squares)), rel=1e-3)
    assert figures["time_residual"].value == pytest.approx(np.mean(relative), rel=1e-3)


def test_an_advisory_model_is_scored_alone_and_never_in_the_alarm(sim_shots):
    both = score(sim_shots, ["collisionality"], ["sim-perceptron"], machine="sim")
    for card, name in [
        (both.overall, "collisionality"),
        (both.detectors["sim-perceptron"], "sim-perceptron"),
    ]:
        assert card.figures == score(sim_shots, [name], machine="sim").overall.figures
    assert both.causes["density-limit"].failure_rate.value < 0.2
    assert both.causes["locked-mode"].failure_rate.value > 0.8


def test_batches_do_not_change_the_score(sim_shots, monkeypatch):
    models = ["collisionality", "sim-perceptron"]
    whole = score(sim_shots, models, machine="sim").as_json()
    monkeypatch.setattr(running, "BATCH_FRAMES", 500)
    assert score(sim_shots, models, machine="sim").as_json() == whole


def test_only_shots_of_the_training_set_are_named_so(sim_shots):
    seen = replace(sim_shots[0], number=900_000)
    shots = [seen, replace(seen, simulated=False), sim_shots[1]]
    results = score(shots, ["sim-perceptron"], machine="sim").shots
    assert ["in_training" in result.remarks for result in results] == [True, False, False]


def test_kept_runs_are_spread_over_the_outcomes_and_the_campaign():
    shots = [shot(number=n) for n in range(10)] + [shot(0.5, number=n) for n in range(10, 20)]
    assert [run[0].number for run in score(shots, keep_runs=4).runs] == [10, 14, 0, 4]
    assert len(score(shots, keep_runs=30).runs) == 20


def test_a_window_in_which_no_alarm_could_be_good_is_refused():
    with pytest.raises(InputError, match="prediction_time"):
        score([shot()], machine=MACHINE.model_copy(update={"mitigation_time": 0.2}))
