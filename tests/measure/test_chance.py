from itertools import combinations

import numpy as np
import pandas as pd
import plain_measures as plain
import pytest
from planted_signals import following, independent, with_gaps

from teamsignals.core.settings import Settings
from teamsignals.measure import coordination
from teamsignals.measure.pair.lagged import lagged_in_cuts, lagged_round_circle
from teamsignals.measure.pair.windowed import windowed_measures


@pytest.mark.parametrize("length", [70, 200])
def test_a_surrogate_is_the_measure_of_signals_that_were_shifted_and_then_cut(length):
    rng = np.random.default_rng(0)
    values = plain.standardised(with_gaps(rng, independent(rng, 100, 3, 2), 0.1, 10)).T
    values[:, -4:] = np.nan
    starts = rng.integers(200, size=(6, 3))
    time = np.arange(length) - (length - 1) / 2
    found = windowed_measures(values, starts, time, bins=4, min_common=3)
    found["r"], lag = lagged_in_cuts(values, starts, length, reach=4, min_common=3)
    for cut, own in enumerate(starts):
        shifted = [np.roll(row, -start)[:length] for row, start in zip(values, own, strict=True)]
        for pair, (a, b) in enumerate(combinations(shifted, 2)):
            expected = plain.five_measures(a, b)
            expected["r"], seconds = plain.lagged_correlation(a, b, 2)
            assert {k: v[cut, pair] for k, v in found.items()} == pytest.approx(expected, abs=1e-6)
            assert lag[cut, pair] == 2 * seconds


@pytest.mark.parametrize("count", [3, 30])
def test_one_transform_gives_every_shift_of_the_whole(count):
    rng = np.random.default_rng(1)
    values = with_gaps(rng, independent(rng, 105.5, 2, 2), 0.1, 10).T
    values[:, -4:] = np.nan
    starts = rng.integers(211, size=(count, 2))
    r, lag = lagged_round_circle(values, starts, reach=4, min_common=3)
    for cut, (a, b) in enumerate(starts):
        every = [plain.pearson(values[0], np.roll(values[1], a - b - k)) for k in range(-4, 5)]
        assert (r[cut, 0], lag[cut, 0]) == pytest.approx((max(every), np.argmax(every) - 4))


def test_pairs_are_the_same_however_few_spectra_are_held(monkeypatch):
    rng = np.random.default_rng(1)
    values = with_gaps(rng, independent(rng, 100, 5, 2), 0.1, 10).T
    values[:, -4:] = np.nan
    starts = rng.integers(200, size=(6, 5))
    expected = lagged_in_cuts(values, starts, 200, reach=4, min_common=3)[0]
    at_once = lagged_round_circle(values, starts, reach=4, min_common=3)
    assert at_once[0] == pytest.approx(expected, abs=0.05)  # a cut has ends, and a circle none
    monkeypatch.setattr("teamsignals.measure.pair.lagged._HELD_BYTES", 3 * 24 * 400)
    np.testing.assert_array_equal(
        lagged_round_circle(values, starts, reach=4, min_common=3), at_once
    )


def test_chance_z_and_p_agree_with_shifting_the_whole_meeting_for_each_surrogate():
    rng = np.random.default_rng(2)
    values = following(rng, 360, [0, 0], 0.15, 2)
    a, b = (plain.window_means(own, 2) for own in values.T)
    null = {"meeting": [], "segment": []}
    parted = []
    for one, other in rng.integers(len(a), size=(4000, 2)):
        x, y = np.roll(a, one), np.roll(b, other)
        null["meeting"].append(np.corrcoef(x, y)[0, 1])
        null["segment"].append(np.corrcoef(x[80:159], y[80:159])[0, 1])
        parted.append(1.5 * min((one - other) % len(a), (other - one) % len(a)) > 4)
    pairs, _ = coordination(values, rate=2, settings=Settings(chance={"surrogates": 3999}))
    for row in pairs.query("measure == 'correlation'").iloc[[0, 2]].itertuples():
        every = np.array(null[row.scope])
        assert row.p == pytest.approx(np.mean(every >= row.value), abs=0.03)
        assert row.chance == pytest.approx(every[parted].mean(), abs=0.01)
        assert (row.value - row.chance) / row.z == pytest.approx(every[parted].std(), rel=0.06)


