"""A bounded sample of a meeting's speech, with every seat's face scored during it.

The sample is made of windows on a fixed grid of the meeting's clock. Only those are decoded, so
linking costs about the same for any length of meeting. The cache holds features, and no pictures.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, zip_longest
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray
from scipy import ndimage

from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    contains,
    elapsed,
    intersect,
    others,
    union,
    union_of,
    without,
)
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box, Clock, Source
from teamsignals.formats.media.sound import RATE
from teamsignals.formats.media.video import Frame, Video, open_video, read_frames
from teamsignals.models import lr_asd
from teamsignals.sensing.audio.channels import Channels
from teamsignals.sensing.audio.extractors import frame_numbers
from teamsignals.sensing.audio.levels import CONTEXT, FRAME_RATE, HOP
from teamsignals.sensing.job import Job, KeptTime
from teamsignals.sensing.linking.scorers import Scorer
from teamsignals.sensing.video.boxes import neighbour_boxes
from teamsignals.sensing.video.faces import FACE_RATE, FaceTracker

WINDOW = 4  # s
WINDOW_FRAMES = WINDOW * FACE_RATE

# The budget, which keeps linking under a tenth of the cost of half an hour of video.
_WINDOWS = 20  # in a sample
_WINDOWS_PER_VOICE = 2  # where that makes more

_VOWEL_BAND = (800, 3000)  # Hz: about the second formant, which followed real lips best
_STEPS = FRAME_RATE // FACE_RATE  # rows of `sound_features` to a frame


@dataclass(frozen=True)
class Sample:
    """Some stretches of a meeting end to end, at `FACE_RATE`. Unknown values are NaN.

    Attributes
    ----------
    time : array of shape (frames,)
        Seconds on the meeting's clock, ascending.
    loudness : array of shape (frames,)
        Of the sound's vowel band.
    seats
        The people whose faces were sought.
    lips, speaking : array of shape (seats, frames)
        `FaceFrames.lips`, and a `Scorer`'s log odds.
    trust
        That scorer's.
    """

    time: NDArray[np.float64]
    loudness: FloatArray
    seats: list[str]
    lips: FloatArray
    speaking: FloatArray
    trust: float


class ScoredFace(NamedTuple):
    """The face in one box of a video, with a value for each frame of a window."""

    path: Path
    box: Box
    size: FloatArray
    lips: FloatArray
    speaking: FloatArray


class Window(NamedTuple):
    """The `WINDOW` seconds from `start` on the meeting's clock, as far as a `Sample` needs them."""

    start: int
    loudness: FloatArray
    faces: list[ScoredFace]


@dataclass(frozen=True)
class EncodedFaces:
    """The `size` and `lips` of `FaceFrames`, and a scorer's `features`, with a row for each box."""

    size: FloatArray
    lips: FloatArray
    features: FloatArray


def choose_windows(speech: Mapping[str, Spans], available: Spans) -> list[int]:
    """Choose the starts of windows: for each speaker in turn, one full of their clean speech.

    Each speaker's windows are spread over the `available` time in which they speak, as people move
    and sound different in the course of a meeting. If the budget allows, all speech is covered.
    """
    talk = intersect(union_of(speech.values()), available)
    edges = np.arange(ceil(talk.max(initial=0) / WINDOW) + 1) * float(WINDOW)
    spoken = np.flatnonzero(np.diff(elapsed(talk, edges)))
    speakers = [name for name, spans in speech.items() if len(spans)]
    budget = max(_WINDOWS, _WINDOWS_PER_VOICE * len(set(speakers) - {UNKNOWN}))
    if len(spoken) <= budget:
        return [WINDOW * window for window in spoken.tolist()]
    rankings = []
    for name in speakers:
        spans = intersect(speech[name], talk)
        clean = without(spans, others(speech, name))
        seconds = np.diff(elapsed(clean if len(clean) else spans, edges))
        parts = np.array_split(np.flatnonzero(seconds), ceil(budget / len(speakers)))
        best = [int(part[seconds[part].argmax()]) for part in parts if len(part)]
        rankings.append(sorted(best, key=seconds.__getitem__, reverse=True))
    in_turn = (window for row in zip_longest(*rankings) for window in row if window is not None)
    return sorted(WINDOW * window for window in list(dict.fromkeys(in_turn))[:budget])


