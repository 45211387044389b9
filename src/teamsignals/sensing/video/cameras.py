"""Run the pass over one video, and turn its raw records into a `Body` for each track.

This is where artefacts, empty seats and time that is left out become NaN, with notes that say so.
`views` picks the frames that show who is where.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from teamsignals.core import scratch, settings
from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import View
from teamsignals.core.intervals import Spans, contains, duration, intersect, union
from teamsignals.core.signal import JOINTS, POSE_VALUES, VIDEO_RATE, BoolArray, FloatArray, runs
from teamsignals.core.study import Box, Source
from teamsignals.core.text import clock_time
from teamsignals.formats.media.container import damage_notes, unreadable_error
from teamsignals.formats.media.video import Pixels, Video, read_frames
from teamsignals.measure.moments import median
from teamsignals.models import blazepose
from teamsignals.sensing.job import Job, KeptTime, return_freed_memory
from teamsignals.sensing.placing import row_spans
from teamsignals.sensing.video.artefacts import Motion, motion_energy
from teamsignals.sensing.video.background import follows_camera
from teamsignals.sensing.video.bodies import Body, PixelSignal, SeatRecords
from teamsignals.sensing.video.body_signals import filter_skeletons
from teamsignals.sensing.video.boxes import (
    KeptVideo,
    Route,
    Seat,
    SeatedVideo,
    area,
    boxes_at,
    boxes_outside,
    main_box,
)
from teamsignals.sensing.video.camera_motion import Similarity, accumulated, is_moving, stabilised
from teamsignals.sensing.video.crops import crop_step
from teamsignals.sensing.video.decode import (
    STRETCH,
    Piece,
    Step,
    Tick,
    by_tick,
    extract,
    nan_stretch,
    plan,
)
from teamsignals.sensing.video.landmarks import (
    NOSE,
    VISIBILITY,
    XY,
    body_size,
    find_occupant,
    is_close_up,
)
from teamsignals.sensing.video.motion import MotionExtractor, seated_cells
from teamsignals.sensing.video.pose import PoseExtractor, PoseRecord
from teamsignals.sensing.video.signals import VIDEO_SIGNALS
from teamsignals.sensing.video.walkers import BlobExtractor, occupancy, seat_crossings

_ROUNDING = 1e-6  # s; a tick on the edge of a span belongs to what follows

# The rest are by convention.
_UNLOAD_AFTER = 300.0  # s of video, beside which loading the models again costs nothing
_MAX_PICTURE_GAP = 1.0  # s of picture that an undamaged file may lack
_NOTED_SHARE = 0.1  # of a seat's time, from which an empty seat or unseen skeleton gets a note
_VIEW_PIXELS = 1280  # along a view's longer side
_VIEW_QUALITY = 85  # of its JPEG
_VIEW_POSITIONS = np.array([0.5, 0.8, 0.2])  # shares of a span, tried until a frame shows everyone


@dataclass(frozen=True)
class PixelValues:
    """The record of every `PixelSignal`, with a row for each tick."""

    BY_SEAT: ClassVar[tuple[str, ...]] = ("values",)

    values: FloatArray  # (tick, seat, signal)


@dataclass(frozen=True)
class Still:
    """A frame as the cache keeps it, with the skeleton in each seat."""

    time: float
    jpeg: Pixels
    joints: FloatArray  # (seat, joint, value)


class _TickCounts(NamedTuple):
    """A person's ticks: those lost to each cause, the rest, and how many of the rest show them."""

    walked: int = 0
    frozen: int = 0
    clear: int = 0
    taken: int = 0
    tracked: int = 0

    def plus(self, *masks: BoolArray) -> "_TickCounts":
        return _TickCounts(
            *(count + int(mask.sum()) for count, mask in zip(self, masks, strict=True))
        )


class _PixelExtractor:
    """Calls the pixel signals of these `names` on each seat, at each tick."""

    RECORD: ClassVar[type] = PixelValues

    def __init__(self, video: Video, seats: Sequence[Box], names: Sequence[str] = ()) -> None:
        measures = {signal.type.name: signal.measure for signal in _pixel_signals()}
        self._measures, self._seats = [measures[name] for name in names], seats
        self._record = PixelValues(nan_stretch(len(seats), len(names)))

    def feed(self, tick: Tick) -> None:
        rows = self._record.values[tick.number % STRETCH]
        for row, box in zip(rows, tick.boxes or self._seats, strict=True):
            if area(box):
                row[:] = [measure(tick.frames[-1], box) for measure in self._measures]

    def finish(self) -> PixelValues:
        return self._record


