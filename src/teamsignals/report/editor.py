"""Show who is who: camera frames with seats and skeletons, the player and the editor.

The player and the editor are scripts in `templates/`, which are given a meeting as JSON.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from math import dist, isfinite
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from teamsignals.core.evidence import View
from teamsignals.core.intervals import Spans, union, without
from teamsignals.core.results import MeetingResult
from teamsignals.core.study import Box, Source
from teamsignals.core.text import file_name, natural_order
from teamsignals.report.figures import Spec
from teamsignals.report.layout import Link, Recordings, render
from teamsignals.report.style import MUTED, PERSON_COLOURS, person_colours

EDITOR = "seats.html"

# What the editor plays of a voice: by convention, enough to know it.
SAMPLE_SPANS = 3
_LONGEST_SPAN = 6.0  # s
_SHORTEST_SPAN = 0.3  # s; about a syllable
_CLEARANCE = 0.25  # s kept from anyone else's speech, whose edges are known no better

_HEAD_JOINTS = (0, 2, 5, 7, 8)  # BlazePose's nose, eyes and ears
_PORTRAIT = 2.6  # a portrait's side over the widest distance between those, chosen by eye

# Chains of BlazePose joints: ear to ear by the eyes and nose, the mouth, the arms, the trunk.
_BONES = ((7, 2, 0, 5, 8), (9, 10), (19, 15, 13, 11, 12, 14, 16, 20), (11, 23, 24, 12))


@dataclass(frozen=True)
class Seat:
    """A seat to draw. `skeleton` is an SVG path."""

    number: int
    person: str
    box: Box
    skeleton: str


class Portrait(NamedTuple):
    """Where a person's head is: a `square` of x, y and side, in the frame of the `view`-th view."""

    view: int
    square: tuple[int, int, int]


def frames(views: Sequence[View], rows: Iterable[Source] = ()) -> list[tuple[View, list[Seat]]]:
    """Pair each view with its seats, numbered in the order of the `rows`, which naming keeps."""
    shown = sorted({person for view in views for person in view.seats}, key=natural_order)
    people = list(dict.fromkeys([*_seated(rows), *shown]))

    def seats(view: View) -> list[Seat]:
        return [
            Seat(number, person, view.seats[person], _skeleton_path(view.skeletons.get(person)))
            for number, person in enumerate(people, 1)
            if person in view.seats
        ]

    return [(view, seats(view)) for view in views]


def contact_sheet(views: Mapping[str, list[View]]) -> str:
    """Render one self-contained page with the seats of every camera, from each meeting's views."""
    meetings = [
        {
            "name": name,
            "frames": frames(shown),
            "colours": person_colours([{person for view in shown for person in view.seats}]),
        }
        for name, shown in views.items()
    ]
    return render("seats.html", figures=False, meetings=meetings)


