"""Trace what was derived from a meeting, in the cache and in results, and plan its erasure.

Every run records in the cache's *ledger* which meetings it used, so that its work can be found when
the recordings are gone. Without the ledger, the records are rebuilt from the results' tables.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from teamsignals.core.cache import Cache, key_of
from teamsignals.core.errors import InputError
from teamsignals.core.files import atomic
from teamsignals.core.signal_types import WORDS
from teamsignals.core.study import Study
from teamsignals.core.text import file_name, name_key
from teamsignals.core.version import RUN_FILE
from teamsignals.formats.study.paths import local_path
from teamsignals.formats.study.reader import survey_study
from teamsignals.formats.study.settings import SETTINGS_FILE
from teamsignals.formats.tables.writer import csv_bytes, read_written
from teamsignals.pipeline.cache_keys import Fingerprints, meeting_owner
from teamsignals.pipeline.results_folder import read_run, written_files

_LEDGER_SUFFIX = ".use"
_TABLES_OF_PEOPLE = ("turns.csv", "people.csv")

# What lies at the top of a results folder.
_MODEL_FOLDER = "model"
_TEAMS_FOLDER = "teams"
_FOLDERS_BY_MEETING = ("annotations", "meetings", "pictures", "signals")
_WITHOUT_DATA = (SETTINGS_FILE, "dictionary.csv", "scripts")
# These have a row for each meeting, but every row draws on the other meetings too.
_TABLES_ACROSS_MEETINGS = ("trends.csv", "pseudo_teams.csv")


class Use(BaseModel, frozen=True):
    """One run's use of one meeting: a record of the ledger."""

    meeting: str
    team: str
    people: list[str]
    files: dict[Path, str]  # fingerprints by path
    labels: list[str] = []  # those of `people` whom the user has not named
    common: list[Path] = []  # those of `files` that serve other meetings too
    study: Path | None = None  # None where files were named one by one
    results: Path | None = None  # the folder that the run wrote
    run: str = ""  # the run's key

    @property
    def file_ids(self) -> set[Path | str]:
        """All that its files can be recognised by: their paths and their fingerprints."""
        return {*self.files, *filter(None, self.files.values())}


@dataclass
class Erasure:
    """The changes that take some meetings out of a results `folder`."""

    folder: Path
    changes: dict[str, bytes | None] = field(default_factory=dict)  # new content; None to delete
    edited: list[Path] = field(default_factory=list)  # the user's now, or unreadable; these stay
    model: Path | None = None  # stays, as it cannot unlearn a meeting
    run: dict[str, Any] | None = None  # the new run.json; None if nothing is left to describe


def uses_of(
    study: Study, origin: Path | None, files: Fingerprints, detected: Mapping[str, Sequence[str]]
) -> list[Use]:
    """Make a use of each meeting. `detected` are, by meeting, people whom only recordings name."""
    files_by_meeting = [
        {row.path: files.get(row.path, "") for row in m.sources} for m in study.meetings
    ]
    meeting_counts = Counter(
        file_id
        for meeting_files in files_by_meeting
        for file_id in {meeting_files[path] or path for path in meeting_files}
    )
    uses = []
    for meeting, meeting_files in zip(study.meetings, files_by_meeting, strict=True):
        given = {row.person for row in meeting.sources}
        people = given | {*detected.get(meeting.name, ())}
        people |= {name for member in meeting.members for name in (member.person, *member.aliases)}
        uses.append(
            Use(
                meeting=meeting.name,
                team=meeting.team,
                people=sorted(people - {""}),
                labels=sorted(
                    person
                    for person in people
                    if not meeting.is_named(person)
                    or (person not in given and meeting.may_label(person))
                ),
                files=meeting_files,
                common=[
                    path
                    for path in meeting_files
                    if meeting_counts[meeting_files[path] or path] > 1
                ],
                study=origin,
            )
        )
    return uses


def record_use(use: Use, cache: Cache) -> None:
    """Add `use` to the ledger, beside the meeting's tables, with which it is erased."""
    entry = cache.entry(meeting_owner(use.files.values()), key_of(use) + _LEDGER_SUFFIX)
    if not entry.exists():
        with atomic(entry) as partial:
            partial.write_bytes(use.model_dump_json().encode())


