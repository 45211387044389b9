"""Read a study folder, reporting all its problems at once.

An unchanged re-run needs little but this module, so it must not import pandas or numba.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import product
from pathlib import Path

from teamsignals.core.errors import InputError, did_you_mean, listing
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.settings import Settings
from teamsignals.core.study import Exclusion, Meeting, Member, Rating, Source, Study
from teamsignals.core.text import code_key, is_misspelling, is_typo, name_key
from teamsignals.core.version import RUN_FILE
from teamsignals.formats.study import tables
from teamsignals.formats.study.paths import absolute
from teamsignals.formats.study.settings import SETTINGS_FILE, NewerStudyError, read_settings
from teamsignals.formats.study.sources import (
    check_sources,
    former_names,
    labels_in,
    read_source,
    renamed_people,
    split_names,
    with_current_name,
    with_new_names,
)
from teamsignals.formats.study.tables import Row

_DATES = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y")
YES = ("", "yes", "y", "true", "1", "1.0", "ja", "wahr", "oui", "vrai", "sí")
NO = ("no", "n", "false", "0", "0.0", "nein", "nee", "falsch", "non", "faux")


class _Spellings(dict[str, str]):
    """Names by their key. Calling it returns a name as it was first spelled."""

    def __call__(self, name: str) -> str:
        return self.setdefault(name_key(name), " ".join(name.split()))


def read_study(folder: Path) -> Study:
    """Read the study in a folder, or raise one InputError that lists all its problems.

    Recordings are not opened: one that is missing or damaged fails only its own meeting, later.
    """
    study, problems = survey_study(folder)
    if problems:
        raise InputError(*problems)
    return study


def survey_study(folder: Path) -> tuple[Study, list[str]]:
    """Read the study without the rows that have problems, and return those problems too."""
    folder = absolute(folder)
    problems: list[str] = []
    files, settings = [], Settings()
    with _collecting(problems):
        files = _study_files(folder)
    with _collecting(problems):
        if path := tables.find_file(files, [SETTINGS_FILE]):
            settings = read_settings(path)
    by_table: dict[tables.Layout, list[Row]] = {layout: [] for layout in tables.LAYOUTS}
    for layout, rows in by_table.items():
        with _collecting(problems):
            if path := tables.find_file(files, tables.table_names(layout)):
                outcomes = settings.performance.columns if layout is tables.MEETINGS else ()
                rows += tables.read_rows(path, layout, problems.append, outcomes)
                if layout is tables.RECORDINGS and not rows:
                    problems.append(f"{path.name} has no rows; add one for each recording.")
    meetings, ratings = _assemble(folder, by_table, in_results=folder / RUN_FILE in files)
    problems += [problem for rows in by_table.values() for row in rows for problem in row.problems]
    problems += _misnamed_files(files, by_table[tables.RECORDINGS])
    return Study(folder.name, meetings, ratings, settings), list(dict.fromkeys(problems))


def misspelt_items(study: Study, named: Iterable[str]) -> Iterator[str]:
    """Report each rated item that would be left out, but is nearly one of those `named`.

    An item that some rater gave beside the one that it resembles is a separate question.
    """
    raters: dict[str, set[tuple[str, str]]] = defaultdict(set)
    spelled = {}
    for rating in study.ratings:
        raters[code_key(rating.item)].add((rating.meeting, rating.rater))
        spelled[code_key(rating.item)] = rating.item
    wanted = {code_key(name): name for name in named}
    for key in sorted(raters.keys() - wanted.keys()):
        for other, meant in wanted.items():
            if is_misspelling(key, other) and raters[key].isdisjoint(raters.get(other, ())):
                meetings = listing(sorted({meeting for meeting, _ in raters[key]}))
                yield (
                    f"ratings.csv: the item {spelled[key]}, in {meetings}, would be left out. Did "
                    f"you mean {meant}? Spell it as the settings do, or give it a name less alike."
                )
                break


@contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    """Collect the problems of an InputError instead of raising it."""
    try:
        yield
    except NewerStudyError:
        raise  # what else seems wrong with it may not be
    except InputError as error:
        problems += error.problems


def _study_files(folder: Path) -> list[Path]:
    try:
        files = [path for path in folder.iterdir() if path.is_file()]
    except OSError as error:
        raise InputError(f"{folder} cannot be opened as a folder ({error.strerror}).") from None
    if not any(path.name.lower() in tables.table_names(tables.RECORDINGS) for path in files):
        raise InputError(
            f'{folder} has no recordings.csv; draft one with: teamsignals init "{folder}"'
        )
    return files


def _assemble(
    folder: Path, rows: Mapping[tables.Layout, list[Row]], *, in_results: bool
) -> tuple[tuple[Meeting, ...], tuple[Rating, ...]]:
    """Build the meetings and ratings from the valid rows. The others collect their problems.

    `in_results` says that the tables lie in a results folder.
    """
    names, teams, people, signals = (_Spellings() for _ in range(4))
    for row in rows[tables.RECORDINGS]:
        names(row["meeting"])
    for row in rows[tables.MEMBERS]:
        people(row["person"])
    recordings, details, members, exclusions = (
        _group_by_meeting(rows[layout], names)
        for layout in (tables.RECORDINGS, tables.MEETINGS, tables.MEMBERS, tables.EXCLUDE)
    )
    meetings, renamed = {}, {}
    for key, name in names.items():
        source_rows = recordings.get(key, [])
        labels = labels_in(source_rows, in_results=in_results)
        new_names = {old: people(new) for old, new in renamed_people(source_rows, labels).items()}
        in_files = (new_names.keys() - labels).union(
            *(former_names(row) for row in source_rows if not row["person"])
        )
        listed = with_new_names(_members(members.get(key, []), people), new_names, in_files)
        meeting = Meeting(name, "", (), listed)
        persons = [people(_current_name(row["person"], meeting, new_names)) for row in source_rows]
        meeting = replace(
            meeting,
            sources=_sources(name, source_rows, persons, folder, signals),
            labels=tuple(sorted(labels.intersection(persons))),
            exclusions=_exclusions(exclusions.get(key, []), meeting, people, new_names),
        )
        meetings[key] = _with_details(meeting, details.get(key, []), teams)
        renamed[key] = new_names
    _check_time_zones([(first, meetings[key]) for key, (first, *_) in details.items()])
    _group_by_meeting(rows[tables.RATINGS], names)  # rejects the ratings of unknown meetings
    ratings = _ratings(rows[tables.RATINGS], meetings, people, renamed)
    return tuple(meeting for meeting in meetings.values() if meeting.sources), ratings


def _group_by_meeting(rows: Sequence[Row], names: _Spellings) -> dict[str, list[Row]]:
    """Group rows by meeting, and reject those whose meeting is not among `names`."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        key = name_key(row["meeting"])
        if key in names:
            groups.setdefault(key, []).append(row)
        elif key and names:
            row.reject(
                f"meeting {row['meeting']} has no row in recordings.csv."
                + (did_you_mean(key, names.values()) or " Add its recordings, or remove this row.")
            )
    return groups


