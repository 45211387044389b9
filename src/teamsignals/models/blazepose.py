"""Detect faces, bodies and their landmarks with BlazeFace, BlazePose and Face Mesh, on LiteRT.

Each function takes a square RGB picture of the size that its model wants.
"""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.errors import TeamSignalsError
from teamsignals.core.signal import JOINTS, FloatArray
from teamsignals.models.pretrained import (
    FACE_DETECTOR,
    FACE_MESH,
    MEDIAPIPE,
    POSE_DETECTOR,
    POSE_LANDMARKS,
    WeightsFile,
)

# The side of each model's square input.
FACE_PIXELS = 192
MESH_PIXELS = 192
DETECTOR_PIXELS = 224
LANDMARK_PIXELS = 256

# Each detector's anchor grids, in the order of its output: cells a side, and anchors a cell.
_ANCHOR_GRIDS = {FACE_DETECTOR: [(48, 1)], POSE_DETECTOR: [(28, 2), (14, 2), (7, 6)]}
_MASK_OUTPUT = 2  # the segmentation mask's place among the landmark model's outputs

# Landmarks are refined on the model's heatmaps.
_HEATMAP_CELLS = 64  # a side
_HEATMAP_RADIUS = 3  # cells around a landmark that count
_MIN_HEAT = 0.5  # probability that one of those cells must reach

# The landmark model's layers that lose little in 8 bits, by the numbers of their output tensors:
# its backbone but for the first two, and the first of each branch.
_INTEGER_LAYERS = {*range(206, 272), 299, 300} - {208, 209, 219, 229, 254}
# The extremes of their centred linear outputs on four real clips, and about a tenth more.
_ACTIVATION_LIMITS = {
    206: 45, 212: 35, 215: 80, 216: 70, 222: 45, 225: 65, 226: 80, 232: 75, 235: 45, 236: 75,
    239: 50, 240: 90, 243: 30, 246: 35, 247: 45, 250: 115, 251: 130, 257: 45, 260: 50, 261: 65,
    264: 60, 265: 105, 268: 160, 269: 170,
}  # fmt: skip

_idle: dict[tuple[WeightsFile, bool], SimpleQueue[Any]] = defaultdict(SimpleQueue)
_loading = Lock()


class Landmarks(NamedTuple):
    """One person's pose, with x and y as shares of the picture."""

    presence: float
    joints: FloatArray  # (JOINTS, POSE_VALUES)
    body: FloatArray  # (2, 2): the hips, and a point on the circle round the whole body
    legs: float  # the visibility of the more visible knee


def detect_faces(picture: NDArray[np.uint8], min_score: float) -> FloatArray:
    """Detect faces in a picture of `FACE_PIXELS`, with no non-maximum suppression.

    Returns
    -------
    array of shape (detections, 4)
        Centre x, centre y and width as shares of the picture, and the score. The best is first.
    """
    points, score, anchors = _detect(FACE_DETECTOR, picture, min_score)
    return np.column_stack([points[:, 0] + anchors, points[:, 1, 0], score])


def detect_bodies(picture: NDArray[np.uint8], min_score: float) -> FloatArray:
    """Detect people in a picture of `DETECTOR_PIXELS`, with no non-maximum suppression.

    Returns
    -------
    array of shape (detections, 3, 2)
        x and y of the head, then of the two points of `Landmarks.body`. The best is first.
    """
    points, _, anchors = _detect(POSE_DETECTOR, picture, min_score)
    return points[:, [0, 2, 3]] + anchors[:, None]


def estimate_pose(picture: NDArray[np.uint8], *, quantised: bool = False) -> Landmarks:
    """Estimate the pose of whoever has their hips at the centre of `LANDMARK_PIXELS`.

    The `quantised` model costs half as much. Its joints differ by about as much as a camera's
    noise moves them.
    """
    scaled = picture * np.float32(1 / 255)
    points, presence, _, heatmaps, world = _run(POSE_LANDMARKS, scaled, quantised)
    points = points.reshape(-1, 5)  # x, y, z, visibility and presence; 33 and 34 frame the body
    joints = np.empty((JOINTS, 6), np.float32)
    joints[:, :2] = _refine(points[:JOINTS, :2] / LANDMARK_PIXELS, heatmaps)
    joints[:, 2:5] = world.reshape(-1, 3)[:JOINTS]
    joints[:, 5] = _sigmoid(points[:JOINTS, 3])
    legs = float(_sigmoid(points[25:27, 3]).max())
    return Landmarks(presence.item(), joints, points[33:35, :2] / LANDMARK_PIXELS, legs)


