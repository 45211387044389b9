"""Which visits are one person's. A visit that could be either of two people's is nobody's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.extract.appearance import unlikeness, usual
from teamsignals.extract.joints import known_median
from teamsignals.extract.visits import Visit, transformed

# Unlikeness, beyond that from look to look, up to which two visits may be one person's; what
# another spot's light and angle add; and how much more shows that they are two people's.
_ALIKE, _ELSEWHERE, _DOUBT = 0.05, 0.05, 0.03
_TIE = 0.01  # unlikeness that says nothing
_CLEAR = 0.85  # of the next person's unlikeness, under which someone is clearly the likest
_UNBROKEN = 2.0  # s out of sight, too short for someone else to have taken the seat


class _Portrait(NamedTuple):
    """How someone usually looks at one spot, and how far single looks are from that."""

    spot: int
    usual: FloatArray
    spread: float


class _Person(NamedTuple):
    visits: list[Visit]
    portraits: list[_Portrait]


class _Match(NamedTuple):
    unlikeness: float
    excess: float  # over what one person's may be
    person: int


def identify(visits: Sequence[Visit], times: Sequence[float]) -> list[list[Visit]]:
    """Each person's visits. `visits` are in order of time, and `times` are those of the looks.

    The surest match is made first, as it may leave only one person free for another visit.
    """
    people: list[_Person] = []
    waiting = {index: _person([visit]) for index, visit in enumerate(visits)}
    matches: dict[int, dict[int, _Match]] = {index: {} for index in waiting}

    def settle(index: int, person: int) -> None:
        known = people[person].visits if person < len(people) else []
        people[person : person + 1] = [_person([*known, *waiting.pop(index).visits])]
        for other, visitor in waiting.items():
            matches[other].pop(person, None)
            if _apart(visitor, people[person]):
                matches[other][person] = _Match(*_compare(visitor, people[person]), person)

    def verdict(index: int) -> _Match | None:
        ranked = sorted(matches[index].values())
        if not ranked:
            return None
        best, *others = ranked
        rivals = (other.unlikeness for other in others if other.excess < _DOUBT)
        clear = best.excess < 0 and best.unlikeness < _CLEAR * min(rivals, default=np.inf) - _TIE
        tied = (match for match in ranked if match.unlikeness < best.unlikeness + _TIE)
        kept = (m for m in tied if _never_left(people[m.person], waiting[index], times))
        return best if clear else next(kept, None)

    def is_new(index: int) -> bool:
        """Whether the visit is unlike everyone who is free for it, known or not yet."""
        visitor = waiting[index]
        earlier = (waiting[i] for i in waiting if i < index and _apart(waiting[i], visitor))
        return (
            verdict(index) is None
            and all(match.excess >= _DOUBT for match in matches[index].values())
            and all(_compare(visitor, other)[1] >= _DOUBT for other in earlier)
            and not any(_never_left(waiting[i], visitor, times) for i in waiting if i < index)
        )

    while waiting:
        if (new := next(filter(is_new, waiting), None)) is not None:
            settle(new, len(people))
        elif sure := [(match, index) for index in waiting if (match := verdict(index))]:
            match, index = min(sure)
            settle(index, match.person)
        else:
            break
    return [sorted(person.visits, key=lambda visit: visit.first) for person in people]


def _person(visits: list[Visit]) -> _Person:
    portraits = []
    for spot in {visit.spot for visit in visits}:
        looks = np.vstack([visit.appearances for visit in visits if visit.spot == spot])
        middle = usual(looks)
        portraits.append(_Portrait(spot, middle, known_median(unlikeness(looks, middle))))
    return _Person(visits, portraits)


def _apart(a: _Person, b: _Person) -> bool:
    """Whether the two are never seen at once."""
    return all(x.last < y.first or y.last < x.first for x in a.visits for y in b.visits)


def _compare(a: _Person, b: _Person) -> tuple[float, float]:
    """The least unlikeness between two people, and by how much it is too great for one."""
    pairs = [(x, y) for x in a.portraits for y in b.portraits]
    found = np.nan_to_num([unlikeness(x.usual, y.usual) for x, y in pairs], nan=1)
    allowed = [_ALIKE + max(x.spread, y.spread) + _ELSEWHERE * (x.spot != y.spot) for x, y in pairs]
    return float(found.min()), float((found - allowed).min())


def _never_left(person: _Person, visitor: _Person, times: Sequence[float]) -> bool:
    """Whether the visit goes straight on from one of the person's, in the same spot."""
    (visit,), (portrait,) = visitor.visits, visitor.portraits
    return any(
        own.spot == visit.spot
        and own.last < visit.first
        and times[visit.first] - times[own.last] < _UNBROKEN
        and not transformed(usual(own.appearances), portrait.usual)
        for own in person.visits
    )
