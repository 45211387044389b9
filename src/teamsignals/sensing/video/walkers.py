"""Who is in a seat: passers-by who cross it, and whether it is occupied.

A passer-by moves one seat after another, which would pass for one person following the next.
They are found as tall blobs of sideways optical flow. Occupancy is judged from the skeleton and
the motion energy together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, runs
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Pixels, Video, shrink
from teamsignals.measure.moments import median
from teamsignals.sensing.video.boxes import Seat, area, boxes_at, main_box
from teamsignals.sensing.video.decode import STRETCH, Tick, nan_stretch
from teamsignals.sensing.video.motion import frame_difference

# All values are heuristic.

# Finding blobs.
_SEAT_SIDE = 2.4  # shoulder widths along a square of a seat's area
_SHOULDER_PIXELS = 10  # to a shoulder width, in the small image
_HEIGHT_RANGE = (32, 200)  # pixels of the small image
_MIN_FLOW_WIDTH = 16  # pixels that optical flow needs across
_TICK_STEP = 2  # ticks between the images compared
_CHANGE_THRESHOLD = 8  # grey levels
_MAX_BLOBS = 3  # kept for a tick, the largest first
_MIN_SPEED = 0.5  # shoulder widths a second
_MIN_BLOB_WIDTH = 0.3  # shoulder widths
_MIN_BLOB_AREA = 0.5  # square shoulder widths

# Tracks of passers-by.
_MIN_WALKER_HEIGHT = 1.25  # shoulder widths; more than an arm that hands something over
_MIN_WALK = 1.5  # shoulder widths travelled; further than anyone leans
_WALKER_MARGIN = 0.25  # shoulder widths around a blob
_MAX_TRACK_GAP = 8  # ticks for which a blob may vanish
_PADDING_TICKS = 5  # added on both sides of a crossing
_MAX_COVERED = 0.25  # share of another's box that a walking member may cover
_MAX_PAUSE = 2 * VIDEO_RATE  # ticks between two crossings, in which the walker only stopped

# Occupancy.
_MIN_MOVING_SHARE = 0.002  # of the pixels in the middle of a seat
_SIZE_RANGE = (0.5, 2.0)  # times the usual shoulder width; others are a poster or someone in front
_MIN_TRACKED_SHARE = 0.25  # of a seat's moving ticks with a skeleton, for the model to be trusted
_MAX_STILL_SECONDS = 60.0  # nobody sits longer without moving
_MAX_DROPOUT = 2.0  # s without a skeleton; too short for anyone to have left and come back


@dataclass(frozen=True)
class Blobs:
    """Large regions that move sideways, in pixels: a few for each tick, or NaN."""

    BY_SEAT: ClassVar[tuple[str, ...]] = ()

    values: FloatArray  # (tick, blob, 5): left, top, right, bottom, and its step to the right


class BlobExtractor:
    """Find moving blobs by dense optical flow in a small image, while enough of it changes."""

    RECORD: ClassVar[type] = Blobs

    def __init__(self, video: Video, seats: Sequence[Box]) -> None:
        width = _shoulder_width(seats, video)
        height = float(np.clip(_SHOULDER_PIXELS / width * video.height, *_HEIGHT_RANGE))
        self._scale = height / video.height
        self._size = [round(side * self._scale) for side in (video.width, video.height)]
        self._width = width * self._scale
        self._kernel = np.ones((1 + 2 * int(_MIN_BLOB_WIDTH * self._width / 2),) * 2, np.uint8)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._before: Pixels | None = None
        self._record = Blobs(nan_stretch(_MAX_BLOBS, 5))

    def feed(self, tick: Tick) -> None:
        row, (columns, rows) = tick.number % STRETCH, self._size
        if row % _TICK_STEP or columns < _MIN_FLOW_WIDTH:
            return
        picture = cv2.resize(shrink(tick.frames[-1].grey, 2 * columns, 2 * rows), (columns, rows))
        before, self._before = self._before, picture
        if before is not None:
            largest = sorted(self._moving_blobs(before, picture), reverse=True)
            for slot, (_, *blob) in zip(self._record.values[row], largest, strict=False):
                slot[:] = np.divide(blob, self._scale)

    def finish(self) -> Blobs:
        return self._record

    def _moving_blobs(self, before: Pixels, after: Pixels) -> Iterator[tuple[float, ...]]:
        """Yield each blob's area, followed by its values as in `Blobs`."""
        min_area = _MIN_BLOB_AREA * self._width**2
        min_step = _MIN_SPEED * self._width * _TICK_STEP / VIDEO_RATE
        if np.count_nonzero(cv2.absdiff(before, after) > _CHANGE_THRESHOLD) < min_area:
            return
        changed: Pixels = (frame_difference(before, after)[0] > _CHANGE_THRESHOLD).astype(np.uint8)
        changed = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, self._kernel, iterations=2)
        if not (parts := [box for _, box in self._components(changed, 2 * min_area)]):
            return
        # Flow is most of the cost, so it is found only in the columns round what has changed.
        left = max(0, min(box.x for box in parts) - _MIN_FLOW_WIDTH)
        near = np.s_[:, left : max(box.x + box.width for box in parts) + _MIN_FLOW_WIDTH]
        pictures = (np.ascontiguousarray(picture[near]) for picture in (after, before))
        steps = -self._flow.calc(*pictures, None)[..., 0]  # type: ignore[call-overload]
        for directed in (steps, -steps):
            moving = changed[near] & (directed > min_step)
            for pixels, (x, y, width, height) in self._components(moving, min_area):
                edges = left + x, y, left + x + width, y + height
                yield pixels.sum(), *edges, np.median(steps[pixels])

    def _components(self, mask: Pixels, min_area: float) -> Iterator[tuple[BoolArray, Box]]:
        """Yield the connected components of `mask` that are thick and large enough."""
        thick = cv2.morphologyEx(mask, cv2.MORPH_OPEN, self._kernel)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(thick)
        for label, (*box, size) in enumerate(stats.tolist()):
            if label and size >= min_area:
                yield labels == label, Box(*box)


