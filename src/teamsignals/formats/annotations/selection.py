"""Select the part of an annotation file that a row means, from its `select` and its `person`.

Where several readings are possible, an InputError says what to write in `select`.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import permutations

import numpy as np

from teamsignals.core.errors import InputError, did_you_mean, listing
from teamsignals.core.intervals import duration, intersect, union
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.signal import BoolArray
from teamsignals.core.study import Meeting, Source
from teamsignals.core.text import name_key
from teamsignals.formats.annotations.entries import Entries, Texts, distinct, texts
from teamsignals.formats.annotations.speakers import without_names
from teamsignals.formats.annotations.tables import OPTIONS
from teamsignals.formats.tables.grid import column_key

# Speakers take turns. A tier that lies this much within another describes the same stretches.
_NESTED_SHARE = 0.8  # by convention
# What Praat's detectors, forced aligners and people write where no one speaks, in lower case.
_PAUSES = frozenset(
    {"silent", "silence", "sil", "sp", "pause", "<p>", "<p:>", "<sil>", "<eps>", "#", "_"}
    | {"non-speech", "nonspeech", "non speech", "non_speech", "no speech", "no-speech"}
)
_SPEECH = frozenset({"speech", "sounding"})  # Praat's labels for the rest


def select_entries(
    entries: Entries, source: Source, meeting: Meeting, known: Collection[str]
) -> tuple[Entries, list[str]]:
    """Select the row's entries under the study's names, and list the people observed.

    `known` are the people whom the meeting is already known to have.
    """
    entries = _with_known_names(entries, source, meeting, known)
    whole, wanted = entries, _selected_fields(entries, source)
    for field, value in wanted.items():
        if field != "label":
            if field in entries.parts and value.strip("*"):
                entries = entries.without(entries[field] == "", f"rows with no {field}")
            entries = entries.take(_matching(entries[field], value))
    for part in entries.parts:
        entries = _one_part(entries, part, source, meeting, asked=part in wanted)
    all_tiers = entries.tiered and not wanted.keys() & {"tier", "type", "parent"}
    if source.kind == "turns" and all_tiers:
        entries = entries.take(entries["parent"] == "")
    picked = wanted.keys() & {"person", "tier", "channel"}
    entries = _of_person(entries, source, meeting, known, picked=bool(picked))
    if source.kind == "turns" and entries.tiered:
        entries = _without_pauses(entries, source, asked="label" in wanted)
    if all_tiers:
        _check_tiers(entries, source, meeting, known)
    entries, people = _resolve_names(entries, source, meeting, known)
    if "label" in wanted:
        entries = entries.take(_matching(entries["label"], wanted["label"]))
    elif source.kind != "codes" and (source.kind != "turns" or "behavior" in _select_keys(whole)):
        entries = _one_behaviour(entries, whole, source, wanted)
    return entries, people


def _with_known_names(
    entries: Entries, source: Source, meeting: Meeting, known: Collection[str]
) -> Entries:
    """Name the cues whose text before a colon is the name of someone in the meeting."""
    if not entries.possible_names or entries.rows is None:
        return entries
    if source.person and not distinct(entries["person"]):  # one person's captions, with no names
        return entries
    keys = {name_key(meeting.person(name)) for name in (*known, source.person)}
    names = {
        row: lead
        for row, lead in entries.possible_names.items()
        if name_key(meeting.person(lead)) in keys
    }
    pairs = zip(entries.rows.tolist(), entries["person"].tolist(), strict=True)
    people = texts(names.get(row, person) for row, person in pairs)
    if entries.is_nameless and 2 * len(names) < len(entries):
        return entries  # those few are addressed, as in "Ann: your turn"
    assert entries.text is not None  # only captions have possible names
    said = map(without_names, entries.text.tolist(), ([person] for person in people))
    entries = replace(entries.with_fields(person=people), text=texts(said))
    if doubtful := [row for row in entries.possible_names if row not in names]:
        return entries.noting(
            "The text before a colon was taken for spoken words in the cue at row "
            f"{listing(doubtful)}. If it is someone's name, list them in members.csv."
        )
    return entries


def _selected_fields(entries: Entries, source: Source) -> dict[str, str]:
    """Map each field in the row's `select` to its value, checking that the file has both."""
    keys, wanted = _select_keys(entries), {}
    channel = {"channel": source.channel} if source.channel else {}
    for key, value in {**channel, **source.select}.items():
        if column_key(key) in OPTIONS and entries.tabular:
            continue
        if (field := keys.get(column_key(key))) is None:
            names = list(
                dict.fromkeys(entries.column_names.get(name, name) for name in entries.fields)
            )
            text = f"{entries.name} has no {key} to select by; it has {listing(names)}."
            raise InputError(source.problem(text + did_you_mean(key, names)))
        present = distinct(entries[field])
        for choice in [value] if value in present else value.split("|"):
            if not _matching(texts(dict.fromkeys(entries[field].tolist())), choice).any():
                text = f"{entries.name} has no {key} {choice.strip()}"
                if entries.text is not None and field == entries.column_names.get("text"):
                    raise InputError(source.problem(f"{text}."))  # a message repeats no sentence
                if not (field == "label" and source.kind == "turns" and entries.tiered):  # words
                    text += f"; it has {listing(present) or 'none'}"
                raise InputError(source.problem(f"{text}.{did_you_mean(choice, present)}"))
        wanted[field] = value
    return wanted


