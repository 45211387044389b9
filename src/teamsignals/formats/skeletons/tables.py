"""Read tables of keypoints: long, with a row per joint, or wide, with a row per skeleton.

A Parquet file is read in batches, so that its millions of rows never become text, and are never
all in memory. The skeletons are `core.scratch` arrays.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from datetime import datetime, timedelta
from math import prod

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from teamsignals.core import scratch
from teamsignals.core.errors import InputError, listing
from teamsignals.core.signal import JOINTS, POSE_VALUES, BoolArray, FloatArray
from teamsignals.core.study import Source
from teamsignals.core.text import counted
from teamsignals.formats.devices.plain import merge_spellings
from teamsignals.formats.devices.timestamps import (
    column_times,
    counted_times,
    sampling_rate,
    time_column,
)
from teamsignals.formats.select import find_column, matching_rows, missing_columns_error, option
from teamsignals.formats.signature import Candidate
from teamsignals.formats.skeletons.folders import frame_rate
from teamsignals.formats.skeletons.models import (
    Detections,
    Identity,
    joints_of,
    named_joint,
    to_blazepose,
    words,
)
from teamsignals.formats.tables import parquet
from teamsignals.formats.tables.grid import check_size, column_key
from teamsignals.formats.tables.table import Table, read_table

_LAYOUTS = (("joint", "x", "y"), ("keypoint", "x", "y"), ("landmark", "x", "y"))
_NOT_POSE = "not a pose table"
_BYTES_PER_CELL = 2  # allows 60 million rows of our pose table: eight people for five hours

# Keys of `select`; any other is a column.
OPTIONS = ("track", "person", "model", "size", "unit", "video")
_COLUMN_OPTIONS = ("time column", "person column")

_JOINT = ("joint", "keypoint", "landmark")
_FRAME = ("frame", "frame number", "frame index", "frame idx", "frame id")
_TRACK = ("track id", "track")
_PERSON = ("person", "person id", "participant", "subject", "pose id")
_NUMBERED = re.compile(r"(?:person[ _]?)?\d+|", re.IGNORECASE)
_CONFIDENCE = ("visibility", "confidence", "conf", "score", "vis", "v", "c")
_VALUES = {name: i for i, name in enumerate(POSE_VALUES[:2])} | dict.fromkeys(_CONFIDENCE, 5)
_MOST_KEYPOINTS = 136  # Halpe's whole body
_FEWEST_KEYPOINTS = 13  # COCO's down to the hips; fewer sets of x and y may be people's badges
_NO_BODY = frozenset({"face", "hand", "hands"})
_SLOWEST_RATE = 0.5  # frames a second; times that give fewer were meant as milliseconds


class _Numbering:
    """Numbers integers in the order in which they first occur, over any number of batches."""

    def __init__(self) -> None:
        self._known, self._numbers = np.empty(0, np.int64), np.empty(0, np.int64)  # sorted by value

    def __call__(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        index, distinct = pd.factorize(values)
        place = self._known.searchsorted(distinct)
        new = np.flatnonzero(place == self._known.searchsorted(distinct, "right"))
        order = distinct[new].argsort()
        self._numbers = np.insert(self._numbers, place[new[order]], len(self._known) + order)
        self._known = np.insert(self._known, place[new[order]], distinct[new[order]])
        return self._numbers[self._known.searchsorted(distinct)][index]


class _Columns:
    """A pose table's columns, by position. For Parquet, `table` holds only the header.

    A Parquet file's cells are reached through its `batches`, or those of its `keys`.
    """

    def __init__(self, source: Source) -> None:
        self._path = path = source.path
        self._parquet = path.suffix.lower() == ".parquet"
        self._cells: dict[int, pa.Array] = {}  # of a Parquet file, the part that is held
        self._rows: range | NDArray[np.intp] = range(0)  # their places in the file
        if not self._parquet:
            timed = option(source, "time column")
            self.table = read_table(path, *_LAYOUTS, *([[timed]] if timed else []))
            self.length = len(self.table)
            return
        self.table, self.length = parquet.read_header(path, _NOT_POSE)
        size = _BYTES_PER_CELL * self.length * len(self.table.header)
        check_size(size, f"{path.name}, unpacked,")

    def batches(self, columns: Iterable[int]) -> Iterator[tuple[slice, "_Columns"]]:
        """Yield the rows in parts that hold these `columns`, each after its place."""
        if not self._parquet:
            yield slice(0, self.length), self
            return
        names, first = {column: self.table.header[column] for column in columns}, 0
        batches = parquet.read_batches(self._path, list(dict.fromkeys(names.values())), _NOT_POSE)
        for batch in scratch.paged(batches):
            last = first + len(batch)
            cells = {column: _decoded(batch.column(name)) for column, name in names.items()}
            yield slice(first, last), self._holding(cells, range(first, last))
            first = last

    def keys(self, columns: Iterable[int], *, merge: bool) -> tuple["_Columns", NDArray[np.int32]]:
        """Read `columns`, and return them with each row's position among the rows that were kept.

        A long table repeats a time and a person for every joint. To `merge` is to keep, of rows
        that are alike, only the first and a copy of it, which shows that it does not stand alone.
        """
        if not self._parquet or not self.length:
            return self, np.arange(self.length, dtype=np.int32)
        [positions] = scratch.unknown([(self.length,)], np.int32)
        cells: dict[int, list[pa.Array]] = {column: [] for column in columns}
        labels: dict[str, int] = {}
        numberings = {column: _Numbering() for column in cells} if merge else {}
        rows, counts = [], np.zeros(0, np.intp)
        for place, batch in self.batches(cells):
            key = np.zeros(batch.length, np.int64) if merge else np.arange(place.start, place.stop)
            for column, numbering in numberings.items():
                index, texts = batch.labels(column)
                label = np.array([labels.setdefault(text, len(labels)) for text in texts])
                key = numbering((key << 32) + label[index])
            positions[place] = key
            kept = np.maximum.accumulate(key).searchsorted(np.arange(len(counts), key.max() + 1))
            counts = np.append(counts, np.zeros(len(kept), np.intp))
            np.add.at(counts, key, 1)
            rows.append(place.start + kept)
            for column, parts in cells.items():
                parts.append(batch._cells[column].take(kept))
        order = np.append(np.arange(len(counts)), np.flatnonzero(counts > 1))
        joined = {column: pa.concat_arrays(parts).take(order) for column, parts in cells.items()}
        return self._holding(joined, np.concatenate(rows)[order]), positions

    def numbers(self, column: int) -> FloatArray:
        if not self._parquet:
            return self.table.numbers(column)
        stored = self._cells[column]
        if not (pa.types.is_floating(stored.type) or pa.types.is_integer(stored.type)):
            raise parquet.damage_error(self._path, _NOT_POSE)
        return np.asarray(stored.to_numpy(zero_copy_only=False))

    def times(self, column: int) -> tuple[NDArray[np.float64], datetime | None]:
        """Return seconds from the file's start, and that start if the times are dates."""
        if not self._parquet:
            return column_times(self.table, column)
        # Only the distinct times become text. They are numbered as they first occur.
        index, texts = self.labels(column)
        first = np.searchsorted(np.maximum.accumulate(index), np.arange(len(texts)))
        rows = np.asarray(self._rows)[first] + 1
        header = (self.table.header[column],)
        distinct = Table(self.table.name, header, (pa.array(texts),), rows, (), "", typed=True)
        time, started_at = column_times(distinct, 0)
        return time[index], started_at

    def labels(self, column: int) -> tuple[NDArray[np.int32], list[str]]:
        """Return each row's position among the column's distinct texts, and those texts."""
        cells = self._cells[column] if self._parquet else self.table.cells(column)
        coded = cells.dictionary_encode(null_encoding="encode")
        texts = coded.dictionary.cast(pa.string()).fill_null("")
        return np.asarray(coded.indices), texts.to_pylist()

    def where(self, index: int) -> str:
        if not self._parquet:
            return self.table.where(index)
        return f"{self.table.name}, row {self._rows[index] + 1}"

    def _holding(self, cells: dict[int, pa.Array], rows: range | NDArray[np.intp]) -> "_Columns":
        part = copy(self)
        part._cells, part._rows, part.length = cells, rows, len(rows)
        return part


