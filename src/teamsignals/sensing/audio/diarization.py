"""Speaker diarisation: who speaks when in one microphone, by the recipe of Bredin (2023).

`utterances` finds each window's local speakers, and `clustering` the recording's voices. Here the
local speakers are matched to the voices one to one, and the windows are averaged.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import zip_longest

import numpy as np
import scipy

from teamsignals.core.intervals import UNKNOWN, Spans, covered, union
from teamsignals.core.signal import BoolArray, FloatArray, IntArray, runs
from teamsignals.models.segmentation import LOCAL_SPEAKERS
from teamsignals.models.speaker_encoder import speaker_encoder, unit
from teamsignals.sensing.audio.clustering import UNNAMED, Clustering
from teamsignals.sensing.audio.levels import FRAME_RATE
from teamsignals.sensing.audio.utterances import CHUNK, WINDOW, Utterances

# Set on five AMI clips, three longer real recordings and staged meetings (docs/validation.md).
_MARGIN = 0.2  # of the gap between two voices, by which a chunk must prefer the other to move
_UNMATCHED_WEIGHT = 0.3  # of the vote of a local speaker who fits no voice
_UNMATCHED_SHARE = 0.15  # of all speech, from which someone never heard alone is a voice
_DOUBT = 0.04  # similarity from the threshold within which another count is as good


class Diarizer:
    """Tells the voices in some `utterances` apart. All answers without hints share a clustering."""

    def __init__(self, utterances: Utterances) -> None:
        self._utterances = utterances

    def voices(
        self, *, speakers: int | None = None, hints: Mapping[str, Spans] | None = None
    ) -> dict[str, Spans]:
        """Find each voice's speech, in order of first appearance, then under `UNKNOWN` the rest.

        A voice is called `Voice N` after its place in that order, unless it has a name from
        `hints`. Those say who surely speaks when; speech that sounds the same then goes to that
        name too. `speakers` is the most voices to find.
        """
        utterances = self._utterances
        if not len(utterances.starts):
            return {UNKNOWN: union([])}
        first = int(utterances.first_frames.min())
        starts = utterances.first_frames - first
        count = utterances.speaker_count(first, first + starts.max() + WINDOW)
        hints = {name: spans for name, spans in (hints or {}).items() if name != UNKNOWN}
        hinted = [covered(s - first / FRAME_RATE, FRAME_RATE, len(count)) for s in hints.values()]

        if hints:
            clustering = Clustering(utterances, _named_chunks(utterances, starts, hinted))
        else:
            clustering = self._clustering
        centroids = clustering.centroids(len(hints), speakers)
        votes = _votes(utterances, starts, centroids)
        for voice, frames in enumerate(hinted):
            votes[frames, voice] = np.inf
        rank = np.argsort(np.argsort(-votes, axis=1), axis=1)
        speaking = ((rank < count[:, None]) & (votes > 1e-3)).T

        speech = [union((first + runs(frames)) / FRAME_RATE) for frames in speaking]
        has_room = not speakers or len(centroids) < speakers
        if has_room and speaking[-1].sum() > _UNMATCHED_SHARE * np.count_nonzero(count):
            speech.append(union([]))
        *voices, unattributed = speech
        heard = [(name, spans) for name, spans in zip_longest(hints, voices) if len(spans)]
        heard.sort(key=lambda voice: voice[1][0, 0])
        return label_voices(heard, real_names(hints)) | {UNKNOWN: unattributed}

    def rival_count(self) -> int:
        """Give an about equally good number of voices, less the number found; 0 for none."""
        if not len(self._utterances.starts):
            return 0
        shifts = (0, _DOUBT, -_DOUBT)
        found, *rivals = (len(self._clustering.centroids(shift=shift)) for shift in shifts)
        return next((rival - found for rival in rivals if rival != found), 0)

    @cached_property
    def _clustering(self) -> Clustering:
        return Clustering(self._utterances)


def label_voices(
    voices: Iterable[tuple[str, Spans]], named: Collection[str] = ()
) -> dict[str, Spans]:
    """Call each of `voices` `Voice N` after its place, unless it is one of the `named`."""
    return {
        name if name in named else f"Voice {place}": spans
        for place, (name, spans) in enumerate(voices, 1)
    }


def real_names(names: Iterable[str]) -> set[str]:
    """Select the `names` that are not the labels of `label_voices`."""
    return {name for name in names if not re.fullmatch(r"Voice \d+", name)}


def _named_chunks(utterances: Utterances, starts: IntArray, hinted: list[BoolArray]) -> IntArray:
    """Give each chunk the number of the hint that covers most of its frames, or `UNNAMED`."""
    named = np.full(utterances.owners.shape, UNNAMED)
    for voice, frames in enumerate(hinted):
        under = frames[starts[:, None] + np.arange(WINDOW), None] & utterances.chunks
        named[2 * under.sum(axis=1) > utterances.chunks.sum(axis=1)] = voice
    return named


def _votes(utterances: Utterances, starts: IntArray, centroids: FloatArray) -> FloatArray:
    """Sum the windows' activity by voice, as (frames, voices + 1). The last column is no one's."""
    voices = len(centroids)
    votes = np.zeros((starts.max() + WINDOW, voices + 1), np.float32)
    activity = np.nan_to_num(utterances.activity[..., :LOCAL_SPEAKERS])
    matches = np.full((len(starts), LOCAL_SPEAKERS), voices)
    for window, start in enumerate(starts if voices else ()):
        chunks, owners = utterances.chunks[window], utterances.owners[window]
        embeddings = utterances.embeddings[window].astype(np.float32)
        matches[window], moved = _match(embeddings, chunks.sum(axis=0), owners, centroids)
        heard, here = activity[window].astype(np.float32), votes[start : start + WINDOW]
        for chunk, voice in moved.items():
            frames, speaker = chunks[:, chunk], owners[chunk]
            here[frames, voice] += heard[frames, speaker]
            heard[frames, speaker] = activity[window, frames, speaker] = 0
        matched = matches[window] < voices
        here[:, matches[window, matched]] += heard[:, matched]

    # A local speaker who is never alone takes the voice that other windows hear at that time.
    by_sound = votes[:, :voices].copy()
    for window, start in enumerate(starts):
        free = np.flatnonzero(matches[window] == voices)
        heard = activity[window][:, free].astype(np.float32)
        spare = np.flatnonzero(~np.isin(np.arange(voices), matches[window]))
        shared = heard.T @ by_sound[start : start + WINDOW, spare]
        here, weights = votes[start : start + WINDOW], np.full(len(free), _UNMATCHED_WEIGHT)
        for row, column in zip(*scipy.optimize.linear_sum_assignment(-shared), strict=True):
            if shared[row, column] > 0:
                here[:, spare[column]] += heard[:, row]
                weights[row] = 0
        here[:, voices] += heard @ weights
    return votes


def _match(
    embeddings: FloatArray, frames: IntArray, owners: IntArray, centroids: FloatArray
) -> tuple[IntArray, dict[int, int]]:
    """Match one window's local speakers to voices, one to one.

    Returns each local speaker's voice, or the number of voices for none; and the voice of each
    chunk that clearly belongs to another than its local speaker's.
    """
    owned = (owners == np.arange(LOCAL_SPEAKERS)[:, None]) * frames
    present = np.flatnonzero(owned.any(axis=1))
    trust = speaker_encoder().reliability(owned[present].sum(axis=1) / FRAME_RATE)
    scores = unit(owned[present] @ embeddings) @ centroids.T * trust[:, None]
    rows, columns = scipy.optimize.linear_sum_assignment(-scores)
    matches = np.full(LOCAL_SPEAKERS, len(centroids))
    matches[present[rows]] = columns

    moved = {}
    for chunk in np.flatnonzero(frames).tolist():
        cosines, voice = centroids @ embeddings[chunk], matches[owners[chunk]]
        if voice < len(centroids) and (best := int(cosines.argmax())) != voice:
            gain = (cosines[best] - cosines[voice]) * min(frames[chunk] / CHUNK, 1)
            if gain > _MARGIN * (1 - centroids[best] @ centroids[voice]):
                moved[chunk] = best
    return matches, moved
