import numpy as np
import pytest
from planted_effects import (
    between,
    in_segments,
    nested,
    outside_designs,
    round_robins,
    timed,
)
from scipy import stats

from teamsignals.association.effects import time_curve
from teamsignals.association.regression import regress


def raw(y, x, design, **options):
    return regress(y, x, np.empty((len(y), 0)), design, **options)


# From R, on `outside_designs`. First the slope and its standard error by lme4 1.1-31:
#   teams     lmer(y ~ x + (1 | team))
#   segments  lmer(y ~ I(x - ave(x, meeting)) + factor(z) + (1 | team / meeting))
#   uneven    lmer(y ~ x + z + (1 | team))
# Then slope, standard error, degrees of freedom and p by clubSandwich 0.5.8, coef_test(fit, "CR2",
# cluster = team), of lm with the same fixed terms, and with factor(meeting) for the segments.
OUTSIDE = {
    "teams": ((0.439140989, 0.106515720), (0.439140989, 0.102813236, 5.45527825, 0.00652081476)),
    "segments": ((0.234446175, 0.081197397), (0.234446175, 0.067878429, 11.7144504, 0.00493295429)),
    "uneven": ((0.519078782, 0.108702848), (0.476739246, 0.125721162, 3.76864128, 0.021439722)),
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_estimates_agree_with_r(name):
    (design, table), (mixed, sandwich) = outside_designs()[name], OUTSIDE[name]
    y, x, z = table[["y", "x", "z"]].to_numpy().T
    if name == "segments":
        ours = regress(y, x, time_curve(z, z / 5), design, within=design.meetings)
    else:
        ours = regress(y, x, z[:, None], design)
    assert (ours.slope, ours.error, ours.df, ours.p) == pytest.approx(sandwich, rel=1e-6)
    # A mixed model weighs teams differently, which matters only where the design is not balanced.
    assert ours.slope == pytest.approx(mixed[0], abs=mixed[1] / 2 if name == "uneven" else 1e-6)
    assert ours.error == pytest.approx(mixed[1], rel=0.2)


def test_the_dyadic_sandwich_equals_its_plain_twin():
    design = round_robins(7, 10)
    y, x = between(np.random.default_rng(0), design, 0.3)
    people, model = design.present.toarray(), np.c_[np.ones(len(x)), x]
    weights, residual = np.linalg.pinv(model)[1], np.eye(len(x)) - model @ np.linalg.pinv(model)
    raised, working = weights / np.sqrt(np.diag(residual)), np.eye(len(x)) + people @ people.T
    form = residual @ (np.outer(raised, raised) * (people @ people.T > 0)) @ residual
    product = form @ working
    ours = raw(y, x, design)
    assert ours.variance == "dyadic"
    assert ours.error**2 == pytest.approx(
        y @ form @ y * (weights @ working @ weights) / product.trace()
    )
    assert ours.df == pytest.approx(product.trace() ** 2 / (product @ product).trace())


@pytest.mark.parametrize(
    "design",
    [nested([1] * 20), nested([4] * 10), round_robins(3, 6)],
    ids=["plain", "four", "robin"],
)
def test_intervals_hold_the_truth(design):
    rng = np.random.default_rng(0)
    estimates = [raw(*between(rng, design, 0.4), design) for _ in range(300)]
    assert 0.92 <= np.mean([each.low <= 0.4 <= each.high for each in estimates]) <= 0.98
    assert all((each.p < 0.05) == (each.low > 0 or each.high < 0) for each in estimates)
    assert all(-1 < each.low < each.effect < each.high < 1 for each in estimates)


def test_a_raw_effect_is_pearsons_r_and_a_difference_is_cohens_d():
    design, treated = nested([1] * 30), np.arange(30) % 2
    y, x = between(np.random.default_rng(0), design, 0.5)
    assert raw(1e6 + y, 1e-6 * x, design).effect == pytest.approx(stats.pearsonr(x, y).statistic)
    t_test = stats.ttest_ind(y[treated == 1], y[treated == 0])
    ours = raw(y, treated, design, two_groups=True)
    assert (ours.effect, ours.p) == pytest.approx(
        (t_test.statistic * (2 / 15) ** 0.5, t_test.pvalue)
    )


def test_the_smallest_effect_is_that_of_a_power_table():
    # With 84 independent pairs of values, r = 0.30 is found 80% of the time.
    rng, design = np.random.default_rng(0), nested([1] * 84)
    smallest = [raw(*between(rng, design, effect), design).smallest for effect in [0, 0.7] * 15]
    assert np.median(np.reshape(smallest, (-1, 2)), axis=0) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("effect", [0, 0.3])
def test_a_shared_rise_with_time_is_taken_out(effect):
    design = in_segments(nested([1] * 60), 20)
    y, x, place = timed(np.random.default_rng(0), design, effect, rise=2)
    assert raw(y, x, design, within=design.meetings).effect > 0.7
    ours = regress(y, x, time_curve(place, place / 20), design, within=design.meetings)
    assert ours.effect == pytest.approx(effect, abs=0.08)


@pytest.mark.parametrize("design", [nested([30] * 4), nested([1] * 4), round_robins(1, 5)])
def test_too_few_units_get_no_interval(design):
    ours = raw(*between(np.random.default_rng(0), design, 0.9), design)
    assert ours.obstacle == "few"
    assert np.isnan([ours.low, ours.high, ours.p]).all()


def test_what_cannot_be_estimated_says_why():
    design = nested([2] * 10)
    y, x = between(np.random.default_rng(0), design, 0.5)
    assert raw(y, np.full(20, 0.1), design).obstacle == "constant"
    assert regress(y, x, np.c_[3 * x + 1], design).obstacle == "explained"
    assert regress(y, x, np.eye(20)[:, :17], design).obstacle == "crowded"
    assert raw(y, design.teams < 2, design, two_groups=True).obstacle == "few"
    assert raw(y, np.full(20, np.nan), design).n == 0
    assert raw(x, x, design).low == pytest.approx(1)


def test_unknown_rows_and_redundant_covariates_change_nothing():
    rng, design = np.random.default_rng(0), nested([2] * 10)
    (y, x), z, known = between(rng, design, 0.5), rng.normal(size=20), np.arange(20) > 2
    ours = regress(y, x, np.c_[np.where(known, z, np.nan), 2 * z, np.ones(20)], design)
    plain = regress(y[known], x[known], z[known, None], design.rows(known))
    assert (ours.n, ours.teams) == (17, 9)
    assert (ours.effect, ours.low, ours.p) == pytest.approx((plain.effect, plain.low, plain.p))
