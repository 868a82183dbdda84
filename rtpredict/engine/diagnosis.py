"""Reads an engine's state back as names and words: why it is blind, and what drives a score."""

from math import isfinite, isnan, nan

from rtpredict.engine.assemble import Assembly
from rtpredict.engine.channels import MIN_SAMPLES
from rtpredict.engine.detectors import MODULES
from rtpredict.engine.detectors.graph import Arrays
from rtpredict.engine.state import State
from rtpredict.engine.two_step import MAX_SEPARATION
from rtpredict.spec import messages
from rtpredict.spec.messages import Detail
from rtpredict.spec.quantities import signals_behind
from rtpredict.spec.setup import Setup


class Diagnosis:
    def __init__(self, setup: Setup, assembly: Assembly, state: State) -> None:
        self._setup, self._state, self._slots = setup, state, assembly.slots
        self._signals = {name: setup.machine.signal(name) for name in assembly.channels}
        self._held = state.channels[: len(self._signals)][["count", "time", "rejected"]]
        self._needs = [signals_behind(each.model.input_names) for each in setup.detectors]
        program = assembly.program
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

    def _values(self) -> dict[str, float]:
        values = self._state.values.tolist()
        return {name: values[slot] for name, slot in self._slots.items()}

    def _scores(self) -> list[float]:
        scores: list[float] = self._state.detectors["score"].tolist()
        return scores

    def _faults(self, values: dict[str, float]) -> dict[str, str]:
        faults = {}
        for (name, known), (count, time, rejected) in zip(
            self._signals.items(), self._held.tolist(), strict=True
        ):
            if not isnan(values[name]):
                continue
            if not isnan(rejected):
                faults[name] = (
                    f"implausible: {rejected:.3g} is outside {known.low:g} to "
                    + f"{known.high:g} {known.unit}".removesuffix(" 1").rstrip()
                )
            elif isnan(time):
                faults[name] = "missing"
            elif count == 0:
                faults[name] = f"stale: no sample for over {known.max_age * 1e3:.0f} ms"
            else:
                faults[name] = f"{count} of {MIN_SAMPLES} samples so far"
        return faults

    def reason(self, code: int) -> str:
        """The verdict's reason in words."""
        if code == messages.WRONG_RATE:
            return (
                f"frames are over {MAX_SEPARATION} periods apart, too far for the two-step rule; "
                f"the profile's period is {self._setup.machine.period:g} s"
            )
        if code != messages.BLIND:
            return str(messages.REASONS[code])
        values = self._values()
        faults = self._faults(values)
        reasons = []
        for detector, needs, score in zip(
            self._setup.detectors, self._needs, self._scores(), strict=True
        ):
            if detector.advisory or not isnan(score):
                continue
            sharing: dict[str, list[str]] = {}
            for name in needs:
                if name in faults:
                    sharing.setdefault(faults[name], []).append(name)
            inputs = detector.model.input_names
            causes = (
                [f"{', '.join(names)} ({fault})" for fault, names in sharing.items()]
                or [f"{name} (too few samples)" for name in inputs if not isfinite(values[name])]
                or [f"{name} (not positive)" for name in inputs if values[name] <= 0]
                or ["its output overflows"]
            )
            reasons.append(f"{detector.name} cannot evaluate: {', '.join(causes)}")
        return "; ".join(reasons)

    def detail(self) -> Detail:
        values, contributions = self._values(), {}
        for detector, operators, score in zip(
            self._setup.detectors, self._operators, self._scores(), strict=True
        ):
            inputs = detector.model.input_names
            explain = getattr(MODULES[detector.model.kind], "contributions", None)
            contributions[detector.name] = (
                dict(zip(inputs, explain(detector, operators).tolist(), strict=True))
                if explain and not isnan(score)
                else dict.fromkeys(inputs, nan)
            )
        ages = (self._state.sequence["time"] - self._held["time"]).tolist()
        return {
            "features": values,
            "ages": dict(zip(self._signals, ages, strict=True)),
            "faults": self._faults(values),
            "contributions": contributions,
        }
