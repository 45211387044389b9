"""Optical flow, which carries a skeleton from frame to frame for far less than the model costs."""

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.extract.cutouts import Cutout
from teamsignals.extract.joints import VISIBILITY, XY
from teamsignals.extract.sighting import Sighting
from teamsignals.formats.frames import Frame, Pixels, relit

# Flow follows these joints (nose, eyes, shoulders, elbows, wrists), and each joint one of them.
_FOLLOWED = [0, 2, 5, 11, 12, 13, 14, 15, 16]
_CARRIER = [0, 1, 1, 1, 2, 2, 2, 1, 2, 0, 0, 3, 4, 5, 6, 7, 8, 7, 8, 7, 8, 7, 8, 3, 4]
_FLOW_WINDOW = (13, 13)  # pixels, in a patch where shoulders are at most _FLOW_SIZE wide
_FLOW_SIZE = 90
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)

_FLOW_NOISE = 2.0  # grey levels by which a joint's surroundings differ from frame to frame anyway
_MOST_MISMATCH = 100.0  # such differences, summed, after which flow has probably lost the joint


class Flow:
    """Carries one sighting's joints from frame to frame."""

    def __init__(self, frame: Frame, person: Sighting) -> None:
        size = person.head.size
        points = person.joints[_FOLLOWED, XY]
        self._seen = person.joints[_FOLLOWED, VISIBILITY] > 0.3
        picture = [frame.video.width, frame.video.height]
        low = (points.min(axis=0) - 0.6 * size).clip(0, np.subtract(picture, 16))
        high = points.max(axis=0) + 0.6 * size
        box = Box(*low.astype(int), *(high - low).clip(16).astype(int))
        self._cutout = Cutout(frame, box, size, _FLOW_SIZE)
        self._start = self._cutout.placed(points)
        self._points, self._patch = self._start, self._cut(frame)
        self._mismatch = np.zeros(len(points))

    def advance(self, frame: Frame) -> FloatArray:
        """How far each joint has come since the sighting, in pixels."""
        patch = self._cut(frame)
        moved, ok, error = cv2.calcOpticalFlowPyrLK(
            self._patch, patch, self._points, None, None, None, _FLOW_WINDOW, 2, _FLOW_STOP
        )
        ok = ok.ravel().astype(bool) & self._seen
        step = np.where(ok[:, None], moved - self._points, 0)
        self._mismatch += np.where(ok, error.ravel() - _FLOW_NOISE, 0).clip(0)
        self._points, self._patch = self._points + step, patch
        return np.asarray((self._points - self._start)[_CARRIER] / self._cutout.scale)

    @property
    def lost(self) -> bool:
        return bool(self._mismatch.max() > _MOST_MISMATCH)

    def _cut(self, frame: Frame) -> Pixels:
        patch = self._cutout.patch(frame)
        mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(patch))
        gain = 45 / max(spread, 15)  # to one brightness and contrast, or flicker would be flow
        return relit(patch, gain, 110 - gain * mean)
