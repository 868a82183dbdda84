"""Runs the loop over one transport, through each change of the set-up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

from rtpredict.engine.records import Record
from rtpredict.service.loop import NOTHING
from rtpredict.service.reporter import Reporter
from rtpredict.service.stage import Stage
from rtpredict.spec.messages import STALE_TIME, Verdict
from rtpredict.spec.setup import Setup

if TYPE_CHECKING:
    from rtpredict.service.upkeep import Upkeep


class Transport(ABC):
    """It opens the frames and alarms endpoints."""

    control: Record  # With the fields of `loop.CONTROL`.
    stage: Stage  # The set-up in force.
    _loop: Callable[..., tuple[bool, int]]

    @abstractmethod
    def load(self, setup: Setup) -> Stage:
        """Make a set-up ready to take over. Any thread may call this."""

    @abstractmethod
    def poll(self, now: float, reporter: Reporter) -> None:
        """Tell the reporter of peers, and of messages that were dropped."""

    @abstractmethod
    def _serve(self) -> None:
        """Run the loop and the upkeep, until the service is told to stop."""

    @abstractmethod
    def _publish(self, verdict: Verdict) -> None:
        """Send the engine's latest verdict, while the loop is not running."""

    def start(self, upkeep: "Upkeep") -> None:
        control, now = self.control, monotonic()
        control.accepted_at = control.published_at = now - STALE_TIME
        control.looked_at = control.emptied_at = now
        control.until, self._upkeep = inf, upkeep

    def _turn(self) -> None:
        """Run the loop until `control.until`. A set-up that is waiting takes over when it may."""
        may_switch, size = self._loop(self.control, *self.stage.arguments, NOTHING)
        while may_switch:
            self.control.switch = False
            if successor := self._upkeep.reloader.take():
                successor.engine.take_over(self.stage.engine)
                self.stage = successor
                self._upkeep.reporter.follow(successor)
            may_switch, size = self._loop(self.control, *self.stage.arguments, size)

    def run(self) -> None:
        """Until the service is told to stop. An unexpected exception is published, and ends it."""
        try:
            self._serve()
            self._upkeep.finish()
        except Exception as error:
            fault = f"the service failed: {type(error).__name__}"
            self._publish(
                self.stage.engine.heartbeat(monotonic() - self.control.accepted_at, fault)
            )
            raise
