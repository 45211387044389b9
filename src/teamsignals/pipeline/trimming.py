"""Take time and people out of evidence, before anything is computed from it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from teamsignals.core import scratch
from teamsignals.core.evidence import Data, Evidence
from teamsignals.core.intervals import (
    UNKNOWN,
    Intervals,
    Spans,
    contains,
    covered,
    intersect,
    union,
    union_of,
)
from teamsignals.core.samples import Samples, Series
from teamsignals.core.signal import FloatArray, Signal, people_of, with_people
from teamsignals.core.signal_types import TURNS, WORDS
from teamsignals.core.study import Kind, Meeting
from teamsignals.sensing.annotations import AnnotationFile, place_annotations
from teamsignals.sensing.job import KeptTime
from teamsignals.sensing.names import named_in
from teamsignals.sensing.placing import recorded_span

# The meeting time that counts, given the kinds of exclusion that apply and a person. None for a
# guest.
Kept: TypeAlias = Callable[[tuple[Kind, ...], str], Spans | None]
_KeptOfPerson: TypeAlias = Callable[[str], Spans | None]

_ALL_TIME = union([-np.inf, np.inf])


def recorded_time(
    media: Iterable[tuple[float, float]], annotations: Evidence, devices: Sequence[Evidence]
) -> tuple[float, float]:
    """Apply `recorded_span` to evidence. A series of motion energy counts as the video it is of."""
    filmed = [part for part in devices if any(each.primary for each in part.types)]
    is_talk = annotations.turns or annotations.captions or annotations.codes
    return recorded_span(
        media=[*media, *((part.start, part.end) for part in filmed)],
        talk=[(annotations.start, annotations.end)] if is_talk else [],
        other=[(part.start, part.end) for part in (annotations, *devices)],
    )


def trim(evidence: Evidence, kept: Kept) -> Evidence:
    """Keep only the time and people that count. A guest's speech becomes no one's.

    Skeletons are large, so signals are not copied: their other time becomes NaN in `evidence` too.
    """
    spoken = partial(kept, TURNS.source_kinds)
    evidence = replace(evidence, turns=evidence.turns and _guests_unknown(evidence.turns, spoken))
    codes = {
        by: _trim_intervals(data, partial(kept, ("codes",))) for by, data in evidence.codes.items()
    }
    said = partial(kept, WORDS.source_kinds)
    transcripts = [_trim_intervals(words, said) for words in evidence.transcripts]
    trimmed = replace(
        evidence,
        types=[],
        signals={},
        samples={},
        events={},
        turns=None,
        captions=evidence.captions and _trim_intervals(evidence.captions, spoken),
        transcripts=[words for words in transcripts if words],
        codes={coder: data for coder, data in codes.items() if data},
    )
    if evidence.pose is not None:
        trimmed.pose = _trim_signal(evidence.pose, partial(kept, ("pose",)))
    for signal_type, data in evidence.described():
        if (left := _trim_data(data, partial(kept, signal_type.source_kinds))) is not None:
            trimmed.add(signal_type, left)
    return trimmed


def without_passers_by(
    meeting: Meeting,
    files: Sequence[AnnotationFile],
    annotations: Evidence,
    devices: Sequence[Evidence],
) -> tuple[Evidence, list[Evidence]]:
    """Take out those who have annotations or device data only in time that is left out.

    Anyone whom the study's tables name stays, and so does anyone with an empty tier. `files` are
    what the `annotations` were placed from.
    """
    kept = KeptTime.of(meeting)
    absent = {person for part in (annotations, *devices) for person in named_in(part)}
    absent -= {member.person for member in meeting.members}
    absent -= {meeting.person(row.person) for row in meeting.sources}
    for parts in ([annotations], devices) if absent else ():
        # Time is gone for a sensor if it is left out of every kind of row that the sensor has.
        spans = union_of(kept.spans(row.kind) for part in parts for row in part.sources)
        for part in parts:
            absent -= _people_in(part, spans)
    if not absent:
        return annotations, list(devices)
    if passers_by := absent & {person for file in files for person in file.annotated_people}:
        annotations = place_annotations(meeting, files, ignoring=passers_by)
        annotations = _without_people(annotations, passers_by)
    passers_by = absent & {person for part in devices for person in _people_in(part, _ALL_TIME)}
    return annotations, [_without_people(part, passers_by) for part in devices]


def _guests_unknown(turns: Intervals, kept: _KeptOfPerson) -> Intervals:
    """Give the guests' speech to no one: it is not the team's, nor is it silence."""
    guests = [person for person in turns.observed if kept(person) is None]
    if not guests:
        return turns
    observed = dict(turns.observed)
    nameless = [observed.pop(person, union([])) for person in (UNKNOWN, *guests)]
    person = turns.table["person"]
    return Intervals(
        turns.table.assign(person=person.mask(person.isin(guests), UNKNOWN)),
        observed | {UNKNOWN: union_of(nameless)},
    )


def _trim_data(data: Data, kept: _KeptOfPerson) -> Data | None:
    """Trim data of any form. The result is None if no one is left."""
    if isinstance(data, Intervals):
        return _trim_intervals(data, kept)
    if isinstance(data, Samples):
        return _trim_samples(data, kept)
    return _trim_signal(data, kept)


def _trim_signal(signal: Signal, kept: _KeptOfPerson) -> Signal | None:
    members = {}
    for column, person in scratch.paged(enumerate(people_of(signal))):
        if (spans := kept(person)) is not None:
            signal.values[~covered(spans, signal.attrs["rate"], len(signal)), column] = np.nan
            members[person] = [column]
    if not members:
        return None
    return signal if len(members) == signal.sizes["person"] else with_people(signal, members)


def _trim_samples(samples: Samples, kept: _KeptOfPerson) -> Samples | None:
    people, observed = {}, {}
    for person, series in samples.people.items():
        if (spans := kept(person)) is not None:
            inside = contains(spans, series.time)
            time, values = series
            people[person] = series if inside.all() else Series(time[inside], values[inside])
    for person, sampled in samples.observed.items():
        if (spans := kept(person)) is not None:
            observed[person] = intersect(sampled, spans)
    return replace(samples, people=people, observed=observed) if people else None


def _trim_intervals(intervals: Intervals, kept: _KeptOfPerson) -> Intervals | None:
    """Clip intervals to the time kept. One that spans a break is cut in two."""
    rows, start, end, observed = _clipped(intervals, kept)
    if not observed:
        return None
    order = start.argsort(kind="stable")
    table = intervals.table
    if not np.array_equal(rows[order], np.arange(len(table))):
        table = table.take(rows[order]).reset_index(drop=True)
    elif np.array_equal(np.column_stack([start, end])[order], intervals.times):
        return Intervals(table.reset_index(drop=True), observed)
    return Intervals(table.assign(start=start[order], end=end[order]), observed)


def _clipped(
    intervals: Intervals, kept: _KeptOfPerson
) -> tuple[NDArray[np.intp], FloatArray, FloatArray, dict[str, Spans]]:
    """List the row, start and end of each piece in the time kept, and when people were observed."""
    people, (start, end), observed = intervals.people, intervals.times.T, {}
    rows, starts, ends = [np.empty(0, np.intp)], [np.empty(0)], [np.empty(0)]
    for person in intervals.observed:
        if (spans := kept(person)) is None:
            continue
        observed[person] = intersect(intervals.observed[person], spans)
        theirs = np.flatnonzero(people == person)
        for first, last in observed[person]:
            reaches = (end[theirs] > first) | (start[theirs] >= first)  # the latter for a point
            inside = theirs[(start[theirs] < last) & reaches]
            rows.append(inside)
            starts.append(np.maximum(start[inside], first))
            ends.append(np.minimum(end[inside], last))
    return np.concatenate(rows), np.concatenate(starts), np.concatenate(ends), observed


def _people_in(evidence: Evidence, spans: Spans) -> set[str]:
    """Find those who have an interval or a value of a signal in `spans`."""
    people: set[str] = set()
    for intervals in evidence.intervals.values():
        people.update(intervals.people[_clipped(intervals, lambda _: spans)[0]])
    for signal in evidence.signals.values():
        known = np.isfinite(signal.values).reshape(*signal.shape[:2], -1).any(axis=2)
        present = known[covered(spans, signal.attrs["rate"], len(signal))].any(axis=0)
        people.update(compress(people_of(signal), present))
    return people - {UNKNOWN}


def _without_people(evidence: Evidence, people: Collection[str]) -> Evidence:
    """Remove `people` from signals, intervals and rows, as if they had never been in them."""

    def kept(person: str) -> Spans | None:
        return None if person in people else _ALL_TIME

    # Their turns go first, or `trim` would keep them as a guest's.
    turns = evidence.turns and _trim_intervals(evidence.turns, kept)
    rows = [row for row in evidence.sources if row.person not in people]
    return trim(replace(evidence, sources=rows, turns=turns), lambda kinds, person: kept(person))
