"""Synchrony found among people who cannot be in step: python benchmarks/video_strangers.py

The four people of a real clip are tiled, each played forward and back at a random speed of their
own. The video is noisy, with a keyframe every second, two cuts and one more fault. Every z should
look like a draw from the standard normal. A word after the command, such as `walker`, picks cases.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from commands import DATA, TEAMSIGNALS, run
from scipy.ndimage import gaussian_filter1d
from video_files import (
    flickering,
    knocked,
    noisy,
    padded,
    read_pictures,
    stuttering,
    to_and_fro,
    write_video,
)

SECONDS = 150
CUTS = (50, 100)  # s, at which three seconds are skipped


def walked_past(pictures):
    """Every ten seconds someone crosses the room in four, in front of everyone."""
    walker = cv2.resize(
        read_pictures(DATA / "video" / "classroom.gif")[0][140:215, 292:342], (110, 220)
    )
    for index, picture in enumerate(pictures):
        wide = np.pad(picture, [(0, 0), (110, 110), (0, 0)])
        left = round(min(index % 300 / 120, 1) * (picture.shape[1] + 110))
        wide[30:, left : left + 110] = walker
        yield wide[:, 110:-110]


CASES = {
    "24 fps, stuttering": (24, 24, stuttering),
    "25 fps, stuttering": (25, 25, stuttering),
    "30 fps, stuttering": (30, 30, stuttering),
    "25 fps padded to 30": (25, 30, padded),
    "30 fps, flicker": (30, 30, flickering),
    "30 fps, knocks": (30, 30, knocked),
    "30 fps, a walker": (30, 30, walked_past),
}


def analyze(video, out):
    run(TEAMSIGNALS, "analyze", video, "--out", out, TEAMSIGNALS_CACHE=str(out.with_name("cache")))


def tiled(clip, rate, seed):
    speed = gaussian_filter1d(
        np.random.default_rng(seed).normal(size=(SECONDS * rate, 4)), rate, axis=0
    )
    played = np.cumsum(0.4 * speed / speed.std(), axis=0) * 60 / rate + [60, 200, 340, 480]
    last = len(clip) - 2
    for index, places in enumerate(to_and_fro(played + last, last)):
        if not any(0 <= index / rate - cut < 3 for cut in CUTS):
            tiles = []
            for place, left in zip(places, (75, 220, 360, 495), strict=True):
                a, b = (clip[int(place) + step][50:300, left : left + 144] for step in (0, 1))
                tiles.append(cv2.addWeighted(a, 1 - place % 1, b, place % 1, 0))
            yield np.hstack(tiles)


if __name__ == "__main__":
    clip = read_pictures(DATA / "video" / "four-people.mp4", size=(640, 360))
    for seed, (name, (taken, stored, fault)) in enumerate(CASES.items()):
        if not all(word in name for word in sys.argv[1:]):
            continue
        with TemporaryDirectory() as scratch:
            folder, pictures = Path(scratch), fault(noisy(tiled(clip, taken, seed)))
            analyze(
                write_video(folder / "a.mp4", pictures, stored, g=stored, crf=23), folder / "out"
            )
            teams = pd.read_csv(folder / "out" / "teams.csv").query(
                "scope == 'meeting' and statistic == 'mean' and measure.str.endswith('correlation')"
            )
            people = pd.read_csv(folder / "out" / "recordings.csv").person
        print(f"{name}: {people.nunique()} people in {len(people)} stays")
        print(teams.pivot_table("z", "measure", "signal").round(1), flush=True)
