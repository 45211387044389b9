"""Plotly figures as plain dicts, which `parts.figure` puts on a page.

Plotly reads tags, templates and TeX in its labels, so users' text reaches it only through `label`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from math import ceil
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from teamsignals.report.style import GRID, INK, MISSING, MUTED, shortened, told_apart

Spec: TypeAlias = dict[str, Any]  # a figure, or any part of one

_FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, "Noto Sans", Arial, sans-serif'
_BAND = "rgba(34,48,60,0.12)"
_FAINT = "#9aa5af"  # lines that only support dots
QUIET = {"hoverinfo": "skip", "hovertemplate": ""}
_DIGITS = 5  # significant, of the range drawn: finer than any screen
_LANE_TITLE = 26  # px
_SLIVER = 0.001  # of the meeting; a shorter gap would be under a pixel wide
_MAX_NUMBERED_TICKS = 8  # that fit under a panel
_MINUTES_FROM = 180  # s; a shorter meeting is drawn in seconds


@dataclass(frozen=True)
class Timeline:
    """A meeting's time axis. Traces take times divided by `unit`."""

    start: float
    end: float

    @property
    def unit(self) -> float:
        return 60.0 if self.end - self.start >= _MINUTES_FROM else 1.0

    def axis(self, **options: object) -> Spec:
        title = f"Time ({'seconds' if self.unit == 1 else 'minutes'})"
        extent = [self.start / self.unit, self.end / self.unit]
        return axis(title, range=extent, fixedrange=False, showgrid=False, **options) | {
            "ticks": "outside",
            "tickcolor": MUTED,
            "ticklen": 4,
            "seconds": self.unit,  # ours, not Plotly's: it ties the figure to the player
        }


@dataclass(frozen=True)
class Lane:
    """One person's strip of a figure, shaded over the spans that are `unseen`, in seconds."""

    name: str
    trace: Spec
    unseen: Sequence[Sequence[float]] = ()


def label(text: str, most: int = 40) -> str:
    """Escape text for Plotly to show as it is, in at most `most` characters."""
    return escape(shortened(text, most), quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


def numbers(values: ArrayLike) -> list[float | None]:
    """Prepare values for JSON: rounded to keep pages small, with None where unknown."""
    array = np.asarray(values, float).ravel()
    known = np.isfinite(array)
    extent = np.ptp(array[known]) if known.any() else 0.0
    if extent:
        array = array.round(_DIGITS - int(np.floor(np.log10(extent))))
    return list(np.where(known, array, np.array(None)).tolist())


def axis(title: str = "", **options: object) -> Spec:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 12}},
        "gridcolor": GRID,
        "zeroline": False,
        "ticklabelstandoff": 3,
        "fixedrange": True,
        "exponentformat": "power",
        **options,
    }


def figure(traces: Sequence[Spec], height: int, **layout: object) -> Spec:
    """Lay out traces in the report's style. `layout` adds to it or replaces its keys."""
    return {
        "data": traces,
        "layout": {
            "height": height,
            "font": {"family": _FONT, "size": 12, "color": MUTED},
            "margin": {"l": 56, "r": 10, "t": 8, "b": 44},
            "hoverlabel": {"bgcolor": "white", "bordercolor": MUTED, "font": {"color": INK}},
            "showlegend": False,
            **layout,
        },
    }


def line(x: ArrayLike, y: ArrayLike, colour: str, **style: object) -> Spec:
    """Draw a curve that breaks where a value is unknown. `style` is that of Plotly's lines."""
    return {
        "x": numbers(x),
        "y": numbers(y),
        "mode": "lines",
        "line": {"color": colour, "width": 1.4, "simplify": False, **style},
        "hovertemplate": "%{y:.3~g} at %{x:.1f}<extra></extra>",
    }


def strokes(start: ArrayLike, end: ArrayLike, y: ArrayLike, colour: str, **style: object) -> Spec:
    """Draw a level line from each start to its end."""
    y = np.broadcast_to(y, np.shape(start))
    return line(_with_breaks(start, end), _with_breaks(y, y), colour, **style) | QUIET


def chance_line(across: bool) -> Spec:
    """Draw a dashed line at zero, as a shape for `course` (`across`) or `intervals`."""
    along, at = ("x", "y") if across else ("y", "x")
    ends = {f"{along}ref": "paper", f"{along}0": 0, f"{along}1": 1, f"{at}0": 0, f"{at}1": 0}
    return ends | {"type": "line", "line": {"color": MUTED, "width": 1.4, "dash": "4px,4px"}}


