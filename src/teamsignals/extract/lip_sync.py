"""Which seat's lips say what is heard: a hidden Markov model over the seats and nobody.

A mouth speaks for itself by moving more than it does when listening, and by opening as the sound
swells. Evidence is a log likelihood ratio, speaking against listening, for each tick and seat.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import ndimage

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, IntArray
from teamsignals.extract.levels import FRAME_RATE, SILENT

LAGS = np.arange(-12, 13) * 0.03  # s by which the sound may be later than the picture
_OWN_LAG = 6.0  # of evidence, for a seat to have another lag than the rest
_SYLLABLE = 0.07  # s, a Gaussian's width: what is slower is taken off both lips and sound
_PHRASE, _WORD = 19, 9  # ticks over which a signal is scaled, and over which a mouth is lively
_INDEPENDENT = 0.5  # of ticks: unrelated lips and speech correlate as this many samples would
_LARGEST_STEP = 0.12  # eye spans a tick; more is a hand or a cut
_STILL, _SPEAKING = 0.0015, 0.005  # eye spans of syllabic movement: no speaker's, and any's
_LIVELINESS = np.geomspace(_STILL, 0.03, 14)  # the steps in which it is counted
_STILL_COST = 0.6  # of evidence a tick
_HABIT = 300  # ticks (20 s) over which a listener's habit is taken, as chewing starts and stops
_COMMON, _RARE = 0.3, 0.02  # shares of listening: such movement is no evidence, and the most
_CORRELATION, _PRIOR_TICKS = 0.55, 45  # of lips and sound until the meeting shows its own
_IN_SPEECH, _IN_PAUSE, _NEW_VOICE = 0.003, 0.15, 0.5  # chance that a tick has a new speaker
_ROUNDS = 3


class Lips(NamedTuple):
    """Arrays of (tick, seat), on the sound's clock."""

    chance: FloatArray  # that the seat speaks; what is left of 1 is somebody unseen
    seen: BoolArray
    mouth: FloatArray  # its syllabic movement and the sound's, both scaled and zero where unknown
    sound: FloatArray

    def certainty(self, seat: int, ticks: BoolArray) -> float:
        """The standard errors by which a seat's lips correlate with the sound in some ticks."""
        mouth, sound = self.mouth[ticks, seat], self.sound[ticks, seat]
        size = np.linalg.norm(mouth) * np.linalg.norm(sound)
        return float(mouth @ sound / size * np.sqrt(_INDEPENDENT * len(mouth))) if size else 0.0


