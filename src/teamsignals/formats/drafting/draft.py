"""Draft a study from a folder of files, or from the files named on the command line.

Files are recognised and grouped into meetings, and each gets an offset rule: it continues another
file, began with one, or must be aligned by its sound.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from teamsignals.core.errors import InputError, listing
from teamsignals.core.study import KINDS, Meeting, Member, OffsetRule, Source, Study
from teamsignals.core.text import name_key, natural_order
from teamsignals.formats.annotations.reader import NO_SPEAKERS
from teamsignals.formats.annotations.whisper import is_json
from teamsignals.formats.drafting.naming import Naming, date_in, name_files, with_24_hours
from teamsignals.formats.drafting.recognise import SourceFile, recognise, recognise_export
from teamsignals.formats.drafting.zoom import group_calls, holds_tracks, is_sidecar, visible_entries
from teamsignals.formats.signature import Candidate
from teamsignals.formats.study import tables
from teamsignals.formats.study.paths import absolute, check_plain
from teamsignals.formats.study.settings import FORMAT_LINE, SETTINGS_FILE
from teamsignals.formats.study.writer import study_table_files

_DURATION_TOLERANCE = 0.25  # s; one recorder's files differ by no more than an encoder's padding
_CALL_TOLERANCE = 1.0  # s by which one call's picture and sound may differ; by convention
_FULL_FILE = 1.9e9  # bytes; recorders open a new file at 2 or 4 GB
# The names of a recording that was saved in several files.
_GOPRO = re.compile(r"(?:gopr|g[phx](?P<part>[0-9]{2}))(?P<take>[0-9]{4})")
_PART = re.compile(r"(?P<take>.*?)(?<![a-z])(?:part|chapter|pt)[ _-]?(?P<part>[0-9]+)(?P<rest>.*)")
_SERIAL = re.compile(r"(?P<take>.*?)(?P<part>[0-9]{3,})")

_TRANSCRIPT_FORMATS = (".json", ".vtt", ".srt", ".tsv")  # the fullest first
_STREAMS = ("acc", "accelerometer", "bvp", "eda", "hr", "ibi", "temp")  # a wristband's file names

_MOST_FILES = 20_000  # 100 meetings of 200 files each
_EXAMPLES = 3  # files named in a note
# Documents, and the previews and playlists that recorders leave beside their files.
_NO_SOURCES = (
    *(".toml", ".md", ".pdf", ".docx", ".pptx", ".html", ".json", ".xml", ".ini", ".db", ""),
    *(".jpg", ".jpeg", ".png", ".lrv", ".thm", ".m3u", ".conf", ".pfsx", ".cpi", ".mpl", ".bdm"),
)

_Notes = dict[str, list[str]]  # each sentence, and the files or meetings that it is about


class Draft(NamedTuple):
    """The tables to write into the folder, by name, and what was guessed, left empty or skipped."""

    files: dict[str, bytes]
    notes: list[str]


def study_of_files(paths: Sequence[Path], each: bool = False) -> Study:
    """Make a study of the files named on the command line.

    They form one meeting, named after the first file, or with `each` a meeting per file, all of one
    team. A camera's chapters count as one file, and each Zoom recording is a separate meeting.
    Raises an InputError with a sentence for each file that cannot be used.
    """
    files, problems = [], []
    given = [
        file for path in paths for file in (visible_entries(path) if holds_tracks(path) else [path])
    ]
    for path in dict.fromkeys(absolute(path) for path in given if not is_sidecar(path)):
        try:
            check_plain(path)
            files.append(recognise(path))
        except InputError as error:
            problems.append(error.problems[0])
    if problems or not files:
        raise InputError(*problems or ["No file was given; name a recording or a study folder."])
    files, _ = group_calls(_one_format_each(files))
    follows = _find_chapters(files)
    # A call's clock is its picture's, as the transcript's is.
    files.sort(key=lambda file: bool(file.call) and file.kind != "video")
    each = each or len({file.call for file in files} - {None}) > 1
    groups: dict[Path, list[SourceFile]] = {}
    recordings = {name_key(file.path.stem): file.path for file in reversed(files) if file.duration}
    for file in files:
        made_from = recordings.get(name_key(file.path.stem)) if file.transcript else None
        first = _first_chapter(made_from or file.path, follows)
        key = (file.call or first) if each else files[0].path
        groups.setdefault(key, []).append(file)
    names = _distinct_names([_first_chapter(group[0].path, follows) for group in groups.values()])
    team = (files[0].path.parent.name or "team") if len(names) > 1 else names[0]
    meetings = zip(names, groups.values(), strict=True)
    return Study(team, tuple(Meeting(name, team, _sources(group)) for name, group in meetings))


def draft_study(folder: Path) -> Draft:
    """Draft the study in `folder`, leaving out any table that is already there."""
    folder = absolute(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the one that holds the recordings.")
    present = {
        layout: path
        for layout in tables.LAYOUTS
        if (path := tables.find_file(folder.iterdir(), tables.table_names(layout)))
    }
    if path := present.get(tables.RECORDINGS):
        raise InputError(f"{path} already exists; to draft it anew, move it out of the folder.")
    notes: _Notes = defaultdict(list)
    files, skipped = _find_sources(folder, set(present.values()), notes)
    groups = _by_meeting(files, folder, notes)
    for name, group in list(groups.items()):
        if not any(f.duration or (f.kind == "turns" and not f.nameless) for f in group):
            for file in [file for file in group if file.nameless and not group[file].person]:
                skipped.append(f"Skipped: {_relative(file.path, folder)} {NO_SPEAKERS}")
                del group[file]
        if not group:
            del groups[name]
    if not groups:
        raise InputError(f"{folder} holds no recordings, exports or annotations.", *skipped)
    names = sorted(groups, key=lambda name: natural_order(with_24_hours(name)))
    meetings = tuple(_draft_meeting(name, groups[name], folder, notes) for name in names)
    drafted = study_table_files(Study(folder.name, meetings), folder, every_column=True)
    for layout, path in present.items():
        if drafted.pop(f"{layout.stem}.csv", None):
            notes["kept as it is, so check that its names are those drafted"].append(path.name)
    if not tables.find_file(folder.iterdir(), [SETTINGS_FILE]):
        drafted[SETTINGS_FILE] = FORMAT_LINE
    sentences = [f"{_abridged(about)}: {sentence}." for sentence, about in notes.items()]
    return Draft(drafted, [*_guesses(meetings), *sentences, *skipped])


def _one_format_each(files: Sequence[SourceFile]) -> list[SourceFile]:
    """Keep the fullest of a transcript's formats, as Whisper writes them all side by side."""
    twins: dict[Path, list[SourceFile]] = defaultdict(list)
    for file in files:
        if file.transcript and file.path.suffix.lower() in _TRANSCRIPT_FORMATS:
            twins[file.path.with_suffix("")].append(file)
    dropped = set()
    for same in twins.values():
        same.sort(key=lambda f: (f.nameless, _TRANSCRIPT_FORMATS.index(f.path.suffix.lower())))
        dropped.update(same[1:])
    return [file for file in files if file not in dropped]


