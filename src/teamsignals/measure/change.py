"""Standard errors of a meeting's value, of the difference between two, and of a lasting change.

Neighbouring segments of a meeting are autocorrelated, so they say less than as many independent
values would. They are modelled as a slow AR(1) process plus noise: two segments k apart correlate
at share * persistence**k. Each meeting has its own mean and variance, and all have one share and
persistence, which are averaged over a grid by their restricted likelihood (REML).

That says how well one meeting is known. A lasting change must also stand out from how the team's
meetings vary anyway, so its error comes from their scatter about a step or a line.
"""

from collections.abc import Iterator, Sequence
from math import isfinite, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from teamsignals.core.results import MeetingResult
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.study import meeting_numbers

NO_CLEAR_CHANGE = "no clear change"
CANNOT_TELL = "cannot tell"
STEP = "step"
TREND = "trend"
MIN_MEETINGS = 4  # for a lasting change; with three, its scatter has one degree of freedom

_ALPHA = 0.05  # the error rate of the intervals, by convention
_MIN_SEGMENTS = 3  # fewer give no usable variance

_MIN_SINCE = 2  # meetings after a step; one alone has not lasted
_INDEPENDENT_MEASURES = 4  # as which correlated measures count; gives 5% of false alarms simulated
_OWN_ERRORS_DF = 10  # the weight of the segments' errors against other teams' scatter; a choice

# The longest time constant of the process, in seconds. What lasts longer, such as the agenda, is
# part of what the meeting was like: taken as error, it exceeds the whole spread of AMI's meetings.
_MAX_TIME_CONSTANT = 300.0

# The grid of models: shares, and persistence as a fraction of the most allowed.
_SHARE, _SLOWNESS = np.mgrid[0.1:1:10j, 0.6:1:5j].reshape(2, -1)
# Lean toward autocorrelation until the data say otherwise: wrongly assuming none invents change.
_PRIOR = _SHARE**2
# The last model is the most autocorrelated. A few meetings cannot rule it out, and an average over
# the others would understate its error, so it has half of the prior. A larger study outweighs that.
_PRIOR[-1] = _PRIOR[:-1].sum()


class Estimate(NamedTuple):
    """A value from `n` observations, with its standard error (NaN if unknown) on `df` degrees."""

    value: float
    error: float
    df: float
    n: int

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """Give a t interval, so that `comparisons` of them hold together at 95% (Bonferroni)."""
        margin = self.error * float(stdtrit(self.df, 1 - _ALPHA / (2 * comparisons)))
        return self.value - margin, self.value + margin


class Lasting(NamedTuple):
    """A `STEP` between two neighbouring meetings, or a `TREND` from the first to the last.

    `since` and `meeting` are places among the team's meetings. `comparisons` is the number of
    shapes and measures that were tried.
    """

    shape: str
    since: int
    meeting: int
    change: Estimate
    comparisons: int


UNMEASURED = Estimate(nan, nan, nan, 0)


def by_team(results: Sequence[MeetingResult]) -> dict[str, list[MeetingResult]]:
    """Group the meetings by team, in the order in which they were held."""
    numbers = meeting_numbers([result.meeting for result in results])
    teams: dict[str, list[MeetingResult]] = {result.meeting.team: [] for result in results}
    for result in sorted(results, key=lambda result: numbers[result.meeting.name]):
        teams[result.meeting.team].append(result)
    return teams


def meeting_means(meetings: Sequence[FloatArray], seconds: float) -> list[Estimate]:
    """Estimate each meeting's mean from its consecutive segments of `seconds`, NaN where unknown.

    Each variance is averaged over the models, weighted by their likelihood in all the meetings. A
    small study cannot rule out strong autocorrelation, and so gets wider intervals.
    """
    persistence = _SLOWNESS * np.exp(-seconds / _MAX_TIME_CONSTANT)
    known = [values[np.isfinite(values)] for values in meetings]
    fits = {
        i: _fit(meetings[i], persistence)
        for i, values in enumerate(known)
        if len(values) >= _MIN_SEGMENTS and not np.allclose(values, values[0], rtol=1e-9, atol=0)
    }
    total = sum((likelihood for likelihood, _ in fits.values()), np.log(_PRIOR))
    weights = np.exp(total - total.max())
    weights /= weights.sum()

    def mean(i: int, values: FloatArray) -> Estimate:
        n = len(values)
        if i not in fits:
            return Estimate(float(values.mean()) if n else nan, nan, nan, n)
        variance = float(weights @ fits[i][1])
        # Satterthwaite: uncertainty about the model costs degrees of freedom, as few segments do.
        model_variance = float(weights @ (fits[i][1] / variance - 1) ** 2)
        return Estimate(
            float(values.mean()), sqrt(variance), 1 / (1 / (n - 1) + model_variance / 2), n
        )

    return [mean(i, values) for i, values in enumerate(known)]


