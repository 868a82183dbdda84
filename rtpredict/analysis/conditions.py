"""What a model must store of the shots that it is fitted to."""

from collections.abc import Sequence
from typing import Any

from rtpredict.analysis.examples import Examples
from rtpredict.spec.conditions import Conditions
from rtpredict.spec.messages import UNSAID
from rtpredict.spec.quantities import ingredients, signals_behind


def learn_conditions(examples: Examples, inputs: Sequence[str]) -> Conditions:
    """For a model with these inputs that is fitted to these shots, if there are any."""
    machine = examples.machine
    parts = ingredients(inputs, machine.derived)
    names = signals_behind([*inputs, *machine.arming.signals], machine.derived)
    said = any((example.shot.armed != UNSAID).any() for example in examples.shots)
    stated: dict[str, Any] = {
        field: {name: value for name, value in getattr(machine, field).items() if name in parts}
        for field in ("constants", "max_age", "plausible", "derived")
    }
    stated |= {name: value for name, value in machine.parameters().items() if name in parts}
    return Conditions(
        machine=machine.name,
        period=machine.period,
        arming="frames" if said else machine.arming,
        signals=examples.limits(names) if examples.shots else {},
        **stated,
    )
