"""Frame in, verdict out, with no I/O. `kernel.py` is the path of one frame.

Importing this package does not load Numba. Making the first `Engine` step does.
"""

from rtpredict.engine.detectors.two_step import sustained_scores
from rtpredict.engine.engine import Engine

__all__ = ["Engine", "sustained_scores"]
