"""What captions show of the voices: whose each is, and where two people were taken for one."""

from collections.abc import Mapping

import numpy as np

from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    duration,
    intersect,
    others,
    union,
    union_of,
    without,
)

# By convention.
_MIN_SECONDS = 0.5  # of speech that a match rests on
_MIN_SHARE = 0.6  # of a voice's speech that its name's cues hold
_MIN_LEAD = 2.0  # times what any other name's hold
_CUE_SLACK = 0.25  # s at each end of a cue that may be the neighbour's


def match_speakers(speech: Mapping[str, Spans], names: Mapping[str, Spans]) -> dict[str, str]:
    """Match each speaker to the one of `names` who holds most of their speech, if one does."""
    named = union_of(names.values())
    extent = union([named.min(initial=np.inf), named.max(initial=0)])
    matched = {}
    for speaker, spoken in speech.items():
        held = sorted((duration(intersect(spoken, spans)), name) for name, spans in names.items())
        (second, _), (most, name) = [(0.0, UNKNOWN), (0.0, UNKNOWN), *held][-2:]
        captioned = duration(intersect(spoken, extent))
        needed = max(_MIN_SECONDS, _MIN_LEAD * second, _MIN_SHARE * captioned)
        if UNKNOWN not in (speaker, name) and most >= needed:
            matched[speaker] = name
    return matched


def caption_hints(voices: Mapping[str, Spans], captions: Mapping[str, Spans]) -> dict[str, Spans]:
    """Find what is surely each captioned person's, of the voices that no one name holds."""
    named, cues = match_speakers(voices, captions), union_of(captions.values())
    mixed = union_of(
        speech
        for voice, speech in voices.items()
        if voice not in named and duration(intersect(speech, cues)) >= _MIN_SHARE * duration(speech)
    )
    hints = {}
    for person, speech in captions.items():
        core = without(union(speech + np.array([1, -1]) * _CUE_SLACK), others(captions, person))
        if person != UNKNOWN and len(sure := intersect(core, mixed)):
            hints[person] = sure
    return hints
