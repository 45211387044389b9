"""Which of a meeting's files continue one another, began together, or must be aligned."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from teamsignals.core.study import OffsetRule
from teamsignals.core.text import name_key
from teamsignals.formats.drafting.recognise import Found

_SAME_LENGTH = 0.25  # s; one recorder's files differ by no more than an encoder's padding
_SAME_CALL = 1.0  # s by which the picture and the sound of one call may differ
_FULL_FILE = 1.9e9  # bytes; recorders open a new file at 2 or 4 GB
_GOPRO = re.compile(r"(?:gopr|g[phx](?P<part>[0-9]{2}))(?P<take>[0-9]{4})")
_PART = re.compile(r"(?P<take>.*?)(?<![a-z])(?:part|chapter|pt)[ _-]?(?P<part>[0-9]+)(?P<rest>.*)")
_SERIAL = re.compile(r"(?P<take>.*?)(?P<part>[0-9]{3,})")


def chapters(files: Sequence[Found]) -> dict[Path, Path]:
    """For each file that continues a recording, the file that it follows."""
    takes: dict[tuple[bool, object], list[tuple[int, Path]]] = {}
    follows = {}
    for path in (file.path for file in files if file.seconds and not file.call):
        for pattern in _GOPRO, _PART, _SERIAL:
            if found := pattern.fullmatch(name_key(path.stem)):
                take = (
                    path.parent,
                    path.suffix.lower(),
                    found["take"],
                    found.groupdict().get("rest"),
                )
                parts = takes.setdefault((pattern is _SERIAL, take), [])
                parts.append((int(found["part"] or 0), path))
                break
    for (numbered, _), parts in takes.items():
        for (before, first), (number, second) in pairwise(sorted(parts)):
            # A recorder numbers new takes and continuations alike, but continues only a full file.
            if number == before + 1 and (not numbered or first.stat().st_size >= _FULL_FILE):
                follows[second] = first
    return follows


def first_chapter(path: Path, follows: Mapping[Path, Path]) -> Path:
    """The file with which the recording that `path` is part of begins."""
    while path in follows:
        path = follows[path]
    return path


def offset_rules(files: Sequence[Found]) -> dict[Path, OffsetRule]:
    """A rule for each file of one meeting. Its clock is that of the first recording."""
    follows = chapters(files)
    rules = {file.path: OffsetRule("unset") for file in files}
    rules |= {path: OffsetRule("after", first) for path, first in follows.items()}
    starts: list[Found] = []
    for file in (file for file in files if file.seconds and file.path not in follows):
        # Full chapters are all as long as each other, whenever they began.
        whole = [f for f in starts if not {f.path, file.path} & set(follows.values())]
        if twin := next((f for f in whole if _as_long(f, file)), None):
            rules[file.path] = OffsetRule("same as", twin.path)
            continue
        if file.channels and any(start.channels for start in starts):
            rules[file.path] = OffsetRule("auto")
        starts.append(file)
    recordings = {name_key(file.path.stem): file.path for file in reversed(files) if file.seconds}
    for file in files:
        made_from = recordings.get(name_key(file.path.stem))
        if made_from and rules[made_from].how != "unset" and not file.seconds and not file.own:
            rules[file.path] = OffsetRule("same as", made_from)
    return rules


def _as_long(a: Found, b: Found) -> bool:
    return abs(a.seconds - b.seconds) <= (
        _SAME_CALL if a.call and a.call == b.call else _SAME_LENGTH
    )
