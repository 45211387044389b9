"""Which voices, seats and names are one person. What the evidence leaves open stays apart."""

from collections.abc import Mapping

import numpy as np

from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    covered,
    duration,
    intersect,
    union,
    union_of,
    without,
)
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, runs
from teamsignals.extract.levels import FRAME_RATE
from teamsignals.extract.lip_sync import Lips, read_lips

_SURE, _LIKELY, _POSSIBLE = 0.75, 0.5, 0.2  # chances that a seat speaks
_LEAST_CLAIM = 0.5  # s of speech that a link rests on
_LEAST_TICKS = _LEAST_CLAIM * VIDEO_RATE
# Standard errors of correlation that a claim on one second of speech needs: less, the more
# evidence there is that the mouth moves only then.
_LIVELY, _CERTAINTY = (1.0, 4.0, 8.0), (1.6, 0.7, 0.2)
_FOR_SEARCH = 0.6  # more for each factor e of speech, as a longer search meets more coincidences
_OUT_OF_STEP = (-33, -22, -11, 11, 22, 33)  # ticks, a whole search for the lag apart
_MOST, _LEAD = 0.6, 2.0  # a match holds this share of the speech, and so many times the next's
_CUE_SLACK = 0.25  # s at each end of a caption that may be the neighbour's


def seat_hints(
    mouths: Mapping[str, FloatArray], level: FloatArray, voices: Mapping[str, Spans]
) -> dict[str, Spans]:
    """The speech in `voices` that lips settle, as hints for `find_voices`.

    `mouths` are `Mouths.opening` by seat, and `level` is the sound's in dB, both from time zero.
    A voice that is no seat's keeps its name, and speech that is not of its voice's seat is
    `UNKNOWN`, so that neither is given to someone who merely sounds alike.
    """
    length = int(len(level) / FRAME_RATE * VIDEO_RATE)
    voices = {UNKNOWN: union([]), **voices}
    talk = np.array([covered(spans, VIDEO_RATE, length) for spans in voices.values()])
    alone = talk & (talk.sum(axis=0) == 1)
    if not (mouths and alone.any()):
        return {}
    opening = np.full((length, len(mouths)), np.nan)
    for column, steps in zip(opening.T, mouths.values(), strict=True):
        column[: len(steps)] = steps[:length]
    voice = np.where(alone.any(axis=0), alone.argmax(axis=0), -1)
    lips = read_lips(opening, level, voice)
    # Each second of speech is one more chance for some mouth to fit it by coincidence.
    if lips.evidence < np.log(max(lips.heard.sum() / VIDEO_RATE, 1)):
        return {}
    # Mouths that never rest fit any sound somewhere, and then fit it as well out of step.
    # In a single phrase, the shifts would wrap round onto each other.
    shifts = _OUT_OF_STEP if length > np.ptp(_OUT_OF_STEP) else ()
    shifted = (np.roll(opening, ticks, axis=0) for ticks in shifts)
    if any(read_lips(own, level, voice).evidence >= lips.evidence for own in shifted):
        return {}
    seats, hints = list(mouths), {name: np.zeros(length, bool) for name in (*mouths, *voices)}
    for name, own in zip(voices, alone, strict=True):
        owners = [seat for seat in range(len(seats)) if _claims(lips, seat, own)]
        doubted = own.copy()
        for seat in owners:
            said = _said(lips, seat, own)
            hints[seats[seat]] |= said & lips.seen[:, seat]
            doubted &= ~said
        if name == UNKNOWN:
            owners = list(range(len(seats)))  # the sound may yet give it to any of them
        if not owners:
            hints[name] |= own
        for first, last in runs(doubted & lips.seen[:, owners].any(axis=1)):
            hints[UNKNOWN][first:last] = lips.heard[first:last].sum() >= _LEAST_TICKS
    hints = {name: own for name, own in hints.items() if own.any()}
    if hints.keys().isdisjoint(mouths):
        return {}
    return {name: union((runs(own) - 0.5).clip(0) / VIDEO_RATE) for name, own in hints.items()}


