"""The people of real clips are found, and nobody else."""

from itertools import combinations

import cv2
import numpy as np
import pytest
from video_files import noisy, read_pictures, repeat_video, write_video

from teamsignals.core.study import Box
from teamsignals.formats.media.video import open_video, sparse_frames
from teamsignals.sensing.video.boxes import area, inside, overlap
from teamsignals.sensing.video.people.detect import survey
from teamsignals.sensing.video.people.segments import reading_order, seat_boxes

# Heads in the first frame, as shares of the picture (model-labelled).
HEADS = {
    "four-people.mp4": [(0.26, 0.41), (0.44, 0.39), (0.65, 0.37), (0.92, 0.33)],
    "classroom.gif": [(0.16, 0.59), (0.28, 0.5), (0.5, 0.5), (0.66, 0.61)],
}


@pytest.fixture(scope="module")
def clips(data):
    every = {"four-people.mp4": 100, "classroom.gif": 8}
    return {name: read_pictures(data / "video" / name, every[name])[:6] for name in HEADS}


def seats_in(video):
    heads = survey(sparse_frames(video, 6)).regulars
    return reading_order(seat_boxes(heads, Box(0, 0, video.width, video.height)))


def check(folder, pictures, heads):
    """There is a seat for each head, in that order, and no two seats share a pixel."""
    video = open_video(write_video(folder / "a.mp4", pictures, 2))
    seats = seats_in(video)
    assert len(seats) == len(heads)
    for seat, head in zip(seats, heads, strict=True):
        assert inside(np.multiply(head, [video.width, video.height]), seat)
    assert not any(area(overlap(a, b)) for a, b in combinations(seats, 2))


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("change", ["none", "mirrored", "smaller", "rearranged"])
def test_four_people_and_no_posters(tmp_path, clips, name, change):
    pictures, heads = clips[name], HEADS[name]
    if change == "mirrored":
        pictures, heads = [p[:, ::-1] for p in pictures], [(1 - x, y) for x, y in heads]
    elif change == "smaller":
        size = (426, 240) if name == "four-people.mp4" else (352, 198)
        pictures = [cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in pictures]
    elif change == "rearranged":
        pictures = [np.roll(p, round(0.44 * p.shape[1]), axis=1) for p in pictures]
        heads = [((x + 0.44) % 1, y) for x, y in heads]
    check(tmp_path, pictures, sorted(heads))


def test_a_gallery_is_numbered_row_by_row(tmp_path, data):
    talkers = [read_pictures(path, 13) for path in sorted(data.glob("talking-heads/grid-*"))]
    frames = zip(*talkers, strict=True)
    tiled = [np.vstack([np.hstack(now[i : i + 3]) for i in (0, 3, 6)]) for now in frames]
    check(tmp_path, tiled, [((x + 0.5) / 3, (y + 0.6) / 3) for y in range(3) for x in range(3)])


def test_someone_whose_face_is_hidden_is_found(tmp_path, data):
    pictures = read_pictures(data / "talking-heads" / "cremad-happy.flv", 10)
    for picture in pictures:
        cv2.ellipse(picture, (218, 135), (56, 78), 0, 0, 360, (50, 35, 25), -1)
    swaying = [np.roll(picture, 4 * (-1) ** i, axis=1) for i, picture in enumerate(pictures)]
    room = [np.pad(picture, [(100, 0), (300, 100), (0, 0)], "edge") for picture in swaying]
    for picture in room:  # shelves, which show that it is not the camera that sways
        picture[::30, :250] = picture[:, :250:30] = 0
    check(tmp_path, room, [(0.59, 0.51)])


def test_people_are_found_in_a_clip_that_loops(tmp_path, data):
    once = write_video(tmp_path / "once.mp4", read_pictures(data / "video" / "classroom.gif"))
    video = open_video(repeat_video(once, tmp_path / "looped.mp4", 24))
    assert len(seats_in(video)) == 4


def test_a_photograph_holds_nobody(tmp_path, clips):
    check(tmp_path, noisy([clips["classroom.gif"][0]] * 6), [])


def test_people_are_found_in_a_picture_that_freezes_for_most_of_the_time(tmp_path, clips):
    live = clips["classroom.gif"][::2]
    check(tmp_path, [*live, *[live[-1]] * 3], HEADS["classroom.gif"])


def test_people_are_found_when_the_camera_is_knocked(tmp_path, clips):
    pictures = clips["classroom.gif"]
    moved = [np.roll(picture, (i % 3, 2 * (i % 2)), (0, 1)) for i, picture in enumerate(pictures)]
    check(tmp_path, moved, HEADS["classroom.gif"])


def test_a_face_on_a_wall_screen_is_nobody(tmp_path, data, clips):
    faces = read_pictures(min(data.glob("talking-heads/grid-*")), 10, (250, 150))
    pictures = [picture.copy() for picture in clips["four-people.mp4"]]
    for picture, face in zip(pictures, faces, strict=False):
        picture[10:176, 690:956] = np.pad(face, [(8, 8), (8, 8), (0, 0)])
    check(tmp_path, pictures, HEADS["four-people.mp4"])
