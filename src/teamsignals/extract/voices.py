"""Who speaks when in one microphone, from its voiceprints and whatever else is known."""

import re
from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from teamsignals.core.intervals import (
    UNKNOWN,
    Spans,
    complement,
    elapsed,
    intersect,
    union,
    union_of,
)
from teamsignals.core.limits import MOST_PEOPLE
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.extract.voice_groups import NO_VOICE, first_groups, merged
from teamsignals.extract.voice_links import neighbours
from teamsignals.extract.voice_odds import beliefs, by_sound
from teamsignals.extract.voiceprints import Voiceprints

_NUMBERED = re.compile(r"Voice \d+")
_SURE = 0.6  # the probability from which an utterance is attributed; it errs on the low side
_HINTED, _DISPUTED = 0.5, 0.2  # shares of an utterance under one hint, and under any others
_HINT_ODDS = 6.0  # log odds
_FAIR_PART = 0.1  # of all speech
_PASSES = 2


def find_voices(
    prints: Voiceprints, *, speakers: int | None = None, hints: Mapping[str, Spans] | None = None
) -> dict[str, Spans]:
    """Each voice's speech in order of first appearance, then under `UNKNOWN` the rest.

    A voice is called `Voice N` after its place in that order, unless it has a name from `hints`.
    Those say who surely speaks when; speech that sounds the same then goes to that name too.
    """
    if not len(prints.spans):
        return {UNKNOWN: union([])}
    hints = hints or {}
    named, usable, names = _hinted(prints, hints)
    groups = _attribute(prints, named, usable, speakers)
    voices = [union(prints.spans[groups == k]) for k in range(groups.max(initial=NO_VOICE) + 1)]
    speech = dict.fromkeys(hints, union([])) | dict(zip(names, voices, strict=False))
    speech[UNKNOWN] = union(prints.spans[groups == NO_VOICE])
    found = [*speech.items(), *((None, own) for own in voices[len(names) :])]

    # A hint holds to the frame, and only where two speak at once is there room for another voice.
    anyone, settled = union(prints.spans), union_of(hints.values())
    free = union_of([complement(settled), _at_once(prints.spans)])
    for i, (name, own) in enumerate(found):
        hinted = intersect(hints[name], anyone) if name is not None and name in hints else own[:0]
        found[i] = name, union_of([intersect(own, free), hinted])
    heard = [(name, own) for name, own in found if name != UNKNOWN and len(own)]
    heard.sort(key=lambda voice: voice[1][0, 0])
    return {
        name if name and not _NUMBERED.fullmatch(name) else f"Voice {number}": own
        for number, (name, own) in enumerate(heard, 1)
    } | {UNKNOWN: dict(found)[UNKNOWN]}


def _attribute(
    prints: Voiceprints, named: IntArray, usable: FloatArray, speakers: int | None
) -> IntArray:
    """Find voices among the long utterances, and then each utterance's voice, in turn."""
    count, hinted = named.max(initial=NO_VOICE) + 1, named != NO_VOICE
    groups = first_groups(prints, named, usable)
    seeds = groups != NO_VOICE
    disputed = usable < prints.seconds
    stranger = ~disputed
    for _ in range(_PASSES):
        kept = seeds & (groups != NO_VOICE)
        groups[kept] = np.unique(groups[kept], return_inverse=True)[1]
        groups = merged(prints, np.where(kept, groups, NO_VOICE), count, speakers)
        if (groups == NO_VOICE).all():
            break
        odds = by_sound(prints, groups)
        odds[hinted, named[hinted]] += _HINT_ODDS
        belief = beliefs(prints, odds)
        likeliest = belief[:, :-1].argmax(axis=1)
        sure = (belief[:, :-1].max(axis=1) >= _SURE) & ~disputed
        groups = np.where(hinted, named, np.where(sure, likeliest, NO_VOICE))
        stranger = (groups == NO_VOICE) & ~disputed & (belief[:, -1] > 1 / 2)
    if (number := groups.max(initial=NO_VOICE) + 1) < (speakers or MOST_PEOPLE):
        groups[_one_stranger(prints, stranger)] = number
    return groups


def _one_stranger(prints: Voiceprints, stranger: BoolArray) -> BoolArray:
    """The most that one `stranger` says on end, if that is a fair part of a short recording.

    Someone who is never heard alone has no sound to be known by, but the speech model follows them.
    """
    pairs, _, at_once = neighbours(prints)
    follows = (pairs.data > 0) & ~at_once & stranger[pairs.row] & stranger[pairs.col]
    graph = sparse.csr_array((follows.astype(float), (pairs.row, pairs.col)), shape=pairs.shape)
    graph.eliminate_zeros()
    _, chain = csgraph.connected_components(graph, directed=False)
    seconds = np.diff(prints.spans)[:, 0]
    said = np.bincount(chain, seconds * stranger)
    return np.asarray(
        stranger & (chain == said.argmax()) & (said.max() >= _FAIR_PART * seconds.sum())
    )


def _hinted(
    prints: Voiceprints, hints: Mapping[str, Spans]
) -> tuple[IntArray, FloatArray, list[str]]:
    """Each utterance's name by number and its usable seconds, and the names so numbered.

    An utterance that the hints show to be mixed has neither, unless its one name has no other.
    """
    shares = np.zeros((len(prints.spans), len(hints) + 1))
    for share, spans in zip(shares.T, hints.values(), strict=False):
        share[:] = (np.diff(elapsed(spans, prints.spans)) / np.diff(prints.spans))[:, 0]
    best, most = shares.argmax(axis=1), shares.max(axis=1)
    unknown = np.array([name == UNKNOWN for name in (*hints, None)])
    barred = unknown[best] & (most >= _DISPUTED)
    usable = np.where(barred | (shares.sum(axis=1) - most >= _DISPUTED), 0, prints.seconds)
    sample = (most >= _HINTED) & (usable > 0)
    # A name with no sample would lose the rest of its speech to whoever sounds most like it.
    shares[:, unknown] = 0
    best, most = shares.argmax(axis=1), shares.max(axis=1)
    alone = (most >= _DISPUTED) & (shares.sum(axis=1) - most < _DISPUTED)
    sample |= alone & ~np.isin(best, best[sample])
    usable[sample] = prints.seconds[sample]
    named = np.full(len(best), NO_VOICE)
    used, named[sample] = np.unique(best[sample], return_inverse=True)
    return named, usable, [list(hints)[k] for k in used]


def _at_once(spans: Spans) -> Spans:
    """The time in more than one of some spans that may overlap."""
    return union(np.column_stack([np.sort(spans[:, 0])[1:], np.sort(spans[:, 1])[:-1]]))
