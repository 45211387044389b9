"""Detect the people in a room's frames, by their faces or by their bodies.

Each person is sought where someone was before, by the cheapest means first. The detectors miss
whoever is small in their input, so newcomers are sought in sliding windows. A liveness test, of
movement beyond the background's, tells people from posters.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Pixels, Video
from teamsignals.measure.moments import median
from teamsignals.measure.tracking import Detections, appearance_distance, link_tracklets
from teamsignals.models.yolo import Detector
from teamsignals.sensing.video.boxes import area, box_slices, inside
from teamsignals.sensing.video.camera_motion import (
    STILL,
    UNKNOWN,
    background_corners,
    compensated,
    estimate_motion,
)
from teamsignals.sensing.video.landmarks import (
    HEAD,
    HIPS,
    SHOULDERS,
    SHOULDERS_PER_FACE,
    VISIBILITY,
    XY,
    Head,
    Pose,
    Square,
    detect_bodies,
    detect_faces,
    estimate_pose,
    estimate_pose_twice,
    find_occupant,
)
from teamsignals.sensing.video.motion import frame_difference
from teamsignals.sensing.video.people.appearance import (
    PARTS,
    VALUES,
    appearance_descriptor,
    room_colours,
    standing_descriptor,
)
from teamsignals.sensing.video.people.screens import find_screens

_TRUNK_LENGTH = 1.5  # shoulder widths from the neck to the hips

# All values below are heuristic. Lengths are in shoulder widths.

# Detection.
_WINDOWS = (1.0, 0.5, 0.25)  # sides, as shares of the picture's shorter side; faces need two
_WINDOW_STRIDE = 0.75  # of a side, so that a head too small for larger windows is whole in one
_BODY_SEARCHES = 4  # windows a frame
_SEARCH_EVERY = 16  # sampled frames between searches of the whole picture, if nothing changes
_MIN_FACE_SCORE = 0.65  # where someone was; hands in a real clip reach 0.61
_CONFIDENT_FACE = 0.8  # score; a new face with less must have a body under it
_UNCHANGED = 0.04  # appearance distance at someone's last place, under which no model is run
_STILL_THERE = 0.12  # the same, under which they are there though their face is hidden
SAME_HEAD_DISTANCE = 0.45  # nearer detections are duplicates
_STANDING_LEGS = 0.9  # visibility of a knee; the model gives those under a table up to 0.85
_HIDDEN_LEGS = 0.2  # the same, under which someone who stood does so no longer
_REACH = 1.5  # that a head moves between two sampled frames
_SEATED_BOX = (1.2, 0.75, 2.0)  # from the head: to the sides, above and below
_STANDING_BOX = (1.2, 0.75, 2.7)  # down to hands that hang

# Liveness. Shifts are in pixels from one sampled frame to the next.
_CHANGE_THRESHOLD = 14  # grey levels that are more than noise
_SURE_LIVENESS = 0.5  # shift beyond the background's, from which a face is alive
_MIN_LIVENESS = 0.04  # the same, under which it is a picture
_MIN_DOUBTED_SIZE = 0.55  # of the live faces' size, needed by a face between those two
_MIN_SIZE = 0.2  # likewise by any face; smaller ones are a crowd far behind


class Detection(NamedTuple):
    """A person detected in one sampled frame."""

    head: Head
    appearance: FloatArray  # its `appearance_descriptor`
    liveness: float = np.nan  # pixels that it moved since the frame before, if that is known
    standing: bool = False  # whether the legs are in view

    @property
    def faceless(self) -> bool:
        """Whether they were found by their body alone."""
        return bool(np.isnan(self.appearance[PARTS[2]]))


class SampledFrame(NamedTuple):
    """A sampled frame: its time in seconds, and the detections in it."""

    time: float
    people: list[Detection]


class Room(NamedTuple):
    """What a few frames from all over a recording show."""

    regulars: Sequence[Head] = ()  # where live heads recur
    screens: Sequence[Box] = ()  # that show a face
    colours: FloatArray | None = None  # its `room_colours`, against which the light is judged
    standing: bool = False  # whether anyone stands


class RoomDetector:
    """Detects the people in successive frames.

    `detector` is the user's own model, if any. `people` were in the frame before the first.
    """

    def __init__(
        self, room: Room, detector: Detector | None = None, people: Sequence[Detection] = ()
    ) -> None:
        self.room, self._detector = room, detector
        self._searches = Counter[Square]()
        self._grey: Pixels | None = None
        self._people = people
        self._count = 0

    def detect(
        self, frame: Frame, hints: Sequence[Detection] = (), *, search: bool = False
    ) -> SampledFrame:
        """Detect everyone: near the last frame's people and the `hints`, and any who have come.

        Newcomers are sought where the picture changed, and everywhere now and then or to `search`.
        """
        colours = room_colours(frame)
        first = colours if self.room.colours is None else self.room.colours
        self.room = self.room._replace(colours=first)
        found = _FrameSearch(frame, np.median(colours - first, axis=0), self.room)
        expected = [*self._people, *hints]
        if self._detector:
            for head in _detect_with_custom_model(frame, self._detector):
                found.add(head)
            found.keep(expected, _STILL_THERE, _REACH / 2)
        elif search:  # anew, so that no mistake is carried from frame to frame
            found.search_faces()
            found.follow_faceless(expected)
        else:
            found.redetect(expected)
        known, change = 0 if search else len(found.people), self._change(frame, found.people)
        if not self._detector:
            if not search:
                due = self._count % _SEARCH_EVERY == _SEARCH_EVERY // 2
                found.search_faces(None if due else found.unexplained(change))
            found.search_bodies(found.unexplained(change, thick=not search), self._searches)
        people = found.with_liveness(change, self._grey)
        people[known:] = [new for new in people[known:] if not new.liveness < _MIN_LIVENESS]
        self._people, self._count = people, self._count + 1
        return SampledFrame(frame.time, people)

    def _change(self, frame: Frame, people: Sequence[Detection]) -> Pixels | None:
        """Difference this frame with the last, without the camera's motion; None if frozen."""
        before, self._grey = self._grey, cv2.GaussianBlur(frame.grey, (5, 5), 1)
        if before is None:
            return None
        old, new = cv2.pyrDown(before), cv2.pyrDown(self._grey)
        motion = estimate_motion(
            old, new, background_corners(old, _outside(people, old, frame.video))
        )
        if motion is not STILL and motion is not UNKNOWN:
            before = compensated(before, self._grey, motion * [1, 2])
        change = frame_difference(before, self._grey)[0]
        return change if change.max() > _CHANGE_THRESHOLD / 2 else None


