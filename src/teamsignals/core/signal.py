"""Signals: per-person values on a regular grid from meeting time zero, NaN where unknown."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from teamsignals.core import scratch

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]

# Dimensions `time` and `person`, then any others. Its attributes are "rate" in Hz and, where the
# grid repeats a slow device's samples, "periods": each person's seconds between real samples.
Signal: TypeAlias = xr.DataArray

VIDEO_RATE = 15.0  # Hz, of motion energy and skeletons; half of the usual 30 fps
ACCELERATION_RATE = 20.0  # Hz; twice the top of the highest spectral band
JOINTS = 25  # BlazePose's upper-body landmarks
POSE_VALUES = ("x", "y", "world_x", "world_y", "world_z", "visibility")

# A time this close to a tick, in ticks, is on it: 0.1 * 30 must not become tick 4.
_TICK_TOLERANCE = 1e-6


def ticks(seconds: float | FloatArray, rate: float) -> NDArray[np.int64]:
    """Return the index of the first tick (a sample of the grid) at or after each time.

    This is the one rule from time to samples: a span holds the ticks from `ticks(start)` up to,
    and without, `ticks(end)`.
    """
    return np.asarray(np.ceil(np.asarray(seconds, float) * rate - _TICK_TOLERANCE), np.int64)


def make_signal(
    values: FloatArray, people: Sequence[str], *, rate: float, **dimensions: Sequence[str] | range
) -> Signal:
    """Label an array as a `Signal`.

    Parameters
    ----------
    values : array of shape (time, person, *dimensions)
        From meeting time zero; NaN where unknown.
    rate
        In Hz. It becomes the attribute "rate".
    dimensions
        The labels of each further dimension, such as `channel`.
    """
    return xr.DataArray(
        values,
        dims=("time", "person", *dimensions),
        coords={
            "time": np.arange(len(values)) / rate,
            "person": np.array(people, dtype=object),
            **{name: list(labels) for name, labels in dimensions.items()},
        },
        attrs={"rate": rate},
    )


def people_of(signal: Signal) -> list[str]:
    return [str(person) for person in signal["person"].values]


def with_people(signal: Signal, columns: Mapping[str, Sequence[int]]) -> Signal:
    """Make a signal of these people, each from the first of their `columns` that has a value."""
    [values] = scratch.unknown([(len(columns), len(signal), *signal.shape[2:])], signal.dtype)
    for merged, listed in zip(values, columns.values(), strict=True):
        for rows, column in (
            (rows, column) for rows in scratch.blocks(merged) for column in listed
        ):
            np.copyto(merged[rows], signal.values[rows, column], where=np.isnan(merged[rows]))
    chosen = signal.isel(person=slice(len(columns))).copy(deep=False, data=values.swapaxes(0, 1))
    return chosen.assign_coords(person=np.array(list(columns), dtype=object))


def runs(mask: BoolArray) -> NDArray[np.intp]:
    """Find the runs of true in `mask`, shape (n, 2): first index, and one past the last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
