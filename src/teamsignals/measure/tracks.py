"""A track, which is one channel of everyone's signal, and all the figures that it gives."""

from dataclasses import dataclass

import numpy as np

from teamsignals.core.settings import Settings
from teamsignals.core.signal import BoolArray, FloatArray, ticks
from teamsignals.measure.figures import Figure, Figures, over_team, untested
from teamsignals.measure.moments import mean_and_sd, standardised
from teamsignals.measure.selected import add_selected
from teamsignals.measure.synchrony import lagged_figures, windowed_figures
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.windowed import mimicry_details

_LEEWAY = 1.05  # for a device's clock, in comparing its period with a setting


@dataclass(frozen=True)
class Track:
    """`values` of shape (person, time) that `Timeline.fit` has cut to the meeting."""

    signal: str
    modality: str
    people: list[str]
    values: FloatArray
    rate: float
    channel: str = ""
    unit: str = ""
    paired: bool = True
    periods: tuple[float, ...] = (0.0,)  # s between each person's samples, where ticks repeat them

    def slower_than(self, seconds: float) -> BoolArray:
        return np.array(self.periods) > _LEEWAY * seconds

    def sampled_every(self, seconds: float) -> FloatArray:
        """`values`, unknown for people whose samples are further apart.

        Everyone's repeats change at the same ticks and their surrogates' do not, which would pass
        for synchrony.
        """
        slow = self.slower_than(seconds)
        return np.where(slow[:, None], np.nan, self.values) if slow.any() else self.values

    def figures(self, *, written: bool = True) -> Figures:
        """Figures of this track, with none in them yet."""
        return Figures(self.signal, self.modality, self.people, self.channel, written)


def levels(track: Track, timeline: Timeline) -> dict[str, Figure]:
    """Each person's `mean` and `sd`."""
    found = [mean_and_sd(track.values[:, a:b]) for a, b in ticks(timeline.scopes, track.rate)]
    coverage = timeline.coverage(~np.isnan(track.values), track.rate)
    return {
        name: untested(value, coverage, timeline.time.min_coverage)
        for name, value in zip(("mean", "sd"), np.swapaxes(found, 0, 1), strict=True)
    }


def synchrony(track: Track, timeline: Timeline, settings: Settings) -> Figures:
    """The seven pair measures, those selected and the team's figures, each beside chance."""
    coverage = timeline.pair_coverage(~np.isnan(track.values), track.rate)
    windows = timeline.window_means(track.sampled_every(timeline.time.window), track.rate)
    lagging = track.sampled_every(settings.synchrony.longest_period)
    figures = track.figures()
    for pair, team in (
        lagged_figures(lagging, track.rate, coverage, timeline, settings),
        windowed_figures(windows, coverage, timeline, settings),
    ):
        figures.pair |= pair
        figures.team |= team
    add_selected(figures, lagging, track.rate, timeline, settings)
    return figures


def directed_mimicry(track: Track, timeline: Timeline) -> Figures:
    """The team's statistics of the eight mimicry values."""
    coverage = timeline.pair_coverage(~np.isnan(track.values), track.rate)
    values = track.sampled_every(timeline.time.window)
    windows = standardised(timeline.window_means(values, track.rate))
    found = [mimicry_details(windows[:, a:b]) for a, b in timeline.scope_windows]
    figures = track.figures(written=False)
    for name in found[0]:
        value = np.array([scope[name] for scope in found])
        figures.team |= over_team(name, untested(value, coverage, timeline.time.min_coverage))
    return figures
