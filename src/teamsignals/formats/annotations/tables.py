"""Tables of intervals: plain ones, and the exports of BORIS, Observer and INTERACT."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from teamsignals.core.errors import InputError, listing
from teamsignals.core.study import Source
from teamsignals.formats.annotations.entries import Entries, texts
from teamsignals.formats.cells import matches
from teamsignals.formats.grid import column_key
from teamsignals.formats.options import option
from teamsignals.formats.table import Table, Values, read_table

_LAYOUTS = (
    *(
        (first + unit, second + unit)
        for unit in ("", " time", " s", " (s)", " ms", " (ms)")
        for first, second in (("start", "end"), ("start", "stop"), ("onset", "offset"))
    ),
    ("start", "duration"),
    ("onset", "duration"),
    ("time", "behavior"),
    ("behavior", "event type"),
)
# Time columns, each in order of preference, and the units that may follow their names.
_START = ("start", "onset", "begin", "from", "time relative sf", "time relative hmsf", "time")
_END = ("end", "stop", "offset", "to")
_DURATION = ("duration", "duration sf")
_TIME_NAME = re.compile(r"(.+?)(?: ?time)?(?:\W+(s|secs?|seconds|ms|msec|milliseconds)\W?)?")
_PERSON = ("person", "speaker", "subject", "participant", "actor", "name", "who")
_LABEL = ("code", "behavior", "behaviour", "label", "category", "event")
_PARTS = (
    *("meeting", "recording", "observation", "observation id", "result container", "event log"),
    *("datagroup", "datagroup name", "dataset", "dataset name", "coder"),
)
_INTERACT_LEVEL = ("level", "level number")
_INTERACT_PARTS = ("group", "set")
_NO_CODES = ("number", "memo", "transcript", "comment", "comments", "data line number")
_TOTALS = ("total", "totals", "grand total", "totale", "totaal", "summe", "gesamt", "average")
_NOBODY = "No focal subject"  # BORIS
_TIMECODE = r"^\d+:\d\d:\d\d[:;]\d{1,3}$"

# Whole numbers whose typical interval and last end are both this long were meant as milliseconds.
_LONG_INTERVAL, _LONG_MEETING = 100.0, 3600.0  # s


def read_interval_table(source: Source) -> Entries:
    """The rows of a table, every column being a field that `select` can name."""
    table = read_table(source.path, *_LAYOUTS)
    first = _time_column(table, _START)
    if first is None:
        table.require("start")
    assert first is not None
    if len(table) and column_key(word := table.cells(0)[-1].as_py()).rstrip(":") in _TOTALS:
        raise InputError(f"{table.where(-1)}: {word} would count as an interval; remove the row.")
    last, length = _time_column(table, _END), _time_column(table, _DURATION)
    interact = column_key(table.header[first]).startswith("onset")
    fields = {name: texts(table.text(i)) for i, name in enumerate(table.header) if name}
    for key, *values in table.preamble:  # BORIS's older tabular export names it above the header
        if column_key(key) == "observation id":
            fields[key] = texts(values[:1] * len(table))
    level = table.find(*_INTERACT_LEVEL) if interact else None
    if level is not None:  # a line of level 2 opens a DataSet, and those of level 3 are events
        levels = table.numbers(level)
        if table.find("dataset", "dataset name", "set") is None:
            fields["DataSet"] = texts(map(str, np.cumsum(levels == 2)))
        table, fields = table.take(levels == 3), {k: v[levels == 3] for k, v in fields.items()}

    part_keys = {column_key(name) for name in (*_PARTS, *(_INTERACT_PARTS if interact else ()))}
    parts = tuple(name for name in fields if column_key(name) in part_keys)
    known = {table.header[i] for i in (first, last, length, level) if i is not None}
    others = [n for n in fields if n not in (*known, *parts) and n.lower() not in _NO_CODES]
    spelled = _person_and_label(source, table, others, interact)
    blank = texts([""] * len(table))
    person, label = (fields.get(spelled.get(role, ""), blank) for role in ("person", "label"))
    fields |= {"person": np.where(person == _NOBODY, "", person), "label": label}

    start = _seconds(source, table, first)
    entries = Entries(table.name, start, start, fields, spelled, table.rows, parts)
    status = table.find("status", "event type", "behavior type") if "behavior" in table else None
    if last is not None:
        entries = replace(entries, end=_seconds(source, table, last, closing=True))
    elif length is not None:
        entries = replace(entries, end=np.round(start + _seconds(source, table, length), 9))
    elif status is None and source.kind != "events":
        table.require("end")
    if status is not None and last is None:
        entries = _states(entries, table.text(status), paired=length is not None)
    elif not (option(source, "unit") or _unit(table, first)):
        _refuse_milliseconds(source, entries, table, first)
    if interact and "label" in spelled:  # an empty cell is an event of another class
        entries = entries.take(entries["label"] != "")
    return entries


def _person_and_label(
    source: Source, table: Table, others: list[str], interact: bool
) -> dict[str, str]:
    """The columns that hold the person and the label, where there are any."""
    spelled = {}
    for role, key, usual in (
        ("person", "person column", _PERSON),
        ("label", "code column", _LABEL),
    ):
        if named := option(source, key):
            table.require(named)
        if (position := table.find(*([named] if named else usual))) is not None:
            spelled[role] = table.header[position]
    others = [name for name in others if name not in spelled.values()]
    selected = {column_key(key) for key in source.select}
    free = [name for name in others if column_key(name) not in selected]
    if "label" not in spelled and (
        source.kind == "codes" or (interact and source.kind == "events" and free == others != [])
    ):
        if not others:
            table.require("code")
        if len(others) > 1:
            raise InputError(
                source.problem(
                    f"{table.name} has no column code, and it could be {listing(others)}. "
                    f"Write in select, for example, code column={others[-1]}"
                )
            )
        spelled["label"] = others[0]
    if source.kind == "turns" and "person" not in spelled and free and not source.person:
        raise InputError(
            source.problem(
                f"{table.name} has no column person, but it has {listing(free)}. Fill in person, "
                f"or write in select, for example, person column={free[0]}"
            )
        )
    return spelled


def _time_column(table: Table, stems: tuple[str, ...]) -> int | None:
    names = [_TIME_NAME.fullmatch(column_key(name)) for name in table.header]
    for stem in stems:
        for written, name in zip(table.header, names, strict=True):
            if name and name[1] == stem:
                return table.find(written)
    return None


def _unit(table: Table, column: int) -> str:
    name = _TIME_NAME.fullmatch(column_key(table.header[column]))
    return (name and name[2]) or ""


def _seconds(source: Source, table: Table, column: int, *, closing: bool = False) -> Values:
    cells = table.cells(column)
    unit = (option(source, "unit") or _unit(table, column) or "s").lower()
    if not (timecodes := len(cells) and matches(cells, _TIMECODE).all()) and unit != "frames":
        if unit not in ("s", "sec", "secs", "seconds", "ms", "msec", "milliseconds"):
            raise InputError(source.problem(f"unit={unit} is not known; write s, ms or frames."))
        return table.times(column, required=True) / (1000 if unit.startswith("m") else 1)
    if not source.rate:
        raise InputError(
            source.problem(
                f"{table.name} counts time in video frames, such as {cells[0]}; give the "
                "video's frames a second in the column rate."
            )
        )
    if not timecodes:
        return (table.numbers(column, required=True) + closing) / source.rate

    def piece(pattern: str) -> Values:
        only: pa.Array = pc.replace_substring_regex(cells, pattern, "")
        return replace(table, columns=(only,) * len(table.columns)).times(column, required=True)

    frames = piece(r"^.*[:;]")
    if (over := np.flatnonzero(frames >= source.rate)).size:
        raise InputError(
            f"{table.where(int(over[0]))}: {cells[int(over[0])]} has no such frame at "
            f"{source.rate:g} frames a second; correct the column rate in recordings.csv."
        )
    # INTERACT's offset is an event's last frame, not the first one after it.
    return piece(r"[:;]\d+$") + (frames + closing) / source.rate


def _states(entries: Entries, status: list[str], *, paired: bool) -> Entries:
    """Intervals from a log of starts, stops and points. If `paired`, starts know their ends."""
    words = texts(word.lower().removeprefix("state ") for word in status)
    end = entries.end.copy()
    if not paired:
        alike = [entries[name] for name in (*entries.parts, "person", "label")]
        modifiers = [
            values for name, values in entries.fields.items() if "modifier" in name.lower()
        ]
        running: dict[tuple[str, ...], list[int]] = {}
        for i in np.argsort(entries.start, kind="stable").tolist():
            open_ = running.setdefault(tuple(values[i] for values in alike), [])
            if words[i] == "start":
                open_.append(i)
                end[i] = np.nan
            elif words[i] == "stop" and open_:
                same = (j for j in open_ if all(values[j] == values[i] for values in modifiers))
                begun = next(same, open_[0])
                open_.remove(begun)
                end[begun] = entries.start[i]
            elif words[i] == "stop":
                words[i], end[i] = "start", np.nan  # kept, to be reported if it is selected
    return replace(entries, end=end).take(np.isin(words, ("start", "point", "point event")))


def _refuse_milliseconds(source: Source, entries: Entries, table: Table, column: int) -> None:
    times = np.r_[entries.start, entries.end]
    if not len(entries) or (times % 1).any() or matches(table.cells(column), ":").any():
        return
    typical = float(np.median(entries.end - entries.start))
    if typical >= _LONG_INTERVAL and times.max() > _LONG_MEETING:
        raise InputError(
            source.problem(
                f"the times in {table.name} look like milliseconds: as seconds, a typical row "
                f"lasts {typical / 60:.0f} minutes. Write unit=ms in select, or unit=s if they "
                "are seconds."
            )
        )
