"""Reads an engine's state back as names and words: why it is not ready, and what it saw."""

from collections.abc import Iterable, Mapping
from math import isfinite, isnan

import numpy as np

from rtpredict.engine.assemble import Assembly
from rtpredict.engine.program import FOR_ARMING, TIME_SLACK
from rtpredict.engine.records import Record
from rtpredict.engine.signals import health, plasma
from rtpredict.engine.signals.features import FORMULAS
from rtpredict.engine.state import State
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec import messages
from rtpredict.spec.limits import HUGE
from rtpredict.spec.messages import GOOD, STATUSES, Detail
from rtpredict.spec.quantities import signals_behind
from rtpredict.spec.setup import Detector, Setup
from rtpredict.spec.signals import signal


def _listed(faults: Iterable[tuple[str, str]]) -> list[str]:
    """Signals that have the same fault share an entry."""
    sharing: dict[str, dict[str, None]] = {}
    for name, fault in faults:
        sharing.setdefault(fault, {})[name] = None
    return [f"{', '.join(names)} ({fault})" for fault, names in sharing.items()]


def reason_in_words(
    verdict: Record, period: float | None = None, signals: Mapping[str, int] | None = None
) -> str:
    """As much as the verdict record alone can say. `signals` has the place of each needed one."""
    words = str(messages.REASONS[verdict.reason])
    if verdict.reason == messages.WRONG_RATE and not verdict.alarm_number:
        expected = f"; the profile's period is {period:g} s" if period else ""
        return f"frames come every {verdict.reason_time:.3g} s of plasma time{expected}"
    if verdict.reason == messages.BEHIND and not verdict.alarm_number:
        return (
            f"frames are up to {verdict.reason_time * 1e3:.0f} ms behind the clock; this clears "
            "when they catch up, or with the next shot"
        )
    if verdict.reason == messages.TWO_SOURCES:
        return f"two sources are sending frames, of shots {verdict.shot} and {verdict.other_shot}"
    if signals and verdict.reason in (messages.BLIND, messages.CANNOT_ARM):
        statuses = ((name, verdict.signal_status[place]) for name, place in signals.items())
        if faults := _listed((name, STATUSES[code]) for name, code in statuses if code != GOOD):
            return f"{words}: {', '.join(faults)}"
    return words


def _amount(name: str, value: float) -> str:
    return f"{value:.3g} {signal(name).unit}".removesuffix(" 1").rstrip()


def _outside(name: str, value: float, which: str, low: float, high: float) -> str:
    span = f"{low:.3g} to {high:.3g}" if high < HUGE / 2 else f"{low:.3g} or more"
    return f"implausible: {_amount(name, value)} is outside its {which} range, {span}"


