from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from rtpredict.archive import open_archive
from rtpredict.engine import Engine
from rtpredict.simulator import CAUSES, KINDS, assumed, simulate
from rtpredict.spec.documents import shipped_names
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import MACHINES, Machine, load_machine
from rtpredict.spec.messages import INVALID
from rtpredict.spec.model import load_model
from rtpredict.spec.shot import UNSAID
from rtpredict.spec.signals import SIGNALS
from tests.support import rtpredict


@pytest.fixture(scope="module")
def shots():
    return list(simulate("sim", 300, seed=5))


@pytest.fixture(scope="module")
def engine():
    return Engine.load("sim", "collisionality")


def planted(**fields):
    return load_model("collisionality").model_copy(update=fields)


def test_a_shot_depends_on_the_seed_and_not_on_the_count(shots):
    for alone, among_many in zip(simulate("sim", 3, seed=5), shots, strict=False):
        assert alone.label == among_many.label
        np.testing.assert_equal(dict(alone.signals), dict(among_many.signals))
    assert next(simulate("sim", 1, seed=6)).signals["ip"][60] != shots[0].signals["ip"][60]


def test_the_mixture_has_every_cause_and_lasts_about_two_seconds(shots):
    assert [shot.number for shot in shots] == list(range(1, 301))
    assert set(Counter(shot.label.cause for shot in shots)) == {None, *CAUSES}
    assert all(shot.simulated and 1.4 < shot.time[-1] < 2.5 for shot in shots)


def test_every_signal_is_sent_and_thomson_is_slower(shots):
    signals = shots[0].signals
    assert signals.keys() == {*SIGNALS, "ip_reference"}
    for name, samples in signals.items():
        share = 0.5 if name in ("n_edge", "t_edge") else 1
        assert np.isfinite(samples).mean() == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_one_kind_can_be_asked_for(kind):
    for shot in simulate("sim", 5, kind=kind):
        label = shot.label
        assert label.cause == (kind if kind in CAUSES else None)
        assert (label.precursor_start is not None) == (kind == "density-limit")
        if label.cause:
            before = shot.time.searchsorted(label.disruption_time) - 1
            assert shot.armed[before] == 1
            assert shot.signals["ip"][-1] < 0.4 * shot.signals["ip"][before]


def test_the_boundary_catches_density_limits_and_spares_quiet_shots(shots, engine):
    for shot in shots:
        alarm, label = engine.run(shot).alarm_time, shot.label
        if label.cause == "density-limit":
            assert label.precursor_start - 0.05 < alarm < label.precursor_end - 0.03
        elif label.cause is None:
            assert alarm is None


def without_arming(shot):
    return replace(shot, armed=np.full_like(shot.armed, UNSAID))


@pytest.mark.parametrize(
    ("arming", "doubted"),
    [(lambda shot: shot, 0), (without_arming, 0.02)],
    ids=["column", "current"],
)
def test_the_shipped_pair_is_right_under_both_kinds_of_arming(shots, arming, doubted):
    """The usual ranges leave out the rarest 2% of shots, which may ramp down beyond them."""
    engine, invalid = Engine.load("sim", "sim-perceptron", "collisionality"), 0
    for shot in shots:
        trace, end = engine.run(arming(shot)), shot.label.disruption_time
        if end is None:
            assert trace.alarm_time is None
            invalid += INVALID in trace.state
        else:
            assert 0.02 <= end - trace.alarm_time <= 0.3
    assert invalid <= doubted * sum(shot.label.disruption_time is None for shot in shots)


def test_a_quiet_shot_stays_inside_every_limit_as_it_ramps_down(shots, engine):
    for shot in (shot for shot in shots if shot.label.cause is None):
        ramp_down = shot.time > shot.time[shot.armed == 1][-1]
        signals = {name: values[ramp_down] for name, values in shot.signals.items()}
        assert engine.run(shot).scores["collisionality"][ramp_down].max() < 1
        assert signals["beta_n"].max() < 3
        assert (signals["p_rad"] < signals["p_input"]).all()


def test_the_programmed_current_goes_on_through_a_quench(shots):
    for shot in shots[:30]:
        ratio = shot.signals["ip"] / shot.signals["ip_reference"]
        intact = shot.time <= (shot.label.disruption_time or np.inf)
        assert ratio[intact] == pytest.approx(1, abs=0.01)
        assert intact.all() or ratio[-1] < 0.4


def test_a_near_miss_comes_close_to_a_limit_and_recovers(engine):
    def excursions(kind):
        for shot in simulate("sim", 40, kind=kind):
            trace = engine.run(shot, features=True)
            features = {name: values[trace.armed] for name, values in trace.features.items()}
            margins = [
                trace.scores["collisionality"][trace.armed],
                features["radiated_fraction"],
                features["beta_n"] / 3,
                np.convolve(features["locked_mode"], np.ones(5) / 5, "same") * 10,
            ]
            yield max(each.max() / np.median(each[20:60]) for each in margins)

    assert np.median(list(excursions("near-miss"))) > 1.3 * np.median(list(excursions("stable")))


