"""Read rows of kind pose, and assign each skeleton to a person.

Where a file names no one, `measure.tracking` finds the people by where their joints are. The
thresholds here are set by convention, unless a comment gives their source.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core import scratch
from teamsignals.core.errors import InputError, listing
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.samples import Samples, Series, rows_by
from teamsignals.core.signal import JOINTS, POSE_VALUES, VIDEO_RATE, FloatArray, runs
from teamsignals.core.study import Source
from teamsignals.core.text import name_key
from teamsignals.formats.devices.timestamps import drop_isolated
from teamsignals.formats.select import option
from teamsignals.formats.signature import Format, always
from teamsignals.formats.skeletons.folders import is_openpose, is_yolo, read_folder
from teamsignals.formats.skeletons.models import Detections, Points
from teamsignals.formats.skeletons.tables import (
    OPTIONS,
    holds_keypoints,
    read_pose_table,
    table_start,
)
from teamsignals.formats.tables.parquet import is_result_file
from teamsignals.measure import tracking

CHANNELS = tuple(f"{joint}.{value}" for joint in range(JOINTS) for value in POSE_VALUES)

# Tracking.
_MAX_DISTANCE = 0.5  # mean distance between one person's joints, in body diagonals
_MIN_PRESENCE_SHARE = 0.1  # of the most detected person's frames, to count as a person
_MIN_PRESENCE = 60.0  # s that count as a person whatever their share
_MAX_OVERLAP = 0.5  # share of a tracklet's frames in which its person is already detected

_PERSON_KEYS = ("track", "person")  # keys of `select` that do not change how a file is read
_MIN_PIXEL_COORDINATE = 3.0  # coordinates typically below this are normalised, or in metres
_SAMPLED_SKELETONS = 1000  # from which that is judged
_STABLE_LABEL_SHARE = 0.95  # of a person's skeletons that must bear one label

# Recognising an earlier run's skeletons.
_GRID_TOLERANCE = 0.1  # frames by which a time may have been rounded in saving
_ORIGIN_TOLERANCE = 0.1  # shoulder widths from the origin to the shoulders' midpoint
_MIN_VISIBILITY = 0.25  # visibility below which the default settings mask a joint
_MAX_FILLED_GAP = 1.0  # s; twice the longest gap that the default settings fill

_Index = NDArray[np.intp]

SkeletonReader = Callable[[Source], Detections]


class _Person(NamedTuple):
    name: str
    tracks: list[str]  # what `track=` may call them
    series: Series


@dataclass(frozen=True)
class Skeletons(Samples):
    """People's joints. `filtered` marks an earlier run's, which must not be smoothed again."""

    filtered: bool = False


FORMATS: tuple[Format[SkeletonReader], ...] = (
    Format("OpenPose", is_openpose, read_folder, always("pose")),
    Format("YOLO labels", is_yolo, read_folder, always("pose")),
)
PLAIN_TABLE: Format[SkeletonReader] = Format(
    "table of keypoints", holds_keypoints, read_pose_table, always("pose")
)


def read_all_skeletons(sources: Sequence[Source]) -> list[Skeletons]:
    """Read each row's skeletons in the file's time, as `CHANNELS` with NaN if unknown.

    People have the file's names, or are P1, P2, … from left to right. A row with a `person`, a
    `box` or a `track` gives that one person. A file is read once for all the people in it, and
    its notes come with its first row.
    """
    files: dict[object, tuple[list[_Person], Skeletons]] = {}
    results = []
    for source in sources:
        options = sorted(
            item for item in source.select.items() if name_key(item[0]) not in _PERSON_KEYS
        )
        key = (source.path, source.rate, *options)
        everyone, common = files.get(key) or _read_file(source)
        files[key] = everyone, replace(common, notes=())
        people = {source.person or p.name: p.series for p in _choose_people(everyone, source)}
        results.append(replace(common, people=people))
    return results


def skeletons_start(source: Source) -> datetime | None:
    """Return the date at which a row's file begins, if its times are dates."""
    return None if source.path.is_dir() else table_start(source)