def holds_keypoints(file: Candidate) -> bool:
    """Tell whether a table's header is that of keypoints."""
    if (table := _read_header(file)) is None:
        return False
    if _joint_column(table) is not None:
        return "x" in table and "y" in table
    places, named = _wide_columns(table)
    points = sum((point, 1) in places for point, value in places if value == 0)
    return points >= (1 if named else _FEWEST_KEYPOINTS)


def has_times(file: Candidate) -> bool:
    """Tell whether a table of keypoints can be read without a frame rate."""
    return (table := _read_header(file)) is not None and time_column(table) is not None


def read_pose_table(source: Source) -> Detections:
    """Read the selected rows of a long or wide table, in BlazePose's order of joints."""
    columns = _Columns(source)
    table, (keys, key_of_row, keep) = columns.table, _read_keys(columns, source)
    joint, timed = _joint_column(table), _time_column(source, table)
    like_results = "joint" in table and timed is not None
    owner, labels, identity = _owners(keys, source, keep, like_results=like_results)
    time, started_at = _times(keys, source, keep, owner)
    del keys
    result_layout = like_results and all(name in table for name in POSE_VALUES)
    notes: list[str] = []
    if joint is None:
        values = _read_wide(columns, source, keep)
    else:
        skeleton = np.full(len(keep), -1, np.int32)
        skeleton[keep], time, owner = _group_skeletons(time, owner, len(labels))
        landmarks = column_key(table.header[joint]).startswith("landmark")
        presumed = "blazepose" if like_results or landmarks else ""
        values, notes = _read_long(columns, source, joint, key_of_row, skeleton, presumed)
    for rows in () if like_results else scratch.blocks(values):
        block = values[rows]
        block[np.isnan(block[..., 0]) | (block[..., -1] <= 0)] = np.nan
    by_frame = timed is None or option(source, "unit") == "frames"
    rate = frame_rate(source) if by_frame else _rate(source, time, owner)
    index = owner.astype(np.intp)
    return Detections(
        time, values, index, labels, identity, rate, started_at, result_layout, tuple(notes)
    )


