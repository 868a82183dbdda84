"""Finding an archive's sources, and the reader for each.

A format is a module here with a function `read`, which is a `Reader`, and a row in `FORMATS`.
"""

import importlib
import importlib.util
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rtpredict.archive import recording
from rtpredict.archive.column_map import ColumnMap
from rtpredict.archive.formats.table import MAX_BYTES, Source, Table, Unread, is_zarr_group
from rtpredict.spec.errors import InputError

# It gives a source's tables. The caller reads each one's pieces before it takes the next.
Reader = Callable[[Source, ColumnMap], Iterator[Table]]


class Format(NamedTuple):
    module: str
    endings: tuple[str, ...] = ()  # Of its files' names.
    libraries: tuple[str, ...] = ()  # The extra that installs them has the format's name.
    classes: tuple[str, ...] = ()  # Of its objects in memory, as library.Class.


FORMATS = {
    "text": Format("text", (".csv", ".tsv", ".csv.gz", ".tsv.gz")),
    "parquet": Format("dataframes", (".parquet", ".pq")),
    "netcdf": Format("datasets", (".nc", ".nc4", ".cdf"), ("xarray", "netCDF4")),
    "hdf5": Format("hdf5", (".h5", ".hdf5", ".hdf"), ("h5py",)),
    "recording": Format("", (recording.SUFFIX,)),  # It holds frames, and so gives no table.
    "zarr": Format("datasets", (".zarr",), ("xarray", "zarr")),
    "imas": Format("imas", libraries=("imas",)),
    "pandas": Format("dataframes", classes=("pandas.DataFrame",)),
    "polars": Format("dataframes", classes=("polars.DataFrame", "polars.LazyFrame")),
    "xarray": Format("datasets", classes=("xarray.Dataset", "xarray.DataTree")),
}
_ENDINGS = {ending: name for name, known in FORMATS.items() for ending in known.endings}
_CLASSES = {kind: name for name, known in FORMATS.items() for kind in known.classes}
_PLAIN_TEXT = (".txt", ".dat")  # Beside other archives, these are more often notes than tables.


def _format_of(path: Path) -> str | None:
    if path.is_dir():
        # A store may lack its root, if only some of its groups were copied.
        if is_zarr_group(path) or (
            path.suffix == ".zarr" and any(map(is_zarr_group, path.iterdir()))
        ):
            return "zarr"
        return "imas" if (path / "master.h5").exists() else None
    name = path.name.lower()
    return next((kind for ending, kind in _ENDINGS.items() if name.endswith(ending)), None)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_", "~$")):  # Hidden files, drafts and locks.
            continue
        if path.is_dir() and not _format_of(path):
            yield from _walk(path)
        else:
            yield path


def _in_folder(folder: Path, passed_over: list[Unread]) -> list[Path]:
    every = [path for path in _walk(folder) if path.suffix != ".rtsetup"]  # Part of a recording.
    files = [path for path in every if _format_of(path)] or [
        path
        for path in every
        if path.suffix.lower() in _PLAIN_TEXT and not path.stem.lower().startswith("readme")
    ]
    reason = "in a folder, files are chosen by the endings of their names"
    passed_over += [Unread(str(path), reason) for path in sorted({*every} - {*files})]
    return files


def _on_disk(path: Path, passed_over: list[Unread]) -> Iterator[Source]:
    endings, folder = ", ".join([*_ENDINGS, *_PLAIN_TEXT]), None
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir() and not _format_of(path):
        files, folder = _in_folder(path, passed_over), path
        if not files:
            raise InputError(f"{path}: the folder has no file that ends in {endings}")
    elif _format_of(path) or path.suffix.lower() in _PLAIN_TEXT:
        files = [path]
    else:
        raise InputError(f"{path}: not a known kind of archive; save it as one of {endings}")
    for file in files:
        if not file.exists():
            raise InputError(f"{file}: the link leads to no file; restore it, or remove it")
        yield Source(str(file), _format_of(file) or "text", file, file.stat().st_size, folder)


def _in_memory(data: object, position: str) -> Source:
    """An object is known by the name of its class, so that its library need not be imported."""
    for kind in type(data).__mro__:
        if name := _CLASSES.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            return Source(f"{kind.__name__}{position}", name, data)
    raise InputError(
        f"cannot read shots from an object of type {type(data).__name__}; give a path, a pandas "
        "or Polars DataFrame, an xarray Dataset, or a list of these"
    )


def find_sources(given: Iterable[object]) -> tuple[list[Source], list[Unread]]:
    """Each file, store or object once, and the files of a folder that are passed over."""
    given = list(given)
    found: dict[object, Source] = {}
    passed_over: list[Unread] = []
    for position, each in enumerate(given, 1):
        if isinstance(each, str | Path):
            for source in _on_disk(Path(each), passed_over):
                found.setdefault(source.data.resolve(), source)
        else:
            found.setdefault(id(each), _in_memory(each, f" {position}" * (len(given) > 1)))
    sources = list(found.values())
    if (size := sum(source.size for source in sources)) > MAX_BYTES:
        raise InputError(
            f"{max(sources, key=lambda source: source.size)}: the archive has {size / 1e9:.0f} GB, "
            f"and the limit is {MAX_BYTES / 1e9:.0f} GB; give it in parts"
        )
    return sources, passed_over


def _reader(name: str, source: Source) -> Reader:
    for library in FORMATS[name].libraries:
        if not importlib.util.find_spec(library):
            raise InputError(
                f"{source}: reading it needs {library}; run: pip install 'rtpredict[{name}]'"
            )
    reader: Reader = importlib.import_module(f"{__name__}.{FORMATS[name].module}").read
    return reader


def _is_imas(path: Path) -> bool:
    import netCDF4

    with netCDF4.Dataset(path) as dataset:
        return getattr(dataset, "Conventions", None) == "IMAS"


def read_tables(source: Source, column_map: ColumnMap) -> Iterator[Table]:
    reader = _reader(source.format, source)
    if source.format == "netcdf" and _is_imas(source.data):
        reader = _reader("imas", source)
    return reader(source, column_map)
