"""The page of `performance predict` and `explain`, with its interactive figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from teamsignals.core.errors import Note
from teamsignals.core.results import MeetingResult
from teamsignals.performance.blueprint import term_title
from teamsignals.performance.model import Description
from teamsignals.performance.results import (
    BASELINE,
    FEATURES,
    NETWORK,
    SPARSE,
    WORDS,
    Explained,
    Explanation,
)
from teamsignals.report import figures
from teamsignals.report.figures import Spec
from teamsignals.report.layout import render
from teamsignals.report.style import INK, MUTED, PERSON_COLOURS, person_colours
from teamsignals.report.wording import Finding

_OPEN_UP_TO = 2  # meetings. With more, each is drawn when it is opened.
_MAX_BARS = 10  # of SHAP values; the rest share one bar
_MAX_MOMENTS = 5  # clips that are listed as having changed the score most

_LEGEND = {
    "showlegend": True,
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"color": INK}},
    "margin": {"l": 56, "r": 10, "t": 30, "b": 44},
}


def score_files(
    name: str,
    about: Description,
    tables: Mapping[str, pd.DataFrame],
    explained: Mapping[str, Explained],
    results: Sequence[MeetingResult],
    failures: Mapping[str, str],
    notes: Sequence[Note],
) -> dict[str, bytes]:
    """Render report.html from the result `tables` and any explanations by meeting."""
    scores, sections = tables["predictions"], {}
    unfolded = results if "unfolding" in tables else []
    for result in unfolded:
        meeting, clock = result.meeting.name, figures.Timeline(result.start, result.end)
        rows = {key: table[table["meeting"] == meeting] for key, table in tables.items()}
        section: dict[str, object] = {"unfolding": _unfolding(rows["unfolding"], about, clock)}
        if meeting in explained:
            shown = rows["shap"][rows["shap"]["model"].isin([*about.blend, NETWORK])]
            section["shap"] = {m: _shap(values) for m, values in shown.groupby("model", sort=False)}
            if explanation := explained[meeting].network:
                section |= _network(explanation, explained[meeting].people, rows, clock)
        sections[meeting] = section

    page = render(
        "performance_scores.html",
        name=name,
        about=about,
        skill=[Finding(*line) for line in about.skill],
        scores=scores,
        chart=_prediction_intervals(scores, about.mean),
        sections=sections,
        opened=len(sections) <= _OPEN_UP_TO,
        explained=bool(explained),
        results=results,
        failures=failures,
        notes=notes,
    )
    return {"report.html": page.encode()}


def _unfolding(rows: pd.DataFrame, about: Description, clock: figures.Timeline) -> Spec | None:
    """Draw the score over time; None for a meeting that is scored only at its end."""
    others = [
        m
        for m in (FEATURES, SPARSE, WORDS, NETWORK)
        if m in rows and rows[m].notna().any() and [m] != about.blend
    ]
    named = {"selected": rows["prediction"], **{model: rows[model] for model in others}}
    axis = figures.axis("Score so far", range=[0, 1])
    return _curves(rows["end"], named, clock, axis, about.mean) if len(rows) > 1 else None


def _shap(rows: pd.DataFrame) -> dict[str, object]:
    """Chart SHAP values summed by signal, which is valid because they are additive."""
    parts = rows[(rows["input"] != BASELINE) & (rows["value"] != 0)]
    sums = parts.groupby(parts["title"].str.split(":").str[0])["value"].sum()
    sums = sums.sort_values(key=abs, ascending=False)
    names, values = sums.index.tolist()[:_MAX_BARS], sums.tolist()[:_MAX_BARS]
    if len(sums) > _MAX_BARS:
        names.append(f"The other {len(sums) - _MAX_BARS} together")
        values.append(sums[_MAX_BARS:].sum())
    return {
        "baseline": rows.loc[rows["input"] == BASELINE, "value"].sum(),
        "score": rows["value"].sum(),
        "figure": _bars(names, values, "Change in the score") if names else None,
    }


def _network(
    explanation: Explanation,
    people: Sequence[str],
    tables: Mapping[str, pd.DataFrame],
    clock: figures.Timeline,
) -> dict[str, object]:
    """Collect the figures and tables of the network's explanation."""
    colours, moments = person_colours([people]), tables["moments"]
    middles = (moments["start"] + moments["end"]).to_numpy() / 2
    changes = tables["contributions"].pivot(index="start", columns="person", values="change")
    limit = 1.1 * float(np.abs(changes.to_numpy()).max(initial=1e-6))
    strips = [
        figures.Lane(person, figures.line(middles / clock.unit, changes[person], colours[person]))
        for person in people
    ]
    y_axis = figures.axis(
        range=[-limit, limit],
        zeroline=True,
        zerolinecolor="#c9cfd5",
        showgrid=False,
        showticklabels=False,
    )
    weights = {"weight": moments["weight"] * len(moments)}
    gates = {term_title(term): moments[f"gate_{term}"] for term in explanation.fusion}
    return {
        "colours": colours,
        "people": people,
        "attention": tables["attention"].set_index(["person", "draws_on"])["weight"].to_dict(),
        "weights": _curves(
            middles,
            weights,
            clock,
            figures.axis("Weight, times the average", rangemode="tozero"),
            1,
        ),
        "contributions": figures.lanes(strips, clock, 44, y_axis),
        "reach": limit,
        "largest": _largest_changes(
            tables["contributions"], float((moments["end"] - moments["start"]).max())
        ),
        "gates": _curves(middles, gates, clock, figures.axis("Gate, from 0 to 1"))
        if gates
        else None,
        "latents": tables["latents"],
    }