class _FrameSearch:
    """Collects the `people` of one frame."""

    def __init__(self, frame: Frame, light: FloatArray, room: Room) -> None:
        self.people: list[Detection] = []
        self._frame, self._light, self._room = frame, light, room
        self._picture = Box(0, 0, frame.video.width, frame.video.height)
        self._scale = frame.video.grey_size[0] / frame.video.width

    def add(self, face: Head | None, body: Pose | None = None, *, stood: bool = False) -> None:
        """Add someone by their face, their body or both, unless they are known already."""
        body = body if body and _is_upright(body) else None
        if not (head := face or (body and body.head)):
            return
        if not (self._is_free(head) and inside(head.at, self._picture)):
            return
        if body and body.legs > (_HIDDEN_LEGS if stood else _STANDING_LEGS):
            # The trunk is as long from any side, unlike shoulders or a face.
            hips = body.joints[HIPS, XY].mean(axis=0)
            size = max(body.head.size, float(np.linalg.norm(hips - body.neck)) / _TRUNK_LENGTH)
            look = standing_descriptor(self._frame, body.neck, hips, size, self._light)
            over_trunk = np.array([(head.at[0] + body.neck[0]) / 2, head.at[1]])
            self.people.append(Detection(Head(over_trunk, size), look, standing=True))
        elif not any(inside(head.at, screen) for screen in self._room.screens):
            look = appearance_descriptor(self._frame, head, self._light, face=bool(face))
            self.people.append(Detection(head, look))

    def keep(self, expected: Sequence[Detection], limit: float, clearance: float) -> None:
        """Take those to be still there whose place looks as it did, to within `limit`."""
        for known in expected:
            # Whatever has no face or does not move may be a patch of wall, which never changes.
            doubted = known.faceless or known.liveness < _MIN_LIVENESS
            if doubted or not self._is_free(known.head, clearance):
                continue
            look = appearance_descriptor(self._frame, known.head, self._light)
            if appearance_distance(look, known.appearance, PARTS) < limit:
                self.people.append(known)

    def redetect(self, expected: Sequence[Detection]) -> None:
        """Find whoever is near the `expected` people or the regulars."""
        seated = [known for known in expected if not known.standing]
        self.keep(seated, _UNCHANGED, SAME_HEAD_DISTANCE)
        for place in (known.head for known in expected if known.standing):
            self._add_body_near(place, stood=True)
            if self._is_free(place, _REACH / 2) and (face := self._face_near(place)):
                self._add_body_near(face := face._replace(size=place.size), stood=True)
                if self._is_free(face):  # behind someone, where their clothes do not show
                    self.people.append(Detection(face, np.full(VALUES, np.nan), standing=True))
        places = [*(known.head for known in seated), *self._room.regulars]
        for place in places:
            if self._is_free(place) and (face := self._face_near(place)) and self._is_free(face):
                stayed = any(face.apart(known.head) < _REACH / 3 for known in seated)
                sits = stayed and not self._room.standing
                self.add(face, None if sits else self._body_under(face))
        if not self._room.standing:  # where people walk, an empty place must not pass for theirs
            self.keep(seated, _STILL_THERE, _REACH / 2)
        for place in places:
            self._add_body_near(place)

    def follow_faceless(self, expected: Sequence[Detection]) -> None:
        """Find again, by their bodies, those of `expected` who were found without a face."""
        for known in expected:
            if known.faceless:
                self._add_body_near(known.head, stood=known.standing)

    def unexplained(self, change: Pixels | None, *, thick: bool = True) -> Pixels:
        """Mask what changed outside everyone's box, or only patches as `thick` as an arm."""
        mask = _outside(self.people, self._frame.grey, self._frame.video)
        mask &= False if change is None else change > _CHANGE_THRESHOLD
        size = min((known.head.size for known in self.people if thick), default=0.0)
        side = max(3, round(size * self._scale / 4))
        return cv2.erode(mask, np.ones((side, side), np.uint8), borderValue=(0,))

    def search_faces(self, changed: Pixels | None = None) -> None:
        """Find new faces in all windows, or in those that have `changed`."""
        windows = face_windows(self._frame.video)
        windows = [w for w in windows if changed is None or self._changed_share(changed, w)]
        faces = (face for window in windows for face in detect_faces(self._frame, window))
        tried: list[Head] = []
        for score, face in sorted(faces, key=lambda face: -face[0]):
            if self._is_free(face) and all(face.apart(t) > SAME_HEAD_DISTANCE for t in tried):
                tried.append(face)
                if (body := self._body_under(face)) or score >= _CONFIDENT_FACE:
                    self.add(face, body)

    def search_bodies(self, changed: Pixels, searches: Counter[Square]) -> None:
        """Find new bodies in the windows that have `changed` most, and had fewest `searches`."""
        windows = _sliding_windows(self._frame.video, _WINDOWS) if changed.any() else ()
        priority = {
            w: self._changed_share(changed, w) * w.side / (1 + searches[w]) for w in windows
        }
        ranked = sorted(filter(priority.get, priority), key=lambda window: -priority[window])
        for window in ranked[:_BODY_SEARCHES]:
            searches[window] += 1
            for at, square in detect_bodies(self._frame, window):
                body = estimate_pose_twice(self._frame, square) if self._is_clear(at) else None
                if body and self._is_clear(body.head.at):
                    self.add(None, body)

    def with_liveness(self, change: Pixels | None, grey: Pixels | None) -> list[Detection]:
        """Measure how far each head moved beyond the background, unless it is a regular's."""
        regulars = self._room.regulars
        sure = [any(head_distance(d.head, r) < _REACH / 2 for r in regulars) for d in self.people]
        liveness = np.where(sure, np.inf, np.nan)
        if change is not None and grey is not None and not all(sure):
            contrast = cv2.magnitude(*(d.astype(np.float32) for d in cv2.spatialGradient(grey))) / 8
            cells = [
                cv2.resize(image, (16, 10), interpolation=cv2.INTER_AREA)
                for image in (change.astype(np.float32), contrast)
            ]
            textured = cells[1] >= np.quantile(cells[1], 0.7)
            noise = np.quantile((cells[0] / cells[1].clip(1))[textured], 0.1)
            for index in np.flatnonzero(np.isnan(liveness)):
                face = box_slices(self.people[index].head.box(0.25, 0.25, 0.25), self._scale)
                liveness[index] = change[face].mean() / max(contrast[face].mean(), 1) - 1.5 * noise
        return [d._replace(liveness=v) for d, v in zip(self.people, liveness.tolist(), strict=True)]

    def _add_body_near(self, place: Head, *, stood: bool = False) -> None:
        if self._is_free(place, _REACH / 2):
            body = self._body_in(place.square)
            if body and head_distance(body.head, place) <= _REACH and self._is_clear(body.head.at):
                self.add(None, body, stood=stood)

    def _changed_share(self, changed: Pixels, window: Square) -> float:
        box = Head(np.array(window[:2]), window.side).box(0.5, 0.5, 0.5)
        return cv2.mean(changed[box_slices(box, self._scale)])[0]

    def _is_free(self, head: Head, clearance: float = SAME_HEAD_DISTANCE) -> bool:
        return all(head.apart(known.head) > clearance for known in self.people)

    def _is_clear(self, point: FloatArray) -> bool:
        """Check that a point is on nobody's head or body, where the pose model finds doubles."""
        for head, _, _, standing in self.people:
            body = head.box(0.6, -0.4, 4.5) if standing else head.box(0.9, -0.4, 1.9)
            if inside(point, head.box(0.45, 0.6, 0.5)) or inside(point, body):
                return False
        return True

    def _face_near(self, place: Head) -> Head | None:
        """Detect the face nearest to `place`, as the median of its detections, which jitter."""
        square = Square(place.at[0], place.at[1], 2.2 * _REACH * place.size)
        faces = [
            f for f in detect_faces(self._frame, square) if head_distance(f[1], place) < _REACH
        ]
        confident = (head for score, head in faces if score >= _MIN_FACE_SCORE)
        nearest = min(confident, key=lambda head: head_distance(head, place), default=None)
        return nearest and median_head(
            head for _, head in faces if head.apart(nearest) < SAME_HEAD_DISTANCE / 2
        )

    def _body_in(self, square: Square) -> Pose | None:
        """Run the pose model, and again if the body that it finds is framed badly."""
        body = estimate_pose(self._frame, square)
        if body and np.abs(np.subtract(body.next_square, square)).sum() > square.side / 3:
            return estimate_pose(self._frame, body.next_square)
        return body

    def _body_under(self, face: Head) -> Pose | None:
        """Find the body of a face. In profile a face seems small, so a wider ROI may be needed."""
        for scale in (1, 2) if self._room.standing else (1,):
            body = self._body_in(face._replace(size=scale * face.size).square)
            near = body and body.head.apart(face) < SAME_HEAD_DISTANCE / 2
            if body and near and 0.6 < body.head.size / face.size < 1.7 * scale:
                return body
        return None


