"""Planted postures and movements are recovered from skeletons, in 3-D and in 2-D."""

import re
from pathlib import Path

import numpy as np
import pytest

from teamsignals.core.evidence import Evidence
from teamsignals.core.settings import Video
from teamsignals.core.signal import runs
from teamsignals.core.study import Meeting, Source
from teamsignals.sensing.video import body_signals
from teamsignals.sensing.video.bodies import Body
from teamsignals.sensing.video.body_signals import (
    bearing,
    distance_and_orientation,
    filter_skeletons,
    is_gallery,
)
from teamsignals.sensing.video.landmarks import body_size
from teamsignals.sensing.video.signals import add_body_signals
from teamsignals.sensing.video.walkers import occupancy

TICKS = np.arange(150) / 15
TRUSTED = np.ones(150, bool)
FACE = slice(0, 11)


def sitter(time=TICKS, x=300, y=200, size=100, yaw=0.0, flat=False):
    """Someone still, whose shoulders are `size` pixels and 0.4 m apart."""
    points = np.zeros((25, 3))
    points[FACE] = 0, 0, -0.11
    points[[7, 8]] = [0.08, 0, 0], [-0.08, 0, 0]
    turn = np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])
    points[FACE] = points[FACE] @ turn - [0, 0.2, 0]
    points[11::2], points[12::2] = [0.2, 0, 0], [-0.2, 0, 0]
    points[13:, 1] = 0.3
    joints = np.column_stack([points[:, :2] * size / 0.4 + [x, y], points, np.ones(25)])
    if flat:
        joints[:, 2:5] = np.nan
    return np.tile(joints, (len(time), 1, 1)).astype(np.float32)


@pytest.mark.parametrize("rate", [10, 24, 25, 30, 60])
def test_steady_movement_has_one_speed_at_any_frame_rate(rate):
    time = np.arange(10 * rate + 1) / rate
    joints = sitter(time)
    joints[:, FACE, 0] += 20 * time[:, None]
    skeleton = filter_skeletons(time, joints, TICKS, rate, Video())
    assert body_signals.head_movement(skeleton, TRUSTED)[1:] == pytest.approx(0.2, abs=1e-3)
    assert body_signals.hand_movement(skeleton, TRUSTED)[1:] == pytest.approx(0)


def test_hidden_joints_are_missing_and_only_short_gaps_are_filled():
    joints = sitter()
    joints[:, :, 2:5] += 0.5
    joints[20:25, 15] = joints[60:90, 15] = 999, 999, 9, 9, 9, 0.1
    joints[100, 0, 0] += 50
    skeleton = filter_skeletons(TICKS, joints, TICKS, 15, Video())
    assert np.flatnonzero(np.isnan(skeleton[:, 15, 0])).tolist() == list(range(60, 90))
    assert skeleton[22, 15, :5] == pytest.approx(sitter()[0, 15, :5], abs=1e-5)
    assert skeleton[100, 0, 0] == 300


def test_a_knocked_camera_is_neither_movement_nor_a_nod():
    skeleton, trusted = sitter(), TRUSTED.copy()
    skeleton[50:52, :, 1] += 10
    trusted[[50, 52]] = False
    assert np.nanmax(body_signals.head_movement(skeleton, trusted)) == 0
    assert not len(body_signals.nods(skeleton, trusted)[0])


@pytest.mark.parametrize("shoulders", [True, False])
def test_nods_are_told_from_turns_and_from_looking_down(shoulders):
    skeleton = sitter()
    dips = 3 * (1 - np.cos(2 * np.pi * 2 * TICKS))
    skeleton[:, FACE, 1] += (dips * ((TICKS >= 2) & (TICKS < 3)))[:, None]
    skeleton[:, FACE, :2] += (dips * ((TICKS >= 5) & (TICKS < 6)))[:, None, None] * [3, 1]
    skeleton[:, FACE, 1] += 15 * (TICKS - 8).clip(0, 0.5)[:, None]
    if not shoulders:
        skeleton[:, 11:] = np.nan
    bouts, seen = body_signals.nods(skeleton, TRUSTED)
    assert bouts == pytest.approx(np.array([[2, 3]]), abs=0.1)
    assert seen[1:].all()


def test_lean_is_forward_from_the_usual_posture():
    skeleton, profile = sitter(), sitter(yaw=-1.2, flat=True)
    skeleton[100:, FACE, 4] -= 0.2 * np.tan(np.radians(20))
    profile[100:, FACE, 0] -= 50 * np.tan(np.radians(20))
    for own in (skeleton, profile):
        assert body_signals.lean(own)[[0, 120]] == pytest.approx([0, 20], abs=0.1)


@pytest.mark.parametrize("flat", [False, True])
def test_distance_and_orientation_follow_the_seating(flat):
    seats = [(200, 1.4), (400, 0), (700, 1.4)]  # toward a neighbour, the camera, and the wall
    people = [bearing(sitter(x=x, yaw=yaw, flat=flat)) for x, yaw in seats]
    distance, orientation = distance_and_orientation(people)
    assert distance[0] == pytest.approx([2, 2, 3])
    assert orientation[0] == pytest.approx([1, 0, -0.9], abs=0.1)
    assert not is_gallery(people)
    assert is_gallery([bearing(sitter(y=y)) for y in (200, 500)])


