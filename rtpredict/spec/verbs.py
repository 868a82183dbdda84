"""The settings of each verb: a function in `rtpredict.api`, and the command of the same name."""

from pathlib import Path
from typing import Any, Literal

from rtpredict.spec.options import (
    ARCHIVES,
    ConfigOptions,
    Counts,
    ForceOptions,
    MachineOptions,
    Many,
    ModelOptions,
    Models,
    Names,
    Numbers,
    Options,
    ReadOptions,
    SetupOptions,
    ShotOptions,
    setting,
    switch,
)

StudyKind = Literal[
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


class SourceOptions(MachineOptions, ShotOptions):
    """Of `read`."""


class LabelOptions(MachineOptions, ReadOptions, ForceOptions):
    output: Path | None = setting(None, "FILE", "The shot list to write, as CSV or Parquet.")
    real_zeros: bool = switch("Take a current of exactly 0 as measured, and not as lost.")


class ProfileOptions(Options):
    """The fields of a profile that shots cannot show."""

    name: str | None = setting(None, "NAME", "The machine's.  [default: from FILE]")
    period: float | None = setting(None, "S", "Seconds between frames.")
    mitigation_time: float | None = setting(None, "S", "Seconds that mitigation takes.")
    prediction_time: float | None = setting(None, "S", "An alarm further ahead than this is early.")
    locked_mode_full_scale: float | None = setting(
        None, "X", "The amplitude of a locked mode, in your unit."
    )


class CalibrateOptions(ProfileOptions, ShotOptions, ForceOptions):
    output: Path | None = setting(None, "FILE", "The profile to write.")
    machine: Any = setting(None, "M", "A profile to start from and amend.")
    model: Models = setting([], "X", "Also find ranges for this model's inputs.")


class EventOptions(Options):
    event: Literal["disruption", "precursor"] = setting(
        "disruption",
        "",
        "Measure warnings to the disruption, or to the end of a labelled precursor.",
    )


class AimOptions(Options):
    false_alarm_rate: float | None = setting(
        None, "SHARE", "Choose the threshold by this share of quiet shots with an alarm."
    )
    early_alarm_rate: float | None = setting(
        None, "SHARE", "Choose the threshold by this share of early alarms."
    )
    miss_cost: float | None = setting(
        None, "N", "Choose the threshold as if a miss cost N false or early alarms."
    )


class FigureOptions(Options):
    all_figures: bool = switch("Print every figure, and not only the main ones.")


class ReportOptions(ForceOptions):
    report: Path | None = setting(None, "FILE.html", "Write a self-contained report.")


class ScoreOptions(EventOptions, FigureOptions, ReportOptions):
    """How shots are scored, and what is written of them."""

    trace: Path | None = setting(None, "FILE", "Write a row a frame, as CSV or Parquet.")


class EvaluateOptions(SetupOptions, ConfigOptions, ShotOptions, AimOptions, ScoreOptions):
    explain: bool = switch("Say why each shot alarmed or did not.")


class CompareOptions(ModelOptions, ShotOptions, EventOptions, ReportOptions):
    model: Models = setting([], "X", "A shipped model or a model's path. Give two or more.")


class EvidenceOptions(ModelOptions, ShotOptions, ForceOptions):
    model: Models = setting([], "X", "A shipped model or a model's path. Give one.")
    output: Path | None = setting(None, "FILE", "The model to write, which may be its own file.")


class InputOptions(AimOptions):
    """What a perceptron and a forest share."""

    inputs: Names = setting(
        [], "A,B,...", "Signals, features and trends, in place of the paper's seven."
    )
    without: Names = setting([], "A,B,...", "Inputs to leave out.")
    trends: Counts | None = setting(
        None, "MS,MS,...", "Add each input's trend with each of these memories."
    )
    tune: bool = switch("Try a few settings of the fit, and choose within the training shots.")
    seed: int = setting(0, "N", "For all that is random.", ge=0, lt=2**32)


class PerceptronOptions(InputOptions):
    """Those that are None have defaults that depend on the shots."""

    hidden: Counts | None = setting(None, "N,N,...", "Units in each hidden layer.")
    activation: Literal["sigmoid", "relu"] = setting("sigmoid", "", "Of the hidden units.")
    clip: float = setting(
        0.0,
        "SHARE",
        "Clip each input in this share of the armed frames, at each end.",
        ge=0,
        le=0.25,
    )
    loss: Literal["frames", "shots"] | None = setting(
        None, "", "The paper's least squares, or a loss on each shot's soft maximum."
    )
    f_factor: float | None = setting(
        None, "F", "The confinement time over the target's time constant."
    )
    fits: int | None = setting(None, "N", "Fits to merge into one network.", ge=1, le=100)


class FeatureOptions(AimOptions):
    features: Names = setting(
        [],
        "SET",
        "engineering, edge, dimensionless (the default), or A,B,... with the limited first.",
    )


class BoundaryOptions(FeatureOptions):
    method: Literal["svm", "regression"] = setting("svm", "", "How to fit it.")
    scaling: Any = setting(None, "X", "Keep this boundary's exponents, and fit only its threshold.")


class ForestOptions(InputOptions):
    method: Literal["random", "boosted"] = setting(
        "random", "", "A random forest, or gradient boosting."
    )
    trees: int = setting(100, "N", "How many to grow.", ge=1)
    depth: int | None = setting(None, "N", "Of each tree.  [default: any; 3 if boosted]", ge=1)


class FoldOptions(Options):
    folds: int = setting(5, "N", "Folds for the held-out score. 0 skips it.", ge=0)
    block: int | None = setting(
        None,
        "N",
        "Shot numbers that share a fold.  [default: 20, or 1000 if they hold the date]",
        ge=1,
    )


class ModelFileOptions(MachineOptions, ForceOptions):
    """What a verb that makes a model takes."""

    output: Path | None = setting(None, "FILE", "The model to write.")
    source: str | None = setting(None, "TEXT", "Whom to credit, as the model will say.")
    terms: str | None = setting(None, "TEXT", "Limits on its use, such as the data brings.")
    command: str | None = None  # Recorded as the model's origin, in place of the call in Python.


class TrainOptions(ModelFileOptions, FoldOptions, ShotOptions, FigureOptions):
    """What every kind of training takes."""


class TrainPerceptron(PerceptronOptions, TrainOptions):
    pass


class TrainBoundary(BoundaryOptions, TrainOptions):
    pass


class TrainForest(ForestOptions, TrainOptions):
    pass


class TrainAnyKind(TrainPerceptron, TrainBoundary, TrainForest):
    """Of the function, which takes the kind as an argument."""

    method: Any = setting(None, "", "How to fit a boundary or a forest.")


class FaultOptions(ModelOptions, ConfigOptions, ShotOptions, ReportOptions):
    """Of `study faults`, which fits nothing."""

    group: Many[str] = setting([], "A,B,...", "For faults: signals that fail together.")


class FitStudyOptions(MachineOptions, PerceptronOptions, FeatureOptions, FoldOptions):
    """What the other studies fit, and how they hold shots out."""

    values: Numbers = setting([], "X,Y,...", "What a scan tries.")
    folds: int = setting(5, "N", "How many. 0 leaves one shot out at a time.", ge=0)
    steps: int | None = setting(
        None,
        "N",
        "In place of folds, test on later shots in N steps.  [default for forward: 4]",
        ge=1,
    )
    test: Any = setting(None, ARCHIVES, "Test on these shots in place of folds.")
    test_machine: Any = setting(None, "M", "Their machine, if it is another.")


class StudyOptions(FitStudyOptions, FaultOptions):
    jobs: int | None = setting(None, "N", "Processes.  [default: one a core]", ge=-1024, le=1024)


class ImportOptions(ModelFileOptions, ShotOptions):
    inputs: Names = setting(
        ..., "A,B,...", "The signal, feature or trend of each column, in order."
    )
    threshold: float = setting(..., "P", "The probability at which it alarms.")
    window: int | None = setting(
        None,
        "N",
        "Run the graph on the last N frames. With 0, its state runs through the whole shot.  "
        "[default: the length of its time axis, if that is fixed]",
        ge=0,
    )
    archive: Any = setting(None, ARCHIVES, "Shots, for calm values and usual ranges.")
    probability: str | None = setting(None, "NAME", "Which output to read, if there are several.")
    disruptive_class: Any = setting(
        None, "LABEL", "Which class is a disruption.  [default: 1, of 0 and 1]"
    )
    logits: bool = switch("The output lacks its last sigmoid or softmax.")
