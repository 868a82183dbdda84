"""A profile for a small tokamak, whose shots are over before the default times have passed."""

import logging
from itertools import islice
from typing import Any

import numpy as np

from rtpredict.analysis.limits import rounded
from rtpredict.archive import Archive
from rtpredict.archive.quenches import endings
from rtpredict.spec.documents import validated
from rtpredict.spec.errors import option
from rtpredict.spec.machine import SHORTEST_PERIOD, Arming, Machine

log = logging.getLogger(__name__)

SHORT_SHOT = 0.15  # s. The default window of 100 ms would take up most of such a shot.
SHOTS_TO_READ = 200


def _in_place_of_defaults(values: Arming | Machine, **suitable: float) -> dict[str, float]:
    """The suitable values, to two digits, of those fields that nobody has stated."""
    stated = values.model_fields_set
    return {field: rounded(value, 2) for field, value in suitable.items() if field not in stated}


def suited_to_shots(archive: Archive, machine: Machine) -> Machine:
    """The profile, with its default times and arming scaled down if the shots are short."""
    if "ip" not in archive.signals or archive.fault("ip"):
        return machine
    shots = [
        (ending.shot_length, ending.current / ending.share, np.median(np.diff(time)))
        for (_, time, _), ending in endings(islice(archive.samples("ip"), SHOTS_TO_READ))
        if ending.kind in ("quench", "ramp-down")
    ]
    if not shots:
        return machine
    length, current, step = np.median(shots, axis=0).tolist()
    if length >= SHORT_SHOT:
        return machine

    # A period is never shorter than the samples, and a shot gets about a hundred frames.
    steps = max(round(length / 100 / step), np.ceil(SHORTEST_PERIOD / step - 0.01), 1)
    times = _in_place_of_defaults(machine, period=min(steps * step, machine.period))
    period = times.get("period", machine.period)
    stated_delay = machine.mitigation_time * ("mitigation_time" in machine.model_fields_set)
    times |= _in_place_of_defaults(machine, prediction_time=max(length / 4, 3 * stated_delay))
    window = times.get("prediction_time", machine.prediction_time)
    times |= _in_place_of_defaults(machine, mitigation_time=window / 10)
    arming = _in_place_of_defaults(
        machine.arming,
        min_current=min(current / 4, machine.arming.min_current),
        level_time=max(length / 20, 3 * period),
    )
    if chosen := times | {f"arming.{field}": value for field, value in arming.items()}:
        log.warning(
            "these shots last about %.2g ms, so in place of the defaults the profile has %s. State "
            "your system's own times with %s, %s and %s",
            length * 1e3,
            ", ".join(f"{field} = {value:g}" for field, value in chosen.items()),
            *map(option, ("period", "mitigation_time", "prediction_time")),
        )
    fields: dict[str, Any] = dict(machine) | times
    return validated(Machine, fields | {"arming": dict(machine.arming) | arming}, archive)
