"""`rtpredict study`."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.spec.errors import InputError

if TYPE_CHECKING:
    from rtpredict.analysis.studies.result import Study

Kind = Literal[
    "folds",
    "leave-one-out",
    "hidden-units",
    "saliency",
    "threshold",
    "f-factor",
    "forest",
    "transfer",
    "time-ratio",
    "boundaries",
]
SCANS = ("hidden-units", "threshold", "f-factor", "time-ratio")
PERCEPTRON_FLAGS = ("inputs", "without", "trends", "hidden", "loss", "f_factor", "fits")


def _describe(found: "Study") -> str:
    from rtpredict.analysis.scoring.metrics import TITLES
    from rtpredict.cli.results import baseline, remarks, table, with_interval

    cards = [row.evaluation.overall.figures for row in found.rows]
    columns: list[Sequence[object]] = [
        [found.key, *(row.key for row in found.rows), "Never alarm"],
        *(
            [TITLES[name], *(with_interval(card.get(name)) for card in cards), baseline(last)]
            for name in found.figures
            for last in [cards[-1].get(name)]
        ),
        ["Blind", *(len(row.evaluation.remarks["blind"]) for row in found.rows), "-"],
        ["", *(row.detail for row in found.rows), ""],
    ]
    # A study of few rows has many figures, and fits a terminal better on its side.
    body = table(columns if len(found.rows) <= 2 else list(zip(*columns, strict=True)))
    heading = f"{found.title}.\n{found.description} Brackets hold 95% intervals."
    return "\n\n".join(filter(None, [heading, body, remarks(found.rows[-1].evaluation)]))


def _refuse_idle_flags(context: typer.Context, kind: Kind) -> None:
    """A flag that a study would ignore must not look as if it had acted."""
    idle = [*PERCEPTRON_FLAGS] if kind == "boundaries" else ["features"]
    idle += ["values"] * (kind not in SCANS) + ["folds", "block", "test"] * (
        kind == "leave-one-out"
    )
    idle += {"hidden-units": ["hidden"], "f-factor": ["f_factor"]}.get(kind, [])
    for name in idle:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise InputError(
                f"study {kind} has no use for --{name.replace('_', '-')}; leave it out"
            )
    if not context.params["test"] and (
        kind in ("transfer", "time-ratio") or context.params["test_machine"]
    ):
        raise InputError("give the other machine's shots with --test, and it with --test-machine")


@app.command()
def study(
    context: typer.Context,
    kind: Annotated[Kind, Argument(metavar="STUDY", help="One of those above.")],
    archive: archives.Archives,
    machine: recipes.Machine,
    values: Annotated[str | None, Option(metavar="X,Y,...", help="What a scan tries.")] = None,
    folds: Annotated[int, Option(metavar="N", min=0, help="0 leaves one shot out at a time.")] = 5,
    block: recipes.Block = None,
    test: Annotated[
        list[Path] | None,
        Option(metavar="ARCHIVE", help="Test on these shots in place of folds. Repeatable."),
    ] = None,
    test_machine: Annotated[
        str | None, Option(metavar="M", help="Their machine, if it is another.")
    ] = None,
    inputs: recipes.Inputs = None,
    without: recipes.Without = None,
    trends: recipes.Trends = None,
    hidden: recipes.Hidden = None,
    loss: recipes.Loss = "frames",
    f_factor: recipes.FFactor = 8.0,
    fits: recipes.Fits = 1,
    features: recipes.Features = None,
    false_alarm_rate: recipes.FalseAlarmRate = None,
    seed: recipes.Seed = 0,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, max=1024, help="Processes.  [default: one a core]")
    ] = None,
    as_json: options.Json = False,
    report: options.ReportFile = None,
) -> None:
    """The papers' scans and comparisons, on held-out shots.

    \b
    folds          A perceptron's score over folds of neighbouring shots
    leave-one-out  The same, leaving one shot out at a time
    hidden-units   Its score against the number of hidden units
    saliency       Its score with each input left out in turn
    threshold      Its failures against the threshold, in seconds
    f-factor       Its score against F
    forest         It, beside a random forest on the same inputs
    transfer       It, on another machine
    time-ratio     The same, against the ratio of the machines' times
    boundaries     Maris's table of density-limit predictors
    """
    from joblib import parallel_config

    from rtpredict.analysis import studies
    from rtpredict.analysis.boundary import BoundaryRecipe
    from rtpredict.analysis.examples import can_give, read_examples
    from rtpredict.analysis.validation import Folds, OtherShots, Split
    from rtpredict.archive import open_archive
    from rtpredict.report import replacing_report, write_study_report
    from rtpredict.spec.machine import load_machine

    _refuse_idle_flags(context, kind)
    scanned = recipes.numbers(values, "--values", float)
    profile = load_machine(machine)
    sources = [(archives.archive_from(context, profile), profile)]
    if test:
        other = load_machine(test_machine or machine)
        # Another machine's columns are in its own profile, and its labels in its own shots.
        own: dict[str, Any] = {} if test_machine else {"labels": labels, "columns": column or ()}
        sources.append((open_archive(test, other, causes=cause or (), **own), other))
    count = None if kind == "leave-one-out" else folds or None
    within = Folds.suiting(sources[0][0].numbers, count, block)
    is_maris = kind == "boundaries"
    recipe = (recipes.boundary_recipe if is_maris else recipes.perceptron_recipe)(context)
    helpful = [*recipe.helpful]
    for scaling in studies.scalings().values() if is_maris else ():
        if all(can_give(*source, scaling.quantities) for source in sources):
            helpful += scaling.quantities

    with ExitStack() as stack:
        draft = report and stack.enter_context(replacing_report(report))
        stack.enter_context(parallel_config(n_jobs=jobs or -1))
        examples, *others = (
            read_examples(
                *source, recipe.quantities, helpful, "precursor" if is_maris else "disruption"
            )
            for source in sources
        )
        split: Split = OtherShots(others[0]) if others else within
        if isinstance(recipe, BoundaryRecipe):
            found = studies.boundaries(recipe, examples, split, seed)
        elif kind == "transfer":
            found = studies.transfer(recipe, examples, OtherShots(others[0]), within)
        elif kind in ("folds", "leave-one-out"):
            found = studies.held_out(recipe, examples, split)
        else:
            scan = {"values": scanned} if scanned else {}
            found = getattr(studies, kind.replace("-", "_"))(recipe, examples, split, **scan)
        if draft:
            write_study_report(draft, found)
    print(json.dumps(found.as_json(), allow_nan=False) if as_json else _describe(found))
