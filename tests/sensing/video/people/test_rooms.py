"""People are followed through rooms that are staged from real clips."""

from dataclasses import replace

import numpy as np
import pytest
from staged_people import SEAT, STANDING, at, lively_people, moves, room
from video_files import write_video

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.core.study import Clock, Meeting, Source
from teamsignals.formats.media.video import open_video
from teamsignals.sensing.job import Job
from teamsignals.sensing.video import decode
from teamsignals.sensing.video.boxes import KeptVideo, inside
from teamsignals.sensing.video.gather import gather
from teamsignals.sensing.video.people import rooms

OFFSET = 100


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(Settings(), Cache(tmp_path_factory.mktemp("rooms")), 2)


@pytest.fixture(scope="module")
def evidence(data, job):
    """Two men in grey swap seats, a woman comes late and stands up, and a man walks past."""
    one, two, woman, walker = lively_people(data)
    standing = {11: at(2), 11.5: at(2, STANDING)}
    parts = [
        (woman, {1: at(3.5), 3: at(2)} | standing),
        (one, moves(4, 6, 0, 1)),
        (two, moves(4, 6, 1, 0)),
        (walker, {7.5: at(-1, 150), 10.5: at(3.5, 150)}),
    ]
    path = write_video(job.cache.folder / "room.mp4", room(parts, 14.5, 3), preset="ultrafast")
    return gather(Meeting("m", "t", (Source("video", path, clock=Clock(OFFSET)),)), job)


def during(signal, start, end):
    return signal.sel(time=slice(OFFSET + start, OFFSET + end))


def test_a_box_follows_each_person_and_the_walker_has_none(evidence):
    walks = {
        "P1": moves(4, 6, 0, 1),
        "P2": moves(4, 6, 1, 0),
        "P3": {11: at(2), 11.5: at(2, STANDING)},
    }
    for person, script in walks.items():
        rows = [row for row in evidence.sources if row.person == person]
        for time in 3.5, 4.5, 5.6, 7, 10, 13:
            head = [
                np.interp(time, list(script), axis) for axis in zip(*script.values(), strict=True)
            ]
            [box] = [row.box for row in rows if row.start <= OFFSET + time < row.end]
            assert inside(head, box)
    assert {person for view in evidence.views for person in view.seats} == set(walks)


def test_a_skeleton_goes_with_its_person(evidence):
    nose = evidence.pose.sel(joint=0)
    for start, end, person, place in [
        (0, 3, "P1", at(0)),
        (11, 14, "P1", at(1)),
        (11, 14, "P2", at(0)),
        (12.5, 14, "P3", at(2, STANDING)),
    ]:
        own = during(nose, start, end).sel(person=person, value=["x", "y"])
        assert own.notnull().mean() > 0.9
        assert abs(own - np.array(place)).max() < SEAT / 3


def test_someone_who_stands_up_is_still_in_one_room_with_the_others(evidence):
    assert during(evidence.signals["distance"], 12.5, 14).notnull().mean() > 0.9


def test_time_is_missing_while_someone_is_away_or_walked_past(evidence):
    for signal in (evidence.signals["motion"], evidence.pose.sel(joint=0, value="x")):
        assert during(signal, 0, 1).sel(person="P3").isnull().all()
        assert (
            during(signal, 4.9, 5.1).sel(person=["P1", "P2"]).isnull().any("person").all()
        )  # they cross
        for seat, person in enumerate(["P2", "P1", "P3"]):
            passed = 7.5 + (seat + 1) / 1.5
            assert during(signal, passed - 0.4, passed + 0.4).sel(person=person).isnull().all()
        assert during(signal, 12.5, 14).notnull().mean() > 0.9
    assert any("walks through a seat" in note.text for note in evidence.notes)


def test_the_rows_found_give_the_same_numbers_without_decoding(evidence, job, monkeypatch):
    for module in (rooms, decode):
        monkeypatch.delattr(module, "read_frames")
    again = gather(Meeting("m", "t", tuple(evidence.sources)), job)
    for name, signal in evidence.signals.items():
        assert signal.equals(again.signals[name])


def test_a_users_rows_are_obeyed_whoever_is_in_the_box(evidence, job):
    before, after = (
        [r for r in evidence.sources if r.person == p][i] for p, i in [("P1", 0), ("P2", -1)]
    )
    others = [row for row in evidence.sources if row.person == "P3"]
    rows = replace(before, person="Ana"), replace(after, person="Ana", start=OFFSET + 12), *others
    obeyed = gather(Meeting("m", "t", rows), job)
    assert obeyed.sources == list(rows)
    motion = obeyed.signals["motion"].sel(person="Ana")
    assert during(motion, 4.5, 11.9).isnull().all()
    assert during(motion, 12.1, 14).notnull().mean() > 0.9


def test_two_real_men_who_stand_in_profile_swap_sides_and_keep_their_names(data, job):
    video = open_video(data / "conversations" / "standing-pair.mp4")
    people = rooms.track_room(video, job, KeptVideo(video, np.array([[11.0, 21.0]]))).people
    heads = {12.6: [(313, 159), (505, 182)], 20: [(510, 160), (235, 150)]}  # model-labelled
    for time, places in heads.items():
        for segments, head in zip(people, places, strict=True):
            [box] = [box for box, start, end in segments if start <= time < end]
            assert inside(head, box)
            assert box.y + box.height > 280  # down to their hands
