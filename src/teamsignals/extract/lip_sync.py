"""Which seat's lips say what is heard: a hidden Markov model over the seats and somebody unseen.

A mouth speaks for itself by moving more than it does when listening, and by opening as the sound
swells. Evidence is a log likelihood ratio, speaking against listening, for each tick and seat.
The constants were set on five of the talkers in `benchmarks/speakers.py`.
"""

from math import ceil
from typing import NamedTuple

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, IntArray
from teamsignals.extract.levels import FRAME_RATE, SILENT

_LAGS = np.arange(-12, 13) * 0.03  # s by which the sound may be later than the picture
_OWN_LAG = 3.5  # standard errors of correlation for a seat to have its own, as in a call

_SYLLABLE = 0.07  # s, a Gaussian's width: what is slower is taken off both lips and sound
_BLUR = 3  # frames, likewise: what is faster in the sound cannot show in the ticks
_PHRASE, _WORD = 19, 7  # ticks over which a signal is scaled, and over which a mouth is lively
_NEAR, _AROUND, _QUIET = 0.25, 2.0, 18.0  # s, s and dB: a pause is so far under what is around
_LARGEST_STEP, _CUT = 0.12, 0.24  # eye spans a tick: the most that counts, and a hand or a cut
_STILL, _SPEAKING = 0.0015, 0.005  # eye spans of syllabic movement: no speaker's, and any's
_LIVELINESS = np.geomspace(_STILL, 0.03, 14)  # the steps in which it is counted

_STILL_COST = 0.6  # of evidence a tick
_HABITS = (75, 300)  # ticks over which a listener's habit is taken, as chewing starts and stops
_MEMORY, _RIDGE = 20, 0.01  # ticks from which a habit foretells the next, and its shrinkage
# Shares of listening with such movement: no evidence, the first guess, and the most evidence.
_COMMON, _GUESS, _RARE = 0.5, 0.1, 0.02
_INDEPENDENT = 0.55  # of ticks: unrelated lips and speech correlate as this many samples would
_WEIGHT = 0.7  # of a tick's correlation as evidence
_CORRELATION, _CORRELATIONS = 0.55, (0.1, 0.7)  # of lips and sound at first, and at the extremes

_IN_SPEECH, _IN_PAUSE, _NEW_VOICE = 0.02, 0.15, 0.5  # chance that a tick has a new speaker
_UNSEEN = 0.5  # the odds that a speaker is in no seat, against any one seat
_ONE_VOICE = 0.9  # by which a seat that has a voice is less likely to have a second
_PRIOR_TICKS = 45  # of speech that the first guesses count as
_ROUNDS = 4


class Lips(NamedTuple):
    """Arrays are of (tick, seat), on the sound's clock."""

    chance: FloatArray  # that the seat speaks; what is left of 1 is somebody unseen
    seen: BoolArray
    heard: BoolArray  # (tick,): speech, without the quiet round it
    lively: FloatArray  # the evidence of moving more than when listening
    mouth: FloatArray  # its syllabic movement and the sound's, both scaled and zero where unknown
    sound: FloatArray
    evidence: float  # in all, against every speaker being unseen

    def certainty(self, seat: int, ticks: BoolArray) -> float:
        """The standard errors by which a seat's lips correlate with the sound in some ticks."""
        mouth, sound = self.mouth[ticks, seat], self.sound[ticks, seat]
        size = np.linalg.norm(mouth) * np.linalg.norm(sound)
        return float(mouth @ sound / size * np.sqrt(_INDEPENDENT * len(mouth))) if size else 0.0


