"""Which visits are one person's. A visit that could be either of two people's is nobody's."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.extract.appearance import unlikeness, usual
from teamsignals.extract.visits import Visit, transformed
from teamsignals.measure.moments import median

# Unlikeness, beyond that from look to look, up to which two visits may be one person's; what
# another spot's light and angle add; and how much more shows that they are two people's.
_ALIKE, _ELSEWHERE, _DOUBT = 0.05, 0.05, 0.03
_TIE = 0.01  # unlikeness that says nothing
_CLEAR = 0.85  # of the next person's unlikeness, under which someone is clearly the likest
_PORTRAYED = 100  # looks from which a portrait is made, at most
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

    A visit in doubt waits, as another's match may leave only one person free for it.
    """
    people: list[_Person] = []
    waiting = [_person([visit]) for visit in visits]
    while True:
        left: list[_Person] = []
        for index, visitor in enumerate(waiting):
            matches = _matches(visitor, people)
            match = _verdict(visitor, matches, people, times)
            # Someone who comes in while a member is out must not be taken for them.
            meanwhile = takewhile(partial(_starts_within, visitor), waiting[index + 1 :])
            if match and not any(_better(o, match, people) for o in meanwhile):
                people[match.person] = _person(people[match.person].visits + visitor.visits)
            elif not match and _is_new(visitor, matches, left, times):
                people.append(visitor)
            else:
                left.append(visitor)
        if len(left) == len(waiting):
            return [person.visits for person in people]
        waiting = left


def _matches(visitor: _Person, people: Sequence[_Person]) -> list[_Match]:
    """With each of the people who are free for a visit, the likest first."""
    free = (i for i, person in enumerate(people) if _apart(visitor.visits, person.visits))
    return sorted(_Match(*_compare(visitor, people[i]), i) for i in free)


def _verdict(
    visitor: _Person, matches: list[_Match], people: Sequence[_Person], times: Sequence[float]
) -> _Match | None:
    """The match that is clear, or else one as good with someone who never left the seat."""
    if not matches:
        return None
    best, *others = matches
    if best.excess < 0 and all(
        best.unlikeness < _CLEAR * rival.unlikeness - _TIE
        and not _twins(people[best.person], people[rival.person])
        for rival in others
        if rival.excess < _DOUBT
    ):
        return best
    tied = (
        match
        for match in matches
        if match.unlikeness < best.unlikeness + _TIE
        or _twins(people[best.person], people[match.person])
    )
    return next((m for m in tied if _never_left(people[m.person], visitor, times)), None)


def _starts_within(visitor: _Person, later: _Person) -> bool:
    return later.visits[0].first <= visitor.visits[0].last


def _better(other: _Person, match: _Match, people: Sequence[_Person]) -> bool:
    """Whether the person matched is the likest for the `other` visit too, and more so."""
    best = min(_matches(other, people), default=match)
    return best.person == match.person and best.unlikeness < _CLEAR * match.unlikeness - _TIE


def _is_new(
    visitor: _Person, matches: list[_Match], undecided: Sequence[_Person], times: Sequence[float]
) -> bool:
    """Whether a visit is unlike everyone who is free for it, named or not."""
    free = (other for other in undecided if _apart(other.visits, visitor.visits))
    return all(match.excess >= _DOUBT for match in matches) and all(
        _compare(visitor, other)[1] >= _DOUBT and not _never_left(other, visitor, times)
        for other in free
    )


def _twins(a: _Person, b: _Person) -> bool:
    """Whether two people differ no more than either does from look to look."""
    spread = max(portrait.spread for portrait in a.portraits + b.portraits)
    return _compare(a, b)[0] < max(spread, _ALIKE)


def with_glimpses(
    people: list[list[Visit]], glimpses: Sequence[Visit], times: Sequence[float]
) -> list[list[Visit]]:
    """Each person's visits, and those too short to judge that lie unbroken with theirs alone."""
    whose = {id(visit): person for person, own in enumerate(people) for visit in own}
    whole = [list(own) for own in people]
    chains: list[list[Visit]] = []
    for visit in sorted(chain(glimpses, *people), key=lambda visit: visit[:2]):
        if not chains or not _goes_on(chains[-1][-1], visit, times):
            chains.append([])
        chains[-1].append(visit)
    for own in chains:
        if len(owners := {whose[id(visit)] for visit in own if id(visit) in whose}) == 1:
            known = whole[owners.pop()]
            look = usual(np.vstack([visit.appearances for visit in own if id(visit) in whose]))
            known += [
                visit
                for visit in own
                if _apart([visit], known) and not transformed(look, usual(visit.appearances))
            ]
    return whole


def _person(visits: list[Visit]) -> _Person:
    portraits = []
    for spot in {visit.spot for visit in visits}:
        looks = np.vstack([visit.appearances for visit in visits if visit.spot == spot])
        looks = looks[:: 1 + len(looks) // _PORTRAYED]
        middle = usual(looks)
        portraits.append(_Portrait(spot, middle, median(unlikeness(looks, middle))))
    return _Person(visits, portraits)


def _apart(a: list[Visit], b: list[Visit]) -> bool:
    """Whether the two are never seen at once."""
    return all(x.last < y.first or y.last < x.first for x in a for y in b)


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
        _goes_on(own, visit, times) and not transformed(usual(own.appearances), portrait.usual)
        for own in person.visits
    )


def _goes_on(visit: Visit, later: Visit, times: Sequence[float]) -> bool:
    return visit.spot == later.spot and 0 < times[later.first] - times[visit.last] < _UNBROKEN
