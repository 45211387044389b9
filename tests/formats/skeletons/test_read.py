import json

import numpy as np
import pandas as pd
import pytest

from teamsignals.core import scratch
from teamsignals.core.errors import InputError
from teamsignals.core.settings import Video
from teamsignals.core.signal import POSE_VALUES
from teamsignals.core.study import Box, Source
from teamsignals.formats.skeletons.read import read_all_skeletons, skeletons_start
from teamsignals.formats.tables import parquet
from teamsignals.sensing.video.body_signals import filter_skeletons

# A body that faces the camera, in pixels from its neck, with BlazePose's number for each joint.
BODY = {
    "nose": (0, 0, -50),
    "left_eye": (2, 10, -60),
    "right_eye": (5, -10, -60),
    "left_ear": (7, 22, -55),
    "right_ear": (8, -22, -55),
    "left_shoulder": (11, 50, 0),
    "right_shoulder": (12, -50, 0),
    "left_elbow": (13, 60, 70),
    "right_elbow": (14, -60, 70),
    "left_wrist": (15, 30, 110),
    "right_wrist": (16, -30, 120),
    "left_hip": (23, 35, 160),
    "right_hip": (24, -35, 160),
}
COCO = [*BODY, "", "", "", ""]
ARMS = [
    "nose",
    "neck",
    "right_shoulder",
    "right_elbow",
    "right_wrist",
    "left_shoulder",
    "left_elbow",
    "left_wrist",
]
FACE = ["right_eye", "left_eye", "right_ear", "left_ear"]
ORDERS = {
    "BODY_25": [*ARMS, "", "right_hip", "", "", "left_hip", "", "", *FACE, *[""] * 6],
    "COCO_18": [*ARMS, "right_hip", "", "", "left_hip", "", "", *FACE],
    "BODY_25B": [*COCO, "neck", *[""] * 7],
    "HALPE_26": [*COCO, *[""] * 9],
}


def keypoints(order, x):
    places = BODY | {"neck": (None, 0, 0)}
    return np.array(
        [(x + places[n][1], 300 + places[n][2], 0.75) if n else (0, 0, 0) for n in order], float
    )


def truth(x):
    joints = np.full((25, 2), np.nan)
    for joint, across, down in BODY.values():
        joints[joint] = x + across, 300 + down
    return joints


def read(path, **columns):
    people = read_all_skeletons([Source("pose", path, **columns)])[0].people
    return {name: (time, values.reshape(-1, 25, 6)) for name, (time, values) in people.items()}


def write_openpose(folder, frames, order=ORDERS["BODY_25"], video="cam"):
    for number, places in enumerate(frames):
        people = [{"pose_keypoints_2d": keypoints(order, x).ravel().tolist()} for x in places]
        (folder / f"{video}_{number:012}_keypoints.json").write_text(json.dumps({"people": people}))
    return folder


@pytest.mark.parametrize("model", ORDERS)
def test_each_model_s_keypoints_land_on_the_right_joints(tmp_path, model):
    [(time, values)] = read(write_openpose(tmp_path, [[], [200]], ORDERS[model]), rate=25).values()
    assert time.tolist() == [0.04]
    np.testing.assert_array_equal(values[0, :, :2], truth(200))
    assert np.isnan(values[..., 2:5]).all()
    np.testing.assert_array_equal(values[0, :, 5], truth(200)[:, 0] * 0 + 0.75)


def test_people_keep_their_names_through_shuffles_absences_and_doubles(tmp_path):
    rng = np.random.default_rng(0)
    planted = np.array([200, 380, 560]) + rng.normal(0, 5, (120, 3)).round()
    planted[30:80, 0] = planted[:50, 2] = np.nan
    frames = [list(rng.permutation(row[np.isfinite(row)])) for row in planted]
    frames[60].append(420)  # the middle person, detected twice
    frames[90].append(1200)
    people = read(write_openpose(tmp_path, frames), rate=10)
    assert list(people) == ["P1", "P2", "P3"]
    for (time, values), own in zip(people.values(), planted.T, strict=True):
        np.testing.assert_allclose(time, np.flatnonzero(np.isfinite(own)) / 10)
        np.testing.assert_array_equal(values[:, 0, 0], own[np.isfinite(own)])


