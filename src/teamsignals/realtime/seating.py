"""Which boxes to measure, decided from a look now and then as the picture comes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from math import inf
from pathlib import Path
from time import thread_time

import numpy as np

from teamsignals.core import settings
from teamsignals.core.limits import MOST_PEOPLE
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import agreement, area, inside, overlap, same_seat
from teamsignals.extract.seats import ONE_SEAT, parted, reading_order, regular_heads, straying
from teamsignals.extract.sighting import Head
from teamsignals.extract.stays import Followed, find_stays
from teamsignals.extract.tiles import find_tiles
from teamsignals.extract.watching import Look, Seen, Watcher
from teamsignals.formats.frames import Frame
from teamsignals.realtime.spool import Kept, Spool
from teamsignals.weights.yolo import open_detector

FIRST_LOOKS, FIRST_APART = 6, 0.3  # frames in which people are first sought, and seconds between
ONE_TILE = 0.8  # agreement of two boxes that are the same tile

_APART = 1.0, 5.0  # s between later looks
_SHARE = 0.15  # of a core that they may take
_TURNS_CALL = 3  # looks; in a whole meeting, one may well be mistaken
_RECENT = 30  # looks, in a sixth of which a newcomer must keep their place


@dataclass(frozen=True)
class _Look:
    time: float
    heads: FloatArray  # (head, 4): x, y, size and life
    appearances: FloatArray


class Seating:
    """`seats` are the boxes to measure now. `names` has a name for every box there has been.

    Such a name goes with the place. Who held it when is settled at the end, from all the looks.
    """

    def __init__(self, options: settings.Video, spool: Spool) -> None:
        self.seats: tuple[Box, ...] = ()
        self.names: dict[Box, str] = {}
        self.tiled, self._tiled_looks = False, 0
        self._detector = open_detector(Path(options.detector)) if options.detector else None
        self._spool, self._picture = spool, Box(0, 0, 0, 0)
        self._regulars: list[Head] = []
        self._looks: list[Kept] = []

    def begin(self, frames: Iterable[Frame]) -> None:
        """Seat those who are in a few frames, `FIRST_APART`."""
        rest = islice(frames, FIRST_LOOKS)
        if first := next(rest, None):
            self._picture = Box(0, 0, first.video.width, first.video.height)
            if not self._tiles(first, 1):
                self._regulars = regular_heads(chain([first], rest), first.video, self._detector)
                self._seat(filter(area, parted(self._regulars, self._picture)))

    def run(self, later: Callable[[float], Frame | None]) -> None:
        """`later` waits for a frame so many seconds after its last, or gives None at the end."""
        rest, watcher, recent = 0.0, None, deque[Look](maxlen=_RECENT)
        while frame := later(rest):
            began, empty = thread_time(), not (self.seats or self.tiled)
            if empty:
                self.begin(chain([frame], iter(lambda: later(FIRST_APART), None)))
            # A call may start with one face, and a room with several cannot become one.
            elif not ((self.tiled or len(self.seats) < 2) and self._tiles(frame, _TURNS_CALL)):
                watcher = watcher or Watcher(frame.video, self._regulars, self._detector)
                recent.append(look := watcher.look(frame))
                self._looks.append(self._spool.keep(_packed(look)))
                self._admit(recent)
            paid = float(np.clip((thread_time() - began) / _SHARE, *_APART))
            rest = 0.0 if empty and self.seats else paid

    def followed(self) -> Followed | None:
        """Who was where when in a room, as `analyze` would tell from these looks."""
        looks = [_unpacked(look()) for look in self._looks]
        return find_stays(looks, self._regulars, self._picture) if len(looks) > 1 else None

    def _tiles(self, frame: Frame, needed: int) -> bool:
        """Whether this is a call, as it is once `needed` looks on end show tiles. It seats them."""
        tiles = find_tiles(frame)
        self._tiled_looks = self._tiled_looks + 1 if tiles else 0
        self.tiled |= self._tiled_looks >= needed
        if tiles and self.tiled:
            known = ([b for b in self.names if agreement(b, tile) > ONE_TILE] for tile in tiles)
            self._seat(own[0] if own else tile for own, tile in zip(known, tiles, strict=True))
        return self.tiled

    def _admit(self, recent: deque[Look]) -> None:
        """Give a box to anyone who has settled without one, at the cost of those beside it."""
        heads = [seen.head for seen in recent[-1].people]
        held = {box for box in self.seats if any(inside(head.at, box) for head in heads)}
        if len(held) >= len(heads) or len(recent) < FIRST_LOOKS:
            return
        seen = [seen.head for look in recent for seen in look.people]
        regulars = [r for r in self._regulars if any(straying(h, r) <= ONE_SEAT for h in seen)]
        people, unknown = find_stays(list(recent), regulars, self._picture)
        present = [stay.box for stay in chain(*people, unknown) if stay.end == inf]
        new = [box for box in present if not any(same_seat(box, old) for old in self.seats)]

        def remainder(old: Box) -> Iterator[Box]:
            if any(area(overlap(old, box)) for box in new):
                yield from islice((overlap(old, b) for b in present if same_seat(old, b)), 1)
            else:
                yield old

        self._seat(chain(new, *map(remainder, self.seats)))

    def _seat(self, boxes: Iterable[Box]) -> None:
        seats, names = reading_order(boxes)[:MOST_PEOPLE], dict(self.names)
        for box in seats:
            taken = {names.get(other) for other in seats if other != box}
            near = (
                name for old, name in names.items() if same_seat(old, box) and name not in taken
            )
            names.setdefault(box, next(near, f"P{len(set(names.values())) + 1}"))
        self.names, self.seats = names, tuple(sorted(seats))


def _packed(look: Look) -> _Look:
    heads = np.array([(*seen.head.at, seen.head.size, seen.life) for seen in look.people])
    return _Look(look.time, heads, np.array([seen.appearance for seen in look.people]))


def _unpacked(look: _Look) -> Look:
    people = zip(look.heads, look.appearances, strict=True)
    return Look(float(look.time), [Seen(Head(h[:2], h[2]), looks, h[3]) for h, looks in people])
