"""Which skeletons are one person, where a file does not say."""

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.samples import rows_by
from teamsignals.core.signal import FloatArray
from teamsignals.formats.skeletons.models import Detections

Index = NDArray[np.intp]

_REACH = 0.5  # of a body's diagonal: joints that lie further off, on average, are someone else's
_LOST = 1.0  # s unseen, after which a track ends and only the seat can tell who is back
_STALE = 0.1  # added to the distance of a track missed in the last frame, so that a double loses
_LEAST_SHARE, _ENOUGH = 0.1, 60.0  # a person is seen for this share of the longest, or seconds
_SHARED = 0.5  # a track seen beside someone for more of its frames is not them


def people(found: Detections) -> list[Index]:
    """Each person's detections in order of time, from the leftmost person to the rightmost."""
    point = found.values[..., 0] + 1j * found.values[..., 1]
    _, frame = np.unique(found.time, return_inverse=True)
    track = found.owner if found.identity == "tracks" else _follow(point, frame, found.time)
    groups = _by_seat(point, frame, sorted(rows_by(track, frame), key=len, reverse=True))
    least = min(_LEAST_SHARE * max(map(len, groups)), _ENOUGH * found.rate)
    kept = [own for own in groups if len(own) >= least]
    return sorted(kept, key=lambda own: float(np.nanmedian(point[own].real)))


def _size(point: NDArray[np.complex64]) -> FloatArray:
    """The diagonal of the box around each skeleton of shape (..., joint)."""
    width, height = (
        np.fmax.reduce(axis, axis=-1) - np.fmin.reduce(axis, axis=-1)
        for axis in (point.real, point.imag)
    )
    return np.asarray(np.fmax(np.hypot(width, height), 1e-6))


def _distance(a: NDArray[np.complex64], b: NDArray[np.complex64], size: FloatArray) -> FloatArray:
    """The mean distance between the joints that both have, in `size`; infinite with none."""
    apart = np.abs(a - b)
    known = apart == apart
    count = known.sum(axis=-1)
    total = np.add.reduce(apart, axis=-1, where=known)
    return np.where(count > 0, total / np.maximum(count, 1) / size, np.inf)


def _follow(point: NDArray[np.complex64], frame: Index, time: NDArray[np.float64]) -> Index:
    """A track for each detection, matching each frame to the last sight of the running tracks."""
    from scipy.optimize import linear_sum_assignment

    size, track = _size(point), np.arange(len(point))
    last = track[:0]
    for now in rows_by(frame):
        last = last[time[last] >= time[now[0]] - _LOST]
        scale = np.maximum(size[now, None], size[last])
        cost = _distance(point[now, None], point[last], scale)
        cost += _STALE * (frame[last] < frame[now[0]] - 1)
        new, old = linear_sum_assignment(np.minimum(cost, _REACH))
        near = cost[new, old] < _REACH
        track[now[new[near]]] = track[last[old[near]]]
        missed = np.ones(len(last), bool)
        missed[old[near]] = False
        last = np.concatenate([now, last[missed]])
    return track


def _by_seat(point: NDArray[np.complex64], frame: Index, tracks: list[Index]) -> list[Index]:
    """Join each track, longest first, to whoever sits there and is otherwise unseen meanwhile."""
    seats = np.empty((len(tracks), point.shape[1]), point.dtype)
    groups: list[dict[int, int]] = []  # a person's detection in each frame
    for own in tracks:
        # Sorting puts NaN last, so the middle of the known values is a median that never warns.
        middle = np.isfinite(point[own]).sum(axis=0, keepdims=True) // 2
        x, y = (
            np.take_along_axis(np.sort(axis, axis=0), middle, axis=0)[0]
            for axis in (point[own].real, point[own].imag)
        )
        seat, taken = x + 1j * y, seats[: len(groups)]
        apart = _distance(seat, taken, np.maximum(_size(seat), _size(taken)))
        seen = dict(zip(frame[own].tolist(), own.tolist(), strict=True))
        for i in np.argsort(apart)[: np.count_nonzero(apart < _REACH)]:
            if len(seen.keys() & groups[i].keys()) <= _SHARED * len(seen):
                groups[i].update({f: d for f, d in seen.items() if f not in groups[i]})
                break
        else:
            seats[len(groups)] = seat
            groups.append(seen)
    return [np.array([group[f] for f in sorted(group)]) for group in groups]
