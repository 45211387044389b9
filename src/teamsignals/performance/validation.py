"""Nested cross-validation by independent unit, with the models stacked in its inner loop.

Whatever is chosen for a test fold is chosen on the other folds, as predicted by models that saw
neither. A model that leaves out two folds serves as the inner model of both, which halves the
number of fits.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product
from math import ceil, comb
from typing import TypeAlias

import numpy as np
from numpy.random import default_rng

from teamsignals.core.settings import Network, Performance
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.learn.validation import conformal_margin, team_folds
from teamsignals.measure.moments import mean
from teamsignals.performance.baselines import Inputs, fit_baselines
from teamsignals.performance.blueprint import ABLATIONS, Ablation
from teamsignals.performance.fits import Fit, Fitted
from teamsignals.performance.results import (
    MEAN,
    MIN_UNITS,
    NETWORK,
    SELECTED,
    STACK,
    Epoch,
    bounded,
)
from teamsignals.performance.stacking import stack_weights, stacked

_FoldPair: TypeAlias = tuple[int, int]


@dataclass
class Round:
    """One repeat of the nested cross-validation, on one target, in `count` folds.

    The caller trains the networks: it passes the results of `inner_fits` to `take_inner`, and then
    those of `outer_fits` to `take_outer`. `networks` is empty if there is none to train.
    `teams` numbers the independent units, and `model` is the setting of that name. With
    `probabilities`, the labels are 0 and 1.

    Afterwards `held_out` has every model's out-of-fold predictions, and `weights` and `margins`
    have each fold's stack and conformal margin.
    """

    labels: FloatArray
    teams: IntArray
    seed: int
    count: int
    networks: list[Network]
    ablations: list[Ablation]
    model: str = STACK
    probabilities: bool = False
    held_out: dict[str, FloatArray] = field(default_factory=dict)
    weights: list[dict[str, float]] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    histories: list[list[Epoch]] = field(default_factory=list)

    def __post_init__(self) -> None:
        halves = self.labels[:, None] > (0.5 if self.probabilities else np.median(self.labels))
        strata = np.hstack([halves, ~halves]).astype(float)
        self.folds = team_folds(self.teams, strata, self.count, default_rng(self.seed))
        self.count = int(self.folds.max()) + 1
        self._pairs: list[_FoldPair] = []
        if len(np.unique(self.teams)) >= MIN_UNITS:
            self._pairs = list(combinations(range(self.count), 2))
        # (network, test fold, meeting): the predictions on which that fold's choices rest
        self.inner = np.full((len(self.networks), self.count, len(self.labels)), np.nan)

    def inner_fits(self) -> list[Fit]:
        """List a fit for each network and each pair of folds to leave out."""
        return [
            Fit(self.labels, ~np.isin(self.folds, pair), _for_inner_folds(network), self.seed)
            for network, pair in product(self.networks, self._pairs)
        ]

    def take_inner(self, fitted: Iterator[Fitted]) -> None:
        for inner, pair in product(self.inner, self._pairs):
            self._store_inner(inner, pair, next(fitted).predictions)

    def best_network(self, fold: int) -> int:
        """Find the index of the network with the least MAE in a fold's inner validation."""
        errors = mean(np.abs(self.inner[:, fold] - self.labels))
        return int(np.nan_to_num(errors, nan=np.inf).argmin())

    def outer_fits(self) -> list[Fit]:
        """List a fit of each fold's best network, whole and with each ablation."""
        return [
            Fit(
                self.labels,
                self.folds != fold,
                self.networks[self.best_network(fold)],
                self.seed,
                ablation,
            )
            for ablation, fold in self._outer_jobs()
        ]

    def take_outer(self, fitted: Iterator[Fitted], inputs: Inputs) -> None:
        """Store the networks' predictions, fit the baselines, and stack them in each fold."""
        inner_baselines: dict[str, FloatArray] = {}
        for pair in self._pairs:
            for name, predictions in self._baselines(inputs, pair).items():
                inner = inner_baselines.setdefault(name, np.full(self.inner.shape[1:], np.nan))
                self._store_inner(inner, pair, predictions)
        for fold in range(self.count):
            for name, predictions in self._baselines(inputs, (fold,)).items():
                self._store_outer(name, fold, predictions)
        for ablation, fold in self._outer_jobs():
            predictions, history, _ = next(fitted)
            name = ABLATIONS[ablation].model if ablation else NETWORK
            self._store_outer(name, fold, predictions)
            if history and not ablation:
                self.histories.append(history)
        for fold in range(self.count):
            weights, margin = self._select(fold, inner_baselines)
            self.weights.append(weights)
            self.margins.append(margin)
            self._store_outer(SELECTED, fold, stacked(self.held_out, weights))

    def choose_weights(
        self, held_out: Mapping[str, FloatArray], rows: BoolArray | slice = slice(None)
    ) -> dict[str, float]:
        """Weigh the models by their `held_out` predictions of `rows`, unless one is named."""
        if self.model != STACK:
            return {} if self.model == MEAN else {self.model: 1.0}
        return stack_weights(held_out, self.labels[rows], self.teams[rows]) if self._pairs else {}

    def _select(
        self, fold: int, baselines: Mapping[str, FloatArray]
    ) -> tuple[dict[str, float], float]:
        """Choose a fold's weights and conformal margin from its inner predictions."""
        rows = self.folds != fold
        predictions = {name: inner[fold, rows] for name, inner in baselines.items()}
        if self.networks:
            predictions[NETWORK] = self.inner[self.best_network(fold), fold, rows]
        weights = self.choose_weights(predictions, rows)
        if not self._pairs or self.probabilities:
            return weights, np.nan
        errors = stacked(predictions, weights).clip(0, 1) - self.labels[rows]
        return weights, conformal_margin(errors, self.teams[rows])

    def _outer_jobs(self) -> list[tuple[Ablation | None, int]]:
        if not self.networks:
            return []
        return list(product([None, *self.ablations], range(self.count)))

    def _baselines(self, inputs: Inputs, folds: tuple[int, ...]) -> dict[str, FloatArray]:
        train = ~np.isin(self.folds, folds)
        return fit_baselines(inputs, self.labels, self.teams, train, self.seed).predict(inputs)

    def _store_inner(self, inner: FloatArray, pair: _FoldPair, predictions: FloatArray) -> None:
        """File the predictions of each left-out fold as inner ones of the other."""
        for test, other in (pair, pair[::-1]):
            inner[test, self.folds == other] = predictions[self.folds == other]

    def _store_outer(self, model: str, fold: int, predictions: FloatArray) -> None:
        held_out = self.held_out.setdefault(model, np.full(len(self.labels), np.nan))
        test = self.folds == fold
        held_out[test] = bounded(predictions[test], probabilities=self.probabilities)


def most_epochs(settings: Performance, targets: int, *, ablations: bool, search: bool) -> int:
    """Count the most epochs that the fits of all rounds can take."""
    network = settings.network
    inner_fits = len(candidates(settings, search)) * comb(settings.folds, 2)
    inner, outer = inner_fits * _for_inner_folds(network).epochs, settings.folds * network.epochs
    ablated = outer * len(ABLATIONS) if ablations else 0
    return settings.repeats * (targets * (inner + outer) + ablated)


def candidates(settings: Performance, search: bool) -> list[Network]:
    """List the study's network, and with `search` those of every other λ and k."""
    network = settings.network
    if not search:
        return [network]
    grid = product(
        settings.search_main_weights or [network.main_weight],
        settings.search_latents or [network.latents],
    )
    others = [network.model_copy(update={"main_weight": w, "latents": k}) for w, k in grid]
    return list(dict.fromkeys([network, *others]))


def _for_inner_folds(network: Network) -> Network:
    """Halve the schedule of the many fits that only choose weights and margins.

    A shorter fit is a little worse, so the stack errs toward the mean and toward wider intervals.
    """
    return network.model_copy(update={"epochs": ceil(network.epochs / 2)})
