"""A meeting's clips as JPEGs that are decoded when asked for, and its visible smiling."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teamsignals.core.signal import VIDEO_RATE, IntArray
from teamsignals.extract.crops import BODY_PIXELS, decoded
from teamsignals.extract.smiles import LEAST_CROP, smiles
from teamsignals.formats.frames import Pixels
from teamsignals.measure.moments import mean
from teamsignals.performance.assembly import Assembly
from teamsignals.performance.streams import CLIP, STEP, ClipCrops, pool_starts
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.video_crops import Crop, crops_at

_SIDES = BODY_PIXELS, 64  # of the body and the face, as the backbone is shown them
_SMILE_LOOKS = 600  # at each face, at most: the share's standard error is then under 0.02
_LEAST_READ = 0.25  # of the looks at a face. People also look down and away.


@dataclass(frozen=True)
class ClipStore:
    """`spans` (clip, frame, member, body and face, first and last) are places in `jpegs`."""

    spans: IntArray
    jpegs: Pixels

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, clip: int, /) -> ClipCrops:
        spans = self.spans[clip]
        seen = spans[..., 1] > spans[..., 0]
        body, face = (np.zeros((*seen.shape[:2], side, side, 3), np.uint8) for side in _SIDES)
        for frame, member, part in np.argwhere(seen):
            jpeg = self.jpegs[slice(*spans[frame, member, part])]
            (body, face)[part][frame, member] = decoded(jpeg, _SIDES[part])
        return ClipCrops(body, face, seen)


def clips(assembly: Assembly, job: Job) -> dict[str, NDArray[Any]]:
    """The `starts` of the pool's clips, and their store's arrays. Empty if no one was filmed."""
    starts = pool_starts(assembly.frames)
    wanted = starts[:, None] + np.arange(
        0, CLIP, 1 if job.settings.video.crops == "frames" else STEP
    )
    frames, place = np.unique(wanted, return_inverse=True)
    spans = np.zeros((len(frames), len(assembly.people), 2, 2), np.int64)
    jpegs, end = [], 0
    for crop in _crops(assembly, frames[frames < assembly.frames], job):
        for part, jpeg in enumerate((crop.body, crop.face)):
            spans[crop.instant, crop.member, part] = end, (end := end + len(jpeg))
            jpegs.append(jpeg)
    return {"starts": starts, "spans": spans[place], "jpegs": np.concatenate(jpegs)} if end else {}


def smiling(assembly: Assembly, job: Job) -> float:
    """The mean over members of the share of time that they smile; NaN if under half are read."""
    frames = np.arange(0, assembly.frames, max(STEP, -(-assembly.frames // _SMILE_LOOKS)))
    looks, found = (
        np.zeros(len(assembly.people)),
        np.full((len(assembly.people), len(frames)), np.nan),
    )
    for crop in _crops(assembly, frames, job):
        looks[crop.member] += 1
        if crop.face_side >= LEAST_CROP:
            found[crop.member, crop.instant] = smiles(crop.face)
    read = np.isfinite(found).sum(axis=1) > _LEAST_READ * looks
    enough = read.any() and 2 * read.sum() >= np.count_nonzero(looks)
    return float(mean(found[read]).mean()) if enough else np.nan


def _crops(assembly: Assembly, frames: IntArray, job: Job) -> Iterator[Crop]:
    times = (assembly.first + frames) / VIDEO_RATE
    rows = assembly.meeting.of_kind("video")
    return crops_at(rows, assembly.people, times, assembly.filmed()[frames], job)
