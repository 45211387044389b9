"""Place data on the meeting's clock: the meeting's span, each row's time, and resampling."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core import scratch
from teamsignals.core.errors import InputError
from teamsignals.core.intervals import Spans, contains, union, union_of, without
from teamsignals.core.limits import MAX_SECONDS
from teamsignals.core.samples import Series
from teamsignals.core.signal import FloatArray, ticks
from teamsignals.core.study import Meeting, Source
from teamsignals.formats.devices.timestamps import LONGEST_PAUSE

_ROUNDED_TIME = 1e-3  # s, to which many files write their times
_REACH = 0.75  # sampling periods from a tick to its nearest sample; over a half, for jitter
_INSTANT = 1e-3  # s given to a stretch of one sample, so that it is not empty

# The sharp filter is a Kaiser-windowed sinc, as in SciPy's resample_poly.
_SINC_LOBES = 10  # on each side
_KAISER_BETA = 5.0
_TABLE = 1024  # tabulated values of a kernel to a period
_WEIGHTS_AT_ONCE = 2**17  # so that a step's arrays stay in the processor's cache


class Part(NamedTuple):
    """One person's samples from one row, in the file's time, taken `rate` times a second."""

    source: Source
    person: str
    series: Series
    rate: float

    @property
    def holds(self) -> Spans:
        """The meeting time for which this part speaks."""
        time = self.series.time
        if not len(time):
            return union([])
        # Times that were rounded in the file must not lengthen it by a sample.
        on_grid = time[0] + round((time[-1] - time[0]) * self.rate) / self.rate
        last = on_grid if 0 < time[-1] - on_grid < _ROUNDED_TIME else time[-1]
        return row_spans(self.source, time[0] - 0.5 / self.rate, last + 1 / self.rate)


def recorded_span(
    *,
    media: Iterable[tuple[float, float]],
    talk: Iterable[tuple[float, float]],
    other: Iterable[tuple[float, float]],
) -> tuple[float, float]:
    """Find when a meeting was recorded: over its media, or else its talk, or else anything.

    So a badge that is worn for longer does not lengthen the meeting.

    Parameters
    ----------
    media, talk, other
        The start and end, on the meeting's clock, of each video or sound; of annotated turns,
        captions or codes; and of any data. Empty ones do not count.
    """
    for spans in (media, talk, other):
        if held := [(start, end) for start, end in spans if end > start]:
            return min(start for start, _ in held), max(end for _, end in held)
    return 0.0, 0.0


def meeting_span(meeting: Meeting, recorded: tuple[float, float]) -> tuple[float, float]:
    """Choose the time to analyze: the start and end in meetings.csv, or else those `recorded`."""
    start = max(recorded[0], 0.0) if meeting.start is None else meeting.start
    return start, recorded[1] if meeting.end is None else meeting.end


def media_spans(meeting: Meeting) -> list[tuple[float, float]]:
    """Read the start and end of each video and audio row from its file's header."""
    if not (rows := meeting.of_kind("video", "audio")):
        return []
    from teamsignals.formats.media.container import probe  # loads FFmpeg

    lengths = {path: probe(path).duration for path in {row.path for row in rows}}
    return [(r.clock.offset, min(r.clock.to_meeting(lengths[r.path]), r.end)) for r in rows]


def row_spans(source: Source, start: float, end: float) -> Spans:
    """Place a file's time from `start` to `end` on the meeting's clock, within the row's."""
    start, end = source.clock.to_meeting(start), source.clock.to_meeting(end)
    spans = union([max(start, source.start, 0.0), min(end, source.end)])
    if np.isfinite(spans).all() and (spans > MAX_SECONDS).any():
        raise InputError(
            source.problem(
                f"{source.path.name} runs to {spans.max() / 3600:.1f} hours on the meeting's "
                f"clock, over the limit of {MAX_SECONDS // 3600}. Check that its times and "
                "offset are in seconds, or give the meeting an end in meetings.csv."
            )
        )
    return spans


def used_spans(parts: Sequence[Part]) -> list[Spans]:
    """Find the time that each part is used for. Where a person's overlap, the first wins."""
    taken: dict[str, Spans] = {}
    used = []
    for part in parts:
        before, held = taken.get(part.person, union([])), part.holds
        used.append(without(held, before))
        taken[part.person] = union_of([before, held])
    return used


def recorded_together(recorded: Sequence[tuple[str, float, float]]) -> tuple[float, float]:
    """Estimate when a meeting was, from people's stretches of device time.

    `recorded` holds a person, start and end for each stretch, the most trusted first. The meeting
    runs from the first to the last session in which two people were recorded, so that one wrong
    clock cannot move or lengthen it. With no such session, the first person's count.
    """
    sessions = union([(a, b + _INSTANT) for _, a, b in recorded], bridge=LONGEST_PAUSE)
    within = np.searchsorted(sessions[:, 1], [start for _, start, _ in recorded])
    people: list[set[str]] = [set() for _ in sessions]
    for session, (person, _, _) in zip(within, recorded, strict=True):
        people[session].add(person)
    best = max(within, key=lambda session: len(people[session]))
    alike = [len(some) > 1 or some == people[best] for some in people]
    meant = sessions[alike & (np.abs(sessions[:, 0] - sessions[best, 0]) < MAX_SECONDS)]
    return float(meant.min()), float(meant.max())


