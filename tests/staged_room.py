"""Recordings of one microphone with known turns, real and staged, and diarisation error."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal
from scipy.optimize import linear_sum_assignment
from sound_files import whole_sound
from staged_meetings import ratio, room_response, turns_in

from teamsignals.core.intervals import (
    UNKNOWN,
    covered,
    others,
    union,
    union_of,
    without,
)
from teamsignals.formats.media.sound import RATE


class Errors(NamedTuple):
    """In frames of 10 ms, with each of several speakers at once counted."""

    error: int
    speech: int
    wrong: int
    attributed: int
    unattributed: int


def errors(found, true):
    """Of `found` spans by person against `true` ones.

    Overlap is scored, and unattributed speech counts as missed.
    """
    edges = np.concatenate([spans.ravel() for spans in true.values()])
    length = round(100 * max(spans.max(initial=0) for spans in (edges, *found.values())))

    def frames(turns):
        rows = [covered(spans, 100, length) for spans in turns]
        return np.array(rows, int).reshape(len(rows), length)

    said, given = frames(true.values()), frames(own for p, own in found.items() if p != UNKNOWN)
    shared = said @ given.T
    right = shared[linear_sum_assignment(-shared)].sum()
    counts = np.array([said.sum(axis=0), given.sum(axis=0)])
    return Errors(
        error=counts.max(axis=0).sum() - right,
        speech=said.sum(),
        wrong=counts.min(axis=0).sum() - right,
        attributed=given.sum(),
        unattributed=frames([found.get(UNKNOWN, union([]))]).sum(),
    )


def pooled(each):
    return Errors(*np.sum(list(each), axis=0))


def speech_of(evidence):
    return {person: evidence.turns.spans(person) for person in evidence.turns.observed}


def as_one(speech):
    """Everyone called one speaker."""
    return {"one": union_of(speech.values(), bridge=0.5)}


def real_clips(data):
    """The true turns of each AMI clip, by its path."""
    rttm = pd.read_csv(data / "one-microphone" / "turns.rttm", sep=" ", header=None)
    rttm = rttm.assign(person=rttm[7], start=rttm[3], end=rttm[3] + rttm[4])
    return {data / "one-microphone" / f"{name}.wav": turns_in(own) for name, own in rttm.groupby(1)}


def real_pair(data):
    return data / "gap" / "g02.mp3", turns_in(pd.read_csv(data / "gap" / "turns" / "g02.csv"))


def said_alone(path, turns, person):
    """The stretches of over a second in which only `person` speaks."""
    wave = np.nan_to_num(whole_sound(path)[0])
    alone = without(turns[person], others(turns, person))
    return [wave[a:b] for a, b in (alone * RATE).astype(int) if b - a > RATE]


def real_voices(data):
    """What each of four people says alone: the real pair, and a man and a woman from AMI."""
    recordings = dict([real_pair(data)]) | real_clips(data)
    voices = []
    for person in ("Blue", "Pink", "MÉO069", "FEE083"):
        parts = []
        for path, turns in recordings.items():
            if person in turns:
                parts += said_alone(path, turns, person)
        voices.append(np.concatenate(parts) / np.concatenate(parts).std())
    return voices


def staged_room(voices, seconds, seed=0):
    """Random stretches of `voices` in turn, through an echoing room, and each one's turns.

    They differ in speed and loudness, so that words which come again are no exact copy.
    """
    rng = np.random.default_rng(seed)
    rooms = [room_response(rng) for _ in voices]
    wave = rng.standard_normal(seconds * RATE, np.float32) * np.float32(ratio(-60))
    turns, at, who = [], 0.5, 0
    while at < seconds - 10:
        who = (who + rng.integers(1, len(voices))) % len(voices)
        length = 0.4 + min(rng.lognormal(1, 0.8), 8)
        said = np.roll(voices[who], -rng.integers(len(voices[who])))[: round(length * RATE)]
        said = signal.resample_poly(said, 100, rng.integers(97, 104))
        heard = signal.oaconvolve(said, rooms[who]) * ratio(rng.uniform(-37, -31))
        wave[round(at * RATE) :][: len(heard)] += heard
        turns.append((who, at, at + len(said) / RATE))
        at = turns[-1][2] + rng.uniform(-0.3, 0.8)
    return wave, turns_in(pd.DataFrame(turns, columns=["person", "start", "end"]))
