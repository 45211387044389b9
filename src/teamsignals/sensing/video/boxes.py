"""Bounding boxes, track segments, routes, and the kept time of a video.

Boxes are in pixels of the upright picture. This module needs neither a decoder nor OpenCV.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from teamsignals.core.intervals import (
    Spans,
    contains,
    duration,
    elapsed,
    intersect,
    union,
    union_of,
)
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box, Source
from teamsignals.sensing.job import KeptTime

if TYPE_CHECKING:
    from teamsignals.formats.media.video import Video

_MIN_SAME_SEAT_IOU = 1 / 3  # heuristic
_MIN_SAME_TILE_IOU = 0.85  # likewise
_STEP_SECONDS = 0.7  # on each side of a box's step, in which its person may be walking; heuristic
_ROUNDING = 2e-3  # s by which times that are meant to be equal may differ


class TrackSegment(NamedTuple):
    """A track segment: one box, from `start` up to `end` in seconds of its file."""

    box: Box
    start: float = -inf
    end: float = inf


class Route(NamedTuple):
    """The track segments of someone whose box moves or is not always theirs, in order of time."""

    segments: tuple[TrackSegment, ...]

    def boxes(self, times: FloatArray) -> IntArray:
        """Give the box (time, 4) at each of the ascending `times`; zeros between segments."""
        boxes = np.zeros((len(times), 4), int)
        for box, start, end in reversed(self.segments):
            boxes[slice(*np.searchsorted(times, np.array([start, end]) - _ROUNDING))] = box
        return boxes

    def walking(self, times: FloatArray) -> BoolArray:
        """Mark the `times` that are near a step from one box to the next."""
        steps = np.array([b.start for a, b in pairwise(self.segments) if leads_to(a, b)])
        return contains(
            union(steps[:, None] + [-_STEP_SECONDS, _STEP_SECONDS]), np.asarray(times, float)
        )


Seat: TypeAlias = Box | Route  # what the pass over a video measures, as one column of its records


class SeatedVideo(NamedTuple):
    """A video with its resolved rows, each a track segment: a person, a box, and from and to.

    In a `call`, the boxes are the tiles of a gallery. `fixed` boxes were each measured on their
    own, as a live session does, and make no routes. A `split` screen shows several cameras.
    """

    video: "Video"
    rows: list[Source]
    call: bool = False
    fixed: bool = False
    split: bool = False

    @property
    def segments(self) -> list[TrackSegment]:
        """Each row's box and time, on the file's clock."""
        return [
            TrackSegment(row.box, row.clock.to_source(row.start), row.clock.to_source(row.end))
            for row in self.rows
            if row.box
        ]

    @property
    def row_seats(self) -> list[Seat]:
        """Each row's seat: its box, or the route that it shares with its person's other rows.

        A row's box that overlaps no other is measured throughout, so that a correction of who sat
        there when costs no decoding.
        """
        segments = [
            TrackSegment(box, round(start, 3), round(end, 3)) for box, start, end in self.segments
        ]
        routes: dict[object, list[int]] = defaultdict(list)
        for index, (box, start, end) in enumerate(segments):
            throughout = self.fixed or (start <= 0 and end >= self.video.duration)
            others = (other.box for i, other in enumerate(segments) if i != index)
            if not throughout and any(area(overlap(box, other)) for other in others):
                routes[self.rows[index].person, self.rows[index].clock].append(index)
        seats: list[Seat] = [segment.box for segment in segments]
        for indices in routes.values():
            route = Route(tuple(sorted((segments[i] for i in indices), key=lambda s: s.start)))
            for index in indices:
                seats[index] = route
        return seats

    @property
    def seats(self) -> list[Seat]:
        """The distinct seats, in an order that no name or row order changes."""
        return sorted(set(self.row_seats), key=lambda seat: (isinstance(seat, Route), seat))

    def tracks(self) -> list[tuple[Source, Seat]]:
        """Join the rows that follow one another on a route, each run into one row with its seat."""
        rows = list(zip(self.rows, self.segments, self.row_seats, strict=True))
        joined: dict[int, tuple[Source, Seat]] = {}
        latest: dict[Seat, tuple[int, TrackSegment]] = {}
        for index, (row, segment, seat) in sorted(enumerate(rows), key=lambda r: r[1][1].start):
            if isinstance(seat, Route) and seat in latest and leads_to(latest[seat][1], segment):
                index = latest[seat][0]
                row = replace(joined[index][0], end=row.end)
            joined[index], latest[seat] = (row, seat), (index, segment)
        return [joined[index] for index in sorted(joined)]


@dataclass(frozen=True)
class KeptVideo:
    """The `spans` of a `video` that are kept, in the file's time.

    Joined time runs through the spans end to end, as if the rest had been cut out of the file.
    """

    video: "Video"
    spans: Spans

    @classmethod
    def of(cls, video: "Video", rows: Iterable[Source], kept: KeptTime) -> "KeptVideo":
        """Keep the time that is kept of any of the video's `rows`."""
        spans = union_of(row.clock.to_source(kept.of_row(row)) for row in rows)
        return cls(video, intersect(spans.round(3), union([0, video.duration])))

    @property
    def seconds(self) -> float:
        return duration(self.spans)

    @property
    def is_whole(self) -> bool:
        return self.seconds >= self.video.duration

    def joined_time(self, time: FloatArray) -> FloatArray:
        """Convert the file's time to joined time."""
        return elapsed(self.spans, time)

    def file_spans(self, spans: Spans) -> Spans:
        """Convert spans of joined time to the file's. One that crosses a cut includes the cut."""
        lengths = self.spans[:, 1] - self.spans[:, 0]
        starts = np.cumsum(lengths) - lengths
        first = np.searchsorted(starts[1:], spans[:, 0], "right")
        last = np.searchsorted(starts[1:], spans[:, 1], "left")
        shift = self.spans[:, 0] - starts
        return np.asarray((spans + np.column_stack([shift[first], shift[last]])).round(2))

    def file_segments(self, segments: list[TrackSegment]) -> list[TrackSegment]:
        """Convert track segments from joined time to the file's."""
        spans = self.file_spans(
            np.array([segment[1:] for segment in segments]).reshape(-1, 2)
        ).tolist()
        return [
            TrackSegment(segment.box, *span) for segment, span in zip(segments, spans, strict=True)
        ]


