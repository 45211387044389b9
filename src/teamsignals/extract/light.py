"""Comparing two pictures whose lighting differs."""

import cv2
import numpy as np

from teamsignals.formats.frames import Pixels, relit

_SAMPLES = (48, 27)  # columns and rows at which the light is compared
_STEADY = 0.75  # grey levels: a smaller change of light is left alone


def difference(a: Pixels, b: Pixels) -> tuple[Pixels, float]:
    """Each pixel's change with that of the light taken out, and the light's in grey levels.

    The darker picture is raised to the brighter, so that highlights clip in both alike.
    """
    x, y = (cv2.resize(picture, _SAMPLES).ravel().astype(np.float32) for picture in (a, b))
    lit = np.maximum(x, y) > 2  # black bars do not flicker
    x, y = x[lit], y[lit]
    if 4 * np.count_nonzero(x == y) >= len(x) and abs(np.sum(np.sign(y - x))) <= len(x) / 8:
        return cv2.absdiff(a, b), 0.0
    if (shift := float(np.median(y - x))) < 0:
        a, b, x, y = b, a, y, x
    gain, offset = 1.0, abs(shift)
    for _ in range(2):
        error = np.abs(y - gain * x - offset)
        still = (error <= 2 * np.median(error) + 1) & (y < 255)
        if np.count_nonzero(still) > 2:
            u, v = x[still] - x[still].mean(), y[still] - y[still].mean()
            gain = float((u @ v + len(u)) / (u @ u + len(u)))  # 1 for a flat picture
            offset = float(y[still].mean() - gain * x[still].mean())
    change = float(np.abs((gain - 1) * x + offset).mean())
    return cv2.absdiff(relit(a, gain, offset) if change > _STEADY else a, b), change
