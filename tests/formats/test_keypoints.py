import json

import numpy as np
import pandas as pd
import pytest

from teamsignals.core.errors import InputError
from teamsignals.core.signal import POSE_VALUES
from teamsignals.core.study import Box, Source
from teamsignals.formats.keypoints import read_all_skeletons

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
    assert (len(left["P1"][0]), len(right["P2"][0])) == (1126, 1142)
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
