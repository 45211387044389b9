"""Errors that a user can act on, and notes on what was left out."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

_MOST_LISTED = 12


class TeamSignalsError(Exception):
    """Something the user can fix. The message is whole: it is shown with no traceback."""


class InputError(TeamSignalsError):
    """One or more problems in the user's files, each a sentence with place, cause and fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


@dataclass(frozen=True)
class Note:
    """What could not be measured or was left out, and why, for the report and run.json.

    `subject` is a few words ("Speech", "standup.mp4") and `text` a plain sentence. An `urgent`
    note tells of a damaged or suspect recording, and is also printed when the run ends.
    """

    subject: str
    text: str
    urgent: bool = False


def our_fault(error: Exception) -> str:
    """The end of a sentence on an error that nobody foresaw."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"a fault in teamsignals; please report it: {error!r} in {Path(place.filename).name}, "
        f"line {place.lineno}."
    )


def listing(names: Iterable[object]) -> str:
    """Names for a sentence: "a, b and c", cut short when there are many."""
    items = [str(name) for name in names]
    if len(items) > _MOST_LISTED:
        items = [*items[:_MOST_LISTED], f"{len(items) - _MOST_LISTED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest known word, or nothing if none is near."""
    by_key = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), by_key, n=1, cutoff=0.7)
    return f" Did you mean {by_key[near[0]]}?" if near else ""