def read_ledger(cache: Cache) -> dict[Path, Use]:
    """Read every use in the ledger, by the path of its cache entry."""
    ledger = {}
    for entry in cache.folder.glob(f"*/*{_LEDGER_SUFFIX}"):
        with suppress(OSError, ValueError):
            ledger[entry] = Use.model_validate_json(entry.read_bytes())
    return ledger


def find_results(places: Iterable[Path], depth: float = inf) -> set[Path]:
    """Find the folders with a run.json in `places`, or up to `depth` levels below them.

    A folder with the default name, NAME-results, is searched to any depth.
    """
    results = set()
    for place in places:
        for parent, folders, files in os.walk(place):
            below = Path(parent).relative_to(place).parts
            deeper = len(below) < depth or any(name.endswith("-results") for name in below)
            folders[:] = [name for name in folders if deeper and not name.startswith(".")]
            if RUN_FILE in files:
                results.add(Path(parent).resolve())
    return results


def recover_uses(folder: Path, inputs: Sequence[Path], recorded: Iterable[Use]) -> list[Use]:
    """Rebuild, from the tables in `folder`, the uses of `inputs` that the ledger lacks."""
    uses = [use for use in uses_in_results(folder, recorded) if not use.run]
    files = {file for use in uses for file in use.files}
    sources = [path for path in inputs if any(file.is_relative_to(path) for file in files)]
    if not sources:
        return uses
    people = defaultdict(set)
    for name in _TABLES_OF_PEOPLE:
        with suppress(InputError, OSError, KeyError):  # it was edited or deleted
            rows = read_written(folder / name)[["meeting", "person"]].drop_duplicates()
            for meeting, person in rows.to_numpy():
                people[meeting].add(person)
    # By its name too, as the folder of one study may hold another.
    study = next((path for path in sources if path.name == read_run(folder).get("study")), folder)
    return [
        use.model_copy(
            update={"study": study, "people": sorted({*use.people, *people[use.meeting]} - {""})}
        )
        for use in uses
    ]


def uses_in_results(
    folder: Path, recorded: Iterable[Use], guesses: Sequence[Use] = ()
) -> list[Use]:
    """List the meetings that `folder` holds now, which need not be those of an earlier run there.

    Where none is `recorded`, the folder's tables tell. Results that have no such tables are taken
    to hold those of `guesses` whose files they read.
    """
    try:
        run = read_run(folder)
        files = {local_path(text, folder): digest for text, digest in run.get("inputs", {}).items()}
        unrecorded = uses_of(survey_study(folder)[0], folder, files, {}) if run else []
    except (InputError, OSError):  # some other program's run.json, or another user's
        return []
    for guess in () if unrecorded else guesses:
        read = {path: digest for path, digest in files.items() if {path, digest} & guess.file_ids}
        # A file that merely looks the same, as two empty tables do, is not enough.
        if read.keys() & guess.files.keys() or set(read.values()) == set(guess.files.values()):
            unrecorded.append(guess.model_copy(update={"files": read}))
    uses = [use for use in recorded if use.run and use.run == run.get("key")]
    names = {name_key(use.meeting) for use in uses}
    return uses + [use for use in unrecorded if name_key(use.meeting) not in names]


def same_meetings(uses: Iterable[Use], wanted: Iterable[Use]) -> list[Use]:
    """Select the `uses` of any `wanted` meeting, even if it was renamed, moved or edited since."""
    by_file_id = defaultdict(list)
    for other in wanted:
        for file_id in other.file_ids:
            by_file_id[file_id].append(other)
    return [
        u
        for u in uses
        if any(
            _is_same_meeting(u, other) for file_id in u.file_ids for other in by_file_id[file_id]
        )
    ]


def entries_derived_from(
    uses: Sequence[Use], ledger: Mapping[Path, Use], cache: Cache
) -> list[Path]:
    """List the cache entries that hold anything of `uses`, with those of the ledger last."""
    digests = {digest for use in uses for digest in use.files.values()} - {""}
    owners = digests | {meeting_owner(use.files.values()) for use in uses}
    entries = [entry for owner in owners for entry in cache.entries(owner)]
    if any(entry.suffix == ".streams" for entry in entries):
        entries += cache.folder.glob("*/*.network*")  # a checkpoint mixes a study's meetings
    wanted = set(map(key_of, uses))
    to_erase = {
        entry for entry in entries if entry not in ledger or key_of(ledger[entry]) in wanted
    }
    return sorted(to_erase, key=lambda entry: entry.suffix == _LEDGER_SUFFIX)


