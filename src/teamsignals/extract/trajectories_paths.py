"""Following a dense grid of points through one seat's crop (Wang et al. 2013).

Positions are x and y in pixels of the crop, whatever the scale at which a point was seeded.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import cv2
import numba
import numpy as np

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.extract.trajectories_hog import TUBE, hog
from teamsignals.formats.frames import Pixels

DenseFlow: TypeAlias = Callable[[Pixels, Pixels], FloatArray]  # to (row, column, x and y)

# Wang et al. (2013)
STEPS = 15  # of a trajectory, each a tick
_SPACING = 5  # pixels of a scale between seeds
_QUALITY = 0.001  # of the picture's highest corner response
_STATIC, _ERRATIC = 3**0.5, 50.0  # pixels: SDs of a trajectory's positions
_JUMP, _JUMP_SHARE = 20.0, 0.7  # pixels of one step, and its share of the path

_BLOCK = 5  # pixels a side of the 3×3 blocks in which change around a seed is judged
_LEAST_CHANGE = 4.0  # grey levels; pixel noise with an SD of 6 gives 1.7 in such blocks


class Paths(NamedTuple):
    points: FloatArray  # (path, STEPS + 1, x and y)
    scales: IntArray  # (path,): 0 for the crop itself


def dense_flow() -> DenseFlow:
    """Dense inverse search (Kroeger et al. 2016). Its fast presets track worse than Farnebäck."""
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


class Tracker:
    """Follows points through pictures of the shape of `own`, which marks where they may start."""

    def __init__(self, own: BoolArray, flow: DenseFlow) -> None:
        self._own, self._flow = own, flow
        whole = np.array(own.shape[::-1])
        count = 1 + int(2 * np.log2(whole.min() / (TUBE + 2)))
        self._sizes = np.rint(whole / 2 ** (np.arange(count)[:, None] / 2)).astype(int)
        self._zooms = self._sizes / whole
        # No more than a grid of seeds starts in a tick, but few cells are ever empty.
        places = (STEPS + 1) * (self._sizes // _SPACING).prod(axis=1)
        self._points = [np.empty((n, STEPS + 1, 2), np.float32) for n in places]
        self._steps = [np.empty(n, np.int64) for n in places]
        self._live = [0] * count
        self._pyramids: deque[list[Pixels]] = deque(maxlen=STEPS + 1)
        self._pictures = np.empty((STEPS + 1, *own.shape), np.uint8)  # a ring, for the kernel
        self._fed = 0

    def advance(self, picture: Pixels) -> Paths:
        """The paths that end in `picture`, having stayed inside for `STEPS` steps and moved."""
        before = self._pyramids[-1][0] if self._pyramids else picture
        flow = np.asarray(cv2.medianBlur(self._flow(before, picture), 3), np.float32)
        pyramid = [picture]
        for size in self._sizes[1:].tolist():
            pyramid.append(cv2.resize(pyramid[-1], size))
        self._pyramids.append(pyramid)
        ended = []
        for scale, level in enumerate(pyramid):
            points, steps = self._points[scale], self._steps[scale]
            live, done = _follow(points, steps, self._live[scale], flow)
            response = np.asarray(cv2.cornerMinEigenVal(level, 3), np.float32)
            least = _QUALITY * float(response.max())
            self._live[scale] = _sow(points, steps, live, response, least, self._own, self._fed)
            ended.append(done)
        self._pictures[self._fed % (STEPS + 1)] = picture
        self._fed += 1
        scales = np.repeat(np.arange(len(ended)), [len(done) for done in ended])
        paths = np.concatenate(ended)
        kept = np.flatnonzero(moving(paths))
        kept = kept[_changed(paths[kept], self._pictures, self._fed)]
        return Paths(paths[kept], scales[kept])

    def describe(self, points: FloatArray, scale: int) -> FloatArray:
        """The HOG of a path that has just ended, at the scale at which it was seeded."""
        pictures = [pyramid[scale] for pyramid in self._pyramids]
        return hog(pictures[:-1], (points[:-1] + 0.5) * self._zooms[scale] - 0.5)


@numba.njit(cache=True, nogil=True)
def moving(paths: FloatArray) -> BoolArray:
    """Which of `paths` (path, point, x and y) are neither static nor erratic, and make no jump."""
    kept = np.zeros(len(paths), np.bool_)
    for i in range(len(paths)):
        x, y = paths[i, :, 0], paths[i, :, 1]
        if _STATIC <= max(x.std(), y.std()) <= _ERRATIC:
            longest = length = 0.0
            for k in range(1, len(x)):
                step = np.hypot(x[k] - x[k - 1], y[k] - y[k - 1])
                longest, length = max(longest, step), length + step
            kept[i] = longest <= _JUMP or longest <= _JUMP_SHARE * length
    return kept


@numba.njit(cache=True, nogil=True)
def _changed(paths: FloatArray, ring: Pixels, oldest: int) -> BoolArray:
    """Whether the picture at each path's seed has changed by the time the path is farthest away.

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
        changed[i] = blocks.std() > _LEAST_CHANGE * _BLOCK**2  # the SD ignores a change of light
    return changed


@numba.njit(cache=True, nogil=True)
def _follow(
    points: FloatArray, steps: IntArray, live: int, flow: FloatArray
) -> tuple[int, FloatArray]:
    """Move the first `live` paths a step. Gives the number that go on, and those that ended."""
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
def _sow(
    points: FloatArray,
    steps: IntArray,
    live: int,
    response: FloatArray,
    least: float,
    own: BoolArray,
    fed: int,
) -> int:
    """Start a path in each grid cell that has a corner and no path. Gives the number now live."""
    zoom_y, zoom_x = response.shape[0] / own.shape[0], response.shape[1] / own.shape[1]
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
            if response[v, u] > least and own[int(y + 0.5), int(x + 0.5)]:
                points[live, 0, 0], points[live, 0, 1], steps[live] = x, y, 0
                live += 1
    return live
