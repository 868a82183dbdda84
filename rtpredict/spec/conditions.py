"""What a fitted model knows of the frames that it was fitted to."""

from typing import Any, Literal

from rtpredict.spec.documents import Positive, Range, Spec
from rtpredict.spec.formulas import parsed
from rtpredict.spec.limits import RATE_TOLERANCE, Age, Learnt, Off
from rtpredict.spec.machine import Arming, Geometry, Machine, Period
from rtpredict.spec.quantities import Derived, Quantity


class Conditions(Spec):
    """With these, calibrating its own machine again does not change what a model computes."""

    machine: str  # The name of the profile.
    period: Period
    arming: Arming | Literal["frames"]  # The profile's rule, unless the frames said `armed`.
    # As the profile stated them, where the model's inputs depend on them.
    typical_tau_e: Positive | None = None
    locked_mode_full_scale: Positive | None = None
    constants: dict[Geometry, Positive] = {}
    max_age: dict[Quantity, Age] = {}
    plausible: dict[Quantity, Range | Off] = {}
    derived: Derived = {}  # These hold on any machine.
    signals: dict[Quantity, Learnt] = {}

    def amend(self, machine: Machine) -> Machine:
        """The profile of the model's own machine, with the constants that it was fitted with."""
        typical = {"tau_e": self.typical_tau_e} if self.typical_tau_e else {}
        return machine.model_copy(
            update={
                "typical": machine.typical | typical,
                "locked_mode_full_scale": self.locked_mode_full_scale
                or machine.locked_mode_full_scale,
                "constants": machine.constants | self.constants,
            }
        )

    def limits(self, name: str) -> dict[str, Any]:
        """Those of a signal or a feature that the model brings."""
        found = self.signals[name].limits() if name in self.signals else {}
        for limit, values in (("max_age", self.max_age), ("plausible", self.plausible)):
            if name in values:
                found[limit] = values[name]
        return found

    def cautions(self, machine: Machine) -> list[str]:
        """How the frames of this profile differ. Each sentence goes on from the model's name."""
        found = []
        if self.arming == "frames":
            found.append(
                "was fitted to shots that an archive's column armed. Frames that do not say "
                f"`armed` are armed {machine.arming}, and its scores may not hold for those"
            )
        elif self.arming != machine.arming:
            found.append(f"was fitted to shots armed {self.arming}, and is armed {machine.arming}")
        for name, fitted in self.signals.items():
            stated = machine.sample_interval.get(name, fitted.interval)
            if not 1 / RATE_TOLERANCE < stated / fitted.interval < RATE_TOLERANCE:
                found.append(
                    f"was fitted to {name} every {fitted.interval * 1e3:g} ms, and the profile has "
                    f"it every {stated * 1e3:g} ms"
                )
        kept = [
            f"constants.{name}"
            for name, value in machine.constants.items()
            if self.constants.get(name, value) != value
        ]
        for name, formula in self.derived.items():
            if parsed(machine.derived.get(name, formula)) != parsed(formula):
                found.append(f"keeps its own {name} = {formula}, and not the profile's")
        if kept and machine.name == self.machine:
            found.append(f"keeps its own {', '.join(kept)}; train it again to take the profile's")
        return found
