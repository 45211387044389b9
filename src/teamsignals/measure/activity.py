"""Intervals as a signal, so that events can be measured like any movement."""

from collections.abc import Sequence

import numpy as np

from teamsignals.core.intervals import Intervals, covered, elapsed, union
from teamsignals.core.signal import FloatArray, ticks

ACTIVITY_RATE = 10.0  # Hz: about as fine as people code behaviour


def activity(events: Intervals, people: Sequence[str], end: float) -> FloatArray:
    """The share of each tick that each person spends in an event, shape (person, time).

    An event lasts for at least a tick, so that one coded as an instant counts.
    """
    length = int(ticks(end, ACTIVITY_RATE))
    edges = np.arange(length + 1) / ACTIVITY_RATE
    values = np.zeros((len(people), length))
    owners, times = events.table["person"].to_numpy(), events.table[["start", "end"]].to_numpy()
    for own, person in zip(values, people, strict=True):
        starts, ends = times[owners == person].T
        spans = union(np.column_stack([starts, np.maximum(ends, starts + 1 / ACTIVITY_RATE)]))
        own[:] = (np.diff(elapsed(spans, edges)) * ACTIVITY_RATE).round(6)  # equal shares must tie
        own[~covered(events.observed[person], ACTIVITY_RATE, length)] = np.nan
    return values
