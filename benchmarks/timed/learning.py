"""Learning

The search for a penalty is set beside `LogisticRegressionCV`. An epoch of the network runs on one
core, beside the same network in plain eager fp32. Inputs are simulated.
"""

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale
from timed import network
from timed.bench import best, cpu
from timed.rows import faster

from teamsignals.learn.linear import LOGISTIC, PENALTIES, tune

FOLDS, REFITS = 4, 200  # the labels and 199 permutations, as in `cohesion evaluate`


def logistic(features, labels, folds):
    search = LogisticRegressionCV(
        Cs=1 / (PENALTIES * features.shape[1]),
        l1_ratios=(0,),
        cv=PredefinedSplit(folds),
        scoring="neg_log_loss",
        class_weight="balanced",
        use_legacy_attributes=False,
    )
    for column in labels.T:
        search.fit(features, column)


def penalty_search(bench):
    rng = bench.rng()
    count, width = 100, 40
    features = scale(
        rng.normal(size=(count, 10)) @ rng.normal(size=(10, width))
        + rng.normal(size=(count, width))
    )
    values = features[:, :1] + rng.normal(size=(count, 1))
    values = np.hstack([values, *(rng.permutation(values) for _ in range(REFITS - 1))])
    labels, folds = (values > 0).astype(float), np.arange(count) % FOLDS
    stock = cpu(logistic, features, labels, folds)
    case = f"logistic search with 199 permutations, {count} × {width}"
    return faster(case, best(tune, LOGISTIC, {0: features}, labels, folds), stock)


def rows(bench):
    yield penalty_search(bench)
    yield from network.rows(bench)
