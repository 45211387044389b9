"""Name the voices in a room's microphone from the rows of recordings.csv.

A voice's number changes when its recording is trimmed, or is searched for another number of
speakers. So its row also holds sound marks: audio fingerprints of moments at which it speaks. A
mark says whether the level rises or falls in each step of the 4 s around its moment, one bit a step
(Haitsma and Kalker 2002). Gain and encoding hardly change those bits, and they hold nothing of the
words or of how the voice sounds.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from teamsignals.core.errors import Note
from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    complement,
    contains,
    duration,
    elapsed,
    intersect,
    others,
    union,
    union_of,
    without,
)
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Meeting, Source
from teamsignals.sensing.audio.levels import FRAME_RATE

_MARKS_PER_VOICE = 8  # spread over its speech, so that some outlast any trimming
_BITS = 200  # in a mark; results store marks, so this and the next two are part of their format
_STEP = 2  # frames from one bit to the next
_SPAN = 6  # frames over which a bit compares levels, which is about half a syllable
# Of a mark's bits with those of a moment, for it to be the one marked. In real meetings, unrelated
# speech stays under 0.5, and a trimmed and re-encoded copy is typically at 0.8.
_MIN_CORRELATION = 0.55

_LETTERS = "abcdefghijklmnop"  # for hexadecimal digits, which a spreadsheet might take for a number
_TO_LETTERS = str.maketrans("0123456789abcdef", _LETTERS)
_TO_DIGITS = str.maketrans(_LETTERS, "0123456789abcdef")
_MARK = re.compile(f"[{_LETTERS}]{{{_BITS // 4}}}")
_FRAMES = _BITS * _STEP
_MIN_SD = 0.01  # keeps digital silence, whose bits do not vary, from matching


class _SoundMarks:
    """Makes and finds marks in a recording, given its `level` in dB at `FRAME_RATE`."""

    def __init__(self, level: FloatArray) -> None:
        # Padded, as a mark may reach over either end.
        self._rising = np.pad(level[_SPAN:] > level[:-_SPAN], (_FRAMES // 2, _FRAMES // 2 + _SPAN))

    def mark(self, speech: Spans) -> list[str]:
        """Mark the middles of utterances that are spread evenly over a voice's `speech`."""
        spoken = (np.arange(_MARKS_PER_VOICE) + 0.5) / _MARKS_PER_VOICE * duration(speech)
        chosen = np.unique(np.searchsorted(elapsed(speech, speech[:, 1]), spoken))
        frames = np.round(speech[chosen].mean(axis=1) * FRAME_RATE).astype(int)
        marks = (np.packbits(self._rising[at : at + _FRAMES : _STEP]) for at in frames)
        return [bits.tobytes().hex().translate(_TO_LETTERS) for bits in marks]

    def find(self, marks: Sequence[str]) -> NDArray[np.float64]:
        """Give the time, in seconds, of each of `marks` that the recording holds."""
        times = []
        for mark in filter(_MARK.fullmatch, marks):
            packed = np.frombuffer(bytes.fromhex(mark.translate(_TO_DIGITS)), np.uint8)
            bits = np.unpackbits(packed)
            covariance = self._mean_at_each_frame(bits - bits.mean())
            correlation = covariance / np.maximum(self._sd * bits.std(), _MIN_SD)
            if correlation.max() >= _MIN_CORRELATION:
                times.append(correlation.argmax() / FRAME_RATE)
        return np.array(times)

    @cached_property
    def _sd(self) -> FloatArray:
        """The SD of the bits that a mark at each frame would have."""
        share = self._mean_at_each_frame(np.ones(_BITS)).clip(0, 1)
        return np.asarray(np.sqrt(share * (1 - share)))

    def _mean_at_each_frame(self, weights: FloatArray) -> FloatArray:
        kernel = np.zeros(_FRAMES)
        kernel[::_STEP] = weights / _BITS
        return np.asarray(scipy.signal.oaconvolve(self._rising, kernel[::-1], mode="valid"))


class NamedVoices(NamedTuple):
    """Each person's `speech`, a row for each voice, the `labels` made up, and `notes` on rows."""

    speech: dict[str, Spans]
    rows: list[Source]
    labels: list[str]
    notes: list[Note]


def microphone_rows(meeting: Meeting) -> list[Source]:
    """List the rows whose sound is used: the `audio` rows or, where there are none, the videos.

    A `voice=N` row only names a voice, unless no other row brings its file. Such rows also say
    for how long a video is heard, since its seats' rows last only while someone is in them.
    """
    voices, videos = voice_rows(meeting), meeting.of_kind("video")
    audio = [row for row in meeting.of_kind("audio") if not row.voice]
    if voices:
        paths = {row.path for row in (*audio, *videos)}
        only = {row.path: row for row in voices if row.path not in paths}
        audio += [_spanning(voices, replace(row, person=UNKNOWN)) for row in only.values()]
        videos = [_spanning(voices, row) if row.box else row for row in videos]
    if audio:
        return [replace(row, person=row.person and meeting.person(row.person)) for row in audio]
    distinct = {(row.path, row.clock, row.start, row.end): row for row in videos}
    return [replace(row, person=UNKNOWN) for row in distinct.values()]


