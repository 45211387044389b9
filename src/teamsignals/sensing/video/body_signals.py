"""Signals from skeletons: head and hand movement, lean, nods, walks, distance and orientation.

A skeleton has shape (tick, joint, value) at 15 Hz, once it has been filtered here. Lengths are in
the person's shoulder widths, so that nearness to the camera does not count. Imported skeletons
come this way too, so the module needs neither a decoder nor OpenCV.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from teamsignals.core import settings
from teamsignals.core.intervals import Spans, union
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, runs
from teamsignals.measure.moments import mean, median
from teamsignals.sensing.video.landmarks import (
    EARS,
    ELBOWS,
    FACE,
    HEAD,
    HEAD_AND_SHOULDERS,
    HIPS,
    NOSE,
    SHOULDERS,
    VISIBILITY,
    WORLD,
    WRISTS,
    XY,
    body_size,
)

_INDEX_FINGER = 19  # a joint of BlazePose that OpenPose and YOLO lack

# Heuristic values.
# OpenPose and YOLO score a point's precision, not whether it is hidden, and score it lower.
_CONFIDENCE_SCALE = 0.6  # their 0.3 is as good as BlazePose's 0.5
_MIN_NECK_HEIGHT = 0.2  # shoulder widths by which the ears are above the shoulders in a level view
_MIN_NOD_DEPTH = 0.025  # shoulder widths (about 1 cm) that the face dips and rises again
_MIN_NOD_JITTERS = 3.0  # times the median third difference of its position, for a noisy tracker
_NOD_HALF = 6  # ticks (0.4 s) in which it goes down, and again in which it comes up
_MIN_OWN_DIP = 0.5  # share of the dip that the shoulders must not take part in
_MAX_SIDEWAYS = 1.0  # times its depth, that the face moves across during a dip; more is a turn
_MAX_NOD_GAP = 0.3  # s; nearer dips are one bout of nodding
_MAX_BRIDGED_STEPS = 3  # unknown ones in a row, across which a nod is still seen
_MIN_WALK_SPEEDS = (0.4, 0.4, 0.8)  # shoulder widths a second: across, down, and in noisier depth
_WALK_LENGTHS = (1.0, 1.5)  # shoulder widths: as far as people lean in a chair, and a full step
_WALKING = 0.5  # the weight, from 0 to 1 between those lengths, from which a movement is a walk
_WALK_SMOOTHING = 9  # ticks (0.6 s): a step of the gait
_SIZE_SMOOTHING = 31  # ticks (2 s), over which a walker's size is taken
_MAX_GROWTH = 0.04  # of that size in a tick; more is the tracker's jump
_NEAREST_WALKER = 4.0  # shoulder widths from the camera, so that a change of size is not overrated
_CAMERA_DISTANCE = 8.0  # shoulder widths (about 3 m) to the median person; no file says it
_NOSE_TO_EAR_SPAN = 0.7  # how far the nose is in front of the ears, over their distance
_SAME_SIZE_RATIO = 1.25  # of two shoulder widths, within which people are equally far away
_MAX_HEIGHT_DIFFERENCE = 1.0  # shoulder widths between two such heads in one level view


class Bearing(NamedTuple):
    """The position and direction of one person's head."""

    x: FloatArray  # (tick,): pixels
    yaw: FloatArray  # (tick,): radians from facing the camera, positive to the picture's right
    usual_x: FloatArray  # (tick,): pixels, the median between two walks
    size: FloatArray  # (tick,): the shoulder width in pixels, likewise
    median_y: float  # pixels


