"""When a seat is taken, judged from its skeleton and its movement together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, runs
from teamsignals.measure.moments import median

_MOVING = 0.002  # share of a seat's pixels
_SIZES = (0.5, 2.0)  # of the usual shoulder width; others are a poster behind or someone in front
_RECOGNISED = 0.25  # of a seat's moving ticks, in which the model must see a person to be trusted
_STILLEST = 60.0  # s for which nobody sits without moving
_BRIEF = 2.0  # s without a skeleton, too short for anyone to have left and come back


class Occupancy(NamedTuple):
    """By tick: whether someone is in the seat, and whether the skeleton is theirs."""

    taken: BoolArray
    tracked: BoolArray


def occupancy(stays: Sequence[tuple[FloatArray, FloatArray, FloatArray]]) -> list[Occupancy]:
    """For each of a video's stays, from its skeleton's size and the change in its box and middle.

    A neighbour's elbow reaches into a seat but not into its middle.
    """
    moving = [(middle > _MOVING) & (energy > 0) for _, energy, middle in stays]
    tracked = [_tracked(size, own) for (size, _, _), own in zip(stays, moving, strict=True)]
    if not any(map(np.any, tracked)):  # the model is blind here, so cannot tell where people sit
        moving = [energy > 0 for _, energy, _ in stays]
    return [
        Occupancy(_taken(seen, own, np.isfinite(energy)), seen)
        for seen, own, (_, energy, _) in zip(tracked, moving, stays, strict=True)
    ]


def _tracked(size: FloatArray, moving: BoolArray) -> BoolArray:
    seen = np.isfinite(size)
    usual = median(size[moving] if (seen & moving).any() else size)
    seen = (size > _SIZES[0] * usual) & (size < _SIZES[1] * usual)
    return np.asarray(seen & ((seen & moving).sum() >= _RECOGNISED * moving.sum()))


def _taken(tracked: BoolArray, moving: BoolArray, known: BoolArray) -> BoolArray:
    if not tracked.any():
        taken = np.full(len(moving), moving.any())
        for start, end in runs(~moving):
            taken[start:end] &= end - start < _STILLEST * VIDEO_RATE
        return taken
    taken, lively = tracked.copy(), moving[tracked].sum() / max(1, known[tracked].sum())
    for start, end in runs(~tracked):
        brief = start > 0 and end < len(taken) and end - start <= _BRIEF * VIDEO_RATE
        # Someone whom the model has lost goes on moving as before; an empty chair does not.
        goes_on = moving[start:end].sum() > max(0.3, 0.6 * lively) * known[start:end].sum()
        taken[start:end] = brief or goes_on
    return taken
