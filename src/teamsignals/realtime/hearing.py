"""The pass over the sound as its blocks come, taken as one microphone in the room."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from teamsignals.core.settings import Speech
from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Clock
from teamsignals.extract.levels import FRAME_RATE, contrast, measure_levels, smoothed
from teamsignals.extract.voiceprints import CELL, Voiceprints, hear, joined
from teamsignals.formats.sound import RATE, Block
from teamsignals.realtime.spool import Kept, Spool

_CELL_SECONDS = CELL // FRAME_RATE
_CHOOSING = 2 * _CELL_SECONDS  # s from which the channel is chosen; nothing is judged sooner


@dataclass(frozen=True)
class Heard:
    """Raw records that start at time zero, as `room_evidence` takes them."""

    level: FloatArray
    prints: Voiceprints


@dataclass(frozen=True)
class _Level:
    decibels: FloatArray


class Hearing:
    """`run` in one thread, while any other asks what was heard `since` some time."""

    def __init__(self, settings: Speech, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self._cells: list[tuple[Kept, Kept]] = []
        self._judged = 0  # frames
        self._level: FloatArray = np.empty(0, np.float32)  # of the sound that is yet to be judged

    @property
    def reached(self) -> float:
        """The seconds that have been judged."""
        return self._judged / FRAME_RATE

    def run(self, blocks: Iterable[Block]) -> None:
        """`blocks` last a second each."""
        for prints in hear(self._waves(iter(blocks)), self._settings):
            level, self._level = np.split(self._level, [CELL])
            self._judged += len(level)
            self._cells.append((self._spool.keep(_Level(level)), self._spool.keep(prints)))

    def since(self, start: int) -> Heard | None:
        """The records from second `start`, which begins a cell, if there are any."""
        if not (cells := self._cells[start // _CELL_SECONDS :]):
            return None
        level = np.concatenate([level().decibels for level, _ in cells])
        return Heard(level, joined(prints() for _, prints in cells).on(Clock(-start)))

    def _waves(self, blocks: Iterator[Block]) -> Iterator[FloatArray]:
        """The clearest channel, with NaN for any block that was dropped."""
        if not (first := list(islice(blocks, _CHOOSING))):
            return
        levels = measure_levels(first, len(first[0].waves)).decibels
        channel, reached = int(np.argmax([round(contrast(smoothed(own))) for own in levels])), 0
        for start, waves in chain(first, blocks):
            lost = [np.full(RATE, np.nan, np.float32)] * ((start - reached) // RATE)
            for wave in (*lost, waves[channel]):
                level = measure_levels([Block(reached, wave[None])], 1).decibels[0]
                self._level, reached = np.r_[self._level, level], reached + len(wave)
                yield wave