def camera_steps(chosen: settings.Settings, *, tiles: bool = False) -> list[Step]:
    """List what the pass extracts under these settings, from a room or from a call's `tiles`."""
    options = {"every_frame": chosen.video.every_frame, "tiles": tiles}
    pose = Step(PoseExtractor, options, deferred=True)
    steps = [Step(MotionExtractor, {"tiles": tiles}), Step(BlobExtractor), pose]
    if names := [signal.type.name for signal in _pixel_signals()]:
        steps.append(Step(_PixelExtractor, {"names": names}))
    steps += filter(None, (signal.step(chosen) for signal in VIDEO_SIGNALS))
    if chosen.video.crops:
        steps.append(crop_step(chosen.video))
    return steps


def filmed_bodies(shot: SeatedVideo, job: Job) -> tuple[list[Body], list[Note]]:
    """Run the pass, and return a body for each of the shot's tracks, with notes on lost time."""
    # A call's tiles may have been laid out otherwise in time that is left out, and a tracker that
    # began there would follow whatever lay in its box.
    resumes = (
        KeptVideo.of(shot.video, shot.rows, job.kept).spans[:, 0].tolist() if shot.call else []
    )
    pieces = plan(shot.video, shot.seats, resumes)
    steps = camera_steps(job.settings, tiles=shot.call)
    extractors = (step.extractor for step in steps)
    records = dict(zip(extractors, extract(shot.video, pieces, steps, job), strict=True))
    if shot.video.duration > _UNLOAD_AFTER:
        blazepose.unload()
    return_freed_memory()
    bodies, notes = bodies_of(shot, pieces, records, job.settings.video, job.kept)
    shown = np.isfinite(by_tick(pieces, records[MotionExtractor], shot.seats).time[:, 1])
    end = np.flatnonzero(shown)[-1] / VIDEO_RATE + 1 / shot.video.rate
    return bodies, damage_notes(shot.video.path, end, "picture") + notes


