"""A body, which is one person of one row, and the kinds of signal that bodies give.

A body is filmed (see `cameras`) or read from a table of skeletons. `signals` lists what is measured
on them. This module needs neither a decoder nor OpenCV.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from teamsignals.core import scratch
from teamsignals.core.errors import Note
from teamsignals.core.evidence import Data, Evidence
from teamsignals.core.intervals import (
    Spans,
    contains,
    duration,
    intersect,
)
from teamsignals.core.samples import Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import (
    JOINTS,
    POSE_VALUES,
    VIDEO_RATE,
    BoolArray,
    FloatArray,
    Signal,
    make_signal,
    ticks,
)
from teamsignals.core.signal_types import SignalType
from teamsignals.core.study import Box, Meeting, Source
from teamsignals.formats.skeletons.read import Skeletons, read_all_skeletons
from teamsignals.sensing.job import Job
from teamsignals.sensing.placing import Part, place_on_grid, row_spans
from teamsignals.sensing.video.body_signals import filter_skeletons, select_ticks

if TYPE_CHECKING:
    from teamsignals.formats.media.video import Frame
    from teamsignals.sensing.video.artefacts import Motion
    from teamsignals.sensing.video.decode import Step

Cameras: TypeAlias = Sequence[Sequence["Body"]]  # the bodies of each video or table


class Body(NamedTuple):
    """One person of one row, with a value for each tick (15 Hz) of the file's `time`."""

    row: Source
    person: str
    time: NDArray[np.float64]
    joints: FloatArray  # a `core.scratch` array, to be read through `skeleton`
    trusted: BoolArray  # whether the step to a tick is the person's, and not the camera's
    motion: FloatArray | None = None
    tile: bool = False  # of a call or a split screen, where their place means nothing
    extracted: Mapping[str, Any] = {}  # by signal, what it took from the pass over the pixels

    @property
    def skeleton(self) -> FloatArray:
        """Shape (tick, joint, value). Asking for it frees the memory of the bodies used before."""
        scratch.page_out()
        return self.joints

    @property
    def is_posed(self) -> bool:
        """Whether the skeleton was ever found."""
        return any(np.isfinite(self.joints[rows]).any() for rows in scratch.blocks(self.joints))

    def part(self, values: FloatArray) -> Part:
        return Part(self.row, self.person, Series(self.time, values), VIDEO_RATE)


class SeatRecords(NamedTuple):
    """What the pass over a video found, and which part of it is one row's."""

    records: Mapping[type, list[Any]]  # by extractor, a record for each piece
    columns: list[int]  # the seat's number in each piece, or -1
    motion: "Motion"
    observed: BoolArray  # for each tick of the file: the person is there, and the time counts


@dataclass(frozen=True)
class VideoSignal(ABC):
    """A per-person signal from video: its description, and how to compute it.

    Most are a `SkeletonSignal` or a `PixelSignal`. One that needs an extractor with state, as dense
    trajectories do, overrides `step` and `extract` too. `if_missing` tells the user why there is
    no such signal although skeletons were found.
    """

    type: SignalType
    if_missing: Note | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not self.type.meaning:
            raise ValueError(f"The signal {self.type.name!r} has no meaning.")
        if not {"video", "pose"} & set(self.type.source_kinds):
            raise ValueError(f'{self.type.name}: source_kinds must hold "video" or "pose".')

    def step(self, settings: Settings) -> "Step | None":
        """Name the extractor that the pass must run for this signal, if any."""
        return None

    def extract(self, seat: SeatRecords) -> object | None:
        """Take one row's part of that extractor's records, to keep in `Body.extracted`."""
        return None

    @abstractmethod
    def combine(self, cameras: Cameras, guests: Collection[str]) -> Data | None:
        """Compute everyone's signal on the meeting's clock, or None if nobody has it."""

    def notes(self, data: Data) -> list[Note]:
        """Tell the user of anything odd in what `combine` returned."""
        return []


@dataclass(frozen=True)
class SkeletonSignal(VideoSignal):
    """A series computed from each person's skeleton, filmed or imported.

    `measure` takes a `Body`'s `skeleton` and `trusted`, and returns a value for each tick.
    """

    measure: Callable[[FloatArray, BoolArray], FloatArray]

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Signal | None:
        parts = []
        for body in posed(cameras):
            values = self.measure(body.skeleton, body.trusted)
            if values.shape != body.time.shape:
                raise ValueError(
                    f"{self.type.name} must have a value for each of {len(body.time)} ticks, "
                    f"and has the shape {values.shape}."
                )
            parts.append(body.part(values))
        return on_grid(parts) if any(np.isfinite(p.series.values).any() for p in parts) else None


@dataclass(frozen=True)
class PixelSignal(VideoSignal):
    """A series computed from the picture, in the one pass over each video.

    `measure` takes a frame and a seat's box, and returns a number or NaN. It is called from several
    threads, 15 times a second of video. Time in which the seat is empty, crossed by someone else or
    frozen is removed afterwards.
    """

    measure: Callable[["Frame", Box], float]

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Signal | None:
        name = self.type.name
        parts = [b.part(b.extracted[name]) for b in all_bodies(cameras) if name in b.extracted]
        return on_grid(parts) if parts else None


