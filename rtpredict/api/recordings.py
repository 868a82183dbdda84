"""The set-up under which recordings are scored: their own, unless the user gives another."""

import logging
from pathlib import Path
from typing import Any

from rtpredict.api.read import Source, read_source
from rtpredict.api.setups import named_setup
from rtpredict.archive import Archive
from rtpredict.archive.recording import recordings_by_setup
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.options import SetupOptions
from rtpredict.spec.setup import Setup
from rtpredict.spec.verbs import EvaluateOptions

log = logging.getLogger(__name__)

ROLE_SETTINGS = {"alarm": "model", "request": "request", "advise": "advise"}


def _described(setup: Setup) -> str:
    models = ", ".join(
        f"{each.name} at {each.threshold:.6g} {each.model.threshold_unit}".rstrip()
        for each in setup.detectors
    )
    return f"setup_id {setup.id} ({setup.machine.name} with {models})"


def _only_one(recorded: list[tuple[Setup, list[Path]]], archive: Archive) -> Setup:
    if len(recorded) > 1:
        each = "; ".join(
            f"{_described(setup)} in {paths[0].name}"
            + f" and {len(paths) - 1} more" * (len(paths) > 1)
            for setup, paths in recorded
        )
        raise InputError(
            f"{archive} was recorded under {len(recorded)} set-ups: {each}. Give the recordings of "
            f"one set-up, or score all under one with {option('machine')} and {option('model')}"
        )
    return recorded[0][0]


def _amended(own: Setup, given: dict[str, Any]) -> Setup:
    """The recorded set-up, with each keyword that was given in place of that part of it."""
    recorded: dict[str, Any] = {"machine": own.machine}
    if not given.keys() & ROLE_SETTINGS.values():
        for detector in own.detectors:
            recorded.setdefault(ROLE_SETTINGS[detector.role], {})[detector.name] = detector.model
        thresholds = {detector.name: detector.threshold for detector in own.detectors}
        given = given | {"threshold": thresholds | given.get("threshold", {})}
    return named_setup(SetupOptions.of(recorded | given))


def setup_and_archive(source: Source, options: EvaluateOptions) -> tuple[Setup, Archive]:
    """With no machine, recordings supply what is not given."""
    given = options.given(SetupOptions)
    setup = named_setup(options) if "machine" in given or options.config else None
    archive = read_source(source, setup.machine if setup else None, options).archive
    recorded = recordings_by_setup(archive.recordings)
    if setup is None:
        if len(archive.recordings) < len(archive.numbers):
            named_setup(options)  # Other shots hold no set-up, so this asks for a machine.
        own = _only_one(recorded, archive)
        setup = _amended(own, given) if given else own
        if not given:
            log.info("using the recorded set-up: %s", _described(own))
    for other, paths in recorded:
        if other.id != setup.id:
            log.warning(
                "%d of the recordings were made under another set-up, so these alarms may not be "
                "the ones that the service raised. Recorded: %s. Used here: %s",
                len(paths),
                _described(other),
                _described(setup),
            )
    return setup, archive
