"""Decide who is who: link detections into tracklets, and cluster the tracklets into people.

This is the one identity algorithm. A room, a call, a table of skeletons, the files of a split
recording and a live session each bring their own `Detections`.

1. `link_tracklets` joins each detection to the one before it, wherever that is unambiguous, and
   cuts a tracklet where its appearance shows that someone else has taken the place.
2. `cluster_tracklets` is agglomerative clustering with cannot-link constraints: two tracklets that
   are seen at once are different people. It goes by appearance first and by place second. A
   tracklet that looks like two people equally is given to neither.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.samples import rows_by
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.measure.moments import mean, median, ratio

Points = NDArray[np.complexfloating]  # x + iy

# Appearance distances, in mean differences of log colour. Set on staged rooms and calls.
_SAME_PERSON = 0.12  # beyond the tracklets' own spread, up to which two are one person
_MAX_SAME_PERSON = 0.25  # up to which that grows where everyone looks very different
_TIE = 0.01  # a difference that says nothing

# Heuristic values.
_MAX_GAP = 2.0  # s out of sight; too short for someone else to have taken the place
_MAX_RATIO = 0.8  # of the best match's distance to its rival's, in Lowe's ratio test
_CONTEXT = 8  # detections on each side by which a change of person is judged
_PLACE_SECONDS = 30.0  # at each end of a tracklet, which say where it begins and ends
_BATCH = 200  # tracklets that are compared with the largest clusters at a time


class Detections(NamedTuple):
    """What a detector found, a row for each detection, in order of time.

    Attributes
    ----------
    frame : array of shape (detection,)
        Counts the frames that were looked at, so that a missed detection leaves a gap.
    time : array of shape (detection,)
        Seconds.
    points : array of shape (detection, point)
        Where it is: a head, a box's corners or a skeleton's joints. NaN if unknown.
    reach : array of shape (detection,)
        How far those points may lie from the same person's in the frame before.
    appearance : array of shape (detection, value), optional
        Log colours, NaN if unknown. Without them, people are known by their place alone.
    parts
        The columns at which the parts of an appearance start, such as clothes and head.
    cut : array of shape (detection,), optional
        Marks the detections that continue nothing, if the detector sees every such cut itself.
    """

    frame: IntArray
    time: FloatArray
    points: Points
    reach: FloatArray
    appearance: FloatArray | None = None
    parts: Sequence[int] = (0,)
    cut: BoolArray | None = None


class Identities(NamedTuple):
    """Each person's detections in order of time, and those of whoever could be several of them."""

    people: list[IntArray]
    unknown: list[IntArray]


def appearance_distance(a: FloatArray, b: FloatArray, parts: Sequence[int]) -> FloatArray:
    """Average the absolute difference of appearances (..., value), every part counting alike.

    It is NaN where they have no known value in common.
    """
    return mean(_part_distances(a, b, parts))


def link_tracklets(found: Detections) -> list[IntArray]:
    """Link detections into tracklets, each an array of rows that surely show one person."""
    if not len(found.time):
        return []
    label, active = np.arange(len(found.time)), np.empty(0, int)
    for current in rows_by(found.frame):
        frame, time = found.frame[current[0]], found.time[current[0]]
        active = active[
            (found.time[active] >= time - _MAX_GAP) | (found.frame[active] == frame - 1)
        ]
        cost = _link_costs(found, current, active)
        new, old = np.nonzero(np.isfinite(cost))
        best = cost[new, old][:, None] / _MAX_RATIO
        sure = ((cost[new] <= best).sum(axis=1) == 1) & ((cost.T[old] <= best).sum(axis=1) == 1)
        if found.cut is not None:
            sure &= ~found.cut[current[new]] & (found.frame[active[old]] == frame - 1)
        label[current[new[sure]]] = label[active[old[sure]]]
        # A tracklet goes on, or ends in doubt, with the detection that is nearest to it.
        least = cost.min(axis=1, keepdims=True, initial=np.inf)
        ended = np.isfinite(cost) & (cost <= least / _MAX_RATIO)
        active = np.concatenate([current, active[~ended.any(axis=0)]])
    tracklets: list[IntArray] = list(rows_by(label, found.frame))
    if found.appearance is not None and found.cut is None:
        for context in _CONTEXT, 4 * _CONTEXT:
            tracklets = list(_cut_at_switches(found, tracklets, context))
    return tracklets


