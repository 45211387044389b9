"""Repeated cross-validation of every cohesion model, with a permutation test net of the clock.

Tuning and calibration happen inside each training fold; see `fusion.fit_panel`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator, default_rng
from threadpoolctl import threadpool_limits

from teamsignals.cohesion import clock, fusion
from teamsignals.cohesion.dataset import (
    CLOCK,
    FUSED,
    INTERACTIONS,
    JOINT,
    MEAN,
    MIN_TEAMS_A_CLASS,
    PLAIN,
    WORDS,
    Modality,
    Targets,
    teams_by_class,
)
from teamsignals.cohesion.fusion import fit_joint
from teamsignals.core.errors import InputError, Note
from teamsignals.core.settings import Cohesion
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.terms import CROSS
from teamsignals.learn.linear import LOGISTIC, sigmoid
from teamsignals.learn.validation import block_permutations, permutation_p, team_folds
from teamsignals.measure.moments import mean

_WITH_CROSS = f"{FUSED}+{CROSS}"
NEXT_STEPS = (CROSS, _WITH_CROSS, INTERACTIONS)  # models that the cohesion paper only proposes
# Evaluated alone, and no part of the fused model. Codes are made from words, which so see a label.
_UNFUSED = (CROSS, CLOCK, "trajectories", WORDS)
# Up to this many modalities, all 26 combinations are tried. Of more, only pairs, triples and all.
_EVERY_COMBINATION_UP_TO = 5
_PERMUTATIONS_A_REPEAT = 30  # that take roughly as long as one plain repeat; for the progress bar


class Choice(NamedTuple):
    """The hyperparameters and weights that one training fold chose for one modality."""

    target: str
    model: str
    repeat: int
    fold: int
    window: float
    penalty: float
    weights: FloatArray


@dataclass
class Validation:
    """Out-of-fold predictions, each of shape (repeat, segment) as `folds` is.

    Attributes
    ----------
    predictions
        By target and model.
    with_clock
        The logits of each classifier stacked with the clock, by target and model.
    by_window
        The logits of a modality that is held to one window, by target, modality and seconds.
    joint_by_mix
        The joint model's predictions from some modalities alone, by target and `mix_name`.
    p
        The permutation tests, by target, model and the metric's name.
    """

    folds: IntArray
    predictions: dict[tuple[str, str], FloatArray] = field(default_factory=dict)
    with_clock: dict[tuple[str, str], FloatArray] = field(default_factory=dict)
    by_window: dict[tuple[str, str, float], FloatArray] = field(default_factory=dict)
    joint_by_mix: dict[tuple[str, str], FloatArray] = field(default_factory=dict)
    p: dict[tuple[str, str, str], float] = field(default_factory=dict)
    choices: list[Choice] = field(default_factory=list)

    def add_repeat(self, part: "Validation", repeat: int) -> None:
        """Take in the results of one repeat, whose predictions have shape (segment,)."""
        for kind in ("predictions", "with_clock", "by_window", "joint_by_mix"):
            for key, values in getattr(part, kind).items():
                _fill(getattr(self, kind), key, self.folds.shape, repeat, values)
        self.p |= part.p
        self.choices += part.choices


def cross_validate(
    modalities: Mapping[str, Modality],
    targets: Targets,
    settings: Cohesion,
    threads: int = 1,
    progress: Callable[[float], None] = lambda share: None,
) -> Validation:
    """Cross-validate every model in the same folds. The first repeat has the permutation test."""
    folds = _assign_folds(modalities, targets, settings)
    basis = clock.time_basis(clock.meeting_times(targets.segments))
    terms = tuple(f"{CLOCK}.{i}" for i in range(basis.shape[1]))
    modalities = {**modalities, CLOCK: Modality(terms, {0.0: basis}, np.ones(len(basis), bool))}
    tasks = [(t, repeat) for repeat in range(settings.repeats) for t in (*targets.labels, JOINT)]

    def cost(target: str, repeat: int) -> float:
        if target == JOINT or repeat > 0:
            return 1
        return 1 + settings.permutations / _PERMUTATIONS_A_REPEAT

    def work(task: tuple[str, int]) -> Validation:
        target, repeat = task
        if target == JOINT:
            return _regress(modalities, targets, folds[repeat], [settings.seed, repeat])
        return _classify(modalities, targets, target, folds[repeat], repeat, settings)

    result, done, total = Validation(folds), 0.0, sum(cost(*task) for task in tasks)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for (target, repeat), part in zip(tasks, pool.map(work, tasks), strict=True):
            result.add_repeat(part, repeat)
            done += cost(target, repeat)
            progress(done / total)
    return result


def learnable(
    modalities: Mapping[str, Modality], targets: Targets
) -> tuple[dict[str, Modality], list[Note]]:
    """Keep the modalities that enough teams of each class have, and note those left out."""
    kept, notes = {}, []
    for name, data in modalities.items():
        groups = targets.groups[data.present]
        counts = [
            teams_by_class(labels[data.present], groups) for labels in targets.labels.values()
        ]
        if (fewest := min(map(min, counts))) >= MIN_TEAMS_A_CLASS:
            kept[name] = data
        else:
            text = (
                f"A model of {name} needs it in high segments of {MIN_TEAMS_A_CLASS} teams and "
                f"in low segments of {MIN_TEAMS_A_CLASS}, and one class has it in {fewest}."
            )
            notes.append(Note("Left out", text))
    if not fusable(kept):
        raise InputError(
            "The labelled segments have too few nonverbal features to learn from; codes are never "
            "a feature. Add rows of kind turns, audio, video or acceleration to recordings.csv. "
            "Turns must name their speakers, and are not in the feature set paper.",
            *(note.text for note in notes),
        )
    return kept, notes


def fusable(modalities: Mapping[str, object]) -> list[str]:
    """Name the modalities that enter the fused model."""
    return [name for name in modalities if name not in _UNFUSED]


def mixes(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield the modalities `names` one by one, and then those combinations that are evaluated."""
    sizes: Iterable[int] = range(1, len(names) + 1)
    if len(names) > _EVERY_COMBINATION_UP_TO:
        sizes = (1, 2, 3, len(names))
    for size in sizes:
        yield from combinations(names, size)


