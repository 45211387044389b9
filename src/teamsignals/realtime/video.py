"""Measure the picture as its frames arrive.

`SeatTracker` detects people in a sampled frame every few seconds, and decides which boxes to
measure. `VideoPass` feeds every frame to the extractors for those boxes. Identities are resolved
only at the end, by the tracking that `analyze` uses.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from math import inf
from pathlib import Path
from threading import Lock
from time import thread_time
from typing import Any

import numpy as np

from teamsignals.core import settings
from teamsignals.core.errors import Note
from teamsignals.core.intervals import Spans, intersect, union, union_of, without
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.signal import VIDEO_RATE, FloatArray
from teamsignals.core.study import Box
from teamsignals.core.text import clock_time
from teamsignals.formats.media.video import Frame, Video
from teamsignals.models.yolo import open_detector
from teamsignals.realtime.buffers import LatestFrame, Spool, SpooledRecord
from teamsignals.sensing.video.boxes import (
    TrackSegment,
    area,
    inside,
    iou,
    main_box,
    overlap,
    same_seat,
    same_tile,
)
from teamsignals.sensing.video.decode import (
    STRETCH,
    Extractor,
    Piece,
    Step,
    Tick,
    concatenate_records,
    ticks_of,
)
from teamsignals.sensing.video.landmarks import Head
from teamsignals.sensing.video.people.calls import call_from_samples
from teamsignals.sensing.video.people.detect import (
    Detection,
    Room,
    RoomDetector,
    SampledFrame,
    survey,
)
from teamsignals.sensing.video.people.seats import free_names
from teamsignals.sensing.video.people.segments import (
    RoomTracks,
    find_track_segments,
    reading_order,
    seat_boxes,
)
from teamsignals.sensing.video.people.tile_tracks import TileExtractor
from teamsignals.sensing.video.people.tiles import find_tiles
from teamsignals.sensing.video.trajectories import Trajectories

# By convention.
INITIAL_INTERVAL = 0.3  # s between the frames in which people are first detected
_INITIAL_FRAMES = 6  # of those
_SAMPLING_INTERVALS = (1.0, 5.0)  # s between later sampled frames, at least and at most
_DETECTION_LOAD = 0.15  # share of a core that detection in those may take
_RECENT_FRAMES = 30  # sampled frames, in a sixth of which a newcomer must keep their place
_FRAMES_TO_BE_A_CALL = 3  # sampled frames in a row that show tiles, as one may be mistaken


@dataclass(frozen=True)
class VideoRecords:
    """The extractors' raw records, starting at time zero, and who is where in them."""

    video: Video
    pieces: list[Piece]
    records: dict[type, list[Any]]
    people: dict[str, list[TrackSegment]]
    call: bool
    notes: Sequence[Note] = ()


@dataclass(frozen=True)
class _PackedDetections:
    """One sampled frame's detections, as arrays that a spool can store."""

    time: float
    heads: FloatArray  # (head, 5): x, y, size, liveness and standing
    appearances: FloatArray


