"""Evaluate the cohesion models on an analyzed study, and tabulate the results.

The entry point is `evaluate_models`. `Findings` holds all that the report and a trained model need.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan

import numpy as np
import pandas as pd

from teamsignals.cohesion.dataset import (
    CLOCK,
    FUSED,
    JOINT,
    MEAN,
    PLAIN,
    Modality,
    Targets,
    agreement,
    modalities,
    ratings_of,
    titles,
    with_vocabulary,
)
from teamsignals.cohesion.validation import (
    NEXT_STEPS,
    Validation,
    cross_validate,
    fusable,
    learnable,
)
from teamsignals.core.errors import Note
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Settings
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.study import Study
from teamsignals.core.terms import CROSS
from teamsignals.learn import metrics
from teamsignals.learn.metrics import ALL, SHARED, Bootstrapped, Measured
from teamsignals.learn.validation import estimate, team_draws
from teamsignals.measure.moments import mean, standardised

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)  # at which ROC curves are tabulated

_CHANCE = 0.5  # AUC
_MIN_WINDOWS_A_SEGMENT = 4  # for a window length to be tried, by convention


@dataclass(frozen=True)
class Tables:
    """The result tables, each written under its name. docs/cohesion.md gives their columns."""

    labels: pd.DataFrame
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    roc: pd.DataFrame
    calibration: pd.DataFrame
    weights: pd.DataFrame
    tuning: pd.DataFrame
    windows: pd.DataFrame
    label_summary: pd.DataFrame
    modalities: pd.DataFrame


@dataclass(frozen=True)
class Findings:
    """An evaluation's results. `agreement` is empty unless meetings were coded twice.

    `joint_by_mix` is as metrics.csv, for the joint model given only the modalities under `model`.
    """

    study: Study
    targets: Targets
    modalities: dict[str, Modality]
    tables: Tables
    joint_by_mix: pd.DataFrame
    agreement: pd.DataFrame
    notes: list[Note]

    @property
    def target_names(self) -> list[str]:
        return list(self.targets.labels)

    @property
    def group_count(self) -> int:
        """The number of independent units that have a value."""
        return len(np.unique(self.targets.groups[self.targets.valued]))

    @property
    def fused(self) -> list[str]:
        """The modalities of the fused model."""
        return fusable(self.modalities)

    @property
    def singles(self) -> list[str]:
        """The models of one modality."""
        return [name for name in self.modalities if name != CROSS]

    @property
    def combinations(self) -> list[str]:
        """The models of several modalities, such as motion+turns."""
        models = self.tables.metrics["model"].unique()
        return [name for name in models if "+" in name and name not in NEXT_STEPS]

    @property
    def paper_models(self) -> list[str]:
        """The cohesion paper's models. With one modality, `FUSED` would only repeat it."""
        return [*self.singles, PLAIN, FUSED] if len(self.fused) > 1 else self.singles

    @property
    def next_steps(self) -> list[str]:
        """Those of the models that the paper only proposes which could be evaluated."""
        models = set(self.tables.metrics["model"])
        return [name for name in (*NEXT_STEPS, JOINT) if name in models]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The numbers of segments that have a value, and of their meetings and teams."""
        known = self.targets.segments[self.targets.valued]
        return {
            "segments": len(known),
            "meetings": known["meeting"].nunique(),
            "teams": known["team"].nunique(),
        }

    @property
    def correlation(self) -> float:
        """Spearman's ρ between the social and the task values."""
        both = pd.DataFrame(self.targets.values).corr("spearman").to_numpy()
        return float(both[0, 1]) if len(both) > 1 else nan

    @property
    def items(self) -> list[str]:
        """The items of ratings.csv that gave the values."""
        used = (r for target in self.targets.values for r in ratings_of(target, self.study))
        return sorted({rating.item for rating in used})


