"""Dense trajectories in each seat, and the HOG descriptors of a sample of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import area, neighbours, overlap, window
from teamsignals.extract.ticks import Tick
from teamsignals.extract.trajectories_hog import CHANNELS
from teamsignals.extract.trajectories_paths import Tracker, dense_flow
from teamsignals.formats.frames import Pixels, Video, shrink

MOST_PER_TICK = 2  # in a seat: 3,600 in a segment, more than its mixtures need
BYTE = 255  # stands for a descriptor value of 1

_CROP = 176  # pixels: a crop has the area of a square of this side, and its seat's proportions
_CROP_SIDES = (64, 512)  # pixels, so that a tube fits across the thinnest seat


@dataclass(frozen=True)
class Trajectories:
    """A row for each trajectory, in order of time."""

    VERSION: ClassVar[int] = 2

    last: NDArray[np.int32]  # the tick at which it ends
    seat: NDArray[np.uint8]
    hog: NDArray[np.uint8]  # (trajectory, channel)


class TrajectoryExtractor:
    """Tracks every seed, and describes a seeded draw of those that moved."""

    RECORD: ClassVar[type] = Trajectories

    def __init__(self, video: Video, seats: Sequence[Box]) -> None:
        self._seats, self._scale = seats, video.grey_size[0] / video.width
        self._own = [_own_pixels(seat, seats) for seat in seats]
        self._trackers: list[Tracker] = []
        self._expected = -1
        self._places: list[tuple[int, int]] = []
        self._descriptors: list[FloatArray] = []

    def feed(self, tick: Tick) -> None:
        if tick.number != self._expected:  # nothing is followed across a gap
            self._trackers = [Tracker(own, dense_flow()) for own in self._own]
        self._expected = tick.number + 1
        for index, (seat, tracker) in enumerate(zip(self._seats, self._trackers, strict=True)):
            paths = tracker.advance(crop(tick.frames[-1].grey[window(seat, self._scale)], seat))
            kept = np.arange(len(paths.points))
            if len(kept) > MOST_PER_TICK:
                # A draw that all seats shared would favour the same part of everyone at once.
                draw = np.random.default_rng([tick.number, *seat])
                kept = draw.choice(kept, MOST_PER_TICK, replace=False)
            for path in kept:
                self._places.append((tick.number, index))
                self._descriptors.append(tracker.describe(paths.points[path], paths.scales[path]))

    def finish(self) -> Trajectories:
        last, seat = np.array(self._places, np.int32).reshape(-1, 2).T
        hog = np.rint(BYTE * np.reshape(self._descriptors, (-1, len(CHANNELS))))
        return Trajectories(last, seat.astype(np.uint8), hog.astype(np.uint8))


def crop(picture: Pixels, seat: Box) -> Pixels:
    """The `picture` of a seat at the fixed size."""
    width, height = _crop_size(seat)
    return cv2.resize(shrink(picture, 2 * width - 1, 2 * height - 1), (width, height))


def _crop_size(seat: Box) -> tuple[int, int]:
    sides = np.multiply([seat.width, seat.height], _CROP / area(seat) ** 0.5)
    width, height = np.rint(sides.clip(*_CROP_SIDES))
    return int(width), int(height)


def _own_pixels(seat: Box, seats: Sequence[Box]) -> BoolArray:
    """The crop less what is also a neighbour's, as the same shapes in both would be mimicry."""
    own = np.full((seat.height, seat.width), 255, np.uint8)
    for other in neighbours(seat, seats):
        x, y, width, height = overlap(seat, other)
        own[y - seat.y :, x - seat.x :][:height, :width] = 0
    return crop(own, seat) > 127
