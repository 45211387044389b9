"""Video

The stock way is OpenCV's decoding and frame differencing, with `mediapipe` 0.10.14 Pose at 15
frames a second on each seat that we found. The long videos are real clips played forward and back.
Sampling and optical flow were tuned on `four-people.mp4`. Joints are compared with the pose model
run on every frame, and one that we lack is a miss.
"""

import subprocess
import venv
from functools import partial

import numpy as np
import pandas as pd
from clips import recording
from commands import DATA, HERE, WORK, run
from sound_files import write_sound
from staged_room import real_voices, staged_room
from timed.rows import PEER, Row, costs_at_most, faster
from video_files import remux

import teamsignals

WRISTS, LEAST_WRISTS = (15, 16), 0.92


def stock(video, ours):
    """The stock program, which is given the seats that we found."""
    python = WORK / "stock-video" / "bin" / "python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "mediapipe==0.10.14"], check=True)
    run(python, "-c", "import mediapipe")  # so that it has its bytecode too
    seats = pd.read_csv(ours / "recordings.csv").query("kind == 'video'")
    seats = seats[seats.path.str.endswith(video.name)]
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


def with_sound(bench, video, seconds):
    """The same picture, with four real voices that are no one's in it."""
    wave, _ = staged_room(real_voices(DATA), seconds, bench.seed)
    sound = write_sound(bench.folder() / "room.m4a", wave, codec="aac")
    return remux(bench.folder() / "heard.mp4", video, sound)


def conversations(bench):
    """The real clips with sound, as one run of ours and one stock run for each."""
    clips = sorted(set(DATA.glob("conversations/*.mp4")) - {DATA / "conversations/debate-cuts.mp4"})
    out = bench.folder()
    ours = bench.command("analyze", *clips, "--each", out=out)
    theirs = sum(run(*stock(clip, out)).cpu for clip in clips)
    return faster("six real conversations of 10–45 s, with voices and linking", ours, theirs)


def rows(bench):
    bench.call(teamsignals.analyze, DATA / "video" / "classroom.gif")

    def beside(case, video, target, out, python=True):
        return bench.beside(case, video, partial(stock, video, out), target, out, python)

    clip, out = DATA / "video" / "four-people.mp4", bench.folder()
    yield from beside("`four-people.mp4` as it is, 10 s of 720p60", clip, PEER, out)
    yield agreement(bench, clip, out)
    for case, clip, target in ("four busy people", "busy", 4), ("four sitting still", "quiet", 8):
        yield from beside(f"{case}, 1 min of 1080p30", recording(clip, 60), target, bench.folder())
    if not bench.small:
        yield conversations(bench)
        video, case = recording("busy", 600), "four busy people, 10 min of 1080p30"
        silent = yield from beside(case, video, 5, bench.folder(), python=False)
        heard = bench.command("analyze", with_sound(bench, video, 600))
        yield costs_at_most("the same with voices, beside none", heard, silent.cpu, 1.25)
