import numpy as np
import pytest

from rtpredict.physics.currents import phases_at
from rtpredict.physics.quench import find_endings
from tests.currents import FALLS, TOKAMAKS, made_up

every_tokamak = pytest.mark.parametrize("tokamak", TOKAMAKS.values(), ids=TOKAMAKS)


def ending(time, current):
    return find_endings([time], [current])[0]


def moments(tokamak):
    return {
        "ramp-up": 0.8 * tokamak.ramp_up,
        "flat-top": tokamak.ramp_up + 0.613 * tokamak.flat_top,
        "ramp-down": tokamak.ramp_up + tokamak.flat_top + 0.35 * tokamak.ramp_down,
    }


@every_tokamak
@pytest.mark.parametrize("fall", FALLS)
def test_a_quench_is_found_with_its_time_and_phase(tokamak, fall):
    for phase, moment in moments(tokamak).items():
        for seed, (noise, spike) in enumerate([(0, 0), (0.002, 0.15), (0.01, 0), (0.01, 0.1)]):
            shot = made_up(tokamak, moment, fall=fall, spike=spike, noise=noise, seed=seed)
            found = ending(*shot)
            assert (found.kind, found.phase, found.complete) == ("quench", phase, True), seed
            assert abs(found.time - moment) <= 1.001 * tokamak.step + 0.2 * tokamak.quench


@pytest.mark.parametrize("fall", ["linear", "exponential"])
@pytest.mark.parametrize("name", ["2 ms quench at 0.2 ms", "100 ms quench in 30 s"])
def test_the_rate_is_that_from_80_to_20_percent(name, fall):
    tokamak = TOKAMAKS[name]
    found = ending(*made_up(tokamak, tokamak.ramp_up * 2, fall=fall, noise=0.002))
    assert found.current == pytest.approx(abs(tokamak.current), rel=0.02)
    assert found.rate == pytest.approx(abs(tokamak.current) / tokamak.quench, rel=0.05)


@every_tokamak
def test_a_ramp_down_is_no_quench(tokamak):
    for seed, noise in enumerate([0, 0.002, 0.01, 0.03]):
        for slower in (0.7, 1, 3):
            changed = tokamak._replace(ramp_down=slower * tokamak.ramp_down)
            assert ending(*made_up(changed, noise=noise, seed=seed)).kind == "ramp-down"


@every_tokamak
@pytest.mark.parametrize("lost", [np.nan, 0.0, -999.0, 1e30, 1e-3])
def test_a_dropout_changes_nothing(tokamak, lost):
    moment = moments(tokamak)["flat-top"]
    for quench_time in (None, moment):
        time, current = made_up(tokamak, quench_time)
        clean = ending(time, current)
        current[(time > 0.6 * moment) & (time < 0.8 * moment)] = lost
        found = ending(time, current)
        assert found.kind == clean.kind
        assert quench_time is None or found.time == clean.time


@every_tokamak
@pytest.mark.parametrize("lost", [np.nan, 0.0, -999.0])
@pytest.mark.parametrize("phase", ["ramp-up", "flat-top", "ramp-down"])
def test_a_current_that_is_lost_for_good_is_cut_off(tokamak, lost, phase):
    for seed, noise in enumerate([0, 0.005, 0.02]):
        time, current = made_up(tokamak, noise=noise, seed=seed)
        current[time > moments(tokamak)[phase]] = lost
        assert ending(time, current).kind == "cut off"


@every_tokamak
def test_a_fall_that_was_not_sampled_is_neither_kind(tokamak):
    time, current = made_up(tokamak)
    top_ends = tokamak.ramp_up + tokamak.flat_top
    current[(time > top_ends) & (time < top_ends + tokamak.ramp_down)] = np.nan
    assert ending(time, current).kind == "gap"


