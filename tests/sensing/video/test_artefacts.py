"""Nothing that a camera or a codec does may look like people moving together."""

import cv2
import numpy as np
import pandas as pd
import pytest
from video_files import (
    doubled,
    flickering,
    knocked,
    noisy,
    padded,
    strangers,
    stuttering,
    write_video,
)

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.core.study import Box
from teamsignals.formats.media.video import open_video
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.artefacts import _repeated_frames, find_repeat_faults, motion_energy
from teamsignals.sensing.video.decode import Step, concatenate_records, extract, plan
from teamsignals.sensing.video.motion import MotionExtractor, seated_cells

SECONDS = 30


def measured(path, boxes, threshold=None):
    video, job = open_video(path), Job(Settings(), Cache(path.parent / "cache"))
    (pieces,) = extract(video, plan(video, boxes), [Step(MotionExtractor)], job)
    return motion_energy(concatenate_records(pieces), seated_cells(video, boxes), threshold)


def shared(energy):
    """The mean rank correlation between seats of the change from tick to tick.

    Faults are brief and people slow, so this shows a fault far sooner than the product's measures.
    """
    ranks = pd.DataFrame(energy).dropna().rank()
    pairs = ranks.diff().corr().to_numpy()
    return pairs[np.triu_indices(len(pairs), 1)].mean()


def untouched(pictures):
    return pictures


def cut(pictures):
    """Two jumps within the scene, and a moment of black."""
    for index, picture in enumerate(pictures):
        if not (200 <= index < 260 or 500 <= index < 560):
            yield picture * (not 700 <= index < 704)


CASES = {
    "24 fps": (24, 24, untouched),
    "25 fps": (25, 25, untouched),
    "30 fps": (30, 30, untouched),
    "25 in 30": (25, 30, padded),
    "15 in 30": (15, 30, doubled),
    "stutter at 25": (25, 25, stuttering),
    "stutter at 30": (30, 30, stuttering),
    "flicker": (30, 30, flickering),
    "knocks": (30, 30, knocked),
    "cuts": (30, 30, cut),
}


def filmed(folder, case):
    """The motion energy of strangers, noisy and with a keyframe every second."""
    taken, stored, fault = CASES[case]
    pictures, boxes = strangers(taken, SECONDS)
    path = write_video(folder / "a.mp4", fault(noisy(pictures)), stored, g=stored, crf=28)
    return measured(path, boxes)


@pytest.mark.parametrize("case", CASES)
def test_strangers_share_nothing(tmp_path, case):
    motion = filmed(tmp_path, case)
    energy = motion.energy[np.isfinite(motion.time)]
    assert np.isfinite(energy).mean() > 0.55
    assert abs(shared(energy)) < 0.06  # four standard errors
    assert np.nanmax(np.min(energy, axis=1)) < 0.08  # never does everyone lurch


def test_energy_is_the_share_of_a_seat_that_changed_and_belongs_to_no_neighbour(tmp_path):
    pictures = np.full((30, 120, 200), 60, np.uint8)
    for index, picture in enumerate(pictures):
        picture[40:80, 2 * index : 2 * index + 20] = 200  # two edges move 4 pixels a tick
        picture[10:30, 92:108] = 200 * (index // 2 % 2)  # in both boxes
    path = write_video(tmp_path / "a.mkv", pictures, 30, crf=0)
    energy = measured(path, [Box(0, 0, 110, 120), Box(90, 0, 110, 120)], 20).energy
    assert energy[1:15] == pytest.approx(np.tile([2 * 4 * 40 / (90 * 120), 0], (14, 1)), abs=1e-6)


def test_people_without_a_seat_are_not_taken_for_a_moving_camera(tmp_path):
    pictures, boxes = strangers(15, 20)
    inside = np.zeros((300, 480), bool)
    for box in boxes:
        inside[box.y + 10 : box.y + 110, box.x + 30 : box.x + 130] = True
    bare_room = (np.where(inside, cv2.GaussianBlur(p, (3, 3), 0), 90) for p in pictures)
    motion = measured(write_video(tmp_path / "a.mp4", noisy(bare_room, 1)), boxes[:1])
    assert motion.faults["cuts or a moving camera"].mean() < 0.02


@pytest.mark.parametrize("phase", range(5))
def test_24_frames_padded_to_30_lose_only_the_ticks_that_hold_a_repeat(phase):
    frames = np.arange(1, 601).reshape(-1, 2)
    steps = np.where(frames % 5 == phase, 0.0, 1.0)
    compared = np.column_stack([frames[:, 0] - 1, frames[:, 1]])
    fault, _ = find_repeat_faults(frames / 30, steps, compared / 30, moved=steps.sum(axis=1))
    np.testing.assert_array_equal(fault[1:-1], (steps == 0).any(axis=1)[1:-1])


def test_a_repeat_hidden_by_compression_is_known_by_its_place_in_the_rhythm():
    step = np.ones(1200)
    step[3::6] = 0.1
    step[603] = 0.6
    np.testing.assert_array_equal(np.flatnonzero(_repeated_frames(step)), np.arange(3, 1200, 6))