def all_bodies(cameras: Cameras) -> list[Body]:
    return [body for camera in cameras for body in camera]


def posed(cameras: Cameras) -> list[Body]:
    """List the bodies whose skeleton was ever found."""
    return [body for body in all_bodies(cameras) if body.is_posed]


def on_grid(parts: Sequence[Part]) -> Signal:
    """Place the parts on the meeting's clock as one signal at the video's rate."""
    return make_signal(*place_on_grid(parts, VIDEO_RATE), rate=VIDEO_RATE)


def imported_bodies(meeting: Meeting, job: Job, evidence: Evidence) -> list[list[Body]]:
    """Read the bodies of the `pose` rows, file by file, and add the rows to `evidence.sources`."""
    rows = meeting.of_kind("pose")
    tables = read_all_skeletons(rows)
    taken = [*(row.person for row in evidence.sources), *(p for t in tables for p in t.people)]
    files: dict[object, list[Body]] = defaultdict(list)
    members = {member.person for member in meeting.members if member.aliases}
    unfiltered = []  # each body's place, with the times and the table of its joints as read
    for row, samples in zip(rows, tables, strict=True):
        evidence.notes += [Note(row.path.name, text) for text in samples.notes]
        if not row.person:
            row = replace(row, known_as=tuple(map(meeting.person, samples.people)))
        evidence.sources.append(row)
        for name, (time, values) in scratch.paged(samples.people.items()):
            if not len(time) or not duration(spans := row_spans(row, time[0], time[-1])):
                continue
            kept = contains(intersect(spans, job.kept.of_row(row)), row.clock.to_meeting(time))
            seen = np.asarray(np.isfinite(values).any(axis=1))
            if seen.any() and not seen[kept].any():
                continue  # they are seen only in time that is left out
            person = meeting.person(name)
            labelled = samples.labelled and not row.person
            if labelled and _label_in_use(person, spans, all_bodies(list(files.values()))):
                from teamsignals.sensing.video.people.seats import free_names  # loads OpenCV

                taken.append(person := next(free_names(taken)))
                text = f"Another file has a {name} at the same time, so this one's is {person}."
                evidence.notes.append(Note(row.path.name, text))
            if labelled and person not in members:
                evidence.labels.append(person)
            first, last = np.clip(row.clock.to_source(spans[0]), time[0], time[-1])
            at = np.arange(int(ticks(first, VIDEO_RATE)), round(last * VIDEO_RATE) + 1) / VIDEO_RATE
            if len(at):
                camera = files[row.path, row.clock]
                joints = values.reshape(len(time), JOINTS, len(POSE_VALUES))
                unfiltered.append((camera, len(camera), time, samples))
                camera.append(Body(row, person, at, joints, np.ones(len(at), bool)))
    shapes = [(len(camera[i].time), JOINTS, len(POSE_VALUES)) for camera, i, *_ in unfiltered]
    for (camera, i, time, samples), skeleton in zip(
        unfiltered, scratch.unknown(shapes), strict=True
    ):
        camera[i] = _filtered(camera[i], time, samples, job, skeleton)
    return list(files.values())


def take_skeletons(cameras: Cameras) -> Signal | None:
    """Put everyone's skeleton into one signal, if there is any. It is a `core.scratch` array."""
    parts: dict[str, list[Part]] = defaultdict(list)
    for body in posed(cameras):
        parts[body.person].append(body.part(body.skeleton))
    if not parts:
        return None
    people = list(parts)
    end = max(part.holds.max(initial=0.0) for listed in parts.values() for part in listed)
    # Person first, so that each can be worked on with no other in memory.
    shape = len(people), int(ticks(end, VIDEO_RATE)), JOINTS, len(POSE_VALUES)
    [values] = scratch.unknown([shape])
    for skeleton, person in zip(values, people, strict=True):
        place_on_grid(parts[person], VIDEO_RATE, skeleton[:, None])
    return make_signal(
        values.swapaxes(0, 1),
        people,
        rate=VIDEO_RATE,
        joint=range(JOINTS),
        value=POSE_VALUES,
    )


def _filtered(
    body: Body, time: NDArray[np.float64], table: Skeletons, job: Job, out: FloatArray
) -> Body:
    """Turn a body's joints as read, at `time`, into its skeleton on the ticks, held in `out`."""
    if table.filtered:
        skeleton = select_ticks(time, body.skeleton, body.time)
    else:
        skeleton = filter_skeletons(time, body.skeleton, body.time, table.rate, job.settings.video)
    kept = job.kept.spans("pose", person=body.person)
    skeleton[~contains(kept, body.row.clock.to_meeting(body.time))] = np.nan
    for rows in scratch.blocks(out):
        out[rows] = skeleton[rows]
    return body._replace(joints=out)


def _label_in_use(person: str, spans: Spans, bodies: Sequence[Body]) -> bool:
    """Tell whether one of `bodies` is already called `person` for most of `spans`."""
    namesakes = (body.part(body.time).holds for body in bodies if body.person == person)
    return any(2 * duration(intersect(held, spans)) > duration(spans) for held in namesakes)