class Diagnosis:
    def __init__(self, setup: Setup, assembly: Assembly, state: State) -> None:
        self._setup, self._assembly, self._state = setup, assembly, state
        self._users: list[int] = assembly.program.checks["users"].tolist()
        self._channels = assembly.program.checks["channel"]
        self._statuses, self._scores = state.checks["status"], state.detectors["score"]
        self._causes = [self._statuses, state.totals["shots"], state.verdict["other_shot"]]
        self._causes += [state.health["doubted"], state.health["awaits_plasma"]]
        self._causes += [state.verdict["armed"], state.health["hung"]]
        self._worded: tuple[object, str] = None, ""
        self._faults: tuple[object, dict[str, str]] = None, {}

    def _fault(self, index: int, status: int) -> str:
        """Of a check that has failed: the signal's value, and the limit that it broke."""
        if status == messages.ABSENT:
            return "absent"
        if status == messages.STARTING:
            return "starting: it counts from its third sample"
        name, program = self._assembly.check_names[index], self._assembly.program
        limits, period = program.checks[index], self._setup.machine.period
        channel, held = program.channels[limits.channel], self._state.channels[limits.channel]
        if status == messages.STALE:
            late = health.longest_wait(limits, channel, held, period)
            late = min(late, channel.max_age - TIME_SLACK * period)
            return f"stale: no sample for over {late * 1e3:.3g} ms"
        if status == messages.FROZEN:
            longest = health.longest_standstill(limits, held) - TIME_SLACK * period
            return (
                f"frozen: it has stood at {_amount(name, held.newest)} for over its longest "
                f"standstill, {longest * 1e3:.3g} ms"
            )
        if held.rejected and held.number in channel.fills:
            return f"implausible: {held.number:g} is a fill value"
        if held.rejected and channel.shot_sign and held.number * held.votes < 0:
            return f"implausible: {_amount(name, held.number)} does not have the sign of this shot"
        if held.rejected or abs(held.number) != abs(held.newest):  # Or it was clipped.
            return _outside(name, held.number, "plausible", channel.low, channel.high)
        if not health.is_usual(limits, held):
            return _outside(name, held.confirmed, "usual", limits.usual_low, limits.usual_high)
        return (
            f"implausible: it has reached only {_amount(name, health.size(held))}, and its "
            f"starting size is {limits.starting_size:.3g}"
        )

    def _signal_faults(self, users: int) -> list[str]:
        """Of the signals that these users need. With no plasma, it is enough that one arrives."""
        state, channels = self._state, self._assembly.program.channels
        awaits_plasma, clock = state.health["awaits_plasma"][0], state.cadence["clock"][0]

        def is_excused(place: int) -> bool:
            return awaits_plasma and plasma.is_arriving(
                channels[place], state.channels[place], clock
            )

        return _listed(
            (self._assembly.check_names[index], self._fault(index, status))
            for index, status in enumerate(self._statuses.tolist())
            if status != GOOD and self._users[index] & users
            if not is_excused(self._channels[index])
        )

    def _feature_faults(self, users: int) -> list[str]:
        values, program = self._state.values, self._assembly.program
        for name, feature in zip(self._assembly.feature_names, program.features, strict=True):
            formula, parts = FORMULAS[feature.formula]
            arguments = values[feature.arguments[: len(parts)]]
            if not (feature.users & users and np.isfinite(arguments).all()):
                continue
            with np.errstate(all="ignore"):
                value = formula(*arguments)
            if name not in FEATURES and not isfinite(value):
                given = " and ".join(f"{each:.3g}" for each in arguments)
                return [f"{name} (its formula has no value for `{formula.__name__}` of {given})"]
            if not feature.low <= value <= feature.high:
                fault = _outside(name, value, "plausible", feature.low, feature.high)
                hint = f"; check the units of {', '.join(signals_behind([name]))}"
                return [f"{name} ({fault}{hint * (name in FEATURES)})"]
        return []

    def _input_faults(self, index: int, detector: Detector) -> list[str]:
        """For a detector that has no score, though its signals and features are all good."""
        model, values = detector.model, self._state.values
        inputs = {name: values[self._assembly.slots[name]] for name in model.input_names}
        if missing := [name for name, value in inputs.items() if not isfinite(value)]:
            return [f"{name} (too few samples)" for name in missing]
        if self._state.detectors[index].evaluations < model.window:
            return [f"its window of {model.window} frames is not full yet"]
        return [f"{name} (not positive)" for name, value in inputs.items() if value <= 0] or [
            "its output overflows"
        ]

    def _blindness(self) -> str:
        summary, reasons = self._state.health[0], []
        for index, detector in enumerate(self._setup.detectors):
            blind = isnan(self._scores[index])
            if detector.advisory or not (blind or summary.doubted >> index & 1):
                continue
            faults = self._signal_faults(1 << index)
            if not (faults or summary.awaits_plasma):
                faults = self._feature_faults(1 << index) or self._input_faults(index, detector)
            if faults:
                trouble = "cannot evaluate" if blind else "is in doubt"
                reasons.append(f"{detector.name} {trouble}: {', '.join(faults)}")
        return "; ".join(reasons)

    def _arming_fault(self) -> str:
        arming, memory = self._setup.machine.arming, self._state.arming[0]
        if faults := self._signal_faults(FOR_ARMING) or self._feature_faults(FOR_ARMING):
            return ", ".join(faults)
        if not isnan(memory.tiny_energy_since):
            return "wmhd stays far below arming.min_energy; is it in J?"
        return (
            f"{arming.signals[0]} {'stays' if isnan(memory.lost_since) else 'has vanished'} below "
            f"arming.min_current, {arming.min_current:g} A, though other signals show a plasma"
        )

    def _in_words(self, code: int) -> str:
        state, period = self._state, self._setup.machine.period
        if code not in (messages.BLIND, messages.CANNOT_ARM):
            return reason_in_words(state.verdict[0], period)
        if state.health[0].hung:
            return "no number in the frames is changing, so their source may have hung"
        if code == messages.BLIND:
            return self._blindness()
        return f"the arming is blind: {self._arming_fault()}"

    def reason(self, code: int) -> str:
        """The verdict's reason. Its numbers are those of the frame in which the cause began."""
        causes = [cause.tolist() for cause in self._causes]
        key = code, causes, np.isnan(self._scores).tolist()
        if key != self._worded[0]:
            self._worded = key, self._in_words(code)
        return self._worded[1]

    def detail(self) -> Detail:
        values, names = self._state.values.tolist(), self._assembly.check_names
        ages = self._state.cadence["clock"] - self._state.channels["time"][self._channels]
        bad = [(index, code) for index, code in enumerate(self._statuses.tolist()) if code != GOOD]
        statuses = dict.fromkeys(self._assembly.signals, STATUSES[GOOD])
        statuses |= {names[index]: STATUSES[code] for index, code in bad}
        # Wording takes long, so a fault keeps the numbers with which it began, as a reason does.
        if (key := (bad, self._state.totals["shots"].tolist())) != self._faults[0]:
            self._faults = key, {names[index]: self._fault(index, code) for index, code in bad}
        return {
            "features": {name: values[slot] for name, slot in self._assembly.slots.items()},
            "ages": dict(zip(names, ages.tolist(), strict=True)),
            "statuses": statuses,
            "faults": dict(self._faults[1]),
        }
