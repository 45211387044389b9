"""How likely each utterance is to be in each of the voices found, or in none of them."""

import numpy as np
from scipy import sparse, special

from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.extract.voice_groups import NO_VOICE, likeness, members_of
from teamsignals.extract.voice_links import neighbours
from teamsignals.extract.voiceprints import RUN, Voiceprints
from teamsignals.weights.voice import SIZE

# A voice's variance along the line to another, and the runs that this guess is worth.
_SCATTER, _SCATTER_RUNS = 0.025, 10.0
_TRUST = 0.7  # of the evidence from sound, as an utterance's runs are not independent
_STRANGER = 1.0  # s of speech that a voice which was not found is expected to have
_AT_ONCE, _UNBROKEN = -5.0, 2.0  # evidence from speaking together, and from speaking straight on
_CROWD = 0.8  # of a link's evidence, as a window says much the same of its other utterances
_ROUNDS = 12


def by_sound(prints: Voiceprints, groups: IntArray) -> FloatArray:
    """Log odds of shape (utterances, voices + 1), the last being for a voice that was not found.

    What varies within this meeting's voices, such as words and effort, is learned and discounted.
    """
    runs, vectors = prints.seconds / RUN, prints.vectors.astype(float)
    members, grouped = members_of(groups), groups != NO_VOICE
    size, sums = members @ runs, members @ (runs[:, None] * vectors)
    means = sums / size[:, None]
    off = (vectors - means[groups])[grouped] * np.sqrt(runs[grouped, None])
    scatter = off.T @ off + _SCATTER_RUNS * _SCATTER * np.eye(SIZE)
    whiten = np.linalg.cholesky(np.linalg.inv(scatter / (len(off) + _SCATTER_RUNS)))
    white = vectors @ whiten
    distance = np.column_stack([np.sum((white - mean) ** 2, axis=1) for mean in means @ whiten])
    odds = -_TRUST * runs[:, None] * distance / 2
    odds -= odds.max(axis=1, keepdims=True)
    nearest = odds.argmax(axis=1)
    known, _ = likeness(vectors, runs.clip(1e-3), means[nearest], size[nearest])
    prior = np.log(np.r_[size * RUN, _STRANGER]) / 2
    return np.asarray(np.column_stack([odds, -known]) + prior)


def beliefs(prints: Voiceprints, odds: FloatArray) -> FloatArray:
    """Probabilities from each utterance's `odds` and its neighbours', by belief propagation."""
    pairs, unbroken, at_once = neighbours(prints)
    link = np.select([at_once, unbroken], [_AT_ONCE, _UNBROKEN], _CROWD * pairs.data)
    pull = np.expm1(link)[:, None].repeat(odds.shape[1], 1)
    pull[:, -1] = pull[:, -1].clip(min=0)  # two strangers need not be one person
    senders = np.array([pairs.row, pairs.col])
    inbox = sparse.eye_array(len(odds), format="csr")[senders[::-1].ravel()].T
    messages, total = np.zeros((2, *pull.shape)), odds
    for _ in range(_ROUNDS):
        sent = np.log1p(pull * special.softmax(total[senders] - messages[::-1], axis=2))
        messages = (messages + sent) / 2
        total = odds + inbox @ messages.reshape(-1, odds.shape[1])
    return np.asarray(special.softmax(total, axis=1))
