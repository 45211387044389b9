"""What one person's skeleton does: head and hand movement, lean and nods.

A skeleton is (tick, joint, value) at 15 Hz. Lengths are in the person's own shoulder widths, so
that nearness to the camera does not count.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from teamsignals.core.intervals import Spans, union
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray
from teamsignals.extract.joints import EARS, HEAD, NOSE, SHOULDERS, WORLD, WRISTS, XY, body_size
from teamsignals.measure.moments import mean, median

_LEAST_NECK = 0.2  # shoulder widths by which the ears are above the shoulders in a level view
_NOD_DEPTH = 0.025  # shoulder widths (about 1 cm) that the face dips and rises again
_NOD_HALF = 6  # ticks (0.4 s) in which it goes down, and again in which it comes up
_NOD_BOUT = 0.3  # s: dips nearer than this are one bout of nodding


def movement(skeleton: FloatArray, joints: list[int], trusted: BoolArray) -> FloatArray:
    """The mean speed of those of `joints` that are seen, in shoulder widths a second."""
    steps = np.diff(_scaled(skeleton, joints), axis=0, prepend=np.nan)
    steps[~trusted] = np.nan
    # Averaging velocities, not speeds, lets a tracker's jitter cancel.
    padded = np.pad(steps, [(1, 1), (0, 0), (0, 0)], constant_values=np.nan)
    before, after = (np.where(np.isnan(side), steps, side) for side in (padded[:-2], padded[2:]))
    speed = np.linalg.norm(steps / 2 + (before + after) / 4, axis=-1) * VIDEO_RATE
    return mean(speed, axis=1).astype(np.float32)


def head_movement(skeleton: FloatArray, trusted: BoolArray) -> FloatArray:
    return movement(skeleton, HEAD, trusted)


def hand_movement(skeleton: FloatArray, trusted: BoolArray) -> FloatArray:
    return movement(skeleton, WRISTS, trusted)


def lean(skeleton: FloatArray) -> FloatArray:
    """Degrees by which the head is further forward of the shoulders than the person's median.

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
    angle[(y >= 0) | (not level_view(skeleton))] = np.nan
    return np.asarray(angle - median(angle), np.float32)


def level_view(skeleton: FloatArray) -> bool:
    """Whether the ears are seen well above the shoulders, as they are not from overhead."""
    points = _scaled(skeleton, [*EARS, *SHOULDERS])[..., 1]
    return median(mean(points[:, 2:], 1) - mean(points[:, :2], 1)) > _LEAST_NECK


def nods(skeleton: FloatArray, trusted: BoolArray) -> tuple[Spans, BoolArray]:
    """Bouts of nodding, in seconds from the first tick, and the ticks that could show one.

    A nod is a quick dip and rise of the face that is neither the shoulders' nor a turn.
    """
    steps = np.diff(_scaled(skeleton, [*HEAD[:3], *SHOULDERS]), axis=0, prepend=np.nan)
    face, body = mean(steps[:, :3], axis=1), mean(steps[:, 3:], axis=1)
    seen = np.isfinite(face[:, 1])
    # A close-up has no shoulders by which to tell a nod from a knocked camera.
    own = np.where(np.isnan(body), face * trusted[:, None], face - body)
    paths = (np.cumsum(np.nan_to_num(step), axis=0) for step in (own, face * trusted[:, None]))
    relative, absolute = (
        sliding_window_view(np.pad(path, [(_NOD_HALF,) * 2, (0, 0)], "edge"), 2 * _NOD_HALF + 1, 0)
        for path in paths
    )

    def depth(down: FloatArray) -> FloatArray:
        sides = down[:, :_NOD_HALF].min(axis=1), down[:, _NOD_HALF + 1 :].min(axis=1)
        return np.asarray(down[:, _NOD_HALF] - np.maximum(*sides))

    down = absolute[:, 1]
    dip = np.minimum(depth(relative[:, 1]), depth(down))
    lowest = down[:, _NOD_HALF] >= down[:, _NOD_HALF - 1 : _NOD_HALF + 2].max(axis=1)
    at = np.flatnonzero(
        seen & lowest & (dip >= _NOD_DEPTH) & (dip > np.ptp(absolute[:, 0], axis=1))
    )
    risen = down[at] <= (down[at, _NOD_HALF] - 0.8 * dip[at])[:, None]
    start = at - 1 - risen[:, _NOD_HALF - 1 :: -1].argmax(axis=1)
    end = at + 1 + risen[:, _NOD_HALF + 1 :].argmax(axis=1)
    return union(np.column_stack([start, end]) / VIDEO_RATE, bridge=_NOD_BOUT), seen


def _scaled(skeleton: FloatArray, joints: list[int]) -> FloatArray:
    """Positions as the camera sees them, in shoulder widths: depth is too noisy for speeds."""
    if not np.isfinite(skeleton[..., 0]).any():
        skeleton = skeleton[..., WORLD]
    return skeleton[:, joints, XY] / (median(body_size(skeleton)) or np.nan)