def table_start(source: Source) -> datetime | None:
    """Return the date at which the selected rows begin, if their times are dates."""
    columns = _Columns(source)
    if _time_column(source, columns.table) is None:
        return None
    keys, _, keep = _read_keys(columns, source)
    return _times(keys, source, keep, np.zeros(keep.sum(), np.int32))[1]


def _read_header(file: Candidate) -> Table | None:
    """Read no more of a table than shows its columns."""
    if file.suffix == ".parquet":
        return _Columns(Source("pose", file.path)).table
    return file.table(*_LAYOUTS)


def _joint_column(table: Table) -> int | None:
    return table.find(*(f"{name}{end}" for end in ("", " id", " name") for name in _JOINT))


def _wide_columns(table: Table) -> tuple[dict[tuple[int, int], int], bool]:
    """Find columns such as nose_x, X_LEFT_SHOULDER, x11 or kp_11_conf.

    Returns the column of each keypoint and value, and whether the keypoints have names.
    """
    named: dict[tuple[int, int], int] = {}
    numbered: dict[str, dict[tuple[int, int], int]] = defaultdict(dict)
    for column, name in enumerate(map(words, table.header)):
        axes = [word for word in name if word in _VALUES or word == "z"]
        rest = [word for word in name if word not in (*axes, "world")]
        if len(axes) != 1 or not rest:
            continue
        value = _VALUES.get(axes[0])
        if "world" in name:
            value = {"x": 2, "y": 3, "z": 4}.get(axes[0])
        if value is None:
            continue
        if (joint := named_joint(rest)) >= 0:
            named[joint, value] = column
        elif rest[-1].isdecimal() and _NO_BODY.isdisjoint(rest):
            numbered[" ".join(rest[:-1])][int(rest[-1][:9]), value] = column
    # The body has the most columns of any prefix: more than a box's x1 to y2.
    return named or max(numbered.values(), key=len, default={}), bool(named)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _read_keys(columns: _Columns, source: Source) -> tuple[_Columns, NDArray[np.int32], BoolArray]:
    """Read the `keys` that say when and whose a row is, and mark those that match `select`."""
    table = columns.table
    chosen = [key for key in source.select if column_key(key) not in OPTIONS + _COLUMN_OPTIONS]
    table.require(*chosen)
    timed, person = (
        _time_column(source, table),
        find_column(source, table, "person column", _PERSON),
    )
    wanted = (timed, table.find(*_FRAME), person, table.find(*_TRACK), *map(table.find, chosen))
    keys, key_of_row = columns.keys(
        (column for column in wanted if column is not None), merge=_joint_column(table) is not None
    )
    keep = np.ones(keys.length, bool)
    for key in chosen if keys.length else ():
        index, values = keys.labels(table.find(key) or 0)
        keep[keep] = matching_rows(source, key, index[keep], values)
    if not keep.any():
        raise InputError(source.problem(f"{source.path.name} holds no skeleton; export it again."))
    return keys, key_of_row, keep


