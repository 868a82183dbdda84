"""The profile's four ways to arm, a current that is lost, and being ready before a shot."""

import random

import numpy as np
import pytest
from pydantic import ValidationError

from rtpredict import InputError
from rtpredict.spec.machine import load_machine
from tests.engine import rigs
from tests.engine.rigs import changed, collisionality, noisy, play, states
from tests.support import DOOMED, QUIET

PLASMA_ONLY = ("q95", "li", "beta_n", "n_e", "wmhd", "n_edge", "t_edge", "p_input", "p_rad")


def unsaid(signals, **arming):
    return play(collisionality(profile=rigs.machine(arming=arming)), signals, armed=None)


def armed_frames(verdicts):
    return [seq for seq, verdict in enumerate(verdicts) if verdict["armed"]]


def no_plasma(count):
    """Zeros from the fits that fail, and noise from the rest."""
    noise = random.Random(1)
    return [
        each
        | dict.fromkeys(PLASMA_ONLY, 0.0)
        | {"ip": noise.gauss(0, 300), "n_e": noise.gauss(0, 1e15)}
        for each in noisy(count)
    ]


@pytest.mark.parametrize("lost", [0.0, -999.0, None, lambda ip: ip / 1e6])
def test_a_lasting_loss_of_the_current_is_invalid(lost):
    verdicts = unsaid(changed(noisy(150, QUIET | {"ip": 1.2e6}), 20, ip=lost))
    assert set(states(verdicts)[23:]) == {"invalid"}
    assert "ip (" in verdicts[-1]["reason"]


@pytest.mark.parametrize(("lost", "words"), [(0.0, "ip (implausible"), (1200.0, "ip has vanished")])
def test_it_is_invalid_even_if_no_model_needs_the_current(lost, words):
    rig = rigs.engine(limit=rigs.boundary("li", 5))
    verdicts = play(rig, changed(noisy(25), 20, ip=lost), armed=None)
    assert states(verdicts)[23:] == ["invalid"] * 2
    assert verdicts[-1]["reason"].startswith(f"the arming is blind: {words}")


def test_a_current_that_is_lost_before_it_has_armed_is_invalid_too():
    signals = [each | {"ip": 1e5 + 3e4 * seq} for seq, each in enumerate(noisy(40))]
    assert states(unsaid(changed(signals, 15, ip=0.0)))[14:] == ["idle"] * 4 + ["invalid"] * 22


@pytest.mark.parametrize(("low", "delay"), [(0.0, 0), (1e4, 2)])
def test_two_bad_samples_of_the_current_cost_only_their_own_frames(low, delay):
    signals = changed(noisy(40), 24, **{name: DOOMED[name] for name in ("n_edge", "t_edge")})
    rig = rigs.engine(limit=rigs.boundary("t_edge", 1e9))
    glitch = [each | {"ip": low} if seq in (20, 21) else each for seq, each in enumerate(signals)]
    assert armed_frames(play(rig, glitch, armed=None)[10:]) == [
        seq for seq in range(30) if not 11 <= seq < 11 + delay
    ]


@pytest.mark.parametrize("after", [no_plasma(70), changed(no_plasma(70), 0, ip=0.0)])
def test_a_quench_within_one_frame_disarms_once_the_plasma_has_gone(after):
    verdict = unsaid(noisy(20) + after)[-1]
    assert (verdict["state"], verdict["ready"]) == ("idle", True)


@pytest.mark.parametrize("ip", [None, 1.2, 1200.0])
@pytest.mark.parametrize("model", [rigs.load_model("collisionality"), rigs.boundary("li", 5)])
def test_a_current_that_is_absent_or_in_another_unit_is_not_ready(ip, model):
    verdict = play(rigs.engine(limit=model), noisy(80, QUIET | {"ip": ip}), armed=None)[-1]
    assert (verdict["state"], verdict["ready"]) == ("idle", False)
    assert "ip" in verdict["reason"]


def test_signals_that_are_all_in_other_units_do_not_pass_for_no_plasma():
    sent = {"ip": 1.0, "bt": 2, "a_minor": 0.6, "r_major": 1.67, "kappa": 1.8}
    verdicts = unsaid(noisy(20, sent | {"n_edge": 2.0, "t_edge": 0.2}))
    assert not any(verdict["ready"] for verdict in verdicts[2:])


def test_before_a_shot_it_is_ready_while_every_needed_signal_arrives():
    rig = collisionality()
    verdicts = play(rig, changed(no_plasma(120), 100, t_edge=None), armed=None)
    assert all(verdict["ready"] and verdict["state"] == "idle" for verdict in verdicts[:100])
    assert not verdicts[-1]["ready"]
    assert "t_edge" in verdicts[-1]["reason"]


def test_before_a_shot_the_reason_names_only_the_signals_that_have_stopped():
    reason = play(collisionality(), changed(no_plasma(30), 0, t_edge=None), armed=None)[-1][
        "reason"
    ]
    assert reason == "limit cannot evaluate: t_edge (absent)"
    both = play(rigs.papers(), changed(no_plasma(30), 0, t_edge=None), armed=None)[-1]["reason"]
    assert both == reason


def test_with_no_frames_it_is_not_ready():
    rig = collisionality()
    assert (rig.heartbeat(0.03)["ready"], rig.heartbeat(0.03)["state"]) == (False, "idle")
    play(rig, noisy(5), armed=False)
    assert rig.heartbeat(0.03)["ready"]
    assert (rig.heartbeat(0.07)["ready"], rig.verdict["reason"]) == (
        False,
        "no frames are arriving",
    )


