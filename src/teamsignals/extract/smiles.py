"""Visible smiling: a wide mouth with raised corners. No emotion is claimed."""

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.extract.crops import decoded
from teamsignals.formats.frames import Pixels
from teamsignals.weights import blazepose

LEAST_CROP = 72  # pixels of the video across a face's crop, for a face of 48
# Points of MediaPipe's face mesh:
_EYE_CORNERS, _MOUTH_CORNERS, _UNDER_NOSE, _BROW, _UPPER_LIP = [33, 263], [61, 291], 2, 168, 13
_SMILE = 0.66  # set by eye: plain talk stayed under it, and an acted smile was about 0.7


def smiles(jpeg: Pixels) -> float:
    """1 if the face in a crop smiles, 0 if not, and NaN if there is none."""
    points = blazepose.face_mesh(decoded(jpeg, blazepose.MESH_PIXELS))
    return np.nan if points is None else float(smile_size(points) >= _SMILE)


def smile_size(points: FloatArray) -> float:
    """The mouth's width plus the rise of its corners, over the span of the eyes, all in 3-D."""
    span, width = (np.linalg.norm(np.subtract(*points[p])) for p in (_EYE_CORNERS, _MOUTH_CORNERS))
    up = points[_BROW] - points[_UNDER_NOSE]
    rise = (points[_MOUTH_CORNERS].mean(axis=0) - points[_UPPER_LIP]) @ up / np.linalg.norm(up)
    return float((width + rise) / span)
