"""Finding an archive's files, and the reader for each."""

import importlib.util
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from rtpredict.archive import recording
from rtpredict.archive.columns import ColumnMap
from rtpredict.archive.table import (
    MAX_BYTES,
    PIECE_CELLS,
    Piece,
    Table,
    check_rows,
    heading,
)
from rtpredict.archive.text import read_text
from rtpredict.spec.errors import InputError

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".nc", ".nc4", ".cdf"], "netcdf"),
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], "hdf5"),
    recording.SUFFIX: "recording",
}
_NAMED_ONLY = (".txt", ".dat")  # In a folder, these are more often notes than tables.
_EXTRAS = {
    "netcdf": ("xarray", "netCDF4"),
    "hdf5": ("h5py",),
    "zarr": ("xarray", "zarr"),
    "imas": ("imas",),
}


def format_of(path: Path) -> str | None:
    if path.is_dir():
        if (path / "zarr.json").exists() or (path / ".zgroup").exists():
            return "zarr"
        return "imas" if (path / "master.h5").exists() else None
    name = path.name.lower()
    return next((kind for ending, kind in FORMATS.items() if name.endswith(ending)), None)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_", "~$")):  # Hidden files, drafts and locks.
            continue
        if format_of(path):
            yield path
        elif path.is_dir():
            yield from _walk(path)


def find_files(paths: Iterable[Path]) -> dict[Path, int]:
    """Each file or store once, with its size in bytes."""
    found: dict[Path, Path] = {}
    endings = ", ".join([*FORMATS, ".zarr"])
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir() and not format_of(path):
            inside = list(_walk(path))
            if not inside:
                raise InputError(f"{path}: the folder has no file that ends in {endings}")
        elif format_of(path) or path.suffix.lower() in _NAMED_ONLY:
            inside = [path]
        else:
            raise InputError(f"{path}: not a known kind of archive; save it as one of {endings}")
        for file in inside:
            if not file.exists():
                raise InputError(f"{file}: the link leads to no file; restore it, or remove it")
            found.setdefault(file.resolve(), file)
    sizes = {path: path.stat().st_size for path in found.values()}
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(
            f"{max(sizes, key=sizes.__getitem__)}: the archive has {sum(sizes.values()) / 1e9:.0f} "
            f"GB, and the limit is {MAX_BYTES / 1e9:.0f} GB; give it in parts"
        )
    return sizes


def _require(extra: str, path: Path) -> None:
    for library in _EXTRAS[extra]:
        if not importlib.util.find_spec(library):
            raise InputError(
                f"{path}: reading it needs {library}; run: pip install 'rtpredict[{extra}]'"
            )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn what a library says of a damaged file into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read ({cause}); is it whole?") from None


def _read_parquet(path: Path) -> Iterator[Table]:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = rows.collect_schema()
    count = rows.select(pl.len()).collect().item()
    check_rows(path, count)
    spans = [name for name, kind in schema.items() if kind == pl.Duration]
    if spans:
        rows = rows.with_columns(pl.col(spans).dt.total_nanoseconds() / 1e9)
    headings = [heading(n)._replace(unit="s") if n in spans else heading(n) for n in schema]
    step = PIECE_CELLS // max(len(schema), 1)
    size = path.stat().st_size * step // max(count, step)
    pieces = (Piece(rows.slice(at, step).collect(), at + 1, size) for at in range(0, count, step))
    yield Table(path, tuple(headings), pieces)


def _is_imas(path: Path) -> bool:
    import netCDF4

    with netCDF4.Dataset(path) as dataset:
        return getattr(dataset, "Conventions", None) == "IMAS"


def read_tables(path: Path, column_map: ColumnMap) -> Iterator[Table]:
    """A file's tables. Read each one's pieces before taking the next."""
    kind = format_of(path) or "text"
    if kind == "text":
        return read_text(path, column_map)
    if kind == "parquet":
        return _read_parquet(path)
    _require(kind, path)
    if kind == "imas" or (kind == "netcdf" and _is_imas(path)):
        _require("imas", path)
        from rtpredict.archive.imas_summary import read_summary

        return read_summary(path)
    if kind == "hdf5":
        from rtpredict.archive.hdf5 import read_hdf5

        return read_hdf5(path, column_map)
    from rtpredict.archive.netcdf import read_groups

    return read_groups(path, column_map, "zarr" if kind == "zarr" else "netcdf4")


def read_shot_list(path: Path, column_map: ColumnMap) -> Iterator[Table]:
    kind = format_of(path)
    if not path.is_file():
        raise InputError(f"--labels {path}: no such file")
    if kind == "parquet":
        return _read_parquet(path)
    if kind == "text" or path.suffix.lower() in _NAMED_ONLY:
        return read_text(path, column_map, "shot")
    raise InputError(f"--labels {path}: save the shot list as CSV or Parquet")