def bodies_of(
    shot: SeatedVideo,
    pieces: Sequence[Piece],
    records: Mapping[type, list[Any]],
    options: settings.Video,
    kept: KeptTime | None = None,
) -> tuple[list[Body], list[Note]]:
    """Turn the records of a pass into bodies and notes. It reads no file, so it also works live.

    Parameters
    ----------
    pieces
        What the pass was cut into, from tick 0.
    records
        By extractor, its record of each piece.
    kept
        Thresholds and typical sizes come from this time alone. A row with none gives no body.
    """
    kept = kept or KeptTime()
    video, seats, tracks = shot.video, shot.seats, shot.tracks()
    rows, places = [row for row, _ in tracks], [seat for _, seat in tracks]
    changes = by_tick(pieces, records[MotionExtractor], seats)
    pictured = np.isfinite(changes.time[:, 1])
    if not pictured.any():
        raise unreadable_error(video.path)
    file_time = np.arange(len(pictured)) / VIDEO_RATE

    def kept_ticks(row: Source, *kinds: str, person: str = "") -> BoolArray:
        """Mark the ticks of the row's kept time, and the next on each side of its from and to."""
        at, spans = row.clock.to_meeting(file_time), kept.spans("video", *kinds, person=person)
        near = (at > row.start - 1 / VIDEO_RATE) & (at < row.end + 1 / VIDEO_RATE)
        return near & contains(spans, at + _ROUNDING)

    changes.erase(~np.any([kept_ticks(row) for row in rows], axis=0))
    seated = seated_cells(video, list(map(main_box, seats)))
    motion = motion_energy(changes, seated, options.motion_threshold, tiles=shot.call)
    middle, moving = changes.middle, is_moving(changes.camera, video)
    motion, camera = motion._replace(moving=moving), accumulated(changes.camera)
    del changes
    walked = seat_crossings(by_tick(pieces, records[BlobExtractor], seats), seats, video)
    walked &= not shot.call  # there, what sweeps through a box is a change of tiles
    shown = np.isfinite(motion.time)
    first, last = np.flatnonzero(pictured)[[0, -1]].tolist()
    notes = list(_picture_notes(video, motion, pictured[: last + 1]))
    motion.energy[walked] = np.nan
    spans = [_ticks_of(row, first, last) for row in rows]
    columns = list(map(seats.index, places))
    skeletons = _skeletons(pieces, records[PoseExtractor], places, spans)
    for row, joints, span in scratch.paged(zip(rows, skeletons, spans, strict=True)):
        joints[~kept_ticks(row)[span]] = np.nan
    segments = [
        (
            body_size(joints) / _box_side(seats[seat], file_time[span]),
            motion.energy[span, seat],
            middle[span, seat],
        )
        for joints, span, seat in scratch.paged(zip(skeletons, spans, columns, strict=True))
    ]
    restarts = np.arange(len(shown)) % STRETCH == 0  # where every tracker starts anew
    restarts[[piece.first for piece in pieces if piece.first < len(restarts)]] = True
    restarts = np.convolve(restarts, np.ones(3), "same")[: len(shown)] > 0  # by interpolation

    pixel_values = {}
    if pixels := records.get(_PixelExtractor):
        values = by_tick(pieces, pixels, seats).values
        pixel_values = {s.type.name: values[..., i] for i, s in enumerate(_pixel_signals())}

    bodies, carried = [], set()
    tallies: dict[str, _TickCounts] = defaultdict(_TickCounts)
    for row, span, seat, present in zip(rows, spans, columns, occupancy(segments), strict=True):
        ticks, joints = np.arange(span.start, span.stop) / VIDEO_RATE, skeletons.pop(0)
        scratch.page_out()
        filmed = row_spans(row, ticks[0], ticks[-1])
        if len(filmed) and not len(intersect(filmed, kept.spans("video"))):
            continue
        counted = (shown & kept_ticks(row, person=row.person))[span]
        clear = ~walked[span, seat]
        usable = clear & ~motion.frozen[span, seat]
        joints[~(present.tracked & usable)] = np.nan
        trusted = np.isfinite(motion.energy[span, seat]) & ~restarts[span]
        if moving[span].any() and not _take_out_camera(joints, camera[span]):
            trusted &= ~moving[span]
            carried.add(row.person)
        joints[:] = filter_skeletons(
            motion.time[span], joints, ticks, video.rate, options, steady=True
        )
        joints[~kept_ticks(row, "pose", person=row.person)[span]] = np.nan
        energy = np.where(present.taken, motion.energy[span, seat], np.nan)

        observed = np.zeros(len(shown), bool)
        observed[span] = present.taken & usable & counted
        in_piece = [p.seats.index(seats[seat]) if seats[seat] in p.seats else -1 for p in pieces]
        extracted = _extract_signals(SeatRecords(records, in_piece, motion, observed))
        for name, values in pixel_values.items():
            extracted[name] = np.where(observed[span], values[span, seat], np.nan)
        tile = shot.call or shot.split
        bodies.append(Body(row, row.person, ticks, joints, trusted, energy, tile, extracted))
        masks = ~clear, clear & ~usable, usable, usable & present.taken, usable & present.tracked
        tallies[row.person] = tallies[row.person].plus(*(counted & mask for mask in masks))
    shared = {row.person for row, seat in zip(rows, columns, strict=True) if seat in motion.shared}
    notes += _background_notes(video, moving[shown], carried, shared)
    return bodies, [*notes, *_people_notes(video, tallies)]


def views(shot: SeatedVideo, job: Job) -> Iterator[View]:
    """Yield a frame in which the most people are in their boxes, and more until all are shown."""
    video, least = shot.video, job.settings.video.min_visibility
    clock = shot.rows[0].clock.to_meeting if shot.rows else float
    kept = (
        KeptVideo.of(video, shot.rows, job.kept).spans if shot.rows else union([0, video.duration])
    )

    def still_in(seats: list[Box], span: tuple[float, float]) -> Still:
        return job.cache.step(
            Still, video.path, (seats, span), partial(_best_still, shot, seats, span)
        )

    for span, boxes in _view_spans(shot, kept):
        seats = sorted(set(boxes.values()))
        still = still_in(seats, span)
        if not contains(kept, np.array(still.time)):
            start, end = max(intersect(union(span), kept).tolist(), key=np.ptp)
            still = still_in(seats, (start, end))
        skeletons = {
            person: [(float(j[0]), float(j[1])) if j[VISIBILITY] >= least else None for j in joints]
            for person, box in boxes.items()
            if np.isfinite(joints := still.joints[seats.index(box)]).any()
        }
        size, jpeg = (video.width, video.height), still.jpeg.tobytes()
        yield View(video.path.name, clock(still.time), jpeg, *size, boxes, skeletons)


