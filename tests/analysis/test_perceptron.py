from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import log_expit

from rtpredict.analysis.examples import prepare
from rtpredict.analysis.fitted import NAME, score_traces, traces
from rtpredict.analysis.perceptron import PerceptronRecipe, losses
from rtpredict.analysis.perceptron.network import Network, merged, scaled
from rtpredict.analysis.scoring.thresholds import Aim
from rtpredict.analysis.validation import Folds
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Label

RECIPES = [
    PerceptronRecipe(),
    PerceptronRecipe(hidden=(3, 2), fits=2),
    PerceptronRecipe(hidden=(4,), loss="shots", fits=3, f_factor=2),
    PerceptronRecipe(hidden=(6, 4), activation="relu", clip=0.01, loss="shots", fits=3, f_factor=2),
]


def logits_of(model, values):
    layers = [(np.array(part.weights).T, np.array(part.biases)) for part in model.layers]
    return Network(layers, model.activation).logits(scaled(values, model.inputs, model.clips))


def random_network(random, *widths, activation="sigmoid"):
    shapes = pairwise(widths)
    return Network(
        [(random.normal(size=shape), random.normal(size=shape[1])) for shape in shapes], activation
    )


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_engine_agrees_with_the_forward_pass_and_a_seed_repeats(recipe, sim_examples):
    model = recipe.fit(sim_examples)
    logits = logits_of(model, sim_examples.columns(recipe.inputs))
    found = traces(model, sim_examples)
    # In other frames the engine refuses values that are unlike those of the training frames.
    watched = sim_examples.timeline().watched
    np.testing.assert_allclose(
        np.concatenate([trace.time_to_disruption[NAME] for trace in found])[watched],
        -log_expit(logits[watched]) * model.time_constant,
        rtol=1e-9,
    )
    assert score_traces(sim_examples, found, model).overall.figures["failure_rate"].value < 0.1
    assert recipe.fit(sim_examples) == model
    assert replace(recipe, seed=1).fit(sim_examples).layers != model.layers


def test_each_input_is_clipped_in_its_share_of_the_armed_frames(sim_examples):
    model = PerceptronRecipe(("li", "beta_n"), clip=0.1).fit(sim_examples)
    values = sim_examples.columns(model.input_names)[sim_examples.timeline().watched]
    inputs = scaled(values, model.inputs, model.clips)
    for ends in np.array([model.clips[name] for name in model.inputs]).T:
        np.testing.assert_allclose((inputs == ends).mean(axis=0), 0.1, atol=0.005)
    with pytest.raises(InputError, match="give a share from 0 to"):
        PerceptronRecipe(clip=8)
    with pytest.raises(ValueError, match="clips: q95 is not one of the inputs"):
        model.model_validate(model.model_dump() | {"clips": {"q95": (0, 1)}})


@pytest.mark.parametrize(("by_shot", "activation"), [(False, "sigmoid"), (True, "relu")])
def test_gradients_agree_with_differences(by_shot, activation, sim_examples):
    random, line = np.random.default_rng(0), sim_examples.timeline()
    rows = np.flatnonzero(line.watched)
    if by_shot:
        loss = losses.by_shot(line, rows, np.ones(len(line.starts)))
    else:
        loss = losses.least_squares(line.lead[rows], 0.05)
    inputs, network = (
        random.normal(size=(len(rows), 3)),
        random_network(random, 3, 4, 2, 1, activation=activation),
    )
    units = network.forward(inputs)
    gradients = network.backward(units, loss(units[-1][:, 0])[1])
    for part, gradient in zip(
        [p for layer in network.layers for p in layer], gradients, strict=True
    ):
        before = loss(network.logits(inputs))[0]
        step = 1e-7 * random.normal(size=part.shape)
        part += step
        change = loss(network.logits(inputs))[0] - before
        assert change == pytest.approx(np.sum(gradient * step), rel=1e-2, abs=0)


@pytest.mark.parametrize("hidden", [(), (4,), (4, 2)])
def test_a_merged_network_gives_the_mean_logit(hidden):
    random = np.random.default_rng(0)
    members, inputs = (
        [random_network(random, 3, *hidden, 1) for _ in range(3)],
        random.random((9, 3)),
    )
    mean = np.mean([member.logits(inputs) for member in members], axis=0)
    np.testing.assert_allclose(merged(members).logits(inputs), mean)


