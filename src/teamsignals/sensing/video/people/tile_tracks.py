"""Track the people of a call through its tiles.

`TileExtractor` samples the tiles. `track_gallery` hands them to `measure.tracking` as detections,
and leaves out speaker view and profile photos.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from math import inf
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from teamsignals.core.intervals import Spans, duration, intersect, union, without
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Pixels, Video, shrink
from teamsignals.measure.tracking import Detections, cluster_tracklets, link_tracklets
from teamsignals.sensing.video.boxes import TrackSegment, area, box_slices, same_tile
from teamsignals.sensing.video.decode import Tick
from teamsignals.sensing.video.motion import frame_difference
from teamsignals.sensing.video.people.appearance import (
    PARTS,
    VALUES,
    appearance_descriptor,
    log_colours,
)
from teamsignals.sensing.video.people.detect import colour_picture
from teamsignals.sensing.video.people.tiles import (
    MAX_GALLERY_TILE,
    Layout,
    Tile,
    detect_layout,
    read_tile,
)

# All values are heuristic.

# Sampling.
_SAMPLE_TICKS = round(VIDEO_RATE)  # between sampled frames
_LAYOUT_TICKS = 110  # between searches for tiles
_SETTLE_TICKS = 6  # in place of both, after the tiles were rearranged
_SMALL_WIDTH = 320  # pixels, at most, at which pictures are compared
_MIN_JUMP = 4.0  # mean grey levels from tick to tick, for a sudden change
_JUMP_RATIO = 3.0  # times the recent change, likewise
_CHANGE_DECAY = 0.8  # of the recent change, at each tick
_BACKDROP_QUANTILE = 0.3  # of a tile's change, which stands for its backdrop's
_REPLACED_LEVEL = 6  # grey levels of that, from which the tile's picture is another
_NEW_TILE_SHARE = 0.008  # of the picture that changes between the tiles, when one is added
_MOVED_LEVEL = 20  # grey levels, beyond what a keyframe changes
_MOVED_SHARE = 0.002  # of a tile that passes that level, when someone moves

# Tracklets.
_SAME_TILE_REACH = 0.08  # of a tile's height, by which a lit border moves its corners
_CUT_TICKS = 1.5  # after a sudden change, whose two frames may lie on either side of it
_MIN_FACE_FRAMES = 3  # with a face, or half of a tracklet's frames, for it to show someone

# The gallery.
_SEAT_SHARE = 0.82  # of a tile that is its seat
_MIN_PERSON_SECONDS = 2.0  # of a tracklet, to found a new person
_MIN_SEGMENT_SECONDS = 0.4  # to be worth measuring
_MIN_BACKDROP_CHANGE = 0.02  # log colour, at a cut to another speaker
_MIN_CALL_SHARE = 0.05  # of the sampled frames that are plainly a call's

# The types of the fields of `TileSamples`, in order.
_FRAME_DTYPE = np.dtype("i8, ?, ?")
_TILE_DTYPE = np.dtype(f"i8, 4i8, i8, ?, ?, ?, {VALUES}f4, 3f4")


@dataclass(frozen=True)
class TileSamples:
    """The sampled frames of a call, and the tiles of each, row by row."""

    frames: IntArray  # (frame,): the tick
    sudden: BoolArray  # (frame,): whether it was taken because the picture jumped at that tick
    call: BoolArray  # (frame,): whether the picture is plainly a call's
    tick: IntArray  # (tile,)
    seat: IntArray  # (tile, 4)
    faces: IntArray  # (tile,)
    jumped: BoolArray  # (tile,): at this very tick
    replaced: BoolArray  # (tile,): most of it, since the last sampled frame
    moved: BoolArray  # (tile,): any of it, likewise
    person: FloatArray  # (tile, value): the `appearance_descriptor` of the largest face, or NaN
    backdrop: FloatArray  # (tile, 3): the logarithm of the usual colour above their shoulders


class TileExtractor:
    """Sample a call's tiles every second, and at each sudden change. It needs no seats."""

    RECORD: ClassVar[type] = TileSamples

    def __init__(self, video: Video, seats: Sequence[Box] = ()) -> None:
        self._whole = Box(0, 0, video.width, video.height)
        self._layout = Layout([])
        self._frames: list[tuple[int, bool, bool]] = []
        self._tiles: list[tuple[Any, ...]] = []
        self._last: Pixels | None = None  # the small picture at the last tick
        self._sampled: Pixels | None = None  # and at the last sampled frame
        self._recent_change: Pixels | float = 0.0
        self._next_sample = self._next_layout = 0

    def feed(self, tick: Tick) -> None:
        frame, number = tick.frames[-1], tick.number
        now = small_grey(frame)
        before = small_grey(tick.frames[0]) if self._last is None else self._last
        self._last, jump = now, frame_difference(before, now)[0]
        boxes = [self._whole, *(tile.seat for tile in self._layout.tiles)]
        sudden = any(self._jumped(jump, box) for box in boxes)
        if sudden or number >= self._next_sample:
            change = cv2.absdiff(before if self._sampled is None else self._sampled, now)
            picture = colour_picture(frame)
            rearranged = self._update_layout(frame, picture, change, number >= self._next_layout)
            self._frames.append((number, sudden, self._layout.call))
            for tile in self._layout.tiles:
                tile_change, jumped = self._part(change, tile.seat), self._jumped(jump, tile.seat)
                changed = (
                    np.quantile(tile_change, _BACKDROP_QUANTILE) > _REPLACED_LEVEL,
                    (tile_change > _MOVED_LEVEL).mean() > _MOVED_SHARE,
                )
                descriptors = _describe_tile(frame, picture, tile)
                self._tiles.append(
                    (number, tile.seat, len(tile.faces), jumped, *changed, *descriptors)
                )
            self._sampled = now
            self._next_sample = number + (_SETTLE_TICKS if rearranged else _SAMPLE_TICKS)
            if rearranged or number >= self._next_layout:  # some programs slide tiles into place
                self._next_layout = number + (_SETTLE_TICKS if rearranged else _LAYOUT_TICKS)
        recent = np.maximum(self._recent_change, jump, dtype=np.float32)
        self._recent_change = _CHANGE_DECAY * recent

    def finish(self) -> TileSamples:
        frames, tiles = np.array(self._frames, _FRAME_DTYPE), np.array(self._tiles, _TILE_DTYPE)
        return TileSamples(
            *(table[name] for table in (frames, tiles) for name in table.dtype.names or ())
        )

    def _update_layout(self, frame: Frame, picture: Pixels, change: Pixels, due: bool) -> bool:
        """Update the tiles, and return whether the picture was rearranged.

        If it was not, a new layout is adopted only where it shows more people.
        """
        old, between = self._layout, change.copy()
        for tile in old.tiles:
            self._part(between, tile.box)[:] = 0
        seats = (
            np.quantile(self._part(change, tile.seat), _BACKDROP_QUANTILE) for tile in old.tiles
        )
        tile_added = (between > _MOVED_LEVEL).mean() > _NEW_TILE_SHARE
        rearranged = max(seats, default=0) > _REPLACED_LEVEL or tile_added
        if due or rearranged:
            self._layout = detect_layout(frame, picture)
            more_people = _tiles_with_faces(self._layout) > _tiles_with_faces(old)
            if rearranged or not old.tiles or more_people:
                return bool(rearranged)
        self._layout = old._replace(
            tiles=[read_tile(frame, picture, tile.box) for tile in old.tiles]
        )
        return False

    def _jumped(self, jump: Pixels, box: Box) -> bool:
        if (now := self._part(jump, box).mean()) <= _MIN_JUMP:
            return False
        recent = self._part(np.broadcast_to(self._recent_change, jump.shape), box).mean()
        return bool(now > _JUMP_RATIO * recent)

    def _part(self, small: Pixels, box: Box) -> Pixels:
        return small[box_slices(box, small.shape[1] / self._whole.width)]


