"""What a fitted model knows of the frames that it was fitted to."""

from typing import Literal

from rtpredict.spec.documents import Number, Positive, Range, Spec
from rtpredict.spec.machine import Age, Arming, Geometry, Machine, Period
from rtpredict.spec.quantities import Quantity
from rtpredict.spec.signals import Signal

RATE_TOLERANCE = 1.5  # Sample intervals that differ by less than this factor count as the same.
LEAST_SHARE = 0.05  # Of the calm value. A percentage that is sent as a fraction stays under it.


class FittedSignal(Spec):
    """One signal in the armed frames of the training shots."""

    usual: Range  # A sample outside this is implausible.
    interval: Age  # s between samples.
    calm: Number  # The median, far from any disruption.
    steady: bool = False  # It often stopped changing, so it is never frozen.
    never_zero: bool = False  # Its range takes in zero, but it never was exactly that.


class Conditions(Spec):
    """With these, nothing but its own file decides what a model computes on its own machine."""

    machine: str  # The name of the profile.
    period: Period
    arming: Arming | Literal["frames"]  # The profile's rule, unless the frames said `armed`.
    # As the profile stated them, where the model's inputs depend on them.
    typical_tau_e: Positive | None = None
    locked_mode_full_scale: Positive | None = None
    constants: dict[Geometry, Positive] = {}
    max_age: dict[Quantity, Age] = {}
    plausible: dict[Quantity, Range] = {}
    signals: dict[Quantity, FittedSignal] = {}

    def amend(self, machine: Machine) -> Machine:
        """The profile of the model's own machine, as the model sees it.

        The sample intervals are facts about the frames of today, so the profile's win.
        """
        slow = {
            name: fitted.interval
            for name, fitted in self.signals.items()
            if fitted.interval > RATE_TOLERANCE * self.period
        }
        typical = {"tau_e": self.typical_tau_e} if self.typical_tau_e else {}
        return machine.model_copy(
            update={
                "typical": machine.typical | typical,
                "locked_mode_full_scale": self.locked_mode_full_scale
                or machine.locked_mode_full_scale,
                "constants": machine.constants | self.constants,
                "sample_interval": slow | machine.sample_interval,
                "max_age": self.max_age,
                "plausible": self.plausible,
            }
        )

    def signal(self, amended: Machine, name: str) -> Signal:
        known, fitted = amended.signal(name), self.signals.get(name)
        if fitted is None:
            return known
        return known._replace(
            usual=fitted.usual,
            steady=known.steady or fitted.steady,
            never_zero=fitted.never_zero,
            least_size=LEAST_SHARE * abs(fitted.calm) if fitted.never_zero else 0.0,
        )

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
            f"{field}.{name}"
            for field in ("max_age", "plausible", "constants")
            for name, value in getattr(machine, field).items()
            if name in self.signals and getattr(self.amend(machine), field).get(name) != value
        ]
        if kept and machine.name == self.machine:
            found.append(f"keeps its own {', '.join(kept)}; train it again to take the profile's")
        return found
