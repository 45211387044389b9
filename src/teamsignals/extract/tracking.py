"""Following each seat's skeleton: the pose model where it is needed, optical flow in between."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from teamsignals.core.signal import JOINTS, POSE_VALUES, FloatArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import others_than
from teamsignals.extract.flow import Flow
from teamsignals.extract.joints import SHOULDERS, VISIBILITY, WORLD, XY, body_size
from teamsignals.extract.sighting import Sighting, occupant, sight, sits_in
from teamsignals.extract.ticks import STRETCH, Tick, blank
from teamsignals.formats.frames import Frame, Video

_CHECKPOINTS = (11, 20)  # ticks between the runs of the model that even a still person gets
_NEAR = 0.1  # shoulder widths within which flow and the model agree on a joint
_MOST_ASTRAY = 0.5  # ticks, times the share of joints on which they do not
_SURE, _FAINT = 0.5, 0.2  # presence needed at a checkpoint, and from there to the next
_REFRAME = 0.3  # shoulder widths that the neck moves before the model's square follows
_LONGEST_WAIT = 45  # ticks between looks at an empty seat


@dataclass(frozen=True)
class Tracks:
    """A row for each tick, NaN where nobody was seen."""

    VERSION: ClassVar[int] = 2

    joints: FloatArray  # (tick, seat, joint, value), whatever their visibility


class PoseExtractor:
    """Skeletons, each held to its seat."""

    RECORD: ClassVar[type] = Tracks

    def __init__(self, video: Video, seats: Sequence[Box], *, every_frame: bool = False) -> None:
        self._joints = blank(len(seats), JOINTS, len(POSE_VALUES))
        self._trackers = [
            _Tracker(seat, others_than(seat, seats), self._joints[:, index], every_frame)
            for index, seat in enumerate(seats)
        ]

    def feed(self, tick: Tick) -> None:
        for tracker in self._trackers:
            tracker.feed(tick.number % STRETCH, tick.frames[-1])

    def finish(self) -> Tracks:
        for tracker in self._trackers:
            tracker.close()
        return self.record

    @property
    def record(self) -> Tracks:
        """The skeletons so far: each seat's up to the model's last run on it."""
        return Tracks(self._joints)


class _Carried(NamedTuple):
    row: int
    frame: Frame
    moved: FloatArray  # (joint, 2): pixels since the model's last run


class _Tracker:
    """One seat for one stretch. It fills in `joints`, a row to a tick.

    The model runs at checkpoints, and only they move its square. So the skeleton that it gives
    for a frame does not depend on which other frames it was run on.
    """

    def __init__(self, seat: Box, hidden: list[Box], joints: FloatArray, always: bool) -> None:
        self._seat, self._hidden, self._joints, self._always = seat, hidden, joints, always
        self._framed: Sighting | None = None  # whose square the model is shown
        self._flow: Flow | None = None
        self._since: list[_Carried] = []  # the ticks from the model's last run on
        self._checkpoint, self._wait = 0, 1
        # Seats must not share a schedule, or they would share its small errors.
        self._random = np.random.default_rng(seat)

    def feed(self, row: int, frame: Frame) -> None:
        if self._flow:
            self._since.append(_Carried(row, frame, self._flow.advance(frame)))
        if row >= self._checkpoint:
            self._check(row, frame)
        elif self._framed and (self._always or not self._flow or self._flow.lost):
            self._anchor(row, frame, self._look(frame))

    def close(self) -> None:
        if len(self._since) > 1:
            row, frame, _ = self._since[-1]
            self._anchor(row, frame, self._look(frame))

    def _check(self, row: int, frame: Frame) -> None:
        """Run the model, find the person anew if they are lost, and keep its square on them."""
        person, framed = self._look(frame), self._framed
        if person is None or framed is None or person.presence < _SURE:
            person = framed = occupant(frame, self._seat, self._hidden)
        elif math.dist(person.neck, framed.neck) > _REFRAME * person.head.size:
            framed = person._replace(square=person.better)
        self._anchor(row, frame, person)  # which fills the ticks before, in the square they had
        self._framed = framed
        if person is None:
            self._checkpoint, self._wait = row + self._wait, min(3 * self._wait, _LONGEST_WAIT)
        else:
            self._checkpoint, self._wait = row + int(self._random.integers(*_CHECKPOINTS)), 1

    def _look(self, frame: Frame) -> Sighting | None:
        person = self._framed and sight(frame, self._framed.square, self._hidden, _FAINT)
        return person if person and sits_in(person, self._seat) else None

    def _anchor(self, row: int, frame: Frame, person: Sighting | None) -> None:
        if person:
            self._joints[row] = person.joints
        self._fill(self._since)
        self._flow = Flow(frame, person) if person and not self._always else None
        self._since = [_Carried(row, frame, np.zeros((JOINTS, 2)))] if self._flow else []

    def _fill(self, span: list[_Carried]) -> None:
        """Fill the ticks between two runs of the model, with more runs where flow went astray."""
        if len(span) < 3:
            return
        first, last = self._joints[span[0].row], self._joints[span[-1].row]
        lost = np.isnan([first[0, 0], last[0, 0]])
        if lost.all():
            return
        arrival = span[-1].moved - span[0].moved
        if lost.any() or _astray(first, last, arrival) * (len(span) - 2) > _MOST_ASTRAY:
            half = len(span) // 2
            if person := self._look(span[half].frame):
                self._joints[span[half].row] = person.joints
            self._fill(span[: half + 1])
            self._fill(span[half:])
            return
        # The path that flow took, bent to end where the model does.
        rows = np.array([tick.row for tick in span[1:-1]])
        share = ((rows - span[0].row) / (span[-1].row - span[0].row))[:, None, None]
        detour = np.array([tick.moved for tick in span[1:-1]]) - span[0].moved - share * arrival
        between = first + share * (last - first)
        between[..., XY] += detour
        trunk = last[: SHOULDERS[1] + 1]
        pixels, metres = (np.hypot(*trunk[:, part].std(axis=0)[:2]) for part in (XY, WORLD))
        between[..., WORLD][..., :2] += detour * metres / pixels
        self._joints[rows] = between


def _astray(first: FloatArray, last: FloatArray, arrival: FloatArray) -> float:
    """The share of the joints that flow did not bring to where the model next saw them."""
    miss = np.linalg.norm(last[:, XY] - first[:, XY] - arrival, axis=1) / body_size(last)
    seen = np.array([first[:, VISIBILITY], last[:, VISIBILITY]]) > 0.5
    wrong = np.where(seen.all(axis=0), (miss / _NEAR - 1).clip(0, 1), seen.any(axis=0) / 2)
    return float(wrong.mean())
