"""Synchrony

The measures on simulated arrays, beside multiSyncPy 0.1.2 or a NumPy call for each window and lag.
"""

from itertools import combinations
from typing import get_args

import numpy as np
import plain_measures as plain
from multiSyncPy import synchrony_metrics as peer
from planted_signals import independent, with_gaps
from scipy.signal import hilbert
from stock.features import motion_features
from timed.bench import best, cpu
from timed.rows import Row, duration, faster

from teamsignals import measure
from teamsignals.core.settings import Choice, Settings

RATE = 25  # Hz


def beside_multisyncpy(x):
    people, size = x.shape[1], f"{x.shape[1]} people, {len(x) / RATE / 60:.0f} min"
    rows, short, radius = x.T.copy(), x[: 120 * RATE], 0.75 * np.sqrt(people)
    angles = np.angle(hilbert(rows - rows.mean(axis=1, keepdims=True)))
    cases = {
        f"recurrence, {people} people, 2 min": (
            lambda: measure.group_recurrence(short, radius=radius),
            lambda: peer.rqa_metrics(peer.recurrence_matrix(short.T, radius)),
        ),
        f"coherence, {size}": (
            lambda: measure.team_coherence(x),
            lambda: peer.coherence_team(rows),
        ),
        f"summed CSD, {size}": (
            lambda: measure.summed_csd(x),
            lambda: peer.sum_normalized_csd(rows),
        ),
        f"ρ, {size}": (
            lambda: measure.cluster_phase(angles.T, angles=True),
            lambda: peer.rho(angles),
        ),
        f"entropy, {size}": (
            lambda: measure.symbolic_entropy(x),
            lambda: peer.symbolic_entropy(rows),
        ),
        f"drivers, {size}": (
            lambda: measure.driver_scores(x),
            lambda: peer.get_driver_scores(rows),
        ),
    }
    for case, (ours, stock) in cases.items():
        ours()
        yield faster(f"multiSyncPy's {case}", best(ours), best(stock))


def windowed_correlation(values, width=30 * RATE, reach=5 * RATE, step=10 * RATE):
    """A NumPy call for each window and lag, as rMEA makes in R."""
    a, b = values.T
    for start in range(0, len(a) - width - reach + 1, step):
        for lag in range(-reach, reach + 1):
            np.corrcoef(a[start + max(-lag, 0) :][:width], b[start + max(lag, 0) :][:width])


def seven_measures(values, segment=120 * RATE, reach=2 * RATE):
    motion_features(values.T, RATE)
    for a, b in combinations([plain.detrended_ranks(own, RATE) for own in values.T], 2):
        for first in range(0, len(a), segment):
            x, y = a[first : first + segment], b[first : first + segment]
            for lag in range(-reach, reach + 1):
                np.corrcoef(
                    x[max(-lag, 0) :][: segment - abs(lag)], y[max(lag, 0) :][: segment - abs(lag)]
                )


def rows(bench):
    rng, untested = bench.rng(), Settings(chance={"surrogates": 0})
    pair = independent(rng, 720, 2, RATE)
    measure.coordination(pair, rate=RATE, measures=["windowed_correlation"])
    own = best(measure.windowed_correlation, pair, rate=RATE)
    yield faster("windowed correlation, 2 people, 12 min", own, best(windowed_correlation, pair))
    for people, minutes in bench.sizes((2, 12), (8, 30)):
        x = independent(rng, 60 * minutes, people, RATE)
        yield from beside_multisyncpy(x)
        own = best(measure.coordination, x, rate=RATE, settings=untested)
        yield faster(
            f"the seven pair measures, {people} people, {minutes} min", own, cpu(seven_measures, x)
        )
        for case, values in ("with 999 surrogates", x), ("and a fifth missing", with_gaps(rng, x)):
            yield Row(f"the same, {case}", duration(cpu(measure.coordination, values, rate=RATE)))
    if not bench.small:
        x = independent(rng, 720, 4)
        for choice in get_args(Choice)[:-1]:
            measure.coordination(x[:1800], rate=15, settings=untested, measures=[choice])
            seconds = cpu(measure.coordination, x, rate=15, measures=[choice])
            yield Row(
                f"the seven and `{choice}` with surrogates, 4 people, 12 min", duration(seconds)
            )
