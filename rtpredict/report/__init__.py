"""Every plot, and the reports. The live page shares the view of one shot with them.

The writers load Bokeh only when they are called, so the monitor starts without it.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from rtpredict.spec.errors import InputError
from rtpredict.spec.files import replacing

if TYPE_CHECKING:
    from rtpredict.analysis.scoring.evaluation import Evaluation
    from rtpredict.analysis.studies.result import Study


def replacing_report(path: str | Path) -> AbstractContextManager[Path]:
    """Only a page is replaced: a bare `--report` takes the archive after it for its name."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write a report to {path}: end its name with .html")
    return replacing(Path(path))


def write_evaluation_report(path: str | Path, evaluation: "Evaluation") -> None:
    """One self-contained HTML page. It has traces for the shots in `evaluation.runs`."""
    from rtpredict.report.documents import evaluation_page

    with replacing_report(path) as draft:
        draft.write_text(evaluation_page(evaluation), encoding="utf-8")


def write_study_report(path: str | Path, study: "Study") -> None:
    """One self-contained HTML page."""
    from rtpredict.report.documents import study_page

    with replacing_report(path) as draft:
        draft.write_text(study_page(study), encoding="utf-8")
