"""A call recorded with one side on each channel, where a side may be a room of several people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from teamsignals.core.errors import Note
from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    covered,
    duration,
    intersect,
    others,
    union_of,
    without,
)
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Meeting
from teamsignals.sensing.audio.diarization import Diarizer, label_voices
from teamsignals.sensing.audio.levels import FRAME_RATE
from teamsignals.sensing.audio.passes import Microphone, SoundReader, levels_on_clock
from teamsignals.sensing.audio.room import basic_set_notes, doubt_notes, frames_within
from teamsignals.sensing.audio.speech_activity import SpeechByPerson
from teamsignals.sensing.audio.voice_names import name_voices

_MAX_CROSSTALK = 3.0  # dB by which a call's side rises while another speaks; by convention


def voices_on_sides(
    sides: Sequence[Microphone],
    found: SpeechByPerson,
    meeting: Meeting,
    speakers: int | None,
    reader: SoundReader,
) -> tuple[SpeechByPerson, list[Microphone]] | None:
    """Diarise each of the channels that levels took for one person's.

    Parameters
    ----------
    found
        The speech on each of the `sides`, under its label.
    speakers
        The number of people on all sides together, if it was given.

    Returns
    -------
    tuple or None
        The speech by voice, and each voice's channel. None if every channel is one person's.
    """
    levels, labels = levels_on_clock(sides)
    if len(labels) != len(sides) or not all(len(found.speech.get(x, ())) for x in labels):
        return None
    one_each = speakers <= len(sides) if speakers else _has_crosstalk(levels, labels, found)
    if one_each:
        return None
    channels = {microphone.person: microphone for microphone in sides}
    diarizers = {side: Diarizer(reader.utterances([channels[side]])) for side in labels}

    def voices_of(side: str, most: int | None) -> list[Spans]:
        voices = diarizers[side].voices(speakers=most)
        spoken = [intersect(spans, found.speech[side]) for name, spans in voices.items() if name]
        spoken = [spans for spans in spoken if len(spans)]
        return spoken if len(spoken) > 1 else [found.speech[side]]

    voices = {side: voices_of(side, None) for side in labels}
    for side in sorted(labels, key=lambda side: -len(voices[side])):
        if speakers and (missing := speakers - sum(map(len, voices.values()))):
            voices[side] = voices_of(side, max(len(voices[side]) + missing, 1))
    in_order = sorted(
        ((side, spans) for side in labels for spans in voices[side]), key=lambda v: v[1][0, 0]
    )
    if len(in_order) == len(sides):
        return None

    source = replace(sides[0].source, channel="", person=UNKNOWN)
    named = name_voices(label_voices(in_order), np.fmax.reduce(levels), meeting, [source])
    side_of = {
        person: max(labels, key=lambda side: duration(intersect(spans, found.speech[side])))
        for person, spans in named.speech.items()
    }
    rest = union_of(without(found.speech[side], union_of(voices[side])) for side in labels)
    observed = {person: found.observed[side] for person, side in side_of.items()}
    text = (
        f"The {len(sides)} channels hold {len(in_order)} voices, which were told apart by their "
        "sound. If more or fewer people spoke, give their number with --speakers."
    )
    doubts = doubt_notes(named, len(in_order), speakers, diarizers.values())
    speech = SpeechByPerson(
        {**named.speech, UNKNOWN: rest},
        {**observed, UNKNOWN: union_of(observed.values())},
        {p: frames_within(found.praat[side], named.speech[p]) for p, side in side_of.items()},
        diarised=True,
        voice_rows=named.rows,
        labels=named.labels,
        count_in_doubt=bool(doubts),
        notes=[*found.notes, Note("Speech", text), *basic_set_notes(), *named.notes, *doubts],
    )
    return speech, [channels[side].of(person) for person, side in side_of.items()]


def _has_crosstalk(levels: FloatArray, labels: Sequence[str], found: SpeechByPerson) -> bool:
    """Say whether the channels hear each other's speech, as microphones in one room do."""
    for level, side in zip(levels, labels, strict=True):
        quiet = ~covered(found.speech[side], FRAME_RATE, len(level)) & np.isfinite(level)
        elsewhere = covered(others(found.speech, side), FRAME_RATE, len(level))
        during, between = level[quiet & elsewhere], level[quiet & ~elsewhere]
        if not len(during) or not len(between):
            return True
        if np.median(during) - np.median(between) > _MAX_CROSSTALK:
            return True
    return False
