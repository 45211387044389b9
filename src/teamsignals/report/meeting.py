"""The page of one meeting: who spoke, each person's signals, and synchrony beside chance."""

from collections.abc import Mapping, Sequence
from math import floor, isfinite, log10, nan
from typing import NamedTuple

import numpy as np

from teamsignals.cohesion.builtin import Comparison
from teamsignals.core import terms, turn_terms, word_terms
from teamsignals.core.intervals import UNKNOWN, Intervals, without
from teamsignals.core.results import MeetingResult, Row
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray, runs
from teamsignals.core.signal_types import PROSODY, TURNS, WORDS, type_of
from teamsignals.core.text import natural_order
from teamsignals.measure.highlights import HINT
from teamsignals.report import wording
from teamsignals.report.advice import advice
from teamsignals.report.cohesion.predictions import supportive
from teamsignals.report.editor import EDITOR, frames, playback, seating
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
from teamsignals.report.further import further
from teamsignals.report.layout import Link, Recordings, render
from teamsignals.report.lookup import SYNCHRONY, MeetingLookup, in_order
from teamsignals.report.style import INK, MUTED, digits, figure_of

_CHANCE_SDS = 2  # half the width of the band, in the surrogates' SDs: about 95% of them
_AT_ONCE = 0.1  # s; a shorter lag is within what the measure can resolve
_TEAM_TALK = (
    *("evenness", "change_gap", "interruptions", "silence"),
    *("speaker_changes", "overlap", "turn_length"),
)
_PERSON_TALK = ("change_gap", "turns", "turn_length", "short_utterances")


class Column(NamedTuple):
    """A measure of each person."""

    title: str
    unit: str
    values: dict[str, float]

    @property
    def digits(self) -> int:
        """Decimals that give the largest value three figures."""
        return max(0, 2 - floor(log10(max(map(abs, self.values.values())) or 1)))


class Delay(NamedTuple):
    """By how many seconds one person follows another, with the pair's row of synchrony."""

    first: str
    then: str
    seconds: float
    row: Row


class SignalFigures(NamedTuple):
    """A signal's figures over time, where there is something to draw."""

    name: str
    curves: Spec | None
    synchrony: Spec | None


def meeting_page(
    lookup: MeetingLookup,
    settings: Settings,
    colours: Mapping[str, str],
    trail: Sequence[Link] = (),
    comparison: Comparison | None = None,
    recordings: Recordings | None = None,
) -> str:
    """Render the page. `trail` leads to it from a study's overview; with none, it stands alone.

    With `recordings`, it has a player and offers corrections.
    """
    result, lead = lookup.result, lookup.lead
    playing = playback(result, recordings) if recordings else None
    signals = {
        name: SignalFigures(
            name,
            curves(result, name, colours) if name in lookup.curves else None,
            synchrony(result, lookup.segments[name]),
        )
        for name in in_order([*lookup.curves, *lookup.tests], lookup.types)
    }
    team_talk = [(name, lookup.talk(name)) for name in _TEAM_TALK]
    person_talk = [(name, lookup.values(TURNS.name, name)) for name in _PERSON_TALK]
    columns = _person_columns(lookup)
    return render(
        "meeting.html",
        lookup=lookup,
        result=result,
        settings=settings,
        colours=colours,
        findings=wording.findings(lookup, settings),
        advice=advice(lookup, settings),
        notes=wording.omissions(lookup, settings),
        headcount=wording.headcount(lookup),
        views=frames(result.views, result.meeting.sources),
        seat_times=wording.seat_times(lookup),
        recordings=recordings if playing else None,
        playback=playing,
        seating=seating(result, recordings, colours) if recordings else None,
        editor=EDITOR,
        who_spoke=who_spoke(result, colours),
        moments=wording.moments(lookup),
        team_talk=[(wording.talk_term(m), figure_of(v, m)) for m, v in team_talk if isfinite(v)],
        person_talk=[(turn_terms.PERSON[m], digits(m), v) for m, v in person_talk if v],
        handovers=_directed(lookup, "follows"),
        responses=_directed(lookup, "change_gap"),
        person_words=[
            (term, values)
            for name, term in word_terms.PERSON.items()
            if (values := lookup.values(WORDS.name, name))
        ],
        word_likeness=[
            (term, row)
            for name, term in (word_terms.PAIR | word_terms.DIRECTED).items()
            if (row := lookup.team.get((WORDS.name, name))) and isfinite(row.value)
        ],
        supportive=supportive(comparison, result),
        lead=signals.pop(lead) if lead else None,
        moving=lead in lookup.movement,
        delays=_delays(lookup),
        further=further(lookup),
        others=[other for other in signals.values() if other.curves or other.synchrony],
        other_tests=[row for s, row in lookup.tests.items() if s != lead and isfinite(row.p)],
        person_columns=columns,
        averaged={person for column in columns for person in column.values},
        voice_likeness=_voice_likeness(lookup),
        trail=trail,
        root="../" if trail else None,
    )


