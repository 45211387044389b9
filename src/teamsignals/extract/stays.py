"""From looks to stays: which box each member of the meeting holds, from when to when."""

from collections.abc import Sequence
from itertools import combinations, compress, filterfalse, product
from math import inf
from typing import NamedTuple

import numpy as np

from teamsignals.core.intervals import (
    Spans,
    duration,
    intersect,
    union,
    union_of,
    without,
)
from teamsignals.core.study import Box
from teamsignals.extract.boxes import Place, area, inside, outside, overlap
from teamsignals.extract.identities import identify, with_glimpses
from teamsignals.extract.life import living
from teamsignals.extract.seats import LEAST_SHARE, ONE_SEAT, parted, reading_order, usual_head
from teamsignals.extract.sighting import Head
from teamsignals.extract.visits import Visit, find_visits
from teamsignals.extract.watching import Look
from teamsignals.measure.moments import median

_PASSING = 1.4  # s at one spot, under which someone is only walking by
_STROLL = 0.2  # shoulder widths a second across a spot, over which likewise
_MEMBER = (5.0, 120.0)  # s within which lies the time that a member must stay: `LEAST_SHARE`
_BRIDGED = 3.0  # s out of sight within one stay; the pass finds what is missing in them
_EDGE = 1.1  # s out of sight at either end of the recording, likewise
_INSTANT = 1e-3  # s that one look lasts
_STANDING = 0.6, 0.5, 2.5  # shoulder widths that a body reaches: to the sides, above and below
_COVERED = 0.1  # share of a seat


class Followed(NamedTuple):
    """Each member's stays, the members in the reading order of their first.

    `unknown` are the stays of someone who could not be told from another.
    """

    people: list[list[Place]]
    unknown: list[Place]


def last_unchanged(looks: Sequence[Look], regulars: Sequence[Head]) -> list[float]:
    """The times of the looks after which somebody comes or goes."""
    _, visits = _visits(looks, regulars)
    lasting = (v for v in visits if v.spot < len(regulars) or len(v.seen) > 1)
    edges = {edge for visit in lasting for edge in (visit.first, visit.last + 1)}
    return [looks[edge - 1].time for edge in sorted(edges - {0, len(looks)})]


def find_stays(looks: Sequence[Look], regulars: Sequence[Head], picture: Box) -> Followed:
    """Who is where when. `looks` are in order, and close together where anything changes."""
    times = [look.time for look in looks]
    whole = union([times[0], times[-1] + _INSTANT])
    spots, visits = _visits(looks, regulars)
    least = min(_PASSING, duration(whole) / 2)

    def at_rest(visit: Visit) -> bool:
        came_and_went = visit.first > 0 and visit.last < len(looks) - 1
        gone = max(visit.seen[0].head.apart(seen.head) for seen in visit.seen) * came_and_went
        return times[visit.last] - times[visit.first] >= max(least, gone / _STROLL)

    glimpses, visits = list(filterfalse(at_rest, visits)), list(filter(at_rest, visits))

    def spans(own: Sequence[Visit]) -> Spans:
        seen = union([(times[v.first], times[v.last] + _INSTANT) for v in own], bridge=_BRIDGED)
        seen[seen[:, 0] < times[0] + _EDGE, 0], seen[seen[:, 1] > times[-1] - _EDGE, 1] = -inf, inf
        return seen

    def is_member(own: list[Visit]) -> bool:
        share = LEAST_SHARE * duration(whole)
        regular = any(visit.spot < len(regulars) for visit in own)
        needed = np.clip(share, 0 if regular else _MEMBER[0], _MEMBER[1])
        return bool(duration(intersect(spans(own), whole)) >= needed)

    def by_spot(own: Sequence[Visit]) -> dict[int, Spans]:
        return {s: spans([v for v in own if v.spot == s]) for s in {v.spot for v in own}}

    everyone = with_glimpses(identify(visits, times), glimpses, times)
    known = {(visit.spot, visit.first) for own in everyone for visit in own}
    nameless = by_spot([visit for visit in visits if (visit.spot, visit.first) not in known])
    members = list(filter(is_member, everyone))
    people = list(map(by_spot, members))
    held = _held([*people, nameless], whole)
    boxes = _boxes(spots, held, picture)
    for person, own in zip(people, members, strict=True):
        others = [v for v in visits if v.spot >= len(regulars) and all(v is not o for o in own)]
        for (spot, box), (other, there) in product(boxes.items(), by_spot(others).items()):
            brief = duration(intersect(there, whole)) < _MEMBER[1]
            if spot in person and other != spot and brief and _covers(spots[other], box):
                person[spot] = without(person[spot], there)
    stays = [found for person in people if (found := _places(person, spots, boxes, held))]
    order = reading_order({own[0].box for own in stays})
    stays.sort(key=lambda own: (order.index(own[0].box), own[0].start))
    unknown = _places(nameless, spots, boxes, held)
    return Followed(stays, [stay for stay in unknown if stay.end - stay.start >= _MEMBER[0]])


