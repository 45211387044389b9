"""Evaluate every performance model on a labelled study, and fit them all on the whole of it.

`evaluate` runs the nested cross-validation of `validation.Round` for each target and repeat.
`evaluation_tables` tabulates it, and `whole_model` builds what `train` saves.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core.errors import Note
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Settings
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.units import Units, study_units
from teamsignals.learn import metrics
from teamsignals.learn.metrics import ALL, SHARED
from teamsignals.learn.provenance import recording_keys
from teamsignals.learn.validation import conformal_margin, team_draws
from teamsignals.learn.vocabulary import (
    MIN_FOLD_TEAMS,
    MIN_TEAMS,
    is_word_measure,
    shared_words,
    word_table,
)
from teamsignals.measure.moments import mean, ratio
from teamsignals.performance.baselines import (
    REGRESSIONS,
    Inputs,
    Profile,
    Vocabulary,
    fit_baselines,
    meeting_features,
    profile,
)
from teamsignals.performance.fits import Fit, Fitted, Trainer
from teamsignals.performance.label import two_levels
from teamsignals.performance.model import Description, Model, checkpoint_hash
from teamsignals.performance.results import (
    MEAN,
    NETWORK,
    PERFORMANCE,
    SELECTED,
    STACK,
    WITHOUT_VITALITY,
    Epoch,
    Findings,
    Trained,
)
from teamsignals.performance.scoring import correlates
from teamsignals.performance.skill import skill_p_values
from teamsignals.performance.validation import Round, candidates
from teamsignals.pipeline.cache_keys import Fingerprints
from teamsignals.pipeline.executor import part_of

_MIN_RANKED = 4  # meetings in the average fold, to rank within folds; by convention
_TIE_DIGITS = 9  # predictions that agree to these differ by rounding error alone

_Rounds: TypeAlias = Mapping[str, Sequence[Round]]  # by target, a round for each repeat


@dataclass(frozen=True)
class Labelled:
    """The meetings that have a label, in the order of the rows of `labels`."""

    results: list[MeetingResult]
    labels: pd.DataFrame

    @cached_property
    def units(self) -> Units:
        return study_units(self.results)

    @cached_property
    def levels(self) -> dict[str, tuple[float, float]]:
        """The lower and higher value of each target that has only two."""
        found = {target: two_levels(self.labels[target].to_numpy()) for target in self.targets}
        return {target: levels for target, levels in found.items() if levels}

    @property
    def targets(self) -> list[str]:
        return [target for target in (PERFORMANCE, WITHOUT_VITALITY) if target in self.labels]

    def target(self, name: str) -> FloatArray:
        """Give what the models predict: a target's labels, as 0 and 1 if it has two values."""
        values = self.labels[name].to_numpy()
        return (
            (values > np.mean(self.levels[name])).astype(float) if name in self.levels else values
        )

    @cached_property
    def _profiles(self) -> list[Profile]:
        return list(map(profile, self.results))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self._profiles)

    @cached_property
    def _means(self) -> pd.DataFrame:
        return meeting_features(self.results)

    @cached_property
    def features(self) -> pd.DataFrame:
        """Each meeting's nonverbal features."""
        return self._means.drop(columns=[c for c in self._means.columns if is_word_measure(c)])

    @cached_property
    def inputs(self) -> Inputs:
        """The inputs of the folds, each of which chooses its words among these."""
        return self._inputs(MIN_FOLD_TEAMS)

    @cached_property
    def saved_inputs(self) -> Inputs:
        """The inputs of the saved model, which have only words that enough teams used."""
        return self._inputs(MIN_TEAMS)

    def _inputs(self, least_teams: int) -> Inputs:
        attributes = list(map(self.vocabulary.encode, self._profiles))
        counts = [r.words.team if r.words else {} for r in self.results]
        names = list(filter(is_word_measure, self._means.columns))
        names += shared_words(counts, self.units.numbers(self.labels["team"]), least_teams)
        words = word_table(names, self._means, counts)
        return Inputs(np.array(attributes), self.features.to_numpy(float), words, names)

    def notes(self, settings: Settings) -> Iterator[Note]:
        """Note the baselines that have nothing to learn from."""
        if not self.vocabulary.varied:
            text = "Teams do not differ in size, task type or roles, so that model is the mean."
            yield Note("Attributes", text)
        if self.features.empty:
            yield Note(
                "Features",
                f"No meeting has a segment with two people, which takes "
                f"{settings.time.segment / 2:g} seconds, so the models on features are left out. "
                "For short recordings, lower time.segment.",
            )


