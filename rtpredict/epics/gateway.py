"""The gateway's loop: it reads the monitor endpoint, and writes the variables."""

import logging
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import closing
from math import inf
from time import monotonic, sleep

from rtpredict.epics import network
from rtpredict.epics.variables import HEARTBEAT, Reading, Readings, Variables
from rtpredict.service.logs import detached_log
from rtpredict.service.systemd import Notifier
from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import MonitorMessage
from rtpredict.spec.settings import Settings
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.freshness import Freshness
from rtpredict.wire.latch import KeptLatch

log = logging.getLogger(__name__)

PAUSE = 0.02  # s. Reading in batches spares the service's cores a wake-up for every frame.
BATCH_TIME = 0.1  # s of reading, after which the variables get a turn.
STALE_AFTER = 0.5  # s


def _outline(message: MonitorMessage) -> object:
    """A change of any of this is written at once, however soon the next one follows."""
    return message["state"], message["ready"], message["alarm"], message["requests"]


class Gateway:
    def __init__(
        self, receiver: MonitorReceiver, variables: Variables, write: Callable[[Readings], None]
    ) -> None:
        self._receiver, self._variables, self._write = receiver, variables, write
        self._kept_latch = KeptLatch()
        self._latest: MonitorMessage | None = None
        self._started_at = monotonic()
        self._freshness = Freshness(self._started_at)
        self._heard_at = -inf  # The latest message is no older than this.
        self._taken_at = -inf  # When the gateway read it.
        self._logged = ""

    def _silence(self) -> str | None:
        if monotonic() - self._heard_at < STALE_AFTER:
            return None
        if monotonic() - self._taken_at < STALE_AFTER / 2:  # Messages come, but they may be old.
            return "the gateway is behind the service"
        return self._receiver.refusal or "no word from the service"

    def _show(self) -> None:
        silence, latest = self._silence(), self._latest
        self._write(self._variables.readings(latest, silence))
        said = silence or ""
        if latest and not silence:
            said = f"showing set-up {latest['setup_id']}, with {', '.join(latest['detectors'])}"
        if said != self._logged:
            self._logged = said
            log.info("%s", said)

    def _take(self, message: MonitorMessage) -> None:
        self._taken_at = monotonic()
        self._kept_latch.apply(message, self._taken_at)
        previous, self._latest = self._latest, message
        self._heard_at = self._freshness.emptied_at - message.get("delay", 0.0)
        if previous is None or _outline(previous) != _outline(message):
            self._show()

    def poll(self) -> None:
        """Take the messages that are waiting, and bring every variable up to date."""
        start = monotonic()
        while (now := monotonic()) - start < BATCH_TIME:
            message = self._receiver.receive(0)
            self._freshness.note(now, empty=message is None)
            if message is None:
                break
            self._take(message)
        self._show()
        self._write({HEARTBEAT: Reading(int(now - self._started_at))})

    def stop(self) -> None:
        self._write(self._variables.readings(self._latest, "the gateway has stopped"))


def serve(settings: Settings, prefix: str, hosts: Sequence[str], models: Sequence[str]) -> None:
    """Run until SIGTERM or SIGINT."""
    variables = Variables(prefix, models)
    os.environ.update(network.environment(hosts))
    # Where it may, EPICS would lock its memory and take real-time priorities above the service's.
    os.environ["EPICS_ALLOW_POSIX_THREAD_PRIORITY_SCHEDULING"] = "NO"
    stop: list[int] = []
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda received, _: stop.append(received))
    with (
        MonitorReceiver.from_settings(settings, blocks=True) as receiver,
        closing(Notifier()) as systemd,
    ):
        try:
            from rtpredict.epics.ioc import Ioc
        except ModuleNotFoundError as error:
            raise InputError(
                f"the EPICS gateway needs {error.name}; run: pip install 'rtpredict[epics]'"
            ) from None
        ioc = Ioc(variables)
        ioc.write(variables.readings(None, "no word from the service"))
        gateway = Gateway(receiver, variables, ioc.write)
        with detached_log("epics"):
            log.info(
                "serving %sSTATE and others on %s; reading %s",
                *(variables.prefix, ", ".join(hosts), receiver.endpoint),
            )
            systemd.say(b"READY=1")
            try:
                while not stop:
                    gateway.poll()
                    systemd.feed_watchdog(monotonic())
                    sleep(PAUSE)
            finally:
                gateway.stop()
