"""The pass over the picture as its frames come, with the seats that are known so far."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from threading import Lock
from typing import Any

from teamsignals.core.errors import Note
from teamsignals.core.signal import VIDEO_RATE
from teamsignals.core.text import clock_time
from teamsignals.extract.boxes import Place
from teamsignals.extract.ticks import STRETCH, Extractor, Tick, ticks_of
from teamsignals.extract.tile_looks import TileExtractor
from teamsignals.extract.trajectories import Trajectories
from teamsignals.formats.frames import Frame, Video
from teamsignals.pipeline.video_calls import call_of
from teamsignals.pipeline.video_pass import Piece, Step, joined
from teamsignals.realtime.glances import Glances
from teamsignals.realtime.seating import Seating
from teamsignals.realtime.spool import Kept, Spool
from teamsignals.realtime.stays import by_person, by_place


@dataclass(frozen=True)
class Filmed:
    """Raw records that start at time zero, as `bodies_of` takes them, and who is where in them."""

    video: Video
    pieces: list[Piece]
    records: dict[type, list[Any]]
    people: dict[str, list[Place]]
    call: bool
    notes: Sequence[Note] = ()


class Filming:
    """`run` in one thread, while any other asks what was filmed."""

    def __init__(self, steps: list[Step], seating: Seating, spool: Spool) -> None:
        self.video: Video | None = None
        self.reached = 0  # ticks
        self.glances = Glances()
        self._steps, self._seating, self._spool = steps, seating, spool
        self._done: list[tuple[Piece, list[Kept]]] = []
        self._piece = Piece((), 0, None)
        self._extractors: list[Extractor[Any]] = []
        self._tiles: TileExtractor | None = None
        self._tile_looks: list[Kept] = []
        self._lock = Lock()

    def run(self, frames: Iterable[Frame]) -> None:
        with closing(self.glances):
            if (first := next(rest := iter(frames), None)) is None:
                return
            self.video = first.video
            for tick in ticks_of(chain([first], rest), first.video, 0):
                self.glances.offer(tick.frames[-1])
                with self._lock:
                    self._feed(tick, first.video)
            with self._lock:
                self._close(self.reached)
                self._close_tiles()

    def recent(self, start: int) -> Filmed | None:
        """The records from tick `start`, which begins a stretch, with people named by place."""
        with self._lock:
            done = self._done[bisect_left(self._done, start, key=lambda own: own[0].first) :]
            held = self._piece._replace(last=self.reached), list(map(_so_far, self._extractors))
        parts: list[tuple[Piece, Sequence[Any]]] = [(p, [k() for k in kept]) for p, kept in done]
        parts += [held] if held[1] and held[0].first >= start else []
        pieces = [Piece(p.seats, p.first - start, (p.last or 0) - start) for p, _ in parts]
        if not (self.video and (people := by_place(pieces, self._seating.names))):
            return None
        records = {
            step.extractor: [_sent(own[index], step, start) for _, own in parts]
            for index, step in enumerate(self._steps)
        }
        return Filmed(_lasting(self.video, pieces), pieces, records, people, self._seating.tiled)

    def whole(self) -> Filmed | None:
        """All the records once `run` is over, with people followed from place to place."""
        if not (self.video and self._done):
            return None
        pieces, names = [piece for piece, _ in self._done], self._seating.names
        video = _lasting(self.video, pieces)
        looks = [kept() for kept in self._tile_looks]
        call = call_of(joined(looks), video) if looks else None
        notes = list(call.notes) if call else []
        if call and call.people is not None:
            people = by_person(pieces, names, call.people, tiles=True)
        elif not self._seating.tiled and (room := self._seating.followed()):
            people = by_person(pieces, names, room.people, tiles=False)
            notes += [_unknown_note(room.unknown, video)] if room.unknown else []
        else:
            people = by_place(pieces, names)
        records = {
            step.extractor: [own[index] if step.deferred else own[index]() for _, own in self._done]
            for index, step in enumerate(self._steps)
        }
        return Filmed(video, pieces, records, people, bool(call) or self._seating.tiled, notes)

    def _feed(self, tick: Tick, video: Video) -> None:
        seats = self._seating.seats
        while tick.number >= (end := (self._piece.first // STRETCH + 1) * STRETCH):
            self._extractors = self._extractors or self._fresh(video)
            self._close(end)
            self._close_tiles()
        if seats != self._piece.seats:
            self._close(tick.number)
            self._piece = self._piece._replace(seats=seats)
        self._extractors = self._extractors or self._fresh(video)
        if self._seating.tiled or len(seats) == 1:  # one face may be a call's speaker view
            self._tiles = self._tiles or TileExtractor(video)
            self._tiles.feed(tick)
        for extractor in self._extractors:
            extractor.feed(tick)
        self.reached = tick.number + 1

    def _close_tiles(self) -> None:
        if self._tiles:
            self._tile_looks.append(self._spool.keep(self._tiles.finish()))
            self._tiles = None

    def _fresh(self, video: Video) -> list[Extractor[Any]]:
        return [step.extractor(video, self._piece.seats, **step.options) for step in self._steps]

    def _close(self, last: int) -> None:
        if self._extractors:
            kept = [self._spool.keep(extractor.finish()) for extractor in self._extractors]
            self._done.append((self._piece._replace(last=last), kept))
            self._piece, self._extractors = self._piece._replace(first=last), []


def _so_far(extractor: Extractor[Any]) -> Any:
    """An extractor that `finish` would disturb has a `record` to read instead."""
    return getattr(extractor, "record", None) or extractor.finish()


def _sent(record: Any, step: Step, start: int) -> Any:
    """A record as `bodies_of` takes it, in another process and with tick `start` as zero."""
    if isinstance(record, Trajectories):  # the others count ticks within their stretch
        return replace(record, last=record.last - start)
    return partial(replace, record) if step.deferred else record


def _lasting(video: Video, pieces: Sequence[Piece]) -> Video:
    return replace(video, duration=(pieces[-1].last or 0) / VIDEO_RATE)


def _unknown_note(stays: Sequence[Place], video: Video) -> Note:
    seconds = sum(min(stay.end, video.duration) - max(stay.start, 0) for stay in stays)
    text = f"Looks do not show who held a seat for {clock_time(seconds)} in all, which is left out."
    return Note(video.path.name, text, urgent=True)
