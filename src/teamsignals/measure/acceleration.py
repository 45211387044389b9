"""A badge's channels, and each one's mean, variance and spectral bands in every window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from teamsignals.core.signal import FloatArray, ticks
from teamsignals.measure.moments import mean, standardised
from teamsignals.measure.timeline import Timeline

SIGNED_AXES = ("x", "y", "z")

_POINTS = 64  # of a periodogram: 3.2 s at 20 Hz
_BAND_STARTS = (1, 2, 3, 5, 9, 17)  # bins; octaves from 0.31 Hz to 10 Hz
_LEAST_POWER = 1e-8  # of an axis's variance: under any sensor's noise, and its logarithm is finite


def badge_channels(axes: FloatArray) -> dict[str, FloatArray]:
    """Rectified axes, magnitude and signed axes of one person's x, y and z, shape (3, time)."""
    # An axis that never changes adds nothing to the magnitude, and does not make it unknown.
    scores = standardised(axes)
    scores[np.isnan(scores) & ~np.isnan(axes)] = 0
    signed = dict(zip(SIGNED_AXES, scores, strict=True))
    rectified = {f"abs_{name}": np.abs(values) for name, values in signed.items()}
    return {**rectified, "magnitude": np.sqrt((scores**2).sum(axis=0)), **signed}


def window_spectra(values: FloatArray, rate: float, timeline: Timeline) -> dict[str, FloatArray]:
    """`mean`, `variance` and `band1` to `band6`, of one person's channel, in each window.

    A band is the logarithm of its power. It needs an unbroken stretch of samples, since the edges
    of a gap would put power into every band.
    """
    means = timeline.window_means(values, rate)
    squares = timeline.window_means(values**2, rate)
    variance = squares - means**2
    variance[variance < 1e-12 * squares] = 0
    bands = np.full((*means.shape, len(_BAND_STARTS)), np.nan)
    edges = ticks(timeline.windows, rate)
    if len(edges):
        length = int(np.diff(edges).min())
        piece = min(length, _POINTS)
        count = int(np.ceil((length - piece) / (piece / 2))) + 1  # overlapping by half or more
        starts = edges[:, :1] + np.linspace(0, length - piece, count).round().astype(int)
        bands = mean(_band_powers(sliding_window_view(values, piece)[starts]), axis=1)
    bands = np.where(np.isnan(means[..., None]), np.nan, np.log(np.maximum(bands, _LEAST_POWER)))
    numbered = {f"band{i + 1}": bands[..., i] for i in range(len(_BAND_STARTS))}
    return {"mean": means, "variance": variance, **numbered}


def _band_powers(pieces: FloatArray) -> FloatArray:
    taper = np.hanning(pieces.shape[-1] + 1)[:-1]
    spectrum = np.fft.rfft((pieces - pieces.mean(-1, keepdims=True)) * taper, _POINTS)
    power = (spectrum.real**2 + spectrum.imag**2) * (2 / _POINTS / np.sum(taper**2))
    return np.asarray(np.add.reduceat(power, _BAND_STARTS, axis=-1))
