"""Telling a person from a poster: a face that moves more than the room does."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.extract.boxes import window
from teamsignals.extract.sighting import Head
from teamsignals.formats.frames import Frame, Pixels

CHANGE = 14  # grey levels between two looks that are more than noise
# Pixels that a face moves from look to look, beyond the picture's noise:
_ALIVE, PERHAPS_ALIVE = 0.5, 0.04
_LIFE_SIZE = 0.55  # of the living's size: a smaller face that hardly moves is a picture
_KNOCKED = 0.1  # pixels that the room moves from look to look, from which the camera may have
_CORNERS = 200


def smooth(frame: Frame) -> Pixels:
    return cv2.GaussianBlur(frame.grey, (5, 5), 1)


def liveliness(
    greys: Sequence[Pixels], heads: Sequence[Head], seen_in: Sequence[Iterable[int]], scale: float
) -> FloatArray:
    """Pixels that each head moves between the `greys` that it is seen in, beyond the room's own.

    A camera that is knocked moves the room too, so then the pictures are first laid on each other.
    """
    faces = [window(head.box(0.25, 0.25, 0.25), scale) for head in heads]

    def beyond(noise: float, pictures: Sequence[Pixels]) -> FloatArray:
        patches = (
            [pictures[i][face] for i in own] for face, own in zip(faces, seen_in, strict=True)
        )
        return np.array([_shifts(np.array([own]))[0, 0] - 1.5 * noise for own in patches])

    lives = beyond(noise := _room_shift(greys), greys)
    if noise > _KNOCKED:
        steadied = [greys[0], *(_laid_on(greys[0], grey) for grey in greys[1:])]
        if (left := _room_shift(steadied)) < noise / 2:
            return np.asarray(np.maximum(lives, beyond(left, steadied)))
    return lives


def living(sizes: Sequence[float], lives: FloatArray) -> BoolArray:
    """Which heads are people's, by their sizes and their `liveliness`."""
    size, alive = np.array(sizes), lives >= _ALIVE
    least = _LIFE_SIZE * np.median(size[alive]) if alive.any() else 0.0
    return np.asarray(alive | ((lives >= PERHAPS_ALIVE) & (size >= least)))


def _room_shift(greys: Sequence[Pixels]) -> float:
    """What the stillest of the picture's textured parts move from look to look."""
    side = max(4, min(greys[0].shape) // 10)
    rows, columns = (length // side for length in greys[0].shape)
    stack = np.array([grey[: rows * side, : columns * side] for grey in greys])
    bands = stack.reshape(len(greys), rows, side, columns, side).transpose(1, 3, 0, 2, 4)
    shift, contrast = np.hstack([_shifts(band) for band in bands])
    return float(np.quantile(shift[contrast >= np.quantile(contrast, 0.7)], 0.1))


def _laid_on(first: Pixels, grey: Pixels) -> Pixels:
    """`grey`, moved back by what most of the corners of `first` have moved."""
    corners = cv2.goodFeaturesToTrack(first, _CORNERS, 0.01, min(first.shape) / 20)
    if corners is None:
        return grey
    x, y = np.median(cv2.calcOpticalFlowPyrLK(first, grey, corners, None)[0] - corners, (0, 1))
    back = np.array([[1, 0, -x], [0, 1, -y]])
    return cv2.warpAffine(grey, back, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _shifts(patches: Pixels) -> FloatArray:
    """About how many pixels each of (patch, look, row, column) usually moves, and its contrast."""
    stack = patches.astype(np.float32)
    if min(stack.shape[1:]) < 2:
        return np.zeros((2, len(stack)))
    stack -= stack.mean(axis=(2, 3), keepdims=True)
    spread = stack.std(axis=(2, 3), keepdims=True) + 1
    stack *= np.median(spread, axis=1, keepdims=True) / spread  # under one lighting
    down, across = np.gradient(stack, axis=(2, 3))
    contrast = np.sqrt(down**2 + across**2).mean(axis=(1, 2, 3))
    change = np.median(np.abs(np.diff(stack, axis=1)).mean(axis=(2, 3)), axis=1)
    return np.array([change / contrast.clip(1), contrast])
