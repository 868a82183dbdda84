"""The profile's rules for arming, which decide in each frame that does not say `armed`."""

from math import isnan, nan

from rtpredict.engine.frames.order import is_contested
from rtpredict.engine.jit import kernel
from rtpredict.engine.program import ARMING_METHODS, FOR_ARMING, TIME_SLACK, Program
from rtpredict.engine.records import Record
from rtpredict.engine.signals.health import plasma_votes
from rtpredict.engine.signals.samples import MIN_SAMPLES, SLIP, is_fill
from rtpredict.engine.state import State
from rtpredict.spec.messages import UNSAID

CURRENT, WINDOW, REFERENCE, ENERGY = range(len(ARMING_METHODS))

LEVEL_CHANGE = 1.01  # A current that has not changed by this factor for a while has levelled off.
REFERENCE_CHANGE = 1.0001  # The same for a programmed current, which has no noise.
GLITCH_PERIODS = 10  # A current that is back within this many has only had a glitch.
TINY_ENERGY = 0.02  # Of the minimum. A plasma that has its current holds more than this.
LOW_TIME = 0.5  # s for which a current may be too low to arm, while other signals show a plasma.


@kernel
def start(memory: Record) -> None:
    memory.said, memory.low_samples, memory.low_energies = False, 0, 0
    memory.level_current, memory.level_since, memory.low_since = 0.0, nan, nan
    memory.tiny_energy_since = nan


@kernel
def had_current(program: Program, state: State) -> bool:
    """Whether the current was enough to arm when the rule last saw it."""
    memory = state.arming[0]
    return bool(memory.low_samples == 0 and memory.level_current >= program.settings[0].min_current)


@kernel
def _reading(program: Program, state: State, index: int, armed: bool, time: float) -> float:
    """The size of this frame's number, since zero is too low and not missing. NaN for none.

    A signal that vanishes from one sample to the next is lost, and must not disarm, for as long as
    the others show a plasma. No measurement is exactly zero, so that is lost for a while anyway.
    """
    channel, held = program.channels[index], state.channels[index]
    number: float = state.frame[0].samples[channel.source]
    repeats = not held.fresh and isnan(held.rejected)
    if is_fill(number) or not abs(number) <= channel.high or repeats:
        return nan
    if not (armed or had_current(program, state)):
        return abs(number)
    if channel.steady:  # A programmed current. Zero is plausible, so only the plasma can tell.
        ip = state.channels[program.settings[0].current_channel]
        flows = ip.count >= MIN_SAMPLES and ip.confirmed >= program.settings[0].min_current
        if number == 0 and flows and had_current(program, state):
            state.health[0].doubted |= FOR_ARMING
            return nan
    elif abs(number) < SLIP * held.level:
        seen, unseen = plasma_votes(program, state, time)
        all_stopped = state.health[0].changed_time <= held.time + 1.5 * held.interval
        if seen >= unseen or (number == 0 and (all_stopped or time - held.time < LOW_TIME)):
            return nan
    return abs(number)


@kernel
def _by_current(settings: Record, memory: Record, held: Record, sample: float, time: float) -> int:
    low = sample < settings.min_current
    memory.low_samples = memory.low_samples + 1 if low else 0
    if not low:
        memory.low_since = nan
    elif isnan(memory.low_since):
        memory.low_since = time
    current = held.confirmed if held.count >= MIN_SAMPLES and memory.low_samples < 2 else 0.0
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
    current, said = _reading(program, state, index, armed, time), UNSAID
    if not isnan(current):
        said = _by_current(settings, memory, state.channels[index], current, time)
    if settings.arming != ENERGY:
        return said
    held = state.channels[settings.arming_channel]
    energy = _reading(program, state, settings.arming_channel, armed, time)
    if not isnan(energy):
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
    unsent = not state.channels[program.settings[0].arming_channel].sent
    return bool(state.frame[0].armed == UNSAID and not (state.arming[0].said and unsent))


@kernel
def shows_no_plasma(program: Program, state: State, time: float) -> bool:
    """True between shots, when signals arrive but cannot be plausible."""
    settings = program.settings[0]
    ip = state.channels[settings.current_channel]
    seen, unseen = plasma_votes(program, state, time)
    if had_current(program, state) or is_fill(ip.rejected) or is_contested(state.sequence[0]):
        return False
    if not ip.sent:
        return seen < unseen
    if seen == unseen == 0 and abs(ip.rejected) > 0:
        return False  # Nothing tells this from a current in MA.
    current = ip.newest if isnan(ip.rejected) else abs(ip.rejected)
    return bool(current < settings.min_current and seen <= unseen)


@kernel
def is_blind(program: Program, state: State, time: float) -> bool:
    """Whether the rule cannot follow a plasma that is there."""
    if state.health[0].doubted & FOR_ARMING:
        return True
    if time - state.arming[0].tiny_energy_since > LOW_TIME:
        return True
    if not time - state.arming[0].low_since > LOW_TIME:
        return False
    seen, unseen = plasma_votes(program, state, time)
    return seen > unseen
