"""Synchrony under a camera that moves: python benchmarks/video_cameras.py [SEEDS]

The four people of a real clip are each played at a random speed of their own for 130 s, and filmed
by a simulated camera that is held in the hand or zooms. The test should seldom reject, and should
do so where half of the variance of their speeds is shared.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from commands import DATA, TEAMSIGNALS, run
from scipy.ndimage import gaussian_filter1d
from video_files import read_pictures, to_and_fro, write_video

RATE, TICKS = 15, 130 * 15
ROOM, VIEW = (704, 396), (640, 360)
COLUMNS = [238, 385, 560]  # between one person and the next


def wander(random, ticks):
    """Noise of unit variance that is smooth over so many `ticks`."""
    values = gaussian_filter1d(random.normal(size=TICKS), ticks)
    return values / values.std()


def rooms(clip, seed, shared):
    random, common = np.random.default_rng(1 + seed), wander(np.random.default_rng(999 + seed), 10)
    last, played = len(clip) - 1, []
    for _ in range(4):
        speed = 2 + 2 * ((1 - shared) ** 0.5 * wander(random, 10) + shared**0.5 * common)
        played.append(speed.clip(0.3, 6).cumsum() + random.uniform(0, 2 * last))
    for places in (last - to_and_fro(np.transpose(played), last)).astype(int):
        yield np.hstack([np.hsplit(clip[at], COLUMNS)[who] for who, at in enumerate(places)])


def filmed(pictures, camera, seed):
    random, shift, zoom = np.random.default_rng(2 + seed), np.zeros((TICKS, 2)), np.ones(TICKS)
    if camera == "handheld":
        shift = np.transpose([wander(random, 12) * sd + wander(random, 2) * 0.6 for sd in (4, 3)])
    else:
        zoom += 0.05 * (1 - np.cos(2 * np.pi * np.arange(TICKS) / RATE / 30))
    for picture, moved, step in zip(pictures, shift + np.array([8, 0]), 1 / zoom, strict=True):
        spare = ROOM - step * np.array(VIEW)
        corner = (spare / 2 + moved).clip(0, spare) + (step - 1) / 2
        matrix = np.column_stack([step * np.eye(2), corner])
        yield cv2.warpAffine(picture, matrix, VIEW, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def analyzed(pictures):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        video = write_video(folder / "a.mp4", pictures, RATE, preset="ultrafast", crf=21, g=60)
        run(TEAMSIGNALS, "analyze", video, "--out", folder / "out", TEAMSIGNALS_CACHE=scratch)
        teams = pd.read_csv(folder / "out" / "teams.csv").query(
            "scope == 'meeting' and statistic == 'mean' and measure == 'lagged_correlation'"
        )
        people = pd.read_csv(folder / "out" / "recordings.csv").person.nunique()
    return {"people": people, **teams.set_index("signal").p[["motion", "head_movement"]]}


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    clip = read_pictures(DATA / "video" / "four-people.mp4", size=ROOM)[300:]
    for camera in "handheld", "zoom":
        cases = [*((1 + seed, 0) for seed in seeds), (100, 0.5)]
        found = [analyzed(filmed(rooms(clip, *case), camera, case[0])) for case in cases]
        apart = pd.DataFrame(found[:-1])
        rejected = (apart.drop(columns="people") < 0.05).sum().to_dict()
        print(f"{camera}: four people in {(apart.people == 4).sum()} of {len(apart)}")
        print(f"  p < 0.05 among strangers: {rejected}\n  p with planted coupling: {found[-1]}")
