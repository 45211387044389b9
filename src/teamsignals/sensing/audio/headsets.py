"""Who speaks when, from microphones that people wear, and what those pick up of anyone else.

Crosstalk is fitted on all sound, Praat finds the vowels in what it leaves to each wearer, and
crosstalk is then fitted again on vowels alone.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    covered,
    duration,
    others,
    union,
    union_of,
    without,
)
from teamsignals.core.samples import Series
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.sensing.audio.crosstalk import (
    AUDIBLE,
    distant_speech,
    duplicate_channels,
    fit_bleed,
    near_wearer,
    wearer_activity,
)
from teamsignals.sensing.audio.diarization import Diarizer
from teamsignals.sensing.audio.extractors import on_frames
from teamsignals.sensing.audio.levels import (
    FRAME_RATE,
    MUTED,
    SILENT,
    clearance,
    floor_and_peak,
    frame_spans,
)
from teamsignals.sensing.audio.passes import Microphone, SoundReader, levels_on_clock
from teamsignals.sensing.audio.prosody import F0
from teamsignals.sensing.audio.speech_activity import (
    SPEECH_PROBABILITY,
    SpeechByPerson,
    bursts,
    find_vowels,
    observed_time,
    vowel_cores,
    wearer_speech,
)

LONG_GAP = 30.0  # s without a microphone, from which its wearer may drop out of a segment
_VAD_THRESHOLD = 0.5  # of the speech model's probability; by convention
# These were set on AMI headset clips and staged meetings.
_MIN_SEPARATION = 10.0  # dB of `Bleed.separation`; chance alone splits one voice by less
_HANGOVER = 0.2  # s by which the speech model runs over a wearer's speech
_MIN_UNWORN = 0.5  # s; the shortest speech that counts as someone else's
_MIN_STRANGER_SPEECH = 2.0  # s in all, to show someone whom the study does not list
_MIN_STRANGER_SHARE = 0.02  # of the wearers' speech, as their soft words go astray too


class HeadsetSpeech(NamedTuple):
    """The wearers' `speech`, and those whose vowels make their microphone `distinct`."""

    speech: SpeechByPerson
    distinct: set[str]


def headset_speech(
    microphones: Sequence[Microphone],
    given: Mapping[str, Spans],
    reader: SoundReader,
    room: Sequence[Microphone] = (),
) -> HeadsetSpeech | None:
    """Detect each wearer's speech, or give None if the microphones cannot show who speaks.

    People with `given` turns keep those. Several microphones may turn out to carry the same
    sound. A lone one is compared with the `room`'s.
    """
    levels, people = levels_on_clock(microphones)
    active = wearer_activity(levels, fit_bleed(levels, apart=_MIN_SEPARATION))
    wanted = {
        person: given[person] if person in given else frame_spans(bursts(frames))
        for person, frames in zip(people, active, strict=True)
    }
    praat = reader.voicing(microphones, wanted, vad=not given.keys() >= set(people))
    voicing = [praat.get(person) for person in people]

    vowels = _vowels(active, levels, voicing)
    cores = np.array([vowel_cores(*pair) for pair in zip(vowels, levels, strict=True)])
    near: BoolArray | None = np.ones(levels.shape[1], bool)
    if len(people) == 1 and people[0] not in given:
        near = near_wearer(levels[0], cores[0], *_room_reference(room, vowels[0], reader))
    if near is None:
        return None
    cores &= near
    bleed = fit_bleed(levels, apart=_MIN_SEPARATION, vowels=cores)
    duplicated = sorted({track for pair in duplicate_channels(levels, bleed) for track in pair})
    if len(duplicated) == len(people) and len(bleed.voices) == 1:
        return None
    active = wearer_activity(levels, bleed, cores)
    vowels = _vowels(active, levels, voicing) & near

    speech, observed, notes = {}, {}, []
    for track, (person, level) in enumerate(zip(people, levels, strict=True)):
        if person in given:
            frames = covered(given[person], FRAME_RATE, len(level))
        else:
            frames = wearer_speech(active[track], level, vowels[track], bleed.level[track])
            if len(people) > 1:
                worn = [microphone for microphone in microphones if microphone.person == person]
                elsewhere = bursts(np.delete(active, track, axis=0).sum(axis=0) > 0)
                alone = cores[track] & frames & ~elsewhere
                distant = distant_speech(levels, alone, track)
                frames &= ~_neighbours_speech(worn, frames, alone, distant, reader)
        speech[person] = frame_spans(frames)
        in_call = _in_call(levels, track, frames)
        observed[person], muting = observed_time(person, level, frames, in_call=in_call)
        notes += muting
    if indistinct := [people[track] for track in duplicated]:
        notes.append(indistinct_note(indistinct))
    if unattributed := [person for person in indistinct if person not in given]:
        speech, observed = _pooled(speech, unattributed), _pooled(observed, unattributed)
    distinct = {people[track] for track in bleed.voices}
    return HeadsetSpeech(SpeechByPerson(speech, observed, praat, notes=notes), distinct)


