"""The app's workspace: an ordinary study folder, and the edits that the app makes to its tables.

The app keeps nothing else but its results, its copies of recordings, and a list of the meetings
that are still to be analyzed.
"""

import csv
import io
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any

from teamsignals.core.cache import key_of
from teamsignals.core.errors import InputError
from teamsignals.core.files import atomic, stamp
from teamsignals.core.study import Meeting, Member, Source, Study
from teamsignals.formats.study import tables
from teamsignals.formats.study.reader import read_study, survey_study
from teamsignals.formats.study.settings import SETTINGS_FILE
from teamsignals.formats.study.writer import study_table_files

RESULTS = "app-results"
EARLIER_TABLES = "earlier-tables"  # the user's own tables, as they were before the app's edits
_QUEUE = ".to-analyze.json"
_RECORDINGS = "recordings.csv"
STUDY_FILES = {SETTINGS_FILE}.union(*map(tables.table_names, tables.LAYOUTS))


class Workspace:
    """A study `folder`, which may have no tables yet. Edits hold its `lock`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.results, self.lock = folder, folder / RESULTS, RLock()

    @property
    def recordings_table(self) -> Path | None:
        """The table that makes the folder a study, once there is one."""
        return self._table(tables.RECORDINGS)

    def study(self) -> Study:
        """Read the study, or raise an InputError with the problems of its tables."""
        with self.lock:
            return read_study(self.folder) if self.recordings_table else Study(self.folder.name, ())

    def meeting(self, name: str) -> Meeting:
        """Look up a meeting."""
        for meeting in self.study().meetings:
            if meeting.name == name:
                return meeting
        raise InputError(f"There is no meeting {name} any more; go back to the first page.")

    def stamps(self) -> object:
        """Read a value that differs after any change to the tables or settings, by anyone."""
        with self.lock:
            files = sorted(self.folder.glob("*"))
            return [(path, stamp(path)) for path in files if path.name.lower() in STUDY_FILES]

    def analyzed(self) -> set[str]:
        """Name the meetings that the results tell of, also those that failed."""
        return {meeting.name for meeting in survey_study(self.results)[0].meetings}

    def result(self, name: str) -> Any:
        """Read a JSON file of the results; empty if there is none."""
        return _read_json(self.results / name)

    @property
    def queue(self) -> set[str]:
        """The meetings that the user wants analyzed. The list outlasts the app."""
        return set(_read_json(self.folder / _QUEUE))

    @queue.setter
    def queue(self, names: Collection[str]) -> None:
        if not names:
            (self.folder / _QUEUE).unlink(missing_ok=True)
            return
        with atomic(self.folder / _QUEUE) as partial:
            partial.write_text(json.dumps(sorted(names)))

    def add(self, meetings: Sequence[Meeting]) -> None:
        """Add meetings to the study and to the queue."""
        with self.lock:
            study = self.study()
            dated = [replace(m, started_at=_in_zone_of(study, m.started_at)) for m in meetings]
            self.queue |= {meeting.name for meeting in meetings}
            self._save(replace(study, meetings=(*study.meetings, *dated)))

    def describe(self, name: str, team: str, day: date | None, guests: Collection[str]) -> None:
        """Set a meeting's team and date, and who is left out of its figures."""
        with self.lock:
            meeting = self.meeting(name)
            when = meeting.started_at
            if day != (when and when.date()):
                when = datetime.combine(day, when.timetz() if when else time()) if day else None
            when, members = _in_zone_of(self.study(), when), _with_guests(meeting, guests)
            self._replace(replace(meeting, team=team, started_at=when, members=members))

    def count_speakers(self, name: str, speakers: int | None) -> None:
        """Say how many people share a meeting's microphone; with None, that is found."""
        with self.lock:
            meeting = self.meeting(name)
            rows = (_with_speakers(row, speakers) for row in meeting.sources)
            self._replace(replace(meeting, sources=tuple(rows)))

    def rename_team(self, old: str, new: str) -> None:
        """Give all of a team's meetings to the team `new`, which may exist."""
        with self.lock:
            study = self.study()
            meetings = (replace(m, team=new) if m.team == old else m for m in study.meetings)
            self._save(replace(study, meetings=tuple(meetings)))

    def remove(self, names: Collection[str]) -> None:
        """Take meetings out of every table."""
        with self.lock:
            study = self.study()
            meetings = tuple(meeting for meeting in study.meetings if meeting.name not in names)
            ratings = tuple(rating for rating in study.ratings if rating.meeting not in names)
            self.queue -= set(names)
            self._save(replace(study, meetings=meetings, ratings=ratings))

    def correct(self, name: str, version: str, rows: Sequence[Mapping[str, str]]) -> None:
        """Replace a meeting's rows of recordings.csv with the editor's, given as written cells.

        `version` is the `rows_version` of the meeting that the editor was shown.
        """
        with self.lock:
            if rows_version(self.meeting(name)) != version:
                raise InputError(f"{name} has changed since this page was opened; load it again.")
            study = self.study()
            files = study_table_files(study, self.folder)
            table = list(csv.DictReader(io.StringIO(files[_RECORDINGS].decode("utf-8-sig"), "")))
            owners = [meeting.name for meeting in study.meetings for _ in meeting.sources]
            span = slice(owners.index(name), owners.index(name) + owners.count(name))
            allowed = {(row["meeting"], row["path"]) for row in table[span]}
            if not rows or any((r.get("meeting"), r.get("path")) not in allowed for r in rows):
                raise InputError(f"Corrections to {name} must keep to its own recordings.")
            table[span] = map(dict, rows)
            text = io.StringIO()
            writer = csv.DictWriter(text, dict.fromkeys(column for row in table for column in row))
            writer.writeheader()
            writer.writerows(table)
            # Reading checks the rows, and carries a new name into the other tables.
            with TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
                for table_name, content in (
                    files | {_RECORDINGS: text.getvalue().encode()}
                ).items():
                    Path(scratch, table_name).write_bytes(content)
                self._write(study_table_files(read_study(Path(scratch)), Path(scratch)))

    def _replace(self, meeting: Meeting) -> None:
        study = self.study()
        meetings = (meeting if other.name == meeting.name else other for other in study.meetings)
        self._save(replace(study, meetings=tuple(meetings)))

    def _save(self, study: Study) -> None:
        self._write(study_table_files(study, self.folder))

    def _write(self, files: Mapping[str, bytes]) -> None:
        """Write the tables whose content changes. One that a person wrote is first set aside."""
        before = study_table_files(self.study(), self.folder)
        # No other table may name a meeting that recordings.csv lacks, even if the app is killed.
        shrinks = files.get("meetings.csv", b"").count(b"\n") < before.get(
            "meetings.csv", b""
        ).count(b"\n")
        for layout in reversed(tables.LAYOUTS) if shrinks else tables.LAYOUTS:
            name, present = f"{layout.stem}.csv", self._table(layout)
            if files.get(name) == before.get(name):
                continue
            if present and (content := present.read_bytes()) != before.get(name):
                copy = f"{datetime.now():%Y-%m-%d %H.%M.%S} {present.name}"
                with atomic(self.folder / EARLIER_TABLES / copy) as partial:
                    partial.write_bytes(content)
            if present and (present.name != name or name not in files):
                present.unlink()
            if name in files:
                with atomic(self.folder / name) as partial:
                    partial.write_bytes(files[name])

    def _table(self, layout: tables.Layout) -> Path | None:
        return tables.find_file(self.folder.glob("*"), tables.table_names(layout))


def rows_version(meeting: Meeting) -> str:
    """Hash a meeting's rows of recordings.csv."""
    return key_of([replace(row, where="") for row in meeting.sources])


def _with_guests(meeting: Meeting, guests: Collection[str]) -> tuple[Member, ...]:
    """List the meeting's members so that exactly `guests` are left out."""
    listed = {member.person: member for member in meeting.members}
    members = {guest: Member(guest) for guest in guests} | listed
    return tuple(replace(member, include=name not in guests) for name, member in members.items())


def _with_speakers(row: Source, speakers: int | None) -> Source:
    """Put the number of speakers into a row whose sound may be shared, or take it out."""
    shared = row.kind == "video" or (row.kind == "audio" and (row.voice or not row.person))
    if not shared:
        return row
    select = {**row.select, "speakers": str(speakers or "")}
    return replace(row, select={name: value for name, value in select.items() if value})


def _in_zone_of(study: Study, when: datetime | None) -> datetime | None:
    """Give a time the zone of the study's others, as either all have one or none."""
    zone = next((m.started_at.tzinfo for m in study.meetings if m.started_at), None)
    return when and when.replace(tzinfo=when.tzinfo or zone)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):  # it is being replaced, or was never written
        return {}
