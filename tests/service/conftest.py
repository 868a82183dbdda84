import threading
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

import pytest

from rtpredict.wire import FramePublisher, MonitorReceiver, VerdictReceiver
from tests.support import Process, frame, next_verdict, serve, steady


class Rig(NamedTuple):
    """A real service on its default endpoints, with a client on each."""

    service: Process
    publisher: FramePublisher
    receiver: VerdictReceiver
    monitor: MonitorReceiver

    def send_raw(self, *parts):
        self.publisher._end.link.socket.send_multipart(parts)

    def exchange(self, frames):
        verdicts = []
        for each in frames:
            self.publisher.send(each)
            verdicts.append(next_verdict(self.receiver))
            assert verdicts[-1]["seq"] == each["seq"]
        return verdicts

    def counted(self, **least):
        """The counters, once each has reached its number."""
        return next_verdict(
            self.monitor, lambda message: all(message["counters"][k] >= n for k, n in least.items())
        )["counters"]


@pytest.fixture
def start(runtime, stack):
    def start(*arguments, service=None, **options):
        service = stack.enter_context(service or serve(runtime, *arguments, **options))
        kinds = FramePublisher, partial(VerdictReceiver, every_verdict=True), MonitorReceiver
        clients = [stack.enter_context(kind()) for kind in kinds]
        rig = Rig(service, *clients)
        rig.publisher.wait_for_service(120)
        next_verdict(rig.monitor, bool)
        next_verdict(rig.receiver, bool)
        return rig

    return start


@pytest.fixture
def rig(start):
    return start()


@contextmanager
def _streaming(publisher, receiver=None, shot=1):
    stop = threading.Event()

    def stream():
        for seq in count():
            publisher.send(frame(seq, steady(seq), shot=shot, armed=False, test=True))
            while receiver and receiver.receive(0):
                pass
            if stop.wait(0.01):
                return

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def streaming():
    """A control system that sends unarmed frames before a shot, and a receiver that reads."""
    return _streaming
