"""How often the names that the app suggests are right, on real voices and real faces.

    python benchmarks/names.py DATA

A team is a set of clips that share people. Each clip in turn is the named one, and each other clip
the next meeting. Voices are cut by the reference turns. Faces are from a video's first and last
third, so they are of one day, and the seat tells who is who.
"""

import sys
from collections import Counter
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pandas as pd

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Source
from teamsignals.formats.media.container import probe
from teamsignals.report.editor import portraits, spoken_alone
from teamsignals.sensing import recognition
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.gather import seat_views

# Each team's clips, as a recording and a start and an end in seconds.
VOICES = {
    "tuning": [
        [(f"trn0{n}", 0, 30) for n in (0, 1, 2, 3)],
        [("ami-four", 0, 47), ("ami-four", 47, 94)],
    ],
    "held out": [
        [(f"trn0{n}", 0, 30) for n in (7, 8)],
        [(f"trn0{n}", 0, 30) for n in (6, 9)],
        [("trn04", 0, 15), ("trn04", 15, 30)],
        [("trn05", 0, 15), ("trn05", 15, 30)],
        [("sales-call", start, start + 100) for start in (0, 230, 460)],
    ],
}
FACES = {
    "tuning": ["conversations/three-tiles.mp4", "conversations/table-pair.mp4"],
    "held out": [
        "conversations/four-tiles.mp4",
        "conversations/stage-pair.mp4",
        "video/four-people.mp4",
    ],
}


def heard(data, name, start, end, cache):
    """Each person's voice and no look."""
    if name.startswith("trn"):
        path = data / "one-microphone" / f"{name}.wav"
        rttm = pd.read_csv(path.with_name("turns.rttm"), sep=" ", header=None)
        rttm = rttm[rttm[1] == name]
        turns = pd.DataFrame({"person": rttm[7], "start": rttm[3], "end": rttm[3] + rttm[4]})
    else:
        path = next(p for p in (data / "longer-talk").glob(f"{name}.*") if p.suffix != ".csv")
        turns = pd.read_csv(next(path.parent.glob(f"{name}*.csv")))
        turns["end"] += 0.25 * (name == "sales-call")  # joins its words
    turns[["start", "end"]] = turns[["start", "end"]].clip(start, end)
    meeting = Meeting(name, name, (Source("audio", path),))
    result = SimpleNamespace(tables=SimpleNamespace(turns=turns))
    people = {}
    for person in turns["person"].unique():
        clips = recognition.clips_of(meeting, person, spoken_alone(result, person, 10))
        if voice := recognition.voice_of(list(clips), cache):
            people[person] = voice, None
    return people


def seen(path, third, cache):
    """Each person's look and no voice, by their place from the left and the top."""
    start = third * probe(path).duration / 3
    span = {"start": start, "end": start + probe(path).duration / 3}
    meeting = Meeting("m", "m", (Source("video", path),), **span)
    views = seat_views(meeting, Job(Settings(), cache))
    return {
        person: (None, recognition.look_of(views[portrait.view], portrait.square))
        for person, portrait in portraits(views).items()
    }


def outcomes(teams):
    """Count the suggestions, also with each person in turn missing from the named meeting."""
    counts = Counter()
    for named, following in (pair for team in teams for pair in permutations(team, 2)):
        for absent in [None, *named.keys() & following.keys()]:
            known = [person for person in named if person != absent]
            sightings = [recognition.Sighting("a", person, *named[person]) for person in known]
            sightings += [recognition.Sighting("b", "", *cues) for cues in following.values()]
            numbers = recognition.same_people(sightings)
            names = dict(zip(numbers, known, strict=False))
            for person, number in zip(following, numbers[len(known) :], strict=True):
                guess = names.get(number)
                if person not in known and absent in (None, person):
                    counts["newcomers " + ("misnamed" if guess else "left empty")] += 1
                elif absent is None:
                    counts[{person: "right", None: "left empty"}.get(guess, "wrong")] += 1
    return dict(sorted(counts.items()))


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as folder:
        cache = Cache(Path(folder))
        for part in VOICES:
            voices = [[heard(data, *clip, cache) for clip in team] for team in VOICES[part]]
            faces = [[seen(data / name, third, cache) for third in (0, 2)] for name in FACES[part]]
            for cue, teams in (("voice", voices), ("look", faces)):
                print(f"{part}, {cue}: {outcomes(teams)}")
