"""What a network is fitted to: Windsor's target at chosen times, or the outcome of each shot."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rtpredict.analysis.perceptron.network import Loss
from rtpredict.analysis.scoring.rule import MARIS_MARGIN, SLACK
from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.spec.shot import Floats

# As shares of the prediction time: on ASDEX Upgrade, 5 ms to 0.64 s. Windsor, section 2.2.
LEADS = 0.05 * np.sqrt(2) ** np.arange(15)

SHARPNESS = 2.0  # Of the soft maximum.
# Logits between two levels. An alarm should pass the upper one only in the warning window. The
# lower one parts disruptive shots from quiet ones, however early, which is what an AUC measures.
STEP = 4.0


def windsor_frames(line: Timeline, usable: Flags, random: np.random.Generator) -> NDArray[np.intp]:
    """Times spaced by √2 before each disruption, and as many random ones from each quiet shot."""
    shot = line.spread(np.arange(len(line.starts)))
    quiet = np.isinf(line.lead)
    # A frame is taken if it is the nearest to one of the times.
    leads, half = LEADS * line.rule.prediction_time + SLACK, line.rule.period / 2
    spaced = leads.searchsorted(line.lead + half) > leads.searchsorted(line.lead - half)
    shuffled = np.argsort(shot + np.where(usable, random.random(len(shot)) / 2, 0.75))
    drawn = np.zeros(len(shot), bool)
    drawn[shuffled[np.arange(len(shot)) - line.starts[shot] < len(LEADS)]] = True
    return np.flatnonzero(usable & np.where(quiet, drawn, spaced))


def least_squares(leads: Floats, time_constant: float) -> Loss:
    """Windsor, equations 1 and 4."""
    targets = np.exp(-np.maximum(leads, 0) / time_constant)

    def loss(logits: Floats) -> tuple[float, Floats]:
        outputs = expit(logits)
        errors = outputs - targets
        return errors @ errors / len(errors), 2 * errors * outputs * (1 - outputs) / len(errors)

    return loss


def _cross_entropy(logits: Floats, targets: Floats, weights: Floats) -> tuple[float, Floats]:
    value = weights @ (np.logaddexp(0, logits) - targets * logits)
    return float(value), weights * (expit(logits) - targets)


def by_shot(line: Timeline, rows: NDArray[np.intp]) -> Loss:
    """Cross-entropy on the soft maximum of each stretch of a shot, over the frames `rows`.

    A shot is scored by its highest pair of frames, so this asks only that one pair be high in the
    warning window, and that none be before it or in a quiet shot. Half of the loss is still by
    frame, which keeps the fit from resting on a few frames.
    """
    shot, lead = line.spread(np.arange(len(line.starts)))[rows], line.lead[rows]
    paired = np.diff(shot, prepend=-1) == 0
    quiet, early, window = np.isinf(lead), line.early[rows], line.window[rows]
    stretches = [  # The frames, their target, their weight, and what is added to their logit.
        (window, 1.0, 1.0, 0.0),
        (~quiet & early, 0.0, 1.0, 0.0),
        (~quiet & (lead > MARIS_MARGIN + SLACK), 1.0, 1.0, STEP),
        (quiet, 0.0, 2.0, STEP),
    ]
    parts = [np.flatnonzero(frames & paired) for frames, *_ in stretches]
    members = np.concatenate(parts)
    kind = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    _, starts, bag = np.unique(
        kind * len(line.starts) + shot[members], return_index=True, return_inverse=True
    )
    targets, weights, offsets = np.array([stretch[1:] for stretch in stretches])[kind[starts]].T
    weights = weights / weights.sum()
    # 1 in the last quarter of the prediction time, and falling to 0 a quarter before its start.
    frame_targets = np.clip(1.25 - lead / line.rule.prediction_time, 0, 1)
    frame_weights = np.full(len(rows), 1 / len(rows))

    def loss(logits: Floats) -> tuple[float, Floats]:
        lower = members - (logits[members - 1] < logits[members])  # The two-step rule.
        sharp = SHARPNESS * logits[lower]
        top = np.maximum.reduceat(sharp, starts)
        shares = np.exp(sharp - top[bag])
        sums = np.add.reduceat(shares, starts)
        value, slope = _cross_entropy((top + np.log(sums)) / SHARPNESS + offsets, targets, weights)
        frame_value, frame_slope = _cross_entropy(logits, frame_targets, frame_weights)
        shot_slope = np.bincount(lower, (slope / sums)[bag] * shares, len(logits))
        return value + frame_value, shot_slope + frame_slope

    return loss
