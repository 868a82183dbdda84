"""ONNX's RNN, GRU and LSTM, as cells that run through a whole shot or through a window."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rtpredict.analysis.importing import networks
from rtpredict.analysis.importing.networks import Value, constant
from rtpredict.analysis.importing.tensors import FRAME, NeedsWindow, Tensor, Unsupported

_Activation = Callable[[int, Tensor], Tensor]  # The layer's function of this number.


class WrongTimeAxis(Unsupported):
    """The graph was traced with its frames along another axis than the one that it steps along."""


def recur(
    like: Tensor,
    firsts: Sequence[Value],
    cell: Callable[[int, list[Tensor]], list[Tensor]],
    count: int,
) -> list[list[Tensor]]:
    """The states after each turn of a cell, which is given the turn and the states before it.

    In a window the turns are unrolled. In a stream they must all be one, round a memory.
    """
    trace, turns = like.steps, []
    firsts = [np.zeros(each.shape) if trace.is_state(each) else each for each in firsts]
    if not trace.streams:
        states = [like.having(like.codes_of(first)) for first in firsts]
        return [states := cell(turn, states) for turn in range(count)]
    if any(isinstance(first, Tensor) for first in firsts):
        raise NeedsWindow("its first state depends on the inputs")
    # A memory starts at zero, so it holds a state less its first value.
    starts = [first.reshape(-1, first.shape[-1])[0] for first in firsts]
    memories = [trace.memory(len(start)) for start in starts]
    for turn in range(count):
        now, before = (turn + 1) * FRAME, []
        for first, start, memory in zip(firsts, starts, memories, strict=True):
            state = like.having(np.broadcast_to(memory + now, first.shape))
            before.append(state + start if start.any() else state)
        turns.append(cell(turn, before))
        for state, opening in zip(turns[-1], turns[0], strict=True):
            row = opening.codes.reshape(-1, opening.shape[-1])[0]
            if (state.codes != row % FRAME + now).any():
                raise NeedsWindow("it does not take the frames one by one, so it looks ahead")
    for state, start, memory in zip(turns[0], starts, memories, strict=True):
        kept = state - start if start.any() else state
        trace.remember(memory, kept.codes.ravel()[: len(memory)] % FRAME)
    return turns


def _rnn(
    activate: _Activation, weights: Any, biases: Any, x: Tensor, hidden: Tensor
) -> list[Tensor]:
    return [activate(0, x + hidden.dense(weights, biases))]


def _gru(
    activate: _Activation,
    weights: Any,
    biases: Any,
    x: Tensor,
    hidden: Tensor,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    width = len(weights)
    gated, new = slice(2 * width), slice(2 * width, None)
    direct = slice(None) if linear_before_reset else gated
    from_state = hidden.dense(weights[:, direct], biases[direct])
    gates = activate(0, x[..., gated] + from_state[..., gated])
    update, reset = gates[..., :width], gates[..., width:]
    if linear_before_reset:
        from_state = reset * from_state[..., new]
    else:
        from_state = (reset * hidden).dense(weights[:, new], biases[new])
    candidate = activate(1, x[..., new] + from_state)
    return [candidate + update * (hidden - candidate)]


def _lstm(
    activate: _Activation, weights: Any, biases: Any, x: Tensor, hidden: Tensor, cell: Tensor
) -> list[Tensor]:
    width, totals = len(weights), x + hidden.dense(weights, biases)
    gates = activate(0, totals[..., : 3 * width])
    admit, emit, keep = (gates[..., start : start + width] for start in range(0, 3 * width, width))
    cell = keep * cell + admit * activate(1, totals[..., 3 * width :])
    return [emit * activate(2, cell), cell]


def _activate(
    names: list[str], clip: float | None, numbers: list[float], which: int, total: Tensor
) -> Tensor:
    known = {each.lower(): function for each, function in networks.OPERATORS.items()}
    name = names[which].lower()
    if name not in ("sigmoid", "tanh", "relu", "softsign", "softplus", "hardsigmoid"):
        raise Unsupported(f"its activation {names[which]} is not supported")
    if clip is not None and which < 2:  # An LSTM's cell state is not clipped.
        total = known["clip"](total, -clip, clip)
    made: Tensor = known[name](total, *numbers * (name == "hardsigmoid"))  # As Keras 2's gates are.
    return made


def _layer(
    cell: Callable[..., list[Tensor]],
    usual: list[str],
    x: Tensor,
    inward: Value,
    recurrent: Value,
    biases: Value = None,
    lengths: Value = None,
    first_hidden: Value = None,
    first_cell: Value = None,
    peepholes: Value = None,
    *,
    direction: str = "forward",
    layout: int = 0,
    clip: float | None = None,
    activations: list[str] | None = None,
    activation_alpha: Any = (),
    activation_beta: Any = (),
    hidden_size: int = 0,
    input_forget: int = 0,
    **of_the_cell: int,
) -> tuple[Tensor, ...]:
    """The hidden state in every frame, and then each state after the last."""
    if input_forget or (peepholes is not None and constant(peepholes, "peepholes").any()):
        raise Unsupported("peepholes and coupled gates (`input_forget`) are not supported")
    if layout:
        raise Unsupported("its layout is 1, which ONNX Runtime cannot run; export it time first")
    frames, (count, batch, _) = x.codes // FRAME, x.shape
    if (frames != frames[:, :1]).any():
        raise WrongTimeAxis("it does not step from frame to frame")
    x.steps.slides |= bool(np.ptp(frames, axis=0).any())
    if lengths is not None and (constant(lengths, "sequence_lens") != count).any():
        raise Unsupported("it takes sequences of several lengths; export it without packing")
    if direction != "forward" and x.steps.streams:
        raise NeedsWindow(f"its direction is {direction}, so it looks ahead")
    inward, recurrent = constant(inward, "weights"), constant(recurrent, "weights")
    ways, gates, width = recurrent.shape
    biases = np.zeros((ways, 2 * gates)) if biases is None else constant(biases, "biases")
    firsts = [first_hidden, first_cell][: 2 if cell is _lstm else 1]

    def one_way(way: int) -> list[Any]:
        order = slice(None, None, -1 if way or direction == "reverse" else 1)
        names = (activations or usual * ways)[way * len(usual) :]
        activate = partial(_activate, names, clip, [*activation_alpha[:1], *activation_beta[:1]])
        turn = partial(cell, activate, recurrent[way].T, biases[way, gates:], **of_the_cell)
        inputs = x.dense(inward[way].T, biases[way, :gates])[order]
        starts = [np.zeros((batch, width)) if each is None else each[way] for each in firsts]
        turns = recur(x, starts, lambda n, states: turn(inputs[n], *states), count)
        return [[states[0].codes for states in turns][order], *(each.codes for each in turns[-1])]

    every, *last = zip(*map(one_way, range(ways)), strict=True)
    return x.having(np.stack(every, axis=1)), *(x.having(np.stack(each)) for each in last)


OPERATORS: dict[str, Callable[..., Any]] = {
    "RNN": partial(_layer, _rnn, ["Tanh"]),
    "GRU": partial(_layer, _gru, ["Sigmoid", "Tanh"]),
    "LSTM": partial(_layer, _lstm, ["Sigmoid", "Tanh", "Tanh"]),
}
# For each, the inputs that are a first state, and the output that is the same state at the end.
STATES = {"RNN": {5: 1}, "GRU": {5: 1}, "LSTM": {5: 1, 6: 2}}
