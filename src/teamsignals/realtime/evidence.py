"""A live session's pass over its sound, and its records as evidence, by `analyze`'s stages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from teamsignals.core.errors import Note
from teamsignals.core.evidence import Evidence, View
from teamsignals.core.settings import Settings, Speech
from teamsignals.core.signal import VIDEO_RATE, FloatArray, ticks
from teamsignals.core.study import Clock, Meeting, Source
from teamsignals.core.text import natural_order
from teamsignals.formats.media.sound import RATE, Block
from teamsignals.pipeline.meeting import Gathered, merge
from teamsignals.realtime.buffers import Spool, SpooledRecord
from teamsignals.realtime.video import VideoRecords
from teamsignals.sensing.audio.gather import frame_features, room_evidence
from teamsignals.sensing.audio.levels import (
    CONTEXT,
    FRAME_RATE,
    HOP,
    contrast,
    measure_levels,
    smoothed,
)
from teamsignals.sensing.audio.passes import Frames
from teamsignals.sensing.audio.utterances import CELL, Utterances, embed_utterances, join_utterances
from teamsignals.sensing.job import KeptTime
from teamsignals.sensing.linking.names import Faces, conclude, refine_voices
from teamsignals.sensing.linking.sample import Window
from teamsignals.sensing.linking.scorers import installed_scorer
from teamsignals.sensing.video.bodies import take_skeletons
from teamsignals.sensing.video.boxes import SeatedVideo
from teamsignals.sensing.video.cameras import bodies_of
from teamsignals.sensing.video.signals import add_body_signals

_CELL_SECONDS = CELL // FRAME_RATE
_CHOICE_SECONDS = 2 * _CELL_SECONDS  # from which the channel is chosen; no cell is done sooner


@dataclass(frozen=True)
class SoundRecords:
    """Raw records of sound that start at time zero, as `room_evidence` takes them."""

    level: FloatArray
    utterances: Utterances
    features: Mapping[str, FloatArray]


class _Cell(NamedTuple):
    """Where one cell's records lie in the spool."""

    level: SpooledRecord
    utterances: SpooledRecord
    features: dict[str, SpooledRecord]


class SoundPass:
    """The pass over the sound as its blocks come, taken as one microphone in the room.

    One thread calls `run`, while any other asks for the records `since` some time.
    """

    def __init__(self, settings: Speech, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self._cells: list[_Cell] = []
        self._frames_done = 0
        # Of the sound that is in no finished cell yet. The wave starts with its context.
        self._level: FloatArray = np.empty(0, np.float32)
        self._wave: FloatArray = np.zeros(CONTEXT, np.float32)

    @property
    def reached(self) -> float:
        """The seconds that have been measured."""
        return self._frames_done / FRAME_RATE

    def run(self, blocks: Iterable[Block]) -> None:
        """Measure `blocks`, which last a second each, until they end."""
        keep = self._spool.keep
        for utterances in embed_utterances(self._waves(iter(blocks)), self._settings):
            level, self._level = np.split(self._level, [CELL])
            samples = len(level) * HOP
            excerpt = np.r_[self._wave, np.zeros(CONTEXT)][: samples + 2 * CONTEXT]
            self._wave = self._wave[samples:]
            measured = frame_features(np.nan_to_num(excerpt))
            features = {name: keep(Frames(values)) for name, values in measured.items()}
            self._frames_done += len(level)
            self._cells.append(_Cell(keep(Frames(level)), keep(utterances), features))

    def since(self, start: int) -> SoundRecords | None:
        """Load the records from second `start`, which begins a cell, if there are any."""
        if not (cells := self._cells[start // _CELL_SECONDS :]):
            return None
        return SoundRecords(
            np.concatenate([cell.level().values for cell in cells]),
            join_utterances(cell.utterances() for cell in cells).on(Clock(-start)),
            {
                name: np.concatenate([cell.features[name]().values for cell in cells])
                for name in cells[0].features
            },
        )

    def _waves(self, blocks: Iterator[Block]) -> Iterator[FloatArray]:
        """Yield the clearest channel, with NaN for any block that was dropped."""
        if not (first := list(islice(blocks, _CHOICE_SECONDS))):
            return
        levels = measure_levels(first, len(first[0].waves)).decibels
        channel = int(np.argmax([round(contrast(smoothed(level))) for level in levels]))
        reached = 0
        for start, waves in chain(first, blocks):
            lost = [np.full(RATE, np.nan, np.float32)] * ((start - reached) // RATE)
            for wave in (*lost, waves[channel]):
                level = measure_levels([Block(reached, wave[None])], 1).decibels[0]
                self._level, self._wave = np.r_[self._level, level], np.r_[self._wave, wave]
                reached += len(wave)
                yield wave


@dataclass(frozen=True)
class SessionData:
    """The raw records of a `meeting` of one row, from `start` seconds into the session."""

    meeting: Meeting
    start: int
    filmed: VideoRecords | None
    sound: SoundRecords | None
    windows: Sequence[Window] = ()  # in which the faces were scored

    def __bool__(self) -> bool:
        return bool((self.filmed and self.filmed.people) or self.sound)


def session_evidence(
    data: SessionData, settings: Settings, *, last: float | None = None
) -> tuple[Meeting, Evidence]:
    """Make evidence of all the records, or of their `last` seconds, timed from `data.start`."""
    meeting, (row,) = data.meeting, data.meeting.sources
    video = _video_evidence(data.filmed, row, settings) if data.filmed else Evidence()
    sound, notes = Evidence(), list[Note]()
    if data.sound:
        faces = Faces.of(data.windows, video.sources, installed_scorer(), KeptTime())
        sound = _sound_evidence(data.sound, row, settings.speech, faces)
        sound, notes = conclude({}, Evidence(), sound, faces)
    if last is not None:
        end = int(ticks(max(video.end, sound.end), VIDEO_RATE)) / VIDEO_RATE
        meeting = replace(meeting, start=max(end - last, 0.0), end=end)
    return merge(meeting, Gathered(video=video, sound=sound), notes)


def _video_evidence(filmed: VideoRecords, row: Source, settings: Settings) -> Evidence:
    video, people = filmed.video, sorted(filmed.people, key=natural_order)
    rows = [
        replace(row, person=person, box=box, start=start, end=end)
        for person in people
        for box, start, end in filmed.people[person]
    ]
    evidence = Evidence(sources=rows, notes=list(filmed.notes))
    if rows:
        shot = SeatedVideo(video, rows, filmed.call, fixed=True)
        bodies, notes = bodies_of(shot, filmed.pieces, filmed.records, settings.video)
        add_body_signals(Meeting("", "", ()), cameras := [bodies], evidence)
        evidence.pose = take_skeletons(cameras)
        evidence.notes += notes
        first = {person: filmed.people[person][0].box for person in people}
        evidence.views = [View(video.path.name, 0.0, b"", video.width, video.height, first, {})]
    return evidence


def _sound_evidence(records: SoundRecords, row: Source, settings: Speech, faces: Faces) -> Evidence:
    refine = partial(refine_voices, faces, Evidence())
    sound = room_evidence(
        row, records.level, records.utterances, settings, refine, records.features
    )
    sources = [row, *sound.sources] if row.kind == "audio" else sound.sources
    return replace(sound, sources=sources, end=len(records.level) / FRAME_RATE)
