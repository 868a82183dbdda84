"""Whether the frames come at the profile's rate, and keep up with the clock."""

from math import isnan

from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Record
from rtpredict.spec.messages import BEHIND, NO_REASON, WRONG_RATE

# The mean step, in periods, forgets a quarter of itself at each frame. A step counts as at most
# `LONGEST`, so one gap of any length is tolerated, and two in a row are not.
FASTEST, SLOWEST, LONGEST = 0.7, 1.4, 2.2
FORGETTING = 0.25

MAX_DELAY = 0.1  # s behind the clock.
ON_PACE = 1.25  # Frames that take up to this times their step to come are keeping up.


@kernel
def start(cadence: Record, time: float, now: float, period: float) -> None:
    cadence.clock = cadence.sampled = time
    cadence.offset, cadence.step, cadence.mean_step = 0.0, period, 1.0
    cadence.arrival, cadence.delay, cadence.pace = now, 0.0, 1.0


@kernel
def _time_the_arrival(cadence: Record, now: float) -> None:
    """A backlog works its delay off. At the right pace the delay fades, since clocks may drift."""
    waited = now - cadence.arrival
    cadence.pace += FORGETTING * (min(waited / cadence.step, 4.0) - cadence.pace)
    if isnan(waited):
        cadence.delay, cadence.pace = 0.0, 1.0
    elif waited >= cadence.step / 2 and cadence.pace <= ON_PACE:
        cadence.delay /= 2
    else:
        cadence.delay = max(cadence.delay + waited - cadence.step, 0.0)
    cadence.arrival = now


@kernel
def advance(cadence: Record, time: float, now: float, period: float) -> bool:
    """Move the clock to the next frame. Returns False if that comes too soon to be a new step.

    The two-step rule counts on a period between its crossings. So of frames that come too fast,
    about one a period is used.
    """
    if time + cadence.offset <= cadence.clock:
        cadence.offset = cadence.clock + period - time
    cadence.step, cadence.clock = time + cadence.offset - cadence.clock, time + cadence.offset
    cadence.mean_step += FORGETTING * (min(cadence.step / period, LONGEST) - cadence.mean_step)
    _time_the_arrival(cadence, now)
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
