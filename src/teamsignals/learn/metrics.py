"""Metrics of out-of-fold predictions, and the table metrics.csv that both evaluations write.

A metric is computed for every bootstrap resample of teams at once. `draws` comes from
`validation.team_draws`, and each metric has shape (1 + resamples,), with the study's value first.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.learn.validation import estimate, team_sums
from teamsignals.measure.moments import mean, pearson, ratio

ALL = "all"  # the subset of rows that a model scored
SHARED = "shared"  # the subset of rows that every model scored
_COLUMNS = ["target", "model", "subset", "metric", "value", "low", "high", "n"]
_BINS = 10  # of equal width, for the calibration of probabilities, by convention


class HeldOut(NamedTuple):
    """One repeat's out-of-fold predictions. All have shape (row,), and numbers start at 0."""

    label: FloatArray
    prediction: FloatArray
    team: IntArray
    meeting: IntArray
    fold: IntArray


class Bootstrapped(NamedTuple):
    """A metric's `values` in each resample, and the numbers of rows and teams that it rests on."""

    values: FloatArray
    n: int
    teams: int


# By subset, target and model, and then by the metric's name.
Measured: TypeAlias = dict[tuple[str, str, str], dict[str, Bootstrapped]]


def mean_over_repeats(
    repeats: Sequence[Mapping[str, FloatArray]], teams: IntArray
) -> dict[str, Bootstrapped]:
    """Average each metric over repeats. `teams` numbers the team of each row that was scored."""
    n, team_count = len(teams), len(np.unique(teams))
    return {
        name: Bootstrapped(mean(np.array([r[name] for r in repeats]), axis=0), n, team_count)
        for name in repeats[0]
    }


def metrics_table(measured: Measured) -> pd.DataFrame:
    """Build metrics.csv: a row for each metric, with its 95% interval over teams."""
    rows = [
        (target, model, subset, name, *estimate(metric.values, metric.teams), metric.n)
        for (subset, target, model), metrics in measured.items()
        for name, metric in metrics.items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def ranking_metrics(held: HeldOut, draws: FloatArray) -> dict[str, FloatArray]:
    """Compute the AUC as the mean over test folds, pooled over folds, and within meetings."""
    count = draws.shape[1]
    high = team_sums(held.label, held.team, count)
    low = team_sums(1 - held.label, held.team, count)
    wins = _wins(held, count)
    by_fold = []
    for fold in np.unique(held.fold):
        teams = np.unique(held.team[held.fold == fold])
        by_fold.append(_auc(wins[np.ix_(teams, teams)], high[teams], low[teams], draws[:, teams]))
    # A high row's rank in its meeting, less its rank among the highs there, counts the lows below.
    rank = _ranks(held.prediction, held.meeting)
    lows_below = rank - _ranks(held.prediction, held.meeting, held.label)
    lows_in_meeting = np.bincount(held.meeting, 1 - held.label)[held.meeting]
    pairs = np.column_stack([lows_below, lows_in_meeting]) * held.label[:, None]
    return {
        "auc": mean(np.array(by_fold), axis=0),
        "auc_pooled": _auc(wins, high, low, draws),
        "auc_within": ratio(*resampled_sums(pairs, held.team, draws)),
    }


def probability_metrics(held: HeldOut, draws: FloatArray) -> dict[str, FloatArray]:
    """Compute precision, recall and F1 at 0.5, the Brier score and expected calibration error."""
    positive, error = held.prediction >= 0.5, held.prediction - held.label
    bins = _bin(held.prediction)[:, None] == np.arange(_BINS)
    terms = [np.ones(len(error)), positive, held.label, positive * held.label, error**2]
    rows = np.column_stack([*terms, bins * error[:, None]])
    n, predicted, actual, hits, squares, *bin_errors = resampled_sums(rows, held.team, draws)
    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, actual),
        "f1": ratio(2 * hits, predicted + actual),
        "brier": ratio(squares, n),
        "ece": ratio(np.abs(bin_errors).sum(axis=0), n),
    }


def regression_metrics(held: HeldOut, draws: FloatArray) -> dict[str, FloatArray]:
    """Compute MAE, RMSE and R²."""
    error, centred = held.prediction - held.label, held.label - held.label.mean()
    terms = np.column_stack([np.abs(error), error**2, centred, centred**2, np.ones(len(error))])
    absolute, squared, total, squares, n = resampled_sums(terms, held.team, draws)
    return {
        "mae": ratio(absolute, n),
        "rmse": np.sqrt(ratio(squared, n)),
        "r2": 1 - ratio(squared, np.round(squares - ratio(total**2, n), 12)),
    }


def spearman_within_folds(held: HeldOut, draws: FloatArray) -> FloatArray:
    """Compute Spearman's ρ with each fold's mean rank removed; 0 for constant predictions.

    A training mean falls when good teams are left out, so a ρ that compares predictions across
    folds is negative for a model without skill. Resamples keep the ranks of the whole study.
    """
    ranks = pd.DataFrame({"label": held.label, "prediction": held.prediction}).rank()
    a, b = (ranks - ranks.groupby(held.fold).transform("mean")).to_numpy().T
    if a.any() and not b.any():
        return np.zeros(len(draws))
    terms = np.column_stack([np.ones(len(a)), a, b, a * a, b * b, a * b])
    return pearson(resampled_sums(terms, held.team, draws), least=3, precision=1e-12)


def resampled_sums(terms: FloatArray, teams: IntArray, draws: FloatArray) -> FloatArray:
    """Sum `terms` of shape (row, term) in each resample, to shape (term, 1 + resamples)."""
    return (draws @ team_sums(terms, teams, draws.shape[1])).T


def roc_curve(labels: FloatArray, scores: FloatArray, false_rates: FloatArray) -> FloatArray:
    """Interpolate the true positive rate at each of the given false positive rates."""
    _, level = np.unique(-scores, return_inverse=True)
    false, true = (np.r_[0, np.bincount(level, kind).cumsum()] for kind in (1 - labels, labels))
    return np.asarray(np.interp(false_rates, false / false[-1], true / true[-1]))


def reliability(labels: FloatArray, probabilities: FloatArray) -> pd.DataFrame:
    """Tabulate a reliability diagram: each bin's mean `prediction`, share `observed` and `n`."""
    bins = pd.DataFrame({"prediction": probabilities, "observed": labels}).groupby(
        _bin(probabilities)
    )
    return bins.mean().assign(n=bins.size()).reset_index(drop=True)


def _wins(held: HeldOut, count: int) -> FloatArray:
    """Count how often a high row of team i outranks a low row of team j. A tie counts half."""
    levels, level = np.unique(held.prediction, return_inverse=True)
    lows = np.zeros((len(levels), count))
    np.add.at(lows, (level, held.team), 1 - held.label)
    beaten, high = lows.cumsum(axis=0) - lows / 2, held.label > 0
    return team_sums(beaten[level[high]], held.team[high], count)


def _auc(wins: FloatArray, high: FloatArray, low: FloatArray, draws: FloatArray) -> FloatArray:
    return ratio(np.vecdot(draws @ wins, draws), (draws @ high) * (draws @ low))


def _ranks(values: FloatArray, *within: FloatArray | IntArray) -> FloatArray:
    series = pd.Series(values)
    return (series.groupby(list(within)) if within else series).rank().to_numpy()


def _bin(probabilities: FloatArray) -> IntArray:
    return np.asarray(np.minimum((probabilities * _BINS).astype(int), _BINS - 1))
