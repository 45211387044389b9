"""Tables of keypoints: long, with a row to each joint, or wide, with a row to each skeleton."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from teamsignals.core.errors import InputError, listing
from teamsignals.core.signal import JOINTS, POSE_VALUES, BoolArray, FloatArray
from teamsignals.core.study import Source
from teamsignals.formats.devices.continuity import sampling_rate
from teamsignals.formats.devices.plain import owners
from teamsignals.formats.devices.timestamps import counted_times, time_column
from teamsignals.formats.grid import check_size, column_key
from teamsignals.formats.options import option, selects
from teamsignals.formats.skeletons.columns import Columns
from teamsignals.formats.skeletons.folders import frame_rate
from teamsignals.formats.skeletons.models import Detections, named_joint, to_blazepose, words

OPTIONS = ("track", "person", "model", "size", "unit", "video")  # of `select`; others are columns

_JOINT = ("joint", "keypoint", "landmark")
_FRAME = ("frame", "frame number", "frame index", "frame idx", "frame id")
_TRACK = ("track id", "track")
_PERSON = ("person", "person id", "participant", "subject", "pose id")
_NUMBERED = re.compile(r"(?:person[ _]?)?\d+|", re.IGNORECASE)
_CONFIDENCE = ("visibility", "confidence", "conf", "score", "vis", "v", "c")
_VALUES = {name: i for i, name in enumerate(POSE_VALUES[:2])} | dict.fromkeys(_CONFIDENCE, 5)
_MOST_KEYPOINTS = 136  # Halpe's whole body
_NO_BODY = frozenset({"face", "hand", "hands"})
_SLOWEST = 0.5  # frames a second; times that give fewer were meant as milliseconds


def read_pose_table(source: Source) -> Detections:
    columns = Columns(source)
    table, keep = columns.table, _selected(columns, source)
    joint = table.find(*(f"{name}{end}" for end in ("", " id", " name") for name in _JOINT))
    timed = time_column(table)
    ours = "joint" in table and timed is not None
    owner, labels, identity = _owners(columns, keep, ours=ours)
    time = _times(columns, source, timed, wide=joint is None)
    if (unknown := keep & ~np.isfinite(time)).any():
        raise InputError(f"{columns.where(int(unknown.argmax()))}: the time is empty; fill it in.")
    time = time[keep]
    if joint is None:
        values, model = _wide(columns, source, keep)
    else:
        skeleton, time, owner = _skeletons(time, owner, len(labels))
        values, model = _long(columns, joint, keep, skeleton)
        if ours or column_key(table.header[joint]).startswith("landmark"):
            model = "blazepose"
    values[(values[..., 0] == 0) & (values[..., 1] == 0)] = np.nan
    if not ours:
        values[np.isnan(values[..., 0]) | (values[..., -1] <= 0)] = np.nan
    rate = frame_rate(source) if timed is None else _rate(source, time, owner)
    values = to_blazepose(values, source, model)
    return Detections(time, values, owner.astype(np.intp), labels, identity, rate)


def _owners(
    columns: Columns, keep: BoolArray, *, ours: bool
) -> tuple[NDArray[np.int32], list[str], str]:
    """Each kept row's owner, the labels, and their worth. In our table, numbers are names."""
    owner, labels = np.zeros(columns.length, np.int32), [""]
    if (named := columns.table.find(*_PERSON)) is not None:
        owner, labels = columns.labels(named)
    if any(labels) if ours else not all(map(_NUMBERED.fullmatch, labels)):

        def where(kept: int) -> str:
            return columns.where(int(np.flatnonzero(keep)[kept]))

        return owners(owner[keep], labels, "person", where), labels, "names"
    if (tracked := columns.table.find(*_TRACK)) is not None:
        owner, labels = columns.labels(tracked)
    return owner[keep], labels, "tracks" if tracked is not None and all(labels) else "order"


def _selected(columns: Columns, source: Source) -> BoolArray:
    keep = np.ones(columns.length, bool)
    for key in source.select:
        if column_key(key) not in OPTIONS:
            columns.table.require(key)
            index, held = columns.labels(columns.table.find(key) or 0)
            keep[keep] = selects(source, key, index[keep], held)
    if not keep.any():
        raise InputError(source.problem(f"{source.path.name} holds no skeleton; export it again."))
    return keep


