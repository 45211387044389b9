"""The tables across a study's meetings.

trends.csv says how teams compare and how each changes from meeting to meeting. pseudo_teams.csv
sets the teams beside pseudo-teams of people from different meetings.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import isfinite, nan
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core import terms
from teamsignals.core.results import MeetingResult, study_types
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray
from teamsignals.core.signal_types import TURNS, WORDS, SignalTypes, type_of
from teamsignals.core.text import natural_order
from teamsignals.measure.change import (
    CANNOT_TELL,
    NO_CLEAR_CHANGE,
    UNMEASURED,
    Estimate,
    by_team,
    difference,
    lasting_changes,
    meeting_means,
    narrowed,
    team_means,
)
from teamsignals.measure.moments import mean, ratio
from teamsignals.measure.strangers import pseudo_team_table, resample_trace, with_q
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.tracks import Track

COLUMNS = (
    *("estimate", "team", "meeting", "since", "signal", "measure"),
    *("value", "low", "high", "n", "verdict"),
)
EXCESS_SYNCHRONY = "lagged_correlation_less_chance"

# Few, and fixed beforehand: each one more widens the interval of every change.
_TALK = (
    *((TURNS.name, name) for name in ("evenness", "change_gap", "interruptions", "silence")),
    *((TURNS.name, name) for name in ("speaker_changes", "short_utterances", "overlap")),
    *((WORDS.name, name) for name in ("word_rate", "we_share")),
)
_SHARES = ("evenness", "overlap", "silence", "we_share")
_MIDDLE = 0.3  # share of the gaps around their median over which their density is taken; a choice

_Key: TypeAlias = tuple[str, str]  # signal and measure


class _Series(NamedTuple):
    """A meeting's value, and one for each segment such that their mean has its sampling error."""

    value: float
    segments: FloatArray


def trends(results: Sequence[MeetingResult]) -> pd.DataFrame:
    """Estimate a few measures for each meeting, team and change, with 95% intervals.

    Returns
    -------
    DataFrame with `COLUMNS`
        `estimate` says what a row is:

        - "meeting": the whole meeting's value, as in teams.csv, with an interval from its `n`
          segments. Synchrony less chance is the mean of those.
        - "team": the mean of the team's `n` meetings.
        - "change": `meeting` less the one `since`, which is the one before or, for the last, the
          first.
        - "step" or "trend", whichever is clearer: a lasting change. A step is the mean from
          `meeting` on less that up to `since`. A trend is a straight line's rise between them.

        A team's intervals of change hold simultaneously, as do those of lasting change, and
        `verdict` reads them.
    """
    series = _followed_series(results)
    lengths = (np.diff(_segment_spans(result)) for result in results)
    segment_seconds = max((float(length.max(initial=0)) for length in lengths), default=0.0)
    keys = {key for by_key in series.values() for key in by_key}
    teams = {team: [r.meeting.name for r in held] for team, held in by_team(results).items()}
    means: dict[_Key, list[list[Estimate]]] = {}  # by team and meeting
    for key in _in_order(keys, study_types(results)):
        having = {name: by_key[key] for name, by_key in series.items() if key in by_key}
        errors = meeting_means([each.segments for each in having.values()], segment_seconds)
        estimates = {
            name: estimate._replace(value=each.value, n=max(estimate.n, 1))
            for (name, each), estimate in zip(having.items(), errors, strict=True)
        }
        means[key] = narrowed([[estimates.get(m, UNMEASURED) for m in ms] for ms in teams.values()])

    rows: list[tuple[object, ...]] = []
    for key, of_teams in means.items():
        for team, held, average in zip(teams, of_teams, team_means(of_teams), strict=True):
            measured = ((m, e) for m, e in zip(teams[team], held, strict=True) if e.n)
            rows += [("meeting", team, m, "", *key, *_cells(e), "") for m, e in measured]
            if average.n:
                rows.append(("team", team, "", "", *key, *_cells(average), ""))
    for i, (team, names) in enumerate(teams.items()):
        rows += _changes(team, names, {key: of_teams[i] for key, of_teams in means.items()})
    numeric = {"value": float, "low": float, "high": float, "n": int}
    table = pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS, "str") | numeric)
    return _within_range(table)


