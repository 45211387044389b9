"""Matplotlib figures of result tables, for notebooks and for the report of `relate`.

They keep the caller's style, and draw on the caller's axes if given any.
"""

import io
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from teamsignals.core.text import natural_order
from teamsignals.report.style import INK, MUTED, shortened
from teamsignals.report.svg import PAGE_WIDTH, REFERENCE_LINE

_HEIGHT = 2.8  # inches
_ROW_HEIGHT = 0.3  # inches, for each person or measure
_MARGIN = 1.0  # inches, for the axis and a title or legend
_NAME_LENGTH = 32  # characters
_TIME = "Time (s)"


class NotebookFigure(Figure):
    """A figure that a notebook shows, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=120)
        return file.getvalue()


def _new_axes(height: float = _HEIGHT, width: float = PAGE_WIDTH) -> Axes:
    """Make a figure of a size in inches, and return its one axes."""
    return NotebookFigure((width, height), layout="constrained").subplots()


def draw_turns(turns: pd.DataFrame, colours: Mapping[str, str], axes: Axes | None) -> Figure:
    """Draw a row of bars for each person of turns.csv, and last those of unknown speakers."""
    people = sorted(turns["person"].unique(), key=lambda name: (not name, natural_order(name)))
    axes = axes or _new_axes(_MARGIN + _ROW_HEIGHT * len(people))
    for row, person in enumerate(people):
        start, end = turns.loc[turns["person"] == person, ["start", "end"]].to_numpy().T
        bars = list(zip(start, end - start, strict=True))
        axes.broken_barh(bars, (row - 0.35, 0.7), color=colours.get(person, MUTED), linewidth=0)
    axes.set_yticks(range(len(people)), [plain(name or "unknown speaker") for name in people])
    axes.set(xlabel=_TIME, ylim=(len(people) - 0.5, -0.5))
    return _figure_of(axes)


def draw_signal(
    values: pd.DataFrame, label: str, colours: Mapping[str, str], axes: Axes | None
) -> Figure:
    """Draw a line for each person's column of `values`, whose index is the time."""
    axes = axes or _new_axes()
    people = sorted(values, key=lambda name: natural_order(str(name)))
    lines = [
        axes.plot(values.index, values[name], color=colours.get(str(name)), linewidth=0.9)[0]
        for name in people
    ]
    axes.set(xlabel=_TIME, ylabel=plain(label, 60))
    _legend(axes, lines, [plain(str(name)) for name in people])
    return _figure_of(axes)


def draw_synchrony(rows: pd.DataFrame, label: str, axes: Axes | None) -> Figure:
    """Draw the rows of teams.csv for one measure's segments, beside chance."""
    axes = axes or _new_axes()
    edges = [*rows["start"], rows["end"].iloc[-1]]
    marks = {"Team": axes.stairs(rows["value"], edges, baseline=None, color=INK, linewidth=1.6)}
    if rows["chance"].notna().any():
        marks["Chance"] = axes.stairs(rows["chance"], edges, baseline=None, **REFERENCE_LINE)
    axes.set(xlabel=_TIME, ylabel=plain(label, 60))
    _legend(axes, list(marks.values()), list(marks))
    return _figure_of(axes)


def draw_effects(effects: pd.DataFrame, axes: Axes | None, width: float = PAGE_WIDTH) -> Figure:
    """Draw a forest plot of the rows of effects.csv for one outcome and level."""
    contrasts = effects["contrast"].astype("str").fillna("")
    names = effects["title"]
    if contrasts.nunique() > 1:
        names = names + " (" + contrasts + ")"
    rows, _ = pd.MultiIndex.from_arrays([effects["measure"], contrasts]).factorize()
    letters = round(6 * width)
    labels = [fill(plain(name, 2 * letters), letters) for name in names.groupby(rows).first()]
    lines = max(label.count("\n") for label in labels) + 1
    axes = axes or _new_axes(_MARGIN + max(_ROW_HEIGHT, 0.15 * lines) * len(labels), width)
    marks = []
    for adjusted, shift, colour, face in (("no", -0.16, MUTED, "white"), ("yes", 0.16, INK, INK)):
        chosen = (effects["adjusted"] == adjusted).to_numpy()
        effect, low, high = effects.loc[chosen, ["effect", "low", "high"]].to_numpy(float).T
        place = rows[chosen] + shift
        axes.hlines(place, low, high, color=colour, linewidth=1.1)
        effect = np.where(np.isnan(low), np.nan, effect)  # a lone dot would look exact
        marks += axes.plot(effect, place, "o", color=colour, markerfacecolor=face, markersize=4)
    axes.axvline(0, **REFERENCE_LINE)
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(axis="y", length=0)
    subject = str(effects["to"].iloc[0])
    what = f"Association with {plain(subject)}" if not contrasts.iloc[0] else "Difference"
    if contrasts.iloc[0] and contrasts.nunique() == 1:
        what += f", {plain(contrasts.iloc[0])}"
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=fill(f"{what} (SDs), 95% CI", letters + 6))
    _legend(axes, marks, ["Raw", "Adjusted"])
    return _figure_of(axes)


def plain(text: str, most: int = _NAME_LENGTH) -> str:
    """Shorten a user's text, and keep Matplotlib from reading it as a formula."""
    return shortened(text, most).replace("$", r"\$")


def _legend(axes: Axes, marks: Sequence[Any], names: Sequence[str]) -> None:
    axes.legend(
        marks, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=6, frameon=False, borderpad=0
    )


def _figure_of(axes: Axes) -> Figure:
    return cast(Figure, axes.get_figure(root=True))
