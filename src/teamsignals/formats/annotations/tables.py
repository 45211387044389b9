"""Read plain tables of intervals, in which every row is an interval or a point in time.

The readers of coding tools' exports build on the same steps.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from teamsignals.core.errors import InputError, listing
from teamsignals.core.limits import MAX_SECONDS
from teamsignals.core.study import Kind, Source
from teamsignals.formats.annotations.entries import Entries, texts, unbracketed
from teamsignals.formats.select import find_column, missing_columns_error, option
from teamsignals.formats.signature import Candidate
from teamsignals.formats.tables.cells import matches
from teamsignals.formats.tables.grid import column_key
from teamsignals.formats.tables.table import Table, Values, read_table

# The keys of `select` that say how to read a table.
_COLUMN_KEYS = tuple(
    f"{role} column" for role in ("start", "end", "duration", "time", "person", "code", "text")
)
OPTIONS = (*_COLUMN_KEYS, "unit")

# Pairs of names by which the header is found below a title or a preamble.
HEADERS = (
    *(
        (first + unit, second + unit)
        for unit in ("", " time", " s", " (s)", " ms", " (ms)")
        for first, second in (("start", "end"), ("start", "stop"), ("onset", "offset"))
    ),
    ("start", "duration"),
    ("onset", "duration"),
    ("time", "behavior"),
    ("behavior", "event type"),
    ("time", "person"),
)
TIMECODE = r"^\d+:\d\d:\d\d[:;]\d{1,3}$"

# The usual names of columns, each in order of preference.
_START = ("start", "onset", "begin", "from")
_TIME = ("time relative sf", "time relative hmsf", "time")
_END = ("end", "stop", "offset", "to")
_DURATION = ("duration", "duration sf")
_PERSON = ("person", "speaker", "subject", "participant", "actor", "name", "who")
_LABEL = ("code", "behavior", "behaviour", "label", "category", "event")
_TEXT = ("text", "word", "transcript", "transcription")
# What speech recognisers write beside the text.
_NO_SPEAKERS = (
    *("id", "index", "seek", "tokens", "temperature", "avg logprob", "compression ratio"),
    *("no speech prob", "probability", "confidence", "score", "language"),
)
_BRACKETED = re.compile(r"\[([^\[\]\n]{1,64})\]:")
_PARTS = (
    *("meeting", "recording", "observation", "observation id", "result container", "event log"),
    *("datagroup", "datagroup name", "dataset", "dataset name", "coder"),
)
_NO_CODES = ("number", "memo", "transcript", "comment", "comments", "data line number")
_TOTALS = ("total", "totals", "grand total", "totale", "totaal", "summe", "gesamt", "average")

# The spellings of a unit, in a header or in `select`. Those with a point are ELAN's.
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds", "ss.msec", "hh:mm:ss.ms"), "s"),
    **dict.fromkeys(("ms", "msec", "milliseconds"), "ms"),
    **dict.fromkeys(("min", "mins", "minutes"), "min"),
    **dict.fromkeys(("frame", "frames"), "frames"),
}
_TIME_NAME = re.compile(rf"(.+?)(?: ?time)?(?:\W+({'|'.join(map(re.escape, _UNITS))})\W?)?")

# When times that are read as seconds look like milliseconds; set by convention.
_LONG_INTERVAL = 100.0  # s; a typical row's length, or its distance from the next
_LONG_MEETING = 3600.0  # s; the last time, for intervals in whole numbers
_SLOWEST_WORD = 30.0  # s; a transcript's typical word, which takes about 0.3
_VERY_LONG_MEETING = 3 * 3600.0  # s; the range of any times


class TimeColumns(NamedTuple):
    """The positions of a table's times. With neither `end` nor `duration`, rows are points."""

    start: int
    end: int | None = None
    duration: int | None = None

    @property
    def points(self) -> bool:
        return self.end is None and self.duration is None


