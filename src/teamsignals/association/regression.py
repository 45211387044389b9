"""One least-squares effect in SDs, with an interval that allows for dependent rows.

Rows of one team may depend on each other in any way, which covers segments in meetings, meetings in
teams and autocorrelation. The variance is cluster-robust by team, with the bias-reduced
linearisation (CR2) and Satterthwaite's degrees of freedom of Bell and McCaffrey (2002).

Teams that share a person depend on each other too. With many people, the sandwich also sums over
those pairs of teams, as the dyadic one of Aronow, Samii and Assenova (2015) does. With few it is
too noisy, so between meetings the variance components of people supply that part.

statsmodels has none of these small-sample corrections, without which intervals are too narrow.
"""

from dataclasses import dataclass, field
from math import nan, sqrt
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from teamsignals.core.signal import BoolArray, FloatArray, IntArray

MIN_TEAMS = 5  # for an interval; with fewer, it has about one degree of freedom
MIN_TEAMS_A_CONDITION = 3  # likewise
MIN_PEOPLE = 6  # where every team shares people with others, as in one round robin
POWER = 0.8  # with which the smallest detectable effect is found, by convention
CONFIDENCE = 0.95

_MIN_SPARE_ROWS = 2  # beyond the number of coefficients
# Degrees of freedom, reached at about 50 people. Below, the dyadic sandwich's intervals hold the
# truth in over 98% of simulated round robins that have weak person effects.
_MIN_DYADIC_DF = 12
_MAX_COMPONENT_ROWS = 1000  # variance components take dense matrices; beyond, the sandwich serves
_MIN_VARIANCE_SHARE = 0.5  # of the variance by team, that a negative covariance may leave
_ROUNDING = 1e-7  # relative size under which a spread is rounding error

Variance = Literal["teams", "dyadic", "components"]
# Why there is no interval: too few units, or too few for the covariates; a variable does not vary,
# or the covariates leave nothing of it.
Obstacle = Literal["", "few", "crowded", "constant", "explained"]


@dataclass(frozen=True)
class Dependence:
    """What the rows share. Every array has a first axis of rows, and numbers count from 0.

    Attributes
    ----------
    teams, meetings
        Each row's team and meeting.
    present : array of shape (row, person)
        1 where a person who is in several teams took part.
    own : array of shape (row, person), optional
        1 where the row is about that person.
    """

    teams: IntArray
    meetings: IntArray
    present: sparse.csr_array
    own: sparse.csr_array | None = None

    def rows(self, chosen: BoolArray) -> Self:
        teams, meetings = (_renumbered(each[chosen]) for each in (self.teams, self.meetings))
        own = None if self.own is None else self.own[chosen]
        return type(self)(teams, meetings, self.present[chosen], own)


@dataclass(frozen=True)
class Estimate:
    """An effect in SDs and its 95% interval, which is NaN if there is an `obstacle`.

    `slope` is in the variables' own units, `error` is its standard error and `df` its degrees of
    freedom. `smallest` is the effect that a study like this finds with a probability of `POWER`.
    `points` has shape (row, 2): predictor and response, less what the covariates explain.
    """

    n: int
    teams: int
    obstacle: Obstacle = ""
    effect: float = nan
    slope: float = nan
    points: FloatArray = field(default_factory=lambda: np.empty((0, 2)))
    low: float = nan
    high: float = nan
    p: float = nan
    error: float = nan
    df: float = nan
    smallest: float = nan
    variance: Variance | None = None


class _Fit(NamedTuple):
    """The slope is `weights @ response`, and `basis` spans the predictor and the covariates."""

    weights: FloatArray
    residuals: FloatArray
    basis: FloatArray


