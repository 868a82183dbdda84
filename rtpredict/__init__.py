"""A real-time disruption alarm for tokamaks.

The public API is loaded on first use, so that a client does not wait for Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtpredict.api.calibrate import calibrate
    from rtpredict.api.compare import compare
    from rtpredict.api.evaluate import evaluate
    from rtpredict.api.evidence import evidence
    from rtpredict.api.import_model import import_model
    from rtpredict.api.label import label
    from rtpredict.api.read import read
    from rtpredict.api.study import study
    from rtpredict.api.train import train
    from rtpredict.engine import Engine
    from rtpredict.physics.edge import edge_average
    from rtpredict.spec.errors import InputError, RunError
    from rtpredict.spec.messages import Alarm, Frame, Verdict
    from rtpredict.wire import FramePublisher, VerdictReceiver

__all__ = [
    "Alarm",
    "Engine",
    "Frame",
    "FramePublisher",
    "InputError",
    "RunError",
    "Verdict",
    "VerdictReceiver",
    "calibrate",
    "compare",
    "edge_average",
    "evaluate",
    "evidence",
    "import_model",
    "label",
    "read",
    "study",
    "train",
]

_HOMES = {
    "api.calibrate": ["calibrate"],
    "api.compare": ["compare"],
    "api.evaluate": ["evaluate"],
    "api.evidence": ["evidence"],
    "api.import_model": ["import_model"],
    "api.label": ["label"],
    "api.read": ["read"],
    "api.study": ["study"],
    "api.train": ["train"],
    "engine": ["Engine"],
    "physics.edge": ["edge_average"],
    "spec.errors": ["InputError", "RunError"],
    "spec.messages": ["Alarm", "Frame", "Verdict"],
    "wire": ["FramePublisher", "VerdictReceiver"],
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"rtpredict.{home}"), name)
    raise AttributeError(f"module 'rtpredict' has no attribute {name!r}")
