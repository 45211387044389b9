"""Read the JSON and TSV of Whisper and WhisperX. Their SRT and VTT are captions like any other."""

import csv
import io
import json
import re
from collections.abc import Iterator
from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from teamsignals.core.errors import InputError
from teamsignals.core.study import Source
from teamsignals.formats.annotations.entries import Entries, texts, unbracketed
from teamsignals.formats.annotations.tables import interval_entries
from teamsignals.formats.signature import Candidate
from teamsignals.formats.tables.table import parse_table, read_text

# Whisper writes the whole text before its segments, so a long file's head holds only that key.
_JSON_KEYS = re.compile(
    rb'"(?:segments|word_segments)"\s*:\s*\[|^\W*"text"\s*:|"start"\s*:.*"text"'
)
_TSV_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?start\tend\ttext\r?\n")


class _Spoken(NamedTuple):
    """A segment or one of its words. An unknown time is NaN."""

    start: float
    end: float
    speaker: str
    text: str


def is_json(file: Candidate) -> bool:
    """Tell a transcript from other JSON by its keys."""
    head = file.head.replace(b"\0", b"").replace(b"\n", b" ") if file.suffix == ".json" else b""
    return _JSON_KEYS.search(head) is not None


def read_json(source: Source) -> Entries:
    """Read each timed word, and as a whole each segment whose words have no times."""
    name = source.path.name
    try:
        content = json.loads(read_text(source.path))
    except (ValueError, RecursionError) as error:
        where = f", row {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{name}{where}: the JSON is damaged or cut off; save it again.") from None
    if isinstance(content, dict):
        content = content.get("segments", content.get("word_segments"))
    if not isinstance(content, list):
        raise InputError(f"{name} has no list of segments, as Whisper and WhisperX write.")
    rows: list[_Spoken] = []
    timed_words = 0
    for number, item in enumerate(content, 1):
        where = f"{name}, segment {number}"
        segment = _spoken(item, "", where)
        listed = item.get("words") if isinstance(item.get("words"), list) else []
        words = [_spoken(word, segment.speaker, where) for word in listed]
        if any(isfinite(word.start + word.end) for word in words):
            rows += _with_untimed_words_placed(words, segment)
            timed_words += len(words)
        elif isfinite(segment.start + segment.end):
            rows.append(segment)
        else:
            raise InputError(f"{where} has no start and end in seconds; transcribe it again.")
    rows = [row for row in rows if row.text]  # Whisper blanks a segment in which it heard nothing
    start, end = np.array([row[:2] for row in rows], float).reshape(-1, 2).T
    fields = {"person": texts(row.speaker for row in rows), "label": texts("" for _ in rows)}
    return Entries(
        name,
        start,
        end,
        fields,
        {"person": "speaker"},
        timing="words" if 2 * timed_words > len(rows) else "sentences",
        text=texts(row.text for row in rows),
    )


def is_tsv(file: Candidate) -> bool:
    """Tell the TSV by its header, which is always the same."""
    return _TSV_HEADER.match(file.head) is not None


def read_tsv(source: Source) -> Entries:
    """Read the TSV as a table. Its text is not quoted, and may open a quotation that it leaves."""
    quoted = io.StringIO()
    lines = read_text(source.path).split("\n")
    csv.writer(quoted, delimiter="\t").writerows(line.split("\t", 2) for line in lines)
    table = parse_table(quoted.getvalue().encode(), source.path.name, ("start", "end", "text"))
    return interval_entries(source, table)


def _spoken(item: Any, speaker: str, where: str) -> _Spoken:
    """Read a segment or a word. `speaker` stands in if it has none."""
    if not isinstance(item, dict):
        raise InputError(f"{where} is not as Whisper and WhisperX write it; transcribe it again.")
    start, end = (
        float(time) if type(time) in (int, float) and abs(time) < 2**53 else nan
        for time in (item.get("start", nan), item.get("end", nan))
    )
    if type(named := item.get("speaker")) in (str, int):
        speaker = unbracketed(str(named))
    text = item.get("word", item.get("text"))
    return _Spoken(start, end, speaker, text.strip() if isinstance(text, str) else "")


def _with_untimed_words_placed(words: list[_Spoken], segment: _Spoken) -> Iterator[_Spoken]:
    """Give a word that WhisperX could not align, such as a numeral, the time between the others."""
    timed = np.array([isfinite(word.start + word.end) for word in words])
    places = np.flatnonzero(timed)
    for word, known, before in zip(words, timed, np.cumsum(timed), strict=True):
        if known:
            yield word
            continue
        start = words[places[before - 1]].end if before else segment.start
        end = words[places[before]].start if before < len(places) else segment.end
        start = float(np.fmin(start, end))
        neighbour = words[places[max(before - 1, 0)]]
        yield _Spoken(start, float(np.fmax(start, end)), neighbour.speaker, word.text)
