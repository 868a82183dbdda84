"""Reads an engine's state back as names and words: why it is not ready, and what drives a score."""

from math import isfinite, isnan, nan

import numpy as np

from rtpredict.engine.assemble import Assembly
from rtpredict.engine.detectors import MODULES
from rtpredict.engine.detectors.graph import Arrays
from rtpredict.engine.program import FOR_ARMING
from rtpredict.engine.records import Record
from rtpredict.engine.signals.health import FROZEN_TIME, frames_are_frozen, has_stopped
from rtpredict.engine.signals.samples import LATE_INTERVALS, suits_current
from rtpredict.engine.state import State
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec import messages
from rtpredict.spec.messages import GOOD, STATUSES, Detail
from rtpredict.spec.quantities import signals_behind
from rtpredict.spec.setup import Detector, Setup
from rtpredict.spec.signals import signal

_NOTHING_CHANGES = f"no signal has changed for {FROZEN_TIME:g} s"


def reason_in_words(verdict: Record, period: float | None = None) -> str:
    """As much as the verdict record alone can say."""
    if verdict.reason == messages.WRONG_RATE and not verdict.alarm_number:
        expected = f"; the profile's period is {period:g} s" if period else ""
        return f"frames come every {verdict.reason_time:.3g} s of plasma time{expected}"
    if verdict.reason == messages.BEHIND and not verdict.alarm_number:
        return f"frames are over {verdict.reason_time * 1e3:.0f} ms behind the clock"
    if verdict.reason == messages.TWO_SOURCES:
        return f"two sources are sending frames, of shots {verdict.shot} and {verdict.other_shot}"
    return str(messages.REASONS[verdict.reason])


def _outside(name: str, value: float, low: float, high: float) -> str:
    unit = signal(name).unit
    return f"{value:.3g} is outside {low:g} to {high:g} {unit}".removesuffix(" 1").rstrip()


