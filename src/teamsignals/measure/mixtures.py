"""Pair measures on distributions: how well a model of one person's samples fits another's.

They serve prosody and trajectories, after Lehmann-Willenbrock and Hung (2024). A model is a
Gaussian mixture with diagonal covariances, fitted by expectation-maximisation (EM). Values have
shape (dimension, sample), so that the compiled loops take several samples at a time.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from teamsignals.core.samples import Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.terms import MIXTURE_MEASURES
from teamsignals.measure.timeline import Timeline

_SAMPLES_PER_DIMENSION = 10  # that each component needs, by convention
_MAX_ITERATED = 2000  # samples; EM converges on so many, and takes its last step on all
_MAX_BASELINE_SAMPLES = 6000  # with all, time would grow with the meeting's length squared
_TOLERANCE = 1e-3  # nats a sample; a smaller gain ends EM, as by default in scikit-learn
_MAX_EM_STEPS = 100  # as by default in scikit-learn
_NEGLIGIBLE = -50.0  # log of the least posterior; smaller ones turn denormal, which is slow
_LOG_BLOCK = 64  # samples whose densities are multiplied, to take one logarithm of them all
_EMPTY = 1e-6  # samples; a component left with fewer is dropped
_FLAT = 1e-9  # an SD under this is rounding error


class Mixture(NamedTuple):
    """`weights` of shape (component,), and `means` and `variances` (component, dimension)."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray


class _Person:
    """One person's complete samples, of shape (dimension, sample), and models of parts of them."""

    def __init__(self, series: Series, rate: float, settings: Settings) -> None:
        self.time = series.time
        self.values = np.ascontiguousarray(series.values.T, np.result_type(series.values, "f4"))
        if not (complete := np.isfinite(self.values).all(axis=0)).all():
            self.time, self.values = self.time[complete], self.values.compress(complete, axis=1)
        self._instants = self.time[np.diff(self.time, prepend=-np.inf) > 0]
        self._needed = settings.mixtures.min_seconds * rate
        self._settings = settings

    def has_enough(self, start: float, end: float) -> bool:
        return self._instants_in(start, end) >= self._needed

    def between(self, start: float, end: float) -> tuple[FloatArray, FloatArray]:
        inside = slice(*self.time.searchsorted((start, end)))
        return self.time[inside], self.values[:, inside].astype(float)

    def model(self, start: float, end: float) -> Mixture | None:
        return self._fit(self.between(start, end)[1]) if self.has_enough(start, end) else None

    def model_outside(self, start: float, end: float) -> Mixture | None:
        """Fit the person's baseline: a model of the rest of the meeting."""
        if len(self._instants) - self._instants_in(start, end) < self._needed:
            return None
        first, last = np.searchsorted(self.time, (start, end))
        rest = _evenly_spaced(len(self.time) - (last - first), _MAX_BASELINE_SAMPLES)
        rest[rest.searchsorted(first) :] += last - first
        return self._fit(self.values.take(rest, axis=1, mode="clip"))  # which checks no bounds

    def _instants_in(self, start: float, end: float) -> int:
        return int(self._instants.searchsorted(end) - self._instants.searchsorted(start))

    def _fit(self, values: FloatArray) -> Mixture:
        # Every fit has the same seed, so that no one's model depends on their place in a list.
        return fit_mixture(
            values,
            components=self._settings.mixtures.components,
            floor=self._settings.mixtures.variance_floor,
            seed=self._settings.chance.seed,
        )


def mixture_measures(
    series: Sequence[Series], rate: float, segments: FloatArray, settings: Settings
) -> dict[str, FloatArray]:
    """Measure how well each person's model fits each other's samples, in every segment.

    Parameters
    ----------
    series
        Each person's timed samples.
    rate
        Instants a second at which there can be samples.
    segments : array of shape (segment, 2)
        Start and end, in seconds.

    Returns
    -------
    dict of arrays of shape (segment, person, person)
        Each of `MIXTURE_MEASURES`, as the mean of both directions. It is NaN if either person lacks
        samples, and on the diagonal.
    """
    people = [_Person(samples, rate, settings) for samples in series]
    directed = np.full((len(MIXTURE_MEASURES), len(segments), len(people), len(people)), np.nan)
    for index, (start, end) in enumerate(segments):
        present = [i for i, person in enumerate(people) if person.has_enough(start, end)]
        if len(present) > 1:
            measures = _directed_measures([people[i] for i in present], start, end, settings)
            for row, name in zip(directed, MIXTURE_MEASURES, strict=True):
                row[index][np.ix_(present, present)] = measures[name]
    directed[..., np.eye(len(people), dtype=bool)] = np.nan
    return dict(zip(MIXTURE_MEASURES, (directed + directed.swapaxes(-1, -2)) / 2, strict=True))