def _find_chapters(files: Sequence[SourceFile]) -> dict[Path, Path]:
    """Map each file that continues a recording to the file that it follows."""
    # By whether the name is a bare serial number, and what a recording's names share.
    takes: dict[tuple[bool, object], list[tuple[int, Path]]] = {}
    follows = {}
    for path in (file.path for file in files if file.duration and not file.call):
        for pattern in _GOPRO, _PART, _SERIAL:
            if match := pattern.fullmatch(name_key(path.stem)):
                take = (
                    path.parent,
                    path.suffix.lower(),
                    match["take"],
                    match.groupdict().get("rest"),
                )
                parts = takes.setdefault((pattern is _SERIAL, take), [])
                parts.append((int(match["part"] or 0), path))
                break
    for (numbered, _), parts in takes.items():
        for (before, first), (number, second) in pairwise(sorted(parts)):
            # A recorder numbers new takes and continuations alike, but continues only a full file.
            if number == before + 1 and (not numbered or first.stat().st_size >= _FULL_FILE):
                follows[second] = first
    return follows


def _first_chapter(path: Path, follows: Mapping[Path, Path]) -> Path:
    """Find the first file of the recording that `path` is part of."""
    while path in follows:
        path = follows[path]
    return path


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Name each file by its stem, adding its folder or a number where two would be alike."""
    alike = Counter(name_key(path.stem) for path in paths)
    names = [p.stem if alike[name_key(p.stem)] == 1 else f"{p.parent.name} {p.stem}" for p in paths]
    alike = Counter(map(name_key, names))
    names = [n if alike[name_key(n)] == 1 else f"{n} {i}" for i, n in enumerate(names, 1)]
    return [" ".join(name.split()) for name in names]


def _sources(files: Sequence[SourceFile]) -> tuple[Source, ...]:
    rules = _offset_rules(files)
    # A badge must be someone's. Whether a microphone is, its sound will show.
    names = _name_wearers(files)
    files = [file.with_event_name(file.path.stem) for file in files]
    return tuple(file.row(names.get(file, file.person), rules[file.path]) for file in files)


def _offset_rules(files: Sequence[SourceFile]) -> dict[Path, OffsetRule]:
    """Choose an offset rule for each file of a meeting, on the first recording's clock."""
    follows = _find_chapters(files)
    rules = {file.path: OffsetRule("unset") for file in files}
    rules |= {path: OffsetRule("after", first) for path, first in follows.items()}
    starts: list[SourceFile] = []
    for file in (file for file in files if file.duration and file.path not in follows):
        # Full chapters are all as long as each other, whenever they began.
        whole = [f for f in starts if not {f.path, file.path} & set(follows.values())]
        if twin := next((f for f in whole if _same_duration(f, file)), None):
            rules[file.path] = OffsetRule("same as", twin.path)
            continue
        if file.channels and any(start.channels for start in starts):
            rules[file.path] = OffsetRule("auto")
        starts.append(file)
    recordings = {name_key(file.path.stem): file.path for file in reversed(files) if file.duration}
    for file in files:
        made_from = recordings.get(name_key(file.path.stem))
        if (
            made_from
            and rules[made_from].how != "unset"
            and not file.duration
            and not file.personal
        ):
            rules[file.path] = OffsetRule("same as", made_from)
    return rules


