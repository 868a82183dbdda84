"""Every plot, and the reports. The live page shares the view of one shot with them.

The writers load Bokeh only when they are called, so the monitor starts without it.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from rtpredict.spec.files import OutputKind, marked_by, output_file

if TYPE_CHECKING:
    from rtpredict.analysis.scoring.evaluation import Evaluation
    from rtpredict.analysis.studies.result import Study


REPORT = OutputKind(
    "a report", marked_by('<meta name="generator" content="rtpredict report">'), (".html", ".htm")
)


def replacing_report(path: str | Path, *, force: bool = False) -> AbstractContextManager[Path]:
    """Yield a draft of a report. Enter it before the long work, so that a refusal comes at once."""
    return output_file(path, REPORT, force=force)


def write_evaluation_report(
    path: str | Path, evaluation: "Evaluation", *, force: bool = False
) -> None:
    """One self-contained HTML page. It has traces for the shots in `evaluation.runs`."""
    from rtpredict.report.documents import evaluation_page

    with replacing_report(path, force=force) as draft:
        draft.write_text(evaluation_page(evaluation), encoding="utf-8")


def write_study_report(path: str | Path, study: "Study", *, force: bool = False) -> None:
    """One self-contained HTML page."""
    from rtpredict.report.documents import study_page

    with replacing_report(path, force=force) as draft:
        draft.write_text(study_page(study), encoding="utf-8")
