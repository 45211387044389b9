"""`forget`: erasing what was derived from a meeting or a person."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from teamsignals.api.inputs import study_folder
from teamsignals.api.results import PathName
from teamsignals.core.errors import InputError, did_you_mean, listing
from teamsignals.core.files import cache_folder
from teamsignals.core.text import name_key
from teamsignals.formats.study_paths import absolute
from teamsignals.formats.study_reader import survey_study
from teamsignals.pipeline import ledger
from teamsignals.pipeline.cache import Cache
from teamsignals.pipeline.check import Findings, check_study
from teamsignals.pipeline.erasing import erasure
from teamsignals.pipeline.identity import fingerprints, named_file
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.ledger import Use
from teamsignals.pipeline.names import is_found
from teamsignals.pipeline.results_folder import RUN


@dataclass(frozen=True)
class Forgotten:
    """The `meetings` that were taken out of the cache and of the folders `results`.

    Two things stay for the user to decide on: `models` that were trained with them, and result
    files that the user has `edited`.
    """

    meetings: list[str]
    cache_bytes: int
    results: list[Path]
    models: list[Path]
    edited: list[Path]


def forget(
    *inputs: PathName,
    meetings: Sequence[str] = (),
    people: Sequence[str] = (),
    everything: bool = False,
    results: Sequence[PathName] = (),
    dry_run: bool = False,
) -> Forgotten:
    """Erase what was derived from some recordings, or from some of a study's meetings.

    Of a study, name `meetings`, or `people` to mean every meeting that they were in, or ask for
    `everything`. The recordings need not exist any more, and are never touched. `results` are
    further folders to search, for results that were moved. A `dry_run` changes nothing.
    """
    if not inputs:
        raise InputError("Name a study folder, or the recordings to forget.")
    paths, cache = [absolute(study_folder(given)) for given in inputs], Cache(cache_folder())
    remembered = ledger.remembered(cache)
    known = [use for path in paths for use in _known(path, remembered, cache, bool(people))]
    names = dict.fromkeys(use.meeting for use in known)
    if len(names) > 1 and not (meetings or people or everything or all(map(Path.is_file, paths))):
        raise InputError(f"Choose with --meeting, --person or --all among {listing(names)}.")
    names_meant = _meant(known, meetings, people)
    chosen = [use for use in known if name_key(use.meeting) in names_meant]
    spared = [use for use in known if name_key(use.meeting) not in names_meant]
    listed = {use.results for use in remembered}
    places = [*Path.cwd().glob("*-results"), *paths, *map(Path, results)]
    found = {file.parent.resolve() for place in places for file in place.rglob(RUN)}
    unlisted = [use for folder in found - listed for use in ledger.in_results(folder, chosen)]
    uses = [*chosen, *ledger.same_meetings([*remembered, *unlisted], chosen, spared)]

    folders = sorted({u.results for u in uses if u.results and (u.results / RUN).is_file()})
    plans = [erasure(folder, [u for u in uses if u.results == folder]) for folder in folders]
    entries = ledger.derived_from(uses, spared, cache)
    size = sum(entry.stat().st_size for entry in entries)
    if not dry_run:
        for plan in plans:
            plan.carry_out()
        cache.erase(entries)  # last, so that a run that was interrupted can be repeated
    return Forgotten(
        list(dict.fromkeys(use.meeting for use in chosen)),
        size,
        [plan.folder for plan in plans if plan.changes],
        [plan.model for plan in plans if plan.model],
        [path for plan in plans for path in plan.edited],
    )


def _known(path: Path, remembered: Sequence[Use], cache: Cache, by_person: bool) -> Iterator[Use]:
    """The meetings that a folder or a file has now, or had in any run."""
    past = [use for use in remembered if path in (use.study, use.results, *use.files)]
    yield from past
    if not path.is_dir():
        if not (past or path.exists()):
            raise InputError(f"{path} does not exist, and no run on record has used it.")
        digest = named_file(str(path))
        yield Use(meeting=path.stem, team=path.stem, people=[], files={path: digest})
        return
    study, problems = survey_study(path)
    if not (past or study.meetings):
        raise InputError(*problems)
    files, findings = fingerprints(study), Findings()
    if by_person:  # some are named only inside its files
        check_study(study, Job(study.settings, cache), findings)
    people = {contents.meeting: contents.people for contents in findings.meetings}
    yield from (ledger.use_of(m, files, people.get(m.name, ())) for m in study.meetings)


def _meant(known: Sequence[Use], meetings: Sequence[str], people: Sequence[str]) -> set[str]:
    """The keys of the meetings that are named, or of those among them that `people` were in."""
    names = dict.fromkeys(use.meeting for use in known)
    for name in meetings:
        if name_key(name) not in map(name_key, names):
            hint = did_you_mean(name, names) or f" There are {listing(names)}."
            raise InputError(f"There is no meeting called {name}.{hint}")
    named = set(map(name_key, meetings or names))
    uses = [use for use in known if name_key(use.meeting) in named]
    meant = set() if people else named
    for person in people:
        own = {name_key(u.meeting) for u in uses if name_key(person) in map(name_key, u.people)}
        if not own:
            everyone = dict.fromkeys(name for use in uses for name in use.people)
            raise InputError(
                f"Nobody is called {person} there.{did_you_mean(person, everyone)} If they were "
                "never named, give their meetings with --meeting alone."
            )
        if is_found(person) and len(own) > 1 and not meetings:
            raise InputError(f"{person} is someone else in each meeting; say which with --meeting.")
        meant |= own
    return meant