def voice_rows(meeting: Meeting) -> list[Source]:
    """List the rows that say whose a voice is."""
    return [row for row in meeting.of_kind("audio") if row.voice]


def name_voices(
    voices: Mapping[str, Spans], level: FloatArray, meeting: Meeting, microphones: Sequence[Source]
) -> NamedVoices:
    """Give the `voices` in a room's microphone, whose `level` is given, to the rows' people."""
    first, marks = microphones[0], _SoundMarks(level)
    blank = Source("audio", first.path, channel=first.channel, clock=first.clock)
    if first.kind == "video":
        blank = _spanning(microphones, blank)
    stated = voice_rows(meeting)
    numbers, lost = _number_voices(list(voices.values()), stated, marks, meeting)
    spare = [row for row in stated if row.voice not in numbers and not _marks_of(row)]

    speech: dict[str, Spans] = {}
    resolved, labels = [], []
    for place, (number, (name, spans)) in enumerate(zip(numbers, voices.items(), strict=True), 1):
        # A mark in overlapping speech would stand for two voices.
        alone = without(spans, others(voices, name))
        if name == f"Voice {place}":
            name = f"Voice {number}"
            labels.append(name)
        rows = [row for row in stated if row.voice == number]
        if spare and name in meeting.met and not any(map(_marks_of, rows)):
            rows = []  # the voices were numbered anew, as a seat has gone: lips know better
        cell = " ".join([f"{number}:", *marks.mark(alone if len(alone) else spans)])
        rows = [
            replace(row, person=_person_of(row, name, meeting), sound_marks=cell)
            for row in rows or [replace(blank, select={"voice": str(number)})]
        ]
        resolved += rows
        held = [(row.person, union([row.start, row.end])) for row in rows]
        rest = complement(union_of(time for _, time in held))
        for person, time in (*held, (meeting.person(name), rest)):
            if len(part := intersect(spans, time)):
                speech[person] = union_of([speech.get(person, part), part])
    notes = list(_missing_voice_notes(spare, lost, len(voices)))
    return NamedVoices(speech, [*resolved, *spare, *lost], labels, notes)


def _spanning(rows: Sequence[Source], row: Source) -> Source:
    """Make `row` last from the first start to the last end of `rows`."""
    return replace(row, start=min(each.start for each in rows), end=max(each.end for each in rows))


def _marks_of(row: Source) -> list[str]:
    """Read a row's sound marks, unless the user has given it another voice's number since."""
    number, _, marks = row.sound_marks.partition(":")
    return marks.split() if number == str(row.voice) else []


def _number_voices(
    voices: Sequence[Spans], stated: Sequence[Source], marks: _SoundMarks, meeting: Meeting
) -> tuple[list[int], list[Source]]:
    """Number the voices, so that each one whose marks are found keeps the number that it had.

    Also gives the rows that name someone whose voice was not found, or is now part of another's.
    """
    marked = {row.voice: cell for row in stated if row.voice and (cell := _marks_of(row))}
    names = {
        number: {row.person for row in stated if row.voice == number}
        - {UNKNOWN, f"Voice {number}"}.difference(meeting.guests)
        for number in marked
    }
    claims: list[list[int]] = [[] for _ in voices]
    for number, cell in marked.items():
        times = marks.find(cell)
        votes = [int(contains(spans, times).sum()) for spans in voices]
        # Of voices that hold as many marks, the one who speaks least has them least by chance.
        ranks = [(vote, -duration(spans)) for vote, spans in zip(votes, voices, strict=True)]
        if votes and 2 * max(votes) > contains(union_of(voices), times).sum():
            claims[ranks.index(max(ranks))].append(number)

    free = (number for number in count(1) if number not in marked)
    numbers, placed = [], set()
    for claimants in claims:
        with_names = [number for number in claimants if names[number]]
        if claimants and len({frozenset(names[number]) for number in with_names}) < 2:
            numbers.append((with_names or claimants)[0])
            placed.update(claimants)
        else:
            numbers.append(next(free))
    lost = [row for row in stated if row.voice not in placed and names.get(row.voice or 0)]
    return numbers, [row for row in lost if row.person not in meeting.labels]


def _person_of(row: Source, detected: str, meeting: Meeting) -> str:
    """Choose a row's name over the `detected` one, unless it is a label of an earlier analysis."""
    seat_gone = row.person in meeting.labels and row.person not in meeting.met
    unnamed = row.person in (UNKNOWN, f"Voice {row.voice}")
    if unnamed or (seat_gone and detected in meeting.met and detected not in meeting.labels):
        return meeting.person(detected)
    return meeting.person(row.person)


def _missing_voice_notes(
    spare: Sequence[Source], lost: Sequence[Source], voices: int
) -> Iterator[Note]:
    counted = "1 voice was" if voices == 1 else f"{voices} voices were"
    for row in spare:
        text = (
            f"voice {row.voice} does not exist, as {counted} found. Remove the row, or give the "
            "number of speakers, and then check whose the other voices are."
        )
        yield Note("Speech", row.problem(text), urgent=True)
    for row in lost:
        text = (
            f"the voice that was named {row.person} is not among those now told apart in "
            f"{row.path.name}, so no speech has that name. Remove the row, and name the voices "
            "again."
        )
        yield Note("Speech", row.problem(text), urgent=True)
