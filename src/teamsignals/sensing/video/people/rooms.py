"""Track the people in a room's video from sampled frames, and cache the result.

Frames are sampled seconds apart, and then densely in the gaps where someone comes, goes or walks.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, pairwise
from math import inf
from pathlib import Path

import numpy as np

from teamsignals.core.cache import named_file
from teamsignals.core.intervals import intersect, union
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import GOLDEN, Frame, Video, read_frames, sparse_frames
from teamsignals.models.yolo import Detector, open_detector
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.boxes import KeptVideo, TrackSegment
from teamsignals.sensing.video.decode import decoded_ahead
from teamsignals.sensing.video.people.detect import RoomDetector, SampledFrame, survey
from teamsignals.sensing.video.people.segments import (
    RoomTracks,
    find_track_segments,
    times_before_changes,
)

_MAX_KEYFRAME_GAP = 10.5  # s, up to which keyframes are enough: x264 writes one in 10 s

# Heuristic values.
_SURVEY_FRAMES = (6, 40)  # that are searched whole: one a minute, within these bounds
_TARGET_SAMPLES = 20  # frames in a recording, within the next bounds
_SAMPLE_STEP_RANGE = (1.0, 5.0)  # s between two sampled frames
_SHORT_RECORDING = 30.0  # s, up to which keyframes alone would show too little
_DENSE_STEP = 1 / 3  # s between sampled frames where someone comes or goes


@dataclass(frozen=True)
class _RoomSegments:
    """The cached form of the result: a row for each track segment."""

    person: IntArray  # -1 for someone who could not be re-identified
    box: IntArray  # (segment, 4)
    span: FloatArray  # (segment, 2)
    screens: IntArray  # (screen, 4)


def track_room(video: Video, job: Job, kept: KeptVideo | None = None) -> RoomTracks:
    """Find the track segments of a room's members in `video`, or in its `kept` time."""
    kept = None if kept and kept.is_whole else kept
    path = job.settings.video.detector

    def compute() -> _RoomSegments:
        detector = open_detector(Path(path)) if path else None
        people, unknown, screens = _track(video, kept, *_detect(video, kept, detector, job.threads))
        segments = [
            (i, place) for i, places in enumerate([unknown, *people], -1) for place in places
        ]
        return _RoomSegments(
            np.array([person for person, _ in segments], int),
            np.array([place.box for _, place in segments], int),
            np.array([place[1:] for _, place in segments], float),
            np.array(screens, int),
        )

    key: list[object] = [named_file(path)] if path else []
    if kept:
        key.append(kept.spans.tolist())
    segments = job.cache.step(_RoomSegments, video.path, key, compute)
    by_person: list[list[TrackSegment]] = [[] for _ in range(segments.person.max(initial=-1) + 2)]
    for person, box, span in zip(
        segments.person, segments.box.tolist(), segments.span.tolist(), strict=True
    ):
        by_person[person].append(TrackSegment(Box(*box), *span))
    return RoomTracks(by_person[:-1], by_person[-1], [Box(*b) for b in segments.screens.tolist()])


def sample_kept_frames(kept: KeptVideo, count: int) -> Iterator[Frame]:
    """Read up to `count` frames from all over the kept time of a video."""
    number = np.arange(count)
    joined = (number + 0.25 + (number * GOLDEN % 1) / 2) * kept.seconds / count
    for time in kept.file_spans(np.column_stack([joined, joined]))[:, 0].tolist():
        if frame := _frame_at(kept.video, time):
            yield frame


