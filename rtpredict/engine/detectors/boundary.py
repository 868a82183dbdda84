"""A quantity over a limit that is a power law."""

from math import exp, inf, log, log2, nan

from rtpredict.engine.detectors.graph import MAX_EXPONENT, Graph, operator
from rtpredict.engine.program import Integers
from rtpredict.engine.records import Record
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.model import Boundary
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats


@operator
def power_law(inputs: Floats, terms: Floats, weights: Floats, _: Integers, result: Record) -> None:
    """The weights are each input's exponent, and then the logarithm of the threshold.

    The outputs are each input's term, and then the logarithm of the score. A quantity of zero gives
    a score of zero. A limit of zero gives none, since only a division would make that an alarm.
    """
    total = 0.0
    for index, value in enumerate(inputs):
        terms[index] = weights[index] * log(value) if value > 0 else nan
        if value == 0 and weights[index] > 0:
            terms[index] = -inf
        total += terms[index]
    total = terms[len(inputs)] = total - weights[len(inputs)]
    if total == total:
        result.score = exp(min(total, MAX_EXPONENT))


@operator
def density_limit(inputs: Floats, _: Floats, weights: Floats, __: Integers, result: Record) -> None:
    """The inputs begin with the density and `ln_lambda`, and end with the score's logarithm.

    The weights are the powers with which the score grows with the density, and with the Coulomb
    logarithm. That logarithm is nearly constant, so the equation is taken as a series in its
    change. The error is under 0.01% for scores from 0.01 to 100.
    """
    power, coulomb_power, log_score = weights[0], weights[1], inputs[len(inputs) - 1]
    slope = -0.5 / inputs[1] if coulomb_power else 0.0
    inverse = 1 / (power + coulomb_power * slope)
    change = -log_score * inverse  # In the logarithm of the density.
    share = slope * change
    change += coulomb_power * inverse * share**2 * (0.5 - share / 3 + share**2 / 4)
    if power > 0 and abs(change) < MAX_EXPONENT / 2:
        result.density_limit = inputs[0] * exp(change)


def _power(name: str, density: str) -> float:
    """The power with which a quantity grows with the density, the Coulomb logarithm aside."""
    if name not in FEATURES:
        return float(name == density)
    formula, arguments = FEATURES[name]
    doubled = formula(*(2 ** _power(argument, density) for argument in arguments))
    return round(log2(doubled / formula(*[1.0] * len(arguments))), 1)


def _exponents(detector: Detector) -> dict[str, float]:
    """Of each input in the score."""
    model = detector.model
    assert isinstance(model, Boundary)
    return {model.quantity: 1.0} | {name: -power for name, power in model.exponents.items()}


def _coulomb_power(detector: Detector) -> float:
    exponents = _exponents(detector) if detector.model.density == "n_edge" else {}
    return exponents.get("nu_star", 0.0) + exponents.get("ln_lambda", 0.0)


def further_inputs(detector: Detector) -> list[str]:
    density = detector.model.density
    return [density, *["ln_lambda"] * bool(_coulomb_power(detector))] if density else []


def build(graph: Graph, detector: Detector) -> None:
    model, exponents = detector.model, _exponents(detector)
    assert isinstance(model, Boundary) and model.prefactor is not None
    weights = [*exponents.values(), log(model.prefactor) + log(detector.threshold)]
    terms = graph.add(power_law, graph.inputs[: len(exponents)], len(weights), weights)
    if model.density:
        power = sum(each * _power(name, model.density) for name, each in exponents.items())
        inputs = range(graph.inputs.start + len(exponents), terms.stop)
        graph.add(density_limit, inputs, 0, [power, _coulomb_power(detector)])
