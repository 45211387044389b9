"""Finding the heads in one frame of a wide shot, a close-up or a gallery."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, TypeAlias

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import area, inside, window
from teamsignals.extract.joints import HEAD, SHOULDERS, VISIBILITY
from teamsignals.extract.sighting import (
    FACES_TO_SHOULDERS,
    Head,
    Sighting,
    Square,
    bodies,
    faces,
    occupant,
    settle,
    sight,
)
from teamsignals.formats.frames import Frame, Pixels, Video
from teamsignals.weights.yolo import Detector

Each: TypeAlias = Callable[[Any, Any], Iterable[Any]]  # `map`, or that of a pool of threads

# The detectors miss heads that are small in what they are shown, so they are shown tiles.
_FACE_TILES, _BODY_TILES = (1.0, 0.5), (1.0, 0.5, 0.25)  # of the picture's shorter side
_TILE_STEP = 0.75  # of a tile's side, so that a head too small for the larger tiles is whole in one
_BODY_SEARCHES = 4  # tiles a frame
_LEAST_STIR = 0.004  # share of a tile that has changed where nobody is known to be
_SURE_FACE = 0.8  # a face with a lower score must have a body under it
ONE_HEAD = 0.45  # shoulder widths: nearer heads are one


class HeadFinder:
    """Finds faces everywhere, and people who show none where something else moves."""

    def __init__(self, video: Video, each: Each = map) -> None:
        self._each = each
        self._picture = Box(0, 0, video.width, video.height)
        self._scale = video.grey_size[0] / video.width
        self._face_tiles = face_windows(video)
        self._searches = dict.fromkeys(_tiles(video, _BODY_TILES), 0)
        self._faceless: list[Square] = []

    def find(self, frame: Frame, changed: Pixels) -> list[Head]:
        """The heads in `frame`, in whose grey picture the pixels `changed` differ from another."""
        found: list[Head] = []
        tried: list[Head] = []
        seen = chain(*self._each(partial(faces, frame), self._face_tiles))
        for score, head in sorted(seen, key=lambda face: -face[0]):
            if inside(head.at, self._picture) and all(head.apart(h) > ONE_HEAD for h in tried):
                tried.append(head)
                if score >= _SURE_FACE or _has_body(frame, head):
                    found.append(head)
        self._add_faceless(frame, changed.copy(), found)
        return found

    def _add_faceless(self, frame: Frame, stir: Pixels, found: list[Head]) -> None:
        def taken(head: Head) -> list[Box]:
            return [head.box(0.45, 0.6, 0.5), head.box(0.9, -0.4, 1.9)]

        def free(point: FloatArray) -> bool:
            parts = (part for head in found for part in taken(head))
            return inside(point, self._picture) and not any(inside(point, part) for part in parts)

        def add(person: Sighting | None) -> None:
            if person and upright(person) and free(person.head.at):
                found.append(person.head)
                self._faceless.append(person.square)

        def promise(tile: Square) -> float:
            box = Head(np.array(tile[:2]), tile.side).box(0.5, 0.5, 0.5)
            share = stir[window(box, self._scale)].mean()
            return float((share >= _LEAST_STIR) * share * tile.side / (1 + self._searches[tile]))

        before, self._faceless = self._faceless, []
        for square in before:
            add(sight(frame, square))
        left = list(self._searches)
        for _ in range(_BODY_SEARCHES):
            for part in (part for head in found for part in taken(head)):
                stir[window(part, self._scale)] = 0
            if not promise(tile := max(left, key=promise)):
                return
            left.remove(tile)
            self._searches[tile] += 1
            for head, square in bodies(frame, tile):
                if free(head):
                    add(settle(frame, square))


def detected_heads(frame: Frame, detector: Detector) -> list[Head]:
    """The heads of those whom a user's model finds. In a person's box, the pose model places it."""
    size = frame.video.width, frame.video.height
    found: list[Head] = []
    for left, top, right, bottom, _ in detector.boxes(frame.colour((0, 0, *size), *size)):
        box = Box(round(left), round(top), round(right - left), round(bottom - top))
        if not area(box):
            continue
        if detector.finds == "face":
            centre = np.array([left + right, top + bottom]) / 2
            head = Head(centre, FACES_TO_SHOULDERS * box.width)
        elif person := occupant(frame, box, ()):
            head = person.head
        else:
            continue
        if all(head.apart(other) > ONE_HEAD for other in found):
            found.append(head)
    return found


def _has_body(frame: Frame, head: Head) -> bool:
    person = sight(frame, head.square)
    if person is None:
        return False
    return person.head.apart(head) < ONE_HEAD / 2 and 0.6 < person.head.size / head.size < 1.7


def upright(person: Sighting) -> bool:
    """The model also sees bodies in furniture, but seldom whole ones the right way up."""
    seen = person.joints[[*HEAD, *SHOULDERS], VISIBILITY].mean() > 0.7
    return bool(seen and 0.1 < (person.neck[1] - person.head.at[1]) / person.head.size < 1.2)


def face_windows(video: Video) -> list[Square]:
    """Overlapping squares, in one of which any face is large enough to be found."""
    return list(_tiles(video, _FACE_TILES))


def _tiles(video: Video, sides: Sequence[float]) -> Iterator[Square]:
    yield Square(video.width / 2, video.height / 2, max(video.width, video.height))
    for share in sides:
        side = share * min(video.width, video.height)
        columns, rows = (
            np.linspace(side / 2, length - side / 2, ceil((length / side - 1) / _TILE_STEP) + 1)
            for length in (video.width, video.height)
        )
        yield from (Square(x, y, side) for y in rows for x in columns)
