"""Turn an analyzed study into the files of its results folder, all but the report."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from time import perf_counter
from zipfile import ZipFile

import pandas as pd

from teamsignals.core.dictionary import dictionary
from teamsignals.core.errors import Note
from teamsignals.core.results import SEGMENT_KEYS, MeetingResult, Tables, study_types
from teamsignals.core.study import Meeting, Study, meeting_numbers
from teamsignals.core.text import file_name
from teamsignals.core.version import library_versions
from teamsignals.formats.study.paths import absolute, written_path
from teamsignals.formats.study.writer import study_files
from teamsignals.formats.tables.writer import csv_file
from teamsignals.measure.tables.segments import with_labels
from teamsignals.pipeline.cache_keys import Fingerprints
from teamsignals.pipeline.executor import Analysis
from teamsignals.pipeline.meeting_cache import ANNOTATIONS_FOLDER, SIGNALS_FOLDER
from teamsignals.pipeline.results_folder import Content

_DECIMALS = 12  # beyond these, digits are the noise of floating-point sums
# These have millions of rows in a large study, so they are never copied whole.
_LONG_TABLES = ("teams", "people", "pairs")
_MEETINGS_AT_ONCE = 16  # by convention, to bound memory
_SPOOL_BYTES = 2**25  # of a table's text in memory, before it goes to disk; by convention


def study_tables(results: Sequence[MeetingResult]) -> tuple[Tables, Sequence[Note]]:
    """Stack all meetings' tables, and add the labels that only a whole study can give.

    The people, pairs and teams tables keep only the rows of whole meetings.
    """
    stacked = {}
    for name in (field.name for field in fields(Tables)):
        chunks = _table_chunks(results, name)
        if name in _LONG_TABLES:
            chunks = (chunk[chunk["scope"] == "meeting"] for chunk in chunks)
        stacked[name] = pd.concat(chunks, ignore_index=True)
    segments, notes = with_labels(stacked["segments"])
    # A modality that a meeting lacks was observed for none of it.
    segments = segments.fillna(dict.fromkeys(segments.filter(regex="^coverage_"), 0.0))
    details = _meeting_columns([result.meeting for result in results])
    details = details.drop(columns=details.columns.intersection(segments.columns))
    return Tables(**stacked | {"segments": segments.join(details, on="meeting")}), notes


def resolved_study(study: Study, results: Sequence[MeetingResult]) -> Study:
    """Fill in the people, boxes and offsets that were found. A failed meeting stays as given."""
    resolved = {result.meeting.name: result.meeting for result in results}
    return replace(study, meetings=tuple(resolved.get(m.name, m) for m in study.meetings))


def dictionary_table(tables: Tables, results: Sequence[MeetingResult]) -> pd.DataFrame:
    """Tabulate what the study's columns and measures mean."""
    return dictionary(tables.features.columns.drop(SEGMENT_KEYS), study_types(results).values())


def summary_sheets(tables: Tables, meanings: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Choose the sheets of summary.xlsx. `meanings` is the `dictionary_table`."""
    sheets = {name: getattr(tables, name).drop(columns="scope") for name in _LONG_TABLES}
    return sheets | {"segments": tables.segments, "dictionary": meanings}


def result_files(
    study: Study, analysis: Analysis, tables: Tables, across: dict[str, pd.DataFrame], folder: Path
) -> Iterator[tuple[str, Content]]:
    """Yield each file's path within `folder` and its content. `across` are the study's tables."""
    yield from study_files(resolved_study(study, analysis.results), folder).items()
    for name, table in (vars(tables) | across).items():
        with SpooledTemporaryFile(_SPOOL_BYTES) as file:
            parts = _table_chunks(analysis.results, name) if name in _LONG_TABLES else [table]
            yield f"{name}.csv", csv_file(parts, file)
    for result in analysis.results:
        stem = file_name(result.meeting.name)
        with ZipFile(analysis.entries[result.meeting.name]) as entry:
            for name in entry.namelist():
                for place, prefix in (
                    (SIGNALS_FOLDER, f"{stem}/"),
                    (ANNOTATIONS_FOLDER, f"{stem}."),
                ):
                    if name.startswith(place):
                        with entry.open(name) as member:
                            yield place + prefix + name.removeprefix(place), member


def cached_signal(analysis: Analysis, meeting: str, name: str) -> pd.DataFrame:
    """Read one of an analyzed meeting's signals, as it is written to signals/."""
    with ZipFile(analysis.entries[meeting]) as entry:
        return pd.read_parquet(io.BytesIO(entry.read(f"{SIGNALS_FOLDER}{file_name(name)}.parquet")))


def run_record(
    study: Study,
    files: Fingerprints,
    folder: Path,
    analysis: Analysis,
    notes: Sequence[Note],
    began: float,
) -> dict[str, object]:
    """Describe a run for run.json.

    `notes` are those of the whole study, and `began` is the `perf_counter` at the start.
    """
    by_meeting = {"": notes} | {result.meeting.name: result.notes for result in analysis.results}
    return {
        "study": study.name,
        "libraries": library_versions(),
        "settings": study.settings.model_dump(mode="json"),
        "inputs": {written_path(path, absolute(folder)): digest for path, digest in files.items()},
        "seconds": {
            "total": round(perf_counter() - began, 2),
            "meetings": {name: round(seconds, 2) for name, seconds in analysis.seconds.items()},
        },
        "failures": analysis.failures,
        "notes": {name: list(map(asdict, listed)) for name, listed in by_meeting.items() if listed},
    }


def _table_chunks(results: Sequence[MeetingResult], name: str) -> Iterator[pd.DataFrame]:
    """Yield a table of all meetings, a few meetings at a time."""
    for first in range(0, len(results), _MEETINGS_AT_ONCE):
        tables = [getattr(r.tables, name) for r in results[first : first + _MEETINGS_AT_ONCE]]
        yield pd.concat(tables, ignore_index=True).round(_DECIMALS)


def _meeting_columns(meetings: Sequence[Meeting]) -> pd.DataFrame:
    """Tabulate the predictors and outcomes that a multilevel model may want beside a segment."""
    order = meeting_numbers(meetings)
    table = pd.DataFrame(
        [{**m.extra, "meeting_number": order[m.name], "task_type": m.task_type} for m in meetings],
        index=[meeting.name for meeting in meetings],
    )
    first = ["meeting_number", "task_type"] if table["task_type"].any() else ["meeting_number"]
    return table[[*first, *table.columns.drop(["meeting_number", "task_type"])]]
