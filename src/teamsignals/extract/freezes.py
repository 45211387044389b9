"""When one tile of a call is frozen, though the others may go on."""

import numpy as np
import scipy

from teamsignals.core.signal import BoolArray, FloatArray, runs

_DEAD = 2e-4  # share of a tile that changes even faintly, below which no new picture came
_LONG = 23  # ticks (1.5 s) in which a live picture changes, if only by breathing
_MOSTLY = 0.85  # share of those that are dead: an encoder goes on sharpening a frozen picture
_MOVING, _LEAP = 0.002, 0.01  # shares of a tile that clearly changed
_CATCH_UP = 2  # ticks whose frames may lie on either side of the jump that ends a freeze


def freezes(faint: FloatArray, energy: FloatArray, key: BoolArray) -> BoolArray:
    """The ticks of each tile that show an old picture, or the jump to a new one.

    `faint` and `energy` (tick, tile) are the shares that changed faintly and clearly, and `key`
    (tick,) marks keyframes, which redraw even a frozen picture.
    """
    unknown = key[:, None] | np.isnan(faint)
    dead = faint < _DEAD
    known = scipy.ndimage.uniform_filter1d(~unknown, _LONG, axis=0, output=np.float32)
    share = scipy.ndimage.uniform_filter1d(dead & ~unknown, _LONG, axis=0, output=np.float32)
    long = scipy.ndimage.maximum_filter1d(share > _MOSTLY * known.clip(0.5), _LONG, axis=0)
    frozen = long & (unknown | (energy == 0))
    padded = np.pad(np.nan_to_num(energy), [(2, 4), (0, 0)])
    for tile, moved in enumerate(padded.T):  # two ticks late
        for start, end in runs(dead[:, tile] | frozen[:, tile]):
            before, first = moved[start : start + 2].max(), moved[end + 2]
            later = moved[end + 2 + _CATCH_UP :][:2].max()
            # People come to rest and start again by degrees; a picture stops dead, or leaps.
            sticks = min(before, first) > _MOVING or first > max(_LEAP, 2 * later)
            if sticks or frozen[start:end, tile].any():
                frozen[max(start - 1, 0) : end + _CATCH_UP, tile] = True
    return np.asarray(frozen & np.isfinite(faint))
