"""Correlation at every lag within segments, and SUSY's effect sizes.

Values, pairs and lags are as in `cross_correlation`.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.measure.cross_correlation import fisher
from teamsignals.measure.moments import mean, ratio, standardised
from teamsignals.measure.orders import Found, Steps, tick_steps
from teamsignals.measure.timeline import window_starts

_MOST_PAIRINGS = 20_000  # of different segments: all that an hour has, and no more for a day
_PAIRINGS_AT_ONCE = 500  # which bounds the memory


@dataclass(frozen=True)
class Segments:
    """Segments of `width` ticks that do not overlap, as in Tschacher and Meier (2020)."""

    values: FloatArray
    rate: float
    width: int
    reach: int
    least: float

    def fisher_z(self, order: IntArray) -> FloatArray:
        """Fisher's z of the sample cross-correlation, shape (copy, pair, segment, lag)."""
        a, b = np.triu_indices(len(self.values), 1)
        if not order.size:
            return np.empty((len(order), len(a), 0, 2 * self.reach + 1))
        cuts = sliding_window_view(self.values, self.width, axis=1)
        cuts = standardised(cuts[np.arange(len(cuts))[:, None], order])
        cuts[order < 0] = np.nan
        seen = ~np.isnan(cuts)
        size = fft.next_fast_len(self.width + self.reach, real=True)
        spectra = fft.rfft(np.nan_to_num(cuts), size)
        products = fft.irfft(spectra[:, a].conj() * spectra[:, b], size)
        common = (seen[:, a] & seen[:, b]).sum(-1, keepdims=True)
        common = np.where(common >= self.least**2 * self.width, common, 0)
        return fisher(ratio(products[..., np.arange(-self.reach, self.reach + 1)], common))

    def effect_sizes(self, order: IntArray) -> Found:
        """The real mean z less that of segments from different times, in SDs over the lags."""
        people, count = order.shape[1:]
        a, b = np.triu_indices(people, 1)
        turns = np.arange(1, count)[:: -(-(count**2) // _MOST_PAIRINGS) or 1]
        found = np.full((4, 1, len(a)), np.nan)
        for pair, both in enumerate(zip(a, b, strict=True) if len(turns) else ()):
            two = replace(self, values=self.values[[*both]])
            own = order[0, [*both]]
            moved = np.array([[own[0], np.roll(own[1], turn)] for turn in turns])
            pieces = np.array_split(moved, min(-(-moved.size // _PAIRINGS_AT_ONCE), len(moved)))
            pseudo = np.vstack([z for piece in pieces for z in two.fisher_z(piece)[:, 0]])
            real = two.fisher_z(own[None])[0, 0]
            for row, form in enumerate((np.abs, np.positive)):
                by_lag = mean(form(pseudo), axis=0)
                excess = mean(mean(form(real), axis=0)) - mean(by_lag)
                spread = np.std(by_lag, ddof=1) if self.reach else np.nan
                found[[row, row + 2], 0, pair] = ratio(excess, spread), mean(by_lag)
        names = ("susy_effect_absolute", "susy_effect_signed", "pseudo_absolute", "pseudo_signed")
        return dict(zip(names, found, strict=True))

    def steps(self) -> Steps:
        def measure(values: FloatArray, starts: IntArray) -> Found:
            z = replace(self, values=values).fisher_z(starts)
            return {"susy_absolute": mean(mean(np.abs(z))), "susy_signed": mean(mean(z))}

        starts = window_starts(self.values, self.width, self.width, least=self.least)
        steps = tick_steps(self.values, 1 / self.rate, starts, measure, len(self.values) ** 2)
        return replace(
            steps, span=self.width / self.rate, described=lambda: self.effect_sizes(starts)
        )


def segments(
    values: FloatArray, rate: float, *, segment: float, max_lag: float, least: float
) -> Segments:
    return Segments(values, rate, max(round(segment * rate), 1), int(max_lag * rate + 1e-6), least)
