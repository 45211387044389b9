"""The words of a file's path, and what each says: team, meeting, person or device."""

import re
import unicodedata
from pathlib import PurePath
from typing import Literal, NamedTuple

from teamsignals.core.text import name_key
from teamsignals.formats.drafting.recognise import SIGNAL_WORDS

# "take" is a recorder's own numbering; "code" is any other word with a digit in it.
Role = Literal["team", "meeting", "person", "worn", "room", "device", "take", "code", "name"]
TELLING = ("team", "meeting", "code", "name")  # the roles of words that may name a meeting

_WORN = "headset|lapel|lavalier|lav|badge|closeup|wristband"
_ROOM = "room|table|array|mix|mixed|overview|overhead|corner|wide|gallery|all|lr"
_DEVICE = (
    "video|cam|camera|audio|sound|mic|microphone|rec|recording|record|track|tr|ch|channel|gopro|"
    "zoom|teams|raw|data|file|media|export|annotation|code|coding|transcript|acc|accel|"
    "acceleration|accelerometer|sensor|pose|skeleton|keypoint|openpose|yolo|mediapipe|elan|praat|"
    "boris|observer|interact|axivity|ax|geneactiv|actigraph|empatica|phyphox|part|chapter|pt|"
    "front|back|left|right|side|center|centre|main|final|copy|private|avchd|bdmv|stream|dcim|"
    + "|".join(SIGNAL_WORDS)
)
_MARKED: dict[Role, str] = {
    "team": "team|group|grp|dyad|pair|t|g",
    "meeting": "meeting|mtg|session|ses|sess|day|week|wave|m",
    "person": "person|participant|member|subject|sub|pp|p",
}
_TAKE = r"(gopr|g[phx]\d\d)\d{4}|(mvi|img|dsc|vid|mov|zoom|c)_?\d{4}|0\d{4}"
_DATE = (
    r"(?:gmt)?((?:19|20)\d\d)-?(0[1-9]|1[0-2])-?([0-2]\d|3[01])(?:[ _t-]\d\d[.-]?\d\d[.-]?\d\d)?"
)
_UNSAID = r"\d{3,4}x\d{3,4}|\d{3,4}p|\d{3}gopro|e4"  # a picture's size, a card's folder, a model

# A label and its number are one word, however they are joined.
_WORD = re.compile(
    rf"({_DATE}|{_TAKE}|(?:{'|'.join([*_MARKED.values(), _WORN, _ROOM, _DEVICE])})[ _-]?\d{{1,4}}"
    r"|(?:team|group)[ _-][^\W_]+|[^\W_]+)(?![^\W_])",
    re.IGNORECASE,
)


class Word(NamedTuple):
    """`key` is what two spellings share, as T03 and team_3 do.

    `joint` stood before the word. `height` is 0 in the file's name, 1 in its folder's, and so on.
    """

    text: str
    role: Role
    key: str
    joint: str
    height: int


def words_of(path: PurePath) -> list[Word]:
    """The words of a relative path without its suffix, each once."""
    parts = [unicodedata.normalize("NFC", part) for part in path.parts]
    found = [word for i, part in enumerate(parts, 1) for word in _words_in(part, len(parts) - i)]
    words: dict[str, Word] = {}
    for word in found:
        words.setdefault(word.key, word)
    return list(words.values())


def date_in(text: str) -> str:
    """The date that a name holds, as ISO 8601, or ""."""
    found = re.search(rf"(?<!\d){_DATE}(?!\d)", text, re.IGNORECASE)
    return "-".join(found.groups()) if found else ""


def _words_in(part: str, height: int) -> list[Word]:
    words, end = [], 0
    for found in _WORD.finditer(part):
        text, joint, end = found[0], part[end : found.start()] if end else "_", found.end()
        if not re.fullmatch(_UNSAID, name_key(text)):
            words.append(Word(text, *_meaning(name_key(text)), joint, height))
    return words


def _meaning(key: str) -> tuple[Role, str]:
    if re.fullmatch(_DATE, key):
        return "meeting", key
    if re.fullmatch(_TAKE, key):
        return "take", key
    for role, labels in _MARKED.items():
        if found := re.fullmatch(rf"(?:{labels})[ _-]?(\d+)", key):
            return role, f"{role} {int(found[1])}"
    if found := re.fullmatch(r"(?:team|group)(?:[ _-](.+)|([a-rt-z]))", key):
        return "team", f"team {found[1] or found[2]}"
    vocabularies: dict[Role, str] = {"worn": _WORN, "room": _ROOM, "device": _DEVICE}
    for role, labels in vocabularies.items():
        if re.fullmatch(rf"(?:{labels})s?(?:[ _-]?\d+)?", key):
            return role, key
    return "code" if re.search(r"\d", key) else "name", key
