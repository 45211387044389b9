"""How numbers, times and names are written on a page, and the colours of people."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import count, takewhile
from math import isfinite

from teamsignals.core.text import clock_time, counted, natural_order

UNKNOWN_VALUE = "–"
SHARE = "0 to 1"  # the unit of a share in the dictionary of measures
_PERCENTAGES = ("silence", "overlap", "we_share")  # the team's measures that are written so
# Decimals; the other measures have one.
_DIGITS = {"evenness": 2, "change_gap": 2, "word_rate": 0, "lagged_correlation_less_chance": 3}

# From Okabe and Ito's and Paul Tol's palettes for colour-blind readers, most distinct first.
# No twelve colours are distinct to everyone, so a name always stands beside its colour.
PERSON_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#44aa99", "#663333", "#aa4499"),
)
INK = "#22303c"  # the team as a whole
MUTED = "#5f6b76"  # chance, and unattributed speech
GRID = "#e6e9ec"
MISSING = "#eceef0"


def number(value: float | None, digits: int = 2, *, signed: bool = False) -> str:
    """Write a value with a real minus sign, or a dash where it is unknown."""
    if value is None or not isfinite(value):
        return UNKNOWN_VALUE
    return f"{value:{'+' if signed else ''}z,.{digits}f}".replace("-", "−")


def percent(share: float) -> str:
    """Write a share in whole percent, which reads as none or all only if it is."""
    if not isfinite(share):
        return UNKNOWN_VALUE
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 0.9999 else f"{share:.0%}"


def amount(value: float, unit: str = "") -> str:
    """Write a measure's value as its unit is usually read."""
    return percent(value) if unit == SHARE else number(value, 1).removesuffix(".0")


def is_percent(measure: str) -> bool:
    return measure in _PERCENTAGES


def digits(measure: str) -> int:
    return _DIGITS.get(measure, 1)


def figure_of(value: float, measure: str) -> str:
    """Write a team's value of a measure, alike on every page."""
    return percent(value) if is_percent(measure) else number(value, digits(measure))


def probability(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, 3 if p < 0.1 else 2)


def duration(seconds: float) -> str:
    """Write a length of time in the one unit that suits it."""
    if seconds < 120:
        return counted(round(seconds), "second")
    if seconds < 3 * 3600:
        return f"{amount(seconds / 60 if seconds < 600 else round(seconds / 60))} minutes"
    return counted(round(seconds / 3600), "hour")


def day(when: datetime) -> str:
    return when.date().isoformat()


def shortened(text: str, most: int) -> str:
    """Cut text in the middle, since names often differ only at the end."""
    text = " ".join(text.split())
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def as_markdown(text: str) -> str:
    """Escape a paragraph, so that a user's names cannot become links or tags."""
    return re.sub(r"([\\`*<\[])", r"\\\1", " ".join(text.split()))


def told_apart(names: Sequence[str], most: int) -> list[str]:
    """Drop the start and end that all names share, if shortening would make two alike."""
    if len({shortened(name, most) for name in names}) == len(names):
        return list(names)
    start, end = _common_prefix_length(names), _common_prefix_length([name[::-1] for name in names])
    return [f"…{name[start : len(name) - end]}…" for name in names]


def person_colours(meetings: Sequence[Iterable[str]]) -> dict[str, str]:
    """Colour the people of a team's meetings. Two who meet differ, up to twelve at once."""
    groups = [sorted(people, key=natural_order) for people in meetings]
    slots: dict[str, int] = {}
    for person in dict.fromkeys(person for group in groups for person in group):
        met = {slots.get(other) for group in groups if person in group for other in group}
        unused = len(slots) < len(PERSON_COLOURS)
        slots[person] = len(slots) if unused else next(i for i in count() if i not in met)
    return {person: PERSON_COLOURS[slot % len(PERSON_COLOURS)] for person, slot in slots.items()}


def _common_prefix_length(names: Sequence[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


# What the templates can use.
FILTERS = (number, percent, amount, probability, counted, duration, day, shortened, clock_time)
