from datetime import datetime

import numpy as np
import pytest
from planted_meetings import analyzed, from_segments, movement, talk, wandering
from scipy.stats import binom

from teamsignals.core.intervals import Intervals, union
from teamsignals.core.signal_types import user_series
from teamsignals.measure.tables.study import COLUMNS, trends


def changes(results):
    table = trends(results)
    return table[table.estimate == "change"]


def test_teams_that_never_change_are_seldom_said_to():
    values = wandering(np.random.default_rng(0), (100, 3, 5, 10), 0.5, noise=0.5)
    results = [
        from_segments(f"{team}-{i}", str(team), 0.5 + 0.05 * own)
        for team, meetings in enumerate(values)
        for i, own in enumerate(meetings)
    ]
    found = changes(results)
    assert len(found) == 100 * 5 * 3
    assert found[found.verdict != "no clear change"].team.nunique() <= 7


def test_a_planted_step_is_found_where_it_is_and_nowhere_else():
    values = wandering(np.random.default_rng(1), (3, 5, 15), 0.3)
    values[2, 3] -= 4
    values = 0.5 + 0.05 * values
    found = changes(
        [from_segments(name, "t", own) for name, own in zip("abc", values, strict=True)]
    )
    clear = found[found.verdict != "no clear change"]
    assert clear[["since", "meeting", "measure", "verdict"]].values.tolist() == [
        ["b", "c", "overlap", "lower"],
        ["a", "c", "overlap", "lower"],
    ]
    assert ((clear.low < -0.2) & (clear.high > -0.2)).all()


def test_a_drift_too_slow_for_any_step_shows_between_the_ends():
    values = wandering(np.random.default_rng(2), (12, 15), 0) + 0.3 * np.arange(12)[:, None]
    found = changes([from_segments(f"m{i}", "t", 0.5 + 0.05 * own) for i, own in enumerate(values)])
    assert found[found.verdict == "higher"][["since", "meeting"]].values.tolist() == [["m0", "m11"]]


@pytest.mark.parametrize(("day", "step"), [(datetime(2024, 1, 1), ["b", "a"]), (None, ["a", "b"])])
def test_meetings_follow_their_dates_or_else_the_list(day, step):
    first = from_segments("a", "t", [1.0, 2.0], started_at=datetime(2024, 2, 1))
    found = changes([first, from_segments("b", "t", [1.0, 2.0], started_at=day)])
    assert found[["since", "meeting", "verdict"]].values.tolist() == [[*step, "cannot tell"]]


def test_a_meeting_without_the_measure_is_stepped_over():
    values = {"a": [1.0, 2.0, 3.0], "b": [np.nan] * 3, "c": [2.0, 3.0, 7.0]}
    found = changes([from_segments(name, "t", own) for name, own in values.items()])
    assert found[["since", "meeting", "value"]].values.tolist() == [["a", "c", 2.0]]


def test_synchrony_is_followed_as_its_distance_from_chance():
    people = ["Ada", "Bo"]
    apart = analyzed(600, "apart", signals={"motion": movement(people, 600)})
    together = analyzed(600, "together", signals={"motion": movement(people, 600, [0, 0.8])})
    table = trends([apart, together]).set_index(["estimate", "meeting"])
    assert table.low["meeting", "apart"] < 0 < table.high["meeting", "apart"]
    assert table.verdict["change", "together"] == "higher"


def test_no_interval_passes_what_a_measure_can_be():
    table = trends([from_segments("a", "t", [[0.0, 9.0, 0.5], *[[0.7, 1.0, 0.99]] * 4])])
    rows = table[table.estimate == "meeting"].set_index("measure")
    assert (rows.high["silence"], rows.low["interruptions"]) == (1, 0)
    assert rows.high["interruptions"] > 9


def test_a_meetings_values_are_those_of_the_whole_meeting():
    """Equally long talks are even, though in no segment; and each starts early."""
    spans = {name: union([120 * i, 120.3 * (i + 1)]) for i, name in enumerate("ABCD")}
    turns = Intervals.from_spans(spans, dict.fromkeys(spans, union([0, 481])))
    result = analyzed(481, turns=turns)
    rows = trends([result]).query("estimate == 'meeting'").set_index("measure")
    whole = result.tables.teams.query("scope == 'meeting' and statistic == 'team'")
    assert rows.value.to_dict().items() <= dict(whole[["measure", "value"]].to_numpy()).items()
    assert rows.value["evenness"] == pytest.approx(1, abs=0.001)
    assert rows.low["change_gap"] < rows.value["change_gap"] == pytest.approx(-0.6)


def test_the_intervals_of_evenness_and_response_time_match_their_scatter():
    def meeting(seed):
        order = np.random.default_rng(seed).choice(list("ABC"), 130, p=[0.6, 0.25, 0.15])
        return analyzed(600, str(seed), str(seed), turns=talk(order, 600, seed, (0.5, 1.5)))

    rows = trends(list(map(meeting, range(30)))).query("estimate == 'meeting'")
    for measure in "evenness", "change_gap":
        own = rows[rows.measure == measure]
        assert 0.8 < (own.value - own.low).mean() / (2.26 * own.value.std()) < 1.6


@pytest.mark.parametrize(
    ("course", "found"),
    [
        ([0, 0, 4, 4, 4], [["step", "1", "2", "higher"]]),
        ([8, 6, 4, 2, 0], [["trend", "0", "4", "lower"]]),
        ([0, 0, 0, 0, 9], []),
        ([0, 9, 0, 0, 0], []),
        ([0, 9, 9], []),
    ],
)
def test_a_step_or_a_trend_lasts_and_one_odd_meeting_does_not(course, found):
    values = wandering(np.random.default_rng(3), (len(course), 5, 15), 0.3)
    values[:, 3] += np.array(course)[:, None]
    table = trends([from_segments(str(i), "t", 0.5 + 0.02 * own) for i, own in enumerate(values)])
    clear = table[(table.estimate != "change") & table.verdict.isin(["higher", "lower"])]
    assert clear[["estimate", "since", "meeting", "verdict"]].values.tolist() == found
    assert set(clear.measure) <= {"overlap"}
    truth = 0.02 * (course[-1] - course[0])
    assert ((clear.low < truth) & (truth < clear.high)).all()


def test_no_results_give_an_empty_table():
    assert tuple(trends([]).columns) == COLUMNS


@pytest.mark.parametrize(("meetings", "segments"), [(2, 5), (4, 15)])
def test_a_lone_team_whose_segments_are_very_alike_seldom_shows_a_change(meetings, segments):
    teams = 0.5 + 0.01 * wandering(np.random.default_rng(0), (200, meetings, 5, segments), 0.65)
    changed = 0
    for team in teams:
        table = trends([from_segments(str(i), "team", values) for i, values in enumerate(team)])
        changed += table["verdict"].isin(["higher", "lower"]).any()
    assert changed <= binom.ppf(0.9, len(teams), 0.05)


@pytest.mark.parametrize("name", ["orientation", "lean", "hand_movement", "head_movement", "nods"])
def test_a_users_series_is_followed_and_the_skeletons_of_that_name_is_not(name):
    motion = movement(["Ann", "Bo"], 180)
    users = analyzed(180, signals={"motion": motion, user_series(name): motion})
    assert set(trends([users])["signal"]) == set(users.traces) == {"motion", name}
    if name != "nods":
        signals = {"motion": motion, name: motion}
        assert set(trends([analyzed(180, signals=signals)])["signal"]) == {"motion"}