@every_tokamak
def test_glitches_make_no_quench(tokamak):
    time, current = made_up(tokamak)
    current[len(time) // 2] *= 30
    current[-4:-2] = tokamak.current
    assert ending(time, current).kind == "ramp-down"


@pytest.mark.parametrize("repeats", [2, 5])
def test_a_repeated_measurement_counts_once(repeats):
    for quench_time in (None, 12.0, 12.013):
        time, current = made_up(TOKAMAKS["100 ms quench in 30 s"], quench_time)
        held = ending(time, np.repeat(current[::repeats], repeats)[: len(time)])
        once = ending(time[::repeats], current[::repeats])
        assert (held.kind, held.time, held.rate) == (once.kind, once.time, once.rate)


def test_a_record_that_ends_during_the_quench_has_it():
    time, current = made_up(TOKAMAKS["100 ms quench in 30 s"], 12.0)
    found = ending(time[time < 12.035], current[time < 12.035])
    assert (found.kind, found.complete) == ("quench", False)
    assert found.time == pytest.approx(12.0, abs=0.011)


def test_a_runaway_beam_does_not_move_the_time():
    time = np.arange(0, 6, 0.001)
    current = np.interp(time, [0, 1, 4, 4.02, 4.3, 4.302], [1e3, 2e6, 2e6, 1e6, 8e5, 1e3])
    assert ending(time, current).time == pytest.approx(4.0, abs=0.002)


def test_a_minor_disruption_that_the_plasma_survives_is_no_quench():
    time = np.arange(0, 6, 0.001)
    current = np.interp(time, [0, 1, 3, 3.005, 3.3, 4, 5], [1e3, 2e6, 2e6, 1.4e6, 2e6, 2e6, 1e3])
    assert ending(time, current).kind == "ramp-down"


def test_shots_without_a_plasma():
    time = np.arange(300) / 100
    noises = [1e3 * np.random.default_rng(seed).standard_normal(300) for seed in range(20)]
    blip = np.where(np.arange(300) // 2 == 50, 1e6, 1.0)
    currents = [*noises, blip, np.zeros(300), np.full(300, np.nan)]
    found = find_endings([time] * len(currents) + [time[:2]], [*currents, np.ones(2)])
    assert {each.kind for each in found} == {"no plasma"}


def test_a_shot_does_not_depend_on_the_others():
    shots = [made_up(each, when) for each in TOKAMAKS.values() for when in moments(each).values()]
    assert find_endings(*zip(*shots, strict=True)) == [ending(*shot) for shot in shots]


@every_tokamak
def test_the_phase_of_a_moment(tokamak):
    time, current = made_up(tokamak)
    asked = [*moments(tokamak).values(), time[-1], np.nan]
    expected = ["ramp-up", "flat-top", "ramp-down", "ramp-down", None]
    assert phases_at([time] * 5, [current] * 5, asked) == expected


def test_a_flat_top_below_an_overshoot_is_a_flat_top():
    time = np.arange(0, 2, 0.01)
    current = np.interp(time, [0, 0.1, 0.3, 0.5, 1.5, 2], [1e3, 6e5, 6e5, 4.5e5, 4.5e5, 1e3])
    assert phases_at([time], [current], [1.2]) == ["flat-top"]


def slow_quench(moment, lasts, spike, delay=0.0, noise=0.001, step=0.001):
    """A large machine's shot, which ramps down from 12 to 20 s."""
    time = np.arange(-0.5, 21, step)
    knots = [0, 1, 4, 12, 20], [0, 1e6, 2.5e6, 2.5e6, 0]
    before, since = np.interp(moment, *knots), time - moment
    fall = np.clip(1 - np.maximum(since - delay, 0) / lasts, 0, 1)
    bump = spike * np.interp(since, [-0.002, 0, 0.03], [0, 1, 0])
    current = np.where(since > -0.002, before * (fall + bump), np.interp(time, *knots))
    return time, current + 2.5e6 * noise * np.random.default_rng(0).standard_normal(len(time))


@pytest.mark.parametrize("lasts", [0.2, 0.4, 0.8])
@pytest.mark.parametrize("moment", [8.0, 13.0, 16.5])
@pytest.mark.parametrize("step", [0.001, 0.005])
def test_a_slow_quench_is_known_by_its_spike(moment, lasts, step):
    found = ending(*slow_quench(moment, lasts, 0.07, step=step))
    assert found.kind == "quench"
    assert found.time == pytest.approx(moment, abs=0.0051)


def test_a_long_fall_without_a_spike_is_in_doubt():
    found = ending(*slow_quench(13.0, 0.5, 0.0))
    assert (found.kind, found.speed) == ("ramp-down", 1)


@pytest.mark.parametrize("delay", [0.02, 0.04])
def test_a_quench_that_starts_slowly_is_timed_at_its_spike(delay):
    assert ending(*slow_quench(13.0, 0.03, 0.05, delay)).time == pytest.approx(13.0, abs=0.002)


@pytest.mark.parametrize("moment", [11.9, 12.0, 15.0])
def test_a_spike_that_the_plasma_survives_is_no_quench(moment):
    time, current = slow_quench(20.9, 1, 0)
    current *= 1 + np.interp(time - moment, [-0.002, 0, 0.03], [0, 0.07, 0])
    assert ending(time, current).kind == "ramp-down"


@pytest.mark.parametrize("plateau", [0.35, 0.5, 0.65, 0.75])
@pytest.mark.parametrize("end", [[1.0, 1.004], [0.9, 1.4]], ids=["lost", "ramped down"])
def test_a_beam_of_any_size_does_not_hide_the_first_fall(plateau, end):
    time = np.arange(0, 1.7, 0.002)
    shape = np.interp(time, [0, 0.25, 0.8, 0.804, *end], [0, 1, 1, plateau, 0.9 * plateau, 0])
    found = ending(time, 1e6 * shape + 1e3 * np.random.default_rng(0).standard_normal(len(time)))
    assert (found.kind, found.phase) == ("quench", "flat-top")
    assert found.time == pytest.approx(0.8, abs=0.0021)


@pytest.mark.parametrize("second", [0.3, 0.7, 1.0])
def test_a_second_plasma_does_not_hide_a_quench(second):
    time = np.arange(0, 2, 0.002)
    knots = [0, 0.25, 0.8, 0.806, 0.95, 1.1, 1.3, 1.7]
    found = ending(time, 1e3 + 1e6 * np.interp(time, knots, [0, 1, 1, 0, 0, second, second, 0]))
    assert (found.kind, found.restrikes) == ("quench", True)
    assert found.time == pytest.approx(0.8, abs=0.0021)
