"""Turn a file into a grid of text cells, detecting its encoding, delimiter and header row."""

import csv
import io
import locale
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from teamsignals.core.errors import InputError
from teamsignals.core.limits import MAX_COLUMNS, MAX_TABLE_BYTES
from teamsignals.core.text import name_key
from teamsignals.formats.tables.cells import CLOCK, DATE, MISSING, NUMBER, are_units

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
WHOLE_FIT = 1000  # what `header_fit` adds for a row that has all the columns of a header

_DELIMITERS = "\t;,|"  # rarest within a cell first
_HEAD_ROWS = 300  # rows searched for the header; GENEActiv's preamble has 100
_HEAD_CHARACTERS = 2**20  # bounds those rows in a file with few line ends
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]+")
_NUMBER_OR_CLOCK = re.compile(f"{NUMBER}|{CLOCK}")
_NUMBERS_AND_SPACES = re.compile(rf"(?:{NUMBER}|nan?)(?: +(?:{NUMBER}|nan?))+", re.IGNORECASE)
# As R's write.table writes by default: a name in quotation marks, then cells between spaces.
_QUOTED_AND_SPACES = re.compile(r'"[^"]*"(?: +(?:"[^"]*"|[^\s",;|][^\s"]*))+')

Rows = list[list[str]]
Headers = Sequence[Sequence[str]]


class Grid(NamedTuple):
    """Every row of a file, by column. `delimiter` is empty for a workbook.

    The table begins at row `top`, from 0, which is its header unless the table has none.
    `other_sheets` are a workbook's visible sheets that hold something and were not read.
    """

    columns: list[pa.Array]
    delimiter: str
    top: int
    has_header: bool
    other_sheets: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Normalise a column's name, so that "Task type" and "task_type" compare equal."""
    return name_key(name.replace("_", " "))


def read_bytes(path: Path, limit: int = MAX_TABLE_BYTES) -> bytes:
    """Read a whole file of at most `limit` bytes, or raise an InputError that says why not."""
    try:
        if not path.is_file():
            raise InputError(f"{path} does not exist or is not a file; check its name and folder.")
        check_size(path.stat().st_size, path.name, limit)
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path.name} cannot be read ({error.strerror}); close it in other programs and "
            "check its permissions."
        ) from None


def decode(data: bytes, name: str) -> str:
    """Decode text, with accents composed (NFC) and every line ended by a line feed."""
    # With no byte-order mark, a spreadsheet writes UTF-8 or the code page of its computer.
    # Statistical detectors misread a short table with one accented name.
    encodings = ["utf-8", locale.getencoding(), "windows-1252"]
    text = UnicodeDammit(data or b"\n", user_encodings=encodings).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{name} is not a text file; save it as UTF-8 text or CSV UTF-8.")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def text_grid(text: str, name: str, headers: Headers) -> Grid:
    """Split delimited text into cells. `headers` are the sets of column names to expect."""
    lines = _head_lines(text)
    head = "\n".join(lines)
    marks = [mark for mark in _DELIMITERS if mark == "\t" or mark in head]  # a tab, for one column
    heads = {mark: _split(head, mark, name) for mark in marks}
    delimiter = _choose_delimiter(heads, [line.strip() for line in lines if line.strip()], headers)
    rows = heads.get(delimiter, [])
    if spaced := delimiter == " ":
        text, delimiter = _spaces_to_tabs(text), "\t"
        lines = _head_lines(text)
        rows = _split("\n".join(lines), delimiter, name)
    if (short_header := _header_of_row_names(rows, lines, delimiter)) is not None:
        *above, rest = text.split("\n", short_header)
        text = "\n".join([*above, delimiter + rest])
        rows[short_header].insert(0, "")
    top, has_header = find_top(rows, headers, spaced=spaced)
    if len(lines) < _HEAD_ROWS and len(text) < _HEAD_CHARACTERS and '"' not in text and rows:
        # The head is the whole table, and starting Arrow's parser takes longer than all else.
        columns = [pa.array(cells, pa.string()) for cells in _by_column(rows, name)]
        return Grid(columns, delimiter, top, has_header)
    width = Counter(len(row) for row in rows[top:] if row).most_common(1)
    columns = _parse(text, delimiter, width[0][0] if width else 1, name)
    return Grid(columns, delimiter, top, has_header)


def check_size(size: int, name: str, limit: int = MAX_TABLE_BYTES) -> None:
    """Refuse a `size` in bytes that is over `limit`."""
    if size > limit:
        raise InputError(
            f"{name} is {size / 2**20:,.0f} MB, over the limit of {limit // 2**20:,} MB for such a "
            "file; export the meeting's part of it."
        )


