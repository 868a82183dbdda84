"""`rtpredict study`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from rtpredict.cli import archives, options, recipes
from rtpredict.cli.app import app
from rtpredict.cli.results import keywords, show

Kind = Literal[
    "folds",
    "leave-one-out",
    "forward",
    "hidden-units",
    "saliency",
    "threshold",
    "f-factor",
    "forest",
    "transfer",
    "time-ratio",
    "boundaries",
    "faults",
]


@app.command()
def study(
    context: typer.Context,
    kind: Annotated[Kind, Argument(metavar="STUDY", help="One of those above.")],
    archive: archives.Archives,
    machine: options.Machine = None,
    model: options.Model = None,
    threshold: options.Threshold = None,
    config: options.Config = None,
    group: Annotated[
        list[str] | None,
        Option(metavar="A,B,...", help="For faults: signals that fail together. Repeatable."),
    ] = None,
    values: Annotated[str | None, Option(metavar="X,Y,...", help="What a scan tries.")] = None,
    folds: Annotated[
        int | None,
        Option(metavar="N", min=0, help="0 leaves one shot out at a time.  [default: 5]"),
    ] = None,
    steps: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="In place of folds, test on later shots in N steps.  [default for forward: 4]",
        ),
    ] = None,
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
    activation: recipes.Activation = None,
    clip: recipes.Clip = None,
    loss: recipes.Loss = None,
    f_factor: recipes.FFactor = None,
    fits: recipes.Fits = None,
    tune: recipes.Tune = False,
    features: recipes.Features = None,
    false_alarm_rate: recipes.FalseAlarmRate = None,
    early_alarm_rate: recipes.EarlyAlarmRate = None,
    miss_cost: recipes.MissCost = None,
    seed: recipes.Seed = None,
    shot: archives.Shots = None,
    cause: archives.Causes = None,
    labels: archives.Labels = None,
    column: archives.Columns = None,
    arming: archives.Arming = "archive",
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, max=1024, help="Processes.  [default: one a core]")
    ] = None,
    as_json: options.Json = False,
    report: options.ReportFile = None,
    force: options.Force = False,
) -> None:
    """Scan a setting, or compare models, on held-out shots.

    \b
    folds          A perceptron's score over folds of neighbouring shots
    leave-one-out  The same, leaving one shot out at a time
    forward        Its score on later shots than it was fitted to, step by step
    hidden-units   Its score against the number of hidden units
    saliency       Its score with each input left out in turn
    threshold      Its failures against the threshold, in seconds
    f-factor       Its score against F
    forest         Its score beside that of a random forest on the same inputs
    transfer       Its score on another machine
    time-ratio     The same, against the ratio of the machines' times
    boundaries     Maris's table of density-limit predictors
    faults         What each fault of each sensor costs a --model
    """
    from rtpredict.api.study import study

    thresholds = options.settings_from(context, use_file=False).threshold or None
    show(study(archive, **keywords(context, jobs=jobs or -1, thresholds=thresholds)), as_json)