def _largest_changes(changes: pd.DataFrame, length: float) -> list[Any]:
    """List the clips that changed the score most, without those that overlap a larger one."""
    kept: list[Any] = []
    for row in changes.sort_values("change", key=abs, ascending=False).to_dict("records"):
        same_person = (other for other in kept if other["person"] == row["person"])
        if len(kept) < _MAX_MOMENTS and all(
            abs(o["start"] - row["start"]) >= length for o in same_person
        ):
            kept.append(row)
    return kept


def _prediction_intervals(scores: pd.DataFrame, study_mean: float) -> Spec:
    """Draw each meeting's prediction with its interval, beside the training study's mean."""
    names = scores["meeting"].tolist()
    axis = figures.axis("Predicted performance", range=[-0.02, 1.02])
    estimates = scores[["prediction", "low", "high"]]
    spec = figures.intervals(names, estimates, axis, hollow=[False] * len(names))
    rule = figures.line([study_mean, study_mean], [-0.5, len(names) - 0.5], MUTED, dash="dash")
    layout = spec["layout"] | {"height": 26 * len(names) + 60}
    return {"data": [rule | figures.QUIET, *spec["data"]], "layout": layout}


def _curves(
    times: ArrayLike,
    named: Mapping[str, ArrayLike],
    clock: figures.Timeline,
    axis: Spec,
    level: float = np.nan,
) -> Spec:
    """Draw curves over a meeting, the first in ink, and a dashed line at `level`."""
    at = np.asarray(times) / clock.unit
    rule = figures.strokes(
        [clock.start / clock.unit], [clock.end / clock.unit], level, MUTED, dash="dash"
    )
    colours = (INK, *PERSON_COLOURS)
    traces = [
        figures.line(at, values, colour, width=2 if colour == INK else 1.2)
        | {
            "name": figures.label(name),
            "mode": "lines+markers",
            "marker": {"size": 4},
            "cliponaxis": False,
        }
        for (name, values), colour in zip(named.items(), colours, strict=False)
    ]
    legend = _LEGEND if len(named) > 1 else {}
    return figures.figure(
        [rule | {"showlegend": False}, *traces], 240, xaxis=clock.axis(), yaxis=axis, **legend
    )


def _bars(names: Sequence[str], values: ArrayLike, title: str) -> Spec:
    """Draw signed bars from the top down: blue raises the score, and orange lowers it."""
    positions, amounts = list(range(len(names))), np.asarray(values, float)
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": figures.numbers(amounts),
        "y": positions,
        "marker": {
            "color": [PERSON_COLOURS[0] if value >= 0 else PERSON_COLOURS[1] for value in amounts]
        },
        "hovertext": [figures.label(name, 120) for name in names],
        "hovertemplate": "%{hovertext}: %{x:+.3f}<extra></extra>",
    }
    y_axis = figures.axis(
        tickvals=positions,
        ticktext=[figures.label(name, 64) for name in names],
        autorange="reversed",
        automargin=True,
        showgrid=False,
    )
    x_axis = figures.axis(title, zeroline=True, zerolinecolor=MUTED)
    return figures.figure([trace], 22 * len(names) + 60, xaxis=x_axis, yaxis=y_axis)
