"""The per-person signals that video and skeletons give: `VIDEO_SIGNALS` lists them all.

To add one, define a `SkeletonSignal` or a `PixelSignal` in a new module, and put it in that list.
This module is also used for skeletons from a table, so it must not import a decoder or OpenCV.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from teamsignals.core import signal_types
from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import (
    Intervals,
    Spans,
    contains,
    duration,
    intersect,
    union,
    union_of,
)
from teamsignals.core.signal import VIDEO_RATE, BoolArray, Signal, runs
from teamsignals.core.study import Meeting
from teamsignals.measure.moments import median
from teamsignals.sensing.placing import Part, used_spans
from teamsignals.sensing.video import body_signals
from teamsignals.sensing.video.bodies import (
    Body,
    Cameras,
    SkeletonSignal,
    VideoSignal,
    all_bodies,
    on_grid,
    posed,
)
from teamsignals.sensing.video.trajectory_samples import TrajectorySignal

# Pixels, at which a face is 14 across. Smaller heads do not repeat: see benchmarks/heads.py.
_MIN_SHOULDER_WIDTH = 30


class _MotionEnergy(VideoSignal):
    """Motion energy. The pass always measures it, because it also shows when a seat is taken."""

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Signal | None:
        bodies = all_bodies(cameras)
        parts = [body.part(body.motion) for body in bodies if body.motion is not None]
        return on_grid(parts) if parts else None


class _HeadMovement(SkeletonSignal):
    """Head movement, where the face is large enough."""

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Signal | None:
        bodies = [b._replace(trusted=b.trusted & ~_too_small(b)) for b in posed(cameras)]
        return super().combine([bodies], guests)


@dataclass(frozen=True)
class _Relation(VideoSignal):
    """One of `body_signals.relations` between the team's members on one camera."""

    index: int

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Signal | None:
        parts: list[Part] = []
        for camera in cameras:
            team = [body for body in camera if body.person not in guests and not body.tile]
            if team:
                parts += self._parts(team)
        return on_grid(parts) if any(np.isfinite(p.series.values).any() for p in parts) else None

    def _parts(self, team: list[Body]) -> Iterator[Part]:
        first, last = min(body.time[0] for body in team), max(body.time[-1] for body in team)
        time = first + np.arange(round((last - first) * VIDEO_RATE) + 1) / VIDEO_RATE
        bearings, seen = [], []
        for body, used in zip(team, used_spans([b.part(b.time) for b in team]), strict=True):
            bearing = body_signals.bearing(body.skeleton)
            start = round((body.time[0] - first) * VIDEO_RATE)
            span = slice(start, start + len(bearing.x))
            x, yaw, usual_x, size = series = np.full((4, len(time)), np.nan)
            series[:, span] = bearing.x, bearing.yaw, bearing.usual_x, bearing.size
            yaw[span][_too_small(body)] = np.nan
            x[~contains(used, body.row.clock.to_meeting(time))] = np.nan
            if (
                np.isfinite(x).any()
                and median(size) > 0
                and body_signals.is_level_view(body.skeleton)
            ):
                bearings.append(bearing._replace(x=x, yaw=yaw, usual_x=usual_x, size=size))
                seen.append(body)
        # By each person's longest track segment: who stands up for a while is in no upper tile.
        by_length = sorted(zip(seen, bearings, strict=True), key=lambda pair: len(pair[0].time))
        longest = {body.person: bearing for body, bearing in by_length}
        if len(longest) < 2 or body_signals.is_gallery(list(longest.values())):
            return
        values = body_signals.distance_and_orientation(bearings)[self.index]
        for body, column in zip(seen, values.T, strict=True):
            yield body._replace(time=time).part(column)