def _read_file(source: Source) -> tuple[list[_Person], Skeletons]:
    """Read everyone in a file, and the rate, start and notes that they have in common."""
    name = source.path.name
    if source.path.is_dir() and (
        unknown := [k for k in source.select if name_key(k) not in OPTIONS]
    ):
        text = f"a folder of frames has no {unknown[0]} to select by; use {listing(OPTIONS)}."
        raise InputError(source.problem(text))
    detections = read_folder(source) if source.path.is_dir() else read_pose_table(source)
    values = detections.values
    detected = np.concatenate(
        [np.isfinite(values[rows, :, 0]).any(axis=1) for rows in scratch.blocks(values)]
    )
    if not detected.any():
        raise InputError(source.problem(f"no one was detected in {name}; remove the row."))
    _to_pixels(detections, source)
    if detections.identity == "names":
        groups = [
            _drop_duplicates(detections, rows, source)
            for rows in rows_by(detections.owner, detections.time)
        ]
        names = [detections.labels[detections.owner[rows[0]]] for rows in groups]
        tracks, surplus = [[name] for name in names], "written twice"
    else:
        detections = detections._replace(
            time=detections.time[detected],
            values=scratch.take(values, np.flatnonzero(detected)),
            owner=detections.owner[detected],
        )
        groups = _group_by_person(detections)
        names, tracks = [f"P{i + 1}" for i in range(len(groups))], _track_labels(detections, groups)
        surplus = "seen too briefly to be a person, or a second detection of one"
    if len(groups) > MAX_PEOPLE:
        raise InputError(
            source.problem(
                f"{name} holds {len(groups)} people, over the limit of {MAX_PEOPLE}; "
                "export one meeting, from a camera that stands still."
            )
        )
    flat = detections.values.reshape(len(detections.time), -1)
    # Rows stand in for their skeletons, which are then copied once.
    kept = [
        drop_isolated(Series(detections.time[rows], rows.astype(float)), detections.rate)
        for rows in groups
    ]
    by_person = scratch.take(flat, np.concatenate([each.values for each in kept]).astype(np.intp))
    parts = np.split(by_person, np.cumsum([len(each.time) for each in kept[:-1]], dtype=int))
    series = [Series(each.time, part) for each, part in zip(kept, parts, strict=True)]
    placed = sum(map(len, groups))
    left_out = {surplus: len(flat) - placed, "timed far from all others": placed - len(by_person)}
    notes = detections.notes + tuple(
        f"Left out {count:,} of the {len(flat):,} skeletons in {name}: {reason}."
        for reason, count in left_out.items()
        if count
    )
    filtered = detections.result_layout and (is_result_file(source.path) or _looks_filtered(series))
    common = Skeletons(
        {},
        CHANNELS,
        detections.rate,
        started_at=detections.started_at,
        notes=notes,
        labelled=detections.identity != "names",
        filtered=filtered,
    )
    return list(map(_Person, names, tracks, series)), common


def _to_pixels(detections: Detections, source: Source) -> None:
    """Scale normalised coordinates to pixels in place, so that angles and sizes are right."""
    xy = detections.values[..., :2]
    sample = scratch.sample(xy, _SAMPLED_SKELETONS)
    known = sample[np.isfinite(sample).all(axis=-1)]
    if not len(known) or np.median(np.abs(known).max(axis=-1)) > _MIN_PIXEL_COORDINATE:
        return
    if np.median(known[:, 1]) < 0:  # above the hips, which are the origin
        raise InputError(
            source.problem(
                f"x and y in {source.path.name} are metres from the hips; export the landmarks in "
                "the picture as x and y, with these as world_x, world_y and world_z."
            )
        )
    size = re.fullmatch(r"([1-9]\d*) *[x×] *([1-9]\d*)", option(source, "size").lower())
    if not size:
        raise InputError(
            source.problem(
                f"x and y in {source.path.name} are shares of the picture; write its width and "
                "height in select, for example size=1920x1080"
            )
        )
    for rows in scratch.blocks(xy):
        xy[rows] *= np.array(size.groups(), np.float32)


def _drop_duplicates(detections: Detections, rows: _Index, source: Source) -> _Index:
    """Drop the repeated ones among a person's `rows`, which are in order of time."""
    again = np.flatnonzero(np.diff(detections.time[rows]) == 0)
    for first, second in scratch.paged(zip(rows[again], rows[again + 1], strict=True)):
        if not np.array_equal(detections.values[first], detections.values[second], equal_nan=True):
            person = detections.labels[detections.owner[first]]
            raise InputError(
                source.problem(
                    f"{source.path.name} has two skeletons of {person} "
                    f"at {detections.time[first]:g} s. Remove one, or choose rows with select."
                )
            )
    return np.delete(rows, again + 1)


def _group_by_person(detections: Detections) -> list[_Index]:
    """Return each person's detections in order of time, from the leftmost person."""
    order = np.argsort(detections.time, kind="stable")
    time, place = detections.time[order], np.argsort(order)
    point, size = np.empty((len(time), JOINTS), np.complex64), np.empty(len(time), np.float32)
    for block in scratch.blocks(detections.values):
        points = detections.values[block, :, 0] + 1j * detections.values[block, :, 1]
        point[place[block]], size[place[block]] = points, _diagonal(points)
    _, frame = np.unique(time, return_inverse=True)
    found = tracking.Detections(frame, time, point, _MAX_DISTANCE * size)
    given = detections.identity == "tracks"
    tracklets = rows_by(detections.owner[order]) if given else tracking.link_tracklets(found)
    length = np.zeros(len(time), int)
    for rows in tracklets:
        length[rows] = len(rows)
    groups = []
    for rows in tracking.cluster_tracklets(found, tracklets, max_overlap=_MAX_OVERLAP).people:
        rows = rows[np.lexsort((-length[rows], frame[rows]))]  # of two in a frame, the steadier
        groups.append(rows[np.diff(frame[rows], prepend=-1) > 0])
    least = min(_MIN_PRESENCE_SHARE * max(map(len, groups)), _MIN_PRESENCE * detections.rate)
    kept = [rows for rows in groups if len(rows) >= least]
    kept.sort(key=lambda rows: float(np.nanmedian(point[rows].real)))
    return [order[rows] for rows in kept]


