"""Index a meeting's tables for the pages, which ask too often to filter them each time."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from math import isfinite, nan

import numpy as np
import pandas as pd

from teamsignals.core import terms
from teamsignals.core.intervals import UNKNOWN, Intervals, union
from teamsignals.core.results import MeetingResult, Row, rows
from teamsignals.core.signal import BoolArray
from teamsignals.core.signal_types import TURNS, SignalType, SignalTypes, type_of
from teamsignals.core.text import natural_order
from teamsignals.measure.turn_taking import unknown_share

SYNCHRONY = terms.TEAM_TEST["measure"]


class MeetingLookup:
    """A meeting's rows by signal and measure, and the facts that several pages need.

    Attributes
    ----------
    person, pairs, team
        The whole meeting's rows, by signal and measure. `team` holds the average pair's row, or
        that of the team as a whole.
    segments
        By signal, the team's synchrony in each segment.
    coverage
        By signal and person, the share of the meeting observed.
    observed
        By signal, the mean of that over all the meeting's people.
    movement, curves
        The signals that count as movement, and those that have a curve.
    found_voices
        The people whom diarisation found.
    unmatched
        Voices that may belong to seats of another name, so that one person has two names.
    unseated
        The voices that have no seat and no name, where there are seats.
    size
        The number of people, not counting those voices or such second names.
    shares
        Each person's share of the talk.
    named_speech
        Whether any speech has a known speaker.
    unattributed
        The share of speech without a known speaker, or 0 if none has one.
    tests
        By signal, the team's row of synchrony.
    lead
        The one signal that the page's words rest on: the first that could be tested.
    moments
        By kind, the rows of moments.csv that are of talk or of that signal.
    """

    def __init__(self, result: MeetingResult) -> None:
        self.result = result
        self.types = result.types
        self.people = sorted(result.people, key=natural_order)
        self.person: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
        self.pairs: dict[tuple[str, str], list[Row]] = defaultdict(list)
        self.team: dict[tuple[str, str], Row] = {}
        self.segments: dict[str, list[Row]] = defaultdict(list)
        self._index_rows()

        self.coverage: dict[str, dict[str, float]] = defaultdict(dict)
        for (signal, _), by_person in self.person.items():
            self.coverage[signal] |= {person: row.coverage for person, row in by_person.items()}
        self.movement = {signal for signal in self.coverage if self.type_of(signal).is_movement}
        self.found_voices = {row.person for row in result.meeting.sources if row.voice}
        self.unmatched = self._unmatched_voices()
        self.unseated = result.meeting.unseated_voices.intersection(self.people)
        groups = self.coverage.values() if self.unmatched else [self.people]
        self.size = max(len(set(group) - self.unseated) for group in groups)
        self.observed = {
            signal: sum(by_person.values()) / max(self.size, len(by_person))
            for signal, by_person in self.coverage.items()
        }
        if silence := self.team.get((TURNS.name, "silence")):
            self.observed.setdefault(TURNS.name, silence.coverage)

        self.shares = self.values(TURNS.name, "speaking_share")
        self.named_speech = bool(
            self.shares or set(result.tables.turns["person"].tolist()) - {UNKNOWN}
        )
        self.unattributed = _unattributed_share(result)

        self.curves = in_order(result.curves["signal"].unique(), self.types)
        paired = (signal for signal, measure in self.team if measure == SYNCHRONY)
        self.tests = {name: self.team[name, SYNCHRONY] for name in in_order(paired, self.types)}
        tested = (signal for signal, row in self.tests.items() if isfinite(row.p))
        self.lead: str | None = next(chain(tested, self.curves, self.tests), None)
        moments = rows(result.tables.moments)
        self.moments = {row.moment: row for row in moments if row.signal in (TURNS.name, self.lead)}

    def values(self, signal: str, measure: str) -> dict[str, float]:
        """Return the people's values that are known."""
        by_person = self.person.get((signal, measure), {})
        listed = (person for person in self.people if person in by_person)
        return {p: by_person[p].value for p in listed if isfinite(by_person[p].value)}

    def type_of(self, signal: str) -> SignalType:
        return type_of(signal, self.types)

    def talk(self, measure: str) -> float:
        """Return a turn-taking measure of the team, or NaN."""
        row = self.team.get((TURNS.name, measure))
        return float(row.value) if row else nan

    def _index_rows(self) -> None:
        tables, channels = self.result.tables, ("", terms.SUMMARY_CHANNEL)
        people, pairs, teams = tables.people, tables.pairs, tables.teams
        for row in rows(people, _whole(people)):
            self.person[row.signal, row.measure][row.person] = row
        for row in rows(pairs, _whole(pairs)):
            if row.channel in channels:
                self.pairs[row.signal, row.measure].append(row)
        for row in rows(teams, _whole(teams) | (teams["measure"].to_numpy() == SYNCHRONY)):
            wanted = row.statistic in (terms.TEAM_TEST["statistic"], terms.WHOLE_TEAM)
            if wanted and row.channel in channels:
                if row.scope == "meeting":
                    self.team[row.signal, row.measure] = row
                else:
                    self.segments[row.signal].append(row)

    def _unmatched_voices(self) -> list[str]:
        voices = set(self.coverage.get(TURNS.name, {}))
        bodies = {person for signal in self.movement for person in self.coverage[signal]}
        if not bodies - voices:
            return []
        unmatched = (voices - bodies) & self.found_voices if voices & bodies else voices
        return sorted(unmatched, key=natural_order)


def in_order(signals: Iterable[str], types: SignalTypes) -> list[str]:
    """Sort signals in an order fixed beforehand, so that no result decides which leads a page."""
    return sorted(set(signals), key=lambda name: (type_of(name, types).order, natural_order(name)))


def _whole(table: pd.DataFrame) -> BoolArray:
    """Mark the rows that are of the whole meeting."""
    return np.asarray(table["scope"].to_numpy() == "meeting")


def _unattributed_share(result: MeetingResult) -> float:
    turns = Intervals(result.tables.turns, result.speech_observed)
    named = [turns.spans(name) for name in sorted(set(turns.people) - {UNKNOWN})]
    if not named:
        return 0.0
    return float(
        unknown_share(named, turns.spans(UNKNOWN), union([result.start, result.end])).item()
    )
