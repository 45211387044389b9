"""Read Parquet files: the header alone, the first rows, some columns, or the whole as text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from teamsignals.core.errors import InputError
from teamsignals.formats.tables.grid import check_size
from teamsignals.formats.tables.table import Table

MAGIC = b"PAR1"  # opens every Parquet file
# In the metadata of the signals in a results folder, whose values need no more cleaning.
RESULT_METADATA = {b"teamsignals": b"measured"}

_FIRST_ROWS = 100  # enough to show what the columns hold
_BATCH_ROWS = 2**18  # at most; by convention
_BATCH_CELLS = 2**21  # likewise
_BUFFER_BYTES = 2**18  # for each column; likewise
_NOT_FLAT = "not a flat table"


def read_header(path: Path, fault: str = _NOT_FLAT) -> tuple[Table, int]:
    """Read only the schema, as a table with no rows, and the number of rows in the file.

    `fault` is what, other than damaged, an unreadable file may be.
    """
    with _refusing_damage(path, fault):
        metadata = pq.read_metadata(path)
    return Table(
        path.name, tuple(metadata.schema.names), (), np.arange(0), (), ""
    ), metadata.num_rows


def read_first_rows(path: Path) -> Table:
    """Read the header and the first rows as text."""
    with _refusing_damage(path, "empty"), pq.ParquetFile(path) as file:
        if (batch := next(file.iter_batches(_FIRST_ROWS), None)) is None:
            raise damage_error(path, "empty")
        return _as_text(path.name, pa.Table.from_batches([batch]))


def read_parquet(path: Path) -> Table:
    """Read a whole file as text, so that the rules for any other table apply to it."""
    with _refusing_damage(path, _NOT_FLAT), pq.ParquetFile(path) as file:
        metadata = file.metadata
        stated = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        as_floats = 8 * metadata.num_rows * metadata.num_columns
        check_size(max(stated, as_floats), f"{path.name}, unpacked,")
        return _as_text(path.name, file.read())


def read_batches(path: Path, names: Sequence[str], fault: str) -> Iterator[pa.RecordBatch]:
    """Read some columns in their stored types, part by part. `fault` is as for `read_header`."""
    rows = min(_BATCH_ROWS, _BATCH_CELLS // max(len(names), 1))
    # Buffered, or all of a row group would be held, which may be the whole file.
    options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False}
    with _refusing_damage(path, fault), pq.ParquetFile(path, **options) as file:
        yield from file.iter_batches(rows, columns=names, use_threads=False)
    pa.default_memory_pool().release_unused()


def is_result_file(path: Path) -> bool:
    """Tell whether a readable file is a signal of a results folder, as it was written."""
    if path.suffix.lower() != ".parquet" or not path.is_file():
        return False
    return bool(RESULT_METADATA.items() <= (pq.read_schema(path).metadata or {}).items())


def damage_error(path: Path, fault: str) -> InputError:
    """Make the error for a file that is damaged or has the other `fault`."""
    return InputError(f"{path.name} is damaged or {fault}; write it again.")


@contextmanager
def _refusing_damage(path: Path, fault: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, IndexError):
        raise damage_error(path, fault) from None


def _as_text(name: str, stored: pa.Table) -> Table:
    columns = tuple(c.cast(pa.string()).fill_null("").combine_chunks() for c in stored.columns)
    rows = np.arange(len(stored)) + 2  # as a spreadsheet would number them, under a header
    return Table(name, tuple(stored.column_names), columns, rows, (), "", typed=True)
