"""Dense trajectories in each seat, with histograms of oriented gradients (HOG) around them.

The method is that of Wang et al. (2013). docs/method.md lists where this differs.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Pixels, Video, shrink
from teamsignals.sensing.video.boxes import area, box_slices, neighbours, overlap
from teamsignals.sensing.video.decode import Tick

DenseFlow: TypeAlias = Callable[[Pixels, Pixels], FloatArray]  # to (row, column, x and y)

# From Wang et al. (2013).
STEPS = 15  # of a trajectory, each a tick
_SPACING = 5  # pixels of a scale between seeds
_QUALITY = 0.001  # of the picture's highest corner response, which a seed must pass
_MIN_SD = 3**0.5  # pixels, of a trajectory's positions; less is static
_MAX_SD = 50.0  # pixels; more is erratic
_MAX_STEP = 20.0  # pixels; a step beyond both this and the next is a jump
_MAX_STEP_SHARE = 0.7  # of the path's length
TUBE = 32  # pixels a side of the volume around a trajectory
_SIDE_CELLS = 2  # along each side of the tube
_TIME_CELLS = 3
BINS = 8  # directions
CHANNELS = tuple(
    f"cell{cell + 1}_time{time + 1}_bin{direction + 1}"
    for cell, time, direction in np.ndindex(_SIDE_CELLS**2, _TIME_CELLS, BINS)
)

# Not from the paper.
_BLOCK = 5  # pixels a side of the 3×3 blocks in which change around a seed is judged
_MIN_CHANGE = 4.0  # grey levels; pixel noise with an SD of 6 gives 1.7 in such blocks
MAX_PER_TICK = 2  # trajectories in a seat: 3,600 in a segment, more than its mixtures need
HOG_SCALE = 255  # the stored byte for a descriptor value of 1
_CROP_SIDE = 176  # pixels; a crop has the area of such a square, and its seat's proportions
_CROP_SIDE_RANGE = (64, 512)  # pixels, so that a tube fits across the thinnest seat


class Paths(NamedTuple):
    """The trajectories that ended in one picture."""

    points: FloatArray  # (path, STEPS + 1, x and y)
    scales: IntArray  # (path,): 0 for the crop itself


class Tracker:
    """Tracks a dense grid of points at several scales. `mask` marks where they may start.

    Positions are x and y in pixels of the picture, at whichever scale a point was seeded.
    """

    def __init__(self, mask: BoolArray, flow: DenseFlow) -> None:
        self.mask, self._flow = mask, flow
        whole = np.array(mask.shape[::-1])
        count = 1 + int(2 * np.log2(whole.min() / (TUBE + 2)))
        self._sizes = np.rint(whole / 2 ** (np.arange(count)[:, None] / 2)).astype(int)
        self._zooms = self._sizes / whole
        # No more than a grid of seeds starts in a tick, but few cells are ever empty.
        capacity = (STEPS + 1) * (self._sizes // _SPACING).prod(axis=1)
        self._points = [np.empty((n, STEPS + 1, 2), np.float32) for n in capacity]
        self._steps = [np.empty(n, np.int64) for n in capacity]
        self._live = [0] * count
        self._pyramids: deque[list[Pixels]] = deque(maxlen=STEPS + 1)
        self._pictures = np.empty((STEPS + 1, *mask.shape), np.uint8)  # a ring, for the kernel
        self._fed = 0

    def advance(self, picture: Pixels) -> Paths:
        """Track into `picture`, and return the paths that end there, complete and not static."""
        before = self._pyramids[-1][0] if self._pyramids else picture
        flow = np.asarray(cv2.medianBlur(self._flow(before, picture), 3), np.float32)
        pyramid = [picture]
        for size in self._sizes[1:].tolist():
            pyramid.append(cv2.resize(pyramid[-1], size))
        self._pyramids.append(pyramid)
        ended = []
        for scale, level in enumerate(pyramid):
            points, steps = self._points[scale], self._steps[scale]
            live, done = _advance_paths(points, steps, self._live[scale], flow)
            response = np.asarray(cv2.cornerMinEigenVal(level, 3), np.float32)
            min_response = _QUALITY * float(response.max())
            self._live[scale] = _seed_paths(
                points, steps, live, response, min_response, self.mask, self._fed
            )
            ended.append(done)
        self._pictures[self._fed % (STEPS + 1)] = picture
        self._fed += 1
        scales = np.repeat(np.arange(len(ended)), [len(done) for done in ended])
        paths = np.concatenate(ended)
        kept = np.flatnonzero(is_valid_path(paths))
        kept = kept[_seed_changed(paths[kept], self._pictures, self._fed)]
        return Paths(paths[kept], scales[kept])

    def describe(self, points: FloatArray, scale: int) -> FloatArray:
        """Compute the HOG of a path that has just ended, at the scale at which it was seeded."""
        pictures = [pyramid[scale] for pyramid in self._pyramids]
        return hog(pictures[:-1], (points[:-1] + 0.5) * self._zooms[scale] - 0.5)


@dataclass(frozen=True)
class Trajectories:
    """Descriptors, a row for each trajectory, in order of time."""

    last: NDArray[np.int32]  # the tick at which it ends
    seat: NDArray[np.uint8]
    hog: NDArray[np.uint8]  # (trajectory, channel)


class TrajectoryExtractor:
    """Track dense trajectories in each seat, and describe a reproducible sample of them."""

    RECORD: ClassVar[type] = Trajectories

    def __init__(self, video: Video, seats: Sequence[Box]) -> None:
        self._seats, self._scale = list(seats), video.grey_size[0] / video.width
        self._trackers: dict[int, Tracker] = {}
        self._expected = -1
        self._origins: list[tuple[int, int]] = []
        self._descriptors: list[FloatArray] = []

    def feed(self, tick: Tick) -> None:
        if tick.number != self._expected:  # nothing is followed across a gap
            self._trackers.clear()
        self._expected = tick.number + 1
        if tick.boxes and list(tick.boxes) != self._seats:
            self._move_seats(list(tick.boxes))
        for index, seat in enumerate(self._seats):
            if not area(seat):
                continue
            if index not in self._trackers:
                self._trackers[index] = Tracker(_seed_mask(seat, self._seats), dense_flow())
            tracker = self._trackers[index]
            picture = tick.frames[-1].grey[box_slices(seat, self._scale)]
            paths = tracker.advance(_resize_crop(picture, seat))
            kept = np.arange(len(paths.points))
            if len(kept) > MAX_PER_TICK:
                # A draw that all seats shared would favour the same part of everyone at once.
                draw = np.random.default_rng([tick.number, *seat])
                kept = draw.choice(kept, MAX_PER_TICK, replace=False)
            for path in kept:
                self._origins.append((tick.number, index))
                self._descriptors.append(tracker.describe(paths.points[path], paths.scales[path]))

    def _move_seats(self, seats: list[Box]) -> None:
        """End the paths of each box that has moved, so that a walk leaves none."""
        for index, tracker in list(self._trackers.items()):
            if seats[index] == self._seats[index]:
                tracker.mask = _seed_mask(seats[index], seats)
            else:
                del self._trackers[index]
        self._seats = seats

    def finish(self) -> Trajectories:
        last, seat = np.array(self._origins, np.int32).reshape(-1, 2).T
        hog = np.rint(HOG_SCALE * np.reshape(self._descriptors, (-1, len(CHANNELS))))
        return Trajectories(last, seat.astype(np.uint8), hog.astype(np.uint8))


def hog(pictures: Sequence[Pixels], points: FloatArray) -> FloatArray:
    """Compute the HOG descriptor of the tube through `points`: x and y in each of `pictures`.

    A tube is pushed inside the picture, whose outermost pixels serve only for the differences.
    """
    corners = np.floor(points + 0.5).astype(int) - TUBE // 2 - 1
    corners = corners.clip(0, np.subtract(pictures[0].shape[::-1], TUBE + 2))
    tube = np.array(
        [
            picture[y : y + TUBE + 2, x : x + TUBE + 2]
            for picture, (x, y) in zip(pictures, corners.tolist(), strict=True)
        ],
        np.float32,
    )
    across = tube[:, 1:-1, 2:] - tube[:, 1:-1, :-2]
    down = tube[:, 2:, 1:-1] - tube[:, :-2, 1:-1]
    polar = cv2.cartToPolar(across.reshape(-1, TUBE), down.reshape(-1, TUBE))
    counts = _histograms(*(np.asarray(part, np.float32) for part in polar))
    return np.asarray(np.sqrt(counts.ravel() / max(counts.sum(), 1.0)))


def dense_flow() -> DenseFlow:
    """Make a dense optical flow by inverse search (DIS; Kroeger et al. 2016).

    The settings differ from the fast presets, which track worse than Farnebäck's flow.
    """
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setPatchSize(12)
    search.setPatchStride(10)
    search.setGradientDescentIterations(6)

    def flow(*pictures: Pixels) -> FloatArray:
        # Sharp edges bias the search by a fraction of a pixel, which adds up along a path.
        before, after = (cv2.GaussianBlur(picture, (3, 3), 0) for picture in pictures)
        return np.asarray(search.calc(before, after, None))  # type: ignore[call-overload]

    return flow


@numba.njit(cache=True, nogil=True)
def is_valid_path(paths: FloatArray) -> BoolArray:
    """Mark the `paths` (path, point, x and y) that are not static or erratic, and do not jump."""
    kept = np.zeros(len(paths), np.bool_)
    for i in range(len(paths)):
        x, y = paths[i, :, 0], paths[i, :, 1]
        if _MIN_SD <= max(x.std(), y.std()) <= _MAX_SD:
            longest = length = 0.0
            for k in range(1, len(x)):
                step = np.hypot(x[k] - x[k - 1], y[k] - y[k - 1])
                longest, length = max(longest, step), length + step
            kept[i] = longest <= _MAX_STEP or longest <= _MAX_STEP_SHARE * length
    return kept


@numba.njit(cache=True, nogil=True)
def _histograms(magnitude: FloatArray, angle: FloatArray) -> FloatArray:
    """Bin gradients of shape (picture × row, column), each split between its two nearest bins."""
    counts = np.zeros((_SIDE_CELLS**2, _TIME_CELLS, BINS))
    side = TUBE // _SIDE_CELLS
    for row in range(len(angle)):
        time, first = row * _TIME_CELLS // len(angle), row % TUBE // side * _SIDE_CELLS
        for column in range(TUBE):
            turn = angle[row, column] * (BINS / (2 * np.pi))
            below, cell = int(turn), first + column // side
            above = magnitude[row, column] * (turn - below)
            counts[cell, time, below % BINS] += magnitude[row, column] - above
            counts[cell, time, (below + 1) % BINS] += above
    return counts


@numba.njit(cache=True, nogil=True)
def _advance_paths(
    points: FloatArray, steps: IntArray, live: int, flow: FloatArray
) -> tuple[int, FloatArray]:
    """Move the first `live` paths a step. Returns how many go on, and the completed ones."""
    rows, columns, _ = flow.shape
    ended, count = np.empty((live, STEPS + 1, 2), np.float32), 0
    for i in range(live - 1, -1, -1):
        x, y = points[i, steps[i], 0], points[i, steps[i], 1]
        row, column = int(y + 0.5), int(x + 0.5)
        x, y = x + flow[row, column, 0], y + flow[row, column, 1]
        steps[i] += 1
        points[i, steps[i], 0], points[i, steps[i], 1] = x, y
        inside = 0 <= x <= columns - 1 and 0 <= y <= rows - 1
        if inside and steps[i] < STEPS:
            continue
        live -= 1
        for k in range(STEPS + 1):
            for axis in range(2):
                ended[count, k, axis] = points[i, k, axis]
                points[i, k, axis] = points[live, k, axis]
        steps[i] = steps[live]
        count += inside
    return live, ended[:count]


@numba.njit(cache=True, nogil=True)
def _seed_paths(
    points: FloatArray,
    steps: IntArray,
    live: int,
    response: FloatArray,
    min_response: float,
    mask: BoolArray,
    fed: int,
) -> int:
    """Start a path in each grid cell that has a corner and no path. Returns the number live."""
    zoom_y, zoom_x = response.shape[0] / mask.shape[0], response.shape[1] / mask.shape[1]
    rows, columns = response.shape[0] // _SPACING, response.shape[1] // _SPACING
    taken = np.zeros((rows + 1, columns + 1), np.bool_)
    for i in range(live):
        x, y = points[i, steps[i], 0] + 0.5, points[i, steps[i], 1] + 0.5
        taken[int(y * zoom_y / _SPACING), int(x * zoom_x / _SPACING)] = True
    for row in range(rows):
        for column in range(columns):
            # The first seeds are spread over a second, or all seats' paths would end in step.
            if taken[row, column] or (4 * row + column) % STEPS > fed:
                continue
            v, u = row * _SPACING + _SPACING // 2, column * _SPACING + _SPACING // 2
            x, y = (u + 0.5) / zoom_x - 0.5, (v + 0.5) / zoom_y - 0.5
            if response[v, u] > min_response and mask[int(y + 0.5), int(x + 0.5)]:
                points[live, 0, 0], points[live, 0, 1], steps[live] = x, y, 0
                live += 1
    return live


@numba.njit(cache=True, nogil=True)
def _seed_changed(paths: FloatArray, ring: Pixels, oldest: int) -> BoolArray:
    """Mark the paths whose seed's surroundings have changed when the path is farthest away.

    On a plain wall, flow follows the sensor's noise far enough to pass for movement.
    """
    changed, side = np.zeros(len(paths), np.bool_), 3 * _BLOCK
    for i in range(len(paths)):
        x, y = paths[i, 0, 0], paths[i, 0, 1]
        farthest = np.hypot(paths[i, :, 0] - x, paths[i, :, 1] - y).argmax()
        before, after = ring[oldest % len(ring)], ring[(oldest + farthest) % len(ring)]
        top = min(max(int(y + 0.5) - side // 2, 0), before.shape[0] - side)
        left = min(max(int(x + 0.5) - side // 2, 0), before.shape[1] - side)
        blocks = np.zeros((3, 3))
        for row in range(side):
            for column in range(side):
                at = top + row, left + column
                blocks[row // _BLOCK, column // _BLOCK] += float(after[at]) - float(before[at])
        changed[i] = blocks.std() > _MIN_CHANGE * _BLOCK**2  # the SD ignores a change of light
    return changed


def _seed_mask(seat: Box, seats: Sequence[Box]) -> BoolArray:
    """Mark the part of the crop that is no neighbour's: shared shapes would pass for mimicry."""
    mask = np.full((seat.height, seat.width), 255, np.uint8)
    for other in neighbours(seat, seats):
        x, y, width, height = overlap(seat, other)
        mask[y - seat.y :, x - seat.x :][:height, :width] = 0
    return _resize_crop(mask, seat) > 127


def _resize_crop(picture: Pixels, seat: Box) -> Pixels:
    """Resize a seat's `picture` to the fixed area."""
    width, height = _crop_size(seat)
    return cv2.resize(shrink(picture, 2 * width - 1, 2 * height - 1), (width, height))


def _crop_size(seat: Box) -> tuple[int, int]:
    sides = np.multiply([seat.width, seat.height], _CROP_SIDE / area(seat) ** 0.5)
    width, height = np.rint(sides.clip(*_CROP_SIDE_RANGE))
    return int(width), int(height)