def plan_erasure(folder: Path, uses: Collection[Use], present: Collection[Use]) -> Erasure:
    """Plan how to remove `uses` from the results in `folder`, which hold all of `present`."""
    plan = Erasure(folder)
    meetings = {name_key(use.meeting) for use in uses}
    stems = dict.fromkeys(
        _FOLDERS_BY_MEETING, frozenset(name_key(file_name(u.meeting)) for u in uses)
    )
    stems[_TEAMS_FOLDER] = frozenset(name_key(file_name(use.team)) for use in uses)
    kept = [use for use in present if name_key(use.meeting) not in meetings]
    ours = []
    others_remain = False
    for name, unedited in written_files(folder).items():
        path = PurePosixPath(name)
        top = path.parts[0]
        if not unedited:
            plan.edited.append(folder / name)
            continue
        if top == _MODEL_FOLDER:
            plan.model = folder / _MODEL_FOLDER
            continue
        ours.append(name)
        if top in stems:
            if name_key(path.parts[1] if len(path.parts) > 2 else path.stem) in stems[top]:
                plan.changes[name] = None
        elif top.endswith(".csv") and top not in (*_WITHOUT_DATA, *_TABLES_ACROSS_MEETINGS):
            try:
                plan.changes[name], rows = _table_without(folder / name, meetings)
                others_remain |= rows > 0
            except InputError:
                plan.edited.append(folder / ours.pop())
        elif top not in _WITHOUT_DATA:  # it spans the study
            plan.changes[name] = None
    others_remain |= bool(kept and plan.edited)  # their rows may all be in the files that stay
    if not others_remain:
        plan.changes = dict.fromkeys(ours)
    if others_remain or plan.model or plan.edited:
        plan.run = _run_without(folder, uses, kept)
    return plan


def _is_same_meeting(use: Use, other: Use) -> bool:
    """Compare by files. One that serves several meetings counts only if there is no other."""
    if use.study is None and set(use.files.values()) <= other.file_ids:
        return True  # the files were taken whole
    common = {
        file_id for u in (use, other) for path in u.common for file_id in (path, u.files[path])
    }
    exclusive = [
        {path: digest for path, digest in u.files.items() if not {path, digest} & (common - {""})}
        for u in (use, other)
    ]
    if all(exclusive):
        return _share_files(*exclusive)
    return name_key(use.meeting) == name_key(other.meeting) and _share_files(use.files, other.files)


def _share_files(a: Fingerprints, b: Fingerprints) -> bool:
    """Tell whether two sets of files share a path, or one is wholly copied in the other."""
    fewer, more = sorted((set(files.values()) - {""} for files in (a, b)), key=len)
    return bool(a.keys() & b.keys() or (fewer and fewer <= more))


def _table_without(path: Path, meetings: Collection[str]) -> tuple[bytes | None, int]:
    """Return a table without `meetings`, and its number of rows; None if it pools them all."""
    table = read_written(path)
    if "meeting" not in table:
        return None, 0
    # A row of no meeting pools them all.
    gone = [name for name in table["meeting"].unique() if name_key(name) in {"", *meetings}]
    table = table[~table["meeting"].isin(gone)]
    if {"signal", "chance"} <= set(table):
        # The chance level of words comes from the other meetings' speakers.
        table.loc[table["signal"] == WORDS.name, ["chance", "z", "p", "q"]] = ""
    return csv_bytes(table), len(table)


def _run_without(folder: Path, uses: Collection[Use], kept: Collection[Use]) -> dict[str, Any]:
    """Return the folder's run.json without what it says of `uses`."""
    run = read_run(folder)
    meetings = {name_key(use.meeting) for use in uses}
    gone = {file_id for use in uses for file_id in use.file_ids} - {
        m for use in kept for m in use.file_ids
    }

    def of_other_meetings(by_meeting: dict[str, Any]) -> dict[str, Any]:
        # The notes on the whole study, under no name, may tell of a meeting too.
        return {
            name: value
            for name, value in by_meeting.items()
            if name_key(name) not in {"", *meetings}
        }

    return run | {
        "forgotten": run.get("forgotten", 0) + len(meetings),
        "inputs": {
            text: digest
            for text, digest in run.get("inputs", {}).items()
            if not {local_path(text, folder), digest} & gone
        },
        "seconds": {},
        "failures": of_other_meetings(run.get("failures", {})),
        "notes": of_other_meetings(run.get("notes", {})),
    }
