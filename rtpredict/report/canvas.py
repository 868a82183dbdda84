"""The look that all plots share, and how they reach a page."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from bokeh.core.types import ID
from bokeh.embed import json_item
from bokeh.models import FixedTicker, LogAxis, NoOverlap, NumeralTickFormatter, PrintfTickFormatter
from bokeh.plotting import figure
from bokeh.themes import Theme
from bokeh.util.paths import static_path

from rtpredict.report.view import COLOURS, DANGER

WEB = Path(__file__).with_name("web")
BOKEH_SCRIPT = static_path() / "js" / "bokeh.min.js"


class Key(NamedTuple):
    """One entry in a plot's legend."""

    text: str
    colour: str
    mark: str = "━"


class Slider(NamedTuple):
    """It steps through the rows of the plot's source `choices`."""

    last: int
    start: int


class Panel(NamedTuple):
    title: str
    plot: Any
    keys: Sequence[Key]
    caption: str
    slider: Slider | None = None
    rows: int = 0  # Of a plot that has a labelled row for each thing, which sets its height.


class OutcomeStyle(NamedTuple):
    text: str
    colour: str
    marker: str  # Bokeh's name for it.
    mark: str  # The same shape as a character.


OUTCOME_STYLES = {
    "good": OutcomeStyle("Good", COLOURS[0], "circle", "●"),
    "early": OutcomeStyle("Early", COLOURS[1], "triangle", "▲"),
    "late": OutcomeStyle("Late", DANGER, "square", "■"),
    "false_alarm": OutcomeStyle("False alarm", COLOURS[3], "diamond", "◆"),
}


def percentages(*axes: Any) -> None:
    for axis in axes:
        axis.formatter = NumeralTickFormatter(format="0.[0]%")


def canvas(x_label: str, y_label: str, **options: Any) -> Any:
    """A plot that fills its box on the page. Keys are HTML beside it, so users' text stays text."""
    plot = figure(
        x_axis_label=x_label or None,
        y_axis_label=y_label or None,
        sizing_mode="stretch_both",
        tools="box_zoom,reset",
        toolbar_location="right",
        toolbar_inner=True,
        min_border_left=62,
        min_border_right=14,
        **options,
    )
    plot.toolbar.logo, plot.toolbar.autohide = None, True
    for axis in plot.axis:
        if isinstance(axis, LogAxis):  # web/plots.js picks the ticks, and again after each zoom.
            axis.update(
                ticker=FixedTicker(ticks=[]),
                formatter=PrintfTickFormatter(format="%g"),
                major_label_policy=NoOverlap(min_distance=8),
            )
    return plot


@cache
def _theme(dark: bool) -> Theme:
    ink, rule, panel = ("#c3cad5", "#2c3441", "#171d26") if dark else ("#3a4250", "#e4e7ec", "#fff")
    text = {"text_color": ink, "text_font": "system-ui", "text_font_style": "normal"}
    return Theme(
        json={
            "attrs": {
                "Plot": {
                    "background_fill_color": panel,
                    "border_fill_color": panel,
                    "outline_line_color": None,
                },
                "Grid": {"grid_line_color": rule},
                "Axis": {
                    "axis_line_color": None,
                    "major_tick_line_color": None,
                    "minor_tick_line_color": None,
                    "major_label_standoff": 0,
                    "major_label_text_font_size": "12px",
                    "axis_label_text_font_size": "13px",
                    **{
                        f"{part}_label_{name}": value
                        for part in ("axis", "major")
                        for name, value in text.items()
                    },
                },
            }
        }
    )


def embedded(plots: Mapping[str, Any], *, dark: bool = False) -> dict[str, Any]:
    """Each plot as `Bokeh.embed.embed_item` takes it, by the id of its box."""
    return {name: json_item(plot, ID(name), _theme(dark)) for name, plot in plots.items()}
