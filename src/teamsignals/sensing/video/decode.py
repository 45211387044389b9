"""The one pass over a video: decode it once, and feed every extractor 15 times a second.

A *tick* is one of those moments. Extractors keep state for one *stretch* of 15 s, so the result
does not depend on how the work is split. A *piece* is a few stretches: pieces are decoded side by
side and cached one by one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import partial
from itertools import count, pairwise
from math import ceil
from threading import Event
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from teamsignals.core.cache import Cache
from teamsignals.core.limits import MAX_SECONDS
from teamsignals.core.signal import VIDEO_RATE, ticks
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Video, read_frames
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.boxes import Route, Seat, boxes_at, main_box

STRETCH = 225  # ticks (15 s): every extractor starts afresh on this grid of source time

# From a tick to its frame, in frame periods or in ticks if those are longer; by convention.
_MAX_FRAME_DISTANCE = 0.75
_TIE = 1e-3  # s: of two frames equally near, rounding in timestamps must not decide
_PIECE_STRETCHES = 8  # at most: two minutes are all that a killed run loses on each core
_FRAMES_AHEAD = 12  # decoded before they are wanted; by convention

Record_co = TypeVar("Record_co", covariant=True)


class Tick(NamedTuple):
    """Tick `number` from the file's start, and the `frames` that lead up to it.

    The last of them is the one nearest the tick. The first is the one about a tick before that, in
    whole frames, so that differences between the two are comparable from tick to tick.
    A tick with no frame near it is not fed.

    `boxes` are where the extractor's seats are now, if any of them follows a person who moves. One
    with no area is out of view. `walking` marks the seats whose box is on the move.
    """

    number: int
    frames: Sequence[Frame]
    boxes: Sequence[Box] = ()
    walking: Sequence[bool] = ()

    @property
    def time(self) -> float:
        return self.number / VIDEO_RATE


class Extractor(Protocol[Record_co]):
    """Turns the ticks of one stretch into raw values for each seat.

    `RECORD` is a dataclass of arrays, as the cache keeps them. The records of successive stretches
    are joined along their first axis.
    """

    RECORD: ClassVar[type]

    def __init__(self, video: Video, seats: Sequence[Box]) -> None: ...

    def feed(self, tick: Tick) -> None: ...

    def finish(self) -> Record_co: ...


class Step(NamedTuple):
    """An extractor, and the keyword options that it is made with.

    Large records are `deferred`: left in the cache, with a function that loads each in its place.
    """

    extractor: type[Extractor[Any]]
    options: Mapping[str, object] = {}
    deferred: bool = False


class Piece(NamedTuple):
    """The ticks from `first` up to `last`, or to the picture's end, and the seats measured in them.

    A record with a row for each tick covers whole stretches, of which `rows` are this piece's.
    """

    seats: tuple[Seat, ...]
    first: int
    last: int | None

    @property
    def rows(self) -> slice:
        lead = self.first % STRETCH
        return slice(lead, self.last and lead + self.last - self.first)


def plan(video: Video, seats: Sequence[Seat], restarts: Sequence[float] = ()) -> list[Piece]:
    """Cut a video into pieces in which to measure `seats`, also at `restarts` (s)."""
    end = int(ticks(video.duration, VIDEO_RATE))
    cuts = (tick for tick in ticks(np.array(restarts), VIDEO_RATE).tolist() if tick < end)
    # The last runs to the end of the picture, which a header may put too early.
    edges = [*sorted({*_starts(video), *cuts}), None]
    return [Piece(tuple(seats), first or 0, last) for first, last in pairwise(edges)]


def extract(
    video: Video, pieces: Sequence[Piece], steps: Sequence[Step], job: Job
) -> list[list[Any]]:
    """Run the pass on `job.threads` cores, and return each step's records, one for each piece."""
    stop = Event()

    def advance(seconds: float) -> None:
        if stop.is_set():
            raise InterruptedError
        job.advance("video", seconds)

    work = partial(extract_piece, video, steps=steps, cache=job.cache)
    with ThreadPoolExecutor(job.threads) as pool:
        try:
            here = partial(work, advance=advance, spare_core=2 * len(pieces) <= job.threads)
            done = list(pool.map(here, job.ahead(work, pieces)))
        except BaseException:
            stop.set()  # after Ctrl-C or an error, the other pieces give up
            raise
    return [list(records) for records in zip(*done, strict=True)]


