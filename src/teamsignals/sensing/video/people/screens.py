"""Tell a face on a screen from someone in the room, by the frame around it.

A screen has four straight edges that meet in corners. A real person in front of a window or a
board covers its lower edge, and a table's edge runs on past them.
"""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Pixels, Video
from teamsignals.measure.moments import median
from teamsignals.sensing.video.boxes import area
from teamsignals.sensing.video.landmarks import Head

# Heuristic values.
_EDGE_LEVELS = (20, 50)  # Canny's two thresholds
_MAX_SLOPE = 0.35  # of an edge, as a screen seen from the side has
_LINES = 6  # the longest on each side of the head, which are tried
_ASPECT_RANGE = (0.9, 2.4)  # width over height, likewise
_MIN_SUPPORT = 0.9  # share of each edge that shows; furniture in real rooms reached 0.8
_SAMPLES = 32  # points along an edge


def find_screens(seen: Sequence[tuple[Video, Pixels, Head]]) -> list[Box]:
    """Find the screens that some of a room's heads are on, each head with a grey frame of it.

    Frames that would fill the picture if everyone had one are the tiles of a broadcast, unless the
    face in them is out of scale. And someone must be in the room.
    """
    screens, typical = [], median(np.array([head.size for _, _, head in seen]))
    for video, grey, head in seen if len(seen) > 1 else ():
        support, box = _framing(video, grey, head)
        fills = 2 * len(seen) * area(box) > video.width * video.height
        if support > _MIN_SUPPORT and not (fills and 3 / 4 < head.size / typical < 4 / 3):
            screens.append(box)
    return screens if len(screens) < len(seen) else []


def _framing(video: Video, grey: Pixels, head: Head) -> tuple[float, Box]:
    """Find the best frame around a head: the share of its faintest edge that shows, and its box."""
    scale = grey.shape[1] / video.width
    at, size = head.at * scale, head.size * scale
    grey = cv2.GaussianBlur(grey, (3, 3), 0)
    edges = cv2.Canny(grey, *_EDGE_LEVELS)
    dx, dy = (np.abs(d) for d in cv2.spatialGradient(grey))
    level, upright = edges * (dy >= dx), (edges * (dx > dy)).T.copy()
    sides = [*_lines_around(level, at, size), *_lines_around(upright, at[::-1], size)]
    if not all(map(len, sides)):
        return 0.0, head.box(0, 0, 0)
    top, bottom, left, right = np.array(list(product(*sides))).transpose(1, 2, 0)
    a, b, c, d = (_crossing(*pair) for pair in product((top, bottom), (left, right)))
    overrun = (d - c) / 4
    support = np.min(
        [
            _support(level, a, b),
            _support(level, c, d),
            _support(upright, a[::-1], c[::-1]),
            _support(upright, b[::-1], d[::-1]),
            # No more than half of the lower edge's continuation may show.
            2 - _support(level, c - overrun, c) - _support(level, d, d + overrun),
        ],
        axis=0,
    )
    width, height = (b - a + d - c)[0], (c - a + d - b)[1]
    support *= (width > _ASPECT_RANGE[0] * height) & (width < _ASPECT_RANGE[1] * height)
    best = (support * (width * height).clip(0) ** 0.01).argmax()  # the bezel's outer edge, at a tie
    corners = np.array([a, b, c, d])[..., best] / scale
    return float(support[best]), Box(*cv2.boundingRect(corners.astype(np.float32)))


def _lines_around(edges: Pixels, at: FloatArray, size: float) -> tuple[FloatArray, FloatArray]:
    """List the long, nearly level lines above and below a head, each as slope and intercept."""
    found = cv2.HoughLinesP(edges, 1, np.pi / 360, round(size / 2), None, 0.8 * size, size / 4)
    x0, y0, x1, y1 = np.reshape([] if found is None else found, (-1, 4)).T
    slope = (y1 - y0) / (x1 - x0 + 1e-6)
    lines = np.column_stack([slope, y0 - slope * x0])
    below = lines @ [at[0], 1] - at[1]
    passing = (np.abs(slope) < _MAX_SLOPE) & (np.abs((x0 + x1) / 2 - at[0]) < np.abs(x1 - x0))
    order = np.argsort(np.abs(below) - np.abs(x1 - x0))
    above, under = (order[(passing & (side > size / 4))[order]] for side in (-below, below))
    return lines[above[:_LINES]], lines[under[:_LINES]]


def _crossing(level: FloatArray, upright: FloatArray) -> FloatArray:
    """Intersect lines y = mx + c with lines x = my + c."""
    x = (upright[0] * level[1] + upright[1]) / (1 - level[0] * upright[0])
    return np.array([x, level[0] * x + level[1]])


def _support(edges: Pixels, start: FloatArray, end: FloatArray) -> FloatArray:
    """Measure the share of each nearly level line that has an edge within two pixels."""
    near = np.pad(cv2.dilate(edges, np.ones((5, 1), np.uint8)), 1)
    x, y = np.linspace(start, end, _SAMPLES, axis=-1).round().astype(int) + 1
    return np.asarray((near[y.clip(0, len(near) - 1), x.clip(0, near.shape[1] - 1)] > 0).mean(1))
