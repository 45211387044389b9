"""When one tile of a call is frozen, though the others may go on."""

import numpy as np
import scipy

from teamsignals.core.signal import BoolArray, FloatArray, runs
from teamsignals.extract.motion import LEVELS, Changes

# Grey levels that a camera's noise passes, and that an encoder's sharpening seldom does.
_NOISE, _SHARPENING = 2, 6
_NONE = 1e-3  # share of a tile
_LONG = 23  # ticks (1.5 s) in which a live picture changes, if only by a blink or by its noise
_DEAD, _NOISELESS = 0.9, 0.75  # shares of those in which a frozen one does not
_MOVING, _LEAP = 0.005, 0.01  # motion energy
_EDGE = 2  # ticks whose frames may lie on either side of a freeze's start or end


def freezes(changes: Changes, energy: FloatArray) -> BoolArray:
    """The ticks in which each tile shows an old picture, or jumps to a new one: (tick, tile)."""
    noise, change = (changes.shares[..., list(LEVELS).index(at)] for at in (_NOISE, _SHARPENING))
    known = np.isfinite(change) & (changes.key == 0)[:, None]  # a keyframe redraws any picture

    def lately(marked: BoolArray) -> FloatArray:
        return np.asarray(scipy.ndimage.uniform_filter1d(marked & known, _LONG, 0, np.float32))

    dead, seen = change < _NONE, lately(known).clip(0.5)
    long = (lately(dead) > _DEAD * seen) & (lately(noise < _NONE) > _NOISELESS * seen)
    frozen = scipy.ndimage.maximum_filter1d(long, _LONG, axis=0)
    padded = np.pad(np.nan_to_num(energy), [(_EDGE, 2 * _EDGE), (0, 0)])
    for tile, moved in enumerate(padded.T):
        for start, end in runs(dead[:, tile] | frozen[:, tile]):
            before, first = moved[start : start + _EDGE].max(), moved[end + _EDGE]
            later = moved[end + 2 * _EDGE :][:_EDGE].max()
            # People come to rest and start again by degrees; a picture stops dead, or leaps.
            sticks = min(before, first) > _MOVING or first > max(_LEAP, 2 * later)
            if sticks or frozen[start:end, tile].any():
                frozen[max(start - 1, 0) : end + _EDGE, tile] = True
    return np.asarray(frozen & np.isfinite(change))