@dataclass(frozen=True)
class Evaluation:
    """The `rounds` by target, and the `network` of all meetings if one was trained.

    `p_values` are those of the test of skill, by target and model. `backbone` is how the networks
    used the ResNet, if they read pictures.
    """

    rounds: dict[str, list[Round]]
    p_values: dict[str, dict[str, float]]
    network: Trained | None = None
    backbone: Literal["frozen", "end-to-end"] | None = None

    @cached_property
    def weights(self) -> dict[str, float]:
        """The stack for the whole study, with the test folds as inner validation."""
        repeats = self.rounds[PERFORMANCE]
        models = [model for model in (MEAN, *REGRESSIONS, NETWORK) if model in repeats[0].held_out]
        held_out = {model: _mean_prediction(repeats, model) for model in models}
        return repeats[0].choose_weights(held_out)

    @property
    def margin(self) -> float:
        """The half-width of a prediction interval, from the out-of-fold errors of `selected`."""
        repeats = self.rounds[PERFORMANCE]
        if repeats[0].probabilities:
            return np.nan
        errors = np.concatenate([r.held_out[SELECTED] - r.labels for r in repeats])
        return conformal_margin(errors, np.tile(repeats[0].teams, len(repeats)))

    @property
    def histories(self) -> list[list[Epoch]]:
        return self.rounds[PERFORMANCE][0].histories


def evaluate(
    data: Labelled,
    settings: Settings,
    trainer: Trainer | None,
    *,
    ablations: bool,
    search: bool,
    final: bool,
    progress: Callable[[float], None],
) -> Evaluation:
    """Cross-validate every model on each target. With no `trainer`, the network is left out.

    `ablations` also trains the network without each of its parts, `search` chooses its λ and k in
    the inner folds, and `final` also trains it on every meeting.
    """
    options, teams = settings.performance, data.units.numbers(data.labels["team"])
    networks = candidates(options, search) if trainer else []
    blueprint = trainer.blueprint(options.network) if trainer else None
    parts = blueprint.ablations if blueprint and ablations else []
    rounds = {
        target: [
            Round(
                data.target(target),
                teams,
                options.seed + repeat,
                options.folds,
                networks,
                parts if target == PERFORMANCE else [],
                options.model,
                probabilities=target in data.levels,
            )
            for repeat in range(options.repeats)
        ]
        for target in data.targets
    }
    all_rounds = [round_ for repeats in rounds.values() for round_ in repeats]
    inner = [fit for round_ in all_rounds for fit in round_.inner_fits()]

    def outer() -> list[Fit]:
        fits = [fit for round_ in all_rounds for fit in round_.outer_fits()]
        if trainer and final:
            best = _search_table(rounds[PERFORMANCE])["inner_mae"].fillna(np.inf).argmin()
            every_meeting = np.ones(len(teams), bool)
            fits.append(Fit(all_rounds[0].labels, every_meeting, networks[best], options.seed))
        return fits

    def train(fits: list[Fit], start: float, end: float) -> Iterator[Fitted]:
        return iter(trainer.run(fits, part_of(progress, start, end)) if trainer else ())

    # Fits are trained together, to keep every core busy. Only a search makes the outer ones wait.
    searched = len(networks) > 1
    epochs = [sum(fit.settings.epochs for fit in fits) for fits in (inner, outer())]
    first_share = epochs[0] / sum(epochs) if searched else 1.0
    fitted = train(inner if searched else inner + outer(), 0, first_share)
    for round_ in all_rounds:
        round_.take_inner(fitted)
    if searched:
        fitted = train(outer(), first_share, 1)
    for round_ in all_rounds:
        round_.take_outer(fitted, data.inputs)
    return Evaluation(
        rounds,
        {target: skill_of(rounds[target], data.inputs, options.permutations) for target in rounds},
        next((last.trained for last in fitted), None),
        blueprint.rgb if blueprint else None,
    )


