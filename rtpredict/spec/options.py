"""How a setting is declared, and the settings that many commands share.

A setting is a field of an `Options`, with its type, default and help. Its flag (`cli.app`), its
keyword (`api.keywords`) and its key in the settings file (`spec.settings`) all come from that.
Every command loads this module, so it loads no large library.
"""

import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from inspect import get_annotations
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from rtpredict.spec.documents import Positive, Spec
from rtpredict.spec.errors import InputError, in_command, option

MAX_NUMBER = 1e6
MAIN = ("machine", "model", "output")
ARCHIVES = "ARCHIVE"  # The metavar of a setting that takes a source of shots.

Item = TypeVar("Item")
OptionsT = TypeVar("OptionsT", bound="Options")


def setting(default: Any, metavar: str, help: str, **limits: Any) -> Any:
    """A default of `...` makes it required. The `limits` are pydantic's, such as `ge=1`."""
    return Field(default, title=metavar, description=help, **limits)


def switch(help: str, *, negatable: bool = False) -> Any:
    """With `negatable` it has a second flag, `--no-...`, to undo a settings file."""
    return setting(False, "", help, json_schema_extra={"negatable": True} if negatable else None)


def several(value: Any) -> list[Any]:
    """The values of a setting that takes none, one or many."""
    if value is None:
        return []
    is_one = isinstance(value, str | range | Mapping | Spec) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)


def names_in(value: Any) -> list[str]:
    """From text such as "ip,li", or from a list."""
    return [name for text in several(value) for name in str(text).replace(",", " ").split()]


def _numbers(value: Any, whole: bool) -> list[float]:
    """From text such as "8,4", from one number, or from a list or a range."""
    with suppress(TypeError, ValueError):
        parts = names_in(value) if isinstance(value, str) else several(value)
        found = [float(part) for part in (value if isinstance(value, range) else parts)]
        if all(0 <= x < MAX_NUMBER and (x.is_integer() or not whole) for x in found):
            return found
    raise ValueError(f"give {'whole ' * whole}numbers from 0, with commas between them")


def _shot(given: Any) -> int | range:
    try:
        if isinstance(given, str):
            first, dash, last = given.partition("-")
            return range(int(first), int(last) + 1) if dash else int(first)
        return given if isinstance(given, range) else operator.index(given)
    except (TypeError, ValueError):
        raise ValueError("give a number, or a range such as 100-199") from None