def test_training_times_are_spaced_by_root_two(sim_examples):
    line = sim_examples.timeline()
    rows = losses.windsor_frames(line, line.watched, np.random.default_rng(0))
    assert line.watched[rows].all()
    for start, length, event in zip(line.starts, line.lengths, line.event_times, strict=True):
        own = rows[(start <= rows) & (rows < start + length)]
        if np.isinf(event):
            assert len(own) == 15
        else:
            leads = np.sort(line.lead[own])
            far = leads[leads > 0.1]
            assert leads[0] < 0.025
            np.testing.assert_allclose(far[1:] / far[:-1], np.sqrt(2), rtol=0.08)


def test_a_budget_holds_on_new_shots_for_a_network_that_learns_its_own_by_heart(sim_examples):
    # Each shot has a mark of its own, which tells nothing of another shot's end.
    random, names = np.random.default_rng(0), tuple(f"mark_{index}" for index in range(12))
    marked = [
        example._replace(values=random.normal(size=12) + np.zeros((len(example.armed), 12)))
        for example in sim_examples.shots
    ]
    known = replace(sim_examples, names=names, shots=marked[:80])
    new = replace(known, shots=[example for example in marked[80:] if not example.truth.event])
    recipe = PerceptronRecipe(names, hidden=(8,), loss="shots", decay=1e-6, aim=Aim(0.1))
    model = recipe.fit(known)

    def alarms(examples):
        first_frames = np.array([example.values[0] for example in examples.shots])
        logits = logits_of(model, first_frames)
        return np.mean(-log_expit(logits) * model.time_constant < model.threshold)

    assert alarms(new) <= 0.25


def test_tuning_keeps_the_variant_that_did_best_on_the_shots_that_it_left_out(sim_examples):
    recipe = PerceptronRecipe(("li", "q95", "beta_n"), f_factor=2, tune=True)
    fits = [variant.fit_and_check(sim_examples) for variant in recipe.variants()]
    assert len({fit.merit() for fit in fits}) > 1
    assert recipe.fit(sim_examples) == max(fits, key=lambda fit: fit.merit()).model


def test_thinning_keeps_pairs_of_frames_and_favours_those_near_a_disruption(
    sim_examples, monkeypatch
):
    line, random = sim_examples.timeline(), np.random.default_rng(0)
    monkeypatch.setattr(losses, "MAX_FRAMES", line.watched.sum())
    assert len(losses.thinned_frames(line, line.watched, random)) == line.watched.sum()
    monkeypatch.setattr(losses, "MAX_FRAMES", 0)
    rows = losses.thinned_frames(line, line.watched, random)
    assert len(rows) == pytest.approx(losses.MAX_FRAMES_A_SHOT * len(line.starts), rel=0.05)
    assert np.isin(rows ^ 1, rows).mean() > 0.98
    assert line.window[rows].sum() > 0.9 * line.window.sum()


@pytest.mark.parametrize("recipe", [RECIPES[0], RECIPES[2]])
def test_labels_shuffled_between_shots_show_no_skill(recipe, sim_shots, sim_examples):
    # Every shot is cut to its last half second of flat-top, so that its length tells nothing.
    shots = []
    labels = [Label(0.49 if shot.label.disruption_time else None) for shot in sim_shots]
    for shot, label in zip(sim_shots, labels, strict=True):
        end = np.flatnonzero(shot.armed & (shot.time < (shot.label.disruption_time or 99)))[-1] + 1
        signals = {name: values[end - 50 : end] for name, values in shot.signals.items()}
        shots.append(
            replace(
                shot,
                time=shot.time[:50],
                armed=shot.armed[end - 50 : end],
                signals=signals,
                label=label,
            )
        )

    def auc(order):
        relabelled = [replace(shot, label=labels[n]) for shot, n in zip(shots, order, strict=True)]
        examples = prepare(relabelled, sim_examples.machine, sim_examples.names)
        return Folds(3).hold_out([recipe], examples)[0].evaluation().overall.figures["auc"].value

    assert auc(range(len(shots))) > 0.95
    shuffled = [auc(np.random.default_rng(seed).permutation(len(shots))) for seed in range(4)]
    assert np.mean(shuffled) < 0.58


def test_shots_that_never_disrupt_are_refused(sim_examples):
    quiet = sim_examples.having(e for e in sim_examples.shots if not e.truth.event)
    with pytest.raises(InputError, match="disrupts while armed"):
        PerceptronRecipe().fit(quiet)


@pytest.mark.parametrize(
    "fields", [{"inputs": ()}, {"hidden": (300, 300)}, {"f_factor": float("nan")}, {"fits": 0}]
)
def test_a_recipe_that_cannot_work_is_refused_at_once(fields):
    with pytest.raises(InputError):
        PerceptronRecipe(**fields)
