"""Each seat's body and face as small pictures, for the performance network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import others_than
from teamsignals.extract.sighting import Head, seated_face
from teamsignals.extract.ticks import Tick
from teamsignals.formats.frames import Frame, Pixels, Video, shrink

BODY_PIXELS, FACE_PIXELS = 112, 96
FACE_SQUARE = 0.85  # shoulder widths across a face's crop, which is 1.5 times the face
LOOK_EVERY = 4  # ticks between looks for the face: a step of the network
_LEAST_FACE_CROP = 36  # pixels of the video, for a face of 24. One of 20 cannot be read.
_QUALITY = 85  # of the JPEGs, which then take about 3 kB each


@dataclass(frozen=True)
class Crops:
    """The pictures of some ticks. `jpegs` holds them end to end, in the order of `lengths`."""

    VERSION: ClassVar[int] = 1

    ticks: IntArray
    lengths: IntArray  # (tick, seat, 2): bytes of the body and of the face, 0 if there is none
    face_sides: FloatArray  # (tick, seat): pixels of the video across the face's crop
    jpegs: Pixels


class CropExtractor:
    """A body's crop is its seat, so that movement stays in it. A face's follows the face."""

    RECORD: ClassVar[type] = Crops

    def __init__(self, video: Video, seats: Sequence[Box], *, every: int = LOOK_EVERY) -> None:
        self._seats, self._every = seats, every
        self._heads: list[Head | None] = []
        self._ticks: list[int] = []
        self._sides: list[float] = []
        self._jpegs: list[bytes] = []

    def feed(self, tick: Tick) -> None:
        if tick.number % self._every:
            return
        frame, seats = tick.frames[-1], self._seats
        if not self._heads or not tick.number % LOOK_EVERY:
            self._heads = [seated_face(frame, seat, others_than(seat, seats)) for seat in seats]
        self._ticks.append(tick.number)
        for seat, head in zip(seats, self._heads, strict=True):
            side = FACE_SQUARE * head.size if head else 0.0
            face = b""
            if head and side >= _LEAST_FACE_CROP:
                face = _jpeg(frame, (*(head.at - side / 2), side, side), FACE_PIXELS)
            self._sides.append(side)
            self._jpegs += [_jpeg(frame, seat, BODY_PIXELS), face]

    def finish(self) -> Crops:
        shape = len(self._ticks), len(self._seats)
        return Crops(
            np.array(self._ticks, np.int64),
            np.array([len(jpeg) for jpeg in self._jpegs], np.int64).reshape(*shape, 2),
            np.array(self._sides, np.float32).reshape(shape),
            np.frombuffer(b"".join(self._jpegs), np.uint8),
        )


def decoded(jpeg: Pixels, side: int) -> Pixels:
    """A crop as RGB, `side` pixels square."""
    picture = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
    assert picture is not None
    smaller = side < len(picture)
    return cv2.resize(
        picture, (side, side), interpolation=cv2.INTER_AREA if smaller else cv2.INTER_CUBIC
    )


def _jpeg(frame: Frame, region: Sequence[float], side: int) -> bytes:
    """`region` stretched to a square, so that no neighbour is in it."""
    sampled = side * (2 if max(region[2:]) > 2 * side else 1)  # to average, rather than skip
    picture = shrink(frame.colour(region, sampled, sampled), side, side)
    return cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[
        1
    ].tobytes()
