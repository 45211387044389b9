"""Take in recordings: copy them into the workspace, and propose their meetings, teams and dates.

Files that are added together lie in one folder under recordings/. Unlike `init`, which expects a
researcher's layout, this takes every recording for a meeting unless something joins it to another.
"""

import filecmp
import mimetypes
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from itertools import chain, count
from pathlib import Path
from typing import IO, NamedTuple

from teamsignals.app.workspace import EARLIER_TABLES, RESULTS, STUDY_FILES, Workspace
from teamsignals.core.errors import InputError
from teamsignals.core.files import atomic, stamp
from teamsignals.core.study import Meeting
from teamsignals.core.text import name_key, natural_order
from teamsignals.core.version import RUN_FILE
from teamsignals.formats.drafting.draft import study_of_files
from teamsignals.formats.drafting.naming import date_in, with_24_hours
from teamsignals.formats.drafting.recognise import recognise
from teamsignals.formats.drafting.zoom import holds_tracks, is_sidecar

_COPIES = "recordings"
# Empty files that mark a folder of the app's copies, before and after its meetings are confirmed.
_WAITING = ".waiting"
_ADDED = ".added"

_NO_RECORDINGS = (RESULTS, EARLIER_TABLES)
_BLOCK_BYTES = 2**20
_SPARE_BYTES = 2**28  # of the disk that are left for results; by convention
_MOST_FILES = 2_000  # proposed at once: 100 calls of 20 tracks
_UNSAFE = re.compile(r'[\\:*?"<>|\x00-\x1f]|^\.')  # on some system, or hiding the file

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    r"(?:jan|febr)uary|march|april|june|july|august|(?:septem|octo|novem|decem)ber|sept|"
    + "|".join(_MONTHS.split())
)
_WRITTEN_DATE = re.compile(
    rf"(?<![^\W_])(?:(?P<a>\d\d?)(?:st|nd|rd|th)?[ ._-]*(?P<m>{_MONTH})"
    rf"|(?P<n>{_MONTH})[ ._-]*(?P<b>\d\d?)(?:st|nd|rd|th)?)(?:[ ,._-]+(?P<year>20\d\d))?(?![^\W_])",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"(?<!\d)(\d\d?)[-_.](\d\d?)[-_.](20\d\d)(?!\d)")
# What tells one meeting of a series from the next, and what recorders add to a name.
_NOT_TITLE = re.compile(
    r"(?P<team>\b(?:team|group|squad|sprint team) ?\d{1,3}\b|\b[tg]\d{1,3}\b|\b\d ?(?:on|to) ?\d\b)"
    r"|\b(?:week|wk|w|session|day|part|no|nr|gmt|utc|at|meeting(?=\d))? ?\d\w*"
    r"|\b(?:(?:meeting |screen )?recording|transcript|video|audio|zoom"
    r"|img|vid|mvi|mov|dsc|gopr|g[hx])\d*\b"
    r"|(?<=[^\W\d])\d+\b|\b(?:[ap]m|gmt|utc|ces?t|bst|[ecmp][sd]t)\b",
    re.IGNORECASE,
)


class Proposal(NamedTuple):
    """A meeting to confirm. `files` are relative to the folder that waits."""

    name: str
    team: str
    day: str  # ISO 8601
    dated: bool  # whether its name gave the day, and not only the file's last change
    files: list[str]
    seconds: float


def waiting_folder(workspace: Workspace) -> Path | None:
    """Find the folder whose files await confirmation: new copies, or else the workspace itself."""
    for marker in (workspace.folder / _COPIES).glob(f"*/{_WAITING}"):
        if any(_files_in(marker.parent)):
            return marker.parent
    kinds = (
        mimetypes.guess_type(path)[0] or "" for path in _new_files(workspace, workspace.folder)
    )
    recorded = (kind for kind in kinds if kind.startswith(("video/", "audio/")))
    return workspace.folder if any(recorded) else None


def receive(workspace: Workspace, name: str, stream: IO[bytes], size: int, modified: float) -> None:
    """Copy a file of `size` bytes, which has `name` within the folder that was dropped."""
    parts = [_UNSAFE.sub("_", part).rstrip(" .") or "_" for part in name.split("/")]
    with workspace.lock:
        folder = _folder_for_copies(workspace)
    if size + _SPARE_BYTES > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{parts[-1]} takes {size / 1e9:.1f} GB, and the disk has {free / 1e9:.1f} GB free. "
            "Make room, and add it again."
        )
    wanted = folder.joinpath(*parts)
    target = _unused(wanted)
    with atomic(target) as partial:
        with partial.open("wb") as file:
            shutil.copyfileobj(stream, file, _BLOCK_BYTES)
        if partial.stat().st_size != size:
            raise InputError(f"Only part of {parts[-1]} arrived; add it again.")
        os.utime(partial, (modified, modified))
    if target != wanted and filecmp.cmp(target, wanted, shallow=False):  # it was dropped twice
        target.unlink()


