"""The monitor's loop: sleep, then read all that has come."""

import logging
import os
import signal
from pathlib import Path
from time import monotonic, sleep

from rtpredict.monitor.metrics import Metrics
from rtpredict.monitor.recorder import Recorder
from rtpredict.monitor.server import serving
from rtpredict.monitor.watch import Watch
from rtpredict.spec.messages import LATCH_TIME
from rtpredict.spec.settings import Settings
from rtpredict.wire import MonitorReceiver

log = logging.getLogger(__name__)

PAUSE = 0.05  # s. Reading in batches spares the service's cores a wake-up for every frame.
BATCH = 500  # Messages, after which the page gets a turn.
FLUSH_INTERVAL = 0.25  # s
# s. After a stall this long, an empty queue proves nothing for as long again: the backlog may still
# be on its way through libzmq's I/O thread.
STALL = 0.3
LAST_READ = 0.5  # s in which to read a backlog when asked to stop.


def _read(receiver: MonitorReceiver, watch: Watch, metrics: Metrics) -> int:
    """Take up to a batch of the waiting messages, and say how many."""
    for count in range(BATCH):
        if (message := receiver.receive(0)) is None:
            return count
        watch.take(message)
        if message["latency"] is not None:
            metrics.latency.observe(message["latency"])
    return BATCH


def monitor(
    settings: Settings, host: str, port: int, record: Path | None, parent: int | None = None
) -> None:
    """Run until SIGTERM or SIGINT, or until the process `parent` is gone."""
    stop_by: list[float] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop_by.append(monotonic() + LAST_READ))
    recorder = Recorder(record) if record else None
    watch = Watch(recorder)
    metrics = Metrics(watch)
    with (
        MonitorReceiver.from_settings(settings) as receiver,
        serving(host, port, watch, metrics) as url,
    ):
        log.info("the page is at %s; reading %s", url, receiver.endpoint)
        emptied_at = flushed_at = looked_at = settled_at = monotonic()
        try:
            while not parent or os.getppid() == parent:
                stopping = bool(stop_by)
                with watch.lock:
                    count, now = _read(receiver, watch, metrics), monotonic()
                    # All that is known of a message's age is that it came after the queue was last
                    # empty. So a backlog, or a monitor that was frozen, never passes for fresh.
                    if count:
                        watch.heard_at = emptied_at
                    elif now - watch.heard_at > LATCH_TIME:
                        watch.end_shot()
                    watch.behind, watch.refusal = count == BATCH, receiver.refusal
                    if recorder and now - flushed_at >= FLUSH_INTERVAL:
                        recorder.flush()
                        flushed_at = now
                if stopping and (not watch.behind or now > stop_by[0]):
                    break
                if now - looked_at > STALL:
                    settled_at = now + STALL
                if not watch.behind and now >= settled_at:
                    emptied_at = now
                looked_at = now
                sleep(0.001 if watch.behind else PAUSE)
        finally:
            with watch.lock:
                watch.end_shot()