@pytest.mark.parametrize(
    ("people", "meetings", "gaps"), [(2, 200, 0), (2, 200, 0.2), (8, 100, 0.2)]
)
def test_independent_people_are_rarely_found_synchronous(people, meetings, gaps):
    rng, found = np.random.default_rng(3), []
    for seed in range(meetings):
        values = with_gaps(rng, independent(rng, 240, people, 2), gaps, 20)
        settings = Settings(chance={"surrogates": 100, "seed": seed})
        pairs, teams = coordination(values, rate=2, settings=settings)
        found += [pairs.assign(statistic="pair"), teams]
    rows = pd.concat(found).dropna(subset="p")
    # Measures are pooled, as one rate of so few meetings is too noisy. The benchmark has each.
    rates = (rows.p < 0.05).groupby([rows.scope, rows.statistic == "pair"]).mean()
    assert len(rates) == 4
    assert rates.between(0.02, 0.08).all()
    lagged = rows.query("measure == 'lagged_correlation' and statistic == 'pair'")
    assert (lagged.p < 0.05).groupby(lagged.scope).mean().between(0.02, 0.08).all()


def test_a_long_break_of_everyones_costs_the_meetings_test_nothing():
    values = following(np.random.default_rng(4), 400, [0, 1], 0.2, 5)
    short, long = (np.insert(values, 900, np.full((n, 2), np.nan), axis=0) for n in (150, 1500))
    query = "scope == 'meeting' and measure in ['lagged_correlation', 'correlation']"
    short, long = (coordination(v, rate=5).pairs.query(query) for v in (short, long))
    assert long.value.to_numpy() == pytest.approx(short.value)
    assert long.z.to_numpy() == pytest.approx(short.z, rel=0.08)


def test_p_is_never_under_one_over_the_number_of_shifts():
    values = independent(np.random.default_rng(5), 45, 1).repeat(2, axis=1)
    for seed in range(5):
        pairs, _ = coordination(values, rate=15, settings=Settings(chance={"seed": seed}))
        assert 1 / 30 <= pairs.set_index("measure").p["correlation"] < 0.06


@pytest.mark.parametrize(("seconds", "tested"), [(36, 0), (40, 5), (118, 5), (120, 6)])
def test_a_short_recording_is_measured_and_not_tested(seconds, tested):
    pairs, _ = coordination(independent(np.random.default_rng(6), seconds, 2), rate=15)
    whole = pairs.query("scope == 'meeting' and measure != 'lag'")
    assert whole.value.count() == 6
    assert whole[["chance", "z", "p", "q"]].count().tolist() == [tested] * 4


def test_real_pairs_stand_further_above_chance_than_strangers(data):
    real = [np.loadtxt(path) for path in sorted((data / "desert" / "motion").glob("*.txt"))]
    settings = Settings(time={"segment": 3600}, chance={"surrogates": 199})

    def z(one, other):
        length = min(len(one), len(other))
        values = np.column_stack([one[:length, 0], other[:length, 1]])
        return coordination(values, rate=25, settings=settings).pairs.z.iloc[0]

    partners = np.array([z(pair, pair) for pair in real])
    strangers = [z(pair, real[i - step]) for i, pair in enumerate(real) for step in (1, 2)]
    assert np.mean(partners[:, None] > strangers) > 0.75


def test_chance_is_higher_in_a_segment_that_is_partly_observed():
    rng = np.random.default_rng(7)
    values = independent(rng, 2400, 3, 5)
    values[600:870, 0] = np.nan
    query = "scope == 'segment' and measure in ['lagged_correlation', 'mutual_information']"
    found = coordination(values, rate=5).pairs.query(query)
    # The 66 s that are left of the second segment, as the last segment of another meeting.
    like = coordination(values[: 19 * 600 + 330], rate=5).pairs.query(query + " and start == 2280")
    thin, full = (found[found.start == start].chance.to_numpy() for start in (120, 0))
    lacking = (like.person_a == "P1").to_numpy()
    assert thin[lacking] == pytest.approx(like.chance[lacking], rel=0.08)
    assert (thin[lacking] > 1.2 * full[lacking]).all()
    assert (thin[~lacking] == full[~lacking]).all()


def test_the_fast_path_over_shifts_gives_the_real_values_of_the_general_one():
    rng = np.random.default_rng(0)
    values = with_gaps(rng, independent(rng, 300, 3, 5), 0.1, 25)
    tables = []
    for null in ("shift", "shuffle"):
        settings = Settings.model_validate({"chance": {"null": null, "surrogates": 9}})
        tables.append(coordination(values, rate=5, settings=settings).pairs)
    fast, general = (table.query("measure != 'lag'")["value"] for table in tables)
    assert fast.notna().sum() > 50
    np.testing.assert_allclose(fast, general, atol=1e-5)
