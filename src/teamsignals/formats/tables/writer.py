"""Write result tables as CSV and xlsx and signals as Parquet, and read the CSV back exactly.

A user's text is never written in a way that a spreadsheet would run as a formula.
"""

import codecs
import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from teamsignals.core import scratch
from teamsignals.core.errors import InputError
from teamsignals.core.text import file_name
from teamsignals.formats.tables.cells import NUMBER, matches
from teamsignals.formats.tables.parquet import RESULT_METADATA
from teamsignals.formats.tables.table import CELL_START, FORMULA_START, unescape_formulas

if TYPE_CHECKING:  # these import xarray, which reading and writing CSV does without
    from teamsignals.core.evidence import Evidence
    from teamsignals.core.signal import Signal

_SHEET_ROWS = 1_048_575  # Excel's limit, less the header
_CSV_ROWS_AT_ONCE = 50_000  # as text, a row takes five times its size
_PARQUET_ROWS_AT_ONCE = 200_000  # so that an hour of skeletons is never held as one table
_BLOCK_BYTES = 2**24  # parsed by Arrow at once; no row may be longer
_WIDEST_COLUMN = 50  # characters
_CREATED = datetime(2000, 1, 1)  # in place of the time of writing, so that equal tables hash alike


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Write a table as UTF-8 CSV without its index. NaN is an empty cell; numbers are exact.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which the readers
    take off. Excel needs a byte-order mark to read accents, so a table with any gets one.
    """
    return csv_file([frame], io.BytesIO()).read()


def csv_file(parts: Iterable[pd.DataFrame], file: IO[bytes]) -> IO[bytes]:
    """Write a long table to `file` part by part, as `csv_bytes` would.

    Returns `file`, positioned at the first byte to read, which skips a needless byte-order mark.
    """
    file.write(codecs.BOM_UTF8)
    is_ascii = True
    for number, part in enumerate(parts):
        for lines in _csv_lines(part, header=not number):
            data = "\n".join([*lines, ""]).encode()
            is_ascii &= data.isascii()
            file.write(data)
    file.seek(len(codecs.BOM_UTF8) if is_ascii else 0)
    return file


def read_written(path: Path) -> pd.DataFrame:
    """Read a file that `csv_bytes` or `csv_file` wrote, with every cell as text.

    Nothing is guessed: the file is UTF-8, commas part its cells, and its first row is the header.
    A table that a person may have edited is for `read_table`.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            width = len(next(csv.reader(file, strict=True)))
        if not width:
            return pd.DataFrame()
        positions = list(map(str, range(width)))
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=positions, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except (ValueError, StopIteration, csv.Error):
        raise InputError(
            f"{path} is not a table as teamsignals writes it; write it anew."
        ) from None
    columns = [unescape_formulas(column) for column in table.columns]
    frame: pd.DataFrame = pa.table([column[1:] for column in columns], positions).to_pandas()
    return frame.set_axis([column[0].as_py() for column in columns], axis="columns")


