"""The few things that limit a meeting's figures most, each with what to do about it.

They are read from the results, so one stands for all the notes that its cause gave rise to.
"""

from collections.abc import Iterator
from itertools import islice

from teamsignals.core.errors import listing
from teamsignals.core.settings import Settings
from teamsignals.core.signal_types import TURNS
from teamsignals.core.text import counted, natural_order
from teamsignals.models.pretrained import model_set
from teamsignals.report.lookup import MeetingLookup
from teamsignals.report.style import duration, percent
from teamsignals.report.wording import BRIEF_SECONDS, Finding

_MOST = 3  # that a reader will act on
_MUCH_UNATTRIBUTED = 0.1  # share of the speech; by convention


def advice(lookup: MeetingLookup, settings: Settings) -> list[Finding]:
    """List the main limits, the worst first. A `claim` is what to do, and its `detail` why."""
    return list(islice(_limits(lookup, settings), _MOST))


def _limits(lookup: MeetingLookup, settings: Settings) -> Iterator[Finding]:
    result = lookup.result
    if result.end - result.start < BRIEF_SECONDS:
        why = (
            f"In {duration(result.end - result.start)} there are only a few turns, and moving "
            "together cannot be told from coincidence."
        )
        yield Finding("Too short", "Record a whole meeting, or ten minutes at least.", why)

    if voices := lookup.unmatched or sorted(lookup.unseated, key=natural_order):
        why = f"No seat is known for {listing(voices)}, so one person may appear twice."
        yield Finding("Who is who", "Give each voice the name of its speaker.", why)

    for signal in [TURNS.name, lookup.lead or ""]:
        coverage = lookup.coverage.get(signal, {})
        missed = [p for p in lookup.people if coverage.get(p, 1) < settings.time.min_coverage]
        if missed and not (signal == TURNS.name and lookup.unattributed):
            why = (
                f"{lookup.type_of(signal).title} is known for too little of the meeting, so there "
                f"are no such figures for {listing(missed)}."
            )
            todo = "Keep everyone in view and every device on, from start to end."
            yield Finding("Gaps", todo, why)
            break

    if lookup.found_voices or lookup.unattributed >= _MUCH_UNATTRIBUTED:
        yield _speakers(lookup)
    elif not (lookup.named_speech or lookup.shares):
        todo = "Add sound in which voices can be told apart, or a file of who spoke when."
        yield Finding("No speakers", todo, "Without that there are no speaking shares.")

    gaps = result.tables.transitions["gap"]
    if len(gaps) and gaps.isna().all() and not lookup.unattributed:
        todo = "Use the recording itself, or a transcript that times each word."
        yield Finding("No response times", todo, "These turns are timed too roughly for them.")

    if not lookup.movement:
        todo = "Add a video with everyone in view, or badges."
        yield Finding("No movement", todo, "Only then can moving together be measured.")


def _speakers(lookup: MeetingLookup) -> Finding:
    """Say how far the speakers can be trusted, where they were told apart by voice."""
    unknown = ""
    if lookup.unattributed >= _MUCH_UNATTRIBUTED:
        unknown = f"For {percent(lookup.unattributed)} of the speech the speaker is not known. "
    if not lookup.found_voices:
        return Finding("Unknown speakers", "Give each person a microphone.", unknown.strip())
    todo = f"Listen, and check that {counted(len(lookup.found_voices), 'person', 'people')} spoke."
    why = (
        f"If not, give the number of speakers, in the app or with --speakers. {unknown}One "
        "microphone misses many interruptions and short responses; one for each person shows them."
    )
    if model_set() == "basic":
        why += " The full models do better: get them in the app, or by teamsignals weights --full."
    return Finding("One microphone", todo, why)