def face_mesh(picture: NDArray[np.uint8]) -> FloatArray | None:
    """Fit 468 points in 3-D to a face that fills two thirds of `MESH_PIXELS`; None if absent."""
    points, logit = _run(FACE_MESH, picture * np.float32(1 / 255))
    return points.reshape(-1, 3) if logit.item() > 0 else None


def unload() -> None:
    """Free the idle interpreters, which take 70 MB for each thread that has used them."""
    for idle in list(_idle.values()):
        with suppress(Empty):
            while True:
                idle.get_nowait()
    _model_bytes.cache_clear()


def _detect(file: WeightsFile, picture: NDArray[np.uint8], min_score: float) -> list[FloatArray]:
    """Run a detector, and return the points, scores and anchors of its detections, best first."""
    points, logits = _run(file, picture * np.float32(2 / 255) - 1)
    score = _sigmoid(logits.ravel())
    best = np.flatnonzero(score >= min_score)
    best = best[np.argsort(-score[best], kind="stable")]
    pairs = points.reshape(len(points), -1, 2)[best] / len(picture)
    return [pairs, score[best], _anchors(file)[best]]


@cache
def _anchors(file: WeightsFile) -> FloatArray:
    grids = [
        np.repeat((np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5) / side, each, axis=0)
        for side, each in _ANCHOR_GRIDS[file]
    ]
    return np.vstack(grids)


def _refine(points: FloatArray, heatmaps: FloatArray) -> FloatArray:
    """Move each landmark to the centroid of its heatmap around it, where that is confident."""
    around = np.arange(-_HEATMAP_RADIUS, _HEATMAP_RADIUS + 1)
    cells = np.floor(points * _HEATMAP_CELLS).astype(int)[:, :, None] + around
    clipped = cells.clip(0, _HEATMAP_CELLS - 1)
    inside = cells == clipped
    weight = _sigmoid(
        heatmaps[clipped[:, 1, :, None], clipped[:, 0, None], np.arange(JOINTS)[:, None, None]]
    )
    weight *= inside[:, 1, :, None] & inside[:, 0, None]
    marginals = np.stack([weight.sum(1), weight.sum(2)], axis=1)
    centre = (marginals * cells).sum(2) / marginals.sum(2).clip(1e-9) / _HEATMAP_CELLS
    return np.where(weight.max((1, 2))[:, None] >= _MIN_HEAT, centre, points)


def _sigmoid(logits: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _run(file: WeightsFile, picture: FloatArray, quantised: bool = False) -> list[FloatArray]:
    """Run a model. An interpreter serves one thread at a time, so idle ones are pooled."""
    try:
        model = _idle[file, quantised].get_nowait()
    except Empty:
        with _loading:
            model = _load(file, quantised)
    interpreter, inputs, outputs = model
    interpreter.set_tensor(inputs, picture[None])
    interpreter.invoke()
    results = [interpreter.get_tensor(output)[0] for output in outputs]
    _idle[file, quantised].put(model)
    return results


def _load(file: WeightsFile, quantised: bool) -> tuple[Any, int, list[int]]:
    """Make an interpreter, and return it with the indices of its input and its outputs."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        raise TeamSignalsError(
            "Video needs the package ai-edge-litert, which is not installed and has no build for "
            "Intel Macs. Install it, or analyze the video on another machine; sound, badges and "
            "skeletons tracked elsewhere work without it."
        ) from None
    interpreter = Interpreter(model_content=_model_bytes(file, quantised), num_threads=1)
    # LiteRT announces its delegate on standard error, and has no switch for that.
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            interpreter.allocate_tensors()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    outputs = [output["index"] for output in interpreter.get_output_details()]
    return interpreter, interpreter.get_input_details()[0]["index"], outputs


@cache
def _model_bytes(file: WeightsFile, quantised: bool) -> bytes:
    if quantised:
        from teamsignals.models.quantise import quantise

        return quantise(_model_bytes(file, False), _INTEGER_LAYERS, _ACTIVATION_LIMITS)
    content = bytearray(MEDIAPIPE.path(file.name).read_bytes())
    if file == POSE_LANDMARKS:
        from ai_edge_litert.schema_py_generated import Model

        # The segmentation mask takes a quarter of the time. If it is no output, it is skipped.
        outputs = Model.GetRootAs(content).Subgraphs(0).OutputsAsNumpy()
        outputs[_MASK_OUTPUT] = outputs[1]
    return bytes(content)