def filter_skeletons(
    time: NDArray[np.float64],
    joints: FloatArray,
    ticks: NDArray[np.float64],
    rate: float,
    options: settings.Video,
    *,
    steady: bool = False,
) -> FloatArray:
    """Mask hidden joints, median-filter the rest, and interpolate them at `ticks`.

    Taking the nearest frame instead would make everyone speed up and slow down together whenever
    the frame rate is no multiple of 15.

    Parameters
    ----------
    time : array of shape (sample,)
        Seconds at which the samples were taken, about `rate` times a second.
    joints : array of shape (sample, joint, value)
    ticks : array of shape (tick,)
        Seconds on the same clock.
    steady
        Whether the head and shoulders are from `joint_flow.fuse`. They then need no median filter,
        which would flatten quick nods, and are not filled in while the face is covered.

    Returns
    -------
    array of shape (tick, joint, value)
        NaN where unknown. World coordinates are from the middle of the shoulders.
    """
    result = np.full((len(ticks), *joints.shape[1:]), np.nan, np.float32)
    period = 1 / min(rate, VIDEO_RATE)
    new = np.diff(np.fmax.accumulate(np.nan_to_num(time, nan=-1e9)), prepend=-1e9) > 0
    origin = joints[:, SHOULDERS, WORLD].mean(axis=1)  # the model's origin, the hips, is hidden
    min_visibility = options.min_visibility
    if np.isnan(joints[:, _INDEX_FINGER, 0]).all():
        min_visibility *= _CONFIDENCE_SCALE
    unfiltered = range(joints.shape[1])[HEAD_AND_SHOULDERS] if steady else ()
    seen_at, covered = None, np.zeros(0, bool)
    for joint in range(joints.shape[1]):
        values = np.ascontiguousarray(joints[:, joint].copy().T)
        values[WORLD] -= origin.T
        values[:VISIBILITY, values[VISIBILITY] < min_visibility] = np.nan
        placed = np.full((len(values), len(ticks)), np.nan, np.float32)
        for columns in ([0, 1], [2, 3, 4], [VISIBILITY]):
            known = new & np.isfinite(values[columns[0]])
            if not known.any():
                continue
            at, filtered = time[known], values[columns].compress(known, axis=1)
            if joint not in unfiltered:
                _median_filter(filtered.T, at, period)
            if seen_at is None or not np.array_equal(at, seen_at):  # most joints are seen together
                seen_at, covered = at, _covered_ticks(at, ticks, period, options.max_gap)
            for column, series in zip(columns, filtered, strict=True):
                placed[column][covered] = np.interp(ticks[covered], at, series)
        result[:, joint] = placed.T
    if steady:
        face = result[:, FACE]
        face[face[..., VISIBILITY] < min_visibility, :VISIBILITY] = np.nan
    return result


def select_ticks(
    time: NDArray[np.float64], joints: FloatArray, ticks: NDArray[np.float64]
) -> FloatArray:
    """Select the samples at `ticks` of skeletons that are already filtered and on the grid."""
    result = np.full((len(ticks), *joints.shape[1:]), np.nan, np.float32)
    wanted, available = np.rint(ticks * VIDEO_RATE), np.rint(time * VIDEO_RATE)
    _, target, source = np.intersect1d(wanted, available, return_indices=True)
    result[target] = joints[source]
    return result


def walking(skeleton: FloatArray) -> BoolArray:
    """Mark the ticks in which the whole body changes place, as in walking or standing up.

    A walk is an unbroken movement of the neck that ends more than a step from where it began.
    Coming nearer counts too if the hips are in view; without them, a turn looks the same.
    """
    return _walk_weight(skeleton) > _WALKING


def shoulder_width(skeleton: FloatArray) -> FloatArray:
    """Estimate the shoulder width at each tick, in the skeleton's units. Only walks change it."""
    return _usual(body_size(_in_picture(skeleton)), walking(skeleton))


def head_movement(skeleton: FloatArray, trusted: BoolArray) -> FloatArray:
    """Compute the head's speed in shoulder widths a second; NaN at ticks not `trusted`.

    While the person walks, it is the speed against the shoulders.
    """
    return _speed(_own_steps(skeleton, HEAD, trusted, _walk_weight(skeleton)))


def hand_movement(skeleton: FloatArray, trusted: BoolArray) -> FloatArray:
    """Compute the wrists' speed in shoulder widths a second; NaN at ticks not `trusted`.

    While the person walks, it is the speed against the shoulders, and only of a raised hand: one
    that hangs swings with the gait.
    """
    walks = _walk_weight(skeleton)
    steps, points = _own_steps(skeleton, WRISTS, trusted, walks), _in_picture(skeleton)
    forearms = points[:, WRISTS, XY] - points[:, ELBOWS, XY]
    steps[(walks[:, None] > _WALKING) & (forearms[..., 1] > np.abs(forearms[..., 0]))] = np.nan
    return _speed(steps)


