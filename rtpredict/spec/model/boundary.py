"""A limit that is a power law, as in Maris et al. 2024."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rtpredict.spec.documents import Number, Positive
from rtpredict.spec.model.base import MAX_INPUTS, BaseModel, PowerLaw
from rtpredict.spec.quantities import Quantity, signals_behind, trend

if TYPE_CHECKING:
    from rtpredict.spec.setup import Detector


class Boundary(BaseModel):
    """A limit on `quantity`: `prefactor` times each of `exponents`' quantities to its power."""

    kind: Literal["boundary"]
    quantity: Quantity
    prefactor: Positive | None = None  # In the signals' units. Some scalings come without one.
    threshold: Positive = 1.0  # The multiple of the limit at which the score is 1.
    exponents: Annotated[
        dict[Quantity, Annotated[Number, Field(ge=-100, le=100)]], Field(max_length=MAX_INPUTS)
    ] = {}

    threshold_unit: ClassVar[str] = "times the limit"

    @model_validator(mode="after")
    def _quantity_is_not_its_own_limit(self) -> Self:
        if self.quantity in self.exponents:
            raise ValueError(f"exponents.{self.quantity}: that is the quantity itself; remove it")
        return self

    @property
    def input_names(self) -> list[str]:
        return [self.quantity, *self.exponents]

    @property
    def density(self) -> str | None:
        """The signal that it limits, if it is a density limit."""
        behind = [] if trend(self.quantity) else signals_behind([self.quantity])
        return next((name for name in ("n_edge", "n_e") if name in behind), None)

    def refusal(self, detector: "Detector") -> str | None:
        if self.prefactor is not None:
            return None
        return (
            "prefactor: this scaling was published without one; fit it with "
            f"`rtpredict train boundary --scaling {detector.name}`"
        )

    def power_law(self, threshold: float) -> PowerLaw | None:
        if self.prefactor is None:
            return None
        return PowerLaw(self.quantity, threshold * self.prefactor, self.exponents)

    def in_words(self, threshold: float) -> str:
        """Such as `nu_star limit = 3 beta_edge^-0.41`."""
        assert self.prefactor is not None
        powers = [f"{name}^{exponent:.3g}" for name, exponent in self.exponents.items()]
        return " ".join([self.quantity, "limit =", f"{threshold * self.prefactor:.3g}", *powers])