def xlsx_bytes(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """Write each table as a sheet of a workbook. One too long for a sheet goes on in "NAME 2"."""
    import xlsxwriter  # most users of this module write no workbook

    file = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(file, options) as book:
        book.set_properties({"created": _CREATED})
        bold = book.add_format({"bold": True})
        for name, frame in sheets.items():
            for part, first in enumerate(range(0, max(len(frame), 1), _SHEET_ROWS)):
                sheet = book.add_worksheet(f"{name} {part + 1}" if part else name)
                _write_sheet(sheet, frame.iloc[first : first + _SHEET_ROWS], bold)
    return file.getvalue()


def signal_writers(evidence: "Evidence") -> dict[str, Callable[[IO[bytes]], None]]:
    """Map each file name to a function that writes one of a meeting's signals to it.

    The files are tidy Parquet tables, with a row for each time and person, and for pose each joint.
    """
    from teamsignals.core.signal import POSE_VALUES

    span = evidence.start, evidence.end
    writers: dict[str, Callable[[IO[bytes]], None]] = {}
    for name, signal in evidence.signals.items():
        columns = list(signal["channel"].values) if "channel" in signal.dims else ["value"]
        writers[f"{file_name(name)}.parquet"] = partial(_write_signal, signal, columns, span)
    if evidence.pose is not None:
        if "pose.parquet" in writers:
            writers["pose series.parquet"] = writers["pose.parquet"]
        writers["pose.parquet"] = partial(_write_signal, evidence.pose, POSE_VALUES, span)
    return writers


def _csv_lines(frame: pd.DataFrame, *, header: bool) -> Iterator[list[str]]:
    # A row of one empty cell is quoted, since readers skip blank lines.
    blank = '""' if frame.shape[1] == 1 else ""
    if header:
        yield [",".join(_csv_fields(pd.Series(frame.columns, dtype=object)).to_pylist()) or blank]
    for first in range(0, len(frame) if frame.size else 0, _CSV_ROWS_AT_ONCE):
        rows = frame.iloc[first : first + _CSV_ROWS_AT_ONCE]
        lines = pc.binary_join_element_wise(
            *(_csv_fields(column) for _, column in rows.items()), ","
        )
        yield [line or blank for line in lines.to_pylist()]


def _csv_fields(column: pd.Series) -> pa.Array:
    """Format a column as CSV fields, with formulas escaped and quotes where needed."""
    if column.dtype.kind in "iufb":
        texts = pc.cast(pa.array(column, from_pandas=True), pa.string())
        return pc.fill_null(pc.utf8_upper(texts) if column.dtype.kind == "b" else texts, "")
    texts = pa.table({"": column.astype("str")}).column(0).combine_chunks()
    coded = pc.fill_null(texts.cast(pa.string()), "").dictionary_encode()  # most texts repeat
    texts = pc.utf8_trim_whitespace(coded.dictionary)
    if (formula := matches(texts, CELL_START + FORMULA_START)).any():
        formula = formula & ~matches(texts, f"^{NUMBER}$")
        guarded = pc.replace_substring_regex(texts, CELL_START + FORMULA_START, r"\1'\2")
        texts = pc.if_else(formula, guarded, texts)
    if (special := matches(texts, r'[",;|\t\r\n]')).any():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(special, quoted, texts)
    return texts.take(coded.indices)


def _write_sheet(sheet: Any, rows: pd.DataFrame, header_style: object) -> None:
    sheet.freeze_panes(1, 0)
    for position, (label, column) in enumerate(rows.items()):
        _write_text(sheet, 0, position, str(label), header_style)
        widest = len(str(label))
        known = ~column.isna().to_numpy()
        for row, cell in zip(np.flatnonzero(known).tolist(), column[known].tolist(), strict=True):
            if isinstance(cell, bool):
                sheet.write_boolean(row + 1, position, cell)
            elif isinstance(cell, int | float) and abs(cell) != np.inf:
                sheet.write_number(row + 1, position, cell)
            elif text := str(cell):
                _write_text(sheet, row + 1, position, text)
                widest = max(widest, len(text))
        sheet.set_column(position, position, min(max(widest, 9) + 2, _WIDEST_COLUMN))


def _write_text(sheet: Any, row: int, column: int, text: str, *style: object) -> None:
    if text.startswith("<r>"):  # XlsxWriter would take it for markup of its own, and not escape it
        sheet.write_rich_string(row, column, "<", "r", text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


def _write_signal(
    signal: "Signal", columns: Sequence[str], span: tuple[float, float], file: IO[bytes]
) -> None:
    from teamsignals.core.signal import people_of, ticks

    rate, people = signal.attrs["rate"], pa.array(people_of(signal))
    joints = signal.sizes.get("joint", 1)
    first, last = np.minimum(ticks(np.array(span), rate), len(signal))
    step = max(_PARQUET_ROWS_AT_ONCE // (len(people) * joints), 1)

    def rows(start: int) -> pa.Table:
        values = signal.values[start : min(start + step, last)]
        tick, person, joint = np.indices((len(values), len(people), joints)).reshape(3, -1)
        keys = {"time": (start + tick) / rate, "person": people.take(person)}
        if "joint" in signal.dims:
            keys["joint"] = joint.astype(np.int8)
        flat = values.reshape(-1, len(columns))
        cells = {
            str(name): pa.array(flat[:, i], from_pandas=True) for i, name in enumerate(columns)
        }
        return pa.table(keys | cells)

    schema = rows(last).schema.with_metadata(RESULT_METADATA)
    with pq.ParquetWriter(file, schema, use_dictionary=["person", "joint"]) as writer:
        for start in scratch.paged(range(first, last, step)):
            writer.write_table(rows(start))
