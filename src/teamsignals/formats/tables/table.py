"""Read the tables that people write. Cells stay text until a caller asks for numbers or times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from teamsignals.core.errors import InputError, did_you_mean, listing
from teamsignals.core.limits import MAX_TEXT_BYTES
from teamsignals.core.text import counted
from teamsignals.formats.tables import cells, grid
from teamsignals.formats.tables.archives import ZIP_MAGIC
from teamsignals.formats.tables.cells import Mask
from teamsignals.formats.tables.grid import column_key
from teamsignals.formats.tables.workbook import workbook_grid

# The writer puts an apostrophe before text that a spreadsheet would run; the reader takes it off.
# Where lists are parted by semicolons, a spreadsheet starts a new cell within our quotation marks.
CELL_START = r"(^|[;\t\n])"
FORMULA_START = r"('*[=+\-@])"

_MOST_PROBLEMS = 5  # reported for one column
_SMALL_BYTES = 2**16  # of a file that a signature reads whole
_SAMPLE_ROWS = 500  # in which a table's decimal mark is first looked for
_HOUR = 3600  # s
_WHOLE_MINUTE = r"^[0-9]+:[0-9]{2}:00$"
_TIME_COLUMNS = ("time", "start", "end", "from", "to", "offset")
_NUMBER_ADVICE = "a number; write one such as 75.5"
_TIME_ADVICE = "a time; write seconds (75.5), m:ss (1:15.5) or h:mm:ss (0:01:15.5)"

Column = str | int  # a name, or a position from 0
Values = NDArray[np.float64]


@dataclass(frozen=True)
class Table:
    """Cells as text without stray spaces, under a header. Empty rows are left out.

    `header` has a name per column, as written; all are empty in a table of bare numbers. `rows`
    holds each row's number as a spreadsheet shows it, and `preamble` the rows above the header.
    In a `typed` table, as from Parquet, a point is always a decimal mark. `other_sheets` are
    those of a workbook that were not read.
    """

    name: str
    header: tuple[str, ...]
    columns: tuple[pa.Array, ...]
    rows: NDArray[np.int64]
    preamble: tuple[tuple[str, ...], ...]
    delimiter: str
    typed: bool = False
    other_sheets: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return self.find(column) is not None

    def find(self, *spellings: str) -> int | None:
        """Return the position of the first of these columns that is present, ignoring case."""
        for spelling in spellings:
            positions = self._positions.get(column_key(spelling), [])
            if len(positions) > 1:
                raise InputError(
                    f"{self.name} has {len(positions)} columns called {spelling}; rename or remove "
                    "all but one."
                )
            if positions:
                return positions[0]
        return None

    def require(self, *columns: str) -> None:
        """Raise an InputError that names each of `columns` that is not there."""
        if absent := [column for column in columns if column not in self]:
            raise InputError(*map(self._absent, absent))

    def unread(self) -> tuple[str, ...]:
        """Write a note on each part of the file that lies outside this table."""
        notes = []
        if count := sum(map(any, self.preamble)):
            rows = counted(count, "row")
            notes.append(f"{self.name}: {rows} above the table, taken for a title, left out.")
        if self.other_sheets:
            notes.append(f"{self.name}: one sheet was read, and not {listing(self.other_sheets)}.")
        return tuple(notes)

    def where(self, index: int) -> str:
        """Name the file and the row at `index`, to open a message."""
        return f"{self.name}, row {self.rows[index]}"

    def take(self, keep: Mask | NDArray[np.int64]) -> "Table":
        """Select rows by mask or index. They keep their row numbers."""
        index = np.arange(len(self))[keep]
        return replace(
            self, columns=tuple(c.take(index) for c in self.columns), rows=self.rows[index]
        )

    def cells(self, column: Column) -> pa.Array:
        """Return a column as an Arrow array of text, for work on millions of rows."""
        return self.columns[self._position(column)]

    def text(self, column: Column) -> list[str]:
        """Return a column as text. An empty cell is "", and NA stays "NA"."""
        texts: list[str] = self.cells(column).to_pylist()
        return texts

    def numbers(self, column: Column, *, required: bool = False) -> Values:
        """Parse a column as numbers. A missing cell is NaN, or an error if `required`."""
        return self._checked(column, *self.try_numbers(column, required=required))

    def times(self, column: Column, *, required: bool = False) -> Values:
        """Parse a column as seconds, from 75.5, 1:15.5 or time cells; otherwise as `numbers`."""
        return self._checked(column, *self.try_times(column, required=required))

    def try_numbers(self, column: Column, *, required: bool = False) -> tuple[Values, Mask]:
        """Return a column's numbers, and a mask of the faulty cells, which are NaN."""
        return self._convert(column, cells.to_numbers, required)

    def try_times(self, column: Column, *, required: bool = False) -> tuple[Values, Mask]:
        """Return a column's seconds, and a mask of the faulty cells, which are NaN."""
        values, faulty = self._convert(column, cells.to_seconds, required)
        absurd = np.abs(values) > cells.LONGEST_TIME
        values[absurd], faulty = np.nan, faulty | absurd
        if not self.delimiter:
            # A workbook takes a typed 1:15 for an hour and a quarter, and shows it as typed.
            texts = self.cells(column)
            clocks = cells.matches(texts, ":")
            whole_minutes = cells.matches(texts, _WHOLE_MINUTE)
            if (values[clocks] >= _HOUR).any() and whole_minutes[clocks].all():
                values[clocks], faulty = np.nan, faulty | clocks
        return values, faulty

    def fault(self, column: Column, index: int) -> str:
        """Say where and why a cell that `try_numbers` or `try_times` marked is faulty."""
        position = self._position(column)
        label = self.header[position] or f"column {position + 1}"
        cell = self.columns[position].slice(index, 1)
        text = cell[0].as_py()[:60]
        if cells.is_missing(cell)[0]:
            cause = f"{label} is {text or 'empty'}; fill it in or remove the row."
        elif cells.is_ambiguous(cell, self._thousands_marks)[0]:
            exact = text.rstrip("0").rstrip(".,") if text.endswith("0") else f"{text}0"
            whole = text.replace(",", "").replace(".", "")
            cause = f"{label} {text} could be a fraction or thousands; write {exact} or {whole}."
        elif not self.delimiter and cells.matches(cell, _WHOLE_MINUTE)[0]:
            cause = f"{label} {text} may be minutes and seconds, or hours; write it in seconds."
        else:
            timed = ":" in text or np.isfinite(cells.to_seconds(cell)[0])
            fix = _TIME_ADVICE if timed or column_key(label) in _TIME_COLUMNS else _NUMBER_ADVICE
            cause = f'{label} "{text}" is not {fix}.'
        return f"{self.where(index)}: {cause}"

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    @cached_property
    def _thousands_marks(self) -> str:
        """The marks that may separate thousands, given the table's decimal marks."""
        sample = {cell for c in self.columns for cell in c.slice(0, _SAMPLE_ROWS).to_pylist()}
        # A file may open with a long run of whole numbers, such as a sleeping device's zeros.
        decimal = cells.decimal_marks(sample) or set().union(*map(cells.column_marks, self.columns))
        marks = ""
        if "," in decimal and not self.typed:
            marks += "."
        if "." in decimal or not (
            decimal or self.delimiter == ";"
        ):  # semicolons go with decimal commas
            marks += ","
        return marks

    def _position(self, column: Column) -> int:
        position = self.find(column) if isinstance(column, str) else column
        if position is None:
            raise InputError(self._absent(str(column)))
        return position

    def _absent(self, column: str) -> str:
        names = [name for name in self.header if name]
        if not names:
            return f"{self.name} has no column {column}; add a first row that names its columns."
        near = next((name for name in names if did_you_mean(name, [column])), None)
        fix = f"Rename {near} to {column}." if near else "Add it, or rename the column meant."
        return f"{self.name} has no column {column}; it has {listing(names)}. {fix}"

    def _convert(
        self, column: Column, parse: Callable[[pa.Array], Values], required: bool
    ) -> tuple[Values, Mask]:
        texts = self.cells(column)
        values = None if self.delimiter == ";" else cells.plain_numbers(texts)
        if values is None:
            values = parse(texts)
            if cells.is_ambiguous(texts, ".,").any():
                values[cells.is_ambiguous(texts, self._thousands_marks)] = np.nan
        faulty = ~np.isfinite(values)
        values[faulty] = np.nan
        if not required and faulty.any():
            faulty &= ~cells.is_missing(texts)
        return values, faulty

    def _checked(self, column: Column, values: Values, faulty: Mask) -> Values:
        problems = [self.fault(column, int(i)) for i in np.flatnonzero(faulty)[:_MOST_PROBLEMS]]
        if (more := int(faulty.sum()) - len(problems)) > 0:
            problems[-1] += f" So it is with {more:,} more rows."
        if problems:
            raise InputError(*problems)
        return values


