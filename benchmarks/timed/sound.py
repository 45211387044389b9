"""Sound

Staged from real voices. The stock way runs Praat and the speech model over every channel, and
removes no crosstalk. [Validation](validation.md#one-microphone) sets diarisation beside `senko`.
"""

import sys

import numpy as np
from commands import DATA, HERE
from sound_files import write_sound
from staged_meetings import conversation, worn
from staged_room import real_voices, staged_room
from timed.rows import Row, spent

import teamsignals


def headsets(bench, minutes):
    """A staged minute, over and over."""
    minute = worn(conversation(DATA, 8, 60, seed=bench.seed)[0], seed=bench.seed)
    return write_sound(bench.folder() / "eight.wav", np.tile(minute.astype(np.float32), minutes))


def microphone(bench, minutes):
    wave, _ = staged_room(real_voices(DATA), 60 * minutes, bench.seed)
    return write_sound(bench.folder() / "room.wav", wave)


def rows(bench):
    for stage in headsets, microphone:
        bench.call(teamsignals.analyze, stage(bench, 1))
    for minutes in bench.sizes(1, 4):
        path = headsets(bench, minutes)
        stock = sys.executable, HERE / "stock" / "sound.py", path
        yield from bench.beside(f"eight headsets, {minutes} min", path, lambda s=stock: s, 3)
    # No stock way tells voices apart, so there is nothing to set this beside.
    for minutes in bench.sizes(1, 10):
        cost = bench.command("analyze", microphone(bench, minutes))
        yield Row(f"four voices in one microphone, {minutes} min: command", spent(cost))