def header_fit(rows: Rows, headers: Headers) -> tuple[int, int]:
    """Find the row that best fits one of `headers`, and return its score and index.

    The score counts the expected names in the row, plus `WHOLE_FIT` if it has them all.
    """
    wanted = _header_keys(tuple(map(tuple, headers)))
    names, best = set().union(*wanted), (0, 0)
    for index, row in enumerate(rows[:_HEAD_ROWS] if wanted else []):
        if not (keys := names.intersection(map(column_key, row))):
            continue
        if complete := [len(header) for header in wanted if header <= keys]:
            return WHOLE_FIT + max(complete), index
        shared = max(len(header & keys) for header in wanted)
        best = (shared, index) if shared > best[0] else best
    return best


def find_top(rows: Rows, headers: Headers, *, spaced: bool = False) -> tuple[int, bool]:
    """Find the row at which the table begins, and whether that row is a header.

    Failing a row that fits `headers`, the table begins with the first row that has numbers or
    times where later rows have them. Its header is the last row of names above that. In `spaced`
    text, a title's words are cells too.
    """
    score, top = header_fit(rows, headers)
    if score > 1:
        return top, True
    types = {i: list(map(_cell_type, row)) for i, row in enumerate(rows[:_HEAD_ROWS])}
    sizes = {i: sum(bool(cell.strip()) for cell in rows[i]) for i in types}
    filled = [i for i in types if sizes[i]]
    later = filled[len(filled) // 2 :]
    width = Counter(sizes[i] for i in later).most_common(1)[0][0] if later else 0
    numeric = _numeric_columns([types[i] for i in later])
    # Where data have words too, a row of words under a header as wide is no second header.
    has_text = width > len(numeric)
    header = first = None
    for i in filled if numeric else ():
        numeric_cells = {
            column: form for column, form in enumerate(types[i]) if form and column in numeric
        }
        if numeric_cells.items() <= numeric.items() and (numeric_cells or not any(types[i])):
            if header is not None:
                return header, True
            first = i if first is None else first
            if sizes[i] >= width:
                return first, False
        elif header is not None and (
            _is_faulty_data(rows[i], types[i]) or (has_text and sizes[i] == sizes[header])
        ):
            return header, True
        elif header is not None and (not numeric_cells or are_units(rows[i])):
            continue
        elif sizes[i] >= width or (sizes[i] == width - 1 and not rows[i][0].strip()):
            header = i  # a first column of row names may have no name
        elif sizes[i] == width - 1 > 1 and i + 1 in filled and header is None and not spaced:
            header = i  # one name is missing, which the table's reader will report
    return next((i for i in filled if sizes[i] >= width), 0), True


@lru_cache
def _header_keys(headers: tuple[tuple[str, ...], ...]) -> list[set[str]]:
    return [set(map(column_key, header)) for header in headers if header]


def _head_lines(text: str) -> list[str]:
    return text[:_HEAD_CHARACTERS].split("\n", _HEAD_ROWS)[:_HEAD_ROWS]


def _split(text: str, delimiter: str, name: str) -> Rows:
    try:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return [list(map(str.strip, row)) for row in islice(rows, _HEAD_ROWS)]
    except csv.Error:
        raise InputError(
            f"{name} is not a table, or opens a quotation mark that it never closes."
        ) from None


def _choose_delimiter(heads: dict[str, Rows], lines: list[str], headers: Headers) -> str:
    """Choose the delimiter that gives an expected header, or else that splits most rows.

    `heads` holds the first rows as each delimiter splits them. A single column gets a tab.
    """
    # Rows of one cell can fit only a header of one name, so they are seldom searched.
    lone = any(len(header) == 1 for header in _header_keys(tuple(map(tuple, headers))))
    fits = {
        mark: header_fit(rows, headers) if max(map(len, rows), default=0) > 1 or lone else (0, 0)
        for mark, rows in heads.items()
    }
    # Of equal fits the topmost wins: a later one is a cell that holds a column's name.
    best = max(fits, key=lambda mark: (fits[mark][0], -fits[mark][1]))
    if fits[best][0] > 1:
        return best
    spaced = (_NUMBERS_AND_SPACES, _QUOTED_AND_SPACES)
    if _mostly([any(form.fullmatch(line) for form in spaced) for line in lines]):
        return " "
    one_name = lines and not re.search(f"[{_DELIMITERS}]|^{NUMBER}$", lines[0])
    if one_name and all(re.fullmatch(NUMBER, line) for line in lines[1:]):
        return "\t"  # any commas are decimal
    return next((m for m in heads if _mostly([len(row) > 1 for row in heads[m] if row])), "\t")


def _mostly(holds: list[bool]) -> bool:
    """Tell whether a test holds for most of the later rows, which are past any preamble."""
    later = holds[len(holds) // 2 :]
    return 2 * sum(later) > len(later)


def _spaces_to_tabs(text: str) -> str:
    """Replace each run of spaces outside quotation marks with a tab."""
    pieces = re.sub(r"(?m)^ +| +$", "", text).split('"')
    pieces[::2] = [re.sub(" +", "\t", piece) for piece in pieces[::2]]
    return '"'.join(pieces)


def _header_of_row_names(rows: Rows, lines: list[str], delimiter: str) -> int | None:
    """Find the header that R's write.table leaves one cell short, as row names have no name.

    Row names are distinct, and are either in quotation marks or the numbers 1, 2, 3 and so on.
    """
    filled = [i for i, row in enumerate(rows) if any(row)]
    width = len(rows[filled[len(filled) // 2]]) if filled else 0
    body = [i for i in filled if len(rows[i]) == width]
    if not body or body[0] - 1 not in filled or not any(rows[i][-1] for i in body):
        return None
    top, names = body[0] - 1, [rows[i][0] for i in body]
    if len(rows[top]) != width - 1 or len(set(names)) < len(names):
        return None
    if _cell_type(rows[top + 1][-1]) == "text" and _cell_type(rows[body[-1]][-1]) == "number":
        return None  # a title, with the header under it
    quoted = lines[top].startswith('"') and lines[top + 1].startswith('"')
    # Between commas, the extra cell may be the second half of a number with a decimal comma.
    counted = delimiter != "," and names == [str(i + 1) for i in range(len(names))]
    return top if quoted or counted else None


def _cell_type(cell: str) -> str:
    """Classify a cell as "number", "date" or "text", or as "" if it is missing."""
    if (cell := cell.strip()).casefold() in MISSING:
        return ""
    if _NUMBER_OR_CLOCK.fullmatch(cell):
        return "number"
    return "date" if re.fullmatch(DATE, cell) else "text"


def _parse(text: str, delimiter: str, width: int, name: str) -> list[pa.Array]:
    """Parse all rows into columns. Arrow reads those with `width` cells, and `csv` the others."""
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    if text.count('"') % 2 or ' "' in text:
        # Arrow takes a quotation mark after a space for text, and an open one for a long cell.
        cell = rf'(?:^|(?<={re.escape(delimiter)})) *("(?:[^"]|"")*+("|\Z))'
        text = re.sub(cell, lambda match: _quoted(match, name), text, flags=re.MULTILINE)
    names = [str(i) for i in range(_checked_width(width, name))]
    data = (text if text.endswith("\n") else text + "\n").encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [column.combine_chunks() for column in table.columns]
    if not ragged:
        return columns
    rows = [_split(line, delimiter, name)[0] for line in ragged.values()]
    width = _checked_width(max(width, *map(len, rows)), name)
    check_size(4 * width * (len(table) + len(rows)), f"{name}, with its longest row's columns,")
    is_ragged = np.zeros(len(table) + len(rows), bool)
    is_ragged[list(ragged)] = True
    order = np.where(is_ragged, len(table) + np.cumsum(is_ragged), np.cumsum(~is_ragged)) - 1
    columns += [pa.repeat("", len(table))] * (width - len(columns))
    ragged_columns = [pa.array(cells, pa.string()) for cells in _by_column(rows, name, width)]
    return [
        pa.concat_arrays(pair).take(order) for pair in zip(columns, ragged_columns, strict=True)
    ]


def _by_column(rows: Rows, name: str, width: int = 1) -> list[tuple[str, ...]]:
    """Transpose rows, filling short ones with empty cells."""
    width = _checked_width(max(width, *map(len, rows)), name)
    return [cells[1:] for cells in zip_longest([""] * width, *rows, fillvalue="")]


def _quoted(cell: re.Match[str], name: str) -> str:
    if not cell[2]:
        row = cell.string.count("\n", 0, cell.start()) + 1
        raise InputError(f"{name}, row {row}: a quotation mark is never closed; remove it.")
    return cell[1]


def _checked_width(width: int, name: str) -> int:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns, over the limit of {MAX_COLUMNS:,}; give it one row "
            "per sample."
        )
    return width


def _numeric_columns(types: Rows) -> dict[int, str]:
    """Find the columns that mostly hold numbers or dates, and which of the two."""
    counts = (Counter(filter(None, column)) for column in zip_longest(*types))
    commonest = {
        position: count.most_common(1)[0][0] for position, count in enumerate(counts) if count
    }
    return {position: form for position, form in commonest.items() if form != "text"}


def _is_faulty_data(row: list[str], types: list[str]) -> bool:
    """Tell a data row with a bad cell or thousands separators from a header.

    People may be called 1 and 2, but a header does not open with a number or hold a fraction.
    """
    return types[0] in ("number", "date") or any(_FRACTION.fullmatch(cell) for cell in row)