def _same_duration(a: SourceFile, b: SourceFile) -> bool:
    tolerance = _CALL_TOLERANCE if a.call and a.call == b.call else _DURATION_TOLERANCE
    return abs(a.duration - b.duration) <= tolerance


def _name_wearers(files: Sequence[SourceFile]) -> dict[SourceFile, str]:
    """Name the wearer of each device after its file, or after the folder that holds its streams."""
    homes = {
        file: file.path.parent if name_key(file.path.stem) in _STREAMS else file.path
        for file in files
        if file.personal and file.kind in ("acceleration", "series")
    }
    distinct = list(dict.fromkeys(homes.values()))
    names = dict(zip(distinct, _distinct_names(distinct), strict=True))
    return {file: names[home] for file, home in homes.items()}


def _find_sources(
    folder: Path, study_tables: set[Path], notes: _Notes
) -> tuple[list[SourceFile], list[str]]:
    """Recognise the sources in a folder tree, and write a sentence for each other file."""
    files, skipped = [], []
    for count, entry in enumerate(_walk(folder, notes)):
        if count == _MOST_FILES:
            raise InputError(f"{folder} holds over {_MOST_FILES:,} files; name one study's folder.")
        if isinstance(entry, SourceFile):
            files.append(entry)
        elif entry in study_tables or entry.name == SETTINGS_FILE:
            continue
        elif is_sidecar(entry) or _is_document(entry):
            notes["skipped, being no recording"].append(_relative(entry, folder))
        else:
            try:
                files.append(recognise(entry))
            except InputError as error:
                cause = error.problems[0].replace(entry.name, _relative(entry, folder), 1)
                skipped.append(f"Skipped: {cause}")
    kept = _one_format_each(files)
    twins = [file.path for file in files if file.transcript and file not in kept]
    files, repeated = group_calls(kept)
    repeated |= dict.fromkeys(twins, "the same transcript in another format")
    for path, reason in repeated.items():
        notes[f"skipped, being {reason}"].append(_relative(path, folder))
    return files, skipped


