"""Put a meeting in plain words: what was found, and what was not measured and why."""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

from teamsignals.core import turn_terms, word_terms
from teamsignals.core.errors import Note, listing
from teamsignals.core.intervals import union
from teamsignals.core.settings import Settings
from teamsignals.core.signal_types import TURNS, SignalType
from teamsignals.core.study import Box
from teamsignals.core.terms import Term
from teamsignals.core.text import clock_time, counted, natural_order
from teamsignals.measure.highlights import CLEAR, HINT
from teamsignals.report.lookup import MeetingLookup, in_order
from teamsignals.report.style import amount, duration, number, percent

BRIEF_SECONDS = 120  # by convention: a shorter recording holds only a few turns

# Least evenness for each phrase. Between two people, 0.95 is 63:37 and 0.85 is 72:28.
EVEN = 0.95
_EVENNESS = ((EVEN, "fairly evenly"), (0.85, "somewhat unevenly"), (0.0, "unevenly"))
_TURNED_OFF = "The comparison with chance is turned off in the settings."
_MIN_UNATTRIBUTED = 0.005  # share of the speech; less would be written as under 1%
_WHOLE_MEETING_TOLERANCE = 1.0  # s that a seat's time may lack; times are written in whole seconds
_LEAD_IN = 2.0  # s played before and after a moment that needs its context; by convention
# In plainer words than the dictionary's.
_MEANINGS = {
    "evenness": "Over the whole meeting: 1 if all talk equally, 0 if only one does.",
    "change_gap": "The usual wait before the next person speaks. Below zero, they start early.",
    "interruptions": "Times that someone starts to talk over another, beyond a word or two.",
    "short_utterances": "A listener's “mm-hm” or “right”.",
}


class Finding(NamedTuple):
    """A line of a page's summary."""

    topic: str
    claim: str
    detail: str = ""


class Moment(NamedTuple):
    """A stretch to replay, in seconds on the meeting's clock. `person` is set for a monologue."""

    title: str
    text: str
    start: float
    end: float
    person: str
    lead_in: float


def findings(lookup: MeetingLookup, settings: Settings) -> list[Finding]:
    """Summarise a meeting, naming no one."""
    lines = [*_talk(lookup), *_synchrony(lookup, settings)]
    return lines or [Finding("Summary", "Nothing could be measured.", "The reasons are below.")]


def talk_term(measure: str) -> Term:
    """Name and explain one of the team's turn-taking measures."""
    term = turn_terms.TEAM[measure]
    return term._replace(meaning=_MEANINGS.get(measure, term.meaning))


def trend_term(signal_type: SignalType, measure: str) -> Term:
    """Name and explain a measure of trends.csv."""
    if signal_type.form == "turns":
        return talk_term(measure)
    if signal_type.form == "words":
        return word_terms.TEAM[measure]
    meaning = "How far the average segment's synchrony lies above chance, the dashed line."
    return Term(f"{signal_type.title}: synchrony", meaning, "r above chance")


def moments(lookup: MeetingLookup) -> list[Moment]:
    """Describe the meeting's moments. Of synchrony, that is only the leading signal's."""
    described = []
    for kind, row in lookup.moments.items():
        length = duration(row.end - row.start)
        title, text = {
            "monologue": ("Longest monologue", length),
            "exchange": ("Quickest exchange", f"{row.value:.0f} replies in {length}"),
            "interruptions": ("Most interruptions", f"{row.value:.0f} in {length}"),
            "silence": ("Longest silence", length),
            "synchrony": ("Most in step", f"{lookup.type_of(row.signal).title}, for {length}"),
        }[kind]
        lead_in = _LEAD_IN if kind in ("silence", "interruptions") else 0
        described.append(Moment(title, text, row.start, row.end, row.person, lead_in))
    return described


def headcount(lookup: MeetingLookup) -> str:
    """Say how many took part. A microphone alone tells only of those whose voices it found."""
    if not lookup.size:
        return ""
    if lookup.found_voices.issuperset(lookup.people) and not lookup.movement:
        return f"{counted(lookup.size, 'voice')} found"
    people = counted(lookup.size, "person", "people")
    if lookup.unseated:
        return f"{people}, and {counted(len(lookup.unseated), 'voice')} with no seat"
    return people


