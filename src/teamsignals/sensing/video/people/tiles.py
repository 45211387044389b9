"""Detect the tiles of a video call in one frame, and whether the frame is a call's at all.

A program draws rectangles that are straight to the pixel and closed on all sides. Such candidates
are grouped into families of equal size that give each face a tile, and then checked against what
door frames, screens and black bars make of a room.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Pixels
from teamsignals.sensing.video.boxes import box_slices, boxes_outside, inside
from teamsignals.sensing.video.landmarks import Head, Square, detect_faces
from teamsignals.sensing.video.people.detect import SAME_HEAD_DISTANCE, colour_picture, face_windows

# All values are heuristic, except where a format gives them.

# Edges and rectangles. A side's support is the share of it that shows as an edge.
_MIN_EDGE_STEP = 4  # levels from one pixel to the next; the edges of a codec's blocks are fainter
_TEXTURE_OFFSET = 3  # pixels from an edge at which the picture's own texture is judged
_TEXTURE_WIDTH = 7  # pixels of that, which take in the next edge of a codec's blocks
_EDGE_BLUR = 9  # pixels along an edge over which noise is averaged out
_MAX_LINES = 36  # each way: five tiles in a row with a centred row below, gutters and a border
_MIN_SIDE = 0.1  # of the picture's shorter side
_MIN_AREA = 2.0  # squares of that least side
_ASPECT_RANGE = (0.4, 2.4)  # width over height: from four tiles across a screen to a wide webcam
_HIDDEN_EDGE_SUPPORT = 0.35  # where there is backdrop on both sides of a line
_CHANCE_EDGE = 0.15  # of the least side: the length of edge that hair or a shelf lends to any line
_MIN_SUPPORT = 0.35  # of each side, beyond that
_MIN_BACKDROP_RIM = 0.3  # share of the picture's rim in one colour, for that to be the backdrop
_MAX_BACKDROP_SHARE = 0.8  # of a line just inside a side
_BACKDROP_CORNER_WEIGHT = 0.45  # of a side's support, where it ends in backdrop or black clothes
_COLOUR_TOLERANCE = 4  # levels within which a flat colour stays when it is compressed

# Choosing tiles among the rectangles.
_SLACK = 0.025  # of the picture's shorter side: what gutters and a lit border add to a tile
_CALL_SUPPORT = 0.65  # in most tiles of a call
_FACELESS_SUPPORT = 0.8  # for a tile to count with no face; hair reaches 0.75
_INNER_PREFERENCE = 0.2  # support that is given up to leave out a gutter or a border
_MAX_FAMILIES = 3  # sets of equal tiles in a picture
_SIZE_CANDIDATES = 20  # tried for each family
_MAX_TILES = 49  # in a family, as in Zoom's largest gallery
_MAX_FACELESS_TILES = 4  # outside the families

# Telling a call from a room.
MAX_GALLERY_TILE = 0.55  # share of the picture; a larger tile is no gallery's
_MIN_FILL = 0.45  # share of the picture that tiles and backdrop cover
_MAX_TEXTURED_SHARE = 0.2  # of what lies outside the tiles, that is not of one or two flat colours
_NEGLIGIBLE_SHARE = 0.1  # of the picture
_STRIP_ASPECT = 2.5  # width over height of a row of tiles, beyond any camera's picture
_SEAM_CLEARANCES = (1, 4, 8)  # pixels from a seam, which a thin post may fill
_POST_SHARE = 0.95  # of a column in one colour, which makes it a post and no picture
_MIN_SEAM_CONTRAST = 1.5  # times the change over the same distance within the tiles

# Within a tile.
_BORDER_SHARE = 0.04  # of its shorter side: the border that lights up for the speaker
_LABEL_SHARE = 0.1  # of its height: the name along the bottom
_MIN_FACE_SCORE = 0.6
_MIN_RELATIVE_FACE = 0.6  # of its largest face; a smaller one is a picture, or far behind
_HALF_FACE = 0.3  # shoulder widths
_MIN_HEAD_SIZE = 0.2  # shoulder width over its height
_FACE_MARGIN = 0.1  # of its width at each side, where no webcam has a face
_CAMERA_OFF_SHARE = 0.9  # of a ring inside it that has one colour, around a name or a photo


class _Rectangles(NamedTuple):
    """Candidate rectangles, which may overlap, and the mask of the call program's backdrop."""

    edges: IntArray  # (rectangle, 4): left, top, right, bottom
    support: FloatArray  # the share of its faintest side that shows
    backdrop: BoolArray  # (row, column)


