"""Map the keypoints of other pose models to BlazePose's joints.

Named keypoints are mapped by name. For numbered ones, the model is inferred from their count and
from body proportions that hold only in one model's order, unless `select` states it.
"""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core import scratch
from teamsignals.core.errors import InputError, listing
from teamsignals.core.signal import JOINTS, POSE_VALUES, FloatArray
from teamsignals.core.study import Source
from teamsignals.formats.select import option

_SIDED = ("shoulder", "elbow", "wrist", "pinky", "index", "thumb", "hip")
_NAMES = (
    "nose",
    *(f"{side} eye{part}" for side in ("left", "right") for part in (" inner", "", " outer")),
    *("left ear", "right ear", "mouth left", "mouth right"),
    *(f"{side} {part}" for part in _SIDED for side in ("left", "right")),
)
_BY_WORDS = {frozenset(name.split()): joint for joint, name in enumerate(_NAMES)}

# BlazePose's joint for each of a model's keypoints, or -1. The lists end at the last one used.
_COCO = (0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24)
_ARMS = (0, -1, 12, 14, 16, 11, 13, 15)  # how OpenPose's own models begin
_MODELS = {
    "blazepose": tuple(range(JOINTS)),
    "coco": _COCO,
    "body_25b": _COCO,
    "body_25": (*_ARMS, -1, 24, -1, -1, 23, -1, -1, 5, 2, 8, 7),
    "coco_18": (*_ARMS, 24, -1, -1, 23, -1, -1, 5, 2, 8, 7),
    "mpi": (-1, *_ARMS[1:], 24, -1, -1, 23),
    "h36m": (-1, 24, -1, -1, 23, -1, -1, -1, -1, -1, -1, 11, 13, 15, 12, 14, 16),
}
# Halpe (26, 136), COCO-WholeBody (133) and BODY_135 begin as COCO does. Three models have 25.
_BY_COUNT = {15: "mpi", 18: "coco_18", 33: "blazepose"} | dict.fromkeys(
    (17, 26, 133, 135, 136), "coco"
)
_NEAR_RATIO = 0.2  # ratio of two distances that is near 0 in one model and near 1 in others
_FACE_RATIO = (
    0.5  # nose to eye over nose to shoulder, at most; about 0.2 on a person; by convention
)
_LEFT_SHOULDER = _NAMES.index("left shoulder")
_SAMPLED_SKELETONS = 2000  # skeletons from which the proportions are judged

Points = NDArray[np.complex64]  # keypoints as x + iy, with the keypoint as the last axis
Identity = Literal["names", "tracks", "order"]


class Detections(NamedTuple):
    """The skeletons in one file.

    Attributes
    ----------
    time
        Each detection's seconds from the file's start.
    values
        Shape (detection, joint, `POSE_VALUES`), in BlazePose's order; NaN where undetected.
    owner
        Each detection's position in `labels`.
    labels, identity
        The labels are people's "names", a tracker's "tracks", or only an "order" within a frame.
    rate
        Frames a second.
    started_at
        The date from which `time` counts, if the file's times were dates.
    result_layout
        Whether the file has all the columns of a results folder's pose.parquet.
    notes
        What was left out.
    """

    time: NDArray[np.float64]
    values: FloatArray
    owner: NDArray[np.intp]
    labels: Sequence[str]
    identity: Identity
    rate: float
    started_at: datetime | None = None
    result_layout: bool = False
    notes: tuple[str, ...] = ()


