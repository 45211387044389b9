import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from teamsignals.core.intervals import UNATTRIBUTED, UNKNOWN, Intervals, union
from teamsignals.core.settings import Speech
from teamsignals.measure.turn_taking import turn_taking

MINUTE = np.array([[0.0, 60.0]])

# Ann talks with a pause, and Bo says mm-hm. Bo takes over after a gap and Cy cuts in and gives
# way. Ann then interrupts and keeps the floor, and Cy drops a remark into the closing silence.
SCRIPT = {
    "Ann": [(0, 10), (12, 20), (38, 50)],
    "Bo": [(5, 5.5), (21, 30), (30.3, 40)],
    "Cy": [(25, 28), (55, 56)],
}


def measured(script, scopes=MINUTE, **observed):
    seen = {person: union(observed.get(person, [0, 60])) for person in script}
    spans = {person: union(own) for person, own in script.items()}
    return turn_taking(Intervals.from_spans(spans, seen), np.asarray(scopes, float), Speech())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("speaking_time", [30 / 60, 19.5 / 60, 4 / 60]),
        ("speaking_share", [30 / 53.5, 19.5 / 53.5, 4 / 53.5]),
        ("turns", [2, 1, 0]),
        ("turn_length", [16, 19, np.nan]),
        ("pause_length", [2, np.nan, np.nan]),
        ("change_gap", [-2, 1, 5]),
        ("short_utterances", [0, 1, 0]),
        ("short_replies", [0, 0, 1]),
        ("interruptions_won", [1, 0, 0]),
        ("interruptions_lost", [0, 0, 1]),
    ],
)
def test_each_persons_measure_equals_a_count_by_hand(name, expected):
    np.testing.assert_allclose(measured(SCRIPT).person[name][0], expected)


def test_the_teams_measures_equal_a_count_by_hand():
    shares = np.array([30, 19.5, 4]) / 53.5
    team = {name: values[0] for name, values in measured(SCRIPT).team.items()}
    assert team == pytest.approx(
        {
            "silence": 12 / 60,
            "silence_length": 2,
            "overlap": 5.5 / 48,
            "evenness": -(shares * np.log(shares)).sum() / np.log(3),
            "speaker_changes": 2,
            "change_gap": 1,
            "back_and_forth": 1,
            "turn_length": 19,
            "longest_turn": 20,
            "short_utterances": 1,
            "interruptions": 2,
        }
    )


def test_who_follows_and_who_responds():
    pair = measured(SCRIPT).pair
    nan = np.nan
    np.testing.assert_allclose(pair["follows"][0], [[nan, 0.5, 0], [0.5, nan, 0], [0, 0, nan]])
    np.testing.assert_allclose(pair["responds"][0, 0], [nan, 60 / 32, 0])


def test_every_change_of_speaker_is_listed_with_its_gap_and_kind():
    result = measured({**SCRIPT, "Bo": [*SCRIPT["Bo"], (10.4, 10.9)]})
    assert pd.DataFrame(result.transitions).to_numpy().tolist() == [
        [10.4, "Ann", "Bo", 0.4, "short"],
        [12, "Bo", "Ann", 1.1, "continuation"],
        [21, "Ann", "Bo", 1, "turn"],
        [38, "Bo", "Ann", -2, "interruption"],
        [55, "Ann", "Cy", 5, "short"],
    ]
    nan = np.nan
    expected = [[nan, 0.7, 5], [-0.45, nan, nan], [nan, nan, nan]]
    np.testing.assert_allclose(result.pair["change_gap"][0], expected)


@pytest.mark.parametrize(
    ("timed", "reason"),
    [
        (lambda spans: spans.round(1), ""),
        (lambda spans: spans.round() + 0.37, "whole seconds"),
        (lambda spans: np.c_[spans[:-1, 0], spans[1:, 0]], "exactly where the last one ends"),
    ],
)
def test_coarse_timing_gives_no_response_time(timed, reason):
    lengths = np.random.default_rng(0).uniform([0.2, 1.5], [0.9, 3], (40, 2))
    spans = timed(lengths.cumsum().reshape(-1, 2))
    seen = dict.fromkeys(("Ann", "Bo"), (0, 200))
    result = measured({"Ann": spans[::2], "Bo": spans[1::2]}, [[0, 200]], **seen)
    assert reason in result.coarse
    assert np.isnan(result.team["change_gap"][0]) == bool(reason)
    assert np.isnan(result.transitions["gap"]).all() == bool(reason)


def test_a_break_is_neither_silence_nor_part_of_a_turn():
    around = [(0, 20), (40, 60)]
    result = measured({"Ann": [(0, 19), (41, 50)], "Bo": [(50, 60)]}, Ann=around, Bo=around)
    assert result.team["silence"][0] == pytest.approx(2 / 40)
    assert result.team["longest_turn"][0] == 19
    assert np.isnan(result.team["silence_length"][0])
    assert result.team_coverage[0] == pytest.approx(2 / 3)


def test_someone_barely_observed_is_missing_rather_than_quiet():
    result = measured({**SCRIPT, "Cy": []}, Cy=[0, 10])
    assert np.isnan(result.person["speaking_share"][0, 2])
    assert result.person["speaking_share"][0, :2].sum() == pytest.approx(1)
    np.testing.assert_allclose(result.coverage[0], [1, 1, 1 / 6])
    assert np.isnan(result.team["silence"][0])


