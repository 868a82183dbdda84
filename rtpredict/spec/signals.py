"""The one table of signals, which serves the engine, the archive readers and the docs."""

from typing import Literal, NamedTuple


class Signal(NamedTuple):
    """A sample outside `low`…`high` is implausible.

    The ranges take in every tokamak, and leave out the zeros of a failed fit and the usual
    mistakes of unit: MA, MW, keV and 10²⁰ m⁻³.
    """

    unit: str
    meaning: str
    low: float
    high: float
    aliases: tuple[str, ...] = ()  # Names in archives. Of two in one file, the earlier wins.
    signless: bool = False  # The sign is a convention of the machine, and is dropped.
    max_age: float = 0.06  # s that the last sample is held: enough for a 20 Hz diagnostic.
    cutoff: float | None = None  # Hz, of a first-order Butterworth low-pass filter.
    danger: Literal["low", "high"] | None = None  # The end that a failing plasma can run past.
    needs_plasma: bool = False  # It has a plausible value only while there is a plasma.
    shot_sign: bool = False  # It may be negative all through a shot, but cannot change sign.
    dips: bool = False  # Its estimate can fall for a few samples while the plasma does not change.
    moves: bool = True  # A plasma keeps it changing, so by default it has a longest standstill.
    guard: str | None = None  # A feature whose range shows a slip of unit that its own does not.


SIGNALS: dict[str, Signal] = {
    "ip": Signal(
        "A", "Plasma current", 1e3, 3e7, signless=True, aliases=("plasma_current", "ipl", "ipla")
    ),
    "bt": Signal(
        "T",
        "Toroidal field",
        0.02,
        30,
        signless=True,
        aliases=("btor", "b0", "toroidal_b_field", "toroidal_field", "bvac_rmag"),
        moves=False,
    ),
    "a_minor": Signal("m", "Minor radius", 0.02, 5, aliases=("minor_radius", "amin"), moves=False),
    "r_major": Signal(
        "m",
        "Major radius",
        0.1,
        15,
        aliases=("geometric_axis_r", "major_radius", "rgeo", "r0"),
        moves=False,
    ),
    "kappa": Signal("1", "Elongation", 0.5, 4, aliases=("elongation",), moves=False),
    "q95": Signal(
        "1",
        "Safety factor at 95% of the flux",
        0.5,
        100,
        signless=True,
        danger="low",
        needs_plasma=True,
    ),
    "li": Signal(
        "1",
        "Internal inductance",
        0.1,
        10,
        aliases=("li_3", "internal_inductance", "li_3_mhd", "li_mhd"),
        danger="high",
        needs_plasma=True,
    ),
    "beta_n": Signal(
        "1",
        "Normalised beta, in % m T/MA",
        1e-3,
        20,
        aliases=("beta_tor_norm", "beta_tor_normal", "beta_normal", "beta_tor_norm_mhd"),
        danger="high",
        needs_plasma=True,
        shot_sign=True,
    ),
    "n_e": Signal(
        "m^-3",
        "Line-averaged electron density",
        1e17,
        5e21,
        aliases=("line_average_n_e", "ne_bar", "n_e_line_avg", "line_average_density", "density"),
        danger="high",
        needs_plasma=True,
    ),
    # An ohmic power from the loop voltage dips through zero, so this is held for longer.
    "p_input": Signal(
        "W",
        "Ohmic plus auxiliary heating power",
        1e3,
        2e9,
        max_age=0.1,
        aliases=("p_in", "p_heat", "p_tot"),
        dips=True,
        guard="p_input_per_ip",
    ),
    "p_rad": Signal(
        "W",
        "Radiated power",
        100,
        1e11,
        aliases=("power_radiated", "radiated_power"),
        danger="high",
        guard="p_rad_per_ip",
    ),
    "wmhd": Signal(
        "J",
        "Stored energy",
        100,
        2e9,
        aliases=("energy_mhd", "stored_energy", "plasma_energy"),
        needs_plasma=True,
        guard="wmhd_per_ip2",
    ),
    "locked_mode": Signal(
        "",
        "Locked-mode amplitude, in the machine's unit",
        0,
        1e30,
        signless=True,
        aliases=("n_equal_1_mode", "n_equal_1_normalized"),
        danger="high",
    ),
    "n_edge": Signal(
        "m^-3",
        "Electron density over ρ = 0.85 to 0.95",
        1e17,
        5e21,
        max_age=0.1,
        cutoff=8,
        aliases=("ne_edge", "edge_density"),
        danger="high",
        needs_plasma=True,
    ),
    "t_edge": Signal(
        "eV",
        "Electron temperature over ρ = 0.85 to 0.95",
        5,
        3e4,
        max_age=0.1,
        cutoff=6,
        aliases=("te_edge", "edge_temperature"),
        danger="low",
        needs_plasma=True,
    ),
}

FURTHER_SIGNAL = Signal("", "A further signal that a model names", -1e30, 1e30)

# The other names that have limits of their own. A feature's show a slip of unit in its signals.
_OTHERS = {
    "ip_reference": Signal("A", "Programmed current", 0, 3e7, signless=True, moves=False),
    "q_cyl": Signal("1", "Cylindrical safety factor", 0.05, 500),
    "greenwald_fraction": Signal("1", "Greenwald fraction", 1e-4, 30),
    "radiated_fraction": Signal("1", "Radiated fraction", 0, 50),
    # Even a large, hot plasma has a higher loop voltage.
    "p_input_per_ip": Signal("V", "Heating power over the current", 0.04, 1e30),
    "p_rad_per_ip": Signal("V", "Radiated power over the current", 0.01, 1e30),
    # A poloidal beta times a major radius of 4 mm gives this.
    "wmhd_per_ip2": Signal("H", "Stored energy over the square of the current", 2e-9, 1e30),
}


def signal(name: str) -> Signal:
    return SIGNALS.get(name) or _OTHERS.get(name, FURTHER_SIGNAL)
