"""Measures of what is said, which `core.word_terms` defines.

All of them are computed from counts of words, so the same functions compare a person with their
partner and with a stranger of whom only the counts were kept.
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.word_terms import (
    FUNCTION_WORDS,
    INVERTED_VERBS,
    QUESTION_WORDS,
    SUBJECTS,
)

FREQUENT = 25  # words that entrainment compares (Nenkova, Gravano and Hirschberg 2008)
_LSM_CONSTANT = 1e-6  # the 0.0001 of Ireland and Pennebaker (2010), who count in percent
_MIN_ENGLISH = 0.25  # share of words that are English function words; in English about half are
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_CONTRACTION = re.compile(r"(.+?)(n't|'(?:m|s|re|ve|d|ll))")
_SHORTENED = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}  # before n't


def separates_words(vocabulary: Sequence[str], counts: FloatArray) -> bool:
    """Tell whether most of what was said is in a script that has spaces between words."""
    unspaced = np.array([bool(_UNSPACED.search(word)) for word in vocabulary], bool)
    return bool(2 * counts[unspaced].sum() <= counts.sum())


def is_english(vocabulary: Sequence[str], counts: FloatArray) -> bool:
    """Tell English by its function words. WhisperX's JSON may say "en" of any language."""
    listed = function_classes(vocabulary).any(axis=1)
    return bool(counts[listed].sum() >= _MIN_ENGLISH * counts.sum())


def in_list(vocabulary: Sequence[str], words: frozenset[str]) -> BoolArray:
    """Mark the words of `vocabulary` that are listed, whole or as a part of a contraction."""
    return np.array([not words.isdisjoint(_parts(word)) for word in vocabulary], bool)


def function_classes(vocabulary: Sequence[str]) -> FloatArray:
    """Mark each word's classes of English function words, in shape (word, class)."""
    classes = [_classes(word) for word in vocabulary]
    return np.array(classes, float).reshape(len(vocabulary), len(FUNCTION_WORDS))


def entrainment(a: FloatArray, b: FloatArray) -> FloatArray:
    """Measure high-frequency word entrainment (Nenkova, Gravano and Hirschberg 2008).

    Parameters
    ----------
    a, b : array of shape (..., word)
        The share of each person's words that each word makes up.

    Returns
    -------
    array of shape (...)
        0 where they use their most frequent words equally often, and otherwise negative.

    Examples
    --------
    >>> float(entrainment(np.array([0.5, 0.5]), np.array([0.75, 0.25])))
    -0.5
    """
    return np.asarray(-np.abs(np.subtract(*_most_frequent(a, b))).sum(axis=-1))


def style_matching(a: FloatArray, b: FloatArray, classes: FloatArray | None) -> FloatArray:
    """Measure language style matching (Ireland and Pennebaker 2010).

    Parameters
    ----------
    a, b : array of shape (..., word)
        As in `entrainment`.
    classes : array of shape (word, class), or None
        From `function_classes`. With None, each of the pair's most frequent words is a class,
        since in any language those are mostly function words.

    Returns
    -------
    array of shape (...)
        From 0 to 1, where they use every class equally often.
    """
    a, b = _most_frequent(a, b) if classes is None else (a @ classes, b @ classes)
    likeness = 1 - np.abs(a - b) / (a + b + _LSM_CONSTANT)
    counted = (a + b > 0) | (classes is not None)
    return np.asarray((likeness * counted).sum(axis=-1) / np.maximum(counted.sum(axis=-1), 1))


def questions(words: pd.DataFrame) -> BoolArray:
    """Mark a word of each question. `words` are in order of utterance, and then of time."""
    if words["asks"].any():
        return words["asks"].to_numpy(bool)
    keys, word = words[["person", "utterance"]], words["label"]
    opens = keys.ne(keys.shift()).any(axis=1)
    following = word.shift(-1).mask(opens.shift(-1, fill_value=True))
    inverted = word.isin(INVERTED_VERBS) & following.isin(SUBJECTS)
    return np.asarray(opens & (inverted | in_list(word.tolist(), QUESTION_WORDS)))


def _most_frequent(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Keep the words that the two use most. Of equally frequent ones, the first count."""
    a, b = np.broadcast_arrays(a, b)
    top = np.argsort(-(a + b), axis=-1, kind="stable")[..., :FREQUENT]
    return np.take_along_axis(a, top, -1), np.take_along_axis(b, top, -1)


@cache
def _parts(word: str) -> tuple[str, ...]:
    if not (match := _CONTRACTION.fullmatch(word)):
        return (word,)
    return word, _SHORTENED.get(match[1], match[1]), match[2]


@cache
def _classes(word: str) -> tuple[bool, ...]:
    return tuple(not listed.isdisjoint(_parts(word)) for listed in FUNCTION_WORDS.values())