def lean(skeleton: FloatArray) -> FloatArray:
    """Compute forward lean in degrees, relative to the person's median; NaN while they walk.

    Hips are under the table, so the line from shoulders to ears stands for the trunk. Without
    3-D it is that line's tilt in the picture, toward the side that the person usually faces.
    """
    left, right = (skeleton[:, shoulder] for shoulder in SHOULDERS)
    neck = mean(skeleton[:, EARS], axis=1) - (left + right) / 2
    x, y, z = neck[:, WORLD].T
    if np.isfinite(z).any():
        across = (left - right)[:, WORLD]
        forward = (x * across[:, 2] - z * across[:, 0]) / np.hypot(*across[:, ::2].T).clip(1e-6)
    else:
        x, y = neck[:, XY].T
        nose = skeleton[:, NOSE, 0] - mean(skeleton[:, EARS, 0], axis=1)
        forward = -x if median(nose) < 0 else x
    angle = np.degrees(np.arctan2(forward, -y))
    angle[(y >= 0) | walking(skeleton) | (not is_level_view(skeleton))] = np.nan
    return np.asarray(angle - median(angle), np.float32)


def is_level_view(skeleton: FloatArray) -> bool:
    """Check that the ears are well above the shoulders, as they are not from overhead."""
    skeleton = _in_picture(skeleton)
    height = mean(skeleton[:, SHOULDERS, 1], 1) - mean(skeleton[:, EARS, 1], 1)
    return median(height) > _MIN_NECK_HEIGHT * median(body_size(skeleton))


def nods(skeleton: FloatArray, trusted: BoolArray) -> tuple[Spans, BoolArray]:
    """Detect nods: quick dips of the face that are neither the shoulders' nor a turn.

    Returns the bouts in seconds from the first tick, and the ticks that could show a nod. A
    walker's head bobs, so those of a walk could not.
    """
    walks = _walk_weight(skeleton)
    steps = _own_steps(skeleton, [*HEAD[:3], *SHOULDERS], trusted & (walks <= _WALKING), walks)
    face, body = _bridged(mean(steps[:, :3], axis=1)), _bridged(mean(steps[:, 3:], axis=1))
    visible = np.isfinite(face[:, 1])
    paths = (np.cumsum(np.nan_to_num(step), axis=0) for step in (face - np.nan_to_num(body), face))
    relative, absolute = (
        sliding_window_view(np.pad(path, [(_NOD_HALF,) * 2, (0, 0)], "edge"), 2 * _NOD_HALF + 1, 0)
        for path in paths
    )

    def depth(down: FloatArray) -> FloatArray:
        sides = down[:, :_NOD_HALF].min(axis=1), down[:, _NOD_HALF + 1 :].min(axis=1)
        return np.asarray(down[:, _NOD_HALF] - np.maximum(*sides))

    across, down = absolute[:, 0], absolute[:, 1]
    dip = depth(down)
    lowest = down[:, _NOD_HALF] >= down[:, _NOD_HALF - 1 : _NOD_HALF + 2].max(axis=1)
    own = depth(relative[:, 1]) > _MIN_OWN_DIP * dip
    jitter = median(np.abs(np.diff(face[:, 0], 2)))  # across, where nodding adds none
    deep = dip >= np.fmax(_MIN_NOD_DEPTH, _MIN_NOD_JITTERS * jitter)
    at = np.flatnonzero(visible & lowest & own & deep)
    risen = down[at] <= (down[at, _NOD_HALF] - 0.8 * dip[at])[:, None]
    before = 1 + risen[:, _NOD_HALF - 1 :: -1].argmax(axis=1)
    after = 1 + risen[:, _NOD_HALF + 1 :].argmax(axis=1)
    offsets = np.arange(-_NOD_HALF, _NOD_HALF + 1).clip(-before[:, None], after[:, None])
    sideways = np.ptp(across[at[:, None], _NOD_HALF + offsets], axis=1)
    bouts = np.column_stack([at - before, at + after])[sideways < _MAX_SIDEWAYS * dip[at]]
    return union(bouts / VIDEO_RATE, bridge=_MAX_NOD_GAP), visible


