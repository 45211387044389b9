"""What one decoder feeds to any number of extractors: the picture, 15 times a second."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.signal import VIDEO_RATE
from teamsignals.core.study import Box
from teamsignals.formats.frames import Frame, Video

STRETCH = 225  # ticks (15 s): every extractor starts afresh on this grid of source time

_REACH = 0.75  # frame periods from a tick, or ticks if those are longer, that its frame may lie
_TIE = 1e-3  # s: of two frames equally near, rounding in timestamps must not decide

Record_co = TypeVar("Record_co", covariant=True)


class Tick(NamedTuple):
    """Tick `number` from the file's start, and the `frames` that lead up to it.

    The last of them is the one nearest the tick. The first is the one `interval(video)` before
    that, or the nearest there is, so that differences between the two are comparable from tick to
    tick. A tick with no frame near it is not fed.
    """

    number: int
    frames: Sequence[Frame]

    @property
    def time(self) -> float:
        return self.number / VIDEO_RATE


class Extractor(Protocol[Record_co]):
    """Turns the ticks of one stretch into raw values for each seat.

    `RECORD` is a dataclass of arrays with a class variable VERSION, as the cache keeps them. The
    records of successive stretches are joined along their first axis.
    """

    RECORD: ClassVar[type]

    def __init__(self, video: Video, seats: Sequence[Box]) -> None: ...

    def feed(self, tick: Tick) -> None: ...

    def finish(self) -> Record_co: ...


def blank(*shape: int) -> NDArray[np.float32]:
    """A row for each tick of a stretch, all unknown."""
    return np.full((STRETCH, *shape), np.nan, np.float32)


def interval(video: Video) -> float:
    """The whole number of frames nearest to one tick, in seconds."""
    return max(1, round(video.rate / VIDEO_RATE)) / video.rate


def lead_in(video: Video) -> float:
    """Seconds before a tick from which frames are needed to feed it."""
    return 3 * max(interval(video), 1 / VIDEO_RATE)


def ticks_of(frames: Iterable[Frame], video: Video, first: int) -> Iterator[Tick]:
    """The ticks from number `first` on, for as long as there are frames."""
    reach, gap, needed = _REACH / min(video.rate, VIDEO_RATE), interval(video), lead_in(video)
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
