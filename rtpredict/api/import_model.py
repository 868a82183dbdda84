"""`rtpredict.import_model`."""

from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rtpredict.analysis.conditions import learn_conditions
from rtpredict.analysis.examples import Examples, read_examples
from rtpredict.analysis.scoring.rule import Rule
from rtpredict.api.display import Block, Result
from rtpredict.api.keywords import checked_names, verb
from rtpredict.api.read import read_source
from rtpredict.api.setups import log_cautions
from rtpredict.api.train import call_in_words, model_file
from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.errors import InputError, RunError, option
from rtpredict.spec.machine import Machine, profile_of
from rtpredict.spec.model import MAX_INPUTS, Model, Origin, save_model
from rtpredict.spec.options import ShotOptions
from rtpredict.spec.quantities import trend
from rtpredict.spec.setup import Setup, place
from rtpredict.spec.signals import SIGNALS
from rtpredict.spec.verbs import ImportOptions

if TYPE_CHECKING:
    from rtpredict.analysis.importing import Proof


def _meaning(name: str, model: Model) -> str:
    """What the model will be given under this name, so that a slip in a name or a unit shows."""
    if of := trend(name):
        return f"The slope of {of.source}, per second"
    if model.conditions and name in model.conditions.derived:
        return f"Derived: {model.conditions.derived[name]}"
    if name in SIGNALS:
        unit = SIGNALS[name].unit
        return SIGNALS[name].meaning + (f", in {unit}" if unit not in ("", "1") else "")
    return "A feature" if name in FEATURES else "No standard signal, so the frames must carry it"


@dataclass(frozen=True, repr=False)
class Imported(Result):
    """A frozen model, with its proof. Any verb takes this among its `models`."""

    name: str
    model: Model
    proof: "Proof"
    path: Path | None = None  # Where it was written.

    @property
    def summary(self) -> dict[str, Any]:
        return self.proof._asdict()

    def save(self, path: str | Path, *, force: bool = False) -> None:
        with model_file(path, self.model.origin.command, force) as draft:
            save_model(self.model, draft, Path(path).stem)

    def as_json(self) -> dict[str, Any]:
        model = {"name": self.name, "threshold": self.model.threshold, "hash": self.model.digest()}
        return {"summary": self.summary, "model": model}

    def blocks(self) -> list[Block]:
        model, proof = self.model, self.proof
        start = f"Wrote {self.path}, with its weights beside it: " if self.path else ""
        sequences = f", in sequences of up to {proof.frames} frames" if model.has_memory else ""
        return [
            f"{start}{model.description}\nIt alarms at a {model.in_words(model.threshold)}.",
            [
                ["Input", "What it is"],
                *([name, _meaning(name, model)] for name in model.input_names),
            ],
            f"The largest difference from ONNX Runtime is {proof.largest_difference:.2g}, over "
            f"{proof.compared} probabilities from {max(proof.lowest, 0):.3f} to "
            f"{proof.highest:.3f}{sequences}.",
        ]


def _checked_inputs(inputs: list[str]) -> list[str]:
    names = checked_names("inputs", inputs)
    if not 0 < len(set(names)) == len(names) <= MAX_INPUTS:
        raise InputError(f"{option('inputs')}: give 1 to {MAX_INPUTS} names, each once")
    return names


def _no_examples(machine: Machine) -> Examples:
    return Examples(machine, Rule.of(Setup(machine=machine).outline(), "disruption"), (), [])


@verb()
def import_model(file: str | Path, options: ImportOptions) -> Imported:
    """Freeze an ONNX file as a model, once it is shown to agree with ONNX Runtime.

    Without `output` nothing is written.
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise RunError("importing a model needs the extra `onnx`: run pip install '.[onnx]'")
    from rtpredict.analysis.importing import OnnxFile, Reading

    if not isinstance(file, str | Path):
        raise InputError(
            f"give the path of an ONNX file, and not a {type(file).__name__}: export the model to "
            "ONNX, and write it with onnx.save"
        )
    file, profile, names = Path(file), profile_of(options.machine), _checked_inputs(options.inputs)
    threshold, archive, path = options.threshold, options.archive, options.output
    if not 0 < threshold < 1:
        raise InputError(f"threshold: give a probability between 0 and 1, not {threshold:g}")
    if archive is None and options.given(ShotOptions).keys() - {"arming"}:
        raise InputError(f"there are no shots to choose or to read without {option('archive')}")
    reading = Reading(options.probability, options.disruptive_class, options.logits, options.window)
    given = {"inputs": names, "threshold": threshold, "archive": archive} | reading._asdict()
    call = call_in_words("import_model", [repr(file.name)], profile.name, given)
    command = options.command or call
    opened = None if archive is None else read_source(archive, profile, options).archive
    read = [file, *(opened.paths if opened else ())]
    with model_file(path, command, options.force, read) if path else nullcontext() as draft:
        onnx_file = OnnxFile(file, names, reading)
        examples, measured = _no_examples(profile), None
        if opened:
            examples = read_examples(opened, profile, names)
            measured = examples.columns(names)
            measured = measured[np.isfinite(measured).all(axis=1)]
        credit = f"Imported from {file.name}" + (f". {options.source}" if options.source else "")
        model, proof = onnx_file.frozen(
            profile,
            measured,
            origin=Origin(
                source=credit,
                simulated=examples.simulated,
                terms=options.terms,
                levels=examples.levels(names) if opened else {},
                command=command,
            ),
            conditions=learn_conditions(examples, names),
            threshold=threshold,
        )
        name = (path or file).stem
        detector = place(name, model, profile)
        if draft:
            save_model(model, draft, name)
    log_cautions(Setup(machine=profile, detectors=[detector]))
    return Imported(name, model, proof, path)
