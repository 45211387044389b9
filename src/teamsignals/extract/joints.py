"""BlazePose's 25 upper-body joints by name, and the size of a body."""

import numpy as np

from teamsignals.core.signal import FloatArray

# Where there are two, the person's own left comes first.
NOSE, EARS, SHOULDERS, ELBOWS, WRISTS, HIPS = 0, [7, 8], [11, 12], [13, 14], [15, 16], [23, 24]
HEAD = [0, 2, 5, 7, 8]  # the nose, eyes and ears, which every pose format has

XY, WORLD, VISIBILITY = slice(0, 2), slice(2, 5), 5  # among POSE_VALUES

_SPANS = np.transpose([SHOULDERS, EARS, [NOSE, EARS[0]], [NOSE, EARS[1]]])
_SPANS_TO_SHOULDERS = np.array([1, 2.2, 2.2, 2.2])  # 0.35 m across shoulders, 0.16 m across ears


def middle(joints: FloatArray, which: list[int]) -> FloatArray:
    """The mean position in the picture of some of `joints`, of shape (..., joint, value)."""
    return np.asarray(joints[..., which, XY].mean(axis=-2))


def body_size(joints: FloatArray) -> FloatArray:
    """A shoulder width in pixels; judged from the head where shoulders are hidden or edge on."""
    a, b = _SPANS
    lengths = np.hypot(joints[..., a, 0] - joints[..., b, 0], joints[..., a, 1] - joints[..., b, 1])
    return np.asarray(np.fmax.reduce(lengths * _SPANS_TO_SHOULDERS, axis=-1))