def propose(workspace: Workspace, folder: Path) -> tuple[list[Proposal], list[str]]:
    """Propose the meetings in `folder` by team and date, and say why other files are left out."""
    study = workspace.study()
    lengths, skipped = {}, []
    for number, path in enumerate(_new_files(workspace, folder)):
        if number == _MOST_FILES:
            raise InputError(f"There are over {_MOST_FILES:,} files; add fewer at a time.")
        try:
            if twin := _meeting_with(path, study.meetings):
                raise InputError(f"{path.name} is here already, as the meeting {twin}.")
            lengths[path] = recognise(path).duration
        except InputError as error:
            # Advice on tables after the first sentence is for those who write recordings.csv.
            cause, _, advice = error.problems[0].partition(path.name)[2].partition(". ")
            skipped.append(f"{path.name}{cause}." if advice else error.problems[0])
    groups = _by_meeting(lengths, folder)
    names = [_meeting_name(files, folder) for files in groups]
    titles = Counter(name_key(title_of(name)) for name in names)
    teams = {name_key(title_of(meeting.name)): meeting.team for meeting in study.meetings}
    teams |= {name_key(meeting.team): meeting.team for meeting in study.meetings}
    untitled = study.meetings[-1].team if len(set(teams.values())) == 1 else "My team"
    proposals = []
    for name, files in zip(names, groups, strict=True):
        title = title_of(name)
        if not title or (titles[name_key(title)] == 1 and name_key(title) not in teams):
            above = (title_of(part) for part in reversed(files[0].relative_to(folder).parts[:-1]))
            title = next((other for other in above if other and other != title), title)
        team = teams.setdefault(name_key(title), title or untitled)
        saved = date.fromtimestamp(files[0].stat().st_mtime)
        day = date_of(files[0].relative_to(folder).as_posix(), saved)
        relative = [path.relative_to(folder).as_posix() for path in files]
        seconds = max(lengths[path] for path in files)
        proposals.append(Proposal(name, team, str(day or saved), bool(day), relative, seconds))
    proposals.sort(
        key=lambda p: (natural_order(p.team), p.day, natural_order(with_24_hours(p.name)))
    )
    return proposals, skipped


def confirm(workspace: Workspace, chosen: Sequence[tuple[Sequence[str], str, date | None]]) -> None:
    """Add a meeting for each entry of files, team and date, and delete the copies that are left."""
    with workspace.lock:
        if not (folder := waiting_folder(workspace)):
            raise InputError("These recordings were added or discarded meanwhile.")
        waiting = {path.relative_to(folder).as_posix(): path for path in _files_in(folder)}
        used = {name_key(meeting.name) for meeting in workspace.study().meetings}
        meetings = []
        for names, team, day in chosen:
            if not waiting.keys() >= set(names):
                raise InputError("Some of these files have gone; load this page again.")
            files = [waiting[name] for name in names]
            meeting, *others = study_of_files(files).meetings
            name = _meeting_name(files, folder)
            if others:
                raise InputError(f"{name} joins separate Zoom recordings; keep them apart.")
            name = next(new for new in _numbered(name) if name_key(new) not in used)
            used.add(name_key(name))
            started_at = datetime.combine(day, time()) if day else None
            meetings.append(replace(meeting, name=name, team=team, started_at=started_at))
        workspace.add(meetings)
        if folder != workspace.folder:
            (folder / _WAITING).rename(folder / _ADDED)
            kept = {folder / _ADDED, *(row.path for m in meetings for row in m.sources)}
            _delete([path for path in folder.rglob("*") if path.is_file() and path not in kept])


def discard(workspace: Workspace) -> None:
    """Delete the copies that await confirmation, or pass over the user's own files."""
    if (table := workspace.recordings_table) and waiting_folder(workspace) == workspace.folder:
        table.touch()
    for marker in list((workspace.folder / _COPIES).glob(f"*/{_WAITING}")):
        shutil.rmtree(marker.parent)


def delete_copies(workspace: Workspace, paths: Collection[Path]) -> None:
    """Delete those of `paths` that the app copied, and that no meeting of the study uses."""
    used = {row.path for meeting in workspace.study().meetings for row in meeting.sources}
    for marker in list((workspace.folder / _COPIES).glob(f"*/{_ADDED}")):
        _delete([p for p in paths if p.is_relative_to(marker.parent) and p not in used])
        if list(marker.parent.iterdir()) == [marker]:
            shutil.rmtree(marker.parent)


def title_of(name: str) -> str:
    """Strip a meeting's name of dates, numbers and recorders' words, to what a series shares."""
    words = " ".join(re.findall(r"(?:[^\W_]|['’&])+", _WRITTEN_DATE.sub(" ", name)))
    return " ".join(_NOT_TITLE.sub(lambda match: match["team"] or "", words).split())


