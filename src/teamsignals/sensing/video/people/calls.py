"""Decide whether a video is the recording of a call, and if so, track its tiles."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.intervals import Spans, contains, duration, intersect
from teamsignals.core.signal import VIDEO_RATE
from teamsignals.core.study import Box
from teamsignals.core.text import clock_time
from teamsignals.formats.media.video import Frame, Pixels, Video, read_frames, sparse_frames
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.boxes import KeptVideo, TrackSegment
from teamsignals.sensing.video.decode import Step, concatenate_records, extract, plan
from teamsignals.sensing.video.motion import frame_difference
from teamsignals.sensing.video.people.detect import colour_picture
from teamsignals.sensing.video.people.rooms import sample_kept_frames
from teamsignals.sensing.video.people.tile_tracks import (
    TileExtractor,
    TileSamples,
    small_grey,
    track_gallery,
)
from teamsignals.sensing.video.people.tiles import detect_layout

# Heuristic values.
_KEYFRAME_STEP = 30.0  # s of video for each keyframe that is checked
_KEYFRAME_RANGE = (4, 24)  # bounds on their number
_MIN_KEYFRAMES = 3  # a clip with fewer may show one speaker or one slide in all of them
_CHEAP_PIXELS = 4e8  # in all frames of a clip that is decoded in a fraction of a second
_MIN_SCENE_CHANGE = 3  # grey levels by which half the picture differs, under the same light
_MAX_LISTED_SPANS = 4  # of speaker view, in a note


class Call(NamedTuple):
    """Each person's track segments, in order of appearance, and what to tell the user.

    `people` is empty in speaker view, and None where tiles hold several people each.
    """

    people: list[list[TrackSegment]] | None
    notes: list[Note]


@dataclass(frozen=True)
class _FirstLook:
    """What a few frames of a video show, as it is cached."""

    resembles_call: bool
    split: bool  # as in `Layout`


def detect_call(video: Video, job: Job, kept: KeptVideo | None = None) -> Call | None:
    """Track the call that `video` shows in its `kept` time; None if it is a camera's.

    A camera's video costs only a few keyframes.
    """
    if not _first_look(video, job, kept).resembles_call:
        return None
    quietly = replace(job, advance=lambda kind, seconds: job.advance(kind, 0.0))
    (pieces,) = extract(video, plan(video, []), [Step(TileExtractor)], quietly)
    if not kept or kept.is_whole:
        return call_from_samples(concatenate_records(pieces), video)
    return _kept_call(concatenate_records(pieces), kept)


def is_split_screen(video: Video, job: Job, kept: KeptVideo | None = None) -> bool:
    """Check whether people appear in separate pictures, even if the video is no call's."""
    return _first_look(video, job, kept).split


def call_from_samples(samples: TileSamples, video: Video) -> Call | None:
    """Track a call from the samples of its tiles, as a live session has them."""
    gallery = track_gallery(samples, Box(0, 0, video.width, video.height))
    return gallery and Call(gallery.people, list(_notes(video, *gallery, video.duration)))


def _first_look(video: Video, job: Job, kept: KeptVideo | None) -> _FirstLook:
    look = job.cache.step(_FirstLook, video.path, (), lambda: _look_at(video))
    if not look.resembles_call and kept and 2 * kept.seconds < video.duration:
        key = kept.spans.tolist()  # those keyframes may all have missed it
        return job.cache.step(_FirstLook, video.path, key, lambda: _look_at(video, kept))
    return look


def _look_at(video: Video, kept: KeptVideo | None = None) -> _FirstLook:
    """Check if a few frames show tiles, or one face at a time against different backdrops."""
    close_ups: list[Pixels] = []
    split = False

    def frames() -> Iterator[Frame]:
        keyframes = 0
        for frame in _keyframes(video):
            keyframes += 1
            yield frame
        cheap = video.width * video.height * video.rate * video.duration < _CHEAP_PIXELS
        if keyframes < _MIN_KEYFRAMES and (cheap or close_ups):
            yield from sparse_frames(video, _MIN_KEYFRAMES)

    for frame in sample_kept_frames(kept, _KEYFRAME_RANGE[0]) if kept else frames():
        layout = detect_layout(frame, colour_picture(frame))
        split |= layout.split
        if layout.call:
            return _FirstLook(True, split)
        if max((len(tile.faces) for tile in layout.tiles), default=0) == 1:
            close_ups.append(small_grey(frame))
    changes = (
        frame_difference(*pair)[0][np.maximum(*pair) > 0] for pair in combinations(close_ups, 2)
    )
    return _FirstLook(any(np.median(change) > _MIN_SCENE_CHANGE for change in changes), split)


