"""The flags that `evaluate`, `train` and `study` share. Their defaults are in `rtpredict.api`."""

from typing import Annotated, Literal

from typer import Option

Machine = Annotated[str, Option(metavar="M", help="A shipped machine, or a profile's path.")]
Inputs = Annotated[
    str | None,
    Option(metavar="A,B,...", help="Signals, features and trends, in place of the paper's seven."),
]
Without = Annotated[str | None, Option(metavar="A,B,...", help="Inputs to leave out.")]
Trends = Annotated[
    str | None,
    Option(metavar="MS,MS,...", help="Add each input's trend with each of these memories."),
]
Hidden = Annotated[str | None, Option(metavar="N,N,...", help="Units in each hidden layer.")]
Activation = Annotated[
    Literal["sigmoid", "relu"] | None, Option(help="Of the hidden units.  [default: sigmoid]")
]
Clip = Annotated[
    float | None,
    Option(metavar="SHARE", help="Clip each input in this share of the armed frames, at each end."),
]
Loss = Annotated[
    Literal["frames", "shots"] | None,
    Option(help="The paper's least squares, or a loss on each shot's soft maximum."),
]
FFactor = Annotated[
    float | None, Option(metavar="F", help="The confinement time over the target's time constant.")
]
Fits = Annotated[
    int | None, Option(metavar="N", min=1, max=100, help="Fits to merge into one network.")
]
Tune = Annotated[
    bool,
    Option("--tune", help="Try a few settings of the fit, and choose within the training shots."),
]
Seed = Annotated[
    int | None, Option(metavar="N", min=0, max=2**32 - 1, help="For all that is random.")
]
FalseAlarmRate = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        min=0,
        max=0.999,
        help="Choose the threshold by this share of quiet shots with an alarm.",
    ),
]
EarlyAlarmRate = Annotated[
    float | None,
    Option(metavar="SHARE", help="Choose the threshold by this share of early alarms."),
]
MissCost = Annotated[
    float | None,
    Option(metavar="N", help="Choose the threshold as if a miss cost N false or early alarms."),
]
AllFigures = Annotated[
    bool, Option("--all-figures", help="Print every figure, and not only the main ones.")
]
Features = Annotated[
    str | None,
    Option(
        metavar="SET",
        help="engineering, edge, dimensionless (the default), or A,B,... with the limited first.",
    ),
]
Block = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        help="Shot numbers that share a fold.  [default: 20, or 1000 if they hold the date]",
    ),
]
