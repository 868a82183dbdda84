"""Other rtpredict commands as child processes, which end when their parent does."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import BinaryIO, NamedTuple

from rtpredict.spec.errors import InputError, RunError
from rtpredict.spec.settings import ROLES, Settings

START_TIMEOUT = 180.0  # s. The first start after an install compiles the kernels.


@contextmanager
def child(arguments: list[str], stderr: BinaryIO | int) -> Iterator[subprocess.Popen[bytes]]:
    # -P keeps a folder named rtpredict in the working directory from standing in for the package.
    command = [sys.executable, "-P", "-m", "rtpredict", *arguments, f"--parent={os.getpid()}"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=stderr
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()


def _serve_arguments(settings: Settings) -> list[str]:
    arguments = ["serve", f"--machine={settings.machine}"]
    arguments += [f"--{role}={getattr(settings, role)}" for role in ROLES]
    arguments += [f"--plain={role}" for role in settings.plain]
    for role in ("model", "request", "advise"):
        arguments += [f"--{role}={model}" for model in getattr(settings, role)]
    arguments += [f"--threshold={name}={value!r}" for name, value in settings.threshold.items()]
    arguments += [f"--signals={','.join(settings.signals)}"] if settings.signals else []
    if settings.mitigation_time:
        arguments.append(f"--mitigation-time={settings.mitigation_time!r}")
    return arguments


def wait_for_line(process: subprocess.Popen[bytes], log: Path, pattern: str, what: str) -> str:
    """What the pattern's group matches in a child's log, or else the error with which it ended."""
    deadline = monotonic() + START_TIMEOUT
    while not (found := re.search(pattern, log.read_text(errors="replace"), re.DOTALL)):
        if monotonic() > deadline:
            raise RunError(f"{what} was not ready within {START_TIMEOUT:g} s")
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(0.01)
            message = log.read_text().strip().removeprefix("rtpredict: error: ")
            raise (InputError if status == 2 else RunError)(message or f"{what} did not start")
    return found[1]


class OwnService(NamedTuple):
    settings: Settings
    process: subprocess.Popen[bytes]
    log: Path

    def ready(self) -> Settings:
        """Wait until its log says that it is ready, and return the settings by which to reach it.

        A heartbeat would not do: on a given endpoint it might be another service's.
        """
        wait_for_line(self.process, self.log, "(serve: ready on)", "the service")
        return self.settings


@contextmanager
def own_service(settings: Settings) -> Iterator[OwnService]:
    """Start a service with these models.

    An endpoint that is not given is private to this run, so that a replay cannot reach a real
    mitigation system by default.
    """
    if settings.key:
        raise InputError(
            "key: a service that replay starts takes no keys; leave out --machine and --model to "
            "play into a running one"
        )
    with tempfile.TemporaryDirectory(prefix="rtpredict-") as folder:
        private: dict[str, str] = {
            role: getattr(settings, role) or f"ipc://{folder}/{role}" for role in ROLES
        }
        settings, log = settings.model_copy(update=private), Path(folder, "log")
        with log.open("wb") as stderr, child(_serve_arguments(settings), stderr) as process:
            try:
                yield OwnService(settings, process, log)
            except RunError as error:
                if not process.poll() or b"serve: ready on" not in log.read_bytes():
                    raise
                raise RunError(f"{error}. Its log:\n{log.read_text()}") from None
