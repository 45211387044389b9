"""From a transcript's rows to timed words, each with its speaker.

Words are `Intervals` whose label is one word in lower case. Their table has two more columns:
`utterance`, when the row or run of words that holds it starts, and `asks`, whether a question mark
follows it. None of this runs unless the study sets `words.use`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import inf

import numpy as np
import pandas as pd

from teamsignals.core.intervals import (
    UNKNOWN,
    Intervals,
    Spans,
    contains,
    elapsed,
    intersect,
    union,
    union_of,
)
from teamsignals.core.settings import Speech
from teamsignals.core.study import Source
from teamsignals.formats.annotations.reader import Annotations
from teamsignals.sensing.placing import row_spans

# What transcribers add, as in [laughs], <unk> and (inaudible).
_REMARK = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}|\([^()]*\)")
_WORD = re.compile(r"([^\s?'-]+(?:['-][^\s?'-]+)*)[\s'-]*(\?)?")
_MARKS = {
    **dict.fromkeys("'’ʼ", "'"),
    **dict.fromkeys("-‐‑", "-"),
    **dict.fromkeys("?？؟", "?"),
    "\u200c": "\u200c",  # the zero-width non-joiner, which Persian has within words
}
_COLUMNS = ("person", "start", "end", "label", "utterance", "asks")
_REACH = 1.0  # s from a word to speech that it may belong to; by convention
_NEARBY_WEIGHT = 0.01  # of that speech beside speech during the word, so that it only breaks ties
_PAUSE = Speech().min_pause  # s between a speaker's words that parts two utterances


def split_words(text: str) -> list[tuple[str, bool]]:
    """Split text into words in lower case, each with whether a question mark follows.

    Examples
    --------
    >>> split_words("Uh-huh, [laughs] isn’t it?")
    [('uh-huh', False), ("isn't", False), ('it', True)]
    """
    plain = "".join(map(_simplified, _REMARK.sub(" ", text).casefold()))
    return [(word, bool(mark)) for word, mark in _WORD.findall(plain)]


def place_words(files: Sequence[tuple[Source, Annotations]]) -> list[Intervals]:
    """Put each transcript's words on the meeting's clock. A row's time is shared out by letters."""
    placed = []
    for source, content in files:
        rows = []
        for person, start, end, text in content.spoken:
            words = split_words(text)
            edges = np.cumsum([0, *(len(word) + 1 for word, _ in words)]) if words else np.ones(1)
            times = source.clock.to_meeting(start + (end - start) * edges / edges[-1]).tolist()
            rows += [
                (person, first, last, word, times[0], asks)
                for (word, asks), first, last in zip(words, times, times[1:], strict=False)
            ]
        if rows:
            table = pd.DataFrame(rows, columns=_COLUMNS)
            spans = row_spans(source, content.begins, inf)
            observed = dict.fromkeys([*content.people, *table["person"].unique()], spans)
            placed.append(Intervals(table[contains(spans, table["start"].to_numpy())], observed))
    return placed


def with_speakers(transcripts: Sequence[Intervals], turns: Intervals | None) -> list[Intervals]:
    """Join `transcripts` into one, and give a word that has no speaker to whoever spoke then."""
    if not transcripts:
        return []
    named = [_attributed(words, turns) if turns else words for words in transcripts]
    table = pd.concat(_without_repeats([words.table for words in named]))
    people = dict.fromkeys(person for words in named for person in words.observed)
    observed = {p: union_of(w.observed[p] for w in named if p in w.observed) for p in people}
    table = table.sort_values("start", kind="stable", ignore_index=True)
    # Words that come one to a row make an utterance until their speaker pauses.
    speaker = table.groupby("person")
    goes_on = (table["start"] - speaker["end"].shift() < _PAUSE) & table["person"].ne(UNKNOWN)
    alone = table.groupby(["person", "utterance"])["start"].transform("size") == 1
    onsets = table["start"].mask(goes_on).groupby(table["person"]).ffill()
    return [Intervals(table.assign(utterance=table["utterance"].mask(alone, onsets)), observed)]


@cache
def _simplified(character: str) -> str:
    """Keep letters, their marks and digits, and turn what parts words into a space."""
    is_letter = unicodedata.category(character)[0] in "LMN"
    return _MARKS.get(character, character if is_letter else " ")


def _attributed(words: Intervals, turns: Intervals) -> Intervals:
    """Give each word of no speaker to the one who speaks most during it, or else around it."""
    nameless = (words.table["person"] == UNKNOWN).to_numpy()
    if not nameless.any():
        return words
    times = words.table[["start", "end"]].to_numpy()[nameless]
    people = [UNKNOWN, *turns.observed]
    seconds = [np.zeros(len(times))]
    for speech in map(turns.spans, people[1:]):
        during, around = (
            np.diff(elapsed(speech, times + np.array([-reach, reach])))[:, 0].round(6)
            for reach in (0.0, _REACH)
        )
        seconds.append(during + _NEARBY_WEIGHT * around)
    table = words.table.copy()
    table.loc[nameless, "person"] = np.array(people, object)[np.argmax(seconds, axis=0)]
    held = words.observed[UNKNOWN]
    # A transcript that names some speakers says nothing of a member whom it never names.
    found = turns.observed.keys() if nameless.all() else set()
    table.loc[~table["person"].isin([*found, *words.observed]), "person"] = UNKNOWN
    heard = {person: intersect(turns.observed[person], held) for person in found}
    return Intervals(table, {**heard, **words.observed})


def _without_repeats(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Count once what several transcripts hold. A person's fullest one counts for all its time."""
    sizes = Counter(
        (person, i) for i, table in enumerate(tables) for person in table["person"].tolist()
    )
    taken: dict[str, Spans] = {}
    kept = [tables[0][:0]]
    for (person, i), _ in sizes.most_common():
        rows, before = tables[i][tables[i]["person"] == person], taken.get(person, union([]))
        kept.append(rows[~contains(before, rows["start"].to_numpy())])
        taken[person] = union_of([before, union([rows["start"].min(), rows["end"].max()])])
    return kept