def cluster_tracklets(
    found: Detections, tracklets: Sequence[IntArray], *, max_overlap: float = 0.0
) -> Identities:
    """Cluster `tracklets` into people, who come in the order in which they are first seen.

    `max_overlap` is the share of the shorter one's frames in which two tracklets of one person may
    both be seen, for a detector that sometimes reports someone twice.
    """
    tracklets = sorted(tracklets, key=len, reverse=True)
    clusters = _Clusters(found, tracklets, max_overlap)
    clusters.merge_by_appearance()
    for a, b in _place_links(found, tracklets):
        clusters.merge(a, b)
    in_doubt = clusters.merge_by_appearance()  # as fewer rivals may be free now
    rows = {
        cluster: np.sort(np.concatenate([tracklets[i] for i in members]))
        for cluster, members in clusters.members.items()
    }
    # Of two that may be one person, the one who is seen for longer stays a person.
    unknown: set[int] = set()
    for cluster in sorted(rows, key=lambda cluster: -len(rows[cluster])):
        if cluster not in unknown:
            unknown |= {other for own, other in in_doubt if own == cluster}
    order = sorted(rows, key=lambda cluster: rows[cluster][0])
    return Identities(
        [rows[k] for k in order if k not in unknown], [rows[k] for k in order if k in unknown]
    )


class _Clusters:
    """Clusters of `tracklets`, which come longest first. Each has the index of its longest."""

    def __init__(
        self, found: Detections, tracklets: Sequence[IntArray], max_overlap: float
    ) -> None:
        self.members = {index: [index] for index in range(len(tracklets))}
        self._owner, self._parts = list(self.members), found.parts
        self._max_overlap = max_overlap
        spans = (found.frame[rows[[0, -1]]].tolist() for rows in tracklets)
        self._seen: list[int] = [
            (2 << last) - (1 << first) for first, last in spans
        ]  # a bit for each frame
        self._count = np.array([len(rows) for rows in tracklets])
        self._looks: NDArray[Any] = np.empty(0)
        self._weights = self._spread = self._looks
        if (looks := found.appearance) is not None and tracklets:
            self._looks = np.array([_median(looks[rows]) for rows in tracklets])
            self._weights = np.array([np.isfinite(looks[rows]).sum(axis=0) for rows in tracklets])
            self._looks[4 * self._weights < self._count[:, None]] = np.nan  # too seldom known
            distances = (
                appearance_distance(looks[rows], look, found.parts)
                for rows, look in zip(tracklets, self._looks, strict=True)
            )
            self._spread = np.nan_to_num(list(map(median, distances)))

    def merge(self, a: int, b: int) -> None:
        """Merge the clusters of two tracklets, unless they are seen at once."""
        kept, gone = sorted((self._owner[a], self._owner[b]))
        if kept == gone or self._differ(kept, gone):
            return
        for tracklet in self.members[gone]:
            self._owner[tracklet] = kept
        self.members[kept] += self.members.pop(gone)
        self._seen[kept] |= self._seen[gone]
        pair = [kept, gone]
        if len(self._looks):
            weights = self._weights[pair] * np.isfinite(self._looks[pair])
            self._weights[kept] = weights.sum(axis=0)
            total = (np.nan_to_num(self._looks[pair]) * weights).sum(axis=0)
            self._looks[kept] = ratio(total, self._weights[kept])
            self._spread[kept] = np.average(self._spread[pair], weights=self._count[pair])
        self._count[kept] += self._count[gone]

    def merge_by_appearance(self) -> list[tuple[int, int]]:
        """Merge all that look like one person, and list the pairs that stay in doubt."""
        waiting, in_doubt = list(self.members) if len(self._looks) else [], []
        active: list[int] = []
        while waiting:
            active, waiting = active[:_BATCH] + waiting[:_BATCH], waiting[_BATCH:]
            in_doubt = self._agglomerate(np.array(active))
            active = sorted(self.members.keys() & active, key=lambda k: -self._count[k])
        return in_doubt

    def _differ(self, a: int, b: int) -> bool:
        first, second = self._seen[a], self._seen[b]
        both = (first & second).bit_count()
        return both > 0 and both > self._max_overlap * min(first.bit_count(), second.bit_count())

    def _agglomerate(self, ids: IntArray) -> list[tuple[int, int]]:
        """Merge the nearest two of these clusters for as long as there are two without a rival."""

        def compared(index: int) -> tuple[FloatArray, list[bool]]:
            looks = appearance_distance(self._looks[ids[index]], self._looks[ids], self._parts)
            return np.nan_to_num(looks, nan=np.inf), [self._differ(ids[index], k) for k in ids]

        def rivals(a: int, b: int) -> IntArray:
            """List those who are not `b`, and whom `a` resembles as much."""
            others = alike[a] & differ[b] & (count >= min(count[b], _CONTEXT / 2))
            others[b] = False
            return np.flatnonzero(others & (distance[a] < distance[a, b] + _TIE))

        def is_sure(a: int, b: int) -> bool:
            """Check that `b` can only be `a`, and that a's other matches can be someone else."""
            return not len(rivals(b, a)) and all(len(rivals(c, a)) for c in rivals(a, b))

        distance, differ = map(np.array, zip(*map(compared, range(len(ids))), strict=True))
        while True:
            count, spread = self._count[ids], self._spread[ids]
            shorter = np.minimum.outer(count, count)
            # People who are seen together show how alike two people can be in this recording.
            impostors = distance[np.triu(differ, 1) & (shorter >= _CONTEXT) & (distance < np.inf)]
            least = min(_MAX_RATIO**2 * impostors.min(), _MAX_SAME_PERSON) if len(impostors) else 0
            limit = np.maximum(_SAME_PERSON + np.maximum.outer(spread, spread), least)
            alike = (distance < limit) & ~differ
            pairs = np.argwhere(np.triu(alike, 1))
            doubt = (distance + _SAME_PERSON / np.sqrt(shorter))[tuple(pairs.T)]
            ranked = pairs[np.argsort(doubt, kind="stable")].tolist()
            sure = ((a, b) for a, b in ranked if is_sure(a, b) or is_sure(b, a))
            if (pair := next(sure, None)) is None:
                return [(ids[a], ids[b]) for a, b in np.argwhere(alike)]
            kept, gone = sorted(pair, key=lambda index: ids[index])
            self.merge(ids[kept], ids[gone])
            distance[kept], differ[kept] = distance[:, kept], differ[:, kept] = compared(kept)
            ids = np.delete(ids, gone)
            distance, differ = (
                np.delete(np.delete(m, gone, 0), gone, 1) for m in (distance, differ)
            )


