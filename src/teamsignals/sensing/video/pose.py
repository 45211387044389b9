"""Pose tracking of each person: BlazePose at checkpoints, and optical flow in between.

Flow costs far less than the model. Where the two disagree, the interval is halved and the model
is run again. Nobody's skeleton depends on anyone else's box.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from teamsignals.core.signal import JOINTS, POSE_VALUES, FloatArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Video
from teamsignals.sensing.video.boxes import area, box_slices, boxes_outside
from teamsignals.sensing.video.decode import STRETCH, Tick, nan_stretch
from teamsignals.sensing.video.joint_flow import (
    HEAD_AND_ARMS,
    PARTS,
    JointSteps,
    fuse,
    track_joints,
)
from teamsignals.sensing.video.landmarks import (
    ARMS,
    HEAD_AND_SHOULDERS,
    NOSE,
    SHOULDERS,
    VISIBILITY,
    WORLD,
    XY,
    Pose,
    Square,
    body_size,
    estimate_pose,
    find_occupant,
    is_close_up,
    sits_in,
)

# Heuristics of when the model runs.
_CHECKPOINT_TICKS = (11, 20)  # range of the random interval between checkpoints
_MAX_MISMATCH = 15.0  # grey levels of flow's, summed over frames, until a joint is lost
_NOISE_TICKS = 15  # over which the least mismatch is the camera's noise, and does not count
_JOINT_TOLERANCE = 0.1  # shoulder widths within which flow and the model agree on a joint
_MAX_DRIFT = 0.85  # ticks, times the share of the arms' joints on which they disagree
_CHECKPOINT_PRESENCE = 0.5  # score under which a checkpoint detects the person anew
_MIN_PRESENCE = 0.2  # score needed between checkpoints
_MAX_ROI_SHIFT = 0.3  # shoulder widths that the neck moves before a checkpoint moves the ROI
_NEAR_LIMIT = 0.9  # of those two, from which the exact model decides
_ROI_STEP = 0.5  # shoulder widths by which flow moves the ROI in between
_MAX_RETRY_TICKS = 45  # between attempts on an empty seat
_MAX_RESTING_TICKS = 40  # for which checkpoints skip the model while a box is unchanged
_CHANGE_LEVEL = 24  # grey levels by which a pixel changes
_MAX_CHANGED_SHARE = 0.01  # of a box that is unchanged: about half a hand


@dataclass(frozen=True)
class PoseRecord:
    """Skeletons, a row for each tick; NaN where nobody was found."""

    joints: FloatArray  # (tick, seat, joint, value), whatever their visibility


class PoseExtractor:
    """Track one skeleton in each box.

    With `every_frame`, the model runs at every tick. It is shown nothing outside a close-up,
    nor outside a box that is one of a call's `tiles`.
    """

    RECORD: ClassVar[type] = PoseRecord

    def __init__(
        self, video: Video, seats: Sequence[Box], *, every_frame: bool = False, tiles: bool = False
    ) -> None:
        self._seats = seats
        self._trackers = [_PersonTracker(seat, every_frame, tiles) for seat in seats]

    def feed(self, tick: Tick) -> None:
        for tracker, box in zip(self._trackers, tick.boxes or self._seats, strict=True):
            tracker.feed(tick.number % STRETCH, tick.frames[-1], box)

    def finish(self) -> PoseRecord:
        for tracker in self._trackers:
            tracker.close()
        return self.record

    @property
    def record(self) -> PoseRecord:
        """The skeletons so far: each seat's up to the model's last run on it."""
        joints = nan_stretch(len(self._trackers), JOINTS, len(POSE_VALUES))
        for seat, tracker in enumerate(self._trackers):
            joints[:, seat] = tracker.skeletons()
        return PoseRecord(joints)


class _TrackedTick(NamedTuple):
    """A tick at which the model can still be run."""

    row: int
    frame: Frame
    box: Box
    roi_pose: Pose | None = None
    joints: FloatArray | None = None  # as flow has carried them

    @property
    def roi(self) -> Square | None:
        """The ROI of `roi_pose`, moved after the person in coarse steps."""
        if self.roi_pose is None or self.joints is None:
            return None
        moved = (self.joints - self.roi_pose.joints)[[NOSE, *SHOULDERS], XY]
        away = np.sort(moved, axis=0)[1]  # their median
        stride, square = _ROI_STEP * body_size(self.roi_pose.joints), self.roi_pose.square
        x, y = square[:2] + stride * np.trunc(away / stride)
        return Square(x, y, square.side)


class _PersonTracker:
    """Tracks one person for one stretch.

    The ROI moves at checkpoints, and in coarse steps in between. So the skeleton that the model
    gives for a frame hardly depends on which other frames it was run on.
    """

    def __init__(self, seat: Box, every_frame: bool, tile: bool) -> None:
        self._every_frame, self._tile = every_frame, tile
        self._confined = tile  # whether the model is shown only the box
        self._joints = nan_stretch(JOINTS, len(POSE_VALUES))
        self._modelled = np.zeros(STRETCH, bool)
        self._flow = JointSteps(np.zeros((STRETCH, JOINTS, 2)), np.zeros((STRETCH, PARTS)))
        self._roi_pose: Pose | None = None  # whose ROI the model is shown
        self._carried = np.zeros((JOINTS, len(POSE_VALUES)))  # the last result, moved by flow
        self._size = 0.0  # its shoulder width in pixels
        self._last_run: _TrackedTick | None = None  # of the model, if it found the person
        self._pending: list[_TrackedTick] = []  # from the model's last run on
        self._checkpoint, self._wait = 0, 1
        # Seats must not share a schedule, or they would share its small errors.
        self._random = np.random.default_rng(np.abs(seat))

    def feed(self, row: int, frame: Frame, box: Box) -> None:
        if not area(box):
            self.close()
            self._roi_pose, self._checkpoint, self._wait = None, row, 1
            return
        if self._roi_pose:
            tick = _TrackedTick(row, frame, box, self._roi_pose, self._follow(row, frame))
        else:
            tick, self._pending = _TrackedTick(row, frame, box), []
            self._flow.mismatch[row] = np.nan
        self._pending.append(tick)
        if row >= self._checkpoint:
            self._run_checkpoint(tick)
        elif self._roi_pose and (self._every_frame or self._is_lost(row)):
            self._anchor(self._estimate(tick))

    def close(self) -> None:
        if len(self._pending) > 1:
            self._anchor(self._estimate(self._pending[-1]))

    def skeletons(self) -> FloatArray:
        """Return the skeletons so far, of shape (tick, joint, value)."""
        return fuse(self._joints, self._modelled, self._flow)

    def _follow(self, row: int, frame: Frame) -> FloatArray:
        """Carry the joints into `frame` by flow, and return them."""
        step = track_joints(self._pending[-1].frame, frame, self._carried, self._size)
        self._flow.moved[row], self._flow.mismatch[row] = step
        self._carried[:, XY] += step.moved
        return self._carried.copy()

    def _is_lost(self, row: int) -> bool:
        """Check whether the model's last run failed, or flow has lost the head or an arm since."""
        mismatch = self._flow.mismatch[: row + 1, HEAD_AND_ARMS]
        noise = np.fmin.reduce(mismatch[-_NOISE_TICKS:])
        since = np.nansum(mismatch[self._pending[0].row + 1 :] - noise, axis=0)
        return self._last_run is None or bool(since.max() > _MAX_MISMATCH)

    def _is_unchanged(self, tick: _TrackedTick) -> bool:
        """Check whether the box still looks as it did at a recent run of the model."""
        last = self._last_run
        if self._every_frame or last is None or tick.row - last.row > _MAX_RESTING_TICKS:
            return False
        box = box_slices(tick.box, tick.frame.grey.shape[1] / tick.frame.video.width)
        change = cv2.absdiff(last.frame.grey[box], tick.frame.grey[box])
        return bool(np.count_nonzero(change > _CHANGE_LEVEL) < _MAX_CHANGED_SHARE * change.size)

    def _run_checkpoint(self, tick: _TrackedTick) -> None:
        """Run the model, detect the person anew if they are lost, and keep the ROI on them."""
        self._checkpoint = tick.row + int(self._random.integers(*_CHECKPOINT_TICKS))
        if self._roi_pose and self._is_unchanged(tick):
            self._joints[tick.row] = self._carried
            self._fill(self._pending)
            self._pending = [tick]
            return
        person, roi_pose = self._estimate(tick), self._roi_pose
        if person and roi_pose and not self._every_frame and _may_move_roi(person, roi_pose):
            person = self._estimate(tick, exact=True)
        if person is None or roi_pose is None or person.presence < _CHECKPOINT_PRESENCE:
            self._confined = self._tile or is_close_up(tick.frame, tick.box)
            person = roi_pose = find_occupant(tick.frame, tick.box, self._hidden(tick))
        elif _neck_shift(person, roi_pose) > _MAX_ROI_SHIFT:
            roi_pose = person._replace(square=person.next_square)
        self._anchor(person)
        self._roi_pose = roi_pose
        if person is None:
            self._checkpoint = tick.row + self._wait
        self._wait = 1 if person else min(3 * self._wait, _MAX_RETRY_TICKS)

    def _hidden(self, tick: _TrackedTick) -> list[Box]:
        return boxes_outside(tick.box) if self._confined else []

    def _estimate(self, tick: _TrackedTick, *, exact: bool = False) -> Pose | None:
        """Run the model: the quantised one, unless the result must be `exact` to move the ROI."""
        if (roi := tick.roi) is None:
            return None
        quantised, hidden = not (exact or self._every_frame), self._hidden(tick)
        person = estimate_pose(tick.frame, roi, hidden, _MIN_PRESENCE, quantised=quantised)
        return person if person and sits_in(person, tick.box) else None

    def _store(self, row: int, person: Pose | None) -> None:
        if person:
            self._joints[row], self._modelled[row] = person.joints, True

    def _anchor(self, person: Pose | None) -> None:
        """Store the model's result for the latest tick, and fill in those since its last run."""
        self._store(self._pending[-1].row, person)
        self._fill(self._pending)
        self._pending = self._pending[-1:]
        self._last_run = self._pending[0] if person else None
        if person:
            self._carried, self._size = person.joints.astype(float), float(body_size(person.joints))

    def _fill(self, span: list[_TrackedTick]) -> None:
        """Fill the ticks between two runs of the model, with more runs where the flow drifted."""
        if len(span) < 3:
            return
        rows = np.array([tick.row for tick in span])
        first, last = self._joints[rows[[0, -1]]]
        lost = np.isnan([first[0, 0], last[0, 0]])
        if lost.all():
            return
        path = np.cumsum(self._flow.moved[rows[1:]], axis=0)
        if lost.any() or _drifted_share(first, last, path[-1]) * (len(span) - 2) > _MAX_DRIFT:
            half = len(span) // 2
            self._store(span[half].row, self._estimate(span[half]))
            self._fill(span[: half + 1])
            self._fill(span[half:])
            return
        # The path that flow took, bent to end where the model does.
        share = ((rows[1:-1] - rows[0]) / (rows[-1] - rows[0]))[:, None, None]
        detour = path[:-1] - share * path[-1]
        between = first + share * (last - first)
        between[..., XY] += detour
        trunk = last[HEAD_AND_SHOULDERS]
        pixels, metres = (np.hypot(*trunk[:, part].std(axis=0)[:2]) for part in (XY, WORLD))
        between[..., WORLD][..., :2] += detour * metres / pixels
        self._joints[rows[1:-1]] = between


def _neck_shift(person: Pose, roi_pose: Pose) -> float:
    return math.dist(person.neck, roi_pose.neck) / person.head.size


def _may_move_roi(person: Pose, roi_pose: Pose) -> bool:
    """Check whether a quantised result is near enough to a limit for the exact one to pass it."""
    shift = _neck_shift(person, roi_pose) / _MAX_ROI_SHIFT
    return max(shift, _CHECKPOINT_PRESENCE / person.presence) > _NEAR_LIMIT


def _drifted_share(first: FloatArray, last: FloatArray, arrival: FloatArray) -> float:
    """Measure the share of arm joints that flow did not bring to where the model found them."""
    miss = np.linalg.norm(last[:, XY] - first[:, XY] - arrival, axis=1) / body_size(last)
    visible = np.array([first[:, VISIBILITY], last[:, VISIBILITY]]) > 0.5
    excess = (miss / _JOINT_TOLERANCE - 1).clip(0, 1)
    wrong = np.where(visible.all(axis=0), excess, visible.any(axis=0) / 2)
    return float(wrong[ARMS].mean())
