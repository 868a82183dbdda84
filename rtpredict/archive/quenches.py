"""Each shot's current beside its label: how the current ends, and whether the two agree."""

from collections.abc import Iterable, Iterator, Mapping

from rtpredict.physics.quench import Ending, find_endings
from rtpredict.spec.shot import Floats, Label

Samples = tuple[int, Floats, Floats]  # A shot's number, and the times and values of its current.

BATCH_SAMPLES = 1_000_000  # This bounds the memory.
BORDERLINE = 1.5  # A fall within this factor of the slowest quench could be of either kind.
MARGIN = 0.025  # s by which a label may miss the quench, as one of the thermal quench does.


def _ended(batch: list[Samples]) -> Iterator[tuple[Samples, Ending]]:
    found = find_endings([time for _, time, _ in batch], [current for _, _, current in batch])
    return zip(batch, found, strict=True)


def endings(currents: Iterable[Samples]) -> Iterator[tuple[Samples, Ending]]:
    """Each of the shots, with how its current ends."""
    batch: list[Samples] = []
    size = 0
    for samples in currents:
        batch.append(samples)
        if (size := size + len(samples[1])) >= BATCH_SAMPLES:
            yield from _ended(batch)
            batch, size = [], 0
    yield from _ended(batch)


def _what_the_current_does(ending: Ending, time: float) -> str | None:
    """What it does instead of quenching at `time`, or None if it may have quenched then."""
    margin = max(min(MARGIN, 0.05 * ending.shot_length), 2 * ending.step)
    if ending.kind == "cut off":
        went_on = time < ending.end_time - 2 * margin
        return f"goes on until the record ends at {ending.end_time:.4g} s" if went_on else None
    if ending.kind == "gap":
        return f"goes on until {ending.time:.4g} s" if time < ending.time - margin else None
    if ending.kind == "quench" or ending.speed > 1 / BORDERLINE:
        # A slow quench has no sharp start, and its record may end before it does.
        margin = max(margin, 0.5 * ending.current / ending.rate)
        if ending.time - margin <= time <= ending.end_time + margin:
            return None
    if ending.kind == "quench":
        return f"quenches at {ending.time:.4g} s"
    unseen = not ending.complete and time > ending.end_time - margin
    return None if unseen else f"ramps down until {ending.end_time:.4g} s, with no quench"


def disagreement(label: Label, ending: Ending) -> str | None:
    """Why the label cannot be right. None if it can, and wherever the current leaves doubt."""
    if ending.kind == "no plasma":
        return None
    if label.disruption_time is not None:
        instead = _what_the_current_does(ending, label.disruption_time)
        return instead and (
            f"its label is a disruption at {label.disruption_time:.4g} s, but its current {instead}"
        )
    # A label of a precursor alone does not say that the shot is quiet.
    if label.precursor_end is None and ending.kind == "quench" and ending.speed > BORDERLINE:
        return (
            f"its label says that it does not disrupt, but its current quenches at "
            f"{ending.time:.4g} s, from {ending.current / 1e3:.4g} kA"
        )
    return None


def disagreements(currents: Iterable[Samples], labels: Mapping[int, Label]) -> dict[int, str]:
    """The shots whose label and current disagree, each with how."""
    labelled = (samples for samples in currents if samples[0] in labels)
    return {
        number: reason
        for (number, _, _), ending in endings(labelled)
        if (reason := disagreement(labels[number], ending))
    }
