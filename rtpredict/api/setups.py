"""The set-up that a verb's keywords name."""

import logging
from typing import Any

from rtpredict.spec.options import ConfigOptions, ModelOptions, SetupOptions
from rtpredict.spec.settings import load_settings
from rtpredict.spec.setup import Setup
from rtpredict.spec.verbs import EvaluateOptions

log = logging.getLogger(__name__)

Models = Any


def named_setup(options: ModelOptions) -> Setup:
    """The options win over their settings file, if they have one."""
    given = options.given(SetupOptions)
    settings = load_settings(**options.given(ConfigOptions), threshold=given.pop("threshold", {}))
    return settings.model_copy(update=given).setup()


def setup_of(*values: Any) -> Setup:
    names = ("machine", "model", "advise", "threshold", "mitigation_time", "config")
    return named_setup(EvaluateOptions.of(dict(zip(names, values, strict=True))))


def log_cautions(setup: Setup) -> None:
    for caution in setup.cautions():
        log.warning(caution)
