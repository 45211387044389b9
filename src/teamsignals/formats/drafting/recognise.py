"""What a file holds, from its first bytes, its header and the words in its name."""

import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from teamsignals.core.errors import InputError
from teamsignals.core.study import Kind, Source
from teamsignals.core.text import name_key
from teamsignals.formats.annotations.speakers import read_rttm
from teamsignals.formats.devices import actigraph, empatica, loggers
from teamsignals.formats.devices.read import read_device
from teamsignals.formats.devices.streams import members
from teamsignals.formats.devices.timestamps import time_column
from teamsignals.formats.grid import WORKBOOK_SUFFIXES, column_key, read_bytes
from teamsignals.formats.table import Table, parse_table

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
_HEAD_BYTES = 2**16  # of a long table, which is plenty to show its header
_FRAME_FILE = re.compile(r".*[0-9](_keypoints)?\.(json|txt)")
_LEAST_FRAMES = 10  # files in a folder, for it to be one to a frame
_YOLO_NUMBERS = 39  # in a line at least: class, box, and x and y of 17 keypoints

# Words in a file's or its folder's name, and the signal that they stand for.
_EVENTS = {
    "nod": "nods",
    "gaze": "gaze",
    "gesture": "gestures",
    "laugh": "laughs",
    "smile": "smiles",
}
_SERIES = {"motion": "motion", "mea": "motion", "eda": "eda", "gsr": "eda", "hr": "heart_rate"}
_TURNS = ("turn", "speech", "speaker", "diarization", "diarisation")
SIGNAL_WORDS = (*_EVENTS, *_SERIES, *_TURNS)


@dataclass(frozen=True)
class Found:
    """A file, and what a row for it would say.

    `own` marks a file that can be only one person's. `meetings` are those that the file names.
    `doubt` is what to tell the user, where something was guessed or is left to fill in. The files
    of one Zoom recording share a `call`, a path that stands for it, and a track has its `person`.
    """

    path: Path
    kind: Kind
    signal: str = ""
    channel: str = ""
    own: bool = False
    seconds: float = 0.0
    channels: int = 0
    meetings: tuple[str, ...] = ()
    doubt: str = ""
    call: Path | None = None
    person: str = ""


