"""A meeting's annotated turns, events and codes: read once, then placed on its clock."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNKNOWN, Intervals, Spans, interval_table, union, union_of
from teamsignals.core.settings import Settings, Speech
from teamsignals.core.signal_types import ACCELERATION, MOTION, TURNS, user_events
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import clock_time, name_key, natural_order
from teamsignals.formats.annotations.reader import NO_SPEAKERS, Annotations, read_annotations
from teamsignals.sensing.job import Job
from teamsignals.sensing.placing import row_spans
from teamsignals.sensing.transcripts import place_words

# By convention. Coding may well go on a little after the recordings stop.
_MAX_OVERRUN = 2.0  # times the recordings' length
_UNIT_ADVICE = "Check that its times are seconds, or minutes and seconds as in 1:15."
_DEFAULTS = Settings()
_SERIES_NAMES = (MOTION.name, ACCELERATION.name)  # events so named get a suffix


class AnnotationFile(NamedTuple):
    """A row of recordings.csv, and what its file holds for it, in the file's time."""

    source: Source
    content: Annotations

    @property
    def annotated_people(self) -> set[str]:
        """Those who have an interval, and not just an empty tier."""
        return {person for person, *_ in self.content.rows}


def gather(meeting: Meeting, job: Job) -> Evidence:
    """Read and place the annotations in one step. That is too quick to need the cache."""
    return place_annotations(meeting, read_files(meeting))


def read_files(meeting: Meeting, settings: Settings = _DEFAULTS) -> list[AnnotationFile]:
    """Read the rows of the kinds turns, events and codes, or raise the problems of all at once."""
    sources = meeting.of_kind("turns", "events", "codes")
    named = [*(member.person for member in meeting.members), *(s.person for s in meeting.sources)]
    known = dict.fromkeys(meeting.person(name) for name in named if name)
    contents: dict[int, Annotations] = {}
    problems: list[str] = []
    # Turns that name their speakers come first: they tell who is there, which helps with the rest.
    for i, source in sorted(enumerate(sources), key=lambda s: (s[1].person, s[1].kind != "turns")):
        try:
            contents[i] = read_annotations(source, meeting, known, words=settings.words.use)
            if contents[i].by_word:
                contents[i] = _as_utterances(contents[i], settings.speech)
            known |= dict.fromkeys(filter(None, contents[i].people))
        except InputError as error:
            problems += error.problems
    named_turns = any(sources[i].kind == "turns" and c.people for i, c in contents.items())
    if not (problems or named_turns or meeting.of_kind("audio", "video")):
        problems += (
            sources[i].problem(f"{sources[i].path.name} {NO_SPEAKERS}")
            for i, content in contents.items()
            if content.nameless
        )
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return [AnnotationFile(source, contents[i]) for i, source in enumerate(sources)]


def place_annotations(
    meeting: Meeting, files: Sequence[AnnotationFile], *, ignoring: Collection[str] = ()
) -> Evidence:
    """Put the files' intervals on the meeting's clock.

    A row applies to its `person`, or else for the people whom its file names. Anyone else is
    unknown, not silent or still. No note is made about the people in `ignoring`.
    """
    rows = [replace(row, known_as=tuple(filter(None, content.people))) for row, content in files]
    notes = dict.fromkeys(note for _, content in files for note in content.notes)
    ignored = tuple(f"{person} " for person in ignoring)
    evidence = Evidence(sources=rows, notes=[n for n in notes if not n.text.startswith(ignored)])

    evidence.transcripts = place_words(files)

    everyone = {member.person for member in meeting.members if member.include}
    everyone |= {person for _, content in files for person in content.people}
    everyone -= {UNKNOWN, *meeting.guests, *ignoring}
    starts, ends = [], []
    for (kind, name), group in _grouped(files).items():
        intervals, cut_notes = _place(group)
        evidence.notes += cut_notes
        if kind == "turns":
            evidence.add(TURNS, intervals)
        elif kind == "events":
            evidence.add(user_events(name), intervals)
        elif kind == "captions":
            evidence.captions = intervals
        else:
            evidence.codes[name] = intervals
        starts += [float(spans[0, 0]) for spans in intervals.observed.values() if len(spans)]
        ends.append(float(intervals.table["end"].to_numpy().max(initial=0.0)))
        absent = sorted(everyone - intervals.observed.keys(), key=natural_order)
        if absent and kind != "codes" and UNKNOWN not in intervals.observed:
            text = (
                f"Nothing names {listing(absent)}, so theirs count as unknown. If they were "
                "observed and had none, give each a row with their name in person."
            )
            evidence.notes.append(Note((name or kind).capitalize(), text))
    evidence.start = min(starts, default=0.0)
    evidence.end = max([evidence.start, *ends])
    return evidence


