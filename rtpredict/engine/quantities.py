"""The channels, filters and features of a program.

Each model has its own view of the signals, since a fitted one brings its own limits and constants.
Whatever two views have in common is made once.
"""

import math
from collections.abc import Hashable
from typing import Any

from rtpredict.engine.program import FOR_ARMING, MAX_ARGUMENTS, TIME_SLACK
from rtpredict.engine.signals.features import FORMULAS
from rtpredict.engine.signals.samples import DIP, HUGE, MAX_JUMP, SLIP
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Model
from rtpredict.spec.quantities import PARAMETERS, trend
from rtpredict.spec.signals import FURTHER_SIGNAL, Signal

Fields = dict[str, Any]

FITTED_SLIP = 1 / 50  # It shows a percentage that has become a fraction.
SLOWEST_RATE = 1.75  # Times the interval that the profile states, or else that of the fit.
SATURATION = 5.0  # Times the top of its usual range, to which a signal may jump towards danger.


def _limits(name: str, known: Signal, period: float) -> Fields:
    """The fields of a channel that say which numbers are samples."""
    known = known._replace(low=max(known.low, -HUGE), high=min(known.high, HUGE))
    usual_low, usual_high = max(known.low, known.usual[0]), min(known.high, known.usual[1])
    fitted = known.usual != FURTHER_SIGNAL.usual
    slip = 0.0
    if usual_low > 0 and known.danger != "low":
        slip = FITTED_SLIP if fitted and not known.dips else SLIP
    varies = name not in ("a_minor", "r_major") if fitted else known.needs_plasma or name == "ip"
    copied = ("signless", "shot_sign", "dips", "steady", "never_zero", "needs_plasma", "least_size")
    return {field: getattr(known, field) for field in (*copied, "low", "high", "interval")} | {
        "usual_low": usual_low,
        "usual_high": usual_high,
        "floor": min(known.low, 0.0) if known.danger == "low" else known.low,
        "ceiling": math.inf if known.danger == "high" else known.high,
        "max_fall": SLIP if known.danger == "low" else 1 / MAX_JUMP,
        "always_reaches": SATURATION * usual_high if fitted and known.danger == "high" else 0.0,
        "slip": slip,
        "ordinary_fall": DIP if known.dips else 1 / MAX_JUMP,
        "least_per_current": known.least_by_current[0],
        "least_per_current_squared": known.least_by_current[1],
        "fitted": fitted,
        "must_change": varies and not known.steady,
        "max_interval": SLOWEST_RATE * max(known.interval, period) if fitted else math.inf,
        "danger": -1.0 if known.danger == "low" else 1.0,
    }


class Quantities:
    def __init__(self, machine: Machine, signals: list[str]) -> None:
        self._machine, self._signals = machine, signals
        self.values: list[float] = []  # Before any frame.
        # Each part has its quantity's `name` beside the fields of its record.
        self.channels: list[Fields] = []
        self.filters: list[Fields] = []
        self.features: list[Fields] = []
        self._made: dict[Hashable, Fields] = {}

    def _part(self, parts: list[Fields], width: int = 1, **fields: Any) -> Fields:
        key = repr(fields)  # As text, since NaN is not equal to itself.
        if key not in self._made:
            self._made[key] = fields | {"slot": len(self.values), "users": 0}
            self.values += [fields.get("value") or math.nan] * width
            parts.append(self._made[key])
        return self._made[key]

    def _known(self, name: str, model: Model | None) -> Signal:
        return model.signal(self._machine, name) if model else self._machine.signal(name)

    def _channel(self, name: str, source: int, known: Signal, machine: Machine) -> Fields:
        constants: dict[Any, float] = machine.constants
        return self._part(
            self.channels,
            name=name,
            source=source,
            constant=constants.get(name, math.nan),
            max_age=known.max_age + TIME_SLACK * machine.period,
            **_limits(name, known, machine.period),
        )

    def channel(self, name: str, model: Model | None, users: int) -> Fields:
        """The channel of a signal or a feature. With no model, any channel of it will do."""
        machine = model.profile(self._machine) if model else self._machine
        if name in FEATURES:
            known = FURTHER_SIGNAL._replace(max_age=machine.signal(name).max_age)
            return self._channel(name, self.slot(name, model, users), known, machine)
        made = [] if model else [channel for channel in self.channels if channel["name"] == name]
        source, known = self._signals.index(name), self._known(name, model)
        channel = made[0] if made else self._channel(name, source, known, machine)
        channel["users"] |= users
        return channel

    def arming_channel(self, name: str, needed: bool) -> Fields:
        """The arming sees a signal as the profile has it, so that no model can change it."""
        machine = self._machine
        channel = self._channel(name, self._signals.index(name), machine.signal(name), machine)
        channel["users"] |= FOR_ARMING * needed
        return channel

    def _filter(self, channel: Fields, **design: float) -> int:
        constant = channel["constant"] * (not design.get("gives_slope"))
        made = self._part(self.filters, 1, reads=channel["slot"], constant=constant, **design)
        return int(made["slot"])

    def slot(
        self, name: str, model: Model | None = None, users: int = 0, confirmed: bool = False
    ) -> int:
        """Where a quantity will be among the values. `users` are the bits of those that need it.

        If `confirmed`, it is the quantity as it was one sample ago, made of confirmed samples only.
        """
        if name in PARAMETERS:
            machine = model.profile(self._machine) if model else self._machine
            return int(self._part([], name=name, value=machine.parameters()[name])["slot"])
        if of := trend(name):
            channel = self.channel(of.source, model, users)
            return self._filter(channel, gives_slope=True, rate=1 / of.memory, confirmed=confirmed)
        known = self._known(name, model)
        if name in FEATURES:
            arguments = [
                self.slot(each, model, users, confirmed) for each in FEATURES[name].arguments
            ]
            feature = self._part(
                self.features,
                width=2,
                name=name,
                formula=FORMULAS.index(name),
                arguments=arguments + [0] * (MAX_ARGUMENTS - len(arguments)),
                low=known.low,
                high=known.high,
            )
            feature["users"] |= users
            return int(feature["slot"])
        channel = self.channel(name, model, users)
        if not known.cutoff:
            return self._filter(channel, confirmed=True) if confirmed else int(channel["slot"])
        # The bilinear transform of a first-order Butterworth filter has this pole, and its output
        # is the mean of a one-pole filter's level before and after each sample.
        period = self._machine.period
        warped = math.tan(math.pi * known.cutoff * period)
        pole = (1 - warped) / (1 + warped)
        return self._filter(
            channel, rate=-math.log(pole) / period, gain=(1 + pole) / 2, confirmed=confirmed
        )

    def put_in_order(self) -> None:
        """The parts of signals run before the features, and the parts of features after them."""
        self.channels.sort(key=lambda channel: channel["name"] in FEATURES)
        places = {channel["slot"]: index for index, channel in enumerate(self.channels)}
        names = [channel["name"] for channel in self.channels]
        for index, channel in enumerate(self.channels):
            channel |= {"index": index, "first": names.index(channel["name"]) == index}
        for design in self.filters:
            design["channel"] = places[design["reads"]]
        self.filters.sort(key=lambda design: names[design["channel"]] in FEATURES)
