"""The sample study: simulated teams with everyday names, one of whose meetings is filmed."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from teamsignals.api.simulation import simulate_study
from teamsignals.app.workspace import Workspace
from teamsignals.core.study import Meeting, Member
from teamsignals.formats.study.writer import study_table_files
from teamsignals.simulate.design import Design

DESIGN = Design(
    teams=2,
    meetings=5,
    people=(3, 4),
    minutes=12,
    kinds=("video", "audio", "turns", "motion"),
    media_meetings=1,
    media_minutes=1,
    seed=15,
)
# The simulator's teams, and what they and their people are called here.
_TEAMS = {
    "sim-A": ("Blue", ("Ann", "Bob", "Cleo", "Dev")),
    "sim-B": ("Green", ("Eve", "Finn", "Gita", "Hal")),
}


def write_sample(workspace: Workspace) -> None:
    """Write the sample study and queue its meetings, unless it is there."""
    with workspace.lock:
        if workspace.recordings_table:
            return
        workspace.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=workspace.folder.parent) as scratch:
            made = Workspace(simulate_study(Path(scratch, "study").resolve(), DESIGN))
            study = made.study()
            study = replace(study, meetings=tuple(map(_renamed, study.meetings)))
            for name, content in study_table_files(study, made.folder).items():
                (made.folder / name).write_bytes(content)
            made.queue = {meeting.name for meeting in study.meetings}
            shutil.rmtree(workspace.folder)
            made.folder.rename(workspace.folder)


def _renamed(meeting: Meeting) -> Meeting:
    team, people = _TEAMS[meeting.team]
    names = {member.person: name for member, name in zip(meeting.members, people, strict=False)}
    return replace(
        meeting,
        name=f"{team}, week {meeting.name.rpartition('-')[2]}",
        team=team,
        sources=tuple(replace(row, person=names.get(row.person, "")) for row in meeting.sources),
        members=tuple(Member(name, aliases=(old,)) for old, name in names.items()),
    )
