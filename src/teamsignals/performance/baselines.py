"""The models that need no network: the mean, and ridge regressions on attributes and features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import default_rng

from teamsignals.core.results import SEGMENT_KEYS, MeetingResult
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.learn.folds import team_folds
from teamsignals.learn.linear import Linear
from teamsignals.learn.tuning import RIDGE, tune
from teamsignals.performance.findings import ATTRIBUTES, FEATURES, MEAN

_PENALTY_FOLDS = 5


class Inputs(NamedTuple):
    """What the baselines read, each with a row for every meeting."""

    attributes: FloatArray
    features: FloatArray


class Baselines(NamedTuple):
    """`linear` has the regressions for which the training meetings had anything."""

    mean: float
    linear: dict[str, Linear]

    def predict(self, inputs: Inputs) -> dict[str, FloatArray]:
        """With no attributes, that model is the mean. With no features, that one is unknown."""
        level = np.full(len(inputs.features), self.mean)
        found = {MEAN: level, ATTRIBUTES: level, FEATURES: level * np.nan}
        for name, model in self.linear.items():
            table = getattr(inputs, name)
            found[name] = np.where(
                _present(name, table), model.score(table)[:, 0].clip(0, 1), np.nan
            )
        return found


def meeting_features(results: Sequence[MeetingResult]) -> pd.DataFrame:
    """Each feature's mean over a meeting's segments, for the features that any meeting has."""
    means = [result.tables.features.drop(columns=SEGMENT_KEYS).mean() for result in results]
    return pd.DataFrame(means, dtype=float).dropna(axis=1, how="all").sort_index(axis=1)


def fit_baselines(
    inputs: Inputs, labels: FloatArray, teams: IntArray, train: BoolArray, seed: int
) -> Baselines:
    """Fitted on the rows `train`, scaling, imputation and the choice of a penalty included."""
    linear = {}
    for name, table in inputs._asdict().items():
        rows = train & _present(name, table)
        if table.shape[1] and len(np.unique(teams[rows])) > 1:
            folds = team_folds(
                teams[rows], np.ones((rows.sum(), 1)), _PENALTY_FOLDS, default_rng(seed)
            )
            tuned, _ = tune(RIDGE, {0: table[rows].astype(float)}, labels[rows, None], folds)
            linear[name] = tuned.models[0]
    return Baselines(float(labels[train].mean()), linear)


def _present(name: str, table: FloatArray) -> BoolArray:
    """An unknown attribute counts as average, but no features at all give no score."""
    return np.asarray(np.isfinite(table).any(axis=1) | (name == ATTRIBUTES))
