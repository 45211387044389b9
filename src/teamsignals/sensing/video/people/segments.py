"""Give each of a room's members boxes that follow them, from the detections in sampled frames.

A *place* is somewhere that one person's head recurs, and has one box. Someone who sits has one
place, and someone who walks has a row of them, so their box steps along with them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from teamsignals.core.intervals import Spans, duration, intersect, union, without
from teamsignals.core.signal import IntArray
from teamsignals.core.study import Box
from teamsignals.measure.tracking import Detections, cluster_tracklets
from teamsignals.sensing.video.boxes import TrackSegment, area, boxes_outside, inside, overlap
from teamsignals.sensing.video.landmarks import Head
from teamsignals.sensing.video.people.detect import (
    Detection,
    SampledFrame,
    body_box,
    live_tracklets,
    median_head,
)

# Heuristic values. Lengths are in shoulder widths.
PLACE_RADIUS = 0.55  # that a head strays from a place; twice that from someone's usual one
_MIN_REST = 1.4  # s at a place; less is walking by
_MAX_GAP = 3.0  # s out of sight within one segment; occupancy finds such gaps later
_MAX_EDGE_GAP = 1.1  # s out of sight at either end of the recording, likewise
_MIN_PRESENCE = 0.15  # share of the recording at rest, which makes a member
_MEMBER_SECONDS = (5.0, 120.0)  # bounds on that
_MAX_OCCLUSION = 0.1  # share of a box that a visitor may cover
_MIN_KEPT = 0.5  # share of head and chest in a box that was cut back; with less, they are hidden
_CANDIDATES = 100  # heads tried as the centre of a place


class RoomTracks(NamedTuple):
    """Each member's track segments, the members in the reading order of their first.

    `unknown` are the segments of people who could not be re-identified. `screens` show a face
    that is nobody's in the room.
    """

    people: list[list[TrackSegment]]
    unknown: list[TrackSegment]
    screens: Sequence[Box] = ()


@dataclass(eq=False)
class _Place:
    head: Head
    box: Box
    spans: Spans  # in which its person is there

    @property
    def rests(self) -> Spans:
        return self.spans[self.spans[:, 1] - self.spans[:, 0] >= _MIN_REST]


def find_track_segments(
    frames: Sequence[SampledFrame], picture: Box, screens: Sequence[Box] = ()
) -> RoomTracks:
    """Identify the people of a room, and give each member's track segments.

    Parameters
    ----------
    frames : sequence of SampledFrame
        In order of time, and close together wherever someone comes, goes or walks.
    picture : Box
        The whole frame.
    screens : sequence of Box
        What boxes should stay clear of.
    """
    found, tracklets = live_tracklets(frames)
    detections = [detection for frame in frames for detection in frame.people]
    known, unknown = (
        [_places(found, detections, rows, picture) for rows in group]
        for group in cluster_tracklets(found, tracklets)
    )
    first, last = frames[0].time, frames[-1].time
    least = min(_MEMBER_SECONDS[0], (last - first) / 4)
    needed = np.clip(_MIN_PRESENCE * (last - first), least, _MEMBER_SECONDS[1])
    members = [own for own in known if _seconds_at_rest(own) >= needed]
    unknown = [own for own in unknown if _seconds_at_rest(own) >= _MEMBER_SECONDS[0]]
    _separate([*members, *unknown], screens, picture)
    _leave_out_occlusions(members, known)

    def segments(places: Iterable[_Place]) -> list[TrackSegment]:
        own = [
            TrackSegment(place.box, start, end)
            for place in places
            if _kept_share([place.box], [place]) >= _MIN_KEPT * _kept_share([picture], [place])
            for start, end in place.spans.round(2).tolist()
        ]
        own.sort(key=lambda segment: segment.start)
        if own and own[0].start < first + _MAX_EDGE_GAP:
            own[0] = own[0]._replace(start=-inf)
        if own and own[-1].end > last - _MAX_EDGE_GAP:
            own[-1] = own[-1]._replace(end=inf)
        return own

    people = list(filter(None, map(segments, members)))
    order = reading_order({own[0].box for own in people})
    people.sort(key=lambda own: (order.index(own[0].box), own[0].start))
    return RoomTracks(people, [segment for own in unknown for segment in segments(own)], screens)


def times_before_changes(frames: Sequence[SampledFrame]) -> list[float]:
    """List the times of the sampled frames after which somebody comes, goes or may walk."""
    found, tracklets = live_tracklets(frames)
    people = [detection for frame in frames for detection in frame.people]
    edges = set()
    for rows in (rows for rows in tracklets if len(rows) > 1):
        edges |= {found.frame[rows[0]] - 1, found.frame[rows[-1]]}
        roams = np.ptp(found.points[rows, 0].real) > np.median(found.reach[rows])
        for a, b in pairwise(rows):
            afoot = roams and (people[a].standing or people[b].standing)
            if afoot or people[a].head.apart(people[b].head) > 2 * PLACE_RADIUS:
                edges.add(found.frame[a])
    return [frames[edge].time for edge in sorted(edges - {-1, len(frames) - 1})]


def reading_order(seats: Iterable[Box]) -> list[Box]:
    """Sort seats left to right; row by row where some lie wholly above others."""
    rows: list[list[Box]] = []
    for seat in sorted(seats, key=lambda box: box.y):
        if not rows or all(seat.y >= box.y + 0.8 * box.height for box in rows[-1]):
            rows.append([])
        rows[-1].append(seat)
    return [seat for row in rows for seat in sorted(row, key=lambda box: 2 * box.x + box.width)]


def seat_boxes(heads: Sequence[Head], picture: Box) -> list[Box]:
    """Make a box around each of the heads of one frame, cut back where two meet."""
    places = [_Place(head, overlap(body_box(head), picture), union([0, 1])) for head in heads]
    _separate([[place] for place in places], (), picture)
    return [place.box for place in places]


def _places(
    found: Detections, detections: Sequence[Detection], rows: IntArray, picture: Box
) -> list[_Place]:
    """Cluster one person's detections into places, the most visited first."""
    own, time = [detections[row] for row in rows], found.time[rows]
    at, size = found.points[rows, 0], np.array([detection.head.size for detection in own])
    size = np.median(sliding_window_view(np.pad(size, 2, "edge"), 5), axis=1)
    gap = np.diff(time)
    joined = (np.diff(found.frame[rows]) == 1) | (gap <= _MAX_GAP)
    weight = np.convolve(np.r_[0, gap * joined, 0], [0.5, 0.5], "valid") + 1e-3  # s that each lasts

    def distance(to: complex, width: float) -> np.ndarray:
        return np.asarray(np.abs(at - to) / width + np.abs(np.log(size / width)))

    label, places = np.full(len(rows), -1), list[_Place]()
    while len(free := np.flatnonzero(label < 0)):
        near = (
            free[distance(at[i], size[i])[free] < PLACE_RADIUS]
            for i in free[:: 1 + len(free) // _CANDIDATES]
        )
        core = max(near, key=lambda some: weight[some].sum())
        head = median_head(own[i].head._replace(size=size[i]) for i in core)
        standing = np.mean([own[i].standing for i in core]) > 0.5
        usual = 2 * weight[core].sum() > weight.sum() and not standing
        held = distance(complex(*head.at), head.size)[free] < PLACE_RADIUS * (1 + usual)
        box = overlap(body_box(head, bool(standing)), picture)
        held &= at[free].imag > box.y
        label[core] = label[free[held]] = len(places)
        places.append(_Place(head, box, union([])))
    # A box hands over to the next halfway between two frames, if it was a step and not a leap.
    stepped = (np.abs(np.diff(at)) < found.reach[rows[1:]] * 2) & (
        (np.diff(found.frame[rows]) == 1) | (gap < _MIN_REST)
    )
    for i in np.flatnonzero(stepped & (np.diff(found.frame[rows]) > 1)):
        missed = slice(*np.searchsorted(found.frame, found.frame[rows[i : i + 2]] + [1, 0]))
        in_front = np.abs(found.points[missed, 0] - at[i : i + 2].mean()) < PLACE_RADIUS * size[i]
        stepped[i] = not in_front.any()  # of them, while they were not seen
    half = np.where(np.where(np.diff(label) == 0, joined, stepped), gap / 2, 0)
    spans = np.column_stack([time - np.r_[0, half], time + np.r_[half, 0]]).round(6)
    # A visit to a place where they seldom are stands alone, so that its box can be cut alone.
    visits = []
    for index, place in enumerate(places):
        there = union(spans[label == index])
        groups = [there] if index == 0 and 2 * duration(there) > weight.sum() else there[:, None]
        visits += [replace(place, spans=group) for group in groups]
    return visits


def _seconds_at_rest(places: Sequence[_Place]) -> float:
    return sum(duration(place.rests) for place in places)


def _is_brief(place: _Place, beside: _Place) -> bool:
    return duration(place.spans) < min(_MIN_PRESENCE * duration(beside.spans), _MEMBER_SECONDS[1])


def _separate(people: Sequence[Sequence[_Place]], screens: Sequence[Box], picture: Box) -> None:
    """Cut boxes back where two are taken at once, as shared pixels would move in both.

    A place that is taken briefly gives way, so as not to cut a seat down for the whole meeting.
    """
    pairs = [
        (a, b)
        for one, other in combinations(people, 2)
        for a, b in product(one, other)
        if area(overlap(a.box, b.box)) and len(intersect(a.spans, b.spans))
    ]
    pairs.sort(key=lambda pair: pair[0].head.apart(pair[1].head))
    for a, b in pairs:
        if area(overlap(a.box, b.box)) and not (_is_brief(a, b) or _is_brief(b, a)):
            a.box, b.box = max(_cuts(a, b, picture), key=lambda cut: _kept_share(cut, (a, b)))
    obstacles = [(a, b.box) for pair in pairs for a, b in (pair, pair[::-1]) if _is_brief(a, b)]
    obstacles += [(place, screen) for own in people for place in own for screen in screens]
    for place, box in obstacles:
        if area(overlap(place.box, box)) and not (box in screens and inside(place.head.at, box)):
            parts = [overlap(place.box, side) for side in boxes_outside(box)]
            place.box = max(parts, key=lambda part: area(part) * inside(place.head.at, part))


def _cuts(a: _Place, b: _Place, picture: Box) -> Iterator[tuple[Box, Box]]:
    """Yield two boxes parted by an upright line between the heads, and by a level one."""
    x = round(
        (a.head.at[0] * b.head.size + b.head.at[0] * a.head.size) / (a.head.size + b.head.size)
    )
    upper, lower = sorted((a.head, b.head), key=lambda head: head.at[1])
    y = round(max(lower.at[1] - 0.6 * lower.size, (upper.at[1] + lower.at[1]) / 2))  # over the hair
    for axis, halves in enumerate(
        [
            (picture._replace(width=x), picture._replace(x=x)),
            (picture._replace(height=y), picture._replace(y=y)),
        ]
    ):
        first, second = halves if a.head.at[axis] <= b.head.at[axis] else halves[::-1]
        yield overlap(a.box, first), overlap(b.box, second)


def _kept_share(boxes: Sequence[Box], places: Sequence[_Place]) -> float:
    """Add up the shares of head and chest that these boxes leave to their places."""
    cores = (place.head.box(0.5, 0.4, 1.0) for place in places)
    return sum(
        area(overlap(box, core)) / area(core) for box, core in zip(boxes, cores, strict=True)
    )


def _leave_out_occlusions(
    members: Sequence[Sequence[_Place]], everyone: Sequence[Sequence[_Place]]
) -> None:
    """Take out of each place the time in which someone else stops in front of it for a while."""
    lost = [
        (place, other.rests)
        for own, others in product(members, everyone)
        if own is not others
        for place, other in product(own, others)
        if _is_brief(other, place)
        and area(overlap(other.head.box(0.6, 0.5, 2.5), place.box))
        > _MAX_OCCLUSION * area(place.box)
    ]
    for place, spans in lost:
        place.spans = without(place.spans, spans)
