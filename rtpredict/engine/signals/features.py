"""The formulas of `physics.formulas`, as one kernel that computes any of them."""

from rtpredict.engine.jit import generated, kernel
from rtpredict.physics.formulas import FEATURES

FORMULAS = list(FEATURES)  # A feature's record holds an index into this.


def _lines() -> list[str]:
    """Such as `if feature.formula == 7: return shaping(values[feature.arguments[0]])`."""
    lines = ["def derive(feature, values):"]
    for index, (name, feature) in enumerate(FEATURES.items()):
        arguments = (f"values[feature.arguments[{n}]]" for n in range(len(feature.arguments)))
        lines.append(f"    if feature.formula == {index}: return {name}({', '.join(arguments)})")
    return [*lines, "    return 0.0"]


derive = generated(
    "derive", _lines(), {name: kernel(feature.formula) for name, feature in FEATURES.items()}
)
