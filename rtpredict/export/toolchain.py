"""The host's C compiler and archiver, which join the object file to the functions of the header."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rtpredict.spec.errors import RunError

STATIC, SHARED = "librtpredict.a", "librtpredict.so"
TIME_LIMIT = 300  # s, for any one program.

# The usual start files would add writable data. With `now`, no step waits for a symbol's look-up.
_SHARED_FLAGS = (
    "-shared",
    "-nostartfiles",
    f"-Wl,-soname,{SHARED},--no-undefined,-z,now,-z,relro,-z,noexecstack",
)


def _tool(variable: str, usual: str, what: str) -> list[str]:
    command = shlex.split(os.environ.get(variable, "")) or [usual]
    if not (path := shutil.which(command[0])):
        raise RunError(
            f"the library needs {what}, and `{command[0]}` was not found; install one (`apt "
            f"install gcc` or `dnf install gcc` brings all that it needs), or name it in {variable}"
        )
    return [str(Path(path).absolute()), *command[1:]]


class Toolchain:
    """It works on the files of one folder."""

    def __init__(self, folder: Path) -> None:
        if sys.platform != "linux":
            raise RunError("the library can be built only on Linux")
        self.folder = folder
        self._compiler = [*_tool("CC", "cc", "a C compiler"), "-std=c99", "-O2"]
        self._archiver = _tool("AR", "ar", "an archiver")

    def _run(self, *command: str) -> None:
        try:
            subprocess.run(
                command, cwd=self.folder, capture_output=True, check=True, timeout=TIME_LIMIT
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            said = (error.stderr or b"").decode(errors="replace").strip()
            raise RunError(f"`{shlex.join(command)}` failed:\n{said}") from None

    def build_libraries(self, source: str, kernels: str) -> None:
        # A stack protector would call a function of libc that writes a message and aborts.
        self._run(*self._compiler, "-fPIC", "-fno-stack-protector", "-c", source, "-o", "library.o")
        self._run(*self._archiver, "rcsD", STATIC, "library.o", kernels)
        self._run(*self._compiler, *_SHARED_FLAGS, "library.o", kernels, "-lm", "-o", SHARED)

    def build_program(self, source: str, library: str) -> Path:
        name = f"{Path(source).stem}-{library}"
        # Unlike the newer kind of path, this one wins over an LD_LIBRARY_PATH with an older export.
        beside = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
        self._run(*self._compiler, source, library, beside, "-lm", "-o", name)
        return self.folder / name