def extract_piece(
    video: Video,
    piece: Piece,
    steps: Sequence[Step],
    cache: Cache,
    advance: Callable[[float], None] = lambda seconds: None,
    spare_core: bool = False,
) -> list[Any]:
    """Return each step's record of one piece, and leave it in the cache. It can run anywhere.

    A step that is not in the cache is computed together with all that follow it, so the ones
    that are seldom asked for go last. `advance` is told of the seconds done. A `spare_core`
    does the decoding.
    """
    cv2.setNumThreads(1)  # on pictures this small, OpenCV's own threads only spin
    fresh: dict[int, Any] = {}
    reached = piece.first / VIDEO_RATE

    def reach(tick: float) -> None:
        nonlocal reached
        time = max(reached, min(min(tick, piece.last or tick) / VIDEO_RATE, video.duration))
        advance(time - reached)
        reached = time

    def compute(index: int) -> Any:
        if index not in fresh:
            stretches = []
            for records in _stretches(video, piece, steps[index:], spare_core):
                stretches.append(records)
                reach((piece.first // STRETCH + len(stretches)) * STRETCH)
            fresh.update(enumerate(map(concatenate_records, zip(*stretches, strict=True)), index))
        return fresh.pop(index)

    records = []
    for index, step in enumerate(steps):
        key, make = (piece, step.options), partial(compute, index)
        load = partial(cache.step, step.extractor.RECORD, video.path, key, make)
        record = load()
        records.append(load if step.deferred else record)
    fresh.clear()
    reach(np.inf)
    return records


def ticks_of(frames: Iterable[Frame], video: Video, first: int) -> Iterator[Tick]:
    """Yield the ticks from number `first` on, for as long as there are frames."""
    reach, gap, needed = (
        _MAX_FRAME_DISTANCE / min(video.rate, VIDEO_RATE),
        _frame_gap(video),
        _lead_in(video),
    )
    recent: deque[Frame] = deque()
    number = first

    def until(time: float) -> Iterator[Tick]:
        nonlocal number
        while (now := number / VIDEO_RATE) <= time:
            times = np.array([frame.time for frame in recent])
            last = int(np.abs(times - now + _TIE).argmin())
            if abs(times[last] - now) <= reach:
                away = np.abs(times[:last] - (times[last] - gap))
                start = int(away.argmin()) if last and away.min() <= gap else last
                yield Tick(number, list(recent)[start : last + 1])
            number += 1

    for frame in frames:
        recent.append(frame)
        yield from until(frame.time)
        while recent[0].time < frame.time - needed:
            recent.popleft()
    if recent:
        yield from until(recent[-1].time + 0.5 / video.rate)


def decoded_ahead(frames: Iterator[Frame], running: ExitStack) -> Iterator[Frame]:
    """Decode `frames` on another core from now on, for as long as `running` lasts."""
    pool = running.enter_context(ThreadPoolExecutor(1))
    coming = deque(pool.submit(next, frames, None) for _ in range(_FRAMES_AHEAD))

    def arrived() -> Frame | None:
        coming.append(pool.submit(next, frames, None))
        return coming.popleft().result()

    return iter(arrived, None)


def nan_stretch(*shape: int) -> NDArray[np.float32]:
    """Make an array of NaN with a row for each tick of a stretch."""
    return np.full((STRETCH, *shape), np.nan, np.float32)


def concatenate_records(records: Sequence[Any]) -> Any:
    """Concatenate successive records of one extractor."""
    names = [field.name for field in fields(records[0])]
    return type(records[0])(*(np.concatenate([getattr(r, n) for r in records]) for n in names))


def by_tick(pieces: Sequence[Piece], records: Sequence[Any], seats: Sequence[Seat]) -> Any:
    """Concatenate records that have a row for each tick, from the first piece's first tick.

    The fields that the record lists in `BY_SEAT` get a column for each of `seats`, NaN while it
    is not measured.
    """

    def column(piece: Piece, record: Any, name: str) -> Any:
        values = getattr(record, name)[piece.rows]
        if name not in record.BY_SEAT or list(piece.seats) == list(seats):
            return values
        wide = np.full((len(values), len(seats), *values.shape[2:]), np.nan, values.dtype)
        wide[:, [seats.index(seat) for seat in piece.seats]] = values
        return wide

    parts, names = list(zip(pieces, records, strict=True)), [f.name for f in fields(records[0])]
    return type(records[0])(*(np.concatenate([column(*part, n) for part in parts]) for n in names))


def _starts(video: Video) -> list[int]:
    """Return the first ticks of an even number of equal pieces, whatever the number of cores."""
    stretches = ceil(video.duration * VIDEO_RATE / STRETCH)
    pieces = min(stretches, 2 * ceil(stretches / _PIECE_STRETCHES / 2))
    return [stretches * piece // pieces * STRETCH for piece in range(pieces)]


def _stretches(
    video: Video, piece: Piece, steps: Sequence[Step], spare_core: bool
) -> Iterator[list[Any]]:
    """Yield every step's record for each stretch that the piece has a part of."""
    seats, first, last = piece
    start, boxes = first / VIDEO_RATE - _lead_in(video), tuple(map(main_box, seats))
    with ExitStack() as running:
        frames = running.enter_context(closing(read_frames(video, start, due=lambda: start)))
        feed = ticks_of(decoded_ahead(frames, running) if spare_core else frames, video, first)
        tick = next(feed, None)
        for end in count((first // STRETCH + 1) * STRETCH, STRETCH):
            extractors = [step.extractor(video, boxes, **step.options) for step in steps]
            place = _placer(seats, end - STRETCH)
            while tick and tick.number < min(end, last or end):
                placed = place(tick)
                for extractor in extractors:
                    extractor.feed(placed)
                tick = next(feed, None)
            yield [extractor.finish() for extractor in extractors]
            finished = end >= last if last else not tick
            if finished or end > MAX_SECONDS * VIDEO_RATE:
                return


def _placer(seats: Sequence[Seat], first: int) -> Callable[[Tick], Tick]:
    """Make a function that adds to each tick of the stretch from `first` where the seats are."""
    if not any(isinstance(seat, Route) for seat in seats):
        return lambda tick: tick
    times = (first + np.arange(STRETCH)) / VIDEO_RATE
    boxes = np.stack([boxes_at(seat, times) for seat in seats], axis=1).tolist()
    still = np.zeros(STRETCH, bool)
    walking = np.transpose([s.walking(times) if isinstance(s, Route) else still for s in seats])
    return lambda tick: tick._replace(
        boxes=tuple(Box(*box) for box in boxes[tick.number - first]),
        walking=walking[tick.number - first].tolist(),
    )


def _frame_gap(video: Video) -> float:
    """Return the whole number of frames nearest to one tick, in seconds."""
    return max(1, round(video.rate / VIDEO_RATE)) / video.rate


def _lead_in(video: Video) -> float:
    """Return the seconds before a tick from which frames are needed to feed it."""
    return 3 * max(_frame_gap(video), 1 / VIDEO_RATE)