class SeatTracker:
    """Keeps `seats`, the boxes to measure now, and `names`, a label for every box there has been.

    A label goes with the seat. Who sat in it when is settled at the end, by `identify`.
    """

    def __init__(self, options: settings.Video, spool: Spool) -> None:
        self.seats: tuple[Box, ...] = ()
        self.names: dict[Box, str] = {}
        self.tiled = False  # whether the picture is a video call
        self._frames_with_tiles = 0
        self._detector = open_detector(Path(options.detector)) if options.detector else None
        self._spool = spool
        self._picture = Box(0, 0, 0, 0)
        self._room = Room()
        self._sampled_frames: list[SpooledRecord] = []

    def begin(self, frames: Iterable[Frame]) -> None:
        """Find the first seats in a few frames, which are `INITIAL_INTERVAL` apart."""
        rest = islice(frames, _INITIAL_FRAMES)
        if first := next(rest, None):
            self._picture = Box(0, 0, first.video.width, first.video.height)
            if not self._detect_call(first, 1):
                self._room = survey(chain([first], rest), self._detector)
                self._set_seats(filter(area, seat_boxes(self._room.regulars, self._picture)))

    def run(self, next_frame: Callable[[float], Frame | None]) -> None:
        """Sample frames and update the seats, until the source ends.

        `next_frame` waits for a frame so many seconds after its last, or returns None at the end.
        """
        pause = 0.0
        detector = None
        recent: deque[SampledFrame] = deque(maxlen=_RECENT_FRAMES)
        while frame := next_frame(pause):
            began = thread_time()
            empty = not (self.seats or self.tiled)
            # A call may start with one face, and a room with several cannot become one.
            may_be_call = self.tiled or len(self.seats) < 2
            if empty:
                self.begin(chain([frame], iter(lambda: next_frame(INITIAL_INTERVAL), None)))
            elif not (may_be_call and self._detect_call(frame, _FRAMES_TO_BE_A_CALL)):
                detector = detector or RoomDetector(self._room, self._detector)
                sampled = detector.detect(frame)
                recent.append(sampled)
                self._sampled_frames.append(self._spool.keep(_pack(sampled)))
                self._follow(list(recent))
            cost = thread_time() - began
            affordable = float(np.clip(cost / _DETECTION_LOAD, *_SAMPLING_INTERVALS))
            pause = 0.0 if empty and self.seats else affordable

    def identify(self) -> RoomTracks | None:
        """Track the people in a room through all sampled frames, as `analyze` would."""
        sampled_frames = [_unpack(load()) for load in self._sampled_frames]
        if len(sampled_frames) < 2:
            return None
        return find_track_segments(sampled_frames, self._picture, self._room.screens)

    def _detect_call(self, frame: Frame, needed: int) -> bool:
        """Tell whether this is a call, after `needed` frames in a row with tiles; seat those."""
        tiles = find_tiles(frame)
        self._frames_with_tiles = self._frames_with_tiles + 1 if tiles else 0
        self.tiled |= self._frames_with_tiles >= needed
        if tiles and self.tiled:
            # A tile keeps the box that it had before, so that its extractors go on unbroken.
            self._set_seats(
                next((box for box in self.names if same_tile(box, tile)), tile) for tile in tiles
            )
        return self.tiled

    def _follow(self, recent: Sequence[SampledFrame]) -> None:
        """Give a box to every member who has none; trim or drop the boxes that it overlaps."""
        heads = [detection.head for detection in recent[-1].people]
        occupied = {box for box in self.seats if any(inside(head.at, box) for head in heads)}
        if len(occupied) >= len(heads) or len(recent) < _INITIAL_FRAMES:
            return
        people, unknown, _ = find_track_segments(recent, self._picture, self._room.screens)
        present = [segment.box for segment in chain(*people, unknown) if segment.end == inf]
        # A box that there has been is used again, or someone who paces would have hundreds.
        present = [next((old for old in self.names if same_tile(old, b)), b) for b in present]
        new = [box for box in present if not any(same_seat(box, old) for old in self.seats)]

        def remainder(old: Box) -> Iterator[Box]:
            if any(area(overlap(old, box)) for box in new):
                yield from islice((overlap(old, b) for b in present if same_seat(old, b)), 1)
            else:
                yield old

        self._set_seats(chain(new, *map(remainder, self.seats)))

    def _set_seats(self, boxes: Iterable[Box]) -> None:
        seats, names = reading_order(boxes)[:MAX_PEOPLE], dict(self.names)
        for box in seats:
            taken = {names.get(other) for other in seats if other != box}
            near = (
                name for old, name in names.items() if same_seat(old, box) and name not in taken
            )
            names.setdefault(box, next(near, f"P{len(set(names.values())) + 1}"))
        self.names, self.seats = names, tuple(sorted(seats))


