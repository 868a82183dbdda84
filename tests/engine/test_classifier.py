"""Classifiers in the engine: their scores, their trees and their memory."""

import numpy as np
import pytest
from scipy.special import expit

from rtpredict.analysis.freezing import Nodes, StepList
from rtpredict.spec.errors import InputError
from rtpredict.spec.model.steps import FUNCTIONS, LEAF, PAIR_FUNCTIONS
from rtpredict.spec.setup import place
from tests.classifiers import classifier, forest, recurrent
from tests.engine.rigs import engine, machine, play, shot, states
from tests.support import QUIET


def chances(model, **signals):
    return engine(model=model).run(shot(**signals)).scores["model"] * model.threshold


def test_a_probability_of_zero_is_ok_and_no_time_is_predicted():
    verdicts = play(engine(model=forest()), [QUIET] * 4 + [QUIET | {"locked_mode": 0.9}] * 2)
    assert states(verdicts)[2:] == ["ok", "ok", "warning", "alarm"]
    assert verdicts[3]["detectors"]["model"] == {"state": "ok", "score": 0.0}
    assert verdicts[5]["detectors"]["model"]["score"] == pytest.approx(1 / 0.5)
    assert verdicts[5]["alarm"]["time_to_disruption"] is None


def test_inputs_are_neither_rescaled_nor_clipped():
    steps = StepList(1)
    model = classifier(steps, steps.dense(steps.inputs, np.array([[0.01]])), ["q95"])
    q95 = np.array([3, 3, 3, 20, 90])
    rig = engine(machine(ranges={"q95": (3, 4)}), model=model)
    assert rig.run(shot(q95=q95)).scores["model"][2:] == pytest.approx(q95[2:] * 0.01 / 0.5)


def test_a_threshold_is_a_probability():
    with pytest.raises(InputError, match="a probability below 1, not 50"):
        place("model", forest(), machine(), threshold=50.0)


def random_tree(random, first, size):
    """Lists of the nodes' features, values and children. Any leaf may be split next."""
    nodes = [[LEAF, random.random() / 20, 0, 0]]
    while len(nodes) < size:
        leaf = random.choice([n for n, node in enumerate(nodes) if node[0] == LEAF][-3:])
        children = first + len(nodes) + random.permutation(2)
        nodes[leaf] = [random.integers(3), np.float32(random.normal()), *children]
        nodes += [[LEAF, random.random() / 20, 0, 0] for _ in range(2)]
    return nodes


@pytest.mark.parametrize("count", [1, 8, 19])
def test_trees_of_any_shape_give_what_a_plain_walk_gives(count):
    random, table, roots = np.random.default_rng(count), [], []
    for size in random.choice([1, 3, 9, 61], count):
        roots.append(len(table))
        table += random_tree(random, len(table), size)
    nodes = Nodes(np.array(roots), *map(np.array, zip(*table, strict=True)))
    # Many lie just above a split in float64, and on it in float32.
    rows = random.choice(nodes.values, (300, 3)) * random.choice([1, 1 + 1e-9, 1.3], (300, 3))
    rows *= 1 + 1e-13 * np.arange(300)[:, None]  # So that no sample is a repeat.

    def walk(node, row):
        feature, value, not_above, above = table[node]
        if feature == LEAF:
            return value
        return walk(above if np.float32(row[feature]) > value else not_above, row)

    steps = StepList(3)
    model = classifier(steps, steps.trees(steps.apply("float32", steps.inputs), nodes), list("abc"))
    found = chances(model, **dict(zip("abc", rows.T, strict=True)))
    assert found[2:] == pytest.approx([sum(walk(n, row) for n in roots) for row in rows[2:]], 1e-6)


@pytest.mark.parametrize("kind", [*FUNCTIONS, *PAIR_FUNCTIONS, "trees"])
def test_a_failed_computation_never_gives_a_score(kind):
    steps = StepList(1)
    failed, one = steps.apply("log", steps.inputs), steps.constants(np.ones(1))
    if kind == "trees":
        made = steps.trees(failed, Nodes(*map(np.array, ([0], [LEAF], [0.1], [0], [0]))))
    else:
        made = steps.apply(kind, *([one, failed] if kind in PAIR_FUNCTIONS else [failed]))
    verdict = play(engine(model=classifier(steps, made, ["x"])), [QUIET | {"x": -1.0}] * 3)[-1]
    assert verdict["state"] == "invalid" and verdict["detectors"]["model"]["score"] is None


