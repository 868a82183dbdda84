"""The commands that only call their function in `rtpredict.api`, and print its result."""

from typing import Annotated

from typer import Argument

import rtpredict
from rtpredict.cli.app import Archives, Json, command, show
from rtpredict.spec import verbs


@command()
def label(archive: Archives, options: verbs.LabelOptions, as_json: Json = False) -> None:
    """Label shots by rule, from the current quench. --labels reads the list."""
    show(rtpredict.label(archive, **options.given()), as_json)


@command(required="output")
def calibrate(archive: Archives, options: verbs.CalibrateOptions) -> None:
    """Make a machine profile from a machine's shots. It needs no disruptions."""
    show(rtpredict.calibrate(archive, **options.given()))


@command()
def evaluate(archive: Archives, options: verbs.EvaluateOptions, as_json: Json = False) -> None:
    """Score models on an archive, with the service's own engine.

    It also finds each model's threshold for an aim: by default, an alarm in 5% of quiet shots.
    """
    show(rtpredict.evaluate(archive, **options.given()), as_json)


@command(required="machine")
def compare(archive: Archives, options: verbs.CompareOptions, as_json: Json = False) -> None:
    """Compare models on the same shots.

    It gives their paired differences, and the shots on which they differ.
    """
    show(rtpredict.compare(archive, **options.given()), as_json)


@command(required="machine output", without="mitigation_time")
def evidence(archive: Archives, options: verbs.EvidenceOptions, as_json: Json = False) -> None:
    """Give a model's alarms a warning interval, from labelled shots."""
    show(rtpredict.evidence(archive, **options.given()), as_json)


@command()
def study(
    kind: Annotated[verbs.StudyKind, Argument(metavar="STUDY", help="One of those above.")],
    archive: Archives,
    options: verbs.StudyOptions,
    as_json: Json = False,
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
    show(rtpredict.study(archive, kind, **{"jobs": -1} | options.given()), as_json)
