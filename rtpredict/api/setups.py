"""The set-up that a verb's keywords name."""

import logging

from rtpredict.spec.options import ConfigOptions, ModelOptions, SetupOptions
from rtpredict.spec.settings import load_settings
from rtpredict.spec.setup import Setup

log = logging.getLogger(__name__)


def named_setup(options: ModelOptions) -> Setup:
    """The options win over their settings file, if they have one."""
    given = options.given(SetupOptions)
    settings = load_settings(**options.given(ConfigOptions), threshold=given.pop("threshold", {}))
    return settings.model_copy(update=given).setup()


def log_cautions(setup: Setup) -> None:
    for caution in setup.cautions():
        log.warning(caution)
