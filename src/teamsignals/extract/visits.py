"""From looks to visits: the runs of looks in which one person keeps one spot."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
import scipy

from teamsignals.core.signal import BoolArray, FloatArray, runs
from teamsignals.extract.appearance import CLOTHES, HEAD, SHADING, unlikeness
from teamsignals.extract.seats import ONE_SEAT, straying, usual_head
from teamsignals.extract.sighting import Head
from teamsignals.extract.watching import Look, Seen
from teamsignals.measure.moments import mean

_SHORT, _LONG = 4, 24  # looks on each side of a moment by which a change of person is judged
# Unlikeness saved by taking it that people changed seats: what is plain at once, and what counts
# if it lasts. A swap of the two most alike in four-people.mp4 saves about 0.04.
_PLAIN, _LASTING = 0.08, 0.015
# Unlikeness beyond a turn, a jacket taken off or a lamp, each of which leaves one part as it was.
_TRANSFORMED = ((slice(None), 0.2), (CLOTHES, 0.12), (HEAD, 0.12), (SHADING, 0.15))
_CANDIDATES = 100  # heads tried as the middle of a new spot


class Visit(NamedTuple):
    """Someone `seen` at a spot in successive looks, from look number `first`."""

    spot: int
    first: int
    seen: list[Seen]

    @property
    def last(self) -> int:
        return self.first + len(self.seen) - 1

    @property
    def appearances(self) -> FloatArray:
        return np.array([seen.appearance for seen in self.seen])


def find_visits(looks: Sequence[Look], regulars: Sequence[Head]) -> tuple[list[Head], list[Visit]]:
    """The spots at which heads are seen, `regulars` first, and the visits in order of time."""
    spots, held = _spots(looks, regulars)
    visits = []
    for spot, (own, cuts) in enumerate(zip(held, _handovers(held, len(looks)), strict=True)):
        for start, end in runs(np.isin(np.arange(len(looks)), list(own))).tolist():
            edges = [start, *(start + 1 + np.flatnonzero(cuts[start + 1 : end])).tolist(), end]
            visits += [Visit(spot, a, [own[i] for i in range(a, b)]) for a, b in pairwise(edges)]
    return spots, sorted(visits, key=lambda visit: visit.first)


def transformed(before: FloatArray, after: FloatArray) -> bool:
    """Whether two appearances differ too much for someone who never left their seat."""
    return not any(unlikeness(before, after, part) <= least for part, least in _TRANSFORMED)


def _spots(
    looks: Sequence[Look], regulars: Sequence[Head]
) -> tuple[list[Head], list[dict[int, Seen]]]:
    """The spots, and who is at each by look. New spots lie where most other heads are."""
    spots, held = list(regulars), [dict[int, Seen]() for _ in regulars]
    left = _place([(i, seen) for i, look in enumerate(looks) for seen in look.people], spots, held)
    while left:
        heads = [seen.head for _, seen in left]
        at = np.array([head.at for head in heads])
        tried = heads[:: 1 + len(heads) // _CANDIDATES]
        middle = max(tried, key=lambda h: (np.hypot(*(at - h.at).T) < ONE_SEAT / 2 * h.size).sum())
        spots.append(usual_head(head for head in heads if straying(head, middle) < ONE_SEAT / 2))
        held.append({})
        left = _place(left, spots[-1:], held[-1:])
    return spots, held


def _place(
    sightings: list[tuple[int, Seen]], spots: list[Head], held: list[dict[int, Seen]]
) -> list[tuple[int, Seen]]:
    """Put each sighting at a spot that is free in its look, nearest first, and give the rest."""
    left = dict(enumerate(sightings))
    costs = (
        (straying(s.head, spot), i, k) for i, (_, s) in left.items() for k, spot in enumerate(spots)
    )
    for _, index, spot in sorted(cost for cost in costs if cost[0] <= ONE_SEAT):
        if index in left and left[index][0] not in held[spot]:
            look, held[spot][look] = left.pop(index)
    return list(left.values())


def _handovers(held: list[dict[int, Seen]], count: int) -> BoolArray:
    """By spot and look: whether it shows someone else than in the look before.

    A turn changes an appearance as much as a change of person can. So it takes more: that the
    newcomer looks like someone who was elsewhere, or differs in every part.
    """
    saved, changed = np.zeros((2, len(held), count))
    for look in range(1, count):
        before, after = _either_side(held, look, _SHORT)
        spots, saving = _exchange(before, after)
        if _LASTING < saving < _PLAIN:
            lasting, long_saving = _exchange(*_either_side(held, look, _LONG))
            spots &= lasting if long_saving > _LASTING else set()
        saved[list(spots), look] = saving * (saving > _LASTING)
        for spot in before.keys() & after.keys():
            if transformed(before[spot], after[spot]):
                lasts = transformed(*(side[spot] for side in _either_side(held, look, _LONG)))
                changed[spot, look] = lasts * unlikeness(before[spot], after[spot])
    change = np.where(changed > 0, 1 + changed, saved)  # the surer sign settles the moment
    return np.asarray(
        (change > 0) & (change == scipy.ndimage.maximum_filter1d(change, 2 * _SHORT - 1, axis=1))
    )


def _either_side(held: list[dict[int, Seen]], look: int, reach: int) -> list[dict[int, FloatArray]]:
    """Each spot's mean appearance up to a look, and from it on, for as long as it is not empty."""
    return [
        {
            spot: mean(np.array([own[i].appearance for i in takewhile(own.get, looks)]), 0)
            for spot, own in enumerate(held)
            if looks[0] in own
        }
        for looks in (range(look - 1, look - 1 - reach, -1), range(look, look + reach))
    ]


def _exchange(
    before: dict[int, FloatArray], after: dict[int, FloatArray]
) -> tuple[set[int], float]:
    """The spots that change hands in the likest pairing, and the unlikeness that it saves."""
    both, were, are = before.keys() & after.keys(), list(before), list(after)
    if not both:
        return set(), 0.0
    costs = unlikeness(np.array([*before.values()])[:, None], np.array([*after.values()]))
    costs = np.nan_to_num(costs, nan=1)
    if were == are and (costs.diagonal() <= costs.min(axis=1)).all():
        return set(), 0.0  # as nearly always, which saves loading the solver
    moves = [
        (i, j)
        for i, j in zip(*scipy.optimize.linear_sum_assignment(costs), strict=True)
        if were[i] != are[j]
    ]
    spots = both & {spot for i, j in moves for spot in (were[i], are[j])}
    if not spots:
        return spots, 0.0
    stayed = np.mean([costs[were.index(spot), are.index(spot)] for spot in spots])
    return spots, float(stayed - np.mean([costs[move] for move in moves]))