def evaluation_tables(data: Labelled, evaluation: Evaluation) -> dict[str, pd.DataFrame]:
    """Build the result tables, by the names of their files."""
    start, end = np.array([(result.start, result.end) for result in data.results]).T
    keys = data.labels[["meeting", "team"]].assign(start=start, end=end)
    rounds, first = evaluation.rounds, evaluation.rounds[PERFORMANCE][0]
    tables = {
        "labels": data.labels,
        "predictions": _predictions_table(rounds, keys),
        "metrics": measure_rounds(evaluation),
        "selection": _selection_table(rounds),
    }
    if len(first.networks) > 1:
        tables["search"] = _search_table(rounds[PERFORMANCE])
    return tables


def skill_of(repeats: Sequence[Round], inputs: Inputs, permutations: int) -> dict[str, float]:
    """Test one target's models. `selected` has the p value of the model that the settings name."""
    first = repeats[0]
    network = _mean_prediction(repeats, NETWORK) if first.networks else None
    p_values = skill_p_values(
        inputs, first.labels, first.teams, network, permutations=permutations, seed=first.seed
    )
    if p_values and first.model != STACK:
        p_values[SELECTED] = p_values.get(first.model, 1.0)
    return p_values


def measure_rounds(evaluation: Evaluation) -> pd.DataFrame:
    """Build metrics.csv: each model on all that it scored, and on what all scored if less."""
    measured: metrics.Measured = {}
    for subset in (ALL, SHARED):
        for target, repeats in evaluation.rounds.items():
            teams = repeats[0].teams
            draws = team_draws(int(teams.max()) + 1, repeats[0].seed)
            for model, rows in _scored_rows(repeats, subset).items():
                by_repeat = [_round_metrics(round_, model, rows, draws) for round_ in repeats]
                if subset == ALL and model in (p_values := evaluation.p_values[target]):
                    for of_repeat in by_repeat:
                        of_repeat["permutation_p"] = np.array([p_values[model]])
                measured[subset, target, model] = metrics.mean_over_repeats(by_repeat, teams[rows])
    return metrics.metrics_table(measured)


def whole_model(
    data: Labelled,
    findings: Findings,
    evaluation: Evaluation,
    trainer: Trainer | None,
    skill: Sequence[tuple[str, str, str]],
    files: Fingerprints,
) -> Model:
    """Fit the baselines on every meeting, and assemble the model that `train` saves."""
    first, network = evaluation.rounds[PERFORMANCE][0], evaluation.network
    every_meeting = np.ones(len(first.labels), bool)
    baselines = fit_baselines(
        data.saved_inputs, first.labels, first.teams, every_meeting, first.seed
    )
    latent_correlates = []
    if network and trainer:
        latent_correlates = correlates(network, trainer.opened(), data.results)
    about = Description(
        study=findings.study.name,
        meetings=data.labels["meeting"].tolist(),
        settings=findings.study.settings,
        mean=baselines.mean,
        blend=list(evaluation.weights) or [MEAN],
        weights=evaluation.weights,
        levels=data.levels.get(PERFORMANCE),
        permutation_p=evaluation.p_values[PERFORMANCE].get(SELECTED),
        simulated=findings.study.simulated,
        recordings=recording_keys((result.meeting for result in data.results), files),
        margin=evaluation.margin if isfinite(evaluation.margin) else None,
        vocabulary=data.vocabulary,
        features=data.features.columns.tolist(),
        words=list(data.saved_inputs.word_inputs),
        channels=findings.channels,
        skill=list(skill),
        network=network.description if network else None,
        correlates=latent_correlates,
        checkpoint_sha256=checkpoint_hash(network),
    )
    return Model(about, baselines, network)


def _predictions_table(rounds: _Rounds, keys: pd.DataFrame) -> pd.DataFrame:
    """Build predictions.csv beside each meeting's `keys`. Only `selected` has an interval."""
    parts = []
    for target, repeats in rounds.items():
        for repeat, round_ in enumerate(repeats, 1):
            for model, values in round_.held_out.items():
                margin = np.array(round_.margins)[round_.folds] if model == SELECTED else np.nan
                part = keys.assign(target=target, model=model, repeat=repeat, fold=round_.folds + 1)
                low, high = ((values + side * margin).clip(0, 1) for side in (-1, 1))
                parts.append(
                    part.assign(label=round_.labels, prediction=values, low=low, high=high)
                )
    return pd.concat(parts, ignore_index=True).dropna(subset="prediction")


