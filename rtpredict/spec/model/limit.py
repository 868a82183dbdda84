"""A plain trip: one quantity above or below a value, for a stated time."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rtpredict.spec.documents import Number
from rtpredict.spec.model.base import BaseModel, Origin
from rtpredict.spec.quantities import Quantity

if TYPE_CHECKING:
    from rtpredict.spec.setup import Detector
    from rtpredict.spec.shot import Floats

MAX_DURATION = 5.0  # s


class Limit(BaseModel):
    """It asserts once `quantity` has stayed `above` or `below` its value for `duration`."""

    kind: Literal["limit"]
    description: str = "A limit."
    origin: Origin = Origin(source="Written by hand", simulated=False)
    quantity: Quantity
    above: Number | None = None  # In the quantity's unit. Exactly one of these two is given.
    below: Number | None = None
    duration: Annotated[Number, Field(ge=0)] = 0.0  # s

    threshold_unit: ClassVar[str] = "in the quantity's unit"

    @model_validator(mode="after")
    def _has_one_level(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("give either `above` or `below`; a band needs two models")
        if not self.level:
            raise ValueError(
                "the score is a ratio to the limit, so the limit cannot be 0; give a value just "
                "outside the noise"
            )
        if self.duration > MAX_DURATION:
            raise ValueError(f"duration: it is in seconds; give at most {MAX_DURATION:g}")
        return self

    @property
    def level(self) -> float:
        return self.above or self.below or 0.0

    @property
    def threshold(self) -> float:
        """The size of the limit. Another threshold keeps the limit's sign."""
        return abs(self.level)

    @property
    def trips_towards_zero(self) -> bool:
        return (self.below is not None) == (self.level > 0)

    @property
    def input_names(self) -> list[str]:
        return [self.quantity]

    def threshold_at(self, detector: "Detector", score: "Floats") -> "Floats":
        import numpy as np  # A client that only loads its settings does without NumPy.

        with np.errstate(divide="ignore"):
            return detector.threshold * (np.reciprocal(score) if self.trips_towards_zero else score)

    def in_words(self, threshold: float) -> str:
        """Such as `locked_mode above 0.5 for 20 ms`."""
        side = "above" if self.below is None else "below"
        lasting = f" for {self.duration * 1e3:g} ms" if self.duration else ""
        return f"{self.quantity} {side} {threshold if self.level > 0 else -threshold:.3g}{lasting}"
