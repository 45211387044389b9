"""The steps that all commands share: load the study, choose the results folder, run, and write.

A command calls `load_study` and `start_run`, and returns at once if `Run.is_current`. Otherwise it
calls `Run.prepare`, `Run.analyze` and `Run.finish`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, get_args

from teamsignals.api.results import PathName, Results, open_results
from teamsignals.core.cache import Cache, key_of
from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.files import cache_folder
from teamsignals.core.settings import FeatureSet
from teamsignals.core.study import Study
from teamsignals.formats.study.paths import absolute
from teamsignals.formats.study.reader import read_study
from teamsignals.models.pretrained import model_set
from teamsignals.pipeline.cache_keys import Fingerprints, fingerprints, study_key
from teamsignals.pipeline.forget import record_use, uses_of
from teamsignals.pipeline.results_folder import (
    Content,
    check_writable,
    has_unreadable_run,
    is_current,
    read_run,
    write_results,
)
from teamsignals.pipeline.workers import Workers

# The executor and the outputs load pandas, which a run that finds its results current does without.
if TYPE_CHECKING:
    from teamsignals.pipeline.executor import Analysis, Progress


@dataclass(frozen=True)
class Run:
    """One command on one study."""

    command: str
    study: Study
    origin: Path | None  # the study's folder; None if recordings were named one by one
    folder: Path  # for the results
    files: Fingerprints  # of the inputs
    key_for: Callable[[Fingerprints], str]  # gives the `key` for given versions of the inputs
    cache: Cache
    began: float  # s of `perf_counter`

    @cached_property
    def key(self) -> str:
        """A hash of everything that the results depend on."""
        return self.key_for(self.files)

    def is_current(self) -> bool:
        """Tell whether the folder already holds what this run would write."""
        return is_current(self.folder, self.key)

    def prepare(self, names: Iterable[str]) -> None:
        """Make sure, before any work, that the files `names` can be written afterwards."""
        check_writable(self.folder, names, self.files)
        self.add_to_ledger({})

    def analyze(
        self, workers: Workers, progress: "Progress | None", *, tested: bool = True
    ) -> "Analysis":
        """Analyze every meeting, or load it from the cache. `tested` asks for chance levels."""
        from teamsignals.pipeline.executor import analyze_meetings, part_of

        def refresh() -> Fingerprints:
            files = {**self.files, **fingerprints(self.study)}
            replace(self, files=files).add_to_ledger({})
            return files

        analysis = analyze_meetings(
            self.study,
            self.files,
            self.cache,
            workers,
            part_of(progress, 0, 1),
            refresh,
            tested=tested,
        )
        people = {result.meeting.name: result.people for result in analysis.results}
        self._as_analyzed(analysis).add_to_ledger(people)
        return analysis

    def finish(
        self,
        contents: Iterable[tuple[str, Content]],
        analysis: "Analysis",
        notes: Sequence[Note] = (),
        **extra: object,
    ) -> Results:
        """Write `contents`, and a run.json with the study's `notes` and any `extra` entries."""
        from teamsignals.pipeline.outputs import run_record

        run = self._as_analyzed(analysis)
        rows = (row for meeting in self.study.meetings for row in meeting.sources)
        recordings = {row.path: run.files[row.path] for row in rows}

        def record() -> dict[str, object]:
            common = run_record(self.study, recordings, self.folder, analysis, notes, self.began)
            return {
                "command": self.command,
                "key": run.key,
                "models": model_set(),
                **extra,
                **common,
            }

        write_results(self.folder, contents, record, self.cache)
        return open_results(self.folder)

    def add_to_ledger(self, people: Mapping[str, Sequence[str]]) -> None:
        """Record for `forget` this run's inputs, and the `people` detected in each meeting."""
        run = {"results": self.folder.resolve(), "run": self.key}
        for use in uses_of(self.study, self.origin, self.files, people):
            record_use(use.model_copy(update=run), self.cache)

    def _as_analyzed(self, analysis: "Analysis") -> "Run":
        """Take over the fingerprints of the analysis, as a file may have been saved meanwhile."""
        return replace(self, files={**self.files, **analysis.files})


def load_study(
    inputs: Sequence[PathName], *, each: bool = False, features: FeatureSet | None = None
) -> Study:
    """Read the study in a folder, or make one of recordings or of a folder that Zoom saved."""
    paths = [Path(path) for path in inputs]
    if not paths:
        raise InputError("Name a recording, or a study folder.")
    if len(paths) == 1:
        paths = [study_folder(paths[0])]
    if len(paths) == 1 and paths[0].is_dir():
        from teamsignals.formats.drafting.zoom import recording_in

        paths = recording_in(paths[0]) or paths
    if len(paths) == 1 and paths[0].is_dir():
        study = _read_folder(paths[0])
    else:
        from teamsignals.formats.drafting.draft import study_of_files

        study = study_of_files(paths, each)
    if features is None:
        return study
    if features not in get_args(FeatureSet):
        raise InputError(
            f"There is no feature set {features}; there are {listing(get_args(FeatureSet))}."
        )
    return replace(study, settings=study.settings.changed(output={"features": features}))


