"""The differentiable twin of the engine's perceptron, and its fit to any loss on the logits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import minimize

from rtpredict.analysis.limits import rounded
from rtpredict.spec.model.perceptron import USUAL_CLIP
from rtpredict.spec.shot import Floats

Array = NDArray[np.floating[Any]]
Activation = Literal["sigmoid", "relu"]
Ranges = Mapping[str, tuple[float, float]]
Loss = Callable[[Floats], tuple[float, Floats]]  # From the logits to its value and its gradient.


def scaled(values: Floats, ranges: Ranges, clips: Ranges) -> Floats:
    low, high = np.array(list(ranges.values())).T
    limits = np.array([clips.get(name, USUAL_CLIP) for name in ranges]).T
    inputs = values - low
    inputs /= high - low
    clipped: Floats = np.clip(inputs, *limits, out=inputs)
    return clipped


@dataclass(frozen=True)
class Network:
    layers: Sequence[tuple[Array, Array]]  # Weights, with a column a unit, and biases.
    activation: Activation = "sigmoid"

    def _activated(self, total: Array) -> Array:
        if self.activation == "relu":
            np.maximum(total, 0, out=total)
        else:
            total = 0.5 + 0.5 * np.tanh(0.5 * total)  # The sigmoid, by a vectorised route.
        return total

    def forward(self, inputs: Array) -> list[Array]:
        """The inputs, each hidden layer, and the logit as one column."""
        units = [inputs]
        for weights, biases in self.layers:
            total = units[-1] @ weights
            total += biases
            units.append(self._activated(total) if len(units) < len(self.layers) else total)
        return units

    def logits(self, inputs: Array) -> Floats:
        return self.forward(inputs)[-1][:, 0].astype(np.float64)

    def backward(self, units: list[Array], slope: Floats) -> list[Array]:
        """The gradient of each layer's weights and biases, from that of the logits."""
        delta = slope.astype(units[0].dtype)[:, None]
        gradients: list[Array] = []
        for (weights, _), below in zip(self.layers[::-1], units[-2::-1], strict=True):
            gradients[:0] = [below.T @ delta, np.ones(len(delta), delta.dtype) @ delta]
            if below is not units[0]:
                delta = delta * weights.T if delta.shape[1] == 1 else delta @ weights.T
                delta *= below > 0 if self.activation == "relu" else below * (1 - below)
        return gradients

    def followed_by(self, scale: "Network") -> "Network":
        """With the gain and the offset of a network of one weight applied to the logit."""
        (weights, biases), (gain, offset) = self.layers[-1], scale.layers[0]
        return replace(self, layers=[*self.layers[:-1], (weights @ gain, biases @ gain + offset)])

    def frozen(self) -> list[dict[str, Any]]:
        """As the layers of a model file."""
        return [
            {
                "weights": [[rounded(weight, 6) for weight in row] for row in weights.T.tolist()],
                "biases": [rounded(bias, 6) for bias in biases.tolist()],
            }
            for weights, biases in self.layers
        ]


def merged(networks: Sequence[Network]) -> Network:
    """One wider network whose logit is the mean of theirs."""
    layers: list[tuple[Array, Array]] = []
    for alike in zip(*(network.layers for network in networks), strict=True):
        weights, biases = zip(*alike, strict=True)
        layers.append(
            (block_diag(*weights) if layers else np.hstack(weights), np.concatenate(biases))
        )
    last, offsets = layers.pop()
    layers.append((last.mean(axis=1, keepdims=True), offsets.mean(keepdims=True)))
    return Network(layers, networks[0].activation)


def fit_network(
    inputs: Floats,
    loss: Loss,
    hidden: Sequence[int],
    random: np.random.Generator,
    decay: float,
    iterations: int,
    activation: Activation = "sigmoid",
) -> Network:
    """Minimise the loss, plus `decay` times the squared weights, by L-BFGS from a random start."""
    # Standardised inputs converge far sooner. The first layer takes the change back at the end.
    centre, spread = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 0.05)
    standard = ((inputs - centre) / spread).astype(np.float32)
    shapes = list(pairwise([inputs.shape[1], *hidden, 1]))
    start = [
        part
        for rows, units in shapes
        for part in (random.normal(0, rows**-0.5, rows * units) * bool(hidden), np.zeros(units))
    ]
    cuts = np.cumsum([len(part) for part in start])[:-1]
    decays = np.concatenate([np.full(len(p), decay * (1 - i % 2)) for i, p in enumerate(start)])

    def unpacked(flat: Array) -> Network:
        parts = np.split(flat, cuts)
        layers = zip(parts[::2], parts[1::2], shapes, strict=True)
        return Network([(w.reshape(shape), b) for w, b, shape in layers], activation)

    def objective(flat: Floats) -> tuple[float, Floats]:
        network = unpacked(flat.astype(np.float32))
        units = network.forward(standard)
        value, slope = loss(units[-1][:, 0].astype(np.float64))
        gradient = np.concatenate([part.ravel() for part in network.backward(units, slope)])
        return value + decays @ flat**2, gradient + 2 * decays * flat

    options = {"maxiter": iterations, "gtol": 1e-7}
    best = minimize(objective, np.concatenate(start), jac=True, method="L-BFGS-B", options=options)
    (weights, biases), *rest = unpacked(best.x).layers
    first = (weights / spread[:, None], biases - (centre / spread) @ weights)
    return Network([first, *rest], activation)
