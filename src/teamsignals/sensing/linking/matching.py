"""The evidence that a face says some speech, as log Bayes factors against mismatched sound.

There are two kinds. *Synchrony*: the lips part as the sound swells. *Timing*: the face looks to be
speaking during this speech more than at other times. Each is a correlation. Its null is the same
correlation with the sample's sound moved round to every other position, so a recording with noisy
faces or restless mouths needs more to link anyone.
"""

from collections.abc import Iterable

import numpy as np
from scipy import fft
from scipy.special import log_ndtr, log_softmax, logsumexp, softmax

from teamsignals.core.signal import BoolArray, FloatArray, runs
from teamsignals.sensing.linking.sample import Sample
from teamsignals.sensing.linking.scorers import local_mean, syllabic
from teamsignals.sensing.video.faces import FACE_RATE

_LAGS = np.arange(-10, 11)  # frames by which the sound may be later than the picture: ±0.4 s
_SEPARATE_LAG = 0.1  # prior probability that a face has another lag than the rest, as in a call
# Of each lag of a face (columns), given the recording's: otherwise within about a frame of it.
_LOG_FACE_LAGS = np.log(
    (1 - _SEPARATE_LAG) * softmax(-0.5 * (_LAGS[:, None] - _LAGS) ** 2, axis=1)
    + _SEPARATE_LAG / len(_LAGS)
)
# The largest z that a second of a speaker's speech is expected to add. Real clips gave 1 to 3.
_MAX_EFFECT = 3.0
MIN_FRAMES = FACE_RATE // 2  # that show anything of a face's speech; by convention
MIN_SAMPLE = 2 * len(_LAGS)  # frames, so that as many shifts are left for the null as are lags