def leads_to(a: TrackSegment, b: TrackSegment) -> bool:
    """Check whether `b` follows `a` directly in time and place, as a walker's next box does."""
    return abs(a.end - b.start) < _ROUNDING and area(overlap(a.box, b.box)) > 0


def main_box(seat: Seat) -> Box:
    """Give the box that a seat has for longest."""
    if isinstance(seat, Box):
        return seat
    return max(seat.segments, key=lambda segment: segment.end - segment.start).box


def boxes_at(seat: Seat, times: FloatArray) -> IntArray:
    """Give a seat's box (time, 4) at each of the ascending `times`."""
    return seat.boxes(times) if isinstance(seat, Route) else np.broadcast_to(seat, (len(times), 4))


def overlap(a: Box, b: Box) -> Box:
    """Intersect two boxes. The result may have no area."""
    x, y = max(a.x, b.x), max(a.y, b.y)
    right, bottom = min(a.x + a.width, b.x + b.width), min(a.y + a.height, b.y + b.height)
    return Box(x, y, max(0, right - x), max(0, bottom - y))


def area(box: Box) -> int:
    return box.width * box.height


def iou(a: Box, b: Box) -> float:
    """Compute the intersection over union of two boxes."""
    both = area(overlap(a, b))
    return both / (area(a) + area(b) - both)


def same_seat(a: Box, b: Box) -> bool:
    """Check whether two boxes overlap enough to be one seat."""
    return iou(a, b) > _MIN_SAME_SEAT_IOU


def same_tile(a: Box, b: Box) -> bool:
    """Check whether two boxes differ by no more than a tile's lit border."""
    return iou(a, b) > _MIN_SAME_TILE_IOU


def inside(point: FloatArray, box: Box) -> bool:
    return bool(0 <= point[0] - box.x < box.width and 0 <= point[1] - box.y < box.height)


def neighbours(seat: Box, seats: Sequence[Box]) -> list[Box]:
    """List the other seats. One that covers most of `seat` is the same segment at another time."""
    return [other for other in seats if 2 * area(overlap(seat, other)) < area(seat)]


def boxes_outside(box: Box) -> list[Box]:
    """Cover everything outside `box` with four boxes: left, right, above and below."""
    far = 2**20
    return [
        Box(box.x - far, -far, far, 2 * far),
        Box(box.x + box.width, -far, far, 2 * far),
        Box(box.x, box.y - far, box.width, far),
        Box(box.x, box.y + box.height, box.width, far),
    ]


def neighbour_boxes(seat: Box, seats: Sequence[Box]) -> list[Box]:
    """List boxes that cover the neighbours' seats, less the part that they share with `seat`."""
    parts = (
        overlap(other, side) for other in neighbours(seat, seats) for side in boxes_outside(seat)
    )
    return list(filter(area, parts))


def box_slices(box: Box, scale: float) -> tuple[slice, slice]:
    """Give the rows and columns of `box` in an image `scale` times the size of the video."""
    left, top = max(0, int(box.x * scale)), max(0, int(box.y * scale))
    right, bottom = int((box.x + box.width) * scale), int((box.y + box.height) * scale)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