@pytest.mark.parametrize(
    ("kind", "function"), [("sigmoid", expit), ("tanh", np.tanh), ("exp", np.exp)]
)
def test_the_exponential_is_good_over_its_whole_range(kind, function):
    steps, x = StepList(1), np.geomspace(1e-9, 700, 500)
    x, lift = np.concatenate([-x[::-1], x]), 1.0 * (kind == "tanh")  # A score is never negative.
    made = steps.dense(steps.apply(kind, steps.inputs), np.ones((1, 1)), lift)
    found = chances(classifier(steps, made, ["x"]), x=x)[2:]
    tolerance = {"rel": 1e-7, "abs": 0} if kind == "exp" else {"abs": 2e-12}
    assert found == pytest.approx(function(x[2:]) + lift, **tolerance)


@pytest.mark.parametrize(("inputs", "units"), [(1, 8), (5, 9), (14, 40)])
def test_a_layer_in_float32_gives_the_product_whichever_inputs_are_zero(inputs, units):
    random, steps = np.random.default_rng(0), StepList(inputs)
    numbers = random.random((inputs + 1, units), np.float32)
    hidden = steps.dense(steps.apply("relu", steps.inputs), numbers[1:], numbers[0], single=True)
    names, last = [f"x{n}" for n in range(inputs)], random.random((units, 1))
    rows = random.normal(size=(200, inputs))
    model = classifier(steps, steps.dense(hidden, last), names)
    expected = (rows.clip(0) @ numbers[1:] + numbers[0]) @ last[:, 0]
    found = chances(model, **dict(zip(names, rows.T, strict=True)))
    assert found[2:] == pytest.approx(expected[2:], rel=1e-6)


def test_memories_that_read_each_other_and_one_of_several_frames():
    steps, x = StepList(1), np.linspace(0.1, 1, 20)
    first, second = steps.memory(1), steps.memory(2)
    steps.remember(first, second[1:])
    steps.remember(second, np.append(first, steps.inputs))  # So `second[0]` is from 3 frames ago.
    model = classifier(steps, steps.counting("memory", second[:1], 4), ["x"])
    assert chances(model, x=x)[2:].tolist() == [0] * 7 + x[2:-7].tolist()


def leaky_sum(values, gain=4.0):
    total, sums = 0.0, []
    for value in values:
        total = gain * value + 0.5 * total
        sums.append(total / 4)
    return sums


@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("q95", 0.1),
        ("t_edge", 1e-3),  # Filtered.
        ("greenwald_fraction", 1),
        ("q95_trend_20ms", 0.01),
        ("greenwald_fraction_trend_20ms", 0.1),
    ],
)
def test_on_monotonic_signals_the_memory_takes_every_frame_from_the_first(name, gain):
    rise = 1 + np.linspace(0, 0.7, 30) ** 2
    signals = QUIET | {each: QUIET[each] * rise for each in ("q95", "t_edge", "n_e")}
    rig = engine(model=recurrent([name], gain))
    for _ in range(2):  # The second shot starts from zero too.
        trace = rig.run(shot(**signals), features=True)
        seen = np.isfinite(trace.features[name])
        assert seen.sum() >= 26 and np.isnan(trace.scores["model"][~seen]).all()
        expected = leaky_sum(trace.features[name][seen], gain)
        assert trace.scores["model"][seen] * 0.5 == pytest.approx(expected, rel=1e-12)


def test_the_memory_starts_again_after_an_input_has_expired():
    x = np.linspace(0.01, 0.1, 40)
    x[10:25] = np.nan
    assert chances(recurrent(["x"]), x=x)[27:] == pytest.approx(leaky_sum(x[27:]))


@pytest.mark.parametrize("name", ["n_e", "greenwald_fraction", "n_e_trend_10ms"])
@pytest.mark.parametrize("frame", [0, 1, 2, 3, 4, 15])
@pytest.mark.parametrize("every", [1, 3])
def test_one_bad_sample_supplies_at_most_one_crossing(name, frame, every):
    density = np.full(60, np.nan)
    density[::every] = np.linspace(3e19, 3.1e19, 60 // every)
    rig = engine(model=recurrent([name], 1.0))
    quiet = np.nanmax(rig.run(shot(**QUIET | {"n_e": density})).scores["model"])
    density[frame * every] *= 20
    scores = rig.run(shot(**QUIET | {"n_e": density})).scores["model"]
    assert (scores > 2.5 * quiet).sum() == (frame >= 2)