def _detect(
    video: Video, kept: KeptVideo | None, detector: Detector | None, threads: int
) -> tuple[list[SampledFrame], Sequence[Box]]:
    """Detect people in sampled frames, and return those frames and the room's screens."""
    spans = kept.spans if kept else union([-inf, inf])
    seconds = kept.seconds if kept else video.duration
    count = int(np.clip(seconds / 60, *_SURVEY_FRAMES))
    sparse = sample_kept_frames(kept, count) if kept else sparse_frames(video, count)
    sampled: Iterator[Frame] = chain(
        *(_sample_frames(video, a, b, seconds) for a, b in spans.tolist())
    )
    with ExitStack() as running:
        if threads > 1:
            sparse, sampled = decoded_ahead(sparse, running), decoded_ahead(sampled, running)
        room = survey(sparse, detector)
        frames = list(map(RoomDetector(room, detector).detect, sampled))
    gaps = dict(pairwise(frame.time for frame in frames))

    def sample_densely(span: list[float]) -> list[SampledFrame]:
        known = [frame for frame in frames if span[0] <= frame.time <= span[1]]
        parts = intersect(union(span), spans).tolist()
        dense = chain(*(_frames_between(video, start, end, _DENSE_STEP) for start, end in parts))
        follower, found = RoomDetector(room, detector, known[0].people), []
        for frame in dense:
            coming = next(later for later in known if later.time > frame.time)
            found.append(follower.detect(frame, coming.people))
        return found

    # Dense sampling may show that a change lies in the next gap instead.
    with ThreadPoolExecutor(threads) as pool:
        while due := [(t, gaps.pop(t)) for t in times_before_changes(frames) if t in gaps]:
            redone = union(due)
            dense = list(chain(*pool.map(sample_densely, redone.tolist())))
            outside = (f for f in frames if not any(a < f.time < b for a, b in redone))
            frames = sorted(chain(outside, dense), key=lambda frame: frame.time)
    return frames, room.screens


def _track(
    video: Video, kept: KeptVideo | None, frames: list[SampledFrame], screens: Sequence[Box]
) -> RoomTracks:
    picture = Box(0, 0, video.width, video.height)
    if not frames:
        return RoomTracks([], [])
    if not kept:
        return find_track_segments(frames, picture, screens)
    times = kept.joined_time(np.array([frame.time for frame in frames])).tolist()
    joined = [SampledFrame(time, frame.people) for time, frame in zip(times, frames, strict=True)]
    people, unknown, _ = find_track_segments(joined, picture, screens)
    return RoomTracks(list(map(kept.file_segments, people)), kept.file_segments(unknown), screens)


def _frame_at(video: Video, time: float) -> Frame | None:
    """Read the first frame from `time` on."""
    with closing(read_frames(video, time, due=lambda: time)) as frames:
        return next((frame for frame in frames if frame.time >= time), None)


def _sample_frames(video: Video, start: float, end: float, seconds: float) -> Iterator[Frame]:
    """Sample frames from `start` to `end`, as often as suits a recording of so many `seconds`.

    They are keyframes, which decode cheaply, and other frames where those are scarce and at the
    ends.
    """
    step = float(np.clip(seconds / _TARGET_SAMPLES, *_SAMPLE_STEP_RANGE))
    longest, last = 1.5 * step if seconds <= _SHORT_RECORDING else _MAX_KEYFRAME_GAP + step, inf
    if start > 0 and (first := _frame_at(video, start)) and first.time < end:
        last = first.time
        yield first
    for keyframe in read_frames(video, max(start, 0), keys=step):
        if keyframe.time >= end:
            break
        if start > 0 and keyframe.time < start + step / 2:
            continue
        if keyframe.time - last > longest:
            yield from _frames_between(video, last, keyframe.time, step)
        last = keyframe.time
        yield keyframe
    for frame in _frames_between(video, last if last < inf else max(start, 0) - step, end, step):
        last = frame.time
        yield frame
    final = _frame_at(video, end - _DENSE_STEP / 2) if last < end - _DENSE_STEP < inf else None
    if final and final.time < end:
        yield final


def _frames_between(video: Video, start: float, end: float, step: float) -> Iterator[Frame]:
    """Read a frame every `step` seconds between two times, and the last if the video ends."""
    last, frame = start, None

    def due() -> float:
        return last + step - 0.5 / video.rate

    with closing(read_frames(video, start + step, due=due)) as frames:
        for frame in frames:
            if frame.time > end - step / 4:
                return
            if frame.time >= due():
                last = frame.time
                yield frame
    if frame and frame.time > last:
        yield frame