def band(start: ArrayLike, end: ArrayLike, low: ArrayLike, high: ArrayLike) -> Spec:
    """Draw a shaded box from each start to its end."""
    return {
        "x": numbers(_with_breaks(start, end, end, start)),
        "y": numbers(_with_breaks(low, low, high, high)),
        "mode": "none",
        "fill": "toself",
        "fillcolor": _BAND,
        "hoverinfo": "skip",
    }


def lanes(strips: Sequence[Lane], timeline: Timeline, height: int, y: Spec, unit: str = "") -> Spec:
    """Stack strips of `height` px, each under its name and with the axis `y`."""
    total = len(strips) * (height + _LANE_TITLE)
    on_paper = {"xref": "paper", "yref": "paper", "x": 0, "showarrow": False, "borderpad": 0}
    names: list[Spec] = []
    if unit:
        names.append(on_paper | {"text": label(unit), "textangle": -90, "y": 0.5, "xshift": -56})
    traces, shades, axes = [], [], {}
    for i, strip in enumerate(reversed(strips)):
        suffix = str(i + 1) if i else ""
        low = i * (height + _LANE_TITLE) / total
        high = low + height / total
        axes[f"yaxis{suffix}"] = y | {"domain": [low, high]}
        traces.append(strip.trace | {"yaxis": f"y{suffix}"})
        dot = f'<span style="color:{strip.trace["line"]["color"]}">●</span>'
        name = {"text": f"{dot} {label(strip.name)}", "y": high, "yanchor": "bottom"}
        names.append(on_paper | name | {"font": {"color": INK}, "yshift": -1})
        shade = {"yref": "paper", "y0": low, "y1": high, "type": "rect", "layer": "below"}
        shade |= {"fillcolor": MISSING, "line": {"width": 0}}
        shades += [
            shade | {"x0": a / timeline.unit, "x1": b / timeline.unit}
            for a, b in strip.unseen
            if b - a > _SLIVER * (timeline.end - timeline.start)
        ]
    left = 56 if unit else 6
    return figure(
        traces,
        total + 52,
        xaxis=timeline.axis(anchor="free", position=0),
        annotations=names,
        shapes=shades,
        margin={"l": left, "r": 10, "t": 4, "b": 48},
        **axes,
    )


def intervals(
    names: Sequence[str], estimates: ArrayLike, value_axis: Spec, hollow: Sequence[bool]
) -> Spec:
    """Draw a dot with its interval for each name, downward, from rows of value, low and high."""
    value, low, high = np.asarray(estimates, float).T
    places = np.arange(len(names))
    ranges = strokes(low, high, places, _FAINT, width=2)
    fills = ["white" if empty else INK for empty in hollow]
    shown = value_axis.get("hoverformat", ".3~g")
    dots = {
        "x": numbers(value),
        "y": places.tolist(),
        "mode": "markers",
        "marker": {"size": 7, "color": fills, "line": {"color": INK, "width": 1.5}},
        "cliponaxis": False,
        "text": [label(name) for name in names],
        "hovertemplate": f"%{{text}}: %{{x:{shown}}}<extra></extra>",
    }
    texts = [label(name, 20) for name in told_apart(names, 20)]
    down = _name_axis(places.tolist(), texts, [len(names) - 0.5, -0.5])
    return figure([ranges, dots], 19 * len(names) + 56, xaxis=value_axis, yaxis=down)


def course(names: Sequence[str], values: ArrayLike, texts: Sequence[str], value_axis: Spec) -> Spec:
    """Draw a value for each meeting, joined in their order, with its text if there is room."""
    places = list(range(len(names)))
    dots = line(places, values, _FAINT) | {
        "mode": "lines+markers" + "+text" * (len(names) <= _MAX_NUMBERED_TICKS),
        "marker": {"size": 7, "color": INK},
        "text": list(texts),
        "textposition": "top center",
        "textfont": {"color": INK, "size": 11, "shadow": "auto"},
        "cliponaxis": False,
        "customdata": [label(name) for name in names],
        "hovertemplate": "%{customdata}: %{text}<extra></extra>",
    }
    ticks = places[:: ceil(len(names) / _MAX_NUMBERED_TICKS)]
    across = _name_axis(ticks, [str(i + 1) for i in ticks], [-0.5, len(names) - 0.5], "meeting")
    return figure([dots], 190, xaxis=across, yaxis=value_axis)


def _name_axis(ticks: list[int], texts: list[str], extent: list[float], title: str = "") -> Spec:
    style = {"showgrid": False, "automargin": True, "tickfont": {"size": 11}}
    return axis(title, tickvals=ticks, ticktext=texts, range=extent, ticklabelstandoff=8, **style)


def _with_breaks(*columns: ArrayLike) -> ArrayLike:
    """Flatten each row's points in turn, with a NaN after each row to break the line."""
    return np.column_stack(np.broadcast_arrays(*columns, np.nan)).ravel()