def date_of(name: str, saved: date) -> date | None:
    """Read the date in a file's name. Of several readings, take the last before it was `saved`."""
    readings = []
    if iso := date_in(name):
        readings.append(tuple(map(int, iso.split("-"))))
    elif match := _NUMERIC_DATE.search(name):
        first, second, year = map(int, match.groups())
        readings += [(year, first, second), (year, second, first)]
    elif match := _WRITTEN_DATE.search(name):
        month = _MONTHS.split().index((match["m"] or match["n"])[:3].lower()) + 1
        years = [int(match["year"])] if match["year"] else [saved.year, saved.year - 1]
        readings += [(year, month, int(match["a"] or match["b"])) for year in years]
    days = []
    for reading in readings:
        with suppress(ValueError):
            days.append(date(*reading))
    return min(days, key=lambda day: (day > saved, abs(day - saved)), default=None)


def _new_files(workspace: Workspace, folder: Path) -> Iterator[Path]:
    """Yield the files to propose.

    A file that lay in the workspace when its table was last written was passed over then.
    """
    table = workspace.recordings_table
    if folder != workspace.folder or table is None:
        yield from _files_in(folder)
        return
    written = stamp(table).changed_ns
    used = {row.path for meeting in workspace.study().meetings for row in meeting.sources}
    for path in _files_in(folder):
        is_table = path.parent == folder and path.name.lower() in STUDY_FILES
        if path not in used and not is_table and stamp(path).changed_ns > written:
            yield path


def _files_in(folder: Path) -> Iterator[Path]:
    """Yield the files that may be recordings: none that is hidden, a result, or Zoom's chat."""
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n not in _NO_RECORDINGS)
        if RUN_FILE in names:
            folders.clear()
            continue
        paths = (Path(root, name) for name in sorted(names, key=natural_order))
        yield from (p for p in paths if p.is_file() and not (p.name[0] == "." or is_sidecar(p)))


def _folder_for_copies(workspace: Workspace) -> Path:
    if marker := next((workspace.folder / _COPIES).glob(f"*/{_WAITING}"), None):
        return marker.parent
    folder = _unused(workspace.folder / _COPIES / f"added {date.today()}")
    folder.mkdir(parents=True)
    (folder / _WAITING).touch()
    return folder


def _numbered(name: str) -> Iterator[str]:
    return chain([name], (f"{name} ({number})" for number in count(2)))


def _unused(path: Path) -> Path:
    return next(new for new in map(path.with_stem, _numbered(path.stem)) if not new.exists())


def _delete(paths: Collection[Path]) -> None:
    """Delete files, and the folders that they leave empty."""
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs(path.parent)


def _meeting_with(path: Path, meetings: Sequence[Meeting]) -> str | None:
    """Name the meeting that has this very file, under any name."""
    for meeting in meetings:
        for other in {row.path for row in meeting.sources}:
            if other.is_file() and filecmp.cmp(path, other, shallow=False):
                return meeting.name
    return None


def _by_meeting(lengths: dict[Path, float], folder: Path) -> list[list[Path]]:
    """Group files into meetings, each with its longest picture first.

    Beyond a call's files and a camera's chapters, files go together if they have one name but for
    the ending, or lie in a folder with only one video, or only one recording.
    """
    places: dict[Path, dict[str, list[Meeting]]] = defaultdict(lambda: defaultdict(list))
    for part in study_of_files(list(lengths), each=True).meetings if lengths else ():
        first = part.sources[0].path
        places[_home(first)][name_key(first.stem)].append(part)
    groups = []
    for place, by_name in places.items():
        parts = [[row for part in alike for row in part.sources] for alike in by_name.values()]
        filmed = [rows for rows in parts if any(row.kind == "video" for row in rows)]
        recorded = [rows for rows in parts if any(lengths[row.path] for row in rows)]
        # Sound that is named like the video is another meeting of its series.
        titles = {title_of(rows[0].path.stem) for rows in recorded}
        one_room = place != folder and len(filmed) == 1 and len(titles) == len(recorded)
        for rows in [[*chain(*parts)]] if one_room or len(recorded) == 1 else parts:
            rows.sort(key=lambda row: (row.kind != "video", row.kind != "audio"))
            groups.append([row.path for row in rows])
    return groups


def _home(path: Path) -> Path:
    return path.parent.parent if holds_tracks(path.parent) else path.parent


def _meeting_name(files: Sequence[Path], folder: Path) -> str:
    """Name a meeting after its first file, or after its folder if a recorder named the file."""
    first, home = files[0], _home(files[0])
    unnamed = home != first.parent or not (title_of(first.stem) or date_in(first.stem))
    name = home.name if unnamed and home != folder else first.stem
    return " ".join(re.sub(r" \d{9,11}$", "", name).split())  # Zoom ends with the call's number