class Occupancy(NamedTuple):
    """For each tick: whether someone is in the seat, and whether the skeleton is theirs."""

    taken: BoolArray
    tracked: BoolArray


def seat_crossings(blobs: Blobs, seats: Sequence[Seat], video: Video) -> BoolArray:
    """Mark the ticks in which someone else walks through each seat: (tick, seat)."""
    width = _shoulder_width(list(map(main_box, seats)), video)
    times = np.arange(len(blobs.values)) / VIDEO_RATE
    corners = np.stack([boxes_at(seat, times) for seat in seats], axis=1, dtype=np.float32)
    corners[..., 2:] += corners[..., :2]
    corners[corners[..., 2] == 0] = np.nan
    hit = np.zeros((len(times), len(seats)), bool)
    for track in _link_blobs(blobs.values):
        tall = (blob for blob in track.values() if blob[3] - blob[1] >= _MIN_WALKER_HEIGHT * width)
        if abs(way := sum(blob[4] for blob in tall)) >= _MIN_WALK * width:
            at, edges = list(track), np.array([*track.values()])[:, None, :4]
            reach = edges + _WALKER_MARGIN * width * np.array([-1, -1, 1, 1])
            reached = _boxes_overlap(reach, corners[at])
            # A blob is a member if their box is mostly on it, and goes its way.
            middles = corners[at][..., ::2].mean(axis=-1)
            along = (
                np.sign(way) * np.nansum(np.diff(middles, axis=0), axis=0) > _MIN_WALK * width / 2
            )
            padding = _PADDING_TICKS
            if (
                theirs := along & (2 * reached.sum(axis=0) > np.isfinite(middles).sum(axis=0))
            ).any():
                reached = ~theirs & (_covered_share(edges, corners[at]) > _MAX_COVERED)
                padding = _TICK_STEP // 2
            for tick, crossed in zip(at, reached, strict=True):
                hit[max(0, tick - padding) : tick + padding + 1] |= crossed
    for seat in hit.T:
        for start, end in runs(seat).ravel()[1:-1].reshape(-1, 2):
            seat[start:end] = end - start <= _MAX_PAUSE
    return hit


