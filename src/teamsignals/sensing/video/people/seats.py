"""Resolve a meeting's video rows into track segments, each with a name, a box, and from and to.

Boxes and names that the study gives come first. Other people are tracked, and named P1, P2 and so
on, the same across the files of a split recording.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import count, product
from math import inf
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.intervals import duration, intersect, union
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.study import Box, Clock, Meeting, Source
from teamsignals.core.text import clock_time, name_key, natural_order
from teamsignals.formats.media.video import Video, open_video
from teamsignals.measure.tracking import Detections, cluster_tracklets
from teamsignals.sensing.job import Job, KeptTime
from teamsignals.sensing.video.boxes import (
    KeptVideo,
    SeatedVideo,
    TrackSegment,
    area,
    iou,
    overlap,
    same_seat,
)
from teamsignals.sensing.video.people.calls import Call, detect_call, is_split_screen
from teamsignals.sensing.video.people.rooms import track_room
from teamsignals.sensing.video.people.segments import reading_order

# Heuristic values.
_SPLIT_GAP_RANGE = (-2.0, 60.0)  # s from one file's end to the start of the same camera's next
_MIN_BOX_SIDE = 8  # pixels
_MIN_PROMINENCE_RATIO = 1.6  # over the next person, for someone to be a camera's main person


@dataclass
class VideoPart:
    """One file of a camera's recording, which may be split into several."""

    row: Source
    size: tuple[int, int]  # pixels
    duration: float  # s
    unnamed: list[list[TrackSegment]]  # the track segments of each person who has no name yet
    people: dict[str, list[TrackSegment]] = field(default_factory=dict)  # the same, by name


class _Tracked(NamedTuple):
    """Each person's track segments in a video, and the notes on them."""

    people: list[list[TrackSegment]]
    notes: list[Note]
    call: bool = False


def resolve_seats(meeting: Meeting, job: Job) -> tuple[list[SeatedVideo], list[Note]]:
    """Resolve a meeting's video rows into one row for each track segment.

    Returns each video with rows that all have a name, a box, and from and to; and notes on people
    who could not be found or identified.
    """
    cv2.setNumThreads(1)  # on pictures this small, OpenCV's own threads only spin
    rows = meeting.of_kind("video")
    videos = {path: open_video(path) for path in dict.fromkeys(row.path for row in rows)}
    unboxed = {row.path for row in rows if not row.box}
    # A box's from and to say who is in it, and not how much of the video is the meeting's.
    searched_rows = [replace(row, start=-inf, end=inf) if row.box else row for row in rows]
    kept = {
        path: KeptVideo.of(video, (row for row in searched_rows if row.path == path), job.kept)
        for path, video in videos.items()
    }
    calls = {p: detect_call(videos[p], job, kept[p]) if kept[p].seconds else None for p in videos}
    with ThreadPoolExecutor(job.threads) as pool:
        searched = pool.map(lambda p: _track_video(kept[p], calls[p], p in unboxed, job), videos)
        tracked = dict(zip(videos, searched, strict=True))
    split = {p for p in videos if kept[p].seconds and is_split_screen(videos[p], job, kept[p])}
    seated = {p: SeatedVideo(videos[p], [], tracked[p].call, split=p in split) for p in videos}
    unseated = []
    for row, people in zip(rows, _people_by_row(meeting, videos, tracked, job.kept), strict=True):
        for person, segments in people.items():
            resolved = (_segment_row(row, meeting.person(person), segment) for segment in segments)
            seated[row.path].rows.extend(new for new in resolved if new.start < new.end)
        anyone = people or tracked[row.path].people or tracked[row.path].notes
        if kept[row.path].seconds and not anyone:
            text = (
                f"Nobody was found in {row.path.name}; check that it shows people who "
                "move, or give each seat's box in recordings.csv."
            )
            unseated.append((row, Note(row.path.name, text, urgent=True)))
    if len(unseated) == len(meeting.sources):
        raise InputError(*(row.problem(note.text) for row, note in unseated))
    notes = [note for result in tracked.values() for note in result.notes]
    return list(seated.values()), notes + [note for _, note in unseated]


def free_names(taken: Iterable[str]) -> Iterator[str]:
    """Yield P1, P2 and so on, without those `taken`."""
    keys = set(map(name_key, taken))
    return (name for number in count(1) if name_key(name := f"P{number}") not in keys)