def mix_name(mix: Iterable[str]) -> str:
    """Name the model of these modalities, such as motion+turns."""
    return "+".join(mix)


def prior_logit(labels: FloatArray) -> float:
    """Compute the log-odds of high among the labels, which ties at a cut make uneven."""
    return float(np.log((labels == 1).sum() / (labels == 0).sum()))


def _assign_folds(
    modalities: Mapping[str, Modality], targets: Targets, settings: Cohesion
) -> IntArray:
    """Stratify folds by each target's classes and by modality; -1 where unlabelled."""
    known = targets.valued
    classes = [labels == side for labels in targets.labels.values() for side in (0, 1)]
    # Without words, so that turning them on changes no figure of the nonverbal models.
    present = (data.present for name, data in modalities.items() if name != WORDS)
    strata = np.column_stack([*classes, *present])[known]
    folds = np.full((settings.repeats, len(known)), -1)
    for repeat, assigned in enumerate(folds):
        rng = default_rng([settings.seed, repeat])
        assigned[known] = team_folds(
            targets.groups[known], strata.astype(float), settings.folds, rng
        )
    return folds


def _classify(
    modalities: Mapping[str, Modality],
    targets: Targets,
    target: str,
    folds: IntArray,
    repeat: int,
    settings: Cohesion,
) -> Validation:
    """Cross-validate one target once. Column 0 has the real labels, the rest permuted ones."""
    labelled, result = ~np.isnan(targets.labels[target]), Validation(folds)
    labels, teams = targets.labels[target][labelled], targets.groups[labelled]
    folds, places = folds[labelled], np.flatnonzero(labelled)
    modalities = {name: data.rows(labelled) for name, data in modalities.items()}
    count = 0 if repeat else settings.permutations
    permuted = block_permutations(teams, count, default_rng([settings.seed, repeat, 1]))
    columns = np.column_stack([labels, labels[permuted]])
    logits: dict[str, FloatArray] = {}
    for fold in np.unique(folds).tolist():
        test, rng = folds == fold, default_rng([settings.seed, repeat, fold, 2])
        training = {name: data.rows(~test) for name, data in modalities.items()}
        testing = {name: data.rows(test) for name, data in modalities.items()}
        panel = fusion.fit_panel(LOGISTIC, training, columns[~test], teams[~test], rng)
        of_fold = _model_logits(panel, panel.scores(testing))
        for model, logit in of_fold.items():
            _fill(logits, model, (len(labels), logit.shape[1]), test, logit)
        for model, logit in _with_clock(panel, of_fold):
            _fill(result.with_clock, (target, model), labelled.shape, places[test], logit)
        for name, window, logit in _window_logits(panel, training, testing, rng):
            _fill(result.by_window, (target, name, window), labelled.shape, places[test], logit)
        for name, tuned in panel.models.items():
            if name != CLOCK:
                window, penalty = float(tuned.table[0]), float(tuned.penalty[0])
                weights = tuned.models[window].weights[:, 0].copy()
                result.choices.append(Choice(target, name, repeat, fold, window, penalty, weights))

    times = clock.meeting_times(targets.segments)[labelled]
    meetings = pd.factorize(targets.segments["meeting"])[0][labelled]
    for model, logit in logits.items():
        if not (rows := ~np.isnan(logit[:, 0])).any():
            continue
        probabilities = sigmoid(logit[:, 0] + prior_logit(labels))
        _fill(result.predictions, (target, model), labelled.shape, places, probabilities)
        if logit.shape[1] > 1 and model != CLOCK:
            basis = clock.time_basis(times[rows])
            for name, strata in (("permutation_p", folds), ("permutation_p_within", meetings)):
                result.p[target, model, name] = permutation_p(
                    clock.association(columns[rows], logit[rows], basis, strata[rows], teams[rows])
                )
    return result


