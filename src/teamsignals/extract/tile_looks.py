"""Watching a call's tiles: a look every second, and one at each sudden change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.extract.appearance import SHADING, appearance, log_colours
from teamsignals.extract.boxes import window
from teamsignals.extract.light import difference
from teamsignals.extract.ticks import Tick
from teamsignals.extract.tiles import Layout, Tile, layout_of, picture_of, tile_at
from teamsignals.formats.frames import Frame, Pixels, Video, shrink

_LOOK, _SETTLE, _SURVEY = round(VIDEO_RATE), 6, 110  # ticks: to the next look, or search for tiles
_SMALL = 320  # pixels across, at most, at which pictures are compared
_JUMP, _SUDDEN = 4.0, 3.0  # mean grey levels from tick to tick, and times those of late
_OF_LATE = 0.8  # what a tick's change counts for at the next
_BACKDROP, _REPLACED = 0.3, 6  # the stillest share of a tile, and grey levels by which it is new
_NEW_TILE = 0.008  # share of the picture
_MOVED, _MOVED_SHARE = 20, 0.002  # grey levels, and share of a tile, beyond a keyframe's doing
_SCENE = (16, 9)  # columns and rows


@dataclass(frozen=True)
class TileLooks:
    """What was seen at each look, and in each of its tiles, row by row."""

    VERSION: ClassVar[int] = 3

    looks: IntArray  # (look,): the tick
    sudden: BoolArray  # (look,): whether it was taken because the picture jumped at that tick
    call: BoolArray  # (look,): whether the picture is plainly a call's
    tick: IntArray  # (tile,)
    seat: IntArray  # (tile, 4)
    faces: IntArray  # (tile,)
    jumped: BoolArray  # (tile,): at this very tick
    replaced: BoolArray  # (tile,): most of it, since the last look
    moved: BoolArray  # (tile,): any of it, likewise
    person: FloatArray  # (tile, value): the `appearance` of the largest face, or NaN
    backdrop: FloatArray  # (tile, 3): the logarithm of the usual colour above their shoulders
    scene: Pixels  # (tile, row, column): its grey levels, too coarse to show anyone


# The types of its fields, in order.
_LOOKS = np.dtype("i8, ?, ?")
_TILES = np.dtype(f"i8, 4i8, i8, ?, ?, ?, {SHADING.stop}f4, 3f4, {_SCENE[::-1]}u1")


class TileExtractor:
    """Finds the tiles, and so takes no seats."""

    RECORD: ClassVar[type] = TileLooks

    def __init__(self, video: Video, seats: Sequence[Box] = ()) -> None:
        self._whole = Box(0, 0, video.width, video.height)
        self._layout = Layout([], False)
        self._looks: list[tuple[int, bool, bool]] = []
        self._tiles: list[tuple[Any, ...]] = []
        self._last: Pixels | None = None  # the small picture at the last tick
        self._seen: Pixels | None = None  # and at the last look
        self._late: Pixels | float = 0.0
        self._look_at = self._survey_at = 0

    def feed(self, tick: Tick) -> None:
        frame, number = tick.frames[-1], tick.number
        now = small_grey(frame)
        before = small_grey(tick.frames[0]) if self._last is None else self._last
        self._last, jump = now, difference(before, now)[0]
        boxes = [self._whole, *(tile.seat for tile in self._layout.tiles)]
        sudden = any(self._jumped(jump, box) for box in boxes)
        if sudden or number >= self._look_at:
            change = cv2.absdiff(before if self._seen is None else self._seen, now)
            picture = picture_of(frame)
            rearranged = self._find(frame, picture, change, number >= self._survey_at)
            self._looks.append((number, sudden, self._layout.call))
            for tile in self._layout.tiles:
                own, jumped = self._part(change, tile.seat), self._jumped(jump, tile.seat)
                changed = (
                    np.quantile(own, _BACKDROP) > _REPLACED,
                    (own > _MOVED).mean() > _MOVED_SHARE,
                )
                scene = cv2.resize(self._part(now, tile.seat), _SCENE, interpolation=cv2.INTER_AREA)
                seen = *_described(frame, picture, tile), scene
                self._tiles.append((number, tile.seat, len(tile.faces), jumped, *changed, *seen))
            self._seen, self._look_at = now, number + (_SETTLE if rearranged else _LOOK)
            if rearranged or number >= self._survey_at:  # some programs slide tiles into place
                self._survey_at = number + (_SETTLE if rearranged else _SURVEY)
        self._late = _OF_LATE * np.maximum(self._late, jump, dtype=np.float32)

    def finish(self) -> TileLooks:
        looks, tiles = np.array(self._looks, _LOOKS), np.array(self._tiles, _TILES)
        return TileLooks(*(own[name] for own in (looks, tiles) for name in own.dtype.names or ()))

    def _find(self, frame: Frame, picture: Pixels, change: Pixels, survey: bool) -> bool:
        """Whether the picture was rearranged. If not, only more people make for other tiles."""
        old, between = self._layout, change.copy()
        for tile in old.tiles:
            self._part(between, tile.box)[:] = 0
        seats = (np.quantile(self._part(change, tile.seat), _BACKDROP) for tile in old.tiles)
        rearranged = max(seats, default=0) > _REPLACED or (between > _MOVED).mean() > _NEW_TILE
        if survey or rearranged:
            self._layout = layout_of(frame, picture)
            if rearranged or not old.tiles or _peopled(self._layout) > _peopled(old):
                return bool(rearranged)
        self._layout = old._replace(tiles=[tile_at(frame, picture, tile.box) for tile in old.tiles])
        return False

    def _jumped(self, jump: Pixels, box: Box) -> bool:
        if (now := self._part(jump, box).mean()) <= _JUMP:
            return False
        return bool(now > _SUDDEN * self._part(np.broadcast_to(self._late, jump.shape), box).mean())

    def _part(self, small: Pixels, box: Box) -> Pixels:
        return small[window(box, small.shape[1] / self._whole.width)]


def small_grey(frame: Frame) -> Pixels:
    """The picture with its noise averaged out."""
    return shrink(frame.grey, _SMALL, 0)


def _peopled(layout: Layout) -> int:
    return sum(bool(tile.faces) for tile in layout.tiles)


def _described(frame: Frame, picture: Pixels, tile: Tile) -> tuple[FloatArray, FloatArray]:
    own = picture[window(tile.seat, picture.shape[1] / frame.video.width)]
    above = own[: len(own) // 2 + 1 : 4, ::4]
    quarter = above.shape[1] // 4 + 1
    sides = np.hstack([above[:, :quarter], above[:, -quarter:]])
    backdrop = log_colours(sides).mean(axis=(0, 1))
    if not tile.faces:
        return np.full(SHADING.stop, np.nan), backdrop
    return appearance(frame, tile.faces[0], within=tile.seat), backdrop
