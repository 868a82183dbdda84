"""The host's C compiler and archiver, which build the two libraries from the source."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rtpredict.spec.errors import InputError, RunError, option

STATIC, SHARED = "librtpredict.a", "librtpredict.so"
TIME_LIMIT = 300  # s, for any one program.

# The first is the default.
CPUS = (
    ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "native")
    if platform.machine() == "x86_64"
    else ("generic", "native")
)

# None of these changes a result.
_LIBRARY_FLAGS = (
    *("-O3", "-g", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    "-fno-stack-protector",  # It would call a function of libc that writes a message and aborts.
)
# The usual start files would add writable data. With `now`, no step waits for a symbol's look-up.
_SHARED_FLAGS = (
    "-shared",
    "-nostartfiles",
    f"-Wl,-soname,{SHARED},--no-undefined,-z,now,-z,relro,-z,noexecstack",
)


def checked_cpu(cpu: str | None) -> str:
    if cpu not in (None, *CPUS):
        raise InputError(f"{option('cpu', cpu)}: on this host, give one of {', '.join(CPUS)}")
    return cpu or CPUS[0]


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
        self._compiler = [*_tool("CC", "cc", "a C compiler"), "-std=c99"]
        self._archiver = _tool("AR", "ar", "an archiver")

    def _run(self, *command: str) -> None:
        try:
            subprocess.run(
                command, cwd=self.folder, capture_output=True, check=True, timeout=TIME_LIMIT
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            said = (error.stderr or b"").decode(errors="replace").strip()
            raise RunError(f"`{shlex.join(command)}` failed:\n{said}") from None

    def build_libraries(self, source: str, cpu: str) -> None:
        target = [f"-march={cpu}"] if CPUS[0] == "x86-64" else ["-mcpu=native"] * (cpu == "native")
        target.append(f'-DRTP_CPU="{cpu}"')
        # The debug information names the source as it lies beside the libraries.
        beside = f"-fdebug-prefix-map={self.folder.resolve()}=."
        self._run(
            *self._compiler, *_LIBRARY_FLAGS, *target, beside, "-c", source, "-o", "rtpredict.o"
        )
        self._run(*self._archiver, "rcsD", STATIC, "rtpredict.o")
        self._run(*self._compiler, *_SHARED_FLAGS, "rtpredict.o", "-lm", "-o", SHARED)

    def build_program(self, source: str, library: str) -> Path:
        name = f"{Path(source).stem}-{library}"
        # Unlike the newer kind of path, this one wins over an LD_LIBRARY_PATH with an older export.
        beside = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
        self._run(*self._compiler, source, library, beside, "-lm", "-o", name)
        return self.folder / name
