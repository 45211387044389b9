"""Optical flow of a skeleton's joints, and its fusion with the pose model's results.

The model knows where a joint is, but jitters by as much as a head moves in a nod. Flow measures a
step to a fraction of a pixel, but drifts. So the head and shoulders take their movement from flow,
and only their place from the model.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numba
import numpy as np
import scipy

from teamsignals.core.signal import JOINTS, BoolArray, FloatArray, IntArray
from teamsignals.formats.media.video import Frame, Pixels, scale_levels, shrink
from teamsignals.sensing.video.landmarks import (
    EARS,
    ELBOWS,
    FACE,
    HEAD,
    HEAD_AND_SHOULDERS,
    SHOULDERS,
    VISIBILITY,
    WORLD,
    WRISTS,
    XY,
    body_size,
)

# The parts that flow tracks are the head, shoulders, elbows and wrists. Each joint moves with one.
PARTS = 7
HEAD_AND_ARMS = [0, 3, 4, 5, 6]
_PART_OF_JOINT = np.array([0] * 11 + [1, 2, 3, 4, 5, 6, 5, 6, 5, 6, 5, 6, 1, 2])
_STEADY_PARTS = (FACE, slice(11, 12), slice(12, 13))  # the joints of the first three

# Each part's points, in shoulder widths from its centre.
_HEAD_GRID = [(x, y) for x in (-0.12, 0, 0.12) for y in (-0.17, -0.07, 0.03, 0.13)]
_SHOULDER_GRID = [(0, 0), (-0.1, -0.1), (0.1, -0.1)]
_GRIDS: list[Sequence[tuple[float, float]]] = [
    _HEAD_GRID,
    _SHOULDER_GRID,
    _SHOULDER_GRID,
    *[[(0, 0)]] * 4,
]
_OFFSETS = np.concatenate(_GRIDS)
_PART_OF_POINT = np.repeat(np.arange(PARTS), list(map(len, _GRIDS)))
_CENTRE_JOINTS = [HEAD, *([joint] for joint in SHOULDERS + ELBOWS + WRISTS)]
_TO_CENTRES = np.array([np.isin(range(JOINTS), part) / len(part) for part in _CENTRE_JOINTS])

# Lucas–Kanade flow, by convention.
_SHOULDER_PIXELS = 70  # at most, to a shoulder width in the patch
_PATCH_MARGIN = 0.5  # shoulder widths around the points
_WINDOW = (13, 13)  # pixels of the patch
_LEVELS = 2  # of the pyramid
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)  # iterations, pixels
_MIN_TEXTURE = 1e-3  # the smaller eigenvalue; under it, a point slides along an edge
_MIN_VISIBILITY = 0.3  # of a part that is tracked
_NOISE = 2.0  # grey levels by which a point's surroundings differ from frame to frame anyway
_PRECISION = 0.002  # shoulder widths within which points agree, however still they are
_RIDGE = 1e-3  # square shoulder widths, so that a few close points give no rotation
_REWEIGHTINGS = 3

# The variance that flow adds in a tick, over the model's; set on three real clips.
_RESTING_DRIFT = 0.001
_MOVING_DRIFT = 2.0  # for each shoulder width moved
_SLIP_DRIFT = 20.0  # for each shoulder width by which the model has corrected a step
_RESTART_DRIFT = 1e4  # where there is no flow, so that only the model counts
_WORLD_DRIFT = 2.0  # times those, in 3-D, of which flow sees only a projection
_UNSURE_MISMATCH = 8.0  # grey levels, at which flow is no better than the model
_COVERED_TICKS = 5  # most of which are so unsure if the face is covered, and not just turning


class JointSteps(NamedTuple):
    """How a skeleton moved from one frame to the next. Arrays may have ticks as a first axis."""

    moved: FloatArray  # (joint, 2): pixels
    mismatch: FloatArray  # (part,): grey levels by which its look changed; NaN if not tracked


def track_joints(before: Frame, after: Frame, joints: FloatArray, size: float) -> JointSteps:
    """Track `joints` from one frame to the next. `size` is their shoulder width in pixels."""
    video = before.video
    scale = video.grey_size[0] / video.width  # then halved or doubled to suit the person
    scale = min(1, scale / 2 ** math.ceil(math.log2(size * scale / _SHOULDER_PIXELS)))
    points, parts, edges = _place_points(joints, size, scale, video.width, video.height)
    old, new = _patch(before, *edges, scale), _patch(after, *edges, scale)
    ends, found, error = cv2.calcOpticalFlowPyrLK(
        old, new, points, points.copy(), None, None, _WINDOW, _LEVELS, _STOP, 0, _MIN_TEXTURE
    )
    parts[found[:, 0] == 0] = -1
    anchors = joints[:, XY] * scale - (edges[0] + 0.5, edges[1] + 0.5)
    moved, mismatch = _fit_parts(
        points, np.asarray(ends), parts, np.asarray(error), anchors, size * scale
    )
    return JointSteps(moved / scale, mismatch)


def fuse(joints: FloatArray, modelled: BoolArray, flow: JointSteps) -> FloatArray:
    """Steady the head and shoulders of one person's skeletons, with a Kalman smoother.

    Parameters
    ----------
    joints : array of shape (tick, joint, value)
        NaN where nobody was found.
    modelled : array of shape (tick,)
        Where `joints` are the model's own result.
    flow
        The step to each tick.

    Returns
    -------
    array of shape (tick, joint, value)
        World coordinates are from the middle of the shoulders.
    """
    fused = joints.copy()
    if not modelled.any():
        return fused
    fused[..., WORLD] -= fused[:, SHOULDERS, WORLD].mean(axis=1, keepdims=True)
    size, metres = (np.median(body_size(fused[modelled][..., axes])) for axes in (XY, WORLD))
    moved = flow.moved[:, HEAD_AND_SHOULDERS] / size
    # A noisy camera mismatches all the time, which does flow little harm.
    usual = np.quantile(np.nan_to_num(flow.mismatch[np.isfinite(joints[:, 0, 0])]), 0.25, axis=0)
    mismatch = (flow.mismatch - usual)[:, : len(_STEADY_PARTS)].clip(0)
    doubt = (mismatch / _UNSURE_MISMATCH) ** 4
    doubt[np.isnan(doubt).all(axis=1)] = _RESTART_DRIFT
    most_doubt, doubt = np.fmax.reduce(doubt, axis=1), np.nan_to_num(doubt, nan=1)
    moved[:, SHOULDERS] /= 1 + doubt[:, 1:, None]  # what passes in front of them is a hand
    # A face that moves against the shoulders is taken to turn about the ears.
    turned = np.zeros((*moved.shape[:2], 3))
    turned[..., :2] = moved - moved[:, SHOULDERS].mean(axis=1, keepdims=True)
    turned[:, EARS] = 0
    turned /= 1 + most_doubt[:, None, None]
    for part, members in enumerate(_STEADY_PARTS):
        speed = np.linalg.norm(moved[:, members], axis=-1).mean(axis=1)
        drift = _RESTING_DRIFT + _MOVING_DRIFT * speed
        flat, world = fused[:, members, XY], fused[:, members, WORLD]
        flat[:] = size * _smooth(moved[:, members], drift + doubt[:, part], flat / size, modelled)
        variance = _WORLD_DRIFT * (drift + most_doubt)
        world[:] = metres * _smooth(turned[:, members], variance, world / metres, modelled)
    covered = scipy.ndimage.median_filter(np.nan_to_num(mismatch[:, 0]), _COVERED_TICKS)
    fused[covered > _UNSURE_MISMATCH, FACE, VISIBILITY] = 0
    fused[np.isnan(joints[:, 0, 0])] = np.nan
    return fused


def _smooth(
    steps: FloatArray, variance: FloatArray, places: FloatArray, known: BoolArray
) -> FloatArray:
    """Find the likeliest path, given its `steps` and its noisy `places` at the `known` ticks.

    The drift of the summed steps is a random walk, so the smoother is one tridiagonal solve. It is
    repeated with more `variance` where the first corrected most, to keep a slip where it happened.
    """
    path = np.cumsum(steps, axis=0, dtype=float)
    offsets = np.where(known[:, None, None], places - path, 0).reshape(len(path), -1)
    slips = np.zeros(len(path) - 1)
    for _ in range(2):
        stiffness = 1 / (variance[1:] + _SLIP_DRIFT * slips)
        above = np.r_[0, stiffness]
        drift = scipy.linalg.solveh_banded([-above, known + above + np.r_[stiffness, 0]], offsets)
        slips = np.sqrt(np.mean(np.diff(drift, axis=0) ** 2, axis=1))
    return np.asarray(path + drift.reshape(path.shape))


def _patch(frame: Frame, left: int, top: int, right: int, bottom: int, scale: float) -> Pixels:
    """Cut a patch out of the picture at `scale`, in which its edges are given."""
    width, height = max(1, right - left), max(1, bottom - top)
    grey_scale = frame.video.grey_size[0] / frame.video.width
    if scale <= grey_scale:
        factor = round(grey_scale / scale)
        patch = frame.grey[top * factor :, left * factor :][: height * factor, : width * factor]
        patch = shrink(patch, width, height)
    else:  # the grey frame is too coarse for so small a person
        region = np.array([left, top, width, height]) / scale
        patch = cv2.cvtColor(frame.colour(region.tolist(), width, height), cv2.COLOR_RGB2GRAY)
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(patch))
    gain = 45 / max(spread, 15)  # to one brightness and contrast, or flicker would be flow
    return scale_levels(patch, gain, 110 - gain * mean)


@numba.njit(cache=True, nogil=True)
def _place_points(
    joints: FloatArray, size: float, scale: float, width: int, height: int
) -> tuple[FloatArray, IntArray, tuple[int, int, int, int]]:
    """Lay points on the head and on each other visible part, and a patch around them.

    Returns the points in the patch, their parts, and its left, top, right and bottom at `scale`.
    """
    points, parts, count = np.empty((len(_OFFSETS), 2), np.float32), _PART_OF_POINT.copy(), 0
    for point, part in enumerate(_PART_OF_POINT):
        x = y = visibility = 0.0
        for joint, share in enumerate(_TO_CENTRES[part]):
            x, y = x + share * joints[joint, 0], y + share * joints[joint, 1]
            visibility += share * joints[joint, VISIBILITY]
        if part == 0 or visibility > _MIN_VISIBILITY:
            points[count, 0] = (x + size * _OFFSETS[point, 0]) * scale
            points[count, 1] = (y + size * _OFFSETS[point, 1]) * scale
            parts[count], count = part, count + 1
    edges, margin = [0] * 4, _PATCH_MARGIN * size * scale
    for axis, side in enumerate((int(width * scale), int(height * scale))):
        along = points[:count, axis]
        low = max(0, min(int(along.min() - margin), side - _WINDOW[0]))
        edges[axis] = low
        edges[axis + 2] = min(side, max(int(along.max() + margin), low + _WINDOW[0]))
        for point in range(count):
            along[point] -= low + 0.5
    return points[:count], parts[:count], (edges[0], edges[1], edges[2], edges[3])


@numba.njit(cache=True, nogil=True)
def _fit_parts(
    starts: FloatArray,
    ends: FloatArray,
    parts: IntArray,
    mismatch: FloatArray,
    joints: FloatArray,
    size: float,
) -> tuple[FloatArray, FloatArray]:
    """Fit a shift to each part's points, and to the head's also a rotation and a scale.

    Points become x + iy, so that rotation and scale are one factor. Iteratively reweighted least
    squares discounts those that move on their own, such as eyelids, lips or the background.
    Returns the fields of `JointSteps`, in pixels of the patch.
    """
    points = [complex(starts[i, 0], starts[i, 1]) for i in range(len(parts))]
    moved = [complex(ends[i, 0], ends[i, 1]) - points[i] for i in range(len(parts))]
    steps, mean_mismatch = np.zeros((JOINTS, 2)), np.full(PARTS, np.nan)
    weight, error = np.ones(len(parts)), np.zeros(len(parts))
    for part in range(PARTS):
        own = [i for i in range(len(parts)) if parts[i] == part]
        if not own:
            continue
        centre = shift = turn = 0j
        for _ in range(_REWEIGHTINGS):
            total, spread, variance = 0.0, _RIDGE * size**2, (_PRECISION * size) ** 2
            centre = shift = turn = 0j
            for i in own:
                total += weight[i]
            for i in own:
                weight[i] /= total
                centre += weight[i] * points[i]
                shift += weight[i] * moved[i]
            for i in own:
                turn += weight[i] * (points[i] - centre).conjugate() * moved[i]
                spread += weight[i] * abs(points[i] - centre) ** 2
            turn = turn / spread if part == 0 else 0j
            for i in own:
                error[i] = abs(moved[i] - shift - turn * (points[i] - centre)) ** 2
                variance += weight[i] * error[i]
            for i in own:
                weight[i] = 1 / (error[i] + variance)
        mean_mismatch[part] = sum([max(mismatch[i, 0] - _NOISE, 0.0) for i in own]) / len(own)
        for joint in range(JOINTS):
            if _PART_OF_JOINT[joint] == part:
                step = shift + turn * (complex(joints[joint, 0], joints[joint, 1]) - centre)
                steps[joint, 0], steps[joint, 1] = step.real, step.imag
    return steps, mean_mismatch
