"""Reading and writing the TOML files that users keep: profiles, models and settings."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from rtpredict.spec.errors import InputError
from rtpredict.spec.files import replacing

MAX_DOCUMENT_BYTES = 4 * 2**20  # Three times the largest model that is allowed.

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package, and a checkout holds it beside the package.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


class Spec(BaseModel):
    """Frozen, with unknown keys and non-finite numbers refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("write [low, high], with low below high")
    return span


Number = Annotated[float, Field(strict=True)]  # So `true` is not 1.
Positive = Annotated[Number, Field(gt=0)]
Range = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
SpecT = TypeVar("SpecT", bound=Spec)


def shipped_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("[!.]*.toml"))


def locate(name_or_path: str | Path, folder: Path, what: str) -> Path:
    """The shipped file of that name, or else that path."""
    names = shipped_names(folder)
    if name_or_path in names:
        return folder / f"{name_or_path}.toml"
    if not Path(name_or_path).is_file():
        raise InputError(
            f"no {what} {str(name_or_path)!r}: give a file's path, or one of {', '.join(names)}"
        )
    return Path(name_or_path)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise InputError(f"{path}: over {MAX_DOCUMENT_BYTES >> 20} MiB; is it the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as TOML, in UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def validated(kind: type[SpecT], fields: dict[str, Any], source: object) -> SpecT:
    """The fields as a `kind`, or an error that names the source, each bad field and its fix."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            fix = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "missing":
                fix = "missing; add it"
            elif fault["type"] == "extra_forbidden":
                known = f", or use one of {', '.join(kind.model_fields)}"
                fix = "unknown field; remove it" + (known if len(fault["loc"]) == 1 else "")
            elif fault["loc"] == ("format_version",):
                fix = "write 1, 2 or 3; or for a file of a later version, upgrade rtpredict"
            elif fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
                fix += f", not {fault['input']!r}"
            field = ".".join(str(part) for part in fault["loc"] if part != "[key]")
            faults.append(f"{field}: {fix}" if field else fix)
        raise InputError(f"{source}: {'; '.join(faults)}") from None


def save(document: Spec, path: Path, instead: dict[str, Any] | None = None) -> None:
    """Write a profile or a model, with one row of weights a line. `instead` replaces fields."""
    import tomlkit  # Only writers need it, so the service never loads it.

    def laid_out(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: laid_out(item) for key, item in value.items() if item not in ({}, [])}
        if isinstance(value, list) and isinstance(value[0], dict):
            return [laid_out(item) for item in value]
        if isinstance(value, list) and isinstance(value[0], list):
            return tomlkit.array(str(value)).multiline(True)
        return value

    fields = document.model_dump(mode="json", exclude_none=True, exclude=set(instead or ()))
    text = tomlkit.dumps(laid_out(fields | (instead or {})))
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
