"""What is left out of a meeting decides nothing: the result is that of the rest alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sound_files import whole_sound, write_sound
from staged_calls import STYLES, call
from staged_meetings import conversation, worn
from staged_people import at, lively_people, room
from staged_room import real_pair
from staged_talkers import TUNING, stage, write_call
from video_files import write_video

from teamsignals.core.cache import Cache
from teamsignals.core.intervals import UNKNOWN, duration, intersect
from teamsignals.core.settings import Output, Settings
from teamsignals.core.study import Clock, Exclusion, Meeting, Member, Source
from teamsignals.formats.media.sound import RATE
from teamsignals.pipeline.meeting import gather
from teamsignals.sensing.audio import passes
from teamsignals.sensing.job import Job
from teamsignals.sensing.names import named_in
from teamsignals.sensing.video import decode
from teamsignals.sensing.video.people import rooms

WAYS = ["exclude", "exclude the kind", "start", "from"]


def leaving_out(way, seconds, *rows):
    """A meeting of `rows` without its first `seconds`."""
    meeting = Meeting("m", "t", rows)
    return {
        "exclude": replace(meeting, exclusions=(Exclusion(0, seconds),)),
        "exclude the kind": replace(
            meeting, exclusions=tuple(Exclusion(0, seconds, kind=row.kind) for row in rows)
        ),
        "start": replace(meeting, start=seconds),
        "from": replace(meeting, sources=tuple(replace(row, start=seconds) for row in rows)),
    }[way]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(Settings(), Cache(tmp_path_factory.mktemp("kept")))


def evidence_of(meeting, job):
    return gather(meeting, job)[1]


def whole(*rows):
    return Meeting("m", "t", rows)


@pytest.fixture(scope="module")
def pair_after_others(data, job):
    """The rows of a pair's talk after 20 s of other people's, and of their talk alone."""
    pair = 30 * np.nan_to_num(whole_sound(real_pair(data)[0])[1, : 40 * RATE])
    others = whole_sound(data / "longer-talk" / "sales-call.mp3")[0, 20 * RATE : 40 * RATE]
    waves = {"both.wav": np.r_[others, pair], "pair.wav": pair}
    return [Source("audio", write_sound(job.cache.folder / name, w)) for name, w in waves.items()]


@pytest.mark.parametrize("way", WAYS)
def test_talk_that_is_left_out_founds_no_voice(pair_after_others, job, way):
    both, pair = pair_after_others
    assert len(named_in(evidence_of(whole(both), job))) > 2
    found, alone = evidence_of(leaving_out(way, 20, both), job), evidence_of(whole(pair), job)
    assert named_in(found) == named_in(alone) == ["Voice 1", "Voice 2"]
    for voice in named_in(alone):
        spans, wanted = found.turns.spans(voice), alone.turns.spans(voice) + 20
        assert duration(intersect(spans, wanted)) > 0.9 * max(duration(spans), duration(wanted))


def test_exclusions_and_offsets_decode_no_room_sound(pair_after_others, job, monkeypatch):
    both, _ = pair_after_others
    evidence_of(whole(both), job)
    monkeypatch.setattr(passes, "read_sound", None)
    found = evidence_of(leaving_out("exclude", 23, replace(both, clock=Clock(3.0))), job)
    assert named_in(found) == ["Voice 1", "Voice 2"]


def test_headsets_that_are_worn_only_in_excluded_time_make_no_wearers(data, job):
    voices = conversation(data, 2, 16)[0]
    on_the_table = np.tile(worn(voices)[0] + worn(voices)[1], (2, 1))
    path = write_sound(job.cache.folder / "table.wav", np.hstack([worn(voices), on_the_table]))
    assert named_in(evidence_of(whole(Source("audio", path, end=16)), job)) == ["Mic 1", "Mic 2"]
    found = evidence_of(leaving_out("exclude", 16, Source("audio", path)), job)
    assert {person.split()[0] for person in named_in(found)} == {"Voice"}


@pytest.fixture
def annotated(tmp_path):
    (tmp_path / "turns.csv").write_text("person,start,end\nHost,0,9\nAna,10,20\nBen,21,30\n")
    (tmp_path / "nods.csv").write_text("person,start,end\nAna,1,2\nBen,12,13\n")
    return Source("turns", tmp_path / "turns.csv"), Source("events", tmp_path / "nods.csv")


@pytest.mark.parametrize("way", WAYS)
def test_someone_annotated_only_in_excluded_time_is_no_member(annotated, job, way):
    found = evidence_of(leaving_out(way, 10, *annotated), job)
    assert named_in(found) == ["Ana", "Ben"]
    assert UNKNOWN not in found.turns.observed
    assert found.events["events"].observed["Ana"].tolist() == [[10, 30]]
    assert not any("Host" in note.text for note in found.notes)


def test_a_listed_member_who_speaks_only_in_excluded_time_stays(annotated, job):
    meeting = replace(leaving_out("exclude", 10, *annotated), members=(Member("Host"),))
    assert named_in(evidence_of(meeting, job)) == ["Ana", "Ben", "Host"]


def test_a_sensor_that_ran_only_in_excluded_time_makes_no_member(tmp_path, job):
    times = {"Host": range(9), "Ana": range(40), "Ben": range(40)}
    rows = [(time, person, 60 + time % 7) for person, own in times.items() for time in own]
    pd.DataFrame(rows, columns=["time", "person", "pulse"]).to_csv(tmp_path / "a.csv", index=False)
    row = Source("series", tmp_path / "a.csv", signal="pulse")
    assert named_in(evidence_of(leaving_out("exclude", 10, row), job)) == ["Ana", "Ben"]


@pytest.mark.parametrize("way", WAYS)
def test_a_skeleton_that_is_seen_only_in_excluded_time_is_no_member(tmp_path, job, way):
    ticks = {"Host": range(90), "Ana": range(200), "Ben": range(200)}
    rows = [
        (tick / 10, person, joint, 200 * seat + 9 * joint + tick % 3, 100 + 9 * joint)
        for seat, (person, own) in enumerate(ticks.items())
        for tick in own
        for joint in range(25)
    ]
    table = pd.DataFrame(rows, columns=["time", "person", "joint", "x", "y"])
    table.to_csv(tmp_path / "pose.csv", index=False)
    found = evidence_of(leaving_out(way, 10, Source("pose", tmp_path / "pose.csv")), job)
    assert named_in(found) == list(found.pose["person"]) == ["Ana", "Ben"]


@pytest.fixture(scope="module")
def visited_room(data, job):
    """Two people sit for 10 s. A third sits to their left, and is gone after 4 s."""
    one, two, visitor, _ = lively_people(data)
    parts = [(visitor, {3.9: at(0), 4: at(-1.5)}), (one, {0: at(1)}), (two, {0: at(2)})]
    path = write_video(job.cache.folder / "room.mp4", room(parts, 10, 3), preset="ultrafast")
    row = Source("video", path)
    return row, gather(whole(row), job)


@pytest.mark.parametrize("way", WAYS)
def test_someone_filmed_only_in_excluded_time_has_no_seat(visited_room, job, way):
    row, (_, everyone) = visited_room
    assert named_in(everyone) == ["P1", "P2", "P3"]
    found = evidence_of(leaving_out(way, 4.5, row), job)
    assert named_in(found) == [row.person for row in found.sources] == ["P1", "P2"]
    assert found.signals["motion"].sel(time=slice(4.7, 9.9)).notnull().mean() > 0.9
    assert min(view.time for view in found.views) >= 4.5


def test_a_stay_in_excluded_time_is_no_member_and_costs_no_decoding(visited_room, job, monkeypatch):
    _, (resolved, _) = visited_room
    for module in (rooms, decode):
        monkeypatch.delattr(module, "read_frames")
    found = evidence_of(replace(resolved, exclusions=(Exclusion(0, 4.5),)), job)
    assert named_in(found) == ["P2", "P3"]


def test_seats_are_held_across_a_break(visited_room, job):
    row, _ = visited_room
    found = evidence_of(replace(whole(row), exclusions=(Exclusion(0, 4.5), Exclusion(6, 8))), job)
    assert [(row.person, row.start, row.end) for row in found.sources] == [
        (person, -np.inf, np.inf) for person in ("P1", "P2")
    ]


@pytest.mark.parametrize("person", ["", "P2"])
def test_no_trajectory_reaches_into_excluded_time(visited_room, job, person):
    _, (resolved, _) = visited_room
    meeting = replace(resolved, exclusions=(Exclusion(5, 6, person),))
    found = evidence_of(meeting, replace(job, settings=Settings(output=Output(features="paper"))))
    middles = found.samples["trajectories"].people["P2"].time
    assert len(middles)
    assert not ((middles > 4.5) & (middles < 6.5)).any()


def test_lean_is_measured_from_the_posture_of_kept_time(visited_room, job):
    _, (resolved, _) = visited_room
    lean = evidence_of(replace(resolved, start=7.0), job).signals["lean"]
    np.testing.assert_allclose(lean.median("time"), 0, atol=0.05)


@pytest.mark.parametrize("span", [(0, 6), (6, 12)])
def test_someone_in_a_call_only_in_excluded_time_has_no_tile(data, job, span):
    order = [1, 2, 1, 2]
    order[span[0] // 3 : span[0] // 3] = 0, 0  # a turn every 3 s
    talk = stage(data, TUNING[:3], order=order)
    script = {0: [1, 2], span[0]: [0, 1, 2], span[1]: [1, 2]}
    frames = call(talk, script, STYLES["zoom"], (480, 270))
    row = Source("video", write_call(job.cache.folder / f"{span[0]}.mp4", frames, talk.sound))
    found = evidence_of(replace(whole(row), exclusions=(Exclusion(*span),)), job)
    motion = found.signals["motion"]
    assert list(motion["person"]) == named_in(found) == ["P1", "P2"]
    assert motion.sel(time=slice(span[1] + 0.5, None)).notnull().mean() > 0.9
