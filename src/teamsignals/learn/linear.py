"""Ridge, logistic and sparse regression, fitted to many columns of labels at once.

A search over penalties and a permutation test refit one table of features thousands of times.
Here the fits share its principal components, and a step of them all is two matrix products.
`tune` chooses the penalty by cross-validation.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import softmax

from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.learn.validation import team_sums
from teamsignals.measure.moments import mean_and_sd, ratio

# Standardised features are clipped here, in SDs, by convention. They have long tails, and one
# outlier must not decide a score.
CLIP_SD = 3.0
_INTERCEPT_PENALTY = 1e-6  # negligible; keeps the intercept defined where there are no rows
_TOLERANCE = 1e-5  # nats of log-likelihood that a further step would gain
_MAX_STEPS = 200  # of conjugate gradients, as a safeguard

_EFFECT_VARIANCE = 0.2  # prior of a sparse effect, over the errors' variance; as susieR's default

# The grid that `tune` searches, strongest first. Each is multiplied by the number of features, so
# that the prior variance of a score does not depend on that number.
PENALTIES = np.array([100.0, 20.0, 4.0, 1.0, 0.2, 0.05])


@dataclass(frozen=True)
class Linear:
    """A linear model of standardised features, for several columns of labels.

    `centre` and `scale` have shape (feature,), `weights` (feature, column), `intercept` (column,).
    """

    centre: FloatArray
    scale: FloatArray
    weights: FloatArray
    intercept: FloatArray

    def score(self, features: FloatArray) -> FloatArray:
        """Compute scores of shape (row, column). A missing feature is mean-imputed."""
        standardised = _standardised(features, self.centre, self.scale)
        return np.asarray(standardised @ self.weights + self.intercept)


# Fits features (row, feature) to labels (row, column), with a penalty for each column.
Fit: TypeAlias = Callable[[FloatArray, FloatArray, FloatArray], Linear]


class Family(NamedTuple):
    """A kind of regression: its fit, and its loss for each column of labels and scores."""

    fit: Fit
    loss: Callable[[FloatArray, FloatArray], FloatArray]


@dataclass(frozen=True)
class Tuned:
    """A model for each column of labels, fitted on the table of features that did best for it.

    `models` has a model for each table that some column chose, with zero weights in the other
    columns. `table` and `penalty`, of shape (column,), are each column's choices.
    """

    models: dict[float, Linear]
    table: FloatArray
    penalty: FloatArray

    def score(self, tables: Mapping[float, FloatArray]) -> FloatArray:
        return np.asarray(sum(model.score(tables[key]) for key, model in self.models.items()))


def tune(
    family: Family, tables: Mapping[float, FloatArray], labels: FloatArray, folds: IntArray
) -> tuple[Tuned, FloatArray]:
    """Choose a table of features and a penalty for each column by cross-validation, and refit.

    Ties go to the first table and the strongest penalty.

    Parameters
    ----------
    family : `LOGISTIC` or `RIDGE`
    tables : mapping to arrays of shape (row, feature)
        Alternative features of the same rows, such as one table for each window length.
    labels : array of shape (row, column)
    folds : array of shape (row,)

    Returns
    -------
    Tuned
        Fitted on all rows.
    array of shape (row, column)
        The out-of-fold scores of the choices.
    """
    rows, columns = labels.shape
    tiled_labels = np.tile(labels, len(PENALTIES))
    best_loss = np.full(columns, np.inf)
    best_table, best_penalty = np.zeros(columns), np.zeros(columns)
    held_out = np.zeros(labels.shape)
    for key, table in tables.items():
        penalties = np.repeat(PENALTIES * table.shape[1], columns)
        scores = np.zeros((rows, len(penalties)))
        for fold in np.unique(folds):
            test = folds == fold
            model = family.fit(table[~test], tiled_labels[~test], penalties)
            scores[test] = model.score(table[test])
        loss = family.loss(tiled_labels, scores)
        best = loss.reshape(-1, columns).argmin(axis=0) * columns + np.arange(columns)
        better = loss[best] < best_loss
        best_loss[better] = loss[best][better]
        best_table[better] = key
        best_penalty[better] = penalties[best][better]
        held_out[:, better] = scores[:, best[better]]
    models = {}
    for key in np.unique(best_table).tolist():
        chosen = best_table == key
        model = family.fit(tables[key], labels[:, chosen], best_penalty[chosen])
        scatter = np.eye(columns)[chosen]
        models[key] = Linear(
            model.centre, model.scale, model.weights @ scatter, model.intercept @ scatter
        )
    return Tuned(models, best_table, best_penalty), held_out


def sigmoid(logit: FloatArray) -> FloatArray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logit))


def class_weights(labels: FloatArray) -> FloatArray:
    """Weight rows so that both classes of a column count equally; 0 if it has only one."""
    high, low = labels.sum(axis=0), (1 - labels).sum(axis=0)
    half = np.where((high > 0) & (low > 0), len(labels) / 2, 0.0)
    return np.asarray(np.where(labels > 0, half / np.maximum(high, 1), half / np.maximum(low, 1)))


def fit_ridge(features: FloatArray, values: FloatArray, penalty: FloatArray) -> Linear:
    """Minimise the squared error plus `penalty` times the sum of squared weights."""
    intercept = values.sum(axis=0) / max(len(values), 1)

    def solve(components: FloatArray, eigenvalues: FloatArray) -> FloatArray:
        return np.vstack([components.T @ values / (eigenvalues[:, None] + penalty), intercept])

    return _fit(features, solve)


def design_effect(residuals: FloatArray, teams: IntArray) -> FloatArray:
    """Estimate how many rows are worth one independent row, for `residuals` of shape (row, ...)."""
    by_team = team_sums(residuals, teams, teams.max() + 1)
    return np.asarray(np.fmax(ratio((by_team**2).sum(axis=0), (residuals**2).sum(axis=0)), 1))


def fit_sparse(features: FloatArray, values: FloatArray, teams: IntArray) -> Linear:
    """Fit a Bayesian single-effect regression to each column of `values` (row, column).

    The model is that one of the features matters. Each feature's slope is weighted by the posterior
    probability that it is the one, so the result is near a constant unless some feature stands out.
    Where a team's rows have similar values, they count as fewer, by the design effect.
    """
    centre, scale, table, offset = _centred_table(features)
    average = values.mean(axis=0)
    centred = values - average
    total = (centred**2).sum(axis=0)
    inflation = design_effect(centred, teams)
    # (feature, column)
    squares, products = (table**2).sum(axis=0)[:, None], table.T @ centred
    slopes = products / (squares + inflation / _EFFECT_VARIANCE)
    explained = np.nan_to_num(ratio(slopes * products, total))
    log_bayes_factors = -0.5 * (
        np.log1p(_EFFECT_VARIANCE * squares / inflation)
        + (len(table) - 1) / inflation * np.log1p(-explained)
    )
    weights = slopes * softmax(log_bayes_factors, axis=0)
    return Linear(centre, scale, weights, average - offset @ weights)


def fit_logistic(
    features: FloatArray, labels: FloatArray, penalty: FloatArray, weight: FloatArray | None = None
) -> Linear:
    """Fit an L2-regularised logistic regression to each column of labels.

    Parameters
    ----------
    features : array of shape (row, feature)
        In any unit; NaN where missing.
    labels : array of shape (row, column)
        0 or 1.
    penalty : array of shape (column,)
        scikit-learn's 1 / C.
    weight : array of shape (row, column), optional
        By default the classes are balanced. Otherwise a fold's base rate would enter its
        intercept, and lower the AUC of scores that are pooled over folds.

    Returns
    -------
    Linear
        Its scores are logits.
    """
    row_weights = class_weights(labels) if weight is None else weight

    def solve(components: FloatArray, eigenvalues: FloatArray) -> FloatArray:
        return _conjugate_gradients(components, eigenvalues, labels, row_weights, penalty)

    return _fit(features, solve)


def _standardised(features: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    scores = np.clip(ratio(features - centre, scale), -CLIP_SD, CLIP_SD)
    return np.where(np.isnan(scores), 0.0, scores)


def _centred_table(features: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Give the features' centre and scale, their z-scores less the offset of clipping, and that."""
    centre, scale = (np.nan_to_num(moment) for moment in mean_and_sd(features, axis=0))
    table = _standardised(features, centre, scale)
    offset = table.sum(axis=0) / max(len(table), 1)
    return centre, scale, table - offset, offset


