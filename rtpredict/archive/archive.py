"""An archive: files of measured or simulated shots, seen as frames."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import UNSAID, Label, Shot

_LABELS = ["disruption_time", "cause", "precursor_start", "precursor_end"]


class Archive:
    def __init__(self, paths: list[Path], period: float, shots: Collection[int]) -> None:
        self.paths, self._period = paths, period
        table = pl.concat(
            pl.read_csv(p, infer_schema_length=None) if p.suffix == ".csv" else pl.read_parquet(p)
            for p in paths
        ).rename({"flattop": "armed", "Wmhd": "wmhd", "aminor": "a_minor"}, strict=False)
        if "p_ohm" in table.columns:
            table = table.with_columns(p_input=pl.col("p_ohm") + pl.col("p_nbi"))
        if "time_until_disrupt" in table.columns:
            table = table.with_columns(
                disruption_time=pl.col("time") + pl.col("time_until_disrupt")
            )
        self._table = table.filter(pl.col("shot").is_in(shots)) if shots else table
        other = {"shot", "time", "armed", "time_until_disrupt", "disrupted", "simulated", *_LABELS}
        self.signals = [c for c in table.columns if c not in other and c != "format_version"]
        self.numbers: list[int] = self._table["shot"].unique().sort().to_list()

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    def shots(
        self, period: float | None = None, signals: Collection[str] | None = None
    ) -> Iterator[Shot]:
        period = period or self._period
        for rows in self._table.sort("shot", "time").partition_by("shot"):
            frame = np.ceil(rows["time"].to_numpy() / period - 1e-3).astype(int)
            time = np.arange(frame[0], frame[-1] + 1) * period
            binned = {}
            for name in [*self.signals, "armed"]:
                if name in rows.columns and (signals is None or name in [*signals, "armed"]):
                    samples = rows[name].cast(pl.Float64).to_numpy()
                    there = np.isfinite(samples)
                    binned[name] = np.full(len(time), np.nan)
                    binned[name][frame[there] - frame[0]] = samples[there]
            armed = np.nan_to_num(binned.pop("armed", time * np.nan), nan=UNSAID).astype(np.int8)
            first = rows.row(0, named=True)
            label = Label(*(first.get(name) for name in _LABELS))
            yield Shot(first["shot"], time, armed, binned, label, first.get("simulated", False))


def open_archive(
    paths: str | Path | Sequence[str | Path],
    machine: Machine | None = None,
    *,
    shots: Collection[int] = (),
    causes: Collection[str] = (),
    labels: str | Path | None = None,
    columns: Sequence[str] = (),
) -> Archive:
    listed = [paths] if isinstance(paths, str | Path) else paths
    return Archive([Path(path) for path in listed], machine.period if machine else 0.01, shots)