def _time_column(source: Source, table: Table) -> int | None:
    named = find_column(source, table, "time column")
    return time_column(table) if named is None else named


def _owners(
    columns: _Columns, source: Source, keep: BoolArray, *, like_results: bool
) -> tuple[NDArray[np.int32], list[str], Identity]:
    """Return each kept row's position in the labels, the labels, and what kind they are.

    Numbers count as names in the results' layout, and in a column that `select` calls the person's.
    """
    owner, labels = np.zeros(columns.length, np.int32), [""]
    if (named := find_column(source, columns.table, "person column", _PERSON)) is not None:
        owner, labels = columns.labels(named)
    if like_results or option(source, "person column"):
        has_names = any(labels)
    else:
        has_names = not all(map(_NUMBERED.fullmatch, labels))
    if has_names:

        def where(kept: int) -> str:
            return columns.where(int(np.flatnonzero(keep)[kept]))

        return merge_spellings(owner[keep], labels, "person", where), labels, "names"
    if (tracked := columns.table.find(*_TRACK)) is not None:
        owner, labels = columns.labels(tracked)
    return owner[keep], labels, "tracks" if tracked is not None and all(labels) else "order"


def _times(
    columns: _Columns, source: Source, keep: BoolArray, owner: NDArray[np.int32]
) -> tuple[NDArray[np.float64], datetime | None]:
    """Return each kept row's seconds from the start, and that start if the times are dates."""
    table, unit, started_at = columns.table, option(source, "unit"), None
    timed = _time_column(source, table)
    frame = timed if unit == "frames" else None
    if timed is None:
        frame = table.find(*_FRAME)
    if frame is not None:
        time = np.asarray(columns.numbers(frame), float) / frame_rate(source)
    elif timed is not None:
        time, started_at = columns.times(timed)
        in_header = {"ms", "milliseconds"} & set(words(table.header[timed]))
        if unit == "ms" and not in_header and not started_at:
            time = time / 1000
    elif not source.rate or _joint_column(table) is not None or not len(table):
        raise missing_columns_error(source, table, "time")
    elif keep.all() and not owner.any():
        time = counted_times(source, table)
    else:  # each person's rows are their frames
        return np.asarray(pd.Series(owner).groupby(owner).cumcount() / source.rate), None
    if (unknown := keep & ~np.isfinite(time)).any():
        raise InputError(f"{columns.where(int(unknown.argmax()))}: the time is empty; fill it in.")
    time = time[keep]
    if started_at and not keep.all():
        first = float(time.min())
        return time - first, started_at + timedelta(seconds=first)
    return time, started_at


def _read_wide(columns: _Columns, source: Source, keep: BoolArray) -> FloatArray:
    """Read each row of a wide table as a skeleton."""
    places, named = _wide_columns(columns.table)
    if not places:
        raise InputError(
            source.problem(
                f"{source.path.name} holds no keypoints; it needs the columns joint, x and y, or "
                "a column to each coordinate, such as nose_x."
            )
        )
    # MediaPipe Holistic's face and hands may follow its body. No model is known by such a count.
    count = JOINTS if named else min(max(places)[0] + 1, _MOST_KEYPOINTS + 2)
    [values], done = scratch.unknown([(int(keep.sum()), count, len(POSE_VALUES))]), 0
    for rows, batch in columns.batches(places.values()):
        block = values[done : done + np.count_nonzero(keep[rows])]
        block[..., -1] = 1
        for (keypoint, value), column in places.items():
            if keypoint < count:
                block[:, keypoint, value] = batch.numbers(column)[keep[rows]]
        done += len(block)
    _clear_zeros(values)
    if named:
        return values
    return to_blazepose(values, joints_of(values, {k for k, _ in places}, source))


def _clear_zeros(values: FloatArray) -> None:
    """Set keypoints at (0, 0) to NaN, as that is how most tools write an undetected one."""
    for rows in scratch.blocks(values):
        block = values[rows]
        block[(block[..., 0] == 0) & (block[..., 1] == 0)] = np.nan


