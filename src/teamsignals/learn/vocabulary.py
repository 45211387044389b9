"""The inputs of the model `words`: the measures of words, and how often each word is used.

A word counts only if enough independent teams use it. That keeps one team's names and secrets out
of every table and saved model, and such a word could not help to predict other teams anyway.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.signal_types import WORDS
from teamsignals.core.text import counted
from teamsignals.learn.linear import Linear
from teamsignals.learn.validation import team_sums
from teamsignals.measure.tables.words import MIN_WORDS

MIN_TEAMS = 5  # that must use a word for it to be saved or shown; by convention
MIN_FOLD_TEAMS = 2  # that must use it in any training fold
_MAX_WORDS = 1000  # in one fit, those that most teams use; by convention, to bound its time
_POWER = 0.25  # of a word's share; on maptask and rescue, slightly better than 0.5
WORD = "word: "  # opens the name of an input that is one word


def is_word_measure(feature: str) -> bool:
    """Tell whether a column of features.csv belongs to the modality `words`."""
    return feature.startswith(f"{WORDS.modality}.")


def total(counts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add up counts of words."""
    summed: Counter[str] = Counter()
    for each in counts:
        summed.update(each)
    return dict(summed)


def shared_words(
    counts: Sequence[Mapping[str, float]], teams: Iterable[int], least: int = MIN_TEAMS
) -> list[str]:
    """Name as inputs the words that at `least` some teams use, given each row's counts and team."""
    used = {
        (word, team)
        for row, team in zip(counts, teams, strict=True)
        if sum(row.values()) >= MIN_WORDS
        for word in row
    }
    users = Counter(word for word, _ in used)
    return [WORD + word for word in sorted(users) if users[word] >= least]


def word_table(
    inputs: Sequence[str], measures: pd.DataFrame, counts: Sequence[Mapping[str, float]]
) -> FloatArray:
    """Build a table of shape (row, input) from each row's `measures` and `counts`.

    A word's value is a root of its share of the row's words, so that its first use counts for more
    than its tenth. It needs nothing from other rows, so no test team can shape it.
    """
    table = measures.reindex(columns=list(inputs)).to_numpy(float, copy=True)
    columns = np.flatnonzero(are_words(inputs))
    words = [inputs[column].removeprefix(WORD) for column in columns.tolist()]
    for row, said in zip(table, counts, strict=True):
        if (spoken := sum(said.values())) >= MIN_WORDS:
            row[columns] = (np.array([said.get(word, 0) for word in words]) / spoken) ** _POWER
    return table


def word_title(name: str) -> str:
    """Give an input that is one word its title."""
    return f"Vocabulary: “{name.removeprefix(WORD)}”"


def are_words(inputs: Sequence[str]) -> BoolArray:
    """Mark the inputs that are single words."""
    return np.array([name.startswith(WORD) for name in inputs], bool)


def described(inputs: Sequence[str]) -> str:
    """Describe the inputs for a methods text."""
    return (
        f"{counted(int((~are_words(inputs)).sum()), 'summary', 'summaries')} of the measures of "
        f"words, and the fourth root of the relative frequency of up to {_MAX_WORDS:,} "
        "words, which were chosen in each training fold by how many of its teams used them"
    )


def fold_columns(
    inputs: Sequence[str], table: FloatArray, teams: IntArray, share: float = 1.0
) -> BoolArray:
    """Choose the inputs for a training fold's rows: the measures, and the fold's own vocabulary.

    A fold with a `share` of the study's teams needs that share of `MIN_TEAMS`, so that its model is
    like the one that is saved. Otherwise a small study's folds would have no words at all.
    """
    least = max(round(share * MIN_TEAMS), MIN_FOLD_TEAMS)
    is_word = are_words(inputs)
    users = (team_sums((table > 0).astype(float), teams, teams.max(initial=0) + 1) > 0).sum(axis=0)
    rank = np.argsort(np.argsort(-users * is_word, kind="stable"))
    return np.asarray(~is_word | ((users >= least) & (rank < _MAX_WORDS)))


def widened(model: Linear, columns: BoolArray) -> Linear:
    """Let a model that was fitted on some `columns` score the whole table, ignoring the others."""
    parts = []
    for part in (model.centre, model.scale, model.weights):
        parts.append(np.zeros((len(columns), *part.shape[1:])))
        parts[-1][columns] = part
    return Linear(parts[0], parts[1], parts[2], model.intercept)
