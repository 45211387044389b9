"""How far apart people are who share a camera, and whether they face one another."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.extract.joints import EARS, NOSE, WORLD, body_size
from teamsignals.measure.moments import mean, median

_CAMERA_DISTANCE = 8.0  # shoulder widths (about 3 m) to the median person; no file says it
_NOSE_TO_EAR_SPAN = 0.7  # how far the nose is in front of the ears, over their distance
# Two heads of a size, one this many shoulder widths above the other, are not in one level view.
_STACKED, _SAME_SIZE = 1.0, 1.25


class Bearing(NamedTuple):
    """One person's head by tick, and what is usual for them; lengths in pixels."""

    x: FloatArray
    yaw: FloatArray  # radians from facing the camera, positive to the picture's right
    usual_y: float
    size: float


def bearing(skeleton: FloatArray) -> Bearing:
    """From (tick, joint, value)."""
    nose, ears = skeleton[:, NOSE], mean(skeleton[:, EARS], axis=1)
    ahead = (nose - ears)[:, WORLD]
    if np.isfinite(ahead).any():
        yaw = np.arctan2(ahead[:, 0], -ahead[:, 2])
    else:
        # A 2-D tracker drops the far ear of a head in profile.
        span = np.nan_to_num(skeleton[:, EARS[0], 0] - skeleton[:, EARS[1], 0])
        yaw = np.arctan2((nose - ears)[:, 0] / _NOSE_TO_EAR_SPAN, span)
    return Bearing(ears[:, 0], yaw, median(ears[:, 1]), median(body_size(skeleton)))


def tiled(people: Sequence[Bearing]) -> bool:
    """Whether people are stacked as in a call's gallery, where neither measure means anything."""
    return any(
        max(a.size, b.size) < _SAME_SIZE * min(a.size, b.size)
        and abs(a.usual_y - b.usual_y) > _STACKED * min(a.size, b.size)
        for a, b in combinations(people, 2)
    )


def places(people: Sequence[Bearing]) -> tuple[FloatArray, FloatArray, FloatArray]:
    """In shoulder widths: each head's place across the room by tick, its usual one, its depth."""
    x = np.column_stack([person.x for person in people])
    size = np.array([person.size for person in people])
    usual = np.array([median(person.x) for person in people])
    centre = (usual.min() + usual.max()) / 2
    return (x - centre) / size, (usual - centre) / size, _CAMERA_DISTANCE * np.median(size) / size


def relations(people: Sequence[Bearing]) -> tuple[FloatArray, FloatArray]:
    """Distance and orientation, each (tick, person), from two or more people on one camera.

    Distance is to the nearest other head, in shoulder widths, with depth judged from size.
    Orientation is the cosine of the angle by which the head misses the person it is nearest to
    facing. It is taken to where they usually sit, so that their movement is not in it.
    """
    x, usual, depth = places(people)
    yaw = np.column_stack([person.yaw for person in people])
    distance, orientation = np.full((2, *x.shape), np.nan, np.float32)
    for own in range(len(people)):
        others = np.arange(len(people)) != own
        behind = depth[others] - depth[own]
        distance[:, own] = np.fmin.reduce(np.hypot(x[:, others] - x[:, [own]], behind), axis=1)
        toward = np.arctan2(usual[others] - usual[own], -behind)
        # The model sees a head along the line of sight, which is oblique off the centre.
        facing = yaw[:, [own]] - np.arctan2(usual[own], depth[own])
        there = np.where(np.isfinite(x[:, others]), np.cos(facing - toward), np.nan)
        orientation[:, own] = np.fmax.reduce(there, axis=1)
    return distance, orientation