def read_windows(
    speech: Mapping[str, Spans], rows: Sequence[Source], sound: Channels, scorer: Scorer, job: Job
) -> list[Window]:
    """Choose windows of the `speech`, and score the faces in the seats of the video `rows`."""
    cameras: dict[tuple[Path, Clock], list[Source]] = {}
    for row in rows:
        cameras.setdefault((row.path, row.clock), []).append(row)
    videos = {path: open_video(path) for path, _ in cameras}
    filmed = union_of(
        intersect(job.kept.of_row(row), row.clock.to_meeting(union([0, videos[row.path].duration])))
        for row in rows
    )
    starts = choose_windows(speech, filmed)
    sounds = _read_sounds(sound, starts)

    def read(part: Sequence[int]) -> list[Window]:
        cv2.setNumThreads(1)
        faces: dict[int, list[ScoredFace]] = {start: [] for start in part}
        for (path, _), seats in cameras.items():
            with closing(_Seeker(videos[path])) as seeker:
                for start in part:
                    boxes, encoded = _read_faces(seeker, seats, start, scorer, job)
                    faces[start] += score_faces(path, boxes, encoded, sounds[start], scorer)
        return [window_of(start, sounds[start], faces[start]) for start in part]

    parts = [part.tolist() for part in np.array_split(starts, job.threads)]
    with ThreadPoolExecutor(job.threads) as pool:
        return list(chain.from_iterable(pool.map(read, parts)))