def test_a_row_picks_one_person(tmp_path):
    write_openpose(tmp_path, [[600, 200], [200, 600]])
    rows = [
        {"select": {"track": "1"}},
        {"select": {"person": "p2"}},
        {"box": Box(500, 0, 200, 600)},
    ]
    sources = [Source("pose", tmp_path, "Ann", rate=25, **row) for row in rows]
    for samples in read_all_skeletons(sources):
        assert list(samples.people) == ["Ann"]
        assert samples.people["Ann"].values[:, 0].tolist() == [600, 600]
    with pytest.raises(InputError, match=r"P1 \(track=0, at x = 200\) and P2"):
        read(tmp_path, person="Ann", rate=25)


def test_a_folder_s_faults_are_named(tmp_path):
    with pytest.raises(InputError, match="no numbered"):
        read(tmp_path, rate=25)
    write_openpose(write_openpose(tmp_path, [[200]]), [[600]], video="side")
    with pytest.raises(InputError, match=r"cam and side.*video=cam"):
        read(tmp_path, rate=25)
    with pytest.raises(InputError, match="column rate"):
        read(tmp_path, select={"video": "side"})
    (tmp_path / "side_000000000001_keypoints.json").write_text('{"people": [')
    with pytest.raises(InputError, match=r"1_keypoints.json is cut short"):
        read(tmp_path, select={"video": "side"}, rate=25)


def test_openpose_sample(data):
    people = read(data / "exports/openpose", rate=60)
    assert {name: len(time) for name, (time, _) in people.items()} == {"P1": 60, "P2": 60, "P3": 58}
    # The sample is BODY_25B, so its sixth keypoint is the left shoulder and its seventh the right.
    time, values = people["P3"]
    np.testing.assert_allclose(
        values[time == 0.5][0, [11, 12], :2], [[658, 626], [563, 516]], atol=1
    )
    assert np.isnan(people["P2"][1][0, 12]).all()  # written as 0, 0, 0
    for _, values in people.values():
        assert np.nanmax(np.abs(np.diff(values[:, 11, :2], axis=0))) < 40


def test_yolo_sample_whose_person_column_is_only_an_order(data):
    path = data / "exports/yolo-keypoints.csv"
    left, right = (read(path, rate=25, select={"track": n}) for n in "01")
    assert (len(left["P1"][0]), len(right["P2"][0])) == (1120, 1142)
    assert left["P1"][1][:, 11:13, 0].max() < 900 < right["P2"][1][:, 11:13, 0].min()
    table = pd.read_csv(path).query("frame == 80 and person == 1").set_index("keypoint")
    time, values = left["P1"]
    np.testing.assert_allclose(values[time == 3.2][0, [11, 16], :2], table.loc[[5, 10], ["x", "y"]])
    assert not (values[..., :2] == 0).all(axis=-1).any()


def test_yolo_labels_keep_the_tracker_s_numbers(tmp_path):
    for frame in (1, 2):
        lines = [
            [0, 0.5, 0.5, 0.1, 0.1, *(keypoints(COCO, x) / (1000, 500, 1)).ravel(), 0.9, track]
            for x, track in [(600, 3), (200, 7)]
        ]
        text = "\n".join(" ".join(map(str, line)) for line in lines)
        (tmp_path / f"clip_{frame}.txt").write_text(text)
    with pytest.raises(InputError, match="size=1920x1080"):
        read(tmp_path, rate=25)
    time, values = read(tmp_path, rate=25, select={"size": "1000x500", "track": "3"})["P2"]
    assert time.tolist() == [0, 0.04]
    np.testing.assert_allclose(values[1, :, :2], truth(600), rtol=1e-6)