def read_text(path: Path) -> str:
    """Read a text file in any encoding that editors and spreadsheets write."""
    return grid.decode(grid.read_bytes(path, MAX_TEXT_BYTES), path.name)


def read_table(path: Path, *headers: Sequence[str]) -> Table:
    """Read a CSV, a TSV, a workbook, or numbers separated by spaces.

    Parameters
    ----------
    path
        The file. Its encoding and delimiter are detected.
    *headers
        Sets of column names to expect. The header is the first row that has all of any one set,
        or else the row that looks most like a header.

    Returns
    -------
    Table
        Asking it for a column that it lacks raises an InputError.
    """
    return parse_table(grid.read_bytes(path), path.name, *headers)


def parse_table(data: bytes, name: str, *headers: Sequence[str]) -> Table:
    """Parse the content of a file called `name`, such as an archive's member, as a table."""
    # A small file is parsed once, for both its format's signature and its reader.
    parse = _parse_remembered if len(data) <= _SMALL_BYTES else _parse
    return parse(data, name, tuple(tuple(header) for header in headers if header))


def _parse(data: bytes, name: str, headers: grid.Headers) -> Table:
    if name.lower().endswith(grid.WORKBOOK_SUFFIXES) or data.startswith(ZIP_MAGIC):
        sheet = workbook_grid(data, name, headers)
    else:
        sheet = grid.text_grid(grid.decode(data, name), name, headers)
    escaped = bool(sheet.delimiter) and b"'" in data
    columns = [_clean_column(column, escaped=escaped) for column in sheet.columns]
    filled = [cells.is_filled(column) for column in columns]
    if not any(mask.any() for mask in filled):
        raise InputError(f"{name} is empty; fill it in or export it again.")
    first = sheet.top + sheet.has_header
    above = list(zip(*(column.slice(0, first).to_pylist() for column in columns), strict=True))
    header = above.pop() if sheet.has_header else ("",) * len(columns)
    index = np.flatnonzero(np.logical_or.reduce(filled)[first:]) + first
    used = [i for i, mask in enumerate(filled) if mask[sheet.top :].any()] or [0]
    kept = slice(used[0] if sheet.has_header or not sheet.delimiter else 0, used[-1] + 1)
    if sheet.has_header and sheet.delimiter == "," and not header[used[-1]]:
        row = np.flatnonzero(filled[used[-1]][first:])[0] + first + 1
        raise InputError(
            f"{name}, row {row}: there are more cells than the header has names. Put quotation "
            "marks around a cell that holds a comma, or name the last column."
        )
    gapless = len(index) == len(columns[0]) - first
    body = tuple(column[first:] if gapless else column.take(index) for column in columns[kept])
    return Table(
        name,
        header[kept],
        body,
        index + 1,
        tuple(above),
        sheet.delimiter,
        other_sheets=sheet.other_sheets,
    )


_parse_remembered = lru_cache(maxsize=1)(_parse)


def unescape_formulas(column: pa.Array) -> pa.Array:
    """Remove the apostrophe that the CSV writer puts before text which looks like a formula."""
    return pc.replace_substring_regex(column, f"{CELL_START}'{FORMULA_START}", r"\1\2")


def _clean_column(column: pa.Array, *, escaped: bool) -> pa.Array:
    column = pc.utf8_trim_whitespace(column)
    if escaped and pc.any(pc.match_substring(column, "'")).as_py():
        return unescape_formulas(column)
    return column
