"""Reports of planted meetings, for the tests of pages."""

from dataclasses import replace

import cv2
import numpy as np
from planted_meetings import SETTINGS

from teamsignals.core.evidence import View
from teamsignals.core.study import Box, Study
from teamsignals.measure.tables.study import trends
from teamsignals.report.layout import Recordings
from teamsignals.report.pages import report_files

MARKUP = "</script><u id=planted>\"'&amp;"
PHONE = 360  # px


def view(people, name="room.mp4"):
    jpeg = cv2.imencode(".jpg", np.full((90, 160, 3), 180, np.uint8))[1].tobytes()
    seats = {person: Box(100 * i, 200, 90, 300) for i, person in enumerate(people)}
    joints = [None] * 25
    joints[11:13] = [(20.0, 300.0), (70.0, 300.0)]
    return View(name, 4.0, jpeg, 1280, 720, seats, {people[0]: joints})


def with_rows(result, *rows, **meeting):
    """The result as if it came from these rows of recordings.csv."""
    rows = tuple(replace(row, known_as=(row.person,)) if row.person else row for row in rows)
    return replace(result, meeting=replace(result.meeting, sources=rows, **meeting))


def study_of(results, name="study"):
    return Study(name, tuple(result.meeting for result in results), settings=SETTINGS)


def files(results, failures=None, name="study", folder=None):
    """A report's files. Those for a `folder` have a player and an editor."""
    recordings = Recordings(study_of(results), folder) if folder else None
    changes = trends(results)
    return dict(
        report_files(name, results, failures or {}, changes, SETTINGS, None, None, recordings)
    )


def written(folder, contents):
    for path, data in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder / "report.html"
