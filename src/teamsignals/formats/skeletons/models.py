"""Which keypoint of each pose model is which of BlazePose's joints."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.errors import InputError, listing
from teamsignals.core.signal import JOINTS, POSE_VALUES, FloatArray
from teamsignals.core.study import Source
from teamsignals.formats.options import option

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
}
# Halpe (26, 136), COCO-WholeBody (133) and BODY_135 begin as COCO does.
_BY_COUNT = {15: "mpi", 18: "coco_18", 33: "blazepose"} | dict.fromkeys(
    (17, 26, 133, 135, 136), "coco"
)
_CLOSE = 0.2  # of the distance that another is compared with


class Detections(NamedTuple):
    """Skeletons of shape (detection, keypoint, `POSE_VALUES`), with a `time` for each.

    `owner` is each one's position in `labels`. Those are people's names if `identity` is "names",
    a tracker's numbers if it is "tracks", and may be no more than an order if it is "order".
    """

    time: NDArray[np.float64]
    values: FloatArray
    owner: NDArray[np.intp]
    labels: Sequence[str]
    identity: str
    rate: float


def words(name: str) -> list[str]:
    """The words and numbers in a name such as LShoulder, left_eye_x or kp12."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def named_joint(name: Sequence[str]) -> int:
    """BlazePose's joint with these words in its name, or -1."""
    whole = {{"l": "left", "r": "right"}.get(word, word) for word in name}
    return _BY_WORDS.get(frozenset(whole - {"pose", "landmark", "kp", "keypoint"}), -1)


def to_blazepose(values: FloatArray, source: Source, model: str = "") -> FloatArray:
    """Keypoints as BlazePose's joints: by the row's `model`, else by this one, else as found."""
    model = option(source, "model").lower() or model or _recognised(values)
    if model not in _MODELS:
        raise InputError(
            source.problem(
                f"which model gave the keypoints in {source.path.name} is not "
                f"known. Write model=NAME in select; the names are {listing(_MODELS)}."
            )
        )
    if model == "blazepose" and values.shape[1] == JOINTS:
        return values
    joints = np.full((len(values), JOINTS, len(POSE_VALUES)), np.nan, np.float32)
    for keypoint, joint in enumerate(_MODELS[model][: values.shape[1]]):
        if joint >= 0:
            joints[:, joint] = values[:, keypoint]
    return joints


def _recognised(values: FloatArray) -> str:
    """The model with this many keypoints. Three have 25, and only a body's shape tells which."""
    if values.shape[1] != JOINTS:
        return _BY_COUNT.get(values.shape[1], "")
    point = values[:, :, 0] + 1j * values[:, :, 1]

    def close(near: NDArray[np.complex64], far: NDArray[np.complex64]) -> bool | None:
        known = np.isfinite(near + far)
        share = np.mean(np.abs(near[known]) < _CLOSE * np.abs(far[known])) if known.any() else None
        return None if share is None else bool(share > 0.5)

    neck = close(point[:, 1] - (point[:, 2] + point[:, 5]) / 2, point[:, 2] - point[:, 5])
    eye = close(point[:, 5] - point[:, 6], point[:, 0] - point[:, 11])
    if eye:  # 5 and 6 are the middle and the corner of one eye
        return "" if neck else "blazepose"
    return "" if neck is None else "body_25" if neck else "body_25b"
