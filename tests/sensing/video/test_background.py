"""What a camera, a ticker or a screen does is nobody's movement."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from video_files import read_pictures

from teamsignals.core.study import Box
from teamsignals.formats.media.video import Video
from teamsignals.sensing.video.background import follows_camera, without_shared
from teamsignals.sensing.video.camera_motion import accumulated, stabilised
from teamsignals.sensing.video.decode import Tick
from teamsignals.sensing.video.motion import LEVELS, MotionExtractor

SEAT = Box(220, 80, 130, 280)
LEVEL = list(LEVELS).index(16)


@pytest.fixture(scope="module")
def room(data):
    picture = read_pictures(data / "video" / "four-people.mp4", 600, (640, 360))[0]
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def differences(pictures, boxes=None, walking=False):
    """The share of `SEAT`, or of each tick's box, that changes; and the camera's steps."""
    frames = [
        SimpleNamespace(grey=p, time=i / 15, key=False, thumbnail=lambda *_, p=p: p[::4, ::4])
        for i, p in enumerate(pictures)
    ]
    extractor = MotionExtractor(Video(Path(), 640, 360, 15, 15, 0), [SEAT])
    for i in range(1, len(frames)):
        extractor.feed(Tick(i, frames[i - 1 : i + 1], (boxes[i],) if boxes else (), [walking]))
    record = extractor.finish()
    return record.shares[1 : len(frames), 0, LEVEL], record.camera[: len(frames)]


@pytest.mark.parametrize(("shake", "turn", "zoom"), [(3, 0.2, 0), (0, 0, 0.003)])
def test_the_cameras_motion_is_taken_out_of_pixels_and_points(room, shake, turn, zoom):
    moves = [cv2.getRotationMatrix2D((320, 180), turn * i, 1 + zoom * i) for i in range(20)]
    for i, move in enumerate(moves):
        move[:, 2] += shake * np.sin([i, i / 2])
    pictures = [cv2.warpAffine(room, move, (640, 360), flags=cv2.INTER_CUBIC) for move in moves]
    changed, camera = differences(pictures)
    assert (cv2.absdiff(*pictures[-2:])[80:, 220:350] > 16).mean() > 0.002
    assert changed.max() < 0.001
    nose = np.array([move @ [280, 140, 1] for move in moves])[:, None]
    assert np.abs(stabilised(nose, accumulated(camera)) - [280, 140]).max() < 0.5


def test_a_ticker_is_neither_movement_nor_a_camera(room):
    pictures = [room.copy() for _ in range(10)]
    for i, picture in enumerate(pictures):
        picture[325:350] = 40
        cv2.putText(picture, "MARKETS FALL AS TEAMS MEET " * 4, (-5 * i, 344), 0, 0.6, 255, 2)
    changed, camera = differences(pictures)
    assert not changed.any()
    assert (camera == [1, 0]).all()


def test_walking_is_less_movement_than_a_gesture(room):
    coat = cv2.resize(np.random.default_rng(0).uniform(0, 255, (20, 8)), (80, 200))
    pictures = [room.copy() for _ in range(8)]
    for i, picture in enumerate(pictures):
        picture[120:320, 230 + 4 * i :][:, :80] = coat
    boxes = [SEAT._replace(x=205 + 4 * i) for i in range(8)]
    whole, beyond = (differences(pictures, boxes, walking)[0].mean() for walking in (False, True))
    assert whole > 0.2
    assert beyond < whole / 10


def wandering(count, seed):
    noise = np.random.default_rng(seed).normal(size=(3000, count))
    return np.exp(2 * gaussian_filter1d(noise, 2, axis=0)) / 100


def test_what_the_background_shares_is_subtracted():
    own, cells = wandering(3, 0), wandering(20, 1)
    energy, corrected = without_shared(own + 2 * cells[:, [7]] * [1, 1, 0], cells)
    assert corrected.tolist() == [True, True, False]
    assert abs(np.corrcoef(energy[:, :2].T)[0, 1]) < 0.1
    assert np.corrcoef(energy[:, 0], own[:, 0])[0, 1] > 0.95


def test_true_synchrony_stays_though_arms_reach_out_of_the_boxes():
    energy = wandering(2, 0) + wandering(1, 2)
    arms = np.column_stack([energy + wandering(2, 3) / 4, wandering(18, 1)])
    np.testing.assert_array_equal(without_shared(energy, arms)[0], energy)


@pytest.mark.parametrize("parallax", [0, 0.5])
def test_a_head_that_is_carried_along_by_the_camera_is_noticed(parallax):
    head, camera = (1000 * wandering(2, seed) for seed in (0, 1))
    assert follows_camera(head + parallax * camera, camera) == bool(parallax)