def interval_kinds(file: Candidate) -> tuple[Kind, ...]:
    """Tell which kinds of row can read a plain table with no `select`, the likeliest first.

    The result is empty if the file is no table of intervals. Times with no end are points only
    beside a column of labels, or with nothing but a person; otherwise they may time a series.
    """
    source = Source("turns", file.path)
    if (table := file.table(*HEADERS)) is None:
        return ()
    try:
        times = time_columns(source, table)
        person, label = table.find(*_PERSON), table.find(*_LABEL)
        entries = literal_entries(source, table, times, timed=False)
    except InputError:
        return ()
    others = _other_columns(entries, table, times)
    if times.points:
        lone = person is not None and not others and entries.text is None
        return ("events",) if lone or label is not None else ()
    kinds: list[Kind] = ["codes"] if label is not None else []
    if entries.text is not None and label is None:
        return ("turns", "events", "codes")
    if person is not None or not others:
        kinds.append("turns")
    kinds.append("events")
    if label is None and len(others) == 1:
        kinds.append("codes")
    return tuple(kinds)


def read_interval_table(source: Source) -> Entries:
    """Read each row as it stands. Every column is a field that `select` can name."""
    return interval_entries(source, open_table(source))


def interval_entries(source: Source, table: Table) -> Entries:
    """Read the intervals of a table that is already open."""
    times = time_columns(source, table)
    if times.points and source.kind != "events":
        raise missing_columns_error(source, table, "end")
    entries = assign_roles(source, literal_entries(source, table, times), table, times)
    if times.points:
        _refuse_unnamed_end(source, entries, table, times)
    return check_unit(source, entries, table, times)


def open_table(source: Source) -> Table:
    """Read the row's table, whose header has the columns that `select` names, or usual ones."""
    named = [name for key in _COLUMN_KEYS if (name := option(source, key))]
    table = read_table(source.path, *HEADERS, named)
    if len(table) and column_key(word := table.cells(0)[-1].as_py()).rstrip(":") in _TOTALS:
        raise InputError(f"{table.where(-1)}: {word} would count as an interval; remove the row.")
    return table


def time_columns(source: Source, table: Table) -> TimeColumns:
    """Find the columns of times: those that `select` names, or else those with usual names."""
    start, end, duration, time = (
        find_column(source, table, f"{role} column")
        for role in ("start", "end", "duration", "time")
    )
    if start is not None and time is not None:
        text = "select has both start column and time column; keep start column for intervals, "
        raise InputError(source.problem(text + "or time column for points."))
    if end is None and duration is None and (time is None or source.kind != "events"):
        end, duration = _usual_time(table, _END), _usual_time(table, _DURATION)
    if start is None:
        start = _usual_time(table, (*_START, *_TIME)) if time is None else time
    if start is None:
        roles = ["start"]
        if end is None and duration is None:
            roles.append("end")
        error = missing_columns_error(source, table, *roles)
        if source.kind == "events" and "end" in roles and any(table.header):
            raise InputError(f"{error} (or time column=NAME for events with no length)")
        raise error
    return TimeColumns(start, end, duration)


def literal_entries(
    source: Source, table: Table, times: TimeColumns, *, timed: bool = True
) -> Entries:
    """Make an entry of each row, with the person and the label if a column is named for them.

    Unless `timed`, the times are not read, and are zero.
    """
    start = end = _read_seconds(source, table, times.start) if timed else np.zeros(len(table))
    if timed and times.end is not None:
        end = _read_seconds(source, table, times.end, closing=True)
    elif timed and times.duration is not None:
        end = np.round(start + _read_seconds(source, table, times.duration), 9)
    fields = {name: texts(table.text(i)) for i, name in enumerate(table.header) if name}
    parts = tuple(name for name in fields if column_key(name) in _PARTS)
    column_names = {}
    for role, key, usual in (
        ("person", "person column", _PERSON),
        ("label", "code column", _LABEL),
    ):
        if (position := find_column(source, table, key, usual)) is not None:
            column_names[role] = table.header[position]
    blank = texts([""] * len(table))
    fields |= {role: fields.get(column_names.get(role, ""), blank) for role in ("person", "label")}
    entries = Entries(table.name, start, end, fields, column_names, table.rows, parts, tabular=True)
    position = find_column(source, table, "text column", _TEXT)
    if (
        source.kind != "turns"
        or position is None
        or table.header[position] in column_names.values()
    ):
        return entries
    return _as_transcript(entries, table.header[position])