def _scored_rows(repeats: Sequence[Round], subset: str) -> dict[str, BoolArray]:
    """Find the meetings on which each model is measured in a subset."""
    scored: dict[str, BoolArray] = {
        model: np.isfinite(np.sum([round_.held_out[model] for round_ in repeats], axis=0))
        for model in repeats[0].held_out
    }
    scored = {model: rows for model, rows in scored.items() if rows.any()}
    if subset == ALL:
        return scored
    shared: BoolArray = np.logical_and.reduce(list(scored.values()))
    return dict.fromkeys(scored, shared) if 0 < shared.mean() < 1 else {}


def _round_metrics(
    round_: Round, model: str, rows: BoolArray, draws: FloatArray
) -> dict[str, FloatArray]:
    """Compute one model's metrics on `rows` in each bootstrap resample."""
    teams = round_.teams[rows]

    def average(values: FloatArray) -> FloatArray:
        return ratio(*metrics.resampled_sums(np.column_stack([values, rows])[rows], teams, draws))

    def error(name: str) -> FloatArray:
        return np.asarray(np.abs(round_.held_out[name] - round_.labels))

    labels, predictions = round_.labels[rows], round_.held_out[model][rows]
    held = metrics.HeldOut(labels, predictions, teams, np.arange(len(teams)), round_.folds[rows])
    ranked = _for_ranking(held, round_.held_out[MEAN][rows])
    results = metrics.regression_metrics(held, draws)
    results["spearman"] = metrics.spearman_within_folds(ranked, draws)
    results["mae_ratio"] = ratio(results["mae"], average(error(MEAN)))
    results["rmse_ratio"] = ratio(results["rmse"], np.sqrt(average(error(MEAN) ** 2)))
    if round_.probabilities:
        results["auc"] = metrics.ranking_metrics(ranked, draws)["auc"]
        results["brier"] = results["rmse"] ** 2
    if model.startswith(f"{NETWORK}-"):
        results["mae_change"] = results["mae"] - average(error(NETWORK))
    if model == SELECTED and np.isfinite(round_.margins).all():
        covered = error(model) <= np.array(round_.margins)[round_.folds]
        results["coverage"] = average(covered.astype(float))
    return results


def _for_ranking(held: metrics.HeldOut, training_mean: FloatArray) -> metrics.HeldOut:
    """Prepare predictions to be ranked within folds, where a constant ties with itself.

    Folds too small for that are merged, each prediction less its fold's training mean.
    """
    if len(held.fold) >= _MIN_RANKED * len(np.unique(held.fold)):
        return held._replace(prediction=held.prediction.round(_TIE_DIGITS))
    departures = (held.prediction - training_mean).round(_TIE_DIGITS)
    return held._replace(prediction=departures, fold=np.zeros_like(held.fold))


def _mean_prediction(repeats: Sequence[Round], model: str) -> FloatArray:
    """Average a model's out-of-fold predictions over repeats."""
    return mean(np.array([round_.held_out[model] for round_ in repeats]), axis=0)


def _selection_table(rounds: _Rounds) -> pd.DataFrame:
    """Tabulate each fold's stack: its models, its margin and each model's weight."""
    models = [m for m in (*REGRESSIONS, NETWORK) if m in rounds[PERFORMANCE][0].held_out]
    rows = [
        {
            "target": target,
            "repeat": repeat,
            "fold": fold + 1,
            "selected": "+".join(weights) or MEAN,
            "margin": round_.margins[fold],
            **{model: weights.get(model, 0.0) for model in models},
        }
        for target, repeats in rounds.items()
        for repeat, round_ in enumerate(repeats, 1)
        for fold, weights in enumerate(round_.weights)
    ]
    return pd.DataFrame(rows)


def _search_table(repeats: Sequence[Round]) -> pd.DataFrame:
    """Tabulate each network's MAE in all inner validations, and the folds that chose it."""
    errors = np.hstack([np.abs(r.inner - r.labels).reshape(len(r.networks), -1) for r in repeats])
    chosen = [r.best_network(fold) for r in repeats for fold in range(r.count)]
    return pd.DataFrame(
        {
            "main_weight": [network.main_weight for network in repeats[0].networks],
            "latents": [network.latents for network in repeats[0].networks],
            "inner_mae": mean(errors),
            "folds": np.bincount(chosen, minlength=len(errors)),
        }
    )
