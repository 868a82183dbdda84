"""The channels, checks, filters and features of a program.

Each model has its own view of the signals, since a fitted one brings its own limits and constants.
Whatever two views have in common is made once.
"""

import math
from collections.abc import Hashable
from typing import Any

from rtpredict.engine.program import FOR_ARMING, MAX_ARGUMENTS, TIME_SLACK
from rtpredict.engine.signals.features import FORMULA_NAMES
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.formulas import Operation, Term, parsed
from rtpredict.spec.limits import HUGE, LATE_INTERVALS, MAX_FILLS, Limits, guard_of
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Model
from rtpredict.spec.quantities import PARAMETERS, trend
from rtpredict.spec.signals import signal

Fields = dict[str, Any]


def _holding(name: str, limits: Limits, period: float) -> Fields:
    """The fields of a channel that say which numbers are samples, and how they are held."""
    (low, high), side, known = limits.plausible, limits.dangerous_side, signal(name)
    # A signal that comes in every frame and never stands still has no repeats to be told from
    # samples. Leaving its interval out lets a fitted model share the profile's channel.
    interval = limits.sample_interval or 0.0
    is_plain = interval <= period and limits.standstill < (LATE_INTERVALS + 0.5) * period
    return {
        "signless": known.signless,
        "shot_sign": known.shot_sign and low > 0,
        "dips": limits.bridge_dips,
        "saturates_low": side != "high",
        "saturates_high": side != "low",
        "low": low,
        "high": high,
        # A quantity that is positive can fall as far as zero.
        "floor": low if side not in ("low", "both") else 0.0 if low > 0 else -HUGE,
        "ceiling": high if side not in ("high", "both") else HUGE,
        "fills": [*limits.fills, *[math.nan] * (MAX_FILLS - len(limits.fills))],
        "highest_fill": max(limits.fills, default=math.nan),
        "interval": 0.0 if is_plain else interval,
        "max_age": limits.max_age + TIME_SLACK * period,
    }


def _trusting(limits: Limits, channel: Fields, period: float) -> Fields:
    """The fields of a check. A signal that has run past its range is clipped, and is not usual."""
    low, high = channel["low"], channel["high"]
    low = math.nextafter(low, high) if channel["floor"] < low else low
    high = math.nextafter(high, low) if channel["ceiling"] > high else high
    return {
        "usual_low": max(low, limits.usual[0]),
        "usual_high": min(high, limits.usual[1]),
        "interval": max(limits.sample_interval, period) if limits.sample_interval else 0.0,
        "starting_size": limits.starting_size,
        "standstill": limits.standstill + TIME_SLACK * period,
        "first_standstill": limits.first_standstill + TIME_SLACK * period,
        "expires": limits.expires,
        "rests_at_zero": limits.rests_at_zero,
    }


