"""Shots with the features that the engine gives them, ready to be fitted to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rtpredict.analysis.limits import learn_limits
from rtpredict.analysis.running import read_shots, run_shots
from rtpredict.analysis.scoring.drift import quantiles, shot_levels
from rtpredict.analysis.scoring.rule import SLACK, Event, Rule, ShotTruth
from rtpredict.analysis.scoring.timeline import Flags, Timeline
from rtpredict.archive import Archive
from rtpredict.archive.names import key, role_of
from rtpredict.physics.currents import phases_at
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.limits import LATE_INTERVALS, Learnt
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Origin
from rtpredict.spec.quantities import PARAMETERS, ingredients, signals_behind
from rtpredict.spec.setup import Setup
from rtpredict.spec.shot import Floats, Shot

# To learn limits, a larger archive is thinned evenly, as far as both of these allow.
MAX_FRAMES, MIN_SHOTS = 150_000, 400


class Example(NamedTuple):
    shot: Shot
    armed: Flags
    truth: ShotTruth
    values: Floats  # A row a frame, a column a name.


@dataclass(frozen=True)
class Examples:
    machine: Machine
    rule: Rule
    names: tuple[str, ...]
    shots: list[Example]

    @property
    def simulated(self) -> bool:
        return any(example.shot.simulated for example in self.shots)

    def having(self, shots: Iterable[Example]) -> "Examples":
        return replace(self, shots=list(shots))

    def scored(self) -> "Examples":
        """Those that a score would count, which are also those to learn from."""
        kept = [example for example in self.shots if not example.truth.left_out]
        if not any(example.truth.event for example in kept):
            raise InputError(
                f"none of the {len(self.shots)} training shots disrupts while armed; add some "
                f"that do, or give their times with {option('labels')}. `rtpredict label` finds "
                "those times from the plasma current"
            )
        return self.having(kept)

    def timeline(self) -> Timeline:
        shots, armed, truths, _ = zip(*self.shots, strict=True)
        return Timeline([shot.time for shot in shots], armed, truths, self.rule)

    def limits(self, names: Iterable[str]) -> dict[str, Learnt]:
        """What these shots show of each signal."""
        frames = sum(len(example.armed) for example in self.shots)
        some = self.having(
            self.shots[:: max(min(frames // MAX_FRAMES, len(self.shots) // MIN_SHOTS), 1)]
        )
        shots = [example.shot for example in some.shots]
        return learn_limits(self.machine, shots, some.timeline(), names)

    def columns(self, names: Sequence[str]) -> Floats:
        """A row for each frame of the timeline. NaN is missing."""
        values = np.concatenate([example.values for example in self.shots])
        wanted = [self.names.index(name) for name in names]
        return values[:, : len(wanted)] if wanted == [*range(len(wanted))] else values[:, wanted]

    def shot_weights(self, ramp_down: float) -> Floats:
        """1 for each shot, or `ramp_down` for one that disrupts in the ramp-down."""
        shots = [example.shot for example in self.shots]
        if ramp_down == 1 or any("ip" not in shot.signals for shot in shots):
            return np.ones(len(shots))
        phases = phases_at(
            [shot.time for shot in shots],
            [shot.signals["ip"] for shot in shots],
            [example.truth.event_time for example in self.shots],
        )
        return np.array([ramp_down if phase == "ramp-down" else 1.0 for phase in phases])

    def precursor_frames(self, line: Timeline) -> tuple[Flags, Flags]:
        """The frames to classify, and which of all frames are in a precursor.

        That is Maris's phase where it is labelled, and else the prediction time before the event.
        """
        labels = [example.shot.label for example in self.shots]
        starts = np.array([label and label.precursor_start for label in labels], float)
        ends = np.array([label and label.precursor_end for label in labels], float)
        begun = line.time >= line.spread(starts) - SLACK
        unstable = np.where(line.spread(np.isnan(starts)), ~line.early, begun)
        return line.watched & ~(line.time > line.spread(ends) + SLACK), unstable

    def levels(self, inputs: Sequence[str]) -> dict[str, list[float]]:
        """How the signals behind these inputs vary from shot to shot, as `Origin.levels`."""
        shots, armed, *_ = zip(*self.shots, strict=True)
        names = signals_behind(inputs, self.machine.derived)
        return quantiles(shot_levels(shots, np.concatenate(armed), names, self.machine))

    def origin(self, seed: int | None) -> Origin:
        kind = "simulated" if self.simulated else "measured"
        return Origin(
            source=f"{len(self.shots)} {kind} shots of {self.machine.name}",
            simulated=self.simulated,
            seed=seed,
            shots=[example.shot.number for example in self.shots],
        )


def prepare(
    shots: Iterable[Shot], machine: Machine, names: Iterable[str], event: Event = "disruption"
) -> Examples:
    """Run the engine over the shots, and keep the named quantities."""
    setup = Setup(machine=machine)
    rule, kept = Rule.of(setup.outline(), event), tuple(dict.fromkeys(names))
    examples = [
        Example(
            shot,
            trace.armed.copy(),
            rule.truth(shot, trace.armed),
            np.column_stack([trace.features[name] for name in kept]),
        )
        for shot, trace in run_shots(setup, shots, features=True, extra=kept)
    ]
    if not any(example.armed.any() for example in examples):
        if not any("ip" in example.shot.signals for example in examples):
            raise InputError(
                "no shot is ever armed, since there is no plasma current: add the file that has "
                f"it, or name its column with {option('column', 'ip=COLUMN')}"
            )
        raise InputError(
            "no shot is ever armed: give the archive a `flattop` column, or lower "
            f"arming.min_current in the profile from {machine.arming.min_current:g} A"
        )
    return Examples(machine, rule, kept, examples)


def _lacking(archive: Archive, machine: Machine, names: Iterable[str]) -> list[str]:
    there = {*archive.signals, *machine.constants}
    return [signal for signal in signals_behind(names, machine.derived) if signal not in there]


def can_give(archive: Archive, machine: Machine, names: Sequence[str]) -> bool:
    doubted = any(archive.fault(signal) for signal in signals_behind(names, machine.derived))
    return not doubted and not _lacking(archive, machine, names)


def unavailable(archive: Archive, machine: Machine, names: Sequence[str]) -> list[str]:
    """The signals and the fields of the profile that these quantities need, and lack."""
    unknown = [part for part in ingredients(names, machine.derived) if part in PARAMETERS]
    fields = [PARAMETERS[part] for part in unknown if machine.parameters()[part] is None]
    return _lacking(archive, machine, names) or fields


def _at_their_own_rates(examples: Examples) -> Examples:
    """A fitted model knows which of its signals are slow, so it must be fitted to features that do.

    The profile may not say so, if nobody has calibrated it.
    """
    machine = examples.machine
    learnt = examples.limits(signals_behind(examples.names, machine.derived))
    amended = machine.model_copy(update={"learnt": learnt})
    # Where every sample is new and on time, a stated interval changes no feature.
    plain = LATE_INTERVALS * machine.period * 1.01
    changed = [name for name, each in learnt.items() if not 0 < (each.standstill or 0) < plain]
    if all(amended.limits(n).sample_interval == machine.limits(n).sample_interval for n in changed):
        return examples
    shots = [example.shot for example in examples.shots]
    return replace(prepare(shots, amended, examples.names, examples.rule.event), machine=machine)


def read_examples(
    archive: Archive,
    machine: Machine,
    needed: Sequence[str],
    helpful: Sequence[str] = (),
    event: Event = "disruption",
) -> Examples:
    """An archive that lacks a `needed` quantity is refused before any shot is read."""
    if lacks := _lacking(archive, machine, needed):
        known = {key(name): name for name in [*archive.signals, *FEATURES, *machine.derived]}
        for name in lacks:
            if meant := known.get(key(role_of(name) or name)):
                raise InputError(f"{name} is called {meant} here; name that as the input")
        needy = [name for name in needed if _lacking(archive, machine, [name])]
        raise InputError(
            f"{archive} lacks {', '.join(lacks)}, needed for {', '.join(needy)}: map its columns "
            f"with {option('column')}, or choose other inputs: a perceptron's with "
            f"{option('inputs')} or {option('without')}, and a boundary's with {option('features')}"
        )
    if fields := unavailable(archive, machine, needed):
        raise InputError(
            f"the profile of {machine.name} lacks {', '.join(fields)}, which these inputs need; "
            "make one with `rtpredict calibrate`"
        )
    # A signal whose unit is in doubt is left unread if nothing needs it.
    read = [*needed, *(name for name in helpful if can_give(archive, machine, [name]))]
    examples = prepare(read_shots(archive, machine, read), machine, [*needed, *helpful], event)
    return _at_their_own_rates(examples)
