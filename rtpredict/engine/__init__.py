"""Frame in, verdict out, with no I/O. `kernel.py` is the path of one frame."""

from rtpredict.engine.engine import Engine
from rtpredict.engine.sustained import sustained_scores

__all__ = ["Engine", "sustained_scores"]
