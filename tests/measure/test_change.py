import numpy as np
import pytest
from planted_meetings import wandering
from scipy import stats

from teamsignals.measure import change
from teamsignals.measure.change import (
    UNMEASURED,
    Estimate,
    difference,
    lasting_changes,
    meeting_means,
    narrowed,
    team_means,
)


def independent_mean(values):
    return Estimate(values.mean(), stats.sem(values), len(values) - 1, len(values))


def test_the_filter_equals_generalised_least_squares_across_gaps():
    values = wandering(np.random.default_rng(0), (14,), 0.6) + 5
    values[[0, 4, 5, 9]] = np.nan
    persistence = 0.7 * change._SLOWNESS
    likelihood, variance = change._fit(values, persistence)

    at = np.flatnonzero(~np.isnan(values))
    x, n, lags = values[at], len(at), abs(at[:, None] - at)
    for i, (share, kept) in enumerate(zip(change._SHARE, persistence, strict=True)):
        correlation = np.where(lags == 0, 1, share * kept**lags)
        inverse = np.linalg.inv(correlation)
        centred = x - (inverse @ x).sum() / inverse.sum()
        squares = centred @ inverse @ centred
        determinants = np.log(np.linalg.det(correlation) * inverse.sum())
        assert likelihood[i] == pytest.approx(-0.5 * ((n - 1) * np.log(squares) + determinants))
        assert variance[i] == pytest.approx(squares / (n - 1) * correlation.mean())


@pytest.mark.parametrize(("persistence", "noise"), [(0, 0), (0.4, 0), (0.6, 0), (0.6, 1)])
def test_intervals_hold_the_true_mean_when_segments_resemble_each_other(persistence, noise):
    meetings = wandering(np.random.default_rng(1), (600, 12), persistence, noise)
    low, high = np.transpose([mean.interval() for mean in meeting_means(list(meetings), 120)])
    assert 0.91 <= np.mean((low < 0) & (high > 0)) <= 0.985


def test_too_few_or_unvarying_segments_give_a_mean_and_no_interval():
    meetings = [np.array(v) for v in ([1.0, np.nan, 3.0], [0.0] * 5, [0.1] * 7, [np.nan])]
    means = meeting_means(meetings, 120)
    np.testing.assert_allclose([mean.value for mean in means], [2, 0, 0.1, np.nan])
    assert np.isnan([mean.interval() for mean in means]).all()
    assert np.isnan(difference(means[0], means[1]).interval()).all()


def test_a_difference_is_welchs():
    rng = np.random.default_rng(2)
    a, b = rng.normal(0, 1, 6), rng.normal(1, 3, 11)
    found, welch = (
        difference(*map(independent_mean, (a, b))),
        stats.ttest_ind(b, a, equal_var=False),
    )
    assert found.interval() == pytest.approx(tuple(welch.confidence_interval(0.95)))
    assert found.interval(comparisons=5) == pytest.approx(tuple(welch.confidence_interval(0.99)))


def estimates(values, error=1.0):
    return [Estimate(value, error, 14, 15) for value in values]


def test_a_step_in_meetings_that_scatter_widely_is_students_t_test():
    values = np.array([3, -2, 1, 40, 44, 38.0])
    meetings = estimates(values, 0.01)
    meetings.insert(3, UNMEASURED)
    (found,) = lasting_changes([meetings, [UNMEASURED] * 7]).values()
    student = stats.ttest_ind(values[3:], values[:3])
    assert (found.shape, found.since, found.meeting, found.comparisons) == ("step", 2, 4, 5)
    assert found.change.value / found.change.error == pytest.approx(student.statistic)
    assert found.change.df == pytest.approx(student.df, abs=1)


@pytest.mark.parametrize("scatter", [1, 10, [10, 1, 1, 1, 1]])
def test_meetings_that_only_vary_seldom_show_a_lasting_change(scatter):
    teams = np.random.default_rng(3).normal(size=(300, 5, 5)) * np.reshape(scatter, (-1, 1))
    claimed = [
        any(np.prod(each.change.interval(each.comparisons)) > 0 for each in found.values())
        for found in (lasting_changes(list(map(estimates, team))) for team in teams)
    ]
    assert 0.01 <= np.mean(claimed) <= 0.08


@pytest.mark.parametrize(("scatter", "error"), [(0.5, 0.5), (3, 1)])
def test_errors_narrow_to_the_scatter_of_other_teams_and_never_widen(scatter, error):
    teams = list(map(estimates, np.random.default_rng(4).normal(0, scatter, (200, 4))))
    assert narrowed(teams)[0][0].error == pytest.approx(error, abs=0.04)
    assert narrowed(teams[:1]) == teams[:1]


def test_teams_pool_their_spread_and_a_lone_meeting_keeps_its_own():
    teams = [[Estimate(value, 0.5, 9, 10) for value in own] for own in ([1, 3], [4, 6, 8], [7], [])]
    two, three, lone, none = team_means(teams)
    assert two == pytest.approx((2, np.sqrt(10 / 3 / 2), 3, 2))
    assert three == pytest.approx((6, np.sqrt(10 / 3 / 3), 3, 3))
    assert lone == (7, 0.5, 9, 1)
    assert none.n == 0
