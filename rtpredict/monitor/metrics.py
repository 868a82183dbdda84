"""Metrics for Prometheus. Only the histogram costs anything between scrapes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector

from rtpredict.monitor.watch import Watch, dropped_frames
from rtpredict.spec.messages import STATES, STATUSES

# In seconds.
LATENCY_BUCKETS = [round(step * 10.0**power, 9) for power in range(-5, -1) for step in (1, 2, 5)]


def _labelled(
    kind: type[Counter | Gauge],
    name: str,
    text: str,
    labels: list[str],
    values: Mapping[Any, float],
) -> Metric:
    """A metric with a value for each tuple of labels."""
    family = kind(f"rtpredict_{name}", text, labels=labels)
    for own_labels, value in values.items():
        family.add_metric(own_labels, value)
    return family


class Metrics(Collector):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._latency_counts, self._latency_sum = np.zeros(len(LATENCY_BUCKETS) + 1, int), 0.0

    def observe(self, latencies: list[float]) -> None:
        """Hold the watch's lock to call this. The client's own histogram takes one at a time."""
        buckets = np.searchsorted(LATENCY_BUCKETS, latencies)
        self._latency_counts += np.bincount(buckets, minlength=len(self._latency_counts))
        self._latency_sum += sum(latencies)

    def collect(self) -> list[Metric]:
        with self._watch.lock:
            return [*self._of_the_monitor(), *self._of_the_service()]

    def _of_the_monitor(self) -> Iterator[Metric]:
        watch = self._watch
        present = watch.state()
        states = {(state,): state == present for state in (*STATES, "silent")}
        yield _labelled(Gauge, "state", "1 for the present state.", ["state"], states)
        ready = present != "silent" and watch.latest is not None and watch.latest["ready"]
        yield Gauge("rtpredict_ready", "1 if the service is alive and ready.", ready)
        edges, counts = [*map(str, LATENCY_BUCKETS), "+Inf"], self._latency_counts.cumsum().tolist()
        yield Histogram(
            "rtpredict_latency_seconds",
            "Time within the service from receiving a frame to sending its verdict.",
            buckets=list(zip(edges, counts, strict=True)),
            sum_value=self._latency_sum,
        )
        yield Counter("rtpredict_alarms", "Alarms that the monitor saw.", watch.alarms)
        requests = {
            (name,): watch.requests[name] for name in [*self._requesters(), *watch.requests]
        }
        yield _labelled(Counter, "requests", "Requests that the monitor saw.", ["model"], requests)
        yield Counter("rtpredict_test_frames", "Test frames that it saw.", watch.test_frames)
        yield Counter("rtpredict_monitor_missed_frames", "Frames that it never saw.", watch.missed)
        if recorder := watch.recorder:
            yield Counter("rtpredict_recorded_frames", "Frames written to disk.", recorder.written)
            yield Counter(
                "rtpredict_unrecorded_frames", "Frames lost in writing.", recorder.unwritten
            )

    def _requesters(self) -> list[str]:
        detectors = self._watch.setup.detectors if self._watch.setup else []
        return [detector.name for detector in detectors if detector.role == "request"]

    def _of_the_service(self) -> Iterator[Metric]:
        if (latest := self._watch.latest) is None or (setup := self._watch.setup) is None:
            return
        counters = latest["counters"]
        yield Counter("rtpredict_frames", "Frames accepted.", counters["accepted"])
        drops = {(reason,): count for reason, count in dropped_frames(counters).items()}
        yield _labelled(Counter, "dropped_frames", "Frames with no verdict.", ["reason"], drops)
        yield Counter(
            "rtpredict_missed_deadlines",
            "Verdicts more than a period behind the cadence of the frames.",
            counters["missed_deadlines"],
        )
        yield Counter("rtpredict_shots", "Shots started.", counters["shots"])
        if self._watch.state() == "silent":  # What follows would be out of date.
            return
        in_force = {(latest["setup_id"], setup.machine.name): 1}
        yield _labelled(
            Gauge, "setup_info", "The set-up in force.", ["setup_id", "machine"], in_force
        )
        yield Gauge("rtpredict_test", "1 if the last frame was a test frame.", latest["test"])
        statuses = {
            (signal, status): status == present
            for signal, present in latest["statuses"].items()
            for status in STATUSES
        }
        yield _labelled(
            Gauge,
            "signal_status",
            "1 for a signal's present status.",
            ["signal", "status"],
            statuses,
        )
        latched = {(name,): name in latest["requests"] for name in self._requesters()}
        yield _labelled(Gauge, "request", "1 while a request is latched.", ["model"], latched)
        if latest["listeners"] is not None:
            yield Gauge("rtpredict_listeners", "Receivers of the alarms.", latest["listeners"])
