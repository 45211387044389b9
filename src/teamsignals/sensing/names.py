"""People's names in evidence: who is named, names that do not add up, and renaming."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import TypeAlias, TypeVar

import numpy as np

from teamsignals.core.errors import Note, did_you_mean, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNKNOWN, Intervals, Spans, union_of
from teamsignals.core.samples import Samples
from teamsignals.core.signal import Signal, people_of, with_people
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import natural_order
from teamsignals.sensing.placing import join_series

# From a label, such as P1 or Voice 2, to the person whom it has turned out to be. Several labels
# may be one person.
Links: TypeAlias = Mapping[str, str]

_Value = TypeVar("_Value")


def named_in(evidence: Evidence) -> list[str]:
    """List everyone of whom there is any data, in natural order."""
    people = {person for annotated in _annotated(evidence).values() for person in annotated}
    people.update(*map(people_of, evidence.signals.values()))
    people.update(*(samples.people for samples in evidence.samples.values()))
    return sorted(people, key=natural_order)


def having_met(meeting: Meeting, parts: Iterable[Evidence]) -> Meeting:
    """Tell the meeting of everyone in `parts`, and which of their names are labels."""
    for part in parts:
        meeting = meeting.having_met(named_in(part)).with_labels(part.labels)
    return meeting


def spans_by_person(intervals: Intervals | None) -> dict[str, Spans]:
    """Give the time that each observed person spends in intervals."""
    return {person: intervals.spans(person) for person in intervals.observed} if intervals else {}


def stray_names(meeting: Meeting, parts: Iterable[Evidence]) -> Iterator[str]:
    """Yield a sentence for each name that only one kind of source has, as a typo would be."""
    by_source: dict[str, set[str]] = defaultdict(set)
    rows = meeting.of_kind("video", "audio", "pose")
    rows = [row for row in rows if row.person not in meeting.labels]
    for part in parts:
        rows += [row for row in part.sources if row.kind in ("acceleration", "series")]
        if any(row.kind in ("turns", "events", "codes") for row in part.sources):
            by_source |= _annotated(part)
    for row in rows:
        if row.person:
            by_source[row.signal or row.kind].add(row.person)
    detected = {row.person for row in rows if row.known_as and (row.box or row.voice)}
    listed = {member.person for member in meeting.members}
    members = {member.person for member in meeting.members if member.include}
    for source, people in by_source.items():
        elsewhere = {p for other, named in by_source.items() if other != source for p in named}
        # members.csv may list only those of whom there is something to say, such as a guest.
        if not (elsewhere or members - people):
            continue
        others = listed | elsewhere
        unmatched = (members | elsewhere) - people
        # Someone on camera may keep silent, and is no typo while everyone else has a seat too.
        if source == "video" and not unmatched:
            continue
        for person in sorted(people - others, key=natural_order):
            # The name of a seat or a voice that a run found was given to someone who was there.
            if person in detected and not did_you_mean(person, unmatched):
                continue
            yield (
                f"{meeting.name}: {person} is named in the {source} only; the other files "
                f"name {listing(sorted(others, key=natural_order))}.{did_you_mean(person, others)} "
                f"List {person} in members.csv, as an alias or as a person of their own."
            )
    everyone = listed.union(*by_source.values())
    excluded = {row.person for row in meeting.exclusions if row.person}
    for person in sorted(excluded - everyone, key=natural_order):
        if not meeting.may_label(person):
            yield (
                f"{meeting.name}: exclude.csv names {person}, who is in no recording."
                f"{did_you_mean(person, everyone)} Correct the name, or nothing is left out."
            )


def rename_video(video: Evidence, links: Links) -> Evidence:
    """Put each linked seat's data under its person's name.

    Where two labels of one person both have a value, the first listed wins.
    """
    first = itemgetter(0)
    views = [
        replace(
            view,
            seats=rename_keys(view.seats, links, first),
            skeletons=rename_keys(view.skeletons, links, first),
        )
        for view in video.views
    ]
    return replace(
        video,
        sources=rename_rows(video.sources, links),
        labels=[label for label in video.labels if label not in links],
        signals={name: _rename_signal(data, links) for name, data in video.signals.items()},
        samples={name: _rename_samples(data, links) for name, data in video.samples.items()},
        events={name: _rename_events(data, links) for name, data in video.events.items()},
        pose=None if video.pose is None else _rename_signal(video.pose, links),
        views=views,
        notes=rename_notes(video.notes, links, video.sources),
    )


def rename_keys(
    by_person: Mapping[str, _Value], links: Links, merge: Callable[[list[_Value]], _Value]
) -> dict[str, _Value]:
    """Rename the people of a mapping, and `merge` the values of those who become one."""
    grouped = defaultdict(list)
    for person, value in by_person.items():
        grouped[links.get(person, person)].append(value)
    return {name: merge(group) if len(group) > 1 else group[0] for name, group in grouped.items()}


def rename_rows(rows: Iterable[Source], links: Links) -> list[Source]:
    """Rename the people of some rows of recordings.csv."""
    return [
        replace(
            row,
            person=links.get(row.person, row.person),
            known_as=tuple(links.get(name, name) for name in row.known_as),
        )
        for row in rows
    ]


def rename_notes(notes: Iterable[Note], links: Links, rows: Iterable[Source]) -> list[Note]:
    """Rename the labels in notes, but not within the file names of `rows`, such as P1.mp4."""
    longest_first = sorted({*links, *(row.path.name for row in rows)}, key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")

    def rename(text: str) -> str:
        return pattern.sub(lambda match: links.get(match[0], match[0]), text)

    return [Note(rename(note.subject), rename(note.text), note.urgent) for note in notes]


def _annotated(evidence: Evidence) -> dict[str, set[str]]:
    return {name: set(data.observed) - {UNKNOWN} for name, data in evidence.intervals.items()}


def _rename_signal(signal: Signal, links: Links) -> Signal:
    numbered = {person: [column] for column, person in enumerate(people_of(signal))}
    columns = rename_keys(numbered, links, lambda group: [column for (column,) in group])
    if len(columns) < len(numbered):  # only then a copy, as skeletons are large
        return with_people(signal, columns)
    return signal.assign_coords(person=np.array(list(columns), dtype=object))


def _rename_samples(samples: Samples, links: Links) -> Samples:
    return replace(
        samples,
        people=rename_keys(samples.people, links, join_series),
        observed=rename_keys(samples.observed, links, union_of),
    )


def _rename_events(events: Intervals, links: Links) -> Intervals:
    spans = rename_keys(spans_by_person(events), links, union_of)
    return Intervals.from_spans(spans, rename_keys(events.observed, links, union_of))