@dataclass(eq=False)
class _TileTracklet:
    """One tile between two cuts, and the `person` whom it shows, if any."""

    seat: Box
    start: float
    end: float
    faces: int
    moves: bool
    backdrop: FloatArray
    person: int = -1


class Gallery(NamedTuple):
    """Each person's track segments, and the spans of speaker view.

    `people` is None where tiles hold several people each, as in a split screen of two rooms.
    """

    people: list[list[TrackSegment]] | None
    speaker_view: Spans


def small_grey(frame: Frame) -> Pixels:
    """Shrink the grey picture, which averages out its noise."""
    return shrink(frame.grey, _SMALL_WIDTH, 0)


def track_gallery(samples: TileSamples, picture: Box) -> Gallery | None:
    """Find who holds which tile when; None if the picture is one camera's after all."""
    if not len(samples.tick):
        return None
    length = (samples.frames[-1] + VIDEO_RATE) / VIDEO_RATE
    tracklets = _identified_tracklets(samples, length)
    large = _SEAT_SHARE * MAX_GALLERY_TILE * area(picture)
    in_speaker_view = _speaker_view_tracklets(tracklets, large)
    is_call = samples.call.mean() >= _MIN_CALL_SHARE
    if not is_call and not in_speaker_view:
        return None
    speaker_view = _spans_of(in_speaker_view)
    crowded = _spans_of([tracklet for tracklet in tracklets if tracklet.faces > 1])
    if 2 * duration(crowded) > length:
        return Gallery(None, speaker_view) if is_call else None
    people = _without_photos(tracklet for tracklet in tracklets if tracklet not in in_speaker_view)
    start = samples.frames[0] / VIDEO_RATE
    segments = (list(_track_segments(track, speaker_view, start, length)) for track in people)
    return Gallery([track for track in segments if track], speaker_view)