def pseudo_team_traces(
    tracks: Sequence[Track], types: SignalTypes, timeline: Timeline, settings: Settings
) -> dict[str, FloatArray]:
    """Reduce a meeting's tracks to what it keeps in order to lend its people to pseudo-teams."""
    span, least = (timeline.start, timeline.end), settings.time.min_coverage
    period = settings.synchrony.longest_period
    return {
        track.signal: resample_trace(track.sampled_every(period), track.rate, *span, least)
        for track in tracks
        if settings.chance.pseudo_teams and track.paired and len(track.people) > 1
        if track.channel in ("", terms.SUMMARY_CHANNEL)
        if types[track.signal].in_overview
    }


def pseudo_teams_table(
    results: Sequence[MeetingResult],
    settings: Settings,
    spread: Callable[..., Iterator[pd.DataFrame]] = map,
) -> pd.DataFrame:
    """Tabulate the study's rows and then the meetings', for each signal of enough meetings.

    `spread` works as `map` does, on the signals.
    """
    teams = {result.meeting.name: result.meeting.team for result in results}
    signals = sorted({signal for result in results for signal in result.traces}, key=natural_order)
    signals = signals or [""]
    traces = ({r.meeting.name: r.traces[s] for r in results if s in r.traces} for s in signals)
    compare = partial(pseudo_team_table, teams=teams, settings=settings)
    tables = list((spread if len(signals) > 1 else map)(compare, traces))
    for signal, table in zip(signals, tables, strict=True):
        table.insert(2, "signal", pd.Series(signal, table.index, "str"))
    table = pd.concat(tables).sort_values("scope", ascending=False, kind="stable")
    return with_q(table.reset_index(drop=True).round({"seconds": 1}))


def _followed_series(results: Sequence[MeetingResult]) -> dict[str, dict[_Key, _Series]]:
    """Collect, by meeting, the series of the signals that trends follow."""
    every = [(result, _segment_series(result)) for result in results]
    has_primary = any(
        type_of(signal, result.types).primary for result, series in every for signal, _ in series
    )
    followed = ("yes",) if has_primary else ("yes", "fallback")
    return {
        result.meeting.name: {
            (signal, measure): values
            for (signal, measure), values in series.items()
            if (signal, measure) in _TALK or type_of(signal, result.types).in_trends in followed
        }
        for result, series in every
    }


def _segment_series(result: MeetingResult) -> dict[_Key, _Series]:
    """Collect each measure that the meeting has. One shorter than a segment counts as one."""
    table, spans = result.tables.teams, _segment_spans(result)
    scope = "segment" if len(spans) else "meeting"
    spans = spans if len(spans) else np.array([[result.start, result.end]])
    synchrony = terms.TEAM_TEST["measure"]
    followed = {synchrony, *(name for _, name in _TALK)}
    whole: dict[_Key, float] = {}
    values: dict[_Key, FloatArray] = defaultdict(lambda: np.full(len(spans), nan))
    columns = ["scope", "signal", "channel", "measure", "statistic", "value", "chance"]
    cells = zip(*(table[column].tolist() for column in columns), strict=True)
    for place, row in zip(
        np.searchsorted(spans[:, 0], table["start"].to_numpy()), cells, strict=True
    ):
        of, signal, channel, measure, statistic, value, chance = row
        if measure not in followed:
            continue
        if measure == synchrony:
            measure, value = EXCESS_SYNCHRONY, value - chance
        wanted = statistic in (terms.TEAM_TEST["statistic"], terms.WHOLE_TEAM)
        if wanted and isfinite(value) and channel in ("", terms.SUMMARY_CHANNEL):
            if of == scope:
                values[signal, measure][place] = value
            if of == "meeting" and (signal, measure) in _TALK:
                whole[signal, measure] = value
    # Chance depends on the length, so only segments' synchrony can be compared between meetings.
    series = {k: _Series(float(mean(v)), v) for k, v in values.items() if k[1] == EXCESS_SYNCHRONY}
    for key, value in whole.items():
        segments = values[key]
        if key[1] in _INFLUENCES and len(spans) > 1:
            segments = _INFLUENCES[key[1]](result, spans)
        series[key] = _Series(value, segments)
    return series


def _segment_spans(result: MeetingResult) -> FloatArray:
    return np.column_stack(
        [result.tables.segments[edge].to_numpy(float) for edge in ("start", "end")]
    )