def regress(
    response: FloatArray,
    predictor: FloatArray,
    covariates: FloatArray,
    dependence: Dependence,
    *,
    within: IntArray | None = None,
    two_groups: bool = False,
) -> Estimate:
    """Estimate how `response` goes with `predictor`, on the rows where everything is known.

    Parameters
    ----------
    response, predictor : array of shape (row,)
    covariates : array of shape (row, covariate)
        Those that are constant or redundant are dropped.
    dependence
    within : array of shape (row,), optional
        Groups inside teams, such as meetings, whose means are taken out. The SDs are then those
        within groups.
    two_groups
        Whether `predictor` is 0 or 1. The effect is then the difference over the response's pooled
        SD, Cohen's d, and otherwise the standardised slope, which with no covariates is r.
    """
    columns = np.column_stack([response, predictor, covariates])
    groups = np.zeros(len(columns), int) if within is None else within
    used = np.isfinite(columns).all(axis=1)
    used &= np.bincount(groups, used)[groups] > 1
    columns, groups, dependence = columns[used], _renumbered(groups[used]), dependence.rows(used)
    n, teams = len(columns), len(np.unique(dependence.teams))
    if n <= 2:
        return Estimate(n, teams, "few")
    centred = _centred(columns, groups)
    norms = np.linalg.norm(centred, axis=0)
    varies = norms > _ROUNDING * np.linalg.norm(columns, axis=0)
    if not varies[:2].all():
        return Estimate(n, teams, "constant")

    scaled = centred[:, varies] / norms[varies]
    vectors, sizes, _ = np.linalg.svd(scaled[:, 2:], full_matrices=False)
    basis = vectors[:, sizes > _ROUNDING]
    spare_rows = n - (groups.max() + 1) - basis.shape[1] - 1
    enough = _has_enough_units(scaled[:, :2], columns[:, 1], dependence, two_groups)
    if spare_rows < 1:
        return Estimate(n, teams, "crowded" if enough else "few")
    y, x = (scaled[:, :2] - basis @ (basis.T @ scaled[:, :2])).T
    if min(x @ x, y @ y) < _ROUNDING:
        return Estimate(n, teams, "explained")
    beta = float(x @ y / (x @ x))
    constant = np.full((n, int(within is None)), n**-0.5)
    fit = _Fit(x / (x @ x), y - beta * x, np.column_stack([constant, basis, x / sqrt(x @ x)]))

    r, unit = float(scaled[:, 0] @ scaled[:, 1]), norms[0] / norms[1]
    points = np.column_stack([x * norms[1], y * norms[0]])
    if within is None:
        points += columns[:, 1::-1].mean(axis=0)
    scale = 1.0
    if two_groups:
        if 1 - r * r < _ROUNDING:
            return Estimate(n, teams, "constant")
        scale = sqrt((n - 2) / (1 - r * r)) / norms[1]
        points += np.outer(columns[:, 1] - points[:, 0], [1, beta * unit])
    effect, slope = beta * scale, beta * unit
    if not enough:
        return Estimate(n, teams, "few", effect, slope, points)
    variance, df, method = _variance(fit, dependence, within is None)
    if spare_rows < _MIN_SPARE_ROWS or not df >= 1:
        obstacle: Obstacle = "crowded" if spare_rows < _MIN_SPARE_ROWS else "few"
        return Estimate(n, teams, obstacle, effect, slope, points)

    error = max(sqrt(variance), _ROUNDING) * scale
    # The SDs are estimates too, which adds `curvature` × effect² to the effect's variance.
    if two_groups:
        curvature = 1 / (2 * teams)
    else:  # the delta method of Yuan and Chan (2011), as a share of the slope's variance
        unexplained = max(float(fit.residuals @ fit.residuals), _ROUNDING**2)
        curvature = error**2 * (x @ x) * ((1 - r * r) / unexplained - 2)
    t = _critical(df)
    low, high = _interval(effect, error, curvature, t)
    p = float(2 * stdtr(df, -abs(effect) / error))
    smallest = _smallest_effect(effect, error, curvature, t + float(stdtrit(df, POWER)))
    error *= unit / scale
    return Estimate(n, teams, "", effect, slope, points, low, high, p, error, df, smallest, method)


def indicators(groups: IntArray, values: FloatArray | None = None) -> sparse.csr_array:
    """Make a column for each group, with 1 or the `values` in its rows."""
    cells = np.ones(len(groups)) if values is None else values
    return sparse.csr_array((cells, groups, np.arange(len(groups) + 1)))


def _renumbered(groups: IntArray) -> IntArray:
    return np.asarray(np.unique(groups, return_inverse=True)[1])


def _centred(columns: FloatArray, groups: IntArray) -> FloatArray:
    means = indicators(groups).T @ columns / np.bincount(groups)[:, None]
    return np.asarray(columns - means[groups])


def _has_enough_units(
    centred: FloatArray, predictor: FloatArray, dependence: Dependence, two_groups: bool
) -> bool:
    """Count the teams that bear on the effect, and the people where all of them recur."""
    teams, present = dependence.teams, dependence.present
    if two_groups:
        if min(len(set(teams[predictor == side])) for side in (0, 1)) < MIN_TEAMS_A_CONDITION:
            return False
    elif min(len(set(teams[abs(each) > _ROUNDING])) for each in centred.T) < MIN_TEAMS - 1:
        return False  # one less, as a team may lie on the mean
    if (present.sum(axis=1) > 1).all() and np.count_nonzero(present.sum(axis=0)) < MIN_PEOPLE:
        return False
    return bool(teams.max() + 1 >= MIN_TEAMS)


def _variance(fit: _Fit, dependence: Dependence, between: bool) -> tuple[float, float, Variance]:
    """Estimate the slope's variance and its degrees of freedom, and name the method."""
    teams = dependence.teams
    by_team = indicators(teams, _bias_reduced(fit, teams))
    rows, alone = (sparse.eye_array(size, format="csr") for size in by_team.shape)
    plain = _sandwich(fit, by_team, alone, rows)
    people = indicators(teams).T @ dependence.present
    if (people > 0).sum(axis=0).max(initial=0) < 2:
        return *plain, "teams"
    linked = (alone + people @ people.T > 0).astype(float)
    working = sparse.hstack([rows, dependence.present], format="csr")
    variance, df = _sandwich(fit, by_team, linked, working)
    if between and df < _MIN_DYADIC_DF and len(teams) <= _MAX_COMPONENT_ROWS:
        return *_with_components(fit, by_team, dependence), "components"
    # Shared people never narrow the interval, although by chance their covariance may be negative.
    least = plain[0] * (_critical(plain[1]) / _critical(df)) ** 2
    return max(variance, least), df, "dyadic"


