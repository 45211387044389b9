"""Combine the models into `selected`: the mean, plus a share of each model's departure from it.

This is stacked regression with shrinkage. The shares are fitted on out-of-fold predictions, so a
model that only memorises gets none. Whether the result has skill is for `skill` to test.
"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import lsq_linear

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.learn.linear import design_effect
from teamsignals.performance.results import ATTRIBUTES, MEAN, SPARSE, WORDS

# A weight's Gaussian prior, chosen on the simulated studies of benchmarks/performance_skill.py.
# One model starts at 1 and the others at 0, since two would count what they share twice. That is
# the first of these that there is: words have had the most skill on real teams, and the sparse
# model already shrinks to the mean where it finds nothing.
_FAVOURITES = (WORDS, SPARSE)
_PRIOR_SD = 0.5
_ITERATIONS = 8  # between the weights and the errors' SD, which settle in about four
_DIGITS = 2  # of a weight, so that a negligible one does not make a model necessary


def stack_weights(
    held_out: Mapping[str, FloatArray], labels: FloatArray, teams: IntArray
) -> dict[str, float]:
    """Fit each model's weight, from 0 to 1, by least squares with a prior.

    `held_out` has out-of-fold predictions by model, `MEAN` among them. Models without weight are
    left out of the result, so an empty one stands for the mean.
    """
    departures = {
        model: departure
        for model, values in held_out.items()
        if (departure := np.nan_to_num(values - held_out[MEAN])).round(9).any()
    }
    if not departures:
        return {}
    design, target = np.column_stack(list(departures.values())), labels - held_out[MEAN]
    favourite = next((model for model in _FAVOURITES if model in departures), None)
    prior = np.array([float(model == favourite) for model in departures])
    weights = np.zeros(len(prior))
    for _ in range(_ITERATIONS):
        errors = target - design @ weights
        strength = np.sqrt(np.mean(errors**2) * design_effect(errors, teams)) / _PRIOR_SD
        with_prior = np.vstack([design, strength * np.eye(len(prior))])
        weights = lsq_linear(with_prior, np.r_[target, strength * prior], (0, 1), "bvls").x
    rounded = zip(departures, weights.round(_DIGITS).tolist(), strict=True)
    return {model: weight for model, weight in rounded if weight > 0}


def stacked(predictions: Mapping[str, FloatArray], weights: Mapping[str, float]) -> FloatArray:
    """Apply `weights`. A model that cannot score a row adds nothing to it."""
    combined = predictions[MEAN].copy()
    for model, weight in weights.items():
        combined += weight * np.nan_to_num(predictions[model] - predictions[MEAN])
    return combined


def can_score(predictions: Mapping[str, FloatArray], weights: Mapping[str, float]) -> BoolArray:
    """Mark the rows that a weighted model of behaviour has scored, or all if none has weight.

    Attributes alone would pass for a judgement of a meeting that nothing could read.
    """
    models = [model for model in weights if model != ATTRIBUTES] or [MEAN]
    return np.asarray(np.isfinite([predictions[model] for model in models]).any(axis=0))