def start_run(
    command: str, study: Study, inputs: Sequence[PathName], out: PathName | None, *options: object
) -> Run:
    """Fingerprint the inputs and choose the folder for results, which also depend on `options`."""
    began = perf_counter()
    files = fingerprints(study)
    origin = next((path.resolve() for path in map(study_folder, inputs) if path.is_dir()), None)
    subfolder = command.replace(" ", "-")
    folder = out_folder(out, inputs, _free_name(study, files, origin, subfolder), subfolder)

    def key_for(versions: Fingerprints) -> str:
        return key_of(command, study_key(study, versions, folder), options)

    return Run(command, study, origin, folder, files, key_for, Cache(cache_folder()), began)


def study_folder(given: PathName) -> Path:
    """Return the study's folder if `given` is its table of recordings, and otherwise `given`."""
    path = Path(given)
    return path.parent if path.name.casefold() in ("recordings.csv", "recordings.xlsx") else path


def out_folder(out: PathName | None, inputs: Sequence[PathName], name: str, command: str) -> Path:
    """Choose where a command writes: `out`, or NAME-results/COMMAND in the working folder."""
    folder = Path(f"{name}-results", command) if out is None else Path(out)
    if any(
        path.is_dir() and path.resolve() == folder.resolve() for path in map(study_folder, inputs)
    ):
        raise InputError(
            f"{folder} is the study itself, which is never written to; choose another --out."
        )
    return folder


def check_model_is_safe(model: PathName, folder: Path) -> None:
    """Refuse a results folder that holds the model, which the new results would replace."""
    if Path(model).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the model, which would be lost; choose another --out.")


def changed_recordings(study: Study, files: Fingerprints, origin: Path | None) -> Iterator[Note]:
    """Warn of recordings that have changed since the results folder `origin` described them."""
    earlier = _recorded_inputs(origin) if origin else {}
    for meeting in study.meetings:
        for path in dict.fromkeys(row.path for row in meeting.of_kind("video", "audio")):
            timed = any(row.path != path or row.box or row.start > 0 for row in meeting.sources)
            if timed and earlier.get(path, files[path]) != files[path]:
                text = (
                    "It has changed since recordings.csv was written. If it was cut or replaced, "
                    "the offsets, boxes and times of its meeting no longer fit; analyze the "
                    "recordings themselves again."
                )
                yield Note(path.name, text, urgent=True)


def _read_folder(folder: Path) -> Study:
    """Read a study folder, or a results folder as a revision of the study behind it."""
    study = read_study(folder)
    run = _readable_run(folder)
    paths = [row.path for meeting in study.meetings for row in meeting.sources]
    # A camera or a stream is listed as a file in the folder itself.
    if run.get("command") == "live" and all(
        path.parent == absolute(folder) and not path.exists() for path in paths
    ):
        raise InputError(
            f"{folder} holds a live session, of which no recording was kept, so it cannot be "
            "analyzed again."
        )
    return replace(study, name=f"{Path(run['study']).name}-revised") if run.get("study") else study


def _free_name(study: Study, files: Fingerprints, origin: Path | None, command: str) -> str:
    """Return the study's name, numbered if NAME-results/COMMAND holds another study's results.

    Results belong to this study if they share a file with it, by content or by path. Where the
    study is itself a results folder, its recordings count by content only, old or new.
    """
    digests, paths = set(files.values()), set(files)
    if earlier := origin and _recorded_inputs(origin):
        digests.update(earlier.values())
        paths -= {row.path for m in study.meetings for row in m.of_kind("video", "audio")}
    digests.discard("")

    def is_free(name: str) -> bool:
        inputs = _recorded_inputs(Path(f"{name}-results", command))
        return not inputs or bool(inputs.keys() & paths or digests.intersection(inputs.values()))

    numbered = (f"{study.name}-{number}" for number in count(2))
    return next(filter(is_free, chain([study.name], numbered)))


def _recorded_inputs(folder: Path) -> Fingerprints:
    """List the files that the results in `folder` were made from; none if it holds no results."""
    inputs = _readable_run(folder).get("inputs", {})
    return {Path(os.path.normpath(absolute(folder) / text)): inputs[text] for text in inputs}


def _readable_run(folder: Path) -> dict[str, Any]:
    return {} if has_unreadable_run(folder) else read_run(folder)