def place_on_grid(
    parts: Sequence[Part], rate: float, out: FloatArray | None = None
) -> tuple[FloatArray, list[str]]:
    """Put each person's parts on the meeting's grid of `rate` ticks a second.

    Each tick takes the nearest sample. Nothing is interpolated, so a gap stays a gap. The values
    are written to `out`, if that is given, which is NaN and long enough.

    Returns
    -------
    values : array of shape (time, person, ...)
        NaN where there is no sample.
    people
        In the order of the values.
    """
    people = list(dict.fromkeys(part.person for part in parts))
    used = used_spans(parts)
    length = int(ticks(max(spans.max(initial=0.0) for spans in used), rate))
    like = parts[0].series.values
    values = (
        np.full((length, len(people), *like.shape[1:]), np.nan, like.dtype) if out is None else out
    )
    for part, spans in zip(parts, used, strict=True):
        time = part.series.time
        for first, last in ticks(spans, rate):
            wanted = part.source.clock.to_source(np.arange(first, last) / rate)
            nearest = np.searchsorted((time[:-1] + time[1:]) / 2, wanted)
            near = np.abs(time[nearest] - wanted) <= _REACH / part.rate
            column = values[first:last, people.index(part.person)]
            for rows in scratch.blocks(column):
                column[rows][near[rows]] = part.series.values[nearest[rows][near[rows]]]
    return values, people


def place_samples(parts: Sequence[Part]) -> dict[str, Series]:
    """Time each person's samples on the meeting's clock."""
    pieces: dict[str, list[Series]] = {}
    for part, spans in zip(parts, used_spans(parts), strict=True):
        time = part.source.clock.to_meeting(part.series.time)
        inside = contains(spans, time)
        pieces.setdefault(part.person, []).append(Series(time[inside], part.series.values[inside]))
    return {person: join_series(series) for person, series in pieces.items()}


def join_series(pieces: Sequence[Series]) -> Series:
    """Join series into one, in order of time."""
    time = np.concatenate([piece.time for piece in pieces])
    order = np.argsort(time, kind="stable")
    return Series(time[order], np.concatenate([piece.values for piece in pieces])[order])


def resample(
    series: Series,
    rate: float,
    wanted: NDArray[np.float64],
    wanted_rate: float,
    *,
    gap: float,
    sharp: bool,
) -> FloatArray:
    """Resample an unevenly timed series, without aliasing and without bridging a gap.

    Parameters
    ----------
    series, rate
        Values of shape (samples, channels), taken about `rate` times a second.
    wanted, wanted_rate
        The ascending times to sample at, in seconds, and how many they are a second.
    gap
        Samples that lie over so many seconds apart have a gap between them, which nothing crosses.
    sharp
        Whether to keep every frequency that `wanted_rate` can hold, with a filter that rings. The
        other is a Hann window, which keeps values within their range and a burst brief.

    Returns
    -------
    array of shape (wanted, channels)
        NaN in gaps and outside the series.
    """
    known = np.isfinite(series.values).all(axis=1)
    time, values = series if known.all() else (series.time[known], series.values[known])
    result = np.full((len(wanted), values.shape[1]), np.nan, np.float32)
    if len(time) < 2:
        return result
    steps = np.diff(time)
    broken = steps > gap
    steps[broken] = 1 / rate
    # Each sample counts for the time that it stands for, so uneven sampling tilts nothing.
    stands_for = ((np.r_[steps[0], steps] + np.r_[steps, steps[-1]]) / 2).astype(np.float32)
    firsts, lasts = np.flatnonzero(np.r_[True, broken]), np.flatnonzero(np.r_[broken, True])
    stretch = np.searchsorted(time[firsts] - 0.5 / rate, wanted, side="right") - 1
    inside = np.flatnonzero((stretch >= 0) & (wanted <= time[lasts][stretch] + 0.5 / rate))

    period = 1 / min(rate, wanted_rate)
    kernel = _kernel(sharp, 2 if rate > wanted_rate else 1)
    reach = (len(kernel) - 1) / _TABLE * period
    low = np.searchsorted(time, wanted[inside] - reach).clip(firsts[stretch[inside]])
    high = np.searchsorted(time, wanted[inside] + reach).clip(None, lasts[stretch[inside]] + 1)
    taps = np.arange((high - low).max(initial=1))
    size = max(_WEIGHTS_AT_ONCE // len(taps), 1)
    for at in range(0, len(inside), size):
        batch = slice(at, at + size)
        index = low[batch, None] + taps
        used = index < high[batch, None]
        index = np.minimum(index, len(time) - 1)
        distance = np.abs(time[index] - wanted[inside[batch], None]) * (_TABLE / period) + 0.5
        weights = kernel.take(distance.astype(np.intp), mode="clip") * stands_for[index] * used
        total = weights.sum(axis=1, keepdims=True)
        weights /= np.where(total > 0, total, np.float32("nan"))
        result[inside[batch]] = (weights[:, None] @ values.take(index, axis=0))[:, 0]
    return result


def _kernel(sharp: bool, hann_periods: int) -> NDArray[np.float32]:
    """Tabulate one side of the filter, from its centre to its end."""
    size = (_SINC_LOBES if sharp else hann_periods) * _TABLE
    if sharp:
        side = np.kaiser(2 * size + 1, _KAISER_BETA)[size:] * np.sinc(np.arange(size + 1) / _TABLE)
    else:
        side = np.hanning(2 * size + 1)[size:]
    return side.astype(np.float32)