def evaluate_models(
    study: Study,
    results: Sequence[MeetingResult],
    targets: Targets,
    features: Mapping[float, pd.DataFrame],
    threads: int,
    progress: Callable[[float], None],
) -> Findings:
    """Cross-validate every model that the study's modalities allow.

    `features` has a table for each window length in seconds, with the study's window first, and the
    rows of `targets.segments`. `progress` is called with the share done.
    """
    settings = study.settings.cohesion
    by_name = modalities(features)
    if study.settings.words.use:
        by_name = with_vocabulary(by_name, next(iter(features.values())), results)
    usable, notes = learnable(by_name, targets)
    codings = {r.meeting.name: r.coding for r in results if targets.unit == "share"}
    kappas = agreement(codings, settings)
    validation = cross_validate(usable, targets, settings, threads, progress)
    scorer = _Scorer(targets, validation, settings.seed)
    tables, notes = _tabulate(usable, scorer), [*targets.notes, *notes]
    return Findings(study, targets, usable, tables, _joint_by_mix(scorer), kappas, notes)


def windows_to_try(settings: Settings) -> list[float]:
    """List the window lengths, in seconds, that are short enough for a segment."""
    longest = settings.time.segment / _MIN_WINDOWS_A_SEGMENT
    return [float(window) for window in settings.cohesion.windows if window <= longest]


class _Scorer:
    """Measures predictions on one set of bootstrap resamples, so that differences are paired."""

    def __init__(self, targets: Targets, validation: Validation, seed: int) -> None:
        self.targets, self.validation = targets, validation
        used = validation.folds[0] >= 0
        self._teams = np.full(len(used), -1)
        self._teams[used] = np.unique(targets.groups[used], return_inverse=True)[1]
        self._draws = team_draws(self._teams.max() + 1, seed)
        self._meetings = pd.factorize(targets.segments["meeting"])[0]

    def measure(
        self,
        compute: Callable[[metrics.HeldOut, FloatArray], dict[str, FloatArray]],
        target: str,
        repeats: FloatArray,
        rows: BoolArray,
    ) -> dict[str, Bootstrapped]:
        """Compute metrics of predictions (repeat, segment), on the `rows` that have a truth."""
        truth = self.targets.truth(target)
        if not (at := rows & ~np.isnan(truth)).any():
            return {}
        teams, meetings = self._teams[at], self._meetings[at]
        each = [
            compute(metrics.HeldOut(truth[at], values[at], teams, meetings, folds[at]), self._draws)
            for values, folds in zip(repeats, self.validation.folds, strict=True)
        ]
        return metrics.mean_over_repeats(each, teams)

    def of_classifier(self, target: str, model: str, rows: BoolArray) -> dict[str, Bootstrapped]:
        """Measure a classifier, and the AUC that it adds to the clock's on the same `rows`."""
        predictions = self.validation.predictions
        results = self.measure(metrics.ranking_metrics, target, predictions[target, model], rows)
        results |= self.measure(
            metrics.probability_metrics, target, predictions[target, model], rows
        )
        if results and model != CLOCK:
            both, alone = (
                self.measure(metrics.ranking_metrics, target, repeats, rows)
                for repeats in (
                    self.validation.with_clock[target, model],
                    predictions[target, CLOCK],
                )
            )
            for name in ("auc", "auc_within"):
                # A clock that does worse than chance must not make a model's gain look larger.
                baseline = _CHANCE if alone[name].values[0] < _CHANCE else alone[name].values
                gain = both[name].values - baseline
                results[f"{name}_of_clock"] = alone[name]
                results[f"{name}_over_clock"] = both[name]._replace(values=gain)
        return results

    def of_regression(
        self, target: str, repeats: FloatArray, rows: BoolArray
    ) -> dict[str, Bootstrapped]:
        """Measure continuous predictions, and the MAE that they save over both baselines."""
        results = self.measure(metrics.regression_metrics, target, repeats, rows)
        for name, model in (("mae_gain", MEAN), ("mae_over_clock", CLOCK)):
            predicted = self.validation.predictions[target, model]
            if baseline := self.measure(metrics.regression_metrics, target, predicted, rows):
                saved = baseline["mae"].values - results["mae"].values
                results[name] = results["mae"]._replace(values=saved)
        return results

    def of_model(self, target: str, model: str, rows: BoolArray) -> dict[str, Bootstrapped]:
        """Compute every metric that a model has."""
        repeats = self.validation.predictions[target, model]
        if target in self.targets.labels:
            return self.of_classifier(target, model, rows)
        if model != JOINT:
            return self.measure(metrics.regression_metrics, target, repeats, rows)
        # Also how well it tells high from low, to set beside the classifiers.
        ranking = self.measure(metrics.ranking_metrics, _without_unit(target), repeats, rows)
        return self.of_regression(target, repeats, rows) | ranking


