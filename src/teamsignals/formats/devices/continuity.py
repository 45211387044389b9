"""A device's timestamps as they really come: with gaps, jumps, repeats and strays."""

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.errors import InputError
from teamsignals.core.intervals import Spans, contains, union
from teamsignals.core.limits import MOST_SECONDS
from teamsignals.core.samples import Series
from teamsignals.core.signal import ACCELERATION_RATE
from teamsignals.core.study import Source

_PACKET = 32  # samples; a radio may deliver about this many at once, stamped on arrival
_RATE_TOLERANCE = 0.1  # share by which a file's times may differ from a rate that is given
_UNSORTED = 0.1  # with this share of steps going back, rows were sorted by something else
_SLOWEST_BADGE = 1.0  # Hz
_STRAY = 600.0  # s; a lone sample this far from all others has a damaged timestamp


def longest_step(rate: float) -> float:
    """Samples further apart than this, in seconds, have a gap between them.

    One lost sample is a gap, unless its neighbours are within one tick of acceleration.
    """
    return max(1.9 / rate, 1 / ACCELERATION_RATE)


def sampling_rate(source: Source, time: NDArray[np.float64], *, dated: bool) -> float:
    """Samples a second, from one person's times, checked against the row."""
    time = np.sort(time)
    moments, name = np.unique(time), source.path.name
    if len(moments) < 2 or (len(moments) < len(time) / 2 + 1 and source.rate is None):
        raise InputError(
            source.problem(
                f"most times in {name} occur more than once. If it holds several people, add a "
                "column called person; if several meetings, choose one with select; and if its "
                "clock is coarser than its samples, give their rate."
            )
        )
    if source.rate and len(moments) < len(time) / 2 + 1:
        rate = float(np.median(np.diff(np.searchsorted(time, moments)) / np.diff(moments)))
    else:
        lag = int(np.clip(len(moments) // 8, 1, _PACKET))
        periods = (moments[lag:] - moments[:-lag]) / lag
        usual, steps = np.median(periods), np.diff(moments)
        # Rounded times make any one step a poor guide, so take the mean of those without a gap.
        regular = np.abs(steps / np.median(steps) - 1) < 0.5
        even = regular.mean() > 0.5 and np.median(steps) > usual / 2
        rate = 1 / float(steps[regular].mean() if even else usual)
    if source.rate and abs(rate / source.rate - 1) > _RATE_TOLERANCE:
        fault = f"not the {source.rate:g} of the column rate"
    elif rate < _SLOWEST_BADGE and (
        source.kind == "acceleration" or (not dated and len(moments) / rate > MOST_SECONDS)
    ):
        fault = "which is too few"
    else:
        return float(f"{rate:.4g}")
    raise InputError(
        source.problem(
            f"the times in {name} give {rate:.3g} samples a second, {fault}. If they are in "
            "milliseconds, call their column time (ms)."
        )
    )


def in_order(series: Series, rate: float) -> tuple[Series, Spans]:
    """`series` with ascending times, and the time that it covers twice, which is left out.

    Time is covered twice when a clock is set back, and nothing tells which samples are right.
    """
    time, values = series
    steps = np.diff(time)
    if (steps > 0).all():
        return series, union([])
    if (steps == 0).mean() >= 0.5 and len(time) / max(np.ptp(time), 1e-9) < 1.5 * rate:
        time = _spread(time, rate)
    else:
        _, first = np.unique(np.column_stack([time, np.nan_to_num(values)]), True, axis=0)
        time, values = time[np.sort(first)], values[np.sort(first)]
    steps, gap = np.diff(time), longest_step(rate)
    twice = union([])
    if len(steps) and (steps < -gap).mean() < _UNSORTED:
        breaks = np.flatnonzero(np.abs(steps) > gap) + 1
        firsts = np.r_[0, breaks]
        starts, ends = np.minimum.reduceat(time, firsts), np.maximum.reduceat(time, firsts)
        order = np.argsort(starts, kind="stable")
        reached = np.maximum.accumulate(ends[order])[:-1]
        starts, ends = starts[order][1:], np.minimum(ends[order][1:], reached)
        twice = union(np.column_stack([starts, np.nextafter(ends, np.inf)])[ends > starts])
    time, first = np.unique(time, return_index=True)
    kept = ~contains(twice, time)
    return Series(time[kept], values[first[kept]]), twice


def without_strays(series: Series, rate: float) -> Series:
    """`series`, whose times ascend, less the samples that lie far from all others."""
    steps = np.diff(series.time, prepend=-np.inf, append=np.inf)
    apart = steps > max(_STRAY, 10 / rate)
    kept = ~(apart[:-1] & apart[1:])
    return (
        series if kept.all() or len(kept) == 1 else Series(series.time[kept], series.values[kept])
    )


def gaps(time: NDArray[np.float64], rate: float) -> Spans:
    """The stretches between ascending times in which samples are missing."""
    before = np.flatnonzero(np.diff(time) > longest_step(rate))
    return np.column_stack([time[before] + 1 / rate, time[before + 1]])


def _spread(time: NDArray[np.float64], rate: float) -> NDArray[np.float64]:
    """Samples that share one coarse timestamp, set `rate` to the second from it."""
    firsts = np.flatnonzero(np.diff(time, prepend=np.nan) != 0)
    counts = np.diff(firsts, append=len(time))
    tick = np.median(np.abs(np.diff(time[firsts]))) if len(firsts) > 1 else len(time) / rate
    periods = np.minimum(1 / rate, tick / counts)
    within = (np.arange(len(time)) - np.repeat(firsts, counts)) * np.repeat(periods, counts)
    within[: counts[0]] += tick - counts[0] * periods[0]  # recording began within the first tick
    return np.asarray(time + within)
