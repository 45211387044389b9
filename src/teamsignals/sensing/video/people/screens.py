"""Tell a face on a screen from someone in the room, by the frame around it.

A screen has four straight edges that meet in corners. A real person in front of a window or a
board covers its lower edge, and a table's edge runs on past them.
"""

from collections.abc import Sequence
from itertools import combinations, product

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Pixels, Video
from teamsignals.measure.moments import median
from teamsignals.sensing.video.boxes import area, box_slices, inside
from teamsignals.sensing.video.landmarks import Head

# Heuristic values.
_REACH = 3.5  # shoulder widths from a head, within which its screen lies
_SHOULDER_PIXELS = 80  # at most, in the picture that is searched
_EDGE_LEVELS = (20, 50)  # Canny's two thresholds
_MAX_SLOPE = 0.35  # of an edge, as a screen seen from the side has
_LINES = 6  # the longest on each side of the head, which are tried
_ASPECT_RANGE = (0.9, 2.4)  # width over height, likewise
_MIN_SUPPORT = 0.85  # share of each edge that shows; furniture in real rooms reached 0.7
_SAMPLES = 32  # points along an edge


def find_screens(seen: Sequence[tuple[Video, Pixels, Head]]) -> list[Box]:
    """Find the screens that some of a room's heads are on, each head with an RGB picture of it.

    A broadcast's tiles are no screens. They show everyone at one scale, and either would fill the
    picture if everyone had one, or put the others' heads one above another.
    """
    screens, typical = [], median(np.array([head.size for _, _, head in seen]))
    for video, picture, head in seen if len(seen) > 1 else ():
        support, box = _framing(video, picture, head)
        fills = 2 * len(seen) * area(box) > video.width * video.height
        if support > _MIN_SUPPORT and not (fills and _same_scale(head.size, typical)):
            screens.append(box)
    others = [h for _, _, h in seen if not any(inside(h.at, screen) for screen in screens)]
    stacked = any(
        abs(a.at[1] - b.at[1]) > a.size and _same_scale(a.size, b.size)
        for a, b in combinations(others, 2)
    )
    return screens if others and not stacked else []


def _same_scale(a: float, b: float) -> bool:
    return 3 / 4 < a / b < 4 / 3


def _framing(video: Video, picture: Pixels, head: Head) -> tuple[float, Box]:
    """Find the best frame around a head: the share of its faintest edge that shows, and its box."""
    scale = picture.shape[1] / video.width
    rows, columns = box_slices(head.box(_REACH, _REACH, _REACH), scale)
    origin = np.array([columns.start, rows.start]) / scale
    zoom = min(1.0, _SHOULDER_PIXELS / head.size / scale)
    smooth = cv2.resize(cv2.GaussianBlur(picture[rows, columns], (3, 3), 0), None, fx=zoom, fy=zoom)
    scale *= zoom
    at, size = (head.at - origin) * scale, head.size * scale
    edges = cv2.Canny(smooth, *_EDGE_LEVELS)
    dx, dy = (
        np.maximum.reduce(cv2.split(cv2.convertScaleAbs(cv2.Sobel(smooth, cv2.CV_16S, *order))))
        for order in ((1, 0), (0, 1))
    )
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
    corners = np.array([a, b, c, d])[..., best] / scale + origin
    return float(support[best]), Box(*cv2.boundingRect(corners.astype(np.float32)))


def _lines_around(edges: Pixels, at: FloatArray, size: float) -> tuple[FloatArray, FloatArray]:
    """List the long, nearly level lines above and below a head, each as slope and intercept."""
    found = cv2.HoughLinesP(edges, 1, np.pi / 360, round(size / 2), None, 0.8 * size, size / 4)
    x0, y0, x1, y1 = np.reshape([] if found is None else found, (-1, 4)).T
    slope = (y1 - y0) / (x1 - x0 + 1e-6)
    lines = np.column_stack([slope, y0 - slope * x0])
    below = lines @ [at[0], 1] - at[1]
    passing = (np.abs(slope) < _MAX_SLOPE) & (np.abs((x0 + x1) / 2 - at[0]) < np.abs(x1 - x0))
    order = np.flatnonzero(passing)[np.argsort((np.abs(below) - np.abs(x1 - x0))[passing])]
    order = order[np.sort(np.unique(np.rint(below[order] / 3), return_index=True)[1])]  # once each
    above, under = (order[(side > size / 4)[order]] for side in (-below, below))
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
