"""Checks of a whole archive, once all its sources have been read."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from rtpredict.archive import names
from rtpredict.archive.catalogue import Catalogue, Kind
from rtpredict.archive.formats.table import Unread
from rtpredict.archive.names import AUXILIARY, MEASURED, PLACES, ROLES, key
from rtpredict.archive.plausibility import listed
from rtpredict.archive.rows import Block
from rtpredict.archive.units import COMMON
from rtpredict.spec.errors import InputError, option

MAX_SHOT_TIME = 4000  # s
MAX_SHOT_ROWS = 50_000_000
MAX_SHOT_FRAMES = 10_000_000
FEW_FRAMES = 5  # The engine needs three samples of a signal, and then two frames for an alarm.
PERIODS = (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3)  # s. Those that a message suggests.

_HEATING_NAME = re.compile(
    r"(?=p|.*(power|pwr)).*(nbi|beam|inj|ecr?h|icr[hf]|lhcd|lhw|aux|gyro|antenna|heat)|prf\d*$"
)
_OTHER_POWER = re.compile(r"rad|loss|oh|sep|sol|div|fus|alpha|bol|dt|thr")


def check_shots(catalogue: Catalogue, wanted: Collection[int | range], name: str) -> None:
    for choice in wanted:
        if isinstance(choice, range):
            if not any(number in choice for number in catalogue.spans):
                raise InputError(f"{name} has no shot from {choice.start} to {choice.stop - 1}")
        elif choice not in catalogue.spans:
            raise InputError(f"{name} has no shot {choice}; `rtpredict inspect` lists its shots")
    if not catalogue.spans:
        raise InputError(f"{name}: there are no rows with a time")
    longest = min(MAX_SHOT_TIME, MAX_SHOT_FRAMES * catalogue.period)
    short = []
    for number, rows in catalogue.row_counts.items():
        start, end = catalogue.spans[number]
        if max(-start, end) > MAX_SHOT_TIME or end - start > longest:
            raise InputError(
                f"{catalogue.blocks[number][0].source}: shot {number} runs from {start:g} to "
                f"{end:g} s, and the limit is {longest:g} s; give plasma time, state its unit as "
                f"in {option('column', 'time=[ms]')}, or remove a stray row"
            )
        if rows > MAX_SHOT_ROWS:
            raise InputError(
                f"{catalogue.blocks[number][0].source}: shot {number} has {rows:,} rows, and the "
                f"limit is {MAX_SHOT_ROWS:,}; keep fewer samples"
            )
        if 0 < end - start < FEW_FRAMES * catalogue.period and rows > 2 * FEW_FRAMES:
            short.append(number)
    if short and min(catalogue.steps, default=np.inf) < catalogue.period / 2:
        length = float(np.median([np.ptp(catalogue.spans[number]) for number in short]))
        period = max((p for p in PERIODS if p <= length / 40), default=PERIODS[0])
        fix = (
            f"set period = {period:g} in the machine profile, let `rtpredict calibrate` choose it, "
            "or "
        ) * (period < catalogue.period)
        catalogue.warnings[
            f"{name}: the record lasts only about {length * 1e3:.3g} ms in {listed(short)}, which "
            f"is under {FEW_FRAMES} periods of {catalogue.period * 1e3:g} ms and too short for an "
            f"alarm; {fix}check the unit of the time"
        ] = None


def _address(name: str, shot: int, kind: Kind, other: Kind) -> str:
    """How the column map names this kind's column, and not the other's."""
    column, source = kind.base[name].column, kind.source
    if column.rpartition("/")[0] != other.base[name].column.rpartition("/")[0]:
        return column if "/" in column else f"/{column}"
    place = source.stem
    if place == other.source.stem and source.path:
        place = f"{source.path.absolute().parent.name}/{place}"
    general = re.sub(rf"(?<!\d){shot}(?!\d)", "*", place)  # So that it serves for every shot.
    return f"{place if general == '*' else general}/{column}"


def settle_rivals(catalogue: Catalogue) -> None:
    """Two tables must not both give one signal of one shot."""
    for shot in catalogue.recordings.keys() & catalogue.blocks.keys():
        raise InputError(
            f"shot {shot} is in both {catalogue.recordings[shot][0].path} and "
            f"{catalogue.blocks[shot][0].source}; give one of them"
        )
    kinds = list(catalogue.kinds.values())
    seen: set[Collection[int]] = set()
    for shot, blocks in catalogue.blocks.items():
        if len(blocks) == 1 or (present := frozenset(block.kind for block in blocks)) in seen:
            continue
        seen.add(present)
        givers: dict[str, Block] = {}
        for block in blocks:
            for name in [name for name in block.columns if name not in (*PLACES, "rho")]:
                rival = givers.setdefault(name, block)
                if rival.kind == block.kind:
                    continue
                if name not in MEASURED and name != "armed":
                    catalogue.signals.pop(name, None)
                    reason = "two tables give it for one shot, and the column map chooses neither"
                    catalogue.unread[Unread(name, reason)] = block.source
                    continue
                first, second = kinds[rival.kind], kinds[block.kind]
                fix = "Give only one of them"
                if name in first.base and name in second.base:
                    choices = (
                        _address(name, shot, first, second),
                        _address(name, shot, second, first),
                    )
                    one, other = (option("column", f"{name}={choice}") for choice in choices)
                    fix = f"Choose with {one} or {other}" if one != other else fix
                if first.source is not second.source:
                    fix += "; or, if they are different shots, give each a column `shot`"
                    fix += ", or its number in its file's name" * bool(first.source.path)
                else:
                    fix += "; or, if they are different shots, name each group by its number"
                raise InputError(
                    f"{rival.source} and {block.source} both give {name} for shot {shot}. {fix}"
                )


def locked_mode_column(catalogue: Catalogue) -> str | None:
    """The one column that all tables must use, if they took the locked mode from several.

    Its names stand for different quantities, such as a field and that field over the toroidal one.
    """
    bases = [kind.base for kind in catalogue.kinds.values() if "locked_mode" in kind.base]
    columns = [base["locked_mode"] for base in bases]
    ranks = {key(each.column.rpartition("/")[2]): each.rank for each in columns}
    if len(ranks) < 2:
        return None
    tables = Counter(key(r.column.rpartition("/")[2]) for base in bases for r in base.values())
    return min(ranks, key=lambda name: (ranks[name] >= 0, -tables[name], ranks[name]))


def check_unconverted(catalogue: Catalogue) -> None:
    """A signal that is never converted must not be stated in two units."""
    stated: dict[str, tuple[str, str]] = {}
    for (role, _, unit, _), table in catalogue.taken.items():
        if unit and role in catalogue.signals and (role == "locked_mode" or role not in ROLES):
            first_unit, first_table = stated.setdefault(role, (unit, table))
            if unit != first_unit:
                catalogue.faults[role] = (
                    f"{role} is in {first_unit} in {first_table} and in {unit} in {table}, and it "
                    "is never converted; convert one of them or, if the two units are the same, "
                    f"say so with {option('column', f'{role}=[{unit}]')}"
                )


def report_unread(catalogue: Catalogue) -> None:
    """Name all that is not read, and warn where the archive lacks a signal because of it."""
    by_reason: dict[str, list[str]] = {}
    for (name, reason, role), source in catalogue.unread.items():
        by_reason.setdefault(reason, []).append(name)
        taken = {each.role for each in catalogue.taken if each.role not in MEASURED}
        if role and role not in catalogue.signals and role not in taken:
            catalogue.warnings[f"{source}: not read: {name}, since {reason}"] = None
    for reason, found in by_reason.items():
        shown = ", ".join(found[:30]) + (f" and {len(found) - 30} more" if len(found) > 30 else "")
        catalogue.notes[f"not read: {shown}, since {reason}"] = None


def summed_shots(catalogue: Catalogue) -> set[int]:
    """Those in which `p_input` is the sum of its parts."""
    return (catalogue.powers["p_ohm"] - catalogue.powers["p_input"]) & catalogue.spans.keys()


def density_caution(catalogue: Catalogue) -> str | None:
    """A density in a group of an unknown name may be that of one place in the plasma."""
    for kind in catalogue.kinds.values():
        reading = kind.base.get("n_e")
        if reading and reading.rank >= 0 and names.may_be_local_density(reading.column):
            return (
                f"{kind.source}: {reading.column} is taken as the line-averaged density, though "
                "its group does not say that it is one. Confirm that with "
                f"{option('column', f'n_e={reading.column}')}, or give it another name, as in "
                f"{option('column', f'n_local={reading.column}')}"
            )
    return None


def heating_caution(catalogue: Catalogue, shots: Collection[int]) -> str | None:
    """What may be missing from `p_input` in these shots."""
    summed = summed_shots(catalogue).intersection(shots)
    ohmic = summed.difference(*(catalogue.powers[name] for name in AUXILIARY))
    in_watts = {
        each.role
        for each in catalogue.taken
        if each.unit in COMMON["W"] and not _OTHER_POWER.search(key(each.role))
    }
    uncounted = [
        name
        for name in (catalogue.signals if summed - catalogue.powers["p_aux"] else ())
        if (_HEATING_NAME.match(key(name)) or name in in_watts) and not names.claim(name)
    ]
    if not ohmic and not uncounted:
        return None
    fault = f"is the ohmic power alone in {listed(ohmic)}, with no auxiliary part" * bool(ohmic)
    if uncounted:
        fault += f"{', and ' * bool(ohmic)}does not count {', '.join(uncounted)}"
    free = next((name for name in AUXILIARY[1:] if not catalogue.powers[name]), "p_aux")
    choice = option("column", f"{free}={uncounted[0] if uncounted else 'COLUMN'}")
    return (
        f"p_input {fault}. If another column is a heating power, name it as in {choice}, or add a "
        "column p_aux with the sum of them all"
    )