def portraits(views: Sequence[View]) -> dict[str, Portrait]:
    """Find each person's largest head among the views, or else the top of their box."""
    heads, boxes = dict[str, list[Portrait]](), dict[str, Portrait]()
    for number, view in enumerate(views):
        for person, box in view.seats.items() if view.jpeg else ():
            side = min(box.width, box.height)
            boxes.setdefault(
                person, Portrait(number, (box.x + (box.width - side) // 2, box.y, side))
            )
            joints = view.skeletons.get(person, [])
            head = [joint for i, joint in enumerate(joints) if joint and i in _HEAD_JOINTS]
            widest = max((dist(*pair) for pair in combinations(head, 2)), default=0)
            if side := round(min(_PORTRAIT * widest, view.width, view.height)):
                corner = np.mean(head, axis=0) - side / 2
                x, y = corner.clip(0, (view.width - side, view.height - side)).astype(int).tolist()
                heads.setdefault(person, []).append(Portrait(number, (x, y, side)))
    return boxes | {name: max(found, key=lambda p: p.square[2]) for name, found in heads.items()}


def spoken_alone(result: MeetingResult, person: str, count: int = SAMPLE_SPANS) -> Spans:
    """Pick the `count` longest stretches in which only `person` speaks, the longest first."""
    turns = result.tables.turns
    times, theirs = turns[["start", "end"]].to_numpy(), (turns["person"] == person).to_numpy()
    others = union(times[~theirs] + np.array([-_CLEARANCE, _CLEARANCE]))
    alone = without(union(times[theirs]), others)
    alone = alone[alone[:, 1] - alone[:, 0] >= _SHORTEST_SPAN]
    longest = alone[np.argsort(alone[:, 0] - alone[:, 1], kind="stable")[:count]]
    # A turn's middle, since an unnoticed second voice is likeliest where the turn changes hands.
    spare = (np.diff(longest) - _LONGEST_SPAN).clip(0) / 2
    return np.asarray(longest + spare * [1, -1])


def playback(result: MeetingResult, recordings: Recordings) -> Spec | None:
    """Describe the meeting for the player, if it has a recording."""
    files = recordings.playlist(result.meeting.name)
    return {"start": result.start, "end": result.end, "files": files} if files else None


def seating(
    result: MeetingResult, recordings: Recordings, colours: Mapping[str, str]
) -> Spec | None:
    """Describe the meeting for the editor, if it has a picture or a voice.

    Rows are named by their place in recordings.csv. Each of the "stays" is one row's box.
    """
    name, rows = result.meeting.name, recordings.rows[result.meeting.name]
    if not result.meeting.of_kind("video", "audio"):
        return None
    filmed = {place: row for place, row in rows.items() if row.kind == "video"}
    cameras: dict[Path, Spec] = {}
    for number, view in enumerate(result.views):
        if view.jpeg and (path := _path_of(view, list(filmed.values()))):
            places = [place for place, row in filmed.items() if row.path == path]
            size = {"width": view.width, "height": view.height}
            camera = cameras.setdefault(
                path, {"name": view.name, "rows": places, **size, "views": []}
            )
            camera["views"].append({"number": number, "time": view.time})
    seated = [
        (camera, place, rows[place])
        for camera, described in enumerate(cameras.values())
        for place in described["rows"]
        if rows[place].person and rows[place].box
    ]
    people = _seated(row for *_, row in seated)
    voices = _voices(result, rows, people)
    if not (cameras or voices):
        return None
    return {
        "name": name,
        "team": result.meeting.team,
        "rows": list(rows),
        "cameras": list(cameras.values()),
        "colours": [colours.get(person, MUTED) for person in people],
        "spare": [colour for colour in PERSON_COLOURS if colour not in colours.values()] or [MUTED],
        "named": {place: row.person for place, row in rows.items() if row.person},
        "people": result.people,
        "labels": result.meeting.labels,
        "faces": [{"person": p, **found._asdict()} for p, found in portraits(result.views).items()],
        "samples": [
            {"person": person, "spans": spoken_alone(result, person).round(2).tolist()}
            for person in result.people
        ],
        "heard": bool(result.speech_observed)
        and all(r.voice for r in result.meeting.of_kind("audio", "turns")),
        "state": {
            "seats": [{"was": person, "name": person} for person in people],
            "stays": [
                {"row": place, "camera": camera, "seat": people.index(row.person), "box": row.box}
                | {"from": _finite(row.start), "to": _finite(row.end), "offset": row.clock.offset}
                for camera, place, row in seated
            ],
            "voices": voices,
        },
    }


def editor_files(
    results: Sequence[MeetingResult],
    recordings: Recordings,
    colours: Mapping[str, Mapping[str, str]],
    home: Link,
) -> Iterator[tuple[str, bytes]]:
    """Yield one editor for all of a study's meetings, so that their corrections end in one file.

    `colours` are by team. Pictures are separate files, and only those looked at are loaded.
    """
    meetings = []
    for result in results:
        if seats := seating(result, recordings, colours[result.meeting.team]):
            yield from picture_files(result, seats)
            meetings.append(seats | {"playback": playback(result, recordings)})
    if meetings:
        page = render(
            "editor.html", root="", trail=[home], recordings=recordings, meetings=meetings
        )
        yield EDITOR, page.encode()


def picture_files(result: MeetingResult, seats: Spec) -> list[tuple[str, bytes]]:
    """List the frames of a `seating` as files, and note in it the address of each."""
    files = []
    for view in (view for camera in seats["cameras"] for view in camera["views"]):
        path = f"pictures/{file_name(result.meeting.name)}/{view['number'] + 1}.jpg"
        view["picture"] = quote(path)
        files.append((path, result.views[view["number"]].jpeg))
    return files


def _seated(rows: Iterable[Source]) -> list[str]:
    return list(dict.fromkeys(r.person for r in rows if r.kind == "video" and r.person and r.box))


def _skeleton_path(joints: list[tuple[float, float] | None] | None) -> str:
    if not joints:
        return ""
    bones = ((joints[a], joints[b]) for chain in _BONES for a, b in pairwise(chain))
    return "".join(f"M{a[0]:.0f} {a[1]:.0f}L{b[0]:.0f} {b[1]:.0f}" for a, b in bones if a and b)


def _path_of(view: View, rows: Sequence[Source]) -> Path | None:
    """Find the file that a view shows. Cameras often use one name, each in another folder."""

    def fit(row: Source) -> tuple[bool, bool, float]:
        return (
            view.seats.get(row.person) == row.box,
            row.clock.offset <= view.time,
            row.clock.offset,
        )

    named = [row for row in rows if row.path.name == view.name]
    return max(named, key=fit).path if named else None


def _finite(time: float) -> float | None:
    return time if isfinite(time) else None


def _voices(result: MeetingResult, rows: Mapping[int, Source], seats: list[str]) -> list[Spec]:
    """List each diarised voice, and each person's microphones as one."""
    by_voice: dict[tuple[str, int], list[int]] = defaultdict(list)
    for place, row in rows.items():
        if row.kind == "audio" and row.person:
            by_voice[row.person, row.voice or 0].append(place)
    speakers, voices = set(result.tables.turns["person"]), list[Spec]()
    voice_counts = Counter(person for person, _ in by_voice)
    for (person, number), places in by_voice.items():
        first = rows[places[0]]
        channel = f", channel {first.channel}" if first.channel else ""
        voices.append(
            {
                "rows": places,
                "was": person,
                "label": f"Voice {number}" if number else person,
                "source": "" if number else first.path.name + channel,
                # A found voice was matched to its seat, and stays with it under any name.
                "seat": seats.index(person) if number and person in seats else None,
                "name": None,
                # Its name once parted from its seat. As "Voice 2" it would be matched again.
                "alone": f"Speaker {len(voices) + 1}" if person in seats else person,
                "speaks": person in speakers,
                # The row may be left from a voice that is no longer found. A guest's must stay.
                "removable": bool(number)
                and person not in result.meeting.guests
                and (person not in speakers or voice_counts[person] > 1),
            }
        )
    return sorted(voices, key=lambda voice: natural_order(str(voice["label"])))
