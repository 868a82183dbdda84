"""The profile's rules for arming, which decide in each frame that does not say `armed`."""

from math import isnan, nan

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import ARMING_METHODS, FOR_ARMING, TIME_SLACK, Program
from rtpredict.engine.records import Record
from rtpredict.engine.signals import plasma
from rtpredict.engine.signals.samples import MIN_SAMPLES, is_fill
from rtpredict.engine.state import State
from rtpredict.spec.messages import UNSAID

CURRENT, WINDOW, REFERENCE, ENERGY = range(len(ARMING_METHODS))

LEVEL_CHANGE = 1.01  # A current that has not changed by this factor for a while has levelled off.
REFERENCE_CHANGE = 1.0001  # The same for a programmed current, which has no noise.
GLITCH_PERIODS = 10  # A current that is back within this many has only had a glitch.
VANISHED = 1 / 500  # Of its last level. No quench takes the current this low within one sample.
TINY_ENERGY = 0.02  # Of the minimum. A plasma that has its current holds more than this.
LOW_TIME = 0.5  # s for which a current may be too low to arm, while other signals show a plasma.


@kernel
def start(memory: Record) -> None:
    memory.said, memory.low_samples, memory.low_energies = False, 0, 0
    memory.level_current = memory.last_current = 0.0
    memory.level_since = memory.low_since = nan
    memory.tiny_energy_since = memory.lost_since = nan
    memory.lost_in_range = False


@kernel
def had_current(program: Program, state: State) -> bool:
    """Whether the current was enough to arm when the rule last saw it."""
    memory = state.arming[0]
    return bool(memory.low_samples == 0 and memory.level_current >= program.settings[0].min_current)


@kernel
def _reading(channel: Record, held: Record, time: float) -> float:
    """The size of this frame's new number, since zero is too low and not missing. NaN for none."""
    is_new = held.fresh or (held.rejected and held.sent_time == time)
    if is_new and abs(held.number) <= channel.high and not is_fill(channel, held.number):
        return float(abs(held.number))
    return nan


@kernel
def _is_lost(program: Program, state: State, reading: float, armed: bool, time: float) -> bool:
    """Whether a current has vanished, while other signals show that the plasma is still there.

    No measurement is exactly zero, so that is lost for a while anyway.
    """
    settings, memory = program.settings[0], state.arming[0]
    if settings.arming == REFERENCE:
        ip = state.channels[settings.current_channel]
        flows = ip.count >= MIN_SAMPLES and ip.confirmed >= settings.min_current
        return bool(reading == 0 and flows and had_current(program, state))
    if not (reading < VANISHED * memory.last_current and (armed or had_current(program, state))):
        return False
    seen, unseen = plasma.votes(program, state, time)
    hung = plasma.is_hung(program, state, time, True)
    return seen >= unseen or (reading == 0 and (hung or not time - memory.lost_since > LOW_TIME))


@kernel
def _by_current(settings: Record, memory: Record, held: Record, sample: float, time: float) -> int:
    low = sample < settings.min_current
    memory.low_samples = memory.low_samples + 1 if low else 0
    if not low:
        memory.low_since = nan
    elif isnan(memory.low_since):
        memory.low_since = time
    current = held.confirmed if held.count >= MIN_SAMPLES and memory.low_samples < 2 else 0.0
    memory.last_current = current
    if time - memory.low_since > GLITCH_PERIODS * settings.period:
        memory.level_current, memory.level_since = 0.0, time
    enough = not low and current >= settings.min_current
    # A measured current that sags does not disarm, because that is how many disruptions begin.
    change = REFERENCE_CHANGE if settings.arming == REFERENCE else LEVEL_CHANGE
    falls = settings.arming == REFERENCE and change * current < memory.level_current
    if falls or current > change * memory.level_current:
        memory.level_current, memory.level_since = current, time
    if falls or memory.low_samples >= 2:
        return 0
    if settings.arming == ENERGY:
        return 1 if enough else UNSAID
    level = time - memory.level_since + TIME_SLACK * settings.period >= settings.level_time
    return 1 if enough and level else UNSAID


@kernel
def _rule_says(program: Program, state: State, armed: bool, time: float) -> int:
    settings, memory = program.settings[0], state.arming[0]
    if settings.arming == WINDOW:
        moment = state.frame[0].time + TIME_SLACK * settings.period
        return int(settings.window_start <= moment < settings.window_end)
    index = settings.arming_channel if settings.arming == REFERENCE else settings.current_channel
    current, said = _reading(program.channels[index], state.channels[index], time), UNSAID
    if _is_lost(program, state, current, armed, time):
        memory.lost_since = time if isnan(memory.lost_since) else memory.lost_since
        memory.lost_in_range = not state.channels[index].rejected
    elif not isnan(current):
        memory.lost_since, memory.lost_in_range = nan, False
        said = _by_current(settings, memory, state.channels[index], current, time)
    if settings.arming != ENERGY:
        return said
    held = state.channels[settings.arming_channel]
    energy = _reading(program.channels[settings.arming_channel], held, time)
    if energy > 0:  # A failed fit gives zero.
        memory.low_energies = memory.low_energies + 1 if energy < settings.min_energy else 0
        if not (energy < TINY_ENERGY * settings.min_energy and had_current(program, state)):
            memory.tiny_energy_since = nan
        elif isnan(memory.tiny_energy_since):
            memory.tiny_energy_since = time
    if memory.low_energies >= 2:
        return 0
    enough = held.count >= MIN_SAMPLES and held.confirmed >= settings.min_energy
    return UNSAID if said == 1 and not enough else said


@kernel
def wanted(program: Program, state: State, armed: bool, sampled: bool, time: float) -> int:
    """Whether this frame arms (1), disarms (0), or leaves things as they are (UNSAID)."""
    by_rule = _rule_says(program, state, armed, time) if sampled else UNSAID
    said: int = state.frame[0].armed
    state.arming[0].said |= said != UNSAID
    return by_rule if said == UNSAID else said


@kernel
def is_deciding(program: Program, state: State) -> bool:
    """Whether the rule is in charge. A site that says `armed` need not send the rule's signals."""
    unsent = isnan(state.channels[program.settings[0].arming_channel].number)
    return bool(state.frame[0].armed == UNSAID and not (state.arming[0].said and unsent))


@kernel
def shows_no_plasma(program: Program, state: State, time: float) -> bool:
    """True between shots, when signals arrive but cannot be plausible."""
    settings = program.settings[0]
    ip = state.channels[settings.current_channel]
    if had_current(program, state) or is_fill(
        program.channels[settings.current_channel], ip.number
    ):
        return False
    seen, unseen = plasma.votes(program, state, time)
    if isnan(ip.number):
        return seen < unseen
    if seen == unseen == 0 and ip.rejected and ip.number != 0:
        return False  # Nothing tells this from a current in MA.
    return bool(abs(ip.number) < settings.min_current and seen <= unseen)


@kernel
def has_lost_signal(state: State) -> bool:
    """Whether a signal of the rule is in doubt, or the current has vanished."""
    return bool(state.health[0].doubted & FOR_ARMING != 0 or state.arming[0].lost_in_range)


@kernel
def is_blind(program: Program, state: State, time: float) -> bool:
    """Whether the rule cannot follow a plasma that is there."""
    memory = state.arming[0]
    if has_lost_signal(state) or time - memory.tiny_energy_since > LOW_TIME:
        return True
    if not time - memory.low_since > LOW_TIME:
        return False
    seen, unseen = plasma.votes(program, state, time)
    return seen > unseen