class Matcher:
    """Weighs a sample's faces, numbered as its seats, against frames of its speech.

    Parameters
    ----------
    voices : array of shape (voices, frames)
        When each voice speaks.

    Attributes
    ----------
    related
        The evidence that the sound is of these faces at all.
    speaking
        The sample's, moved onto the sound's clock by each face's likeliest lag.
    """

    def __init__(self, sample: Sample, voices: BoolArray) -> None:
        self._trust = sample.trust
        self._count = voices.sum(axis=0)
        self._sound = _normalised(syllabic(sample.loudness))
        self._mouths = _mouths(sample.lips)
        self.speaking = sample.speaking
        speech, index = self._count > 0, np.arange(voices.shape[1])
        utterances = [(index >= first) & (index < last) for first, last in runs(speech)]
        shares = softmax(np.nan_to_num(sample.speaking, nan=-1e3), axis=0) * (sample.speaking > 0)
        # The speaker may stay the same through a voice, through an utterance, or for a moment only.
        by_voice, by_face = self._one_face_each(voices, timed=True)
        by_utterance, _ = self._one_face_each(utterances, timed=False)
        by_frame = _synchrony(np.sum(shares * self._mouths, axis=0), self._sound, speech)
        by_recording = _log_mean_exp(np.array([by_voice, by_utterance, by_frame]))

        self.related = float(_log_mean_exp(by_recording))
        self._lag_prior = logsumexp(log_softmax(by_recording)[:, None] + _LOG_FACE_LAGS, axis=0)
        lags = _LAGS[np.argmax(self._lag_prior + by_face, axis=1)]
        self.speaking = np.array(list(map(np.roll, sample.speaking, lags)))

    def says(self, face: int, frames: BoolArray, unexplained: BoolArray | None = None) -> float:
        """Weigh that a face says the speech in `frames`. One that is unseen then has 0.

        The more voices are heard at once, the less synchrony can show, and the more looks count.

        Parameters
        ----------
        unexplained
            For `frames` that were chosen by the face's looks: the speech that no other face is seen
            to say. That choice flatters timing, so it counts only there, and no more than looks.
        """
        if not frames.any():
            return 0.0
        voices = self._count[frames].mean()
        by_lag = _synchrony(self._mouths[face], self._sound, frames, voices)
        trust, timing = self._trust * voices, self._timing(face, frames)
        looks = min(self._looks(face, frames), trust)
        # A mouth that never rests is no evidence against a voice, and none for a phrase.
        if unexplained is None:
            timing = max(timing, 0)
        else:
            timing = np.clip(timing, -max(looks, 0), trust * unexplained[frames].mean())
        return round(float(looks + timing + logsumexp(self._lag_prior + by_lag)), 6)

    def _one_face_each(
        self, parts: Iterable[BoolArray], *, timed: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Weigh that each part of the speech is said by one face, or else off camera.

        Timing counts only if `timed`: that of many short parts is too much alike to be added up.
        Returns the evidence for each lag of the recording, and for each lag of each face.
        """
        faces = range(len(self._mouths))
        total, by_face = np.zeros(len(_LAGS)), np.zeros((len(faces), len(_LAGS)))
        for frames in parts:
            off_camera, *priors = log_softmax([0, *(self._looks(face, frames) for face in faces)])
            pairs = np.array(
                [
                    _synchrony(mouth, self._sound, frames)
                    + prior
                    + (self._timing(face, frames) if timed else 0)
                    for face, mouth, prior in zip(faces, self._mouths, priors, strict=True)
                ]
            )
            total += np.logaddexp(logsumexp(pairs[:, None] + _LOG_FACE_LAGS, (0, 2)), off_camera)
            by_face += np.logaddexp(pairs, 0)
        return total, by_face

    def _timing(self, face: int, frames: BoolArray) -> float:
        """Weigh that a face looks to be speaking in `frames` more than in the sample's others."""
        seen = np.isfinite(self.speaking[face])
        if not (seconds := min(np.sum(seen & frames), np.sum(seen & ~frames)) / FACE_RATE):
            return 0.0
        active = np.tanh(self.speaking[face] / 2)
        contrasts = _at_every_shift(np.nan_to_num(active - np.nanmean(active)), frames * 1.0)
        return float(_log_bayes_factor(contrasts[0] / _null_sd(contrasts), seconds))

    def _looks(self, face: int, frames: BoolArray) -> float:
        scores = self.speaking[face, frames]
        return float(np.nanmean(scores)) if np.isfinite(scores).any() else 0.0


def same_mouth(first: FloatArray, second: FloatArray) -> float:
    """Weigh that two cameras' `lips` are one person's."""
    if len(first) < MIN_SAMPLE:
        return 0.0
    a, b = _mouths(np.array([first, second]))
    return float(_log_mean_exp(_synchrony(a, b, b != 0)))


def _mouths(lips: FloatArray) -> FloatArray:
    """Turn the steps of lips into their normalised syllabic opening, which is 0 where unknown."""
    return _normalised(syllabic(np.nancumsum(lips, axis=-1))) * np.isfinite(lips)


def _normalised(values: FloatArray) -> FloatArray:
    """Even out a series' size from second to second, so that no shout or yawn decides."""
    power = local_mean(values**2, FACE_RATE)
    return np.asarray(values / np.sqrt(power + 0.1 * power.mean(axis=-1, keepdims=True) + 1e-20))


def _synchrony(
    mouth: FloatArray, sound: FloatArray, frames: BoolArray, voices: float = 1
) -> FloatArray:
    """Weigh, at each of `_LAGS`, that a mouth is one of so many `voices` in some `frames`."""
    lagged = mouth[(np.flatnonzero(frames) - _LAGS[:, None]) % len(mouth)]
    used = (mouth != 0) & frames
    if used.sum() < MIN_FRAMES:
        return np.zeros(len(_LAGS))
    part = sound[frames]
    matched = _fisher_z(lagged @ part, np.sum(lagged**2, axis=1) * ((lagged != 0) @ part**2))
    fixed = mouth * used
    powers = np.sum(fixed**2) * _at_every_shift(used * 1.0, sound**2)
    null = _fisher_z(_at_every_shift(fixed, sound), powers)
    # A lag that brings fewer frames of the face into view is less certain than the null.
    certainty = np.sqrt(np.minimum(np.count_nonzero(lagged, axis=1) / used.sum(), 1))
    return _log_bayes_factor(
        certainty * matched / _null_sd(null), used.sum() / FACE_RATE / voices**2
    )


def _fisher_z(products: FloatArray, powers: FloatArray) -> FloatArray:
    return np.asarray(np.arctanh((products / np.sqrt(powers.clip(1e-6))).clip(-0.999, 0.999)))


def _at_every_shift(a: FloatArray, b: FloatArray) -> FloatArray:
    """Sum a[t] × b[t + shift] over t, for every circular shift."""
    return np.asarray(fft.irfft(np.conj(fft.rfft(a)) * fft.rfft(b), len(a)))


def _null_sd(by_shift: FloatArray) -> float:
    """Measure the spread about 0 of the shifts that are no possible lag."""
    return float(np.sqrt(np.mean(np.delete(by_shift, _LAGS) ** 2)) + 1e-9)


def _log_bayes_factor(z: FloatArray, seconds: float) -> FloatArray:
    """Weigh z-scores from so many `seconds`, for a mean that is uniform from 0 to its largest.

    So lips that follow the sound only loosely, as in profile, are little evidence against.
    """
    largest = _MAX_EFFECT * np.sqrt(seconds)
    upper, lower = log_ndtr(z), log_ndtr(z - largest)
    inside = upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-300)))
    return np.asarray(z**2 / 2 + inside + np.log(np.sqrt(2 * np.pi) / largest))


def _log_mean_exp(values: FloatArray) -> FloatArray:
    return np.asarray(logsumexp(values, axis=0) - np.log(len(values)))
