"""Why it fired, on simulated shots whose cause is known, and why it did not."""

from operator import itemgetter

import numpy as np
import pytest

from rtpredict.engine import Engine
from rtpredict.report import track, view
from rtpredict.report.why import explain, frames_up_to
from rtpredict.simulator import simulate
from rtpredict.spec.conditions import Conditions
from rtpredict.spec.limits import Learnt
from rtpredict.spec.model import load_model
from rtpredict.spec.setup import load_setup
from rtpredict.spec.shot import Shot
from tests.classifiers import EVERY_KIND
from tests.monitor.rigs import LOCKED, network, played
from tests.support import QUIET


def at_the_alarm(engine, shot, trace):
    row = int(trace.time.searchsorted(trace.alarm_time))
    scores = [float(own[row]) for own in trace.scores.values()]
    return explain(engine, frames_up_to(shot, row), scores)["detectors"][0]


@pytest.mark.parametrize(
    ("model", "kind", "causes"),
    [
        ("sim-perceptron", "locked-mode", {"locked_mode"}),
        ("sim-perceptron", "radiative-collapse", {"p_rad"}),
        ("collisionality", "density-limit", {"t_edge"}),
    ],
)
def test_the_known_cause_is_ranked_first(model, kind, causes):
    engine, first = Engine.load("sim", model), []
    for shot in simulate("sim", 20, seed=9004, kind=kind, first=9004):
        if (trace := engine.run(shot)).alarm_time:
            effects = at_the_alarm(engine, shot, trace)["effects"]
            first.append(max(effects, key=lambda each: each["effect"])["name"])
    assert len(first) >= 15
    assert set(first) == causes


def test_a_fitted_model_blames_a_signal_that_was_high_all_through_the_shot(tmp_path):
    model = load_model(network(tmp_path))
    fitted = {"locked_mode": Learnt(usual=(0, 2), interval=0.01, calm=0.02)}
    conditions = Conditions(machine="sim", period=0.01, arming="frames", signals=fitted)
    shot = shot_of([LOCKED] * 20)
    for known, blamed in [(None, []), (conditions, [("locked_mode", 0.02)])]:
        changed = model.model_copy(update={"conditions": known})
        engine = Engine(load_setup("sim", [("net", changed)]))
        effects = at_the_alarm(engine, shot, engine.run(shot))["effects"]
        assert [(each["name"], each["calm"]) for each in effects if each["effect"] > 1] == blamed


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_kind_of_model_is_explained_in_the_same_way(kind):
    engine = Engine(load_setup("sim", [(kind, EVERY_KIND[kind]())]))
    for shot in simulate("sim", 3, seed=9004, kind="locked-mode"):
        first = max(
            at_the_alarm(engine, shot, engine.run(shot))["effects"], key=itemgetter("effect")
        )
        assert first["name"] == "locked_mode"
        assert first["calm_score"] < 1


def shot_of(plasmas, armed=1):
    frames = played(plasmas)
    signals = {name: np.array([each["signals"][name] for each in frames], float) for name in QUIET}
    return Shot(1, np.arange(len(frames)) / 100, np.resize(np.int8(armed), len(frames)), signals)


def test_a_signal_and_its_trend_count_as_one(tmp_path):
    path = network(tmp_path)
    path.write_text(
        path.read_text().replace(
            "[[0.0, 0.0, 3.0]], biases = [-6.0]", "[[0.0, 400.0, 0.0]], biases = [-206.0]"
        )
    )
    engine = Engine.load("sim", path)
    shot = shot_of([QUIET] * 50 + [QUIET | {"li": 1 + 0.03 * step} for step in range(40)])
    effects = {
        each["name"]: each for each in at_the_alarm(engine, shot, engine.run(shot))["effects"]
    }
    assert set(effects) == {"kappa", "li", "locked_mode"}
    assert effects["li"]["calm_score"] < 0.1
    assert effects["kappa"]["effect"] == effects["locked_mode"]["effect"] == 0


def test_a_score_that_the_frames_do_not_give_is_not_explained(tmp_path):
    engine = Engine.load("sim", network(tmp_path))
    (found,) = explain(engine, shot_of([QUIET] * 20), [3.0])["detectors"]
    assert "effects" not in found
    assert "cannot be worked out again" in found["problem"]


BLIND = QUIET | {"locked_mode": None}
CALM = [QUIET] * 50


@pytest.mark.parametrize(
    ("plasmas", "armed", "words"),
    [
        (CALM * 2, 1, "Never above 1; the highest score was 0.03"),
        ([*CALM, LOCKED, *CALM], 1, "Above 1 for one frame only (4.32 at 0.500 s)"),
        ([*CALM, LOCKED, *CALM[:9], LOCKED, *CALM], 1, "Above 1 in 2 frames"),
        (CALM + CALM[:40] + [LOCKED] * 10, 1, "It was above 1 at 0.900 s, which is too late"),
        (CALM + [LOCKED] * 50, 0, "Never armed"),
        (CALM + [LOCKED] * 50, [0] * 90 + [1] * 10, "Not armed until 0.900 s"),
        (CALM + [LOCKED] * 50, [1] * 50 + [0] * 50, "above 1 at 0.500 s, but not armed"),
        (CALM + [BLIND] * 50, 1, "0.800 s: net cannot evaluate: locked_mode (stale"),
    ],
)
def test_why_there_was_no_alarm_in_time(tmp_path, plasmas, armed, words):
    setup = load_setup("sim", [network(tmp_path)])
    trace = Engine(setup).run(shot_of(plasmas, armed), features=True)
    outline = setup.outline()
    moment = view.telling_moment(track.from_trace(trace, outline), outline, (0.3, 0.805))
    ((_, said),) = moment["why_not"]
    assert words in said
    assert ("Blind" in said) == (BLIND in plasmas)
