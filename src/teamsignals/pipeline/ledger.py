"""Which runs used which meeting, so that `forget` finds their work when the recordings are gone."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from teamsignals.core.errors import InputError
from teamsignals.core.files import atomic
from teamsignals.core.study import Meeting
from teamsignals.core.text import name_key
from teamsignals.formats.study_paths import local_path
from teamsignals.pipeline.cache import Cache, key_of
from teamsignals.pipeline.identity import Fingerprints, meeting_owner
from teamsignals.pipeline.results_folder import read_run

_SUFFIX = ".use"


class Use(BaseModel, frozen=True):
    """A meeting as one run saw it, and where that run's `results` went.

    `files` holds fingerprints by path. `study` is None where files were named one by one.
    """

    meeting: str
    team: str
    people: list[str]
    files: dict[Path, str]
    study: Path | None = None
    results: Path | None = None


def use_of(meeting: Meeting, files: Fingerprints, found: Sequence[str] = ()) -> Use:
    """`found` are people whom only its recordings name."""
    named = [row.person for row in meeting.sources]
    named += [name for member in meeting.members for name in (member.person, *member.aliases)]
    return Use(
        meeting=meeting.name,
        team=meeting.team,
        people=sorted({*named, *found} - {""}),
        files={row.path: files[row.path] for row in meeting.sources},
    )


def remember(use: Use, cache: Cache) -> None:
    """Note `use` beside the meeting's tables, with which it is erased."""
    if not (entry := cache.entry(*_note(use))).exists():
        with atomic(entry) as partial:
            partial.write_bytes(use.model_dump_json().encode())


def remembered(cache: Cache) -> list[Use]:
    """Every use that the cache has a note of."""
    uses = []
    for entry in cache.folder.glob(f"*/*{_SUFFIX}"):
        with suppress(OSError, ValueError):
            uses.append(Use.model_validate_json(entry.read_bytes()))
    return uses


def in_results(folder: Path, meetings: Sequence[Use]) -> list[Use]:
    """What the results in `folder` used of `meetings`, going by their run.json alone."""
    try:
        inputs = read_run(folder).get("inputs", {})
        files = {local_path(text, folder): digest for text, digest in inputs.items()}
    except InputError:  # some other program's run.json
        return []
    uses = []
    for use in meetings:
        own = {path: digest for path, digest in files.items() if {path, digest} & _marks([use])}
        # A file that merely looks the same, as two empty tables do, is not enough.
        if own.keys() & use.files.keys() or set(own.values()) == set(use.files.values()):
            uses.append(use.model_copy(update={"files": own, "results": folder}))
    return uses


def same_meetings(uses: Sequence[Use], meant: Sequence[Use], spared: Sequence[Use]) -> list[Use]:
    """Those of `uses` that are one of `meant`, though it be renamed, moved or edited since.

    A file that `spared` meetings have too, such as one table of everyone's turns, proves nothing.
    """
    common = _marks(spared)

    def same(use: Use, other: Use) -> bool:
        shared: set[Path | str] = {*(use.files.keys() & other.files.keys())}
        fewer, more = sorted((set(u.files.values()) - {""} for u in (use, other)), key=len)
        if fewer <= more:
            shared |= fewer
        return bool(shared if name_key(use.meeting) == name_key(other.meeting) else shared - common)

    marks = _marks(meant)
    return [use for use in uses if _marks([use]) & marks and any(same(use, m) for m in meant)]


def derived_from(uses: Sequence[Use], spared: Sequence[Use], cache: Cache) -> list[Path]:
    """The cache's entries that hold anything of `uses`, with their notes last."""
    digests = {digest for use in uses for digest in use.files.values()} - {""}
    owners = digests | {meeting_owner(use.files.values()) for use in uses}
    entries = [entry for owner in owners for entry in cache.entries(owner)]
    if any(entry.suffix == ".streams" for entry in entries):
        entries += cache.folder.glob("*/*.network*")  # a checkpoint mixes a study's meetings
    others = {cache.place(*_note(use)) for use in spared} - {cache.place(*_note(u)) for u in uses}
    return sorted(set(entries) - others, key=lambda entry: entry.suffix == _SUFFIX)


def _marks(uses: Sequence[Use]) -> set[Path | str]:
    marks: set[Path | str] = {path for use in uses for path in use.files}
    return marks | {digest for use in uses for digest in use.files.values() if digest}


def _note(use: Use) -> tuple[str, str]:
    return meeting_owner(use.files.values()), key_of(use) + _SUFFIX