def recognise(path: Path) -> Found:
    """What a file or an export's folder holds, or an InputError that says why it is no source."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        if found := recognise_export(path):
            return found
        raise InputError(f"{path.name} is no Empatica, phyphox, OpenPose or YOLO export.")
    head = _head(path)
    if suffix == ".rttm":
        return Found(path, "turns", meetings=tuple(dict.fromkeys(read_rttm(path)["recording"])))
    if suffix == ".vtt":
        return Found(path, "turns")
    if suffix in (".eaf", ".textgrid"):
        return _intervals(path, "codes" if suffix == ".eaf" else "turns")
    if loggers.is_logger(head):
        return Found(path, "acceleration", own=True)
    if actigraph.is_actigraph(head):
        read_device(Source("acceleration", path), (0.0, 0.0))  # refuses epoch counts
        return Found(path, "acceleration", own=True)
    if suffix in (*_TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet"):
        return _from_table(path, _table(path, head))
    from teamsignals.formats.media import probe

    media = probe(path)
    kind: Kind = "video" if media.has_picture else "audio"
    own = kind == "audio" and media.channels == 1
    return Found(path, kind, own=own, seconds=media.duration, channels=media.channels)


def recognise_export(path: Path) -> Found | None:
    """The one source that a folder or zip archive is, if it is one."""
    try:
        names = members(path)
    except (zipfile.BadZipFile, OSError):
        return None
    near = [name for name in names if path.is_file() or "/" not in name]
    if {"ACC", "BVP"} <= empatica.session_streams(near).keys():
        doubt = "drafted as acceleration; for EDA or HR, add a series row with that channel"
        return Found(path, "acceleration", own=True, doubt=doubt)
    if "meta/time.csv" in names or "meta/device.csv" in names:
        return Found(path, "acceleration", own=True)
    frames = sorted(p for p in path.glob("*") if _FRAME_FILE.fullmatch(p.name) and p.is_file())
    if len(frames) >= _LEAST_FRAMES and any(map(_holds_keypoints, frames[:: len(frames) // 5])):
        return Found(path, "pose", doubt="fill in rate, the video's frames a second")
    return None


def _holds_keypoints(path: Path) -> bool:
    content = read_bytes(path)[:_HEAD_BYTES]
    one_frame = re.match(rb"0( +[-0-9.e]+){%d,} *\r?$" % (_YOLO_NUMBERS - 1), content, re.MULTILINE)
    return b"pose_keypoints" in content or bool(one_frame)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        head = read_bytes(path)  # says what is wrong
    if not head:
        raise InputError(f"{path.name} is empty (0 bytes); copy it again from the recorder.")
    return head


def _table(path: Path, head: bytes) -> Table:
    """The header and the first rows."""
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        try:
            names = pyarrow.parquet.read_schema(path).names
        except pa.ArrowException:
            raise InputError(f"{path.name} is damaged; write it again.") from None
        return parse_table("\t".join(names).encode(), path.name)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        head = read_bytes(path)
    elif len(head) == _HEAD_BYTES:
        end = head.rfind(b"\n")
        head = head[: end + end % 2]  # whole characters, in either byte order of UTF-16
    # Named, as the row of a person called 007 would pass for the first of a table of numbers.
    return parse_table(head, path.name, ("start", "end"), ("onset", "offset"))


def _from_table(path: Path, table: Table) -> Found:
    keys = [column_key(name) for name in table.header]
    leads = {re.split(r"\W", key)[0] for key in keys}
    if {"meeting", "kind", "path"} <= set(keys):
        raise InputError(f"{path.name} is a study's table; give its folder instead.")
    if "meeting" in table and any(
        name_key(m) not in name_key(str(path)) for m in table.text("meeting")
    ):
        raise InputError(f"{path.name} is a table about meetings, not one meeting's own file.")
    named = bool(leads & {"person", "participant", "subject"})
    timed = time_column(table) is not None
    doubt = "" if timed else "fill in rate, as there is no column of times"
    if leads & {"joint", "keypoint", "landmark"} and {"x", "y"} <= leads:
        return Found(path, "pose", doubt=doubt)
    if leads & {"behavior", "behaviour"} or (
        leads & {"start", "onset", "begin"} and leads & {"end", "stop", "offset", "duration"}
    ):
        coded = leads & {"code", "behavior", "behaviour", "label", "category"}
        found = _intervals(path, "codes" if coded else "turns", sure="code" in keys)
        return replace(found, own=len(keys) == 2)
    if all(any(re.search(rf"(\b|^a|acc\w*){axis}\b", key) for key in keys) for axis in "xyz"):
        own = not named and len(keys) < 7  # more columns are a set of axes for each person
        return Found(path, "acceleration", own=own, doubt=doubt)
    if len(table) > 1 and (timed or not (any(keys) or table.preamble)):
        signal = _word_in(path, _SERIES)
        doubt = doubt or (
            "" if signal else "read as series; fill in signal (motion for motion energy)"
        )
        return Found(path, "series", signal, own=not named and len(keys) == 1 + timed, doubt=doubt)
    raise InputError(
        f"{path.name} is no recording, and no table of intervals or of numbers over time."
    )


def _intervals(path: Path, usual: Kind, *, sure: bool = False) -> Found:
    """Turns, events and codes look alike, so a name's word goes before the format's usual use."""
    if signal := _word_in(path, _EVENTS):
        return Found(path, "events", signal)
    if sure or _word_in(path, {"code": "codes", "coding": "codes"}):
        return Found(path, "codes")
    if _word_in(path, dict.fromkeys(_TURNS, "turns")):
        return Found(path, "turns")
    holds = "who spoke when" if usual == "turns" else "coded utterances"
    return Found(path, usual, doubt=f"taken to hold {holds}; if not, change kind from {usual}")


def _word_in(path: Path, meanings: dict[str, str]) -> str:
    words = re.findall(r"[^\W\d_]+", name_key(f"{path.stem} {path.parent.name}"))
    return next(filter(None, (meanings.get(word.removesuffix("s")) for word in words)), "")