def sound_features(excerpt: FloatArray) -> FloatArray:
    """Measure, every 10 ms of sound with its `CONTEXT`, the vowel band's power and 13 MFCCs."""
    steps = (len(excerpt) - 2 * CONTEXT) // HOP
    band_pass = scipy.signal.butter(3, _VOWEL_BAND, "band", fs=RATE, output="sos")
    band = scipy.signal.sosfiltfilt(band_pass, excerpt)
    power = ndimage.uniform_filter1d(band**2, RATE // FACE_RATE)[CONTEXT::HOP].clip(0)
    return np.column_stack([power[:steps], lr_asd.mfccs(excerpt[CONTEXT:])[:steps]])


def encode_faces(trackers: Sequence[FaceTracker], scorer: Scorer) -> EncodedFaces:
    """Reduce the faces that were tracked through a window to features."""
    faces = [tracker.face for tracker in trackers]
    return EncodedFaces(
        np.array([face.size for face in faces]),
        np.array([face.lips for face in faces]),
        np.array([scorer.encode(face) for face in faces]),
    )


def score_faces(
    path: Path, boxes: Sequence[Box], faces: EncodedFaces, sound: FloatArray, scorer: Scorer
) -> Iterator[ScoredFace]:
    """Score a window's faces against its `sound_features`."""
    mfccs = np.nan_to_num(sound[:, 1:])
    for box, size, lips, features in zip(
        boxes, faces.size, faces.lips, faces.features, strict=True
    ):
        if (seen := np.isfinite(size)).any():
            speaking = np.where(seen, scorer.score(features, mfccs), np.nan)
            yield ScoredFace(path, box, size, lips, speaking)


def window_of(start: int, sound: FloatArray, faces: Iterable[ScoredFace]) -> Window:
    """Make a window from its `sound_features` and its faces."""
    # The square root of amplitude, so that neither the loudest vowel nor the hiss decides.
    return Window(start, sound[::_STEPS, 0] ** 0.25, list(faces))


def assemble(
    windows: Sequence[Window], rows: Sequence[Source], trust: float, kept: KeptTime
) -> Sample:
    """Join windows, and give their faces to the people of the video `rows`.

    Of several cameras that show a person, each window uses the one that shows the most face.
    """
    seats = list(dict.fromkeys(row.person for row in rows))
    time = np.reshape([frame_times(window.start) for window in windows], (-1, WINDOW_FRAMES))
    size, lips, speaking = values = np.full((3, len(seats), *time.shape), np.nan)
    for row in rows:
        seat = seats.index(row.person)
        held = contains(kept.of_row(row, person=row.person), time)
        for index, window in enumerate(windows):
            for face in window.faces:
                if (face.path, face.box) == (row.path, row.box):
                    shown = np.where(held[index], face.size, np.nan)
                    larger = np.nansum(shown) > np.nansum(size[seat, index])
                    used = np.isfinite(shown) & (larger | np.isnan(size[seat, index]))
                    values[:, seat, index, used] = np.array(face[2:])[:, used]
    loudness = np.array([window.loudness for window in windows]).reshape(time.shape)
    heard = np.isfinite(loudness)
    return Sample(time[heard], loudness[heard], seats, lips[:, heard], speaking[:, heard], trust)


def frame_times(start: float) -> NDArray[np.float64]:
    """Give the time of each frame of the window from `start`."""
    return (start + np.arange(WINDOW_FRAMES) / FACE_RATE).round(3)


def _read_sounds(sound: Channels, starts: Sequence[int]) -> dict[int, FloatArray]:
    """Measure each window's `sound_features`, in whichever microphone is loudest at the time."""
    microphones = [each.of(str(number)) for number, each in enumerate(sound.clearest)]
    spans = union([(start, start + WINDOW) for start in starts])
    wanted = {microphone.person: spans for microphone in microphones}
    steps = np.array(starts, int)[:, None] * FRAME_RATE + np.arange(WINDOW * FRAME_RATE)
    loudest = np.full((*steps.shape, 1 + lr_asd.COEFFICIENTS), np.nan)
    for series in sound.reader.frames(microphones, wanted, sound_features, "linking").values():
        numbers = frame_numbers(series)
        rows = np.searchsorted(numbers, steps).clip(max=len(numbers) - 1)
        louder = (numbers[rows] == steps) & ~(series.values[rows, 0] <= loudest[..., 0])
        loudest[louder] = series.values[rows[louder]]
    return dict(zip(starts, loudest, strict=True))


def _read_faces(
    seeker: "_Seeker", rows: Sequence[Source], start: int, scorer: Scorer, job: Job
) -> tuple[list[Box], EncodedFaces]:
    """Track and encode the face in each box that one camera's `rows` have during a window."""
    time, video = frame_times(start), seeker.video
    in_file = rows[0].clock.to_source(time).round(3)
    filmed = (in_file >= 0) & (in_file < video.duration)
    places = sorted(
        (row.box, int(frames[0]), int(frames[-1]))
        for row in rows
        if row.box
        and len(frames := np.flatnonzero(filmed & (time >= row.start) & (time < row.end)))
    )
    boxes = [box for box, _, _ in places]
    if not places:
        return [], encode_faces([], scorer)

    def track() -> EncodedFaces:
        trackers = [FaceTracker(box, neighbour_boxes(box, boxes), WINDOW_FRAMES) for box in boxes]
        for index, frame in seeker.frames_at(in_file):
            for tracker, (_, first, last) in zip(trackers, places, strict=True):
                if first <= index <= last:
                    tracker.feed(index, frame)
        return encode_faces(trackers, scorer)

    key = in_file[[0, -1]], places, scorer.name
    return boxes, job.cache.step(EncodedFaces, video.path, key, track)


class _Seeker:
    """Reads ever later stretches of a video, and seeks wherever that skips any decoding."""

    def __init__(self, video: Video) -> None:
        self.video = video
        self._open = ExitStack()
        self._frames: Iterator[Frame] = iter(())
        self._frame: Frame | None = None
        self._due = -inf

    def frames_at(self, times: FloatArray) -> Iterator[tuple[int, Frame]]:
        """Yield the index of each time that has a frame near it, and that frame."""
        period = 1 / self.video.rate
        self._due = max(times[0] - period, 0.0)
        fresh = read_frames(self.video, self._due, due=lambda: self._due)
        keyframe = next(fresh, None)
        if keyframe and (not self._frame or keyframe.time > self._frame.time):
            self._open.close()
            self._frames, self._frame = self._open.enter_context(closing(fresh)), keyframe
        else:
            fresh.close()
        for index, time in enumerate(times):
            while self._frame and self._frame.time < time - period / 2:
                self._frame = next(self._frames, None)
            if self._frame and self._frame.time < time + period:
                yield index, self._frame

    def close(self) -> None:
        self._open.close()