def bearing(skeleton: FloatArray) -> Bearing:
    """Estimate the position and yaw of the head from a skeleton."""
    nose, ears = skeleton[:, NOSE], mean(skeleton[:, EARS], axis=1)
    ahead = (nose - ears)[:, WORLD]
    if np.isfinite(ahead).any():
        yaw = np.arctan2(ahead[:, 0], -ahead[:, 2])
    else:
        # A 2-D tracker drops the far ear of a head in profile.
        span = np.nan_to_num(skeleton[:, EARS[0], 0] - skeleton[:, EARS[1], 0])
        yaw = np.arctan2((nose - ears)[:, 0] / _NOSE_TO_EAR_SPAN, span)
    x, walks = ears[:, 0], walking(skeleton)
    return Bearing(x, yaw, _usual(x, walks), _usual(body_size(skeleton), walks), median(ears[:, 1]))


def is_gallery(people: Sequence[Bearing]) -> bool:
    """Check whether heads are stacked as in a call's gallery, where distances mean nothing."""
    heads = [(median(person.size), person.median_y) for person in people]
    return any(
        max(a, b) < _SAME_SIZE_RATIO * min(a, b)
        and abs(a_y - b_y) > _MAX_HEIGHT_DIFFERENCE * min(a, b)
        for (a, a_y), (b, b_y) in combinations(heads, 2)
    )


def room_positions(people: Sequence[Bearing]) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Estimate where heads are in the room, in shoulder widths, with depth judged from size.

    Returns x, the usual x and the depth, each of shape (tick, person).
    """
    x = np.column_stack([person.x for person in people])
    usual_x = np.column_stack([person.usual_x for person in people])
    size = np.column_stack([person.size for person in people])
    centre = (median(np.fmin.reduce(usual_x, axis=1)) + median(np.fmax.reduce(usual_x, axis=1))) / 2
    depth = _CAMERA_DISTANCE * np.median([median(person.size) for person in people]) / size
    return (x - centre) / size, (usual_x - centre) / size, depth


def distance_and_orientation(people: Sequence[Bearing]) -> tuple[FloatArray, FloatArray]:
    """Compute distance and orientation, each (tick, person), of two or more people on a camera.

    Distance is to the nearest other head, in shoulder widths, with depth judged from size.
    Orientation is the cosine of the angle by which the head misses the person it is nearest to
    facing. It is taken to where they usually are, so that their fidgeting is not in it.
    """
    x, usual_x, depth = room_positions(people)
    yaw = np.column_stack([person.yaw for person in people])
    distance, orientation = np.full((2, *x.shape), np.nan, np.float32)
    for person in range(len(people)):
        own, others = [person], np.arange(len(people)) != person
        behind = depth[:, others] - depth[:, own]
        distance[:, person] = np.fmin.reduce(np.hypot(x[:, others] - x[:, own], behind), axis=1)
        toward = np.arctan2(usual_x[:, others] - usual_x[:, own], -behind)
        # The model sees a head along the line of sight, which is oblique off the centre.
        facing = yaw[:, own] - np.arctan2(usual_x[:, own], depth[:, own])
        alignment = np.where(np.isfinite(x[:, others]), np.cos(facing - toward), np.nan)
        orientation[:, person] = np.fmax.reduce(alignment, axis=1)
    return distance, orientation


def _median_filter(values: FloatArray, time: NDArray[np.float64], period: float) -> None:
    """Replace each row, in place, by its median with its neighbours, if they are near in time."""
    before, centre, after = values[:-2], values[1:-1], values[2:]
    filtered = np.maximum(np.minimum(before, centre), np.minimum(np.maximum(before, centre), after))
    values[1:-1] = np.where((time[2:] - time[:-2] < 3 * period)[:, None], filtered, centre)


def _covered_ticks(
    time: NDArray[np.float64], ticks: NDArray[np.float64], period: float, max_gap: float
) -> NDArray[np.bool_]:
    """Mark the ticks that are next to a sample, or in a gap short enough to fill."""
    edges = np.r_[-np.inf, time, np.inf]
    after = np.searchsorted(edges, ticks)
    since, until = ticks - edges[after - 1], edges[after] - ticks
    filled = since + until <= period + max(max_gap, 0.6 * period)
    return np.asarray(filled | (np.minimum(since, until) < period / 2))


def _in_picture(skeleton: FloatArray) -> FloatArray:
    """Let world coordinates stand in for missing image ones. Depth is too noisy for speeds."""
    return skeleton if np.isfinite(skeleton[..., 0]).any() else skeleton[..., WORLD]


def _running_median(values: FloatArray) -> FloatArray:
    """Smooth the known values, and interpolate the rest. All are NaN if none is known."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return values
    smooth = scipy.ndimage.median_filter(values[known], _SIZE_SMOOTHING, mode="nearest")
    return np.asarray(np.interp(np.arange(len(values)), known, smooth))


