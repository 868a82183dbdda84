"""The result of a study: a table with a row for each thing that was tried."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rtpredict.analysis.scoring.comparison import Difference, can_pair, paired
from rtpredict.analysis.scoring.evaluation import Evaluation


class Row(NamedTuple):
    key: str | float
    evaluation: Evaluation  # On shots that were held out.
    detail: str = ""  # Such as the power law that was fitted.


@dataclass(frozen=True)
class Study:
    title: str
    description: str  # How the shots were split, and what alarms were measured against.
    key: str  # What differs from row to row.
    figures: tuple[str, ...]  # The keys of `figures.TITLES` that answer its question.
    rows: list[Row]
    against_first: bool = False  # Whether each row is a change from the first.

    @property
    def scan(self) -> bool:
        """Whether the keys are numbers along an axis, rather than names."""
        return not any(isinstance(row.key, str) for row in self.rows)

    @property
    def simulated(self) -> bool:
        return any(row.evaluation.simulated for row in self.rows)

    def first_minus(self, row: Row) -> dict[str, Difference]:
        """Paired differences from the first row. Empty if the two rows scored other shots."""
        first = self.rows[0]
        comparable = row is not first and can_pair(first.evaluation, row.evaluation)
        return paired(first.evaluation, row.evaluation) if comparable else {}

    def change(self, row: Row, figure: str) -> Difference | None:
        """This row's figure minus the first's."""
        found = self.first_minus(row).get(figure)
        return found and Difference(0 - found.value, 0 - found.high, 0 - found.low)

    def as_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "description": self.description,
            "key": self.key,
            "rows": [
                {"key": row.key, "detail": row.detail, "summary": row.evaluation.summary()}
                | {"first_minus_this": {k: d._asdict() for k, d in self.first_minus(row).items()}}
                for row in self.rows
            ],
        }
