"""Builds a new set-up off the loop when SIGHUP asks for it."""

import logging
import sys
import threading
from collections.abc import Callable

from rtpredict.service import realtime
from rtpredict.service.logs import ALWAYS
from rtpredict.service.stage import Stage
from rtpredict.spec.errors import InputError
from rtpredict.spec.settings import SETUP_FIELDS, Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire.zmq import keys

log = logging.getLogger(__name__)

SWITCH_INTERVAL = 5e-5  # s for which the builder may keep the GIL from the loop. Python's is 5 ms.


def _fixed_settings(settings: Settings) -> dict[str, object]:
    """What only a restart can change. Keys are compared by their content."""
    fixed = {name: value for name, value in settings if name not in SETUP_FIELDS}
    if settings.key:
        fixed["key"] = keys.public_key(settings.key)
        fixed["feed_keys"] = keys.public_keys(settings.feed_keys)
        fixed["watch_keys"] = keys.public_keys(settings.watch_keys)
    return fixed


class Reloader:
    def __init__(
        self,
        read_settings: Callable[[], Settings],
        load: Callable[[Setup], Stage],
        settings: Settings,
        current: Stage,
    ) -> None:
        self._read_settings, self._load = read_settings, load
        self._fixed = _fixed_settings(settings)
        self._current_id = current.setup_id
        self._waiting: list[Stage] = []  # At most one. A list can be emptied atomically.
        self._builder: threading.Thread | None = None

    @property
    def is_building(self) -> bool:
        return self._builder is not None and self._builder.is_alive()

    def begin(self) -> None:
        """Start to read the settings again."""
        self._builder = threading.Thread(target=self._build, name="reload", daemon=True)
        self._usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._builder.start()

    def _build(self) -> None:
        try:
            realtime.give_up_priority()
            self._check_and_load()
        except Exception as error:  # Whatever is wrong with the new files, the service goes on.
            cause = error if isinstance(error, InputError) else repr(error)
            log.error(
                "reload refused: %s; setup_id %s stays in force",
                cause,
                self._current_id,
                extra=ALWAYS,
            )
        finally:
            sys.setswitchinterval(self._usual_interval)

    def _check_and_load(self) -> None:
        self._waiting.clear()  # The files no longer say what an earlier reload read.
        settings = self._read_settings()
        fixed = _fixed_settings(settings)
        if changed := [name for name, value in fixed.items() if value != self._fixed[name]]:
            raise InputError(f"only a restart can change {', '.join(changed)}")
        setup = settings.setup()
        if setup.id == self._current_id:
            log.info(
                "reload: nothing has changed; setup_id %s stays in force", setup.id, extra=ALWAYS
            )
            return
        loaded = self._load(setup)
        log.info(
            "reload: setup_id %s is checked, and takes over between shots", setup.id, extra=ALWAYS
        )
        self._waiting.append(loaded)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Stage | None:
        """The new set-up, which is then taken to be in force."""
        try:
            successor = self._waiting.pop()
        except IndexError:
            return None
        self._current_id = successor.setup_id
        return successor