def overruns(meeting: Meeting, annotated: Evidence, end: float) -> Iterator[Note]:
    """Note exclusions and annotations past the recordings' `end`, as a wrong unit gives."""
    if end <= 0:
        return
    recorded = f"but the recordings end at {clock_time(end)}"
    for row in meeting.exclusions:
        if row.start >= end:
            text = f"exclude.csv leaves out time from {clock_time(row.start)}, {recorded}."
            yield Note("Excluded", f"{text} {_UNIT_ADVICE}", urgent=True)
    for name, intervals in annotated.intervals.items():
        starts = sorted(intervals.table["start"])
        if starts and starts[-1] > _MAX_OVERRUN * end:
            text = (
                f"The file runs to {clock_time(starts[-1])}, {recorded}, so "
                f"{sum(start >= end for start in starts):,} of its {len(starts):,} rows do not "
                "count. If its times are milliseconds, write unit=ms in select."
            )
            yield Note(name.capitalize(), text, urgent=True)


def _as_utterances(content: Annotations, speech: Speech) -> Annotations:
    """Join each person's words across short pauses, but none that the built-in models count."""
    pause = min(speech.min_pause, Speech().min_pause)
    rows = [
        (person, start, end, "")
        for person in content.people
        for start, end in union(
            [r[1:3] for r in content.rows if r[0] == person], bridge=pause
        ).tolist()
    ]
    return replace(content, rows=rows)


def _grouped(files: Sequence[AnnotationFile]) -> dict[tuple[str, str], list[AnnotationFile]]:
    """Group the files by their kind, and by the name of their events or of their coder."""
    groups = defaultdict(list)
    spellings: dict[str, str] = {}
    for file in (file for file in files if not file.content.nameless):
        source, name = file.source, ""
        if source.kind == "codes":
            name = source.coder
        elif source.kind == "events":
            name = source.signal or "events"
            if name in _SERIES_NAMES:
                name += "_events"
        kind: str = "captions" if file.content.captions else source.kind
        groups[kind, spellings.setdefault(name_key(name), name)].append(file)
    return groups


def _place(group: Sequence[AnnotationFile]) -> tuple[Intervals, list[Note]]:
    """Join the intervals of some rows, each cut to the time for which its row holds."""
    observed: dict[str, Spans] = {}
    notes = []
    placed: set[tuple[float, float, str, str]] = set()
    for source, content in group:
        times = np.array([row[1:3] for row in content.rows]).reshape(-1, 2)
        spans = row_spans(source, float(times.min(initial=content.begins)), inf)
        for person in content.people:
            observed[person] = union_of([observed.get(person, spans), spans])
        first, last = spans[0] if len(spans) else (0.0, 0.0)
        times = np.clip(source.clock.to_meeting(times).round(9), first, last)
        inside = [
            (start, end, person, label)
            for (start, end), (person, _, _, label) in zip(
                times.tolist(), content.rows, strict=True
            )
            if end > start
        ]
        if content.rows and not inside:
            text = (
                "All of it lies outside the time for which its row holds; check offset, from, to."
            )
            notes.append(Note(source.path.name, text, urgent=True))
        elif outside := len(content.rows) - len(inside):
            text = f"Left out intervals outside the time for which its row holds: {outside:,}."
            notes.append(Note(source.path.name, text))
        placed.update(inside)
    rows = ((person, start, end, label) for start, end, person, label in sorted(placed))
    return Intervals(interval_table(rows), observed), notes