def _columns(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{signal}={column}" for signal, column in value.items()]
    return value


def _named(value: Any) -> Any:
    """A mapping gives each model its name."""
    if not isinstance(value, Mapping):
        return value
    from rtpredict.spec.setup import named_model

    return [(str(name), named_model(model)[1]) for name, model in value.items()]


def _thresholds(value: Any) -> Any:
    """A flag gives a list of NAME=VALUE."""
    if isinstance(value, Mapping):
        return value
    with suppress(AttributeError, ValueError):
        return {name: float(x) for name, _, x in (text.rpartition("=") for text in several(value))}
    if in_command():
        raise ValueError("write NAME=VALUE, with a number")
    raise ValueError(
        "give a dictionary from each model's name to its threshold, such as {'greenwald': 0.9}"
    )


_REPEATED, _THRESHOLDS = BeforeValidator(several), BeforeValidator(_thresholds)
Many = Annotated[list[Item], _REPEATED]  # One value or several. Its flag can be repeated.
Names = Annotated[list[str], BeforeValidator(names_in)]
Numbers = Annotated[list[float], BeforeValidator(lambda value: _numbers(value, whole=False))]
Counts = Annotated[list[int], BeforeValidator(lambda value: _numbers(value, whole=True))]
# Each is a shipped model's name, a path, a `Model`, or what `train` or `import_model` returned.
Models = Annotated[Many[Any], BeforeValidator(_named)]


def is_repeatable(field: FieldInfo) -> bool:
    """A source of shots is not made a list, since it may be a table. Its metavar says so."""
    return any(x in (_REPEATED, _THRESHOLDS) for x in field.metadata) or field.title == ARCHIVES


def _is_given(value: Any) -> bool:
    return value is not None and not (isinstance(value, list | tuple | dict) and not value)


def _in_words(fault: ErrorDetails) -> str:
    name, value, message = str(fault["loc"][0]), fault["input"], fault["msg"]
    if fault["type"] == "missing":
        return f"give {option(name)}"
    fix = message.removeprefix("Value error, ").replace("Input should be", "it must be")
    fix = fix.replace("greater than or equal to", "at least")
    fix = fix.replace("less than or equal to", "at most")
    return f"{option(name, ' '.join(map(str, value)) if isinstance(value, list) else value)}: {fix}"


class Options(Spec):
    """Settings under the names of their flags. A field with no `setting` has no flag."""

    @classmethod
    def declared(cls) -> dict[str, FieldInfo]:
        """In the order of a help page: the main ones, its own, and those of each base."""
        names = [*MAIN, *(name for base in cls.__mro__ for name in get_annotations(base))]
        return {name: cls.model_fields[name] for name in names if name in cls.model_fields}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From flags or keywords. One that is None was not given."""
        given = {name: value for name, value in values.items() if value is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(_in_words(error.errors()[0])) from None

    def given(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """The settings that the user gave, or only those of a `group`."""
        names = self.model_fields_set & (group or type(self)).model_fields.keys()
        return {name: value for name, value in self if name in names and _is_given(value)}

    def refuse(self, names: Iterable[str], job: str) -> None:
        """A setting that a job would ignore must not seem to have acted."""
        given = self.given()
        for name in names:
            if given.get(name, False) is not False:
                raise InputError(f"{job} has no use for {option(name)}; leave it out")

    def narrowed(self, kind: type[OptionsT], job: str) -> OptionsT:
        """As a `kind` with fewer settings. Any other that was given is refused."""
        self.refuse([name for name, _ in self if name not in kind.model_fields], job)
        return kind.of(self.given(kind))


class MachineOptions(Options):
    # In Python it may also be a `Machine`, or what `calibrate` returned.
    machine: Any = setting(None, "M", "A shipped machine, or a profile's path.")


class ModelOptions(MachineOptions):
    model: Models = setting([], "X", "A shipped model, or a model's path.")
    threshold: Annotated[dict[str, Positive], _THRESHOLDS] = setting(
        {},
        "NAME=VALUE",
        "Override a threshold: seconds for a perceptron, a probability for a classifier, a "
        "multiple of a boundary's limit, or the size of a limit.",
    )
    mitigation_time: Positive | None = setting(
        None, "S", "Seconds that mitigation takes, in place of the profile's."
    )


class SetupOptions(ModelOptions):
    """A machine, and models in their roles."""

    request: Models = setting([], "X", "A model that asks for a soft response, and never alarms.")
    advise: Models = setting([], "X", "A model that warns but never alarms.")


class ConfigOptions(Options):
    config: Path | None = setting(None, "FILE", "These settings as TOML. Flags win over it.")


class ReadOptions(Options):
    """Which shots to read, and from which columns."""

    shot: Many[Annotated[Any, BeforeValidator(_shot)]] = setting(
        [], "N", "Only this shot, or those of a range such as 100-199."
    )
    column: Annotated[Many[str], BeforeValidator(_columns)] = setting(
        [],
        "SIGNAL=COLUMN[UNIT]",
        "Where a signal is and in what unit, as in 'ip=Ipl[MA]' or 'time=[ms]'.",
    )


class ShotOptions(ReadOptions):
    """The same, with their labels and their arming."""

    cause: Many[str] = setting([], "NAME", "Of the shots that disrupt, only those with this cause.")
    # In Python it may also be a table, or what `label` or `read` returned.
    labels: Any = setting(
        None, "FILE", "A shot list with disruption times, in place of the archive's."
    )
    arming: Literal["archive", "profile"] = setting(
        "archive",
        "",
        "`profile` ignores the archive's arming column, so that the profile's rule arms.",
    )


class ForceOptions(Options):
    force: bool = switch("Replace an output that was edited, or that this command did not write.")
