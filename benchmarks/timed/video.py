"""Rooms and a call beside OpenCV and MediaPipe, and what sampling costs in accuracy."""

import subprocess
import venv
from functools import partial

import numpy as np
import pandas as pd
import staged_calls
import staged_talkers
from clips import recording
from commands import DATA, HERE, WORK
from timed.rows import Row

import teamsignals

WRISTS, LEAST_WRISTS = (15, 16), 0.92


def stock(video, ours):
    """The stock program, which is given the seats that we found."""
    python = WORK / "stock-video" / "bin" / "python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "mediapipe==0.10.14"], check=True)
    seats = pd.read_csv(ours / "recordings.csv").query("kind == 'video'")
    return python, HERE / "stock" / "video.py", video, *seats.groupby("person").box.first()


def agreement(bench, video, ours):
    """Our joints beside those of the pose model on every frame. One that we lack is a miss."""
    study, reference = bench.folder(), bench.folder()
    rows = pd.read_csv(ours / "recordings.csv")
    rows.assign(path=video).to_csv(study / "recordings.csv", index=False)
    (study / "teamsignals.toml").write_text("[video]\nevery_frame = true\n")
    bench.command("analyze", study, out=reference)
    a, b = (pd.read_parquet(next(out.glob("signals/*/pose.parquet"))) for out in (ours, reference))
    b = b[b.x.notna() & (b.visibility >= 0.5)]
    left, right = (b[b.joint == joint].set_index(["person", "time"]) for joint in (11, 12))
    width = np.hypot(left.x - right.x, left.y - right.y).groupby("person", observed=True).median()
    both = b.merge(a, "left", ["time", "person", "joint"], suffixes=("", "_ours"))
    away = np.hypot(both.x - both.x_ours, both.y - both.y_ours)
    near = away < 0.1 * width[both.person].to_numpy()
    wrists = near[both.joint.isin(WRISTS)].mean()
    return Row(
        "the same: wrists (all joints) within 0.1 shoulder width",
        f"{wrists:.1%} ({near.mean():.1%})",
        target=f"≥ {LEAST_WRISTS:.0%}",
        met=bool(wrists >= LEAST_WRISTS),
    )


def call(bench, seconds):
    """A gallery of four talkers who take turns, with their sound."""
    rng = bench.rng()
    names = rng.choice(staged_talkers.TALKERS, 4, replace=False).tolist()
    talk = staged_talkers.stage(DATA, names, np.arange(seconds // 3) % 4, seed=bench.seed)
    pictures = staged_calls.call(talk, size=(1280, 720))
    return staged_talkers.write_call(bench.folder() / "call.mp4", pictures, talk.sound)


def rooms():
    yield "four-people.mp4 as it is, 10 s of 720p60", DATA / "video" / "four-people.mp4", 4
    yield "four sitting still, 6 s of 1080p30", recording("quiet", 6), 5


def long_rooms():
    yield "four-people.mp4 looped, 2 min of 1080p30", recording("busy", 120), 4
    yield "four sitting still, 2 min of 1080p30", recording("quiet", 120), 5


def rows(bench):
    bench.call(teamsignals.analyze, DATA / "video" / "classroom.gif")
    for group in bench.sizes(rooms, long_rooms):
        for case, video, target in group():
            ours = bench.folder()
            yield from bench.beside(case, video, partial(stock, video, ours), target, ours)
            yield agreement(bench, video, ours)
    for seconds in bench.sizes(12, 120):
        video, ours = call(bench, seconds), bench.folder()
        case = f"a call of four with sound, {seconds} s of 720p25"
        yield from bench.beside(case, video, partial(stock, video, ours), out=ours)