def _tabulate(modalities: Mapping[str, Modality], scorer: _Scorer) -> Tables:
    targets, validation = scorer.targets, scorer.validation
    subsets = {ALL: np.ones(len(targets.segments), bool)}
    if len(fusing := fusable(modalities)) > 1:
        subsets[SHARED] = np.all([modalities[name].present for name in fusing], axis=0)
    predictions = pd.concat(_predictions(targets, validation), ignore_index=True)
    classified = predictions[predictions["target"].isin(list(targets.labels))]
    fused = classified[classified["model"] == FUSED].groupby("target", sort=False)
    calibration = [
        metrics.reliability(rows["label"].to_numpy(), rows["prediction"].to_numpy())
        .assign(target=str(target), model=FUSED)
        .set_index(["target", "model"])
        for target, rows in fused
    ]
    tuning = pd.DataFrame(validation.choices).drop(columns="weights")
    tuning[["repeat", "fold"]] += 1
    tuning.loc[[len(modalities[name].tables) == 1 for name in tuning["model"]], "window"] = np.nan
    return Tables(
        targets.table(),
        predictions,
        _metrics(scorer, subsets, fusing),
        pd.concat(_roc(targets, validation, subsets), ignore_index=True),
        pd.concat(calibration).reset_index(),
        pd.concat(_weights(modalities, targets, validation), ignore_index=True),
        tuning,
        _windows(scorer),
        _label_summary(targets),
        _modalities_by_meeting(modalities, targets),
    )


def _predictions(targets: Targets, validation: Validation) -> Iterator[pd.DataFrame]:
    for (target, model), values in validation.predictions.items():
        repeat, row = np.nonzero(~np.isnan(values))
        yield targets.segments.iloc[row].assign(
            target=target,
            model=model,
            repeat=repeat + 1,
            fold=validation.folds[repeat, row] + 1,
            label=targets.truth(target)[row],
            prediction=values[repeat, row],
        )


def _metrics(scorer: _Scorer, subsets: Mapping[str, BoolArray], fused: list[str]) -> pd.DataFrame:
    measured: Measured = {}
    for subset, chosen in subsets.items():
        for key, repeats in scorer.validation.predictions.items():
            rows = ~np.isnan(repeats[0])
            if subset != ALL and chosen[rows].all():
                measured[subset, *key] = dict(measured[ALL, *key])
            else:
                measured[subset, *key] = scorer.of_model(*key, rows & chosen)
    _add_gains(measured, fused)
    for (target, model, name), p in scorer.validation.p.items():
        results = measured[ALL, target, model]
        auc = results["auc_within" if name.endswith("within") else "auc"]
        # With no resamples, it gets no interval. Where the AUC is undefined, so is its test.
        results[name] = auc._replace(values=np.array([nan if np.isnan(auc.values[0]) else p]))
    return metrics.metrics_table(measured)


def _joint_by_mix(scorer: _Scorer) -> pd.DataFrame:
    return metrics.metrics_table(
        {
            (ALL, target, mix): scorer.of_regression(target, repeats, ~np.isnan(repeats[0]))
            for (target, mix), repeats in scorer.validation.joint_by_mix.items()
        }
    )


