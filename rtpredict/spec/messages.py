"""What goes over the three endpoints. docs/protocol.md defines each field."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final, Literal, NotRequired, TypedDict

if TYPE_CHECKING:
    from rtpredict.spec.setup import Outline

PROTOCOL_VERSION = 1

MAX_DETECTORS = 16
MAX_SIGNALS = 288  # Room for a model of 256 further signals, beside the standard ones.
MAX_TIME = 1e6  # s either side of zero, for a frame's time: eleven days.
UNSAID = -1  # Where `armed` is held as a number: the frame does not say.

State = Literal["idle", "ok", "warning", "invalid", "alarm"]
# Lowest first. Arrays hold a state as its index here.
STATES: Final[tuple[State, ...]] = ("idle", "ok", "warning", "invalid", "alarm")
IDLE, OK, WARNING, INVALID, ALARM = range(len(STATES))

# How far a signal can be trusted. Arrays hold a status as its index here.
STATUSES: Final = ("good", "starting", "stale", "frozen", "implausible", "absent")
GOOD, STARTING, STALE, FROZEN, IMPLAUSIBLE, ABSENT = range(len(STATUSES))

# Why a verdict is not `ready`. The fixed-layout verdict holds a reason as its index here.
REASONS: Final = (
    None,
    "a detector cannot evaluate, or one of its signals is in doubt",
    "frames have stopped",
    "frames are out of place; is `time` in seconds?",
    "frames come at the wrong rate",
    "the service has failed",
    "no frames are arriving",
    "frames are behind the clock; this clears when they catch up, or with the next shot",
    "two sources are sending frames",
    "a signal that decides the arming is missing or in doubt",
    "no model can raise the alarm: these only advise or request",
    "frames have another size or layout, or a bad time or flag; compare the signals at both ends",
)
NO_REASON, BLIND, STOPPED, OUT_OF_PLACE, WRONG_RATE, FAILED, NO_FRAMES = range(7)
BEHIND, TWO_SOURCES, CANNOT_ARM, SHADOW, WRONG_LAYOUT = range(7, len(REASONS))

PLOTTED_FEATURES = ("ip", "nu_star", "beta_edge")  # A block of frames carries only these.

WARNING_SCORE = 0.8
WARNING_ENDS = 0.7  # A warning lasts until the score is below this, so that it does not chatter.
LATCH_TIME = 5.0  # s that an alarm, and a shot, outlast their frames.
STALE_TIME = 0.06  # s without a frame before an armed service is `invalid`.
HEARTBEAT_INTERVAL = 0.03  # s. Longer than the longest period, so none falls between two frames.
IDLE_HEARTBEAT_INTERVAL = 0.04  # s, once frames have stopped. Each waking costs a cold start.
SILENCE_TIME = 0.08  # s without a word before a peer counts as gone.
MAX_STALL = 10.0  # s for which a publisher keeps the frames of a service that does not read them.


class Frame(TypedDict):
    shot: int
    seq: int
    time: float
    signals: Mapping[str, float | None]
    armed: NotRequired[bool]
    last: NotRequired[bool]
    test: NotRequired[bool]  # True if it is not from a live plasma.


class DetectorVerdict(TypedDict):
    state: State
    score: float | None
    time_to_disruption: NotRequired[float | None]  # Only from a model that predicts it.
    density_limit: NotRequired[float | None]  # m⁻³. Only from a density boundary.


class Request(TypedDict):
    first_crossing: float
    time: float


class Alarm(TypedDict):
    id: str
    detector: str
    model: str
    first_crossing: float
    time: float
    mitigation_time: float
    time_to_disruption: float | None
    disruption_time: float | None
    delay: float  # s by which its frame was late. `in_time` allows for it.
    in_time: bool | None
    warning_low: float | None  # These three are as in `evidence.WarningTime`.
    warning_high: float | None
    chance_in_time: float | None
    test: bool
    setup_id: str


class Verdict(TypedDict):
    v: int
    instance: str
    setup_id: str
    shot: int | None  # These three are of the last accepted frame, and nil before the first.
    seq: int | None
    time: float | None
    heartbeat: bool
    frame_age: float | None
    test: bool
    armed: bool
    state: State
    ready: bool
    reason: str | None  # Why it is not ready.
    reason_code: int  # An index into `REASONS`.
    detectors: dict[str, DetectorVerdict]
    alarm: Alarm | None
    requests: dict[str, Request]
    live: NotRequired[bool]  # Whether a shot is under way. Like `service`, only in a heartbeat.
    service: NotRequired["Outline"]


class Counters(TypedDict):
    """Totals since the service started."""

    accepted: int
    ignored: int  # Well-formed frames that were out of place.
    lost: int  # Gaps in `seq`.
    malformed: int
    oversized: int
    foreign: int  # Datagrams from hosts that are not allowed.
    overruns: int  # Verdicts and heartbeats over UDP that the log and the monitor missed.
    missed_deadlines: int
    shots: int  # Rises with each new shot, also one that is played again.


class Detail(TypedDict):
    """What the engine saw in the last accepted frame. NaN is missing."""

    features: dict[str, float]  # Every signal as it was used, every feature and every trend.
    ages: dict[str, float]  # s since the last plausible sample of each signal.
    statuses: dict[str, str]  # Of each signal: one of `STATUSES`.
    faults: dict[str, str]  # What is wrong with each signal that is not good.


class Following(TypedDict):
    """Frames that came next, and whose verdicts differ from the message's only in their numbers."""

    signals: list[str]
    rows: bytes  # See wire/blocks.py.


class MonitorMessage(Verdict, Detail):
    frame: bytes | None  # As msgpack. Nil in a heartbeat.
    counters: Counters
    latency: float | None  # s from receiving the frame to sending its verdict.
    delay: NotRequired[float]  # s from sending the verdict to making this message.
    listeners: int | None  # Receivers that are reading. None over UDP, if that is not known.
    receivers: NotRequired[dict[str, bool | None]]  # Over UDP: whether each `alarms` is reading.
    message: int  # Counts these messages, so that a gap shows.
    following: NotRequired[Following]  # Only from a service on UDP.
    setup: NotRequired[dict[str, Any]]  # A `Setup`, in the first message to a new subscriber.
