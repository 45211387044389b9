"""Decide whose each voice is, and who speaks where the faces know better than the sound."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import numpy as np
import scipy
from scipy.ndimage import binary_opening, uniform_filter1d
from scipy.special import logsumexp

from teamsignals.core.intervals import UNKNOWN, Spans, contains, duration, union, union_of, without
from teamsignals.core.signal import BoolArray, FloatArray, runs
from teamsignals.sensing.linking.matching import MIN_FRAMES, MIN_SAMPLE, Matcher
from teamsignals.sensing.linking.sample import Sample
from teamsignals.sensing.video.faces import FACE_RATE

# Log Bayes factors.
_RELATED = float(np.log(250))  # to take the sound for these faces' at all; set on real clips
_STRONG = float(np.log(20))  # to link someone; the conventional bound of strong evidence
_MIN_PURITY = 2 / 3  # of a voice's speech that is one person's; by convention

Voices: TypeAlias = Mapping[str, Spans]


def seat_voices(
    sample: Sample, voices: Voices, diarise: Callable[[Voices], Voices] | None = None
) -> dict[str, Spans]:
    """Put diarised `voices` under their seats' names, and correct them within the sample.

    Parameters
    ----------
    voices
        Speech by label, with what is unattributed under `UNKNOWN`.
    diarise
        Diarises again, given speech that is surely each speaker's. It is asked if a face speaks
        within another's voice, so that the two are parted outside the sample too.

    Returns
    -------
    dict
        Speech by seat. A voice that has none keeps its label.
    """
    if not (scene := _Scene.of(sample, voices)):
        return dict(voices)
    owners = scene.owners()
    talk = scene.corrected(owners)
    sampled = _spans(sample, np.ones(len(sample.time), bool))
    is_whole = duration(without(union_of(voices.values()), sampled)) < 1 / FACE_RATE
    single = np.sum(list(talk.values()), axis=0) == 1
    alone = {name: row & single for name, row in talk.items() if name and np.any(row & single)}
    found = (alone.keys() & sample.seats) - set(owners.values())
    if diarise and found and not is_whole:
        parted = diarise({name: _spans(sample, row) for name, row in alone.items()})
        again = _Scene.of(sample, parted)
        if again and found.intersection((new_owners := again.owners()).values()):
            voices, scene, owners, talk = parted, again, new_owners, again.corrected(new_owners)

    speech = {name: _spans(sample, row) for name, row in talk.items()}
    for voice, spans in voices.items():
        name = owners.get(voice, voice)
        too_short = name == voice and is_whole and talk[name].sum() < MIN_FRAMES
        if too_short or not scene.is_pure(voice, talk[name]):
            # A voice that mixes people, or is too short to be weighed, is no person.
            if name not in (UNKNOWN, *sample.seats):
                speech[UNKNOWN] = union_of([speech[UNKNOWN], speech.pop(name)])
            name = UNKNOWN
        speech[name] = union_of([speech[name], without(spans, sampled)], bridge=1e-6)
    return {name: spans for name, spans in speech.items() if len(spans) or name == UNKNOWN}


def seat_owners(sample: Sample, speech: Voices, settled: Collection[str] = ()) -> dict[str, str]:
    """Find the speaker in each seat that has none, where it is known who speaks when.

    The speakers who are `settled` have no seat. Nor has a microphone that two seats share.
    """
    if not (scene := _Scene.of(sample, speech)):
        return {}
    owners = scene.owners(settled, several=False)
    talk = scene.corrected(owners)
    return {
        seat: person
        for person, seat in owners.items()
        if seat != person and scene.is_pure(person, talk[seat])
    }


class _Scene:
    """A sample whose sound is of its faces, with the frames in which each voice speaks."""

    def __init__(self, sample: Sample, voices: Voices) -> None:
        self.seats = sample.seats
        self.voices = {name: contains(spans, sample.time) for name, spans in voices.items()}
        self.count = np.sum(list(self.voices.values()), axis=0)
        self.matcher = Matcher(sample, np.array([row for row in self.voices.values() if row.any()]))

    @classmethod
    def of(cls, sample: Sample, voices: Voices) -> "_Scene | None":
        """Make the scene, or None if the sound may just as well come from elsewhere."""
        heard = contains(union_of(voices.values()), sample.time).any()
        if not (sample.seats and heard and len(sample.time) >= MIN_SAMPLE):
            return None
        scene = cls(sample, voices)
        only_pair = len(sample.seats) == len(voices.keys() - {UNKNOWN}) == 1
        return scene if scene.matcher.related > (0 if only_pair else _RELATED) else None

    def owners(self, settled: Collection[str] = (), *, several: bool = True) -> dict[str, str]:
        """Assign voices to seats, one to one, where that beats their being off camera.

        A voice that has a seat's name stays there. With `several`, a seat also takes any further
        voice that is plainly its own, as when someone sounds different on leaning back.
        """
        owners = {name: name for name in self.voices if name in self.seats}
        taken = {*owners, *settled, UNKNOWN}
        names = [name for name, row in self.voices.items() if name not in taken and row.any()]
        evidence = np.array([self._evidence(name) for name in names]).reshape(-1, len(self.seats))
        free = np.array([seat not in owners for seat in self.seats])
        # No gain is off camera. Its logarithm, as two sure links beat one that is surer still.
        gain = np.log1p((evidence - _STRONG).clip(0)) * free
        best = scipy.optimize.linear_sum_assignment(gain, maximize=True)
        for row, face in zip(*best, strict=True):
            if gain[row, face]:
                owners[names[row]], free[face] = self.seats[face], False
        for name, face in zip(names, evidence.argmax(axis=1), strict=True):
            if several and name not in owners and self._is_second_voice(name, face, owners):
                owners[name] = self.seats[face]
        left = [row for row, name in enumerate(names) if name not in owners]
        if (owners or len(free) == 1) and len(left) == free.sum() == 1:
            last, seat = names[left[0]], int(free.argmax())
            # A face that is seen to speak at some time must have a voice.
            speaks = self._phrases(seat, np.zeros_like(self.voices[last]), self.voices[last]).any()
            if evidence[left[0], seat] + speaks * _STRONG >= 0:
                owners[last] = self.seats[seat]
        return owners

    def corrected(self, owners: Mapping[str, str]) -> dict[str, BoolArray]:
        """Give each frame's speech to the faces that say it, and then to the voices heard.

        A frame has as many speakers as the sound or the faces show, whichever is more. So a face
        takes the place of a voice that is not seen to speak, and overlaps one that is. Speech
        during which its seat's face keeps silent has no known speaker.
        """
        nothing = np.zeros(len(self.count), bool)
        heard = defaultdict[str, BoolArray](lambda: nothing, {UNKNOWN: nothing})
        for voice, frames in self.voices.items():
            name = owners.get(voice, voice)
            heard[name] = heard[name] | frames
        speaking = self.matcher.speaking
        said = np.array([heard[seat] for seat in self.seats]) & (speaking > 0)
        unexplained = said.sum(axis=0) < self.count
        silences = [self._silences(face, heard[seat]) for face, seat in enumerate(self.seats)]
        phrases = [
            self._phrases(face, heard[seat], unexplained, np.any(silences, axis=0))
            for face, seat in enumerate(self.seats)
        ]
        for face, (seat, denied) in enumerate(zip(self.seats, silences, strict=True)):
            contested = heard[seat] & np.any(phrases, axis=0)
            said[face] = said[face] & (self._weigh_runs(face, contested) >= 0) | phrases[face]
            said[face] &= ~denied
            heard[seat], heard[UNKNOWN] = heard[seat] & ~denied, heard[UNKNOWN] | denied
        talk = dict.fromkeys(heard, nothing) | dict(zip(self.seats, said, strict=True))
        room = np.sum(list(heard.values()), axis=0) - said.sum(axis=0)
        for name in sorted(heard, key=lambda name: (name == UNKNOWN, name not in self.seats)):
            kept = heard[name] & ~talk[name] & (room > 0)
            talk[name], room = talk[name] | kept, room - kept
        return talk

    def is_pure(self, voice: str, kept: BoolArray) -> bool:
        """Tell whether a voice is one person's, given the frames that its owner has `kept`."""
        return bool(np.sum(self.voices[voice] & kept) >= _MIN_PURITY * self.voices[voice].sum())

    def _evidence(self, voice: str) -> FloatArray:
        """Weigh each face against a voice, by its clean speech if that is most of it."""
        frames = self.voices[voice]
        clean = frames & (self.count == 1)
        frames = clean if 2 * clean.sum() > frames.sum() else frames
        faces = range(len(self.seats))
        return np.array([self.matcher.says(f, frames) for f in faces])

    def _is_second_voice(self, voice: str, face: int, owners: Mapping[str, str]) -> bool:
        """Tell whether a face also says a voice, in the pauses of those that it has."""
        frames = self.voices[voice]
        for other, seat in owners.items():
            if seat == self.seats[face]:
                frames = frames & ~self.voices[other]
        mostly = 2 * frames.sum() > self.voices[voice].sum()  # no one talks over themselves
        return bool(mostly) and self.matcher.says(face, frames) >= _STRONG

    def _phrases(
        self,
        face: int,
        voice: BoolArray,
        unexplained: BoolArray,
        disowned: BoolArray | bool = False,
    ) -> BoolArray:
        """Find the phrases outside its `voice` that a face surely says.

        Among many, one will fit by chance. So a face with no voice must pass on their mean odds,
        except in speech that is `disowned`: known not to be its voice's owner's.
        """
        active = (self.count > 0) & ~voice & (self.matcher.speaking[face] > 0)
        evidence = self._weigh_runs(face, active, unexplained)
        if active.any() and not voice.any():
            evidence *= disowned | (logsumexp(evidence[active]) - np.log(active.sum()) >= _STRONG)
        return evidence >= _STRONG

    def _silences(self, face: int, voice: BoolArray) -> BoolArray:
        """Find where a face keeps silent for a second or more while only its `voice` is heard."""
        speaking = self.matcher.speaking[face]
        seen, smooth = np.isfinite(speaking), uniform_filter1d(np.nan_to_num(speaking), FACE_RATE)
        if not ((seen & voice).any() and (seen & ~voice).any()):
            return np.zeros_like(voice)
        # Someone who speaks with little movement is silent only nearer their level as a listener.
        midway = (np.median(speaking[seen & ~voice]) + np.max(smooth[seen & voice])) / 2
        still = voice & seen & (self.count == 1) & (smooth < min(midway, 0))
        return self._weigh_runs(face, binary_opening(still, np.ones(FACE_RATE, bool))) < 0

    def _weigh_runs(
        self, face: int, frames: BoolArray, unexplained: BoolArray | None = None
    ) -> FloatArray:
        """Weigh that a face says each run of `frames`, and give each frame its run's evidence."""
        index, evidence = np.arange(len(frames)), np.zeros(len(frames))
        for first, last in runs(frames):
            if last - first >= MIN_FRAMES:
                run = (index >= first) & (index < last)
                evidence[run] = self.matcher.says(face, run, unexplained)
        return evidence


def _spans(sample: Sample, frames: BoolArray) -> Spans:
    starts = sample.time[frames]
    return union(np.column_stack([starts, starts + 1 / FACE_RATE]).round(3))