def _walk_weight(skeleton: FloatArray) -> FloatArray:
    """Rate each tick from 0 (in place) to 1 (walking). A hard limit would not repeat."""
    skeleton = _in_picture(skeleton)
    neck, size = skeleton[:, SHOULDERS, XY].mean(axis=1), body_size(skeleton)
    weight, known = np.zeros(len(skeleton)), np.isfinite(neck[:, 0]) & (size > 0)
    if known.sum() < _WALK_SMOOTHING:
        return weight
    neck, size = neck[known], size[known]
    upright = np.isfinite(skeleton[:, HIPS, 0][known]).any(axis=1)
    nearness = np.nan_to_num(np.log(_running_median(np.where(upright, size, np.nan))))
    steps = np.column_stack(
        [
            np.diff(neck, axis=0, prepend=neck[:1]) / _running_median(size)[:, None],
            np.diff(nearness, prepend=nearness[0]).clip(-_MAX_GROWTH, _MAX_GROWTH)
            * _NEAREST_WALKER,
        ]
    )
    steps = scipy.ndimage.uniform_filter1d(steps, _WALK_SMOOTHING, axis=0)
    moving = np.linalg.norm(steps * VIDEO_RATE / _MIN_WALK_SPEEDS, axis=1) > 1
    bouts = runs(moving)
    path = np.cumsum(np.pad(steps, [(1, 0), (0, 0)]), axis=0)
    lengths = np.linalg.norm(path[bouts[:, 1]] - path[bouts[:, 0]], axis=1)
    each = np.interp(lengths, _WALK_LENGTHS, (0, 1))
    weight[np.flatnonzero(known)[moving]] = each.repeat(bouts[:, 1] - bouts[:, 0])
    return weight


def _usual(values: FloatArray, walks: BoolArray) -> FloatArray:
    """Replace values by their median between two `walks`, and by a running one during a walk."""
    usual = _running_median(values) if walks.any() else np.empty(len(values))
    for start, end in runs(~walks):
        usual[start:end] = median(values[start:end])
    return usual


def _own_steps(
    skeleton: FloatArray, joints: list[int], trusted: BoolArray, walks: FloatArray
) -> FloatArray:
    """Give the step of `joints` to each tick in shoulder widths, less the neck's during `walks`."""
    skeleton = _in_picture(skeleton)
    size = _usual(body_size(skeleton), walks > _WALKING)
    steps = np.diff(skeleton[:, joints, XY], axis=0, prepend=np.nan)
    neck = np.diff(skeleton[:, SHOULDERS, XY].mean(axis=1), axis=0, prepend=np.nan)
    steps[walks > 0] -= (walks[:, None] * neck)[walks > 0, None]
    return np.asarray(steps / np.where(trusted & (size > 0), size, np.nan)[:, None, None])


def _speed(steps: FloatArray) -> FloatArray:
    """Average the speed of the joints whose `steps` are known, in shoulder widths a second."""
    # Averaging velocities, not speeds, lets a tracker's jitter cancel.
    padded = np.pad(steps, [(1, 1), (0, 0), (0, 0)], constant_values=np.nan)
    before, after = (np.where(np.isnan(side), steps, side) for side in (padded[:-2], padded[2:]))
    speed = np.linalg.norm(steps / 2 + (before + after) / 4, axis=-1) * VIDEO_RATE
    return mean(speed, axis=1).astype(np.float32)


def _bridged(steps: FloatArray) -> FloatArray:
    """Interpolate short runs of unknown `steps`, of shape (tick, 2), in place."""
    known = np.isfinite(steps[:, 0])
    gaps = runs(~known)
    lengths = gaps[:, 1] - gaps[:, 0]
    short = np.flatnonzero(~known)[(lengths <= _MAX_BRIDGED_STEPS).repeat(lengths)]
    for axis in steps.T if known.any() else ():
        axis[short] = np.interp(short, np.flatnonzero(known), axis[known])
    return steps