def occupancy(segments: Sequence[tuple[FloatArray, FloatArray, FloatArray]]) -> list[Occupancy]:
    """Decide when the seat of each track segment of a video is occupied.

    Parameters
    ----------
    segments : sequence of (size, energy, middle), arrays of shape (tick,)
        The skeleton's shoulder width in pixels, and the share of pixels that changed in the box
        and in its middle. A neighbour's elbow reaches into a seat, but not into its middle.
    """
    moving = [(middle > _MIN_MOVING_SHARE) & (energy > 0) for _, energy, middle in segments]
    tracked = [
        _tracked_ticks(size, moves) for (size, _, _), moves in zip(segments, moving, strict=True)
    ]
    if not any(map(np.any, tracked)):  # the model is blind here, so cannot tell where people sit
        moving = [energy > 0 for _, energy, _ in segments]
    return [
        Occupancy(_occupied_ticks(has_skeleton, moves, np.isfinite(energy)), has_skeleton)
        for has_skeleton, moves, (_, energy, _) in zip(tracked, moving, segments, strict=True)
    ]


def _shoulder_width(seats: Sequence[Box], video: Video) -> float:
    """Estimate the typical shoulder width in pixels from the size of the seats."""
    return float(np.median([*map(area, seats)] or video.width * video.height) ** 0.5 / _SEAT_SIDE)


def _link_blobs(values: FloatArray) -> list[dict[int, FloatArray]]:
    """Link overlapping blobs that keep their direction into tracks, each a blob by tick."""
    tracks: list[dict[int, FloatArray]] = []
    active: list[tuple[int, dict[int, FloatArray]]] = []
    for tick, index in np.argwhere(np.isfinite(values[..., 0])).tolist():
        blob = values[tick, index]
        active = [(last, track) for last, track in active if tick - last <= _MAX_TRACK_GAP]
        candidates = [
            (np.abs(track[last] - blob).sum(), i)
            for i, (last, track) in enumerate(active)
            if last < tick
            and blob[4] * track[last][4] > 0
            and _boxes_overlap(blob[:4], track[last][:4])
        ]
        if candidates:
            track = active.pop(min(candidates)[1])[1]
        else:
            tracks.append(track := {})
        track[tick] = blob
        active.append((tick, track))
    return tracks


def _boxes_overlap(a: FloatArray, b: FloatArray) -> BoolArray:
    return np.asarray(((a[..., :2] < b[..., 2:]) & (b[..., :2] < a[..., 2:])).all(axis=-1))


def _covered_share(blobs: FloatArray, boxes: FloatArray) -> FloatArray:
    """Measure the share of `boxes` that `blobs` cover, all as left, top, right and bottom."""
    both = np.minimum(blobs[..., 2:], boxes[..., 2:]) - np.maximum(blobs[..., :2], boxes[..., :2])
    return np.asarray(both.clip(0).prod(axis=-1) / (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1))


def _tracked_ticks(size: FloatArray, moving: BoolArray) -> BoolArray:
    """Mark the ticks with a skeleton of the occupant's size, unless the model seldom finds one."""
    tracked = np.isfinite(size)
    typical = median(size[moving] if (tracked & moving).any() else size)
    tracked = (size > _SIZE_RANGE[0] * typical) & (size < _SIZE_RANGE[1] * typical)
    return np.asarray(tracked & ((tracked & moving).sum() >= _MIN_TRACKED_SHARE * moving.sum()))


def _occupied_ticks(tracked: BoolArray, moving: BoolArray, known: BoolArray) -> BoolArray:
    """Mark the ticks with a skeleton, and the gaps that are brief or in which movement goes on."""
    if not tracked.any():
        taken = np.full(len(moving), moving.any())
        for start, end in runs(~moving):
            taken[start:end] &= end - start < _MAX_STILL_SECONDS * VIDEO_RATE
        return taken
    taken, moving_share = tracked.copy(), moving[tracked].sum() / max(1, known[tracked].sum())
    for start, end in runs(~tracked):
        brief = start > 0 and end < len(taken) and end - start <= _MAX_DROPOUT * VIDEO_RATE
        # Someone whom the model has lost goes on moving as before; an empty chair does not.
        goes_on = moving[start:end].sum() > max(0.3, 0.6 * moving_share) * known[start:end].sum()
        taken[start:end] = brief or goes_on
    return taken