def unworn_speech(
    wearers: SpeechByPerson,
    microphones: Sequence[Microphone],
    given: Mapping[str, Spans],
    reader: SoundReader,
    *,
    expected: bool,
) -> Spans | None:
    """Find the speech that is no wearer's, in a room's microphone or else as bleed.

    Unless some is `expected`, the result is None if too little of the clear sounds is speech.
    """
    seconds = {person: duration(spans) for person, spans in wearers.observed.items()}
    attributed = others({**wearers.speech, **given}, UNKNOWN)

    def rank(microphone: Microphone) -> tuple[float, float]:
        """Prefer one that works throughout, and then the one that hears most besides wearers."""
        (level,), _ = levels_on_clock([microphone])
        heard = bursts(clearance(level) > 1) & ~covered(attributed, FRAME_RATE, len(level))
        return -np.round(seconds.get(microphone.person, np.inf) / LONG_GAP), -heard.sum()

    best_first = sorted(microphones, key=rank)
    # The model misses faint speech beside loud speech, so clear sounds are also heard alone.
    clear = _clear_of(_any_speech(best_first, reader, besides=attributed), attributed)
    needed = max(_MIN_STRANGER_SPEECH, _MIN_STRANGER_SHARE * duration(attributed))
    if not expected and duration(clear) < needed:
        return None
    return union_of([clear, _clear_of(_any_speech(best_first, reader), attributed)])


def indistinct_note(people: Sequence[str]) -> Note:
    """Say why these people's microphones do not show who speaks."""
    if len(people) == 1:
        text = (
            f"Only {people[0]} has a microphone, and it does not set a near voice apart from far "
            f"ones, so when {people[0]} speaks is not known. Add a `turns` row, or put their "
            "name on their voice's row in the results' recordings.csv."
        )
    else:
        text = (
            f"The microphones of {listing(people)} carry the same sound, so they cannot show who "
            "of them speaks. Check their files and channels in recordings.csv."
        )
    return Note("Speech", text, urgent=True)


def _vowels(active: BoolArray, levels: FloatArray, voicing: Sequence[Series | None]) -> BoolArray:
    vowels, length = np.zeros_like(active), active.shape[1]
    for track, frames in enumerate(voicing):
        if frames is not None:
            voiced = ~np.isnan(on_frames(frames, F0, length))
            probability = on_frames(frames, SPEECH_PROBABILITY, length)
            vowels[track] = find_vowels(active[track], levels[track], voiced, probability)
    return vowels


def _neighbours_speech(
    worn: Sequence[Microphone],
    speech: BoolArray,
    vowels: BoolArray,
    distant: BoolArray,
    reader: SoundReader,
) -> BoolArray:
    """Find the `speech` in a headset that is a neighbour's who has none.

    It must be both `distant` and in another voice, as wearers also move their microphones. The
    costly diarisation is thus run only where distant speech gives cause. Voices are judged by the
    `vowels` during which no other wearer speaks.
    """
    nothing = np.zeros_like(speech)
    if np.sum(speech & distant) < _MIN_STRANGER_SPEECH * FRAME_RATE:
        return nothing
    utterances = reader.utterances(worn).within(union(frame_spans(speech), bridge=_MIN_UNWORN))
    far, near = nothing.copy(), nothing.copy()
    for spans in Diarizer(utterances).voices().values():
        frames = covered(spans, FRAME_RATE, len(speech))
        side = far if 2 * np.sum(frames & vowels & distant) > np.sum(frames & vowels) else near
        side |= frames
    return far & (distant | ~near) if near.any() else nothing


def _room_reference(
    room: Sequence[Microphone], vowels: BoolArray, reader: SoundReader
) -> tuple[FloatArray, BoolArray]:
    """Give the room's level on a headset's frames, and its speech away from their `vowels`."""
    level, speech = np.full(len(vowels), np.nan, np.float32), union([])
    if room:
        (room_level,), _ = levels_on_clock(room)
        level[: len(room_level)] = room_level[: len(level)]
        speech = _clear_of(_any_speech(room, reader), frame_spans(vowels))
    return level, covered(speech, FRAME_RATE, len(level))


def _in_call(levels: FloatArray, track: int, speech: BoolArray) -> bool:
    """Tell whether every other track is gated while this one is open, or has no bleed of it."""
    is_open = levels[track] > SILENT
    for other in np.delete(levels, track, axis=0):
        during = other[speech & is_open & ~np.isnan(other)]
        bleeds = len(during) and np.median(during) > floor_and_peak(other)[0] + AUDIBLE
        if bleeds and not (other[is_open] <= SILENT).any():
            return False
    return True


def _pooled(spans: Mapping[str, Spans], people: Sequence[str]) -> dict[str, Spans]:
    """Move the spans of `people` to `UNKNOWN`."""
    emptied = dict.fromkeys(people, union([]))
    return {**spans, **emptied, UNKNOWN: union_of(spans[person] for person in people)}


def _any_speech(
    microphones: Sequence[Microphone], reader: SoundReader, besides: Spans | None = None
) -> Spans:
    """Run the speech model throughout, or on the clear sounds `besides` some known speech."""
    microphones = [microphone.of(UNKNOWN) for microphone in microphones]
    (level,), _ = levels_on_clock(microphones)
    if besides is None:
        wanted = frame_spans(level > SILENT)
    else:
        wanted = _clear_of(frame_spans(bursts(clearance(level) > 1)), besides)
    measured = reader.speech_probability(microphones, {UNKNOWN: union(wanted, bridge=MUTED)})
    if UNKNOWN not in measured:
        return union([])
    probability = on_frames(measured[UNKNOWN], 0, len(level))
    audible = bursts(level > max(floor_and_peak(level)[0] + AUDIBLE, SILENT))
    return frame_spans((probability > _VAD_THRESHOLD) & audible)


def _clear_of(detected: Spans, attributed: Spans) -> Spans:
    """Keep the `detected` speech that is not merely the edge of `attributed` speech."""
    rest = without(detected, union(attributed + np.array([-_HANGOVER, _HANGOVER])))
    return np.asarray(rest[rest[:, 1] - rest[:, 0] >= _MIN_UNWORN])
