"""Frame differencing, the first step of motion energy analysis.

`MotionExtractor` records how much of each seat changes from tick to tick, and what the camera and
the picture do meanwhile. `artefacts.motion_energy` makes the signal from that record.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Pixels, Video, scale_levels
from teamsignals.sensing.video.background import text_regions
from teamsignals.sensing.video.boxes import area, box_slices, neighbours, overlap
from teamsignals.sensing.video.camera_motion import (
    STILL,
    UNKNOWN,
    CameraTracker,
    Similarity,
    compensated,
)
from teamsignals.sensing.video.decode import STRETCH, Tick, nan_stretch

# Grey levels at which changed pixels are counted, so that the threshold can be chosen afterwards.
LEVELS = np.array([1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 50, 64, 96, 128, 254])
_MAX_STEPS = 8  # frames within a tick that are checked for repeats: all of them up to 120 fps

# Heuristic values.
_CELLS = (12, 16)  # rows and columns of the grid on which noise and camera shake are judged
_LIGHT_GRID = (48, 27)  # columns and rows at which the light is compared
_MIN_LIGHT_CHANGE = 0.75  # grey levels; a smaller change is not compensated
_CHANGE_THRESHOLD = 16  # grey levels that count in the middle of a seat, and in the background
_MIN_WALKING_SHIFT = 0.015  # of a box's width in a tick: half a shoulder width a second
_THUMBNAIL = (240, 135)  # pixels, at which successive frames are compared
_STEP_NOISE = 8  # grey levels by which re-encoding can change a repeated frame


@dataclass(frozen=True)
class FrameDifferences:
    """Frame differences, a row for each tick; NaN, or zero for grey levels, with no frames."""

    BY_SEAT: ClassVar[tuple[str, ...]] = ("shares", "middle")

    time: FloatArray  # (tick, 2): of the two frames compared, in seconds after the tick
    shares: FloatArray  # (tick, seat, level): of the pixels that changed by more than LEVELS
    middle: FloatArray  # (tick, seat): the share that changed, where a head and chest would be
    key: FloatArray  # (tick,): 1 where a keyframe came between the two
    light: FloatArray  # (tick,): the change of lighting that was taken out, in grey levels
    steps: FloatArray  # (tick, frame, 2): each frame's time as above, and its mean change
    camera: Similarity  # (tick, 2): its motion since the tick before, in pixels of the video
    peaks: Pixels  # (tick, cell): the largest change
    edges: Pixels  # (tick, cell): the largest contrast between neighbouring pixels
    background: Pixels  # (tick, cell): 255 times the root of the share that changed outside boxes

    def erase(self, ticks: BoolArray) -> None:
        """Mark these ticks as having no frames."""
        for values in (self.time, self.shares, self.middle, self.key, self.light, self.steps):
            values[ticks] = np.nan
        self.peaks[ticks] = self.edges[ticks] = self.background[ticks] = 0


class MotionExtractor:
    """Count the changed pixels of each seat at every tick, for all thresholds in `LEVELS`.

    The camera's motion is taken out first, unless the seats are `tiles`, which share no camera.
    """

    RECORD: ClassVar[type] = FrameDifferences

    def __init__(self, video: Video, seats: Sequence[Box], *, tiles: bool = False) -> None:
        self._video, self._scale = video, video.grey_size[0] / video.width
        self._camera = None if tiles else CameraTracker()
        self._place(seats)
        self._thumbnails: dict[float, Pixels] = {}
        self._edges: Pixels | None = None
        cells = np.zeros((3, STRETCH, _CELLS[0] * _CELLS[1]), np.uint8)
        shares = nan_stretch(len(seats), len(LEVELS))
        self._record = FrameDifferences(
            nan_stretch(2),
            shares,
            nan_stretch(len(seats)),
            nan_stretch(),
            nan_stretch(),
            nan_stretch(_MAX_STEPS, 2),
            np.tile(STILL, (STRETCH, 1)),
            *cells,
        )

    def feed(self, tick: Tick) -> None:
        row, record, frames = tick.number % STRETCH, self._record, tick.frames
        record.time[row] = frames[0].time - tick.time, frames[-1].time - tick.time
        if len(frames) < 2:
            return
        if tick.boxes and tick.boxes != self._boxes:
            self._place(tick.boxes)
        earlier, later = frames[0].grey, frames[-1].grey
        if self._camera:
            motion, step = self._camera.feed(earlier, later, self._background)
            earlier = compensated(earlier, later, motion)
            record.camera[row] = UNKNOWN if motion is UNKNOWN else step * [1, 1 / self._scale]
        change, record.light[row] = frame_difference(earlier, later)
        changed = cv2.threshold(change, _CHANGE_THRESHOLD, 255, cv2.THRESH_BINARY)[1]
        for text in text_regions(changed):
            change[text] = changed[text] = 0
        for seat, (part, mask) in self._seats.items():
            own = change[part]
            if tick.walking and tick.walking[seat]:
                own = cv2.min(own, _change_beyond_walking(earlier[part], later[part]))
            counts = cv2.calcHist([own], [0], mask, [256], [0, 256]).ravel().cumsum()
            record.shares[row, seat] = 1 - counts[LEVELS] / max(counts[-1], 1)
            rows, columns = own.shape
            middle = changed[part][: rows - rows // 4, columns // 4 : columns - columns // 4]
            record.middle[row, seat] = np.count_nonzero(middle) / middle.size
        record.key[row] = any(frame.key for frame in frames[1:])
        record.peaks[row] = _cell_peaks(change)
        if self._edges is None or row % VIDEO_RATE == 0:
            self._edges = _cell_peaks(cv2.absdiff(earlier[1:, 1:], earlier[:-1, :-1]))
        record.edges[row] = self._edges
        outside = cv2.bitwise_and(changed[::2], self._background[::2])
        record.background[row] = _cell_roots(outside)
        latest = frames[-_MAX_STEPS - 1 :]
        record.steps[row, : len(latest) - 1] = [
            (time - tick.time, step) for time, step in self._steps(latest)
        ]

    def finish(self) -> FrameDifferences:
        return self._record

    def _place(self, boxes: Sequence[Box]) -> None:
        """Lay out the seats that are in view, and the background around them."""
        self._boxes, shown = boxes, list(filter(area, boxes))
        self._seats = {
            seat: (box_slices(box, self._scale), _seat_mask(box, shown, self._video, self._scale))
            for seat, box in enumerate(boxes)
            if area(box)
        }
        self._background = np.full(self._video.grey_size[::-1], 255, np.uint8)
        for part, _ in self._seats.values():
            self._background[part] = 0

    def _steps(self, frames: Sequence[Frame]) -> list[tuple[float, float]]:
        """Measure how much each frame differs from the one before; -1 if it is identical."""
        previous = self._thumbnails
        self._thumbnails = {
            f.time: previous[f.time] if f.time in previous else f.thumbnail(*_THUMBNAIL)
            for f in frames
        }
        times, small = zip(*self._thumbnails.items(), strict=True)
        changes = (change for change, _ in map(frame_difference, small[:-1], small[1:]))
        return [
            (time, cv2.mean(cv2.subtract(change, _STEP_NOISE))[0] if change.any() else -1.0)  # type: ignore[call-overload]
            for time, change in zip(times[1:], changes, strict=True)
        ]


def frame_difference(a: Pixels, b: Pixels) -> tuple[Pixels, float]:
    """Take the absolute difference of two grey images, compensated for a change of light.

    A robust gain and offset raise the darker image to the brighter, so that highlights clip in
    both alike. Returns the difference, and the mean change of light in grey levels.
    """
    x, y = (cv2.resize(picture, _LIGHT_GRID).ravel().astype(np.float32) for picture in (a, b))
    lit = np.maximum(x, y) > 2  # black bars do not flicker
    x, y = x[lit], y[lit]
    if 4 * np.count_nonzero(x == y) >= len(x) and abs(np.sum(np.sign(y - x))) <= len(x) / 8:
        return cv2.absdiff(a, b), 0.0
    if (shift := float(np.median(y - x))) < 0:
        a, b, x, y = b, a, y, x
    gain, offset = 1.0, abs(shift)
    for _ in range(2):
        error = np.abs(y - gain * x - offset)
        inliers = (error <= 2 * np.median(error) + 1) & (y < 255)
        if np.count_nonzero(inliers) > 2:
            u, v = x[inliers] - x[inliers].mean(), y[inliers] - y[inliers].mean()
            gain = float((u @ v + len(u)) / (u @ u + len(u)))  # 1 for a flat picture
            offset = float(y[inliers].mean() - gain * x[inliers].mean())
    change = float(np.abs((gain - 1) * x + offset).mean())
    return cv2.absdiff(
        scale_levels(a, gain, offset) if change > _MIN_LIGHT_CHANGE else a, b
    ), change


def seated_cells(video: Video, seats: Sequence[Box]) -> BoolArray:
    """Mark the cells of the grid that a seat touches."""
    mask = np.zeros(video.grey_size[::-1], np.uint8)
    for seat in seats:
        mask[box_slices(seat, video.grey_size[0] / video.width)] = 1
    return _cell_peaks(mask) > 0


def _cell_peaks(picture: Pixels) -> Pixels:
    """Max-pool an image onto the grid of cells, flattened."""
    rows, columns = _CELLS
    if picture.shape[0] < rows or picture.shape[1] < columns:
        picture = cv2.resize(picture, (columns, rows))
    height, width = picture.shape[0] // rows, picture.shape[1] // columns
    bands = picture[: height * rows].reshape(rows, height, -1).max(axis=1)
    return np.asarray(bands[:, : width * columns].reshape(-1, width).max(axis=1))


def _cell_roots(mask: Pixels) -> FloatArray:
    """Take 255 times the root of the share of each cell that is set in a mask of 0 and 255."""
    rows, columns = (
        np.arange(n + 1) * side // n for n, side in zip(_CELLS, mask.shape, strict=True)
    )
    sums = np.diff(np.diff(cv2.integral(mask)[rows][:, columns], axis=0))
    return np.asarray(np.sqrt(255 * sums.ravel() / max(mask.size / sums.size, 1)).clip(max=255))


def _change_beyond_walking(earlier: Pixels, later: Pixels) -> Pixels:
    """Difference a walker's box with the trunk's own step taken out, which leaves their gestures.

    That makes the room slide instead, so only what also differs in place has moved.
    """
    height, width = earlier.shape
    trunk = np.mgrid[0.35:0.66:0.15, 0.35:0.66:0.15].reshape(2, -1).T * (width, height)
    points = trunk.astype(np.float32)
    moved, _, _ = cv2.calcOpticalFlowPyrLK(earlier, later, points, points.copy())
    step = np.median(moved - points, axis=0) @ [1, 1j]
    if abs(step) >= _MIN_WALKING_SHIFT * width:
        earlier = compensated(earlier, later, np.array([1, step]))
    return cv2.absdiff(earlier, later)


def _seat_mask(seat: Box, seats: Sequence[Box], video: Video, scale: float) -> Pixels | None:
    """Mask out the pixels shared with a neighbour, which would move in both; None if none are."""
    shared = [other for other in neighbours(seat, seats) if area(overlap(seat, other))]
    if not shared:
        return None
    mask = np.ones(video.grey_size[::-1], np.uint8)
    for other in shared:
        mask[box_slices(other, scale)] = 0
    return mask[box_slices(seat, scale)]