def _pixel_signals() -> list[PixelSignal]:
    return [signal for signal in VIDEO_SIGNALS if isinstance(signal, PixelSignal)]


def _ticks_of(row: Source, first: int, last: int) -> slice:
    """Return the file's ticks around a row's time, within `first` to `last`: one at least."""
    times = row.clock.to_source(np.array([row.start, row.end]))
    start, end = np.clip(times * VIDEO_RATE, first, last)
    return slice(int(start), int(np.ceil(end)) + 1)


def _box_side(seat: Seat, times: FloatArray) -> FloatArray | float:
    """Measure a route's box at `times`, as it grows and shrinks with whoever walks in it."""
    return boxes_at(seat, times)[:, 2:].max(axis=1).clip(1) if isinstance(seat, Route) else 1.0


def _take_out_camera(joints: FloatArray, camera: Similarity) -> bool:
    """Move `joints` to where a still camera would see them, and tell whether that succeeded."""
    joints[..., XY] = stabilised(joints[..., XY], camera)
    nose = joints[:, NOSE, XY]
    behind = camera[:, 0] * (median(nose[:, 0]) + 1j * median(nose[:, 1])) + camera[:, 1]
    return not follows_camera(nose, np.column_stack([behind.real, behind.imag]))


def _skeletons(
    pieces: Sequence[Piece],
    tracks: list[Callable[[], PoseRecord]],
    boxes: list[Seat],
    spans: list[slice],
) -> list[FloatArray]:
    """Collect the raw skeleton in each box for its span. Pieces are large, so loaded one by one."""
    skeletons = scratch.unknown([(s.stop - s.start, JOINTS, len(POSE_VALUES)) for s in spans])
    for piece, load in scratch.paged(zip(pieces, tracks, strict=True)):
        joints = load().joints[piece.rows]
        for skeleton, box, span in zip(skeletons, boxes, spans, strict=True):
            both = np.arange(
                max(span.start, piece.first), min(span.stop, piece.first + len(joints))
            )
            if box in piece.seats:
                skeleton[both - span.start] = joints[both - piece.first, piece.seats.index(box)]
    return skeletons


def _extract_signals(seat: SeatRecords) -> dict[str, object]:
    extracted = {signal.type.name: signal.extract(seat) for signal in VIDEO_SIGNALS}
    return {name: part for name, part in extracted.items() if part is not None}


def _picture_notes(video: Video, motion: Motion, shown: BoolArray) -> Iterator[Note]:
    """Tell of gaps in the picture, and of moments left out as artefacts."""
    name = video.path.name
    gaps = [
        gap for gap in runs(~shown) / VIDEO_RATE if gap[0] > 0 and np.ptp(gap) > _MAX_PICTURE_GAP
    ]
    if gaps:
        spans = listing(f"{clock_time(a)} to {clock_time(b)}" for a, b in gaps)
        yield Note(name, f"There is no picture from {spans}.", urgent=True)
    if not (kept := np.isfinite(motion.time).sum()):
        return
    counts = {cause: int(fault.sum()) for cause, fault in motion.faults.items() if fault.any()}
    mostly_lost = bool(np.isfinite(motion.energy).any(axis=1).sum() < kept / 2)
    text = "Movement could not be measured for most of the time. " * mostly_lost
    if counts:
        causes = listing(
            f"{count / VIDEO_RATE:.1f} s for {cause}" for cause, count in counts.items()
        )
        text += f"Moments that would look like everyone moving at once were left out: {causes}. "
    if mostly_lost:
        text += "Use a fixed camera, steady light and the original file."
    if text:
        yield Note(name, text.strip(), urgent=mostly_lost)