def _identified_tracklets(samples: TileSamples, length: float) -> list[_TileTracklet]:
    """Link the tiles into tracklets, in order of time, and say whom each one shows."""
    frame = np.searchsorted(samples.frames, samples.tick)
    x, y, width, height = samples.seat.T
    found = Detections(
        frame,
        samples.tick / VIDEO_RATE,
        np.column_stack([x + 1j * y, x + width + 1j * (y + height)]),
        _SAME_TILE_REACH * height,
        np.hstack([samples.person, np.where(samples.faces[:, None], samples.backdrop, np.nan)]),
        (*PARTS, VALUES),
        # A hand or a page before the face makes a tile jump too, but leaves it whose it was.
        cut=samples.replaced | (samples.jumped & (samples.faces > 0)),
    )
    sudden = samples.sudden | np.isin(samples.frames, samples.tick[samples.jumped])
    # A sampled frame holds up to a sudden change. When a slow one came is not known.
    until = np.r_[np.where(sudden[1:], samples.frames[1:] - 1, samples.frames[:-1]) + 0.5, inf]
    runs, seats = link_tracklets(found), _tile_boxes(samples.seat)
    tracklets = {}
    for run in runs:
        with_face = run[samples.faces[run] > 0]
        shows = len(with_face) >= min(_MIN_FACE_FRAMES, len(run) / 2)
        tracklets[run[0]] = _TileTracklet(
            seat=seats[Box(*samples.seat[run[len(run) // 2]].tolist())],
            start=(samples.tick[run[0]] + _CUT_TICKS) / VIDEO_RATE,
            end=min(until[frame[run[-1]]] / VIDEO_RATE, length),
            faces=int(np.median(samples.faces[with_face])) if shows else 0,
            moves=samples.moved[run[1:]].sum() > (len(run) > _MIN_FACE_FRAMES**2),
            backdrop=np.median(samples.backdrop[run], axis=0),
        )
    single = [run for run in runs if tracklets[run[0]].faces == 1]
    for person, rows in enumerate(cluster_tracklets(found, single).people):
        own = [tracklets[row] for row in rows if row in tracklets]
        if max(t.end - t.start for t in own) >= min(_MIN_PERSON_SECONDS, length / 4):
            for tracklet in own:
                tracklet.person = person
        # Whoever holds a tile just before and after a cut never left it.
        direct = np.diff(frame[rows])[np.isin(rows[1:], list(tracklets))] == 1
        for before, after in compress(pairwise(own), direct):
            if before.seat == after.seat:
                before.end = after.start
    return list(tracklets.values())


def _tile_boxes(seats: IntArray) -> dict[Box, Box]:
    """Map each box to the commonest of those that are the same tile."""
    boxes, counts = np.unique(seats, axis=0, return_counts=True)
    usual: dict[Box, Box] = {}
    for box in map(Box._make, boxes[np.argsort(-counts, kind="stable")].tolist()):
        usual[box] = next((other for other in usual.values() if same_tile(box, other)), box)
    return usual


def _speaker_view_tracklets(tracklets: Sequence[_TileTracklet], large: float) -> set[_TileTracklet]:
    """Find the tracklets of speaker view: a large or lone tile that is not always one person's."""
    occupied = [tracklet for tracklet in tracklets if tracklet.faces or tracklet.person >= 0]
    times = np.array([[tracklet.start, tracklet.end] for tracklet in occupied]).reshape(-1, 2)
    by_seat: dict[Box, list[_TileTracklet]] = {}
    for tracklet in occupied:
        lone = np.count_nonzero((times[:, 0] < tracklet.end) & (times[:, 1] > tracklet.start)) <= 1
        if lone or area(tracklet.seat) > large:
            by_seat.setdefault(tracklet.seat, []).append(tracklet)
    filled = {
        tracklet for seat, group in by_seat.items() if area(seat) > large for tracklet in group
    }
    otherwise = duration(without(_spans_of(occupied), _spans_of(filled))) >= _MIN_PERSON_SECONDS
    speaker_view = filled if otherwise else set()
    for group in by_seat.values():
        known = pairwise(tracklet for tracklet in group if tracklet.person >= 0)
        cuts = (
            (a, b)
            for a, b in known
            if a.person != b.person and b.start - a.end < _MIN_SEGMENT_SECONDS
        )
        if any(np.abs(a.backdrop - b.backdrop).mean() > _MIN_BACKDROP_CHANGE for a, b in cuts):
            speaker_view = speaker_view | set(group)
    return speaker_view


def _spans_of(tracklets: Iterable[_TileTracklet]) -> Spans:
    extents = [(tracklet.start, tracklet.end) for tracklet in tracklets]
    return union(extents, bridge=(_CUT_TICKS + 1) / VIDEO_RATE)


def _by_person(tracklets: Iterable[_TileTracklet]) -> dict[int, list[_TileTracklet]]:
    people: dict[int, list[_TileTracklet]] = {}
    for tracklet in (tracklet for tracklet in tracklets if tracklet.person >= 0):
        people.setdefault(tracklet.person, []).append(tracklet)
    return people


def _without_photos(tracklets: Iterable[_TileTracklet]) -> list[list[_TileTracklet]]:
    """Group tracklets by person, without the profile photos.

    A still picture counts if that person moves at other times, or is seen beside all who do. Any
    other may be the photo of one of those, and so may any of a size that no live tile has.
    """
    tracklets = [tracklet for tracklet in tracklets if tracklet.person >= 0]
    sizes = {Box(0, 0, *tracklet.seat[2:]) for tracklet in tracklets if tracklet.moves}
    people = _by_person(
        tracklet
        for tracklet in tracklets
        if any(same_tile(Box(0, 0, *tracklet.seat[2:]), size) for size in sizes)
    ).values()
    movers = [_spans_of(track) for track in people if any(tracklet.moves for tracklet in track)]
    return [
        track
        for track in people
        if any(tracklet.moves for tracklet in track)
        or all(len(intersect(_spans_of(track), m)) for m in movers)
    ]


def _track_segments(
    tracklets: Sequence[_TileTracklet], away: Spans, first: float, last: float
) -> Iterator[TrackSegment]:
    """Yield one person's segments outside the spans `away`, open at the recording's ends."""
    for seat in dict.fromkeys(tracklet.seat for tracklet in tracklets):
        spans = _spans_of([tracklet for tracklet in tracklets if tracklet.seat == seat])
        for start, end in without(spans, away).tolist():
            if end - start >= _MIN_SEGMENT_SECONDS:
                opens, closes = start <= first + _MIN_SEGMENT_SECONDS, end >= last
                yield TrackSegment(
                    seat, -inf if opens else round(start, 2), inf if closes else round(end, 2)
                )


def _describe_tile(frame: Frame, picture: Pixels, tile: Tile) -> tuple[FloatArray, FloatArray]:
    """Describe a tile's person, and the backdrop beside their head."""
    pixels = picture[box_slices(tile.seat, picture.shape[1] / frame.video.width)]
    above = pixels[: len(pixels) // 2 + 1 : 4, ::4]
    quarter = above.shape[1] // 4 + 1
    sides = np.hstack([above[:, :quarter], above[:, -quarter:]])
    backdrop = log_colours(sides).mean(axis=(0, 1))
    if not tile.faces:
        return np.full(VALUES, np.nan), backdrop
    return appearance_descriptor(frame, tile.faces[0], within=tile.seat), backdrop


def _tiles_with_faces(layout: Layout) -> int:
    return sum(bool(tile.faces) for tile in layout.tiles)