class _Lines(NamedTuple):
    """Horizontal edge lines between rows of pixels, with cumulative sums along each."""

    at: IntArray
    shown: FloatArray  # of how far the line shows
    backdrop: FloatArray  # (2, ...): of the backdrop just below it, and just above
    chance: float  # pixels

    @classmethod
    def of(cls, picture: Pixels, backdrop: BoolArray, min_side: int) -> "_Lines":
        along = cv2.blur(picture, (_EDGE_BLUR, 1))
        red, green, blue = cv2.split(cv2.absdiff(along[1:], along[:-1]))
        step = cv2.max(red, cv2.max(green, blue))
        # The quieter side, as a gutter or a border has a second edge on the other.
        near = cv2.dilate(step, np.ones((_TEXTURE_WIDTH, 1), np.uint8))
        away = _TEXTURE_OFFSET + _TEXTURE_WIDTH // 2
        wide = cv2.copyMakeBorder(near, away, away, 0, 0, cv2.BORDER_REFLECT_101)
        texture = cv2.min(wide[: len(step)], wide[-len(step) :])
        crest = cv2.add(step, step // 2) >= cv2.dilate(step, np.ones((3, 1), np.uint8))
        edge = crest & (step >= _MIN_EDGE_STEP) & (step > cv2.add(texture, texture // 2))
        run = cv2.blur(edge.view(np.uint8) * np.uint8(255), (min_side, 1))
        length = np.count_nonzero(run > 0.7 * 255, axis=1)
        longest = np.argsort(-length, kind="stable")[:_MAX_LINES]
        inner = np.sort(longest[length[longest] > 0])
        # Dark clothes against a dark backdrop hide an edge, so there it is in doubt.
        hidden = backdrop[inner] & backdrop[inner + 1]
        shown = np.maximum(edge[inner], _HIDDEN_EDGE_SUPPORT * hidden)
        rim = np.ones((1, picture.shape[1]))
        at = np.r_[0, inner + 1, len(picture)]
        beside = backdrop[
            np.clip([at + _TEXTURE_OFFSET - 1, at - _TEXTURE_OFFSET], 0, len(picture) - 1)
        ]
        sums = _cumulative(np.vstack([rim, shown, rim]))
        return cls(at, sums, _cumulative(beside), _CHANCE_EDGE * min_side)

    def support(
        self, first: IntArray, last: IntArray, start: IntArray, end: IntArray
    ) -> FloatArray:
        """Score each pair of lines over each stretch along them, by its fainter line."""

        def share(sums: FloatArray, start: IntArray, end: IntArray) -> FloatArray:
            return (sums[..., end] - sums[..., start]) / (end - start).astype(np.float32)

        corner = (end - start) // 7 + 1
        ends = share(self.backdrop, start, start + corner), share(self.backdrop, end - corner, end)
        shown = share(self.shown, start, end) - self.chance / (end - start).astype(np.float32)
        shown = shown * (share(self.backdrop, start, end) < _MAX_BACKDROP_SHARE)
        below, above = np.where(
            np.maximum(*ends) < _MAX_BACKDROP_SHARE, shown, _BACKDROP_CORNER_WEIGHT * shown
        )
        return np.asarray(np.minimum(below[first], above[last]))


class Tile(NamedTuple):
    """A tile, and the faces in it, the largest first. With the camera off, it has none."""

    box: Box
    faces: list[Head]

    @property
    def seat(self) -> Box:
        """The tile without its border and its name, which light up and change."""
        x, y, width, height = self.box
        rim = round(_BORDER_SHARE * min(width, height))
        return Box(x + rim, y + rim, width - 2 * rim, height - rim - round(_LABEL_SHARE * height))


class Layout(NamedTuple):
    """What a frame is made of. A room's, or a speaker's alone, is usually one tile.

    A frame is `split` if its tiles are separate pictures. Those of a `call` also have a plain
    backdrop, which a broadcast's lack.
    """

    tiles: list[Tile]
    call: bool = False
    split: bool = False


def find_tiles(frame: Frame) -> list[Box]:
    """Find the seats of a call's tiles that show a face, row by row; none in a room."""
    layout = detect_layout(frame, colour_picture(frame))
    return [tile.seat for tile in layout.tiles if tile.faces] if layout.call else []


def detect_layout(frame: Frame, picture: Pixels) -> Layout:
    """Detect the tiles of `frame`, row by row. `picture` is `colour_picture(frame)`."""
    slack, scale = _SLACK * min(picture.shape[:2]), frame.video.width / picture.shape[1]
    edges, support, backdrop = _find_rectangles(picture)
    if not _fills_picture(edges[support >= _CALL_SUPPORT], backdrop, slack):
        whole = Box(0, 0, frame.video.width, frame.video.height)
        return Layout([read_tile(frame, picture, whole)])
    inner = np.argsort(
        _INNER_PREFERENCE * _sizes(edges).sum(axis=1) / slack - support, kind="stable"
    )
    edges, support = edges[inner], support[inner]
    heads = _detect_heads(frame, face_windows(frame.video))
    share = _face_shares(edges * scale, heads)
    chosen, free, equal = list[int](), np.ones(len(edges), bool), False
    for _ in range(_MAX_FAMILIES):
        family = _best_family(edges, support, share, free, slack)
        chosen, equal = chosen + family, equal or len(family) > 1
        free &= _clear_of(edges, edges[family], slack)
    largest = np.argsort(-_sizes(edges).prod(axis=1), kind="stable")
    faceless = largest[(free & (support >= _FACELESS_SUPPORT))[largest]]
    chosen += _suppress_overlaps(edges, faceless, slack)[:_MAX_FACELESS_TILES]
    clear = len(chosen) > 0 and np.median(support[chosen]) >= _CALL_SUPPORT
    edges = _row_by_row(edges[chosen], slack)
    corners = np.round(edges * scale).astype(int)
    boxes = np.column_stack([corners[:, :2], _sizes(corners)]).tolist()
    tiles = [read_tile(frame, picture, Box(*box)) for box in boxes]
    counts = np.array([len(tile.faces) for tile in tiles], int)
    tiled = bool(clear and counts.any())
    tiled = tiled and (equal or _has_inset_tile(edges[counts > 0], backdrop, slack))
    if not (tiled and _are_separate_pictures(picture, edges, counts, slack)):
        return Layout(tiles)
    return Layout(
        tiles, _has_plain_backdrop(picture, edges, backdrop), bool((counts > 0).sum() > 1)
    )


def read_tile(frame: Frame, picture: Pixels, box: Box) -> Tile:
    """Detect the faces that the tile `box` shows in this frame."""
    pixels = picture[box_slices(box, picture.shape[1] / frame.video.width)]
    down, across = pixels.shape[0] // 7, pixels.shape[1] // 7
    pixels = pixels[down : -down or None, across : -across or None]
    ring = np.vstack([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    if _dominant_colour(ring)[1] >= _CAMERA_OFF_SHARE:
        return Tile(box, [])
    # The detector misses a face that is small in what it is shown, or that fills it.
    for side in max(box[2:]), min(box[2:]), 1.6 * max(box[2:]):
        square = Square(box.x + box.width / 2, box.y + box.height / 2, side)
        if heads := [
            h for h in _detect_heads(frame, [square], boxes_outside(box)) if inside(h.at, box)
        ]:
            heads.sort(key=lambda head: -head.size)
            min_size = _MIN_RELATIVE_FACE * heads[0].size
            return Tile(box, [head for head in heads if head.size >= min_size])
    return Tile(box, [])


def _find_rectangles(picture: Pixels) -> _Rectangles:
    """Find rectangles of a tile's size and shape in an RGB `picture`, whose rim is an edge."""
    backdrop, min_side = _backdrop_mask(picture), round(_MIN_SIDE * min(picture.shape[:2]))
    vertical = _Lines.of(cv2.transpose(picture), backdrop.T, min_side)
    horizontal = _Lines.of(picture, backdrop, min_side)
    left, right = _line_pairs(vertical.at, min_side)
    top, bottom = _line_pairs(horizontal.at, min_side)
    # Each is (pair of vertical lines, pair of horizontal lines).
    sides = vertical.support(left, right, horizontal.at[top], horizontal.at[bottom])
    support = np.minimum(
        sides, horizontal.support(top, bottom, vertical.at[left], vertical.at[right]).T
    )
    width = (vertical.at[right] - vertical.at[left])[:, None]
    height = horizontal.at[bottom] - horizontal.at[top]
    shaped = (width > _ASPECT_RANGE[0] * height) & (width < _ASPECT_RANGE[1] * height)
    large = width * height > _MIN_AREA * min_side**2
    x, y = np.nonzero(shaped & large & (support >= _MIN_SUPPORT))
    edges = (
        vertical.at[left[x]],
        horizontal.at[top[y]],
        vertical.at[right[x]],
        horizontal.at[bottom[y]],
    )
    return _Rectangles(np.column_stack(edges), support[x, y], backdrop)


def _backdrop_mask(picture: Pixels) -> BoolArray:
    """Mask the pixels that are black, or of the colour of much of the rim."""
    rim = np.vstack([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    colour, share = _dominant_colour(rim)
    backdrop = np.zeros(picture.shape[:2], bool)
    for flat in [np.zeros(3), colour] if share >= _MIN_BACKDROP_RIM else [np.zeros(3)]:
        backdrop |= cv2.inRange(picture, flat - _COLOUR_TOLERANCE, flat + _COLOUR_TOLERANCE) > 0
    return backdrop


def _dominant_colour(pixels: Pixels) -> tuple[Pixels, float]:
    """Find the commonest colour among (pixel, 3), and the share of the pixels that have it."""
    grey = pixels.sum(axis=1, dtype=np.intp) // 3
    colour = np.median(pixels[grey == np.bincount(grey).argmax()], axis=0)
    return colour, float((np.abs(pixels - colour).max(axis=1) <= _COLOUR_TOLERANCE).mean())


def _line_pairs(at: IntArray, min_side: int) -> tuple[IntArray, ...]:
    return np.nonzero(at - at[:, None] >= min_side)


def _fills_picture(edges: IntArray, backdrop: BoolArray, slack: float) -> bool:
    """Check whether rectangles smaller than the picture cover much of it, as tiles do."""
    used = np.array(cv2.boundingRect((~backdrop).view(np.uint8)))
    parts = edges[_sizes(edges).prod(axis=1) < (used[2:] - 2 * slack).prod()]
    fill = (_coverage_mask(parts, backdrop.shape) | backdrop).mean()
    return bool(fill > _MIN_FILL and len(parts))


def _sizes(edges: IntArray) -> IntArray:
    """Convert left, top, right and bottom to width and height."""
    return edges[:, 2:] - edges[:, :2]


def _coverage_mask(edges: IntArray, shape: tuple[int, ...]) -> BoolArray:
    corners = np.zeros((shape[0] + 1, shape[1] + 1), np.float32)
    left, top, right, bottom = edges.T
    for y, x, sign in (top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1):
        np.add.at(corners, (y, x), sign)
    return np.asarray(cv2.integral(corners)[1:-1, 1:-1] > 0)


def _detect_heads(
    frame: Frame, squares: Iterable[Square], hidden: Sequence[Box] = ()
) -> list[Head]:
    faces = (face for square in squares for face in detect_faces(frame, square, hidden))
    heads: list[Head] = []
    for score, head in sorted(faces, key=lambda face: -face[0]):
        is_new = all(head.apart(other) > SAME_HEAD_DISTANCE for other in heads)
        if is_new and score >= _MIN_FACE_SCORE:
            heads.append(head)
    return heads


def _face_shares(edges: FloatArray, heads: Sequence[Head]) -> FloatArray:
    """Give each rectangle one over its number of faces: 0 with none, and NaN if it cuts one."""
    size = np.array([head.size for head in heads])
    at = np.reshape([head.at for head in heads], (-1, 2))
    margin = np.minimum(at - edges[:, None, :2], edges[:, None, 2:] - at)  # (rectangle, face, 2)
    within = (margin > 0).all(axis=-1)
    within &= size >= _MIN_RELATIVE_FACE * (size * within).max(axis=1, keepdims=True, initial=0)
    width, height = (edges[:, 2:] - edges[:, :2]).T[..., None]
    within &= size >= _MIN_HEAD_SIZE * height
    cut = within & (margin[..., 0] < np.maximum(_HALF_FACE * size, _FACE_MARGIN * width))
    count = within.sum(axis=1)
    return np.where(cut.any(axis=1), np.nan, (count > 0) / count.clip(1))


def _best_family(
    edges: IntArray, support: FloatArray, share: FloatArray, free: BoolArray, slack: float
) -> list[int]:
    """Choose the equal rectangles, among those `free`, that best give each face its own.

    Their number counts most, or tiles in pairs would do; then their area, or the part of a tile
    that a door frame cuts off would.
    """
    size, worth = _sizes(edges), np.where(share == 0, support >= _FACELESS_SUPPORT, share)
    ranked = np.argsort(-np.where(share == 1, 1, worth / 2), kind="stable")
    ranked = ranked[(free & np.isfinite(share))[ranked]]
    value = worth * support**2 * size.prod(axis=1)
    seeds = ranked[share[ranked] > 0]
    seeds = seeds[np.argsort(-(value * share**2)[seeds], kind="stable")]
    _, distinct = np.unique(size[seeds] // slack, axis=0, return_index=True)
    best, best_score = list[int](), 0.0
    for seed in seeds[np.sort(distinct)[:_SIZE_CANDIDATES]]:
        alike = ranked[np.abs(size[ranked] - size[seed]).max(axis=1) <= slack]
        family = _suppress_overlaps(edges, alike, slack)
        if (score := worth[family].sum() * value[family].sum()) > best_score:
            best, best_score = family, score
    return best


def _suppress_overlaps(edges: IntArray, order: IntArray, slack: float) -> list[int]:
    """Keep those in `order` that overlap no earlier one: non-maximum suppression."""
    kept: list[int] = []
    while len(order) and len(kept) < _MAX_TILES:
        kept.append(int(order[0]))
        order = order[_clear_of(edges[order], edges[order[:1]], slack)]
    return kept


def _clear_of(edges: IntArray, taken: IntArray, slack: float) -> BoolArray:
    """Mark the rectangles that overlap none of those `taken`."""
    near_corner = np.maximum(edges[:, None, :2], taken[:, :2])
    both = np.minimum(edges[:, None, 2:], taken[:, 2:]) - near_corner
    return np.asarray(~(both > slack).all(axis=-1).any(axis=-1))


def _row_by_row(edges: IntArray, slack: float) -> IntArray:
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    rows = np.cumsum(np.diff(edges[:, 1], prepend=0) > 2 * slack)
    return edges[np.lexsort((edges[:, 0], rows))]


def _has_inset_tile(edges: IntArray, backdrop: BoolArray, slack: float) -> bool:
    """Check for a small tile off the centre, which black bars cannot make."""
    size = np.array(backdrop.shape[::-1])
    off_centre = np.abs(edges[:, :2] + edges[:, 2:] - size).max(axis=1) / 2 > 4 * slack
    small = _sizes(edges).prod(axis=1) < MAX_GALLERY_TILE * size.prod()
    return bool((off_centre & small).any() and backdrop.mean() > _NEGLIGIBLE_SHARE)


def _has_plain_backdrop(picture: Pixels, edges: IntArray, backdrop: BoolArray) -> bool:
    """Check that what lies around the tiles is of one or two flat colours, unlike a room."""
    outside = ~_coverage_mask(edges, backdrop.shape)
    outside, rest = outside[::3, ::3], picture[::3, ::3][(outside & ~backdrop)[::3, ::3]]
    if len(rest) <= _NEGLIGIBLE_SHARE * outside.size:
        return True
    return bool(len(rest) * (1 - _dominant_colour(rest)[1]) <= _MAX_TEXTURED_SHARE * outside.sum())


def _are_separate_pictures(picture: Pixels, edges: IntArray, faces: IntArray, slack: float) -> bool:
    """Check that a program laid these tiles out, and not door frames or posts in a room.

    `faces` is the number in each.
    """
    hull = edges[:, 2:].max(axis=0) - edges[:, :2].min(axis=0)
    with_faces, crowded = edges[faces > 0], faces.max() > 1
    stacked = len(with_faces) > 2 and with_faces[:, 1].max() >= with_faces[:, 3].min() - slack
    if stacked or hull[0] > _STRIP_ASPECT * hull[1]:
        return True
    one_row = np.ptp(edges[:, 1::2], axis=0).max() <= slack
    large = _sizes(edges).prod(axis=1).max() > MAX_GALLERY_TILE * picture[..., 0].size
    unequal = np.ptp(_sizes(edges if one_row else with_faces), axis=0).max() > slack
    if crowded or (unequal and (one_row or not large)):  # as upright posts would make
        return False
    seams = list(_seams(picture, edges, slack))
    seams = seams or list(_seams(picture.swapaxes(0, 1), edges[:, [1, 0, 3, 2]], slack))
    return all(seams) if one_row else 2 * sum(seams) >= len(seams)


def _seams(picture: Pixels, edges: IntArray, slack: float) -> Iterator[bool]:
    """Tell for each two neighbours in a row if they are two pictures, and not a post in one."""
    for before, after in pairwise(edges):
        top, bottom = max(before[1], after[1]), min(before[3], after[3])
        if before[2] <= after[0] + slack and bottom - top > slack:
            gaps = [(before[2] - 1 - clear, after[0] + clear) for clear in _SEAM_CLEARANCES]
            rows = picture[top:bottom]
            yield all(_seam_contrast(rows, *gap) > _MIN_SEAM_CONTRAST for gap in gaps)


def _seam_contrast(rows: Pixels, left: int, right: int) -> float:
    """Divide the change between two columns by that over the same distance beside them."""
    at = np.clip([2 * left - right, left, right, 2 * right - left], 0, rows.shape[1] - 1)
    if max(_dominant_colour(rows[:, column])[1] for column in at[1:3]) > _POST_SHARE:
        return 0.0
    steps = np.abs(np.diff(rows[:, at].astype(int), axis=1)).max(axis=-1)
    before, across, after = np.log1p(steps).mean(axis=0)
    return float(np.exp(across - (before + after) / 2))


def _cumulative(values: Pixels) -> FloatArray:
    return np.insert(np.cumsum(values, axis=-1, dtype=np.float32), 0, 0, axis=-1)
