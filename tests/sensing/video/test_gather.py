"""Video and pose rows, from files to evidence."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from video_files import noisy, read_pictures, strangers, write_video

from teamsignals.core import settings
from teamsignals.core.cache import Cache
from teamsignals.core.errors import InputError
from teamsignals.core.study import Box, Clock, Meeting, Source
from teamsignals.formats.tables.writer import signal_writers
from teamsignals.sensing.job import Job
from teamsignals.sensing.video import cameras, decode
from teamsignals.sensing.video.gather import gather, seat_views
from teamsignals.sensing.video.people import rooms


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("video")


def job_in(folder, **options):
    return Job(settings.Settings(video=settings.Video(**options)), Cache(folder / "cache"), 2)


def watch(folder, *rows, **options):
    return gather(Meeting("m", "t", rows), job_in(folder, **options))


@pytest.fixture(scope="module")
def four(data, folder):
    return watch(folder, Source("video", data / "video" / "four-people.mp4"))


@pytest.fixture(scope="module")
def classroom(data):
    return read_pictures(data / "video" / "classroom.gif")


def test_every_skeleton_stays_with_its_person(four):
    assert [row.person for row in four.sources] == ["P1", "P2", "P3", "P4"]
    noses = four.pose.sel(joint=0, value="x").values
    assert four.pose.sel(joint=12, value="x").notnull().mean("time").min() > 0.95
    assert np.nanmax(np.abs(noses - [335, 570, 845, 1160])) < 110  # heads are 240 pixels apart
    assert {"motion", "head_movement", "hand_movement", "lean", "orientation", "distance"} == set(
        four.signals
    )
    assert [each.name for each in four.types if not each.paired] == ["distance"]
    assert four.signals["hand_movement"].mean("time").argmax("person") == 3  # he hands out leaflets
    assert set(four.views[0].skeletons) == set(four.views[0].seats) == {"P1", "P2", "P3", "P4"}


def test_people_in_a_split_screen_have_no_distance_or_orientation(data, folder):
    evidence = watch(folder, Source("video", data / "conversations" / "three-tiles.mp4"))
    assert evidence.signals["head_movement"].sizes["person"] == 3
    assert not {"distance", "orientation"} & set(evidence.signals)


def test_sparse_inference_agrees_with_the_model_run_on_every_frame(four, folder):
    rows = four.sources
    ours, full = (e.pose.values[..., :2] for e in (four, watch(folder, *rows, every_frame=True)))
    width = np.nanmedian(np.linalg.norm(full[:, :, 11] - full[:, :, 12], axis=-1), axis=0)
    near = np.linalg.norm(ours - full, axis=-1) < 0.1 * width[:, None]
    assert near[np.isfinite(full[..., 0])].mean() >= 0.95


def test_new_names_and_settings_decode_nothing(four, folder, monkeypatch):
    for module in (rooms, decode, cameras):
        monkeypatch.delattr(module, "read_frames")
    renamed = [replace(row, person=name) for row, name in zip(four.sources, "dcba", strict=True)]
    again = watch(folder, *reversed(renamed))
    for name, signal in four.signals.items():
        np.testing.assert_array_equal(again.signals[name].sel(person=list("dcba")), signal)
    strict = watch(folder, *renamed, motion_threshold=30, min_visibility=0.9)
    assert strict.signals["motion"].mean() < four.signals["motion"].mean()
    assert strict.pose.count() < four.pose.count()


def test_a_name_needs_a_box_only_where_it_could_be_anyone(four, folder, data):
    with pytest.raises(InputError, match="shows 4 people, and which is Ana is not clear"):
        watch(folder, Source("video", four.sources[0].path, "Ana"))
    heads = data / "talking-heads"
    both = watch(
        folder,
        Source("video", heads / "grid-lbax4n.mpg"),
        Source("video", heads / "cremad-sad.flv", "P1", clock=Clock(0.4)),
    )
    assert [row.person for row in both.sources] == ["P2", "P1"]
    assert both.signals["head_movement"].sel(person="P1").notnull().argmax("time") in (7, 8)
    assert not {"distance", "orientation", "hand_movement"} & set(both.signals)


def test_someone_who_leaves_is_missing_and_keeps_their_name_in_the_next_file(folder, classroom):
    def left(picture):
        picture = picture.copy()
        picture[140:240, 275:355] = picture[40:140, 190:270].mean(axis=(0, 1))
        return picture

    there_and_back = classroom + classroom[::-1]
    first = write_video(folder / "1.mp4", classroom + list(map(left, there_and_back)) + classroom)
    second = write_video(folder / "2.mp4", map(left, classroom))
    rows = Source("video", second, clock=Clock(12)), Source("video", first)
    evidence = watch(folder, *rows)
    assert [row.person for row in evidence.sources] == ["P1", "P2", "P3", "P4"] * 2 + ["P4"]
    assert (evidence.sources[-2].end, evidence.sources[-1].start) == pytest.approx((3, 9), abs=0.5)
    assert (evidence.start, evidence.end) == pytest.approx((0, 15))
    for signal in (evidence.signals["motion"], evidence.pose.sel(joint=0, value="x")):
        seen = signal.notnull()
        assert seen.sel(person=["P1", "P2", "P3"]).mean() > 0.9
        gone = seen.sel(person="P4")
        assert not gone.sel(time=slice(3.1, 8.9)).any()
        assert not gone.sel(time=slice(12.1, 15)).any()
        assert gone.sel(time=slice(0, 2.8)).mean() > 0.9
        assert gone.sel(time=slice(9.2, 11.9)).mean() > 0.9


@pytest.fixture(scope="module")
def figures(folder):
    pictures, boxes = strangers(25, 32, people=2)
    path = write_video(folder / "figures.mkv", noisy(pictures), 25, g=90)
    return [Source("video", path, box=box) for box in boxes]


def test_drawn_figures_have_motion_and_no_skeleton(folder, figures):
    evidence = watch(folder, *figures)
    assert list(evidence.signals) == ["motion"]
    assert evidence.signals["motion"].notnull().mean() > 0.8
    assert sum("No body was recognised" in note.text for note in evidence.notes) == 2


def test_a_run_split_by_time_equals_a_whole_one(tmp_path, classroom, monkeypatch):
    pictures = [cv2.resize(p[100:250, 250:400], (160, 160)) for p in classroom + classroom[::-1]]
    path = write_video(tmp_path / "a.mp4", pictures * 5, 25, g=70)
    row, done = Source("video", path, box=Box(0, 0, 160, 160)), []
    job = replace(job_in(tmp_path / "split"), advance=lambda _, seconds: done.append(seconds))
    split = gather(Meeting("m", "t", (row,)), job)
    assert sum(done) == pytest.approx(18)
    monkeypatch.setattr(decode, "_starts", lambda video: [0])
    whole = watch(tmp_path / "whole", row)
    assert split.pose.notnull().mean() > 0.8
    assert split.pose.equals(whole.pose)
    assert split.signals["motion"].equals(whole.signals["motion"])


def test_a_cut_off_recording_is_analyzed_as_far_as_it_goes(folder, figures):
    whole = figures[0].path.read_bytes()
    (folder / "cut.mkv").write_bytes(whole[: len(whole) // 3])
    evidence = watch(folder, replace(figures[0], path=folder / "cut.mkv"))
    assert 8 < evidence.end < 14
    assert any(note.urgent and "The picture ends at 0:1" in note.text for note in evidence.notes)


def test_nobody_is_an_error_unless_there_is_something_else_to_measure(folder, figures):
    empty = Source("video", write_video(folder / "empty.mp4", noisy([np.full((90, 160), 99)] * 30)))
    with pytest.raises(InputError, match=r"^Nobody was found in empty\.mp4; [^\n]*$"):
        seat_views(Meeting("m", "t", (empty,)), job_in(folder))
    evidence = watch(folder, empty, Source("audio", folder / "a.wav"))
    assert not evidence.signals
    assert evidence.notes[0].urgent


def test_a_box_off_the_picture_is_refused(folder, figures):
    with pytest.raises(InputError, match=r"row 2: the box covers next to nothing .* 160×300"):
        watch(folder, replace(figures[0], box=Box(900, 0, 50, 50), where="row 2"))


def test_skeletons_from_a_table_give_the_same_signals_without_a_decoder(four, folder):
    table = four.pose.to_dataset("value").to_dataframe().reset_index()
    table.astype({"person": str}).to_csv(folder / "pose.csv", index=False)
    imported = watch(folder, Source("pose", folder / "pose.csv"))
    for name in ("head_movement", "lean", "orientation", "distance"):
        a, b = (pd.Series(e.signals[name].values.ravel()) for e in (four, imported))
        assert a.corr(b) > 0.95
    heavy = "{'av', 'cv2', 'ai_edge_litert'} & set(sys.modules)"
    script = f"import sys, teamsignals.sensing.video.gather; assert not {heavy}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_runs_own_skeletons_are_not_filtered_again(four, folder):
    with (folder / "pose.parquet").open("wb") as file:
        signal_writers(four)["pose.parquet"](file)
    imported = watch(folder, Source("pose", folder / "pose.parquet"))
    np.testing.assert_array_equal(imported.pose, four.pose)
    for name in ("head_movement", "hand_movement"):
        ours, again = four.signals[name], imported.signals[name]
        again = again.where(ours.notnull())  # the file does not say where keyframes were
        assert again.mean("time").values == pytest.approx(ours.mean("time").values, rel=0.01)


def test_two_files_of_unnamed_skeletons_hold_different_people(folder, data):
    openpose = Source("pose", data / "exports" / "openpose", rate=30)
    one = watch(folder, openpose).pose.sizes["person"]
    assert (
        watch(folder, openpose, replace(openpose, clock=Clock(0.2))).pose.sizes["person"] == 2 * one
    )