def fit_mixture(values: FloatArray, *, components: int, floor: float, seed: int) -> Mixture:
    """Fit at most `components` to `values`, with no variance under `floor`."""
    values = np.ascontiguousarray(values, float)
    dimensions, samples = values.shape
    count = min(components, max(1, samples // (_SAMPLES_PER_DIMENSION * dimensions)))
    subset = (
        values.take(_evenly_spaced(samples, _MAX_ITERATED), 1)
        if samples > _MAX_ITERATED
        else values
    )
    posteriors = _converge(subset, count, floor, seed).astype(float)
    return _maximise(values, _expect(values, _maximise(subset, posteriors, floor))[1], floor)


def log_likelihood(values: FloatArray, mixture: Mixture) -> FloatArray:
    """Score each sample under a mixture, in nats per dimension."""
    return _expect(np.ascontiguousarray(values, float), mixture)[0] / len(values)


def _directed_measures(
    people: Sequence[_Person], start: float, end: float, settings: Settings
) -> dict[str, FloatArray]:
    """Compute one segment's measures, of shape (whose model, whose samples)."""
    windows = Timeline(start, end, settings.time).windows
    split = start + 2 * (end - start) / 3
    late = windows[:, 0] >= split
    whole = [person.model(start, end) for person in people]
    early = [person.model(start, split) for person in people]
    min_windows = settings.mixtures.min_windows
    columns = []
    for person in people:
        time, values = person.between(start, end)
        edges, last_third = np.searchsorted(time, windows), np.searchsorted(time, split)
        scores = _scores(values, whole)
        later = _scores(values[:, last_third:].copy(), early)
        baseline = _scores(values, [person.model_outside(start, end)]).mean()
        columns.append(
            {
                "synchrony": scores.mean(axis=1),
                "symmetric_convergence": _trend(scores, edges, min_windows),
                "asymmetric_convergence": _trend(later, edges[late] - last_third, min_windows),
                "relative_synchrony": scores.mean(axis=1) - baseline,
            }
        )
    return {name: np.column_stack([column[name] for column in columns]) for name in columns[0]}


def _scores(values: FloatArray, models: Sequence[Mixture | None]) -> FloatArray:
    """Compute log-likelihoods of shape (model, sample), NaN where there is no model."""
    unknown = np.full(values.shape[1], np.nan)
    return np.array([log_likelihood(values, model) if model else unknown for model in models])


def _trend(scores: FloatArray, edges: IntArray, min_windows: int) -> FloatArray:
    """Correlate with time each row's mean score in consecutive windows.

    `edges` has each window's first sample and one past its last. An empty window is left out.
    """
    filled = np.flatnonzero(edges[:, 1] > edges[:, 0])
    if len(filled) < min_windows:
        return np.full(len(scores), np.nan)
    first, last = edges[filled].T
    sums = np.hstack([np.zeros((len(scores), 1)), scores.cumsum(axis=1)])
    means = (sums[:, last] - sums[:, first]) / (last - first)
    time, spread = (filled - filled.mean()) / filled.std(), means.std(axis=1)
    covariance = (means - means.mean(axis=1, keepdims=True)) @ time / len(time)
    return np.asarray(covariance / np.where(spread > _FLAT, spread, np.nan))


def _evenly_spaced(count: int, limit: int) -> IntArray:
    """Choose the indices of at most `limit` of `count` things, spread evenly."""
    taken = min(count, limit)
    return np.arange(taken) * count // max(taken, 1)


def _converge(values: FloatArray, count: int, floor: float, seed: int) -> FloatArray:
    """Run EM until it gains no more, and give the posteriors, shape (component, sample)."""
    # Single precision takes half the time, and is enough for values about their mean.
    centred = np.empty(values.shape, np.float32)
    _centre(values, centred)
    posteriors = np.zeros((count, values.shape[1]), np.float32)
    _kmeans_plus_plus(centred, _draws(seed, count), posteriors)
    return posteriors[: _iterate(centred, posteriors, floor)]


@cache
def _draws(seed: int, count: int) -> FloatArray:
    return np.random.default_rng(seed).random(count)


def _expect(values: FloatArray, mixture: Mixture) -> tuple[FloatArray, FloatArray]:
    """Take the E step: each sample's log-likelihood, and posteriors (component, sample)."""
    highest, total = np.empty((2, values.shape[1]), values.dtype)
    posteriors = np.empty((len(mixture.weights), values.shape[1]), values.dtype)
    _fill_posteriors(values, *mixture, posteriors, highest, total)
    return highest + np.log(total), posteriors


def _maximise(values: FloatArray, posteriors: FloatArray, floor: float) -> Mixture:
    """Take the M step."""
    weights = np.empty(len(posteriors), values.dtype)
    means, variances = np.empty((2, len(posteriors), len(values)), values.dtype)
    kept = _fill_mixture(values, posteriors, floor, weights, means, variances)
    return Mixture(weights[:kept], means[:kept], variances[:kept])


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _centre(values: FloatArray, centred: FloatArray) -> None:
    for j in range(len(values)):
        row, total = values[j], 0.0
        for i in range(len(row)):
            total += row[i]
        for i in range(len(row)):
            centred[j, i] = row[i] - total / len(row)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _kmeans_plus_plus(values: FloatArray, draws: FloatArray, posteriors: FloatArray) -> None:
    """Draw centres far apart, and give each sample wholly to the nearest in `posteriors`."""
    samples = values.shape[1]
    nearest, chosen = np.ones(samples, values.dtype), np.zeros(samples, np.int32)
    centre, ones = np.empty(len(values), values.dtype), np.ones(len(values), values.dtype)
    for number in range(len(draws)):
        left, drawn = 0.0, 0
        for i in range(samples):
            left += draws[number] * nearest[i]
        while drawn < samples - 1 and (left := left - nearest[drawn]) > 0:
            drawn += 1
        for j in range(len(values)):
            centre[j] = values[j, drawn]
        distances = np.zeros(samples, values.dtype)
        _add_squares(values, centre, ones, distances)
        for i in range(samples):
            if not number or distances[i] < nearest[i]:
                nearest[i], chosen[i] = distances[i], number
    for i in range(samples):
        posteriors[chosen[i], i] = 1


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _iterate(values: FloatArray, posteriors: FloatArray, floor: float) -> int:
    """Improve `posteriors` by EM steps, and count their first rows, which are the components'."""
    (count, samples), real = posteriors.shape, values.dtype
    weights, highest, total = (
        np.empty(count, real),
        np.empty(samples, real),
        np.empty(samples, real),
    )
    means, variances = np.empty((count, len(values)), real), np.empty((count, len(values)), real)
    before = -1e300
    for _ in range(_MAX_EM_STEPS):
        count = _fill_mixture(values, posteriors[:count], floor, weights, means, variances)
        _fill_posteriors(values, weights[:count], means, variances, posteriors, highest, total)
        now = 0.0
        for first in range(0, samples, _LOG_BLOCK):
            part, product = 0.0, 1.0
            for i in range(first, min(first + _LOG_BLOCK, samples)):
                part += highest[i]
                product *= total[i]
            now += (part + np.log(product)) / samples
        if now - before < _TOLERANCE:
            break
        before = now
    return int(count)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _add_squares(
    values: FloatArray, centre: FloatArray, factors: FloatArray, sums: FloatArray
) -> None:
    """Add each sample's squared distances from `centre`, times `factors`, to `sums`."""
    last = len(values) - len(values) % 4
    for j in range(0, last, 4):  # four at a time, or storing the sums would take longest
        a, b, c, d = values[j], values[j + 1], values[j + 2], values[j + 3]
        ca, cb, cc, cd = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        fa, fb, fc, fd = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for i in range(len(sums)):
            p, q, r, s = a[i] - ca, b[i] - cb, c[i] - cc, d[i] - cd
            sums[i] += fa * p * p + fb * q * q + fc * r * r + fd * s * s
    for j in range(last, len(values)):
        a, ca, fa = values[j], centre[j], factors[j]
        for i in range(len(sums)):
            sums[i] += fa * (a[i] - ca) * (a[i] - ca)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill_posteriors(
    values: FloatArray,
    weights: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    posteriors: FloatArray,
    highest: FloatArray,
    total: FloatArray,
) -> None:
    """Fill in `posteriors`, the `highest` log-density, and the `total` as a multiple of it."""
    real, samples = values.dtype.type, len(total)
    factors = np.empty(len(values), values.dtype)
    for k in range(len(weights)):
        row, constant = posteriors[k], np.log(weights[k])
        for j in range(len(values)):
            constant -= 0.5 * np.log(2 * np.pi * variances[k, j])
            factors[j] = -0.5 / variances[k, j]
        for i in range(samples):
            row[i] = constant
        _add_squares(values, means[k], factors, row)
        for i in range(samples):
            highest[i], total[i] = max(highest[i], row[i]) if k else row[i], 0
    for k in range(len(weights)):
        row = posteriors[k]
        for i in range(samples):
            # exp(64 x) to 1e-13, as a series and six squarings: the library's takes one at a time.
            x, power = max(row[i] - highest[i], real(_NEGLIGIBLE)) / real(64), real(1)
            for order in range(7, 0, -1):
                power = real(1) + power * x * real(1 / order)
            for _ in range(6):
                power *= power
            row[i] = power
            total[i] += power
    for k in range(len(weights)):
        row = posteriors[k]
        for i in range(samples):
            row[i] /= total[i]


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill_mixture(
    values: FloatArray,
    posteriors: FloatArray,
    floor: float,
    weights: FloatArray,
    means: FloatArray,
    variances: FloatArray,
) -> int:
    """Fill in the components that are not empty, and count them."""
    kept, zero = 0, values.dtype.type(0)
    for k in range(len(posteriors)):
        posterior, size = posteriors[k], zero
        for i in range(len(posterior)):
            size += posterior[i]
        if size > _EMPTY:
            weights[kept] = size / len(posterior)
            for j in range(len(values)):
                row, total, squares = values[j], zero, zero
                for i in range(len(posterior)):
                    total += posterior[i] * row[i]
                    squares += posterior[i] * row[i] * row[i]
                means[kept, j] = total / size
                variances[kept, j] = np.maximum(squares / size - (total / size) ** 2, floor)
            kept += 1
    return kept
