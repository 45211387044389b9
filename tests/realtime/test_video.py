"""The passes, fed as fast as they go. Whatever must wait for the clock is in test_live.py."""

from math import inf

import numpy as np
import pytest
import staged_people
from staged_people import at
from video_files import strangers, write_video

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.formats.media.video import open_video, read_frames
from teamsignals.realtime.buffers import spooling
from teamsignals.realtime.video import SeatTracker, VideoPass
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.boxes import inside
from teamsignals.sensing.video.decode import Step, by_tick, extract, plan
from teamsignals.sensing.video.motion import MotionExtractor

STEPS = [Step(MotionExtractor)]


@pytest.fixture
def spool(tmp_path):
    with spooling(tmp_path) as own:
        yield own


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    pictures, boxes = strangers(15, 50, people=2)
    pictures = (picture.astype(np.uint8) for picture in pictures)
    path = tmp_path_factory.mktemp("figures") / "figures.mp4"
    return open_video(write_video(path, pictures, preset="ultrafast")), tuple(boxes)


def film(frames, boxes, spool):
    seating = SeatTracker(Settings().video, spool)
    seating.seats, seating.names = boxes, dict(zip(boxes, ("P1", "P2"), strict=True))
    filming = VideoPass(STEPS, seating, spool)
    filming.run(frames)
    return filming


def shares(filmed, boxes):
    return by_tick(filmed.pieces, filmed.records[MotionExtractor], boxes).shares


def test_frames_as_they_come_give_the_records_of_a_file_less_those_dropped(
    figures, spool, tmp_path
):
    video, boxes = figures
    pieces = plan(video, boxes)
    (records,) = extract(video, pieces, STEPS, Job(Settings(), Cache(tmp_path)))
    expected = by_tick(pieces, records, boxes).shares[:750]
    assert np.isfinite(expected[1:]).all()
    kept = (frame for frame in read_frames(video) if not 14 < frame.time < 31)  # a whole stretch
    filming = film(kept, boxes, spool)
    expected[211:466] = np.nan
    np.testing.assert_array_equal(shares(filming.whole(), boxes), expected)
    np.testing.assert_array_equal(shares(filming.recent(450), boxes), expected[450:])


def test_a_latecomer_gets_a_seat_and_a_passer_by_none(data, spool, tmp_path):
    first, second, late, passer = staged_people.talkers(data, 4)
    parts = [(first, {0: at(0)}), (second, {0: at(2)}), (late, {4.9: at(4), 5: at(1)})]
    parts.append((passer, {2: at(-1, staged_people.STANDING), 4: at(4, staged_people.STANDING)}))
    path = write_video(tmp_path / "room.mp4", staged_people.room(parts, 13, 3), preset="ultrafast")
    frames, seating = read_frames(open_video(path)), SeatTracker(Settings().video, spool)

    def later(seconds):
        ahead = [next(frames, None) for _ in range(15 if seconds >= 1 else 5)]
        return ahead[-1]

    seating.run(later)
    held = [
        [seating.names[b] for b in seating.seats if inside(np.array(at(i)), b)] for i in range(3)
    ]
    assert held == [["P1"], ["P3"], ["P2"]]
    assert len(seating.seats) == 3
    starts = [stays[0].start for stays in seating.identify().people]
    assert (len(starts), starts[:2]) == (3, [-inf, pytest.approx(5.5, abs=1)])
