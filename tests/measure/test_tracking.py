"""People who are made up: each has an appearance of their own, a path, and noise."""

import numpy as np

from teamsignals.measure.tracking import Detections, cluster_tracklets, link_tracklets

LOOKS = np.random.default_rng(0).normal(0, 0.3, (3, 20))


def identified(paths, looks=True):
    """The planted people in each person found. `paths` are (person, frame), NaN while unseen."""
    frame, who = np.nonzero(np.isfinite(np.transpose(paths)))
    noise = np.random.default_rng(1).normal(0, 0.03, (len(who), 20))
    points = np.array(paths, complex)[who, frame, None]
    appearance = LOOKS[who] + noise if looks else None
    found = Detections(frame, frame / 3, points, np.full(len(who), 100), appearance, (0, 10))
    people, unknown = cluster_tracklets(found, link_tracklets(found))
    assert not unknown
    assert sum(map(len, people)) == len(who)
    return [set(who[rows].tolist()) for rows in people]


def test_two_who_cross_keep_their_names_though_one_is_hidden():
    there = np.r_[np.zeros(20), np.linspace(0, 400, 9), np.full(20, 400)]
    back = np.where(np.abs(there - 200) < 60, np.nan, 400 - there)
    assert identified([there, back]) == [{0}, {1}]


def test_someone_who_comes_back_elsewhere_is_known_by_their_looks():
    gone = np.full(30, np.nan)
    paths = [np.r_[np.zeros(30), gone, np.full(30, 900)], np.r_[gone, gone, np.zeros(30)]]
    assert identified(paths) == [{0}, {1}]


def test_without_looks_a_place_tells_who_has_come_back():
    paths = np.tile([[0.0], [300.0]], 90)
    paths[:, 30:60] = np.nan
    assert identified(paths, looks=False) == [{0}, {1}]


def test_hundreds_of_tracklets_are_still_three_people():
    random = np.random.default_rng(2)
    visits = np.array([random.permutation([0.0, 500, 1000]) for _ in range(90)]).T
    paths = np.where(np.arange(90 * 12) % 12 < 4, visits.repeat(12, axis=1), np.nan)
    assert sorted(identified(paths), key=min) == [{0}, {1}, {2}]