def test_a_window_of_time_arms():
    assert armed_frames(unsaid(noisy(50), method="window", start=0.1, end=0.3)) == [*range(10, 30)]


@pytest.mark.parametrize("ramp_down", [20, 2000])
def test_the_programmed_current_arms_on_its_flat_top_whatever_the_plasma_does(ramp_down):
    programme = np.interp(range(120), [0, 20, 60, 60 + ramp_down], [0, -1e6, -1e6, 0])
    signals = [each | {"ip_reference": x} for each, x in zip(noisy(120), programme, strict=True)]
    verdicts = unsaid(changed(signals, 40, ip=2e4), method="reference")
    assert armed_frames(verdicts) == [*range(26, 62)]


def test_without_the_programmed_current_it_is_not_ready():
    verdict = unsaid(noisy(20), method="reference")[-1]
    assert (verdict["state"], verdict["ready"]) == ("idle", False)
    assert "ip_reference (absent)" in verdict["reason"]


def test_current_and_energy_arm_together_and_either_disarms():
    energies = np.interp(range(60), [0, 20, 40, 60], [1e4, 4e5, 4e5, 1e4])
    signals = [each | {"wmhd": x} for each, x in zip(noisy(60), energies, strict=True)]
    arming = {"method": "energy", "min_current": 5e5, "min_energy": 2e5}
    assert armed_frames(unsaid(signals, **arming)) == [*range(11, 52)]
    assert armed_frames(unsaid(changed(signals, 30, ip=4e5), **arming)) == [*range(11, 31)]


@pytest.mark.parametrize(
    ("arming", "message"),
    [
        ({"method": "window", "start": 0.1}, "needs end"),
        ({"method": "window", "start": 2, "end": 1}, "before the end"),
        ({"min_energy": 1e5}, 'only with method = "energy"'),
    ],
)
def test_a_field_that_would_not_act_is_refused(arming, message):
    with pytest.raises(ValidationError, match=message):
        rigs.machine(arming=arming)


@pytest.mark.parametrize("hung", [no_plasma(1)[0], dict.fromkeys(QUIET, -999.0)])
def test_a_producer_that_hangs_before_the_plasma_is_not_ready(hung):
    verdicts = unsaid(no_plasma(20) + [hung] * 60)
    assert verdicts[19]["ready"]
    assert not verdicts[-1]["ready"]


def test_frames_that_are_all_zero_from_the_middle_of_a_shot_stay_invalid():
    assert set(states(unsaid(noisy(20) + [dict.fromkeys(QUIET, 0.0)] * 200))[23:]) == {"invalid"}


def test_noise_that_is_often_in_range_is_no_plasma():
    noise = random.Random(2)
    signals = [{"ip": noise.gauss(0, 300), "n_e": noise.gauss(0, 5e17)} for _ in range(200)]
    rig = rigs.engine(rigs.machine(constants={"a_minor": 0.6}), limit=rigs.load_model("greenwald"))
    assert all(verdict["ready"] for verdict in play(rig, signals, armed=None)[10:])


@pytest.mark.parametrize(("ip", "state"), [(1e6, "invalid"), (4e5, "idle")])
def test_an_energy_in_kilojoules_is_not_ready(ip, state):
    """At the larger current no plasma could hold so little, so the signal is known to be wrong."""
    plasma = QUIET | {"wmhd": 400.0, "ip": ip}
    verdict = unsaid(noisy(70, plasma), method="energy", min_energy=1e5)[-1]
    assert (verdict["state"], verdict["ready"]) == (state, False)
    assert "wmhd" in verdict["reason"]


def test_a_programmed_current_that_is_filled_with_zero_does_not_disarm():
    signals = changed(changed(noisy(100), 0, ip_reference=1e6), 20, ip_reference=0.0)
    verdicts = unsaid(signals, method="reference")
    assert set(states(verdicts)[20:]) == {"invalid"}
    assert "ip_reference" in verdicts[-1]["reason"]


def test_signals_that_all_slip_to_another_unit_do_not_disarm():
    slipped = dict.fromkeys(QUIET, lambda value: value / 1000)
    rig = rigs.engine(limit=rigs.boundary("li", 5))
    assert set(states(play(rig, changed(noisy(100), 20, **slipped), armed=None))[23:]) == {
        "invalid"
    }


def test_frames_that_are_all_zero_before_a_shot_are_not_ready_and_the_reason_says_why():
    verdicts = unsaid([dict.fromkeys(QUIET, 0.0)] * 20)
    assert {each["reason"] for each in verdicts[2:]} == {
        "no number in the frames is changing, so their source may have hung"
    }


@pytest.mark.parametrize("field", ["min_current", "min_energy"])
def test_an_arming_level_that_has_lost_its_exponent_is_refused(tmp_path, field):
    arming = {"method": '"energy"', "min_current": 2e5, "min_energy": 2e5} | {field: 0.2}
    lines = [f"arming.{key} = {value}" for key, value in arming.items()]
    (path := tmp_path / "half.toml").write_text(
        "\n".join(['format_version = 1\nname = "x"\nsource = ""', *lines])
    )
    with pytest.raises(InputError, match=f"arming.{field}: .* at least 100, not 0.2"):
        load_machine(path)
