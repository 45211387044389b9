"""Gather a meeting's `video` and `pose` rows: who sits where, skeletons and `VIDEO_SIGNALS`.

A meeting with only tables of skeletons needs no decoder, so that is imported where it is used.
"""

from dataclasses import replace
from pathlib import Path

from teamsignals.core.evidence import Evidence, View
from teamsignals.core.intervals import intersect, union_of
from teamsignals.core.study import Meeting
from teamsignals.sensing.job import Job, KeptTime
from teamsignals.sensing.placing import row_spans
from teamsignals.sensing.video.bodies import Body, imported_bodies, take_skeletons
from teamsignals.sensing.video.signals import add_body_signals


def gather(meeting: Meeting, job: Job) -> Evidence:
    """Extract what pictures and skeletons show, on the meeting's clock; `mouths` for linking."""
    evidence = Evidence()
    cameras: list[list[Body]] = []
    lengths: dict[Path, float] = {}
    if meeting.of_kind("video"):
        from teamsignals.sensing.video.cameras import filmed_bodies, views
        from teamsignals.sensing.video.people.seats import resolve_seats

        shots, evidence.notes = resolve_seats(meeting, job)
        lengths = {shot.video.path: shot.video.duration for shot in shots}
        given = {meeting.person(row.person) for row in meeting.of_kind("video")}
        given.update(member.person for member in meeting.members if member.aliases)
        evidence.labels = [r.person for shot in shots for r in shot.rows if r.person not in given]
        evidence.views = [view for shot in shots for view in views(shot, job)]
        for shot in (shot for shot in shots if shot.rows):
            bodies, notes = filmed_bodies(shot, job)
            cameras.append(bodies)
            evidence.notes += notes
            evidence.sources += shot.rows
    cameras += imported_bodies(meeting, job, evidence)
    add_body_signals(meeting, cameras, evidence)
    if not any(cameras):
        evidence.start, evidence.end = _left_out_extent(meeting, lengths, job)
    evidence.pose = take_skeletons(cameras)
    return evidence


def seat_views(meeting: Meeting, job: Job) -> list[View]:
    """Pick frames of each video that show who is where, without running the whole pass."""
    from teamsignals.sensing.video.cameras import views
    from teamsignals.sensing.video.people.seats import resolve_seats

    job = replace(job, kept=KeptTime.of(meeting))
    return [view for shot in resolve_seats(meeting, job)[0] for view in views(shot, job)]


def _left_out_extent(meeting: Meeting, lengths: dict[Path, float], job: Job) -> tuple[float, float]:
    """Return the time of videos that show nobody because all of it is left out."""
    spans = union_of(row_spans(row, 0.0, lengths[row.path]) for row in meeting.of_kind("video"))
    if not len(spans) or len(intersect(spans, job.kept.spans("video"))):
        return 0.0, 0.0
    return float(spans[0, 0]), float(spans[-1, 1])
