"""Intervals: who did something from when to when, and when each person was observed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from pandas.api.extensions import ExtensionArray

from teamsignals.core.signal import BoolArray, FloatArray, IntArray, ticks

# Shape (n, 2): start and end in seconds, ascending and not overlapping.
Spans: TypeAlias = NDArray[np.float64]

UNKNOWN = ""  # the person of an interval that cannot be attributed
# The label of such speech where it may be a member's, and is not known to be a guest's.
UNATTRIBUTED = "unattributed"

_TEXT: Any = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas's "str"


def union(spans: ArrayLike, *, bridge: float = 0.0) -> Spans:
    """Sort pairs of times into `Spans`, joining those that touch or are under `bridge` apart."""
    pairs = np.asarray(spans, float).reshape(-1, 2)
    pairs = pairs[pairs[:, 1] > pairs[:, 0]]
    if len(pairs) < 2:
        return pairs
    pairs = pairs[pairs[:, 0].argsort(kind="stable")]
    ends = np.maximum.accumulate(pairs[:, 1])
    gaps = (pairs[1:, 0] - ends[:-1]).round(9)
    opens = np.ones(len(pairs) + 1, bool)  # each pair opens a span or not, and so does the end
    opens[1:-1] = (gaps > 0) & (gaps >= bridge)
    merged = pairs[opens[:-1]]
    merged[:, 1] = ends[opens[1:]]
    return merged


def union_of(many: Iterable[Spans], *, bridge: float = 0.0) -> Spans:
    """Return the time in any of `many`, which may be empty."""
    return union(np.concatenate([np.empty(0), *map(np.ravel, many)]), bridge=bridge)


def others(speech: Mapping[str, Spans], person: str) -> Spans:
    """Return the time in the spans of anyone but `person`."""
    return union_of(spans for speaker, spans in speech.items() if speaker != person)


def complement(spans: Spans) -> Spans:
    """Return all time outside `spans`."""
    return union(np.concatenate([[-np.inf], spans.ravel(), [np.inf]]))


def intersect(a: Spans, b: Spans) -> Spans:
    """Return the time in both."""
    of_a, of_b = ranges(b[:, 1].searchsorted(a[:, 0], "right"), b[:, 0].searchsorted(a[:, 1]))
    both = a[of_a].clip(b[of_b, :1], b[of_b, 1:])
    return union(both[(both[:, 1] - both[:, 0]).round(9) > 0])


def without(a: Spans, b: Spans) -> Spans:
    """Return the time in `a` and not in `b`."""
    return complement(union_of([complement(a), b]))


def ranges(first: IntArray, last: IntArray) -> tuple[IntArray, IntArray]:
    """List the integers from each `first` up to its `last`, after the index of their range."""
    counts = np.maximum(last - first, 0)
    which = np.arange(len(counts)).repeat(counts)
    return which, np.arange(len(which)) + (first + counts - counts.cumsum())[which]


def duration(spans: Spans) -> float:
    return float(np.sum(spans[:, 1] - spans[:, 0]))


def overlaps(a: Spans, b: Spans) -> FloatArray:
    """Return the seconds that each span of `a` shares with each of `b`, shape (a, b)."""
    ends = np.minimum(a[:, 1:], b[:, 1])
    return np.asarray(np.maximum(ends - np.maximum(a[:, :1], b[:, 0]), 0.0))


def elapsed(spans: Spans, time: FloatArray) -> FloatArray:
    """Return the seconds of `spans` that lie before each time."""
    if not len(spans):
        return np.zeros(time.shape)
    totals = np.append(0, (spans[:, 1] - spans[:, 0]).cumsum()).repeat(2)[1:-1]
    return np.asarray(np.interp(time, spans.ravel(), totals))


def contains(spans: Spans, time: NDArray[np.float64]) -> BoolArray:
    """Test whether each time lies in a span, which includes its start and not its end."""
    return np.asarray(np.searchsorted(spans.ravel(), time, side="right") % 2 == 1)


def covered(spans: Spans, rate: float, length: int) -> BoolArray:
    """Mark which of `length` ticks from time zero, at `rate` Hz, lie in a span."""
    edges = ticks(np.clip(spans, 0, length / rate), rate).ravel()
    return np.asarray(np.cumsum(np.bincount(edges, minlength=length + 1))[:length] % 2 == 1)


def text_array(texts: Sequence[str] | NDArray[np.object_]) -> ExtensionArray:
    """Make a column of text, in a fraction of the time of `pandas.array`."""
    column: ExtensionArray = _TEXT.__from_arrow__(pa.array(texts, pa.large_string()))
    return column


def interval_table(rows: Iterable[tuple[str, float, float, str]] = ()) -> pd.DataFrame:
    """Build the table of `Intervals` from rows of person, start, end and label."""
    person, start, end, label = list(zip(*rows, strict=True)) or [()] * 4
    times = {"start": np.array(start, float), "end": np.array(end, float)}
    return pd.DataFrame(
        {"person": text_array(person), **times, "label": text_array(label)}, copy=False
    )


@dataclass(frozen=True)
class Intervals:
    """A `table` of person, start, end and label, and the spans `observed` for each person.

    Inside a person's observed spans, no interval means that none occurred. Outside them, nothing
    is known. Every person of the table is a key of `observed`. The table is never changed.
    """

    table: pd.DataFrame
    observed: Mapping[str, Spans]

    @classmethod
    def from_spans(cls, spans: Mapping[str, Spans], observed: Mapping[str, Spans]) -> "Intervals":
        rows = ((person, a, b, "") for person, pairs in spans.items() for a, b in pairs.tolist())
        return cls(interval_table(rows), observed)

    @cached_property
    def times(self) -> FloatArray:
        """Each row's start and end, shape (row, 2)."""
        return np.column_stack([self.table[name].to_numpy(float) for name in ("start", "end")])

    @cached_property
    def people(self) -> NDArray[np.object_]:
        """Each row's person."""
        return self.table["person"].to_numpy()

    def spans(self, person: str, *, bridge: float = 0.0) -> Spans:
        """Merge the intervals of `person`, closing gaps under `bridge` seconds."""
        return union(self.times[self.people == person], bridge=bridge)

    @property
    def unattributed(self) -> Spans:
        """The speech that may be a member's. A results table of turns has no labels to say."""
        if "label" not in self.table:
            return union([])
        return union(self.times[self.table["label"].to_numpy() == UNATTRIBUTED])


def joined(a: Intervals | None, b: Intervals | None) -> Intervals | None:
    """Combine the intervals of both, either of which may be absent."""
    if not (a and b):
        return a or b
    table = pd.concat([a.table, b.table]).sort_values("start", kind="stable", ignore_index=True)
    both = {p: union_of([a.observed[p], b.observed[p]]) for p in a.observed if p in b.observed}
    return Intervals(table, {**a.observed, **b.observed, **both})
