"""Collate samples into a batch of tensors, and compute the joints' kinematics.

Members are listed end to end, so the encoders spend nothing on padding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from teamsignals.core.signal import JOINTS, BoolArray, FloatArray
from teamsignals.performance.blueprint import Blueprint
from teamsignals.performance.network.backbone import FEATURES, Pictures, pictures
from teamsignals.performance.network.clips import Sample
from teamsignals.performance.streams import CLIP, SAMPLE, STEP, STEPS
from teamsignals.sensing.video.landmarks import SHOULDERS

# Each joint's twin on the body's other side.
_MIRRORED = np.r_[0, 4, 5, 6, 1, 2, 3, np.arange(7, JOINTS).reshape(-1, 2)[:, ::-1].ravel()]

JOINT_VALUES = 12  # and a last one, 1 where the joint is seen throughout the step
_TINY = np.float32(1e-12)  # shoulder widths; avoids 0 / 0 for a joint at rest
_BLOCK = SAMPLE * STEPS  # steps that the kernel takes at once: one member's in a sample


class Batch(NamedTuple):
    """The network's input. N counts each sample's members, and each member's clips.

    A stream that is not built is None. In `joints`, `features` and `signals`, the last value is a
    mask: 1 where the others are known. Where they are not, all are 0.
    """

    members: Tensor  # (B, M): False for padding
    attributes: Tensor  # (B, attribute)
    joints: Tensor | None  # (JOINT_VALUES + 1, joint, N, step)
    facing: Tensor | None  # (N, step, 2): the direction of the shoulder line, seen from above
    distances: Tensor | None  # (B, clip, M, M) in shoulder widths, NaN where unknown
    features: Tensor | None  # (N, step, body and face, FEATURES + 1)
    pixels: list[Pictures | int] | None  # each sample's, or its share of N if it has none
    signals: Tensor | None  # (N, step, frame × channel, 2)
    appearance: Tensor  # (N / SAMPLE,): whether each member's looks are shown


def collate(samples: Sequence[Sample], blueprint: Blueprint, device: torch.device) -> Batch:
    """Read the samples' clips from their meetings."""

    def tensor(values: FloatArray) -> Tensor:
        return torch.from_numpy(values).to(device)

    sizes = np.array([len(sample.meeting.people) for sample in samples])
    joints = facing = distances = features = pixels = signals = None
    if blueprint.skeletons:
        streams = [sample.meeting.skeletons for sample in samples]
        frames = _cut_clips(samples, streams, (CLIP + 1, JOINTS, 3))
        flips = np.repeat([sample.flip for sample in samples], sizes * SAMPLE)
        joints = tensor(joint_steps(frames, flips, blueprint.settings.velocities))
        facing = _facing(joints)
        distances = tensor(np.stack([_distances(sample, sizes.max()) for sample in samples]))
    if blueprint.rgb == "frozen":
        features = _cached_features(samples).to(device)
    elif blueprint.rgb:
        pixels = [_pixels(sample) for sample in samples]
    if blueprint.signals:
        streams = [sample.meeting.signals for sample in samples]
        values = tensor(_cut_clips(samples, streams, (CLIP, blueprint.signals))).view(
            -1, STEPS, STEP * blueprint.signals
        )
        known = values.isfinite()
        signals = torch.stack([values.where(known, 0), known], dim=-1)
    members = torch.from_numpy(np.arange(sizes.max()) < sizes[:, None]).to(device)
    attributes = tensor(np.array([sample.meeting.attributes for sample in samples], np.float32))
    shown = torch.from_numpy(np.repeat([sample.appearance for sample in samples], sizes)).to(device)
    return Batch(members, attributes, joints, facing, distances, features, pixels, signals, shown)


