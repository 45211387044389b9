"""Recognise what a file holds, and draft its row of recordings.csv.

The format, told by its signature, says which kinds a file can be. Its name and its content then
choose among those.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from teamsignals.core.errors import InputError
from teamsignals.core.intervals import duration, union
from teamsignals.core.study import Kind, Meeting, OffsetRule, Source
from teamsignals.core.text import name_key
from teamsignals.formats.annotations import reader as annotations
from teamsignals.formats.annotations.entries import Entries, distinct
from teamsignals.formats.devices import plain
from teamsignals.formats.devices import read as devices
from teamsignals.formats.signature import Candidate, Format, format_of
from teamsignals.formats.skeletons import read as skeletons
from teamsignals.formats.skeletons.tables import has_times
from teamsignals.formats.tables import parquet
from teamsignals.formats.tables.grid import WORKBOOK_SUFFIXES, column_key

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", *WORKBOOK_SUFFIXES)

# Words in a file's or its folder's name, without a plural's s, and the signal that they stand for.
_EVENTS = {
    **dict.fromkeys(("nod", "nodding", "headnod"), "nods"),
    **dict.fromkeys(("laugh", "laughter", "laughing"), "laughs"),
    **dict.fromkeys(("smile", "smiling"), "smiles"),
    **dict.fromkeys(("gesture", "gesturing"), "gestures"),
    "gaze": "gaze",
}
_SERIES = {"motion": "motion", "mea": "motion", "eda": "eda", "gsr": "eda", "hr": "heart_rate"}
# These also show speech as the name of a column or a tier, or as a file's only label.
_SPEECH = (
    *("turn", "speech", "speaker", "speaking", "speak", "talk", "talking", "utterance", "vad"),
    *("diarization", "diarisation", "transcript", "transcription", "word"),
)
_ANNOTATION_WORDS = {
    **_EVENTS,
    **dict.fromkeys(("code", "coding"), "codes"),
    **dict.fromkeys(_SPEECH, "turns"),
}
SIGNAL_WORDS = (*_EVENTS, *_SERIES, *(word for word in _SPEECH if word != "talk"))

# The column to draft, and its signal, for a format that has many. AU12 pulls the lips' corners.
_USUAL_CHANNELS = {"OpenFace": ("AU12_r", "smile")}

# When intervals with no other sign of speech look like a conversation; set by convention.
_TALK_SHARE = 0.5  # of a meeting that talk fills at the least; nods and laughs fill far less
_FEWEST_STRETCHES = 10  # of talk between silences, for their timing to show anything
_MOST_AT_ONCE = 1.5  # people who speak at once, on average; states such as gaze hold for everyone

_NO_RATE = "fill in rate, the frames or samples a second, as the file has no times"
# Every format that has a signature, in the lists that the readers use.
FORMATS: tuple[Format[Any], ...] = (*annotations.FORMATS, *devices.FORMATS, *skeletons.FORMATS)


@dataclass(frozen=True)
class SourceFile:
    """A recognised file, with what its row would say.

    Attributes
    ----------
    path, kind, signal, channel, select
        As in the row.
    personal
        Whether the file can only be one person's.
    duration, channels
        A recording's length in seconds and its channels of sound; 0 for any other file.
    meetings
        The meetings that the file names, if there are several.
    caveat
        What to tell the user, where something was guessed or is left to fill in.
    call
        A path that all the files of one Zoom recording share.
    person
        Whose track of a Zoom recording this is.
    transcript, nameless
        Whether it holds what was said, and whether it then names no speaker.
    """

    path: Path
    kind: Kind
    signal: str = ""
    channel: str = ""
    personal: bool = False
    duration: float = 0.0
    channels: int = 0
    meetings: tuple[str, ...] = ()
    caveat: str = ""
    call: Path | None = None
    person: str = ""
    select: tuple[tuple[str, str], ...] = ()
    transcript: bool = False
    nameless: bool = False

    def with_event_name(self, name: str) -> "SourceFile":
        """Give events of an unknown behaviour a name, so that two such files stay apart."""
        return replace(self, signal=name) if self.kind == "events" and not self.signal else self

    def row(self, person: str, rule: OffsetRule | None = None, channel: str = "") -> Source:
        """Make the file's row for `person`."""
        channel, select = channel or self.channel, dict(self.select)
        return Source(
            self.kind, self.path, person, channel, select=select, signal=self.signal, rule=rule
        )


def _sample_kinds(file: Candidate) -> tuple[Kind, ...]:
    contents = _sample_contents(file)
    # Times alone, or times with labels, may be events; times with an end are never samples.
    if contents is None or set(annotations.PLAIN_TABLE.kinds(file)) - {"events"}:
        return ()
    return (contents.kind,)


def _sample_contents(file: Candidate) -> plain.Contents | None:
    """Tell what a plain table of samples holds; None for any other file."""
    if file.suffix == ".parquet":
        return plain.contents_of(parquet.read_first_rows(file.path))
    table = file.table(*plain.HEADERS)
    return None if table is None else plain.contents_of(table)


