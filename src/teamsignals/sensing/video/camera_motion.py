"""Estimate the camera's own motion from the background, so that it can be taken out.

Corners outside everyone's box are tracked by Lucas–Kanade flow, and RANSAC fits a similarity
transform to them. A transform is two complex numbers, `a` and `b`: the point x + iy moves to
a (x + iy) + b.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.formats.media.video import Pixels, Video

Similarity = NDArray[np.complex128]  # (..., 2): a and b

STILL: Similarity = np.array([1, 0j])
UNKNOWN: Similarity = np.full(2, np.nan, complex)

# Heuristic values. Pixels are those of the grey picture.
_CORNERS = 80  # spread evenly, so that a ticker's many letters get few of them
_MIN_CORNERS = 12  # for the background to show anything
_MAX_RESIDUAL = 0.5  # pixels by which a corner of the background may miss the transform
_MIN_SHIFT = 0.05  # pixels; less is the flow's noise
_MIN_STILL_SHARE = 0.25  # of the corners; a camera that moves leaves fewer in place
_PROBE_TICKS = 8  # between looks at a camera that is still, and between choices of corners


class CameraTracker:
    """Follows the camera from tick to tick. While it is still, it is only probed now and then."""

    def __init__(self) -> None:
        self._corners = np.empty((0, 2), np.float32)
        self._previous: Pixels | None = None
        self._probed: Pixels | None = None
        self._moving = True  # until it is seen to be still
        self._ticks = 0

    def feed(
        self, earlier: Pixels, later: Pixels, background: Pixels
    ) -> tuple[Similarity, Similarity]:
        """Give the motion from `earlier` to `later`, and from the last tick's picture to `later`.

        `background` masks the pixels that are in nobody's box.
        """
        previous, self._previous = earlier if self._previous is None else self._previous, later
        if self._ticks % _PROBE_TICKS == 0:
            if self._moving:
                self._corners = background_corners(later, background)
            since = earlier if self._probed is None else self._probed
            least = _MIN_SHIFT * (1 if self._probed is None else _PROBE_TICKS**0.5)
            self._moving = estimate_motion(since, later, self._corners, least) is not STILL
            self._probed = later
        self._ticks += 1
        if not self._moving:
            return STILL, STILL
        # With a least shift, a slow zoom would be taken out in fits and starts.
        pair = estimate_motion(earlier, later, self._corners, 0.0)
        same = previous is earlier
        return pair, pair if same else estimate_motion(previous, later, self._corners, 0.0)


def background_corners(grey: Pixels, background: Pixels | None = None) -> FloatArray:
    """Choose points (corner, 2) that flow can track, among the pixels masked as `background`."""
    spacing = (grey.size / _CORNERS) ** 0.5 / 2
    corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.01, spacing, mask=background)
    return np.reshape([] if corners is None else corners, (-1, 2)).astype(np.float32)


def estimate_motion(
    before: Pixels, after: Pixels, corners: FloatArray, min_shift: float = _MIN_SHIFT
) -> Similarity:
    """Find how the background moved between two grey pictures.

    The result is `STILL` under `min_shift`, and where the background is too bare to tell. It is
    `UNKNOWN` where that moved, but not as one: at a cut, or with strong parallax.
    """
    if len(corners) < _MIN_CORNERS:
        return STILL
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy())
    shift = np.where(found.ravel(), np.linalg.norm(moved - corners, axis=1), np.inf)
    if np.quantile(shift, _MIN_STILL_SHARE, method="lower") < min_shift:
        return STILL
    matrix, inliers = cv2.estimateAffinePartial2D(corners, moved, None, cv2.RANSAC, _MAX_RESIDUAL)
    agreed = corners[np.logical_and(inliers, found).ravel()]
    if 2 * len(agreed) < len(corners) or 2 * np.ptp(agreed[:, 0]) < np.ptp(corners[:, 0]):
        return STILL if np.mean(shift < _MAX_RESIDUAL) >= _MIN_STILL_SHARE else UNKNOWN
    motion = matrix[0, [0, 2]] + 1j * matrix[1, [0, 2]]
    shifts = np.abs((motion[0] - 1) * (agreed @ [1, 1j]) + motion[1])
    return motion if shifts.max() >= min_shift else STILL


def compensated(before: Pixels, after: Pixels, motion: Similarity) -> Pixels:
    """Warp `before` to the camera of `after`, from which whatever it did not show is copied."""
    if motion is STILL or motion is UNKNOWN:
        return before
    a, b = motion
    matrix = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
    return cv2.warpAffine(
        before, matrix, before.shape[::-1], after.copy(), cv2.INTER_CUBIC, cv2.BORDER_TRANSPARENT
    )


def is_moving(steps: Similarity, video: Video) -> BoolArray:
    """Mark the `steps` (tick, 2) that shift a corner of the picture by more than noise."""
    corners = np.array([0, video.width, 1j * video.height, video.width + 1j * video.height])
    shift = np.abs((steps[:, :1] - 1) * corners + steps[:, 1:]).max(axis=1)
    return np.asarray(~(shift < _MIN_SHIFT * video.width / video.grey_size[0]))


def accumulated(steps: Similarity) -> Similarity:
    """Chain each tick's motion (tick, 2) into the motion since the first. Unknown ones are none."""
    a, b = np.where(np.isfinite(steps), steps, STILL).T
    zoom = np.cumprod(a)
    return np.column_stack([zoom, zoom * np.cumsum(b / zoom)])


def stabilised(points: FloatArray, camera: Similarity) -> FloatArray:
    """Place `points` (tick, point, 2) where they would be had the `camera` (tick, 2) not moved."""
    still = (points[..., 0] + 1j * points[..., 1] - camera[:, 1:]) / camera[:, :1]
    return np.stack([still.real, still.imag], axis=-1)
