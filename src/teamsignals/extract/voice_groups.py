"""How many voices a recording holds, and which of its longer utterances are in each.

Evidence is in log odds for one speaker against two. `groups` number the voice of each utterance,
with `NO_VOICE` for none. docs/voices.md says what the constants were set on.
"""

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy

from teamsignals.core.limits import MOST_PEOPLE
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.extract.voice_links import neighbours, presence
from teamsignals.extract.voiceprints import RUN, Voiceprints

NO_VOICE = -1

_ALIKE = 0.70  # the mean product of two vectors of one voice
_MOST_ALIKE, _FEW_RUNS = 0.72, 18.0  # many runs more alike share their words or their manner too
_APART = 0.13  # the gap that speaks neither for one voice nor for two
_STEADY, _UNSTEADY = 0.02, 0.03  # gap to a unit of evidence: at any length, and more for one run

_MOST_WINDOWS = 10.0  # that windows are worth in all, as they repeat one mistake about two voices
_WINDOW_WEIGHT = 5.0  # what a window adds to the evidence that a unit of gap gives
_STRAIGHT_ON = 0.5  # evidence from one group's utterance running on into another's
_STRAY = 1.2  # times the log of two groups' ratio in size: a large voice sheds some odd utterances

_SEED = 1.0  # s; shorter utterances sound more like each other than like their speakers
_PLAIN = 0.75  # share that both windows give one speaker; less is often laughter or crosstalk
_MOST_SEEDS, _FIRST_GROUPS = 2000, 40  # the longest utterances, and well over any team's size
_LEAST_SHARE = 0.015  # of clear speech; laughter and noise would otherwise grow into voices
_DISTINCT = 1.0  # evidence against every other voice that a voice needs
_COUNT_SAY = 0.08  # gap by which a given number of speakers holds back a merger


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
        alike = (pairs * np.sum(mean**2, axis=-1) - 1 + 2 * _ALIKE) / (pairs + 1)
        own.append(alike - np.maximum(alike - _MOST_ALIKE, 0) * pairs / (pairs + _FEW_RUNS))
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
    pairs, unbroken, _ = neighbours(prints)
    goes_on = sparse.csr_array((unbroken.astype(float), (pairs.row, pairs.col)), shape=pairs.shape)
    while (members := members_of(groups)).shape[0] > max(named, 1):
        evidence, weight = _between(prints, members, goes_on)
        evidence[:named, :named] = -np.inf
        size = members @ prints.seconds
        ample = (size >= _LEAST_SHARE * prints.seconds.sum()) | (np.arange(len(size)) < named)
        spare = ample.sum() - (speakers or MOST_PEOPLE)
        if speakers and spare <= 0:
            evidence -= _COUNT_SAY * weight * np.outer(ample, ample)
        kept, gone = sorted(divmod(int((evidence / weight).argmax()), len(size)))
        if evidence[kept, gone] <= 0:
            # No two are one voice. The least distinct goes, and its speech is judged anew.
            rival = evidence.max(axis=1)[named:]
            doubtful = rival >= (rival.max() if spare > 0 else -_DISTINCT)
            doubtful = doubtful if ample.all() else ~ample[named:]
            if not doubtful.any():
                break
            kept, gone = NO_VOICE, named + int(np.where(doubtful, size[named:], np.inf).argmin())
        groups = np.where(groups == gone, kept, groups - (groups > gone))
    return groups


def _between(
    prints: Voiceprints, members: sparse.csr_array, goes_on: sparse.csr_array
) -> tuple[FloatArray, FloatArray]:
    """As `likeness`, with all the evidence on every two groups. Neither grows without bound."""
    runs = prints.seconds / RUN
    size = members @ runs
    means = members @ (runs[:, None] * prints.vectors) / size[:, None]
    evidence, weight = likeness(means[:, None], size[:, None], means, size)
    present = presence(prints, members)
    shared = (present.heard @ present.heard.T).toarray()
    fading = 1 / (1 + shared / _MOST_WINDOWS)
    # Running on counts once it is a habit. A single time, it may be a change that was missed.
    straight = (members @ (goes_on + goes_on.T) @ members.T).toarray() * (1 - fading)
    evidence += fading * (present.links().toarray() + _STRAIGHT_ON * straight)
    evidence += _STRAY * np.abs(np.log(size[:, None] / size))
    np.fill_diagonal(evidence, -np.inf)
    return evidence, weight + fading * shared * _WINDOW_WEIGHT
