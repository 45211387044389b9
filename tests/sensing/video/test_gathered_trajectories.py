from dataclasses import replace

import cv2
import numpy as np
import pytest
from planted_pictures import texture, with_noise
from video_files import write_video

from teamsignals.core.cache import Cache
from teamsignals.core.evidence import Evidence
from teamsignals.core.samples import Series
from teamsignals.core.settings import Output, Settings
from teamsignals.core.study import Box, Clock, Meeting, Source
from teamsignals.formats.media.video import open_video
from teamsignals.sensing.job import Job
from teamsignals.sensing.video import decode
from teamsignals.sensing.video import gather as video
from teamsignals.sensing.video.artefacts import Motion
from teamsignals.sensing.video.bodies import Body
from teamsignals.sensing.video.signals import add_body_signals
from teamsignals.sensing.video.trajectories import Trajectories, TrajectoryExtractor
from teamsignals.sensing.video.trajectory_samples import seat_trajectories

SEAT = Box(40, 30, 100, 120)
START, KNOCK, END = 12.0, 18.0, 20.0  # s; the picture begins late, so that it is short


@pytest.fixture(scope="module")
def row(tmp_path_factory):
    """A patch that circles in a still room, filmed across a restart by a camera that is knocked."""
    rng, room = np.random.default_rng(0), texture(180, 340)
    times = np.arange(START * 15, END * 15) / 15
    pictures = []
    for time in times:
        picture = room.copy()
        middle = 60 + 12 * np.cos(3 * time), 60 + 12 * np.sin(3 * time)
        picture[60:120, 60:120] = cv2.getRectSubPix(texture(120, 120, 1), (60, 60), middle)
        pictures.append(with_noise(picture[:, 8 * (time >= KNOCK) :][:, :320], 1.5, rng))
    path = tmp_path_factory.mktemp("video") / "patch.mp4"
    write_video(path, [pictures[0], *pictures], times=[0, *times])
    return Source("video", path, "Ann", box=SEAT)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(Settings(output=Output(features="paper")), Cache(tmp_path_factory.mktemp("cache")))


def gathered(job, *rows):
    return video.gather(Meeting("m", "t", rows), job).samples


def test_trajectories_reach_the_meetings_clock_and_none_spans_a_knock(row, job):
    found = gathered(job, replace(row, clock=Clock(100)))["trajectories"]
    time, values = found.people["Ann"]
    assert values.shape == (len(time), 96)
    np.testing.assert_allclose((values.astype(float) ** 2).sum(axis=1), 1, atol=0.02)
    spans = 100 + np.array([[START, KNOCK], [KNOCK + 1 / 15, END]])
    np.testing.assert_allclose(found.observed["Ann"], spans, atol=1e-6)
    # Each lasts a second, and is timed at its middle. None spans the restart at 15 s either.
    last_ticks = [*range(195, 225), *range(240, 270), *range(286, 300)]
    np.testing.assert_allclose(np.unique(time), 99.5 + np.divide(last_ticks, 15))


def test_a_seat_that_changes_hands_gives_each_their_own(row, job):
    found = gathered(job, replace(row, end=16.5), replace(row, person="Bo", start=16.5))
    ann, bo = found["trajectories"].people.values()
    assert 15.9 < ann.time.max() <= 16
    assert 17 <= bo.time.min() < 17.1
    assert found["trajectories"].observed["Bo"][0, 0] == 16.5


def test_a_row_listed_twice_counts_once_and_one_beyond_the_picture_gives_nothing(row, job):
    once = gathered(job, row)["trajectories"]
    more = gathered(job, row, replace(row, start=14), replace(row, person="Bo", start=60))
    np.testing.assert_array_equal(more["trajectories"].people["Ann"].time, once.people["Ann"].time)
    assert len(more["trajectories"].people["Bo"].time) == 0
    assert len(more["trajectories"].observed["Bo"]) == 0


def test_they_are_computed_only_on_request(row, job):
    assert gathered(replace(job, settings=Settings()), row) == {}


def test_a_run_split_by_time_equals_a_whole_one(row, job, tmp_path):
    clip, steps = open_video(row.path), [decode.Step(TrajectoryExtractor)]
    [split] = decode.extract(clip, decode.plan(clip, [SEAT]), steps, job)
    [whole] = decode.extract_piece(clip, decode.Piece((SEAT,), 0, None), steps, Cache(tmp_path))
    assert [len(piece.last) > 0 for piece in split] == [True, True]
    np.testing.assert_equal(vars(decode.concatenate_records(split)), vars(whole))


def test_an_empty_seat_and_a_frozen_picture_are_not_observed():
    ticks = np.arange(150)
    frozen = (ticks == 20) | ((ticks >= 45) & (ticks < 60))  # a hiccup, and a second's freeze
    faults = {"cuts or a moving camera": ticks == 75, "repeated or frozen pictures": frozen}
    motion = Motion(np.zeros((150, 1)), ticks / 15, faults, 10, np.zeros((150, 1), bool))
    nothing = Trajectories(np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros((0, 96)))
    _, followed = seat_trajectories([nothing], [0], motion, taken=ticks < 120)
    np.testing.assert_allclose(followed * 15, [[0, 45], [76, 120]])


def test_someone_who_sat_still_is_observed_and_named_in_a_note(row):
    none = Series(np.zeros(0), np.zeros((0, 96), np.uint8)), np.array([[0.0, 9.0]])
    evidence = Evidence()
    unseen = np.full((150, 25, 6), np.nan)
    body = Body(row, "Ann", np.arange(150) / 15, unseen, None, extracted={"trajectories": none})
    add_body_signals(Meeting("m", "t", ()), [[body]], evidence)
    assert evidence.samples["trajectories"].observed["Ann"].tolist() == [[0, 9]]
    assert ["Ann" in note.text for note in evidence.notes] == [True]
