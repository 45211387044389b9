"""Pair measures on distributions: how well a model of one person's samples fits another's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from teamsignals.core.samples import Samples, Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.terms import MIXTURE_MEASURES
from teamsignals.measure.gaussians import Mixture, evenly, fit_mixture, log_likelihood
from teamsignals.measure.timeline import Timeline

# Samples from the rest of the meeting. All of them would make time grow with its length squared.
_MOST_HABIT_SAMPLES = 6000
_FLAT = 1e-9  # an SD under this is rounding error


def standardised_prosody(samples: Samples) -> Samples:
    """Each person's values in SDs from their own mean over the meeting, with F0 in semitones."""
    pitch = samples.channels.index("f0")

    def standardised(series: Series) -> Series:
        time, values = _complete(series)
        values = values.astype(float)
        if len(time):
            values[:, pitch] = 12 * np.log2(values[:, pitch])
            spread = values.std(axis=0)
            values = (values - values.mean(axis=0)) / np.where(spread > _FLAT, spread, np.inf)
        return Series(time, values)

    people = {person: standardised(series) for person, series in samples.people.items()}
    return replace(samples, people=people, unit="SDs")


def mixture_measures(
    series: Sequence[Series], rate: float, segments: FloatArray, settings: Settings
) -> dict[str, FloatArray]:
    """Each of `MIXTURE_MEASURES`, of shape (segment, a, b), for people sampled at `rate`.

    A value is the mean of both directions. It is NaN if either lacks samples, and for a person
    with themselves. `segments` has shape (n, 2): start and end in seconds.
    """
    people = [_Person(_complete(own), rate, settings) for own in series]
    directed = np.full((len(MIXTURE_MEASURES), len(segments), len(people), len(people)), np.nan)
    for index, (start, end) in enumerate(segments):
        present = [i for i, person in enumerate(people) if person.has_enough(start, end)]
        if len(present) > 1:
            found = _directed([people[i] for i in present], start, end, settings)
            for row, name in zip(directed, MIXTURE_MEASURES, strict=True):
                row[index][np.ix_(present, present)] = found[name]
    directed[..., np.eye(len(people), dtype=bool)] = np.nan
    return dict(zip(MIXTURE_MEASURES, (directed + directed.swapaxes(-1, -2)) / 2, strict=True))


class _Person:
    """One person's samples, of shape (dimension, sample), and models of parts of them."""

    def __init__(self, series: Series, rate: float, settings: Settings) -> None:
        self.time = series.time
        self.values = np.ascontiguousarray(series.values.T, np.result_type(series.values, "f4"))
        self._instants = np.unique(self.time)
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
        if len(self._instants) - self._instants_in(start, end) < self._needed:
            return None
        first, last = np.searchsorted(self.time, (start, end))
        rest = evenly(len(self.time) - (last - first), _MOST_HABIT_SAMPLES)
        return self._fit(self.values.take(np.where(rest < first, rest, rest + last - first), 1))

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


def _directed(
    people: Sequence[_Person], start: float, end: float, settings: Settings
) -> dict[str, FloatArray]:
    """One segment's measures, of shape (whose model, whose samples)."""
    windows = Timeline(start, end, settings.time).windows
    turn = start + 2 * (end - start) / 3
    late = windows[:, 0] >= turn
    whole = [person.model(start, end) for person in people]
    early = [person.model(start, turn) for person in people]
    least = settings.mixtures.min_windows
    columns = []
    for person in people:
        time, values = person.between(start, end)
        edges, last_third = np.searchsorted(time, windows), np.searchsorted(time, turn)
        scores = _scores(values, whole)
        later = _scores(values[:, last_third:].copy(), early)
        habit = _scores(values, [person.model_outside(start, end)]).mean()
        columns.append(
            {
                "synchrony": scores.mean(axis=1),
                "symmetric_convergence": _trend(scores, edges, least),
                "asymmetric_convergence": _trend(later, edges[late] - last_third, least),
                "relative_synchrony": scores.mean(axis=1) - habit,
            }
        )
    return {name: np.column_stack([column[name] for column in columns]) for name in columns[0]}


def _scores(values: FloatArray, models: Sequence[Mixture | None]) -> FloatArray:
    """Log-likelihoods of shape (model, sample), NaN where there is no model."""
    unknown = np.full(values.shape[1], np.nan)
    return np.array([log_likelihood(values, model) if model else unknown for model in models])


def _trend(scores: FloatArray, edges: IntArray, least: int) -> FloatArray:
    """For each row of `scores`, the correlation with time of its means in consecutive windows.

    `edges` has each window's first sample and one past its last. An empty window is left out.
    """
    filled = np.flatnonzero(edges[:, 1] > edges[:, 0])
    if len(filled) < least:
        return np.full(len(scores), np.nan)
    first, last = edges[filled].T
    sums = np.hstack([np.zeros((len(scores), 1)), scores.cumsum(axis=1)])
    means = (sums[:, last] - sums[:, first]) / (last - first)
    time, spread = (filled - filled.mean()) / filled.std(), means.std(axis=1)
    covariance = (means - means.mean(axis=1, keepdims=True)) @ time / len(time)
    return np.asarray(covariance / np.where(spread > _FLAT, spread, np.nan))


def _complete(series: Series) -> Series:
    """The samples that have all their values."""
    known = np.isfinite(series.values).all(axis=1)
    return series if known.all() else Series(series.time[known], series.values[known])
