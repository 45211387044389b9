"""Which utterances are in one voice, by how they sound and by what the speech model made of them.

Evidence is in log odds for one speaker against two. `groups` number the voice of each utterance,
with `NO_VOICE` for none.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy

from teamsignals.core.limits import MOST_PEOPLE
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.extract.voiceprints import RUN, Voiceprints
from teamsignals.weights.speech import LOCAL_SPEAKERS

NO_VOICE = -1

# The mean product of two vectors of one voice, and the `gap` halfway to that between two voices.
_ALIKE, _APART = 0.70, 0.13
_STEADY, _UNSTEADY = 0.02, 0.03  # gap to a unit of evidence: at any length, and for one run more
_SAME, _DIFFERENT = 0.4, -1.1  # evidence from one window that joins or parts two utterances
_MOST_WINDOWS = 10.0  # that they are worth in all, as they repeat one mistake about two voices
_STRAY = 1.2  # times the log of two groups' sizes' ratio: a large voice sheds some odd utterances
_WINDOW_WEIGHT = 5.0  # what a window adds to the evidence that a unit of gap gives

_SEED = 1.0  # s; shorter utterances sound more like each other than like their speakers
_PLAIN = 0.75  # share that both windows give one speaker; less is often laughter or crosstalk
_MOST_SEEDS, _FIRST_GROUPS = 2000, 40  # the longest utterances, and well over any team's size
_LEAST_SHARE = 0.015  # of clear speech; laughter and noise would otherwise grow into voices
_DISTINCT = 1.0  # evidence against every other voice that a voice needs
_COUNT_SAY = 0.08  # gap by which a given number of speakers sways a merger


class Presence(NamedTuple):
    """How much of each row is in each window (`heard`), and under each of its speakers (`who`)."""

    heard: sparse.csr_array
    who: sparse.csr_array

    def links(self) -> sparse.csr_array:
        """The evidence between every two rows from the windows that they share."""
        same, shared = self.who @ self.who.T, self.heard @ self.heard.T
        return sparse.csr_array(_SAME * same + _DIFFERENT * (shared - same))


def presence(prints: Voiceprints, members: sparse.csr_array) -> Presence:
    """For rows that each hold some utterances. A second of speech counts in full."""
    count = len(prints.spans)
    middles, window = np.unique(prints.windows.round(2), return_inverse=True)
    columns = LOCAL_SPEAKERS * window.reshape(count, 2, 1) + np.arange(LOCAL_SPEAKERS)
    local = prints.local**2 / (prints.local**2).sum(axis=2, keepdims=True).clip(1e-6)
    seconds = np.diff(prints.spans)[:, None] * local
    rows = np.arange(count).repeat(2 * LOCAL_SPEAKERS)
    shape = (count, LOCAL_SPEAKERS * len(middles))
    who = members @ sparse.csr_array((seconds.ravel(), (rows, columns.ravel())), shape=shape)
    spread = sparse.kron(sparse.eye_array(len(middles)), np.ones((1, LOCAL_SPEAKERS)), "csr")
    heard = who @ spread.T
    scale = heard.copy()
    scale.data = np.sqrt(heard.data.clip(max=1)) / heard.data
    return Presence(heard * scale, who * (scale @ spread))


def members_of(groups: IntArray) -> sparse.csr_array:
    """A row for each voice, with a one for each of its utterances."""
    own = np.flatnonzero(groups != NO_VOICE)
    shape = (groups.max(initial=NO_VOICE) + 1, len(groups))
    return sparse.csr_array((np.ones(len(own)), (groups[own], own)), shape=shape)


def likeness(
    a: FloatArray, a_runs: FloatArray, b: FloatArray, b_runs: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The evidence between mean vectors over so many runs, and how much of it a unit of gap gives.

    The gap is their squared distance, less what the scatter of one voice would add to it.
    """
    own = []
    for mean, runs in ((a, a_runs), (b, b_runs)):
        # The mean product of a voice's different runs, drawn towards the usual where they are few.
        pairs = np.maximum(runs, 1)
        own.append((pairs * np.sum(mean**2, axis=-1) - 1 + 2 * _ALIKE) / (pairs + 1))
    gap = own[0] + own[1] - 2 * np.einsum("...v,...v->...", a, b)
    slope = 1 / (_STEADY + _UNSTEADY * (1 / a_runs + 1 / b_runs))
    return slope * (_APART - gap), slope


def first_groups(prints: Voiceprints, named: IntArray, usable: FloatArray) -> IntArray:
    """Many small groups of like-sounding utterances, after those that are `named` by hints."""
    groups, after = named.copy(), named.max(initial=NO_VOICE) + 1
    plain = prints.local.max(axis=2).min(axis=1) >= _PLAIN
    seeds = np.flatnonzero((named == NO_VOICE) & (usable >= _SEED) & plain)
    seeds = seeds[np.argsort(-usable[seeds], kind="stable")[:_MOST_SEEDS]]
    groups[seeds] = after + np.arange(len(seeds))
    if len(seeds) > _FIRST_GROUPS:
        tree = hierarchy.ward(prints.vectors[seeds])
        groups[seeds] = after + hierarchy.fcluster(tree, _FIRST_GROUPS, "maxclust") - 1
    return groups


def merged(prints: Voiceprints, groups: IntArray, named: int, speakers: int | None) -> IntArray:
    """Join the groups that are one voice, and drop those too slight to be one.

    The first `named` keep their numbers, and are neither dropped nor joined with each other.
    """
    runs, least = prints.seconds / RUN, _LEAST_SHARE * prints.seconds.sum() / RUN
    while (members := members_of(groups)).shape[0] > max(named, 1):
        size = members @ runs
        means = members @ (runs[:, None] * prints.vectors) / size[:, None]
        evidence, weight = likeness(means[:, None], size[:, None], means, size)
        present = presence(prints, members)
        shared = (present.heard @ present.heard.T).toarray()
        fading = 1 / (1 + shared / _MOST_WINDOWS)
        evidence += fading * present.links().toarray() + _STRAY * np.abs(
            np.log(size[:, None] / size)
        )
        weight += fading * shared * _WINDOW_WEIGHT
        evidence[:named, :named] = -np.inf
        np.fill_diagonal(evidence, -np.inf)
        ample = (size >= least) | (np.arange(len(size)) < named)
        spare = ample.sum() - (speakers or MOST_PEOPLE)
        if speakers and spare <= 0:
            evidence -= _COUNT_SAY * weight * np.outer(ample, ample)
        kept, gone = sorted(np.unravel_index((evidence / weight).argmax(), evidence.shape))
        if evidence[kept, gone] <= 0:
            # Nothing more is one voice. The least distinct goes, and its speech is judged anew.
            rival = evidence.max(axis=1)[named:]
            doubtful = rival >= (rival.max() if spare > 0 else -_DISTINCT)
            doubtful = doubtful if ample.all() else ~ample[named:]
            if not doubtful.any():
                break
            kept, gone = (
                np.intp(NO_VOICE),
                named + np.where(doubtful, size[named:], np.inf).argmin(),
            )
        groups = np.where(groups == gone, kept, groups - (groups > gone))
    return groups
