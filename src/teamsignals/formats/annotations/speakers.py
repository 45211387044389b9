"""Read who spoke when from RTTM, and from WebVTT and SubRip captions."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from teamsignals.core.errors import InputError
from teamsignals.formats.annotations.entries import Entries, Timing, texts, unbracketed
from teamsignals.formats.tables.cells import LONGEST_TIME, NUMBER, to_numbers
from teamsignals.formats.tables.table import read_text

_RTTM_START = 3  # the field of the start, from 0, if the recording's name has no spaces
_RTTM_NAME = 4  # fields from the start to the speaker; a confidence and a lookahead may follow
_RTTM_EMPTY = "<NA>"
_NUMBER = re.compile(NUMBER)

# Teams pads no field with zeros, so its 0:0:7.80 is 7 s and 80 ms.
_TIMESTAMP = r"\s*(?:(\d{1,9}):)?([0-5]?\d):([0-5]?\d)[.,](\d{1,3})(?!\d)\s*"
_CUE_TIMES = re.compile(f"{_TIMESTAMP}-->{_TIMESTAMP}")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
_TAG = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_BRACKETED = re.compile(r"^\[([^\[\]\n]{1,64})\]:", re.MULTILINE)  # WhisperX
_HIGHLIGHTED = re.compile(r"<u>([^<>]*)</u>")  # the word being spoken, in Whisper and WhisperX
# Zoom leads a cue with "Name: ". A dash or >> marks a change of speaker in other captions.
_LEAD = re.compile(r"^(?:- ?|>> ?)?([^:：!?\n]{1,64})(?::(?:\s+|$)|：)(?=(.?))", re.MULTILINE)

_HIGHLIGHTED_SHARE = 0.4  # of cues; with highlight_words, at least half have a word underlined

# Thresholds for telling names from spoken words, set by convention.
_NAMED_SHARE = 0.5  # of cues; with fewer, the colons belong to the sentences
_CUES_FOR_A_WORD = 2  # that one word must lead to be a name, among speakers with longer names
_CUES_FOR_A_PHRASE = 3  # that a lead must have if it is not written as a name
_PARTICLES = re.compile(r"\(.*\)|\b(?:van|von|de[lnr]?|d[aiou]|dos|l[ae]|bin|al|el|te[nr]?)\b")
# English words that open a spoken heading, as in "Step One:" or "Question:".
_HEADING = re.compile(
    r"(?i)(?:a|the|my|our|one|two|three|first(?:ly)?|second(?:ly)?|third(?:ly)?|next|last(?:ly)?"
    r"|finally|so|and|but|also|again|ok(?:ay)?|well|yes|no|right|now|then|look|listen|remember"
    r"|note|question|answer|step|plan|option|point|item|number|part|problem|idea|example|summary"
    r"|reminder|update|agenda|action|goal|result|important|quote|today|tomorrow"
    r"|at|in|on|by|for|to|from|hi|hello|hey|thanks|dear)(?![\w.])"
)


class _Cue(NamedTuple):
    row: int
    start: float
    end: float
    text: str


def read_rttm(path: Path) -> Entries:
    """Read the SPEAKER lines of an RTTM file."""
    lines = enumerate(map(str.split, read_text(path).split("\n")), 1)
    filled = {row: line for row, line in lines if line and not line[0].startswith((";", "#"))}
    segments = {
        row: _rttm_fields(line) for row, line in filled.items() if line[0].upper() == "SPEAKER"
    }
    rows = np.array(list(segments), np.int64)
    recording, channel, starts, lengths, person = (
        texts(fields[i] for fields in segments.values()) for i in range(5)
    )
    start, length = (to_numbers(pa.array(cells, "str")) for cells in (starts, lengths))
    if (faulty := ~(np.maximum(np.abs(start), np.abs(length)) < LONGEST_TIME)).any():
        raise InputError(
            f"{path.name}, row {rows[faulty][0]}: this is not a whole RTTM line; write one such as "
            "SPEAKER meeting 1 50.42 0.57 <NA> <NA> Ann <NA> <NA>."
        )
    label = texts([""] * len(rows))
    fields = {"recording": recording, "channel": channel, "person": person, "label": label}
    end = np.round(start + length, 9)
    entries = Entries(path.name, start, end, fields, {"person": "speaker"}, rows, ("recording",))
    return entries.noting_left_out(
        "lines that do not start with SPEAKER", len(filled) - len(segments)
    )


def read_vtt(path: Path) -> Entries:
    """Read the times, speakers and text of WebVTT captions."""
    text = read_text(path)
    if not text.lstrip().startswith("WEBVTT"):
        raise InputError(
            f"{path.name} is not a WebVTT file; download the transcript again as .vtt."
        )
    return _parse_captions(text, path.name)


def read_srt(path: Path) -> Entries:
    """Read SubRip captions, whose cues are timed and named as those of WebVTT are."""
    return _parse_captions(read_text(path), path.name)


def without_names(text: str, names: Sequence[str]) -> str:
    """Take the speakers' `names`, with their colons, off the start of a cue's lines."""
    for name in set(names):
        text = re.sub(rf"(?m)^(?:- ?|>> ?)?\[?{re.escape(name)}\]? ?[:：]", "", text)
    return text


def _rttm_fields(line: list[str]) -> tuple[str, str, str, str, str]:
    """Find the recording, channel, start, duration and speaker; all empty if they are not there.

    Tools write the recording's and the speaker's name with their spaces, which pushes the other
    fields along. So the times are found as the last two numbers before the empty word field.
    """
    numeric = [bool(_NUMBER.fullmatch(field)) for field in line]
    places = [
        i
        for i in range(_RTTM_START, len(line) - _RTTM_NAME)
        if numeric[i] and numeric[i + 1] and not numeric[i + 2]
    ]
    if not places:
        return "", "", "", "", ""
    at = next((i for i in places if line[i + 2] == _RTTM_EMPTY), places[0])
    first, stop = at + _RTTM_NAME, len(line)
    while stop > max(first + 1, len(line) - 2) and (
        numeric[stop - 1] or line[stop - 1].strip("<>") == "NA"
    ):
        stop -= 1
    name = " ".join(line[first:stop])
    speaker = "" if name == _RTTM_EMPTY else name
    return " ".join(line[1 : at - 1]), line[at - 1], line[at], line[at + 1], speaker


def _parse_captions(text: str, name: str) -> Entries:
    """Name each cue as Teams (`<v Ann>`), WhisperX (`[Ann]:`) or Zoom (`Ann: `) does."""
    cues = list(_cues(text, name))
    # With highlight_words, a cue is repeated for each of its words and for each pause between them.
    if by_word := _HIGHLIGHTED_SHARE * len(cues) < sum("<u>" in cue.text for cue in cues):
        cues = [cue for cue in cues if "<u>" in cue.text]
    timing: Timing = "captions"
    plain = [html.unescape(_TAG.sub("", cue.text)).strip() for cue in cues]
    names = [list(map(html.unescape, _VOICE.findall(cue.text))) for cue in cues]
    possible: dict[int, str] = {}
    if not any(names):
        names = [_BRACKETED.findall(words) for words in plain]
        timing = "sentences" if any(names) else timing
    if not any(names):
        leads = [_LEAD.match(words) for words in plain]
        speakers = _speaker_names([(lead[1], lead[2]) for lead in leads if lead], len(cues))
        names = [[lead for lead, _ in _LEAD.findall(words) if lead in speakers] for words in plain]
        for i, lead in enumerate(leads):
            if not lead or lead[1] not in speakers:
                names[i] = []
                if lead:
                    possible[cues[i].row] = lead[1].strip()
    # A cue that several share does not say who had which part of it.
    people = [unbracketed(speaking[0]) if len(set(speaking)) == 1 else "" for speaking in names]
    if by_word:
        said = [" ".join(_HIGHLIGHTED.findall(cue.text)) for cue in cues]
    else:
        said = list(map(without_names, plain, names))
    fields = {"person": texts(people), "label": texts("" for _ in cues)}
    rows, start, end = np.array([cue[:3] for cue in cues], float).reshape(-1, 3).T
    return Entries(
        name,
        start,
        end,
        fields,
        {"person": "speaker"},
        rows.astype(np.int64),
        timing="words" if by_word else timing,
        text=texts(said),
        possible_names=possible,
    )


def _cues(text: str, name: str) -> Iterator[_Cue]:
    """Yield each cue's row, times and text.

    webvtt-py is not used because it reads Teams' 7.80 as 7.8 s, and silently skips faulty cues.
    """
    lines = [*text.split("\n"), ""]
    for i, line in enumerate(lines):
        if "-->" not in line:  # which nothing but a cue's times may hold
            continue
        if not (times := _CUE_TIMES.match(line)):
            raise InputError(
                f"{name}, row {i + 1}: these are not a cue's times; write them as in "
                "00:01:15.500 --> 00:01:18.000."
            )
        stop = next(j for j in range(i + 1, len(lines)) if not lines[j] or "-->" in lines[j])
        parts = [int(part or 0) for part in times.groups()]
        start, end = (
            h * 3600_000 + m * 60_000 + s * 1000 + ms for h, m, s, ms in (parts[:4], parts[4:])
        )
        yield _Cue(i + 1, start / 1000, end / 1000, "\n".join(lines[i + 1 : stop]).strip())


def _speaker_names(leads: Sequence[tuple[str, str]], cue_count: int) -> set[str]:
    """Tell speakers' names from spoken words that stand before a colon.

    `leads` has the text before each cue's first colon, and the character that follows it. The
    less a lead looks like a name, the more cues it must lead.
    """
    counts = Counter(lead for lead, _ in leads)
    # After a name a sentence starts, where after spoken words one goes on.
    capitalised = 2 * sum(after.isupper() for _, after in leads) > len(leads)
    openers = {lead for lead, after in leads if not (capitalised and after.islower())}
    regular = [lead for lead in openers if counts[lead] >= _CUES_FOR_A_WORD]
    short_names = not regular or any(len(lead.split()) == 1 for lead in regular)

    def is_name(lead: str) -> bool:
        words = _PARTICLES.sub("", lead).split()
        cased = lead.upper() != lead.lower()
        proper = len(words) < 2 or (cased and not any(word.islower() for word in words))
        if not proper or (_HEADING.match(lead) and len(lead) > 1):
            return lead in openers and counts[lead] >= _CUES_FOR_A_PHRASE
        if lead not in openers:
            return counts[lead] >= _CUES_FOR_A_PHRASE
        if len(words) > 1 or counts[lead] >= _CUES_FOR_A_WORD:
            return True
        # In a script with no capitals and no spaces, one long word may be a clause.
        return short_names and (cased or len(lead) <= max(map(len, regular), default=len(lead)))

    speakers = set(filter(is_name, counts))
    return speakers if sum(map(counts.__getitem__, speakers)) >= _NAMED_SHARE * cue_count else set()
