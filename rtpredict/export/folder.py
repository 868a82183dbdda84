"""The files of an export, which are written together or not at all."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rtpredict.export.sources import MARK, is_unedited
from rtpredict.export.toolchain import SHARED, STATIC
from rtpredict.spec.errors import InputError
from rtpredict.spec.files import OutputKind, output_file

HEADER, SOURCE, EXAMPLE = "rtpredict.h", "rtpredict.c", "example.c"
SELF_TEST, TEST_DATA = "selftest.c", "selftest.dat"

_TEXT = OutputKind("an unedited file from `rtpredict export`", is_unedited)
_BINARY = OutputKind(
    "a file from `rtpredict export`", lambda path: MARK.encode() in path.read_bytes()
)
FILES = dict.fromkeys((HEADER, SOURCE, EXAMPLE, SELF_TEST), _TEXT)
FILES |= dict.fromkeys((STATIC, SHARED, TEST_DATA), _BINARY)


@contextmanager
def output_folder(folder: Path, force: bool) -> Iterator[dict[str, Path]]:
    """Yield a draft of each file, by its name. If the block fails, no new folder is left."""
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        with ExitStack() as stack:
            yield {
                name: stack.enter_context(output_file(folder / name, kind, force=force))
                for name, kind in FILES.items()
            }
    except BaseException:
        with suppress(OSError):
            for each in new:
                each.rmdir()
        raise
