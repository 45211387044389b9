"""Matplotlib for both evaluations: their style and common charts, as SVG with editable text.

Matplotlib is slow to load, so this module and those that draw with it are imported on demand.
"""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import ArrayLike

from teamsignals.report.style import GRID, INK, MUTED

PAGE_WIDTH = 7.2  # inches: a journal's full width
PHONE_WIDTH = 3.2  # inches, at which the text is legible when a chart fills a phone's width

# The dashed line of chance, of a baseline, or of a perfect prediction.
REFERENCE_LINE: dict[str, Any] = {
    "color": MUTED,
    "linestyle": (0, (3, 3)),
    "linewidth": 0.8,
    "zorder": 1,
}

_STYLE = {
    "figure.autolayout": False,  # these two would undo `_fix_layout`
    "figure.constrained_layout.use": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": GRID,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "teamsignals",  # so that equal figures hash alike
    "text.parse_math": False,  # a signal's name is the user's text
}


def save_all(figures: Iterable[tuple[str, Figure]]) -> dict[str, bytes]:
    """Save named figures as SVG. Pass a generator, so that they are drawn under the style."""
    saved = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # The text stays text, so the viewer's fonts supply any letter that ours lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in figures:
            _fix_layout(figure)
            file = io.BytesIO()
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
            saved[name] = file.getvalue()
    return saved


def _fix_layout(figure: Figure) -> None:
    """Lay a figure out as SVG now. Left to `savefig`, that would draw all of it twice."""
    if engine := figure.get_layout_engine():
        FigureCanvasSVG(figure)
        figure.set_dpi(FigureCanvasSVG.fixed_dpi)
        engine.execute(figure)
        figure.set_layout_engine(None)


def new_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    """Make an empty figure of a size in inches."""
    return Figure((width, height), layout=ConstrainedLayoutEngine(wspace=0.06))


def draw_estimates(
    axes: Axes,
    positions: Sequence[float],
    estimates: ArrayLike,
    hollow: Sequence[bool],
    reference: float,
) -> None:
    """Draw a forest plot of `estimates`, rows of value, low and high, beside a dashed line."""
    value, low, high = np.array(estimates, float).T
    axes.hlines(positions, low, high, color=MUTED, linewidth=1)
    fills = ["white" if empty else INK for empty in hollow]
    axes.scatter(value, positions, 18, fills, edgecolors=INK, linewidths=1, zorder=3, clip_on=False)
    axes.axvline(reference, **REFERENCE_LINE)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def draw_diagonal(axes: Axes, xlabel: str, ylabel: str, low: float = 0, high: float = 1) -> None:
    """Make square axes from `low` to `high`, with the dashed line y = x."""
    axes.plot([low, high], [low, high], **REFERENCE_LINE)
    top = high + 0.005 * (high - low)  # so that a curve along the top is not cut in half
    axes.set(xlim=(low, high), ylim=(low, top), xlabel=xlabel, ylabel=ylabel, aspect="equal")