def _times(
    columns: Columns, source: Source, timed: int | None, *, wide: bool
) -> NDArray[np.float64]:
    if timed is not None:
        scaled = option(source, "unit") == "ms" and "ms" not in words(columns.table.header[timed])
        return columns.times(timed) / 1000 if scaled else columns.times(timed)
    if (frame := columns.table.find(*_FRAME)) is not None:
        return np.asarray(columns.numbers(frame) / frame_rate(source), float)
    if not (wide and len(columns.table)):
        columns.table.require("time")
    return counted_times(source, columns.table)


def _rate(source: Source, time: NDArray[np.float64], owner: NDArray[np.int32]) -> float:
    rate = sampling_rate(source, np.unique(time[owner == np.bincount(owner).argmax()]), dated=False)
    if rate < _SLOWEST:
        raise InputError(
            source.problem(
                f"{source.path.name} has a frame every {1 / rate:.0f} seconds. If its times are "
                "milliseconds, write unit=ms in select."
            )
        )
    return rate


def _skeletons(
    time: NDArray[np.float64], owner: NDArray[np.int32], owners: int
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int32]]:
    """Each row's skeleton, and each skeleton's time and owner."""
    key, moments = pd.factorize(time, size_hint=1)
    key *= owners
    key += owner
    skeleton, keys = pd.factorize(key, size_hint=1)
    return skeleton.astype(np.int32), moments[keys // owners], (keys % owners).astype(np.int32)


def _long(
    columns: Columns, joint: int, keep: BoolArray, skeleton: NDArray[np.int32]
) -> tuple[FloatArray, str]:
    """The keypoints of each skeleton, and their model if names show it."""
    table = columns.table
    table.require("x", "y")
    index, held = columns.labels(joint)
    numbered = all(re.fullmatch(r"\d{1,3}(\.0*)?", name) for name in held)
    places = [int(float(name)) if numbered else named_joint(words(name)) for name in held]
    if not 0 <= max(places) < _MOST_KEYPOINTS or "" in held:
        raise InputError(
            f"{table.name}: {table.header[joint]} holds {listing(repr(name) for name in held)}; "
            "give every row a number from 0, or every row a name such as left_shoulder."
        )
    count = max(places) + 1 if numbered else JOINTS
    check_size((int(skeleton.max()) + 1) * count * len(POSE_VALUES), f"{table.name}, filled out,")
    place = np.array(places, np.int16)[index]
    del index
    cell = (skeleton * count + place[keep])[place[keep] >= 0]
    keep = keep & (place >= 0)
    values = np.full((skeleton.max() + 1, count, len(POSE_VALUES)), np.nan, np.float32)
    flat = values.reshape(-1, len(POSE_VALUES))
    for i, name in enumerate(POSE_VALUES):
        if (column := table.find(*(_CONFIDENCE if name == "visibility" else [name]))) is not None:
            written = columns.numbers(column)[keep].astype(np.float32, copy=False)
            flat[cell, i] = written
            if name == "x" and (other := (flat[cell, i] != written) & ~np.isnan(written)).any():
                raise InputError(
                    f"{columns.where(int(np.flatnonzero(keep)[other.argmax()]))}: another row has "
                    "the same time, person and joint. Add a column person, or choose with select."
                )
        elif name == "visibility":
            values[np.isfinite(values[..., 0]), i] = 1
    return values, "" if numbered else "blazepose"


def _wide(columns: Columns, source: Source, keep: BoolArray) -> tuple[FloatArray, str]:
    """As `_long`, from columns such as nose_x, X_LEFT_SHOULDER, x11 or kp_11_conf."""
    named: dict[tuple[int, int], int] = {}
    numbered: dict[str, dict[tuple[int, int], int]] = defaultdict(dict)
    for column, name in enumerate(map(words, columns.table.header)):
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
    places = named or max(numbered.values(), key=len, default={})
    if not places:
        raise InputError(
            source.problem(
                f"{source.path.name} holds no keypoints; it needs the columns joint, x and y, or "
                "a column to each coordinate, such as nose_x."
            )
        )
    first = 0 if named else min(min(places)[0], 1)
    count = JOINTS if named else max(places)[0] + 1 - first
    # MediaPipe Holistic's face and hands may follow its body. No model is known by such a count.
    count = min(count, _MOST_KEYPOINTS + 1)
    values = np.full((int(keep.sum()), count, len(POSE_VALUES)), np.nan, np.float32)
    values[..., -1] = 1
    for (joint, value), column in places.items():
        if joint - first < count:
            values[:, joint - first, value] = columns.numbers(column)[keep]
    return values, "blazepose" if named else ""
