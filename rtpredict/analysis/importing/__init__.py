"""Turns an ONNX file into a classifier, and proves that the two agree.

Only this package needs `onnx` and `onnxruntime`. The engine's own operators run the result.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from rtpredict.analysis.freezing import freeze
from rtpredict.analysis.importing.files import load, naming
from rtpredict.analysis.importing.graphs import Reading, convert
from rtpredict.analysis.importing.proof import TOLERANCE, Proof, prove, with_kernels_in_float64
from rtpredict.analysis.importing.samples import expected_values
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine
from rtpredict.spec.model import Classifier
from rtpredict.spec.model.steps import Array, in_float64, in_words
from rtpredict.spec.quantities import trend

__all__ = ["TOLERANCE", "OnnxFile", "Proof", "Reading"]

ROUNDING = 1e-3  # In probability. A larger difference is not put down to float32.
NEAR = 10.0  # A threshold within this factor of the odds of some probability may yet be crossed.
FAR = 30.0  # Times the sizes in an archive. A value beyond that is in another unit.

log = logging.getLogger(__name__)


class OnnxFile:
    """A file that the engine can run. One that it cannot is refused at once, with the cause."""

    def __init__(self, path: Path, inputs: Sequence[str], reading: Reading) -> None:
        self._path, self._inputs, self._graph = path, inputs, load(path)
        with naming(path):
            self._conversion = convert(self._graph, inputs, reading)

    @property
    def description(self) -> str:
        producer = f"{self._graph.producer_name} {self._graph.producer_version}".strip()
        words = in_words(self._conversion.steps)
        return f"{words[0].upper()}{words[1:]}{f', exported by {producer}' if producer else ''}."

    def _check_units(self, machine: Machine, measured: Array | None) -> None:
        """An input is dead if the model tells apart only values that it will never be given."""
        for column, values in expected_values(self._conversion.steps, len(self._inputs)).items():
            if trend(name := self._inputs[column]):
                continue
            signal = machine.signal(name)
            low, high = signal.low, signal.high
            if name == "ip":
                low = max(low, machine.arming.min_current)
            if measured is not None and len(measured):
                least, most = measured[:, column].min(), measured[:, column].max()
                low = max(low, least / FAR) if least > 0 else low
                high = min(high, most * FAR) if least > 0 else high
            if values.max() < low or values.min() >= high:
                raise InputError(
                    f"{self._path}: it expects {name} between {values.min():.3g} and "
                    f"{values.max():.3g}, but {name} will be between {low:.3g} and "
                    f"{f'{high:.3g} {signal.unit}'.strip()}, so it would have no effect. Check its "
                    f"unit and its place in {option('inputs')}, or scale it inside the graph"
                )

    def _check_threshold(self, threshold: float, proof: Proof) -> None:
        nearest = min(max(threshold, proof.lowest), proof.highest)
        words = (
            f"{self._path}: on all the inputs that were tried its probability stays between "
            f"{max(proof.lowest, 0):.3g} and {proof.highest:.3g}, so at a threshold of "
            f"{threshold:g} it would {'never' if nearest < threshold else 'always'} alarm. Compare "
            f"the export with the model that was trained, or give {option('archive')} with shots "
            "on which it crosses that threshold"
        )
        if abs(logit(np.clip(nearest, 0, 1)) - logit(threshold)) > np.log(NEAR):
            raise InputError(words)
        if nearest != threshold:
            log.warning("%s", words)

    def frozen(
        self, machine: Machine, measured: Array | None, **fields: Any
    ) -> tuple[Classifier, Proof]:
        """The classifier with these fields, if it agrees with ONNX Runtime and can be of use.

        `measured` has rows of inputs from an archive, to compare the two on as well.
        """
        path, conversion = self._path, self._conversion
        self._check_units(machine, measured)
        graph, steps = self._graph, conversion.steps
        for _ in ("float32", "float64"):
            model = freeze(steps, self._inputs, path, description=self.description, **fields)
            with naming(path, "ONNX Runtime cannot run it: "):
                proof = prove(graph, conversion, model, measured)
            if (difference := proof.largest_difference) <= TOLERANCE:
                self._check_threshold(model.threshold, proof)
                return model, proof
            # It may be rounding, so try again with as little of that as either side allows.
            graph, steps = with_kernels_in_float64(graph), in_float64(steps)
        cause = (
            "Inputs that differ greatly in size can lose that much in float32: scale them inside "
            "the model, or export it in float64"
            if difference < ROUNDING
            else "That is more than rounding, so one of the two misreads the graph: compare ONNX "
            "Runtime with the model that was trained, or export it in another way"
        )
        if difference >= ROUNDING and conversion.layout.any_length:
            cause = (
                "If its first frames are treated apart, as by an average that leaves out the "
                f"padding, give the length of its window with {option('window')}. {cause}"
            )
        raise InputError(
            f"{path}: the engine and ONNX Runtime differ by up to {min(difference, 1):.2g} in "
            f"probability, and the limit is {TOLERANCE:g}, so nothing was written. {cause}"
        )
