"""The project's targets for the round trip, each with its figure from one run."""

from typing import Any

import numpy as np

from bench.peers import (
    BLOCKING,
    FOREST,
    GATEWAY,
    MADE_TO_BLOCK,
    OTHER,
    OURS,
    PYTHON_BLOCKING,
    PYTHON_WARM,
    SHORT_SLICES,
    SPINNING,
)

BUSY, CAMPAIGN = "four busy processes", "requests and reloads"

# The first row over the second, at a percentile, and the bound on that ratio.
RATIOS = [
    (f"udp: {OURS}", "udp: floor", 50, "at most", 1.1),
    (f"ipc: {OURS}", f"udp: {OURS}", 50, "at least", 3),
    (f"udp: {BLOCKING}", f"udp: {OURS}", 50, "at least", 4),
    (f"udp: {OURS}", f"udp: {BLOCKING}", 99, "at most", 1),
    (f"udp: {OURS}", f"udp: {OTHER}", 50, "at most", 1.05),
    (f"ipc: {OURS}", "ipc: floor", 50, "", None),
    (f"ipc: {OURS}", f"ipc: {SPINNING}", 50, "at most", 1.2),
    (f"ipc: {BLOCKING}", f"ipc: {OURS}", 50, "at least", 2),
    (f"ipc: {OURS}", f"ipc: {OTHER}", 50, "", None),
    *(
        row
        for t in ("udp", "ipc")
        for row in [
            (f"{t}, {BUSY}: {OURS}", f"{t}, {BUSY}: {BLOCKING}", 90, "at most", 3),
            (f"{t}, {BUSY}: {OURS}", f"{t}, {BUSY}: {SHORT_SLICES}", 90, "at most", 3),
            (f"{t}, {CAMPAIGN}: {OURS}", f"{t}: {OURS}", 50, "at most", 1.05),
            (f"{t}, {GATEWAY}: {OURS}", f"{t}: {OURS}", 50, "at most", 1.05),
            (f"{t}, {FOREST}: {OURS}", f"{t}: {OURS}", 50, "at most", 1.1),
            (f"{t}: {PYTHON_WARM}", f"{t}: {OURS}", 50, "", None),
            (f"{t}: {PYTHON_BLOCKING}", f"{t}: {MADE_TO_BLOCK}", 50, "", None),
        ]
    ),
]
FIRST_ALARM_LIMIT = 1.2


def _row(
    what: str, times: tuple[float, float], tails: str, sense: str, bound: float | None
) -> dict:
    ratio = times[0] / times[1]
    row = {"ratio of": what, "µs": "{:.1f} / {:.1f}".format(*times), "p99 µs": tails}
    row["ratio"] = round(ratio, 2)
    if bound:
        met = ratio <= bound if sense == "at most" else ratio >= bound
        row |= {"target": f"{sense} {bound:g}", "met": "yes" if met else "NO"}
    return row


def latency_targets(measured: dict[str, Any]) -> list[dict]:
    """`measured` has each row's `Contender` by its name. A target needs both its rows."""
    rows = []
    for first, second, rank, sense, bound in RATIOS:
        if first in measured and second in measured:
            pair = measured[first], measured[second]
            times = pair[0].percentile(rank), pair[1].percentile(rank)
            tails = " / ".join(f"{each.percentile(99):.0f}" for each in pair)
            rows.append(_row(f"p{rank}, {first} / {second}", times, tails, sense, bound))
    for transport in ("udp", "ipc"):
        if ours := measured.get(f"{transport}: {OURS}"):
            assert ours.first_alarms, "the benchmark's shots raised no alarm"
            times = np.median(ours.first_alarms), ours.percentile(50)
            tails = f"{np.percentile(ours.first_alarms, 99):.0f} / {ours.percentile(99):.0f}"
            what = f"p50, {transport}: a first alarm / any verdict"
            rows.append(_row(what, times, tails, "at most", FIRST_ALARM_LIMIT))
    return rows
