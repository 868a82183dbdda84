"""Metrics for Prometheus. Only the histogram costs anything between scrapes."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from rtpredict.monitor.watch import Watch
from rtpredict.spec.messages import STATES

LATENCY_BUCKETS = [step * 10.0**power for power in range(-5, -1) for step in (1, 2, 5)]  # s


class Metrics(Collector):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.latency = Histogram(
            "rtpredict_latency_seconds",
            "Time within the service from receiving a frame to sending its verdict.",
            buckets=[round(edge, 9) for edge in LATENCY_BUCKETS],
            registry=self.registry,
        )

    def collect(self) -> list[Metric]:
        with self._watch.lock:
            return [*self._of_the_monitor(), *self._of_the_service()]

    def _of_the_monitor(self) -> Iterator[Metric]:
        watch = self._watch
        states = GaugeMetricFamily("rtpredict_state", "1 for the present state.", labels=["state"])
        present = watch.state()
        for state in (*STATES, "silent"):
            states.add_metric([state], state == present)
        yield states
        yield CounterMetricFamily("rtpredict_alarms", "Alarms that the monitor saw.", watch.alarms)
        yield CounterMetricFamily(
            "rtpredict_monitor_missed_frames", "Frames that the monitor never saw.", watch.missed
        )
        if recorder := watch.recorder:
            yield CounterMetricFamily(
                "rtpredict_recorded_frames", "Frames written to disk.", recorder.written
            )
            yield CounterMetricFamily(
                "rtpredict_unrecorded_frames", "Frames that a write lost.", recorder.unwritten
            )

    def _of_the_service(self) -> Iterator[Metric]:
        if (latest := self._watch.latest) is None:
            return
        counters = latest["counters"]
        yield CounterMetricFamily("rtpredict_frames", "Frames accepted.", counters["accepted"])
        drops = CounterMetricFamily(
            "rtpredict_dropped_frames", "Frames that got no verdict.", labels=["reason"]
        )
        for reason in ("lost", "ignored", "malformed", "oversized"):
            drops.add_metric([reason], counters[reason])
        yield drops
        yield CounterMetricFamily(
            "rtpredict_missed_deadlines",
            "Verdicts more than a period behind the cadence of the frames.",
            counters["missed_deadlines"],
        )
        yield CounterMetricFamily("rtpredict_shots", "Shots started.", counters["shots"])
        if self._watch.state() != "silent":
            yield GaugeMetricFamily(
                "rtpredict_listeners", "Receivers of the alarms endpoint.", latest["listeners"]
            )
