"""Tell which people in one team's meetings are the same, by voice and look, to suggest names.

A voice is a speaker embedding of speech in which nobody else talks, kept in the cache beside its
recording. A look is the colours of a portrait, computed from the frames that results hold anyway.
It is no face recognition, so it counts for less. People are joined by average linkage.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import combinations, groupby
from math import ceil
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from teamsignals.core.cache import Cache
from teamsignals.core.evidence import View
from teamsignals.core.intervals import UNKNOWN, Spans
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Meeting
from teamsignals.core.text import name_key
from teamsignals.formats.media.container import probe
from teamsignals.formats.media.sound import RATE, read_sound
from teamsignals.models.pretrained import model_set
from teamsignals.models.speaker_encoder import speaker_encoder, unit
from teamsignals.sensing.audio.levels import FRAME_RATE, HOP
from teamsignals.sensing.audio.utterances import CHUNK
from teamsignals.sensing.audio.voice_names import microphone_rows

_MIN_SECONDS = 1.0  # of speech for an embedding, as in the diariser
_PORTRAIT_PIXELS = 48  # to a side, at which colours are counted
_STRIPES = 4  # hair, eyes, mouth and collar
_COLOUR_BINS = (8, 16, 16)  # of CIELAB's L, a and b
# Bhattacharyya coefficient from which two looks speak for one person; set on two real clips.
_SAME_LOOK = 0.67
_LOOK_WEIGHT = 0.5  # of a look against a voice; by convention
_NEW_LOOK = -0.1  # the lowest score of a look, as clothes and light change; by convention


class Clip(NamedTuple):
    """A stretch of one file's sound, in seconds of that file. `channels` count from 0."""

    path: Path
    channels: list[int]
    start: float
    end: float

    def read(self) -> FloatArray:
        """Decode it to mono at 16 kHz."""
        length = self.end - self.start
        with closing(read_sound(self.path, seconds=ceil(length), start=self.start)) as blocks:
            block = next(blocks, None)
        if block is None:
            return np.empty(0, np.float32)
        return np.asarray(np.nan_to_num(block.waves[self.channels, : int(length * RATE)]).mean(0))


@dataclass(frozen=True)
class Voice:
    """The sum of some speech's unit embeddings, each weighted by its `seconds`."""

    embedding: FloatArray
    seconds: float


class Sighting(NamedTuple):
    """One person in one meeting. `name` is empty until the user gives one."""

    meeting: str
    name: str
    voice: Voice | None
    look: FloatArray | None


def clips_of(meeting: Meeting, person: str, spans: Spans) -> Iterator[Clip]:
    """Find where each of a person's `spans` was recorded: by their microphone, or the room's."""
    rows = [row for row in microphone_rows(meeting) if row.person in (person, UNKNOWN)]
    rows.sort(key=lambda row: row.person != person)
    for start, end in spans.tolist():
        for row in rows:
            media, first = probe(row.path), row.clock.to_source(start)
            if media.channels and row.start <= start < row.end and 0 <= first < media.duration:
                channels = list(row.channels(media.channels))
                yield Clip(row.path, channels, first, row.clock.to_source(end))
                break


def voice_of(clips: Sequence[Clip], cache: Cache) -> Voice | None:
    """Embed the speech in `clips`; None if there is too little."""
    parts = []
    for path, group in groupby(sorted(clips), lambda clip: clip.path):
        of_file = list(group)
        key = model_set(), [clip[1:] for clip in of_file]
        parts.append(cache.step(Voice, path, key, partial(_embed, of_file)))
    seconds = sum(part.seconds for part in parts)
    if seconds < _MIN_SECONDS:
        return None
    return Voice(np.sum([part.embedding for part in parts], axis=0), seconds)


def look_of(view: View, square: Sequence[int]) -> FloatArray:
    """Describe a portrait by colour histograms of its stripes, whose dot product is at most 1."""
    picture = cv2.imdecode(np.frombuffer(view.jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture is not None
    x, y, side = np.multiply(square, picture.shape[1] / view.width).tolist()
    crop = cv2.getRectSubPix(picture, (ceil(side),) * 2, (x + side / 2, y + side / 2))
    crop = cv2.resize(crop, (_PORTRAIT_PIXELS,) * 2, interpolation=cv2.INTER_AREA)
    middle = cv2.cvtColor(crop, cv2.COLOR_BGR2LAB)[
        :, _PORTRAIT_PIXELS // 4 : -_PORTRAIT_PIXELS // 4
    ]
    counts = [
        np.histogramdd(stripe.reshape(-1, 3), _COLOUR_BINS, [(0, 256), (96, 192), (96, 192)])[0]
        for stripe in np.split(middle, _STRIPES)
    ]
    return unit(np.sqrt(np.ravel(counts)))


def same_people(sightings: Sequence[Sighting]) -> list[int]:
    """Number one team's `sightings`, so that those of one person share a number.

    Two names are never one person, and neither are two faces or two voices of one meeting.
    """
    count = len(sightings)
    total, pairs = np.zeros((count, count)), np.zeros((count, count))
    apart, namesakes = np.eye(count, dtype=bool), np.zeros((count, count), bool)
    for (i, a), (j, b) in combinations(enumerate(sightings), 2):
        both, scores = ([i, j], [j, i]), list(_scores(a, b))
        if a.name and b.name:
            namesakes[both] = name_key(a.name) == name_key(b.name)
            apart[both] = ~namesakes[both]
        elif a.meeting == b.meeting:
            apart[both] = bool(scores)
        total[both], pairs[both] = sum(scores), bool(scores)
    numbers = np.arange(count)
    while count:
        linkage = np.where(namesakes, np.inf, np.where(apart, 0, total / pairs.clip(1)))
        np.fill_diagonal(linkage, 0)
        i, j = divmod(int(linkage.argmax()), count)
        if linkage[i, j] <= 0:
            break
        numbers[numbers == j] = i
        for matrix in total, pairs, apart, namesakes:
            matrix[i] += matrix[j]
            matrix[:, i] += matrix[:, j]
            matrix[j] = matrix[:, j] = 0
    return list(numbers.tolist())


def _scores(a: Sighting, b: Sighting) -> Iterator[float]:
    """Yield a score for each cue that both have, which is positive if it speaks for one person."""
    if a.voice and b.voice:
        encoder = speaker_encoder()
        cosine = unit(a.voice.embedding) @ unit(b.voice.embedding)
        cosine /= encoder.reliability(np.array([a.voice.seconds, b.voice.seconds])).prod()
        similarity = (cosine - encoder.impostor_cosine) / (1 - encoder.impostor_cosine)
        yield float(similarity - encoder.same_voice)
    if a.look is not None and b.look is not None:
        yield max(_LOOK_WEIGHT * float(a.look @ b.look - _SAME_LOOK), _NEW_LOOK)


def _embed(clips: Sequence[Clip]) -> Voice:
    encoder, wave = speaker_encoder(), np.concatenate([clip.read() for clip in clips])
    frames = len(wave) // HOP
    if not (frames and wave.any()):
        return Voice(np.zeros(encoder.dimensions), 0.0)
    chunks = np.array_split(np.arange(frames), max(round(frames / CHUNK), 1))
    vectors = encoder.embed(wave[: frames * HOP], np.array([np.resize(c, CHUNK) for c in chunks]))
    return Voice(vectors.mean(axis=0) * frames / FRAME_RATE, frames / FRAME_RATE)