def _background_notes(
    video: Video, moving: BoolArray, carried: set[str], shared: set[str]
) -> Iterator[Note]:
    """Tell of a camera that moves, and of whose movement went with it or with the background."""
    name = video.path.name
    if moving.mean() > _NOTED_SHARE:
        text = f"The camera moves {moving.mean():.0%} of the time. Its motion was taken out"
        yield Note(name, f"{text}, but dense trajectories cannot be measured meanwhile.")
    if carried:
        text = (
            f"Head and hand movement of {listing(sorted(carried))} are left out while the camera "
            "moves, because the background does not show how that moved them. Use a tripod."
        )
        yield Note(name, text, urgent=True)
    if shared:
        text = (
            f"The boxes of {listing(sorted(shared))} change together with the background, as a "
            "screen or an unsteady picture makes them. That part of their movement was subtracted."
        )
        yield Note(name, text)


def _people_notes(video: Video, people: Mapping[str, _TickCounts]) -> Iterator[Note]:
    """Tell of each person's time that is left out, and why."""
    for cause, lost in (
        ("someone walks through a seat", {p: tally.walked for p, tally in people.items()}),
        ("a tile is frozen", {p: tally.frozen for p, tally in people.items()}),
    ):
        if times := [f"{n / VIDEO_RATE:.1f} s for {person}" for person, n in lost.items() if n]:
            yield Note(video.path.name, f"Time in which {cause} is left out: {listing(times)}.")
    for person, tally in people.items():
        if tally.clear:
            yield from _seat_notes(person, video, tally)


def _seat_notes(person: str, video: Video, tally: _TickCounts) -> Iterator[Note]:
    seat = f"{person}'s seat in {video.path.name}"
    if not tally.taken:
        yield Note(person, f"Nobody was seen in {seat} and nothing moved; check its box.", True)
    elif not tally.tracked:
        text = f"No body was recognised in {seat}. Its movement is measured, its posture is not."
        yield Note(person, text)
    else:
        if (empty := 1 - tally.taken / tally.clear) > _NOTED_SHARE:
            yield Note(person, f"{seat} was empty {empty:.0%} of the time, which is left out.")
        if (lost := 1 - tally.tracked / tally.taken) > _NOTED_SHARE:
            yield Note(person, f"The skeleton in {seat} was not seen {lost:.0%} of the time.")


def _view_spans(
    shot: SeatedVideo, kept: Spans
) -> Iterator[tuple[tuple[float, float], dict[str, Box]]]:
    """Yield spans of `kept` file time with fixed boxes, and those boxes, until all are shown."""
    segments = list(zip(shot.rows, shot.segments, strict=True))
    ends = [0, shot.video.duration, *(end for _, place in segments for end in place[1:])]
    edges = np.unique(np.clip(ends, 0, shot.video.duration).round(2)).tolist()
    boxes_in = {
        (start, end): {r.person: p.box for r, p in segments if p.start <= (start + end) / 2 < p.end}
        for start, end in pairwise(edges)
        if duration(intersect(union([start, end]), kept))
    }
    unseen = {person for boxes in boxes_in.values() for person in boxes}
    while boxes_in:
        span = max(
            boxes_in, key=lambda span: (len(unseen & boxes_in[span].keys()), span[1] - span[0])
        )
        yield span, boxes_in[span]
        if not (unseen := unseen - boxes_in[span].keys()):
            return


def _best_still(shot: SeatedVideo, seats: list[Box], span: tuple[float, float]) -> Still:
    """Try a few frames of `span`, and keep the one with a skeleton in the most seats."""
    video, best = shot.video, None
    for time in (span[0] + _VIEW_POSITIONS * (span[1] - span[0])).tolist():
        frame = None
        for frame in read_frames(video, time):
            if frame.time >= span[0]:
                break
        if frame is None:
            continue
        people = [
            find_occupant(frame, box, boxes_outside(box) if confined else [])
            for box in seats
            for confined in [shot.call or is_close_up(frame, box)]
        ]
        if best is None or sum(map(bool, people)) > sum(map(bool, best[1])):
            best = frame, people
        if all(people):
            break
    if best is None:
        raise unreadable_error(video.path)
    frame, people = best
    scale = min(1, _VIEW_PIXELS / max(video.width, video.height))
    size = round(video.width * scale), round(video.height * scale)
    picture = frame.colour((0, 0, video.width, video.height), *size)[..., ::-1]
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _VIEW_QUALITY])
    nobody = np.full((JOINTS, len(POSE_VALUES)), np.nan)
    return Still(frame.time, jpeg, np.array([p.joints if p else nobody for p in people]))
