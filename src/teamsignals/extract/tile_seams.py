"""Telling a call's tiles from what door frames, screens and black bars make of a room."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from teamsignals.core.signal import BoolArray, IntArray
from teamsignals.extract.rectangles import one_colour, sizes
from teamsignals.formats.frames import Pixels

LARGE = 0.55  # share of the picture beyond which a tile is no gallery's

_FILLED = 0.45  # share of the picture
_UNDRAWN = 0.2  # share of what lies outside the tiles that is not of one or two flat colours
_LITTLE = 0.1  # of the picture
_STRIP = 2.5  # width over height of a row of tiles, beyond any camera's picture
_CLEARANCES = (1, 4, 8)  # pixels from a seam, which a thin post may fill
_POST = 0.95  # share of a column that has one colour, which makes it a post and no picture
_BREAK = 1.5  # times the change over the same distance within the tiles


def fills(edges: IntArray, bare: BoolArray, slack: float) -> bool:
    """Whether rectangles that are less than the whole picture take up much of it, as tiles do."""
    used = np.array(cv2.boundingRect((~bare).view(np.uint8)))
    parts = edges[sizes(edges).prod(axis=1) < (used[2:] - 2 * slack).prod()]
    return bool((_covered(parts, bare.shape) | bare).mean() > _FILLED and len(parts))


def set_aside(edges: IntArray, bare: BoolArray, slack: float) -> bool:
    """Whether a tile with no equal is small and off the centre, as none between black bars is."""
    size = np.array(bare.shape[::-1])
    off_centre = np.abs(edges[:, :2] + edges[:, 2:] - size).max(axis=1) / 2 > 4 * slack
    small = sizes(edges).prod(axis=1) < LARGE * size.prod()
    return bool((off_centre & small).any() and bare.mean() > _LITTLE)


def drawn(picture: Pixels, edges: IntArray, faces: IntArray, bare: BoolArray, slack: float) -> bool:
    """Whether a program laid these tiles out, and no door frame or screen in a room makes them.

    `faces` is the number in each.
    """
    outside = ~_covered(edges, bare.shape)
    outside, rest = outside[::3, ::3], picture[::3, ::3][(outside & ~bare)[::3, ::3]]
    much = len(rest) > _LITTLE * outside.size
    if much and len(rest) * (1 - one_colour(rest)[1]) > _UNDRAWN * outside.sum():
        return False
    hull = edges[:, 2:].max(axis=0) - edges[:, :2].min(axis=0)
    peopled, crowded = edges[faces > 0], faces.max() > 1
    stacked = len(peopled) > 2 and peopled[:, 1].max() >= peopled[:, 3].min() - slack
    if stacked or hull[0] > _STRIP * hull[1]:
        return True
    one_row = np.ptp(edges[:, 1::2], axis=0).max() <= slack
    large = sizes(edges).prod(axis=1).max() > LARGE * bare.size
    unequal = np.ptp(sizes(edges if one_row else peopled), axis=0).max() > slack
    if crowded or (unequal and (one_row or not large)):  # as upright posts would make
        return False
    breaks = list(_breaks(picture, edges, slack))
    breaks = breaks or list(_breaks(picture.swapaxes(0, 1), edges[:, [1, 0, 3, 2]], slack))
    return all(breaks) if one_row else 2 * sum(breaks) >= len(breaks)


def _covered(edges: IntArray, shape: tuple[int, ...]) -> BoolArray:
    corners = np.zeros((shape[0] + 1, shape[1] + 1), np.float32)
    left, top, right, bottom = edges.T
    for y, x, sign in (top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1):
        np.add.at(corners, (y, x), sign)
    return np.asarray(cv2.integral(corners)[1:-1, 1:-1] > 0)


def _breaks(picture: Pixels, edges: IntArray, slack: float) -> Iterator[bool]:
    """Whether each two neighbours in a row are separate pictures. A room goes on behind a post."""
    for before, after in pairwise(edges):
        top, bottom = max(before[1], after[1]), min(before[3], after[3])
        if before[2] <= after[0] + slack and bottom - top > slack:
            gaps = [(before[2] - 1 - clear, after[0] + clear) for clear in _CLEARANCES]
            yield all(_contrast(picture[top:bottom], *gap) > _BREAK for gap in gaps)


def _contrast(rows: Pixels, left: int, right: int) -> float:
    """The usual change from one column to another, over that for the same distance beside them."""
    at = np.clip([2 * left - right, left, right, 2 * right - left], 0, rows.shape[1] - 1)
    if max(one_colour(rows[:, column])[1] for column in at[1:3]) > _POST:
        return 0.0
    steps = np.abs(np.diff(rows[:, at].astype(int), axis=1)).max(axis=-1)
    before, across, after = np.log1p(steps).mean(axis=0)
    return float(np.exp(across - (before + after) / 2))
