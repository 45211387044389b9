"""Voice activity detection (VAD), and the record of who speaks when that it leads to.

In a room, the segmentation model decides what is speech. At a wearer's mouth, breaths and knocks
are loud too, so a sound must also hold a vowel.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from teamsignals.core.errors import Note
from teamsignals.core.intervals import Spans, duration, union_of, without
from teamsignals.core.samples import Series
from teamsignals.core.settings import Speech
from teamsignals.core.signal import BoolArray, FloatArray, runs
from teamsignals.core.study import Source
from teamsignals.core.text import clock_time
from teamsignals.formats.media.sound import RATE
from teamsignals.models.segmentation import speech_probability
from teamsignals.sensing.audio.levels import (
    CONTEXT,
    FRAME_RATE,
    HOP,
    follows_speech,
    muted_spans,
    recorded_spans,
)
from teamsignals.sensing.audio.prosody import CHANNELS, F0, praat_frames
from teamsignals.sensing.names import Links, rename_keys, rename_notes, rename_rows

SPEECH_PROBABILITY = len(CHANNELS)  # the column that `voicing_frames` adds to Praat's

# These were set on AMI headset clips and staged meetings.
_BURST_GAP = 25  # frames; a wearer's sounds closer than this are judged together
_CONSONANT = 25  # frames that speech may reach from its nearest voiced one
# A vowel is the loudest part of its syllable, and lasts. A cough is loudest before it is voiced,
# and a knock may ring at a pitch but fades at once.
_VOWEL_FRAMES = 5  # that a vowel lasts at least
_VOWEL_RANGE = 7.0  # dB under its syllable's top within which it stays
_MAX_FADING = 1.0  # dB a frame
_PLAINLY_VOICED = FRAME_RATE // 2  # frames; no cough holds a pitch this long
_BURST_THRESHOLD = 0.6  # of the model's probability, for a sound too short to be plain
_QUIETEST = 15.0  # dB under a voice's median level that its softest utterance still reaches
_EDGE = RATE // 20  # samples of sound that the model is given around a burst
_PADDED_EDGE = RATE // 2  # the same, with the silence that is added
_LONGEST_LULL = 30.0  # s; a gated track of several voices that is silent for longer may be off


@dataclass(frozen=True)
class SpeechByPerson:
    """Who speaks when, on the meeting's clock. Speech of no known person is under `UNKNOWN`.

    Attributes
    ----------
    speech
        Each person's speech, with its pauses open.
    observed
        When their speech would have been detected.
    praat
        Praat's frames over their speech, with `CHANNELS` as the first columns.
    diarised
        Whether the voices were told apart in one microphone, so that unknown speech may be
        anyone's. `voice_rows` then say whose each voice is.
    labels
        The names that were made up for voices and microphones.
    count_in_doubt
        Whether another number of voices fits the sound about as well.
    """

    speech: dict[str, Spans]
    observed: dict[str, Spans]
    praat: dict[str, Series]
    diarised: bool = False
    voice_rows: list[Source] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    count_in_doubt: bool = False
    notes: list[Note] = field(default_factory=list)

    def renamed(self, links: Links) -> "SpeechByPerson":
        """Put each linked label's speech under its person's name."""
        return replace(
            self,
            speech=rename_keys(self.speech, links, union_of),
            observed=rename_keys(self.observed, links, union_of),
            praat=rename_keys(self.praat, links, _distinct_frames),
            voice_rows=rename_rows(self.voice_rows, links),
            notes=rename_notes(self.notes, links, self.voice_rows),
        )


def room_frames(excerpt: FloatArray, *, threads: int) -> FloatArray:
    """Compute the probability of speech, of shape (frames, 1), in an excerpt with its context."""
    frames = (len(excerpt) - 2 * CONTEXT) // HOP
    return speech_probability(excerpt, _centres(frames, CONTEXT), threads=threads)[:, None]


def voicing_frames(excerpt: FloatArray, settings: Speech, *, vad: bool) -> FloatArray:
    """Compute Praat's `CHANNELS` and a `SPEECH_PROBABILITY` for each frame of an excerpt.

    The probability is 1, unless `vad` is set and voicing leaves doubt: the model then gives it.
    """
    praat = praat_frames(excerpt, floor=settings.pitch_floor, ceiling=settings.pitch_ceiling)
    probability: FloatArray = np.ones(len(praat), np.float32)
    voiced = np.count_nonzero(~np.isnan(praat[:, F0]))
    if vad and _VOWEL_FRAMES <= voiced < _PLAINLY_VOICED:
        # Without its surroundings, where the model would hear the neighbours speak.
        alone = np.pad(excerpt[CONTEXT - _EDGE : _EDGE - CONTEXT], _PADDED_EDGE - _EDGE)
        probability = speech_probability(alone, _centres(len(praat), _PADDED_EDGE))
    return np.column_stack([praat, probability])


def bursts(active: BoolArray) -> BoolArray:
    """Close the short gaps in a wearer's sound, and keep what lasts long enough to be speech."""
    joined = active.copy()
    for first, last in runs(~active):
        joined[first:last] = last - first < _BURST_GAP and first > 0 and last < len(active)
    for first, last in runs(joined):
        joined[first:last] = active[first:last].sum() >= _VOWEL_FRAMES
    return joined


