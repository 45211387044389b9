"""The tiles of a video call in one frame, and whether the frame is a call's at all."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import inside, outside, window
from teamsignals.extract.heads import ONE_HEAD, face_windows
from teamsignals.extract.rectangles import one_colour, rectangles, sizes
from teamsignals.extract.sighting import Head, Square, faces
from teamsignals.extract.tile_seams import drawn, fills, set_aside
from teamsignals.formats.frames import Frame, Pixels

_SLACK = 0.025  # of the picture's shorter side: what gutters and a lit border add to a tile
_CLEAR = 0.65  # share of each side that shows, in most tiles of a call
_PLAIN = 0.8  # share of each side that shows, for a tile to count with no face: hair reaches 0.75
_INNER = 0.2  # of that share, which is given up to leave out a gutter or a border
_FAMILIES, _SIZES = 3, 20  # sets of equal tiles in a picture, and the sizes tried for each
_MOST, _OTHERS = 49, 4  # tiles in a set, as in Zoom's largest gallery; and others with no face
_RIM, _LABEL = 0.04, 0.1  # of a tile: the speaker's border, and the name along its bottom
_FACE_SCORE = 0.6
_COMPANION = 0.6  # of the largest face in a tile; a smaller one is a picture, or far behind
_HALF_FACE = 0.3  # shoulder widths
_LEAST_HEAD, _EDGE = 0.2, 0.1  # of a tile: the shoulder width, and where no webcam has a face
_OFF = 0.9  # share of a ring inside a tile that has one colour, around a name or a photo


class Tile(NamedTuple):
    """A tile, and the faces in it, the largest first. With the camera off, it has none."""

    box: Box
    faces: list[Head]

    @property
    def seat(self) -> Box:
        """The tile without its border and its name, which light up and change."""
        x, y, width, height = self.box
        rim = round(_RIM * min(width, height))
        return Box(x + rim, y + rim, width - 2 * rim, height - rim - round(_LABEL * height))


class Layout(NamedTuple):
    """What a frame is made of. A room's, or a speaker's alone, is usually one tile."""

    tiles: list[Tile]
    call: bool


def find_tiles(frame: Frame) -> list[Box]:
    """The seats of a call's tiles that show a face, row by row; none for a room."""
    layout = layout_of(frame, picture_of(frame))
    return [tile.seat for tile in layout.tiles if tile.faces] if layout.call else []


def picture_of(frame: Frame) -> Pixels:
    """The whole of `frame` in RGB, at the size of its grey picture."""
    return frame.colour((0, 0, frame.video.width, frame.video.height), *frame.video.grey_size)


def layout_of(frame: Frame, picture: Pixels) -> Layout:
    """The tiles of `frame`, row by row. `picture` is `picture_of(frame)`."""
    slack, scale = _SLACK * min(picture.shape[:2]), frame.video.width / picture.shape[1]
    edges, support, bare = rectangles(picture)
    if not fills(edges[support >= _CLEAR], bare, slack):
        return Layout(
            [tile_at(frame, picture, Box(0, 0, frame.video.width, frame.video.height))], False
        )
    inner = np.argsort(_INNER * sizes(edges).sum(axis=1) / slack - support, kind="stable")
    edges, support = edges[inner], support[inner]
    heads = _heads(frame, face_windows(frame.video))
    share = _face_shares(edges * scale, heads)
    chosen, free, equal = list[int](), np.ones(len(edges), bool), False
    for _ in range(_FAMILIES):
        family = _likeliest_family(edges, support, share, free, slack)
        chosen, equal = chosen + family, equal or len(family) > 1
        free &= _clear_of(edges, edges[family], slack)
    largest = np.argsort(-sizes(edges).prod(axis=1), kind="stable")
    chosen += _apart(edges, largest[(free & (support >= _PLAIN))[largest]], slack)[:_OTHERS]
    clear = len(chosen) > 0 and np.median(support[chosen]) >= _CLEAR
    edges = _row_by_row(edges[chosen], slack)
    corners = np.round(edges * scale).astype(int)
    boxes = np.column_stack([corners[:, :2], sizes(corners)]).tolist()
    tiles = [tile_at(frame, picture, Box(*box)) for box in boxes]
    counts = np.array([len(tile.faces) for tile in tiles], int)
    call = clear and counts.any() and (equal or set_aside(edges[counts > 0], bare, slack))
    return Layout(tiles, bool(call and drawn(picture, edges, counts, bare, slack)))


