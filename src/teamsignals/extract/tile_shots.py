"""A call's shots: each tile, for as long as nothing in it jumps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf

import numpy as np

from teamsignals.core.intervals import Spans, union
from teamsignals.core.signal import VIDEO_RATE, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.extract.appearance import unlikeness, usual
from teamsignals.extract.boxes import agreement
from teamsignals.extract.tile_looks import TileLooks

ONE_TILE = 0.85  # agreement of two boxes that differ only by a lit border
_JUMP = 1.5  # ticks after a sudden change whose two frames may lie on either side of it
_SURE_FACES = 3  # looks with a face, or half of them, for a tile to show someone


@dataclass(eq=False)
class TileShot:
    """One tile for as long as nothing in it jumps. It `follows` the tile's last, if any."""

    seat: Box
    rows: IntArray
    start: float
    end: float
    follows: "TileShot | None"
    replaced: bool  # whether its backdrop is another than that one's
    faces: int
    moves: bool
    looks: tuple[FloatArray, ...]  # the person, the backdrop and the scene, as they usually are
    spread: float
    person: int = -1

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def meets(self, other: "TileShot") -> bool:
        return self.start < other.end and other.start < self.end


def shots_in(seen: TileLooks, length: float) -> Iterator[TileShot]:
    look, changed = np.searchsorted(seen.looks, seen.tick), seen.jumped | seen.replaced
    sudden = seen.sudden | np.isin(seen.looks, seen.tick[seen.jumped])
    # What a look showed holds up to a sudden change. When a slow one came is not known.
    until = np.r_[np.where(sudden[1:], seen.looks[1:] - 1, seen.looks[:-1]) + 0.5, inf]
    for seat, rows in _by_seat(seen.seat).items():
        anew = np.diff(look[rows], prepend=-2) > 1
        last = None
        for first, stop in pairwise([*np.flatnonzero(anew | changed[rows]), len(rows)]):
            own = rows[first:stop]
            faced = own[seen.faces[own] > 0]
            shows = len(faced) >= min(_SURE_FACES, len(own) / 2)
            person, backdrop = usual(seen.person[own]), np.median(seen.backdrop[own], axis=0)
            last = TileShot(
                seat,
                own,
                (seen.tick[own[0]] + _JUMP) / VIDEO_RATE,
                min(until[look[own[-1]]] / VIDEO_RATE, length),
                None if anew[first] else last,
                seen.replaced[own[0]],
                int(np.median(seen.faces[faced])) if shows else 0,
                seen.moved[own[1:]].sum() > (len(own) > _SURE_FACES**2),
                (person, backdrop, np.median(seen.scene[own], axis=0)),
                float(np.median(unlikeness(seen.person[faced], person))) if shows else 0.0,
            )
            yield last


def _by_seat(seats: IntArray) -> dict[Box, IntArray]:
    """The rows of each tile, under its commonest box."""
    boxes, which, counts = np.unique(seats, axis=0, return_inverse=True, return_counts=True)
    alike: dict[Box, list[int]] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        box = Box(*boxes[index].tolist())
        known = next((other for other in alike if agreement(box, other) > ONE_TILE), box)
        alike.setdefault(known, []).append(index)
    return {box: np.flatnonzero(np.isin(which, own)) for box, own in alike.items()}


def by_person(shots: Iterable[TileShot]) -> dict[int, list[TileShot]]:
    people: dict[int, list[TileShot]] = {}
    for shot in (shot for shot in shots if shot.person >= 0):
        people.setdefault(shot.person, []).append(shot)
    return people


def spans_of(shots: Iterable[TileShot]) -> Spans:
    return union([(shot.start, shot.end) for shot in shots], bridge=(_JUMP + 1) / VIDEO_RATE)