def test_unknown_speakers_give_silence_and_nothing_else():
    result = measured({UNKNOWN: [(0, 20), (30, 45)]})
    known = {name for name, values in result.team.items() if np.isfinite(values[0])}
    assert known == {"silence", "silence_length"}
    assert result.team["silence"][0] == pytest.approx(25 / 60)
    assert result.people == []


def test_one_microphone_of_one_person_says_nothing_of_the_team():
    result = measured({"Ann": [(0, 30)]})
    assert result.person["speaking_time"][0, 0] == 0.5
    assert np.isnan(result.person["speaking_share"]).all()
    assert np.isnan(list(result.team.values())).all()


_utterances = st.lists(st.tuples(st.integers(0, 110), st.integers(1, 12)), max_size=12).map(
    lambda rows: [(start / 2, (start + length) / 2) for start, length in rows]
)


@given(st.lists(_utterances, min_size=3, max_size=3), st.permutations(range(3)))
def test_renaming_people_changes_nothing(speech, order):
    scopes = [[0, 30], [30, 60], [0, 60]]
    first = measured(dict(zip("abc", speech, strict=True)), scopes)
    second = measured(dict(zip("abc", [speech[i] for i in order], strict=True)), scopes)
    for name, values in first.team.items():
        np.testing.assert_allclose(second.team[name], values)
    for name, values in first.person.items():
        np.testing.assert_allclose(second.person[name], values[:, order])
    for name, values in first.pair.items():
        np.testing.assert_allclose(second.pair[name], values[:, order][:, :, order])


def with_unknown(spans, label):
    script = {"Ann": union([(0, 10), (20, 25)]), "Bo": union([(35, 50)]), UNKNOWN: union(spans)}
    turns = Intervals.from_spans(script, dict.fromkeys(script, MINUTE))
    turns.table.loc[turns.table["person"] == UNKNOWN, "label"] = label
    return turn_taking(turns, MINUTE, Speech())


def test_unattributed_speech_lowers_coverage_and_a_guests_does_not():
    doubtful, guest = (with_unknown([(12, 17), (27, 32)], label) for label in (UNATTRIBUTED, ""))
    assert (doubtful.coverage.tolist(), guest.coverage.tolist()) == ([[0.75, 0.75]], [[1, 1]])
    assert doubtful.person["speaking_share"].tolist() == [[0.5, 0.5]]
    assert (doubtful.team["silence"], doubtful.team_coverage) == (guest.team["silence"], 1)
    # Whoever spoke may have ended Ann's pause, or begun Bo's turn.
    assert np.isnan([doubtful.person["pause_length"][0, 0], doubtful.team["change_gap"][0]]).all()


def test_where_most_speech_is_unattributed_only_silence_is_measured():
    result = with_unknown([(5, 40)], UNATTRIBUTED)
    assert np.isnan(list(result.person.values())).all()
    known = [name for name, value in result.team.items() if not np.isnan(value[0])]
    assert (known, result.team["silence"][0]) == (["silence"], pytest.approx(1 / 6))


def test_a_short_utterance_that_opens_a_turn_belongs_to_it():
    # Each replies after 0.2 s with "yeah", and goes on 0.7 s later.
    script = {"Ann": [], "Bo": []}
    for i in range(10):
        script["Bo" if i % 2 else "Ann"] += [(6 * i, 6 * i + 0.5), (6 * i + 1.2, 6 * i + 5.8)]
    result = measured(script)
    assert result.team["change_gap"][0] == pytest.approx(0.2)
    assert result.team["turn_length"][0] == pytest.approx(5.8)
    assert result.person["pause_length"][0] == pytest.approx([0.7, 0.7])
    assert result.person["short_replies"][0].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("ann", "bo", "gap", "responses", "remarks"),
    [
        pytest.param([], [(10.2, 10.5), (11.1, 11.4)], 0.2, 0, 0, id="yeah, um"),
        pytest.param([], [(9.9, 10.4)], -0.1, 0, 0, id="yeah as Ann ends"),
        pytest.param([], [(9.3, 9.8)], 2, 1, 0, id="a backchannel in Ann's turn"),
        pytest.param([(10.6, 11), (11.5, 11.8)], [], 0.2, 0, 0, id="Ann ends on: so, right?"),
        pytest.param([(10.7, 11.1)], [(10.2, 10.6)], 0.2, 1, 0, id="Ann's mm after Bo's yeah"),
    ],
)
def test_the_gap_is_the_silence_between_two_turns(ann, bo, gap, responses, remarks):
    result = measured({"Ann": [(0, 10), *ann], "Bo": [*bo, (12, 20)]})
    assert result.team["change_gap"][0] == pytest.approx(gap)
    assert result.team["short_utterances"][0] == responses
    assert result.person["short_replies"][0].sum() == remarks


def test_a_remark_beyond_a_lapse_or_a_break_opens_no_turn():
    lapse = measured({"Ann": [(0, 10)], "Bo": [(10.2, 10.6), (20, 30)]})
    around = [(0, 11), (11.5, 60)]
    broken = measured({"Ann": [(0, 10)], "Bo": [(10.2, 10.6), (12, 22)]}, Ann=around, Bo=around)
    for result in (lapse, broken):
        assert result.person["turn_length"][0].tolist() == [10, 10]
        assert result.person["short_replies"][0, 1] > 0


def test_a_speakers_short_word_is_no_part_of_their_pause():
    result = measured({"Ann": [(0, 10), (10.6, 11.4), (12, 20)], "Bo": [(21, 30)]})
    assert result.person["pause_length"][0, 0] == pytest.approx(0.6)
