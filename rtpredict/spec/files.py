"""Writing an output file without losing the file that is already there.

Every command writes through `output_file`. It replaces a file only if that file carries the mark
of the same kind of output, and it leaves the old file whole if the writing fails.
"""

import errno
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rtpredict.spec.errors import InputError, RunError, option

log = logging.getLogger(__name__)

MARK_BYTES = 4096  # A text file's mark must be this close to its start.
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class OutputKind(NamedTuple):
    """A kind of file that a command writes, and how to tell that rtpredict wrote one."""

    name: str  # It completes "the file is not marked as …".
    is_marked: Callable[[Path], bool]  # An `InputError` or an `OSError` counts as False.
    endings: tuple[str, ...] = ()  # The file's name must have one of these, if there are any.
    announce: bool = False  # True to log each replacement, for a file that is costly to make.


def marked_by(mark: str) -> Callable[[Path], bool]:
    """The test for a text file whose first lines hold `mark`."""

    def is_marked(path: Path) -> bool:
        with path.open("rb") as file:
            return mark.encode() in file.read(MARK_BYTES)

    return is_marked


class DiskFull(RunError):
    """There was no room for an output file."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"cannot write {path}: {reason}; make room, or write to another disk")
        self.path, self.reason = path, reason


@contextmanager
def reporting_full_disk(path: Path) -> Iterator[None]:
    """Turn any library's error for a full disk into one message that names `path`."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        # Polars keeps the system's text but not its error number.
        for reason in _NO_ROOM:
            if reason in str(error):
                raise DiskFull(path, reason) from None
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` if the block succeeds.

    This replaces any file. A command uses `output_file` instead.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file; give a file's name")
    draft = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        with reporting_full_disk(path):
            draft.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        with reporting_full_disk(path):
            yield draft
        draft.replace(path)
    except DiskFull as error:  # The user knows the file's name, and not the draft's.
        raise DiskFull(path if error.path == draft else error.path, error.reason) from None
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwrite(output: Path | None, *inputs: Path) -> None:
    """Refuse to write a result over the data that it came from."""
    if output and output.resolve() in [path.resolve() for path in inputs]:
        raise InputError(f"{output} is also an input; write to another file")


def _holds_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _refuse_unmarked(path: Path, kind: OutputKind) -> None:
    try:
        allowed = not _holds_data(path) or kind.is_marked(path)
    except (InputError, OSError):
        allowed = False
    if not allowed:
        raise InputError(
            f"{path} exists, and is not marked as {kind.name}; write to another file, or replace "
            f"it with {option('force', True)}"
        )


@contextmanager
def output_file(
    path: str | Path, kind: OutputKind, *, force: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a draft of an output, which takes the place of `path` if the block succeeds.

    Enter it before the long work, so that a refusal comes at once. With `force` it replaces any
    file except one of the `inputs`.
    """
    path = Path(path)
    if kind.endings and path.suffix.lower() not in kind.endings:
        raise InputError(f"cannot write {path}: end its name with {' or '.join(kind.endings)}")
    refuse_overwrite(path, *inputs)
    if not force:
        _refuse_unmarked(path, kind)
    with replacing(path) as draft:
        yield draft
        if not force:  # Another program may have written the file in the meantime.
            _refuse_unmarked(path, kind)
        replaced = _holds_data(path)
    if replaced and kind.announce:
        log.warning("the earlier %s has been replaced", path)