def _members(rows: Sequence[Row], people: _Spellings) -> tuple[Member, ...]:
    members = []
    seen: dict[object, Row] = {}
    rows = [row for row in rows if not _is_repeat(row, name_key(row["person"]), seen)]
    for row in rows:
        aliases = split_names(row["aliases"])
        for alias in aliases:
            if (owner := seen.setdefault(name_key(alias), row)) is not row:
                row.reject(f"{alias} already names {owner['person']} in row {owner.number}.")
        if (include := name_key(row["include"])) not in YES + NO:
            row.reject(f"include is {row['include']}; write yes or no.")
        if not row.problems:
            person = people(row["person"])
            members.append(Member(person, row["role"], aliases, include in YES, row.extra))
    return tuple(members)


def _is_repeat(row: Row, key: object, seen: dict[object, Row]) -> bool:
    """Reject a row if an earlier one had the same `key`, and tell whether it did."""
    first = seen.setdefault(key, row)
    if first is not row:
        row.reject(f"it repeats row {first.number}; remove one, or merge them.")
    return first is not row


def _current_name(spelling: str, meeting: Meeting, renamed: Mapping[str, str]) -> str:
    """Return the current name of the person whom a table calls `spelling`."""
    return meeting.person(_new_name(spelling, renamed))


def _new_name(name: str, renamed: Mapping[str, str]) -> str:
    return next((new for old, new in renamed.items() if name_key(old) == name_key(name)), name)


def _sources(
    meeting: str, rows: Sequence[Row], persons: Sequence[str], folder: Path, signals: _Spellings
) -> tuple[Source, ...]:
    """Parse and cross-check one meeting's rows of recordings.csv, given each row's person."""
    if len(set(filter(None, persons))) > MAX_PEOPLE:
        rows[0].reject(
            f"meeting {meeting} has more people than the limit of {MAX_PEOPLE}; check that "
            "each meeting has a name of its own."
        )
    parsed = []
    for row, person in zip(rows, persons, strict=True):
        if source := read_source(row, folder, person):
            source = replace(source, signal=signals(source.signal))
        parsed.append((row, source))
    return tuple(map(with_current_name, check_sources(parsed)))