def find_vowels(
    active: BoolArray, level: FloatArray, voiced: BoolArray, probability: FloatArray
) -> BoolArray:
    """Find the voiced frames of the bursts that are speech, and no breath, cough or knock."""
    voiced, vowels = voiced & active, np.zeros(len(active), bool)
    cores = vowel_cores(voiced, level)
    for first, last in runs(bursts(active)):
        burst = slice(first, last)
        if cores[burst].any() and probability[burst][voiced[burst]].mean() >= _BURST_THRESHOLD:
            vowels[burst] = voiced[burst]
    return vowels


def vowel_cores(voiced: BoolArray, level: FloatArray) -> BoolArray:
    """Find the voiced frames that stay near the top of their syllable for a while."""
    nearby = ndimage.maximum_filter1d(np.nan_to_num(level, nan=-np.inf), 2 * _CONSONANT + 1)
    slope = ndimage.correlate1d(level, [-0.25, 0, 0, 0, 0.25])
    held = voiced & (level > nearby - _VOWEL_RANGE) & (slope > -_MAX_FADING)
    return np.asarray(ndimage.binary_opening(held, np.ones(_VOWEL_FRAMES, bool)))


def wearer_speech(
    active: BoolArray, level: FloatArray, vowels: BoolArray, voice_level: float
) -> BoolArray:
    """Keep a wearer's sound around vowels. `voice_level` is NaN for one who hardly speaks."""
    speech = active & ndimage.maximum_filter1d(vowels, 2 * _CONSONANT + 1)
    for first, last in runs(bursts(active)):
        if np.nanmax(level[first:last]) < voice_level - _QUIETEST:
            speech[first:last] = False
    return np.asarray(speech)


def observed_time(
    person: str, level: FloatArray, speech: BoolArray, *, in_call: bool, voices: int = 1
) -> tuple[Spans, list[Note]]:
    """Find when a track of so many `voices` could have picked up speech, and note any muting."""
    muted = muted_spans(level)
    if follows_speech(level, speech, in_call=in_call):
        longest_pause = _LONGEST_LULL if voices > 1 else np.inf
        muted = muted[muted[:, 1] - muted[:, 0] > longest_pause]
    notes = []
    if len(muted):
        name = f"The microphone of {person}" if person else "The room microphone"
        text = f"{describe_muting(name, muted)}; that time is missing."
        notes.append(Note("Speech", text, urgent=True))
    return without(recorded_spans(level), muted), notes


def describe_muting(name: str, muted: Spans) -> str:
    """Say for how long a microphone was muted."""
    length, first = clock_time(duration(muted)), clock_time(muted[0, 0])
    return f"{name} is dead or muted for {length} in all, first at {first}"


def _distinct_frames(parts: list[Series]) -> Series:
    time, rows = np.unique(np.concatenate([part.time for part in parts]), return_index=True)
    return Series(time, np.concatenate([part.values for part in parts])[rows])


def _centres(frames: int, first: int) -> FloatArray:
    """Give the middle sample of each frame, where the first frame starts at sample `first`."""
    return first + HOP * (np.arange(frames) + 0.5)
