"""Turns an ONNX file into a classifier, and proves that the two agree.

Only this package needs `onnx` and `onnxruntime`. The engine's own operators run the result.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from rtpredict.analysis.freezing import freeze
from rtpredict.analysis.importing.graphs import Reading, convert
from rtpredict.analysis.importing.proof import TOLERANCE, Proof, prove
from rtpredict.spec.errors import InputError
from rtpredict.spec.model import Classifier
from rtpredict.spec.model.steps import Array, in_words

__all__ = ["TOLERANCE", "OnnxFile", "Proof", "Reading"]

MAX_FILE_BYTES = 256 * 2**20  # A forest of the most nodes that are allowed takes about 170 MB.
MAX_OPERATORS = 5_000
# How a pickle starts, and a zip file, such as PyTorch and Keras write.
_OTHER_FORMATS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")

log = logging.getLogger(__name__)


@contextmanager
def _naming(path: Path, trouble: str = "") -> Iterator[None]:
    """The two libraries raise errors of many classes, which have no base in common."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        known = isinstance(error, ValueError) and type(error).__module__.startswith("rtpredict")
        raise InputError(f"{path}: {'' if known else trouble}{error}") from error


def _load(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: over {MAX_FILE_BYTES >> 20} MiB, the most for an ONNX file")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if content.startswith(_OTHER_FORMATS):
        raise InputError(
            f"{path}: that is a pickle or a zip file, not ONNX. Opening a pickle can run any code, "
            "so export the model to ONNX where it was trained"
        )
    with _naming(path, "not an ONNX file: "):
        model = onnx.load_model_from_string(content)
    if not model.graph.node or not model.graph.input:
        raise InputError(f"{path}: not an ONNX file: it has no graph with inputs and operators")
    with _naming(path, "cannot read the file of weights that belongs beside it: "):
        onnx.load_external_data_for_model(model, str(path.parent))
    with _naming(path):
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    if (count := len(model.graph.node)) > MAX_OPERATORS:
        raise InputError(f"{path}: it has {count:,} operators, and the limit is {MAX_OPERATORS:,}")
    return model


class OnnxFile:
    """A file that the engine can run. One that it cannot is refused at once, with the cause."""

    def __init__(self, path: Path, inputs: Sequence[str], reading: Reading) -> None:
        self._path, self._inputs, self._graph = path, inputs, _load(path)
        with _naming(path):
            self._conversion = convert(self._graph, inputs, reading)

    @property
    def description(self) -> str:
        producer = f"{self._graph.producer_name} {self._graph.producer_version}".strip()
        words = in_words(self._conversion.steps)
        return f"{words[0].upper()}{words[1:]}{f', exported by {producer}' if producer else ''}."

    def frozen(self, measured: Array | None, **fields: Any) -> tuple[Classifier, Proof]:
        """The classifier with these fields, if it agrees with ONNX Runtime.

        `measured` has rows of inputs from an archive, to compare the two on as well.
        """
        path, conversion = self._path, self._conversion
        model = freeze(conversion.steps, self._inputs, path, description=self.description, **fields)
        with _naming(path, "ONNX Runtime cannot run it: "):
            proof = prove(self._graph, conversion, model, measured)
        if proof.largest_difference > TOLERANCE:
            raise InputError(
                f"{path}: the engine and ONNX Runtime differ by up to "
                f"{proof.largest_difference:.2g} in probability, and the limit is {TOLERANCE:g}, "
                "so nothing was written. Inputs that differ greatly in size can lose that much in "
                "float32: scale them inside the model, or export it in float64"
            )
        if model.has_memory and not conversion.layout.any_length and not conversion.carried:
            log.warning(
                "%s takes a window of %d frames. Here its memory runs through the whole shot, so "
                "after that many frames it differs from a window that slides",
                path,
                conversion.layout.frames,
            )
        return model, proof