def pose_table():
    values = np.random.default_rng(0).uniform(10, 500, (4, 2, 25, 6)).astype(np.float32)
    values[1, 0, 15, :5] = np.nan
    keys = [np.arange(4) / 15, ["007", "1"], range(25)]
    index = pd.MultiIndex.from_product(keys, names=["time", "person", "joint"])
    return values, pd.DataFrame(values.reshape(-1, 6), index, list(POSE_VALUES)).reset_index()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_our_own_table_reads_back_exactly(tmp_path, suffix):
    values, table = pose_table()
    path = tmp_path / f"pose.{suffix}"
    getattr(table.sample(frac=1, random_state=0), f"to_{suffix}")(path, index=False)
    people = read(path)
    np.testing.assert_array_equal(np.stack([people["007"][1], people["1"][1]], axis=1), values)
    assert read_all_skeletons([Source("pose", path)])[0].rate == pytest.approx(15)
    assert list(read(path, person="1")) == ["1"]


@pytest.mark.parametrize("order", ["time", "joint", "x"])
def test_a_table_is_read_in_batches_into_a_file(tmp_path, monkeypatch, order):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 70)
    monkeypatch.setattr(scratch, "_MAX_HELD_BYTES", 0)
    monkeypatch.setattr(scratch, "_BLOCK_BYTES", 2000)
    (values, table), path = pose_table(), tmp_path / "pose.parquet"
    table = table.sort_values(order, kind="stable")
    table.to_parquet(path, index=False)
    people = read(path)
    np.testing.assert_array_equal(np.stack([people["007"][1], people["1"][1]], axis=1), values)
    pd.concat([table, table[:1].assign(x=1)]).to_parquet(path, index=False)
    with pytest.raises(InputError, match="row 201: another row has the same time"):
        read(path)
    pd.concat([table, table[:1].assign(person="Z")]).to_parquet(path, index=False)
    with pytest.raises(InputError, match="row 201: Z has no other row"):
        read(path)


def test_people_who_are_not_told_apart_are_refused(tmp_path):
    pose_table()[1].drop(columns="person").to_csv(path := tmp_path / "pose.csv", index=False)
    with pytest.raises(InputError, match="row 2: another row has the same time, person and joint"):
        read(path)


@pytest.mark.parametrize("spelling", ["{axis}_{name}", "{name}_{axis}", "{axis}{number}", "long"])
def test_mediapipe_tables(tmp_path, spelling):
    names = {joint: name.upper() for name, (joint, _, _) in BODY.items()}
    shares = np.vstack([truth(200) / (1000, 500), np.full((8, 2), np.nan)])
    rows = [
        {"time": time, "landmark": j, "x": x, "y": y, "z": -0.5, "visibility": 0.5}
        for time in (0, 40, 80)
        for j, (x, y) in enumerate(shares)
    ]
    table = pd.DataFrame(rows)
    if spelling != "long":
        table = table.pivot(index="time", columns="landmark")
        table.columns = [
            spelling.format(axis=axis, name=names.get(j, f"OTHER_{j}"), number=j)
            for axis, j in table.columns
        ]
    table.to_csv(path := tmp_path / "body.csv", index=spelling != "long")
    with pytest.raises(InputError, match="unit=ms"):
        read(path)
    time, values = read(path, person="Ann", select={"size": "1000x500", "unit": "ms"})["Ann"]
    assert time.tolist() == [0, 0.04, 0.08]
    np.testing.assert_allclose(values[2, :, :2], truth(200), rtol=1e-6)
    assert values[0, 11, 5] == 0.5


def test_mediapipe_holistic_s_face_is_never_taken_for_the_body(tmp_path):
    body = np.vstack([truth(200), np.full((8, 2), 50)])
    points = np.vstack([body, np.full((468, 2), 70)])

    def saved(names):
        cells = {
            f"{n}_{a}": [v] * 3
            for n, xy in zip(names, points, strict=True)
            for a, v in zip("xy", xy, strict=True)
        }
        pd.DataFrame({"time": [0, 0.1, 0.2], **cells}).to_csv(tmp_path / "h.csv", index=False)
        return tmp_path / "h.csv"

    path = saved([*(f"pose_{i}" for i in range(33)), *(f"face_{i}" for i in range(468))])
    np.testing.assert_allclose(read(path, person="A")["A"][1][0, :, :2], truth(200))
    path = saved(range(1, 502))
    with pytest.raises(InputError, match="Write model=NAME"):
        read(path)
    values = read(path, person="A", select={"model": "blazepose"})["A"][1]
    np.testing.assert_allclose(values[0, :, :2], truth(200))


