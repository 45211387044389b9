"""JPEG crops of each seat's body and face, for the performance network, and smile detection.

The network reads a few minutes of a long meeting, and which ones is known only once the meeting has
been analyzed. So crops are cut in a pass of their own, which seeks to the times that are wanted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from teamsignals.core import settings
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box, Source
from teamsignals.formats.media.video import Frame, Pixels, Video, open_video, shrink
from teamsignals.models import blazepose
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.boxes import SeatedVideo, area, neighbour_boxes
from teamsignals.sensing.video.decode import Piece, Step, Tick, extract, plan
from teamsignals.sensing.video.landmarks import MESH_EYE_CORNERS, Head, find_seated_face

BODY_PIXELS = 112  # a side of a stored crop of a body
_FACE_PIXELS = 96  # and of a face
FACE_SQUARE = 0.85  # shoulder widths across a face's crop, which is 1.5 times the face
_DETECT_EVERY = 4  # ticks between face detections: a step of the network
_TICKS_PER_CROP: dict[str | None, int] = {"steps": _DETECT_EVERY, "frames": 1}  # by `video.crops`
_MIN_SEEK = 150  # ticks; a seek goes back to a keyframe, and x264 puts those up to 10 s apart
_JPEG_QUALITY = 85  # at which a crop takes about 3 kB

# Heuristic values.
_MIN_FACE_CROP = 36  # pixels of the video across the crop, for a face of 24; 20 is unreadable
MIN_SMILE_CROP = 72  # the same for judging a smile, for a face of 48
_MIN_SMILE = 0.66  # eye spans; plain talk stayed under it, and an acted smile was about 0.7

# Points of MediaPipe's face mesh.
_MOUTH_CORNERS = [61, 291]
_UNDER_NOSE = 2
_BROW = 168
_UPPER_LIP = 13


@dataclass(frozen=True)
class Crops:
    """The crops of some ticks. `jpegs` holds them end to end, in the order of `lengths`."""

    ticks: IntArray
    lengths: IntArray  # (tick, seat, 2): bytes of the body and of the face, 0 if there is none
    face_sides: FloatArray  # (tick, seat): pixels of the video across the face's crop
    jpegs: Pixels


class CropExtractor:
    """Crop each seat's body and face at `every` so many ticks, or `only` at some of those.

    The body's crop is the box, so that movement shows in it.
    """

    RECORD: ClassVar[type] = Crops

    def __init__(
        self,
        video: Video,
        seats: Sequence[Box],
        *,
        every: int = _DETECT_EVERY,
        only: Sequence[int] | None = None,
    ) -> None:
        self._seats, self._every = seats, every
        self._only = None if only is None else frozenset(only)
        self._heads: list[Head | None] = []
        self._ticks: list[int] = []
        self._sides: list[float] = []
        self._jpegs: list[bytes] = []

    def feed(self, tick: Tick) -> None:
        if tick.number % self._every or (self._only is not None and tick.number not in self._only):
            return
        frame, seats = tick.frames[-1], tick.boxes or self._seats
        if not self._ticks or tick.number // _DETECT_EVERY > self._ticks[-1] // _DETECT_EVERY:
            self._heads = [
                find_seated_face(frame, seat, neighbour_boxes(seat, seats)) if area(seat) else None
                for seat in seats
            ]
        self._ticks.append(tick.number)
        for seat, head in zip(seats, self._heads, strict=True):
            side = FACE_SQUARE * head.size if head else 0.0
            face = b""
            if head and side >= _MIN_FACE_CROP:
                face = _encode_crop(frame, (*(head.at - side / 2), side, side), _FACE_PIXELS)
            self._sides.append(side)
            self._jpegs += [_encode_crop(frame, seat, BODY_PIXELS) if area(seat) else b"", face]

    def finish(self) -> Crops:
        shape = len(self._ticks), len(self._seats)
        return Crops(
            np.array(self._ticks, np.int64),
            np.array([len(jpeg) for jpeg in self._jpegs], np.int64).reshape(*shape, 2),
            np.array(self._sides, np.float32).reshape(shape),
            np.frombuffer(b"".join(self._jpegs), np.uint8),
        )


class Crop(NamedTuple):
    """One person's JPEGs at one of the times asked for. `face` is empty if none is readable."""

    instant: int
    member: int
    body: Pixels
    face: Pixels
    face_side: float


def decode_crop(jpeg: Pixels, side: int) -> Pixels:
    """Decode a crop as RGB, `side` pixels square."""
    picture = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
    assert picture is not None
    interpolation = cv2.INTER_AREA if side < len(picture) else cv2.INTER_CUBIC
    return cv2.resize(picture, (side, side), interpolation=interpolation)


def detect_smile(jpeg: Pixels) -> float:
    """Return 1 if the face in a crop smiles, 0 if not, and NaN if there is no face.

    A smile is a wide mouth with raised corners. No emotion is claimed.
    """
    points = blazepose.face_mesh(decode_crop(jpeg, blazepose.MESH_PIXELS))
    return np.nan if points is None else float(_smile_size(points) >= _MIN_SMILE)


