"""The monitor's loop. It sleeps, then reads all that has come."""

import logging
import os
import signal
from contextlib import closing
from pathlib import Path
from time import monotonic, sleep

from rtpredict.monitor.metrics import Metrics
from rtpredict.monitor.priority import favour_reading
from rtpredict.monitor.recorder import Recorder
from rtpredict.monitor.server import serving
from rtpredict.monitor.watch import Watch
from rtpredict.spec.settings import Settings
from rtpredict.wire import MonitorReceiver
from rtpredict.wire.freshness import Freshness

log = logging.getLogger(__name__)

PAUSE = 0.05  # s. Reading in batches spares the service's cores a wake-up for every frame.
BATCH = 500  # Messages, after which the page gets a turn.
FLUSH_INTERVAL = 0.25  # s
SETUP_WAIT = 3.0  # s without the service's set-up, after which the monitor subscribes anew.
LAST_READ = 20.0  # s in which to record a backlog after the monitor is asked to stop.


class _Reader:
    """Passes messages to the watch, and keeps track of how fresh they are."""

    def __init__(self, settings: Settings, watch: Watch, metrics: Metrics) -> None:
        self._settings, self._watch, self._metrics = settings, watch, metrics
        self.receiver = self._subscribe()
        now = monotonic()
        self.freshness = Freshness(now)
        self._received_at = self._flushed_at = self._had_setup_at = now

    def _subscribe(self) -> MonitorReceiver:
        return MonitorReceiver.from_settings(self._settings, blocks=True)

    def close(self) -> None:
        self.receiver.close()

    def _read_batch(self) -> int:
        count, latencies = 0, []
        while count < BATCH and (message := self.receiver.receive(0)) is not None:
            count += 1
            latencies += self._watch.take(message)
        if latencies:
            self._metrics.observe(latencies)
        return count

    def read(self) -> None:
        watch = self._watch
        with watch.lock:
            count, now = self._read_batch(), monotonic()
            watch.behind, watch.refusal = count == BATCH, self.receiver.refusal
            if count:
                delay = watch.latest.get("delay", 0.0) if watch.latest else 0.0
                watch.heard_at, self._received_at = self.freshness.emptied_at - delay, now
            if self.freshness.note(now, empty=not watch.behind):
                watch.hear_nothing(now - self._received_at)
            if watch.recorder and now - self._flushed_at >= FLUSH_INTERVAL:
                watch.recorder.flush()
                self._flushed_at = now
        if not watch.lacks_setup:
            self._had_setup_at = now
        elif now - self._had_setup_at > SETUP_WAIT:  # The service sends it to each new subscriber.
            self.close()
            self.receiver, self._had_setup_at = self._subscribe(), now
        sleep(0.001 if watch.behind else PAUSE)


def monitor(
    settings: Settings, host: str, port: int, record: Path | None, parent: int | None = None
) -> None:
    """Run until SIGTERM or SIGINT, or until the process `parent` is gone."""
    favour_reading()
    stops: list[float] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stops.append(monotonic()))
    watch = Watch(Recorder(record) if record else None)
    metrics = Metrics(watch)
    with (
        closing(_Reader(settings, watch, metrics)) as reader,
        serving(host, port, watch, metrics) as url,
    ):
        log.info("the page is at %s; reading %s", url, reader.receiver.endpoint)
        try:
            while not stops and (not parent or os.getppid() == parent):
                reader.read()
            if record:
                _read_backlog(reader, watch, stops)
        finally:
            with watch.lock:
                watch.end_shot("monitor_stopped")


def _read_backlog(reader: _Reader, watch: Watch, stops: list[float]) -> None:
    """Record what has been received already. A second signal to stop cuts this short."""
    if watch.behind:
        log.warning("recording the frames that are waiting; stop it again to give them up")
    asked_at, empty_reads = monotonic(), 0
    # One empty read is not enough, since libzmq may be about to refill the queue.
    while empty_reads < 2:
        if len(stops) > 1 or monotonic() > asked_at + LAST_READ:
            log.warning("a gap: the monitor stopped before it had recorded all that was waiting")
            return
        before = reader.freshness.emptied_at
        reader.read()
        empty_reads = empty_reads + 1 if reader.freshness.emptied_at > before else 0