_SAMPLES_TABLE: Format[devices.DeviceReader] = Format(
    "table of samples", lambda file: bool(_sample_kinds(file)), devices.read_device, _sample_kinds
)
# Tried in this order on a table that matches no tool's or vendor's signature.
PLAIN_TABLES: tuple[Format[Any], ...] = (
    skeletons.PLAIN_TABLE,
    _SAMPLES_TABLE,
    annotations.PLAIN_TABLE,
)


def recognise(path: Path) -> SourceFile:
    """Recognise a file or an export's folder, or raise an InputError if it is no source."""
    file = Candidate(path)
    if not (path.is_dir() or file.head):
        raise InputError(f"{path.name} is empty (0 bytes); copy it again from the recorder.")
    file_format = identify(file)
    if file.suffix in _TABLE_SUFFIXES and file_format not in FORMATS:
        _refuse_study_tables(file)
    if file_format is None:
        return _recognise_recording(file)
    kind = file_format.kinds(file)[0]
    if kind == "pose":
        return SourceFile(path, kind, caveat="" if has_times(file) else _NO_RATE)
    if kind in ("acceleration", "series"):
        return _recognise_samples(file, file_format, kind)
    return _recognise_intervals(file, file_format)


def recognise_export(folder: Path) -> SourceFile | None:
    """Recognise a folder as one source, unless its files need separate rows."""
    try:
        draft = recognise(folder)
    except InputError:
        return None
    if draft.kind == "series":  # each stream is a signal
        return None
    if draft.kind != "pose":
        for path in filter(Path.is_file, folder.glob("[!.]*")):
            with suppress(InputError):
                if recognise(path).kind in ("video", "audio", "turns", "codes", "pose"):
                    return None
    return draft


def identify(file: Candidate) -> Format[Any] | None:
    """Find the format of a file or folder. With None, it is a recording or no source at all."""
    # An earlier run's skeletons have too many rows to be tried as text, as other tables are.
    is_parquet = file.suffix == ".parquet" and file.path.is_file()
    if is_parquet and "joint" in parquet.read_first_rows(file.path):
        return format_of(file, PLAIN_TABLES)
    file_format = format_of(file, FORMATS)
    if file_format is None and file.suffix in _TABLE_SUFFIXES and file.path.is_file():
        return format_of(file, PLAIN_TABLES)
    return file_format


def _refuse_study_tables(file: Candidate) -> None:
    table, path = file.table(), file.path
    if table is None or "meeting" not in table:
        return
    if "kind" in table and "path" in table:
        raise InputError(f"{path.name} is a study's table; give its folder instead.")
    if any(name_key(meeting) not in name_key(str(path)) for meeting in table.text("meeting")):
        raise InputError(f"{path.name} is a table about meetings, not one meeting's own file.")


def _recognise_recording(file: Candidate) -> SourceFile:
    from teamsignals.formats.media.container import TRANSCRIPT_ADVICE, probe  # loads FFmpeg

    path = file.path
    if path.is_dir() or file.suffix == ".zip":
        raise InputError(f"{path.name} is no Empatica, phyphox, OpenPose or other known export.")
    if file.suffix in _TABLE_SUFFIXES:
        raise InputError(
            f"{path.name} is no recording, and no table of intervals or of numbers over time. If "
            "its columns have names of your own, give it a row in recordings.csv, with start "
            f"column, end column or time column in select. {TRANSCRIPT_ADVICE}"
        )
    media = probe(path)
    kind: Kind = "video" if media.has_picture else "audio"
    personal = kind == "audio" and media.channels == 1
    return SourceFile(
        path, kind, personal=personal, duration=media.duration, channels=media.channels
    )


def _recognise_samples(file: Candidate, file_format: Format[Any], kind: Kind) -> SourceFile:
    signal = _word_in(file.path, _SERIES) if kind == "series" else ""
    draft = SourceFile(file.path, kind, signal, personal=file_format.personal)
    if file_format is _SAMPLES_TABLE and (contents := _sample_contents(file)):
        draft = replace(
            draft, personal=contents.personal, caveat="" if contents.timed else _NO_RATE
        )
        if kind == "series" and not (signal or draft.caveat):
            return replace(
                draft, caveat="read as series; fill in signal (motion for motion energy)"
            )
        return draft
    if file_format.name in _USUAL_CHANNELS:
        channel, signal = _USUAL_CHANNELS[file_format.name]
        caveat = f"drafted as {signal}, from {channel}; for other columns, add rows with a channel"
        draft = replace(draft, signal=signal, channel=channel, caveat=caveat)
    if file.suffix in _TABLE_SUFFIXES or kind == "series":
        # Such an export may hold no raw data, or many streams to choose from. Its reader says so.
        file_format.read(draft.row(""), (0.0, 0.0))
    if len(file_format.kinds(file)) > 1 and file.members:
        return replace(
            draft, caveat=f"drafted as {kind}; for other streams, add rows with a channel"
        )
    return draft


