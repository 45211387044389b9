"""A tile that freezes is missing, spoils no other, and makes no synchrony."""

import numpy as np
import pandas as pd
import pytest
from video_files import noisy, strangers, write_video

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.formats.media.video import open_video
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.artefacts import motion_energy
from teamsignals.sensing.video.boxes import box_slices
from teamsignals.sensing.video.decode import Step, concatenate_records, extract, plan
from teamsignals.sensing.video.motion import MotionExtractor, seated_cells

SECONDS = 15
STUCK = [(2, 4.5), (6, 6.4), (8, 8.8), (10, 10.2), (11, 13)]  # s
TIME = np.arange(15 * SECONDS) / 15


def measured(path, tiles, *, as_tiles=True):
    """Motion energy of six strangers, of whom `tiles` freeze at once."""
    pictures, boxes = strangers(15, SECONDS)

    def shown():
        last = None
        for time, picture in zip(TIME, noisy(pictures, 4), strict=True):
            for tile in tiles if any(a <= time < b for a, b in STUCK) else ():
                picture[box_slices(boxes[tile], 1)] = last[box_slices(boxes[tile], 1)]
            yield (last := picture)

    video = open_video(write_video(path, shown(), g=45, crf=18))
    job = Job(Settings(), Cache(path.parent / "cache"))
    (pieces,) = extract(video, plan(video, boxes), [Step(MotionExtractor)], job)
    found = motion_energy(concatenate_records(pieces), seated_cells(video, boxes), tiles=as_tiles)
    return found.energy[: len(TIME), [sorted(boxes).index(box) for box in boxes]]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("clean") / "a.mp4", [])


def test_live_tiles_are_not_taken_for_frozen(clean):
    assert np.isfinite(clean).mean(axis=0).min() > 0.9


def test_one_frozen_tile_is_missing_and_spoils_no_other(clean, tmp_path):
    energy = measured(tmp_path / "a.mp4", [0])
    for start, end in STUCK:
        if end - start > 1.5:
            assert np.isnan(energy[(start <= TIME) & (end + 0.05 > TIME), 0]).all()
    assert np.nanmax(energy[:, 0] - clean[:, 0]) < 0.02  # no jump is left
    assert np.isfinite(energy[:, 0]).mean() > 0.5
    assert np.isfinite(energy[:, 1:]).mean() > np.isfinite(clean[:, 1:]).mean() - 0.02
    assert np.nanmax(np.abs(energy - clean)[:, 1:]) < 0.02


def test_tiles_that_freeze_together_do_not_move_together(clean, tmp_path):
    def shared(energy):
        return pd.DataFrame(energy[:, :3]).diff().corr().to_numpy()[np.triu_indices(3, 1)].mean()

    assert shared(measured(tmp_path / "a.mp4", [0, 1, 2], as_tiles=False)) > shared(clean) + 0.15
    assert shared(measured(tmp_path / "a.mp4", [0, 1, 2])) < shared(clean) + 0.05