def _visits(looks: Sequence[Look], regulars: Sequence[Head]) -> tuple[list[Head], list[Visit]]:
    """The spots, and the visits that are no poster's. A regular's life is known already."""
    spots, visits = find_visits(looks, regulars)
    lives = [
        inf if v.spot < len(regulars) else median(np.array([seen.life for seen in v.seen]))
        for v in visits
    ]
    alive = compress(visits, living([spots[v.spot].size for v in visits], np.array(lives)))
    return spots, [own for visit in alive if (own := _settled(visit, len(looks))).seen]


def _settled(visit: Visit, looks: int) -> Visit:
    """A visit without the looks in which its person is still coming, or already going."""
    usual = usual_head(seen.head for seen in visit.seen)
    there = np.flatnonzero([seen.head.apart(usual) < ONE_SEAT / 2 for seen in visit.seen]).tolist()
    first = min(there, default=len(visit.seen)) if visit.first else 0
    last = max(there, default=-1) if visit.last < looks - 1 else len(visit.seen)
    return Visit(visit.spot, visit.first + first, visit.seen[first : last + 1])


def _covers(head: Head, seat: Box) -> bool:
    """Whether someone who stands at `head` is in so much of a seat that its movement is theirs."""
    return area(overlap(head.box(*_STANDING), seat)) > _COVERED * area(seat)


def _held(people: list[dict[int, Spans]], whole: Spans) -> dict[int, Spans]:
    """When each spot has anyone."""
    held: dict[int, Spans] = {}
    for spot, own in (stay for person in people for stay in person.items()):
        held[spot] = intersect(union_of([held.get(spot, own), own]), whole)
    return held


def _boxes(spots: list[Head], held: dict[int, Spans], picture: Box) -> dict[int, Box]:
    """The box of each spot that is held, clear of those held at the same time.

    One that is held briefly gives way, so as not to cut a seat down for the whole meeting.
    """
    pairs = [p for p in combinations(sorted(held), 2) if len(intersect(held[p[0]], held[p[1]]))]
    brief = {
        (a, b)
        for pair in pairs
        for a, b in (pair, pair[::-1])
        if duration(held[a]) < min(LEAST_SHARE * duration(held[b]), _MEMBER[1])
    }
    boxes = parted(spots, picture, [p for p in pairs if not {p, p[::-1]} & brief])
    for a, b in sorted(brief):
        if area(overlap(boxes[a], boxes[b])):
            parts = [overlap(boxes[a], side) for side in outside(boxes[b])]
            boxes[a] = max(parts, key=lambda part: (inside(spots[a].at, part), area(part)))
    return {spot: boxes[spot] for spot in held if 2 * min(boxes[spot][2:]) >= spots[spot].size}


def _places(
    person: dict[int, Spans], spots: list[Head], boxes: dict[int, Box], held: dict[int, Spans]
) -> list[Place]:
    """One person's stays in order. Someone who only leans far over keeps their usual box."""
    time = {spot: duration(intersect(own, held[spot])) for spot, own in person.items()}
    longest = sorted(person.keys() & boxes.keys(), key=lambda spot: (-time[spot], spot))
    by_box: dict[Box, list[Spans]] = {}
    for rank, spot in enumerate(longest):
        free = [other for other in longest[:rank] if not len(intersect(held[other], person[spot]))]
        if fitting := [boxes[s] for s in (*free, spot) if inside(spots[spot].at, boxes[s])]:
            by_box.setdefault(fitting[0], []).append(person[spot])
    places = [
        Place(box, round(start, 2), round(end, 2))
        for box, spans in by_box.items()
        for start, end in union_of(spans, bridge=_PASSING).tolist()
    ]
    return sorted(places, key=lambda place: place.start)
