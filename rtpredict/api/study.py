"""`rtpredict.study`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
from joblib import parallel_config

from rtpredict.analysis import studies
from rtpredict.analysis.examples import can_give, read_examples
from rtpredict.analysis.studies.result import Study
from rtpredict.analysis.validation import FORWARD_STEPS, Folds, Forward, OtherShots
from rtpredict.api import recipes
from rtpredict.api.display import Block, Result
from rtpredict.api.faults import FaultResult, faults
from rtpredict.api.keywords import require_choice, verb
from rtpredict.api.read import Source, read_source
from rtpredict.report import replacing_report
from rtpredict.report.tables import describe_study
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import profile_of
from rtpredict.spec.options import ShotOptions
from rtpredict.spec.verbs import (
    AimOptions,
    BoundaryOptions,
    FaultOptions,
    FitStudyOptions,
    PerceptronOptions,
    ReportOptions,
    StudyOptions,
)


class Design(NamedTuple):
    """One kind of study."""

    run: Callable[..., Study]  # From the recipe, the examples, the split and what it `takes`.
    takes: tuple[str, ...] = ()  # Any of `values`, `folds` and `seed`.
    idle: tuple[str, ...] = ()  # Keywords that it would ignore.
    needs_test: bool = False


DESIGNS = {
    "folds": Design(studies.held_out),
    "leave-one-out": Design(studies.held_out, idle=("folds", "block", "test", "steps")),
    "forward": Design(studies.forward, idle=("folds", "test")),
    "hidden-units": Design(studies.hidden_units, ("values",), idle=("hidden",)),
    "saliency": Design(studies.saliency),
    "threshold": Design(studies.threshold, ("values",)),
    "f-factor": Design(studies.f_factor, ("values",), idle=("f_factor",)),
    "forest": Design(studies.forest),
    "transfer": Design(studies.transfer, ("folds",), needs_test=True),
    "time-ratio": Design(studies.time_ratio, ("values",), needs_test=True),
    "boundaries": Design(studies.boundaries, ("seed",)),
}


@dataclass(frozen=True, repr=False)
class StudyResult(Result):
    study: Study

    @property
    def summary(self) -> dict[str, Any]:
        """The dictionary that `--json` prints."""
        return self.as_json()

    @property
    def table(self) -> pl.DataFrame:
        """A row for each thing that was tried, with each figure and its 95% interval."""
        rows = [
            {"key": row.key, "detail": row.detail}
            | {
                name + ending: value
                for name, figure in row.evaluation.overall.figures.items()
                for ending, value in zip(("", "_low", "_high"), figure[:3], strict=True)
            }
            for row in self.study.rows
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def as_json(self) -> dict[str, Any]:
        return self.study.as_json()

    def blocks(self) -> list[Block]:
        blocks = describe_study(self.study)
        if len(self.study.rows) <= 2:  # Its many figures fit a terminal better on its side.
            blocks["study"] = list(zip(*blocks["study"], strict=True))
        return list(blocks.values())


def _check_settings(kind: str, options: StudyOptions) -> None:
    design, given = DESIGNS[kind], options.given()
    groups = (FitStudyOptions, ShotOptions, ReportOptions)
    used = {"jobs", *(name for group in groups for name in group.model_fields)}
    unused = {"values", "features"}
    if kind == "boundaries":
        unused = {"values", *PerceptronOptions.model_fields} - AimOptions.model_fields.keys()
    used -= {*design.idle, *unused} - {*design.takes}
    options.refuse([name for name in given if name not in used], f"study {kind}")
    for name in ("folds", "test"):
        if name in given and "steps" in given:
            raise InputError(f"give either {option('steps')} or {option(name)}, and not both")
    if "test" not in given and (design.needs_test or "test_machine" in given):
        raise InputError(
            f"give the other machine's shots with {option('test')}, and its profile with "
            f"{option('test_machine')}"
        )


def _test_shots(options: StudyOptions) -> recipes.Offer:
    is_same = options.test_machine is None
    profile = profile_of(options.machine if is_same else options.test_machine)
    # Another machine's columns are in its own profile, and its labels in its own shots.
    shared = ["cause", "arming", *(("labels", "column") if is_same else ())]
    choice = ShotOptions.of({name: options.given().get(name) for name in shared})
    return recipes.Offer(read_source(options.test, profile, choice).archive, profile)


@verb()
def study(
    source: Source, kind: str = "folds", *, options: StudyOptions
) -> StudyResult | FaultResult:
    """Run one of the scans and comparisons of `rtpredict study`, on held-out shots.

    The result has a Polars `table`. Without `jobs`, `joblib.parallel_config` decides where the fits
    run.
    """
    require_choice("kind", kind, [*DESIGNS, "faults"])
    if kind == "faults":  # It fits nothing, and so has settings of its own.
        own = options.model_copy(update={"jobs": None}).narrowed(FaultOptions, "study faults")
        return faults(source, own)
    if options.machine is None:
        raise InputError(f"study {kind} needs a machine: give {option('machine')}")
    _check_settings(kind, options)
    design, profile, report = DESIGNS[kind], profile_of(options.machine), options.report
    own_shots = recipes.Offer(read_source(source, profile, options).archive, profile)
    recipe = (
        recipes.boundary(own_shots, BoundaryOptions.of(options.given(BoundaryOptions)))
        if kind == "boundaries"
        else recipes.perceptron(own_shots, options)
    )
    sources = [own_shots] if options.test is None else [own_shots, _test_shots(options)]
    count = None if kind == "leave-one-out" else options.folds or None
    folds = Folds.suiting(own_shots.archive.numbers, count, options.block)
    taken = {"values": sorted(set(options.values)), "seed": options.seed, "folds": folds}
    is_forward = kind == "forward" or options.steps
    within = Forward(options.steps or FORWARD_STEPS, folds.block) if is_forward else folds
    helpful = [*recipe.helpful]
    for scaling in studies.scalings().values() if kind == "boundaries" else ():
        if all(can_give(each.archive, each.machine, scaling.quantities) for each in sources):
            helpful += scaling.quantities

    with ExitStack() as stack:
        draft = stack.enter_context(replacing_report(report, force=options.force))
        if options.jobs:
            stack.enter_context(parallel_config(n_jobs=options.jobs))
        examples, *tests = (
            read_examples(each.archive, each.machine, recipe.quantities, helpful, recipe.event)
            for each in sources
        )
        split = OtherShots(tests[0]) if tests else within
        found = design.run(recipe, examples, split, **{name: taken[name] for name in design.takes})
        if draft:
            from rtpredict.report.documents import study_page

            draft.write_text(study_page(found), encoding="utf-8")
    return StudyResult(found)