class Quantities:
    def __init__(self, machine: Machine, signals: list[str]) -> None:
        self._machine, self._signals = machine, signals
        self.values: list[float] = []  # Before any frame.
        # Each part has its quantity's `name` beside the fields of its record.
        self.channels: list[Fields] = []
        self.checks: list[Fields] = []
        self.filters: list[Fields] = []
        self.features: list[Fields] = []
        self._made: dict[Hashable, Fields] = {}

    def _part(self, parts: list[Fields], width: int = 1, **fields: Any) -> Fields:
        key = repr(fields)  # As text, since NaN is not equal to itself.
        if key not in self._made:
            self._made[key] = fields | {"slot": len(self.values), "users": 0}
            self.values += [fields.get("value", math.nan)] * width
            parts.append(self._made[key])
        return self._made[key]

    def _limits(self, name: str, model: Model | None) -> Limits:
        return model.limits(self._machine, name) if model else self._machine.limits(name)

    def _profile(self, model: Model | None) -> Machine:
        return model.profile(self._machine) if model else self._machine

    def _is_computed(self, name: str, model: Model | None) -> bool:
        return name in FEATURES or name in self._profile(model).derived

    def _channel(self, name: str, source: int, model: Model | None) -> Fields:
        machine = self._profile(model)
        constants: dict[Any, float] = machine.constants
        return self._part(
            self.channels,
            name=name,
            source=source,
            of_feature=self._is_computed(name, model),
            constant=constants.get(name, math.nan),
            **_holding(name, self._limits(name, model), machine.period),
        )

    def channel(self, name: str, model: Model | None, users: int) -> Fields:
        """The channel of a signal or a feature. If it has `users`, a signal is checked for them."""
        if self._is_computed(name, model):
            return self._channel(name, self.slot(name, model, users), model)
        channel = self._channel(name, self._signals.index(name), model)
        if users:
            limits = self._limits(name, model)
            limits = limits.for_arming() if users == FOR_ARMING else limits
            self._check(channel, limits)["users"] |= users
            channel["users"] |= users
            if guard := guard_of(name, limits):
                self._feature(guard, model, 0, False)["users"] |= users
        return channel

    def _check(self, channel: Fields, limits: Limits) -> Fields:
        fields = _trusting(limits, channel, self._machine.period)
        return self._part(self.checks, 0, name=channel["name"], reads=channel["slot"], **fields)

    def profile_channel(self, name: str) -> Fields:
        """A signal as the profile has it, so that no model can change the arming."""
        channel = self.channel(name, None, 0)
        channel |= {"standard": True, "votes": signal(name).needs_plasma}
        return channel

    def _constant(self, value: float | None) -> int:
        return int(self._part([], value=math.nan if value is None else value)["slot"])

    def _feature(self, name: str, model: Model | None, users: int, confirmed: bool) -> Fields:
        def slot(term: Term) -> int:
            if isinstance(term, Operation):
                return int(made(term, -math.inf, math.inf)["slot"])
            if isinstance(term, str):
                return self.slot(term, model, users, confirmed)
            return self._constant(term)

        def made(term: Operation, low: float, high: float) -> Fields:
            arguments = [*map(slot, term.operands), *[0] * (MAX_ARGUMENTS - len(term.operands))]
            formula = FORMULA_NAMES.index(term.name)
            fields = {"formula": formula, "arguments": arguments, "low": low, "high": high}
            feature = self._part(self.features, width=2, name=name, **fields)
            feature["users"] |= users
            return feature

        if name in FEATURES:
            whole: Term = Operation(name, FEATURES[name].arguments)
        else:
            whole = parsed(self._profile(model).derived[name])
        if not isinstance(whole, Operation):  # It is only another name.
            whole = Operation("multiply", (1.0, whole))
        key = name, id(model), users, confirmed  # Formulas that share parts would be walked again.
        if key not in self._made:
            self._made[key] = made(whole, *self._limits(name, model).plausible)
        return self._made[key]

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
            return self._constant(self._profile(model).parameters()[name])
        if of := trend(name):
            channel = self.channel(of.source, model, users)
            return self._filter(channel, gives_slope=True, rate=1 / of.memory, confirmed=confirmed)
        if self._is_computed(name, model):
            return int(self._feature(name, model, users, confirmed)["slot"])
        known = signal(name)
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

    def complete(self, advisers: int) -> None:
        """Give each signal a status that no adviser changes, and put the parts in their order.

        The parts of signals run before the features, and the parts of features after them.
        """
        for check in self.checks:
            check["shown"] = bool(check["users"] & ~advisers)
        for name in dict.fromkeys(each["name"] for each in self.channels if not each["of_feature"]):
            shown = [each for each in self.checks if each["name"] == name and each["shown"]]
            if not shown:
                channel = self._channel(name, self._signals.index(name), None)
                shown = [self._check(channel, self._machine.limits(name))]
            shown[0] |= {"shown": True, "first": True}
        self.channels.sort(key=lambda channel: channel["of_feature"])
        places = {channel["slot"]: index for index, channel in enumerate(self.channels)}
        for index, channel in enumerate(self.channels):
            shown_users = channel["users"] & ~advisers
            channel |= {"index": index, "shown": bool(channel.get("standard") or shown_users)}
        for part in (*self.checks, *self.filters):
            part["channel"] = places[part["reads"]]
        self.filters.sort(key=lambda design: design["channel"])
        features = {feature["slot"]: feature for feature in self.features}
        for index, design in enumerate(self.filters):
            if (channel := self.channels[design["channel"]])["of_feature"]:
                features[channel["source"]].setdefault("first_filter", index)
                features[channel["source"]]["end_filter"] = index + 1
