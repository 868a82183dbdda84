"""Inputs that a profile derives by a formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtpredict import InputError
from rtpredict.export.sources import library
from rtpredict.spec.conditions import Conditions
from rtpredict.spec.machine import new_machine
from tests.engine import rigs
from tests.engine.rigs import changed, noisy, play, states

leaves = st.sampled_from(["a", "b", "greenwald_fraction", "a_trend_20ms", "2", "0.5", "3e-2"])
formulas = st.recursive(
    leaves,
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/"]), inner)
        | st.builds("{}(abs({}) + 1)".format, st.sampled_from(["log", "sqrt", "-"]), inner)
        | st.builds("{}({}, {}, 1)".format, st.sampled_from(["min", "max"]), inner, inner)
        | st.builds("abs({}) ** 1.5".format, inner)
    ),
    max_leaves=8,
)
IN_NUMPY = {
    "abs": np.abs,
    "log": np.log,
    "sqrt": np.sqrt,
    "min": lambda x, y, z: np.minimum(np.minimum(x, y), z),
    "max": lambda x, y, z: np.maximum(np.maximum(x, y), z),
}


def wandering(**sizes):
    random = np.random.default_rng(0)
    return rigs.shot(**{name: size * random.uniform(1, 2, 30) for name, size in sizes.items()})


@given(formulas)
def test_a_formula_gives_what_numpy_gives(formula):
    formula = f"b + {formula}"
    rig = rigs.engine(rigs.machine(derived={"x": formula}), extra=["x", "a", "a_trend_20ms"])
    found = rig.run(wandering(a=1, b=-3, ip=1e6, n_e=3e19, a_minor=0.5), features=True).features
    with np.errstate(all="ignore"):
        numbers = {text: np.float64(text) for text in ("2", "0.5", "3e-2")}
        text = formula.replace("3e-2", "numbers['3e-2']").replace("0.5", "numbers['0.5']")
        text = text.replace("2)", "numbers['2'])").replace("(2 ", "(numbers['2'] ")
        expected = eval(text, IN_NUMPY | dict(found) | {"numbers": numbers})
    finite = np.abs(expected) < 1e29
    np.testing.assert_allclose(found["x"][finite], expected[finite], rtol=1e-12)
    assert not np.isfinite(found["x"][np.isnan(expected)]).any()


def test_derived_inputs_have_trends_and_may_use_those_of_others():
    derived = {"twice": "2 * a", "slope": "twice_trend_20ms / 2", "same": "slope"}
    rig = rigs.engine(rigs.machine(derived=derived), extra=["same", "same_trend_20ms"])
    found = rig.run(rigs.shot(a=1 + 3 * np.arange(60) / 100), features=True).features
    assert found["same"][-1] == pytest.approx(3)
    assert found["same_trend_20ms"][-1] == pytest.approx(0, abs=1e-3)


def peaking(**profile):
    machine = rigs.machine(derived={"peaking": "te_core / (te_rim + 1)"}, **profile)
    return rigs.engine(machine, limit=rigs.boundary("peaking", 8))


def test_one_feeds_a_model_and_one_bad_sample_is_still_one_crossing():
    signals = changed(noisy(30, {"te_core": 2000, "te_rim": 400}), 20, te_rim=lambda x: x / 4)
    signals[10]["te_rim"] = 0.0
    rig = peaking()
    assert states(play(rig, signals))[9:22] == ["ok", "warning"] + ["ok"] * 9 + ["warning", "alarm"]
    assert rig.setup.outline()["detectors"]["limit"]["signals"] == ["te_core", "te_rim"]


@pytest.mark.parametrize(
    ("te_rim", "profile", "words"),
    [
        (None, {}, "te_rim (absent)"),
        (-1.0, {}, "peaking (its formula has no value for `divide` of 2e+03 and 0)"),
        (400.0, {"plausible": {"peaking": (0, 2)}}, "peaking (implausible: 4.99 is outside"),
    ],
)
def test_one_that_has_no_value_is_invalid_and_the_reason_says_why(te_rim, profile, words):
    verdict = play(peaking(**profile), [{"te_core": 2000.0, "te_rim": te_rim}] * 5)[-1]
    assert verdict["state"] == "invalid" and words in verdict["reason"]


@pytest.mark.parametrize("derived", [{}, {"x": "3 * a"}])
def test_a_fitted_model_keeps_its_own_formula(derived):
    own = Conditions(machine="other", period=0.01, arming="frames", derived={"x": "2 * a"})
    fitted = rigs.boundary("x", 10).model_copy(update={"conditions": own})
    rig = rigs.engine(rigs.machine(derived=derived), fitted=fitted, plain=rigs.boundary("x", 10))
    found = play(rig, [{"a": 1.0, "x": 5.0}] * 3)[-1]["detectors"]
    assert found["fitted"]["score"] == pytest.approx(0.2)
    assert found["plain"]["score"] == pytest.approx(0.3 if derived else 0.5)
    assert any("keeps its own x = 2 * a" in each for each in rig.setup.cautions()) == bool(derived)


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ({"x": "a / (b + 1"}, r"derived.x: '\(' was never closed, at character 5: a / -->\(b"),
        ({"x": "a ^ 2"}, r"write a power as \*\*, at character 2"),
        ({"x": "1 + exp(a)"}, r"use only numbers.* at character 5: 1 \+ -->exp"),
        ({"x": "__import__('os').getcwd()"}, "use only numbers"),
        ({"x": "a.b"}, "use only numbers"),
        ({"x": "max(a)"}, "give max two values or more"),
        ({"x": "log(a, 10)"}, "give log one value"),
        ({"x": "a − b"}, "'−' has no meaning here, at character 3"),
        ({"x": "a * 1e999"}, "too large"),
        ({"x": ""}, "derived.x"),
        ({"x": "2 * 3"}, "it is a constant"),
        ({"x": "a / time"}, "time is not a measurement"),
        ({"x": "(" * 300 + "a" + ")" * 300}, "over 400 characters"),
        ({"x": "y + 1", "y": "x_trend_20ms"}, "needs . needs .; break that circle"),
        ({"q95": "a"}, "q95 is a standard signal"),
    ],
)
def test_a_mistake_gets_a_message_that_points_to_it(derived, message):
    with pytest.raises(InputError, match=message):
        new_machine({"format_version": 3, "name": "a", "source": "", "derived": derived}, "profile")


def test_the_exported_source_shows_each_formula_and_names_its_operations():
    text = library(peaking(), ["ip", "te_core", "te_rim"])
    assert "peaking, by divide, in te_core / (te_rim + 1)" in text
    assert "feature->formula == FORMULA_DIVIDE" in text and "code == OPERATOR_POWER_LAW" in text
