"""Which voices, seats and names are one person. What the evidence leaves open stays apart."""

from collections.abc import Iterable, Mapping

import numpy as np

from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    complement,
    covered,
    duration,
    intersect,
    union,
)
from teamsignals.core.signal import VIDEO_RATE, FloatArray, runs
from teamsignals.extract.levels import FRAME_RATE

_SURE, _RULED_OUT = 0.75, 0.1  # chances that a seat speaks
_LEAST_CLAIM = 0.5  # s of speech that a link rests on
_LEAST_TICKS = _LEAST_CLAIM * VIDEO_RATE
# Standard errors of correlation that a claim on one second of speech needs: from a mouth that is
# always moving, and from one with this much evidence of moving only now.
_LIVELY, _CERTAINTY = (1.0, 4.0), (1.6, 0.7)
_FOR_SEARCH = 0.6  # more for each factor e of speech, as a longer search meets more coincidences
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
    if not (mouths and talk.any()):
        return {}
    from teamsignals.extract.lip_sync import read_lips

    opening = np.full((length, len(mouths)), np.nan)
    for column, steps in zip(opening.T, mouths.values(), strict=True):
        column[: len(steps)] = steps[:length]
    alone = talk & (talk.sum(axis=0) == 1)
    lips = read_lips(opening, level, np.where(alone.any(axis=0), alone.argmax(axis=0), -1))
    visible, seats = lips.chance * lips.seen, list(mouths)
    hints = {name: np.zeros(length, bool) for name in (*mouths, *voices)}
    for name, own in zip(voices, alone, strict=True):
        unexplained, owners = np.sum(1 - visible[own & lips.heard].sum(axis=1)), []
        for seat, claim in enumerate(own & (visible >= _SURE).T):
            if (ticks := np.sum(claim & lips.heard)) >= _LEAST_TICKS:
                needed = np.interp(lips.lively[claim & lips.heard, seat].sum(), _LIVELY, _CERTAINTY)
                needed += _FOR_SEARCH * np.log((ticks + unexplained) / VIDEO_RATE)
                if lips.certainty(seat, claim & lips.heard) >= needed:
                    hints[seats[seat]] |= claim
                    owners.append(seat)
        if owners:
            denied = own & (lips.chance[:, owners].sum(axis=1) < _RULED_OUT)
            for first, last in runs(denied):
                hints[UNKNOWN][first:last] = lips.heard[first:last].sum() >= _LEAST_TICKS
        elif name != UNKNOWN:
            hints[name] |= own
    spans = {name: union((runs(own) - 0.5).clip(0) / VIDEO_RATE) for name, own in hints.items()}
    return {name: own for name, own in spans.items() if len(own)}


def seat_owners(
    mouths: Mapping[str, FloatArray], level: FloatArray, speech: Mapping[str, Spans]
) -> dict[str, str]:
    """The person in each seat whose lips show it, where it is known who speaks when."""
    claims = {s: own for s, own in seat_hints(mouths, level, speech).items() if s in mouths}
    owners = {}
    for seat, person in matches(claims, speech).items():
        # Two seats that share a microphone are not both its wearer's, and neither is surely.
        in_view = intersect(speech[person], union(runs(np.isfinite(mouths[seat])) / VIDEO_RATE))
        if matches({person: intersect(in_view, _all(claims.values()))}, claims) == {person: seat}:
            owners[seat] = person
    return owners


def matches(speech: Mapping[str, Spans], names: Mapping[str, Spans]) -> dict[str, str]:
    """For each speaker, the one of `names` who holds most of their speech, if one clearly does."""
    named = _all(names.values())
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
    named, cues = matches(voices, captions), _all(captions.values())
    mixed = _all(
        own
        for voice, own in voices.items()
        if voice not in named and duration(intersect(own, cues)) >= _MOST * duration(own)
    )
    mixed = intersect(mixed, complement(_all(claims.values())))
    hints = {name: intersect(own, complement(mixed)) for name, own in hints.items()}
    seats = {person: seat for seat, person in matches(claims, captions).items()}
    for person, own in captions.items():
        others = _all(spans for other, spans in captions.items() if other != person)
        core = intersect(union(own + np.array([1, -1]) * _CUE_SLACK), complement(others))
        if person != UNKNOWN and len(sure := intersect(core, mixed)):
            name = seats.get(person, person)
            hints[name] = _all([hints.get(name, sure), sure])
    return hints


def _all(spans: Iterable[Spans]) -> Spans:
    return union(np.vstack([union([]), *spans]))