def tile_at(frame: Frame, picture: Pixels, box: Box) -> Tile:
    """The tile `box` with whoever it shows now."""
    own = picture[window(box, picture.shape[1] / frame.video.width)]
    down, across = own.shape[0] // 7, own.shape[1] // 7
    own = own[down : -down or None, across : -across or None]
    if one_colour(np.vstack([own[0], own[-1], own[:, 0], own[:, -1]]))[1] >= _OFF:
        return Tile(box, [])
    # The detector misses a face that is small in what it is shown, or that fills it.
    for side in max(box[2:]), min(box[2:]), 1.6 * max(box[2:]):
        square = Square(box.x + box.width / 2, box.y + box.height / 2, side)
        if heads := [h for h in _heads(frame, [square], outside(box)) if inside(h.at, box)]:
            heads.sort(key=lambda head: -head.size)
            return Tile(box, [head for head in heads if head.size >= _COMPANION * heads[0].size])
    return Tile(box, [])


def _heads(frame: Frame, squares: Iterable[Square], hidden: Sequence[Box] = ()) -> list[Head]:
    seen = (face for square in squares for face in faces(frame, square, hidden))
    heads: list[Head] = []
    for score, head in sorted(seen, key=lambda face: -face[0]):
        if score >= _FACE_SCORE and all(head.apart(other) > ONE_HEAD for other in heads):
            heads.append(head)
    return heads


def _face_shares(edges: FloatArray, heads: Sequence[Head]) -> FloatArray:
    """For each rectangle, one over its number of faces: 0 with none, and NaN if it cuts one."""
    size = np.array([head.size for head in heads])
    at = np.reshape([head.at for head in heads], (-1, 2))
    margin = np.minimum(at - edges[:, None, :2], edges[:, None, 2:] - at)  # (rectangle, face, 2)
    within = (margin > 0).all(axis=-1)
    within &= size >= _COMPANION * (size * within).max(axis=1, keepdims=True, initial=0)
    width, height = (edges[:, 2:] - edges[:, :2]).T[..., None]
    within &= size >= _LEAST_HEAD * height
    cut = within & (margin[..., 0] < np.maximum(_HALF_FACE * size, _EDGE * width))
    count = within.sum(axis=1)
    return np.where(cut.any(axis=1), np.nan, (count > 0) / count.clip(1))


def _likeliest_family(
    edges: IntArray, support: FloatArray, share: FloatArray, free: BoolArray, slack: float
) -> list[int]:
    """The equal rectangles, among those `free`, that best give each face one to itself.

    Their number counts most, or tiles in pairs would do; then their area, or the part of a tile
    that a door frame cuts off would.
    """
    size, worth = sizes(edges), np.where(share == 0, support >= _PLAIN, share)
    ranked = np.argsort(-np.where(share == 1, 1, worth / 2), kind="stable")
    ranked = ranked[(free & np.isfinite(share))[ranked]]
    value = worth * support**2 * size.prod(axis=1)
    seeds = ranked[share[ranked] > 0]
    seeds = seeds[np.argsort(-(value * share**2)[seeds], kind="stable")]
    _, distinct = np.unique(size[seeds] // slack, axis=0, return_index=True)
    best, merit = list[int](), 0.0
    for seed in seeds[np.sort(distinct)[:_SIZES]]:
        alike = ranked[np.abs(size[ranked] - size[seed]).max(axis=1) <= slack]
        family = _apart(edges, alike, slack)
        if (own := worth[family].sum() * value[family].sum()) > merit:
            best, merit = family, own
    return best


def _clear_of(edges: IntArray, taken: IntArray, slack: float) -> BoolArray:
    both = np.minimum(edges[:, None, 2:], taken[:, 2:]) - np.maximum(
        edges[:, None, :2], taken[:, :2]
    )
    return np.asarray(~(both > slack).all(axis=-1).any(axis=-1))


def _apart(edges: IntArray, order: IntArray, slack: float) -> list[int]:
    """Those in `order` that overlap no earlier one."""
    kept: list[int] = []
    while len(order) and len(kept) < _MOST:
        kept.append(int(order[0]))
        order = order[_clear_of(edges[order], edges[order[:1]], slack)]
    return kept


def _row_by_row(edges: IntArray, slack: float) -> IntArray:
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    rows = np.cumsum(np.diff(edges[:, 1], prepend=0) > 2 * slack)
    return edges[np.lexsort((edges[:, 0], rows))]