def seat_owners(
    mouths: Mapping[str, FloatArray], level: FloatArray, speech: Mapping[str, Spans]
) -> dict[str, str]:
    """The person in each seat whose lips show it, where it is known who speaks when."""
    claims = {s: own for s, own in seat_hints(mouths, level, speech).items() if s in mouths}
    owners = {}
    for seat, person in matches(claims, speech).items():
        # Two seats that share a microphone are not both its wearer's, and neither is surely.
        in_view = intersect(speech[person], union(runs(np.isfinite(mouths[seat])) / VIDEO_RATE))
        if matches({person: intersect(in_view, union_of(claims.values()))}, claims) == {
            person: seat
        }:
            owners[seat] = person
    return owners


def matches(speech: Mapping[str, Spans], names: Mapping[str, Spans]) -> dict[str, str]:
    """For each speaker, the one of `names` who holds most of their speech, if one clearly does."""
    named = union_of(names.values())
    extent = union([named.min(initial=np.inf), named.max(initial=0)])
    found = {}
    for speaker, own in speech.items():
        held = sorted((duration(intersect(own, spans)), name) for name, spans in names.items())
        (second, _), (most, name) = [(0.0, UNKNOWN), (0.0, UNKNOWN), *held][-2:]
        needed = max(_LEAST_CLAIM, _LEAD * second, _MOST * duration(intersect(own, extent)))
        if UNKNOWN not in (speaker, name) and most >= needed:
            found[speaker] = name
    return found


def speaker_hints(
    mouths: Mapping[str, FloatArray],
    captions: Mapping[str, Spans],
    level: FloatArray,
    voices: Mapping[str, Spans],
) -> dict[str, Spans]:
    """`seat_hints`, and from captions the speech that the sound alone could not tell apart."""
    hints = seat_hints(mouths, level, voices)
    claims = {seat: own for seat, own in hints.items() if seat in mouths}
    named, cues = matches(voices, captions), union_of(captions.values())
    mixed = union_of(
        own
        for voice, own in voices.items()
        if voice not in named and duration(intersect(own, cues)) >= _MOST * duration(own)
    )
    mixed = without(mixed, union_of(claims.values()))
    hints = {name: without(own, mixed) for name, own in hints.items()}
    seats = {person: seat for seat, person in matches(claims, captions).items()}
    for person, own in captions.items():
        others = union_of(spans for other, spans in captions.items() if other != person)
        core = without(union(own + np.array([1, -1]) * _CUE_SLACK), others)
        if person != UNKNOWN and len(sure := intersect(core, mixed)):
            name = seats.get(person, person)
            hints[name] = union_of([hints.get(name, sure), sure])
    return hints


def _claims(lips: Lips, seat: int, voice: BoolArray) -> bool:
    """Whether a seat says some of a voice's speech, beyond coincidence."""
    heard, visible = voice & lips.heard, lips.chance * lips.seen
    if np.sum(heard & (visible[:, seat] >= _SURE)) < _LEAST_TICKS:
        return False
    # Judged on all that it may have said, as the ticks that fit best would flatter it.
    taken = visible.sum(axis=1) - visible[:, seat] >= _LIKELY
    claim = heard & ~taken & lips.seen[:, seat] & (lips.lively[:, seat] >= 0)
    claim |= heard & (visible[:, seat] >= _POSSIBLE)
    searched = claim.sum() + np.sum(1 - visible[heard & ~claim].sum(axis=1))
    needed = np.interp(lips.lively[claim, seat].sum(), _LIVELY, _CERTAINTY)
    return bool(lips.certainty(seat, claim) >= needed + _FOR_SEARCH * np.log(searched / VIDEO_RATE))


def _said(lips: Lips, seat: int, voice: BoolArray) -> BoolArray:
    """The speech of a seat's own voice that is surely the seat's."""
    chance, said = lips.chance[:, seat], np.zeros_like(voice)
    for first, last in runs(voice & (chance >= _LIKELY)):
        said[first:last] = chance[first:last].mean() >= _SURE
    # A mouth that plainly moves with its own voice, and has no rival, need not also keep time.
    for first, last in runs(voice & (lips.chance.sum(axis=1) - chance < _POSSIBLE)):
        lively = lips.lively[first:last, seat][lips.heard[first:last]]
        if lively.sum() >= _LIVELY[1] and np.mean(lively > 0) >= _SURE:
            said[first:last] = True
    return said
