"""The set-up that a verb's keywords name."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rtpredict.api.keywords import several, thresholds_in
from rtpredict.spec.machine import Profile, profile_of
from rtpredict.spec.model import Model
from rtpredict.spec.settings import load_settings
from rtpredict.spec.setup import Setup, load_setup, named_model

log = logging.getLogger(__name__)

# Each model is a shipped model's name, a path, a `Model`, or what `train` returned. A mapping
# gives each its name.
Models = str | Path | Iterable[Any] | Mapping[str, Any] | Any


def named_models(given: Models) -> list[tuple[str, Model]]:
    if isinstance(given, Mapping):
        return [(str(name), named_model(model)[1]) for name, model in given.items()]
    return [named_model(model) for model in several(given)]


def setup_of(
    machine: Profile | None,
    models: Models = None,
    advise: Models = None,
    thresholds: Mapping[str, float] | None = None,
    mitigation_time: float | None = None,
    config: str | Path | None = None,
    request: Models = None,
) -> Setup:
    """The keywords win over the settings file `config`."""
    settings = load_settings(
        None if config is None else Path(config),
        threshold=thresholds_in(thresholds),
        mitigation_time=mitigation_time,
    )
    return load_setup(
        settings.required_machine() if machine is None else profile_of(machine),
        named_models(models) or settings.model,
        named_models(advise) or settings.advise,
        settings.threshold,
        settings.mitigation_time,
        named_models(request) or settings.request,
    )


def log_cautions(setup: Setup) -> None:
    for caution in setup.cautions():
        log.warning(caution)
