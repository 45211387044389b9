"""From a session's raw records to evidence, by the functions that `analyze` uses."""

from dataclasses import dataclass, replace

from teamsignals.core.errors import Note
from teamsignals.core.evidence import Evidence, View
from teamsignals.core.settings import Settings
from teamsignals.core.signal import VIDEO_RATE, ticks
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import natural_order
from teamsignals.extract.levels import FRAME_RATE
from teamsignals.pipeline.linking import hinter, link_notes
from teamsignals.pipeline.meeting import merge
from teamsignals.pipeline.sound import room_evidence
from teamsignals.pipeline.video_bodies import body_evidence, take_skeletons
from teamsignals.pipeline.video_cameras import bodies_of
from teamsignals.pipeline.video_shots import Shot
from teamsignals.realtime.filming import Filmed
from teamsignals.realtime.hearing import Heard


@dataclass(frozen=True)
class Taken:
    """What was measured of a `meeting` of one row, from `start` seconds into the session."""

    meeting: Meeting
    start: int
    filmed: Filmed | None
    heard: Heard | None

    def __bool__(self) -> bool:
        return bool((self.filmed and self.filmed.people) or self.heard)


def evidence_of(
    taken: Taken, settings: Settings, *, last: float | None = None
) -> tuple[Meeting, Evidence]:
    """The evidence, with time counted from `taken.start`: all of it, or of its `last` seconds."""
    meeting, (row,), parts = taken.meeting, taken.meeting.sources, {}
    if taken.filmed:
        parts["video"] = _seen(taken.filmed, row, settings)
    if heard := taken.heard:
        sound = room_evidence(row, heard.level, heard.prints, settings.speech, hinter(parts))
        sound.sources[:0] = [row] if row.kind == "audio" else []
        parts["sound"] = replace(sound, end=len(heard.level) / FRAME_RATE)
    notes: list[Note] = list(link_notes(parts, {}))
    if last is not None:
        end = int(ticks(max(part.end for part in parts.values()), VIDEO_RATE)) / VIDEO_RATE
        meeting = replace(meeting, start=max(end - last, 0.0), end=end)
    return merge(meeting, parts, notes)


def _seen(filmed: Filmed, row: Source, settings: Settings) -> Evidence:
    video, people = filmed.video, sorted(filmed.people, key=natural_order)
    rows = [
        replace(row, person=person, box=box, start=start, end=end)
        for person in people
        for box, start, end in filmed.people[person]
    ]
    evidence = Evidence(sources=rows, notes=list(filmed.notes))
    if rows:
        shot = Shot(video, rows, filmed.call)
        bodies, notes = bodies_of(shot, filmed.pieces, filmed.records, settings.video)
        body_evidence(Meeting("", "", ()), cameras := [bodies], evidence)
        evidence.pose = take_skeletons(cameras)
        evidence.notes += notes
        first = {person: filmed.people[person][0].box for person in people}
        evidence.views = [View(video.path.name, 0.0, b"", video.width, video.height, first, {})]
    return evidence
