"""Tell a wearer's sound from crosstalk: what their microphone picks up of the others.

`fit_bleed` estimates how loud each voice is in each microphone, whatever their gains.
`wearer_activity` then keeps the frames that are louder than that bleed explains.

`levels` are in dB, of shape (microphones, frames), on one clock and NaN where unknown.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.sensing.audio.levels import SILENT, clearance, floor_and_peak, is_gated, smoothed

AUDIBLE = 3.0  # dB over a track's noise floor: bleed that is as loud as the noise

# Unless a source is given, these were set on AMI headset clips and staged meetings.

# Fitting bleed.
_MOST_FRAMES = 60_000  # enough to fit on, spread over the meeting
_SYLLABLE_FRAMES = 15  # also the least sound from which a voice's bleed is estimated
_EXTREME = 0.01  # share of frames that gives the first guess at two microphones' gains
_ROUNDS = 3  # of estimating gains and bleed in turn
_PRIOR_WEIGHT = 0.01  # of the noise floors, against a pair of voices, in fitting gains
# Overlapping talk only adds to bleed, so it is read under its median, and near its low end.
_BLEED_QUANTILE = 0.35  # of the differences in level
_LOW_QUANTILE = 0.1  # of the same
_MAX_SCATTER = 4.0  # dB between those two quantiles

# Detecting the wearer.
_SURE_MARGIN = 10.0  # dB over the bleed expected
_LIKELY_MARGIN = 4.0  # dB over the bleed expected, beside a sure sound
_LIKELY_CLEARANCE = 0.7  # `clearance` beside a sure sound
_SURE_FRAMES = 3  # the shortest sure sound
_REACH_FRAMES = 40  # how far it extends into likely sound
_SLACK_FRAMES = 4  # how much earlier or later bleed may come, for distance and loose clocks
_ECHO_FRAMES = 30  # over which reverberation is allowed for
_ECHO_DECAY = 1.0  # dB a frame: a room with a reverberation time of 0.6 s

# Near and far sound.
_LOUD_QUANTILE = 0.97  # of the frames with sound: the level of loud speech
_FAR_UNDER = 18.0  # dB that far sound lies under loud speech
_FAR_LEAD = 12.0  # dB by which far sound leads the other microphones, at most
_DUPLICATE = 6.0  # dB; two microphones this close in level and in contrast pick up a voice equally
_NEAR_LEAD = 12.0  # dB between near and far voices
_NEAR_SDS = 3.5  # the same in SDs; the halves of one normal distribution are 2.7 apart
_NEIGHBOUR_LEAD = 6.0  # dB between a wearer's lead and a neighbour's: twice as far away
_PHRASE_FRAMES = 70  # over which that lead is measured
_MAX_MISSED = 0.01  # share of vowels that a room's microphone may miss and still be compared


class Bleed(NamedTuple):
    """How each voice spreads. A row is NaN for a microphone that nobody speaks into.

    `coupling[j, c]` is the level of j's voice in microphone c less that in microphone j, and
    `level[j]` is its median level in microphone j.
    """

    coupling: FloatArray
    level: FloatArray

    @property
    def voices(self) -> list[int]:
        return [int(j) for j in np.flatnonzero(~np.isnan(self.level))]

    @property
    def separation(self) -> FloatArray:
        """How far two microphones' balance swings between their voices. Gains cancel in it."""
        return -(self.coupling + self.coupling.T)