def who_spoke(result: MeetingResult, colours: Mapping[str, str]) -> Spec | None:
    """Draw a lane of speech for each voice, shaded where it was not observed."""
    turns, timeline = Intervals(result.tables.turns, {}), Timeline(result.start, result.end)
    if not len(who := turns.people):
        return None
    start, end = turns.times.T / timeline.unit
    named = sorted({*who, *result.speech_observed} - {UNKNOWN}, key=natural_order)
    whole = np.array([[result.start, result.end]])
    voices = [*named, UNKNOWN] if UNKNOWN in who else named
    titles = {voice: f"{voice} (no seat)" for voice in result.meeting.unseated_voices}
    titles[UNKNOWN] = "Speaker unknown" if named else "Anyone"
    strips = [
        Lane(
            titles.get(voice, voice),
            strokes(start[who == voice], end[who == voice], 0, colours.get(voice, MUTED), width=18),
            without(whole, result.speech_observed.get(voice, whole)).tolist(),
        )
        for voice in voices
    ]
    return lanes(strips, timeline, 20, axis(range=[-1, 1], tickvals=[0], showticklabels=False))


def curves(result: MeetingResult, signal: str, colours: Mapping[str, str]) -> Spec | None:
    """Draw a lane for each person's signal, all on one scale and shaded where it is missing."""
    table, timeline = result.curves, Timeline(result.start, result.end)
    table = table[table["signal"] == signal]
    who, time, value = (table[name].to_numpy() for name in ("person", "time", "value"))
    known = np.isfinite(value)
    if not known.any():
        return None
    strips = []
    for person in sorted(set(who[known]), key=natural_order):
        at, values = time[who == person], value[who == person]
        edges = np.r_[result.start, (at[1:] + at[:-1]) / 2, result.end]
        trace = line(at / timeline.unit, values, colours.get(person, MUTED))
        strips.append(Lane(person, trace, edges[runs(np.isnan(values))].tolist()))
    low, high = value[known].min(), value[known].max()
    low = 0.0 if 0 < low < high / 4 else low
    room = 0.04 * (high - low) or 1.0
    y = axis(range=[low - room, high + room], nticks=3, tickfont={"size": 10})
    height = 72 if len(strips) < 4 else 50 if len(strips) < 7 else 38
    unit = type_of(signal, result.types).unit or "the file's own unit"
    return lanes(strips, timeline, height, y, unit)


def synchrony(result: MeetingResult, segments: Sequence[Row]) -> Spec | None:
    """Draw the team's synchrony in each segment, over the range that chance gives."""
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


def chance_reach(value: FloatArray, chance: FloatArray, z: FloatArray) -> FloatArray:
    """Compute how far the band of chance reaches to either side."""
    return _CHANCE_SDS * (value - chance) / np.where(z == 0, np.nan, z)


def _directed(lookup: MeetingLookup, measure: str) -> dict[tuple[str, str], float]:
    """Return the known values of a turn-taking measure, from one person to another."""
    values = {}
    for row in lookup.pairs[TURNS.name, measure + terms.A_TO_B]:
        values[row.person_a, row.person_b] = row.value
    for row in lookup.pairs[TURNS.name, measure + terms.B_TO_A]:
        values[row.person_b, row.person_a] = row.value
    return {pair: value for pair, value in values.items() if isfinite(value)}


def _delays(lookup: MeetingLookup) -> list[Delay] | None:
    """List the pairs with a significant lag, leader first; None unless the team's test passes.

    Among many pairs some pass by luck, so they are shown only behind the team's test.
    """
    if lookup.lead not in lookup.tests or not lookup.tests[lookup.lead].p < HINT:
        return None
    lags = {(row.person_a, row.person_b): row.value for row in lookup.pairs[lookup.lead, "lag"]}
    delays = []
    for row in lookup.pairs[lookup.lead, SYNCHRONY]:
        if isfinite(lag := lags.get((row.person_a, row.person_b), nan)):
            first, then = row.person_a, row.person_b
            if lag <= -_AT_ONCE:
                first, then = then, first
            delays.append(Delay(first, then, abs(lag) if abs(lag) >= _AT_ONCE else 0.0, row))
    return sorted(delays, key=lambda delay: natural_order(delay.first))


def _person_columns(lookup: MeetingLookup) -> list[Column]:
    """List each person's level of every signal but the turns."""
    columns = []
    for signal in in_order(lookup.coverage.keys() - {TURNS.name}, lookup.types):
        signal_type = lookup.type_of(signal)
        if signal_type.layout:
            summaries = (each for each in signal_type.layout.summaries if each.in_report)
            shown = [(each.measure, each.term.title, each.term.unit) for each in summaries]
        elif signal_type.form == "events":
            shown = [("rate", signal_type.title, terms.PERSON_MEASURES["rate"].unit)]
        else:
            shown = [("mean", signal_type.title, signal_type.unit)]
        for measure, title, unit in shown:
            if values := lookup.values(signal, measure):
                columns.append(Column(title, unit, values))
    # The leading signal's average alone adds nothing to its figure.
    return columns if len(columns) > 1 else []


def _voice_likeness(lookup: MeetingLookup) -> float:
    row = lookup.team.get((PROSODY.name, "relative_synchrony"))
    return row.value if row else nan
