"""Face detection, body detection and pose estimation in one frame, by MediaPipe's BlazePose.

It also names the skeleton's joints, so importing it needs neither a decoder nor OpenCV.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.models import blazepose
from teamsignals.sensing.video.boxes import inside

if TYPE_CHECKING:
    from teamsignals.formats.media.video import Frame, Pixels

# BlazePose's joint indices. In a pair, the person's left comes first.
NOSE = 0
EARS = [7, 8]
SHOULDERS = [11, 12]
ELBOWS = [13, 14]
WRISTS = [15, 16]
HIPS = [23, 24]
HEAD = [0, 2, 5, 7, 8]  # the nose, eyes and ears, which every pose format has
FACE = slice(0, 11)
HEAD_AND_SHOULDERS = slice(0, 13)
ARMS = slice(13, 23)  # from the elbows on

MESH_EYE_CORNERS = [33, 263]  # the outer ones, among the points of MediaPipe's face mesh

# A joint's values, as in `core.signal.POSE_VALUES`.
XY = slice(0, 2)  # pixels
WORLD = slice(2, 5)  # metres
VISIBILITY = 5

# Pairs of joints whose distance gives the shoulder width, and the factor for each.
_SPANS = np.transpose(
    [SHOULDERS, EARS, [NOSE, EARS[0]], [NOSE, EARS[1]], *zip(SHOULDERS, HIPS, strict=True)]
)
# 0.35 m across the shoulders, 0.16 m across the ears, and at most 0.61 m along the trunk.
_SPANS_TO_SHOULDERS = np.array([1, 2.2, 2.2, 2.2, 0.57, 0.57])

_ROI_MARGIN = 1.25  # times the circle round the body, as the model was trained
_MIN_SCORE = 0.5  # of a face, a body or a skeleton: MediaPipe's default
_HEAD_TO_HIPS = 1.6  # shoulder widths, as the body detector frames a seated person
_BODY_ROI = 5.7  # shoulder widths across, likewise

# Heuristic values.
SHOULDERS_PER_FACE = 1.8  # a shoulder width over the width of a face's box
_SAME_BODY_DISTANCE = 0.08  # of the square searched; detections with nearer heads are one
_MASK_MARGIN = 0.1  # shoulder widths into a hidden box, within which a joint is partly visible
_MAX_CLOSE_UP = 1.5  # shoulder widths along a seat's shorter side
_MIN_OCCUPANT_SIZE = 0.12  # shoulder width over a seat's shorter side; less is someone far behind


class Square(NamedTuple):
    """A model's square region of interest (ROI): its centre and side, in pixels."""

    x: float
    y: float
    side: float

    def to_pixels(self, shares: FloatArray) -> FloatArray:
        """Convert coordinates from 0 to 1 within the square to pixels of the picture."""
        return np.asarray((shares - 0.5) * self.side + [self.x, self.y])


class Head(NamedTuple):
    """The centre of a head, and its owner's shoulder width, in pixels."""

    at: FloatArray
    size: float

    @property
    def square(self) -> Square:
        """The pose model's ROI for a seated person with this head."""
        return Square(self.at[0], self.at[1] + _HEAD_TO_HIPS * self.size, _BODY_ROI * self.size)

    def box(self, sides: float, above: float, below: float) -> Box:
        """Make a box that reaches so many shoulder widths from the head."""
        x, y = self.at - self.size * np.array([sides, above])
        width, height = 2 * sides * self.size, (above + below) * self.size
        return Box(round(x), round(y), round(width), round(height))

    def apart(self, other: "Head") -> float:
        """Measure the distance to another head, in the larger one's shoulder widths."""
        return float(np.linalg.norm(self.at - other.at) / max(self.size, other.size))


class Pose(NamedTuple):
    """A skeleton that the pose model found in one frame."""

    presence: float  # the model's score, from 0 to 1
    joints: FloatArray  # (joint, value), with x and y in pixels
    square: Square  # the ROI that the model was shown
    next_square: Square  # the ROI that fits this skeleton
    legs: float = 0.0  # the visibility of the more visible knee

    @property
    def head(self) -> Head:
        return Head(_centroid(self.joints, HEAD), float(body_size(self.joints)))

    @property
    def neck(self) -> FloatArray:
        return _centroid(self.joints, SHOULDERS)


def body_size(joints: FloatArray) -> FloatArray:
    """Estimate the shoulder width in pixels: (..., joint, value) to (...).

    The head or the trunk gives it where the shoulders are hidden or seen edge on.
    """
    a, b = _SPANS
    lengths = np.hypot(joints[..., a, 0] - joints[..., b, 0], joints[..., a, 1] - joints[..., b, 1])
    return np.asarray(np.fmax.reduce(lengths * _SPANS_TO_SHOULDERS, axis=-1))


def estimate_pose(
    frame: "Frame",
    square: Square,
    hidden: Sequence[Box] = (),
    min_score: float = _MIN_SCORE,
    *,
    quantised: bool = False,
) -> Pose | None:
    """Run the pose model on `square`, with the `hidden` boxes blacked out; None for nobody."""
    picture = _model_input(frame, square, blazepose.LANDMARK_PIXELS, hidden)
    output = blazepose.estimate_pose(picture, quantised=quantised)
    if output.presence < min_score:
        return None
    output.joints[:, XY] = square.to_pixels(output.joints[:, XY])
    # The model goes on guessing where it was shown nothing.
    x, y = output.joints[:, XY].T
    slack = _MASK_MARGIN * body_size(output.joints)
    unseen = np.maximum.reduce([-x, -y, x - frame.video.width, y - frame.video.height]) > 0
    for left, top, width, height in hidden:
        unseen |= np.min([x - left, y - top, left + width - x, top + height - y], axis=0) > slack
    output.joints[unseen, VISIBILITY] = 0
    next_square = _body_roi(square.to_pixels(output.body))
    return Pose(output.presence, output.joints, square, next_square, output.legs)


