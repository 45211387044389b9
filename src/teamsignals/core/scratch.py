"""Arrays too large to hold, such as hours of skeletons, mapped from temporary files.

They are NumPy arrays like any other, but only the parts that were used since the last `page_out`
take memory. So code goes through them a person or a block at a time, with `paged` or `blocks`.
The files lie in the cache's folder, have no name, and end with their arrays or the process.
"""

import mmap
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import prod
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from teamsignals.core.files import cache_folder

_Item = TypeVar("_Item")

_MAX_HELD_BYTES = 2**23  # smaller arrays stay in memory; by convention, as each file is kept open
_BLOCK_BYTES = 2**22  # worked on at once; by convention

_mappings: WeakSet[mmap.mmap] = WeakSet()
_lock = Lock()


def unknown(shapes: Sequence[tuple[int, ...]], dtype: DTypeLike = np.float32) -> list[NDArray[Any]]:
    """Make an array of each shape, all in one file. They are NaN, or -1 if they hold integers."""
    sizes, dtype = list(map(prod, shapes)), np.dtype(dtype)
    fill, total = -1 if dtype.kind == "i" else np.nan, sum(sizes)
    if total * dtype.itemsize <= _MAX_HELD_BYTES:
        return [np.full(shape, fill, dtype) for shape in shapes]
    # Not the system's temporary folder, which is often memory itself.
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryFile(dir=cache_folder()) as file:
        # Written out now: a disk that fills under a mapping would end the process with no error.
        block = np.full(_BLOCK_BYTES // dtype.itemsize, fill, dtype)
        for first in range(0, total, len(block)):
            file.write(block[: total - first].data)
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0)
    with _lock:
        _mappings.add(mapping)
    parts = np.split(np.frombuffer(mapping, dtype), list(accumulate(sizes))[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def page_out() -> None:
    """Give back the memory of all such arrays. They keep their values."""
    if sys.platform != "win32":  # which has no such call, and takes the pages when it needs them
        with _lock:
            for mapping in _mappings:
                mapping.madvise(mmap.MADV_DONTNEED)


def paged(items: Iterable[_Item]) -> Iterator[_Item]:
    """Yield the items, and `page_out` after each."""
    for item in items:
        yield item
        page_out()


def blocks(values: NDArray[Any]) -> Iterator[slice]:
    """Go through an array's rows a few megabytes at a time, and `page_out` after each."""
    step = max(_BLOCK_BYTES // max(values[:1].nbytes, 1), 1)
    return paged(slice(first, first + step) for first in range(0, len(values), step))


def take(values: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """Copy `rows` of an array into a new one, reading the source a block at a time."""
    [taken], order = unknown([(len(rows), *values.shape[1:])], values.dtype), rows.argsort()
    ascending = rows[order]
    for block in blocks(values):
        part = slice(*ascending.searchsorted([block.start, block.stop]))
        taken[order[part]] = values[ascending[part]]
    return taken


def sample(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Take `count` or a few more evenly spread rows, or all if there are fewer."""
    return take(values, np.arange(0, len(values), max(len(values) // count, 1)))
