"""Tiles, people and freezes in staged calls, and rooms taken for calls: python benchmarks/calls.py

The talkers are those held out of tuning; the office was not.
"""

from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from commands import DATA

from staged_calls import (  # isort: skip
    STYLES, Frozen, Off, Photo, Share, Slides, Speaker, call, door_frame, held, layout, office,
)  # fmt: skip
from staged_talkers import HELD_OUT, stage, write_call
from video_files import read_pictures, write_video

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.formats.media.video import open_video, read_frames
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.artefacts import motion_energy
from teamsignals.sensing.video.boxes import area, overlap
from teamsignals.sensing.video.decode import Step, concatenate_records, extract, plan
from teamsignals.sensing.video.motion import MotionExtractor, seated_cells
from teamsignals.sensing.video.people.calls import detect_call
from teamsignals.sensing.video.people.tiles import find_tiles

SIZE = 640, 360
QUALITIES = (23, 35)  # x264's crf: ordinary, and heavy compression
SCRIPT = {
    0: [0, 1, 2],
    4: [2, 0, 1],
    8: [2, Off(0), 1],
    11: [3, 2, 1, 0],
    15: Speaker(1, (0, 2)),
    17: Speaker(3, (0, 2)),
    19: [Photo(3), Slides(2), 1, 0],
    22: Share(),
    24: [1, 3],
}
SECONDS = 27


def frames_of(pictures, folder, crf):
    return read_frames(open_video(write_video(folder / "frames.mp4", pictures, crf=crf, g=1)))


def tiles(sources, folder):
    counts = 2, 3, 4, 5, 6, 9, 12, 16
    for name, source in sources.items():
        for crf in QUALITIES:
            cases = [(list(range(n)), style) for style in STYLES.values() for n in counts]
            pictures = [next(call(source, {0: view}, style, SIZE, 30)) for view, style in cases]
            calls = found = extra = total = 0
            for frame, (view, style) in zip(frames_of(pictures, folder, crf), cases, strict=True):
                seats, boxes = find_tiles(frame), [box for _, box in layout(view, style, SIZE)]
                right = sum(
                    area(overlap(seat, box)) >= max(0.98 * area(seat), 0.65 * area(box))
                    for seat in seats
                    for box in boxes
                )
                calls, found = calls + bool(seats), found + right
                extra, total = extra + len(seats) - right, total + len(boxes)
            print(
                f"{name}, crf {crf}: {calls} of {len(cases)} frames taken for calls, "
                f"{found} of {total} tiles found, {extra} other boxes"
            )


def rooms(folder):
    random, pictures = np.random.default_rng(2), []
    clips = [
        read_pictures(DATA / "video" / "four-people.mp4", 60),
        read_pictures(DATA / "video" / "classroom.gif", 5),
    ]
    for index in range(100):
        room = (clip := clips[index % 2])[random.integers(len(clip))]
        height, width = (np.array(room.shape[:2]) * random.uniform(0.55, 1)).astype(int)
        y, x = random.integers(np.array(room.shape[:2]) - [height, width] + 1)
        picture = cv2.resize(room[y : y + height, x : x + width], SIZE)
        for at in [[], [0.5], [1 / 3, 2 / 3], [random.uniform(0.1, 0.9)], [0.5]][index // 2 % 5]:
            picture = door_frame(picture, at, random.integers(3, 24), random.integers(256))
        if random.random() < 0.3:
            picture[:40] = picture[-40:] = 0
        pictures.append(picture)
    wrong = sum(bool(find_tiles(frame)) for frame in frames_of(pictures, folder, 23))
    print(f"rooms, four in five with posts: {wrong} of {len(pictures)} frames taken for calls")


def people(sources, folder):
    for (name, source), style, crf in zip(
        [*sources.items()] * 3, STYLES, [23, 23, 35, 35, 35, 23], strict=True
    ):
        pictures = call(source, SCRIPT, STYLES[style], SIZE)
        path = write_call(folder / "call.mp4", pictures, np.zeros(1), crf=crf)
        found = detect_call(open_video(path), Job(Settings(), Cache(folder / "cache")))
        stays, shown, pairs = (found and found.people) or [], 0, []
        for since, until in pairwise([*SCRIPT, SECONDS]):
            view = SCRIPT[since] if isinstance(SCRIPT[since], list) else []
            live = [
                t for t in (view and layout(view, STYLES[style], SIZE)) if isinstance(t[0], int)
            ]
            for time in np.arange(since + 0.025, until, 0.05):
                shown += len(live)
                pairs += held(stays, live, time).items()
        right = sum(max(pairs.count((f, who)) for f in range(len(stays) or 1)) for who in range(4))
        print(
            f"{name}, {style}, crf {crf}: {len(stays)} people of 4, {right / shown:.1%} of their "
            f"time to the right one, {(len(pairs) - right) / shown:.1%} to another or when not live"
        )


def freezes(talk, folder):
    view, style = [0, 1, 2, 3], STYLES["zoom"]
    stuck = [(2, 2.4), (4, 5), (7, 10)]
    script = {0: view} | {a: [0, Frozen(1), 2, 3] for a, _ in stuck} | {b: view for _, b in stuck}
    for crf in QUALITIES:
        pictures = islice(call(talk, script, style, SIZE), 300)
        video = open_video(write_video(folder / "frozen.mp4", pictures, 25, crf=crf))
        job = Job(Settings(), Cache(folder / "cache"))
        seats = find_tiles(next(read_frames(video)))
        (own,) = extract(video, plan(video, seats), [Step(MotionExtractor)], job)
        motion = motion_energy(concatenate_records(own), seated_cells(video, seats), tiles=True)
        frozen, time = motion.frozen[:180], np.arange(180) / 15
        found = (f"{frozen[(time > a) & (time < b), 1].mean():.0%}" for a, b in stuck)
        print(
            f"crf {crf}: of freezes of 0.4, 1 and 3 s, {', '.join(found)} left out; "
            f"of the live tiles, {np.delete(frozen, 1, axis=1).mean():.1%}"
        )


if __name__ == "__main__":
    ways = ["sway", "loop", "nod", "smile"] * 4
    talk = stage(DATA, HELD_OUT * 4, order=[0, 1, 2, 3, 0, 1, 2, 3, 0], listening=ways)
    sources = {"talkers": talk, "office": office(DATA, SECONDS)}
    with TemporaryDirectory() as scratch:
        tiles(sources, Path(scratch))
        rooms(Path(scratch))
        people(sources, Path(scratch))
        freezes(talk, Path(scratch))