def test_a_seat_is_empty_only_while_it_is_still_and_shows_no_one_of_the_right_size():
    time = np.arange(600) / 15
    joints, energy = sitter(time), np.full(600, 0.05)
    joints[100:200], energy[100:200] = sitter(time[:100], size=30), 0  # gone; a poster shows
    joints[300:400] = np.nan  # lost by the model, and moving
    [(taken, tracked)] = occupancy([(body_size(joints), energy, energy)])
    assert np.flatnonzero(~taken).tolist() == list(range(100, 200))
    assert np.flatnonzero(~tracked).tolist() == [*range(100, 200), *range(300, 400)]


def test_a_nod_is_found_while_the_head_drifts_and_across_a_restart_of_the_tracker():
    skeleton, trusted = sitter(), TRUSTED.copy()
    skeleton[:, FACE, 0] += 7 * TICKS[:, None]
    skeleton[30:36, FACE, 1] += 4 * np.sin(np.pi * np.arange(6) / 6)[:, None] ** 2
    skeleton[35:, :, 1] += 9
    trusted[35] = False
    bouts, seen = body_signals.nods(skeleton, trusted)
    assert bouts == pytest.approx(np.array([[2, 2.4]]), abs=0.1)
    assert seen.all()


def walker(raised):
    """Someone who walks 6 shoulder widths from 4 to 7 s, bobbing, and whose hands never rest."""
    skeleton, gait = sitter(), (TICKS >= 4) & (TICKS < 7)
    skeleton[:, 15:23, 1] += -40 if raised else 60
    skeleton[:, 15:23, 0] += 20 * np.sin(2 * np.pi * TICKS)[:, None]
    skeleton[..., 0] += 200 * (TICKS - 4).clip(0, 3)[:, None]
    skeleton[..., 1] += (5 * gait * np.sin(2 * np.pi * TICKS) ** 2)[:, None]
    return skeleton


def test_walking_is_no_gesture_head_movement_or_nod():
    gesturing, swinging, walk = walker(raised=True), walker(raised=False), slice(60, 105)
    assert runs(body_signals.walking(gesturing)) / 15 == pytest.approx(np.array([[4, 7]]), abs=0.4)
    hands = body_signals.hand_movement(gesturing, TRUSTED)
    assert hands[walk] == pytest.approx(hands[15:60], abs=0.01)
    hands = body_signals.hand_movement(swinging, TRUSTED)
    assert np.isnan(hands[walk]).all()
    assert hands[15:45].mean() > 0.5
    assert np.nanmax(body_signals.head_movement(gesturing, TRUSTED)) < 0.01
    bouts, seen = body_signals.nods(gesturing, TRUSTED)
    assert not len(bouts)
    assert not seen[walk].any()


def test_leaning_over_is_no_walk_and_coming_nearer_is():
    leaning, nearing = sitter(), sitter()
    leaning[:, :23, 0] += 90 * (TICKS - 4).clip(0, 1)[:, None]
    assert not body_signals.walking(leaning).any()
    nearing[:, FACE, 0] += 5 * TICKS[:, None]
    growth = 2 ** ((TICKS - 4).clip(0, 2) / 2)[:, None, None]
    nearing[..., :2] = (nearing[..., :2] - [300, 200]) * growth + [300, 200]
    assert body_signals.walking(nearing)[70:80].all()
    speed = body_signals.head_movement(nearing, TRUSTED)
    assert speed[120] == pytest.approx(speed[20], rel=0.05)


def test_two_who_swap_sides_still_face_each_other():
    people, later = [], TICKS > 5
    for x, side in (200, 1), (600, -1):
        skeleton = sitter(x=x, yaw=1.5 * side)
        skeleton[later] = sitter(x=x, yaw=-1.5 * side)[later]
        skeleton[..., 0] += side * 200 * (TICKS - 4).clip(0, 2)[:, None]
        people.append(bearing(skeleton))
    distance, orientation = distance_and_orientation(people)
    assert distance[[20, 130]] == pytest.approx(4)
    assert orientation[[20, 130]].min() > 0.9


def test_small_faces_are_withheld_and_walks_are_noted():
    def filmed(person, skeleton):
        return Body(Source("video", Path("a.mp4")), person, TICKS, skeleton, TRUSTED, TICKS * 0)

    bodies = [filmed("Ana", walker(raised=True)), filmed("Bo", sitter(x=50, size=20))]
    add_body_signals(Meeting("m", "t", ()), [bodies], evidence := Evidence())
    known = {name: s.notnull().any("time").values.tolist() for name, s in evidence.signals.items()}
    assert known["head_movement"] == known["orientation"] == [True, False]
    assert known["hand_movement"] == known["distance"] == [True, True]
    walks, small = (note.text for note in evidence.notes)
    assert re.search(r": [34] s for Ana\.", walks)
    assert ": 10 s for Bo." in small


def test_a_trackers_jitter_is_seldom_a_nod():
    time = np.arange(15 * 300) / 15
    joints = sitter(time)
    joints[..., :2] += np.random.default_rng(0).normal(0, 3, joints[..., :2].shape)
    bouts, _ = body_signals.nods(filter_skeletons(time, joints, time, 15, Video()), time > 0)
    assert len(bouts) <= 5
