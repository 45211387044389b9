"""The rows of recordings.csv that say whose the voices in a room's microphone are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from teamsignals.core.errors import Note
from teamsignals.core.intervals import UNKNOWN, Spans, complement, intersect, union
from teamsignals.core.study import Meeting, Source
from teamsignals.pipeline.names import is_found


def microphone_rows(meeting: Meeting) -> list[Source]:
    """The rows whose sound is used: the `audio` rows or, where there are none, the videos.

    A `voice=N` row only names a voice, unless no other row brings its file.
    """
    audio = [row for row in meeting.of_kind("audio") if not row.voice]
    paths = {row.path for row in (*audio, *meeting.of_kind("video"))}
    only = {row.path: row for row in meeting.of_kind("audio")[::-1] if row.path not in paths}
    audio += [replace(row, person=UNKNOWN, start=-inf, end=inf) for row in [*only.values()][::-1]]
    return [
        replace(row, person=meeting.person(row.person) if audio and row.person else UNKNOWN)
        for row in audio or meeting.of_kind("video")
    ]


def stated_speakers(meeting: Meeting) -> int | None:
    return next((row.speakers for row in meeting.sources if row.speakers), None)


def named_voices(
    voices: Mapping[str, Spans], meeting: Meeting, microphone: Source
) -> tuple[dict[str, Spans], list[Source], list[Note]]:
    """The speech of `voices` by person, a row for each voice, and notes on rows that fit none."""
    stated = [row for row in meeting.of_kind("audio") if row.voice]
    blank = Source("audio", microphone.path, channel=microphone.channel, clock=microphone.clock)
    speech: dict[str, Spans] = {}
    rows = []
    for number, (name, spans) in enumerate(voices.items(), 1):
        own = [row for row in stated if row.voice == number]
        own = own or [replace(blank, select={"voice": str(number)})]
        own = [replace(row, person=_whose(row, name, meeting)) for row in own]
        rows += own
        held = [(row.person, union([row.start, row.end])) for row in own]
        rest = complement(union(np.vstack([time for _, time in held])))
        for person, time in (*held, (meeting.person(name), rest)):
            if len(part := intersect(spans, time)):
                speech[person] = union(np.vstack([speech.get(person, part), part]))
    spare = [row for row in stated if (row.voice or 0) > len(voices)]
    return speech, rows + spare, _unheard(spare, len(voices))


def _whose(row: Source, found: str, meeting: Meeting) -> str:
    """The user's word wins, but not a name left over from an earlier analysis."""
    seat_gone = is_found(row.person) and row.person not in meeting.met
    unsaid = row.person in (UNKNOWN, f"Voice {row.voice}")
    if unsaid or (seat_gone and not is_found(found)):
        return meeting.person(found)
    return meeting.person(row.person)


def _unheard(rows: Sequence[Source], count: int) -> list[Note]:
    text = (
        "voice {} does not exist, as {} found. Remove the row, or give the number of speakers, "
        "and then check whose the other voices are."
    )
    found = "1 voice was" if count == 1 else f"{count} voices were"
    return [Note("Speech", row.problem(text.format(row.voice, found)), urgent=True) for row in rows]