def test_stored_energy_follows_the_power_balance():
    """What is not radiated or stored is lost to transport, which goes as 1/√P in a heating ramp."""
    for shot in simulate("sim", 10, kind="beta-limit"):
        heating, radiated, energy = (shot.signals[name] for name in ("p_input", "p_rad", "wmhd"))
        peak = int(energy.argmax())
        factors = []
        for start, end in [(70, 105), (peak - 20, peak - 5)]:
            rows = slice(start, end)
            stored = (energy[end] - energy[start]) / (shot.time[end] - shot.time[start])
            transport = (heating[rows] - radiated[rows]).mean() - stored
            factors.append((energy[rows] * np.sqrt(heating[rows])).mean() / transport)
        assert heating[peak] > 1.5 * heating[90]
        assert factors[1] == pytest.approx(factors[0], rel=0.12)


def test_a_perceptron_without_a_hidden_layer_can_see_every_cause_coming(shots, engine):
    inputs = ["q95", "li", "beta_n", "density_norm", "radiated_fraction", "tau_norm", "locked_mode"]
    rows, doomed = [], []
    for shot in shots:
        trace = engine.run(shot, features=True)
        end = shot.label.disruption_time
        picked = [shot.time.searchsorted(end - 0.05)] if end else np.flatnonzero(trace.armed)[::5]
        rows += [[trace.features[name][row] for name in inputs] for row in picked]
        doomed += [end is not None] * len(picked)
    half = len(rows) // 2
    fitted = LinearSVC(C=100).fit(rows[:half], doomed[:half])
    assert (fitted.predict(rows[half:]) != doomed[half:]).sum() <= 2


@pytest.mark.parametrize(("prefactor", "exponent"), [(3.0, -0.41), (0.35, -0.7), (15.0, -0.2)])
def test_a_planted_boundary_can_be_recovered(engine, prefactor, exponent):
    boundary = planted(prefactor=prefactor, exponents={"beta_edge": exponent})
    rows, precursor = [], []
    for shot in simulate("sim", 400, seed=1, boundary=boundary):
        trace, label = engine.run(shot, features=True), shot.label
        used = trace.armed & (shot.time < (label.precursor_end or label.disruption_time or np.inf))
        rows.append(np.log([trace.features[name][used] for name in ("nu_star", "beta_edge")]).T)
        precursor.append(shot.time[used] >= (label.precursor_start or np.inf))
    logs = np.vstack(rows)
    weights = LinearSVC().fit(logs - logs.mean(axis=0), np.concatenate(precursor)).coef_[0]
    assert -weights[1] / weights[0] == pytest.approx(exponent, abs=0.05)


@pytest.mark.parametrize("name", shipped_names(MACHINES))
def test_every_shipped_machine_gives_plausible_shots_near_its_typical_values(name):
    machine = load_machine(name)
    engine, shots = Engine.load(machine, "collisionality"), list(simulate(machine, 60))
    assert {shot.label.cause for shot in shots} == {None, *CAUSES}
    for shot in shots:  # In the quench itself the edge may be too cold to measure.
        intact = shot.time < (shot.label.disruption_time or np.inf)
        assert INVALID not in engine.run(shot).state[intact]
        assert shot.label.cause or engine.run(without_arming(shot)).alarm_time is None
    for signal in machine.typical.keys() & SIGNALS.keys():
        flat_tops = [shot.signals[signal][len(shot.time) // 2] for shot in shots]
        assert np.median(flat_tops) == pytest.approx(machine.typical[signal], rel=0.35), signal


def test_a_larger_machine_is_slower():
    def precursor(machine):
        label = next(simulate(machine, 1, kind="density-limit")).label
        return label.disruption_time - label.precursor_start

    assert precursor("sim-large") == pytest.approx(4 * precursor("sim"), rel=1e-3)
    assert precursor("sim-small") == pytest.approx(0.64 * precursor("sim"), rel=1e-3)
    assert assumed(load_machine("sim-large")) == []


@pytest.mark.parametrize("period", [0.001, 0.025])
def test_other_periods(period):
    machine = load_machine("sim").model_copy(update={"period": period})
    shot = next(simulate(machine, 1, kind="density-limit"))
    assert np.diff(shot.time) == pytest.approx(period)
    assert Engine.load(machine, "collisionality").run(shot).alarm_time < shot.label.disruption_time


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "vde"}, "give one of stable"),
        ({"boundary": "stroth"}, "with a prefactor"),
        ({"boundary": planted(exponents={"tritop": 1.0})}, "needs tritop"),
        ({"boundary": planted(exponents={"tau_e": 1.0})}, "needs wmhd_trend_20ms"),
        ({"boundary": planted(quantity="bt", exponents={}), "kind": "density-limit"}, "cannot sim"),
        ({"machine": Machine(format_version=1, name="m", source="", typical={"ip": 1.0})}, "ip"),
    ],
)
def test_what_cannot_be_simulated_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        list(simulate(**{"machine": "sim", "count": 1} | options))


def test_the_command_writes_labelled_shots_and_says_what_it_assumed(tmp_path):
    path = tmp_path / "shots.parquet"
    done = rtpredict(
        "simulate", "--machine", "jet", "-o", path, "-n", 8, "--seed", 3, "--first", 40
    )
    assert "8 simulated shots" in done.stdout
    assert "jet lacks a_minor" in done.stderr
    pairs = zip(open_archive(path).shots(), simulate("jet", 8, 3, first=40), strict=True)
    for read, made in pairs:
        assert (read.number, read.label, read.simulated) == (made.number, made.label, True)
        np.testing.assert_array_equal(read.signals["t_edge"], made.signals["t_edge"])
