"""Errors that a user can act on, and notes on what was left out."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

_MAX_LISTED = 12  # names in one sentence
_MIN_SIMILARITY = 0.7  # difflib's ratio, for a word to be suggested


class TeamSignalsError(Exception):
    """Anything that the user can put right, such as a failed download.

    The message is complete, so the command line shows it with no traceback.

    Examples
    --------
    >>> issubclass(teamsignals.InputError, teamsignals.TeamSignalsError)
    True
    """


class InputError(TeamSignalsError):
    """One or more problems in the user's files or options.

    Attributes
    ----------
    problems : tuple of str
        A sentence for each, with its place, its cause and how to fix it.

    Examples
    --------
    >>> try:
    ...     teamsignals.open_results("nowhere")
    ... except teamsignals.InputError as error:
    ...     print(error.problems)
    ('nowhere has no run.json, so it is no results folder.',)
    """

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


def describe_bug(error: Exception) -> str:
    """Describe an unforeseen error and where it arose, as the end of a sentence."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"a fault in teamsignals; please report it: {error!r} in {Path(place.filename).name}, "
        f"line {place.lineno}."
    )


def describe_os_error(error: OSError) -> str:
    """Say what the system refused, such as a write to a full disk."""
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Mend that and try again; finished work is kept."


def listing(names: Iterable[object]) -> str:
    """Join names as "a, b and c", cut short when there are many."""
    items = [str(name) for name in names]
    if len(items) > _MAX_LISTED:
        items = [*items[:_MAX_LISTED], f"{len(items) - _MAX_LISTED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Suggest the nearest known word, in a sentence to append; empty if none is near."""
    by_key = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), by_key, n=1, cutoff=_MIN_SIMILARITY)
    return f" Did you mean {by_key[near[0]]}?" if near else ""
