"""The baselines: the training mean, and regressions on attributes, features and words.

A meeting's attributes are what is known before it starts: the team's size, its task and its roles.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import default_rng
from pydantic import BaseModel

from teamsignals.core.errors import listing
from teamsignals.core.results import SEGMENT_KEYS, MeetingResult
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.text import name_key
from teamsignals.learn.linear import RIDGE, Linear, fit_ridge, fit_sparse, tune
from teamsignals.learn.validation import team_folds
from teamsignals.learn.vocabulary import fold_columns, widened
from teamsignals.performance.results import ATTRIBUTES, FEATURES, MEAN, SPARSE, WORDS

_PENALTY_FOLDS = 5  # inner folds that choose the ridge penalty, by convention
_UNTUNED_PENALTY = 4.0  # times the number of inputs: the prior that they explain a fifth
# Likewise. With far more words than meetings, any weak penalty does as well, and choosing one in
# inner folds only adds noise; the stack's weight does the shrinking. From benchmarks/words.py.
_WORDS_PENALTY = 0.05

REGRESSIONS = (ATTRIBUTES, FEATURES, SPARSE, WORDS)


class Profile(NamedTuple):
    """A meeting's attributes as written. An empty task or no roles means unknown."""

    size: int
    task: str
    roles: tuple[str, ...]


class Vocabulary(BaseModel, frozen=True):
    """The sizes, task types and roles of a study, which define the encoding of attributes."""

    sizes: list[int]
    tasks: list[str]
    roles: list[str]

    @classmethod
    def of(cls, profiles: Sequence[Profile]) -> Self:
        tasks = {name_key(p.task): p.task for p in reversed(profiles) if p.task}
        roles = {name_key(role): role for p in reversed(profiles) for role in p.roles}
        return cls(
            sizes=sorted({p.size for p in profiles}),
            tasks=sorted(tasks.values()),
            roles=sorted(roles.values()),
        )

    @property
    def names(self) -> list[str]:
        return [
            "team size",
            *(f"team size: {size}" for size in self.sizes),
            *(f"task: {task}" for task in self.tasks),
            *(f"role: {role}" for role in self.roles),
        ]

    @property
    def varied(self) -> bool:
        return bool(self.sizes[1:] or self.tasks[1:] or self.roles)

    def encode(self, meeting: Profile) -> FloatArray:
        """Encode a value from 0 to 1 for each of `names`: one-hot, or a role's share; or NaN."""
        sizes = [float(meeting.size == size) for size in self.sizes]
        tasks = [float(name_key(meeting.task) == name_key(task)) for task in self.tasks]
        role_counts = Counter(map(name_key, meeting.roles))
        roles = [
            role_counts[name_key(role)] / max(meeting.size, len(meeting.roles), 1)
            for role in self.roles
        ]
        scaled = [min(meeting.size / max(*self.sizes, 1), 1.0)]
        groups = [group if any(group) else [np.nan] * len(group) for group in (sizes, tasks, roles)]
        return np.concatenate([scaled, *groups]).astype(np.float32)

    def unknown_attributes(self, meeting: Profile) -> Iterator[str]:
        """Yield a sentence for each task type or role that the study did not have."""
        for what, given, known in (
            ("task type", [meeting.task] if meeting.task else [], self.tasks),
            ("role", meeting.roles, self.roles),
        ):
            if new := [n for n in dict.fromkeys(given) if name_key(n) not in map(name_key, known)]:
                others = listing(known) or "none"
                yield f"The model knows no {what} {listing(new)}; it knows {others}."


class Inputs(NamedTuple):
    """The baselines' inputs, each of shape (meeting, input). `words` has `word_inputs`."""

    attributes: FloatArray
    features: FloatArray
    words: FloatArray | None = None
    word_inputs: Sequence[str] = ()

    def of(self, model: str) -> FloatArray:
        """Get the table that one of the `REGRESSIONS` reads."""
        if model == WORDS:
            return self.features[:, :0] if self.words is None else self.words
        return self.attributes if model == ATTRIBUTES else self.features