def _part_distances(a: FloatArray, b: FloatArray, parts: Sequence[int]) -> FloatArray:
    difference = np.abs(a - b)
    known = np.isfinite(difference)
    total = np.add.reduceat(np.where(known, difference, 0), parts, axis=-1)
    return ratio(total, np.add.reduceat(known, parts, axis=-1, dtype=int))


def _all_parts_differ(distances: FloatArray) -> BoolArray:
    """Check that no part, of two or more known, is as one person's is after a turn or a jacket."""
    alike = (distances < _MAX_RATIO * _MAX_SAME_PERSON).any(axis=-1)
    return np.asarray((np.isfinite(distances).sum(axis=-1) > 1) & ~alike)


def _place_distance(a: Points, b: Points, reach: FloatArray) -> FloatArray:
    """Average the distances between shared points, in units of `reach`; infinite with none."""
    apart = np.abs(a - b)
    known = ~np.isnan(apart)
    count = known.sum(axis=-1)
    total = np.add.reduce(apart, axis=-1, where=known)
    return np.where(count > 0, total / np.maximum(count, 1) / reach, np.inf)


def _link_costs(found: Detections, new: IntArray, old: IntArray) -> FloatArray:
    """Give the cost of each `new` detection following each `old` one; infinite if out of reach."""
    reach = (found.reach[new, None] + found.reach[old]) / 2
    cost = _place_distance(found.points[new, None], found.points[old], reach)
    cost[cost > 1] = np.inf
    if (looks := found.appearance) is not None:
        distance = appearance_distance(looks[new, None], looks[old], found.parts)
        missed = found.frame[new, None] - found.frame[old] > 1
        cost[missed & (distance > _MAX_SAME_PERSON)] = np.inf
        cost += np.nan_to_num(distance / _SAME_PERSON, nan=1) / 2
    return cost