def assign_roles(
    source: Source,
    entries: Entries,
    table: Table,
    times: TimeColumns,
    structural: Collection[str] = (),
    *,
    labelled: bool = False,
) -> Entries:
    """Check that the person and the code have a column where the row's kind needs one.

    Codes, and `labelled` events, are in the only column left if none is named for them.
    `structural` columns belong to the format, and hold neither.
    """
    others = [name for name in _other_columns(entries, table, times) if name not in structural]
    selected = {column_key(key) for key in source.select}
    free = [name for name in others if column_key(name) not in selected]
    needs_label = source.kind == "codes" or (labelled and others and free == others)
    if needs_label and "label" not in entries.column_names:
        if not others:
            raise missing_columns_error(source, table, "code")
        if len(others) > 1:
            raise InputError(
                source.problem(
                    f"{table.name} has no column code, and it could be {listing(others)}. "
                    f"Write in select, for example, code column={others[-1]}"
                )
            )
        entries = entries.with_fields(label=entries[others[0]])
        return replace(entries, column_names={**entries.column_names, "label": others[0]})
    if (
        source.kind != "codes"
        and "person" not in entries.column_names
        and free
        and not source.person
    ):
        raise InputError(
            source.problem(
                f"{table.name} has no column person, but it has {listing(free)}. Fill in person, "
                f"or write in select, for example, person column={free[0]}"
            )
        )
    return entries


def check_unit(source: Source, entries: Entries, table: Table, times: TimeColumns) -> Entries:
    """Refuse times with no stated unit that look like milliseconds, or note that they may be."""
    stated = option(source, "unit") or _header_unit(table, times.start)
    if stated or not len(entries):
        return entries
    if entries.text is None and max(entries.start.max(), entries.end.max()) <= _LONG_MEETING:
        return entries
    if matches(table.cells(times.start), ":").any():
        return entries
    values = np.r_[entries.start, entries.end]
    whole, last = not (values % 1).any(), values.max()
    if entries.text is not None and whole:
        words = [max(len(said.split()), 1) for said in entries.text.tolist()]
        if np.median((entries.end - entries.start) / words) > _SLOWEST_WORD:  # as in Whisper's TSV
            return replace(entries, start=entries.start / 1000, end=entries.end / 1000)
    points = (entries.end == entries.start).all()
    steps = np.diff(np.unique(np.r_[0, values])) if points else entries.end - entries.start
    if last <= _LONG_MEETING or (typical := float(np.median(steps))) < _LONG_INTERVAL:
        return entries
    if last > MAX_SECONDS and (points or not whole):
        return entries  # refused later with its row, unless an offset brings it within the limit
    fix = "Write unit=ms in select, or unit=s if they are seconds."
    # Times of day are large too, but span little.
    if (whole and not points) or last - values.min() > _VERY_LONG_MEETING:
        sign = "events are {:.0f} minutes apart" if points else "a typical row lasts {:.0f} minutes"
        text = f"the times in {table.name} look like milliseconds: as seconds, "
        raise InputError(source.problem(f"{text}{sign.format(typical / 60)}. {fix}"))
    if whole:
        text = f"Its times were read as seconds, but may be milliseconds. {fix}"
        return entries.noting(text, urgent=True)
    return entries


def _as_transcript(entries: Entries, column: str) -> Entries:
    """Take `column` for what was said. With no column of people, it may open with [Ann]:."""
    text, people = entries[column], entries["person"]
    if "person" not in entries.column_names:
        leads = [_BRACKETED.match(said) for said in text.tolist()]
        people = texts(lead[1] if lead else "" for lead in leads)
    entries = entries.with_fields(person=texts(map(unbracketed, people.tolist())))
    return replace(entries, text=text, column_names={**entries.column_names, "text": column})