def test_a_name_mistyped_in_one_row_is_no_further_person(tmp_path):
    rows = "".join(f"{i / 10},{name},0,50,50\n" for i, name in enumerate(["Ann"] * 3 + ["Ann."]))
    (tmp_path / "p.csv").write_text(f"time,person,joint,x,y\n{rows}")
    with pytest.raises(InputError, match=r"row 5: Ann\. has no other row.*Did you mean Ann"):
        read(tmp_path / "p.csv")


LEGS = {"hips": (None, 0, 160), "chest": (None, 0, 10), "knee": (None, 0, 300)}
LEGS["foot"] = None, 0, 440
MESH = {"eye_corner": (None, -15, -60), "in_face": (None, 4, -45)}
BLAZEPOSE = [
    *("nose", "in_face", "left_eye", "in_face", "in_face", "right_eye", "eye_corner"),
    *(
        "left_ear",
        "right_ear",
        "in_face",
        "in_face",
        *list(BODY)[5:11],
        *[""] * 6,
        *list(BODY)[11:],
    ),
]
H36M = [
    *("hips", "right_hip", "knee", "foot", "left_hip", "knee", "foot", "", "chest", "", ""),
    *("left_shoulder", "left_elbow", "left_wrist", "right_shoulder", "right_elbow", "right_wrist"),
]


def long_table(path, order, column="keypoint", first=0, undetected=True, times=(0, 0.1, 0.2)):
    places = BODY | LEGS | MESH | {"neck": (None, 0, 0), "": (None, -200, -300)}
    rows = [
        (time, "Ann", first + number, 200 + places[name][1], 300 + places[name][2])
        for time in times
        for number, name in enumerate(order)
        if name or undetected
    ]
    table = pd.DataFrame(rows, columns=["time", "person", column, "x", "y"])
    getattr(table, f"to_{path.suffix[1:]}")(path, index=False)
    return table


@pytest.mark.parametrize("undetected", [True, False], ids=["every row", "detected only"])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("column", ["joint", "keypoint", "landmark"])
@pytest.mark.parametrize("model", [*ORDERS, "COCO", "BLAZEPOSE", "BLAZEPOSE_ARMS"])
def test_numbered_keypoints_are_the_same_joints_under_any_header_and_numbering(
    tmp_path, model, column, first, undetected
):
    orders = {"COCO": COCO, "BLAZEPOSE": BLAZEPOSE, "BLAZEPOSE_ARMS": BLAZEPOSE[:17]}
    order = (ORDERS | orders)[model]
    long_table(path := tmp_path / "p.csv", order, column, first, undetected)
    joints = [BODY[name][0] for name in order if name in BODY]
    np.testing.assert_array_equal(read(path)["Ann"][1][0, joints, :2], truth(200)[joints])


def test_seventeen_keypoints_that_start_at_the_hips_are_not_coco_s(tmp_path):
    long_table(path := tmp_path / "p.csv", H36M)
    np.testing.assert_array_equal(read(path)["Ann"][1][0, 11:, :2], truth(200)[11:])
    long_table(path, H36M, first=1)  # which is the shape of OpenPose's 18 without their nose
    with pytest.raises(InputError, match="Write model=NAME"):
        read(path)
    values = read(path, select={"model": "h36m"})["Ann"][1]
    np.testing.assert_array_equal(values[0, 11:, :2], truth(200)[11:])


@pytest.mark.parametrize(("order", "model"), [(COCO, "coco"), (ORDERS["COCO_18"], "coco_18")])
def test_a_stated_model_may_count_from_one_or_lack_its_nose(tmp_path, order, model):
    long_table(tmp_path / "a.csv", order, first=1)
    long_table(tmp_path / "b.csv", ["", *order[1:]], undetected=False)
    for name in ["a.csv", "b.csv"] if model == "coco_18" else ["a.csv"]:
        values = read(tmp_path / name, select={"model": model})["Ann"][1]
        np.testing.assert_array_equal(values[0, 1:, :2], truth(200)[1:])


