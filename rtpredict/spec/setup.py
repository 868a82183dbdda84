"""A machine with the models that run on it: all that decides a verdict, other than the frames."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from pydantic import Field

from rtpredict.spec.documents import Positive, Spec, validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.machine import Machine, load_machine
from rtpredict.spec.model import Boundary, Model, Perceptron, load_model
from rtpredict.spec.quantities import PARAMETERS, ingredients, signals_behind

MAX_DETECTORS = 16
# Beyond this many time constants, the output at the threshold is too small for a float.
MAX_THRESHOLD_RATIO = 500


class Detector(Spec):
    """A model as it runs on one machine. `place` makes it."""

    name: str
    model: Annotated[Model, Field(discriminator="kind")]  # As in its file.
    advisory: bool
    threshold: Positive  # In force, after scaling or an override.
    time_constant: Positive | None = None  # s, in force. A boundary has none.
    ranges: dict[str, tuple[float, float]] = {}  # In force. A boundary has none.


class DetectorOutline(TypedDict):
    kind: Literal["perceptron", "boundary"]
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
            if isinstance(model, Perceptron) and model.machine != self.machine.name:
                found.append(
                    f"{name} was trained on {model.machine}, and has not been shown to work on "
                    f"{self.machine.name}"
                )
            if isinstance(model, Perceptron) and detector.threshold <= self.machine.mitigation_time:
                found.append(
                    f"{name} alarms at a predicted {detector.threshold * 1e3:.3g} ms, so it can "
                    f"never be in time for a mitigation time of "
                    f"{self.machine.mitigation_time * 1e3:.3g} ms"
                )
            if isinstance(model, Perceptron) and detector.threshold > self.machine.prediction_time:
                found.append(
                    f"{name} alarms at a predicted {detector.threshold:.3g} s, beyond the "
                    f"prediction time of {self.machine.prediction_time:.3g} s, and may trip every "
                    "shot; the threshold is in seconds"
                )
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
    fields: dict[str, object] = {
        "name": name,
        "model": model,
        "advisory": advisory,
        "threshold": model.threshold,
    }
    if isinstance(model, Boundary):
        if model.prefactor is None:
            raise InputError(
                f"{name}: prefactor: this scaling was published without one; fit it with "
                f"`rtpredict train boundary --scaling {name}`"
            )
    else:
        at_home = model.machine == machine.name
        ranges = {**model.inputs, **machine.ranges} if at_home else machine.ranges
        radius = model.minor_radius if at_home else machine.typical.get("a_minor")
        unknown += [f"ranges.{part}" for part in model.inputs if part not in ranges]
        unknown += ["typical.a_minor"] if radius is None else []
        if radius and not unknown:
            stretch = (radius / model.minor_radius) ** 2  # Windsor, section 6.
            fields["threshold"] = model.threshold * stretch
            fields["time_constant"] = model.time_constant * stretch
            fields["ranges"] = {part: ranges[part] for part in model.inputs}
    if unknown:
        raise InputError(
            f"{name} needs {', '.join(unknown)} in the profile of {machine.name}; run "
            f"`rtpredict calibrate` on that machine's shots, with --model {name}"
        )
    if threshold is not None:
        fields["threshold"] = threshold
    detector = validated(Detector, fields, name)
    if detector.time_constant and detector.threshold > MAX_THRESHOLD_RATIO * detector.time_constant:
        raise InputError(
            f"{name}: threshold: a perceptron's is in seconds; give at most "
            f"{MAX_THRESHOLD_RATIO * detector.time_constant:.3g}, not {detector.threshold:g}"
        )
    return detector


def load_setup(
    machine: str | Path | Machine,
    models: Sequence[str | Path],
    advise: Sequence[str | Path] = (),
    thresholds: Mapping[str, float] | None = None,
    mitigation_time: float | None = None,
) -> Setup:
    """Load a profile and models, each by its shipped name or its path."""
    profile = machine if isinstance(machine, Machine) else load_machine(machine)
    if mitigation_time is not None:
        changed = {**dict(profile), "mitigation_time": mitigation_time}
        profile = validated(Machine, changed, "settings, in seconds")
    if not models:
        raise InputError("no model that can raise an alarm: give at least one with --model")
    thresholds = thresholds or {}
    detectors: dict[str, Detector] = {}
    for index, source in enumerate([*models, *advise]):
        name = Path(source).stem
        if name in detectors:
            raise InputError(f"two models are named {name}: give it once, or rename one file")
        detectors[name] = place(
            name,
            load_model(source),
            profile,
            advisory=index >= len(models),
            threshold=thresholds.get(name),
        )
    if strays := [name for name in thresholds if name not in detectors]:
        raise InputError(f"threshold: no model {strays[0]!r} runs; name {' or '.join(detectors)}")
    return validated(Setup, {"machine": profile, "detectors": list(detectors.values())}, "models")
