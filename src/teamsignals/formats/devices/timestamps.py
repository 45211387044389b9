"""When a table's rows were taken: seconds, Unix time, ISO 8601, or a row number and a rate."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from teamsignals.core.errors import InputError
from teamsignals.core.study import Source
from teamsignals.formats.cells import matches
from teamsignals.formats.grid import column_key
from teamsignals.formats.table import Table

# A column's name, best first, and then perhaps a unit.
_NAMES = (r"time", r"time ?stamp|date ?time|unix(?: time)?|utc", r"t|sec(?:ond)?s(?: elapsed)?")
_UNIT = r"(?: ?[ (\[](s|secs?|seconds|ms|milliseconds|min|minutes|utc|unix)[)\]]?)?"
_SECONDS = {"ms": 1e-3, "milliseconds": 1e-3, "min": 60.0, "minutes": 60.0}
UNIX = (9.4e8, 4.2e9)  # s: from 2000 to 2100
_DATE = r"^\d+[-/.]\d+[-/.]\d+|\d{4},? \d+:\d\d"
_GLANCE = 10  # rows that show whether a column holds dates
_NEIGHBOUR = 86_400.0  # s; a first timestamp further than this from the next ones is damaged


def time_column(table: Table) -> int | None:
    """The position of the column that holds the times, if any does."""
    keys = [column_key(name) for name in table.header]
    for name in _NAMES:
        for key in keys:
            if re.fullmatch(f"(?:{name}){_UNIT}", key):
                return table.find(key)
    return None


def counted_times(source: Source, table: Table) -> NDArray[np.float64]:
    """The times of rows taken at the source's rate. An empty row is a sample that is missing."""
    if source.rate is None:
        raise InputError(
            source.problem(
                f"{table.name} has no column called time; name that column so, or give its "
                "samples a second in the column rate."
            )
        )
    if len(table) > 2 and (np.diff(table.rows) % 2 == 0).all():  # double-spaced
        return np.asarray((table.rows - table.rows[0]) / 2 / source.rate)
    first = len(table.preamble) + 2 if any(table.header) else table.rows[0]
    return (table.rows - first) / source.rate


def column_times(table: Table, column: int) -> tuple[NDArray[np.float64], datetime | None]:
    """Seconds from the file's start, and that start if the times are dates."""
    if matches(table.cells(column)[:_GLANCE], _DATE).any():
        return _dates(table, column)
    time = table.times(column, required=True)
    usual = float(np.median(time))
    for per_second in (1, 1e3, 1e6, 1e9):
        if UNIX[0] < usual / per_second < UNIX[1]:
            zero = _earliest(time / per_second)
            return time / per_second - zero, datetime.fromtimestamp(zero, UTC)
    unit = re.search(f"{_UNIT}$", column_key(table.header[column]))
    return time * _SECONDS.get(unit[1] if unit else "", 1.0), None


def _dates(table: Table, column: int) -> tuple[NDArray[np.float64], datetime]:
    texts = pd.Series(table.cells(column).to_pandas()).str.replace(",", ".")
    moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if (bad := np.flatnonzero(moments.isna())).size:
        raise InputError(
            f'{table.where(int(bad[0]))}: "{texts[bad[0]][:60]}" is not a date and time in ISO '
            "8601; write it year first, as in 2024-03-01 14:05:09.250."
        )
    time = np.asarray((moments - moments[0]).dt.total_seconds(), np.float64)
    zero = _earliest(time)
    first = pd.Timestamp(texts[0]).floor("us").to_pydatetime()
    return time - zero, first + timedelta(seconds=zero)


def _earliest(time: NDArray[np.float64]) -> float:
    """The first time, passing over strays such as the zero of a clock that was not yet set."""
    usual = np.quantile(time, 0.01, method="higher")
    return float(time[time >= usual - _NEIGHBOUR].min())
