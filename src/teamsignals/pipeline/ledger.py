"""Which runs used which meeting, so that `forget` finds their work when the recordings are gone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from teamsignals.core.files import atomic
from teamsignals.core.study import Meeting
from teamsignals.pipeline.cache import Cache, key_of
from teamsignals.pipeline.identity import Fingerprints, meeting_owner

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
    content = use.model_dump_json().encode()
    entry = cache.entry(meeting_owner(use.files.values()), key_of(content.hex()) + _SUFFIX)
    if not entry.exists():
        with atomic(entry) as partial:
            partial.write_bytes(content)


def remembered(cache: Cache) -> Mapping[Path, Use]:
    """Every use, by its place in the cache."""

    def whole() -> Iterator[tuple[Path, Use]]:
        for entry in cache.folder.glob(f"*/*{_SUFFIX}"):
            with suppress(OSError, ValueError):
                yield entry, Use.model_validate_json(entry.read_bytes())

    return dict(whole())
