"""Find the moments of a meeting that are worth replaying: the rows of moments.csv.

Each is the extreme of one measure, and is given only where that measure is known for the whole
meeting. Of equal candidates, the first is taken.
"""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

import numpy as np
import pandas as pd

from teamsignals.core import terms
from teamsignals.core.intervals import intersect, others, overlaps, union, union_of, without
from teamsignals.core.results import MOMENT_COLUMNS, typed_table
from teamsignals.core.signal import FloatArray
from teamsignals.core.signal_types import TURNS
from teamsignals.measure.turn_taking import LAPSE, TurnTaking

# Levels of p. Meetings unfold alike, so even people from different meetings reach p < 0.05 too
# often. That level therefore counts only as a hint.
CLEAR = 0.01
HINT = 0.05

# By convention: long enough to show a pattern, and short enough to play to a team.
_EXCHANGE_WINDOW = 15.0  # s
_CLUSTER_WINDOW = 30.0  # s

# By convention: less is not worth replaying.
_MIN_MONOLOGUE = 5.0  # s
_MIN_SILENCE = 1.0  # s
_MIN_REPLIES = 4
_MIN_INTERRUPTIONS = 3

_LAST_UTTERANCE = 2.0  # s that a burst lasts past its last onset, so that this can be heard


class _Moment(NamedTuple):
    moment: str
    start: float
    end: float
    value: float
    signal: str = TURNS.name
    person: str = ""


def moments_table(meeting: str, talk: TurnTaking | None, teams: pd.DataFrame) -> pd.DataFrame:
    """Tabulate a meeting's moments, in order of time.

    Parameters
    ----------
    talk
        The meeting's turn-taking, whose first scope is the whole meeting.
    teams
        The meeting's rows of teams.csv.

    Returns
    -------
    DataFrame with `MOMENT_COLUMNS`
        `moment` says what a row is, and so what its `value` means:

        - "monologue": seconds for which `person` held the floor alone and without a lapse.
        - "exchange": replies, however short. Going on after a listener's mm-hm is none.
        - "interruptions": their number.
        - "silence": seconds between two stretches of speech.
        - "synchrony": z of the segment that lies furthest above chance. Each signal whose test
          holds for the whole meeting has one.
    """
    found = list(_synchrony(teams))
    if talk and isfinite(talk.team["longest_turn"][0]):
        replies = talk.transitions["time"][talk.transitions["kind"] != "continuation"]
        found += [
            *_monologue(talk),
            *_burst("exchange", replies, _EXCHANGE_WINDOW, _MIN_REPLIES),
            *_burst("interruptions", talk.interruptions, _CLUSTER_WINDOW, _MIN_INTERRUPTIONS),
        ]
    if talk and isfinite(talk.team["silence"][0]):
        found += _silence(talk)
    found.sort(key=lambda moment: moment.start)
    columns = {name: [getattr(moment, name) for moment in found] for name in _Moment._fields}
    end = np.minimum(columns["end"], teams["end"].to_numpy().max(initial=-np.inf))
    return typed_table(MOMENT_COLUMNS, columns | {"meeting": [meeting] * len(found), "end": end})


def _monologue(talk: TurnTaking) -> Iterator[_Moment]:
    """Find the longest turn, cut wherever its speaker lapses or another talks as long."""
    long = {person: spans[np.diff(spans)[:, 0] >= LAPSE] for person, spans in talk.speech.items()}
    stretches = []
    for person, turns in talk.turns.items():
        alone = without(
            intersect(turns, union(talk.speech[person], bridge=LAPSE)), others(long, person)
        )
        stretches += [
            _Moment("monologue", start, end, round(end - start, 3), person=person)
            for start, end in alone.tolist()
            if end - start >= _MIN_MONOLOGUE
        ]
    if stretches:
        yield max(stretches, key=lambda stretch: (stretch.value, -stretch.start))


def _burst(name: str, onsets: FloatArray, window: float, least: int) -> Iterator[_Moment]:
    """Find the most `onsets`, which ascend, in any window; of equally many, the tightest."""
    last = np.searchsorted(onsets, onsets + window, side="right") - 1
    counts = last - np.arange(len(onsets)) + 1
    if counts.max(initial=0) >= least:
        first = np.lexsort(((onsets[last] - onsets).round(9), -counts))[0]
        yield _Moment(name, onsets[first], onsets[last[first]] + _LAST_UTTERANCE, counts[first])


def _silence(talk: TurnTaking) -> Iterator[_Moment]:
    """Find the longest silence between speech, throughout which the whole team could be heard."""
    anyone = union_of(talk.speech.values())
    silences = np.column_stack([anyone[:-1, 1], anyone[1:, 0]])
    seconds = np.diff(silences)[:, 0].round(3)
    seconds[overlaps(silences, talk.heard[0]).sum(axis=1).round(3) < seconds] = 0
    if seconds.max(initial=0) >= _MIN_SILENCE:
        start, end = silences[seconds.argmax()]
        yield _Moment("silence", start, end, seconds.max())


def _synchrony(teams: pd.DataFrame) -> Iterator[_Moment]:
    """Find each signal's most synchronous segment, if both it and the whole meeting pass."""
    if not (passed := teams["p"].to_numpy() < HINT).any():
        return
    tests = teams[passed & (teams["measure"] == terms.TEAM_TEST["measure"])]
    tests = tests[
        (tests["statistic"] == terms.TEAM_TEST["statistic"])
        & tests["channel"].isin(["", terms.SUMMARY_CHANNEL])
    ]
    for signal in tests["signal"][(tests["scope"] == "meeting") & (tests["p"] < CLEAR)]:
        segments = tests[(tests["scope"] == "segment") & (tests["signal"] == signal)]
        for start, end, z in segments.nlargest(1, "z")[["start", "end", "z"]].to_numpy():
            yield _Moment("synchrony", start, end, z, signal)