def name_people(parts: list[VideoPart], names: Iterator[str]) -> None:
    """Fill in each part's `people`, with the same names across the parts of one camera."""
    cameras: list[list[VideoPart]] = []
    for part in sorted(parts, key=lambda part: part.row.clock.offset):
        before = [camera for camera in cameras if _continues(part, camera[-1])]
        if before:
            max(before, key=lambda camera: _camera_similarity(part, camera[-1])).append(part)
        else:
            cameras.append([part])
    for camera in sorted(cameras, key=lambda camera: parts.index(camera[0])):
        _name_camera(camera, names)


def _track_video(kept: KeptVideo, call: Call | None, search: bool, job: Job) -> _Tracked:
    """Track a video's people, as a call or as a room, if any row needs a `search`."""
    video = kept.video
    notes = call.notes if call and (search or call.people) else []
    if not (search and kept.seconds):
        return _Tracked([], notes, bool(call))
    if call and call.people is not None:
        tracked = _Tracked(call.people, notes, True)
    else:
        people, unknown, screens = track_room(video, job, kept)
        notes = [*notes, *(_screen_note(video, screen) for screen in screens)]
        if unknown:
            notes = [*notes, _unidentified_note(video, unknown)]
        tracked = _Tracked(people, notes, bool(call))
    if len(tracked.people) > MAX_PEOPLE:
        raise InputError(
            f"{video.path.name} shows {len(tracked.people)} people, over the limit of "
            f"{MAX_PEOPLE}; give the boxes of the team's seats in recordings.csv."
        )
    return tracked


def _unidentified_note(video: Video, segments: list[TrackSegment]) -> Note:
    where = listing(
        f"box {' '.join(map(str, box))} from {clock_time(max(start, 0))} to "
        f"{clock_time(min(end, video.duration))}"
        for box, start, end in segments
    )
    text = (
        f"Looks alone do not show who is in {where} of the file, so that time is left out. If you "
        "know, add it to the results' recordings.csv with person, box, from and to."
    )
    return Note(video.path.name, text, urgent=True)


def _screen_note(video: Video, screen: Box) -> Note:
    text = (
        f"The face in box {' '.join(map(str, screen))} is on a screen, and is left out. If it is a "
        "member's, add a row with that box to the results' recordings.csv."
    )
    return Note(video.path.name, text)


def _people_by_row(
    meeting: Meeting, videos: dict[Path, Video], tracked: dict[Path, _Tracked], kept: KeptTime
) -> list[dict[str, list[TrackSegment]]]:
    """Give each video row its people by name, with their track segments."""
    rows = meeting.of_kind("video")
    given = [
        [TrackSegment(_clip_box(row, row.box, videos[row.path]))]
        if row.box
        else _main_person(
            row, tracked[row.path].people, KeptVideo.of(videos[row.path], [row], kept)
        )
        if row.person
        else []
        for row in rows
    ]
    claims = [
        _segment_row(row, "", segment)
        for row, claimed in zip(rows, given, strict=True)
        for segment in claimed
    ]

    def unclaimed(row: Source, segments: list[TrackSegment]) -> list[TrackSegment]:
        def clash(a: Source, b: Source) -> bool:
            meet = a.path == b.path and a.start < b.end and b.start < a.end
            return bool(meet and a.box and b.box and same_seat(a.box, b.box))

        return [
            segment
            for segment in segments
            if not any(clash(_segment_row(row, "", segment), c) for c in claims)
        ]

    parts: dict[tuple[Path, Clock], VideoPart] = {}
    for row, claimed in zip(rows, given, strict=True):
        if not row.person:
            video = videos[row.path]
            blank = VideoPart(row, (video.width, video.height), video.duration, [])
            part = parts.setdefault((row.path, row.clock), blank)
            if claimed:
                more = [claimed]
            else:
                more = [unclaimed(row, segments) for segments in tracked[row.path].people]
            part.unnamed += [
                segments for segments in more if segments and segments not in part.unnamed
            ]
            if claimed:
                order = reading_order(segments[0].box for segments in part.unnamed)
                part.unnamed.sort(key=lambda segments: order.index(segments[0].box))
    named = (meeting.person(row.person) for row in meeting.of_kind("video", "pose"))
    name_people(list(parts.values()), free_names(named))

    def people(row: Source, claimed: list[TrackSegment]) -> dict[str, list[TrackSegment]]:
        if row.person:
            return {row.person: claimed} if claimed else {}
        known = parts[row.path, row.clock].people
        if claimed:
            return {max(known, key=lambda name: iou(known[name][0].box, claimed[0].box)): claimed}
        return {
            name: left for name, segments in known.items() if (left := unclaimed(row, segments))
        }

    return list(map(people, rows, given))