def sharing(evenness: float) -> str:
    """Say in a sentence how the talk was shared; empty if that is unknown."""
    evenness = round(evenness, 2)  # as it is shown
    sentences = (f"The talk was shared {words}." for least, words in _EVENNESS if evenness >= least)
    return next(sentences, "")


def talk_limits(lookup: MeetingLookup) -> Iterator[str]:
    """Yield sentences on what the speaking shares leave out, naming no one."""
    if lookup.found_voices:
        yield "Voices were told apart in a shared microphone, which can mix them up."
    if lookup.unattributed >= _MIN_UNATTRIBUTED:
        share = percent(lookup.unattributed)
        yield f"For {share} of the speech the speaker is not known, and it is in no one's share."
    covered = len(lookup.shares.keys() - lookup.unseated)
    if 0 < covered < lookup.size:
        yield f"This covers {covered} of the {lookup.size} people."
    if unseated := len(lookup.shares) - covered:
        yield f"The shares include {counted(unseated, 'voice')} with no seat."
    if lookup.result.end - lookup.result.start < BRIEF_SECONDS:
        yield "So short a recording says little about the team."


def in_step(signal_type: SignalType) -> str:
    """Say what people did if they were synchronous in a signal."""
    if signal_type.verb:
        return f"{signal_type.verb} together"
    return f"were in step in “{signal_type.title}”"


def togetherness(lookup: MeetingLookup) -> Finding | None:
    """Say, without numbers, whether people were synchronous in the leading signal."""
    if lookup.lead is None:
        return None
    did, test = in_step(lookup.type_of(lookup.lead)), lookup.tests.get(lookup.lead)
    if test is None or not isfinite(test.p):
        claim = f"Whether people {did} cannot be told."
        caveat = "That takes some minutes in which at least two people are observed."
    elif test.p < CLEAR:
        claim = f"People {did} more than chance would suggest."
        caveat = "They may have responded to one another, or to something shared, such as a slide."
    elif test.p < HINT:
        claim = f"There is a hint, and no more, that people {did}."
        caveat = "Strangers sometimes show as much, so see whether other meetings agree."
    else:
        claim = f"There is no clear sign that people {did}."
        caveat = "This neither rules it out nor means that the meeting went badly."
    return Finding("Movement" if lookup.lead in lookup.movement else "Synchrony", claim, caveat)


def seat_times(lookup: MeetingLookup) -> dict[str, str]:
    """Say when each person was in view, for those who did not keep one seat throughout."""
    result, texts = lookup.result, {}
    for person in lookup.people:
        places: dict[Box, list[tuple[float, float]]] = {}
        for row in result.meeting.of_kind("video"):
            if row.person == person and row.box:
                span = max(row.start, result.start), min(row.end, result.end)
                places.setdefault(row.box, []).append(span)
        spans = union([span for times_there in places.values() for span in times_there]).tolist()
        if len(places) > 1 or any(
            end - start < result.end - result.start - _WHOLE_MEETING_TOLERANCE
            for start, end in spans
        ):
            times = listing(f"{clock_time(start)} to {clock_time(end)}" for start, end in spans)
            where = f"In {len(places)} places" if len(places) > 1 else "In view"
            texts[person] = f"{where}: {times}."
    return texts