def read_lips(opening: FloatArray, level: FloatArray, voice: IntArray) -> Lips:
    """From `Mouths.opening`, the sound's level, and each tick's voice from 1, or 0 in a pause."""
    seen = np.abs(opening) <= 2 * _LARGEST_STEP
    steps = np.where(seen, opening, 0).clip(-_LARGEST_STEP, _LARGEST_STEP)
    movement = _syllabic(np.cumsum(steps, axis=0, dtype=float), VIDEO_RATE) * seen
    liveliness = _size(movement, _WORD) / np.sqrt(_mean(seen, _WORD).clip(1 / _WORD))
    mouth = movement / np.maximum(_size(movement, _PHRASE), _STILL)
    # The square root of amplitude, so that neither the loudest vowel nor the hiss decides.
    swell = _syllabic(
        ndimage.gaussian_filter1d(10 ** (np.nan_to_num(level, nan=SILENT) / 40), 2), FRAME_RATE
    )
    swell /= _size(swell, round(_PHRASE * FRAME_RATE / VIDEO_RATE)).clip(1e-9)
    time, frames = np.arange(len(voice)) / VIDEO_RATE, np.arange(len(swell)) / FRAME_RATE
    sounds = np.array([np.interp(time + lag, frames, swell, 0, 0) for lag in LAGS])
    shifts = np.round(LAGS * VIDEO_RATE).astype(int)

    talk, seats = voice > 0, opening.shape[1]
    switch = np.where(talk, _IN_SPEECH, _IN_PAUSE)
    switch[1:][talk[1:] & talk[:-1] & (voice[1:] != voice[:-1])] = _NEW_VOICE
    # In a pause, the voice to come decides who is likely next.
    spoken = np.flatnonzero(talk)
    coming = voice[spoken[np.searchsorted(spoken[:-1], np.arange(len(talk)))]]
    owners = np.full((voice.max() + 1, seats + 1), 1 / (seats + 1))
    chance: FloatArray = np.zeros(opening.shape)
    correlation = _CORRELATION
    lags = np.full(seats, len(LAGS) // 2)

    def placed(values: FloatArray, lags: IntArray, sign: int = 1) -> FloatArray:
        """Each seat's values moved from the picture's clock to the sound's, or back."""
        moved = zip(values.T, sign * shifts[lags], strict=True)
        return np.column_stack([ndimage.shift(own * 1.0, by, order=0) for own, by in moved])

    def follow(lively: FloatArray, lags: IntArray) -> tuple[FloatArray, float]:
        evidence = lively + _in_step(mouth, sounds[lags].T, correlation) * seen
        odds = np.exp(np.pad(placed(evidence, lags) * talk[:, None], [(0, 0), (0, 1)]))
        return _forward_backward(odds, switch, owners, coming)

    for done in range(_ROUNDS):
        speaking = placed(chance, lags, -1)
        lively = _lively(liveliness, seen * (1 - ndimage.maximum_filter1d(speaking, _WORD, 0)))
        lively *= seen
        if done == 0:
            lags[:] = np.argmax([follow(lively, lags * 0 + lag)[1] for lag in range(len(LAGS))])
        elif done == 1:
            fit = sounds @ (speaking * mouth) * _INDEPENDENT * correlation / (1 - correlation**2)
            fit[lags[0]] += _OWN_LAG
            lags = fit.argmax(axis=0)
        states = follow(lively, lags)[0] * talk[:, None]
        chance = states[:, :-1]
        owners = np.full_like(owners, _PRIOR_TICKS / (seats + 1))
        np.add.at(owners, voice, states)
        owners /= owners.sum(axis=1, keepdims=True)
        weight = placed(chance, lags, -1) * seen
        agreed = np.sum(weight * mouth * sounds[lags].T) + _CORRELATION * _PRIOR_TICKS
        correlation = float(np.clip(agreed / (weight.sum() + _PRIOR_TICKS), 0.1, 0.7))
    shown = (placed(values, lags) for values in (mouth, sounds[lags].T * seen))
    return Lips(chance, placed(seen * 1.0, lags) > 0, *shown)


def _lively(liveliness: FloatArray, listening: FloatArray) -> FloatArray:
    """Evidence from how much a mouth moves: against if still, and for if it seldom moves so."""
    share: FloatArray = np.ones(liveliness.shape)
    heard = _mean(listening, _HABIT)
    for least in _LIVELINESS:
        above = liveliness >= least
        habit = (_mean(listening * above, _HABIT) + _COMMON * _WORD / _HABIT) / (
            heard + _WORD / _HABIT
        )
        share = np.where(above, habit, share)
    moving = np.interp(np.log(liveliness + 1e-9), np.log([_STILL, _SPEAKING]), [0, 1])
    surprise = np.log(_COMMON / share.clip(_RARE, _COMMON)) / _WORD
    return np.asarray(moving * surprise - (1 - moving) * _STILL_COST)


def _in_step(mouth: FloatArray, sound: FloatArray, correlation: float) -> FloatArray:
    """Evidence that two standard normal values have this correlation, and not none."""
    left = 1 - correlation**2
    misfit = (mouth - correlation * sound) ** 2 / left - mouth**2
    return np.asarray(-_INDEPENDENT / 2 * (np.log(left) + misfit))


def _syllabic(values: FloatArray, rate: float) -> FloatArray:
    return np.asarray(values - ndimage.gaussian_filter1d(values, _SYLLABLE * rate, axis=0))


def _mean(values: FloatArray | BoolArray, ticks: int) -> FloatArray:
    return np.asarray(
        ndimage.uniform_filter1d(values * 1.0, ticks, axis=0, mode="constant").clip(0)
    )


def _size(values: FloatArray, ticks: int) -> FloatArray:
    return np.sqrt(_mean(values**2, ticks))


@njit(cache=True, nogil=True)
def _forward_backward(
    odds: FloatArray, switch: FloatArray, owners: FloatArray, voice: IntArray
) -> tuple[FloatArray, float]:
    """Each state's chance at each tick, and the log likelihood.

    At a tick, a new state is drawn with the chance `switch`, from the row `voice` of `owners`.
    """
    chance, total = np.empty_like(odds), 0.0
    before = owners[voice[0]]
    for tick in range(len(odds)):
        before = ((1 - switch[tick]) * before + switch[tick] * owners[voice[tick]]) * odds[tick]
        total += np.log(before.sum())
        before /= before.sum()
        chance[tick] = before
    after = np.ones(odds.shape[1])
    for tick in range(len(odds) - 1, 0, -1):
        after *= odds[tick]
        after = (1 - switch[tick]) * after + switch[tick] * np.sum(after * owners[voice[tick]])
        after /= after.sum()
        chance[tick - 1] *= after / np.sum(chance[tick - 1] * after)
    return chance, total