def _clip_box(row: Source, box: Box, video: Video) -> Box:
    box = overlap(box, Box(0, 0, video.width, video.height))
    if min(box.width, box.height) < _MIN_BOX_SIDE:
        raise InputError(
            row.problem(
                f"the box covers next to nothing of {row.path.name}, which is {video.width}×"
                f"{video.height} pixels upright; give it as x y width height in pixels."
            )
        )
    return box


def _main_person(
    row: Source, people: list[list[TrackSegment]], kept: KeptVideo
) -> list[TrackSegment]:
    """Choose the person who is clearly the largest, most central and longest in view."""

    def prominence(segments: list[TrackSegment]) -> float:
        return sum(
            area(box)
            * (1 - abs((box.x + box.width / 2) / kept.video.width - 0.5))
            * duration(intersect(union([start, end]), kept.spans))
            for box, start, end in segments
        )

    ranked = sorted(people, key=prominence, reverse=True)
    if len(ranked) > 1 and prominence(ranked[0]) < _MIN_PROMINENCE_RATIO * prominence(ranked[1]):
        choices = "; ".join(" ".join(map(str, segments[0].box)) for segments in people)
        raise InputError(
            row.problem(
                f"{row.path.name} shows {len(people)} people, and which is {row.person} is not "
                f"clear. Give the box of their seat; from the left, those found are {choices}."
            )
        )
    return ranked[0] if ranked else []


def _segment_row(row: Source, person: str, segment: TrackSegment) -> Source:
    start, end = row.clock.to_meeting(segment.start), row.clock.to_meeting(segment.end)
    return replace(
        row, person=person, box=segment.box, start=max(row.start, start), end=min(row.end, end)
    )


def _continues(part: VideoPart, last: VideoPart) -> bool:
    """Check whether `part` can be the next file of the recording that `last` belongs to."""
    gap = part.row.clock.offset - last.row.clock.to_meeting(last.duration)
    later = part.row.clock.offset > last.row.clock.offset + last.duration / 2
    return later and part.size == last.size and _SPLIT_GAP_RANGE[0] <= gap <= _SPLIT_GAP_RANGE[1]


def _camera_similarity(part: VideoPart, last: VideoPart) -> tuple[int, int]:
    """Rank cameras that were split at the same moment: by shared seats, then by path."""
    seats = sum(same_seat(a[0].box, b[-1].box) for a in part.unnamed for b in last.unnamed)
    return seats, sum(a == b for a, b in zip(str(part.row.path), str(last.row.path), strict=False))


def _identify_across(camera: list[VideoPart]) -> list[int]:
    """Number the unnamed people of all a camera's parts, by where each begins and ends a part."""
    ends = [
        # Parts lie 100 apart in time, and whoever stayed longest is nearest to the next one.
        (index, 100 * index + when, segments[at].box)
        for index, part in enumerate(camera)
        for segments in part.unnamed
        for at, when in ((0, 0), (-1, 50 + 49 * min(segments[-1].end / part.duration, 1)))
    ]
    if not ends:
        return []
    frame, time, boxes = map(np.array, zip(*ends, strict=True))
    x, y, width, height = boxes.T
    corners = np.column_stack([x + 1j * y, x + width + 1j * (y + height)])
    tracklets = list(np.arange(len(ends)).reshape(-1, 2))
    people = cluster_tracklets(Detections(frame, time, corners, width / 2), tracklets).people
    number = {row: person for person, rows in enumerate(people) for row in rows}
    return [number[rows[0]] for rows in tracklets]


def _name_camera(camera: list[VideoPart], names: Iterator[str]) -> None:
    """Name the people of one camera's parts, each the same in all of them."""
    latest: dict[str, Box] = {}
    named: dict[int, str] = defaultdict(names.__next__)
    numbers = iter(_identify_across(camera))
    for part in camera:
        for segments in part.unnamed:
            name = named[next(numbers)]
            # One box keeps motion energy comparable.
            if len(segments) == 1 and name in latest and same_seat(latest[name], segments[0].box):
                segments = [segments[0]._replace(box=latest[name])]
            part.people[name], latest[name] = segments, segments[-1].box
    # Someone may have been missed in a file, so their seat is measured unless it is another's.
    for part, (name, box) in product(camera, latest.items()):
        taken = (segment.box for segments in part.people.values() for segment in segments)
        if name not in part.people and not any(same_seat(box, other) for other in taken):
            part.people[name] = [TrackSegment(box)]
    for part in camera:
        part.people = {name: part.people[name] for name in sorted(part.people, key=natural_order)}
