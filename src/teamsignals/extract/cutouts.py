"""A fixed part of the grey picture, cut small enough for optical flow to be cheap."""

import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.extract.boxes import window
from teamsignals.formats.frames import Frame, Pixels, shrink


class Cutout:
    """`box`, halved until something of `size` in the upright picture has at most `most` pixels.

    `scale` is its pixels to one of the upright picture.
    """

    def __init__(self, frame: Frame, box: Box, size: float, most: float) -> None:
        grey = frame.grey.shape[1] / frame.video.width
        self._window = window(box, grey)
        self._halvings = max(0, int(np.ceil(np.log2(size * grey / most))))
        self._corner = np.array([self._window[1].start, self._window[0].start]) / grey
        self.scale: float = grey / 2**self._halvings

    def placed(self, points: FloatArray) -> FloatArray:
        """Points of the upright picture, as OpenCV's flow takes them in a patch."""
        return np.asarray((points - self._corner) * self.scale - 0.5, np.float32)

    def patch(self, frame: Frame) -> Pixels:
        patch = frame.grey[self._window]
        return shrink(patch, *(max(1, side >> self._halvings) for side in patch.shape[::-1]))
