"""A machine with the models that run on it: all that decides a verdict, other than the frames."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Protocol, TypedDict

from pydantic import Field, model_validator

from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.documents import Positive, Spec, validated
from rtpredict.spec.errors import InputError, option
from rtpredict.spec.evidence import NO_EVIDENCE, Evidence, WarningTime
from rtpredict.spec.limits import MODEL, TURNED_OFF, Limits, guard_of
from rtpredict.spec.machine import Machine, Profile, profile_of
from rtpredict.spec.messages import MAX_DETECTORS
from rtpredict.spec.model import Model, load_model
from rtpredict.spec.quantities import PARAMETERS, ingredients, is_signal, signals_behind
from rtpredict.spec.signals import SIGNALS

# What a detector does when it asserts: raise the alarm, ask for a soft response, or nothing.
Role = Literal["alarm", "request", "advise"]


class HasModel(Protocol):
    """What `train` and `import_model` return."""

    @property
    def model(self) -> Model: ...


# A shipped name, a path, a model, a result that holds one, or a name with its model.
Source = str | Path | Model | HasModel | tuple[str, Model]

UNNAMED = "model"


class Detector(Spec):
    """A model as it runs on one machine. `place` makes it."""

    name: str
    model: Annotated[Model, Field(discriminator="kind")]  # As in its file.
    role: Role
    threshold: Positive  # In force, after scaling or an override.
    time_constant: Positive | None = None  # s, in force, of a model that predicts a time.
    ranges: dict[str, tuple[float, float]] = {}  # In force, of a model that scales its inputs.

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, fields: Any) -> Any:
        """A recording of version 1 has `advisory` in place of `role`."""
        if isinstance(fields, dict) and "advisory" in fields:
            fields = dict(fields)
            fields["role"] = "advise" if fields.pop("advisory") else "alarm"
        return fields

    @property
    def advisory(self) -> bool:
        """True if it cannot raise the alarm."""
        return self.role != "alarm"

    def evidence(self, machine: Machine) -> Evidence | None:
        """The model's, if it was gathered as the model now runs."""
        known = self.model.evidence
        holds = known and (known.machine, known.threshold) == (machine.name, self.threshold)
        return known if known and holds and known.basis == self.model.basis(machine) else None

    def warning(self, machine: Machine) -> WarningTime:
        known = self.evidence(machine)
        return known.warning(machine.mitigation_time) if known else NO_EVIDENCE

    def outline(self, machine: Machine) -> "DetectorOutline":
        constants = self.model.profile(machine).constants
        found: DetectorOutline = {
            "kind": self.model.kind,
            "predicts_time": self.model.predicts_time,
            "role": self.role,
            "advisory": self.advisory,
            "signals": [name for name in self.model.signals(machine) if name not in constants],
        }
        if (warning := self.warning(machine)) != NO_EVIDENCE:
            found["warning"] = warning
        return found


class DetectorOutline(TypedDict):
    kind: str
    predicts_time: bool
    role: Role
    advisory: bool
    signals: list[str]  # That the frames must carry: those with a constant are left out.
    warning: NotRequired[WarningTime]  # As in its alarms, if it has evidence.


class Outline(TypedDict):
    """Enough of a set-up to play shots into it and score them. Heartbeats carry it."""

    setup_id: str
    machine: str
    period: float
    mitigation_time: float
    prediction_time: float
    arming: str  # The profile's rule, in words.
    arming_signals: list[str]
    detectors: dict[str, DetectorOutline]


def needed_signals(outline: Outline, *, for_alarm: bool = False) -> list[str]:
    """The signals of the arming and of the models, or only of those that can raise the alarm."""
    models = [
        each for each in outline["detectors"].values() if not (for_alarm and each["advisory"])
    ]
    names = [name for each in models for name in each["signals"]]
    return list(dict.fromkeys([*outline["arming_signals"], *names]))


