"""Late fusion: a model for each modality, and one calibrated score from those that are present.

Classifiers are calibrated by Platt scaling, and their probabilities are averaged. The joint model
fuses ridge regressions of the continuous values in the same way.

Scores have shape (segment, column), and are NaN where a segment lacks the modality.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from teamsignals.cohesion.dataset import WORDS, Modality
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.learn.linear import (
    RIDGE,
    Family,
    Tuned,
    class_weights,
    fit_logistic,
    sigmoid,
    tune,
)
from teamsignals.learn.validation import team_folds
from teamsignals.learn.vocabulary import fold_columns, widened
from teamsignals.measure.moments import mean

INNER_FOLDS = 4  # for tuning and calibration, by convention
_MIN_SLOPE = 0.1  # calibration may flatten a model, but never reverses it
_NEWTON_STEPS = 6  # of Platt scaling
_EPSILON = 1e-6  # keeps a fused probability from 0 and 1, where its logit is infinite
_CLOCK_PENALTY = 1.0  # scikit-learn's default; two terms need little
_STACKING_PENALTY = 4.0  # for each term; a middle value of `linear.PENALTIES`

# The joint model learns the sum and the difference of the social and task values with a penalty
# each, so either target borrows from the other as far as the training teams bear that out.
_SUM_AND_DIFFERENCE = np.array([[1.0, 1.0], [1.0, -1.0]]) / np.sqrt(2)

Scores: TypeAlias = Mapping[str, FloatArray]


@dataclass(frozen=True)
class Panel:
    """An ensemble of one model for each modality, with their out-of-fold scores in training.

    `held_out` and the training rows' `labels` calibrate any combination of modalities.
    """

    models: dict[str, Tuned]
    held_out: Scores
    labels: FloatArray
    teams: IntArray

    def scores(self, modalities: Mapping[str, Modality]) -> dict[str, FloatArray]:
        return {
            name: np.where(data.present[:, None], self.models[name].score(data.tables), np.nan)
            for name, data in modalities.items()
        }


# Fuses the named modalities. Returns the segments' scores, the out-of-fold scores of the training
# rows that have all those modalities, and the mask of those rows.
_Fuser: TypeAlias = Callable[
    [Panel, Scores, Sequence[str]], tuple[FloatArray, FloatArray, BoolArray]
]


@dataclass(frozen=True)
class Scale:
    """The joint model's transform of values (segment, target): standardised, then rotated."""

    centre: FloatArray
    spread: FloatArray
    lowest: FloatArray
    highest: FloatArray

    def encode(self, values: FloatArray) -> FloatArray:
        return self._rotated((values - self.centre) / self.spread)

    def decode(self, scores: FloatArray) -> FloatArray:
        return np.clip(self._rotated(scores) * self.spread + self.centre, self.lowest, self.highest)

    def _rotated(self, columns: FloatArray) -> FloatArray:
        return columns @ _SUM_AND_DIFFERENCE if len(self.centre) == 2 else columns


def fit_panel(
    family: Family,
    modalities: Mapping[str, Modality],
    labels: FloatArray,
    teams: IntArray,
    rng: Generator,
) -> Panel:
    """Tune each modality's window and penalty on inner folds by team, and fit it."""
    models, held_out = {}, {}
    strata = np.column_stack([labels[:, 0] > 0, labels[:, 0] <= 0]).astype(float)
    for name, modality in modalities.items():
        rows = modality.present
        tables, columns = modality.rows(rows).tables, np.ones(len(modality.features), bool)
        if name == WORDS:
            columns = fold_columns(modality.features, tables[0.0], teams[rows])
            tables = {0.0: tables[0.0][:, columns]}
        # Words draw from a generator of their own, so that they move no other model's folds.
        draws = rng.spawn(1)[0] if name == WORDS else rng
        folds = team_folds(teams[rows], strata[rows], INNER_FOLDS, draws)
        held_out[name] = np.full(labels.shape, np.nan)
        tuned, held_out[name][rows] = tune(family, tables, labels[rows], folds)
        whole = {window: widened(model, columns) for window, model in tuned.models.items()}
        models[name] = replace(tuned, models=whole)
    return Panel(models, held_out, labels, teams)


def fit_joint(
    modalities: Mapping[str, Modality], values: FloatArray, teams: IntArray, rng: Generator
) -> tuple[Panel, Scale]:
    """Fit a ridge regression of `values` for each modality, at the study's window."""
    spread = values.std(axis=0)
    scale = Scale(values.mean(axis=0), spread + (spread == 0), values.min(0), values.max(0))
    first_window = {
        name: Modality(data.features, dict([next(iter(data.tables.items()))]), data.present)
        for name, data in modalities.items()
    }
    return fit_panel(RIDGE, first_window, scale.encode(values), teams, rng), scale


