"""Show the measures that settings add on a meeting's page: a table, heat maps and a network."""

from collections.abc import Mapping
from math import isfinite
from typing import NamedTuple

import numpy as np

from teamsignals.core import synchrony_terms, terms
from teamsignals.core.results import HeatMaps, MeetingResult, Row
from teamsignals.core.terms import Term
from teamsignals.measure.highlights import HINT
from teamsignals.report.figures import Spec, Timeline, axis, figure, numbers
from teamsignals.report.lookup import MeetingLookup, in_order

TERMS = {
    **terms.PAIR_MEASURES,
    **synchrony_terms.PAIR,
    **synchrony_terms.DIRECTED,
    **synchrony_terms.GROUP,
}

_COLOURS = [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]]  # ColorBrewer's red and blue
_MAX_MAPS = 6  # the pairs of four people; a larger team gets their average
_RING_RADIUS = 110.0  # px, around the drawing's centre at 0
_NODE_RADIUS = 9.0  # px
_BOW = 14.0  # px by which an arrow bends, so that it clears the one coming back


class Line(NamedTuple):
    """A row of results, with the signal and the measure that it is about."""

    subject: str
    term: Term
    row: Row


class Arrow(NamedTuple):
    """One person's influence on another, with its path and width in the drawing."""

    source: str
    target: str
    row: Row
    path: str
    width: float


class Network(NamedTuple):
    """Each person's place in the drawing, and the arrows between them."""

    signal: str
    places: dict[str, tuple[float, float]]
    arrows: list[Arrow]


class Further(NamedTuple):
    """What the page shows. `maps` are by pair, or under no names for the average of all pairs."""

    lines: list[Line]
    network: Network | None
    maps: dict[tuple[str, ...], Spec]


def further(lookup: MeetingLookup) -> Further | None:
    """Collect what there is to show, if any of those measures was selected."""
    measures = [name for names in synchrony_terms.GIVES.values() for name in names]
    lines = []
    for signal in in_order((signal for signal, _ in lookup.team), lookup.types):
        titles = (lookup.type_of(name).title for name in signal.split(terms.CROSS_JOIN, 1))
        if signal not in lookup.coverage and (row := lookup.team.get((signal, "correlation"))):
            subject = "One's {} and another's {}".format(*map(str.lower, titles))
            lines.append(Line(subject, synchrony_terms.ACROSS["cross_correlation"], row))
        rows = (lookup.team.get((signal, name)) for name in measures if name != "leading")
        lines += [
            Line(lookup.type_of(signal).title, TERMS[row.measure], row) for row in rows if row
        ]
    lines = [line for line in lines if isfinite(line.row.value)]
    if not lines:
        return None
    maps = lookup.result.heat_maps.get(lookup.lead or "")
    return Further(lines, _network(lookup), _heat_maps(lookup.result, maps) if maps else {})


def _network(lookup: MeetingLookup) -> Network | None:
    """Draw who influences whom: arrows that pass their test, and only if the team's passes."""
    signal = lookup.lead or ""
    team = lookup.team.get((signal, "influence"))
    if team is None or not isfinite(team.p):
        return None
    links = [(r.person_a, r.person_b, r) for r in lookup.pairs[signal, "influence" + terms.A_TO_B]]
    links += [(r.person_b, r.person_a, r) for r in lookup.pairs[signal, "influence" + terms.B_TO_A]]
    people = [name for name in lookup.people if name in lookup.coverage[signal]]
    turns = np.arange(len(people)) / len(people) - (0.5 if len(people) == 2 else 0.25)
    points = dict(zip(people, _RING_RADIUS * np.exp(2j * np.pi * turns), strict=True))
    links = [link for link in links if team.p < HINT and link[2].p < HINT]
    strongest = max((row.value for *_, row in links), default=1.0)
    arrows = [
        Arrow(a, b, row, _path(points, a, b), round(0.8 + 3.2 * row.value / strongest, 1))
        for a, b, row in sorted(links, key=lambda link: [*map(people.index, link[:2])])
    ]
    places = {name: (round(at.real, 1), round(at.imag, 1)) for name, at in points.items()}
    return Network(signal, places, arrows)


def _path(points: Mapping[str, complex], source: str, target: str) -> str:
    """Write the SVG path of a curved arrow between two people."""
    start, end = points[source], points[target]
    bend = (start + end) / 2 + 1j * _BOW * (end - start) / abs(end - start)
    start, end = (
        at + gap * (bend - at) / abs(bend - at)
        for at, gap in ((start, _NODE_RADIUS + 3), (end, _NODE_RADIUS + 12))
    )
    return "M{} Q{} {}".format(*(f"{at.real:.1f} {at.imag:.1f}" for at in (start, bend, end)))


def _heat_maps(result: MeetingResult, maps: HeatMaps) -> dict[tuple[str, ...], Spec]:
    timeline, r = Timeline(result.start, result.end), np.array(maps.r, float)
    known = ~np.isnan(r)
    shown: dict[tuple[str, ...], np.ndarray] = dict(zip(maps.pairs, r, strict=True))
    if len(r) > _MAX_MAPS:
        count = known.sum(axis=0)
        shown = {(): np.nansum(r, axis=0) / np.where(count, count, np.nan)}
    figures = {}
    for pair, values in shown.items():
        if np.isfinite(values).any():
            limit = 1.0 if pair else float(np.nanmax(np.abs(values)))
            trace = {
                "type": "heatmap",
                "x": numbers(np.divide(maps.times, timeline.unit)),
                "y": numbers(maps.lags),
                "z": [numbers(row) for row in values.T.round(2 if pair else 3)],
                **{"zmin": -limit, "zmax": limit, "colorscale": _COLOURS, "hoverongaps": False},
                "colorbar": {"thickness": 8, "outlinewidth": 0, "title": {"text": "r"}},
                "hovertemplate": "r = %{z} at %{x:.1f}, lag %{y:.1f} s<extra></extra>",
            }
            lag = axis("Lag (seconds)", showgrid=False)
            figures[pair] = figure([trace], 210, xaxis=timeline.axis(), yaxis=lag)
            figures[pair]["layout"]["plot_bgcolor"] = "#d5d9dd"
    return figures
