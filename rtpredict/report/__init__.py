"""Every plot, and the reports. The live page shares the view of one shot with them.

Only `documents` and the modules of plots load Bokeh, so the monitor starts without it.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rtpredict.spec.files import OutputKind, output_file

Rows = Sequence[Sequence[object]]  # The first row holds the headings.
Block = str | Rows  # A paragraph or a table.

REPORT = OutputKind("a report", endings=(".html", ".htm"), tag="report", comment="<!-- {} -->")


def replacing_report(
    path: str | Path | None, *, force: bool = False
) -> AbstractContextManager[Path | None]:
    """Yield a draft of a report, or None if none is wanted.

    Enter it before the long work, so that a refusal comes at once.
    """
    return output_file(path, REPORT, force=force) if path else nullcontext()
