"""Motion energy from frame differences, with the artefacts of camera and codec left out.

Repeated frames, keyframes, flashes, cuts and camera motion that could not be taken out strike every
seat at once, so any that stayed in would pass for synchrony.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, runs
from teamsignals.sensing.video.background import without_shared
from teamsignals.sensing.video.motion import LEVELS, FrameDifferences

# All values are heuristic, except where a format gives them.

# The threshold on a pixel's change.
_THRESHOLD_RANGE = (10, 40)  # grey levels
_STILL_QUANTILE = 0.5  # of the cells, under which they count as still
_NOISE_QUANTILE = 0.9  # of a still cell's peaks over time
_NOISE_MARGIN = 1.25  # times that noise
_SPECK_SHARE = 1e-4  # of a seat, for each grey level of the threshold; less counts as no movement

# Faults of the whole picture.
_MAX_TIMING_ERROR = 0.15  # of the usual interval between the two frames compared
_MAX_FAULT_SHARE = 0.35  # of ticks; a commoner fault is the recording's normal state
_MAX_REPEAT_SHARE = 0.2  # of ticks; beyond it, compression smears repeats into the other ticks
_MAX_LIGHT_CHANGE = 3.0  # grey levels from one tick to the next
_MIN_BACKGROUND_CELLS = 8  # with edges and no people, to show whether the camera moved
_CUT_RATIO = 4.0  # times the motion energy around a cut
_MIN_CUT_ENERGY = 0.01  # share of a seat

# Repeated frames.
_MAX_REPEAT_CHANGE = 0.25  # of the change from frame to frame on both sides of a repeat
_MIN_STEP = 0.02  # grey levels of such change, below which repeats cannot be told and do no harm
_MIN_PATTERN_SHARE = 0.1  # of ticks, for a pattern of repeats to be harmless
_MAX_PATTERN_BIAS = 0.2  # relative difference in movement from the commonest pattern, likewise
_SAME_TIME = 1e-3  # s
_CADENCES = (5, 6)  # frames from one repeat to the next, where 24 or 25 fps are padded to 30
_CADENCE_BEATS = 50  # on each side of a frame
_CADENCE_SHARE = 0.4  # of those beats that must repeat

# Frozen tiles of a call.
_NOISE_LEVEL = 2  # grey levels that a camera's noise passes
_SHARPENING_LEVEL = 6  # grey levels that an encoder's sharpening seldom passes
_UNCHANGED_SHARE = 1e-3  # of a tile; less is no change
_FREEZE_TICKS = 23  # 1.5 s, in which a live picture changes, if only by a blink or by its noise
_MIN_UNCHANGED = 0.9  # share of those ticks in which a frozen tile does not change
_MIN_NOISELESS = 0.75  # share of those ticks in which it shows no noise
_MOVING_ENERGY = 0.005  # share of a tile, on both sides of a short freeze
_LEAP_ENERGY = 0.01  # share of a tile, as a freeze ends
_LEAP_TICKS = 5  # around such a leap, in which repeats are not judged
_FREEZE_MARGIN = 2  # ticks whose frames may lie on either side of a freeze's start or end


class Motion(NamedTuple):
    """Each seat's motion energy, with a row for each tick from the file's start."""

    energy: FloatArray  # (tick, seat): share of pixels that changed, NaN where `faults` has one
    time: NDArray[np.float64]  # when the tick's picture first appeared, NaN where it has none
    faults: dict[str, BoolArray]  # by cause, in words
    threshold: float  # grey levels
    frozen: BoolArray  # (tick, seat): a call's tile shows an old picture, so its energy is NaN
    shared: Sequence[int] = ()  # the seats from which movement of the background was subtracted
    moving: BoolArray | bool = False  # (tick,): the camera moves


def find_repeat_faults(
    step_times: FloatArray, steps: FloatArray, time: FloatArray, moved: FloatArray
) -> tuple[BoolArray, NDArray[np.float64]]:
    """Find the ticks whose motion is biased by repeated frames: a freeze, a drop, or padding.

    Parameters
    ----------
    step_times, steps : array of shape (tick, frame)
        Each frame's time in seconds, and its change from the frame before.
    time : array of shape (tick, 2)
        The times of the two frames that a tick compares.
    moved : array of shape (tick,)
        How much those two differ.

    Returns
    -------
    fault, appeared : array of shape (tick,)
        Whether the tick is biased, and when its last picture first appeared.
    """
    known = np.isfinite(steps)
    order = np.argsort(step_times[known], kind="stable")
    at, step = step_times[known][order], steps[known][order]
    once = np.diff(at, prepend=-np.inf) > _SAME_TIME
    at, repeat = at[once], _repeated_frames(step[once])

    first, last = (np.searchsorted(at, time[:, end] + _SAME_TIME) - 1 for end in (0, 1))
    shown = np.r_[0, np.cumsum(~repeat)]
    new, compared = shown[last + 1] - shown[first + 1], known.any(axis=1)
    fault = compared & (new == 0)
    # A tick that starts on a repeat catches up after a freeze, but not where repeats only pad.
    pattern = np.where(compared & ~fault, 2 * new + ((first >= 0) & repeat[first]), 0)
    counts = np.bincount(pattern)
    counts[0] = 0
    # The commonest number of new pictures, however ticks start: at 24 padded to 30, patterns tie.
    commonest = np.bincount(new[pattern > 0], minlength=1).argmax()
    candidates = np.where(np.arange(len(counts)) // 2 == commonest, counts, 0)
    typical = np.flatnonzero(pattern == candidates.argmax())
    for other in np.flatnonzero(counts):
        members = np.flatnonzero(pattern == other)
        expected = np.interp(members, typical, moved[typical]).sum()
        biased = abs(moved[members].sum() - expected) > _MAX_PATTERN_BIAS * expected
        fault[members] = biased or len(members) < _MIN_PATTERN_SHARE * counts.sum()
    appeared = np.maximum.accumulate(np.where(repeat, -np.inf, at))[last]
    return fault, np.where(compared & np.isfinite(appeared), appeared, time[:, 1])


def motion_energy(
    changes: FrameDifferences,
    seated: BoolArray,
    threshold: float | None = None,
    *,
    tiles: bool = False,
) -> Motion:
    """Compute each seat's motion energy, with the ticks that show an artefact left out.

    Parameters
    ----------
    changes : FrameDifferences
        The record of `MotionExtractor`.
    seated : array of shape (cell,)
        The cells of the picture that a seat touches, from `seated_cells`.
    threshold : float, optional
        Grey levels by which a pixel must change. By default it is set from the noise.
    tiles : bool
        Whether the seats are a call's tiles, which share no camera and can each freeze alone.
    """
    frozen = np.zeros(changes.middle.shape, bool)
    ticks = np.arange(len(changes.time))[:, None] / VIDEO_RATE
    time, compared = changes.time + ticks, np.isfinite(changes.key)
    if not compared.any():
        threshold = threshold or _THRESHOLD_RANGE[0]
        return Motion(changes.shares[..., 0], time[:, 1], {}, threshold, frozen)
    key = changes.key == 1
    still, given = _still_peaks(changes.peaks, compared), threshold
    threshold = given or _noise_threshold(still, compared & ~key, key)
    energy = _changed_share(changes, threshold)

    def if_rare(fault: BoolArray) -> BoolArray:
        return fault & bool(fault.sum() <= _MAX_FAULT_SHARE * compared.sum())

    gap = time[:, 1] - time[:, 0]
    gap[np.isfinite(gap).argmax()] = np.nan  # the first picture has nothing before it
    step_times, steps = changes.steps[..., 0] + ticks, changes.steps[..., 1]
    repeated, first_shown = find_repeat_faults(step_times, steps, time, np.nansum(energy, axis=1))
    if tiles:
        frozen = _frozen_tiles(changes, energy)
        # Beside one tile's leaps, the frames in which only the others move would pass for repeats.
        leaps = frozen & (energy > _MIN_CUT_ENERGY)
        repeated &= ~scipy.ndimage.maximum_filter1d(leaps.sum(axis=1) == 1, _LEAP_TICKS)
    shaken = np.isnan(changes.camera[:, 0]) & compared
    if not tiles:
        shaken |= _camera_shake(changes, seated, threshold)
    faults = {
        "unevenly timed frames": np.abs(gap / np.median(np.diff(time[compared])) - 1)
        > _MAX_TIMING_ERROR,
        "repeated or frozen pictures": repeated,
        "keyframes": if_rare(key),
        "changes of light": if_rare(changes.light > _MAX_LIGHT_CHANGE),
        "cuts or a moving camera": shaken | _jump_cuts(energy, frozen),
    }
    left_out = np.any(list(faults.values()), axis=0)
    if not given and repeated.sum() <= _MAX_REPEAT_SHARE * compared.sum():
        # Ticks that are left out must not raise the threshold, or each encoding would have its own.
        faults["pulses of compression"] = if_rare(_compression_pulses(still, compared) & ~left_out)
        left_out |= faults["pulses of compression"]
        threshold = _noise_threshold(still, compared & ~key & ~left_out, key & ~left_out)
        energy = _changed_share(changes, threshold)
    energy[left_out[:, None] | frozen] = np.nan
    energy, shared = without_shared(energy, (changes.background / np.float32(255)) ** 2)
    return Motion(energy, first_shown, faults, threshold, frozen, np.flatnonzero(shared).tolist())


def _repeated_frames(step: FloatArray) -> BoolArray:
    """Mark the frames that show nothing new, told from stillness by the movement around them."""
    around = np.minimum(*_max_before_and_after(step, 3))
    repeat = (step < 0) | ((around > _MIN_STEP) & (step < _MAX_REPEAT_CHANGE * around))
    return np.asarray(repeat | _in_cadence(repeat))


def _max_before_and_after(
    values: FloatArray, reach: int, skip: int = 0
) -> tuple[FloatArray, FloatArray]:
    """Take the maximum of the `reach` values before each, and after it, `skip` values away."""
    pad = [(reach + skip,) * 2] + [(0, 0)] * (values.ndim - 1)
    largest = sliding_window_view(np.pad(np.nan_to_num(values), pad), reach, axis=0).max(axis=-1)
    return largest[: len(values)], largest[-len(values) :]


def _in_cadence(repeat: BoolArray) -> BoolArray:
    """Mark the frames that fall in a cadence of repeats, as compression hides single ones."""
    on_beat = np.zeros(len(repeat), bool)
    for period in _CADENCES if len(repeat) else ():
        reach = _CADENCE_BEATS * period
        near = sliding_window_view(np.pad(repeat, reach), 2 * reach + 1)
        periodic = near[:, ::period].mean(axis=1) > _CADENCE_SHARE
        on_beat |= periodic & (near.mean(axis=1) < 2 / period)
    return on_beat


def _still_peaks(peaks: NDArray[np.uint8], compared: BoolArray) -> NDArray[np.uint8]:
    """Select the `peaks` of the stiller cells of the picture."""
    typical = np.median(peaks[compared], axis=0)
    live = peaks.any(axis=0)  # black bars have no noise
    if not live.any():
        return peaks
    return peaks[:, live & (typical <= np.quantile(typical[live], _STILL_QUANTILE))]


def _noise_threshold(still: NDArray[np.uint8], *kinds: BoolArray) -> float:
    """Choose a threshold that the still cells seldom pass, at the noisier kind of tick."""
    ceilings = (np.quantile(still[kind], _NOISE_QUANTILE, axis=0) for kind in kinds if kind.any())
    noise = max(map(np.median, ceilings), default=0.0)
    return float(np.clip(round(_NOISE_MARGIN * noise), *_THRESHOLD_RANGE))


def _changed_share(changes: FrameDifferences, threshold: float) -> FloatArray:
    """Interpolate the share of each seat that changed by more than `threshold`."""
    level = np.interp(threshold, LEVELS, np.arange(len(LEVELS)))
    below, above = changes.shares[..., int(level)], changes.shares[..., int(np.ceil(level))]
    share = below + np.float32(level % 1) * (above - below)
    # The last few pixels are the codec's, and ranks would make much of them while people are still.
    return np.where(share < _SPECK_SHARE * threshold, np.float32(0), share)


def _frozen_tiles(changes: FrameDifferences, energy: FloatArray) -> BoolArray:
    """Mark the ticks in which a tile shows an old picture, or jumps to a new one: (tick, tile)."""
    noise = changes.shares[..., list(LEVELS).index(_NOISE_LEVEL)]
    change = changes.shares[..., list(LEVELS).index(_SHARPENING_LEVEL)]
    known = np.isfinite(change) & (changes.key == 0)[:, None]  # a keyframe redraws any picture

    def local_share(marked: BoolArray) -> FloatArray:
        share = scipy.ndimage.uniform_filter1d(marked & known, _FREEZE_TICKS, 0, np.float32)
        return np.asarray(share)

    unchanged, coverage = change < _UNCHANGED_SHARE, local_share(known).clip(0.5)
    noiseless = local_share(noise < _UNCHANGED_SHARE) > _MIN_NOISELESS * coverage
    long = noiseless & (local_share(unchanged) > _MIN_UNCHANGED * coverage)
    frozen = scipy.ndimage.maximum_filter1d(long, _FREEZE_TICKS, axis=0)
    padded = np.pad(np.nan_to_num(energy), [(_FREEZE_MARGIN, 2 * _FREEZE_MARGIN), (0, 0)])
    for tile, moved in enumerate(padded.T):
        for start, end in runs(unchanged[:, tile] | frozen[:, tile]):
            before, first = moved[start : start + _FREEZE_MARGIN].max(), moved[end + _FREEZE_MARGIN]
            later = moved[end + 2 * _FREEZE_MARGIN :][:_FREEZE_MARGIN].max()
            # People come to rest and start again by degrees; a picture stops dead, or leaps.
            sticks = min(before, first) > _MOVING_ENERGY or first > max(_LEAP_ENERGY, 2 * later)
            if sticks or frozen[start:end, tile].any():
                frozen[max(start - 1, 0) : end + _FREEZE_MARGIN, tile] = True
    return np.asarray(frozen & np.isfinite(change))


def _camera_shake(changes: FrameDifferences, seated: BoolArray, threshold: float) -> BoolArray:
    """Mark the ticks in which the background's edges moved, or the whole picture was replaced."""
    edged = changes.edges > 2.5 * threshold
    moved = edged & (changes.peaks > threshold)
    outside = ~seated & (edged[np.isfinite(changes.key)].mean(axis=0) > 0.5)
    # Someone who has no seat is outside too, but moves more often than the stillest edges do.
    move_rate = moved.sum(axis=0) / edged.sum(axis=0).clip(1)
    stillest = np.quantile(move_rate[outside], 0.1) if outside.any() else 0.0
    background = outside & (move_rate <= min(_MAX_FAULT_SHARE, stillest + 0.05))
    share = moved.sum(axis=1) / edged.sum(axis=1).clip(1)
    if background.sum() >= _MIN_BACKGROUND_CELLS:
        background_moved = 2 * moved[:, background].sum(axis=1) > edged[:, background].sum(axis=1)
        shaken = background_moved & (share > 0.5)
    else:  # a gallery or a camera in the hand: nearly every edge moves, and not one person's only
        shaken = (share > 0.9) & (changes.shares.shape[1] > 1 or outside.mean() > 0.2)
    replaced = (changes.peaks > 2 * threshold).mean(axis=1) > 0.9
    return np.asarray(shaken | replaced)


def _jump_cuts(energy: FloatArray, frozen: BoolArray) -> BoolArray:
    """Mark the ticks in which most people are suddenly elsewhere: a cut within one scene."""
    around = np.maximum(*_max_before_and_after(energy, 2, skip=1))
    jumped = energy > np.maximum(_CUT_RATIO * around, _MIN_CUT_ENERGY)
    return np.asarray(2 * (jumped & ~frozen).sum(axis=1) > np.isfinite(energy).sum(axis=1))


def _compression_pulses(still: NDArray[np.uint8], compared: BoolArray) -> BoolArray:
    """Mark the ticks in which most of the background changes, as when an encoder redraws it."""
    level = np.median(still, axis=1)
    return np.asarray(compared & (level > max(_THRESHOLD_RANGE[0], 2 * np.median(level[compared]))))