class Baselines(NamedTuple):
    """The fitted baselines. `linear` lacks a regression that had no inputs in training."""

    mean: float
    linear: dict[str, Linear]

    def predict(self, inputs: Inputs) -> dict[str, FloatArray]:
        """Predict with each model.

        Unfitted, `attributes` is the mean, `words` is left out, and the others are NaN.
        """
        constant = np.full(len(inputs.features), self.mean)
        predictions = {MEAN: constant, ATTRIBUTES: constant}
        predictions |= dict.fromkeys((FEATURES, SPARSE), constant * np.nan)
        for name, model in self.linear.items():
            table = inputs.of(name)
            predictions[name] = np.where(
                _present(name, table), model.score(table)[:, 0].clip(0, 1), np.nan
            )
        return predictions


def profile(result: MeetingResult) -> Profile:
    """Read a meeting's attributes from its members and its results."""
    members = [member for member in result.meeting.members if member.include]
    observed = result.tables.people.query("scope == 'meeting' & coverage > 0")
    # The largest count in any one signal, since unlinked seats and voices are the same people.
    size = max([len(members), *observed.groupby("signal")["person"].nunique()])
    roles = tuple(member.role for member in members if member.role)
    return Profile(size, result.meeting.task_type, roles)


def meeting_features(results: Sequence[MeetingResult]) -> pd.DataFrame:
    """Average each feature over a meeting's segments, for those that any meeting has."""
    means = [result.tables.features.drop(columns=SEGMENT_KEYS).mean() for result in results]
    return pd.DataFrame(means, dtype=float).dropna(axis=1, how="all").sort_index(axis=1)


def fit_baselines(
    inputs: Inputs, labels: FloatArray, teams: IntArray, train: BoolArray, seed: int
) -> Baselines:
    """Fit on the rows `train` alone, including scaling, imputation and the penalty's choice."""
    linear = {}
    for name, table, rows, columns in _trainable(inputs, teams, train):
        if name == SPARSE:
            linear[name] = fit_sparse(table[rows], labels[rows, None], teams[rows])
            continue
        if name == WORDS:
            penalty = np.array([_WORDS_PENALTY * table.shape[1]])
            linear[name] = widened(fit_ridge(table[rows], labels[rows, None], penalty), columns)
            continue
        folds = team_folds(teams[rows], np.ones((rows.sum(), 1)), _PENALTY_FOLDS, default_rng(seed))
        tuned, _ = tune(RIDGE, {0: table[rows]}, labels[rows, None], folds)
        linear[name] = tuned.models[0]
    return Baselines(float(labels[train].mean()), linear)


def untuned_departures(
    inputs: Inputs, labels: FloatArray, teams: IntArray, train: BoolArray
) -> dict[str, FloatArray]:
    """Fit the regressions to many columns of `labels` at once, with one fixed ridge penalty.

    Returns each one's predictions for the rows outside `train`, less its training mean, of shape
    (row, column). They are 0 for a row that it cannot score.
    """
    departures = {}
    for name, table, rows, _ in _trainable(inputs, teams, train):
        if name == SPARSE:
            model = fit_sparse(table[rows], labels[rows], teams[rows])
        else:
            penalty = np.full(labels.shape[1], _UNTUNED_PENALTY * table.shape[1])
            model = fit_ridge(table[rows], labels[rows], penalty)
        departure = model.score(table[~train]) - labels[rows].mean(axis=0)
        departures[name] = departure * _present(name, table[~train])[:, None]
    return departures


def _trainable(
    inputs: Inputs, teams: IntArray, train: BoolArray
) -> Iterator[tuple[str, FloatArray, BoolArray, BoolArray]]:
    """Yield each regression that two teams have inputs for.

    With it come its table, its training rows, and which columns of its inputs that table has.
    """
    for name in REGRESSIONS:
        table = inputs.of(name).astype(float)
        rows = train & _present(name, table)
        columns = np.ones(table.shape[1], bool)
        if name == WORDS and rows.any():
            share = len(set(teams[rows])) / len(set(teams[_present(name, table)]))
            columns = fold_columns(inputs.word_inputs, table[rows], teams[rows], share)
        if columns.any() and len(np.unique(teams[rows])) > 1:
            yield name, table[:, columns], rows, columns


def _present(name: str, table: FloatArray) -> BoolArray:
    """Mark the rows that can be scored. Attributes always can, as missing ones are imputed."""
    return np.asarray(np.isfinite(table).any(axis=1) | (name == ATTRIBUTES))
