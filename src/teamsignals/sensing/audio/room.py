"""Who speaks when in one microphone that picks up everyone: by diarisation, or by given turns."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    contains,
    covered,
    others,
    union,
    union_of,
    without,
)
from teamsignals.core.samples import Series
from teamsignals.core.settings import Speech
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Meeting
from teamsignals.models.pretrained import model_set
from teamsignals.sensing.audio.diarization import Diarizer, label_voices, real_names
from teamsignals.sensing.audio.levels import (
    FRAME_RATE,
    floor_and_peak,
    is_gated,
    muted_spans,
    recorded_spans,
)
from teamsignals.sensing.audio.passes import Microphone, SoundReader, levels_on_clock
from teamsignals.sensing.audio.speech_activity import SpeechByPerson, observed_time
from teamsignals.sensing.audio.utterances import Utterances
from teamsignals.sensing.audio.voice_names import NamedVoices, name_voices

_ROUNDING = 1e-6  # s; a frame on the edge of a span belongs to what follows
# These were set on AMI headset clips and staged meetings.
_LOUD_QUANTILE = 0.9  # of a voice's frames: its loud level
_WEARER_OVER_NOISE = 35.0  # dB that a wearer's loud level lies over a headset's noise, at least
_WEARER_UNDER_PEAK = 12.0  # dB that it lies under the headset's peak, at most
# These were set on staged televisions, and hold for no voice in the real recordings.
_BACKGROUND_UNDER = 10.0  # dB that a background voice lies under every other: half as loud
_BACKGROUND_SHARE = 0.5  # of the time that the others leave, in which it is heard at least
_BACKGROUND_OVERLAP = 0.1  # of their speech, likewise; low, as loud speech masks it

_BACKGROUND_NOTE = Note(
    "Speech",
    "A faint voice talks on whoever else speaks, as a television or another group would. It is "
    "left out. If it is a member far from the microphone, count them in --speakers.",
)

Voices: TypeAlias = Mapping[str, Spans]
# Finds a room's voices with a function that diarises it, given speech that is surely each one's.
Refiner: TypeAlias = Callable[[Callable[[Voices], Voices]], dict[str, Spans]]


def diarised_speech(
    microphones: Sequence[Microphone],
    utterances: Utterances,
    meeting: Meeting,
    settings: Speech,
    refiner: Refiner | None,
) -> SpeechByPerson:
    """Tell the voices apart in the `utterances` of room microphones, on the meeting's clock."""
    (level,), _ = levels_on_clock([microphone.of(UNKNOWN) for microphone in microphones])
    utterances = utterances.within(without(recorded_spans(level), muted_spans(level)))
    speakers, diarizer = given_speakers(meeting, settings), Diarizer(utterances)

    room_for_background = False
    if speakers:  # that number does not count a voice in the background
        one_more = diarizer.voices(speakers=speakers + 1)
        is_found = len(one_more.keys() - {UNKNOWN}) > speakers
        room_for_background = is_found and bool(_background(one_more, level))

    def diarise(hints: Voices) -> dict[str, Spans]:
        return diarizer.voices(speakers=speakers and speakers + room_for_background, hints=hints)

    voices = refiner(diarise) if refiner else diarise({})
    background = _background(voices, level) if room_for_background or not speakers else None
    if background:
        del voices[background]
        voices = label_voices(voices.items(), real_names(voices))
    unattributed = voices.pop(UNKNOWN)
    named = name_voices(voices, level, meeting, [microphone.source for microphone in microphones])
    doubts = doubt_notes(named, len(voices), speakers, [diarizer], background=bool(background))
    if len(anyone := union_of([unattributed, *voices.values()])):
        observed, notes = _observed_in_room(level, anyone, voices)
        notes += [_voices_note(len(voices), speakers), *basic_set_notes(), *named.notes]
        if background:
            notes.append(_BACKGROUND_NOTE)
    else:
        observed, notes = union([]), [_no_speech_note(microphones)]
    speech = {**named.speech, UNKNOWN: unattributed}
    praat = Series(utterances.time, utterances.prosody)
    return SpeechByPerson(
        speech,
        dict.fromkeys(speech, observed),
        {person: frames_within(praat, spans) for person, spans in named.speech.items()},
        diarised=True,
        voice_rows=named.rows,
        labels=named.labels,
        count_in_doubt=bool(doubts),
        notes=[*notes, *doubts],
    )


def given_speakers(meeting: Meeting, settings: Speech) -> int | None:
    """Return the number of speakers that a row or the settings give, if any."""
    return next((row.speakers for row in meeting.sources if row.speakers), settings.speakers)


def basic_set_notes() -> list[Note]:
    """Say that better models are to be had, unless they are in use."""
    text = "The basic set of models was used; `teamsignals weights --full` adds more accurate ones."
    return [Note("Voices", text)] if model_set() == "basic" else []


