"""Predictions over time: the page of `cohesion predict`, and the built-in model's timeline."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from teamsignals.cohesion import builtin
from teamsignals.core import turn_terms
from teamsignals.core.results import MeetingResult
from teamsignals.core.terms import Term
from teamsignals.report import figures
from teamsignals.report.layout import render
from teamsignals.report.style import INK, MUTED
from teamsignals.report.wording import Finding

if TYPE_CHECKING:
    from teamsignals.cohesion.trained import Model


_OPEN_UP_TO = 3  # meetings. With more, each is drawn when it is opened.


class Supportive(NamedTuple):
    """The built-in model's section of a meeting's page."""

    timeline: figures.Spec
    standings: list[tuple[Term, builtin.Standing]]
    withheld: str
    norms: builtin.Norms
    pair: bool


def supportive(comparison: builtin.Comparison | None, result: MeetingResult) -> Supportive | None:
    """Build the section of a meeting's page; None where no segment was scored."""
    if comparison is None or comparison.segments.empty:
        return None
    standings = [(turn_terms.TEAM[standing.measure], standing) for standing in comparison.standings]
    timeline = _supportive_timeline(comparison.segments, result, builtin.SCALES[comparison.corpus])
    norms, pair = builtin.norms(comparison.corpus), comparison.corpus == builtin.PAIRS
    return Supportive(timeline, standings, comparison.withheld, norms, pair)


def prediction_page(
    name: str,
    table: pd.DataFrame,
    results: Sequence[MeetingResult],
    failures: Mapping[str, str],
    model: "Model | None",
    known: Collection[str] = (),
) -> str:
    """Render the page of predictions.csv. With no `model`, they are the built-in models'.

    `known` names the meetings that the model was trained on.
    """
    rows = dict(list(table.groupby("meeting")))
    draw = _trained_timeline if model else _supportive_timeline
    timelines = {
        result.meeting.name: {
            str(target): draw(segments, result, segments["scale"].iloc[0])
            for target, segments in rows[result.meeting.name].groupby("target", sort=False)
        }
        for result in results
        if result.meeting.name in rows
    }
    skill, built_in = {}, []
    if model:
        for mix in table["modalities"].value_counts().index:
            skill[mix] = [Finding(*line) for line in model.about.skill_from(mix)]
    else:
        for corpus, scale in builtin.SCALES.items():
            if meetings := set(table["meeting"][table["scale"] == scale]):
                built_in.append((corpus == builtin.PAIRS, builtin.norms(corpus), meetings))
    return render(
        "cohesion_predictions.html",
        name=name,
        timelines=timelines,
        opened=len(timelines) <= _OPEN_UP_TO,
        about=model.about if model else None,
        skill=skill,
        mixes={
            meeting: list(segments["modalities"].unique()) for meeting, segments in rows.items()
        },
        known=[meeting for meeting in known if meeting in timelines],
        banded=table["low"].notna().any(),
        built_in=built_in,
        results=results,
        failures=failures,
    )


def _supportive_timeline(segments: pd.DataFrame, result: MeetingResult, scale: str) -> figures.Spec:
    """Draw a built-in model's percentiles, beside its corpus's median."""
    axis = figures.axis(scale[0].upper() + scale[1:], range=[-3, 103], dtick=25)
    return _timeline(segments, result, axis, 50, ".0f", banded=False)


def _trained_timeline(segments: pd.DataFrame, result: MeetingResult, scale: str) -> figures.Spec:
    """Draw a trained model's predictions of one target, on that target's scale."""
    if scale == "share":
        axis = figures.axis("Share of coded time", tickformat=".0%", rangemode="tozero")
        return _timeline(segments, result, axis, np.nan, ".1%")
    if scale == "rating":
        return _timeline(segments, result, figures.axis("Rating"), np.nan, ".2f")
    axis = figures.axis("Probability of high", range=[-0.03, 1.03], dtick=0.25)
    return _timeline(segments, result, axis, 0.5, ".2f")


def _timeline(
    segments: pd.DataFrame,
    result: MeetingResult,
    axis: figures.Spec,
    reference: float,
    number_format: str,
    *,
    banded: bool = True,
) -> figures.Spec:
    """Draw a level stroke for each segment, in a band if `banded` and it has an interval."""
    clock = figures.Timeline(result.start, result.end)
    start, end = (segments[edge].to_numpy() / clock.unit for edge in ("start", "end"))
    value = segments["prediction"].to_numpy()
    unknown = np.full(len(value), np.nan)
    low, high = (segments.get(side, unknown) if banded else unknown for side in ("low", "high"))
    dots = figures.line((start + end) / 2, value, INK) | {
        "mode": "markers",
        "marker": {"size": 6, "color": INK},
        "hovertemplate": f"%{{y:{number_format}}}<extra></extra>",
    }
    whole = np.array([[result.start], [result.end]]) / clock.unit
    traces = [
        figures.band(start, end, low, high),
        figures.strokes(whole[0], whole[1], reference, MUTED, dash="dash"),
        figures.strokes(start, end, value, INK, width=2),
        dots,
    ]
    return figures.figure(traces, 260, xaxis=clock.axis(), yaxis=axis)
