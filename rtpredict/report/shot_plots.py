"""The plots of one shot. They start empty, and web/plots.js fills the named sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, DataRange1d, Range1d

from rtpredict.report.canvas import canvas
from rtpredict.report.track import schema
from rtpredict.report.view import DANGER, GREY, SCORE_RANGE, colour, plane_limits
from rtpredict.spec.messages import WARNING_SCORE
from rtpredict.spec.setup import Outline, Setup

_HATCH = {"hatch_pattern": "/", "hatch_color": "#a371f7", "hatch_alpha": 0.5, "hatch_scale": 16}


def _source(name: str, columns: Sequence[str]) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name)


def time_plots(outline: Outline, setup: Setup | None) -> Any:
    """Scores, predicted times and the current, one above the other."""
    detectors = list(outline["detectors"].values())
    track = _source("track", [*schema(len(detectors)), "measured"])
    time = Range1d(start=0, end=1, name="time")
    scores = canvas(
        "", "Score", x_range=time, y_range=SCORE_RANGE, y_axis_type="log", name="scores"
    )
    scores.hstrip(y0=[1], y1=[SCORE_RANGE[1]], fill_color=DANGER, fill_alpha=0.07, line_alpha=0)
    scores.hspan(y=[1], line_color=DANGER, line_width=2)
    scores.hspan(y=[WARNING_SCORE], line_color=GREY, line_dash="dotted")
    plots = [scores]

    remaining = canvas("", "Predicted, ms", x_range=time, y_range=DataRange1d(start=0))
    remaining.hstrip(
        y0=[0], y1=[outline["mitigation_time"] * 1e3], color=DANGER, alpha=0.25, line_alpha=0
    )
    for index, detector in enumerate(detectors):
        style = {"color": colour(index), "line_width": 2.5 if detector["role"] == "alarm" else 1.5}
        scores.line("time", f"score{index}", source=track, **style)
        if detector["predicts_time"]:
            plots[1:] = [remaining]
            remaining.line("time", f"remaining{index}", source=track, **style)
            if setup:
                threshold = setup.detectors[index].threshold * 1e3
                remaining.hspan(y=[threshold], line_color=colour(index), line_dash="dashed")

    current = canvas("Plasma time, s", "Ip, MA", x_range=time, y_range=DataRange1d(start=0))
    current.line("time", "ip", source=track, color=GREY, line_dash="dotted", line_width=1.5)
    current.line("time", "measured", source=track, color=GREY, line_width=2)
    current.scatter("time", "measured", source=track, color=GREY, size=2)
    current.hspan(y=[0.05], line_alpha=0)  # With no data at all, Bokeh would draw no axes.
    current.update(sizing_mode="stretch_width", height=130)
    current.yaxis.ticker.desired_num_ticks = 3
    plots.append(current)

    unarmed, invalid = (_source(name, ["start", "end"]) for name in ("unarmed", "invalid"))
    alarm, event, request = (_source(name, ["time"]) for name in ("alarm", "event", "request"))
    for plot in plots:
        strip = {"x0": "start", "x1": "end", "line_alpha": 0, "level": "underlay"}
        plot.vstrip(source=unarmed, fill_color=GREY, fill_alpha=0.16, **strip)
        plot.vstrip(source=invalid, fill_alpha=0, **_HATCH, **strip)
        plot.vspan(x="time", source=alarm, line_color=DANGER, line_width=2)
        plot.vspan(x="time", source=event, line_color=GREY, line_width=2, line_dash="dashed")
        plot.vspan(x="time", source=request, line_color=DANGER, line_width=2, line_dash="dotted")
        plot.xaxis.visible = plot is current
    return column(plots, sizing_mode="stretch_both")


def plane(setup: Setup | None) -> Any:
    """The ν*–β plane with its limits. Its axes follow whatever is added to `x_range.renderers`."""
    plot = canvas(
        "Edge β",
        "Edge ν*",
        x_axis_type="log",
        y_axis_type="log",
        x_range=DataRange1d(range_padding=0.25),
        y_range=DataRange1d(range_padding=0.25),
    )
    beta = np.array([1e-9, 1.0])
    corners = []
    for _, shade, scale, exponent in plane_limits(setup):
        limit = scale * beta**exponent
        plot.varea(beta, limit, [1e12] * 2, color=DANGER, alpha=0.07)
        plot.line(beta, limit, color=shade, line_width=2.5)
        usual = np.array([2e-4, 2e-3])  # Always in view, so that the limit is too.
        corners.append(plot.scatter(usual, scale * usual**exponent, alpha=0))
    plot.x_range.renderers = corners
    return plot


def fit_axes(plot: Any, *renderers: Any) -> Any:
    plot.x_range.renderers = plot.y_range.renderers = [*plot.x_range.renderers, *renderers]
    return plot


def shot_plane(setup: Setup | None) -> Any:
    plot = plane(setup)
    path, moment = (_source(name, ["beta_edge", "nu_star"]) for name in ("path", "moment"))
    axes = {"x": "beta_edge", "y": "nu_star"}
    return fit_axes(
        plot,
        plot.line(**axes, source=path, color=GREY, line_width=2),
        plot.scatter(**axes, source=moment, size=13, fill_color="white", line_color="black"),
    )


def shot_plots(outline: Outline, setup: Setup | None) -> dict[str, Any]:
    return {"time-plots": time_plots(outline, setup), "plane-plot": shot_plane(setup)}
