"""The stock way to the paper's features: a SciPy or scikit-learn call for each pair and segment.

Whatever belongs to one person is done once, on whole arrays: windows, spectra, bins and mixtures.
It takes whole segments with nothing missing, and gives no chance level.
"""

from itertools import combinations, permutations

import numpy as np
from scipy import signal, stats
from sklearn.metrics import normalized_mutual_info_score
from sklearn.mixture import GaussianMixture

SEGMENT, WINDOW, HOP = 120, 3.0, 1.5  # s
BANDS = ((1, 1), (2, 2), (3, 4), (5, 8), (9, 16), (17, 32))
STATISTICS = {"min": np.min, "max": np.max, "median": np.median, "sd": np.std}
LEAST_SECONDS, LEAST_WINDOWS = 5, 8


def motion_features(values, rate):
    """Of `values` of shape (person, time): by name, a value for each segment."""
    return _windowed("motion", _windows(values, rate).mean(-1))


def badge_features(axes, rate):
    """The same for shape (person, 3, time)."""
    x, y, z = stats.zscore(axes, axis=-1).swapaxes(0, 1)
    channels = {"abs_x": abs(x), "abs_y": abs(y), "abs_z": abs(z)}
    found = {}
    for name, values in (channels | {"magnitude": np.sqrt(x**2 + y**2 + z**2)}).items():
        windows = _windows(values, rate)
        _, power = signal.welch(windows, 64, "hann", windows.shape[-1], nfft=64)
        parts = {"mean": windows.mean(-1), "variance": windows.var(-1)}
        power[..., -1] *= 2
        for number, (low, high) in enumerate(BANDS, 1):
            parts[f"band{number}"] = np.log(power[..., low : high + 1].sum(-1))
        for part, own in parts.items():
            found |= _windowed(f"acceleration.{name}_{part}", own)
    return found


def mixture_features(name, series, rate, seconds):
    """The same for each person's times and samples."""
    segments = []
    for start in range(0, seconds, SEGMENT):
        own = [(t[kept] - start, v[kept]) for t, v in series for kept in [_within(t, start)]]
        own = [(t, v) for t, v in own if len(np.unique(t)) >= LEAST_SECONDS * rate]
        whole = [_mixture(t, v, rate) for t, v in own]
        early = [_mixture(t[t < 2 * SEGMENT / 3], v[t < 2 * SEGMENT / 3], rate) for t, v in own]
        directed = {
            (a, b): _under(whole[a], early[a], *own[b]) for a, b in permutations(range(len(own)), 2)
        }
        segments.append(
            [(directed[a, b] + directed[b, a]) / 2 for a, b in combinations(range(len(own)), 2)]
        )
    measures = "synchrony", "symmetric_convergence", "asymmetric_convergence"
    return _over_pairs(name, measures, segments)


def _within(time, start):
    return slice(*np.searchsorted(time, (start, start + SEGMENT)))


def _windows(values, rate):
    starts = np.ceil(np.arange(0, values.shape[-1] / rate - WINDOW + 1e-6, HOP) * rate).astype(int)
    return values[:, starts[:, None] + np.arange(round(WINDOW * rate))]


def _windowed(name, windows):
    scores, step, segments = stats.zscore(windows, axis=1), round(SEGMENT / HOP), []
    for first in range(0, scores.shape[1], step):
        cut = scores[:, first : first + step - 1]
        bins = (4 * (stats.rankdata(cut, axis=1) - 0.5) / cut.shape[1]).astype(int)
        pairs = combinations(zip(cut, bins, strict=True), 2)
        segments.append([_five(*a, *b) for a, b in pairs])
    measures = "correlation", "mutual_information", "mimicry"
    return _over_pairs(name, (*measures, "global_convergence", "symmetric_convergence"), segments)


def _five(a, a_bins, b, b_bins):
    apart, half = (a - b) ** 2, len(a) // 2
    return (
        stats.pearsonr(a, b).statistic,
        normalized_mutual_info_score(a_bins, b_bins, average_method="geometric"),
        (np.mean((a[:-1] - b[1:]) ** 2) + np.mean((b[:-1] - a[1:]) ** 2)) / 2,
        apart[:half].mean() - apart[half:].mean(),
        -stats.pearsonr(apart, np.arange(len(a))).statistic,
    )


def _mixture(time, values, rate):
    if len(np.unique(time)) < LEAST_SECONDS * rate:
        return None
    count = np.clip(len(values) // (10 * values.shape[1]), 1, 4)
    options = {"covariance_type": "diag", "reg_covar": 0.01, "init_params": "k-means++"}
    return GaussianMixture(count, random_state=0, **options).fit(values)


def _under(whole, early, time, values):
    scores, late = whole.score_samples(values) / values.shape[1], time >= 2 * SEGMENT / 3
    later = np.nan
    if early and late.any():
        later = _trend(time[late], early.score_samples(values[late]), first=54)
    return np.array([scores.mean(), _trend(time, scores), later])


def _trend(time, scores, first=0):
    starts = HOP * np.arange(first, SEGMENT / HOP - 1)
    low, high = np.searchsorted(time, [starts, starts + WINDOW])
    sums, filled = np.r_[0, scores.cumsum()], high > low
    if filled.sum() < LEAST_WINDOWS:
        return np.nan
    means = (sums[high] - sums[low])[filled] / (high - low)[filled]
    return stats.pearsonr(starts[filled], means).statistic


def _over_pairs(name, measures, segments):
    found = {}
    for column, measure in enumerate(measures):
        known = [[pair[column] for pair in own if np.isfinite(pair[column])] for own in segments]
        for statistic, of in STATISTICS.items():
            found[f"{name}.{measure}.{statistic}"] = [of(own or [np.nan]) for own in known]
    return found
