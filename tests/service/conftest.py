from functools import partial
from typing import NamedTuple

import pytest

from rtpredict.wire import FramePublisher, MonitorReceiver, VerdictReceiver
from tests.support import Process, next_verdict, serve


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
