"""From a meeting's video rows to one row for each person, with a name and a seat."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from teamsignals.core.errors import InputError, Note
from teamsignals.core.evidence import View
from teamsignals.core.limits import MOST_PEOPLE
from teamsignals.core.signal import JOINTS, POSE_VALUES, FloatArray, IntArray
from teamsignals.core.study import Box, Clock, Meeting, Source
from teamsignals.extract.boxes import agreement, area, others_than, overlap, same_seat
from teamsignals.extract.joints import VISIBILITY
from teamsignals.extract.seats import find_seats, look_count, reading_order
from teamsignals.extract.sighting import occupant
from teamsignals.formats.media import unreadable
from teamsignals.formats.video import Pixels, Video, open_video, read_frames, sparse_frames
from teamsignals.pipeline.identity import named_file
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.video_names import Take, free_names, name_people
from teamsignals.pipeline.video_shots import Shot
from teamsignals.weights.yolo import open_detector

_LEAST_SEAT = 8  # pixels a side
_MAIN = 1.6  # times the next seat's prominence, for someone to be a camera's main person
_VIEW_PIXELS, _VIEW_QUALITY = 1280, 85
_VIEW_TIMES = (0.5, 0.8, 0.2)  # shares of the recording, tried until a frame shows everyone


@dataclass(frozen=True)
class Seats:
    VERSION: ClassVar[int] = 2

    boxes: IntArray  # (seat, 4)


@dataclass(frozen=True)
class Still:
    VERSION: ClassVar[int] = 1

    time: float
    jpeg: Pixels
    joints: FloatArray  # (seat, joint, value)


def seat(meeting: Meeting, job: Job) -> tuple[list[Shot], list[Note]]:
    """The videos that show someone, and a note on each row for which nobody was found."""
    cv2.setNumThreads(1)  # on pictures this small, OpenCV's own threads only spin
    rows = meeting.of_kind("video")
    videos = {path: open_video(path) for path in dict.fromkeys(row.path for row in rows)}
    unboxed = list(dict.fromkeys(row.path for row in rows if not row.box))
    with ThreadPoolExecutor(job.threads) as pool:
        found = dict(zip(unboxed, pool.map(lambda p: _found(videos[p], job), unboxed), strict=True))
    seated = _people(meeting, videos, found)
    shots: dict[Path, Shot] = {}
    unseated = []
    for row, people in zip(rows, seated, strict=True):
        for person, box in people.items():
            shot = shots.setdefault(row.path, Shot(videos[row.path], []))
            shot.rows.append(replace(row, person=meeting.person(person), box=box))
        if not people and not found[row.path]:
            text = (
                f"Nobody was found in {row.path.name}; check that it shows seated people who "
                "move, or give each seat's box in recordings.csv."
            )
            unseated.append((row, Note(row.path.name, text, urgent=True)))
    if unseated and not shots and len(rows) == len(meeting.sources):
        raise InputError(*(row.problem(note.text) for row, note in unseated))
    return list(shots.values()), [note for _, note in unseated]


def view(shot: Shot, job: Job) -> View:
    """A frame in which as many seats as may be are taken, with their skeletons."""
    video, seats = shot.video, shot.seats
    still = job.cache.step(Still, video.path, seats, lambda: _still(video, seats))
    time = shot.rows[0].clock.to_meeting(still.time)
    # Of a person's several rows, the last one listed here wins: the one that holds now.
    rows = sorted(shot.rows, key=lambda row: row.start <= time < row.end)
    boxes = {row.person: row.box for row in rows if row.box}
    least = job.settings.video.min_visibility
    skeletons = {
        person: [(float(j[0]), float(j[1])) if j[VISIBILITY] >= least else None for j in joints]
        for person, box in boxes.items()
        if np.isfinite(joints := still.joints[seats.index(box)]).any()
    }
    jpeg = still.jpeg.tobytes()
    return View(video.path.name, time, jpeg, video.width, video.height, boxes, skeletons)


def _people(
    meeting: Meeting, videos: dict[Path, Video], found: dict[Path, list[Box]]
) -> list[dict[str, Box]]:
    """For each video row, its people and their seats."""
    rows = meeting.of_kind("video")
    given = [
        [_within(row, row.box, videos[row.path])]
        if row.box
        else _main(row, found[row.path], videos[row.path])
        if row.person
        else []
        for row in rows
    ]

    def unclaimed(box: Box, path: Path) -> bool:
        claimed = (b for row, own in zip(rows, given, strict=True) if row.path == path for b in own)
        return not any(same_seat(box, other) for other in claimed)

    takes: dict[tuple[Path, Clock], Take] = {}
    for row, own in zip(rows, given, strict=True):
        if not row.person:
            video = videos[row.path]
            blank = Take(row, (video.width, video.height), video.duration, [])
            take = takes.setdefault((row.path, row.clock), blank)
            more = own or [box for box in found[row.path] if unclaimed(box, row.path)]
            take.boxes = reading_order({*take.boxes, *more})
    named = (meeting.person(row.person) for row in meeting.of_kind("video", "pose"))
    name_people(list(takes.values()), free_names(named))

    def people(row: Source, own: list[Box]) -> dict[str, Box]:
        if row.person:
            return {row.person: own[0]} if own else {}
        known = takes[row.path, row.clock].people
        if own:
            return {max(known, key=lambda name: agreement(known[name], own[0])): own[0]}
        return {name: box for name, box in known.items() if unclaimed(box, row.path)}

    return list(map(people, rows, given))


def _found(video: Video, job: Job) -> list[Box]:
    path = job.settings.video.detector

    def look() -> Seats:
        detector = open_detector(Path(path)) if path else None
        boxes = find_seats(sparse_frames(video, look_count(video)), video, detector)
        return Seats(np.array(boxes, int).reshape(-1, 4))

    boxes = job.cache.step(Seats, video.path, [named_file(path)] if path else (), look).boxes
    if len(boxes) > MOST_PEOPLE:
        raise InputError(
            f"{video.path.name} shows {len(boxes)} people, over the limit of {MOST_PEOPLE}; "
            "give the boxes of the team's seats in recordings.csv."
        )
    return [Box(*box) for box in boxes.tolist()]


def _within(row: Source, box: Box, video: Video) -> Box:
    box = overlap(box, Box(0, 0, video.width, video.height))
    if min(box.width, box.height) < _LEAST_SEAT:
        raise InputError(
            row.problem(
                f"the box covers next to nothing of {row.path.name}, which is {video.width}×"
                f"{video.height} pixels upright; give it as x y width height in pixels."
            )
        )
    return box


def _main(row: Source, boxes: list[Box], video: Video) -> list[Box]:
    """The seat of whoever is clearly the largest and most central, if anyone is in view."""

    def prominence(box: Box) -> float:
        return area(box) * (1 - abs((box.x + box.width / 2) / video.width - 0.5))

    ranked = sorted(boxes, key=prominence, reverse=True)
    if len(ranked) > 1 and prominence(ranked[0]) < _MAIN * prominence(ranked[1]):
        choices = "; ".join(" ".join(map(str, box)) for box in boxes)
        raise InputError(
            row.problem(
                f"{row.path.name} shows {len(boxes)} people, and which is {row.person} is not "
                f"clear. Give the box of their seat; from the left, those found are {choices}."
            )
        )
    return ranked[:1]


def _still(video: Video, seats: list[Box]) -> Still:
    best = None
    for share in _VIEW_TIMES:
        frame = next(read_frames(video, share * video.duration), None)
        if frame is None:
            continue
        people = [occupant(frame, box, others_than(box, seats)) for box in seats]
        if best is None or sum(map(bool, people)) > sum(map(bool, best[1])):
            best = frame, people
        if all(people):
            break
    if best is None:
        raise unreadable(video.path)
    frame, people = best
    scale = min(1, _VIEW_PIXELS / max(video.width, video.height))
    size = round(video.width * scale), round(video.height * scale)
    picture = frame.colour((0, 0, video.width, video.height), *size)[..., ::-1]
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _VIEW_QUALITY])
    nobody = np.full((JOINTS, len(POSE_VALUES)), np.nan)
    return Still(frame.time, jpeg, np.array([p.joints if p else nobody for p in people]))