def narrowed(teams: Sequence[Sequence[Estimate]]) -> list[list[Estimate]]:
    """Narrow each team's errors if other teams' meetings scatter less than their errors imply.

    Much of what varies within a meeting is its agenda, which recurs in the next and so is no
    error. A team's own scatter is left out, or its differences would be measured by themselves.
    """
    sums = np.zeros((len(teams), 3))  # the scatter, that which the errors imply, and its df
    for i, team in enumerate(teams):
        if len(known := [meeting[:2] for meeting in team if isfinite(meeting.error)]) > 1:
            values, errors = np.transpose(known)
            sums[i] = np.array([values.var(ddof=1), np.mean(errors**2), 1]) * (len(known) - 1)
    scaled = []
    for team, (scatter, implied, df) in zip(teams, sums.sum(axis=0) - sums, strict=True):
        ratio = (_OWN_ERRORS_DF + df * scatter / implied) / (_OWN_ERRORS_DF + df) if df else 1
        scaled.append([each._replace(error=each.error * sqrt(min(ratio, 1))) for each in team])
    return scaled


def lasting_changes(measures: Sequence[Sequence[Estimate]]) -> dict[int, Lasting]:
    """Find the clearest step or trend in each measure of one team's meetings.

    Each shape is a regression on the meetings' values. Their errors are scaled to the scatter
    that it leaves, which few meetings show poorly. So, as in a moderated t test, the scatter is
    pooled over the measures, and a measure whose own is larger keeps that, with fewer degrees.

    Parameters
    ----------
    measures
        For each measure, an estimate for each of the meetings in order, or `UNMEASURED`.

    Returns
    -------
    dict
        By the measure's place. One that is known in under `MIN_MEETINGS` meetings is absent.
    """
    usable = dict(_with_variances(measures))
    if not usable:
        return {}
    places = np.arange(len(measures[0]))
    candidates: dict[int, list[tuple[str, int, int, Estimate]]] = {i: [] for i in usable}
    for first in places:  # of the meetings after a step; 0 stands for the trend
        fits = {}
        for i, (at, values, variances) in usable.items():
            since = at >= first
            if not first:
                line = (at - at[0]) / (at[-1] - at[0])
                fits[i] = (TREND, at[0], at[-1]), _regression(line, values, variances)
            elif at[0] < first and since.sum() >= _MIN_SINCE:
                ends = (STEP, at[~since][-1], at[since][0])
                fits[i] = ends, _regression(since.astype(float), values, variances)
        if not fits:
            continue
        df, scatter = np.mean([(len(usable[i][0]) - 2, fit[2]) for i, (_, fit) in fits.items()], 0)
        df *= min(len(fits), _INDEPENDENT_MEASURES)
        # One more degree says that the errors are right, so that alike meetings have an error.
        pooled = (df * scatter + 1) / (df + 1)
        for i, (ends, (slope, variance, own)) in fits.items():
            n, scale = len(usable[i][0]), max(own, pooled)
            borrowed = (df + 1 - (n - 2)) * (pooled / scale) ** 2
            change = Estimate(slope, sqrt(scale * variance), n - 2 + borrowed, n)
            candidates[i].append((*ends, change))
    comparisons = sum(len(at) - _MIN_SINCE + 1 for at, *_ in usable.values())
    return {
        i: Lasting(*max(tried, key=lambda each: abs(each[3].value) / each[3].error), comparisons)
        for i, tried in candidates.items()
    }


