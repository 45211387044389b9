"""List the annotation formats, and read and validate a row of kind turns, events or codes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.intervals import UNKNOWN
from teamsignals.core.limits import MAX_PEOPLE, MAX_SECONDS
from teamsignals.core.signal import BoolArray
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import clock_time, is_misspelling, name_key
from teamsignals.formats.annotations import exports, whisper
from teamsignals.formats.annotations.elan import read_elan
from teamsignals.formats.annotations.entries import UNTIMED, Entries, Timing
from teamsignals.formats.annotations.selection import select_entries
from teamsignals.formats.annotations.speakers import read_rttm, read_srt, read_vtt
from teamsignals.formats.annotations.tables import interval_kinds, read_interval_table
from teamsignals.formats.annotations.textgrid import read_textgrid
from teamsignals.formats.signature import Candidate, Format, always, format_of

NO_SPEAKERS = (
    "is a transcript that names no speakers. Give it together with its recording, whose turns then "
    "say who spoke, or fill in person if it is one person's."
)

_POINT_SECONDS = 0.2  # the length given to a point event: three frames of the video grid
_MOST_PROBLEMS = 5  # reported for one file
_OUTLIER_GAP = 3600.0  # s after all other rows from which an end is a slip; by convention
_OFFSET_TOLERANCE = 0.1  # s within which two offsets are the same; by convention
_SLIP_RATIO = 5  # a name is a likely slip if a similar one has this many times its rows

# When a transcript has a row for each word; by convention.
_MIN_WORD_ROWS = 20
_SINGLE_WORDS = 0.9  # share of the rows
_LONGEST_WORD = 0.8  # s; the typical row

_TURNS = always("turns")
_CODED = always("codes", "events", "turns")

AnnotationReader = Callable[[Source], Entries]


@dataclass(frozen=True)
class Annotations:
    """Rows of person, start, end and label in the file's time, and the `people` observed.

    Only codes keep their labels. `captions` tell who held the floor, not when they spoke.
    The file says nothing of the time before it `begins`. `spoken` has a transcript's rows with
    their text, if that was asked for. One that is `nameless` has no other rows, and no people.
    """

    rows: list[tuple[str, float, float, str]]
    people: list[str]
    captions: bool
    notes: list[Note]
    begins: float = 0.0
    by_word: bool = False
    nameless: bool = False
    spoken: list[tuple[str, float, float, str]] = field(default_factory=list)


def _suffix(suffix: str) -> Callable[[Candidate], bool]:
    return lambda file: file.suffix == suffix


FORMATS: tuple[Format[AnnotationReader], ...] = (
    Format("RTTM", _suffix(".rttm"), lambda source: read_rttm(source.path), _TURNS),
    Format("WebVTT", _suffix(".vtt"), lambda source: read_vtt(source.path), _TURNS),
    Format("SubRip", _suffix(".srt"), lambda source: read_srt(source.path), _TURNS),
    Format("Whisper JSON", whisper.is_json, whisper.read_json, _TURNS),
    Format("Whisper TSV", whisper.is_tsv, whisper.read_tsv, always("turns", "events", "codes")),
    Format(
        "TextGrid",
        _suffix(".textgrid"),
        lambda source: read_textgrid(source.path),
        always("turns", "codes", "events"),
    ),
    Format("ELAN", _suffix(".eaf"), lambda source: read_elan(source.path), _CODED),
    Format("BORIS", exports.is_boris, exports.read_boris, _CODED),
    Format("Observer", exports.is_observer, exports.read_observer, _CODED),
    Format("INTERACT", exports.is_interact, exports.read_interact, _CODED),
    Format("ELAN text export", exports.is_elan_text, exports.read_elan_text, _CODED),
    Format("ELAN text export", exports.is_elan_list, exports.read_elan_list, _CODED),
)
# Any other file is read as this. Its signature only tells `init` which tables to draft.
PLAIN_TABLE: Format[AnnotationReader] = Format(
    "table of intervals",
    lambda file: bool(interval_kinds(file)),
    read_interval_table,
    interval_kinds,
)


def read_annotations(
    source: Source, meeting: Meeting, known: Collection[str] = (), *, words: bool = False
) -> Annotations:
    """Read the turns, events or codes of one row of recordings.csv.

    Parameters
    ----------
    source
        The row. Its `select` and `person` choose the part of the file that is read.
    meeting
        Gives people's aliases, and the clocks of recordings that an ELAN file links to.
    known
        The people whom the meeting is already known to have.
    words
        Whether to keep what was said. Otherwise it goes no further than this function.

    Returns
    -------
    Annotations
        In seconds on the file's clock, under the meeting's names for people.
    """
    found = _read_entries(source)
    entries, people = select_entries(found, source, meeting, known)
    entries, people = _drop_untimed(entries, people, source)
    entries, begins = _apply_media_origin(entries, source, meeting)
    _check(entries, people, source)
    timing = _timing(entries, source, nameless=not any(found["person"]))
    captions = timing == "captions" or (timing == "sentences" and _has_other_turns(source, meeting))
    spoken = []
    if words and entries.text is not None:
        said = (entries["person"], entries.start, entries.end, entries.text)
        spoken = list(dict.fromkeys(zip(*(column.tolist() for column in said), strict=True)))
    if entries.is_nameless:
        return Annotations([], [], False, list(entries.notes), nameless=True, spoken=spoken)
    entries = replace(entries, notes=(*entries.notes, *_misspelt_names(entries, known)))

    def without(unusable: BoolArray, what: str, fix: str) -> Entries:
        if len(entries) and unusable.all():
            raise InputError(source.problem(f"{entries.name} holds only {what}; {fix}."))
        return entries.without(unusable, what)

    if source.kind == "codes":
        entries = without(entries["label"] == "", "intervals with no code", "select the codes")
    if source.kind == "events" or captions:
        fix = "fill in person" + (", or use a transcript with names" if captions else "")
        entries = without(entries["person"] == UNKNOWN, "intervals that name no one", fix)
        people = [person for person in people if person != UNKNOWN]
    points = entries.end == entries.start
    if timing == "words" and not points.all():  # a recogniser gives some words no length
        entries = entries.take(~points)
    elif source.kind != "events":
        entries = without(points, "points with no length", f"{source.kind} need a start and an end")
    elif points.any():
        entries = replace(entries, end=entries.end + points * _POINT_SECONDS)
        text = f"Events with no length count as {_POINT_SECONDS} s each: {points.sum():,}."
        entries = entries.noting(text)

    labels = entries["label"].tolist() if source.kind == "codes" else [""] * len(entries)
    columns = entries["person"].tolist(), entries.start.tolist(), entries.end.tolist(), labels
    rows = list(dict.fromkeys(zip(*columns, strict=True)))
    if (repeats := len(entries) - len(rows)) and timing != "words":
        entries = entries.noting(f"Duplicated rows count once: {repeats:,}.", urgent=True)
    return Annotations(
        rows,
        people,
        captions,
        list(entries.notes),
        begins,
        by_word=timing == "words",
        spoken=spoken,
    )


def _timing(entries: Entries, source: Source, *, nameless: bool) -> Timing:
    """Tell what the times are those of, where the rows show more than the format does."""
    if entries.text is not None and len(entries) >= _MIN_WORD_ROWS:
        single = np.mean([len(said.split()) < 2 for said in entries.text.tolist()])
        if single >= _SINGLE_WORDS and np.median(entries.end - entries.start) < _LONGEST_WORD:
            return "words"
    # Captions of one person's microphone are a recogniser's, and not a call's.
    is_personal = entries.timing == "captions" and nameless and source.person
    return "sentences" if is_personal else entries.timing


def _has_other_turns(source: Source, meeting: Meeting) -> bool:
    """Tell whether a recording or another kind of file may time this row's speech better."""
    return bool(meeting.of_kind("audio", "video")) or any(
        row.path.suffix.lower() != source.path.suffix.lower()
        and (row.person == source.person or not (row.person and source.person))
        for row in meeting.of_kind("turns")
    )