def _select_keys(entries: Entries) -> dict[str, str]:
    """Map each key that `select` may use to the field that it stands for."""
    keys = {column_key(name): name for name in entries.fields}
    keys.setdefault("observation", keys.get("observation id", ""))
    keys.setdefault("code", "label")
    keys |= {
        column_key(name): role for role, name in entries.column_names.items() if role != "text"
    }
    return {key: field for key, field in keys.items() if field}


def _matching(values: Texts, wanted: str) -> BoolArray:
    """Mark the values that match `wanted`, where | separates alternatives and * is any text."""
    choices = [name_key(choice) for choice in (wanted, *wanted.split("|"))]
    pattern = re.compile("|".join(".*".join(map(re.escape, c.split("*"))) for c in choices))
    return _mark(values, lambda value: bool(pattern.fullmatch(name_key(value))))


def _mark(values: Texts, test: Callable[[str], bool]) -> BoolArray:
    passing = set(filter(test, set(values.tolist())))
    return np.array([value in passing for value in values.tolist()], bool)


def _one_part(
    entries: Entries, part: str, source: Source, meeting: Meeting, *, asked: bool
) -> Entries:
    """Keep one observation or recording: the only one, or that of the meeting or coder."""
    present = distinct(entries[part])
    if asked or len(present) < 2:
        return entries
    meant = name_key(source.coder if column_key(part) == "coder" else meeting.name)
    if meant in map(name_key, present):
        entries = entries.without(entries[part] == "", f"rows with no {part}")
        return entries.take(_mark(entries[part], lambda value: name_key(value) == meant))
    raise _ambiguity_error(
        source, entries, f"more than one {part}: {listing(present)}", f"{part}={present[0]}"
    )


def _ambiguity_error(source: Source, entries: Entries, holds: str, select: str) -> InputError:
    """Make the error that says what the file `holds`, and suggests a `select`."""
    kept = "".join(f"{key}={value}; " for key, value in source.select.items())
    text = f"{entries.name} holds {holds}. Write in select, for example, {kept}{select}"
    return InputError(source.problem(text))


def _of_person(
    entries: Entries, source: Source, meeting: Meeting, known: Collection[str], *, picked: bool
) -> Entries:
    """Keep the entries of the row's `person`, if it has one."""
    present = distinct(entries["person"])
    if not source.person or not present or (picked and len(present) == 1):
        return entries
    keys = {written: name_key(meeting.person(written)) for written in present}
    meant = name_key(meeting.person(source.person))
    named = entries.without(entries["person"] == "", "intervals that name no one")
    if meant in keys.values():
        return named.take(_mark(named["person"], lambda name: keys[name] == meant))
    if set(keys.values()) <= set(map(name_key, known)):
        text = f"It holds nothing by {source.person}, whose row says that they were observed."
        return named.take(np.zeros(len(named), bool)).noting(text)
    if picked or len(present) == 1:
        return entries
    key = "tier" if entries.tiered else entries.column_names.get("person", "person")
    present = distinct(entries["tier"]) if entries.tiered else present
    holds = f"{listing(present)}, and none of them is called {source.person}"
    raise _ambiguity_error(source, entries, holds, f"{key}={present[0]}")


