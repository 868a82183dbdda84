"""`rtpredict.evidence`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtpredict.api.display import Block, Result
from rtpredict.api.evaluate import evaluate
from rtpredict.api.keywords import verb
from rtpredict.api.read import Source, read_source
from rtpredict.api.setups import named_setup
from rtpredict.api.train import MODEL
from rtpredict.report.tables import counted, evidence_in_words
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.evidence import Evidence
from rtpredict.spec.files import output_file, refuse_overwrite
from rtpredict.spec.model import Model, load_model, save_model
from rtpredict.spec.verbs import EvidenceOptions


def _bare(model: Model) -> Model:
    return model.model_copy(update={"evidence": None, "format_version": 3})


@dataclass(frozen=True, repr=False)
class Evidenced(Result):
    """A model with evidence for its warning time. Any verb takes this among its `models`."""

    name: str
    model: Model
    evidence: Evidence
    mitigation_time: float  # s
    in_training: int  # Shots that were left out, since the model was fitted to them.
    path: Path | None = None  # Where it was written.

    @property
    def summary(self) -> dict[str, Any]:
        found = self.evidence
        return {
            **found.warning(self.mitigation_time),
            "threshold": found.threshold,
            "warnings": len(found.warnings),
            "other_alarms": found.other_alarms,
            "in_training": self.in_training,
        }

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """It replaces a file of the same model, since only the evidence changes."""
        path = Path(path)
        kind = MODEL._replace(name="the same model", is_marked=lambda _: False)
        with suppress(InputError):  # `output_file` says what is in the way, if anything is.
            force = force or _bare(load_model(path.absolute())) == _bare(self.model)
        with output_file(path, kind, force=force) as draft:
            save_model(self.model, draft, path.stem)

    def as_json(self) -> dict[str, Any]:
        return {"summary": self.summary}

    def blocks(self) -> list[Block]:
        threshold, seen = self.evidence.threshold, counted(self.in_training)
        return [
            f"Wrote {self.path}. " * bool(self.path)
            + evidence_in_words(self.evidence, self.mitigation_time),
            f"Left out {seen} that it was fitted to." * bool(self.in_training),
            f"This holds at a threshold of {threshold!r}, and the model's own is "
            f"{self.model.threshold!r}. Run it with that threshold, or put that in its file."
            * (threshold != self.model.threshold),
        ]


@verb("machine", "model")
def evidence(source: Source, options: EvidenceOptions) -> Evidenced:
    """Learn from labelled shots how long before a disruption a model's alarms come.

    The result is that model, whose alarms then carry an interval. Without `output` nothing is
    written.
    """
    if len(options.model) != 1:
        raise InputError(f"give one model, with {option('model')}")
    setup = named_setup(options)
    (detector,), machine = setup.detectors, setup.machine
    shots = read_source(source, machine, options)
    scored = evaluate(
        shots,
        machine,
        {detector.name: _bare(detector.model)},
        thresholds={detector.name: detector.threshold},
    ).evaluation
    if not len(scored.overall.tally):
        raise InputError(
            f"{shots.archive}: no shot is both labelled and armed; `rtpredict label` makes a shot "
            f"list for {option('labels')}"
        )
    found = scored.evidence(detector.threshold, detector.model.basis(machine))
    model = _bare(detector.model).model_copy(update={"evidence": found})
    seen, path = len(scored.remarks["in_training"]), options.output
    result = Evidenced(detector.name, model, found, machine.mitigation_time, seen, path)
    if path:
        refuse_overwrite(path, *shots.archive.paths)
        result.save(path, force=options.force)
    return result