def _read_entries(source: Source) -> Entries:
    file = Candidate(source.path)
    file_format = format_of(file, FORMATS)
    if file_format and source.kind not in file_format.kinds(file):
        text = f"says who spoke, and holds no {source.kind}; change its kind to turns."
        raise InputError(source.problem(f"{source.path.name} {text}"))
    if file.suffix == ".json":  # also one that is no transcript, for the reader to say so
        return whisper.read_json(source)
    return (file_format or PLAIN_TABLE).read(source)


def _drop_untimed(entries: Entries, people: list[str], source: Source) -> tuple[Entries, list[str]]:
    """Keep the entries that have times, and count the others.

    Someone whose annotations all lack times is unknown, not silent.
    """
    timed = ~np.isnan(entries.start)
    if entries.unused is None:
        return entries.take(timed), people
    unknown = {*entries["person"][entries.unused == UNTIMED]} - {*entries["person"][timed]}
    if unknown and unknown.issuperset(people):
        text = f"{entries.name} holds only {UNTIMED} here; align them in ELAN."
        raise InputError(source.problem(text))
    for reason, count in Counter(filter(None, entries.unused.tolist())).items():
        entries = entries.noting_left_out(reason, count, urgent=reason == UNTIMED)
    return entries.take(timed), [person for person in people if person not in unknown]


