"""A model that gives the probability of a disruption: a network or an ensemble of trees."""

import base64
import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from rtpredict.spec.documents import Positive, Spec, validated
from rtpredict.spec.errors import InputError
from rtpredict.spec.files import replacing
from rtpredict.spec.messages import MAX_DETECTORS
from rtpredict.spec.model.base import MAX_INPUTS, BaseModel
from rtpredict.spec.quantities import Quantity

if TYPE_CHECKING:
    from rtpredict.spec.model.steps import Step
    from rtpredict.spec.setup import Detector

MAX_WEIGHTS_BYTES = 32 * 2**20

# JSON has no bytes, so a set-up that travels as JSON holds them in base 64.
Binary = Annotated[
    bytes,
    BeforeValidator(lambda given: base64.b64decode(given) if isinstance(given, str) else given),
    PlainSerializer(lambda content: base64.b64encode(content).decode(), str, when_used="json"),
    Field(repr=False, max_length=MAX_WEIGHTS_BYTES),
]


@lru_cache(MAX_DETECTORS)
def _unpacked(content: bytes) -> tuple[list["Step"], int]:
    # A client that only loads its settings does without NumPy.
    from rtpredict.spec.model.steps import unpack

    return unpack(content)


class Weights(Spec):
    sha256: str
    content: Binary

    @model_validator(mode="after")
    def _content_is_whole(self) -> Self:
        if hashlib.sha256(self.content).hexdigest() != self.sha256:
            raise ValueError(
                "their hash is not the model's `sha256`, so the file is damaged or belongs to "
                "another model; copy it again"
            )
        _unpacked(self.content)
        return self

    @classmethod
    def of(cls, steps: Sequence["Step"], inputs: int) -> dict[str, Any]:
        """The fields that hold these steps."""
        from rtpredict.spec.model.steps import pack

        content = pack(steps, inputs)
        return {"sha256": hashlib.sha256(content).hexdigest(), "content": content}


class _WeightsFile(Spec):
    file: str  # From the folder of the model's own file.
    sha256: str


class Classifier(BaseModel):
    """Its score is its probability over `threshold`. Its inputs go in as they are."""

    kind: Literal["classifier"]
    threshold: Positive
    inputs: Annotated[list[Quantity], Field(min_length=1, max_length=MAX_INPUTS)]
    weights: Weights

    threshold_unit: ClassVar[str] = "in probability"

    @model_validator(mode="after")
    def _inputs_fit_the_weights(self) -> Self:
        if (taken := _unpacked(self.weights.content)[1]) != len(self.inputs):
            raise ValueError(f"inputs: the weights take {taken}, not {len(self.inputs)}")
        if twice := [name for name in self.inputs if self.inputs.count(name) > 1]:
            raise ValueError(f"inputs: {twice[0]} is named twice")
        return self

    @classmethod
    def with_other_files(cls, fields: dict[str, Any], path: Path) -> dict[str, Any]:
        if not isinstance(table := fields.get("weights"), dict) or "content" in table:
            return fields
        named = validated(_WeightsFile, table, f"{path}: weights")
        file = path.resolve().parent / named.file
        try:
            if not file.is_file():
                raise InputError(f"{path}: weights: there is no {file}; copy it with the model")
            if file.stat().st_size > MAX_WEIGHTS_BYTES:
                raise InputError(
                    f"{file}: over {MAX_WEIGHTS_BYTES >> 20} MiB, the most for weights"
                )
            return fields | {"weights": {"sha256": named.sha256, "content": file.read_bytes()}}
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None

    def write_other_files(self, folder: Path, name: str) -> dict[str, Any]:
        # With its hash in its name, the file never replaces weights that another model needs.
        file = folder / f"{name}.{self.weights.sha256[:12]}.npz"
        with replacing(file) as draft:
            draft.write_bytes(self.weights.content)
        return {"weights": _WeightsFile(file=file.name, sha256=self.weights.sha256).model_dump()}

    @property
    def steps(self) -> list["Step"]:
        return _unpacked(self.weights.content)[0]

    @property
    def input_names(self) -> list[str]:
        return list(self.inputs)

    @property
    def has_memory(self) -> bool:
        return any(step.kind == "memory" for step in self.steps)

    @property
    def window(self) -> int:
        return max([1, *(step.frames for step in self.steps if step.kind == "window")])

    def hashed_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True, exclude={"weights": {"content"}})

    def refusal(self, detector: "Detector") -> str | None:
        if detector.threshold < 1:
            return None
        return f"threshold: a classifier's is a probability below 1, not {detector.threshold:g}"

    def in_words(self, threshold: float) -> str:
        return f"probability above {threshold:.3g}"
