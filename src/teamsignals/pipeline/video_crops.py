"""The crops of a meeting's people at chosen times of its clock."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from teamsignals.core import settings
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray
from teamsignals.core.study import Source
from teamsignals.extract.crops import LOOK_EVERY, CropExtractor
from teamsignals.formats.frames import Pixels
from teamsignals.formats.video import open_video
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.video_pass import Step, extract, plan
from teamsignals.pipeline.video_shots import Shot


class Crop(NamedTuple):
    """One person at one of the times asked for. `face` is empty if none could be read."""

    instant: int
    member: int
    body: Pixels
    face: Pixels
    face_side: float


def crop_step(options: settings.Video) -> Step:
    return Step(CropExtractor, {"every": _every(options)}, deferred=True)


def crops_at(
    rows: Sequence[Source], people: Sequence[str], times: FloatArray, present: BoolArray, job: Job
) -> Iterator[Crop]:
    """The nearest crop to each of `times`, wherever `present` (time, person) holds.

    `rows` are the video rows as resolved. Of a person's rows that hold at once, the first wins.
    """
    wanted, reach = present.copy(), _every(job.settings.video) / 2 + 1e-6
    for path in dict.fromkeys(row.path for row in rows):
        seated = [row for row in rows if row.path == path and row.box]
        if not seated:
            continue
        shot = Shot(open_video(path), seated)
        pieces = plan(shot.video, shot.places)
        (records,) = extract(shot.video, pieces, [crop_step(job.settings.video)], job)
        for (seats, _, _), load in zip(pieces, records, strict=True):
            piece = load()
            ends = np.cumsum(piece.lengths).reshape(piece.lengths.shape)
            for row in seated:
                if row.person not in people or row.box not in seats or not len(piece.ticks):
                    continue
                member, seat = people.index(row.person), seats.index(row.box)
                tick = row.clock.to_source(times.astype(np.float64)) * VIDEO_RATE
                nearest = np.searchsorted((piece.ticks[:-1] + piece.ticks[1:]) / 2, tick)
                near = np.abs(piece.ticks[nearest] - tick) <= reach
                own = wanted[:, member] & near & (times >= row.start) & (times < row.end)
                wanted[own, member] = False
                for instant in np.flatnonzero(own).tolist():
                    at = nearest[instant], seat
                    spans = zip(ends[at] - piece.lengths[at], ends[at], strict=True)
                    body, face = (piece.jpegs[first:last].copy() for first, last in spans)
                    yield Crop(instant, member, body, face, float(piece.face_sides[at]))


def _every(options: settings.Video) -> int:
    return 1 if options.crops == "frames" else LOOK_EVERY
