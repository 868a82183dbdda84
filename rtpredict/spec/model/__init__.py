"""Frozen models: everything that defines a detector.

A kind of model has one file here, which says what its files hold, and one of the same name in
`engine/detectors`, which computes its score. `Model` below is the one table of kinds.
"""

from pathlib import Path
from typing import get_args

from rtpredict.spec.documents import SHIPPED, locate, read_toml, save, validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.model.base import MAX_INPUTS, Origin
from rtpredict.spec.model.boundary import Boundary
from rtpredict.spec.model.classifier import Classifier
from rtpredict.spec.model.limit import Limit
from rtpredict.spec.model.perceptron import Perceptron

__all__ = [
    "KINDS",
    "MAX_INPUTS",
    "Boundary",
    "Classifier",
    "Limit",
    "Model",
    "Origin",
    "Perceptron",
    "load_model",
    "save_model",
]

Model = Perceptron | Boundary | Classifier | Limit

KINDS: dict[str, type[Model]] = {
    get_args(kind.model_fields["kind"].annotation)[0]: kind for kind in get_args(Model)
}


def load_model(name_or_path: str | Path) -> Model:
    path = locate(name_or_path, SHIPPED, "model")
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{path}: an ONNX file must be imported first; `rtpredict import`, or "
            "`import_model` in Python, makes a model of it"
        )
    fields = read_toml(path)
    kind = KINDS.get(str(fields.get("kind")))
    if kind is None:
        choices = " or ".join(f'kind = "{name}"' for name in KINDS)
        raise InputError(f"{path}: kind: a model needs {choices}")
    return validated(kind, kind.with_other_files(fields, path), path)


def save_model(model: Model, path: Path, name: str | None = None) -> None:
    """Any file of weights goes beside it, under `name` if `path` is only a draft."""
    save(model, path, model.write_other_files(path.parent, name or path.stem))
