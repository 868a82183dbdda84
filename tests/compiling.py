"""Fills the kernels' caches before the tests, so that no two workers compile the same code.

One process compiles every entry point in little more time than it needs for the first.
"""

import gc
from contextlib import ExitStack

from rtpredict.engine import Engine
from rtpredict.service.udp.transport import UdpTransport
from rtpredict.simulator import simulate
from rtpredict.spec.settings import load_settings
from tests.support import QUIET, free_udp_endpoints


def compile_for_shots():
    Engine.load("sim", "greenwald").run(next(simulate("sim", 1)))


def compile_for_services():
    given = {"machine": "sim", "model": ["greenwald"], "signals": list(QUIET)}
    settings = load_settings(**given | free_udp_endpoints())
    with ExitStack() as stack:
        UdpTransport(settings, settings.setup(), stack)


if __name__ == "__main__":
    gc.disable()  # Numba makes a great many objects that last.
    compile_for_shots()
    compile_for_services()
