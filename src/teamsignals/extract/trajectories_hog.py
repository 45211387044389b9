"""Histograms of oriented gradients (HOG) in the tube around a trajectory."""

from collections.abc import Sequence

import cv2
import numba
import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.formats.frames import Pixels

# Wang et al. (2013): a tube's side in pixels, its cells along a side and in time, and directions.
TUBE, SIDE_CELLS, TIME_CELLS, BINS = 32, 2, 3, 8
CHANNELS = tuple(
    f"cell{cell + 1}_time{time + 1}_bin{direction + 1}"
    for cell, time, direction in np.ndindex(SIDE_CELLS**2, TIME_CELLS, BINS)
)


def hog(pictures: Sequence[Pixels], points: FloatArray) -> FloatArray:
    """The `CHANNELS` of the tube through `points`: x and y in each of `pictures`.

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


@numba.njit(cache=True, nogil=True)
def _histograms(strength: FloatArray, angle: FloatArray) -> FloatArray:
    """Gradients of shape (picture × row, column), each split between its two nearest bins."""
    counts = np.zeros((SIDE_CELLS**2, TIME_CELLS, BINS))
    side = TUBE // SIDE_CELLS
    for row in range(len(angle)):
        time, first = row * TIME_CELLS // len(angle), row % TUBE // side * SIDE_CELLS
        for column in range(TUBE):
            turn = angle[row, column] * (BINS / (2 * np.pi))
            below, cell = int(turn), first + column // side
            above = strength[row, column] * (turn - below)
            counts[cell, time, below % BINS] += strength[row, column] - above
            counts[cell, time, (below + 1) % BINS] += above
    return counts