def _cut_at_switches(
    found: Detections, tracklets: Sequence[IntArray], context: int
) -> Iterator[IntArray]:
    """Cut tracklets where one person takes the place of another, judged by `context` rows a side.

    A turn, a jacket or a lamp changes an appearance as much as that can. So it must change in every
    part, or else turn into that of someone who is then no longer where they were.
    """
    looks, parts = found.appearance, found.parts
    assert looks is not None
    sides = [_running_means(looks[rows], context) for rows in tracklets]
    first, last = (found.frame[[rows[end] for rows in tracklets]] for end in (0, -1))

    def came_from_elsewhere(frame: int, now: FloatArray, own: float) -> bool:
        for other in np.flatnonzero((first < frame - 2) & (last >= frame - context)).tolist():
            at = np.searchsorted(found.frame[tracklets[other]], frame)
            before, after = (side[at] for side in sides[other])
            moved, stayed = appearance_distance(before, np.array([now, after]), parts)
            if moved < min(own - _TIE, _MAX_SAME_PERSON) and not moved >= stayed - _TIE:
                return True
        return False

    for rows, (before, after) in zip(tracklets, sides, strict=True):
        by_part = _part_distances(before, after, parts)
        change, index = np.nan_to_num(mean(by_part)), np.arange(len(before))
        counts = np.minimum([index, index[::-1]], context)
        evidence = np.pad(change * np.sqrt(counts.prod(axis=0) / counts.sum(axis=0)), context // 2)
        nearby = np.lib.stride_tricks.sliding_window_view(evidence, context + 1)
        peaks = np.flatnonzero((nearby.argmax(axis=1) == context // 2) & (change > 2 * _TIE))
        peaks = peaks[counts.min(axis=0)[peaks] >= context / _CONTEXT]
        sudden = _part_distances(looks[rows[peaks - 1]], looks[rows[peaks]], parts)
        replaced = _all_parts_differ(np.minimum(sudden, by_part[peaks]))
        swapped = [came_from_elsewhere(found.frame[rows[i]], after[i], change[i]) for i in peaks]
        yield from np.split(rows, peaks[replaced | np.array(swapped, bool)])


def _running_means(looks: FloatArray, context: int) -> tuple[FloatArray, FloatArray]:
    """Average the appearances just before and just after each gap between rows, and each end."""
    known = np.isfinite(looks)
    sums, counts = (np.insert(v.cumsum(axis=0), 0, 0, 0) for v in (np.nan_to_num(looks), known))
    at = np.arange(len(sums))
    early, late = np.maximum(at - context, 0), np.minimum(at + context, at[-1])
    return (
        ratio(sums - sums[early], counts - counts[early]),
        ratio(sums[late] - sums, counts[late] - counts),
    )


def _place_links(found: Detections, tracklets: Sequence[IntArray]) -> Iterator[tuple[int, int]]:
    """Yield the tracklets of which one begins where the other ended, the nearest first.

    Where people have an appearance, the one must directly follow the other and not be unlike it.
    """
    looks = found.appearance
    first, last = np.reshape([rows[[0, -1]] for rows in tracklets], (-1, 2)).astype(int).T
    start, end = found.time[first], found.time[last]
    seconds = _PLACE_SECONDS if looks is None else 0.0
    ends = [
        [rows[np.abs(found.time[rows] - time) <= seconds] for time in times]
        for rows, *times in zip(tracklets, start, end, strict=True)
    ]
    x, y = found.points.real, found.points.imag
    places = np.array([[_median(x[rows]) + 1j * _median(y[rows]) for rows in own] for own in ends])
    reach = np.array([np.median(found.reach[rows]) for rows in tracklets])
    links = []
    for a in range(len(tracklets)):
        b = np.arange(min(a, _BATCH) if looks is None else a)
        early, late = np.where(start[b] > start[a], a, b), np.where(start[b] > start[a], b, a)
        gap = (start[late] - end[early]).clip(0)
        apart = _place_distance(places[early, 1], places[late, 0], np.maximum(reach[a], reach[b]))
        near = apart <= 1
        if looks is not None:
            near &= gap <= _MAX_GAP
            for i in np.flatnonzero(near):
                before, after = tracklets[early[i]][-_CONTEXT:], tracklets[late[i]][:_CONTEXT]
                parts = _part_distances(_median(looks[before]), _median(looks[after]), found.parts)
                cut = found.cut is not None and found.cut[after[0]]
                glimpse = end[a] - start[a] < _MAX_GAP / 2
                near[i] = not (_all_parts_differ(parts) or (cut and not glimpse))
        cost = apart + gap / (gap + _PLACE_SECONDS) / 2
        links += [(cost[i], a, int(i)) for i in np.flatnonzero(near)]
    yield from ((a, b) for _, a, b in sorted(links))


def _median(values: FloatArray) -> FloatArray:
    """Take the median of the known values along the first axis, without a warning for none."""
    middle = np.isfinite(values).sum(axis=0, keepdims=True) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0])  # NaN last
