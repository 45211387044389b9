"""How far two coders agree, on slices of time, so that they need not cut utterances alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from teamsignals.core.intervals import UNKNOWN, Intervals, contains, union_of
from teamsignals.core.signal import FloatArray

UNCODED = ""


def paired_codes(first: Intervals, second: Intervals) -> list[tuple[str, str, float]]:
    """Each pair of codes, and the seconds for which the two coders gave it to one person.

    The slices are cut at every edge, and cover the time that both coded for and either marked.
    Where a coder names no one, codes are paired whoever spoke.
    """
    coders = (first, second)
    named = all(UNKNOWN not in coder.observed for coder in coders)
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    observed = [union_of(coder.observed.values()) for coder in coders]
    for person in sorted({*first.observed, *second.observed}) if named else [UNKNOWN]:
        tables = [c.table[c.table["person"] == person] if named else c.table for c in coders]
        spans = [table[["start", "end"]].to_numpy(float) for table in tables]
        seen = [
            c.observed.get(person, all_) if named else all_
            for c, all_ in zip(coders, observed, strict=True)
        ]
        edges = np.unique(np.vstack([*spans, *seen]))
        both = contains(seen[0], edges[:-1]) & contains(seen[1], edges[:-1])
        codes = [
            _codes(edges, own, table["label"]) for own, table in zip(spans, tables, strict=True)
        ]
        for a, b, start, end, kept in zip(*codes, edges[:-1], edges[1:], both, strict=True):
            if kept and (a or b):
                seconds[a, b] += end - start
    return [(a, b, float(time)) for (a, b), time in sorted(seconds.items())]


def kappa(pairs: Iterable[tuple[str, str, float]]) -> float:
    """Cohen's κ from rows of two codes and their weight; NaN if only one code was used."""
    first: dict[str, float] = defaultdict(float)
    second: dict[str, float] = defaultdict(float)
    agreed = total = 0.0
    for a, b, weight in pairs:
        first[a] += weight
        second[b] += weight
        agreed, total = agreed + weight * (a == b), total + weight
    if len({*first, *second}) < 2:
        return np.nan
    expected = sum(first[code] * second[code] for code in first) / total**2
    return (agreed / total - expected) / (1 - expected)


def _codes(edges: FloatArray, spans: FloatArray, labels: Iterable[str]) -> list[str]:
    """The code of each slice. Of utterances that overlap, the one begun last holds."""
    codes = [UNCODED] * max(len(edges) - 1, 0)
    for (first, last), label in sorted(
        zip(np.searchsorted(edges, spans).tolist(), labels, strict=True)
    ):
        codes[first:last] = [label] * (last - first)
    return codes


def krippendorff_alpha(units: Iterable[Sequence[float]]) -> float:
    """Krippendorff's α at the interval level, from the values that raters gave each unit.

    A unit with one value has no pair, and does not count. NaN with under two units, or no spread.
    """
    paired = [np.asarray(values, float) for values in units if len(values) > 1]
    if len(paired) < 2 or not np.ptp(every := np.concatenate(paired)):
        return np.nan
    within = sum(len(values) * values.var(ddof=1) for values in paired) / len(every)
    return float(1 - within / every.var(ddof=1))
