"""From the boxes that were measured, and from who was where when, to a camera's rows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import inf

from teamsignals.core.intervals import Spans, intersect, union, union_of, without
from teamsignals.core.signal import VIDEO_RATE
from teamsignals.core.study import Box
from teamsignals.extract.boxes import Place, agreement, same_seat
from teamsignals.pipeline.video_names import free_names
from teamsignals.pipeline.video_pass import Piece
from teamsignals.realtime.seating import ONE_TILE


def by_place(pieces: Sequence[Piece], names: Mapping[Box, str]) -> dict[str, list[Place]]:
    """Each box for as long as it was measured, under its name."""
    held = [
        (names[box], box, span) for seats, span in _layouts(pieces) for box in seats if box in names
    ]
    return {name: _joined([own[1:] for own in held if own[0] == name]) for name, _, _ in held}


def by_person(
    pieces: Sequence[Piece], names: Mapping[Box, str], people: Sequence[list[Place]], *, tiles: bool
) -> dict[str, list[Place]]:
    """Each person's stays, in the box that was measured there. One that none fits is left out.

    A person is called as their first box was on the page, unless someone held that before.
    """
    held: list[list[tuple[Box, Spans]]] = [[] for _ in people]
    for seats, span in _layouts(pieces):
        fits = sorted(
            (-agreement(stay.box, box), person, stay, box)
            for person, stays in enumerate(people)
            for stay in stays
            for box in seats
            if (agreement(stay.box, box) > ONE_TILE if tiles else same_seat(stay.box, box))
        )
        free, placed = dict.fromkeys(seats, span), set()
        for _, person, stay, box in fits:
            if (person, stay) not in placed:
                placed.add((person, stay))
                held[person].append((box, own := intersect(free[box], union(stay[1:]))))
                free[box] = without(free[box], own)
    named: dict[str, list[Place]] = {}
    unused = free_names(names.values())
    for stays in sorted(filter(None, map(_joined, held)), key=lambda own: own[0].start):
        name = names[stays[0].box]
        named[next(unused) if name in named else name] = stays
    return named


def _layouts(pieces: Sequence[Piece]) -> Iterator[tuple[tuple[Box, ...], Spans]]:
    """The boxes, and the seconds, of each run of pieces that measure the same."""
    for seats, run in groupby(pieces, key=lambda piece: piece.seats):
        first, *_, last = [*run] * 2
        end = inf if last is pieces[-1] else (last.last or 0) / VIDEO_RATE
        yield seats, union([first.first / VIDEO_RATE or -inf, end])


def _joined(held: Sequence[tuple[Box, Spans]]) -> list[Place]:
    places = [
        Place(box, round(start, 2), round(end, 2))
        for box in {box for box, _ in held}
        for start, end in union_of(spans for b, spans in held if b == box).tolist()
    ]
    return sorted(places, key=lambda place: (place.start, place.box))