def _apply_media_origin(
    entries: Entries, source: Source, meeting: Meeting
) -> tuple[Entries, float]:
    """Move the entries to where ELAN played their recordings, and return the shift with them.

    If the row has an offset, or the recordings disagree, a note gives the offset to write instead.
    """
    clocks = {name_key(row.path.name): row.clock for row in meeting.of_kind("video", "audio")}
    links = [
        (name, origin, clocks[name_key(name)].to_meeting(origin))
        for name, origin in entries.origins
        if name_key(name) in clocks
    ]
    for name, origin, offset in links:
        if not origin or abs(offset - source.clock.offset) <= _OFFSET_TOLERANCE:
            continue
        text = f"Its times count from {origin:g} s into {name}"
        if not source.clock.offset and all(
            abs(other - offset) <= _OFFSET_TOLERANCE for *_, other in links
        ):
            start, end = np.round([entries.start + offset, entries.end + offset], 9)
            moved = replace(entries, start=start, end=end)
            return moved.noting(f"{text}, so they were moved by {offset:g} s."), offset
        fix = f"To keep them in step, give it the offset {offset:g}."
        entries = entries.noting(f"{text}, but its row places it otherwise. {fix}", urgent=True)
    return entries, 0.0


def _check(entries: Entries, people: list[str], source: Source) -> None:
    """Refuse no people or too many, intervals that end before they start, and absurd times."""
    if not people:
        text = f"{entries.name} holds no {source.kind} here; check it, or remove the row."
        raise InputError(source.problem(text))
    if len(people) > MAX_PEOPLE:
        raise InputError(
            source.problem(
                f"{entries.name} names {len(people)} people, over the limit of {MAX_PEOPLE}: "
                f"{listing(people)}. Select one meeting, or correct the names."
            )
        )
    problems = []
    for i in np.flatnonzero(~(entries.end >= entries.start))[:_MOST_PROBLEMS].tolist():
        start, end = entries.start[i], entries.end[i]
        cause = (
            f"{entries['label'][i]} at {start:g} s is a start with no stop, or a stop with no start"
            if np.isnan(end)
            else f"the end, {end:g} s, is before the start, {start:g} s"
        )
        problems.append(f"{entries.where(i)}: {cause}; correct it or remove it.")
    if problems:
        raise InputError(*problems)
    if len(entries) and (last := source.clock.to_meeting(entries.end.max())) > MAX_SECONDS:
        raise InputError(
            f"{entries.where(int(entries.end.argmax()))}: this ends {last / 3600:,.1f} hours into "
            f"the meeting, over the limit of {MAX_SECONDS // 3600}. For milliseconds, "
            "write unit=ms in select; for times of day, give a negative offset."
        )
    if source.kind != "events" and len(entries) > 2 and source.end == inf:
        *_, before, end = np.sort(entries.end)
        if end - before > max(_OUTLIER_GAP, before - entries.start.min()):
            raise InputError(
                f"{entries.where(int(entries.end.argmax()))}: this ends at {clock_time(end)}, and "
                f"all others by {clock_time(before)}. Correct it, or say in the column to of "
                "recordings.csv how far the file holds."
            )


def _misspelt_names(entries: Entries, known: Collection[str]) -> Iterator[Note]:
    """Warn of rare names that resemble common ones, as an extra member changes team figures."""
    counts = Counter(entries["person"].tolist())
    for name in sorted(counts.keys() - {UNKNOWN, *known}):
        for meant, count in counts.items():
            if count >= _SLIP_RATIO * counts[name] and is_misspelling(
                name_key(name), name_key(meant)
            ):
                text = (
                    f"{name} has only {counts[name]} of its rows, and counts as a member. Did you "
                    f"mean {meant}? Correct it, or list {name} in members.csv."
                )
                yield Note(entries.name, text, urgent=True)
                break