def omissions(lookup: MeetingLookup, settings: Settings) -> list[Note]:
    """List the analysis's notes, urgent ones first, and then what was never recorded."""
    notes = sorted(dict.fromkeys(lookup.result.notes), key=lambda note: not note.urgent)
    lacking: dict[str, list[str]] = {}
    if lookup.unmatched:
        text = (
            f"No seat is known for {listing(lookup.unmatched)}, so one person may go by two "
            "names here. To join them, give both the same name in recordings.csv."
        )
        notes.append(Note("Voices and seats", text))
    elif lookup.unseated:
        text = (
            f"No seat is known for {listing(sorted(lookup.unseated, key=natural_order))}. Such a "
            "voice has a share of the talk, but is not counted as a person. If it is a member's "
            "who is off camera, give it their name in recordings.csv."
        )
        notes.append(Note("Voices and seats", text))
    members = [name for name in lookup.people if name not in lookup.unseated]
    for signal in in_order(() if lookup.unmatched else lookup.coverage, lookup.types):
        if absent := [name for name in members if name not in lookup.coverage[signal]]:
            lacking.setdefault(listing(absent), []).append(lookup.type_of(signal).title)
    notes += [Note(listing(titles), f"Not recorded for {who}.") for who, titles in lacking.items()]
    if lookup.tests and not settings.chance.surrogates:
        notes.append(Note("Chance", _TURNED_OFF))
    explained = any(note.subject == "Speech" for note in notes)
    if not (explained or lookup.named_speech or TURNS.name in lookup.coverage):
        needs = "It takes sound in which voices can be told apart, or a file of who spoke when."
        notes.append(Note("Who spoke", f"Not measured. {needs}"))
    if not lookup.movement:
        needs = "It takes a video with people in view, badges, or movement measured elsewhere."
        notes.append(Note("Movement", f"Not measured. {needs}"))
    return notes


def _talk(lookup: MeetingLookup) -> Iterator[Finding]:
    shares = lookup.shares
    silence, changes = lookup.talk("silence"), lookup.talk("speaker_changes")
    speech = ""
    if isfinite(silence):
        speech = f"Someone was speaking {percent(1 - silence)} of the time."
    if len(shares) > 1:
        detail = [
            f"Shares ran from {percent(min(shares.values()))} to {percent(max(shares.values()))}; "
            f"equal shares would be {percent(1 / len(shares))} each."
        ]
        if changes > 0:
            detail.append(f"The floor changed hands {amount(changes)} times a minute.")
        detail += [speech, *talk_limits(lookup)]
        claim = sharing(lookup.talk("evenness")) or "Speaking shares were measured."
        yield Finding("Talk", claim, " ".join(filter(None, detail)))
    elif lookup.unattributed >= _MIN_UNATTRIBUTED:
        why = f"For {percent(lookup.unattributed)} of the speech the speaker is not known."
        detail = [speech, why, "It is never guessed."]
        yield Finding("Talk", "How the talk was shared cannot be told.", " ".join(detail).strip())
    elif speech and not lookup.named_speech and silence < 1:
        why = "Who was speaking is not known, so there are no speaking shares."
        yield Finding("Talk", speech, why)
    elif speech:
        yield Finding("Talk", speech)
    elif speaking := lookup.values(TURNS.name, "speaking_time"):
        claim = f"The one person heard spoke {percent(max(speaking.values()))} of the time."
        yield Finding("Talk", claim, "Sharing the talk takes at least two.")


def _synchrony(lookup: MeetingLookup, settings: Settings) -> Iterator[Finding]:
    lead, finding = lookup.lead or "", togetherness(lookup)
    test = lookup.tests.get(lead)
    if finding and test and isfinite(test.p):
        title = lookup.type_of(lead).title.lower()
        measured = f"Synchrony of {title}" if lead in lookup.movement else "Their synchrony"
        figures = f"{number(test.value, 3)}, where chance gives {number(test.chance, 3)}"
        yield finding._replace(detail=f"{measured} was {figures}. {finding.detail}")
    elif finding:
        yield finding._replace(detail=_why_untested(lookup, settings))


def _why_untested(lookup: MeetingLookup, settings: Settings) -> str:
    coverage = lookup.coverage.get(lookup.lead or "", {})
    test = lookup.tests.get(lookup.lead or "")
    if len(coverage) < 2:
        return "That takes at least two people with the same kind of recording."
    if test and isfinite(test.value):
        seconds = duration(lookup.result.end - lookup.result.start)
        short = f"At {seconds}, the recording is too short to tell that from coincidence."
        return short if settings.chance.surrogates else _TURNED_OFF
    return "No two people were observed together for long enough, or their signals never changed."
