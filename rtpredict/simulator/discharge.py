"""Steps a batch of shots through time, on a power balance.

A shot's drive pushes it towards one limit. Whichever limit it crosses first starts an instability,
which grows until the plasma disrupts. Times are in units of `Reference.time_unit`, unless
they are marked as seconds.
"""

import numpy as np

from rtpredict.simulator.plasma import (
    BETA_LIMIT,
    Plasma,
    Value,
    boundary_score,
    cooling_rate,
    l_mode_confinement,
    normalised_beta,
    ohmic_power,
    temperature,
)
from rtpredict.simulator.programme import CAUSES, DENSITY, Programme
from rtpredict.simulator.reference import Reference

RAMP_TIME = 3.0
ARMING_TIME = 4.5
QUENCH_TIME = 0.4
LONGEST_SHOT = 25.0
RADIATOR_LIFE = 0.8  # The part of a density limit's precursor before the radiator moves inwards.

# Each of these arrays has a value for each of `CAUSES`.
# The logarithm by which a unit of drive raises the fuelling, impurities, error field or heating.
_DRIVE = np.array([0.3, 1.5, 0.95, 1.1])
# The rest are the effects of a fully grown instability.
_LOCKED_MODE = np.array([0.55, 0.45, 0.9, 0.7])  # As a share of the signal's full scale.
_PEAKING = np.array([0.5, 0.45, 0.25, 0.15])  # Added to the internal inductance.
_LOST_CONFINEMENT = np.array([0.3, 0.2, 0.55, 0.55])
_RADIATOR = np.array([0.5, 0.0, 0.1, 0.1])  # Radiated, as a share of the heating power.
_EDGE_COOLING = np.array([0.55, 0.0, 0.0, 0.0])


