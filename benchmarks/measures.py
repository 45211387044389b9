"""Validity of the pair measures: python benchmarks/measures.py [PART ...]

The parts are power and chance (simulated signals), and desert (real data).
"""

import sys

import numpy as np
import pandas as pd
from commands import DATA
from planted_signals import following, independent, with_gaps
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from teamsignals.core.settings import Settings
from teamsignals.measure import coordination


def power():
    """Pairs that share half their variance, the second 0.83 s late: 20 meetings of 20 minutes."""
    rng = np.random.default_rng(0)
    found = [coordination(following(rng, 1200, [0, 0.83], 0.5), rate=15).pairs for _ in range(20)]
    for scope, lags in pd.concat(found).query("measure == 'lag'").groupby("scope").value:
        close = (abs(lags - 0.83) <= 0.1).mean()
        print(f"{scope}: found in {lags.notna().mean():.1%}, within 0.1 s in {close:.1%}")


def chance(meetings=500):
    """Percent of p < 0.05 among independent people, in meetings of 6 minutes at 5 Hz."""
    rng, rates = np.random.default_rng(0), {}
    for people in (2, 8):
        for gaps in (0, 0.2):
            found = []
            for seed in range(meetings):
                values = with_gaps(rng, independent(rng, 360, people, 5), gaps, 50)
                settings = Settings(chance={"surrogates": 199, "seed": seed})
                pairs, teams = coordination(values, rate=5, settings=settings)
                found += [pairs.assign(statistic="pair"), teams]
            rows = pd.concat(found).dropna(subset="p")
            rejected = (rows.p < 0.05).groupby([rows.measure, rows.statistic, rows.scope]).mean()
            rates[people, f"{gaps:.0%} missing"] = 100 * rejected
    print(pd.DataFrame(rates).unstack().round(1).to_string())


def desert_pairs():
    return [np.loadtxt(path) for path in sorted((DATA / "desert" / "motion").glob("*.txt"))]


def side_by_side(people):
    length = min(map(len, people))
    return np.column_stack([own[:length] for own in people])


def desert():
    """Real pairs against strangers: each first partner with the second of five other pairs."""
    real = desert_pairs()
    found = []
    for step in range(6):
        for i, one in enumerate(real):
            values = side_by_side([one[:, 0], real[(i + step) % len(real)][:, 1]])
            found.append(coordination(values, rate=25).pairs.assign(real=step == 0))
    rows = pd.concat(found).dropna(subset="z")
    for (scope, measure), own in rows.groupby(["scope", "measure"]):
        pairs, strangers = ((own.p[own.real == kind] < 0.05).mean() for kind in (True, False))
        auc = roc_auc_score(own.real, own.z)
        print(f"{scope} {measure}: AUC {auc:.3f}; p < 0.05 in {pairs:.1%} and {strangers:.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (power, chance, desert)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            print(f"\n{name}: {parts[name].__doc__}")
            parts[name]()
