"""`rtpredict.study(source, "faults")`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from rtpredict.analysis.running import read_shots
from rtpredict.analysis.studies.faults import Cost, FaultStudy, study_faults
from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import names_in, several
from rtpredict.api.read import Choice, Source, open_source
from rtpredict.api.setups import Models, log_cautions, setup_of
from rtpredict.report import replacing_report
from rtpredict.report.fault_page import fault_page
from rtpredict.spec.machine import Profile
from rtpredict.spec.setup import require_signals

FAULT_KEYWORDS = {
    "models",
    "thresholds",
    "mitigation_time",
    "config",
    "group",
    *Choice.__annotations__,
}
COUNTS = ("silent_misses", "invalid_misses", "false_alarms", "hidden_alarms")


@dataclass(frozen=True, repr=False)
class FaultResult(Result):
    study: FaultStudy

    @property
    def table(self) -> pl.DataFrame:
        """A row for each fault of each signal or group, with its counts of shots."""
        return pl.DataFrame(
            self.study.costs, schema=Cost._fields, orient="row", infer_schema_length=None
        )

    def _of(self, count: str) -> int:
        return self.study.quiet if count == "false_alarms" else self.study.caught

    def _kinds(self) -> dict[str, dict[str, Any]]:
        """For each kind of fault and each count: its share over all trials, and its worst trial."""
        kinds: dict[str, dict[str, Any]] = {}
        for kind, group in groupby(self.study.costs, lambda cost: cost.kind):
            costs, kinds[kind] = list(group), {}
            for count in (c for c in COUNTS if self._of(c) and getattr(costs[0], c) is not None):
                shares = [getattr(cost, count) / self._of(count) for cost in costs]
                worst = costs[shares.index(max(shares))]
                kinds[kind][count] = {
                    "share": sum(shares) / len(shares),
                    "worst_share": max(shares),
                    "worst_target": worst.target if max(shares) else None,
                }
        return kinds

    @property
    def summary(self) -> dict[str, Any]:
        found = self.study
        counts = ("shots", "caught", "quiet", "thinned", "armed_frames", "invalid_frames")
        return {
            "machine": found.setup.machine.name,
            "setup_id": found.setup.id,
            "simulated": found.simulated,
            "arming": found.arming,
            **{name: getattr(found, name) for name in counts},
            "invalid_shots": found.invalid_shots.as_json(),
            "hidden_alarms": found.hidden_alarms,
            "targets": found.targets,
            "kinds": self._kinds(),
        }

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary, "rows": [cost._asdict() for cost in self.study.costs]}

    def blocks(self) -> list[Block]:
        def worst(found: dict[str, Any]) -> str:
            if not found.get("worst_target"):
                return "-"
            return f"{found['worst_share']:.0%}: {found['worst_target']}"

        rows = [
            [
                kind,
                *(f"{found[count]['share']:.1%}" if count in found else "-" for count in COUNTS),
                *(worst(found.get(count, {})) for count in ("silent_misses", "false_alarms")),
            ]
            for kind, found in self._kinds().items()
        ]
        heads = ["Fault", "Missed in silence", "Missed, invalid", "False alarms", "Hidden"]
        return [
            self.study.description,
            [[*heads, "Most missed in silence", "Most false alarms"], *rows],
            "Each share is the mean over the signals and groups. The JSON and the report have them "
            "one by one. An alarm is hidden if it comes in time only without the learnt limits.",
        ]


def faults(
    source: Source,
    machine: Profile | None = None,
    models: Models = None,
    *,
    thresholds: Mapping[str, float] | None = None,
    mitigation_time: float | None = None,
    config: str | Path | None = None,
    group: str | Sequence[str] | None = None,
    report: str | Path | None = None,
    force: bool = False,
    **choice: Unpack[Choice],
) -> FaultResult:
    """Each `group` names signals that fail together, with commas between them."""
    setup = setup_of(machine, models, None, thresholds, mitigation_time, config)
    archive, outline = open_source(source, setup.machine, **choice), setup.outline()
    require_signals(outline, archive.signals, archive)
    log_cautions(setup)
    groups = {text: names_in(text) for text in several(group)}
    needed = [name for detector in setup.detectors for name in detector.model.input_names]
    with ExitStack() as files:
        draft = files.enter_context(replacing_report(report, force=force)) if report else None
        found = study_faults(setup, read_shots(archive, setup.machine, needed), groups)
        if draft:
            draft.write_text(fault_page(found), encoding="utf-8")
    return FaultResult(found)