def estimate_pose_twice(frame: "Frame", square: Square, hidden: Sequence[Box] = ()) -> Pose | None:
    """Run the pose model on a rough ROI, then again on the ROI that the first pass gives."""
    rough = estimate_pose(frame, square, hidden)
    return rough and estimate_pose(frame, rough.next_square, hidden)


def detect_faces(
    frame: "Frame", searched: Square, hidden: Sequence[Box] = ()
) -> list[tuple[float, Head]]:
    """Detect faces in `searched`, with their scores, the highest first. Duplicates stay in."""
    rows = blazepose.detect_faces(
        _model_input(frame, searched, blazepose.FACE_PIXELS, hidden), _MIN_SCORE
    )
    return [
        (row[3], Head(searched.to_pixels(row[:2]), SHOULDERS_PER_FACE * row[2] * searched.side))
        for row in rows[rows[:, 2] > 0]
    ]


def detect_bodies(
    frame: "Frame", searched: Square, hidden: Sequence[Box] = ()
) -> Iterator[tuple[FloatArray, Square]]:
    """Detect bodies in `searched`, the likeliest first, and yield each one's head and ROI."""
    picture = _model_input(frame, searched, blazepose.DETECTOR_PIXELS, hidden)
    heads: list[FloatArray] = []
    for points in blazepose.detect_bodies(picture, _MIN_SCORE):
        if all(np.linalg.norm(points[0] - other) > _SAME_BODY_DISTANCE for other in heads):
            heads.append(points[0])
            yield searched.to_pixels(points[0]), _body_roi(searched.to_pixels(points[1:]))


def find_seated_face(frame: "Frame", seat: Box, hidden: Sequence[Box]) -> Head | None:
    """Find the likeliest face in `seat` that is not so small as to be someone further back."""
    heads = [
        head for _, head in detect_faces(frame, _seat_roi(seat), hidden) if inside(head.at, seat)
    ]
    largest = max((head.size for head in heads), default=0)
    return next((head for head in heads if head.size > 0.7 * largest), None)


def find_occupant(frame: "Frame", seat: Box, hidden: Sequence[Box]) -> Pose | None:
    """Find the pose of whoever sits in `seat`, with no knowledge of earlier frames."""
    for square in _candidate_rois(frame, seat, hidden):
        pose = estimate_pose_twice(frame, square, hidden)
        if pose and sits_in(pose, seat):
            return pose
    return None


def is_close_up(frame: "Frame", seat: Box) -> bool:
    """Check whether a seat holds little more than a head and shoulders.

    The pose model's ROI then reaches far beyond it, and faces there would be mixed into the pose.
    """
    head = find_seated_face(frame, seat, [])
    return head is not None and min(seat.width, seat.height) < _MAX_CLOSE_UP * head.size


def sits_in(person: Pose, seat: Box) -> bool:
    """Check that the head is in the seat, or the neck of someone who leans out of it."""
    head = person.head
    large = head.size >= _MIN_OCCUPANT_SIZE * min(seat.width, seat.height)
    return large and (inside(head.at, seat) or inside(person.neck, seat))


def _model_input(frame: "Frame", square: Square, pixels: int, hidden: Sequence[Box]) -> "Pixels":
    """Crop `square` as an RGB image of `pixels` a side, with the `hidden` boxes blacked out."""
    x, y = square.x - square.side / 2, square.y - square.side / 2
    picture = frame.colour((x, y, square.side, square.side), pixels, pixels)
    for box in hidden:
        edges = np.array([box.x - x, box.x + box.width - x, box.y - y, box.y + box.height - y])
        left, right, top, bottom = (edges * pixels / square.side).clip(0, pixels).astype(int)
        picture[top:bottom, left:right] = 0
    return picture


def _body_roi(body: FloatArray) -> Square:
    hips, rim = body
    return Square(hips[0], hips[1], max(1.0, 2 * _ROI_MARGIN * float(np.linalg.norm(rim - hips))))


def _seat_roi(seat: Box) -> Square:
    x, y = seat.x + seat.width / 2, seat.y + seat.height / 2
    return Square(x, y, _ROI_MARGIN * max(seat.width, seat.height))


def _candidate_rois(frame: "Frame", seat: Box, hidden: Sequence[Box]) -> Iterator[Square]:
    """Yield ROIs that may frame a seat's occupant, the likeliest first."""
    whole = _seat_roi(seat)
    if face := find_seated_face(frame, seat, hidden):
        yield face.square
    # Someone who faces away is taken to fill the seat, or else is left to the body detector.
    size = min(seat.width / 2.2, seat.height / 2.6)
    yield Head(np.array([whole.x, seat.y + 0.75 * size]), size).square
    for head, square in detect_bodies(frame, whole, hidden):
        if inside(head, seat):
            yield square
            return


def _centroid(joints: FloatArray, which: list[int]) -> FloatArray:
    """Average the image positions of some of `joints`, of shape (..., joint, value)."""
    return np.asarray(joints[..., which, XY].mean(axis=-2))