def read_lips(opening: FloatArray, level: FloatArray, voice: IntArray) -> Lips:
    """From `Mouths.opening`, the sound's level, and each tick's voice.

    Voices count from 1. Speech of no known voice is 0, and a pause is -1.
    """
    seen = np.abs(opening) <= _CUT
    steps = np.where(seen, opening, 0).clip(-_LARGEST_STEP, _LARGEST_STEP)
    movement = _syllabic(np.cumsum(steps, axis=0), VIDEO_RATE) * seen
    shown = np.sqrt(_mean(seen, _WORD).clip(1 / _WORD))
    liveliness = _size(movement, _WORD) / shown
    mouth = movement / np.maximum(_size(movement, _PHRASE), _STILL)
    sounds, audible = _swells(level, len(voice))
    heard, seats = (voice >= 0) & audible, opening.shape[1]
    switch = np.where(heard, _IN_SPEECH, _IN_PAUSE)
    switch[1:][heard[1:] & heard[:-1] & (voice[1:] != voice[:-1])] = _NEW_VOICE
    spoken = np.flatnonzero(voice >= 0)  # in a pause, the voice to come decides who is likely next
    coming = voice[spoken[np.searchsorted(spoken[:-1], np.arange(len(voice)))]]

    anyone = np.tile(np.r_[np.ones(seats), _UNSEEN] / (seats + _UNSEEN), (voice.max() + 1, 1))
    owners, correlation, lags = anyone, _CORRELATION, np.zeros(seats, int)
    # The first guess goes by movement alone, which no wrong lag can mislead.
    speaking = liveliness**2 / ((liveliness**2).sum(axis=1, keepdims=True) + _SPEAKING**2)
    speaking *= heard[:, None]

    def follow(lively: FloatArray, lags: IntArray) -> tuple[FloatArray, float]:
        evidence = lively + _in_step(mouth, sounds[lags].T, correlation) * seen
        odds = np.exp(np.pad(_later(evidence, lags) * heard[:, None], [(0, 0), (0, 1)]))
        return _forward_backward(odds, switch, owners, coming)

    for done in range(_ROUNDS):
        listening = seen * (1 - ndimage.maximum_filter1d(speaking, _WORD, 0))
        unforeseen = _unforeseen(movement, listening if done else seen * 1.0) / shown
        lively = _lively(np.minimum(liveliness, unforeseen), listening) * seen
        if not done:
            likelihoods = [follow(lively, np.full(seats, lag))[1] for lag in range(len(_LAGS))]
            lags = _own_lags(speaking * mouth, sounds, int(np.argmax(likelihoods)))
        states, evidence = follow(lively, lags)
        owners = _owners(states[heard], voice[heard], anyone)
        # A seat's own voice counts whole, or a phrase that keeps time badly would pass for a habit.
        likely = np.maximum(states, (2 * owners[voice.clip(0)] - 1))[:, :-1] * heard[:, None]
        speaking = _later(likely, len(_LAGS) - 1 - lags) * seen
        agreed = np.sum(speaking * mouth * sounds[lags].T) + _CORRELATION * _PRIOR_TICKS
        correlation = float(np.clip(agreed / (speaking.sum() + _PRIOR_TICKS), *_CORRELATIONS))
    moved, lips, sound = (_later(own, lags) for own in (lively, mouth, sounds[lags].T * seen))
    return Lips(states[:, :-1], _later(seen * 1.0, lags) > 0, heard, moved, lips, sound, evidence)


def _swells(level: FloatArray, length: int) -> tuple[FloatArray, BoolArray]:
    """The sound's scaled syllables at each lag and tick, and the ticks that are not quiet."""
    level = np.nan_to_num(level.astype(float), nan=SILENT)
    # The square root of amplitude, so that neither the loudest vowel nor the hiss decides.
    swell = _syllabic(ndimage.gaussian_filter1d(10 ** (level / 40), _BLUR), FRAME_RATE)
    swell /= _size(swell, round(_PHRASE * FRAME_RATE / VIDEO_RATE)).clip(1e-9)
    time, frames = np.arange(length) / VIDEO_RATE, np.arange(len(swell)) / FRAME_RATE
    near, around = (ndimage.maximum_filter1d(level, int(s * FRAME_RATE)) for s in (_NEAR, _AROUND))
    audible = np.interp(time, frames, near - around) > -_QUIET
    return np.array([np.interp(time + lag, frames, swell, 0, 0) for lag in _LAGS]), audible


def _own_lags(mouth: FloatArray, sounds: FloatArray, usual: int) -> IntArray:
    """Each seat's lag: the `usual` one, unless its lips fit another clearly and far better."""
    fit = sounds @ mouth * np.sqrt(_INDEPENDENT) / np.linalg.norm(mouth, axis=0).clip(1e-9)
    return np.where(
        fit.max(axis=0) > np.maximum(_OWN_LAG, 2 * fit[usual]), fit.argmax(axis=0), usual
    )


def _later(values: FloatArray, lags: IntArray) -> FloatArray:
    """Each seat's column moved by its lag, from the picture's clock to the sound's."""
    rows = np.arange(len(values))[:, None] - np.round(_LAGS[lags] * VIDEO_RATE).astype(int)
    return np.take_along_axis(values, rows.clip(0, len(values) - 1), axis=0)


def _owners(states: FloatArray, voice: IntArray, anyone: FloatArray) -> FloatArray:
    """The chance of each state, given a voice."""
    held = np.zeros_like(anyone)
    np.add.at(held, voice, states)
    held[0] = 0
    free = 1 - _ONE_VOICE * held / (held.sum(axis=1, keepdims=True) + 1)
    free[:, -1] = 1
    owners = (held + anyone * _PRIOR_TICKS) * free.prod(axis=0) / free
    return np.asarray(owners / owners.sum(axis=1, keepdims=True))


