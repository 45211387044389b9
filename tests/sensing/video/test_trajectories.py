import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from planted_pictures import farneback, texture, tracking_errors, with_noise

from teamsignals.core.study import Box
from teamsignals.formats.media.video import Video
from teamsignals.sensing.video.decode import Tick
from teamsignals.sensing.video.trajectories import (
    CHANNELS,
    MAX_PER_TICK,
    Tracker,
    TrajectoryExtractor,
    dense_flow,
    hog,
    is_valid_path,
)


def plain_hog(pictures, points):
    counts = np.zeros((2, 2, 3, 8))
    for index, (picture, (x, y)) in enumerate(zip(pictures, points, strict=True)):
        grey = picture.astype(int).tolist()
        left = min(max(math.floor(x + 0.5) - 16, 1), len(grey[0]) - 33)
        top = min(max(math.floor(y + 0.5) - 16, 1), len(grey) - 33)
        for row, column in np.ndindex(32, 32):
            v, u = top + row, left + column
            across, down = grey[v][u + 1] - grey[v][u - 1], grey[v + 1][u] - grey[v - 1][u]
            for direction in range(8):
                apart = abs(
                    (math.degrees(math.atan2(down, across)) - 45 * direction + 180) % 360 - 180
                )
                if apart < 45:
                    weight = math.hypot(across, down) * (1 - apart / 45)
                    counts[row // 16, column // 16, index // 5, direction] += weight
    return np.sqrt(counts.ravel() / counts.sum())


def panning(count, step=2, shape=(96, 128)):
    wide = texture(shape[0], shape[1] + step * count)
    return [wide[:, step * (count - i) :][:, : shape[1]].copy() for i in range(count)]


def extracted(pictures, seats, numbers=None):
    height, width = pictures[0].shape
    extractor = TrajectoryExtractor(Video(None, width, height, 15, 1, 0), seats)
    for number, picture in zip(numbers or range(len(pictures)), pictures, strict=True):
        extractor.feed(Tick(number, [SimpleNamespace(grey=picture)]))
    return extractor.finish()


def test_a_box_that_moves_ends_only_its_own_trajectories():
    wide = texture(120, 400, 0)
    seats = [Box(0, 0, 120, 120), Box(130, 0, 120, 120)]
    extractor = TrajectoryExtractor(Video(None, 300, 120, 15, 1, 0), seats)
    for number in range(40):
        walker = Box(0, 0, 0, 0) if number > 35 else Box(130 + number // 5, 0, 120, 120)
        frame = SimpleNamespace(grey=wide[:, number : number + 300])
        extractor.feed(Tick(number, [frame], [seats[0], walker]))
    assert set(extractor.finish().seat) == {0}


def test_hog_equals_the_plain_reference():
    pictures = [texture(60, 80, seed) for seed in range(15)]
    points = np.random.default_rng(0).uniform(0, (79, 59), (15, 2))  # some tubes meet the edge
    np.testing.assert_allclose(hog(pictures, points), plain_hog(pictures, points), atol=1e-4)


def test_hog_is_laid_out_by_cell_then_time_then_direction():
    pictures = np.zeros((15, 64, 64), np.uint8)
    pictures[10:, :, 34:] = np.r_[0:250:10, [250] * 5]  # brighter to the right, late
    pictures[:5, 40:] = 90  # brighter downwards, early
    values = hog(list(pictures), np.full((15, 2), 32.0))
    assert [CHANNELS[i] for i in np.flatnonzero(values > 1e-3)] == [
        "cell2_time3_bin1",
        "cell3_time1_bin3",
        "cell4_time1_bin3",
        "cell4_time3_bin1",
    ]
    assert (values**2).sum() == pytest.approx(1)


@pytest.mark.parametrize("move", [{"step": (0.45, -0.3)}, {"step": (3.3, 1.6), "turn": 0.5}])
def test_a_known_displacement_is_recovered_as_well_as_by_farneback(move):
    ours, theirs = (
        tracking_errors(texture(320, 320), flow, **move, count=18)
        for flow in (dense_flow(), farneback)
    )
    assert len(ours) > 200
    assert np.median(ours) < 0.6
    assert np.median(ours) < np.median(theirs) + 0.1


def test_static_erratic_and_jumping_paths_are_dropped():
    steps = np.arange(16.0)  # their SD is 4.61
    kept = {
        True: [0.38 * steps, 10.8 * steps, 19 * (steps > 7), steps + 21 * (steps > 7)],
        False: [0.37 * steps, 10.9 * steps, 21 * (steps > 7), steps + 40 * (steps > 7)],
    }
    for expected, moves in kept.items():
        paths = np.stack([moves, np.zeros((4, 16))], axis=-1).astype(np.float32)
        assert is_valid_path(paths).tolist() == [expected] * 4
        assert is_valid_path(paths[..., ::-1].copy()).tolist() == [expected] * 4


def test_seeds_lie_on_each_scales_grid_and_descriptors_follow_their_paths():
    pictures = panning(30)
    tracker, seeds = Tracker(np.ones((96, 128), bool), dense_flow()), {}
    for picture in pictures:
        paths = tracker.advance(picture)
        for points, scale in zip(*paths, strict=True):
            seeds.setdefault(scale, []).append(points[0])
    sizes = [(128, 96), (91, 68), (64, 48)]
    assert sorted(seeds) == [0, 1, 2]
    for scale, size in enumerate(sizes):
        on_scale = (np.array(seeds[scale]) + 0.5) * size / (128, 96) - 0.5
        np.testing.assert_allclose(on_scale % 5, 2, atol=1e-3)
    points = paths.points[paths.scales == 1][0]
    smaller = [cv2.resize(picture, sizes[1]) for picture in pictures[-16:-1]]
    expected = plain_hog(smaller, (points[:15] + 0.5) * sizes[1] / (128, 96) - 0.5)
    np.testing.assert_allclose(tracker.describe(points, 1), expected, atol=1e-4)


@pytest.mark.parametrize(("noise", "flicker"), [(4, 0), (1.5, 0.05)])
def test_noise_and_flicker_on_a_plain_wall_are_not_movement(noise, flicker):
    rng, room = np.random.default_rng(0), np.full((120, 120), 120.0)
    room[80:] += (texture(40, 120) - 128.0) / 2
    pictures = [with_noise(room * rng.normal(1, flicker), noise, rng) for _ in range(30)]
    assert extracted(pictures, [Box(0, 0, 120, 120)]).hog.shape == (0, 96)


def test_a_moving_seat_gives_the_cap_at_every_tick_and_nothing_across_a_gap():
    found = extracted(panning(40, 1), [Box(0, 0, 128, 96)], [*range(20), *range(21, 41)])
    ends = [*range(15, 20), *range(36, 41)]
    assert found.last.tolist() == np.repeat(ends, MAX_PER_TICK).tolist()
    np.testing.assert_allclose(((found.hog / 255) ** 2).sum(axis=1), 1, atol=0.02)


def test_movement_where_two_boxes_overlap_is_neither_persons():
    pictures = np.repeat([texture(96, 200, seed=1)], 20, axis=0)
    pictures[:, :, 90:110] = np.transpose(panning(20, 1, (20, 96)), (0, 2, 1))
    left, right = Box(0, 0, 120, 96), Box(80, 0, 120, 96)
    assert len(extracted(pictures, [left]).last) == 5 * MAX_PER_TICK
    assert len(extracted(pictures, [left, right]).last) == 0


def test_the_thinnest_seats_are_followed():
    pictures = panning(17, 1, (8, 400))
    assert len(extracted(pictures, [Box(0, 0, 400, 8)]).last) == 2 * MAX_PER_TICK
    upright = [picture.T.copy() for picture in pictures]
    assert len(extracted(upright, [Box(0, 0, 8, 400)]).last) == 2 * MAX_PER_TICK
