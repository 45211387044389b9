"""The tracked head repeats, shows what was planted in real pictures, and follows its box."""

from itertools import islice

import cv2
import numpy as np
import pytest
from planted_nods import matched, nod
from video_files import read_pictures, to_and_fro, write_video

from teamsignals.core import settings
from teamsignals.core.study import Box
from teamsignals.formats.media.video import open_video, read_frames
from teamsignals.models import blazepose
from teamsignals.sensing.video import body_signals
from teamsignals.sensing.video.decode import ticks_of
from teamsignals.sensing.video.landmarks import NOSE, VISIBILITY, XY, body_size, find_occupant
from teamsignals.sensing.video.pose import PoseExtractor

BOX, HEAD, SHOULDER_WIDTH = Box(20, 10, 200, 260), np.array([118, 135]), 170
TICKS = np.arange(75) / 15
NODS = [(0.8, 1.2, 1, 0.04), (2.8, 3.7, 3, 0.04)]  # the second at over 3 Hz


@pytest.fixture(scope="module")
def anchor(data):
    """Five seconds of one listener of a real call, 15 pictures a second."""
    pictures = read_pictures(data / "conversations" / "three-tiles.mp4", 2, (640, 360))
    return [pictures[to_and_fro(step, 40)][:280, 410:] for step in range(len(TICKS))]


def track(path, seats=(BOX,), boxes=lambda time: ()):
    """The first seat's filtered skeleton."""
    video = open_video(path)
    extractor = PoseExtractor(video, seats)
    for tick in ticks_of(read_frames(video), video, 0):
        extractor.feed(tick._replace(boxes=boxes(tick.time)))
    joints = extractor.finish().joints[: len(TICKS), 0]
    return body_signals.filter_skeletons(TICKS, joints, TICKS, 15, settings.Video(), steady=True)


@pytest.fixture(scope="module")
def nodding(anchor, tmp_path_factory):
    folder, pictures = tmp_path_factory.mktemp("pose"), [picture.copy() for picture in anchor]
    for time, picture in zip(TICKS, pictures, strict=True):
        nod(picture, time, NODS, HEAD, SHOULDER_WIDTH)
    return [write_video(folder / f"{crf}.mp4", pictures, crf=crf) for crf in (18, 30)]


def test_nods_and_head_speed_repeat_in_another_encoding_and_box(nodding):
    skeletons = track(nodding[0]), track(nodding[1], [Box(30, 20, 200, 260)])
    for skeleton in skeletons:
        bouts, _ = body_signals.nods(skeleton, TICKS > 0)
        assert matched(bouts, NODS) == len(bouts) == 2
    a, b = (body_signals.head_movement(skeleton, TICKS > 0)[1:] for skeleton in skeletons)
    assert np.corrcoef(a, b)[0, 1] > 0.95
    assert np.median(a[60:]) < 0.04  # at rest


def test_a_skeleton_does_not_depend_on_other_boxes(nodding):
    beside = track(nodding[0], [BOX, Box(150, 200, 80, 80)])
    np.testing.assert_array_equal(beside, track(nodding[0]))


def test_a_skeleton_follows_its_box_and_is_missing_while_that_is_out_of_view(anchor, tmp_path):
    def left(time):
        return int(300 * np.clip(time - 1, 0, 2))

    def boxes(time):
        x = left(time // 0.3 * 0.3)
        return [Box(0, 0, 0, 0) if 4 <= time < 4.4 else Box(x, 0, 290, 280)]

    margins = ((0, 0, left(time), 600 - left(time), cv2.BORDER_CONSTANT) for time in TICKS)
    pictures = (cv2.copyMakeBorder(p, *margin) for p, margin in zip(anchor, margins, strict=True))
    skeleton = track(write_video(tmp_path / "a.mp4", pictures), boxes=boxes)
    assert np.nanstd(skeleton[:, NOSE, 0] - list(map(left, TICKS))) < 5
    assert np.isfinite(skeleton[:, NOSE, 0]).all()  # so short a gap is filled
    assert body_signals.walking(skeleton)[15:45].all()
    assert body_signals.head_movement(skeleton, TICKS > 0)[15:45].mean() < 0.1  # of 1.8 walked
    gone = track(tmp_path / "a.mp4", boxes=lambda time: boxes(time if time < 1 else 4))
    assert np.flatnonzero(np.isfinite(gone[:, NOSE, 0])).tolist() == list(range(15))


def test_what_passes_before_a_face_is_not_its_movement(anchor, tmp_path):
    pictures = [picture.copy() for picture in anchor]
    random = np.random.default_rng(0)
    for picture in pictures[30:38]:
        leaflet = random.integers(0, 255, (8, 8, 3), np.uint8)
        picture[90:170, 80:160] = cv2.resize(leaflet, (80, 80))
    skeleton = track(write_video(tmp_path / "a.mp4", pictures))
    speed = body_signals.head_movement(skeleton, TICKS > 0)
    assert np.isnan(speed[30:39]).all()
    assert np.isfinite(speed).mean() > 0.75
    assert np.nanmax(speed) < 0.2


def test_a_close_up_is_not_mixed_with_the_faces_beside_it(data):
    video = open_video(data / "conversations" / "three-tiles.mp4")
    extractor = PoseExtractor(video, [Box(0, 0, 434, 720)])
    for tick in islice(ticks_of(read_frames(video), video, 0), 3):
        extractor.feed(tick)
    face = extractor.finish().joints[:3, 0, :11, 0]
    assert 140 < face.min() < face.max() < 340  # his ears, in the picture


def test_the_quantised_model_agrees_with_the_exact_one(data):
    frame = next(read_frames(open_video(data / "conversations" / "stage-pair.mp4")))
    for seat in Box(120, 35, 170, 325), Box(395, 45, 170, 315):
        x, y, side = find_occupant(frame, seat, []).square
        picture = frame.colour((x - side / 2, y - side / 2, side, side), 256, 256)
        exact, quick = (blazepose.estimate_pose(picture, quantised=q).joints for q in (False, True))
        away = np.linalg.norm(exact[:, XY] - quick[:, XY], axis=1) / body_size(exact)
        assert 0 < away[exact[:, VISIBILITY] > 0.5].max() < 0.05
    for level in 0, 255:
        blank = np.full((256, 256, 3), level, np.uint8)
        assert blazepose.estimate_pose(blank, quantised=True).presence < 0.2
