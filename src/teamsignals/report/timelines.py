"""A meeting's figures over time: who spoke, each person's signal, and synchrony beside chance."""

from collections.abc import Mapping, Sequence

import numpy as np

from teamsignals.core.intervals import UNKNOWN, without
from teamsignals.core.results import MeetingResult
from teamsignals.core.signal import FloatArray, runs
from teamsignals.core.text import natural_order
from teamsignals.report.colours import INK, MUTED
from teamsignals.report.figures import (
    Lane,
    Spec,
    Timeline,
    axis,
    band,
    figure,
    lanes,
    line,
    strokes,
)
from teamsignals.report.reading import Row

_CHANCE_SDS = 2  # half the width of the band


def who_spoke(result: MeetingResult, colours: Mapping[str, str]) -> Spec | None:
    """A lane of speech for each voice, shaded where it was not observed."""
    turns, timeline = result.tables.turns, Timeline(result.start, result.end)
    if not len(turns):
        return None
    who = turns["person"].to_numpy()
    start, end = turns[["start", "end"]].to_numpy().T / timeline.unit
    named = sorted({*who, *result.heard} - {UNKNOWN}, key=natural_order)
    whole = np.array([[result.start, result.end]])
    strips = [
        Lane(
            voice or ("Speaker unknown" if named else "Anyone"),
            strokes(start[who == voice], end[who == voice], 0, colours.get(voice, MUTED), width=18),
            without(whole, result.heard.get(voice, whole)).tolist(),
        )
        for voice in named + [UNKNOWN] * (UNKNOWN in who)
    ]
    return lanes(strips, timeline, 20, axis(range=[-1, 1], tickvals=[0], showticklabels=False))


def curves(result: MeetingResult, signal: str, colours: Mapping[str, str]) -> Spec | None:
    """A lane for each person's signal, all on one scale and shaded where it is missing."""
    table, timeline = result.curves, Timeline(result.start, result.end)
    table = table[table["signal"] == signal]
    who, time, value = (table[name].to_numpy() for name in ("person", "time", "value"))
    known = np.isfinite(value)
    if not known.any():
        return None
    strips = []
    for person in sorted(set(who[known]), key=natural_order):
        at, own = time[who == person], value[who == person]
        edges = np.r_[result.start, (at[1:] + at[:-1]) / 2, result.end]
        trace = line(at / timeline.unit, own, colours.get(person, MUTED))
        strips.append(Lane(person, trace, edges[runs(np.isnan(own))].tolist()))
    low, high = value[known].min(), value[known].max()
    low = 0.0 if 0 < low < high / 4 else low
    room = 0.04 * (high - low) or 1.0
    y = axis(range=[low - room, high + room], nticks=3, tickfont={"size": 10})
    height = 72 if len(strips) < 4 else 50 if len(strips) < 7 else 38
    return lanes(strips, timeline, height, y, result.units.get(signal) or "the file's own unit")


def chance_reach(value: FloatArray, chance: FloatArray, z: FloatArray) -> FloatArray:
    """How far the band of chance reaches to either side."""
    return _CHANCE_SDS * (value - chance) / np.where(z == 0, np.nan, z)


def synchrony(result: MeetingResult, segments: Sequence[Row]) -> Spec | None:
    """The team's synchrony in each segment, over the range that chance gives."""
    cells = np.array([(s.start, s.end, s.value, s.chance, s.z) for s in segments]).reshape(-1, 5)
    timeline = Timeline(result.start, result.end)
    start, end = cells[:, :2].T / timeline.unit
    value, chance, z = cells[:, 2:].T
    tested = np.isfinite(value - chance)
    if tested.sum() < 2:
        return None
    reach = chance_reach(value, chance, z)
    wide = np.isfinite(reach)
    team = line((start + end) / 2, np.where(tested, value, np.nan), INK, width=1.8)
    traces = [
        band(start[wide], end[wide], (chance - reach)[wide], (chance + reach)[wide]),
        strokes(start[tested], end[tested], chance[tested], MUTED, dash="4px,4px"),
        team | {"mode": "lines+markers", "marker": {"size": 7}},
    ]
    y = axis("Synchrony (r)", rangemode="tozero", nticks=6)
    return figure(traces, 260, xaxis=timeline.axis(), yaxis=y)