def _word_in(path: Path, meanings: Mapping[str, str]) -> str:
    """Look up the words of a file's name, and then the last of its folder's.

    That is the one that says what a folder holds: speaker_turns, but not speech_study.
    """
    stem, folder = (re.findall(r"[^\W\d_]+", name) for name in (path.stem, path.parent.name))
    for words in stem, folder[-1:]:
        present = set(map(_singular, words))
        if meaning := next((meanings[word] for word in meanings if word in present), ""):
            return meaning
    return ""


def _singular(text: str) -> str:
    return name_key(text).removesuffix("s")


def _recognise_intervals(file: Candidate, file_format: Format[Any]) -> SourceFile:
    """Choose among turns, events and codes, which look alike, and try the row on the reader."""
    kinds, path = file_format.kinds(file), file.path
    try:
        entries: Entries = file_format.read(Source(kinds[0], path))
    except InputError as error:
        return replace(_likeliest_kind(path, file_format, kinds, None), caveat=_error_caveat(error))
    if entries.is_nameless:
        return SourceFile(path, "turns", transcript=True, nameless=True)
    draft = _likeliest_kind(path, file_format, kinds, entries)
    draft = replace(draft, transcript=entries.text is not None and draft.kind == "turns")
    people = distinct(entries["person"])
    # A forced aligner writes tiers of words and of phones, which cover the same speech.
    tiers = distinct(entries["tier"]) if entries.tiered and draft.kind == "turns" else []
    if len(tiers) > 1 and (worded := [tier for tier in tiers if _singular(tier) == "word"]):
        draft, people = replace(draft, select=(("tier", worded[0]),)), []
    # Praat calls the tier that it makes of one person's microphone "silences".
    unnamed = all(_singular(person) in (*_SPEECH, "silence") for person in people)
    if draft.kind != "codes" and (file_format is annotations.PLAIN_TABLE or entries.tiered):
        draft = replace(draft, personal=unnamed and len(people) < 2)
    part_names = (distinct(entries[part]) for part in entries.parts if column_key(part) != "coder")
    draft = replace(
        draft, meetings=tuple(next((names for names in part_names if len(names) > 1), ()))
    )
    try:
        meeting = Meeting(draft.meetings[0] if draft.meetings else "", "", ())
        annotations.read_annotations(draft.row("someone" if draft.personal else ""), meeting)
    except InputError as error:
        return replace(draft, caveat=_error_caveat(error))
    return draft


def _likeliest_kind(
    path: Path, file_format: Format[Any], kinds: tuple[Kind, ...], entries: Entries | None
) -> SourceFile:
    """Choose the kind by a word in the file's name, else its content, else its format."""
    if kinds == ("turns",):
        return SourceFile(path, "turns")
    labels = distinct(entries["label"]) if entries else []
    if entries and file_format is annotations.PLAIN_TABLE and (entries["label"] == "").mean() > 0.5:
        labels = []  # remarks on a few rows; as codes, all other rows would be left out
    columns = [*entries.fields, *entries.column_names.values()] if entries else []
    named = _word_in(path, _ANNOTATION_WORDS)
    if named in _EVENTS.values():
        if len(labels) < 2 or (entries and entries.tiered):
            return SourceFile(path, "events", named)
        if meant := [label for label in labels if _EVENTS.get(_singular(label)) == named]:
            return SourceFile(path, "events", named, select=(("label", "|".join(meant)),))
    elif named == "codes" and "codes" in kinds:
        return SourceFile(path, "codes")
    if "codes" in kinds and labels and "code" in map(column_key, columns):
        return SourceFile(path, "codes")
    only = _singular(labels[0]) if len(labels) == 1 else ""
    if only in _EVENTS:
        return SourceFile(path, "events", _EVENTS[only])
    spoken = not labels and any(_singular(column) in (*_SPEECH, "text") for column in columns)
    if "turns" in kinds and (named == "turns" or only in _SPEECH or spoken):
        return SourceFile(path, "turns")
    if file_format is not annotations.PLAIN_TABLE or (labels and "codes" in kinds):
        holds = "who spoke when" if kinds[0] == "turns" else "coded utterances"
        return SourceFile(path, kinds[0], caveat=f"taken to hold {holds}; if not, change its kind")
    if entries and "turns" in kinds and _is_conversation(entries):
        caveat = (
            "taken to hold who spoke when, as people fill the time in turn; if not, change kind"
        )
        return SourceFile(path, "turns", caveat=caveat)
    caveat = "taken for events, as nothing shows that it is speech; if it is, change kind to turns"
    return SourceFile(path, "events", caveat=caveat)


def _is_conversation(entries: Entries) -> bool:
    """Tell whether several people's intervals fill most of the time, one at a time."""
    spans = union(np.column_stack([entries.start, entries.end]))
    if len(distinct(entries["person"])) < 2 or len(spans) < _FEWEST_STRETCHES:
        return False
    at_once = np.nansum(entries.end - entries.start) / duration(spans)
    return bool(duration(spans) >= _TALK_SHARE * np.ptp(spans) and at_once <= _MOST_AT_ONCE)


def _error_caveat(error: InputError) -> str:
    return f"cannot be read as drafted: {error.problems[0].removesuffix('.')}"