class Discharge:
    """The true state of a batch of shots. Each array has one value for each shot."""

    def __init__(self, reference: Reference, programme: Programme) -> None:
        self._reference, self._programme = reference, programme
        flat_top, kinds = programme.flat_top, np.array(programme.kinds)
        count = len(kinds)
        self._shape = {name: flat_top[name] for name in ("a_minor", "r_major", "kappa", "bt")}
        self._temperature = temperature(flat_top)
        self._heating = np.maximum(flat_top["p_input"] - ohmic_power(flat_top), 0.0)
        self._near_limit = programme.nearest_limit == np.arange(len(CAUSES))[:, None]
        self._driven = kinds != "stable"
        self._retreat = np.where(kinds == "near-miss", programme.draws.retreat, np.inf)
        self._drive = np.zeros(count)  # How hard each shot is pushed towards its limit.
        self._density = 0.1 * flat_top["n_e"]
        self._energy = 0.02 * flat_top["wmhd"]
        self.cause = np.zeros(count, dtype=int)
        self.crossing = np.full(count, np.inf)  # When a limit was crossed.
        self.retreated = np.zeros(count, dtype=bool)
        self._crossed_in_ramp = np.zeros(count, dtype=bool)
        self.max_density = np.inf  # m⁻³. A controller lowers this to hold the fuelling back.

    @property
    def disruption(self) -> Value:
        """When the current quench starts. Infinite if no limit has been crossed."""
        return self.crossing + self._programme.draws.precursor

    @property
    def end(self) -> Value:
        ramped_down = self._programme.draws.ramp_down + RAMP_TIME
        return np.where(np.isfinite(self.crossing), self.disruption + QUENCH_TIME, ramped_down)

    def on_flat_top(self, time: Value) -> Value:
        ramping_down = (time >= self._programme.draws.ramp_down) & np.isinf(self.crossing)
        return (time >= ARMING_TIME) & ~ramping_down

    def step(self, time: float, interval: float) -> Plasma:
        """The true signals at `time`, after which the state moves on by `interval`."""
        draws, flat_top = self._programme.draws, self._programme.flat_top
        cause, intact = self.cause, np.isinf(self.crossing)
        ramp = np.minimum(time, np.where(intact, draws.ramp_down + RAMP_TIME - time, np.inf))
        ramp = np.clip(0.1 + 0.9 * ramp / RAMP_TIME, 0.1, 1.0)
        # In the ramp-down, the gas is cut back, and energy and particles are lost ever sooner.
        # Without that they would lag behind the current, and the plasma would cross its limits.
        ramp_down = ramp if time > RAMP_TIME else 1.0
        growth = np.clip((time - self.crossing) / draws.precursor, 0.0, 1.0)
        quench = np.clip((time - self.disruption) / QUENCH_TIME, 0.0, 1.0)
        fuelling, impurities, error_field, heating = np.exp(
            self._near_limit * _DRIVE[:, None] * self._drive
        )
        phase = 2 * np.pi * time / draws.wander_period + draws.wander_phase

        current = ramp * (1 - 0.97 * quench)
        plasma = Plasma(self._shape, n_e=self._density, wmhd=self._energy)
        plasma["ip"] = flat_top["ip"] * current
        plasma["ip_reference"] = flat_top["ip"] * ramp
        plasma["q95"] = flat_top["q95"] / current
        plasma["li"] = draws.li + _PEAKING[cause] * growth + 0.05 * self._drive
        plasma["beta_n"] = normalised_beta(plasma)
        # A cold plasma sheds current instead of drawing ever more from the transformer.
        ohmic = np.minimum(ohmic_power(plasma), flat_top["p_input"] * ramp)
        heating *= ramp
        plasma["p_input"] = ohmic + self._heating * heating
        density = self._density / flat_top["n_e"]
        relative_temperature = temperature(plasma) / self._temperature
        lines = flat_top["p_rad"] * density * impurities * ramp * cooling_rate(relative_temperature)
        radiator = _RADIATOR[cause] * growth * plasma["p_input"]
        plasma["p_rad"] = lines + radiator * np.minimum(3 * relative_temperature, 1.0)
        plasma["n_edge"] = flat_top["n_edge"] * density
        # Impurities radiate from the core, which cools while the edge stays warm.
        edge = relative_temperature ** (1 / impurities) * (
            1 - _EDGE_COOLING[cause] * np.sqrt(growth)
        )
        plasma["t_edge"] = flat_top["t_edge"] * edge * (1 - 0.8 * quench)
        # An error field penetrates more easily at low density, and is amplified before it does.
        locking = draws.locking_margin * error_field * ramp / np.sqrt(density)
        # An island widens at a steady rate, and its field goes as the square of its width.
        plasma["locked_mode"] = 0.1 * np.minimum(locking, 1) ** 2 + _LOCKED_MODE[cause] * growth**2

        margins = np.array(
            [
                boundary_score(self._reference.boundary, plasma),
                plasma["radiated_fraction"],
                locking,
                plasma["beta_n"] / BETA_LIMIT,
            ]
        )
        self._check_limits(time, interval, margins)

        confinement = self._programme.confinement_factor * l_mode_confinement(plasma)
        confinement *= (1 + 0.04 * np.sin(phase)) * (1 - _LOST_CONFINEMENT[cause] * growth)
        confinement *= ramp_down**1.2
        confinement *= np.where(quench > 0, 0.03, 1.0)
        # dW/dt = P_input − P_rad − W/τ, with the losses implicit so that W stays positive.
        seconds = interval * self._reference.time_unit
        loss_rate = 1 / confinement + plasma["p_rad"] / self._energy
        self._energy = (self._energy + seconds * plasma["p_input"]) / (1 + seconds * loss_rate)
        target = flat_top["n_e"] * current * fuelling * (1 + 0.02 * np.sin(1.7 * phase))
        target = np.minimum(target * ramp_down**1.5, self.max_density)
        self._density = self._density + interval * (target - self._density) / ramp_down
        return plasma

    def _check_limits(self, time: float, interval: float, margins: Value) -> None:
        draws = self._programme.draws
        flat = self.on_flat_top(time)
        beyond = np.isinf(self.crossing) & (margins.max(axis=0) > 1)
        crossed = beyond & flat
        self._crossed_in_ramp |= beyond & ~flat & (time >= RAMP_TIME) & (time < self.end)
        self.cause = np.where(crossed, margins.argmax(axis=0), self.cause)
        self.crossing[crossed] = time
        driving = self._driven & flat & (time >= draws.onset)
        self.retreated |= driving & (margins.max(axis=0) > self._retreat)
        self._drive = np.where(
            driving & ~self.retreated,
            self._drive + interval / draws.rise_time * (time < self.disruption),
            self._drive * (1 - 2 * interval),
        )

    def outcome(self, index: int) -> str | None:
        """Which of `KINDS` a shot turned out to be.

        It is none of them if it crossed a limit while it was settling or ramping down.
        """
        if self._crossed_in_ramp[index]:
            return None
        if np.isfinite(self.crossing[index]):
            return CAUSES[int(self.cause[index])]
        return "near-miss" if self.retreated[index] else "stable"

    def radiator(self, index: int) -> tuple[float, float] | None:
        """When a density limit's radiator formed, and when it became unstable."""
        if self.outcome(index) != CAUSES[DENSITY]:
            return None
        start = float(self.crossing[index])
        return start, start + RADIATOR_LIFE * float(self._programme.draws.precursor[index])