def _windows(scorer: _Scorer) -> pd.DataFrame:
    """Tabulate each modality's AUC at each window length."""
    rows = []
    for (target, model, window), repeats in sorted(scorer.validation.by_window.items()):
        auc = scorer.measure(metrics.ranking_metrics, target, repeats, ~np.isnan(repeats[0]))["auc"]
        rows.append((target, model, window, *estimate(auc.values, auc.teams), auc.n))
    return pd.DataFrame(rows, columns=["target", "model", "window", "auc", "low", "high", "n"])


def _label_summary(targets: Targets) -> pd.DataFrame:
    """Build the cohesion paper's Table A1, of each label's share of a meeting's segments.

    It gives their mean, SD and Pearson correlations over meetings.
    """
    has_label = {
        f"{target}_{side}": np.where(np.isnan(targets.values[target]), nan, labels == value)
        for target, labels in targets.labels.items()
        for side, value in (("high", 1), ("low", 0))
    }
    shares = pd.DataFrame(has_label).groupby(targets.segments["meeting"].to_numpy()).mean()
    moments = pd.DataFrame({"meetings": shares.count(), "mean": shares.mean(), "sd": shares.std()})
    return moments.join(shares.corr()).reset_index(names="label")


def _modalities_by_meeting(modalities: Mapping[str, Modality], targets: Targets) -> pd.DataFrame:
    """Count each meeting's segments that have a value, and those of them with each modality."""
    segments = targets.segments[["meeting", "team"]].assign(segments=targets.valued)
    parts = [
        segments.assign(modality=name, present=data.present & targets.valued)
        for name, data in modalities.items()
        if name != CROSS
    ]
    keys = ["meeting", "team", "modality"]
    return pd.concat(parts).sort_index(kind="stable").groupby(keys, sort=False).sum().reset_index()


def _without_unit(target: str) -> str:
    return target.partition("_")[0]


def _add_gains(measured: Measured, fused: list[str]) -> None:
    """Add the paired difference in AUC from the best single modality."""
    for (subset, target, model), results in measured.items():
        if subset == SHARED and "auc" in results and model not in (*fused, CLOCK):
            singles = [measured[SHARED, _without_unit(target), name]["auc"] for name in fused]
            best = max(singles, key=lambda auc: np.nan_to_num(auc.values[0]))
            if best.n == results["auc"].n:
                results["auc_gain"] = best._replace(values=results["auc"].values - best.values)


def _roc(
    targets: Targets, validation: Validation, subsets: Mapping[str, BoolArray]
) -> Iterator[pd.DataFrame]:
    """Tabulate each classifier's ROC curve, pooled over folds and averaged over repeats."""
    for subset, chosen in subsets.items():
        for (target, model), repeats in validation.predictions.items():
            rows = chosen & ~np.isnan(repeats[0])
            if target in targets.labels and len(set(labels := targets.labels[target][rows])) > 1:
                curves = [
                    metrics.roc_curve(labels, p[rows], _FALSE_POSITIVE_RATES) for p in repeats
                ]
                yield pd.DataFrame(
                    {
                        "target": target,
                        "model": model,
                        "false_positive_rate": _FALSE_POSITIVE_RATES,
                        "true_positive_rate": np.mean(curves, 0),
                        "subset": subset,
                    }
                )


def _weights(
    modalities: Mapping[str, Modality], targets: Targets, validation: Validation
) -> Iterator[pd.DataFrame]:
    """Tabulate each feature's weight over all folds, and its correlation with the labels."""
    for name, modality in modalities.items():
        table = next(iter(modality.tables.values())).T
        for target, labels in targets.labels.items():
            weights = np.array([c.weights for c in validation.choices if c[:2] == (target, name)])
            paired = [np.where(np.isnan(table + labels), np.nan, side) for side in (table, labels)]
            yield pd.DataFrame(
                {
                    "target": target,
                    "model": name,
                    "feature": modality.features,
                    "title": titles(modality.features),
                    "weight": weights.mean(axis=0),
                    "low": weights.min(axis=0),
                    "high": weights.max(axis=0),
                    "same_sign": (weights * weights.mean(axis=0) > 0).mean(axis=0),
                    "correlation": mean(standardised(paired[0]) * standardised(paired[1])),
                }
            )