def _evenness_influence(result: MeetingResult, spans: FloatArray) -> FloatArray:
    """Linearise the whole meeting's evenness in each segment's speaking times (delta method).

    A segment's own evenness will not do: it is 0 throughout if all give equally long talks.
    """
    table = result.tables.people
    rows = table["measure"].to_numpy() == "speaking_time"
    rows &= ~np.isnan(table["value"].to_numpy())
    scope, person, start, end, value = (
        table[name].to_numpy()[rows] for name in ("scope", "person", "start", "end", "value")
    )
    people = person[scope == "meeting"]
    row, column = np.nonzero((scope != "meeting")[:, None] & (person[:, None] == people))
    seconds = np.full((len(spans), len(people)), nan)
    seconds[np.searchsorted(spans[:, 0], start[row]), column] = (value * (end - start))[row]
    known, seconds = ~np.isnan(seconds).all(axis=1), np.nan_to_num(seconds)
    shares = ratio(seconds.sum(axis=0), seconds.sum())
    surprise = -np.log(np.where(shares > 0, shares, 1.0)) / np.log(len(people))
    influence = ratio(seconds @ (surprise - shares @ surprise) * known.sum(), seconds.sum())
    return np.where(known, influence.round(12), nan)


def _gap_influence(result: MeetingResult, spans: FloatArray) -> FloatArray:
    """Linearise the median gap in each segment's counts above and below it (Woodruff's method).

    A segment's own median will not do, as some rest on a single gap.
    """
    time, gap = (result.tables.transitions[name].to_numpy() for name in ("time", "gap"))
    time, gap = time[~np.isnan(gap)], gap[~np.isnan(gap)]
    low, median, high = np.quantile(gap, [0.5 - _MIDDLE / 2, 0.5, 0.5 + _MIDDLE / 2])
    place = np.searchsorted(spans[:, 0], time, side="right") - 1
    known = np.bincount(place, minlength=len(spans)) > 0
    excess = np.bincount(place, np.sign(gap - median) / 2, len(spans)) * known.sum() / len(gap)
    return np.where(known, (excess * (high - low) / _MIDDLE).round(12), nan)


# The measures that are no average over time, so that segments' values do not give their error.
_INFLUENCES = {"evenness": _evenness_influence, "change_gap": _gap_influence}


def _in_order(keys: set[_Key], types: SignalTypes) -> list[_Key]:
    """Sort the measures: synchrony, with the primary signal first, and then talk."""
    signals = {signal for signal, measure in keys if measure == EXCESS_SYNCHRONY}
    ordered = sorted(signals, key=lambda s: (not type_of(s, types).primary, natural_order(s)))
    talk = [key for key in _TALK if key in keys]
    return [*((signal, EXCESS_SYNCHRONY) for signal in ordered), *talk]


def _cells(estimate: Estimate, comparisons: int = 1) -> tuple[float, float, float, int]:
    return estimate.value, *estimate.interval(comparisons), estimate.n


def _changes(
    team: str, meetings: Sequence[str], means: Mapping[_Key, Sequence[Estimate]]
) -> Iterator[tuple[object, ...]]:
    """Yield the rows that compare a team's `meetings`, corrected for their number."""

    def row(
        kind: str, key: _Key, a: int, b: int, change: Estimate, tried: int
    ) -> tuple[object, ...]:
        value, low, high, n = _cells(change, tried)
        verdict = "higher" if low > 0 else "lower" if high < 0 else NO_CLEAR_CHANGE
        verdict = verdict if isfinite(low) else CANNOT_TELL
        return kind, team, meetings[b], meetings[a], *key, value, low, high, n, verdict

    steps = []
    for key, held in means.items():
        places = [i for i, meeting in enumerate(held) if meeting.n]
        # A steady drift is too small to show in any one step, so the ends are compared too.
        ends = [(places[0], places[-1])] if len(places) > 2 else []
        steps += [(key, a, b, difference(held[a], held[b])) for a, b in [*pairwise(places), *ends]]
    comparisons = max(1, sum(isfinite(change.error) for *_, change in steps))
    yield from (row("change", *step, comparisons) for step in steps)
    for i, lasting in lasting_changes(list(means.values())).items():
        yield row(lasting.shape, list(means)[i], *lasting[1:])


def _within_range(table: pd.DataFrame) -> pd.DataFrame:
    """Clip intervals to what is possible: no rate or share is negative, and no share passes 1."""
    talk = ~table["measure"].isin([EXCESS_SYNCHRONY, "change_gap"])
    most = np.where(talk & table["measure"].isin(_SHARES), 1.0, np.inf)
    least = np.where(talk & table["estimate"].isin(["meeting", "team"]), 0.0, -most)
    return table.assign(**{end: table[end].to_numpy().clip(least, most) for end in ("low", "high")})
