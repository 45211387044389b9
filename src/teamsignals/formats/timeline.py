"""From a file's timestamps, which may start late, jump or stray, to seconds from its start."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, TypeVar

from teamsignals.core.limits import MOST_SECONDS

SLACK = 1.0  # s by which a timestamp may differ from where the last one led
_LONGEST_GAP = 3600.0  # s: a longer leap is a clock that was set, not time that passed
_MOST_REORDERED = 10.0  # s by which a frame is shown later than it is decoded
_MOST_STRAYS = 16  # frames in a row whose wrong timestamps can be told by those that follow

T = TypeVar("T")


class Stamp(NamedTuple):
    """A packet: its stream, its first byte, and its timestamps and length in seconds."""

    stream: int
    byte: int
    decoded: float
    shown: float
    length: float


class Shift(NamedTuple):
    """From this byte on, a stream's timestamps need these seconds added."""

    byte: int
    seconds: float


@dataclass(frozen=True)
class Timeline:
    """A file's time is a timestamp plus its shift, less `zero`.

    Only a file whose timestamps break has `shifts` (by stream) and `landmarks`, which are
    (time, packet) about once a second. `jumps` are the times at which it was joined up.
    """

    zero: float = 0.0
    duration: float = 0.0
    shifts: Mapping[int, Sequence[Shift]] = field(default_factory=dict)
    jumps: Sequence[float] = ()
    landmarks: Sequence[tuple[float, Stamp]] = ()

    def shift(self, stream: int, byte: int) -> float:
        shifts = self.shifts[stream]
        return shifts[max(bisect_right(shifts, (byte, inf)) - 1, 0)].seconds


def runs_on(step: float) -> bool:
    """Whether a `step` in seconds from one timestamp to a later one can be time that passed."""
    return -SLACK <= step <= _LONGEST_GAP


def survey(stamps: Iterable[Stamp], zero: float) -> Timeline:
    """The timeline of all a file's packets. It stops once that is longer than the limit.

    Timestamps that go back, or leap absurdly, are joined up, by the same amount in every stream.
    """
    shifts: dict[int, list[Shift]] = {}
    known, jumps, landmarks = [0.0], dict[float, float](), list[Stamp]()
    due: dict[int, float] = {}
    ends: dict[int, float] = {}
    gaps: dict[int, tuple[int, float]] = {}  # each stream's last one: its byte and seconds
    for stamp in stamps:
        stream, byte, decoded, shown, length = stamp
        own = shifts.setdefault(stream, [Shift(0, known[-1])])
        shift = own[-1].seconds
        step = decoded + shift - due.get(stream, decoded + shift)
        if abs(step) > SLACK:
            exact, (gap_byte, gap) = shift - step, gaps.pop(stream, (0, inf))
            nearest = min(known, key=lambda seconds: abs(seconds - exact))
            if abs(step + gap) <= SLACK:  # the gap was no gap, but timestamps that strayed
                own += [Shift(gap_byte, shift - gap), Shift(byte, shift)]
            elif abs(nearest - exact) <= SLACK:  # another stream jumped so, or this one is back
                if known.index(nearest) < known.index(shift):
                    jumps.pop(shift, None)
                own.append(Shift(byte, shift := nearest))
            elif runs_on(step):
                gaps[stream] = byte, step
            else:
                known.append(shift := exact)
                jumps[shift] = ends[stream] - zero
                own.append(Shift(byte, shift))
            ends[stream] = -inf
        due[stream] = decoded + shift + length
        late = shown - decoded if shown - decoded <= _MOST_REORDERED else 0.0
        ends[stream] = max(ends.get(stream, -inf), due[stream] + late)
        if not landmarks or abs(decoded - landmarks[-1].decoded) >= SLACK:
            landmarks.append(stamp)
        if ends[stream] - zero > MOST_SECONDS + _LONGEST_GAP:
            break
    duration = max(ends.values(), default=zero) - zero
    if all(len(own) == 1 for own in shifts.values()):
        return Timeline(zero, duration)
    mended = Timeline(zero, duration, shifts)
    times = [mark.decoded + mended.shift(mark.stream, mark.byte) - zero for mark in landmarks]
    marks = sorted(zip(times, landmarks, strict=True))
    return Timeline(zero, duration, shifts, list(jumps.values()), marks)


def without_strays(
    frames: Iterable[tuple[float | None, T]], duration: float
) -> Iterator[tuple[float | None, T]]:
    """(time, frame) in order, with no time where it leaps past later frames or past the end."""
    held: deque[tuple[float | None, T]] = deque()  # from a leap on, until it proves to be a gap
    last: float | None = None

    def released(keep: int) -> Iterator[tuple[float | None, T]]:
        nonlocal last
        while held:
            time = held[0][0]
            if time is not None:
                if len(held) <= keep and last is not None and time > last + SLACK:
                    return
                last = time
            yield held.popleft()

    for time, frame in frames:
        if time is not None and last is not None:
            if time > max(last, duration) + SLACK:
                time = None
            elif held and time >= last:
                held = deque((t if t is None or t <= time + SLACK else None, f) for t, f in held)
            elif time < last - SLACK:
                time = None
        held.append((time, frame))
        yield from released(_MOST_STRAYS)
    yield from released(0)