def _critical(df: float) -> float:
    return float(stdtrit(df, (1 + CONFIDENCE) / 2))


def _bias_reduced(fit: _Fit, teams: IntArray) -> FloatArray:
    """Multiply each team's weights by (I − H)^−½, where H is its block of the hat matrix."""
    weights, sizes, order = fit.weights.copy(), np.bincount(teams), np.argsort(teams, kind="stable")
    for size in np.unique(sizes):
        rows = order[sizes[teams[order]] == size].reshape(-1, size)
        vectors, roots, _ = np.linalg.svd(fit.basis[rows], full_matrices=False)
        left = 1 - roots**2
        gain = np.where(left > _ROUNDING, left, np.inf) ** -0.5 - 1
        weights[rows] += np.einsum("grk,gk,gsk,gs->gr", vectors, gain, vectors, weights[rows])
    return weights


def _sandwich(
    fit: _Fit, by_team: sparse.csr_array, linked: sparse.csr_array, working: sparse.csr_array
) -> tuple[float, float]:
    """Sum the products of the scores of `linked` teams, and give the degrees of freedom.

    Residuals are smaller than errors. That bias and the degrees of freedom are worked out for
    errors that are `working` times white noise. The scores' covariance is then a sparse matrix plus
    one of low rank, so that no matrix of all pairs of teams is needed.
    """
    basis, scores = fit.basis, by_team.T @ fit.residuals
    loadings, fitted, projected = by_team.T @ working, by_team.T @ basis, working.T @ basis
    crossed = loadings @ projected
    plain = linked @ (loadings @ loadings.T)
    left = linked @ np.hstack([fitted, crossed])
    right = np.hstack([fitted @ (projected.T @ projected) - crossed, -fitted])
    small = right.T @ left
    mean = float(plain.trace() + small.trace())
    square = (plain * plain.T).sum() + 2 * np.sum(right * (plain @ left)) + np.sum(small * small.T)
    if mean <= _ROUNDING * plain.trace():  # every team is linked to every other
        return nan, 0.0
    unbiased = np.sum((fit.weights @ working) ** 2) / mean
    return float(scores @ linked @ scores * unbiased), mean**2 / square


def _with_components(
    fit: _Fit, by_team: sparse.csr_array, dependence: Dependence
) -> tuple[float, float]:
    """Add to the variance by team what it misses, by moment estimates of variance components.

    They are those of rows, meetings, teams and the people present. Where a row is one person's,
    they also tell that person from the others, as the social relations model does.
    """
    from scipy.optimize import nnls  # slow to import

    weights, residuals, basis = fit
    groupings = (np.arange(len(weights)), dependence.meetings, dependence.teams)
    factors = [*map(indicators, {each.max(): each for each in groupings}.values())]
    factors.append(dependence.present)
    if dependence.own is not None:
        factors += [dependence.own, dependence.present - dependence.own]
    kernels = np.array([(factor @ factor.T).toarray() for factor in factors])
    seen = kernels - basis @ (basis.T @ kernels)  # each component's covariance in the residuals
    seen -= seen @ basis @ basis.T
    sandwich = (by_team @ by_team.T).toarray()
    expected = np.tensordot(kernels, seen, ((1, 2), (1, 2)))
    components = nnls(expected, kernels @ residuals @ residuals)[0]
    missed = kernels @ weights @ weights - np.tensordot(seen, sandwich)
    plain = float(residuals @ sandwich @ residuals)
    # The estimate is a quadratic form in the residuals, so Satterthwaite's approximation applies.
    form = sandwich + np.tensordot(np.linalg.lstsq(expected, missed)[0], kernels, 1)
    product = form @ np.tensordot(components, seen, 1)
    df = product.trace() ** 2 / np.sum(product * product.T) if components.any() else 1.0
    return max(plain + missed @ components, _MIN_VARIANCE_SHARE * plain), float(df)


def _interval(effect: float, error: float, curvature: float, t: float) -> tuple[float, float]:
    """Find the effects θ with (effect − θ)² ≤ t² (error² + curvature θ²).

    So the interval excludes zero exactly when p is small, and a correlation's stays within ±1.
    """
    lead = max(1 - t * t * curvature, 0.5)  # or a large curvature would leave it unbounded
    half = sqrt(max(effect**2 - lead * (effect**2 - (t * error) ** 2), 0))
    return (effect - half) / lead, (effect + half) / lead


def _smallest_effect(effect: float, error: float, curvature: float, errors: float) -> float:
    """Find the true effect that lies so many standard `errors` from zero.

    A slope's error is the smaller the more is explained, which a negative `curvature` tells.
    """
    shrink = max(-curvature, 0) / error**2
    at_zero = errors * error / sqrt(max(1 - shrink * effect**2, _ROUNDING**2))
    return at_zero / sqrt(1 + shrink * at_zero**2)