def calibrated(panel: Panel, scores: Scores) -> tuple[Panel, dict[str, FloatArray]]:
    """Apply each modality's Platt scaling to a panel of classifiers and to its logits."""
    slopes = {}
    for name, held_out in panel.held_out.items():
        rows = ~np.isnan(held_out[:, 0])
        slopes[name] = _platt_slope(held_out[rows], panel.labels[rows])
    scaled = {name: panel.held_out[name] * slope for name, slope in slopes.items()}
    return (
        Panel(panel.models, scaled, panel.labels, panel.teams),
        {name: logits * slopes[name] for name, logits in scores.items()},
    )


def fuse(join: _Fuser, panel: Panel, scores: Scores, names: Sequence[str]) -> FloatArray:
    """Score each segment by joining whichever of the modalities `names` it has."""
    fused = np.full(scores[names[0]].shape, np.nan)
    for mix, rows in modality_combinations(scores, names):
        fused[rows] = join(panel, scores, mix)[0][rows]
    return fused


def modality_combinations(
    scores: Scores, names: Sequence[str]
) -> Iterator[tuple[list[str], BoolArray]]:
    """Yield each combination of `names` that some segments have, with those segments' mask."""
    present = ~np.isnan(np.column_stack([scores[name][:, 0] for name in names]))
    for mix in np.unique(present, axis=0):
        if mix.any():
            yield np.array(names)[mix].tolist(), np.asarray((present == mix).all(axis=1))


def mean_probability(
    panel: Panel, scores: Scores, names: Sequence[str]
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Fuse logits by their mean probability, recalibrated as a mean is underconfident."""

    def fused(logits: Scores) -> FloatArray:
        return _logit(np.mean([sigmoid(logits[name]) for name in names], axis=0))

    held_out = fused(panel.held_out)
    rows = ~np.isnan(held_out[:, 0])
    slope = _platt_slope(held_out[rows], panel.labels[rows]) if len(names) > 1 else 1.0
    return fused(scores) * slope, held_out[rows] * slope, rows


def plain_mean(scores: Scores, names: Sequence[str]) -> FloatArray:
    """Fuse as the cohesion paper does: the mean of the uncalibrated probabilities present."""
    return _logit(mean(np.array([sigmoid(scores[name]) for name in names]), axis=0))


def mean_value(
    panel: Panel, scores: Scores, names: Sequence[str]
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Fuse standardised predictions by their mean, rescaled by least squares."""
    held_out, fused = (np.mean([s[n] for n in names], axis=0) for s in (panel.held_out, scores))
    rows = ~np.isnan(held_out[:, 0])
    held_out = held_out[rows]
    slope = (1 + (held_out * panel.labels[rows]).sum(axis=0)) / (1 + (held_out**2).sum(axis=0))
    slope = np.maximum(slope, _MIN_SLOPE)
    return fused * slope, held_out * slope, rows


def with_interactions(panel: Panel, scores: Scores, names: Sequence[str]) -> FloatArray:
    """Stack a logistic regression on the first column's logits and their pairwise products."""

    def terms(logits: Scores) -> FloatArray:
        main = [logits[name][:, 0] for name in names]
        return np.nan_to_num(np.column_stack([*main, *(a * b for a, b in combinations(main, 2))]))

    table = terms(panel.held_out)
    model = fit_logistic(table, panel.labels[:, :1], np.array([_STACKING_PENALTY * len(table.T)]))
    known = ~np.isnan([scores[name][:, :1] for name in names]).all(axis=0)
    return np.where(known, model.score(terms(scores)), np.nan)


def stacked(held_out: FloatArray, labels: FloatArray, scores: FloatArray) -> FloatArray:
    """Stack a logistic regression on a model's logit and the clock's, both (segment, 2).

    Neither is ever reversed: one whose weight comes out negative is dropped.
    """
    rows = ~np.isnan(held_out).any(axis=1)
    model = fit_logistic(held_out[rows], labels[rows], np.array([_CLOCK_PENALTY]))
    model = replace(model, weights=model.weights.clip(0))
    return np.where(np.isnan(scores).any(axis=1), np.nan, model.score(scores)[:, 0])


def _logit(probability: FloatArray) -> FloatArray:
    probability = probability.clip(_EPSILON, 1 - _EPSILON)
    return np.asarray(np.log(probability / (1 - probability)))


def _platt_slope(logits: FloatArray, labels: FloatArray) -> FloatArray:
    """Fit Platt scaling with no intercept, under a prior of 1 ± 1 that steadies a small study."""
    weight, slope = class_weights(labels) * logits, np.zeros(labels.shape[1])
    for _ in range(_NEWTON_STEPS):  # from zero, Newton's steps approach it from one side
        probability = sigmoid(logits * slope)
        gradient = (weight * (labels - probability)).sum(axis=0) + 1 - slope
        slope += gradient / ((weight * logits * probability * (1 - probability)).sum(axis=0) + 1)
    return np.maximum(slope, _MIN_SLOPE)
