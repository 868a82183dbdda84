"""What a network is fitted to: Windsor's target at chosen times, or the outcome of each shot."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rtpredict.analysis.perceptron.network import Loss
from rtpredict.analysis.scoring.rule import MARIS_MARGIN, SLACK
from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.engine.detectors.two_step import MAX_SEPARATION
from rtpredict.spec.shot import Floats

# As shares of the prediction time: on ASDEX Upgrade, 5 ms to 0.64 s. Windsor, section 2.2.
LEADS = 0.05 * np.sqrt(2) ** np.arange(15)

SHARPNESS = 2.0  # Of the soft maximum.
# The parts of the loss by shot, against the weight of 1 that the part by frame has.
RANKING_WEIGHT = 0.3
WINDOW_WEIGHT = 0.25
MAX_PARTNERS = 128  # Quiet shots that each disruption is ranked against.
# Frames for the loss by shot. More are thinned, since neighbouring frames are near repeats.
MAX_FRAMES, MAX_FRAMES_A_SHOT = 24_000, 60
NEAR = 2.0  # Prediction times before a disruption, within which frames get half of that room.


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
    small = np.exp(-np.abs(logits))  # Several times faster than `logaddexp` and `expit`.
    value = weights @ (np.maximum(logits, 0) + np.log1p(small) - targets * logits)
    return float(value), weights * (np.where(logits > 0, 1.0, small) / (1 + small) - targets)


def _summing_to(total: float, weights: Floats) -> Floats:
    scaled: Floats = weights * (total / (weights.sum() or 1.0))
    return scaled


def thinned_frames(line: Timeline, usable: Flags, random: np.random.Generator) -> NDArray[np.intp]:
    """The usable frames, or if they are too many, random pairs of neighbours from among them."""
    room = max(MAX_FRAMES, MAX_FRAMES_A_SHOT * len(line.starts))
    near = usable & (line.lead <= NEAR * line.rule.prediction_time)
    near_room = min(near.sum(), max(room / 2, room - (usable & ~near).sum()))
    shares = np.where(
        near, near_room / max(near.sum(), 1), (room - near_room) / max((usable & ~near).sum(), 1)
    )
    draws = np.repeat(random.random(len(usable) // 2 + 1), 2)[: len(usable)]
    return np.flatnonzero(usable & (draws < shares))


def by_shot(line: Timeline, rows: NDArray[np.intp], shot_weights: Floats) -> Loss:
    """A loss on the soft maximum of each stretch of a shot, over the frames `rows`.

    A shot is scored by its highest pair of frames. So one part asks for a high pair in the warning
    window, and for none before it or in a quiet shot. Another ranks each disruption above each
    quiet shot, as the two AUCs do. The last is by frame, so that the fit rests on many frames.
    """
    shots = len(line.starts)
    shot, lead = line.spread(np.arange(shots))[rows], line.lead[rows]
    paired = (np.diff(shot, prepend=-1) == 0) & (np.diff(rows, prepend=-1) <= MAX_SEPARATION)
    quiet = np.isinf(lead)
    stretches = {
        "window": line.window[rows],
        "early": ~quiet & line.early[rows],
        "quiet": quiet,
        "in time": ~quiet & line.in_time[rows],
        "30 ms ahead": ~quiet & (lead > MARIS_MARGIN + SLACK),
    }
    parts = [np.flatnonzero(frames & paired) for frames in stretches.values()]
    members = np.concatenate(parts)
    stretch = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    # A bag is one stretch of one shot.
    _, starts, bag = np.unique(
        stretch * shots + shot[members], return_index=True, return_inverse=True
    )
    kind = np.array(list(stretches))[stretch[starts]]
    bag_weights = shot_weights[shot[members][starts]]
    targets = (kind == "window").astype(float)
    weights = _summing_to(WINDOW_WEIGHT, bag_weights * np.isin(kind, ("window", "early", "quiet")))
    higher = np.flatnonzero(np.isin(kind, ("in time", "30 ms ahead")))
    quiet_bags = np.flatnonzero(kind == "quiet")
    # A row for each of `higher`. Where there are many quiet shots, the rows take turns at them.
    partners = np.resize(quiet_bags, (len(higher), min(len(quiet_bags), MAX_PARTNERS)))
    pair_weights = _summing_to(RANKING_WEIGHT, bag_weights[higher, None] * np.ones(partners.shape))
    # 1 in the last quarter of the prediction time, and falling to 0 a quarter before its start.
    frame_targets = np.clip(1.25 - lead / line.rule.prediction_time, 0, 1)
    frame_weights = _summing_to(1.0, shot_weights[shot])

    def loss(logits: Floats) -> tuple[float, Floats]:
        lower = members - (logits[members - 1] < logits[members])  # The two-step rule.
        sharp = SHARPNESS * logits[lower]
        top = np.maximum.reduceat(sharp, starts)
        shares = np.exp(sharp - top[bag])
        sums = np.add.reduceat(shares, starts)
        peaks = (top + np.log(sums)) / SHARPNESS
        value, slope = _cross_entropy(peaks, targets, weights)
        gaps = (peaks[partners] - peaks[higher, None]).ravel()
        ranking_value, gap_slope = _cross_entropy(gaps, np.zeros(len(gaps)), pair_weights.ravel())
        slope += np.bincount(partners.ravel(), gap_slope, len(slope))
        slope[higher] -= gap_slope.reshape(partners.shape).sum(axis=1)
        frame_value, frame_slope = _cross_entropy(logits, frame_targets, frame_weights)
        shot_slope = np.bincount(lower, (slope / sums)[bag] * shares, len(logits))
        return value + ranking_value + frame_value, shot_slope + frame_slope

    return loss
