"""Reading recordings. A recording is one playing of one shot, as CSV with a row for each frame.

Numbers are written with all their digits, so a replay gives the recorded verdicts exactly.
docs/control-room.md lists the columns, and monitor/recording_file.py writes them.
"""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Final, Literal

import numpy as np
import polars as pl

from rtpredict.spec.documents import validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.setup import Outline, Setup
from rtpredict.spec.shot import UNSAID, Floats, Shot

log = logging.getLogger(__name__)

SUFFIX = ".rtrec"
SETUP_SUFFIX = ".rtsetup"  # A set-up that is too large for a cell. A folder's recordings share it.
VERSION = 2

End = Literal["last", "frames_stopped", "next_shot", "service_lost", "monitor_stopped"]
# The ways to end in which the service may have gone on with the shot, unseen.
UNSEEN_ENDS: Final[dict[End | None, str]] = {
    "service_lost": "the service stopped or restarted",
    "monitor_stopped": "the monitor was stopped",
    None: "the recording breaks off",
}

# Each of these has a column. The list belongs to the format, and any other signal is in `further`.
SIGNALS: Final = (
    *("ip", "bt", "a_minor", "r_major", "kappa", "q95", "li", "beta_n", "n_e", "p_input", "p_rad"),
    *("wmhd", "locked_mode", "n_edge", "t_edge"),
)
# The columns in their order, with the detectors' own columns between these two groups.
FRAME_COLUMNS: Final = {
    **dict.fromkeys(("recording_version", "missed", "shot", "seq"), pl.Int64),
    "time": pl.Float64,
    **dict.fromkeys(("armed", "last", "test"), pl.Int8),
    **dict.fromkeys(SIGNALS, pl.Float64),
    "further": pl.String,
    **dict.fromkeys(("heartbeat", "service_armed", "ready"), pl.Int8),
    **dict.fromkeys(("state", "reason"), pl.String),
}
LATER_COLUMNS: Final = {
    **dict.fromkeys(("alarm", "alarm_detector"), pl.String),
    "alarm_time": pl.Float64,
    **dict.fromkeys(("requests", "faults"), pl.String),
    "latency": pl.Float64,
    **dict.fromkeys(("setup_id", "setup", "silence"), pl.String),
    "missed_after": pl.Int64,
    "end": pl.String,
}
DETECTOR_FIELDS: Final = {"state": pl.String, "score": pl.Float64, "time_to_disruption": pl.Float64}
_NOT_IN_VERSION_1 = {
    *("test", "heartbeat", "service_armed", "ready", "alarm_detector", "alarm_time"),
    *("requests", "faults", "setup_id", "silence", "missed_after", "end"),
}


def detector_column(detector: str, field: str) -> str:
    return f"{detector}.{field}"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"{path}: not a whole recording; give a file as `rtpredict monitor` wrote it"
        ) from None


@lru_cache(maxsize=8)  # The recordings of a campaign share a few set-ups.
def _setup_from(cell: str, folder: Path) -> tuple[Setup, Outline]:
    if cell.endswith(SETUP_SUFFIX):
        path = folder / Path(cell).name
        if not path.is_file():
            raise InputError(f"setup: {path.name} must be in the same folder; copy it there")
        cell = path.read_text(encoding="utf-8")
    setup = validated(Setup, json.loads(cell), "setup")
    return setup, setup.outline()


def _first_row(source: Path | bytes) -> pl.DataFrame:
    return pl.read_csv(source, n_rows=1, infer_schema=False, glob=False)


