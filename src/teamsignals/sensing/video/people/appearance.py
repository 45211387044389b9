"""An appearance descriptor: colour quantiles of clothes, hair and skin, and the face's shading.

It tells apart the few people of one recording. It is not face recognition, and is in no result.
"""

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.core.study import Box
from teamsignals.formats.media.video import Frame, Pixels
from teamsignals.sensing.video.landmarks import Head

# The descriptor's geometry is heuristic. Lengths are in shoulder widths from the head's centre.
_SIDES = 0.5  # sampled to each side
_ABOVE = 0.5
_BELOW = 1.0
_SHOULDER_PIXELS = 48  # to a shoulder width
_REGIONS = {  # half the width, the top and the bottom
    "neck": (0.2, 0.32, 0.65),
    "chest": (0.42, 0.5, 0.95),
    "hair": (0.17, -0.48, -0.28),
    "skin": (0.17, -0.15, 0.2),
}
_FACE_REGION = (0.29, -0.42, 0.33)
_FACE_CELLS = (7, 9)  # columns and rows of the shading
_SHADING_WEIGHT = 0.4  # as a turn changes it far more than it does any colour
_QUANTILES = (0.15, 0.5, 0.85)  # of each region's colours, which a turn or a hand changes little
_BLACK_OFFSET = 16  # grey levels added before the logarithm, as black is mostly noise
_TO_OPPONENTS = np.array([[1 / 3, 2, 0], [1 / 3, -2, -2], [1 / 3, 0, 2]])  # RGB to light, red, blue
_LIGHT_GRID = (32, 18)  # columns and rows at which the room's light is sampled

# A descriptor's parts: clothes, the head's colours, the face's shading, and belly and legs.
PARTS = (0, 18, 36, 99)  # the value at which each starts
VALUES = 117
_STRIPS = {9: 0.2, 99: 0.6, 108: 1.3}  # trunk lengths below the neck: chest, belly and thighs


def log_colours(pixels: Pixels) -> FloatArray:
    """Take the logarithm of colours, so that a change of light is the same step for all."""
    return np.asarray(np.log(pixels + np.float32(_BLACK_OFFSET)))


def room_colours(frame: Frame) -> FloatArray:
    """Sample the picture's log colours. Their median change between frames is the light's."""
    picture = frame.colour((0, 0, frame.video.width, frame.video.height), *_LIGHT_GRID)
    return log_colours(picture.reshape(-1, 3))


def appearance_descriptor(
    frame: Frame,
    head: Head,
    light: FloatArray | float = 0.0,
    *,
    face: bool = True,
    within: Box | None = None,
) -> FloatArray:
    """Describe the person with this `head`, as a vector of log colours less `light`.

    A region outside the picture, or outside `within`, is NaN. So are skin and shading where no
    `face` was detected.
    """
    corner = head.at - head.size * np.array([_SIDES, _ABOVE])
    sides = np.array([2 * _SIDES, _ABOVE + _BELOW])
    columns, rows = np.rint(sides * _SHOULDER_PIXELS).astype(int).tolist()
    picture = frame.colour((*corner, *(sides * head.size)), columns, rows)
    colours = (log_colours(picture) - light) @ _TO_OPPONENTS
    x, y = (
        c + (np.arange(n) + 0.5) * head.size / _SHOULDER_PIXELS
        for c, n in zip(corner, (columns, rows), strict=True)
    )
    left, top, width, height = within or Box(0, 0, frame.video.width, frame.video.height)
    shown = ((y >= top) & (y < top + height))[:, None] & (x >= left) & (x < left + width)
    values = np.full(VALUES, np.nan, np.float32)
    for quantiles, region in zip(values[: PARTS[2]].reshape(-1, 9), _REGIONS.values(), strict=True):
        part = _region_slices(*region)
        if shown[part].mean() > 0.5:
            quantiles[:] = _quantiles(colours[part][shown[part]])
    if face:
        cells = cv2.resize(
            colours[_region_slices(*_FACE_REGION)][..., 0],
            _FACE_CELLS,
            interpolation=cv2.INTER_AREA,
        )
        values[PARTS[2] : PARTS[3]] = _SHADING_WEIGHT * (cells - cells.mean()).ravel()
    else:
        values[PARTS[2] - 9 : PARTS[2]] = np.nan  # the skin
    return values


def standing_descriptor(
    frame: Frame, neck: FloatArray, hips: FloatArray, size: float, light: FloatArray
) -> FloatArray:
    """Describe someone who stands by strips down their middle, which look alike from any side."""
    values = np.full(VALUES, np.nan, np.float32)
    for start, along in _STRIPS.items():
        x, y = neck + min(along, 1) * (hips - neck) + [0, max(along - 1, 0) * (hips - neck)[1]]
        if y + size / 4 < frame.video.height:
            strip = frame.colour((x - size / 5, y - size / 4, size / 2.5, size / 2), 12, 16)
            colours = (log_colours(strip) - light) @ _TO_OPPONENTS
            values[start : start + 9] = _quantiles(colours.reshape(-1, 3))
    return values


def _quantiles(colours: FloatArray) -> FloatArray:
    ranked = np.sort(colours, axis=0)
    return np.ravel(ranked[np.multiply(_QUANTILES, len(ranked)).astype(int)])


def _region_slices(sides: float, top: float, bottom: float) -> tuple[slice, slice]:
    edges = np.rint(
        _SHOULDER_PIXELS * np.array([_ABOVE + top, _ABOVE + bottom, _SIDES - sides, _SIDES + sides])
    )
    return slice(int(edges[0]), int(edges[1])), slice(int(edges[2]), int(edges[3]))
