"""A meeting's `video` and `pose` rows: motion energy, skeletons, body signals and nods."""

from teamsignals.core.evidence import Evidence, View
from teamsignals.core.study import Meeting
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.video_bodies import Body, body_evidence, imported_bodies, take_skeletons


def gather(meeting: Meeting, job: Job, *, mouths: bool = False) -> Evidence:
    """What the pictures and skeletons show, on the meeting's clock."""
    evidence = Evidence()
    cameras: list[list[Body]] = []
    if meeting.of_kind("video"):
        from teamsignals.pipeline.video_cameras import filmed_bodies
        from teamsignals.pipeline.video_seats import seat
        from teamsignals.pipeline.video_views import views

        shots, evidence.notes = seat(meeting, job)
        evidence.views = [view for shot in shots for view in views(shot, job)]
        for shot in (shot for shot in shots if shot.rows):
            bodies, notes = filmed_bodies(shot, job, mouths=mouths)
            cameras.append(bodies)
            del bodies  # or the last camera's skeletons would be held twice below
            evidence.notes += notes
            evidence.sources += shot.rows
    cameras += imported_bodies(meeting, job, evidence)
    body_evidence(meeting, cameras, evidence)
    evidence.pose = take_skeletons(cameras)
    return evidence


def seat_views(meeting: Meeting, job: Job) -> list[View]:
    """Frames of each video that show who is where, from the looks alone."""
    from teamsignals.pipeline.video_seats import seat
    from teamsignals.pipeline.video_views import views

    return [view for shot in seat(meeting, job)[0] for view in views(shot, job)]
