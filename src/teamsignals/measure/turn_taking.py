"""Turn-taking measures of each person, pair and team, which `core.turn_terms` defines.

Speech is first sorted into turns, pauses, short utterances (backchannels) and interruptions. Those
are then counted and timed in each scope. Response times are taken at every change of speaker,
however short the reply.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core import turn_terms
from teamsignals.core.intervals import (
    UNKNOWN,
    Intervals,
    Spans,
    contains,
    elapsed,
    intersect,
    overlaps,
    ranges,
    union,
    union_of,
)
from teamsignals.core.settings import Speech
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.measure.moments import ratio

SILENCE = ("silence", "silence_length")  # the measures to which it does not matter who speaks

_INTERRUPTION_OVERLAP = 0.5  # s, by convention; less is an ordinary quick start at a turn's end
LAPSE = 3.0  # s; a silence this long is a conversational lapse (McLaughlin and Cody 1982)
_MIN_TRANSITIONS = 20  # to tell coarse timing from coincidence; by convention
_MOSTLY = 0.6  # share of the times; by convention, and far above any coincidence
_GRID_TOLERANCE = 0.002  # s; times are often written to the millisecond
_NOBODY = -1  # in place of a person's index


@dataclass(frozen=True)
class TurnTaking:
    """Measures by name, NaN where they are unknown.

    `person` values and `coverage` have shape (scope, person), `pair` values (scope, from, to),
    and `team` values and `team_coverage` (scope,). `attributed` is the share of each scope's speech
    that is known to be someone's: `coverage` allows for it, and `team_coverage`, which is that of
    the measures in `SILENCE`, does not. `transitions` has columns of transitions.csv, and `coarse`
    says why they have no `gap`, if the turns' timing cannot give one. `speech` and `turns` are by
    person, and `interruptions` are their ascending onsets. `heard` is the time that each measured
    scope rests on.
    """

    people: list[str]
    coverage: FloatArray
    team_coverage: FloatArray
    attributed: FloatArray
    person: dict[str, FloatArray]
    pair: dict[str, FloatArray]
    team: dict[str, FloatArray]
    transitions: dict[str, NDArray[Any]]
    coarse: str
    speech: dict[str, Spans]
    turns: dict[str, Spans]
    interruptions: FloatArray
    heard: dict[int, Spans] = field(default_factory=dict)


class _Stretches(NamedTuple):
    """Stretches of talk in order of their start, each with the index of its person."""

    person: IntArray
    start: FloatArray
    end: FloatArray

    @property
    def length(self) -> FloatArray:
        # Rounded, so that an utterance from 1.2 to 2.2 lasts one second and no more.
        return (self.end - self.start).round(9)

    def where(self, mask: BoolArray | IntArray) -> "_Stretches":
        return _Stretches(self.person[mask], self.start[mask], self.end[mask])


class _Transitions(NamedTuple):
    """Each change of speaker: the utterance that `answers`, whom it `follows`, and the `gap`."""

    answers: _Stretches
    follows: IntArray
    gap: FloatArray


class _Talk(NamedTuple):
    """A meeting's talk, sorted into kinds.

    `follows` is the speaker of the turn before each of `turns`, and `host` the one in whose turn
    each `short` utterance starts. Both are `_NOBODY` where there is none. `won` and `lost` are the
    interruptions that took the floor and the others.
    """

    turns: _Stretches
    follows: IntArray
    transitions: _Transitions
    pauses: _Stretches
    short: _Stretches
    host: IntArray
    won: _Stretches
    lost: _Stretches


class _Scopes(NamedTuple):
    """The `spans` that the measures of all scopes rest on, each with its `scope`.

    `minutes` is each scope's sum of those, and NaN where it has none.
    """

    spans: NDArray[np.float64]
    scope: IntArray
    minutes: FloatArray

    @classmethod
    def of(cls, heard: dict[int, Spans], seconds: FloatArray) -> "_Scopes":
        scope = np.array(list(heard), int).repeat([len(spans) for spans in heard.values()])
        return cls(np.vstack([np.empty((0, 2)), *heard.values()]), scope, seconds / 60)

    def holding(self, stretches: _Stretches) -> "_Held":
        """Find the stretches that start in each scope."""
        order = stretches.start.argsort(kind="stable")
        span, place = ranges(*stretches.start[order].searchsorted(self.spans).T)
        return _Held(self, self.scope[span], order[place])


class _Held(NamedTuple):
    """Pairs of a `scope` and the `row` of a stretch that starts in it.

    The methods sum up by scope and, if given, by one or two people of each stretch. They return
    shape (scope,), (scope, `size`) or (scope, `size`, `size`).
    """

    scopes: _Scopes
    scope: IntArray
    row: IntArray

    def where(self, mask: BoolArray) -> "_Held":
        kept = mask[self.row]
        return _Held(self.scopes, self.scope[kept], self.row[kept])

    def counts(self, *people: IntArray, size: int = 0) -> IntArray:
        cells, shape = self._cells(people, size)
        return np.bincount(cells, minlength=prod(shape)).reshape(shape)

    def rate(self, *people: IntArray, size: int = 0) -> FloatArray:
        """Count the stretches a minute."""
        return np.asarray((self.counts(*people, size=size).T / self.scopes.minutes).T)

    def median(self, values: FloatArray, *people: IntArray, size: int = 0) -> FloatArray:
        """Find the median of the stretches' known `values`."""
        known = self.where(np.isfinite(values))
        cells, shape = known._cells(people, size)
        values = values[known.row]
        ordered = np.append(values[np.lexsort((values, cells))], np.nan)
        counts = np.bincount(cells, minlength=prod(shape))
        first = counts.cumsum() - counts
        middle = (ordered[first + (counts - 1) // 2] + ordered[first + counts // 2]) / 2
        return np.where(counts > 0, middle, np.nan).reshape(shape)

    def _cells(self, people: Sequence[IntArray], size: int) -> tuple[IntArray, tuple[int, ...]]:
        cells = self.scope
        for person in people:
            cells = cells * size + person[self.row]
        return cells, (len(self.scopes.minutes), *[size] * len(people))


def turn_taking(
    turns: Intervals, scopes: Spans, speech: Speech, min_coverage: float = 0.5
) -> TurnTaking:
    """Measure talk in each scope.

    A scope's team is everyone observed for `min_coverage` of it, and its measures rest on the time
    in which all of them were.

    Parameters
    ----------
    turns
        Who spoke when. Speech of unknown speakers counts against silence and no further, unless it
        is `unattributed` and so may be a member's: that lowers coverage by its share.
    scopes : array of shape (scope, 2)
        Start and end in seconds. They may overlap.
    speech
        The lengths that define a pause and a short utterance.
    """
    people = sorted(set(turns.observed) - {UNKNOWN})
    voices = [*people, UNKNOWN]
    observed = [turns.observed.get(voice, union([])) for voice in voices]
    spoken = [
        intersect(turns.spans(voice, bridge=speech.min_pause), spans)
        for voice, spans in zip(voices, observed, strict=True)
    ]
    breaks = np.unique(np.vstack(observed))
    talk = _classify_talk(spoken[:-1], breaks, speech.short_utterance)
    unattributed = turns.unattributed
    coarse = _coarse_timing(talk.transitions)
    talk = _drop_doubtful_timings(talk, unattributed, spoken[-1], coarse=bool(coarse))
    anyone = union_of(spoken)
    silences = _Stretches(np.zeros_like(anyone[1:, 0], int), anyone[:-1, 1], anyone[1:, 0])
    silences = silences.where(
        np.searchsorted(breaks, silences.start) == np.searchsorted(breaks, silences.end, "right")
    )

    # Between neighbouring edges, no one starts or stops speaking or being observed.
    edges = np.unique(
        np.clip(np.vstack([scopes, unattributed, *observed, *spoken]), -1.0, scopes.max(initial=0))
    )
    speaking = np.column_stack([contains(spans, edges[:-1]) for spans in spoken])
    is_observed = np.column_stack([contains(spans, edges[:-1]) for spans in observed])
    is_unattributed = contains(unattributed, edges[:-1])

    count, size = len(scopes), len(people)
    result = TurnTaking(
        people,
        np.zeros((count, size)),
        np.zeros(count),
        1 - unknown_share(spoken[:-1], unattributed, scopes),
        {name: np.full((count, size), np.nan) for name in turn_terms.PERSON},
        {name: np.full((count, size, size), np.nan) for name in turn_terms.PAIR},
        {name: np.full(count, np.nan) for name in turn_terms.TEAM},
        _transition_columns(talk, people),
        coarse,
        dict(zip(voices, spoken, strict=True)),
        {
            p: np.column_stack(talk.turns.where(talk.turns.person == i)[1:])
            for i, p in enumerate(people)
        },
        np.sort(np.r_[talk.won.start, talk.lost.start]),
    )
    heard_seconds, silence_known = np.full(count, np.nan), np.zeros(count, bool)
    compared = np.zeros((count, size), bool)  # the members, where there are two or more
    for row, (first, last) in enumerate(np.searchsorted(edges, scopes)):
        pieces = np.column_stack([edges[first:last], edges[first + 1 : last + 1]])
        seconds = pieces[:, 1] - pieces[:, 0]
        coverage = np.round(seconds @ is_observed[first:last] / seconds.sum(), 9)
        covered = (coverage >= min_coverage) & (coverage > 0)
        members = covered[:-1]
        common = is_observed[first:last, covered].all(axis=1)
        shared = (
            round(seconds[common].sum() / seconds.sum(), 9) if covered.any() else coverage.max()
        )
        result.team_coverage[row] = shared
        attributed_coverage = shared * result.attributed[row]
        result.coverage[row] = np.where(members, attributed_coverage, coverage[:-1])
        if shared < min_coverage or shared == 0:
            continue
        seconds, talking = seconds[common], speaking[first:last][common]
        result.heard[row], heard_seconds[row] = union(pieces[common]), seconds.sum()
        # Some people's microphones say nothing of whether the others are silent.
        silence_known[row] = covered[-1] or (members.sum() > 1 and members.all())
        if silence_known[row]:
            result.team["silence"][row] = seconds @ ~talking.any(axis=1) / seconds.sum()
        if attributed_coverage < min_coverage:
            continue
        spoken_seconds = (seconds @ talking[:, :-1])[members]
        result.person["speaking_time"][row, members] = spoken_seconds / seconds.sum()
        if members.sum() > 1:
            compared[row] = members
            voiced = talking[:, :-1].sum(axis=1) + is_unattributed[first:last][common]
            shares = ratio(spoken_seconds, spoken_seconds.sum())
            result.person["speaking_share"][row, members] = shares
            result.team["overlap"][row] = ratio(seconds @ (voiced > 1), seconds @ (voiced > 0))
            result.team["evenness"][row] = _evenness(shares)

    heard = _Scopes.of(result.heard, heard_seconds)
    lengths = heard.holding(silences).median(silences.length)
    result.team["silence_length"] = np.where(silence_known, lengths, np.nan)
    person, pair, team = _counted_measures(talk, heard, compared)
    both = compared[:, :, None] & compared[:, None] & ~np.eye(size, dtype=bool)
    for measures, counted, known in (
        (result.person, person, compared),
        (result.pair, pair, both),
        (result.team, team, compared.any(axis=1)),
    ):
        measures.update({name: np.where(known, v, np.nan) for name, v in counted.items()})
    return result


def unknown_share(known: Sequence[Spans], unknown: Spans, scopes: Spans) -> FloatArray:
    """Measure the share of each scope's speaking time that has no known speaker.

    `known` holds each person's speech. As in speaking shares, a second in which two speak counts
    twice. A scope with no speech gives 0.
    """
    seconds = [np.diff(elapsed(spans, scopes))[:, 0] for spans in (unknown, *known)]
    return np.nan_to_num(ratio(seconds[0], np.sum(seconds, axis=0))).round(9)


def _classify_talk(speech: Sequence[Spans], breaks: FloatArray, longest_short: float) -> _Talk:
    """Sort each person's utterances into turns, short utterances and interruptions.

    Nothing is joined across `breaks`, the ascending times at which observation starts or stops.
    """
    spans = np.vstack([np.empty((0, 2)), *speech])
    person = np.repeat(np.arange(len(speech)), [len(utterances) for utterances in speech])
    every = _Stretches(person, spans[:, 0], spans[:, 1])
    every = every.where(np.lexsort((-every.end, every.start)))
    short = every.where(every.length <= longest_short)
    long = every.where(every.length > longest_short)

    # How far the utterances begun before each one reach.
    reach = np.r_[-np.inf, np.maximum.accumulate(long.end)]
    earlier = reach[np.searchsorted(long.start, long.start)]
    cuts_in = np.round(earlier - long.start, 9) >= _INTERRUPTION_OVERLAP
    floor = _holding_the_floor(long)

    unbroken = np.diff(np.searchsorted(breaks, floor.start, side="right"), prepend=-1) == 0
    goes_on = unbroken & (np.diff(floor.person, prepend=_NOBODY) == 0)
    cores = _Stretches(
        floor.person[~goes_on], floor.start[~goes_on], floor.end[np.roll(~goes_on, -1)]
    )
    turns = _with_short_edges(cores, short, breaks)
    follows = np.where(unbroken[~goes_on], np.roll(turns.person, 1), _NOBODY)

    # A short utterance in one's own turn is only part of that turn.
    holder = np.searchsorted(turns.start, short.start, side="right") - 1
    inside = short.start < np.r_[turns.end, -np.inf][holder]
    host = np.where(inside, np.r_[turns.person, _NOBODY][holder], _NOBODY)
    return _Talk(
        turns=turns,
        follows=follows,
        transitions=_transitions(every, breaks),
        pauses=_pauses(every, turns),
        short=short.where(host != short.person),
        host=host[host != short.person],
        won=long.where(cuts_in & (long.end > earlier)),
        lost=long.where(cuts_in & (long.end <= earlier)),
    )


def _holding_the_floor(utterances: _Stretches) -> _Stretches:
    """Drop the utterances that lie wholly inside another."""
    start, end = utterances.start, utterances.end
    reach = np.r_[-np.inf, np.maximum.accumulate(end)][:-1]
    # Of two identical utterances neither holds the floor, or the order of people would decide.
    twin = (np.diff(start, append=np.nan) == 0) & (np.diff(end, append=np.nan) == 0)
    return utterances.where((end > reach) & ~twin)


def _transitions(utterances: _Stretches, breaks: FloatArray) -> _Transitions:
    """Find the floor transfer offsets: each gap or overlap from one speaker to the next."""
    floor = _holding_the_floor(utterances)
    unbroken = np.diff(np.searchsorted(breaks, floor.start, side="right")) == 0
    before = np.flatnonzero(unbroken & (np.diff(floor.person) != 0))
    answers = floor.where(before + 1)
    return _Transitions(answers, floor.person[before], (answers.start - floor.end[before]).round(9))


def _coarse_timing(transitions: _Transitions) -> str:
    """Say why the timing cannot resolve response times, or return "" if it can."""
    if len(transitions.gap) < _MIN_TRANSITIONS:
        return ""
    if np.mean(np.abs(transitions.gap) < _GRID_TOLERANCE) > _MOSTLY:
        return "most turns start exactly where the last one ends, as subtitles do"
    # Differences, since a clock's offset moves the grid.
    steps = np.array([np.diff(transitions.answers.start), transitions.gap[1:]])
    on_grid = np.mean(np.abs(steps - steps.round()) < _GRID_TOLERANCE) > _MOSTLY
    if on_grid and transitions.gap.min() < 1 - _GRID_TOLERANCE:  # else all are long enough to tell
        return "the turns are timed to whole seconds"
    return ""


def _transition_columns(talk: _Talk, people: Sequence[str]) -> dict[str, NDArray[Any]]:
    """List the changes of speaker, each with the kind of utterance that answers."""
    answers, follows, gap = talk.transitions
    kinds: dict[tuple[int, float], str] = {}
    for name, kind in (("short", talk.short), ("turn", talk.turns), ("interruption", talk.won)):
        kinds |= dict.fromkeys(zip(kind.person.tolist(), kind.start.tolist(), strict=True), name)
    keys = zip(answers.person.tolist(), answers.start.tolist(), strict=True)
    names = np.array(people, object)
    return {
        "time": answers.start,
        "from_person": names[follows],
        "to_person": names[answers.person],
        "gap": gap,
        "kind": np.array([kinds.get(key, "continuation") for key in keys], object),
    }


def _with_short_edges(turns: _Stretches, short: _Stretches, breaks: FloatArray) -> _Stretches:
    """Extend each turn over its speaker's short utterances that open or close it.

    An opening one outlasts the turn before, or it would be a backchannel. A closing one starts
    before the next turn does. Neither is joined across a lapse or a break.
    """
    following = np.searchsorted(turns.start, short.start, side="right")
    person, start, end = turns.person.tolist(), turns.start.tolist(), turns.end.tolist()
    edges = breaks.tolist()

    def joins(silence_start: float, silence_end: float) -> bool:
        unbroken = bisect_left(edges, silence_start) == bisect_right(edges, silence_end)
        return unbroken and 0 < round(silence_end - silence_start, 9) < LAPSE

    utterances = list(zip(*(column.tolist() for column in (following, *short)), strict=True))
    for turn, speaker, onset, offset in reversed(utterances):
        if turn < len(person) and speaker == person[turn]:
            outlasts = turn == 0 or offset > end[turn - 1]
            if outlasts and joins(offset, start[turn]):
                start[turn] = onset
    for turn, speaker, onset, offset in utterances:
        if turn > 0 and speaker == person[turn - 1]:
            precedes = turn == len(person) or onset < start[turn]
            if precedes and joins(end[turn - 1], onset):
                end[turn - 1] = offset
    return _Stretches(turns.person, np.array(start), np.array(end))


def _pauses(utterances: _Stretches, turns: _Stretches) -> _Stretches:
    """Find the silences between a speaker's consecutive utterances within one of their turns."""
    ordered = utterances.where(np.argsort(utterances.person, kind="stable"))
    between = _Stretches(ordered.person[1:], ordered.end[:-1], ordered.start[1:])
    between = between.where(np.diff(ordered.person) == 0)
    turn = np.searchsorted(turns.start, between.start) - 1
    same_speaker = between.person == np.r_[turns.person, _NOBODY][turn]
    pauses = between.where(same_speaker & (between.end < np.r_[turns.end, -np.inf][turn]))
    return pauses.where(np.argsort(pauses.start, kind="stable"))


def _drop_doubtful_timings(
    talk: _Talk, unattributed: Spans, unknown: Spans, *, coarse: bool
) -> _Talk:
    """Drop the pauses and gaps in which someone else may have spoken, and gaps that are `coarse`.

    `unknown` speech includes a guest's, which ends a gap but is no one's turn to end a pause.
    """

    def silent(speech: Spans, start: FloatArray, end: FloatArray) -> BoolArray:
        over = np.searchsorted(speech[:, 1], start.round(9), "right")
        return np.asarray((end <= start) | (over >= np.searchsorted(speech[:, 0], end)))

    answers, _, gap = talk.transitions
    timed = silent(unknown, answers.start - gap, answers.start) & (not coarse)
    return talk._replace(
        transitions=talk.transitions._replace(gap=np.where(timed, gap, np.nan)),
        pauses=talk.pauses.where(silent(unattributed, talk.pauses.start, talk.pauses.end)),
    )


def _counted_measures(
    talk: _Talk, scopes: _Scopes, members: BoolArray
) -> tuple[dict[str, FloatArray], ...]:
    """Count and time the kinds of talk in all scopes at once: by person, by pair and in all."""
    answers, answered, gap = talk.transitions
    turns, pauses, short, won, lost, replies = map(
        scopes.holding, (talk.turns, talk.pauses, talk.short, talk.won, talk.lost, answers)
    )
    size, speaker, before = members.shape[1], talk.turns.person, np.roll(talk.follows, 1)
    changes, responses = turns.where(talk.follows != _NOBODY), short.where(talk.host != _NOBODY)
    person = {
        "turns": turns.rate(speaker, size=size),
        "turn_length": turns.median(talk.turns.length, speaker, size=size),
        "pause_length": pauses.median(talk.pauses.length, talk.pauses.person, size=size),
        "change_gap": replies.median(gap, answers.person, size=size),
        "short_utterances": responses.rate(talk.short.person, size=size),
        "short_replies": short.where(talk.host == _NOBODY).rate(talk.short.person, size=size),
        "interruptions_won": won.rate(talk.won.person, size=size),
        "interruptions_lost": lost.rate(talk.lost.person, size=size),
    }
    floor_seconds, longest = _floor_time(talk.turns, scopes, size)
    handovers = changes.counts(talk.follows, speaker, size=size)
    backchannels = responses.counts(talk.host, talk.short.person, size=size)
    pair = {
        "change_gap": replies.median(gap, answered, answers.person, size=size),
        "follows": ratio(handovers, changes.counts()[:, None, None]),
        "responds": ratio(backchannels, floor_seconds[:, :, None] / 60),
    }
    chances = changes.where(before != _NOBODY)
    returns = ratio(chances.where(speaker == before).counts(), chances.counts())
    team = {
        "speaker_changes": changes.rate(),
        "change_gap": replies.median(gap),
        "back_and_forth": np.where(members.sum(axis=1) > 2, returns, np.nan),
        "turn_length": turns.median(talk.turns.length),
        "longest_turn": np.where(longest > 0, longest, np.nan),
        "short_utterances": responses.rate(),
        "interruptions": (won.counts() + lost.counts()) / scopes.minutes,
    }
    return person, pair, team


def _floor_time(turns: _Stretches, scopes: _Scopes, size: int) -> tuple[FloatArray, FloatArray]:
    """Count the seconds in each scope of each person's turns, and of the longest turn."""
    spans = np.column_stack([turns.start, turns.end]).astype(float)
    count = len(scopes.minutes)
    by_person, longest = np.zeros((count, size)), np.zeros(count)
    for scope in range(count):
        seconds = overlaps(spans, scopes.spans[scopes.scope == scope]).sum(axis=1)
        by_person[scope] = np.bincount(turns.person, seconds, size)
        longest[scope] = seconds.max(initial=0.0)
    return by_person, longest


def _evenness(shares: FloatArray) -> float:
    """Compute the entropy of the speaking shares over its maximum: 1 where all speak equally."""
    logs = np.log(np.where(shares > 0, shares, 1.0))
    return float(abs(shares @ logs) / np.log(len(shares)))
