from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from planted_meetings import SETTINGS, analyzed, movement, talk
from planted_pages import with_rows

from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNATTRIBUTED, UNKNOWN, Intervals, union
from teamsignals.core.settings import Settings
from teamsignals.core.signal_types import MOTION
from teamsignals.core.study import Box, Meeting, Source
from teamsignals.measure.tables.meeting import tabulate
from teamsignals.report.advice import advice
from teamsignals.report.lookup import MeetingLookup
from teamsignals.report.meeting import who_spoke
from teamsignals.report.style import duration, number, percent, told_apart
from teamsignals.report.wording import findings, headcount, omissions, seat_times

PEOPLE = ["Ada", "Bo", "Cy"]


def summary(result, settings=SETTINGS):
    return " ".join(f"{f.claim} {f.detail}" for f in findings(MeetingLookup(result), settings))


@pytest.fixture(scope="module")
def coupled():
    return analyzed(300, signals={"motion": movement(PEOPLE, 300, [0, 0.8, 0.4])})


def test_planted_coupling_is_told(coupled):
    assert "People moved together more than chance" in summary(coupled)


@pytest.mark.parametrize(("p", "words"), [(0.01, "a hint, and no more"), (0.05, "no clear sign")])
def test_words_follow_the_teams_test_however_strong_every_other_row(coupled, p, words):
    teams = coupled.tables.teams.copy()
    test = teams.eval("scope == 'meeting' & measure == 'lagged_correlation' & statistic == 'mean'")
    teams.loc[test, "p"] = p
    assert words in summary(replace(coupled, tables=replace(coupled.tables, teams=teams)))


def test_words_rest_on_motion_though_another_signal_is_in_step():
    signals = {"motion": movement(PEOPLE, 300), "breath": movement(PEOPLE, 300, [0, 0.8, 0.4])}
    assert "no clear sign that people moved together" in summary(analyzed(300, signals=signals))


@pytest.mark.parametrize(
    ("people", "seconds", "surrogates", "reason"),
    [(PEOPLE, 10, 199, "too short"), (["Ada"], 300, 199, "at least two"), (PEOPLE, 300, 0, "off")],
)
def test_without_a_test_the_summary_says_why(people, seconds, surrogates, reason):
    settings = Settings(chance={"surrogates": surrogates})
    result = analyzed(seconds, settings=settings, signals={"motion": movement(people, seconds)})
    assert "cannot be told" in summary(result, settings)
    assert reason in summary(result, settings)


def test_talk_is_described_and_no_one_is_named():
    even = summary(analyzed(300, turns=talk(PEOPLE, 300)))
    uneven = summary(analyzed(300, turns=talk(["Ada"] * 8 + PEOPLE[1:], 300)))
    assert "shared fairly evenly" in even
    assert "shared unevenly" in uneven
    assert not any(person in even + uneven for person in PEOPLE)


def test_a_room_microphone_gives_no_shares():
    turns = talk([UNKNOWN], 300, pause=(4, 4))
    text = summary(analyzed(300, turns=turns))
    assert f"Someone was speaking {np.diff(turns.spans(UNKNOWN)).sum() / 300:.0%} of" in text
    assert "no speaking shares" in text


def test_what_is_absent_or_withheld_is_listed():
    motion = movement(PEOPLE[:2], 300)
    motion[: 15 * 200, 1] = np.nan
    result = analyzed(300, signals={"motion": motion}, turns=talk(PEOPLE, 300))
    text = " ".join(note.text for note in omissions(MeetingLookup(result), SETTINGS))
    assert "withheld for Bo" in text
    assert "Not recorded for Cy" in text


def test_voices_without_seats_are_not_counted_as_more_people():
    signals = {"motion": movement(["P1", "P2"], 30)}
    result = analyzed(30, signals=signals, turns=talk(["Mic 1", "Mic 2"], 30))
    lookup = MeetingLookup(result)
    assert (lookup.size, lookup.observed["motion"]) == (2, 1)
    assert "This covers" not in summary(result)
    assert "Voices and seats" in [note.subject for note in omissions(lookup, SETTINGS)]


def test_speech_of_no_known_speaker_is_told_and_kept_out_of_the_shares():
    turns = talk([*PEOPLE, UNKNOWN], 300)
    share = np.diff(turns.spans(UNKNOWN)).sum() / (turns.table.end - turns.table.start).sum()
    text = summary(analyzed(300, turns=turns))
    assert f"For {share:.0%} of the speech the speaker is not known" in text
    assert "equal shares would be 33%" in text