def joint_steps(frames: FloatArray, flips: BoolArray, velocities: bool) -> FloatArray:
    """Describe what each joint does in each step, as the input of the skeleton network.

    Parameters
    ----------
    frames : array of shape (clip, `CLIP` + 1, joint, 3)
        Positions in shoulder widths.
    flips : array of shape (clip,)
        The clips to mirror. Their left and right joints change places.
    velocities : bool
        If false, the values are the joint's position in each of the step's four frames. If true,
        they are its first position, its velocity in each half of the step, and three speeds: frame
        by frame, half by half, and over the whole step, in which a tracker's jitter cancels most.
        Speeds enter by their square root, so that a fidget counts beside a wave of the arm.

    Returns
    -------
    array of shape (`JOINT_VALUES` + 1, joint, clip, step)
    """
    values = np.empty((JOINT_VALUES + 1, JOINTS, len(frames) * STEPS), np.float32)
    _fill_joint_steps(frames, flips, velocities, values)
    return values.reshape(*values.shape[:2], -1, STEPS)


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_joint_steps(
    frames: FloatArray, flips: BoolArray, velocities: bool, values: FloatArray
) -> None:
    # Steps are innermost throughout, so that the compiler can vectorise over them.
    position = np.zeros((STEP + 1, 3, _BLOCK), np.float32)
    out = np.empty((JOINT_VALUES + 1, _BLOCK), np.float32)
    for first in range(0, len(frames), SAMPLE):
        clips = frames[first : first + SAMPLE]
        for joint in range(JOINTS):
            _gather_joint(clips, flips[first:], joint, position)
            _mask_missing(position, out)
            for value in range(3 if velocities else JOINT_VALUES):
                for step in range(_BLOCK):
                    out[value, step] = position[value // 3, value % 3, step]
            if velocities:
                _velocities_and_speeds(position, out)
            for value in range(JOINT_VALUES + 1):
                row = values[value, joint, first * STEPS :]
                for step in range(len(clips) * STEPS):
                    row[step] = out[value, step]


@njit(inline="always")
def _gather_joint(clips: FloatArray, flips: BoolArray, joint: int, position: FloatArray) -> None:
    """Fill in one joint's `position` (frame of a step, axis, clip × step)."""
    for clip in range(len(clips)):
        path = clips[clip, :, _MIRRORED[joint] if flips[clip] else joint]
        sign = np.float32(-1 if flips[clip] else 1)
        for step in range(STEPS):
            for frame in range(STEP + 1):
                source, target = step * STEP + frame, clip * STEPS + step
                position[frame, 0, target] = sign * path[source, 0]
                position[frame, 1, target] = path[source, 1]
                position[frame, 2, target] = path[source, 2]


@njit(inline="always")
def _mask_missing(position: FloatArray, out: FloatArray) -> None:
    """Zero each step with a frame missing, and the depth of a 2-D tracker's flat skeleton."""
    for step in range(_BLOCK):
        planar = depth = np.float32(0)
        for frame in range(STEP + 1):
            planar += position[frame, 0, step] + position[frame, 1, step]
            depth += position[frame, 2, step]
        out[JOINT_VALUES, step] = np.isfinite(planar)
        for frame in range(STEP + 1):
            for axis in range(3):
                known = np.isfinite(planar + depth if axis == 2 else planar)
                position[frame, axis, step] = (
                    position[frame, axis, step] if known else np.float32(0)
                )


@njit(inline="always")
def _velocities_and_speeds(position: FloatArray, out: FloatArray) -> None:
    for step in range(_BLOCK):
        early, late = _displacement(position, 0, 2, step), _displacement(position, 2, 4, step)
        first, second = np.sqrt(early + _TINY), np.sqrt(late + _TINY)
        for axis in range(3):
            out[3 + axis, step] = (position[2, axis, step] - position[0, axis, step]) / first
            out[6 + axis, step] = (position[4, axis, step] - position[2, axis, step]) / second
        path = np.float32(0)
        for frame in range(STEP):
            path += _displacement(position, frame, frame + 1, step)
        out[9, step], out[10, step] = np.sqrt(path), np.sqrt(early + late)
        out[11, step] = np.sqrt(_displacement(position, 0, STEP, step))


@njit(inline="always")
def _displacement(position: FloatArray, a: int, b: int, step: int) -> np.float32:
    x = position[b, 0, step] - position[a, 0, step]
    y = position[b, 1, step] - position[a, 1, step]
    z = position[b, 2, step] - position[a, 2, step]
    return np.float32(np.sqrt(x * x + y * y + z * z))


def _cut_clips(
    samples: Sequence[Sample], streams: Sequence[FloatArray | None], shape: tuple[int, ...]
) -> FloatArray:
    """Cut each sample's clips from its (frame, member, ...) stream, as (N, *shape)."""
    sizes = [len(sample.meeting.people) for sample in samples]
    clips = np.empty((sum(sizes), SAMPLE, *shape), np.float32)
    for sample, stream, out in zip(
        samples, streams, np.split(clips, np.cumsum(sizes)), strict=False
    ):
        if stream is None:
            out[:] = np.nan
            continue
        for clip, start in enumerate(sample.starts):
            frames = stream[start : start + shape[0]].swapaxes(0, 1)
            out[:, clip, : frames.shape[1]], out[:, clip, frames.shape[1] :] = frames, np.nan
    return clips.reshape(-1, *shape)


def _facing(joints: Tensor) -> Tensor:
    """Compute the unit vector of the shoulder line, seen from above: (N, step, 2)."""
    left, right = (joints[:, shoulder] for shoulder in SHOULDERS)
    across = (left[0:3:2] - right[0:3:2]) * left[-1] * right[-1]
    return (across / torch.hypot(*across).clamp(min=1e-6)).movedim(0, -1)


def _distances(sample: Sample, members: int) -> FloatArray:
    """Measure (clip, M, M) distances in the middle of each clip. A flip changes none."""
    meeting, size = sample.meeting, len(sample.meeting.people)
    distances = np.full((SAMPLE, members, members), np.nan, np.float32)
    if meeting.positions is not None:
        positions = meeting.positions[np.minimum(sample.starts + CLIP // 2, meeting.frames - 1)]
        between = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
        if meeting.cameras is not None:
            between[:, meeting.cameras[:, None] != meeting.cameras] = np.nan
        distances[:, :size, :size] = between
    return distances


def _cached_features(samples: Sequence[Sample]) -> Tensor:
    sizes = [len(sample.meeting.people) for sample in samples]
    features = torch.zeros(sum(sizes), SAMPLE, STEPS, 2, FEATURES + 1)
    for sample, out in zip(samples, torch.split(features, sizes), strict=True):
        pool = sample.meeting.pool
        if pool and pool.features is not None:
            clips = pool.features[sample.view, np.searchsorted(pool.starts, sample.starts)]
            out[..., :-1] = torch.from_numpy(clips).permute(2, 0, 1, 3, 4)
            out[..., -1] = out[..., 0].isfinite()
            out.nan_to_num_()
    return features.flatten(0, 1)


def _pixels(sample: Sample) -> Pictures | int:
    pool = sample.meeting.pool
    if pool is None or pool.crops is None:
        return len(sample.meeting.people) * SAMPLE
    clips = [pool.crops[int(clip)] for clip in np.searchsorted(pool.starts, sample.starts)]
    return pictures(clips, sample.flip, sample.light)