def _fill(
    arrays: dict[Any, FloatArray], key: object, shape: tuple[int, ...], at: Any, values: FloatArray
) -> None:
    """Write `values` into the array of `key`, which starts as NaN."""
    if key not in arrays:
        arrays[key] = np.full(shape, np.nan)
    arrays[key][at] = values


def _model_logits(uncalibrated: fusion.Panel, raw: fusion.Scores) -> dict[str, FloatArray]:
    """Compute the logits of every model: the paper's, its next steps, and the clock."""
    panel, scores = fusion.calibrated(uncalibrated, raw)
    names = fusable(scores)
    logits = {name: logit for name, logit in scores.items() if name not in (CROSS, CLOCK)}
    for mix in mixes(names):
        logits[mix_name(mix)] = fusion.mean_probability(panel, scores, mix)[0]
    logits[FUSED] = fusion.fuse(fusion.mean_probability, panel, scores, names)
    if len(names) > 1:
        logits[PLAIN] = fusion.plain_mean(raw, names)
    if CROSS in scores:
        logits[CROSS] = scores[CROSS]
        logits[_WITH_CROSS] = fusion.fuse(fusion.mean_probability, panel, scores, [*names, CROSS])
    if len(names) > 1:
        logits[INTERACTIONS] = fusion.with_interactions(panel, scores, names)
    return logits | {CLOCK: scores[CLOCK]}


def _with_clock(panel: fusion.Panel, logits: fusion.Scores) -> Iterator[tuple[str, FloatArray]]:
    """Stack each model's test `logits` with the clock's, for the real labels."""
    held_out = {name: scores[:, :1] for name, scores in panel.held_out.items()}
    real = fusion.Panel(panel.models, held_out, panel.labels[:, :1], panel.teams)
    inner = _model_logits(real, held_out)
    for model in logits:
        if model != CLOCK:
            training, test = (np.c_[s[model][:, 0], s[CLOCK][:, 0]] for s in (inner, logits))
            yield model, fusion.stacked(training, real.labels, test)


def _window_logits(
    panel: fusion.Panel,
    training: Mapping[str, Modality],
    testing: Mapping[str, Modality],
    rng: Generator,
) -> Iterator[tuple[str, float, FloatArray]]:
    """Refit each modality that has several windows on one at a time, for the real labels."""
    for name, data in training.items():
        if len(data.tables) > 1:
            for window, table in data.tables.items():
                fixed = {name: Modality(data.features, {window: table}, data.present)}
                fitted = fusion.fit_panel(LOGISTIC, fixed, panel.labels[:, :1], panel.teams, rng)
                logits = fusion.calibrated(fitted, fitted.scores({name: testing[name]}))[1]
                yield name, window, logits[name][:, 0]


def _regress(
    modalities: Mapping[str, Modality], targets: Targets, folds: IntArray, seed: list[int]
) -> Validation:
    """Cross-validate the joint model once, and its baselines on the same segments."""
    truth = np.column_stack(list(targets.values.values()))
    known, names = ~np.isnan(truth).any(axis=1), fusable(modalities)
    result, used = Validation(folds), [*names, CLOCK]
    if len(np.unique(folds[known])) < 2:  # the two targets were rated in different meetings
        return result
    for fold in np.unique(folds[known]).tolist():
        test, train = known & (folds == fold), known & (folds != fold)
        training = {name: modalities[name].rows(train) for name in used}
        rng = default_rng([*seed, fold, 3])
        panel, scale = fit_joint(training, truth[train], targets.groups[train], rng)
        scores = panel.scores({name: modalities[name].rows(test) for name in used})
        joint = scale.decode(fusion.fuse(fusion.mean_value, panel, scores, names))
        by_mix = {
            mix_name(mix): scale.decode(fusion.mean_value(panel, scores, mix)[0])
            for mix in (*mixes(names), [CLOCK])
        }
        models = {
            MEAN: np.where(np.isnan(joint), np.nan, mean(truth[train], axis=0)),
            CLOCK: np.where(np.isnan(joint), np.nan, by_mix.pop(CLOCK)),
            JOINT: joint,
        }
        for i, target in enumerate(targets.values):
            for arrays, predicted in ((result.predictions, models), (result.joint_by_mix, by_mix)):
                for name, values in predicted.items():
                    key = f"{target}_{targets.unit}", name
                    _fill(arrays, key, known.shape, test, values[:, i])
    return result
