"""A row's `select`: keys that say how to read its file, such as `unit=ms`, or choose its rows."""

from collections.abc import Sequence

import numpy as np

from teamsignals.core.errors import InputError, listing
from teamsignals.core.signal import BoolArray, IntArray
from teamsignals.core.study import Source
from teamsignals.core.text import name_key
from teamsignals.formats.grid import column_key


def option(source: Source, key: str) -> str:
    """What the row's `select` gives for `key`, or ""."""
    return next((v for k, v in source.select.items() if column_key(k) == key), "")


def selects(source: Source, column: str, index: IntArray, held: Sequence[str]) -> BoolArray:
    """Which rows have what `select` asks of `column`, whose cells are `held` at `index`."""
    wanted = source.select[column]
    fits = np.array([name_key(cell) == name_key(wanted) for cell in held], bool)[index]
    if not fits.any():
        text = f"no row of {source.path.name} has {column}={wanted}; it has {listing(held)}."
        raise InputError(source.problem(text))
    return fits
