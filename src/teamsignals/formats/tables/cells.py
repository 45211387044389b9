"""Parse columns of text as numbers and times, with either decimal mark and thousands separators."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# What R, pandas, SPSS, Excel and people write for an unknown number.
MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none", "-", "–", ".")
NUMBER = r"[+-]?(?:[0-9]+(?:[.,][0-9]+|\.)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"

# A date in figures, in any order, and perhaps a time after it.
DATE = r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}(?:[T ,]+[0-9]{1,2}:[0-9]{2}.*)?"
CLOCK = r"[+-]?[0-9]+(?::[0-9]{2}){1,2}(?:[.,][0-9]+)?"
# What a row of units holds, under a row of names.
_UNIT = r"[(\[].*[)\]]|[mµun]?s|sec|seconds|min|m?g|m/s\^?[2²]|bpm|hz|[mµu]?v|°c|%|deg/s|a\.u\."

LONGEST_TIME = 1e20  # beyond Unix time in nanoseconds, and far from overflowing a sum

# 1,500 or 1.500: a fraction to some, a thousand and a half to others.
_AMBIGUOUS = r"[+-]?[1-9][0-9]{0,2}%s[0-9]{3}"
# Thousands marks beyond doubt, as (the whole cell, the mark).
_GROUPED = (
    (r"^[+-]?[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+|,[0-9]{3})$", ","),
    (r"^[+-]?[0-9]{1,3}(\.[0-9]{3})+(,[0-9]+|\.[0-9]{3})$", r"\."),
    (r"^[+-]?[0-9]{1,3}([\x{a0}\x{202f}'’][0-9]{3})+([.,][0-9]+)?$", r"[\x{a0}\x{202f}'’]"),
)
_CLOCK_PARTS = (
    r"^(?P<sign>[+-]?)(?:(?P<hours>[0-9]{1,4}):(?P<minutes>[0-5]?[0-9])|(?P<only>[0-9]{1,5}))"
    r":(?P<seconds>[0-5][0-9](?:[.,][0-9]+)?)$"
)

Mask = NDArray[np.bool_]


def matches(cells: pa.Array, pattern: str) -> Mask:
    """Mark the cells that contain the regular expression `pattern`."""
    return np.asarray(pc.match_substring_regex(cells, pattern))


def is_filled(cells: pa.Array) -> Mask:
    """Mark the cells that are not empty."""
    return np.asarray(pc.binary_length(cells).to_numpy() > 0)


def is_missing(cells: pa.Array) -> Mask:
    """Mark the cells that spell a missing value."""
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Find the marks, point or comma, that some cell unambiguously uses for a fraction."""
    ambiguous = re.compile(_AMBIGUOUS % "[.,]")
    numbers = (
        cell for cell in cells if re.fullmatch(NUMBER, cell) and not ambiguous.fullmatch(cell)
    )
    return {mark for cell in numbers for mark in ".," if mark in cell}


def column_marks(cells: pa.Array) -> set[str]:
    """Find the `decimal_marks` of a whole Arrow column at once."""
    unambiguous = cells.filter(matches(cells, f"^{NUMBER}$") & ~is_ambiguous(cells, ".,"))
    return {mark for mark in ".," if pc.any(pc.match_substring(unambiguous, mark)).as_py()}


def are_units(row: Iterable[str]) -> bool:
    """Tell whether a row holds units and nothing else."""
    filled = [cell for cell in row if cell.casefold() not in MISSING]
    return bool(filled) and all(re.fullmatch(_UNIT, cell, re.IGNORECASE) for cell in filled)


def exact_text(number: float) -> str:
    """Write a number exactly. 1.875 could be read as thousands, so it becomes 1.8750."""
    text = repr(float(number)).removesuffix(".0")
    return text if "." not in text or decimal_marks([text]) else f"{text}0"


def is_ambiguous(cells: pa.Array, marks: str) -> Mask:
    """Mark the cells that are ambiguous if any of `marks` may separate thousands."""
    if not marks:
        return np.zeros(len(cells), bool)
    return matches(cells, "^" + _AMBIGUOUS % f"[{marks}]" + "$")


def plain_numbers(cells: pa.Array) -> NDArray[np.float64] | None:
    """Parse a column of machine-written numbers quickly; None if any cell is not one."""
    try:
        return _floats(cells, is_filled(cells))
    except pa.ArrowInvalid:
        return None


def to_numbers(cells: pa.Array) -> NDArray[np.float64]:
    """Parse numbers with either decimal mark; NaN for a cell that is not a number."""
    cells = pc.replace_substring(cells, "−", "-")
    if (values := plain_numbers(pc.replace_substring(cells, ",", "."))) is not None:
        return values
    for pattern, mark in _GROUPED:
        if (grouped := matches(cells, pattern)).any():
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    return _floats(pc.replace_substring(cells, ",", "."), matches(cells, f"^{NUMBER}$"))


def to_seconds(cells: pa.Array) -> NDArray[np.float64]:
    """Parse 75.5, 75.5 s, 1:15.5 or 00:01:15,500 as seconds; NaN for any other cell."""
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), r"(\d) ?s$", r"\1")
    on_clock = matches(cells, _CLOCK_PARTS)
    values = to_numbers(pc.if_else(on_clock, "", cells))
    sign, *parts = pc.extract_regex(cells.filter(on_clock), _CLOCK_PARTS).flatten()
    hours, minutes, minutes_alone, seconds = (np.nan_to_num(to_numbers(part)) for part in parts)
    # Rounded, so that 1:15.1 is the very same number as 75.1.
    total = np.round(hours * 3600 + (minutes + minutes_alone) * 60 + seconds, 9)
    values[on_clock] = np.where(matches(sign, "-"), -total, total)
    return values


def _floats(cells: pa.Array, valid: Mask) -> NDArray[np.float64]:
    numbers = (cells if valid.all() else pc.if_else(valid, cells, None)).cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))