def survey(frames: Iterable[Frame], detector: Detector | None = None) -> Room:
    """Search all of a few `frames`, for where people usually are and for screens that show one."""
    room_detector, sampled, framed = RoomDetector(Room(), detector), [], []
    for frame in frames:
        sampled.append(room_detector.detect(frame, search=True))
        framed += [(frame.video, colour_picture(frame))] * len(sampled[-1].people)
    detections = [detection for frame in sampled for detection in frame.people]
    found = live_tracklets(sampled)[1]
    tracklets = [rows for rows in found if len(rows) > 1]
    heads = [median_head(detections[row].head for row in rows) for rows in tracklets]
    middles = [rows[len(rows) // 2] for rows in tracklets]
    screens = find_screens([(*framed[row], detections[row].head) for row in middles])
    regulars = [head for head in heads if not any(inside(head.at, box) for box in screens)]
    standing = any(detections[row].standing for rows in found for row in rows)
    return Room(regulars, screens, room_detector.room.colours, standing)


def live_tracklets(frames: Sequence[SampledFrame]) -> tuple[Detections, list[IntArray]]:
    """Put the detections of `frames` in one table, and link those that are people's."""
    people = [detection for frame in frames for detection in frame.people]
    number = np.repeat(np.arange(len(frames)), [len(frame.people) for frame in frames])
    found = Detections(
        number,
        np.array([frame.time for frame in frames])[number],
        np.array([complex(*detection.head.at) for detection in people])[:, None],
        np.array([_REACH * detection.head.size for detection in people]),
        np.array([detection.appearance for detection in people]),
        PARTS,
    )
    tracklets = link_tracklets(found)
    moved = np.array([detection.liveness for detection in people]).clip(max=_SURE_LIVENESS)
    liveness = np.array([median(moved[rows]) for rows in tracklets])
    size = np.array([median(found.reach[rows]) for rows in tracklets])
    sure = liveness >= _SURE_LIVENESS
    lasting = np.repeat(size[sure], [len(rows) for rows in compress(tracklets, sure)])
    small = size < np.where(sure, _MIN_SIZE, _MIN_DOUBTED_SIZE) * median(lasting)
    return found, list(compress(tracklets, ~small & (liveness >= _MIN_LIVENESS)))


def body_box(head: Head, standing: bool = False) -> Box:
    """Make the box around someone's head, trunk and hands."""
    return head.box(*(_STANDING_BOX if standing else _SEATED_BOX))


def colour_picture(frame: Frame) -> Pixels:
    """Convert the whole of `frame` to RGB, at the size of its grey picture."""
    return frame.colour((0, 0, frame.video.width, frame.video.height), *frame.video.grey_size)


def face_windows(video: Video) -> list[Square]:
    """List overlapping windows, in one of which any face is large enough to be detected."""
    return list(_sliding_windows(video, _WINDOWS[:2]))


def median_head(heads: Iterable[Head]) -> Head:
    at, size = zip(*heads, strict=True)
    return Head(np.median(at, axis=0), float(np.median(size)))


def head_distance(head: Head, reference: Head) -> float:
    """Measure how far a head is from another: shoulder widths, plus the log ratio of sizes."""
    return float(head.apart(reference) + abs(np.log(head.size / reference.size)))


def _detect_with_custom_model(frame: Frame, detector: Detector) -> Iterator[Head]:
    """Detect heads with the user's model. In a person's box, the pose model places the head."""
    size = frame.video.width, frame.video.height
    for left, top, right, bottom, _ in detector.boxes(frame.colour((0, 0, *size), *size)):
        box = Box(round(left), round(top), round(right - left), round(bottom - top))
        if area(box) and detector.finds == "face":
            yield Head(np.array([left + right, top + bottom]) / 2, SHOULDERS_PER_FACE * box.width)
        elif area(box) and (person := find_occupant(frame, box, ())):
            yield person.head


def _is_upright(person: Pose) -> bool:
    """Check that head and shoulders are visible and upright, as they seldom are in furniture."""
    visible = person.joints[[*HEAD, *SHOULDERS], VISIBILITY].mean() > 0.7
    return bool(visible and 0.1 < (person.neck[1] - person.head.at[1]) / person.head.size < 1.2)


def _outside(people: Sequence[Detection], grey: Pixels, video: Video) -> Pixels:
    """Mask the pixels of `grey` that are in nobody's box, nor the legs of someone who stands."""
    mask = np.ones_like(grey)
    for known in people:
        box = body_box(known.head)
        box = box._replace(height=2 * box.height) if known.standing else box
        mask[box_slices(box, grey.shape[1] / video.width)] = 0
    return mask


def _sliding_windows(video: Video, sides: Sequence[float]) -> Iterator[Square]:
    yield Square(video.width / 2, video.height / 2, max(video.width, video.height))
    for share in sides:
        side = share * min(video.width, video.height)
        columns, rows = (
            np.linspace(side / 2, length - side / 2, ceil((length / side - 1) / _WINDOW_STRIDE) + 1)
            for length in (video.width, video.height)
        )
        yield from (Square(x, y, side) for y in rows for x in columns)
