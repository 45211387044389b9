"""The rows of recordings.csv that say whose the voices in a room's microphone are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from teamsignals.core.errors import Note
from teamsignals.core.intervals import UNKNOWN, Spans, complement, intersect, union, union_of
from teamsignals.core.study import Meeting, Source
from teamsignals.pipeline.names import is_found


def microphone_rows(meeting: Meeting) -> list[Source]:
    """The rows whose sound is used: the `audio` rows or, where there are none, the videos.

    A `voice=N` row only names a voice, unless no other row brings its file. Such rows also say
    for how long a video is heard, since its seats' rows last only while someone is in them.
    """
    voices, videos = voice_rows(meeting), meeting.of_kind("video")
    audio = [row for row in meeting.of_kind("audio") if not row.voice]
    if voices:
        paths = {row.path for row in (*audio, *videos)}
        only = {row.path: row for row in voices if row.path not in paths}
        audio += [_over(voices, replace(row, person=UNKNOWN)) for row in only.values()]
        videos = [_over(voices, row) if row.box else row for row in videos]
    if audio:
        return [replace(row, person=row.person and meeting.person(row.person)) for row in audio]
    heard = {(row.path, row.clock, row.start, row.end): row for row in videos}
    return [replace(row, person=UNKNOWN) for row in heard.values()]


def voice_rows(meeting: Meeting) -> list[Source]:
    return [row for row in meeting.of_kind("audio") if row.voice]


def _over(rows: Sequence[Source], row: Source) -> Source:
    """`row`, from the first start to the last end of `rows`."""
    return replace(row, start=min(own.start for own in rows), end=max(own.end for own in rows))


def stated_speakers(meeting: Meeting) -> int | None:
    return next((row.speakers for row in meeting.sources if row.speakers), None)


def named_voices(
    voices: Mapping[str, Spans], meeting: Meeting, microphones: Sequence[Source]
) -> tuple[dict[str, Spans], list[Source], list[Note]]:
    """The speech of `voices` by person, a row for each voice, and notes on rows that fit none."""
    stated, first = voice_rows(meeting), microphones[0]
    blank = Source("audio", first.path, channel=first.channel, clock=first.clock)
    blank = _over(microphones, blank) if first.kind == "video" else blank
    speech: dict[str, Spans] = {}
    rows = []
    spare = [row for row in stated if (row.voice or 0) > len(voices)]
    for number, (name, spans) in enumerate(voices.items(), 1):
        own = [row for row in stated if row.voice == number]
        if spare and name in meeting.met:
            own = []  # the voices were numbered anew, as a seat has gone: lips know better
        own = own or [replace(blank, select={"voice": str(number)})]
        own = [replace(row, person=_whose(row, name, meeting)) for row in own]
        rows += own
        held = [(row.person, union([row.start, row.end])) for row in own]
        rest = complement(union_of(time for _, time in held))
        for person, time in (*held, (meeting.person(name), rest)):
            if len(part := intersect(spans, time)):
                speech[person] = union_of([speech.get(person, part), part])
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
