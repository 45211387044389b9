"""`Entries`, the form into which every annotation format is read before `select` is applied."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import nan
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.errors import Note
from teamsignals.core.signal import BoolArray

UNTIMED = "annotations that were never aligned with the recording"

Texts: TypeAlias = NDArray[np.object_]
# What the times of an entry of speech are those of:
#   intervals  the speech, as someone marked it
#   words      one word
#   sentences  a sentence that a speech recogniser cut at the edges of speech; it may span pauses
#   captions   a cue, which only tells who held the floor
Timing: TypeAlias = Literal["intervals", "words", "sentences", "captions"]


@dataclass(frozen=True)
class Entries:
    """A file's intervals, in seconds on its clock, each with a text in every one of `fields`.

    An entry whose start is NaN only shows that its tier exists. One whose end is NaN was never
    closed.

    Attributes
    ----------
    fields
        What `select` can name. "person" and "label" are always there.
    spelled
        The file's names for those two fields.
    rows
        Each entry's row, for messages, where the format has rows.
    parts
        The fields that tell recordings apart, of which a row of the study must mean one.
    tiered, tabular
        Whether the file has tiers, or takes options such as `start column`.
    text
        What was said in each entry, if the file is a transcript.
    origins
        The names of linked recordings, each with the time in it from which the entries count.
    notes
        What was left out or changed so far.
    unused
        For each entry, why it gives no interval, or "". Those that are selected are counted.
    possible_names
        By row, text that leads a cue, but is a name only if the study knows it as one.
    """

    name: str
    start: NDArray[np.float64]
    end: NDArray[np.float64]
    fields: Mapping[str, Texts]
    column_names: Mapping[str, str]
    rows: NDArray[np.int64] | None = None
    parts: tuple[str, ...] = ()
    tiered: bool = False
    tabular: bool = False
    timing: Timing = "intervals"
    text: Texts | None = None
    origins: tuple[tuple[str, float], ...] = ()
    notes: tuple[Note, ...] = ()
    unused: Texts | None = None
    possible_names: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, name: str) -> Texts:
        return self.fields[name]

    @property
    def is_nameless(self) -> bool:
        """Whether this is a transcript that names no speaker."""
        return self.text is not None and len(self) > 0 and not any(self["person"])

    def take(self, keep: BoolArray) -> "Entries":
        """Keep the entries that `keep` marks."""
        return replace(
            self,
            start=self.start[keep],
            end=self.end[keep],
            fields={name: values[keep] for name, values in self.fields.items()},
            rows=None if self.rows is None else self.rows[keep],
            unused=None if self.unused is None else self.unused[keep],
            text=None if self.text is None else self.text[keep],
        )

    def noting(self, text: str, *, urgent: bool = False) -> "Entries":
        """Add a note for the user."""
        return replace(self, notes=(*self.notes, Note(self.name, text, urgent)))

    def with_fields(self, **fields: Texts) -> "Entries":
        """Add or replace fields."""
        return replace(self, fields={**self.fields, **fields})

    def noting_left_out(self, what: str, count: int, *, urgent: bool = False) -> "Entries":
        """Add a note that `count` of `what` were left out, unless there were none."""
        return self.noting(f"Left out {what}: {count:,}.", urgent=urgent) if count else self

    def without(self, dropped: BoolArray, what: str) -> "Entries":
        """Drop some entries, and count them in a note that calls them `what`."""
        if not dropped.any():
            return self
        return self.take(~dropped).noting_left_out(what, int(dropped.sum()))

    def setting_aside(self, aside: BoolArray, what: str) -> "Entries":
        """Mark some entries as `unused`, so that their tiers and people are still known."""
        unused = texts([""] * len(self)) if self.unused is None else self.unused
        start = np.where(aside, nan, self.start)
        return replace(self, start=start, unused=np.where(aside, what, unused))

    def where(self, index: int) -> str:
        """Name the file and the row or tier of an entry, to open a message."""
        if self.rows is not None:
            return f"{self.name}, row {self.rows[index]}"
        return f"{self.name}, tier {self['tier'][index]}" if self.tiered else self.name


class Tier(NamedTuple):
    """A tier of ELAN or Praat: its start, end and text for each annotation, and whose it is.

    `unused` has the reason and the text of each annotation that gives no interval.
    """

    name: str
    person: str
    annotations: Sequence[tuple[float, float, str]]
    type: str
    parent: str = ""
    unused: Sequence[tuple[str, str]] = ()


def texts(values: Iterable[str]) -> Texts:
    """Make an object array of strings, which can be masked and compared like any array."""
    return np.array(list(values), dtype=object)


def unbracketed(name: str) -> str:
    """Take the brackets and the colon off a speaker's name, as in [SPEAKER_00]:."""
    match = re.fullmatch(r"\[+([^\[\]]*)\]+:?", name.strip())
    return " ".join((match[1] if match else name).split())


def distinct(values: Texts) -> list[str]:
    """List the non-empty values in the order in which they first occur."""
    return [value for value in dict.fromkeys(values.tolist()) if value]


def from_tiers(name: str, tiers: Sequence[Tier]) -> Entries:
    """Flatten tiers into entries. An empty tier is someone who was observed and did nothing."""
    rows = []
    for tier in tiers:
        rows += [(tier, *row, "") for row in tier.annotations or [(nan, nan, "")]]
        rows += [(tier, nan, nan, text, reason) for reason, text in tier.unused]
    fields = {
        "tier": texts(row[0].name for row in rows),
        "person": texts(row[0].person for row in rows),
        "type": texts(row[0].type for row in rows),
        "parent": texts(row[0].parent for row in rows),
        "label": texts(row[3].strip() for row in rows),
    }
    start, end = np.array([row[1:3] for row in rows], float).reshape(-1, 2).T
    unused = texts(row[4] for row in rows)
    return Entries(name, start, end, fields, {"person": "participant"}, tiered=True, unused=unused)
