"""Keep movement that is nobody's out of everyone's: tickers, captions, and what the room shares.

Text is found in each frame difference by its shape. Whatever else moves several people's boxes,
such as a screen behind them, also moves the background, and is partialled out of their movement.
"""

import cv2
import numpy as np

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.formats.media.video import Pixels

# The shape of a line of text, in shares of the picture. Heuristic values.
_TEXT_COLUMNS = 32  # cells across the picture; a gap between words is narrower
_MIN_STROKE_EDGES = 2.5  # across such a cell
_MAX_BUSY_BESIDE = 0.2  # share of the cells just above and below; hands and papers leave more
_MIN_TEXT_WIDTH = 0.2
_TEXT_HEIGHT_RANGE = (0.012, 0.14)  # up to two lines of subtitles

_MIN_Z = 5.0  # of a correlation with the background; chance seldom reaches it in 200 cells
_MAX_CAUSES = 4  # parts of the background that are partialled out, one after another
_MAX_CAMERA_CORRELATION = 0.2  # of a head with the camera; two such heads share 0.04
_SHAKE_TICKS = 3  # over which they are compared: a hand's shake is slower, and noise is faster


def text_regions(changed: Pixels) -> list[tuple[slice, slice]]:
    """Find where a ticker runs or a caption changes, in a mask (0 or 255) of `changed` pixels.

    Text changes in many short strokes, within a band that is wide, level and thin.
    """
    rows, step = changed[::2], max(1, changed.shape[1] // _TEXT_COLUMNS)
    edges = cv2.absdiff(rows[:, 1:], rows[:, :-1])
    edges = cv2.copyMakeBorder(edges, 0, 0, 0, -edges.shape[1] % step, cv2.BORDER_REFLECT_101)
    strokes = cv2.reduce(edges.reshape(-1, step), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
    busy: Pixels = (strokes.reshape(len(rows), -1) > 255 * _MIN_STROKE_EDGES).view(np.uint8)
    least, most = (max(2, round(share * len(rows))) for share in _TEXT_HEIGHT_RANGE)
    busy = cv2.morphologyEx(busy, cv2.MORPH_CLOSE, np.ones((1, 3), np.uint8), borderValue=(0,))
    line = np.ones((least, round(_MIN_TEXT_WIDTH * _TEXT_COLUMNS) | 1), np.uint8)
    if not cv2.erode(busy, line, borderValue=(0,)).any():
        return []
    joined = cv2.morphologyEx(busy, cv2.MORPH_CLOSE, np.ones((least | 1, 1), np.uint8))
    upright = np.ones((most | 1, 1), np.uint8)
    tall = cv2.morphologyEx(joined, cv2.MORPH_OPEN, upright, borderValue=(0,))
    text = cv2.morphologyEx(cv2.subtract(busy, tall), cv2.MORPH_OPEN, line, borderValue=(0,))
    regions = []
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(text)[2][1:].tolist():
        # Letters rise and descend beyond that, and a line that is this long goes further still.
        down = slice(2 * max(y - least, 0), 2 * (y + height + least))
        more = width if 3 * width > _TEXT_COLUMNS else 1
        beside = busy[
            [max(y - least - 1, 0), min(y + height + least, len(busy) - 1)], x : x + width
        ]
        if beside.mean(axis=1).max() < _MAX_BUSY_BESIDE or y + height + least >= len(busy):
            regions.append((down, slice(max(x - more, 0) * step, (x + width + more) * step)))
    return regions


def without_shared(energy: FloatArray, cells: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Subtract from each seat's motion energy what it shares with the background.

    A part of the background counts as a common cause of two seats if it goes with each more than
    they go with one another, and partialling it out lessens their correlation. Someone's own arm or
    shadow outside their box fails that test.

    Parameters
    ----------
    energy : array of shape (tick, seat)
    cells : array of shape (tick, cell)
        The share that changed of each part of the picture, outside all boxes.

    Returns
    -------
    energy : array of shape (tick, seat)
    corrected : array of shape (seat,)
        Whether anything was subtracted.
    """
    energy, corrected = energy.copy(), np.zeros(energy.shape[1], bool)
    everywhere = np.sqrt(cells).mean(axis=1) ** 2  # which no single cell dominates
    causes = np.column_stack([everywhere, cells[:, cells.any(axis=0)]])
    cause_signs = _signs(causes)
    for _ in range(_MAX_CAUSES):
        signs = _signs(energy)
        between, _ = _sign_correlation(signs, signs)
        r, z = _sign_correlation(cause_signs, signs)
        r = np.where(z > _MIN_Z, r, 0)
        gains = np.zeros(r.shape)
        for a, b in np.argwhere(np.triu(between > 0, 1)):
            both = r[:, a] * r[:, b]
            gain = between[a, b] ** 2 - (between[a, b] - both) ** 2
            gain *= (gain > 0) & (np.minimum(r[:, a], r[:, b]) > between[a, b])
            gains[:, [a, b]] += gain[:, None]
        if not gains.any():
            break
        best = gains.sum(axis=1).argmax()
        cause, steps = causes[:, best], np.diff(causes[:, best])
        for seat in np.flatnonzero(gains[best]):
            own = np.diff(energy[:, seat])
            known = np.isfinite(own)
            slope = own[known] @ steps[known] / (steps[known] @ steps[known])
            energy[:, seat] = (energy[:, seat] - max(slope, 0) * cause).clip(0)
            corrected[seat] = True
    return energy, corrected


def follows_camera(place: FloatArray, camera: FloatArray) -> bool:
    """Test whether a point (tick, 2) still moves with the camera, though that was taken out.

    It does where someone is much nearer than the background. `camera` is the path in the picture
    of the background behind them.
    """
    r, z = _sign_correlation(*(_signs(np.diff(p[::_SHAKE_TICKS], axis=0)) for p in (place, camera)))
    return bool(((np.abs(r) > _MAX_CAMERA_CORRELATION) & (np.abs(z) > _MIN_Z)).diagonal().any())


def _signs(series: FloatArray) -> FloatArray:
    """Take the sign of each step, 0 if unknown. Steps are nearly independent, unlike levels."""
    return np.sign(np.nan_to_num(np.diff(series, axis=0))).astype(np.float32)


def _sign_correlation(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Correlate each column of `a` with each of `b`, where both change; return r and its z."""
    agreement, count = a.T @ b, (np.abs(a).T @ np.abs(b)).clip(1)
    return agreement / count, agreement / np.sqrt(count)