def crop_step(options: settings.Video) -> Step:
    """Describe the cropping of a whole video in the main pass, which `video.crops` asks for."""
    return Step(CropExtractor, {"every": _TICKS_PER_CROP[options.crops]}, deferred=True)


def crops_at(
    rows: Sequence[Source],
    people: Sequence[str],
    times: FloatArray,
    present: BoolArray,
    job: Job,
    *,
    every: int = _DETECT_EVERY,
) -> Iterator[Crop]:
    """Yield each person's nearest crop to each of `times`.

    Parameters
    ----------
    rows : sequence of Source
        The resolved video rows. Of a person's rows that hold at once, the first wins.
    people : sequence of str
        The names that `Crop.member` indexes.
    times : array of shape (time,)
        Seconds on the meeting's clock, which `Crop.instant` indexes.
    present : array of shape (time, person)
        Where a crop is wanted.
    every : int
        Crops are taken at ticks that are multiples of this.
    """
    wanted, reach = present.copy(), every / 2 + 1e-6
    for path in dict.fromkeys(row.path for row in rows):
        seated = [row for row in rows if row.path == path and row.box]
        if not seated:
            continue
        seated_video = SeatedVideo(open_video(path), seated)
        pieces = plan(seated_video.video, seated_video.seats)
        if _TICKS_PER_CROP.get(job.settings.video.crops) == every:
            step = crop_step(job.settings.video)
        else:
            clocks = dict.fromkeys(row.clock for row in seated)
            asked = times[present.any(axis=1)].astype(np.float64)
            exact = np.concatenate([clock.to_source(asked) for clock in clocks]) * VIDEO_RATE
            either_side = np.r_[np.ceil((exact - reach) / every), np.floor((exact + reach) / every)]
            only = np.unique(either_side).astype(np.int64) * every
            step = Step(CropExtractor, {"every": every, "only": only.tolist()}, deferred=True)
            pieces = list(_pieces_around(only, pieces, seated_video.video))
        if not pieces:
            continue
        (records,) = extract(seated_video.video, pieces, [step], job)
        tracks = seated_video.tracks()
        for (seats, _, _), load in zip(pieces, records, strict=True):
            piece = load()
            ends = np.cumsum(piece.lengths).reshape(piece.lengths.shape)
            for row, place in tracks:
                if row.person not in people or not len(piece.ticks):
                    continue
                member, seat = people.index(row.person), seats.index(place)
                tick = row.clock.to_source(times.astype(np.float64)) * VIDEO_RATE
                nearest = np.searchsorted((piece.ticks[:-1] + piece.ticks[1:]) / 2, tick)
                near = np.abs(piece.ticks[nearest] - tick) <= reach
                near &= piece.lengths[nearest, seat, 0] > 0
                covered = wanted[:, member] & near & (times >= row.start) & (times < row.end)
                wanted[covered, member] = False
                for instant in np.flatnonzero(covered).tolist():
                    at = nearest[instant], seat
                    spans = zip(ends[at] - piece.lengths[at], ends[at], strict=True)
                    body, face = (piece.jpegs[first:last].copy() for first, last in spans)
                    yield Crop(instant, member, body, face, float(piece.face_sides[at]))


def _smile_size(points: FloatArray) -> float:
    """Measure the mouth's width plus the rise of its corners, in eye spans, all in 3-D."""
    span, width = (
        np.linalg.norm(np.subtract(*points[p])) for p in (MESH_EYE_CORNERS, _MOUTH_CORNERS)
    )
    up = points[_BROW] - points[_UNDER_NOSE]
    rise = (points[_MOUTH_CORNERS].mean(axis=0) - points[_UPPER_LIP]) @ up / np.linalg.norm(up)
    return float((width + rise) / span)


def _pieces_around(ticks: IntArray, pieces: Sequence[Piece], video: Video) -> Iterator[Piece]:
    """Cut `pieces` down to the runs of sorted `ticks`, with a new one wherever a seek pays."""
    for seats, first, last in pieces:
        inside = ticks[(ticks >= first) & (ticks < (last or np.inf))]
        # Past the stated end there may be more pictures, but nothing to seek to.
        gaps = np.diff(np.minimum(inside, video.duration * VIDEO_RATE))
        for run in np.split(inside, np.flatnonzero(gaps > _MIN_SEEK) + 1):
            if len(run):
                yield Piece(seats, int(run[0]), int(run[-1]) + 1)


def _encode_crop(frame: Frame, region: Sequence[float], side: int) -> bytes:
    """Encode `region` as a JPEG, stretched to a square so that no neighbour is in it."""
    sampled = side * (2 if max(region[2:]) > 2 * side else 1)  # to average, rather than skip
    picture = shrink(frame.colour(region, sampled, sampled), side, side)
    _, jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return jpeg.tobytes()
