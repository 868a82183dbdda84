"""Fills the kernels' caches before the tests, so that no two workers compile the same code.

One process compiles every entry point in little more time than it needs for the first.
"""

import gc

import numpy as np

from rtpredict.engine import Engine
from rtpredict.service.udp.compiled import compile_loop
from rtpredict.service.udp.memory import CONTROL
from rtpredict.service.udp.stage import Stage
from rtpredict.service.zmq.responder import Responder
from rtpredict.simulator import simulate
from rtpredict.spec.settings import load_settings
from tests.support import QUIET


def compile_for_shots():
    Engine.load("sim", "greenwald").run(next(simulate("sim", 1)))


def compile_for_services():
    settings = load_settings(machine="sim", model=["greenwald"], signals=list(QUIET))
    compile_loop(*Stage(settings, np.zeros(1, CONTROL), settings.setup()).arguments)
    Responder(settings.setup())


if __name__ == "__main__":
    gc.disable()  # Numba makes a great many objects that last.
    compile_for_shots()
    compile_for_services()