def words(name: str) -> list[str]:
    """Split a name such as LShoulder, left_eye_x or kp12 into lower-case words and numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def named_joint(name: Sequence[str]) -> int:
    """Find the BlazePose joint with these words in its name, or return -1."""
    whole = {{"l": "left", "r": "right"}.get(word, word) for word in name}
    return _BY_WORDS.get(frozenset(whole - {"pose", "landmark", "kp", "keypoint"}), -1)


def joints_of(
    values: FloatArray, numbers: Collection[int], source: Source, presumed: str = ""
) -> NDArray[np.intp]:
    """Find BlazePose's joint for each keypoint, or -1.

    Parameters
    ----------
    values : array of shape (skeleton, keypoint, value)
        Keypoints at the numbers that the file gives them, which may count from 0 or from 1.
    numbers
        The numbers that the file holds. It may leave out keypoints that were never detected.
    source
        Its `select` may name the model.
    presumed
        The model that the file's header points to, if any.
    """
    stated = option(source, "model").lower()
    sample = scratch.sample(values, _SAMPLED_SKELETONS)
    point = sample[..., 0] + 1j * sample[..., 1]
    firsts = (1, 0) if min(numbers) == 1 else (0,)
    proportions = {
        (m, first): fits
        for first in firsts
        for m, fits in _test_proportions(point[:, first:]).items()
    }
    # Each layout is a model and the number of its first keypoint.
    fitting = [layout for layout, fits in proportions.items() if fits]
    first, count = firsts[0], values.shape[1] - firsts[0]
    by_count = _BY_COUNT.get(count, "") if len(numbers) == count else ""
    if presumed and count == len(numbers) == JOINTS:
        by_count = presumed
    if stated:
        model = stated
        first = next((f for m, f in fitting if _MODELS[m][:8] == _MODELS.get(model, ())[:8]), first)
    elif (by_count, first) in fitting or (by_count == "mpi" and ("coco_18", first) in fitting):
        model = by_count
    elif fitting:
        model, first = fitting[0] if len(fitting) == 1 else ("", first)
    elif presumed and by_count in ("", presumed):
        possible = proportions[presumed, first] is None and _LEFT_SHOULDER + first in numbers
        model = presumed if by_count or possible else ""
    else:
        model = "" if presumed else by_count
    if model not in _MODELS:
        raise InputError(
            source.problem(
                f"which model gave the keypoints in {source.path.name} is not "
                f"known. Write model=NAME in select; the names are {listing(_MODELS)}."
            )
        )
    width = values.shape[1]
    return np.pad(_MODELS[model], (first, width), constant_values=-1)[:width]


def to_blazepose(values: FloatArray, joints: NDArray[np.intp]) -> FloatArray:
    """Put each keypoint of `values` at its place in `joints`."""
    if np.array_equal(joints, np.arange(JOINTS)):
        return values
    [placed] = scratch.unknown([(len(values), JOINTS, len(POSE_VALUES))])
    for rows in scratch.blocks(values):
        placed[rows, joints[joints >= 0]] = values[rows, joints >= 0]
    return placed


def _test_proportions(point: Points) -> dict[str, bool | None]:
    """Test for each model a proportion that only its order of keypoints gives a human body.

    None means that the keypoints needed are missing.
    """
    count = point.shape[1]
    p = np.pad(point, ((0, 0), (0, JOINTS)), constant_values=np.nan).T

    def mostly_under(ratio: float, near: Points, far: Points) -> bool | None:
        known = np.isfinite(near + far)
        if not known.any():
            return None
        return bool(np.mean(np.abs(near[known]) < ratio * np.abs(far[known])) > 0.5)

    def midway(middle: int, left: int, right: int) -> bool | None:
        return mostly_under(_NEAR_RATIO, p[middle] - (p[left] + p[right]) / 2, p[left] - p[right])

    eyes = np.fmax(np.abs(p[1] - p[0]), np.abs(p[2] - p[0]))
    shoulders = np.fmin(np.abs(p[5] - p[0]), np.abs(p[6] - p[0]))
    # In BlazePose, 5 and 6 are the middle and the corner of one eye, and 11 and 12 shoulders.
    one_eye = mostly_under(_NEAR_RATIO, p[5] - p[6], p[0] - np.where(np.isnan(p[11]), p[12], p[11]))
    # OpenPose's neck lies between the shoulders; only BODY_25 also has a point between the hips.
    openpose = "body_25" if count > 18 or midway(8, 9, 12) else "coco_18"
    return {
        "blazepose": one_eye,
        "coco": mostly_under(_FACE_RATIO, eyes, shoulders),
        openpose: midway(1, 2, 5),
        # Human3.6M starts between the hips, which are closer together than it is to the chest.
        "h36m": count == 17 and midway(0, 1, 4) and mostly_under(1, p[1] - p[4], p[0] - p[8]),
    }