class Diagnosis:
    def __init__(self, setup: Setup, assembly: Assembly, state: State) -> None:
        self._setup, self._assembly, self._state = setup, assembly, state
        program, names = assembly.program, assembly.channel_names
        self._users: list[int] = program.channels["users"][: len(names)].tolist()
        self._statuses = state.channels["status"][: len(names)]
        self._shown = {name: names.index(name) for name in assembly.signals if name in names}
        self._times = state.channels["time"]
        self.causes = [self._statuses, state.health["doubted"], state.totals["shots"]]
        self.causes += [state.verdict["other_shot"], state.verdict["armed"]]
        self._scores = state.detectors["score"]
        self._worded: tuple[object, str] = None, ""
        operators = [
            Arrays(
                state.activations[each.first_output : each.end_output],
                program.weights[each.first_weight : each.end_weight],
            )
            for each in program.operators
        ]
        self._operators = [
            operators[each.first_operator : each.end_operator] for each in program.detectors
        ]

    def _fault(self, index: int, status: int) -> str:
        """What is wrong with a channel that is not good."""
        if status == messages.ABSENT:
            return "absent"
        if status == messages.STARTING:
            return "starting: it counts from its third sample"
        channel, held = self._assembly.program.channels[index], self._state.channels[index]
        if status == messages.STALE and held.count and held.interval > channel.max_interval:
            expected = max(channel.interval, self._setup.machine.period)
            return (
                f"stale: it comes every {held.interval * 1e3:.3g} ms, not {expected * 1e3:.3g} ms; "
                "if that is meant, state its sample_interval in the profile"
            )
        if status == messages.STALE:
            late = min(LATE_INTERVALS * held.interval, channel.max_age)
            return f"stale: no sample for over {late * 1e3:.3g} ms"
        if status == messages.FROZEN:
            clock = self._state.cadence["clock"][0]
            whole = frames_are_frozen(self._assembly.program, self._state, clock)
            return f"frozen: {_NOTHING_CHANGES if whole else 'it does not change'}"
        name = self._assembly.channel_names[index]
        number = held.unclipped if isnan(held.rejected) else held.rejected
        size = abs(number) if channel.signless else number
        if not channel.usual_low <= size <= channel.usual_high:
            return f"implausible: {_outside(name, number, channel.usual_low, channel.usual_high)}"
        current = self._state.channels[self._assembly.program.settings[0].current_channel].newest
        if not suits_current(channel, held, size, current):
            unit = signal(name).unit
            return (
                f"implausible: {number:.3g} {unit} is too small for the current; is it in k{unit}?"
            )
        if held.tiny:
            return f"implausible: {number:.3g} is far smaller than the model knows it"
        return f"implausible: {number:.3g} after {held.level:.3g}, as from a failed fit or a unit"

    def _signal_faults(self, users: int) -> list[str]:
        """Of the signals that these users need. Signals that have the same fault share an entry."""
        sharing: dict[str, list[str]] = {}
        program, state = self._assembly.program, self._state
        only_stopped, clock = state.health["awaits_plasma"][0], state.cadence["clock"][0]
        for index, status in enumerate(self._statuses.tolist()):
            if status == GOOD or not self._users[index] & users:
                continue
            if not only_stopped or has_stopped(
                program.channels[index], state.channels[index], clock
            ):
                name = self._assembly.channel_names[index]
                sharing.setdefault(self._fault(index, status), []).append(name)
        return [f"{', '.join(names)} ({fault})" for fault, names in sharing.items()]

    def _input_faults(self, index: int, detector: Detector) -> list[str]:
        """For a detector whose signals are all good."""
        program, values = self._assembly.program, self._state.values
        for name, feature in zip(self._assembly.feature_names, program.features, strict=True):
            value, signals = values[feature.slot], ", ".join(signals_behind([name]))
            known = np.isfinite(values[feature.arguments[: len(FEATURES[name].arguments)]]).all()
            if feature.users >> index & 1 and known and not feature.low <= value <= feature.high:
                limits = f"it is outside {feature.low:g} to {feature.high:g}"
                return [f"{name} (implausible: {limits}; check the units of {signals})"]
        first = program.detectors[index].first_activation
        inputs = dict(
            zip(detector.model.input_names, self._state.activations[first:], strict=False)
        )
        return (
            [f"{name} (too few samples)" for name, value in inputs.items() if not isfinite(value)]
            or [f"{name} (not positive)" for name, value in inputs.items() if value <= 0]
            or ["its output overflows"]
        )

    def _blindness(self) -> str:
        doubted, reasons = int(self._state.health["doubted"][0]), []
        for index, detector in enumerate(self._setup.detectors):
            blind = isnan(self._scores[index])
            if detector.advisory or not (blind or doubted >> index & 1):
                continue
            faults = self._signal_faults(1 << index)
            if not (faults or self._state.health["awaits_plasma"][0]):
                faults = self._input_faults(index, detector)
            if faults:
                trouble = "cannot evaluate" if blind else "is in doubt"
                reasons.append(f"{detector.name} {trouble}: {', '.join(faults)}")
        return "; ".join(reasons)

    def _in_words(self, code: int) -> str:
        machine, verdict = self._setup.machine, self._state.verdict[0]
        if code == messages.BLIND:
            return self._blindness()
        if code == messages.CANNOT_ARM:
            low = (
                f"{machine.arming.signals[0]} stays below arming.min_current, "
                f"{machine.arming.min_current:g} A, though other signals show a plasma"
            )
            if not isnan(self._state.arming["tiny_energy_since"][0]):
                low = "wmhd stays far below arming.min_energy; is it in J?"
            return f"the arming is blind: {', '.join(self._signal_faults(FOR_ARMING)) or low}"
        return reason_in_words(verdict, machine.period)

    def reason(self, code: int) -> str:
        """The verdict's reason. Its numbers are those of the frame in which the cause began."""
        key = code, [cause.tolist() for cause in self.causes], np.isnan(self._scores).tolist()
        if key != self._worded[0]:
            self._worded = key, self._in_words(code)
        return self._worded[1]

    def detail(self) -> Detail:
        values, contributions = self._state.values.tolist(), {}
        for detector, operators, score in zip(
            self._setup.detectors, self._operators, self._scores.tolist(), strict=True
        ):
            inputs = detector.model.input_names
            explain = getattr(MODULES[detector.model.kind], "contributions", None)
            contributions[detector.name] = (
                dict(zip(inputs, explain(detector, operators).tolist(), strict=True))
                if explain and not isnan(score)
                else dict.fromkeys(inputs, nan)
            )
        ages = (self._state.cadence["clock"] - self._times).tolist()
        statuses, faults = dict.fromkeys(self._shown, STATUSES[GOOD]), {}
        for index, status in enumerate(self._statuses.tolist()):
            if status != GOOD:
                name = self._assembly.channel_names[index]
                statuses[name], faults[name] = STATUSES[status], self._fault(index, status)
        return {
            "features": {name: values[slot] for name, slot in self._assembly.slots.items()},
            "ages": {name: ages[index] for name, index in self._shown.items()},
            "statuses": statuses,
            "faults": faults,
            "contributions": contributions,
        }
