"""How a result shows itself: as text in a terminal, and as HTML in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any

from rtpredict.report import Block as Block
from rtpredict.report import Rows as Rows


def _printable(text: object) -> str:
    return "".join(filter(str.isprintable, str(text)))


def table(rows: Rows) -> str:
    """Columns as wide as their text, with users' control characters left out."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_text(blocks: Sequence[Block]) -> str:
    return "\n\n".join(
        "\n".join(map(_printable, block.split("\n"))) if isinstance(block, str) else table(block)
        for block in blocks
        if block
    )


def _html_row(cells: Sequence[object], tag: str) -> str:
    shown = (f'<{tag} style="text-align: left">{escape(str(cell))}</{tag}>' for cell in cells)
    return f"<tr>{''.join(shown)}</tr>"


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{'<br>'.join(map(escape, block.splitlines()))}</p>"
    body = "".join(_html_row(row, "td") for row in block[1:])
    return f"<table><thead>{_html_row(block[0], 'th')}</thead><tbody>{body}</tbody></table>"


class Result(ABC):
    """What a verb returns. Its command prints it."""

    @abstractmethod
    def blocks(self) -> Sequence[Block]:
        """The paragraphs and tables to show. Empty ones are skipped."""

    @abstractmethod
    def as_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading a pair of dollar signs as mathematics.
        shown = "".join(_html(block) for block in self.blocks() if block)
        return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'
