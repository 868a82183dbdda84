"""Compiles the formulas of `physics.formulas` into one kernel over an engine's values."""

from collections.abc import Callable
from typing import Any

from rtpredict.engine.jit import kernel
from rtpredict.engine.layout import FIXED_SLOTS
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.shot import Floats


def _build() -> Callable[[Floats], None]:
    """Write a line a feature, such as `values[20] = radiated_fraction(values[10], values[9])`.

    Numba cannot loop over functions with different arguments. The text is made only from the
    formulas' own signatures, never from a model.
    """
    slot = {name: f"values[{index}]" for index, name in enumerate(FIXED_SLOTS)}
    lines = ["def derive(values):"] + [
        f"    {slot[name]} = {name}({', '.join(slot[argument] for argument in feature.arguments)})"
        for name, feature in FEATURES.items()
    ]
    scope: dict[str, Any] = {name: kernel(feature.formula) for name, feature in FEATURES.items()}
    exec("\n".join(lines), scope | {"__name__": __name__}, scope)
    derive: Callable[[Floats], None] = scope["derive"]
    return kernel(derive)


derive = _build()