def _is_document(path: Path) -> bool:
    """Tell a file that is no source by its suffix. Whisper's plain text has no times."""
    if path.suffix.lower() == ".txt":
        return all(path.with_suffix(suffix).is_file() for suffix in _TRANSCRIPT_FORMATS)
    return path.suffix.lower() in _NO_SOURCES and not is_json(Candidate(path))


def _walk(folder: Path, notes: _Notes) -> Iterator[Path | SourceFile]:
    """Yield every file, and each export's folder as one source. Links to folders are skipped."""
    for root, folders, names in os.walk(folder):
        here = Path(root)
        # Hidden files, and those with which Office locks a workbook.
        folders[:] = sorted(
            (n for n in folders if not n.startswith((".", "__"))), key=natural_order
        )
        names = sorted((n for n in names if not n.startswith((".", "~$"))), key=natural_order)
        links = [_relative(here / name, folder) for name in folders if (here / name).is_symlink()]
        if links:
            notes["skipped, being a link to another folder"] += links
        if here != folder and "run.json" in names:
            notes["skipped, being a results folder"].append(_relative(here, folder))
        elif here != folder and (export := recognise_export(here)):
            yield export
        else:
            yield from (here / name for name in names if (here / name).is_file())
            continue
        folders.clear()


def _relative(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _by_meeting(
    files: Sequence[SourceFile], folder: Path, notes: _Notes
) -> dict[str, dict[SourceFile, Naming]]:
    """Group the files by meeting name, each with what its path says."""
    follows = _find_chapters(files)
    named = name_files([file for file in files if file.path not in follows], folder)
    by_path = {file.path: naming for file, naming in named.items()}
    groups: dict[str, dict[SourceFile, Naming]] = defaultdict(dict)
    namings = {file: by_path[_first_chapter(file.path, follows)] for file in files}
    # A file of several observations serves each of them, unless it lies among another's files.
    placed = {name_key(naming.meeting) for file, naming in namings.items() if not file.meetings}
    shared = [
        file
        for file, naming in namings.items()
        if file.meetings
        and (name_key(naming.meeting) not in placed or placed & set(map(name_key, file.meetings)))
    ]
    for file, naming in namings.items():
        if file not in shared:
            groups[naming.meeting][file] = naming
        if file.meetings and file not in shared:
            notes["holds several meetings; choose one in select"].append(
                _relative(file.path, folder)
            )
    if (unplaced := groups.pop("", {})) and not groups:
        groups[folder.name] = unplaced
    elif unplaced:
        sentence = "skipped, as the path does not say of which meeting"
        notes[sentence] += [_relative(file.path, folder) for file in unplaced]
    spelled = {name_key(name): name for name in groups}
    for file in shared:
        for name in file.meetings:
            groups[spelled.setdefault(name_key(name), name)][file] = Naming(name)
    return groups


def _draft_meeting(
    name: str, named: Mapping[SourceFile, Naming], folder: Path, notes: _Notes
) -> Meeting:
    """Draft one meeting's rows, members, team and date, adding to `notes`."""
    # The first row sets the clock: best a camera with sound, and the one that ran longest.
    files = sorted(named, key=lambda f: (not f.channels, KINDS.index(f.kind), -round(f.duration)))
    if any(f.kind == "audio" and n.worn and not (n.person or n.room) for f, n in named.items()):
        # Among microphones with no names, a mix or an array could pass for one more person.
        for file in [file for file in files if file.kind == "audio" and named[file].room]:
            notes["skipped, as there are personal microphones"].append(_relative(file.path, folder))
            files.remove(file)
    rules = _offset_rules(files)
    sources, stand_ins = [], _stand_in_names({file: named[file] for file in files})
    for file in files:
        person, rule = stand_ins.get(file, named[file].person), rules[file.path]
        if file in stand_ins:
            sentence = "the path does not say whose it is, so its person is a stand-in"
            notes[sentence].append(_relative(file.path, folder))
        several = file.kind == "audio" and file.channels > 2 and not (person or named[file].room)
        for channel in map(str, range(1, file.channels + 1)) if several else [""]:
            sources.append(file.with_event_name(named[file].subject).row(person, rule, channel))
        for sentence in _caveats(file, person, rule.how, files):
            notes[sentence].append(_relative(file.path, folder))
    people = {name_key(source.person): source.person for source in sources if source.person}
    members = tuple(Member(person) for person in sorted(people.values(), key=natural_order))
    started_at = None
    with suppress(ValueError):
        started_at = datetime.fromisoformat(date_in(name))
    team = next(filter(None, (naming.team for naming in named.values())), "")
    return Meeting(name, team, tuple(sources), members, started_at=started_at)


def _stand_in_names(named: Mapping[SourceFile, Naming]) -> dict[SourceFile, str]:
    """Name the wearers of a meeting's devices, if no other file could hold the same people."""
    names = _name_wearers([file for file, naming in named.items() if not naming.person])
    return names if len(names) == len(named) else {}


def _caveats(file: SourceFile, person: str, how: str, files: Sequence[SourceFile]) -> Iterator[str]:
    """Yield what the user should check in a file's row. `how` is its offset rule."""
    if file.caveat:
        yield file.caveat
    several = sum(other.kind == file.kind for other in files) > 1
    if not person and file.personal and not file.duration:
        yield "fill in person, as the path does not say whose it is"
    elif not person and file.kind == "audio":
        yield "fill in person if the microphone was one person's; else its sound must show that"
    elif not person and file.kind == "video" and several and how != "after":
        yield "where cameras show the same people, give person and box, or they count twice"
    elif not person and file.kind == "codes" and several:
        yield "fill in coder where two people coded the same meeting"
    if how == "auto":
        yield "offset is auto, to be found from sound shared with the meeting's first recording"
    elif how == "after":
        yield "taken to continue the file before, as name or size suggests"
    elif how == "same as":
        yield "taken to start with another file of the same length or name"
    elif file.kind == "acceleration" and len(files) > 1:
        yield (
            "offset is empty, which means 0 unless there are timestamps; give started_at in "
            "meetings.csv, an offset, or auto where a camera names the wearer"
        )
    elif file.duration and any(other.duration for other in files[: files.index(file)]):
        yield "fill in offset unless it began with the first recording, as they share no sound"
    elif not file.duration and len({round(other.duration) for other in files} - {0}) > 1:
        yield "taken to be timed from the meeting's first row; if not, give an offset"


def _abridged(names: Sequence[str]) -> str:
    """List the first few names, and count the rest."""
    more = len(names) - _EXAMPLES
    return listing([*names[:_EXAMPLES], f"{more:,} more"] if more > 1 else names)


def _guesses(meetings: Sequence[Meeting]) -> Iterator[str]:
    """Yield the notes that list the names guessed for meetings, teams and people."""
    yield f"Meetings, named from folders and file names: {_abridged([m.name for m in meetings])}."
    if teams := list(dict.fromkeys(meeting.team for meeting in meetings if meeting.team)):
        yield f"Teams, named likewise: {_abridged(teams)}."
    if len(meetings) > 1 and (alone := [meeting.name for meeting in meetings if not meeting.team]):
        yield f"Fill in team in meetings.csv, or each is a team of its own: {_abridged(alone)}."
    if people := {member.person for meeting in meetings for member in meeting.members}:
        yield f"People, named likewise: {listing(sorted(people, key=natural_order))}."
