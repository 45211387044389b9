"""From what a user names, to a study and the folder for its results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from teamsignals.api.results import PathName
from teamsignals.core.errors import InputError, listing
from teamsignals.core.settings import FeatureSet
from teamsignals.core.study import Study
from teamsignals.formats.study_paths import absolute
from teamsignals.formats.study_reader import read_study
from teamsignals.pipeline.results_folder import has_strange_record, read_run


def study_of(inputs: Sequence[PathName], each: bool, features: FeatureSet | None) -> Study:
    """The study in a folder, or one made of recordings or of a folder that Zoom wrote."""
    paths = [Path(path) for path in inputs]
    if not paths:
        raise InputError("Name a recording, or a study folder.")
    if len(paths) == 1:
        paths = [study_folder(paths[0])]
    if len(paths) == 1 and paths[0].is_dir():
        from teamsignals.formats.drafting.zoom import recording_in

        paths = recording_in(paths[0]) or paths
    if len(paths) == 1 and paths[0].is_dir():
        study = _read(paths[0])
    else:
        from teamsignals.formats.drafting.loose_files import study_of_files

        study = study_of_files(paths, each)
    if features is None:
        return study
    if features not in get_args(FeatureSet):
        raise InputError(
            f"There is no feature set {features}; there are {listing(get_args(FeatureSet))}."
        )
    return replace(study, settings=study.settings.changed(output={"features": features}))


def study_folder(given: PathName) -> Path:
    """The study that `given` means, which may be its table of recordings."""
    path = Path(given)
    return path.parent if path.name.casefold() in ("recordings.csv", "recordings.xlsx") else path


def out_folder(out: PathName | None, inputs: Sequence[PathName], name: str, command: str) -> Path:
    """Where a command writes: `out`, or NAME-results/COMMAND in the working folder."""
    folder = Path(f"{name}-results", command) if out is None else Path(out)
    if any(
        path.is_dir() and path.resolve() == folder.resolve() for path in map(study_folder, inputs)
    ):
        raise InputError(
            f"{folder} is the study itself, which is never written to; choose another --out."
        )
    return folder


def check_model_is_safe(model: PathName, folder: Path) -> None:
    if Path(model).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the model, which would be lost; choose another --out.")


def _read(folder: Path) -> Study:
    """A results folder is named after a command, so it takes the name of the study behind it."""
    study, run = read_study(folder), {} if has_strange_record(folder) else read_run(folder)
    paths = [row.path for meeting in study.meetings for row in meeting.sources]
    # A camera or a stream is listed as a file in the folder itself.
    if run.get("command") == "live" and all(
        p.parent == absolute(folder) and not p.exists() for p in paths
    ):
        raise InputError(
            f"{folder} holds a live session, of which no recording was kept, so it cannot be "
            "analyzed again."
        )
    return replace(study, name=f"{Path(run['study']).name}-revised") if run.get("study") else study
