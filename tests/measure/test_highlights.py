import numpy as np
import pytest
from planted_meetings import analyzed, movement

from teamsignals.core.intervals import UNKNOWN, Intervals, union

SPEECH = {
    # Ada also has the floor from 150 to 260, but is silent for most of that.
    "Ada": [(0, 20), (21, 45), (70, 71.5), (73.2, 74.5), (100, 125), (150, 160), (200, 260)],
    "Bo": [(46, 69.8), (71.7, 73), (74.7, 99), (104, 106), (112, 114), (126, 149), (261, 300)],
    "Cy": [(108, 110), (280, 282)],
}


def moments(speech=SPEECH, **observed):
    heard = {person: union(observed.get(person, [0, 300])) for person in speech}
    turns = Intervals.from_spans({person: union(own) for person, own in speech.items()}, heard)
    table = analyzed(300, turns=turns).tables.moments
    return {row.moment: (row.start, row.end, row.person, row.value) for row in table.itertuples()}


def test_planted_moments_are_found():
    assert moments() == {
        "exchange": (70, 76.7, "", 4),
        "interruptions": (104, 114, "", 3),
        "silence": (160, 200, "", 40),
        "monologue": (200, 260, "Ada", 60),
    }


@pytest.mark.parametrize(
    "found",
    [
        lambda: moments(Cy=[(0, 170), (180, 300)]),
        lambda: moments(SPEECH | {UNKNOWN: [(160.5, 199.5)]}),
    ],
)
def test_time_that_was_not_heard_or_in_which_a_guest_spoke_is_no_silence(found):
    assert found()["silence"][3] == 1


def test_a_turn_that_is_talked_over_is_no_monologue():
    found = moments(SPEECH | {"Cy": [(225, 235)]})
    assert found["monologue"] == (0, 45, "Ada", 45)


def test_one_microphone_without_speakers_gives_only_the_silence():
    assert moments({UNKNOWN: SPEECH["Ada"]}) == {"silence": (160, 200, "", 40)}


def test_synchrony_is_a_moment_only_where_the_test_holds():
    people = ["Ada", "Bo", "Cy"]
    motion = movement(people, 300)
    assert analyzed(300, signals={"motion": motion}).tables.moments.empty
    coupled = np.s_[15 * 120 : 15 * 240]
    motion[coupled] = movement(people, 300, [0, 0.8, 0.4])[coupled]
    (found,) = analyzed(300, signals={"motion": motion}).tables.moments.itertuples()
    assert (found.moment, found.signal) == ("synchrony", "motion")
    assert 120 <= found.start < found.end <= 240
