"""Show who sits where: camera frames with seats and skeletons, the player and the seat editor.

The player and the editor are scripts in `templates/`, which are given a meeting as JSON.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isfinite
from pathlib import Path
from urllib.parse import quote

from teamsignals.core.evidence import View
from teamsignals.core.results import MeetingResult
from teamsignals.core.study import Box, Source
from teamsignals.core.text import file_name, natural_order
from teamsignals.report.figures import Spec
from teamsignals.report.layout import Link, Recordings, render
from teamsignals.report.style import MUTED, PERSON_COLOURS, person_colours

EDITOR = "seats.html"

# What the editor plays of a voice: by convention, enough to know it.
_EXAMPLE_TURNS = 5
_EXAMPLE_SECONDS = 6.0  # of each turn, at most

# Chains of BlazePose joints: ear to ear by the eyes and nose, the mouth, the arms, the trunk.
_BONES = ((7, 2, 0, 5, 8), (9, 10), (19, 15, 13, 11, 12, 14, 16, 20), (11, 23, 24, 12))


@dataclass(frozen=True)
class Seat:
    """A seat to draw. `skeleton` is an SVG path."""

    number: int
    person: str
    box: Box
    skeleton: str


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
        "rows": list(rows),
        "cameras": list(cameras.values()),
        "colours": [colours.get(person, MUTED) for person in people],
        "spare": [colour for colour in PERSON_COLOURS if colour not in colours.values()] or [MUTED],
        "named": {place: row.person for place, row in rows.items() if row.person},
        "people": result.people,
        "labels": result.meeting.labels,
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
            for view in (view for camera in seats["cameras"] for view in camera["views"]):
                path = f"pictures/{file_name(result.meeting.name)}/{view['number'] + 1}.jpg"
                view["picture"] = quote(path)
                yield path, result.views[view["number"]].jpeg
            meetings.append(seats | {"playback": playback(result, recordings)})
    if meetings:
        page = render(
            "editor.html", root="", trail=[home], recordings=recordings, meetings=meetings
        )
        yield EDITOR, page.encode()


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
    turns, voices = result.tables.turns, list[Spec]()
    for (person, number), places in by_voice.items():
        spans = turns[turns["person"] == person][["start", "end"]].to_numpy().round(2).tolist()
        longest = sorted(spans, key=lambda span: span[0] - span[1])[:_EXAMPLE_TURNS]
        first = rows[places[0]]
        channel = f", channel {first.channel}" if first.channel else ""
        voices.append(
            {
                "rows": places,
                "was": person,
                "label": f"Voice {number}" if number else person,
                "source": first.path.name + channel,
                # A found voice was matched to its seat, and stays with it under any name.
                "seat": seats.index(person) if number and person in seats else None,
                "name": None,
                # Its name once parted from its seat. As "Voice 2" it would be matched again.
                "alone": f"Speaker {len(voices) + 1}" if person in seats else person,
                "turns": [[a, min(b, a + _EXAMPLE_SECONDS)] for a, b in sorted(longest)],
            }
        )
    return sorted(voices, key=lambda voice: natural_order(str(voice["label"])))