@pytest.mark.parametrize("last", [10, 12])
def test_keypoints_that_show_no_model_are_refused(tmp_path, last):
    faceless = ["nose", "", "", "", "", *COCO[5 : last + 1]]
    long_table(path := tmp_path / "p.csv", faceless, "joint", undetected=False)
    with pytest.raises(InputError, match="Write model=NAME"):
        read(path)


def test_rows_and_skeletons_left_out_are_counted(tmp_path):
    table = long_table(path := tmp_path / "p.csv", COCO, times=[*np.arange(20) / 10, 5000])
    pd.concat([table, table[:2]]).to_csv(path, index=False)
    first, second = read_all_skeletons([Source("pose", path)] * 2)
    assert first.notes == (
        "Left out 2 rows of p.csv with the time, person and joint of another row.",
        "Left out 84 rows of p.csv with keypoints that no measure uses: 13, 14, 15 and 16.",
        "Left out 1 of the 21 skeletons in p.csv: timed far from all others.",
    )
    assert second.notes == ()
    write_openpose(tmp_path, [[200]] * 30 + [[200, 900]])
    [note] = read_all_skeletons([Source("pose", tmp_path, rate=10)])[0].notes
    assert "1 of the 32 skeletons" in note


def test_select_names_the_columns_of_time_and_person(tmp_path):
    table = long_table(path := tmp_path / "p.csv", COCO, times=[0, 2, 4]).assign(person=101)
    table.rename(columns={"time": "Zeit", "person": "VP"}).to_csv(path, index=False)
    with pytest.raises(InputError, match="time column=NAME"):
        read(path)
    select = {"time column": "Zeit", "person column": "VP"}
    assert read(path, select=select)["101"][0].tolist() == [0, 2, 4]
    assert read(path, select=select | {"unit": "frames"}, rate=8)["101"][0].tolist() == [
        0,
        0.25,
        0.5,
    ]


def test_rows_with_no_times_are_each_person_s_frames(tmp_path):
    (path := tmp_path / "p.csv").write_text("person,nose_x,nose_y\n" + "Ann,5,9\nBob,50,9\n" * 3)
    assert [time.tolist() for time, _ in read(path, rate=2).values()] == [[0, 0.5, 1]] * 2


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("written", ["dates", "unix ms"])
def test_dates_say_when_the_skeletons_begin(tmp_path, suffix, written):
    moments = pd.date_range("2025-03-14 09:30:10Z", periods=3, freq="250ms")
    times = moments if written == "dates" else moments.as_unit("ms").astype("int64")
    long_table(path := tmp_path / f"p.{suffix}", COCO, times=times)
    source = Source("pose", path, select={"unit": "ms"})
    [skeletons] = read_all_skeletons([source])
    assert skeletons.started_at == skeletons_start(source) == moments[0]
    assert skeletons.people["Ann"].time.tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("world", [True, False])
def test_filtered_skeletons_are_known_whichever_program_saved_them(tmp_path, suffix, world):
    rng, time = np.random.default_rng(0), np.arange(60) / 15
    raw = np.ones((60, 25, 6), np.float32)
    raw[..., :2] = np.nan_to_num(truth(200), nan=190) + rng.normal(0, 1, (60, 25, 2))
    raw[..., 2:5] = (raw[..., [0, 1, 1]] - (200, 460, 300)) / 300 if world else np.nan
    raw[10:40, 15, 5] = raw[50:53, 16, 5] = 0.1
    index = pd.MultiIndex.from_product(
        [time, ["Ann"], range(25)], names=["time", "person", "joint"]
    )
    for values, filtered in (raw, False), (filter_skeletons(time, raw, time, 15, Video()), True):
        table = pd.DataFrame(values.reshape(-1, 6), index, list(POSE_VALUES)).reset_index()
        getattr(table.round(3), f"to_{suffix}")(path := tmp_path / f"pose.{suffix}")
        assert read_all_skeletons([Source("pose", path)])[0].filtered == filtered
