"""The result tables: their columns, and what a report is given."""

from collections import namedtuple
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core.errors import Note
from teamsignals.core.evidence import View
from teamsignals.core.intervals import Spans, text_array
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.signal_types import SignalType, user_series
from teamsignals.core.study import Meeting

_SCOPE = ("meeting", "scope", "start", "end")
_TESTED = ("value", "chance", "z", "p", "q", "coverage")

TURN_COLUMNS = {"meeting": "str", "person": "str", "start": "float", "end": "float"}
TRANSITION_COLUMNS = {
    **{"meeting": "str", "time": "float", "from_person": "str", "to_person": "str"},
    **{"gap": "float", "kind": "str"},
}
MOMENT_COLUMNS = {
    **{"meeting": "str", "moment": "str", "start": "float", "end": "float"},
    **{"signal": "str", "person": "str", "value": "float"},
}
PEOPLE_COLUMNS = (*_SCOPE, "person", "signal", "measure", "value", "coverage")
PAIR_COLUMNS = (*_SCOPE, "person_a", "person_b", "signal", "channel", "measure", *_TESTED)
TEAM_COLUMNS = (*_SCOPE, "signal", "channel", "measure", "statistic", *_TESTED)
SEGMENT_KEYS = ["meeting", "start", "end"]  # the first columns of segments and features
CURVE_COLUMNS = {"signal": "str", "person": "str", "time": "float", "value": "float"}


_FEW_ROWS = 300  # that take as long to convert as pandas takes to select some

Row: TypeAlias = Any  # a table's row, with its columns as attributes


def typed_table(types: Mapping[str, str], columns: Mapping[str, Any]) -> pd.DataFrame:
    """Build a table whose `types` are "str" or "float", also where `columns` are empty or absent.

    This takes a tenth of the time of `astype`, which counts with thousands of small tables.
    """
    typed = {
        name: text_array(columns.get(name, ()))
        if kind == "str"
        else np.array(columns.get(name, ()), float)
        for name, kind in types.items()
    }
    return pd.DataFrame(typed, copy=False)


@dataclass(frozen=True)
class Tables:
    """One meeting's rows of the result tables, or a whole study's.

    `segments` and `features` start with meeting, start and end, and have a row a segment.
    """

    turns: pd.DataFrame
    people: pd.DataFrame
    pairs: pd.DataFrame
    teams: pd.DataFrame
    segments: pd.DataFrame
    features: pd.DataFrame
    transitions: pd.DataFrame = field(default_factory=lambda: typed_table(TRANSITION_COLUMNS, {}))
    moments: pd.DataFrame = field(default_factory=lambda: typed_table(MOMENT_COLUMNS, {}))


@dataclass(frozen=True)
class Coding:
    """The `codes` that a meeting's coders used, and how the first agreed with any others.

    A row of `agreement` is the first coder's code, another's, and the seconds that have both. The
    code is empty where a coder marked nothing.
    """

    codes: list[str] = field(default_factory=list)
    agreement: list[tuple[str, str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class HeatMaps:
    """A signal's windowed correlation, coarse enough to draw: `r` by pair, time and lag."""

    pairs: list[tuple[str, str]]
    times: list[float]
    lags: list[float]
    r: list[list[list[float]]]


@dataclass(frozen=True)
class WordCounts:
    """All that is kept of what was said: numbers by word, in the order of the alphabet.

    Attributes
    ----------
    english
        Whether the transcript is in English.
    team
        Everyone's counts over the meeting.
    people
        Each person's counts over the meeting, if they said enough to be compared.
    segments
        The team's counts in each segment.
    offered
        A person, one who answered them, and for each word the share of the answers' words that
        followed a turn which held it. That gives how much anyone would repeat by chance.
    """

    english: bool
    team: dict[str, float]
    people: dict[str, dict[str, float]]
    segments: list[dict[str, float]]
    offered: list[tuple[str, str, dict[str, float]]]


@dataclass(frozen=True)
class MeetingResult:
    """One analyzed meeting, from `start` to `end` of its clock.

    Attributes
    ----------
    meeting
        With its rows as resolved.
    curves
        Each series averaged to a few hundred points a person, for drawing.
    types
        The description of each signal, by its name in the tables.
    speech_observed
        When each person's speech was observed.
    traces
        Signals of shape (person, time), for pseudo-teams.
    features
        The value of each feature over the whole meeting.
    """

    meeting: Meeting
    start: float
    end: float
    people: list[str]
    tables: Tables
    curves: pd.DataFrame
    types: dict[str, SignalType] = field(default_factory=dict)
    speech_observed: dict[str, Spans] = field(default_factory=dict)
    views: list[View] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    coding: Coding = field(default_factory=Coding)
    traces: dict[str, FloatArray] = field(default_factory=dict)
    heat_maps: dict[str, HeatMaps] = field(default_factory=dict)
    features: dict[str, float] = field(default_factory=dict)
    words: WordCounts | None = None


def rows(table: pd.DataFrame, which: BoolArray | None = None) -> list[Row]:
    """List all rows, or `which`, as named tuples, in a third of the time of `itertuples`."""
    if which is not None and len(table) > _FEW_ROWS:
        return rows(table[which])
    cells = table.to_numpy(object)
    chosen = cells if which is None else cells[which]
    return list(map(_row_type(tuple(table.columns.tolist()))._make, chosen.tolist()))


def study_types(results: Iterable[MeetingResult]) -> dict[str, SignalType]:
    """Merge the meetings' `types`. A name that means different things is shown as the user's."""
    types: dict[str, SignalType] = {}
    for result in results:
        for name, signal_type in result.types.items():
            if types.setdefault(name, signal_type).title != signal_type.title:
                types[name] = user_series(name)
    return types


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("_row_type", columns)