def _version_and_setup(first: pl.DataFrame, path: Path) -> tuple[int, Setup, Outline]:
    version = int(first["recording_version"].item())
    if not 1 <= version <= VERSION:
        raise InputError(
            f"{path}: recording_version: this release reads versions 1 to {VERSION}; upgrade "
            "rtpredict to read a later one"
        )
    try:
        return version, *_setup_from(first["setup"].item(), path.absolute().parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def recorded_setup(path: str | Path) -> Setup:
    """The machine profile, models and thresholds that were in force."""
    with _reading(Path(path)):
        return _version_and_setup(_first_row(Path(path)), Path(path))[1]


def recordings_by_setup(paths: Iterable[Path]) -> list[tuple[Setup, list[Path]]]:
    """Each different set-up, with the recordings that were made under it."""
    found: dict[str, tuple[Setup, list[Path]]] = {}
    for path in paths:
        with _reading(path):
            _, setup, outline = _version_and_setup(_first_row(path), path)
        found.setdefault(outline["setup_id"], (setup, []))[1].append(path)
    return list(found.values())


class RecordedRows:
    """A recording's rows. The columns that version 1 lacks are filled in, or are null."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _reading(path):
            data = path.read_bytes()
            whole_rows = data[: data.rfind(b"\n") + 1]  # The writer may have stopped within a row.
            self.is_cut = bool(data[len(whole_rows) :].strip())
            first = _first_row(whole_rows)
            self.version, self.setup, self.outline = _version_and_setup(first, path)
            names = list(self.outline["detectors"])
            self.table = _table(whole_rows, first.columns, names, self.version)
            self.shot = int(self.table["shot"][0])
            if not np.isfinite(self.table["time"].to_numpy()).all():
                raise InputError(f"{path}: time: every row needs a finite number")
        last = self.table.row(-1, named=True)
        self.end: End | None = "last" if last["last"] else last["end"]
        self.missed = sum(int(self.table[name].sum()) for name in ("missed", "missed_after"))

    def frames(self) -> Shot:
        """The frames as the service accepted them. Their times need not rise."""
        heartbeats = self.table["heartbeat"]
        table = self.table.filter(heartbeats != 1) if heartbeats.max() else self.table
        signals: dict[str, Floats] = {
            name: table[name].to_numpy(writable=True) for name in SIGNALS if table[name].count()
        }
        try:
            for row, further in enumerate(table["further"]):
                for name, sample in json.loads(further).items() if further else ():
                    if name not in signals:
                        signals[name] = np.full(len(table), np.nan)
                    signals[name][row] = sample
        except (ValueError, TypeError, AttributeError):
            raise InputError(
                f"{self.path}: further: each cell must be a JSON map of numbers"
            ) from None
        armed = table["armed"].fill_null(UNSAID).to_numpy()
        simulated = self.setup.machine.simulated
        return Shot(self.shot, table["time"].to_numpy(), armed, signals, simulated=simulated)


def _table(data: bytes, header: list[str], detectors: Sequence[str], version: int) -> pl.DataFrame:
    own = {
        detector_column(name, field): kind
        for name in detectors
        for field, kind in DETECTOR_FIELDS.items()
    }
    schema = FRAME_COLUMNS | own | LATER_COLUMNS
    # The header may hold a model's name in another form, with its quotes doubled or one added.
    written = dict(zip(own, header[header.index("reason") + 1 :], strict=False))
    absent = _NOT_IN_VERSION_1 if version == 1 else set()
    types = {written.get(name, name): kind for name, kind in schema.items() if name not in absent}
    table = (
        pl.read_csv(data, infer_schema=False, schema_overrides=types)
        .lazy()
        # A blank line has neither of these.
        .filter(pl.col("recording_version").is_not_null() | pl.col("time").is_not_null())
        .rename({in_file: name for name, in_file in written.items()})
        .with_columns(pl.lit(None, schema[name]).alias(name) for name in absent)
        .select(*schema)
        # The writer puts a quote before text that a spreadsheet would take for a formula.
        .with_columns(pl.col("reason", "silence", "alarm_detector").str.replace("^'([=+@-])", "$1"))
    )
    return (_filled_in(table, detectors) if version == 1 else table).collect()


def _filled_in(table: pl.LazyFrame, detectors: Sequence[str]) -> pl.LazyFrame:
    """Add to the rows of version 1 what follows from their other columns."""
    alarmed = [
        pl.when(pl.col(detector_column(name, "state")) == "alarm").then(pl.lit(name))
        for name in detectors
    ]
    return table.with_columns(
        heartbeat=pl.lit(0, pl.Int8),
        service_armed=(pl.col("state") != "idle").cast(pl.Int8),
        alarm_detector=pl.coalesce(*alarmed, pl.lit(None, pl.String)).first().over("alarm"),
        alarm_time=pl.when(pl.col("alarm").is_not_null()).then(pl.first("time").over("alarm")),
    )


def read_recording(path: str | Path) -> Shot:
    """The frames as the service accepted them, with a warning of each gap. There is no label."""
    rows = RecordedRows(Path(path))
    shot = rows.frames()
    if not len(shot.time):
        raise InputError(f"{path}: the monitor missed all {rows.missed} frames of this shot")
    if rows.is_cut:
        log.warning(
            "%s: the last line has no line ending, so it may be cut short, and is left out", path
        )
    if rows.missed:
        log.warning(
            "%s lacks %d frames that the service saw, so its verdicts may not replay exactly",
            path,
            rows.missed,
        )
    if rows.version > 1 and rows.end in UNSEEN_ENDS:  # Version 1 did not record its end.
        log.warning("%s: the end of the shot was not seen: %s", path, UNSEEN_ENDS[rows.end])
    return shot
