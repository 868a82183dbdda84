"""The result of a study: a table with a row for each thing that was tried."""

from dataclasses import dataclass
from typing import Any, NamedTuple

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

    @property
    def scan(self) -> bool:
        """Whether the keys are numbers along an axis, rather than names."""
        return not any(isinstance(row.key, str) for row in self.rows)

    @property
    def simulated(self) -> bool:
        return any(row.evaluation.simulated for row in self.rows)

    def as_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "description": self.description,
            "key": self.key,
            "rows": [
                {"key": row.key, "detail": row.detail, "summary": row.evaluation.summary()}
                for row in self.rows
            ],
        }