def _fit(features: FloatArray, solve: Callable[[FloatArray, FloatArray], FloatArray]) -> Linear:
    """Fit on the principal components, since an L2 penalty is invariant to rotation.

    `solve` takes the components (row, component) and their eigenvalues. It returns their weights,
    with the intercept as the last row.
    """
    centre, scale, table, offset = _centred_table(features)
    wide = table.shape[1] > len(table)
    eigenvalues, vectors = np.linalg.eigh(table @ table.T if wide else table.T @ table)
    kept = eigenvalues > 1e-9 * eigenvalues.max(initial=1.0)
    eigenvalues, vectors = eigenvalues[kept], vectors[:, kept]
    solution = solve(vectors * np.sqrt(eigenvalues) if wide else table @ vectors, eigenvalues)
    if wide:
        weights = np.linalg.multi_dot([table.T, vectors / np.sqrt(eigenvalues), solution[:-1]])
    else:
        weights = vectors @ solution[:-1]
    return Linear(centre, scale, weights, solution[-1] - offset @ weights)


# On finite numbers too, OpenBLAS's single-precision products now and then flag an invalid value.
@np.errstate(invalid="ignore")
def _conjugate_gradients(
    components: FloatArray,
    eigenvalues: FloatArray,
    labels: FloatArray,
    weight: FloatArray,
    penalty: FloatArray,
) -> FloatArray:
    """Minimise the penalised log-loss by Polak–Ribière conjugate gradients.

    The preconditioner approximates the Hessian's diagonal, which on principal components is most
    of it. Single precision halves the time, and is far finer than the weights are known.
    """
    rows = max(len(components), 1)
    design = np.vstack([components.T, np.ones(len(components))]).astype(np.float32)
    # From here each column of labels is a row, so that converged ones are cheap to drop.
    ridge = np.column_stack(
        [np.outer(penalty, np.ones(len(eigenvalues))), np.full(len(penalty), _INTERCEPT_PENALTY)]
    )
    eigenvalues = np.append(eigenvalues, rows)
    target, weight = (np.array(a.T, np.float32, order="C") for a in (labels, weight))
    solution, active = np.zeros(ridge.shape), np.arange(len(penalty))
    direction, last_gradient = np.zeros_like(solution), np.zeros_like(solution)
    last_gain, logit = np.ones(len(solution)), np.zeros_like(target)
    for _ in range(_MAX_STEPS):
        probability = sigmoid(logit)
        curvature = weight * probability * (1 - probability)
        gradient = (weight * (probability - target)) @ design.T + ridge * solution[active]
        preconditioned = gradient / (np.outer(curvature.sum(axis=1) / rows, eigenvalues) + ridge)
        gain = np.vecdot(gradient, preconditioned)
        beta = np.maximum(gain - np.vecdot(last_gradient, preconditioned), 0) / last_gain
        direction = beta[:, None] * direction - preconditioned
        if not (going := gain > _TOLERANCE).all():
            active, direction, gradient, gain, ridge, logit, curvature, target, weight = (
                a[going]
                for a in (
                    active,
                    direction,
                    gradient,
                    gain,
                    ridge,
                    logit,
                    curvature,
                    target,
                    weight,
                )
            )
        if not len(active):
            break
        # One Newton step along the direction.
        change = direction.astype(np.float32) @ design
        hessian = np.vecdot(curvature * change, change) + np.vecdot(ridge * direction, direction)
        step = -np.vecdot(gradient, direction) / hessian
        solution[active] += step[:, None] * direction
        logit += step[:, None].astype(np.float32) * change
        last_gradient, last_gain = gradient, gain
    return np.asarray_chkfinite(solution.T)


def _log_loss(labels: FloatArray, logits: FloatArray) -> FloatArray:
    """Sum the class-balanced log-loss of each column."""
    negative_margin = ((1 - 2 * labels) * logits).astype(np.float32)
    losses = np.maximum(negative_margin, 0) + np.log1p(np.exp(-np.abs(negative_margin)))
    return np.asarray((class_weights(labels) * losses).sum(axis=0))


LOGISTIC = Family(fit_logistic, _log_loss)
RIDGE = Family(fit_ridge, lambda values, scores: ((values - scores) ** 2).sum(axis=0))
