"""Gaussian mixtures with diagonal covariances, fitted by expectation-maximisation (EM).

Values have shape (dimension, sample), so that the compiled loops take several samples at a time.
"""

from typing import NamedTuple

import numba
import numpy as np

from teamsignals.core.signal import FloatArray, IntArray

_SAMPLES_PER_DIMENSION = 10  # that each component needs
_MOST_ITERATED = 2000  # samples; EM settles on so many, and takes its last step on all
_TOLERANCE = 1e-3  # gain in mean log-likelihood under which EM has settled
_MOST_STEPS = 100
_NEGLIGIBLE = -50.0  # log of the least share; smaller ones turn denormal, which is slow
_EMPTY = 1e-6  # samples; a component left with fewer is dropped


class Mixture(NamedTuple):
    """`weights` of shape (component,), and `means` and `variances` (component, dimension)."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray


def evenly(count: int, most: int) -> IntArray:
    """The indices of at most `most` of `count` things, spread evenly."""
    taken = min(count, most)
    return np.arange(taken) * count // max(taken, 1)


def fit_mixture(values: FloatArray, *, components: int, floor: float, seed: int) -> Mixture:
    """A mixture of at most `components`, none with a variance under `floor`."""
    values = np.ascontiguousarray(values, float)
    dimensions, samples = values.shape
    count = min(components, max(1, samples // (_SAMPLES_PER_DIMENSION * dimensions)))
    some = values.take(evenly(samples, _MOST_ITERATED), 1) if samples > _MOST_ITERATED else values
    shares = _settled_shares(some, count, floor, seed).astype(float)
    return _maximise(values, _expect(values, _maximise(some, shares, floor))[1], floor)


def log_likelihood(values: FloatArray, mixture: Mixture) -> FloatArray:
    """Each sample's log-likelihood, in nats per dimension."""
    return _expect(np.ascontiguousarray(values, float), mixture)[0] / len(values)


def _settled_shares(values: FloatArray, count: int, floor: float, seed: int) -> FloatArray:
    """Each component's share of each sample, once EM gains no more."""
    # Single precision takes half the time, and is enough for values about their mean.
    centred = (values - values.mean(axis=1, keepdims=True)).astype(np.float32)
    shares = _first_guess(centred, count, seed)
    before = -np.inf
    for _ in range(_MOST_STEPS):
        likelihood, shares = _expect(centred, _maximise(centred, shares, floor))
        if (now := float(likelihood.sum()) / len(likelihood)) - before < _TOLERANCE:
            break
        before = now
    return shares


def _first_guess(values: FloatArray, count: int, seed: int) -> FloatArray:
    """Each sample wholly in the nearest of `count` centres, drawn far apart as in k-means++."""
    nearest, chosen = np.ones(values.shape[1], values.dtype), np.zeros(values.shape[1], int)
    for number, draw in enumerate(np.random.default_rng(seed).random(count)):
        odds = nearest.cumsum(dtype=float)
        centre = values[:, odds.searchsorted(draw * odds[-1])].copy()
        distances = np.zeros_like(nearest)
        _add_squares(values, centre, np.ones_like(centre), distances)
        chosen = np.where(distances < nearest, number, chosen)
        nearest = np.minimum(distances, nearest) if number else distances
    return np.asarray(chosen == np.arange(count)[:, None], values.dtype)


def _expect(values: FloatArray, mixture: Mixture) -> tuple[FloatArray, FloatArray]:
    """Each sample's log-likelihood, and each component's share of it: (component, sample)."""
    highest, total = np.empty((2, values.shape[1]), values.dtype)
    shares = np.empty((len(mixture.weights), values.shape[1]), values.dtype)
    _fill_shares(values, *mixture, shares, highest, total)
    return highest + np.log(total), shares


def _maximise(values: FloatArray, shares: FloatArray, floor: float) -> Mixture:
    weights = np.empty(len(shares), values.dtype)
    means, variances = np.empty((2, len(shares), len(values)), values.dtype)
    kept = _fill_mixture(values, shares, floor, weights, means, variances)
    return Mixture(weights[:kept], means[:kept], variances[:kept])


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
def _fill_shares(
    values: FloatArray,
    weights: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    shares: FloatArray,
    highest: FloatArray,
    total: FloatArray,
) -> None:
    """Also fill in the `highest` log-density, and the `total` density as a multiple of it."""
    real, samples = values.dtype.type, len(total)
    factors = np.empty(len(values), values.dtype)
    for k in range(len(weights)):
        own, constant = shares[k], np.log(weights[k])
        for j in range(len(values)):
            constant -= 0.5 * np.log(2 * np.pi * variances[k, j])
            factors[j] = -0.5 / variances[k, j]
        for i in range(samples):
            own[i] = constant
        _add_squares(values, means[k], factors, own)
        for i in range(samples):
            highest[i], total[i] = max(highest[i], own[i]) if k else own[i], 0
    for k in range(len(weights)):
        own = shares[k]
        for i in range(samples):
            # exp(64 x) to 1e-13, as a series and six squarings: the library's takes one at a time.
            x, power = max(own[i] - highest[i], real(_NEGLIGIBLE)) / real(64), real(1)
            for order in range(7, 0, -1):
                power = real(1) + power * x * real(1 / order)
            for _ in range(6):
                power *= power
            own[i] = power
            total[i] += power
    for k in range(len(weights)):
        own = shares[k]
        for i in range(samples):
            own[i] /= total[i]


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill_mixture(
    values: FloatArray,
    shares: FloatArray,
    floor: float,
    weights: FloatArray,
    means: FloatArray,
    variances: FloatArray,
) -> int:
    """Fill in the components that are not empty, and count them."""
    kept, zero = 0, values.dtype.type(0)
    for k in range(len(shares)):
        own, size = shares[k], zero
        for i in range(len(own)):
            size += own[i]
        if size > _EMPTY:
            weights[kept] = size / len(own)
            for j in range(len(values)):
                row, total, squares = values[j], zero, zero
                for i in range(len(own)):
                    total += own[i] * row[i]
                    squares += own[i] * row[i] * row[i]
                means[kept, j] = total / size
                variances[kept, j] = np.maximum(squares / size - (total / size) ** 2, floor)
            kept += 1
    return kept
