"""Tiny recordings and a tiny study, under the names that the manual uses."""

import shutil

import numpy as np
from sound_files import write_sound
from staged_talkers import TUNING, gallery, stage, write_call
from study_folders import write_files
from talk_studies import SETTINGS

MEETINGS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
COHESION = """
[cohesion]
folds = 3
repeats = 1
windows = []
permutations = 0
[cohesion.codes]
social = ["support"]
task = ["plan"]
"""


def write_recordings(folder, data):
    """Three people who say a sentence each, as a camera, a microphone and Zoom would save them."""
    talk = stage(data, TUNING[:3], tight=True)
    write_call(folder / "meeting.mp4", gallery(talk, size=(240, 192)), talk.sound)
    write_sound(folder / "meeting.wav", talk.sound[None])
    (folder / "zoom-folder").mkdir()
    shutil.copy(folder / "meeting.mp4", folder / "zoom-folder" / "video1234567890.mp4")


def write_study(folder):
    """Six teams' coded talk and scores, as they lie before `init`."""
    rng, files = np.random.default_rng(0), {}
    for meeting in MEETINGS:
        edges = np.cumsum(rng.uniform(0.5, 3, 45)).round(2)
        people = np.resize(["Ann", "Bob", "Cy"], 44)
        turns = [",".join(map(str, row)) for row in zip(people, edges, edges[1:], strict=False)]
        codes = [f"{turn},{rng.choice(['support', 'plan'])}" for turn in turns]
        files[f"{meeting}/turns.csv"] = "\n".join(["person,start,end", *turns])
        files[f"{meeting}/codes.csv"] = "\n".join(["person,start,end,code", *codes])
    scores = [f"{meeting},coach,score,{10 * n}" for n, meeting in enumerate(MEETINGS)]
    files["ratings.csv"] = "\n".join(["meeting,rater,item,value", *scores])
    files["teamsignals.toml"] = SETTINGS.replace("segment = 20", "segment = 10") + COHESION
    write_files(folder, files)