def _group_skeletons(
    time: NDArray[np.float64], owner: NDArray[np.int32], owner_count: int
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int32]]:
    """Group rows by time and owner. Return each row's skeleton, and each one's time and owner."""
    key, times = pd.factorize(time, size_hint=1)
    key *= owner_count
    key += owner
    skeleton, keys = pd.factorize(key, size_hint=1)
    return (
        skeleton.astype(np.int32),
        times[keys // owner_count],
        (keys % owner_count).astype(np.int32),
    )


def _read_long(
    columns: _Columns,
    source: Source,
    joint: int,
    key_of_row: NDArray[np.int32],
    skeleton_of_key: NDArray[np.int32],
    presumed: str,
) -> tuple[FloatArray, list[str]]:
    """Gather a long table's rows into skeletons, with notes that count the rows left out.

    A key's skeleton is -1 if its rows are not selected.
    """
    table = columns.table
    table.require("x", "y")
    names = list(
        dict.fromkeys(n for _, part in columns.batches([joint]) for n in part.labels(joint)[1])
    )
    numbered = all(re.fullmatch(r"\d{1,3}(\.0*)?", name) for name in names)
    places = [int(float(name)) if numbered else named_joint(words(name)) for name in names]
    if not 0 <= max(places) <= _MOST_KEYPOINTS or "" in names:
        raise InputError(
            f"{table.name}: {table.header[joint]} holds {listing(repr(name) for name in names)}; "
            "give every row a number, or every row a name such as left_shoulder."
        )
    count = max(places) + 1 if numbered else JOINTS
    shape = int(skeleton_of_key.max()) + 1, count, len(POSE_VALUES)
    check_size(prod(shape), f"{table.name}, filled out,")
    [values], filled = scratch.unknown([shape]), np.zeros(shape[0] * count, bool)
    found = (table.find(*(_CONFIDENCE if name == "visibility" else [name])) for name in POSE_VALUES)
    value_columns = {i: column for i, column in enumerate(found) if column is not None}
    number_of, rows_of = {name: i for i, name in enumerate(names)}, np.zeros(len(names), int)
    for rows, batch in columns.batches([joint, *value_columns.values()]):
        index, seen = batch.labels(joint)
        index = np.array([number_of[name] for name in seen], np.int32)[index]
        skeleton, place = skeleton_of_key[key_of_row[rows]], np.array(places, np.int16)[index]
        rows_of += np.bincount(index[skeleton >= 0], minlength=len(names))
        used = (skeleton >= 0) & (place >= 0)
        cell = skeleton[used].astype(np.intp) * count + place[used]
        _fill_cells(values.reshape(-1, len(POSE_VALUES)), cell, batch, used, value_columns)
        filled[cell] = True
    notes = []
    if repeated := int(rows_of[np.array(places) >= 0].sum() - np.count_nonzero(filled)):
        notes.append(
            f"Left out {counted(repeated, 'row')} of {table.name} with the time, person and "
            "joint of another row."
        )
    _clear_zeros(values)
    joints = joints_of(values, set(places), source, presumed) if numbered else np.arange(JOINTS)
    if unused := [i for i, p in enumerate(places) if rows_of[i] and (p < 0 or joints[p] < 0)]:
        left_out = counted(rows_of[unused].sum(), "row")
        notes.append(
            f"Left out {left_out} of {table.name} with keypoints that no "
            f"measure uses: {listing([names[i] for i in unused])}."
        )
    return to_blazepose(values, joints), notes


def _fill_cells(
    cells: FloatArray,
    cell: NDArray[np.intp],
    batch: _Columns,
    used: BoolArray,
    value_columns: dict[int, int],
) -> None:
    """Write each `used` row of a batch to its `cell`. Refuse two different rows for one cell."""
    earlier = cells[cell, 0]
    for i, column in value_columns.items():
        written = batch.numbers(column)[used].astype(np.float32, copy=False)
        cells[cell, i] = written
        if i > 0:
            continue
        x = cells[cell, 0]
        conflict = ((x != written) & ~np.isnan(written)) | ((x != earlier) & ~np.isnan(earlier))
        if conflict.any():
            raise InputError(
                f"{batch.where(int(np.flatnonzero(used)[conflict.argmax()]))}: another row has "
                "the same time, person and joint. Add a column person, choose rows with "
                "select, or name the column there, as in person column=NAME"
            )
    if (visibility := len(POSE_VALUES) - 1) not in value_columns:
        cells[cell[np.isfinite(cells[cell, 0])], visibility] = 1


def _rate(source: Source, time: NDArray[np.float64], owner: NDArray[np.int32]) -> float:
    rate = sampling_rate(source, np.unique(time[owner == np.bincount(owner).argmax()]), dated=False)
    if rate < _SLOWEST_RATE:
        raise InputError(
            source.problem(
                f"{source.path.name} has a frame every {1 / rate:.0f} seconds. If its times are "
                "milliseconds, write unit=ms in select."
            )
        )
    return rate
