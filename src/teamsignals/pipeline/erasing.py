"""Taking meetings out of a results folder, and leaving the other meetings' own figures."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from teamsignals.core.files import atomic
from teamsignals.core.text import file_name, name_key
from teamsignals.formats.settings_file import SETTINGS_FILE
from teamsignals.formats.study_paths import local_path
from teamsignals.formats.table import read_table
from teamsignals.formats.table_writer import csv_bytes
from teamsignals.pipeline.ledger import Use
from teamsignals.pipeline.results_folder import RUN, own_files, read_run, run_bytes, tidy

_MODEL = "model"
_NO_DATA = (SETTINGS_FILE, "dictionary.csv")
# These have a row for each meeting, but every row draws on the other meetings too.
_ACROSS_MEETINGS = ("trends.csv", "pseudo_teams.csv")


@dataclass
class Erasure:
    """The new content of each file that changes in `folder`, or None for one that goes.

    `edited` files are the user's now, and `model` cannot unlearn a meeting: both stay.
    """

    folder: Path
    changes: dict[str, bytes | None] = field(default_factory=dict)
    edited: list[Path] = field(default_factory=list)
    model: Path | None = None

    def carry_out(self) -> None:
        for name, content in self.changes.items():
            if content is None:
                (self.folder / name).unlink(missing_ok=True)
            else:
                with atomic(self.folder / name) as partial:
                    partial.write_bytes(content)
        tidy(self.folder, self.changes)


def erasure(folder: Path, uses: Collection[Use]) -> Erasure:
    """What it takes to remove the meetings of `uses` from the results in `folder`."""
    run, plan = read_run(folder), Erasure(folder)
    meetings = {name_key(use.meeting) for use in uses}
    stems = {name_key(file_name(name)) for use in uses for name in (use.meeting, use.team)}
    kept, others = {}, False
    for name, unedited in own_files(folder).items():
        path = PurePosixPath(name)
        if not unedited:
            plan.edited.append(folder / name)
        elif path.parts[0] == _MODEL:
            plan.model = folder / _MODEL
        elif len(path.parts) > 1:
            if _owner(path) in stems:
                plan.changes[name] = None
        elif path.suffix == ".csv" and name not in (*_NO_DATA, *_ACROSS_MEETINGS):
            plan.changes[name], rows = _without(folder / name, meetings)
            others |= rows > 0
        elif name not in _NO_DATA:
            plan.changes[name] = None
        if unedited and plan.changes.get(name, b"") is not None:
            kept[name] = plan.changes.get(name)
    if not others:
        plan.changes |= {name: None for name in kept if not name.startswith(f"{_MODEL}/")}
    stays = others or plan.model or plan.edited
    plan.changes[RUN] = _run_without(run, plan, uses) if stays else None
    return plan


def _owner(path: PurePosixPath) -> str:
    """The meeting or team after which a file in a subfolder, or its own folder, is named."""
    return name_key(path.parts[1] if len(path.parts) > 2 else path.stem)


def _without(path: Path, meetings: Collection[str]) -> tuple[bytes | None, int]:
    """A table with only the other meetings' rows, and their number. None if it is of all."""
    table = read_table(path)
    if "meeting" not in table:
        return None, 0
    table = table.take(np.array([name_key(n) not in meetings for n in table.text("meeting")], bool))
    columns = {name: table.text(position) for position, name in enumerate(table.header)}
    return csv_bytes(pd.DataFrame(columns, dtype="str")), len(table)


def _run_without(run: dict[str, Any], plan: Erasure, uses: Collection[Use]) -> bytes:
    meetings = {"", *(use.meeting for use in uses)}  # the study's own notes may name one too
    paths = {path for use in uses for path in use.files}

    def others(by_meeting: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in by_meeting.items() if name not in meetings}

    run = run | {
        "key": None,
        "forgotten": run.get("forgotten", 0) + len({use.meeting for use in uses}),
        "inputs": {
            text: digest
            for text, digest in run.get("inputs", {}).items()
            if local_path(text, plan.folder) not in paths
        },
        "seconds": {},
        "failures": others(run.get("failures", {})),
        "notes": others(run.get("notes", {})),
    }
    return run_bytes(run, plan.changes)
