"""Stays from looks that are made up, in which each person has a look of their own and noise."""

from math import inf

import numpy as np
import pytest

from teamsignals.core.study import Box
from teamsignals.sensing.video.landmarks import Head
from teamsignals.sensing.video.people.appearance import PARTS, VALUES
from teamsignals.sensing.video.people.detect import Detection, SampledFrame
from teamsignals.sensing.video.people.segments import find_track_segments, times_before_changes

SECONDS, SEAT = 200, 300
A, B, C, D = np.random.default_rng(0).normal(0, 0.25, (4, PARTS[3]))
BOARD = 5


def head(seat):
    return Head(np.array([(seat + 0.5) * SEAT, 200.0]), 100.0)


def looks_of(*visits, life=2.0):
    """A look a second at visits of appearance, seat, start and end."""
    noise, legs = np.random.default_rng(1).normal, np.full(VALUES - PARTS[3], np.nan)
    return [
        SampledFrame(
            time,
            [
                Detection(
                    head(seat),
                    np.r_[who + noise(0, 0.06, len(who)), legs],
                    life if seat == BOARD else 2,
                )
                for who, seat, start, end in visits
                if start <= time <= end
            ],
        )
        for time in range(SECONDS)
    ]


def followed(*visits, life=2.0):
    """Each person's stays, then the unknown ones, as seat, start and end."""
    found = find_track_segments(looks_of(*visits, life=life), Box(0, 0, 2000, 600))
    return [
        [((box.x + box.width / 2) // SEAT, start, end) for box, start, end in stays]
        for stays in (*found.people, found.unknown)
    ]


def test_where_nobody_moves_there_is_nothing_to_look_at_closely():
    visits = (A, 0, 0, inf), (A, 1, 0, inf)  # twins
    assert times_before_changes(looks_of(*visits)) == []
    assert followed(*visits) == [[(0, -inf, inf)], [(1, -inf, inf)], []]


@pytest.mark.parametrize("part", [slice(PARTS[1]), slice(PARTS[1], None), slice(PARTS[2])])
def test_a_jacket_a_turn_or_a_lamp_makes_nobody_new(part):
    changed = A.copy()
    changed[part] += 0.6
    stays = followed((A, 0, 0, 80), (changed, 0, 81, inf), (B, 1, 0, inf))
    assert stays == [[(0, -inf, inf)], [(1, -inf, inf)], []]


def test_three_change_seats_between_one_look_and_the_next():
    before = [(who, seat, 0, 60) for seat, who in enumerate([A, B, C])]
    after = [(who, seat, 61, inf) for seat, who in enumerate([C, A, B])]
    assert times_before_changes(looks_of(*before, *after)) == [60]
    expected = [[(seat, -inf, 60), ((seat + 1) % 3, 61, inf)] for seat in range(3)]
    assert followed(*before, *after) == [*expected, []]


def test_twins_who_both_got_up_are_not_guessed():
    stays = followed((A, 0, 0, 60), (A, 1, 0, 60), (A, 0, 70, inf), (A, 1, 70, inf))
    assert stays == [[(0, 70, inf)], [(1, 70, inf)], [(0, -inf, 60), (1, -inf, 60)]]


def test_twins_who_got_up_in_turn_are_known():
    stays = followed((A, 0, 0, 60), (A, 0, 70, inf), (A, 1, 0, 100), (A, 1, 110, inf))
    assert stays == [[(0, -inf, 60), (0, 70, inf)], [(1, -inf, 100), (1, 110, inf)], []]


def test_whoever_takes_a_seat_does_not_take_its_name():
    stays = followed((A, 0, 0, 60), (C, 0, 70, inf), (B, 1, 0, inf), (A, BOARD, 65, 75))
    assert stays == [[(0, -inf, 60), (BOARD, 65, 75)], [(0, 70, inf)], [(1, -inf, inf)], []]


@pytest.mark.parametrize(("end", "life", "members"), [(60, 2, 2), (90, 2, 3), (inf, 0, 2)])
def test_a_member_stays_a_while_and_is_no_poster(end, life, members):
    stays = followed((A, 0, 0, inf), (B, 1, 0, inf), (D, BOARD, 50, end), life=life)
    assert len(stays[:-1]) == members


def test_time_is_missing_while_a_visitor_stands_in_a_seat():
    stays = followed((A, 0, 0, inf), (B, 1, 0, inf), (D, 1.45, 50, 60))
    assert stays == [[(0, -inf, inf)], [(1, -inf, 50), (1, 60, inf)], []]


def test_someone_who_is_seen_only_now_and_then_has_one_stay():
    looks = looks_of((A, 0, 0, inf))
    close = [
        SampledFrame(i / 3, look.people * (i < 30 or i % 4 == 0)) for i, look in enumerate(looks)
    ]
    [[stay]] = find_track_segments(close, Box(0, 0, 2000, 600)).people
    assert stay[1:] == (-inf, inf)


def test_a_look_alike_who_comes_in_meanwhile_is_not_taken_for_whoever_is_out():
    stays = followed((A, 0, 0, 60), (A + 0.07, 1, 70, inf), (A, 0, 80, inf))
    assert stays == [[(0, -inf, 60), (0, 80, inf)], [(1, 70, inf)], []]


def test_leaning_far_over_keeps_ones_box():
    leans = (A, 0, 0, 60), (A, 0.35, 61, 70), (A, 0, 71, inf)
    assert followed(*leans) == [[(0, -inf, inf)], []]
