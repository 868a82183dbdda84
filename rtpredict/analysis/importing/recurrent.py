"""ONNX's GRU and LSTM, as dense steps and functions round a memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rtpredict.analysis.importing import networks
from rtpredict.analysis.importing.networks import Value, constant
from rtpredict.analysis.importing.tensors import FRAME, Tensor, Unsupported


class WrongTimeAxis(Unsupported):
    """The graph was traced with its frames along another axis than the one that it steps along."""


class _Layer:
    """What a GRU and an LSTM share. It works on one frame, and stands for them all."""

    def __init__(
        self,
        x: Tensor,
        lengths: Value,
        usual: list[str],
        *,
        direction: str = "forward",
        layout: int = 0,
        clip: float | None = None,
        activations: list[str] | None = None,
        activation_alpha: Any = (),
        activation_beta: Any = (),
        hidden_size: int = 0,
    ) -> None:
        if direction != "forward":
            raise Unsupported(
                f"its direction is {direction}, so it looks ahead to frames that have not arrived; "
                "train a one-way network"
            )
        self._layout, self._clip = layout, clip
        codes = x.codes.swapaxes(0, 1) if layout else x.codes  # Time, batch, input.
        self._frames = (np.arange(len(codes)) + 1).reshape(-1, 1, 1) * FRAME
        if lengths is not None and (constant(lengths, "sequence_lens") != len(codes)).any():
            raise Unsupported("it takes sequences of several lengths; export it without packing")
        if len(codes) > 1 and (codes[::-1] // FRAME == self._frames // FRAME).all():
            raise Unsupported("it takes the frames backwards, so it looks ahead")
        units = np.where(codes >= FRAME, codes - self._frames, codes)
        if (units != units[0, 0]).any() or not ((units >= 0) & (units < FRAME)).all():
            raise WrongTimeAxis("it does not take the frames one by one, each in the same way")
        self.x, self._batch, self.frames = x.having(units[0, 0]), codes.shape[1], len(codes)
        self._functions = [
            self._activation(name, list(activation_alpha), list(activation_beta))
            for name in activations or usual
        ]

    @staticmethod
    def _activation(name: str, alphas: list[float], betas: list[float]) -> Callable[..., Tensor]:
        known = {each.lower(): function for each, function in networks.OPERATORS.items()}
        if name.lower() == "hardsigmoid":  # As Keras 2 has for its gates.
            return lambda x: known["hardsigmoid"](x, *alphas[:1], *betas[:1])
        if name.lower() not in ("sigmoid", "tanh", "relu", "softsign", "softplus"):
            raise Unsupported(f"its activation {name} is not supported")
        return known[name.lower()]

    def activate(self, which: int, total: Tensor, clips: bool = True) -> Tensor:
        if clips and self._clip is not None:
            total = networks.OPERATORS["Clip"](total, -self._clip, self._clip)
        return self._functions[which](total)

    def state(self, first: Value, width: int) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The state before this frame, and a function to call with the state after it.

        That function returns the graph's last state. `first` is the state that the graph starts in.
        """
        memory = self.x.having(self.x.steps.memory(width))
        given = isinstance(first, Tensor)
        if given and (first.codes >= 0).any():
            raise Unsupported("its first state depends on the inputs; start it from zero")
        start = np.zeros(width) if given or first is None else first.reshape(-1, width)[0]

        def remember(after: Tensor) -> Tensor:
            self.x.steps.remember(memory.codes, (after - start if start.any() else after).codes)
            last = np.tile(after.codes + self._frames[-1], (1, self._batch, 1))
            return after.having(last.swapaxes(0, 1) if self._layout else last)

        return (memory + start if start.any() else memory), remember

    def every_frame(self, hidden: Tensor) -> Tensor:
        codes = np.tile((hidden.codes + self._frames)[:, None], (1, 1, self._batch, 1))
        return hidden.having(codes.transpose(2, 0, 1, 3) if self._layout else codes)


def _weights(inward: Value, recurrent: Value, biases: Value) -> list[Any]:
    """The weights from the inputs and from the state, with a row an input, and their biases."""
    inward, recurrent = (constant(each, "weights")[0].T for each in (inward, recurrent))
    both = np.zeros(2 * inward.shape[1]) if biases is None else constant(biases, "biases")[0]
    return [inward, recurrent, *np.split(both, 2)]


def gru(
    x: Tensor,
    inward: Value,
    recurrent: Value,
    biases: Value = None,
    lengths: Value = None,
    first_hidden: Value = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = _Layer(x, lengths, ["Sigmoid", "Tanh"], **attributes)
    inward, recurrent, inward_bias, recurrent_bias = _weights(inward, recurrent, biases)
    width = len(recurrent)
    gated, new = slice(2 * width), slice(2 * width, None)
    hidden, remember = layer.state(first_hidden, width)
    from_inputs = layer.x.dense(inward, inward_bias)
    from_state = hidden.dense(recurrent[:, gated], recurrent_bias[gated])
    gates = layer.activate(0, from_inputs[gated] + from_state)
    update, reset = gates[:width], gates[width:]
    if linear_before_reset:
        from_state = reset * hidden.dense(recurrent[:, new], recurrent_bias[new])
    else:
        from_state = (reset * hidden).dense(recurrent[:, new], recurrent_bias[new])
    candidate = layer.activate(1, from_inputs[new] + from_state)
    hidden = candidate + update * (hidden - candidate)
    return layer.every_frame(hidden), remember(hidden)


def lstm(
    x: Tensor,
    inward: Value,
    recurrent: Value,
    biases: Value = None,
    lengths: Value = None,
    first_hidden: Value = None,
    first_cell: Value = None,
    peepholes: Value = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = _Layer(x, lengths, ["Sigmoid", "Tanh", "Tanh"], **attributes)
    if input_forget or (peepholes is not None and constant(peepholes, "peepholes").any()):
        raise Unsupported("peepholes and coupled gates (`input_forget`) are not supported")
    inward, recurrent, inward_bias, recurrent_bias = _weights(inward, recurrent, biases)
    width = len(recurrent)
    hidden, remember_hidden = layer.state(first_hidden, width)
    cell, remember_cell = layer.state(first_cell, width)
    totals = layer.x.dense(inward, inward_bias) + hidden.dense(recurrent, recurrent_bias)
    gates = layer.activate(0, totals[: 3 * width])
    admit, emit, keep = (gates[start : start + width] for start in range(0, 3 * width, width))
    cell = keep * cell + admit * layer.activate(1, totals[3 * width :])
    hidden = emit * layer.activate(2, cell, clips=False)
    return layer.every_frame(hidden), remember_hidden(hidden), remember_cell(cell)


OPERATORS: dict[str, Callable[..., Any]] = {"GRU": gru, "LSTM": lstm}
# For each, the inputs that are a first state, and the output that is the same state at the end.
STATES = {"GRU": {5: 1}, "LSTM": {5: 1, 6: 2}}
