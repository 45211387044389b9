"""The tables of an evaluation, from its rounds by target."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.learn.intervals import estimate, team_draws, team_sums
from teamsignals.learn.metrics import ALL, COLUMNS, SHARED, HeldOut, regression_metrics
from teamsignals.measure.moments import mean, ratio
from teamsignals.performance.findings import MEAN, NETWORK, SELECTED
from teamsignals.performance.validation import Round

Rounds: TypeAlias = Mapping[str, Sequence[Round]]


def predictions_table(rounds: Rounds, keys: pd.DataFrame) -> pd.DataFrame:
    """`keys` has each meeting's meeting, team, start and end. Only `selected` has an interval."""
    parts = []
    for target, repeats in rounds.items():
        for repeat, own in enumerate(repeats, 1):
            for model, values in own.held_out.items():
                margin = np.array(own.margins)[own.folds] if model == SELECTED else np.nan
                part = keys.assign(target=target, model=model, repeat=repeat, fold=own.folds + 1)
                low, high = ((values + side * margin).clip(0, 1) for side in (-1, 1))
                parts.append(part.assign(label=own.labels, prediction=values, low=low, high=high))
    return pd.concat(parts, ignore_index=True).dropna(subset="prediction")


def metrics_table(rounds: Rounds, seed: int) -> pd.DataFrame:
    """Each model on all that it scored, and on the meetings that all scored if those are fewer."""
    rows = []
    for subset in (ALL, SHARED):
        for target, repeats in rounds.items():
            draws = team_draws(int(repeats[0].teams.max()) + 1, seed)
            scored: dict[str, BoolArray] = {
                model: np.isfinite(np.sum([own.held_out[model] for own in repeats], axis=0))
                for model in repeats[0].held_out
            }
            scored = {model: own for model, own in scored.items() if own.any()}
            shared: BoolArray = np.logical_and.reduce(list(scored.values()))
            if subset == SHARED:
                scored = dict.fromkeys(scored, shared) if 0 < shared.mean() < 1 else {}
            for model, kept in scored.items():
                found = [dict(_metrics(own, model, kept, draws)) for own in repeats]
                teams = len(np.unique(repeats[0].teams[kept]))
                for name in found[0]:
                    figures = mean(np.array([own[name] for own in found]), axis=0)
                    rows.append(
                        (target, model, subset, name, *estimate(figures, teams), kept.sum())
                    )
    return pd.DataFrame(rows, columns=COLUMNS)


def selection_table(rounds: Rounds) -> pd.DataFrame:
    """What each fold's inner validation chose."""
    rows = [
        (target, repeat, fold + 1, "+".join(blend), own.margins[fold])
        for target, repeats in rounds.items()
        for repeat, own in enumerate(repeats, 1)
        for fold, blend in enumerate(own.blends)
    ]
    return pd.DataFrame(rows, columns=["target", "repeat", "fold", "selected", "margin"])


def search_table(repeats: Sequence[Round]) -> pd.DataFrame:
    """Each network's MAE in all inner validations, and the folds that chose it."""
    errors = np.hstack([np.abs(r.inner - r.labels).reshape(len(r.networks), -1) for r in repeats])
    chosen = [own.best_network(fold) for own in repeats for fold in range(own.count)]
    return pd.DataFrame(
        {
            "main_weight": [network.main_weight for network in repeats[0].networks],
            "latents": [network.latents for network in repeats[0].networks],
            "inner_mae": mean(errors),
            "folds": np.bincount(chosen, minlength=len(errors)),
        }
    )


def _metrics(
    own: Round, model: str, rows: BoolArray, draws: FloatArray
) -> Iterator[tuple[str, FloatArray]]:
    def average(values: FloatArray) -> FloatArray:
        sums = team_sums(np.column_stack([values, rows])[rows], own.teams[rows], draws.shape[1])
        return ratio(*(draws @ sums).T)

    def error(name: str) -> FloatArray:
        return np.asarray(np.abs(own.held_out[name] - own.labels))

    numbers = own.teams[rows], np.arange(rows.sum()), own.folds[rows]
    found = regression_metrics(
        HeldOut(own.labels[rows], own.held_out[model][rows], *numbers), draws
    )
    yield from found.items()
    yield "mae_ratio", ratio(found["mae"], average(error(MEAN)))
    if model.startswith(f"{NETWORK}-"):
        yield "mae_change", found["mae"] - average(error(NETWORK))
    if model == SELECTED and np.isfinite(own.margins).all():
        yield "coverage", average((error(model) <= np.array(own.margins)[own.folds]).astype(float))
