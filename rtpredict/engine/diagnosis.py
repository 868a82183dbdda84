"""Reads an engine's arrays back as names and words: why it is blind, and what drives a score."""

from collections.abc import Callable, Iterable
from math import isfinite, isnan, nan
from typing import Any

import numpy as np

from rtpredict.engine.channels import MIN_SAMPLES
from rtpredict.engine.layout import MAX_SEPARATION, Core
from rtpredict.spec.messages import Detail
from rtpredict.spec.quantities import PARAMETERS, is_signal, signals_behind
from rtpredict.spec.setup import Setup


class Diagnosis:
    def __init__(self, setup: Setup, core: Core, slots: list[str]) -> None:
        self._core = core
        self._slots = slots
        self._too_sparse = (
            f"frames are over {MAX_SEPARATION} periods apart, too far for the two-step rule; the "
            f"profile's period is {setup.machine.period:g} s"
        )
        self._signals = {name: setup.machine.signal(name) for name in slots if is_signal(name)}
        self._samples = core.channels[: len(self._signals)][["count", "time", "rejected"]]
        self._inputs = {each.name: each.model.input_names for each in setup.detectors}
        self._needs = {name: signals_behind(inputs) for name, inputs in self._inputs.items()}
        self._first_units = core.detectors["first_unit"].tolist()
        self._shares = np.zeros_like(core.units)

    def _values(self) -> dict[str, float]:
        return dict(zip(self._slots, self._core.values.tolist(), strict=True))

    def _faults(self, values: dict[str, float]) -> dict[str, str]:
        faults = {}
        for (name, known), (count, time, rejected) in zip(
            self._signals.items(), self._samples.tolist(), strict=True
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

    def reason(self, blind: Iterable[str]) -> str:
        """Why the state is `invalid`, given the detectors that cannot evaluate."""
        values = self._values()
        faults = self._faults(values)
        reasons = []
        for detector in blind:
            sharing: dict[str, list[str]] = {}
            for name in self._needs[detector]:
                if name in faults:
                    sharing.setdefault(faults[name], []).append(name)
            inputs = self._inputs[detector]
            causes = (
                [f"{', '.join(names)} ({fault})" for fault, names in sharing.items()]
                or [f"{name} (too few samples)" for name in inputs if not isfinite(values[name])]
                or [f"{name} (not positive)" for name in inputs if values[name] <= 0]
                or ["its output overflows"]
            )
            reasons.append(f"{detector} cannot evaluate: {', '.join(causes)}")
        return "; ".join(reasons) or self._too_sparse

    def detail(self, time: float, scores: list[float], attribute: Callable[..., Any]) -> Detail:
        values = self._values()
        faults = self._faults(values)
        for name in PARAMETERS:
            del values[name]
        attribute(self._core, self._shares)
        shares = self._shares.tolist()
        ages = (time - self._samples["time"]).tolist()
        return {
            "features": values,
            "ages": dict(zip(self._signals, ages, strict=True)),
            "faults": faults,
            "contributions": {
                name: dict.fromkeys(inputs, nan)
                if isnan(score)
                else dict(zip(inputs, shares[first : first + len(inputs)], strict=True))
                for (name, inputs), first, score in zip(
                    self._inputs.items(), self._first_units, scores, strict=True
                )
            },
        }