def _other_columns(entries: Entries, table: Table, times: TimeColumns) -> list[str]:
    """List the columns that have no role yet, and could hold a person or a code."""
    taken = {*entries.parts, *entries.column_names.values()}
    if entries.text is not None:
        taken |= {name for name in table.header if column_key(name) in _NO_SPEAKERS}
    stems = {_stem(table.header[i]) for i in times if i is not None}
    return [
        name
        for name in table.header
        if name and name not in taken and _stem(name) not in stems and name.lower() not in _NO_CODES
    ]


@lru_cache(maxsize=1024)
def _stem(name: str) -> str:
    """Take the word time and the unit off a column's name."""
    match = _TIME_NAME.fullmatch(column_key(name))
    return match[1] if match else ""


def _refuse_unnamed_end(source: Source, entries: Entries, table: Table, times: TimeColumns) -> None:
    """Refuse to take starts for points if the next column could well hold their ends."""
    start, following = table.header[times.start], times.start + 1
    if not (option(source, "start column") or _stem(start) in _START):
        return
    if len(table) and set(table.header[following:][:1]) & {*_other_columns(entries, table, times)}:
        later = table.try_times(following)[0] >= table.times(times.start)
        if later.all():
            name = table.header[following]
            raise InputError(
                source.problem(
                    f"{table.name} has no column end, but {name} may be one. Write in select "
                    f"end column={name}, or time column={start} if the events have no length."
                )
            )


def _usual_time(table: Table, stems: Sequence[str]) -> int | None:
    """Find the column with the first of `stems`. Frames come last, as they need a rate."""
    positions = [i for stem in stems for i, name in enumerate(table.header) if _stem(name) == stem]
    positions.sort(key=lambda i: _header_unit(table, i) == "frames")
    return table.find(table.header[positions[0]]) if positions else None


def _header_unit(table: Table, column: int) -> str:
    match = _TIME_NAME.fullmatch(column_key(table.header[column]))
    return _UNITS.get(match[2], "") if match else ""


def _read_seconds(source: Source, table: Table, column: int, *, closing: bool = False) -> Values:
    """Read a column of times. A `closing` frame is an interval's last, so it counts in full."""
    cells = table.cells(column)
    stated = option(source, "unit").lower()
    if stated and stated not in _UNITS:
        text = f"unit={stated} is not known; write s, ms, min or frames."
        raise InputError(source.problem(text))
    unit = _UNITS.get(stated) or _header_unit(table, column)
    on_clock = matches(cells, ":")
    timecodes = len(cells) and on_clock.all() and matches(cells, TIMECODE).all()
    if not timecodes and unit != "frames":
        values = table.times(column, required=True)
        scaled = {"ms": values / 1000, "min": np.round(values * 60, 9)}.get(unit, values)
        return np.where(on_clock, values, scaled)  # 1:15 carries its units itself
    if not source.rate:
        example = f", such as {cells[0]}" if len(cells) else ""
        raise InputError(
            source.problem(
                f"{table.name} counts time in video frames{example}; give the video's frames a "
                "second in the column rate."
            )
        )
    last_frame = 1 if closing else 0
    if not timecodes:
        return (table.numbers(column, required=True) + last_frame) / source.rate

    def piece(pattern: str) -> Values:
        only: pa.Array = pc.replace_substring_regex(cells, pattern, "")
        return replace(table, columns=(only,) * len(table.columns)).times(column, required=True)

    frames = piece(r"^.*[:;]")
    if (over := np.flatnonzero(frames >= source.rate)).size:
        raise InputError(
            f"{table.where(int(over[0]))}: {cells[int(over[0])]} has no such frame at "
            f"{source.rate:g} frames a second; correct the column rate in recordings.csv."
        )
    return piece(r"[:;]\d+$") + (frames + last_frame) / source.rate
