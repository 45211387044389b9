"""An analyzed meeting as one entry of the cache: a zip of JSON, Arrow tables and its files."""

import io
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ConfigDict, TypeAdapter

from teamsignals.core.cache import drop_stale
from teamsignals.core.errors import Note
from teamsignals.core.evidence import Evidence, View
from teamsignals.core.files import atomic
from teamsignals.core.results import Coding, HeatMaps, MeetingResult, Tables, WordCounts
from teamsignals.core.signal_types import SignalType
from teamsignals.core.study import Meeting
from teamsignals.formats.tables.writer import signal_writers
from teamsignals.pipeline.tiers import annotation_files

SIGNALS_FOLDER = "signals/"  # in the zip, and in a results folder
ANNOTATIONS_FOLDER = "annotations/"  # likewise
_TRACES_FOLDER = "traces/"


@dataclass(frozen=True)
class _Header:
    """What a `MeetingResult` holds besides tables."""

    __pydantic_config__ = ConfigDict(
        ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"
    )

    meeting: Meeting
    start: float
    end: float
    people: list[str]
    types: dict[str, SignalType]
    speech_observed: dict[str, list[tuple[float, float]]]
    views: list[View]
    notes: list[Note]
    coding: Coding
    heat_maps: dict[str, HeatMaps]
    features: dict[str, float]
    words: WordCounts | None


def store(entry: Path, result: MeetingResult, evidence: Evidence) -> None:
    """Write `result`, its signals and annotations to `entry`, and drop older analyses of them."""
    heard = {
        person: list(map(tuple, spans.tolist())) for person, spans in result.speech_observed.items()
    }
    values = {field.name: getattr(result, field.name) for field in fields(_Header)}
    values["speech_observed"] = heard
    with atomic(entry) as partial, ZipFile(partial, "w") as archive:
        archive.writestr("header.json", _adapter().dump_json(_Header(**values)))
        for name, table in (vars(result.tables) | {"curves": result.curves}).items():
            archive.writestr(name, _arrow_bytes(table))
        for name, trace in result.traces.items():
            with archive.open(_TRACES_FOLDER + quote(name, safe=""), "w") as member:
                np.save(member, trace)
        for suffix, content in annotation_files(result).items():
            archive.writestr(ANNOTATIONS_FOLDER + suffix, content)
        for name, write in signal_writers(evidence).items():
            with archive.open(SIGNALS_FOLDER + name, "w", force_zip64=True) as member:
                write(member)
    drop_stale(entry, ".arrow")


def load(entry: Path) -> MeetingResult | None:
    """Read the result in `entry`, or return None if it is absent or damaged."""
    try:
        with ZipFile(entry) as archive:
            if archive.testzip():
                return None
            header = _adapter().validate_json(archive.read("header.json"))
            names = [*(field.name for field in fields(Tables)), "curves"]
            tables = {name: _read_table(archive.read(name)) for name in names}
            traces = {
                unquote(name.removeprefix(_TRACES_FOLDER)): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
                if name.startswith(_TRACES_FOLDER)
            }
        entry.touch()
    except Exception:  # a zip can be damaged in many ways, each with its own error
        return None
    curves = tables.pop("curves")
    result = MeetingResult(**vars(header), tables=Tables(**tables), curves=curves)
    heard = {person: np.reshape(spans, (-1, 2)) for person, spans in header.speech_observed.items()}
    return replace(result, speech_observed=heard, traces=traces)


def _read_table(feather: bytes) -> pd.DataFrame:
    """Read a small table. Threads would take most of the time."""
    reader = pa.ipc.open_file(feather, options=pa.ipc.IpcReadOptions(use_threads=False))
    table: pd.DataFrame = reader.read_all().to_pandas(use_threads=False)
    return table


def _arrow_bytes(table: pd.DataFrame) -> bytes:
    # On one thread and into memory, as most tables are so small that all else is overhead.
    # `Table.from_pandas` would take five times as long, to describe the columns for pandas.
    arrow = pa.table({name: pa.array(c.values, from_pandas=True) for name, c in table.items()})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(sink, arrow.schema, options=options) as writer:
        writer.write_table(arrow)
    return bytes(sink.getvalue())


@cache
def _adapter() -> TypeAdapter[_Header]:
    return TypeAdapter(_Header)
