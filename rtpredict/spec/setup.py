"""A machine with the models that run on it: all that decides a verdict, other than the frames."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypedDict

from pydantic import Field

from rtpredict.spec.documents import Positive, Spec, validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.messages import MAX_DETECTORS
from rtpredict.spec.model import Model, load_model
from rtpredict.spec.quantities import PARAMETERS, ingredients, signals_behind


class Detector(Spec):
    """A model as it runs on one machine. `place` makes it."""

    name: str
    model: Annotated[Model, Field(discriminator="kind")]  # As in its file.
    advisory: bool
    threshold: Positive  # In force, after scaling or an override.
    time_constant: Positive | None = None  # s, in force, of a model that predicts a time.
    ranges: dict[str, tuple[float, float]] = {}  # In force, of a model that scales its inputs.


class DetectorOutline(TypedDict):
    kind: str
    predicts_time: bool
    advisory: bool
    signals: list[str]  # That the frames must carry: those with a constant are left out.


class Outline(TypedDict):
    """Enough of a set-up to play shots into it and score them. Heartbeats carry it."""

    machine: str
    period: float
    mitigation_time: float
    prediction_time: float
    detectors: dict[str, DetectorOutline]


class Setup(Spec):
    machine: Machine
    detectors: Annotated[list[Detector], Field(max_length=MAX_DETECTORS)] = []

    def outline(self) -> Outline:
        machine = self.machine
        return {
            "machine": machine.name,
            "period": machine.period,
            "mitigation_time": machine.mitigation_time,
            "prediction_time": machine.prediction_time,
            "detectors": {
                detector.name: {
                    "kind": detector.model.kind,
                    "predicts_time": detector.model.predicts_time,
                    "advisory": detector.advisory,
                    "signals": [
                        name
                        for name in signals_behind(detector.model.input_names)
                        if name not in machine.constants
                    ],
                }
                for detector in self.detectors
            },
        }

    def cautions(self) -> list[str]:
        """What a user should hear before relying on these models."""
        found = []
        for detector in self.detectors:
            name, model = detector.name, detector.model
            if model.origin.terms:
                found.append(f"{name}: {model.origin.terms}")
            if model.home not in (None, self.machine.name):
                found.append(
                    f"{name} was trained on {model.home}, and has not been shown to work on "
                    f"{self.machine.name}"
                )
            found += [f"{name} {caution}" for caution in model.cautions(detector, self.machine)]
        return found


def require_signals(outline: Outline, available: Collection[str], source: object) -> None:
    """Refuse data on which a detector could never evaluate."""
    lacks = [
        f"{name} needs {', '.join(missing)}"
        for name, detector in outline["detectors"].items()
        if (missing := [signal for signal in detector["signals"] if signal not in available])
    ]
    if lacks:
        raise InputError(
            f"{source} lacks signals: {'; '.join(lacks)}. Map its columns to them, or choose a "
            "model that `rtpredict inspect` shows can run"
        )


def place(
    name: str,
    model: Model,
    machine: Machine,
    *,
    advisory: bool = False,
    threshold: float | None = None,
) -> Detector:
    """Put a model on a machine, or say why it cannot run there."""
    if model.origin.simulated and not machine.simulated:
        raise InputError(
            f"{name}: origin.simulated: it was fitted to simulated shots, so it runs only on a "
            f"simulated machine, not on {machine.name}; train one on measured shots"
        )
    parameters = machine.parameters()
    unknown = [
        PARAMETERS[part]
        for part in ingredients(model.input_names)
        if part in PARAMETERS and parameters[part] is None
    ]
    if unknown := unknown + model.lacks(machine):
        raise InputError(
            f"{name} needs {', '.join(unknown)} in the profile of {machine.name}; run "
            f"`rtpredict calibrate` on that machine's shots, with --model {name}"
        )
    fields = {"name": name, "model": model, "advisory": advisory, "threshold": model.threshold}
    fields |= model.on_machine(machine)
    if threshold is not None:
        fields["threshold"] = threshold
    detector = validated(Detector, fields, name)
    if refusal := model.refusal(detector):
        raise InputError(f"{name}: {refusal}")
    return detector


def load_setup(
    machine: str | Path | Machine,
    models: Sequence[str | Path | tuple[str, Model]],
    advise: Sequence[str | Path | tuple[str, Model]] = (),
    thresholds: Mapping[str, float] | None = None,
    mitigation_time: float | None = None,
) -> Setup:
    """Load a profile and models, each by its shipped name or its path, or as a name and a model."""
    profile = machine if isinstance(machine, Machine) else load_machine(machine)
    if mitigation_time is not None:
        changed = {**dict(profile), "mitigation_time": mitigation_time}
        profile = validated(Machine, changed, "settings, in seconds")
    if not models:
        raise InputError(
            f"no model that can raise an alarm: give at least one with {option('model')}"
        )
    thresholds = thresholds or {}
    detectors: dict[str, Detector] = {}
    for index, source in enumerate([*models, *advise]):
        name, model = (
            source if isinstance(source, tuple) else (Path(source).stem, load_model(source))
        )
        if name in detectors:
            raise InputError(f"two models are named {name}: give it once, or rename one file")
        detectors[name] = place(
            name,
            model,
            profile,
            advisory=index >= len(models),
            threshold=thresholds.get(name),
        )
    if strays := [name for name in thresholds if name not in detectors]:
        raise InputError(f"threshold: no model {strays[0]!r} runs; name {' or '.join(detectors)}")
    return validated(Setup, {"machine": profile, "detectors": list(detectors.values())}, "models")
