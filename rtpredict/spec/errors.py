"""The errors that reach a user as one message, and how a message names an option."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

# A keyword has its flag's name, but these take several values and are plural.
PLURAL_KEYWORDS = {name: f"{name}s" for name in ("cause", "column", "model", "shot", "threshold")}

_in_command = False


class InputError(ValueError):
    """A setting, file or argument is wrong. The message names it and the fix. Exit status 2."""


class RunError(RuntimeError):
    """The input was right but the job could not be done. Exit status 1."""


class MalformedFrame(InputError):
    """A message is no frame. The engine that was given it is as it was."""


def option(name: str, value: object = None) -> str:
    """An option as this user gives it: a flag in a command, and a keyword in Python.

    `option("test_machine")` is `--test-machine` or `test_machine=`, and
    `option("column", "ip=[MA]")` is `--column 'ip=[MA]'` or `columns='ip=[MA]'`.
    """
    if _in_command:
        flag = "--" + name.replace("_", "-")
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    shown = "" if value is None else repr(value if isinstance(value, int | float) else str(value))
    return f"{PLURAL_KEYWORDS.get(name, name)}={shown}"


def in_command() -> bool:
    """Whether the user gave a command, and not a call in Python."""
    return _in_command


@contextmanager
def naming_flags(wanted: bool = True) -> Iterator[None]:
    """Make `option` name flags, in every thread. Each command runs inside this."""
    global _in_command
    before, _in_command = _in_command, wanted
    try:
        yield
    finally:
        _in_command = before