def fit_bleed(levels: FloatArray, *, apart: float, vowels: BoolArray | None = None) -> Bleed:
    """Find the microphones that someone speaks into, each voice `apart` dB from every other.

    A frame belongs to the loudest microphone once gains are evened out, and gains are even when
    two people reach each other's microphones equally: each is estimated from the other in turn.
    Once `vowels` are known, the fit rests on them, and not on breaths and knocks as well.
    """
    floors = np.array([floor_and_peak(level)[0] for level in levels])
    loud = np.array([clearance(level) > 1 for level in levels]) if vowels is None else vowels
    loud = loud & ~_far_field(levels, loud)
    frames = np.flatnonzero(loud.any(axis=0))
    frames = frames[:: len(frames) // _MOST_FRAMES + 1]
    levels, loud = np.maximum(levels[:, frames], floors[:, None]), loud[:, frames]
    # A higher floor is as often more noise as more gain.
    prior = floors / 2
    initial = _initial_coupling(levels, loud)
    wearers = loud.sum(axis=1) >= _SYLLABLE_FRAMES
    while True:
        coupling = initial
        for _ in range(_ROUNDS):
            gains = _gains(np.where(wearers[:, None], coupling, np.nan), prior)
            evened = levels - np.where(wearers, gains, np.inf)[:, None]
            owner = np.where(np.isnan(evened), -np.inf, evened).argmax(axis=0)
            dominant = loud & wearers[:, None] & (owner == np.arange(len(levels))[:, None])
            bleed = _measure_bleed(levels, dominant)
            coupling = bleed.coupling
        separation = np.nan_to_num(bleed.separation, nan=np.inf)
        np.fill_diagonal(separation, np.inf)
        if separation.min() >= apart:
            return bleed
        # Two microphones have split one voice between them. It is the better placed one's.
        a, b = np.unravel_index(separation.argmin(), separation.shape)
        lead = np.nanmedian((levels[a] - levels[b])[dominant[a] | dominant[b]])
        wearers[b if lead >= prior[a] - prior[b] else a] = False


def wearer_activity(levels: FloatArray, bleed: Bleed, vowels: BoolArray | None = None) -> BoolArray:
    """Find the frames in which each microphone is louder than its noise and all bleed explain.

    What is surely the wearer's extends into what likely is, as when a louder voice overlaps it.
    Once `vowels` show how loud the wearers speak, sound from afar is left out too.
    """
    sure, likely = np.empty((2, *levels.shape), bool)
    for c, level in enumerate(levels):
        sure[c], likely[c] = clearance(level) > [[1.0], [_LIKELY_CLEARANCE]]
    if vowels is not None:
        sure &= ~_far_field(levels, vowels)
    margins = np.fmin(_SURE_MARGIN, bleed.separation / 3)
    for j in bleed.voices:
        widely, closely = _reverberant(levels[j], _SLACK_FRAMES), _reverberant(levels[j], 1)
        for c in np.flatnonzero(~np.isnan(bleed.coupling[j])).tolist():
            if c != j:
                excess = levels[c] - bleed.coupling[j, c]
                sure[c] &= excess > widely + margins[j, c]
                likely[c] &= excess > closely + _LIKELY_MARGIN
    sure = ndimage.binary_opening(sure, np.ones((1, _SURE_FRAMES), bool))
    return np.asarray(sure | (likely & ndimage.maximum_filter1d(sure, 2 * _REACH_FRAMES + 1)))


def duplicate_channels(levels: FloatArray, bleed: Bleed) -> list[tuple[int, int]]:
    """Pair each microphone that has a voice with those without that pick it up as well."""
    floors = [floor_and_peak(level)[0] for level in levels]
    return [
        (j, c)
        for j in bleed.voices
        for c, coupling in enumerate(bleed.coupling[j])
        if c not in bleed.voices and min(coupling, coupling + floors[j] - floors[c]) > -_DUPLICATE
    ]


def near_wearer(
    level: FloatArray, vowels: BoolArray, room: FloatArray, elsewhere: BoolArray
) -> BoolArray | None:
    """Find where the voice in a lone headset is its wearer's, or None if nothing shows it.

    Vowels must fall into a near and a far group: by their lead over the `room`'s microphone,
    which does not depend on how loudly anyone speaks, or else by their level. Speech `elsewhere`,
    that only the room's microphone hears, can be the far group. One group alone may be the
    wearer's or the neighbours', except in a call's track, which has no neighbours.
    """
    if not vowels.any():
        return vowels
    height = smoothed(level, _SYLLABLE_FRAMES)
    room = np.where(room > SILENT, room, np.nan)
    lead = height - smoothed(room, _SYLLABLE_FRAMES)
    elsewhere = elsewhere & (clearance(room) > 1)
    for cue, speech in ((lead, vowels), (height, vowels), (lead, vowels | elsewhere)):
        known = speech & ~np.isnan(cue)
        if (
            known.sum() > (1 - _MAX_MISSED) * speech.sum()
            and (threshold := _otsu_threshold(cue[known], _NEAR_LEAD)) is not None
        ):
            return np.asarray(cue > threshold)
    return np.ones_like(vowels) if is_gated(level) else None


def distant_speech(levels: FloatArray, vowels: BoolArray, track: int) -> BoolArray:
    """Find when the `vowels` in one of several microphones come from farther off than the rest.

    The farther a mouth is from a microphone, the less that one leads the others, however loudly
    it speaks. The lead is taken over a phrase's length, as echo makes it vary.
    """
    rest = np.delete(levels, track, axis=0)
    # Against a microphone that hears nothing of it, a lead would be mere loudness.
    rest[rest <= [[floor_and_peak(level)[0] + AUDIBLE] for level in rest]] = np.nan
    alone = vowels & np.isfinite(rest).any(axis=0)
    lead = np.full(len(alone), np.nan)
    for first in np.unique(np.flatnonzero(alone) // _PHRASE_FRAMES) * _PHRASE_FRAMES:
        frames = first + np.flatnonzero(alone[first : first + _PHRASE_FRAMES])
        lead[first : first + _PHRASE_FRAMES] = np.nanmedian(levels[track, frames] - rest[:, frames])
    threshold = _otsu_threshold(lead[alone], _NEIGHBOUR_LEAD)
    return np.asarray(lead < (-np.inf if threshold is None else threshold))


def _far_field(levels: FloatArray, loud: BoolArray) -> BoolArray:
    """Find the sound that is not near a microphone, such as the voice of someone without one."""
    far = np.ones(levels.shape, bool)
    if not loud.any():
        return far
    heights = np.array([np.fmax(smoothed(level, _SYLLABLE_FRAMES), SILENT) for level in levels])
    # Gains are unknown, so it must hold both for levels and for their height over the floor.
    for zeros in (np.zeros(len(levels)), [floor_and_peak(level)[0] for level in levels]):
        heights -= np.reshape(zeros, (-1, 1))
        far &= heights < np.quantile(heights[loud], _LOUD_QUANTILE) - _FAR_UNDER
        if len(levels) > 1:
            far &= heights < np.partition(heights, -2, axis=0)[-2] + _FAR_LEAD
    return far


def _initial_coupling(levels: FloatArray, loud: BoolArray) -> FloatArray:
    """Guess `Bleed.coupling` without gains, from the most that j ever leads c by."""
    coupling = np.full((len(levels), len(levels)), np.nan)
    for j, frames in enumerate(loud):
        for c, difference in enumerate(levels[:, frames] - levels[j, frames]):
            known = np.sort(difference[~np.isnan(difference)])
            if len(known) > _SYLLABLE_FRAMES:
                coupling[j, c] = known[max(_SYLLABLE_FRAMES, int(_EXTREME * len(known)))]
    return coupling


def _gains(coupling: FloatArray, prior: FloatArray) -> FloatArray:
    """Solve by least squares for the gains that make bleed the same in both directions."""
    lead = (coupling.T - coupling) / 2
    known = ~np.isnan(lead)
    normal = np.diag(known.sum(axis=1) + _PRIOR_WEIGHT) - known
    return np.linalg.solve(normal, np.nansum(lead, axis=1) + _PRIOR_WEIGHT * prior)


def _measure_bleed(levels: FloatArray, dominant: BoolArray) -> Bleed:
    """Measure each voice in every microphone, over the frames in which it is `dominant`."""
    count = len(levels)
    coupling, level = np.full((count, count), np.nan), np.full(count, np.nan)
    for j, frames in enumerate(dominant):
        speech = levels[:, frames]
        if speech.shape[1] < _SYLLABLE_FRAMES:
            continue
        # In a voice's quieter half, the other microphones show their noise and not its bleed.
        speech = speech[:, speech[j] >= np.median(speech[j])]
        level[j] = np.median(speech[j])
        for c in np.flatnonzero(~np.isnan(speech).all(axis=1)):
            low, typical = np.nanquantile(speech[c] - speech[j], [_LOW_QUANTILE, _BLEED_QUANTILE])
            coupling[j, c] = min(typical, low + _MAX_SCATTER)
    return Bleed(coupling, level)


def _reverberant(level: FloatArray, slack: int) -> FloatArray:
    """Bound the level that a sound may still have at each frame, given delay and echo."""
    direct = ndimage.maximum_filter1d(np.nan_to_num(level, nan=-np.inf), 2 * slack + 1)
    envelope = direct.copy()
    for lag in range(1, _ECHO_FRAMES):
        np.maximum(envelope[lag:], direct[:-lag] - lag * _ECHO_DECAY, out=envelope[lag:])
    return envelope


def _otsu_threshold(decibels: FloatArray, apart: float) -> float | None:
    """Split values by Otsu's method; give the groups' middle, if they are distinct and `apart`."""
    ordered = np.sort(decibels).astype(float)
    below = np.arange(_SYLLABLE_FRAMES, len(ordered) - _SYLLABLE_FRAMES + 1)
    if not len(below):
        return None
    sums, share = np.cumsum(ordered)[below - 1], below / len(ordered)
    low, high = sums / below, (ordered.sum() - sums) / (len(ordered) - below)
    between = share * (1 - share) * (high - low) ** 2
    best = between.argmax()
    sd = np.sqrt(max(ordered.var() - between[best], 0))
    distinct = high[best] - low[best] >= max(apart, _NEAR_SDS * sd)
    return float(low[best] + high[best]) / 2 if distinct else None
