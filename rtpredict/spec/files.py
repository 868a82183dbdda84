"""Writing an output file without losing the file that is already there.

Every command writes through `output_file`. It marks the file with its kind and a checksum of its
bytes, and replaces a file only if that mark still holds. If the writing fails, the old file stays.
"""

import errno
import logging
import mmap
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rtpredict.spec.errors import InputError, RunError, option

log = logging.getLogger(__name__)

_BLANK = "0" * 8  # In place of the checksum, which cannot cover itself.
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class OutputKind(NamedTuple):
    """A kind of file that a command writes, and how to tell that rtpredict wrote one."""

    name: str  # It completes "the file is not marked as …".
    # Any further test. An `InputError` or an `OSError` counts as False.
    is_marked: Callable[[Path], bool] = lambda _: True
    endings: tuple[str, ...] = ()  # The file's name must have one of these, if there are any.
    announce: bool = False  # True to log each replacement, for a file that is costly to make.
    tag: str = ""  # The word for this kind in its `mark`. Without one it has no checksum.
    # The last line of a text file, such as "# {}". Without one, the writer puts `mark` in the file.
    comment: str = ""

    @property
    def mark(self) -> str:
        """Its checksum is filled in when the file is whole."""
        return f"rtpredict {self.tag} crc32:{_BLANK}"


class _Checksum(NamedTuple):
    at: int  # Where its digits are in the file.
    stated: bytes
    true: bytes


def _checksum(path: Path, kind: OutputKind) -> _Checksum | None:
    """None if the file has no mark of this kind."""
    start = kind.mark.removesuffix(_BLANK).encode()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if (found := content.rfind(start)) < 0:
            return None
        at, end = found + len(start), found + len(kind.mark)
        with memoryview(content) as view:
            true = zlib.crc32(view[end:], zlib.crc32(view[:at]))
        return _Checksum(at, content[at:end], b"%08x" % true)


def _seal(draft: Path, kind: OutputKind) -> None:
    if kind.comment:
        with draft.open("a", encoding="utf-8") as text:
            text.write(f"\n{kind.comment.format(kind.mark)}\n")
    if _holds_data(draft) and (checksum := _checksum(draft, kind)):
        with draft.open("r+b") as file:
            file.seek(checksum.at)
            file.write(checksum.true)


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


def _objection(path: Path, kind: OutputKind) -> str | None:
    unmarked = f"exists, and is not marked as {kind.name}"
    try:
        if not _holds_data(path):
            return None
        if kind.tag:
            if (checksum := _checksum(path, kind)) is None:
                return unmarked
            if checksum.stated != checksum.true:
                return "has been edited since it was written"
        return None if kind.is_marked(path) else unmarked
    except (InputError, OSError):
        return unmarked


def _refuse_unmarked(path: Path, kind: OutputKind) -> None:
    if objection := _objection(path, kind):
        raise InputError(
            f"{path} {objection}; write to another file, or replace it with {option('force', True)}"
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
        if kind.tag:
            _seal(draft, kind)
        if not force:  # Another program may have written the file in the meantime.
            _refuse_unmarked(path, kind)
        replaced = _holds_data(path)
    if replaced and kind.announce:
        log.warning("the earlier %s has been replaced", path)
