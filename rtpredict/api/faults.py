"""`rtpredict.study(source, "faults")`."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl

from rtpredict.analysis.running import read_shots
from rtpredict.analysis.studies.faults import Cost, FaultStudy, study_faults
from rtpredict.api.display import Block, Result
from rtpredict.api.read import Source, read_source
from rtpredict.api.setups import log_cautions, named_setup
from rtpredict.report import replacing_report
from rtpredict.spec.options import names_in
from rtpredict.spec.setup import require_signals
from rtpredict.spec.verbs import FaultOptions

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


def faults(source: Source, options: FaultOptions) -> FaultResult:
    setup = named_setup(options)
    archive = read_source(source, setup.machine, options).archive
    require_signals(setup.outline(), archive.signals, archive)
    log_cautions(setup)
    groups = {text: names_in(text) for text in options.group}
    with replacing_report(options.report, force=options.force) as draft:
        result = FaultResult(
            study_faults(setup, read_shots(archive, setup.machine, setup.signals), groups)
        )
        if draft:
            from rtpredict.report.documents import fault_page

            page = fault_page(result.study, result.summary["kinds"], result.blocks())
            draft.write_text(page, encoding="utf-8")
    return result