class Setup(Spec):
    machine: Machine
    detectors: Annotated[list[Detector], Field(max_length=MAX_DETECTORS)] = []

    @property
    def id(self) -> str:
        """A hash of everything that decides a verdict. The order of a file's keys plays no part."""
        unused = {"format_version", "source", "columns"}
        content = [
            self.machine.model_dump(mode="json", exclude=unused, exclude_defaults=True),
            *(
                [each.model.digest(), each.model_dump(mode="json", exclude={"model"})]
                for each in self.detectors
            ),
        ]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def signals(self) -> list[str]:
        """Those from which the models' inputs are made."""
        return list(dict.fromkeys(n for d in self.detectors for n in d.model.signals(self.machine)))

    def arming_views(self, name: str) -> list[Model | None]:
        """Whose limits say if a signal of the arming is in doubt. None stands for the profile.

        A model that raises the alarm may know the signal from its shots, as a quantised one.
        """
        models = [each.model for each in self.detectors if not each.advisory]
        return [m for m in models if MODEL in m.limits(self.machine, name).origins.values()] or [
            None
        ]

    def limits(self) -> dict[str, dict[str, Limits]]:
        """For each model and for the arming: the limits of its signals, and of its features."""

        def rows(model: Model) -> dict[str, Limits]:
            of, derived = partial(model.limits, self.machine), model.profile(self.machine).derived
            found = {name: of(name) for name in model.signals(self.machine)}
            guards = [guard for each in found.items() if (guard := guard_of(*each))]
            for name in (*ingredients(model.input_names, derived), *guards):
                if (name in FEATURES or name in derived) and of(name).as_stated()["plausible"]:
                    found[name] = of(name).of_feature()
            return found

        found = {detector.name: rows(detector.model) for detector in self.detectors}
        for name in self.machine.arming.signals:  # With several views, each model shows its own.
            view = self.arming_views(name)[0]
            row = view.limits(self.machine, name) if view else self.machine.limits(name)
            found.setdefault("the arming", {})[name] = row.for_arming()
        return found

    @property
    def window(self) -> int:
        """The most frames that any of its models needs for its first score."""
        return max([1, *(detector.model.window for detector in self.detectors)])

    def outline(self) -> Outline:
        machine = self.machine
        return {
            "setup_id": self.id,
            "machine": machine.name,
            "period": machine.period,
            "mitigation_time": machine.mitigation_time,
            "prediction_time": machine.prediction_time,
            "arming": str(machine.arming),
            "arming_signals": list(machine.arming.signals),
            "detectors": {each.name: each.outline(machine) for each in self.detectors},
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
            cautions = model.cautions(detector, self.machine)
            if model.evidence and not detector.evidence(self.machine):
                cautions.append(
                    "has evidence for another threshold, machine or formula, so its alarms give "
                    "no warning interval; `rtpredict evidence` gathers it again"
                )
            cautions += model.conditions.cautions(self.machine) if model.conditions else []
            found += [f"{name} {caution}" for caution in cautions]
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
    role: Role = "alarm",
    threshold: float | None = None,
) -> Detector:
    """Put a model on a machine, or say why it cannot run there."""
    if model.origin.simulated and not machine.simulated:
        raise InputError(
            f"{name}: origin.simulated: it was fitted to simulated shots, so it runs only on a "
            f"simulated machine, not on {machine.name}; train one on measured shots"
        )
    if model.conditions and model.conditions.period != machine.period:
        raise InputError(
            f"{name}: conditions.period: it was fitted to frames every "
            f"{model.conditions.period * 1e3:g} ms, and the profile of {machine.name} has them "
            f"every {machine.period * 1e3:g} ms; set that period, or train the model again"
        )
    parameters = model.profile(machine).parameters()
    unknown = [
        PARAMETERS[part]
        for part in ingredients(model.input_names, model.profile(machine).derived)
        if part in PARAMETERS and parameters[part] is None
    ]
    if unknown := unknown + model.lacks(machine):
        raise InputError(
            f"{name} needs {', '.join(unknown)} in the profile of {machine.name}; run "
            f"`rtpredict calibrate` on that machine's shots, with --model {name}"
        )
    fields = {"name": name, "model": model, "role": role, "threshold": model.threshold}
    fields |= model.on_machine(machine)
    if threshold is not None:
        fields["threshold"] = threshold
    detector = validated(Detector, fields, name)
    if refusal := model.refusal(detector):
        raise InputError(f"{name}: {refusal}")
    return detector


def _refuse_unused_names(setup: Setup) -> None:
    """A misspelt name in the profile must not look as if it had acted."""
    machine = setup.machine
    # A profile may serve other models too, and shows their signals in its ranges and columns.
    named = [*SIGNALS, "ip_reference", *setup.signals, *machine.ranges, *machine.columns]
    signals = signals_behind([*named, *machine.learnt, *machine.derived], machine.derived)
    calibrated = [
        name
        for name in machine.sample_interval
        if is_signal(name) and not get_close_matches(name, signals, cutoff=0.8)
    ]
    for field in (*TURNED_OFF, "steady"):
        known = (
            signals + calibrated + ([*FEATURES, *machine.derived] if field == "plausible" else [])
        )
        for name in getattr(machine, field):
            if name not in known:
                raise InputError(
                    f"the profile of {machine.name}: {field}.{name}: nothing applies it, since it "
                    f"is no signal of these models; the nearest name is "
                    f"{get_close_matches(name, known, 1, cutoff=0)[0]}"
                )


def named_model(given: Any) -> tuple[str, Model]:
    """The model of a `Source`, with the name under which it runs."""
    if isinstance(given, str | Path):
        return Path(given).stem, load_model(given)
    if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Model):
        return given
    model = getattr(given, "model", given)
    if not isinstance(model, Model):
        raise InputError(
            f"{option('model')}: give a shipped model's name, a model's path, or the result of "
            "`train` or `import_model`"
        )
    return getattr(given, "name", UNNAMED), model


def load_setup(
    machine: Profile,
    models: Sequence[Source],
    advise: Sequence[Source] = (),
    thresholds: Mapping[str, float] | None = None,
    mitigation_time: float | None = None,
    request: Sequence[Source] = (),
) -> Setup:
    """Load a profile, and place the models on it in their roles."""
    profile = profile_of(machine)
    if mitigation_time is not None:
        changed = {**dict(profile), "mitigation_time": mitigation_time}
        profile = validated(Machine, changed, "settings, in seconds")
    # Advisers come last, so that adding one moves no request's bit.
    given: dict[Role, Any] = {"alarm": models, "request": request, "advise": advise}
    # One model may stand for a list of one.
    roles = {
        role: [each] if isinstance(each, str | Path) or hasattr(each, "model") else each
        for role, each in given.items()
    }
    if not any(roles.values()):
        raise InputError(f"no model: give at least one with {option('model')}")
    thresholds = thresholds or {}
    detectors: dict[str, Detector] = {}
    for role, source in ((each, source) for each in roles for source in roles[each]):
        name, model = named_model(source)
        if name in detectors:
            raise InputError(
                f"two models are named {name}: give it once, or give one of them another name"
            )
        detectors[name] = place(
            name,
            model,
            profile,
            role=role,
            threshold=thresholds.get(name),
        )
    if strays := [name for name in thresholds if name not in detectors]:
        raise InputError(f"threshold: no model {strays[0]!r} runs; name {' or '.join(detectors)}")
    setup = validated(Setup, {"machine": profile, "detectors": list(detectors.values())}, "models")
    _refuse_unused_names(setup)
    return setup