def _without_pauses(entries: Entries, source: Source, *, asked: bool) -> Entries:
    """Set aside the intervals of tiers that mark where no one speaks."""
    labels = texts(map(name_key, entries["label"].tolist()))
    pauses = np.zeros(len(entries), bool)
    for tier in distinct(entries["tier"]):
        within = (entries["tier"] == tier) & ~np.isnan(entries.start)
        present = set(labels[within].tolist())
        marks = present & _PAUSES
        if present <= {"sp", "sil", "silence", "silent"}:  # with no words beside it, sp is speech
            marks -= {"sp"}
        start, end = np.sort(entries.start[within]), np.sort(entries.end[within])
        # A detector fills a tier with two labels by turns, and a user may choose any two.
        if not marks and len(present) == 2 and len(start) > 3 and (start[1:] == end[:-1]).all():
            if len(present & _SPEECH) == 1:
                marks = present - _SPEECH
            elif not asked:
                first, second = sorted(present)
                holds = (
                    f"the tier {tier}, which has no gaps and only the labels {first} and {second}; "
                    "one may mark the pauses"
                )
                select = f"label={first} if that is speech (or label=* if both are)"
                raise _ambiguity_error(source, entries, holds, select)
        pauses |= within & _mark(labels, marks.__contains__)
    return entries.setting_aside(pauses, "intervals marked as pauses")


def _check_tiers(
    entries: Entries, source: Source, meeting: Meeting, known: Collection[str]
) -> None:
    """Refuse tiers unless they are plainly one to a person."""
    owners = dict(zip(entries["tier"].tolist(), entries["person"].tolist(), strict=True))
    if len(owners) < 2:
        return
    keys = {name_key(meeting.person(person)) for person in owners.values()}
    strangers = keys - set(map(name_key, known))
    personal = source.kind == "turns" or all(tier != person for tier, person in owners.items())
    if len(keys) == len(owners) <= MAX_PEOPLE and (
        not strangers or (strangers == keys and personal and _take_turns(entries))
    ):
        return
    holds = f"the tiers {listing(owners)}, which may not be one to a person"
    first = next(iter(owners))
    raise _ambiguity_error(source, entries, holds, f"tier={first} (or tier=A|B, or tier=* for all)")


def _take_turns(entries: Entries) -> bool:
    """Tell whether the tiers hold intervals and none lies mostly within another."""
    times = np.column_stack([entries.start, entries.end])
    tiers = [union(times[entries["tier"] == tier]) for tier in distinct(entries["tier"])]
    return "TextTier" not in entries["type"] and all(
        duration(intersect(a, b)) <= _NESTED_SHARE * duration(a) for a, b in permutations(tiers, 2)
    )


def _resolve_names(
    entries: Entries, source: Source, meeting: Meeting, known: Collection[str]
) -> tuple[Entries, list[str]]:
    """Replace the file's names with the meeting's, and list the people."""
    if source.person:
        person = meeting.person(source.person)
        return entries.with_fields(person=texts([person] * len(entries))), [person]
    # Spellings that differ only in case or spacing are one person, under the first.
    by_key = {name_key(name): name for name in known}
    resolved = {}
    for written in dict.fromkeys(entries["person"].tolist()):
        name = meeting.person(written)
        resolved[written] = by_key.setdefault(name_key(name), name)
    names = texts(resolved[written] for written in entries["person"].tolist())
    return entries.with_fields(person=names), list(dict.fromkeys(resolved.values()))


def _one_behaviour(
    entries: Entries, whole: Entries, source: Source, wanted: Collection[str]
) -> Entries:
    """Keep the file's only behaviour, or the one named by the row's signal."""
    if any("category" in column_key(field) for field in wanted):
        return entries
    # Judged on the whole table, or two people's rows could each take another behaviour.
    present = distinct((entries if entries.tiered else whole)["label"])
    if len(set(map(name_key, present))) < 2:
        return entries
    if name_key(source.signal) in map(name_key, present):
        others = ~_matching(entries["label"], source.signal)
        return entries.without(others, f"rows that are not labelled {source.signal}")
    key = entries.column_names.get("label", "label")
    holds = f"more than one behaviour: {listing(present)}"
    raise _ambiguity_error(source, entries, holds, f"{key}={present[0]} (or {key}=* for all)")