def _keyframes(video: Video) -> Iterator[Frame]:
    count, last = int(np.clip(video.duration / _KEYFRAME_STEP, *_KEYFRAME_RANGE)), -np.inf
    for time in (np.arange(count) + 0.5) * video.duration / count:
        frame = next(read_frames(video, time, keys=video.duration), None)
        if frame and frame.time > last:
            last = frame.time
            yield frame


def _kept_call(samples: TileSamples, kept: KeptVideo) -> Call | None:
    """Track the call in the kept samples alone, with a cut wherever time was left out."""
    video, time = kept.video, samples.frames / VIDEO_RATE
    # Each stretch starts at its first sampled frame, as the one before the cut no longer holds.
    first = np.searchsorted(time, kept.spans[:, 0])
    spans = np.column_stack([np.r_[time, np.inf][first], kept.spans[:, 1]])
    sampled = spans[:, 0] < spans[:, 1]
    kept, cuts = replace(kept, spans=spans[sampled]), samples.frames[first[sampled]]
    samples = replace(
        samples,
        sudden=samples.sudden | np.isin(samples.frames, cuts),
        jumped=samples.jumped | np.isin(samples.tick, cuts),
    )
    columns = {}
    for name in (field.name for field in fields(samples)):
        tick = samples.frames if name in ("frames", "sudden", "call") else samples.tick
        columns[name] = getattr(samples, name)[contains(kept.spans, tick / VIDEO_RATE)]
    for name in ("frames", "tick"):
        joined_time = kept.joined_time(columns[name] / VIDEO_RATE)
        columns[name] = np.ceil((joined_time * VIDEO_RATE).round(6)).astype(int)
    if not (gallery := track_gallery(TileSamples(**columns), Box(0, 0, video.width, video.height))):
        return None
    people = gallery.people and list(map(kept.file_segments, gallery.people))
    speaker_view = intersect(kept.file_spans(gallery.speaker_view), kept.spans)
    return Call(people, list(_notes(video, people, speaker_view, kept.seconds)))


def _notes(
    video: Video, people: list[list[TrackSegment]] | None, speaker_view: Spans, seconds: float
) -> Iterator[Note]:
    name = video.path.name
    why = "One tile shows whoever is speaking, so nobody's movement can be followed"
    if people is None:
        text = "Its tiles hold several people each, so they were sought as in a room."
        yield Note(name, f"{text} Check the seats where a camera was off or tiles were rearranged.")
    elif people:
        text = f"This is a call with {len(people)} on camera. Each is measured only in a tile"
        yield Note(name, f"{text} that shows them live: not while frozen, off or sharing a screen.")
        if len(speaker_view):
            times = [
                f"{clock_time(a)} to {clock_time(b)}" for a, b in speaker_view[:_MAX_LISTED_SPANS]
            ]
            if len(speaker_view) > _MAX_LISTED_SPANS:
                times.append(f"{len(speaker_view) - _MAX_LISTED_SPANS} more times")
            text = f"It is in speaker view from {listing(times)}. {why}"
            often = 2 * duration(speaker_view) > seconds
            yield Note(name, f"{text}; only sound is measured then.", urgent=often)
    elif len(speaker_view):
        text = (
            "The picture cuts from one person to another, as an edited video or a call's speaker "
            "view does. Nobody's movement can be followed, so only sound is measured. To measure "
            "movement, use one uncut camera, or record the gallery view."
        )
        yield Note(name, text, urgent=True)
    else:
        text = "No tile of this call shows a person live, so only sound is measured."
        yield Note(name, text, urgent=True)