class VideoPass:
    """Runs the extractors in one thread, while others read the records so far."""

    def __init__(self, steps: list[Step], seat_tracker: SeatTracker, spool: Spool) -> None:
        self.video: Video | None = None
        self.reached = 0  # ticks that have been measured
        self.latest_frame = LatestFrame()
        self._steps = steps
        self._seat_tracker = seat_tracker
        self._spool = spool
        self._done: list[tuple[Piece, list[SpooledRecord]]] = []
        self._piece = Piece((), 0, None)
        self._extractors: list[Extractor[Any]] = []
        self._tiles: TileExtractor | None = None
        self._tile_records: list[SpooledRecord] = []
        self._lock = Lock()

    def run(self, frames: Iterable[Frame]) -> None:
        """Feed the extractors until `frames` end."""
        with closing(self.latest_frame):
            if (first := next(rest := iter(frames), None)) is None:
                return
            self.video = first.video
            for tick in ticks_of(chain([first], rest), first.video, 0):
                self.latest_frame.offer(tick.frames[-1])
                with self._lock:
                    self._feed(tick, first.video)
            with self._lock:
                self._close_piece(self.reached)
                self._close_tiles()

    def recent(self, start: int) -> VideoRecords | None:
        """Collect the records from tick `start`, which begins a stretch, labelled by seat."""
        with self._lock:
            done = self._done[bisect_left(self._done, start, key=lambda entry: entry[0].first) :]
            open_piece = self._piece._replace(last=self.reached)
            open_records = list(map(_partial_record, self._extractors))
        parts: list[tuple[Piece, Sequence[Any]]] = [
            (piece, [load() for load in spooled]) for piece, spooled in done
        ]
        if open_records and open_piece.first >= start:
            parts.append((open_piece, open_records))
        pieces = [Piece(p.seats, p.first - start, (p.last or 0) - start) for p, _ in parts]
        if not (self.video and (people := places_by_seat(pieces, self._seat_tracker.names))):
            return None
        records = {
            step.extractor: [_rebased(by_step[index], step, start) for _, by_step in parts]
            for index, step in enumerate(self._steps)
        }
        return VideoRecords(
            _with_duration(self.video, pieces), pieces, records, people, self._seat_tracker.tiled
        )

    def whole(self) -> VideoRecords | None:
        """Collect all records once `run` is over, with people tracked from seat to seat."""
        if not (self.video and self._done):
            return None
        pieces, names = [piece for piece, _ in self._done], self._seat_tracker.names
        video = _with_duration(self.video, pieces)
        tile_records = [load() for load in self._tile_records]
        call = call_from_samples(concatenate_records(tile_records), video) if tile_records else None
        notes = list(call.notes) if call else []
        if call and call.people is not None:
            people = places_by_person(pieces, names, call.people, tiles=True)
        elif not self._seat_tracker.tiled and (room := self._seat_tracker.identify()):
            people = places_by_person(pieces, names, room.people, tiles=False)
            if room.unknown:
                notes.append(_unidentified_note(room.unknown, video))
        else:
            people = places_by_seat(pieces, names)
        records = {
            step.extractor: [
                by_step[index] if step.deferred else by_step[index]() for _, by_step in self._done
            ]
            for index, step in enumerate(self._steps)
        }
        return VideoRecords(
            video, pieces, records, people, bool(call) or self._seat_tracker.tiled, notes
        )

    def _feed(self, tick: Tick, video: Video) -> None:
        seats = self._seat_tracker.seats
        while tick.number >= (end := (self._piece.first // STRETCH + 1) * STRETCH):
            self._extractors = self._extractors or self._new_extractors(video)
            self._close_piece(end)
            self._close_tiles()
        if seats != self._piece.seats:
            self._close_piece(tick.number)
            self._piece = self._piece._replace(seats=seats)
        self._extractors = self._extractors or self._new_extractors(video)
        if self._seat_tracker.tiled or len(seats) == 1:  # one face may be a call's speaker view
            self._tiles = self._tiles or TileExtractor(video)
            self._tiles.feed(tick)
        for extractor in self._extractors:
            extractor.feed(tick)
        self.reached = tick.number + 1

    def _close_tiles(self) -> None:
        if self._tiles:
            self._tile_records.append(self._spool.keep(self._tiles.finish()))
            self._tiles = None

    def _new_extractors(self, video: Video) -> list[Extractor[Any]]:
        seats = list(map(main_box, self._piece.seats))
        tiles = {"tiles": self._seat_tracker.tiled}  # which share no camera
        return [
            extractor(video, seats, **{**options, **(tiles if "tiles" in options else {})})
            for extractor, options, _ in self._steps
        ]

    def _close_piece(self, last: int) -> None:
        if self._extractors:
            spooled = [self._spool.keep(extractor.finish()) for extractor in self._extractors]
            self._done.append((self._piece._replace(last=last), spooled))
            self._piece, self._extractors = self._piece._replace(first=last), []


def places_by_seat(
    pieces: Sequence[Piece], names: Mapping[Box, str]
) -> dict[str, list[TrackSegment]]:
    """List each box for as long as it was measured, under the name of its seat."""
    measured: dict[str, list[tuple[Box, Spans]]] = {}
    for seats, span in _layouts(pieces):
        for box in seats:
            if box in names:
                measured.setdefault(names[box], []).append((box, span))
    return {name: _merge_places(boxes) for name, boxes in measured.items()}


def places_by_person(
    pieces: Sequence[Piece],
    names: Mapping[Box, str],
    people: Sequence[list[TrackSegment]],
    *,
    tiles: bool,
) -> dict[str, list[TrackSegment]]:
    """Match each person's track segments, by IoU, to the boxes that were measured then.

    A segment that fits no box is left out. A person takes the label that their first box had on the
    page, unless someone had that before them.
    """
    fits = same_tile if tiles else same_seat
    assigned: list[list[tuple[Box, Spans]]] = [[] for _ in people]
    for seats, span in _layouts(pieces):
        matches = sorted(
            (-iou(segment.box, box), person, segment, box)
            for person, segments in enumerate(people)
            for segment in segments
            for box in seats
            if fits(segment.box, box)
        )
        free, placed = dict.fromkeys(seats, span), set()
        for _, person, segment, box in matches:
            if (person, segment) not in placed:
                placed.add((person, segment))
                occupied = intersect(free[box], union(segment[1:]))
                assigned[person].append((box, occupied))
                free[box] = without(free[box], occupied)
    named: dict[str, list[TrackSegment]] = {}
    unused = free_names(names.values())
    placed_people = filter(None, map(_merge_places, assigned))
    for segments in sorted(placed_people, key=lambda places: places[0].start):
        name = names[segments[0].box]
        named[next(unused) if name in named else name] = segments
    return named


def _pack(sampled: SampledFrame) -> _PackedDetections:
    heads = np.array([(*d.head.at, d.head.size, d.liveness, d.standing) for d in sampled.people])
    appearances = np.array([detection.appearance for detection in sampled.people])
    return _PackedDetections(sampled.time, heads, appearances)


def _unpack(packed: _PackedDetections) -> SampledFrame:
    rows = zip(packed.heads, packed.appearances, strict=True)
    detections = [
        Detection(Head(head[:2], head[2]), appearance, head[3], bool(head[4]))
        for head, appearance in rows
    ]
    return SampledFrame(float(packed.time), detections)


def _partial_record(extractor: Extractor[Any]) -> Any:
    """Read the record so far. An extractor that `finish` would disturb has `record` for that."""
    return getattr(extractor, "record", None) or extractor.finish()


def _rebased(record: Any, step: Step, start: int) -> Any:
    """Shift a record so that tick `start` is zero; for a deferred step, wrap it in a loader."""
    if isinstance(record, Trajectories):  # the others count ticks within their stretch
        return replace(record, last=record.last - start)
    return partial(replace, record) if step.deferred else record


def _with_duration(video: Video, pieces: Sequence[Piece]) -> Video:
    return replace(video, duration=(pieces[-1].last or 0) / VIDEO_RATE)


def _unidentified_note(segments: Sequence[TrackSegment], video: Video) -> Note:
    seconds = sum(min(segment.end, video.duration) - max(segment.start, 0) for segment in segments)
    text = f"Looks do not show who held a seat for {clock_time(seconds)} in all, which is left out."
    return Note(video.path.name, text, urgent=True)


def _layouts(pieces: Sequence[Piece]) -> Iterator[tuple[tuple[Box, ...], Spans]]:
    """Yield the boxes and the span (s) of each run of pieces with the same boxes."""
    for seats, run in groupby(pieces, key=lambda piece: piece.seats):
        consecutive = list(run)
        first, last = consecutive[0], consecutive[-1]
        end = inf if last is pieces[-1] else (last.last or 0) / VIDEO_RATE
        yield tuple(map(main_box, seats)), union([first.first / VIDEO_RATE or -inf, end])


def _merge_places(measured: Sequence[tuple[Box, Spans]]) -> list[TrackSegment]:
    places = [
        TrackSegment(box, round(start, 2), round(end, 2))
        for box in {box for box, _ in measured}
        for start, end in union_of(spans for b, spans in measured if b == box).tolist()
    ]
    return sorted(places, key=lambda place: (place.start, place.box))