def _exclusions(
    rows: Sequence[Row], meeting: Meeting, people: _Spellings, renamed: Mapping[str, str]
) -> tuple[Exclusion, ...]:
    exclusions = []
    seen: dict[object, Row] = {}
    for row in rows:
        (start, end), kind = row.span("start", "end"), row.kind()
        person = people(_current_name(row["person"], meeting, renamed))
        if row.problems or start is None or end is None:
            continue
        if not _is_repeat(row, (start, end, person, kind), seen):
            exclusions.append(Exclusion(start, end, person, kind, row.extra))
    return tuple(exclusions)


def _with_details(meeting: Meeting, rows: Sequence[Row], teams: _Spellings) -> Meeting:
    """Add the team, task, date and span from a meeting's row of meetings.csv."""
    if not rows:
        return replace(meeting, team=teams(meeting.name))
    seen: dict[object, Row] = {}
    row, *_ = [row for row in rows if not _is_repeat(row, None, seen)]
    meeting = replace(
        meeting,
        team=teams(row["team"] or meeting.name),
        task_type=row["task_type"],
        started_at=_started_at(row),
        extra=row.extra,
    )
    start, end = row.span("start", "end")
    if start is not None and start < 0:
        row.reject(f"start is {row['start']}, but a meeting's clock begins at 0; correct it.")
    return meeting if row.problems else replace(meeting, start=start, end=end)


def _started_at(row: Row) -> datetime | None:
    if not row["started_at"]:
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(row["started_at"].upper())
    readings = set()
    # A time with no seconds is refused: a spreadsheet that rewrites the date also drops those.
    for date, time in product(_DATES, ("", " %H:%M:%S")):
        with suppress(ValueError):
            readings.add(datetime.strptime(row["started_at"], date + time))
    if len(readings) == 1:
        return readings.pop()
    row.reject(
        f"started_at is {row['started_at']}, which leaves the day or the seconds in doubt; write "
        "it as 2025-03-14T09:30:00. With the T, a spreadsheet leaves it as it is."
    )
    return None


def _check_time_zones(described: Sequence[tuple[Row, Meeting]]) -> None:
    """Reject a mix of start times with and without a zone, which cannot be ordered."""
    zoned = {m.started_at.tzinfo is not None: row for row, m in described if m.started_at}
    if len(zoned) > 1:
        zoned[False].reject(
            f"started_at has no time zone, but row {zoned[True].number} has; give one in every "
            "row or in none."
        )


def _ratings(
    rows: Sequence[Row],
    meetings: dict[str, Meeting],
    people: _Spellings,
    renamed: Mapping[str, Mapping[str, str]],
) -> tuple[Rating, ...]:
    ratings = []
    raters, items = _Spellings(), _Spellings()
    seen: dict[object, Row] = {}
    for row in rows:
        value, (start, end) = row.value("value"), row.span("start", "end")
        if bool(row["start"]) != bool(row["end"]):
            row.reject("give both start and end, or neither to rate the whole meeting.")
        meeting = meetings.get(name_key(row["meeting"]))
        if row.problems or value is None or meeting is None:
            continue
        new_names = renamed[name_key(row["meeting"])]
        rater, item = raters(_new_name(row["rater"], new_names)), items(row["item"])
        person = people(_current_name(row["person"], meeting, new_names))
        if not _is_repeat(row, (meeting.name, rater, item, person, start, end), seen):
            ratings.append(Rating(meeting.name, rater, item, value, person, start, end, row.extra))
    return tuple(ratings)


def _misnamed_files(files: Sequence[Path], recordings: Sequence[Row]) -> Iterator[str]:
    """Report files whose names nearly match a table's, which would silently go unread."""
    names = {f"{layout.stem}.csv": tables.table_names(layout) for layout in tables.LAYOUTS}
    names[SETTINGS_FILE] = [SETTINGS_FILE]
    present = {path.name.lower() for path in files}
    listed = {name_key(row["path"]).removeprefix("./") for row in recordings}
    for name, spellings in names.items():
        stem, suffix = name.split(".")
        suffixes = (".toml",) if suffix == "toml" else tables.TABLE_SUFFIXES
        for path in files if present.isdisjoint(spellings) else ():
            word = name_key(path.name).split(".")[0]
            near = is_typo(word, stem) or (word, stem) == ("exclusions", "exclude")
            same_type = any(ending.lower() in suffixes for ending in path.suffixes)
            if near and same_type and word.isalpha() and name_key(path.name) not in listed:
                yield f"{path.name} is not read. Rename it to {name}, or to something less alike."
