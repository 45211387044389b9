"""The geometry of seats."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box


class Place(NamedTuple):
    """A box, from `start` up to `end` in seconds of its file."""

    box: Box
    start: float = -inf
    end: float = inf


def overlap(a: Box, b: Box) -> Box:
    """The part in both, which may have no area."""
    x, y = max(a.x, b.x), max(a.y, b.y)
    right, bottom = min(a.x + a.width, b.x + b.width), min(a.y + a.height, b.y + b.height)
    return Box(x, y, max(0, right - x), max(0, bottom - y))


def area(box: Box) -> int:
    return box.width * box.height


def agreement(a: Box, b: Box) -> float:
    """The area in both over the area in either."""
    both = area(overlap(a, b))
    return both / (area(a) + area(b) - both)


def same_seat(a: Box, b: Box) -> bool:
    return agreement(a, b) > 1 / 3


def inside(point: FloatArray, box: Box) -> bool:
    return bool(0 <= point[0] - box.x < box.width and 0 <= point[1] - box.y < box.height)


def neighbours(seat: Box, seats: Sequence[Box]) -> list[Box]:
    """The other seats. One that covers most of this one is the same place at another time."""
    return [other for other in seats if 2 * area(overlap(seat, other)) < area(seat)]


def outside(box: Box) -> list[Box]:
    """All that is left and right of `box`, and above and below it."""
    far = 2**20
    return [
        Box(box.x - far, -far, far, 2 * far),
        Box(box.x + box.width, -far, far, 2 * far),
        Box(box.x, box.y - far, box.width, far),
        Box(box.x, box.y + box.height, box.width, far),
    ]


def others_than(seat: Box, seats: Sequence[Box]) -> list[Box]:
    """Boxes that cover what is a neighbour's and not this seat's."""
    parts = (overlap(other, side) for other in neighbours(seat, seats) for side in outside(seat))
    return list(filter(area, parts))


def window(box: Box, scale: float) -> tuple[slice, slice]:
    """The rows and columns of `box` in a picture `scale` times the size."""
    left, top = max(0, int(box.x * scale)), max(0, int(box.y * scale))
    right, bottom = int((box.x + box.width) * scale), int((box.y + box.height) * scale)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
