"""From frame differences to motion energy, less whatever the camera or the codec did.

All of these strike every seat at once, so any that stayed in would pass for synchrony.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray
from teamsignals.extract.freezes import freezes
from teamsignals.extract.motion import LEVELS, Changes
from teamsignals.extract.repeats import either_side, repeats

_THRESHOLDS = (10, 40)  # grey levels within which a recording's own is sought
_STILL, _SELDOM = 0.5, 0.9  # quantiles of the cells, and of the ticks
_NOISE_MARGIN = 1.25
_SPECKS = 1e-4  # share of a seat for each grey level of the threshold, below which nothing moved
_IRREGULAR = 0.15  # of the usual interval between the two frames compared
_RARE = 0.35  # of ticks: a fault that is more common is the recording's normal state
_PADDED = 0.2  # of ticks with repeats, which compression smears into the ticks that are kept
_FLASH = 3.0  # grey levels from one tick to the next
_LEAST_WITNESSES = 8  # cells with edges and no people, which show whether the camera moved
_NEAR = 5  # ticks round a leap
_JUMP, _LEAST_JUMP = 4.0, 0.01  # times the movement around a cut, and share of the seat


class Motion(NamedTuple):
    """A row for each tick from the file's start."""

    energy: FloatArray  # (tick, seat): share of pixels that changed, NaN where `faults` has one
    time: NDArray[np.float64]  # when the tick's picture first appeared, NaN where it has none
    faults: dict[str, BoolArray]  # by cause, in words
    threshold: float
    frozen: BoolArray  # (tick, seat): a call's tile shows an old picture, so its energy is NaN


def motion_energy(
    changes: Changes, seated: BoolArray, threshold: float | None = None, *, tiles: bool = False
) -> Motion:
    """Each seat's motion energy. `seated` marks the cells of the picture that a seat touches.

    The `tiles` of a call have no camera in common, and each can freeze by itself.
    """
    frozen = np.zeros(changes.middle.shape, bool)
    ticks = np.arange(len(changes.time))[:, None] / VIDEO_RATE
    time, compared = changes.time + ticks, np.isfinite(changes.key)
    if not compared.any():
        return Motion(changes.shares[..., 0], time[:, 1], {}, threshold or _THRESHOLDS[0], frozen)
    key = changes.key == 1
    still, given = _still_peaks(changes.peaks, compared), threshold
    threshold = given or _threshold(still, compared & ~key, key)
    energy = _changed(changes, threshold)

    def if_rare(fault: BoolArray) -> BoolArray:
        return fault & bool(fault.sum() <= _RARE * compared.sum())

    gap = time[:, 1] - time[:, 0]
    gap[np.isfinite(gap).argmax()] = np.nan  # the first picture has nothing before it
    step_times, steps = changes.steps[..., 0] + ticks, changes.steps[..., 1]
    repeated, first_shown = repeats(step_times, steps, time, np.nansum(energy, axis=1))
    if tiles:
        frozen = freezes(changes, energy)
        # Beside one tile's leaps, the frames in which only the others move would pass for repeats.
        leaps = frozen & (energy > _LEAST_JUMP)
        repeated &= ~scipy.ndimage.maximum_filter1d(leaps.sum(axis=1) == 1, _NEAR)
    shaken = False if tiles else _shaken(changes, seated, threshold)
    faults = {
        "unevenly timed frames": np.abs(gap / np.median(np.diff(time[compared])) - 1) > _IRREGULAR,
        "repeated or frozen pictures": repeated,
        "keyframes": if_rare(key),
        "changes of light": if_rare(changes.light > _FLASH),
        "cuts or a moving camera": shaken | _jumps(energy, frozen),
    }
    left_out = np.any(list(faults.values()), axis=0)
    if not given and repeated.sum() <= _PADDED * compared.sum():
        # Ticks that are left out must not raise the threshold, or each encoding would have its own.
        faults["pulses of compression"] = if_rare(_pulses(still, compared) & ~left_out)
        left_out |= faults["pulses of compression"]
        threshold = _threshold(still, compared & ~key & ~left_out, key & ~left_out)
        energy = _changed(changes, threshold)
    energy[left_out[:, None] | frozen] = np.nan
    return Motion(energy, first_shown, faults, threshold, frozen)


def _still_peaks(peaks: NDArray[np.uint8], compared: BoolArray) -> NDArray[np.uint8]:
    """`peaks` of the stiller cells of the picture."""
    usual = np.median(peaks[compared], axis=0)
    live = peaks.any(axis=0)  # black bars have no noise
    return peaks[:, live & (usual <= np.quantile(usual[live], _STILL))] if live.any() else peaks


def _pulses(still: NDArray[np.uint8], compared: BoolArray) -> BoolArray:
    """The ticks in which most of the still room changes, as when an encoder redraws it."""
    level = np.median(still, axis=1)
    return np.asarray(compared & (level > max(_THRESHOLDS[0], 2 * np.median(level[compared]))))


def _threshold(still: NDArray[np.uint8], *kinds: BoolArray) -> float:
    """What the stiller cells seldom pass, at the noisier kind of tick."""
    seldom = (np.quantile(still[kind], _SELDOM, axis=0) for kind in kinds if kind.any())
    noise = max(map(np.median, seldom), default=0.0)
    return float(np.clip(round(_NOISE_MARGIN * noise), *_THRESHOLDS))


def _changed(changes: Changes, threshold: float) -> FloatArray:
    """The share of each seat that changed by more than `threshold`."""
    level = np.interp(threshold, LEVELS, np.arange(len(LEVELS)))
    below, above = changes.shares[..., int(level)], changes.shares[..., int(np.ceil(level))]
    share = below + np.float32(level % 1) * (above - below)
    # The last few pixels are the codec's, and ranks would make much of them while people are still.
    return np.where(share < _SPECKS * threshold, np.float32(0), share)


def _shaken(changes: Changes, seated: BoolArray, threshold: float) -> BoolArray:
    """The ticks in which the room itself moved, as its edges show."""
    edged = changes.edges > 2.5 * threshold
    moved = edged & (changes.peaks > threshold)
    outside = ~seated & (edged[np.isfinite(changes.key)].mean(axis=0) > 0.5)
    # Someone who has no seat is outside too, but moves more often than the stillest edges do.
    often = moved.sum(axis=0) / edged.sum(axis=0).clip(1)
    stillest = np.quantile(often[outside], 0.1) if outside.any() else 0.0
    witness = outside & (often <= min(_RARE, stillest + 0.05))
    share = moved.sum(axis=1) / edged.sum(axis=1).clip(1)
    if witness.sum() >= _LEAST_WITNESSES:
        shaken = (2 * moved[:, witness].sum(axis=1) > edged[:, witness].sum(axis=1)) & (share > 0.5)
    else:  # a gallery or a camera in the hand: nearly every edge moves, and not one person's only
        shaken = (share > 0.9) & (changes.shares.shape[1] > 1 or outside.mean() > 0.2)
    replaced = (changes.peaks > 2 * threshold).mean(axis=1) > 0.9
    return np.asarray(shaken | replaced)


def _jumps(energy: FloatArray, frozen: BoolArray) -> BoolArray:
    """The ticks in which most people are suddenly elsewhere: a cut within one scene."""
    around = np.maximum(*either_side(energy, 2, skip=1))
    jumped = energy > np.maximum(_JUMP * around, _LEAST_JUMP)
    return np.asarray(2 * (jumped & ~frozen).sum(axis=1) > np.isfinite(energy).sum(axis=1))