def _diagonal(point: Points) -> FloatArray:
    """Measure the diagonal of the box around each skeleton of shape (..., joint)."""
    width, height = (
        np.fmax.reduce(axis, axis=-1) - np.fmin.reduce(axis, axis=-1)
        for axis in (point.real, point.imag)
    )
    return np.asarray(np.fmax(np.hypot(width, height), 1e-6))


def _track_labels(detections: Detections, groups: list[_Index]) -> list[list[str]]:
    """List each person's track labels: the file's if they are stable, or else 0, 1, …."""
    if detections.identity == "tracks":
        return [
            [detections.labels[i] for i in np.unique(detections.owner[rows])] for rows in groups
        ]
    counts = [np.bincount(detections.owner[rows]) for rows in groups]
    commonest = [detections.labels[int(count.argmax())] for count in counts]
    steady = all(count.max() >= _STABLE_LABEL_SHARE * count.sum() for count in counts)
    if steady and all(commonest) and len(set(commonest)) == len(commonest):
        return [[label] for label in commonest]
    return [[str(i)] for i in range(len(groups))]


def _looks_filtered(everyone: Sequence[Series]) -> bool:
    """Recognise the results' pose.parquet after another program saved it without its mark.

    Ours lies on the video grid, has its hidden joints masked, and measures world coordinates
    from between the shoulders, where pose models measure them from between the hips.
    """
    for time, flat in scratch.paged(everyone):
        values = flat.reshape(len(time), JOINTS, len(POSE_VALUES))
        if np.abs(time * VIDEO_RATE - np.rint(time * VIDEO_RATE)).max() > _GRID_TOLERANCE:
            return False
        left, right = values[:, 11, 2:5], values[:, 12, 2:5]  # the shoulders' world coordinates
        off, width = (np.linalg.norm(v, axis=1) for v in ((left + right) / 2, left - right))
        if np.sum(off > _ORIGIN_TOLERANCE * width) > np.sum(off <= _ORIGIN_TOLERANCE * width):
            return False
        unmasked = (values[..., -1] < _MIN_VISIBILITY) & np.isfinite(values[..., 0])
        if any((np.diff(runs(joint)) > _MAX_FILLED_GAP * VIDEO_RATE).any() for joint in unmasked.T):
            return False
    return True


def _choose_people(everyone: list[_Person], source: Source) -> list[_Person]:
    """Pick the person that the row's track, person or box means, or everyone if it has none."""
    track, called = name_key(option(source, "track")), name_key(option(source, "person"))
    if track:
        asked, chosen = f"track {track}", [p for p in everyone if track in map(name_key, p.tracks)]
    elif called:
        asked = f"person {option(source, 'person')}"
        chosen = [p for p in everyone if called in map(name_key, (p.name, *p.tracks))]
    elif box := source.box:
        asked = "box"
        offsets = [_median_position(person) - (box.x, box.y) for person in everyone]
        inside = [((offset >= 0) & (offset <= box[2:])).all() for offset in offsets]
        chosen = [person for person, within in zip(everyone, inside, strict=True) if within]
    elif source.person:
        asked = f"person {source.person}"
        chosen = [p for p in everyone if name_key(p.name) == name_key(source.person)]
        chosen = chosen or everyone
    else:
        return everyone
    if len(chosen) == 1:
        return chosen
    described = (
        f"{p.name} (track={p.tracks[0]}, at x = {_median_position(p)[0]:.0f})" for p in everyone
    )
    raise InputError(
        source.problem(
            f"the row's {asked} does not pick one person from {source.path.name}, which holds "
            f"{listing(described)}. Write in select, for example, track={everyone[0].tracks[0]}"
        )
    )


def _median_position(person: _Person) -> NDArray[np.float32]:
    """Find the median x and y of a person's joints."""
    xy = person.series.values.reshape(-1, len(POSE_VALUES))[:, :2]
    known = xy[np.isfinite(xy).all(axis=1)]
    scratch.page_out()
    return np.asarray(np.median(known, axis=0) if len(known) else [np.nan] * 2, np.float32)