def difference(earlier: Estimate, later: Estimate) -> Estimate:
    """Estimate `later` less `earlier`, with Welch's degrees of freedom."""
    value, n = later.value - earlier.value, earlier.n + later.n
    variance = earlier.error**2 + later.error**2
    if not isfinite(variance):
        return Estimate(value, nan, nan, n)
    df = variance**2 / (earlier.error**4 / earlier.df + later.error**4 / later.df)
    return Estimate(value, sqrt(variance), df, n)


def team_means(teams: Sequence[Sequence[Estimate]]) -> list[Estimate]:
    """Estimate the mean of each team's meetings, where `n` counts meetings.

    The spread between a team's meetings is pooled over the teams, since few meet often enough
    to show their own. A team with one meeting keeps that meeting's error.
    """
    known = [[meeting for meeting in team if meeting.n] for team in teams]
    values = [np.array([meeting.value for meeting in team]) for team in known]
    df = sum(len(means) - 1 for means in values if len(means))
    squares = sum(float(means.var()) * len(means) for means in values if len(means))

    def mean(team: list[Estimate], means: FloatArray) -> Estimate:
        if len(team) < 2:
            return team[0]._replace(n=1) if team else UNMEASURED
        return Estimate(float(means.mean()), sqrt(squares / df / len(means)) or nan, df, len(means))

    return [mean(team, means) for team, means in zip(known, values, strict=True)]


def _with_variances(
    measures: Sequence[Sequence[Estimate]],
) -> Iterator[tuple[int, tuple[IntArray, FloatArray, FloatArray]]]:
    """Yield the places, values and variances of each measure that enough meetings have.

    A meeting too short or too constant for an error takes the others' variance per segment.
    """
    for i, meetings in enumerate(measures):
        values, errors, _, n = np.array(meetings).T
        at, timed = np.flatnonzero(n), np.isfinite(errors)
        if len(at) >= MIN_MEETINGS and timed.any():
            borrowed = np.mean((errors**2 * n)[timed]) / n[at]
            yield i, (at, values[at], np.where(timed[at], errors[at] ** 2, borrowed))


def _regression(
    x: FloatArray, values: FloatArray, variances: FloatArray
) -> tuple[float, float, float]:
    """Fit a line by least squares, with equal weights so that a step is a difference of means.

    Returns its slope, the slope's variance, and the residual scatter over that which `variances`
    imply.
    """
    centred = x - x.mean()
    weights = centred / (centred @ centred)
    slope = float(weights @ values)
    residuals = values - values.mean() - slope * centred
    leverage = 1 / len(x) + weights * centred
    return (
        slope,
        float(weights**2 @ variances),
        residuals @ residuals / (variances @ (1 - leverage)),
    )


def _fit(segments: FloatArray, persistence: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute each model's restricted log-likelihood, and its variance of the segments' mean."""
    observed = np.isfinite(segments)
    values, n = segments[observed] - segments[observed].mean(), int(observed.sum())
    # A Kalman filter whitens the values and a constant alike, which leaves a plain regression.
    whitened = np.empty((2, n, len(_SHARE)))
    state, state_variance, log_determinant = np.zeros((2, len(_SHARE))), _SHARE, 0.0
    for i, gap in enumerate(np.diff(np.flatnonzero(observed), prepend=0)):
        decay = persistence**gap
        state = decay * state
        state_variance = decay**2 * state_variance + (1 - decay**2) * _SHARE
        innovation = np.array([[values[i]], [1.0]]) - state
        variance = state_variance + 1 - _SHARE
        whitened[:, i] = innovation / np.sqrt(variance)
        log_determinant = log_determinant + np.log(variance)
        gain = state_variance / variance
        state, state_variance = state + gain * innovation, state_variance * (1 - gain)
    (squares, product), (_, information) = np.einsum("atm,btm->abm", whitened, whitened)
    residual = squares - product**2 / information
    likelihood = -0.5 * ((n - 1) * np.log(residual) + np.log(information) + log_determinant)

    pairs = np.correlate(observed.astype(float), observed.astype(float), "full")[len(observed) :]
    correlations = _SHARE[:, None] * persistence[:, None] ** np.arange(1, len(observed))
    return likelihood, residual / (n - 1) * (n + 2 * correlations @ pairs) / n**2
