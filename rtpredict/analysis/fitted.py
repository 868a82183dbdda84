"""The traces and the score of one fitted predictor on some examples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from rtpredict.analysis.examples import Examples
from rtpredict.analysis.running import under_profile_arming
from rtpredict.analysis.scoring import score_shots
from rtpredict.analysis.scoring.evaluation import Evaluation
from rtpredict.engine import Engine
from rtpredict.spec.model import Model
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.shot import UNSAID, Floats, Trace

NAME = "model"  # Of the one detector in these traces.


class Baseline(ABC):
    """A predictor that the engine cannot run. Its features and two-step rule are the engine's."""

    @abstractmethod
    def scores(self, examples: Examples) -> Floats:
        """For each frame of the timeline: 1 at the threshold, and NaN where it is blind."""


def traces_from(examples: Examples, scores: Floats) -> list[Trace]:
    """Enough of a trace to be scored, from a score for each frame of the timeline."""
    line = examples.timeline()
    alarms = line.tally(line.levels(scores))["alarm_time"].tolist()
    return [
        Trace(
            shot=example.shot.number,
            time=example.shot.time,
            state=np.zeros(len(part), np.int8),
            armed=example.armed,
            scores={NAME: part},
            time_to_disruption={},
            features={},
            alarm_time=None if isnan(alarm) else alarm,
            alarm_detector=None if isnan(alarm) else NAME,
        )
        for example, part, alarm in zip(
            examples.shots, np.split(scores, line.starts[1:]), alarms, strict=True
        )
    ]


def traces(fitted: Model | Baseline, examples: Examples, both_armings: bool = True) -> list[Trace]:
    """One for each of the examples. That of a shot with an arming column carries a second."""
    if isinstance(fitted, Baseline):
        return traces_from(examples, fitted.scores(examples))
    machine = examples.machine
    engine = Engine(Setup(machine=machine, detectors=[place(NAME, fitted, machine)]))
    return [
        replace(engine.run(shot), under_profile=under_profile_arming(engine, shot))
        if both_armings and (shot.armed != UNSAID).any()
        else engine.run(shot)
        for shot in (example.shot for example in examples.shots)
    ]


def score_traces(
    examples: Examples, found: Sequence[Trace], time_constant: float | None = None
) -> Evaluation:
    """`found` has a trace for each of the examples."""
    outline = Setup(machine=examples.machine).outline()
    outline["detectors"][NAME] = {
        "kind": NAME,
        "predicts_time": bool(time_constant),
        "role": "alarm",
        "advisory": False,
        "signals": [],
    }
    return score_shots(
        zip([example.shot for example in examples.shots], found, strict=True),
        outline,
        event=examples.rule.event,
        time_constants={NAME: time_constant} if time_constant else None,
    )
