"""Rectangles that a program drew in a picture: straight to the pixel, and closed on all sides."""

from typing import NamedTuple

import cv2
import numpy as np

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.formats.frames import Pixels

_STEP = 4  # levels from one pixel to the next; the edges of a codec's blocks are fainter
_ASIDE = 3  # pixels from an edge at which the picture's own texture is judged
_TEXTURE = 7  # pixels of that, which take in the next edge of a codec's blocks
_ALONG = 9  # pixels along an edge over which noise is averaged out
_LINES = 36  # at most, each way: five tiles in a row with a centred row below, gutters and a border
_LEAST_SIDE = 0.1  # of the picture's shorter side
_ASPECTS = (0.4, 2.4)  # width over height: from four tiles across a screen to a wide webcam
_LEAST_AREA = 2.0  # squares of that side
_IN_DOUBT = 0.35  # of an edge that shows
_CHANCE = 0.15  # of the least side: the length of edge that hair or a shelf lends to any line
_FAINTEST = 0.35  # share of each side that must show beyond that
_BACKDROP = 0.3  # share of the picture's rim that has one colour, for that to be the backdrop
_MOSTLY_BARE = 0.8  # share of a line inside a side, from which the rectangle takes in backdrop
_BARE_CORNER = 0.45  # of a side's support, where it ends in backdrop or in black clothes
SAME_COLOUR = 4  # levels within which a drawn colour stays when it is compressed


class Rectangles(NamedTuple):
    """Rectangles that may overlap, and the pixels that show the program's own backdrop."""

    edges: IntArray  # (rectangle, 4): left, top, right, bottom
    support: FloatArray  # the share of its faintest side that shows
    bare: BoolArray  # (row, column)


def rectangles(picture: Pixels) -> Rectangles:
    """Those of a tile's size and shape in an RGB `picture`, whose rim counts as a side."""
    bare, least = _bare(picture), round(_LEAST_SIDE * min(picture.shape[:2]))
    upright = _Lines.of(cv2.transpose(picture), bare.T, least)
    level = _Lines.of(picture, bare, least)
    left, right = _pairs(upright.at, least)
    top, bottom = _pairs(level.at, least)
    # Each is (pair of upright lines, pair of level lines).
    sides = upright.support(left, right, level.at[top], level.at[bottom])
    support = np.minimum(sides, level.support(top, bottom, upright.at[left], upright.at[right]).T)
    width, height = (
        (upright.at[right] - upright.at[left])[:, None],
        level.at[bottom] - level.at[top],
    )
    shaped = (width > _ASPECTS[0] * height) & (width < _ASPECTS[1] * height)
    x, y = np.nonzero(shaped & (width * height > _LEAST_AREA * least**2) & (support >= _FAINTEST))
    edges = upright.at[left[x]], level.at[top[y]], upright.at[right[x]], level.at[bottom[y]]
    return Rectangles(np.column_stack(edges), support[x, y], bare)


def one_colour(pixels: Pixels) -> tuple[Pixels, float]:
    """The commonest colour among (pixel, 3), and the share of them that have it."""
    grey = pixels.sum(axis=1, dtype=np.intp) // 3
    colour = np.median(pixels[grey == np.bincount(grey).argmax()], axis=0)
    return colour, float((np.abs(pixels - colour).max(axis=1) <= SAME_COLOUR).mean())


class _Lines(NamedTuple):
    """Level lines between rows of pixels, with running sums along each."""

    at: IntArray
    shown: FloatArray  # of how far the line shows
    bare: FloatArray  # (2, ...): of the backdrop just below it, and just above
    chance: float  # pixels

    @classmethod
    def of(cls, picture: Pixels, bare: BoolArray, least: int) -> "_Lines":
        along = cv2.blur(picture, (_ALONG, 1))
        red, green, blue = cv2.split(cv2.absdiff(along[1:], along[:-1]))
        step = cv2.max(red, cv2.max(green, blue))
        # The quieter side, as a gutter or a border has a second edge on the other.
        near, away = cv2.dilate(step, np.ones((_TEXTURE, 1), np.uint8)), _ASIDE + _TEXTURE // 2
        wide = cv2.copyMakeBorder(near, away, away, 0, 0, cv2.BORDER_REFLECT_101)
        texture = cv2.min(wide[: len(step)], wide[-len(step) :])
        crest = cv2.add(step, step // 2) >= cv2.dilate(step, np.ones((3, 1), np.uint8))
        edge = crest & (step >= _STEP) & (step > cv2.add(texture, texture // 2))
        run = cv2.blur(edge.view(np.uint8) * np.uint8(255), (least, 1))
        length = np.count_nonzero(run > 0.7 * 255, axis=1)
        longest = np.argsort(-length, kind="stable")[:_LINES]
        inner = np.sort(longest[length[longest] > 0])
        # Dark clothes against a dark backdrop hide an edge, so there it is in doubt.
        shown = np.maximum(edge[inner], _IN_DOUBT * (bare[inner] & bare[inner + 1]))
        rim = np.ones((1, picture.shape[1]))
        at = np.r_[0, inner + 1, len(picture)]
        beside = bare[np.clip([at + _ASIDE - 1, at - _ASIDE], 0, len(picture) - 1)]
        return cls(at, _running(np.vstack([rim, shown, rim])), _running(beside), _CHANCE * least)

    def support(
        self, first: IntArray, last: IntArray, start: IntArray, end: IntArray
    ) -> FloatArray:
        """For each pair of lines and each stretch along them, how far the fainter one shows."""

        def share(sums: FloatArray, start: IntArray, end: IntArray) -> FloatArray:
            return (sums[..., end] - sums[..., start]) / (end - start).astype(np.float32)

        corner = (end - start) // 7 + 1
        ends = share(self.bare, start, start + corner), share(self.bare, end - corner, end)
        shown = share(self.shown, start, end) - self.chance / (end - start).astype(np.float32)
        shown = shown * (share(self.bare, start, end) < _MOSTLY_BARE)
        below, above = np.where(np.maximum(*ends) < _MOSTLY_BARE, shown, _BARE_CORNER * shown)
        return np.asarray(np.minimum(below[first], above[last]))


def _running(values: Pixels) -> FloatArray:
    return np.insert(np.cumsum(values, axis=-1, dtype=np.float32), 0, 0, axis=-1)


def _pairs(at: IntArray, least: int) -> tuple[IntArray, ...]:
    return np.nonzero(at - at[:, None] >= least)


def _bare(picture: Pixels) -> BoolArray:
    """Black, and the colour of much of the rim."""
    rim = np.vstack([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    colour, share = one_colour(rim)
    bare = np.zeros(picture.shape[:2], bool)
    for own in [np.zeros(3), colour] if share >= _BACKDROP else [np.zeros(3)]:
        bare |= cv2.inRange(picture, own - SAME_COLOUR, own + SAME_COLOUR) > 0
    return bare


def sizes(edges: IntArray) -> IntArray:
    """Width and height, from left, top, right and bottom."""
    return edges[:, 2:] - edges[:, :2]