def test_a_found_voice_that_has_no_seat_is_no_further_person():
    signals, voices = {"motion": movement(["P1", "P2"], 30)}, ["P1", "Voice 2"]
    rows = (
        Source("audio", Path("a.wav"), v, select={"voice": str(i)}) for i, v in enumerate(voices, 1)
    )
    result = with_rows(analyzed(30, signals=signals, turns=talk(voices, 30)), *rows)
    assert MeetingLookup(result).size == 2
    assert "told apart in a shared microphone" in summary(result)
    assert "No seat is known for Voice 2," in omissions(MeetingLookup(result), SETTINGS)[-1].text


def test_a_voice_beside_seats_that_all_have_one_is_shown_as_such_and_is_no_member():
    seats, voices = ["P1", "P2"], ["P1", "P2", "Voice 3"]
    path = Path("a.mp4")
    rows = [Source("video", path, seat, box=Box(9 * i, 0, 9, 9)) for i, seat in enumerate(seats)]
    rows += [Source("audio", path, v, select={"voice": str(i)}) for i, v in enumerate(voices, 1)]
    evidence = Evidence(0, 240, turns=talk(voices, 240))
    evidence.add(MOTION, movement(seats, 240))

    def result(*labels):
        return tabulate(Meeting("m", "t", tuple(rows), labels=labels), evidence, SETTINGS)

    lookup = MeetingLookup(result(*voices))
    assert headcount(lookup) == "2 people, and 1 voice with no seat"
    assert lookup.result.tables.segments["people"].unique().tolist() == [2]
    assert "Voice 3 (no seat)" in str(who_spoke(lookup.result, {}))
    assert not any("Not recorded" in note.text for note in omissions(lookup, SETTINGS))
    assert headcount(MeetingLookup(result())) == "3 people", "a name that the user gave counts"


def test_a_few_things_to_do_stand_for_many_notes_and_a_sound_meeting_has_none():
    def topics(result):
        return [each.topic for each in advice(MeetingLookup(result), SETTINGS)]

    voices = ["P1", "Voice 2"]
    rows = (Source("audio", Path("a.wav"), v, select={"voice": v[-1]}) for v in voices)
    clip = analyzed(18, signals={"motion": movement(["P1", "P2"], 18)}, turns=talk(voices, 18))
    assert topics(with_rows(clip, *rows)) == ["Too short", "Who is who", "One microphone"]
    motion = movement(PEOPLE, 130)
    assert topics(analyzed(130, signals={"motion": motion}, turns=talk(PEOPLE, 130))) == []
    motion[: 15 * 100, 1] = np.nan
    assert topics(analyzed(130, signals={"motion": motion})) == ["Gaps", "No speakers"]


def test_stays_are_told_for_those_who_moved_or_came_late():
    here, there, path = Box(0, 0, 9, 9), Box(9, 0, 9, 9), Path("a.mp4")
    result = with_rows(
        analyzed(300, signals={"motion": movement(PEOPLE, 300)}),
        Source("video", path, "Ada", box=here, end=60),
        Source("video", path, "Ada", box=there, start=70),
        Source("video", path, "Bo", box=here, start=90),
        Source("video", path, "Cy", box=Box(20, 0, 9, 9)),
    )
    assert seat_times(MeetingLookup(result)) == {
        "Ada": "In 2 places: 0:00 to 1:00 and 1:10 to 5:00.",
        "Bo": "In view: 1:30 to 5:00.",
    }


def test_rounding_does_not_turn_some_into_none_or_all():
    shares = (0, 0.002, 0.5, 0.998, 1, np.nan)
    assert list(map(percent, shares)) == ["0%", "<1%", "50%", ">99%", "100%", "–"]
    assert [number(-0.001), number(-1.5), number(None)] == ["0.00", "−1.50", "–"]
    assert list(map(duration, (1, 150, 1810))) == ["1 second", "2.5 minutes", "30 minutes"]


def test_long_names_that_differ_only_in_the_middle_are_told_apart():
    names = [f"Engineering team {site} of the autumn cohort" for site in ("Oslo", "Lima")]
    assert told_apart(names, 20) == ["…Oslo…", "…Lima…"]
    assert told_apart(names, 60) == names


@pytest.mark.parametrize(("unknown", "share"), [((40, 70), 1 / 3), ((20, 100), 4 / 7)])
def test_unknown_speech_has_one_figure_on_the_page_and_in_the_coverage(unknown, share):
    spans = {"Ann": union([0, 30]), "Bo": union([30, 60]), UNKNOWN: union(unknown)}
    turns = Intervals.from_spans(spans, dict.fromkeys(spans, union([0, 100])))
    turns.table.loc[turns.table["person"] == UNKNOWN, "label"] = UNATTRIBUTED
    lookup = MeetingLookup(analyzed(100, turns=turns))
    assert f"For {share:.0%} of the speech" in summary(lookup.result)
    assert lookup.coverage["turns"]["Ann"] == pytest.approx(1 - share)
    notes = " ".join(note.text for note in lookup.result.notes)
    assert "observed for less" not in notes
    assert ("no known speaker" in notes) == (share > 0.5)