class _Nods(VideoSignal):
    """Bouts of nodding, as events."""

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Intervals | None:
        if not (bodies := posed(cameras)):
            return None
        nods: dict[str, Spans] = defaultdict(lambda: union([]))
        observed: dict[str, Spans] = defaultdict(lambda: union([]))
        for body, used in zip(bodies, used_spans([b.part(b.time) for b in bodies]), strict=True):
            bouts, visible = body_signals.nods(body.skeleton, body.trusted & ~_too_small(body))
            for by_person, spans in ((nods, bouts), (observed, union(runs(visible) / VIDEO_RATE))):
                placed = intersect(body.row.clock.to_meeting(spans + body.time[0]), used)
                by_person[body.person] = union_of([by_person[body.person], placed])
        if not any(map(len, observed.values())):
            return None
        within = {person: intersect(spans, observed[person]) for person, spans in nods.items()}
        return Intervals.from_spans(within, dict(observed))


_NO_HANDS = Note("Hands", "Nobody's hands are in view, so hand movement is not measured.")
_NO_RELATIONS = Note(
    "Distance and orientation",
    "They are measured only between people in one room, on one level camera.",
)

VIDEO_SIGNALS: list[VideoSignal] = [
    _MotionEnergy(signal_types.MOTION),
    TrajectorySignal(signal_types.TRAJECTORIES),
    _HeadMovement(signal_types.HEAD_MOVEMENT, body_signals.head_movement),
    SkeletonSignal(signal_types.HAND_MOVEMENT, body_signals.hand_movement, if_missing=_NO_HANDS),
    SkeletonSignal(signal_types.LEAN, lambda skeleton, trusted: body_signals.lean(skeleton)),
    _Relation(signal_types.ORIENTATION, index=1),
    _Relation(signal_types.DISTANCE, index=0, if_missing=_NO_RELATIONS),
    _Nods(signal_types.NODS),
]


def add_body_signals(meeting: Meeting, cameras: Cameras, evidence: Evidence) -> None:
    """Add to `evidence` the bodies' time and each of `VIDEO_SIGNALS`."""
    names = Counter(signal.type.name for signal in VIDEO_SIGNALS)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"VIDEO_SIGNALS has more than one signal called {repeated[0]}.")
    bodies = all_bodies(cameras)
    covered = union_of(body.part(body.time).holds for body in bodies)
    if not len(covered):
        return
    evidence.start, evidence.end = float(covered[0, 0]), float(covered[-1, 1])
    for signal in VIDEO_SIGNALS:
        if (data := signal.combine(cameras, meeting.guests)) is not None:
            evidence.add(signal.type, data)
            evidence.notes += signal.notes(data)
        elif signal.if_missing and posed(cameras):
            evidence.notes.append(signal.if_missing)
    evidence.notes += _body_notes([b for b in posed(cameras) if b.person not in meeting.guests])


def _too_small(body: Body) -> BoolArray:
    """Mark the ticks at which a filmed face has too few pixels. A table's units are unknown."""
    if body.motion is None:
        return np.zeros(len(body.time), bool)
    return body_signals.shoulder_width(body.skeleton) < _MIN_SHOULDER_WIDTH


def _body_notes(bodies: list[Body]) -> Iterator[Note]:
    """Tell for how long each person walks, and for how long their face is too small."""

    def times(marks: Iterable[BoolArray]) -> str:
        seconds: dict[str, float] = defaultdict(float)
        for body, marked, used in zip(bodies, marks, in_use, strict=True):
            spans = body.row.clock.to_meeting(runs(marked) / VIDEO_RATE + body.time[0])
            seconds[body.person] += duration(intersect(spans, used))
        each = [f"{time:.0f} s for {person}" for person, time in seconds.items() if round(time)]
        return listing(each) if each else ""

    in_use = used_spans([body.part(body.time) for body in bodies])
    if walked := times(body_signals.walking(body.skeleton) for body in bodies):
        yield Note(
            "Walking",
            "While someone walks or changes place, head and hand movement are measured against "
            f"their shoulders, and hanging hands, lean and nods are left out: {walked}.",
        )
    if small := times(map(_too_small, bodies)):
        yield Note(
            "Small faces",
            "A face under 14 pixels across gives no head movement, nods or orientation, because "
            f"they would not repeat: {small}. Film from nearer, or at a higher resolution.",
        )