def annotated_speech(
    microphones: Sequence[Microphone], given: Mapping[str, Spans], reader: SoundReader
) -> SpeechByPerson:
    """Measure room microphones over the parts of `given` turns that no one overlaps."""
    microphones = [microphone.of(UNKNOWN) for microphone in microphones]
    (level,), _ = levels_on_clock(microphones)
    alone = {person: without(given[person], others(given, person)) for person in given if person}
    wanted = union_of(alone.values())
    measured = reader.voicing(microphones, {UNKNOWN: wanted}, vad=False)
    praat = {}
    if UNKNOWN in measured:
        praat = {person: frames_within(measured[UNKNOWN], spans) for person, spans in alone.items()}
    observed, notes = _observed_in_room(level, wanted, alone)
    return SpeechByPerson(alone, dict.fromkeys(alone, observed), praat, notes=notes)


def lone_voice_to_wearer(diarised: SpeechByPerson, headset: Sequence[Microphone]) -> SpeechByPerson:
    """Give its wearer the only voice in a headset, if it is too clear to be a neighbour's."""
    rows = diarised.voice_rows
    if len(rows) != 1 or (voice := rows[0].person) not in diarised.labels:
        return diarised
    (level,), (wearer,) = levels_on_clock(headset)
    floor, peak = floor_and_peak(level)
    speaking = covered(diarised.speech[voice], FRAME_RATE, len(level))
    needed = max(floor + _WEARER_OVER_NOISE, peak - _WEARER_UNDER_PEAK)
    if np.nanquantile(level[speaking], _LOUD_QUANTILE) > needed:
        urgent = [note for note in diarised.notes if note.urgent]
        return replace(diarised.renamed({voice: wearer}), voice_rows=[], notes=urgent)
    return diarised


def frames_within(frames: Series, spans: Spans) -> Series:
    """Select the frames that lie in `spans`."""
    inside = contains(spans - _ROUNDING, frames.time)
    return Series(frames.time[inside], frames.values[inside])


def _background(voices: Voices, level: FloatArray) -> str | None:
    """Find an unnamed voice that is much fainter than two or more others, and talks on anyway.

    A member who sits far from the microphone is faint too, but takes turns with the rest.
    """
    frames = {name: covered(voices[name], FRAME_RATE, len(level)) for name in voices if name}
    count = np.sum(list(frames.values()), axis=0)
    alone = {name: row & (count == 1) & np.isfinite(level) for name, row in frames.items()}
    loud = {n: np.quantile(level[row], _LOUD_QUANTILE) for n, row in alone.items() if row.any()}
    if len(loud) < 3:
        return None
    faintest, second, *_ = sorted(loud, key=loud.__getitem__)
    heard, rest = frames[faintest], count > frames[faintest]
    is_faint = loud[second] - loud[faintest] >= _BACKGROUND_UNDER
    is_constant = (
        heard[~rest & np.isfinite(level)].mean() >= _BACKGROUND_SHARE
        and heard[rest].mean() >= _BACKGROUND_OVERLAP
    )
    return faintest if is_faint and is_constant and not real_names([faintest]) else None


def _observed_in_room(
    level: FloatArray, speech: Spans, voices: Collection[str]
) -> tuple[Spans, list[Note]]:
    frames = covered(speech, FRAME_RATE, len(level))
    # A gated track with one voice is a caller's, and not a room's.
    in_call = len(voices) == 1 and is_gated(level)
    return observed_time(UNKNOWN, level, frames, in_call=in_call, voices=len(voices))


def _voices_note(count: int, speakers: int | None) -> Note:
    voices = {0: "no voice was", 1: "only one voice was"}.get(count, f"{count} voices were")
    too_few = count < (speakers or 0)
    expected = f" of the {speakers} expected" if too_few else ""
    if speakers:
        advice = "Those who say little, or sound like another, may have no voice of their own."
    else:
        advice = "If more or fewer people spoke, give their number with --speakers."
    text = (
        f"The sound comes from one microphone, in which {voices} told apart{expected}. {advice} "
        "Short and overlapping utterances are often missed or misplaced, so they and interruptions "
        "are undercounted; a microphone for each person shows them."
    )
    return Note("Speech", text, urgent=too_few)


def doubt_notes(
    named: NamedVoices,
    count: int,
    speakers: int | None,
    diarizers: Iterable[Diarizer],
    *,
    background: bool = False,
) -> list[Note]:
    """Offer another number of speakers than the `count` found, if one fits about as well.

    A given number of `speakers` settles it, and so do names for all voices, from faces, captions
    or the user. A voice that was left out as `background` may be one more speaker.
    """
    if speakers or not named.speech.keys() & named.labels:
        return []
    differences = (diarizer.rival_count() for diarizer in diarizers)
    if not (difference := 1 if background else next(filter(None, differences), 0)):
        return []
    rival = max(count + difference, 1)
    text = (
        f"The number of speakers is in doubt: {rival} fits the sound about as well as {count}, so "
        f"evenness is withheld. Analyze again with --speakers {count} or --speakers {rival}."
    )
    return [Note("Speech", text, urgent=True)]


def _no_speech_note(microphones: Sequence[Microphone]) -> Note:
    names = listing(dict.fromkeys(microphone.source.path.name for microphone in microphones))
    text = (
        f"No speech was found in the sound of {names}. The microphone may have been dead or "
        "muted, so speech and silence are missing."
    )
    return Note("Speech", text, urgent=microphones[0].source.kind == "audio")
