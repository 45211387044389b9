"""metrics.csv: each figure's mean over repeats, with its interval over resampled teams."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from teamsignals.cohesion.dataset import JOINT, MEAN, Modality
from teamsignals.cohesion.targets import Targets
from teamsignals.cohesion.validation import Validation, fusable
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.learn import metrics
from teamsignals.learn.intervals import estimate, team_draws
from teamsignals.learn.metrics import ALL, SHARED
from teamsignals.measure.moments import mean


class _Figure(NamedTuple):
    """A metric in each resample, and the segments and teams that it rests on."""

    draws: FloatArray
    n: int
    teams: int


# By subset, target and model, and then by metric.
_Measured: TypeAlias = dict[tuple[str, str, str], dict[str, _Figure]]


def metrics_table(
    modalities: Mapping[str, Modality], targets: Targets, found: Validation, seed: int
) -> pd.DataFrame:
    """All figures share one set of resamples, so that their differences are paired."""
    used = found.folds[0] >= 0
    teams = np.full(len(used), -1)
    teams[used] = np.unique(targets.groups[used], return_inverse=True)[1]
    draws = team_draws(teams.max() + 1, seed)
    meetings = pd.factorize(targets.segments["meeting"])[0]

    def figures(target: str, model: str, rows: BoolArray) -> dict[str, _Figure]:
        kinds = {metrics.regression_metrics: target}
        if target in targets.labels:
            kinds = {metrics.ranking_metrics: target, metrics.probability_metrics: target}
        elif model == JOINT:  # how well it tells high from low, to set beside the classifiers
            kinds[metrics.ranking_metrics] = _labelled(target)
        own = {}
        for measure, judged in kinds.items():
            truth = targets.truth(judged)
            if not (at := rows & ~np.isnan(truth)).any():
                continue
            repeats = [
                measure(metrics.HeldOut(truth[at], p[at], teams[at], meetings[at], f[at]), draws)
                for p, f in zip(found.predictions[target, model], found.folds, strict=True)
            ]
            for name in repeats[0]:
                averaged = mean(np.array([repeat[name] for repeat in repeats]), axis=0)
                own[name] = _Figure(averaged, int(at.sum()), len(np.unique(teams[at])))
        return own

    names = fusable(modalities)
    shared = np.all([modalities[name].present for name in names], axis=0)
    scored = {key: ~np.isnan(own[0]) for key, own in found.predictions.items()}
    measured: _Measured = {(ALL, *key): figures(*key, rows) for key, rows in scored.items()}
    for key, rows in scored.items() if len(names) > 1 else ():
        same = shared[rows].all()
        measured[SHARED, *key] = dict(measured[ALL, *key]) if same else figures(*key, rows & shared)
    _add_gains(measured, names)
    table = []
    for (subset, target, model), own in measured.items():
        for name, figure in own.items():
            table.append(
                (target, model, subset, name, *estimate(figure.draws, figure.teams), figure.n)
            )
        if subset == ALL and (target, model) in found.p:
            p, n = found.p[target, model], own["auc"].n
            table.append((target, model, subset, "permutation_p", p, np.nan, np.nan, n))
    return pd.DataFrame(table, columns=metrics.COLUMNS)


def _labelled(target: str) -> str:
    return target.partition("_")[0]


def _add_gains(measured: _Measured, names: list[str]) -> None:
    """Paired differences: from the mean, and from the best modality on the shared segments."""
    for (subset, target, model), own in measured.items():
        if model == JOINT and own:
            plain = measured[subset, target, MEAN]["mae"]
            own["mae_gain"] = plain._replace(draws=plain.draws - own["mae"].draws)
        if subset == SHARED and "auc" in own and model not in names:
            alone = [measured[SHARED, _labelled(target), name]["auc"] for name in names]
            best = max(alone, key=lambda figure: np.nan_to_num(figure.draws[0]))
            if best.n == own["auc"].n:
                own["auc_gain"] = best._replace(draws=own["auc"].draws - best.draws)