def _lively(liveliness: FloatArray, listening: FloatArray) -> FloatArray:
    """Evidence from how much a mouth moves: against if still, and for if it seldom moves so."""
    share: FloatArray = np.ones(liveliness.shape)
    listened = [(n, _around(listening, n) + _WORD) for n in _HABITS]
    for least in _LIVELINESS:
        above = liveliness >= least
        habits = [(_around(listening * above, n) + _GUESS * _WORD) / all_ for n, all_ in listened]
        share = np.where(above, np.max(habits, axis=0), share)
    moving = np.interp(np.log(liveliness + 1e-9), np.log([_STILL, _SPEAKING]), [0, 1])
    surprise = np.log(_COMMON / share.clip(_RARE, _COMMON)) / _WORD
    return np.asarray(moving * surprise - (1 - moving) * _STILL_COST)


def _around(values: FloatArray, ticks: int) -> FloatArray:
    """The sum over `ticks` less that over the phrase itself, which must not be its own habit."""
    return (ticks * _mean(values, ticks) - _PHRASE * _mean(values, _PHRASE)).clip(0)


def _unforeseen(movement: FloatArray, listening: FloatArray) -> FloatArray:
    """The size of the movement that a listener's own rhythm does not foretell, as chewing's does.

    An autoregression is fitted to each stretch of listening, and run forward and backward.
    """
    padded = np.pad(movement, [(_MEMORY, _MEMORY), (0, 0)])
    windows = sliding_window_view(padded, 2 * _MEMORY + 1, axis=0)
    sides = windows[..., _MEMORY::-1], windows[..., _MEMORY:]  # each starts with the tick itself
    missed = np.empty((2, *movement.shape))
    for rows in np.array_split(np.arange(len(movement)), ceil(len(movement) / _HABITS[-1])):
        near = np.array([side[rows] for side in sides]).transpose(2, 0, 1, 3)
        products = ((near * listening[rows].T[:, None, :, None]).swapaxes(2, 3) @ near).sum(axis=1)
        ridge = (_RIDGE * products[:, :1, :1] + len(rows) * _STILL**2) * np.eye(_MEMORY)
        rhythm = np.linalg.solve(products[:, 1:, 1:] + ridge, products[:, 1:, :1])
        error = near[..., :1] - near[..., 1:] @ rhythm[:, None]
        missed[:, rows] = error[..., 0].transpose(1, 2, 0)
    return np.asarray(np.min([_size(side, _WORD) for side in missed], axis=0))


def _in_step(mouth: FloatArray, sound: FloatArray, correlation: float) -> FloatArray:
    """Evidence that two standard normal values have this correlation, and not none."""
    left = 1 - correlation**2
    misfit = (mouth - correlation * sound) ** 2 / left - mouth**2
    return np.asarray(-_WEIGHT / 2 * (np.log(left) + misfit))


def _syllabic(values: FloatArray, rate: float) -> FloatArray:
    return np.asarray(values - ndimage.gaussian_filter1d(values, _SYLLABLE * rate, axis=0))


def _mean(values: FloatArray | BoolArray, ticks: int) -> FloatArray:
    mean = ndimage.uniform_filter1d(values * 1.0, ticks, axis=0, mode="constant")
    return np.asarray(mean.clip(0))


def _size(values: FloatArray, ticks: int) -> FloatArray:
    return np.sqrt(_mean(values**2, ticks))


@numba.njit(cache=True, nogil=True)
def _forward_backward(
    odds: FloatArray, switch: FloatArray, owners: FloatArray, voice: IntArray
) -> tuple[FloatArray, float]:
    """Each state's chance at each tick, and the log likelihood.

    At a tick, a new state is drawn with the chance `switch`, from the row `voice` of `owners`.
    """
    ticks, states = odds.shape
    chance, after, likelihood = np.empty((ticks, states)), np.ones(states), 0.0
    for tick in range(ticks):
        total = 0.0
        for state in range(states):
            drawn = owners[voice[tick], state]
            before = chance[tick - 1, state] if tick else drawn
            chance[tick, state] = (before + switch[tick] * (drawn - before)) * odds[tick, state]
            total += chance[tick, state]
        likelihood += np.log(total)
        for state in range(states):
            chance[tick, state] /= total
    for tick in range(ticks - 1, 0, -1):
        drawn = total = 0.0
        for state in range(states):
            after[state] *= odds[tick, state]
            drawn += after[state] * owners[voice[tick], state]
        for state in range(states):
            after[state] += switch[tick] * (drawn - after[state])
            total += after[state] * chance[tick - 1, state]
        for state in range(states):
            after[state] /= total
            chance[tick - 1, state] *= after[state]
    return chance, likelihood
