"""Asks a running service whether it can protect the next shot."""

from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import MonitorMessage
from rtpredict.spec.settings import Settings
from rtpredict.wire import MonitorReceiver

ANSWER_TIMEOUT = 0.3  # s. With Python's own start, the command ends within a second.
MAX_DELAY = 0.5  # s. Over UDP, the monitor's messages can fall behind the verdicts.


def _receivers(message: MonitorMessage, reading: bool | None) -> str:
    return ", ".join(at for at, each in message.get("receivers", {}).items() if each is reading)


def _faults(message: MonitorMessage, setup_id: str | None) -> list[str]:
    faults = []
    if (delay := message.get("delay", 0.0)) > MAX_DELAY:
        faults.append(f"its reports are {delay:.1f} s behind, so its present state is not known")
    elif not message["ready"]:
        faults.append(f"the service is not ready: {message['reason']}")
    if message["alarm"] or message["requests"]:
        faults.append("an alarm or a request is still latched, until a new shot or for 5 s")
    if message["listeners"] == 0:
        faults.append("no receiver is listening to its alarms")
    elif gone := _receivers(message, reading=False):
        faults.append(f"no receiver is listening on {gone}")
    if setup_id is not None and message["setup_id"] != setup_id:
        faults.append(f"its setup_id is {message['setup_id']}, and not {setup_id!r}")
    return faults


def check(
    settings: Settings,
    setup_id: str | None = None,
    *,
    allow_test_frames: bool = False,
    allow_unknown_receiver: bool = False,
) -> str:
    """A line that describes the service if all is well. Otherwise `RunError` names each fault.

    It reads the monitor endpoint, so that it does not count as a receiver itself.
    """
    with MonitorReceiver.from_settings(settings, blocks=True) as monitor:
        message = monitor.receive(ANSWER_TIMEOUT)
        if message is None:
            cause = monitor.refusal or "is `rtpredict serve` running, with the same --monitor?"
            raise RunError(f"no service answers on {monitor.endpoint}: {cause}")
    faults = _faults(message, setup_id)
    parts = [f"ready: setup_id {message['setup_id']}", f"state {message['state']}"]
    if message["listeners"]:
        parts.append(f"{message['listeners']} listening")
    if (unknown := _receivers(message, reading=None)) or message["listeners"] is None:
        parts.append(f"whether a receiver listens on {unknown or 'UDP'} is not known")
        if not allow_unknown_receiver:
            faults.append(f"{parts[-1]}: make it reply, or give --allow-unknown-receiver")
    if message["test"] and message["ready"]:
        parts.append("the frames are test frames")
        if not allow_test_frames:
            faults.append(f"{parts[-1]}: send real ones, or give --allow-test-frames")
    if faults:
        raise RunError("; ".join(faults))
    return "; ".join(parts)
