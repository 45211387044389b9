"""The results of measuring one signal, and the tidy tables that are made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from teamsignals.core.intervals import text_array
from teamsignals.core.results import PAIR_COLUMNS, PEOPLE_COLUMNS, TEAM_COLUMNS
from teamsignals.core.signal import FloatArray
from teamsignals.measure.moments import mean, summary

Table = Literal["people", "pairs", "teams"]
_COLUMNS = {"people": PEOPLE_COLUMNS, "pairs": PAIR_COLUMNS, "teams": TEAM_COLUMNS}


class MeasureResult(NamedTuple):
    """One measure's values, beside chance and with their coverage.

    The arrays have one shape: (scope, person), (scope, pair) or, for the team, (scope,).
    """

    value: FloatArray
    chance: FloatArray
    z: FloatArray
    p: FloatArray
    coverage: FloatArray


@dataclass
class SignalResults:
    """All results of one channel of a signal: by measure, and the team's also by statistic.

    Pairs of `people` come in the order of `numpy.triu_indices`. Results that are not `written`
    to the tables serve as features only. `coverage` is each person's in each scope.
    """

    signal: str
    modality: str
    people: Sequence[str]
    channel: str = ""
    written: bool = True
    coverage: dict[str, FloatArray] = field(default_factory=dict)
    person: dict[str, MeasureResult] = field(default_factory=dict)
    pair: dict[str, MeasureResult] = field(default_factory=dict)
    team: dict[tuple[str, str], MeasureResult] = field(default_factory=dict)

    def cover(self, coverage: FloatArray) -> None:
        """Record everyone's coverage, of shape (scope, person)."""
        self.coverage = dict(zip(self.people, coverage.T, strict=True))


def untested(value: FloatArray, coverage: FloatArray, min_coverage: float = 0.0) -> MeasureResult:
    """Make a result with no chance level, withheld where its coverage is under `min_coverage`."""
    chance, z, p = np.full((3, *value.shape), np.nan)
    return MeasureResult(
        np.where(coverage >= min_coverage - 1e-9, value, np.nan), chance, z, p, coverage
    )


def team_coverage(value: FloatArray, coverage: FloatArray) -> FloatArray:
    """Average the coverage of the pairs that have a value, or of all where none has."""
    counted = ~np.isnan(value) | np.isnan(value).all(-1, keepdims=True)
    return mean(np.sort(np.where(counted, coverage, np.nan)))


def team_statistics(measure: str, result: MeasureResult) -> dict[tuple[str, str], MeasureResult]:
    """Summarise a result of each pair or person as the team's mean, median, min, max and SD."""
    coverage = team_coverage(result.value, result.coverage)
    statistics = summary(result.value)
    return {
        (measure, statistic): untested(value, coverage) for statistic, value in statistics.items()
    }


def tidy_table(
    table: Table, signals: Sequence[SignalResults], scopes: FloatArray, meeting: str
) -> pd.DataFrame:
    """Make a meeting's rows of a result table: those of the whole meeting, then each segment's.

    `scopes` has shape (scope, 2): start and end in seconds. `q` is adjusted over all the rows.
    """
    labels: list[dict[str, str]] = []
    numbers = [np.empty((len(MeasureResult._fields), len(scopes), 0))]
    for signal in signals:
        if not signal.written:
            continue
        for names, result in _labelled(table, signal):
            labels += [{"signal": signal.signal, "channel": signal.channel, **n} for n in names]
            numbers.append(np.reshape(result, (len(result), len(scopes), len(names))))
    scope = np.arange(len(scopes)).repeat(len(labels))
    columns: dict[str, object] = dict(
        zip(
            MeasureResult._fields,
            (part.ravel() for part in np.concatenate(numbers, -1)),
            strict=True,
        )
    )
    columns |= {
        "meeting": text_array([meeting] * len(scope)),
        "scope": text_array(["meeting"] * len(labels) + ["segment"] * (len(scope) - len(labels))),
        "start": scopes[scope, 0],
        "end": scopes[scope, 1],
        "q": false_discovery_rates(np.asarray(columns["p"])),
    }
    for name in set(_COLUMNS[table]) - set(columns):
        columns[name] = text_array([row[name] for row in labels] * len(scopes))
    return pd.DataFrame({name: columns[name] for name in _COLUMNS[table]}, copy=False)


def false_discovery_rates(p: FloatArray) -> FloatArray:
    """Adjust p-values for the false discovery rate.

    Parameters
    ----------
    p : array of shape (test,)
        The p-values. A NaN does not count as a test.

    Returns
    -------
    array of shape (test,)
        The q of each test; NaN where p is.

    References
    ----------
    Benjamini and Hochberg (1995). Controlling the false discovery rate: A practical and powerful
    approach to multiple testing. Journal of the Royal Statistical Society B 57(1), 289–300.

    Examples
    --------
    >>> import numpy as np
    >>> from teamsignals import measure
    >>> measure.false_discovery_rates(np.array([0.01, 0.04, np.nan])).tolist()
    [0.02, 0.04, nan]
    """
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))][::-1]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return q


def _labelled(
    table: Table, signal: SignalResults
) -> Iterator[tuple[list[dict[str, str]], MeasureResult]]:
    """Yield each result that belongs in a table, after the labels of its columns."""
    if table == "people":
        for measure, result in signal.person.items():
            yield [{"measure": measure, "person": name} for name in signal.people], result
    elif table == "pairs":
        pairs = list(combinations(signal.people, 2))
        for measure, result in signal.pair.items():
            yield [{"measure": measure, "person_a": a, "person_b": b} for a, b in pairs], result
    else:
        for (measure, statistic), result in signal.team.items():
            yield [{"measure": measure, "statistic": statistic}], result
