"""Finding the brief jolts that everyone shows at once: a cut, a flash, a knocked table."""

import numpy as np
import pandas as pd

from teamsignals.core.settings import Cleaning
from teamsignals.core.signal import FloatArray, IntArray, runs
from teamsignals.measure.moments import mean_and_sd

# A burst lasts for as long as everyone is over this share of the limit. Measured at the limit
# itself, the tip of any real burst would be brief.
_FOOT = 0.3

# Ticks in this top share of everyone's are left out of the SDs, or in a short recording two cuts
# would raise them enough to hide each other.
_SUSPECT = 0.02


def without_bursts(
    values: FloatArray, rate: float, cleaning: Cleaning
) -> tuple[FloatArray, FloatArray]:
    """`values` without bursts that are brief and extreme in everyone observed, and their times.

    `values` has shape (person, channel, time). A person is as extreme as their furthest channel.
    """
    bursts = _shared_bursts(values, rate, cleaning)
    cleaned = values.copy() if len(bursts) else values
    for first, last in bursts:
        cleaned[..., first:last] = np.nan
    return cleaned, bursts[:, 0] / rate


def smoothed(values: FloatArray, rate: float, seconds: float) -> FloatArray:
    """A centred moving average of what was observed, shape (person, time). Gaps stay gaps."""
    if not (half := round(seconds * rate / 2)):
        return values
    means = pd.DataFrame(values.T).rolling(2 * half + 1, min_periods=1, center=True).mean()
    return np.where(np.isnan(values), np.nan, means.to_numpy().T)


def _shared_bursts(values: FloatArray, rate: float, cleaning: Cleaning) -> IntArray:
    if not cleaning.remove_bursts or len(values) < 2 or not values.size:
        return np.empty((0, 2), int)
    height = np.array([_heights(own, own) for own in values])
    place = int((1 - _SUSPECT) * values.shape[-1])
    top = np.partition(np.nan_to_num(height), place, axis=1)[:, place, None]
    suspect = _in_everyone(height - top) >= 0
    height = np.array([_heights(own, np.where(suspect, np.nan, own)) for own in values])
    shared = _in_everyone(height)
    raised = runs(shared > _FOOT * cleaning.burst_sd)
    brief = raised[np.diff(raised)[:, 0] < cleaning.burst_seconds * rate - 1e-6]
    return brief[[shared[a:b].max() > cleaning.burst_sd for a, b in brief]]


def _heights(values: FloatArray, usual: FloatArray) -> FloatArray:
    """One person's distance at each tick from the mean of `usual`, in its SDs."""
    centre, sd = mean_and_sd(usual)
    with np.errstate(divide="ignore", invalid="ignore"):  # any change from stillness is extreme
        heights = np.abs(values - centre[..., None]) / sd[..., None]
    seen = ~np.isnan(values).all(axis=0)
    return np.where(seen, np.fmax.reduce(heights, initial=0.0), np.nan)


def _in_everyone(heights: FloatArray) -> FloatArray:
    """The least of the people's heights, where at least two are observed."""
    return np.where((~np.isnan(heights)).sum(0) >= 2, np.fmin.reduce(heights), np.nan)
