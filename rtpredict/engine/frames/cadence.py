"""Whether the frames come at the profile's rate, and keep up with the clock."""

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.spec.messages import BEHIND, NO_REASON, WRONG_RATE

# The mean step, in periods, forgets a quarter of itself at each frame. A step counts as at most
# `LONGEST`, so one gap of any length is tolerated, and two in a row are not.
FASTEST, SLOWEST, LONGEST = 0.7, 1.4, 2.2
FORGETTING = 0.25

MAX_DELAY = 0.1  # s behind the clock.
DRIFT = 1e-3  # The share by which two clocks may differ in rate: twice the most that NTP slews.


@kernel
def start(cadence: Record, time: float, now: float, period: float) -> None:
    cadence.clock = cadence.sampled = time
    cadence.offset, cadence.step, cadence.mean_step = 0.0, period, 1.0
    cadence.arrival, cadence.lag = now, 0.0


@kernel
def _time_the_arrival(cadence: Record, now: float) -> None:
    """The lag is counted from the shot's promptest frame. Only catching up ends a long one."""
    allowed = cadence.step * (1 + DRIFT * (cadence.lag <= MAX_DELAY))
    lag = cadence.lag + (now - cadence.arrival) - allowed
    cadence.lag = lag if lag > 0 else 0.0  # Without a clock it is NaN.


@kernel
def note_wait(cadence: Record, waited: float) -> None:
    cadence.delay = max(cadence.lag, waited)


@kernel
def lateness(cadence: Record, period: float) -> float:
    """The delay that an alarm declares. Up to a period it is jitter, and counts as none.

    So the verdicts of a service that keeps up are those of an offline run, bit for bit.
    """
    return float(cadence.delay) if cadence.delay > period else 0.0


@kernel
def advance(cadence: Record, time: float, now: float, period: float) -> bool:
    """Move the clock to the next frame. Returns False if that comes too soon to be a new step.

    The two-step rule counts on a period between its crossings. So of frames that come too fast,
    about one a period is used.
    """
    steps_back = time + cadence.offset <= cadence.clock
    if steps_back:
        cadence.offset = cadence.clock + period - time
    cadence.step, cadence.clock = time + cadence.offset - cadence.clock, time + cadence.offset
    cadence.mean_step += FORGETTING * (min(cadence.step / period, LONGEST) - cadence.mean_step)
    if not steps_back:  # Else nobody knows how much plasma time has passed.
        _time_the_arrival(cadence, now)
    cadence.arrival = now
    shortest = 0.95 if cadence.mean_step < FASTEST else 0.25
    if cadence.clock - cadence.sampled < shortest * period:
        return False
    cadence.sampled = cadence.clock
    return True


@kernel
def fault(cadence: Record) -> int:
    if not FASTEST <= cadence.mean_step <= SLOWEST:
        return WRONG_RATE
    return BEHIND if cadence.delay > MAX_DELAY else NO_REASON
