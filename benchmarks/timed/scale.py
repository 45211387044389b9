"""Large studies

All are simulated. Growth is timed in Python, and the rest as commands.
"""

import numpy as np
import pandas as pd
from commands import TEAMSIGNALS, run
from timed.rows import answers, fits, grows

import teamsignals

SIGNALS = ("motion", "acceleration", "turns", "nods", "codes")
MEETINGS, PEOPLE, TURNS = 1000, 5, 150


def many_meetings(bench, file_each):
    """Ten-minute meetings of turns, with a file for each meeting or for each person in it."""
    folder, rng, rows = bench.folder(), bench.rng(), []
    for number in range(MEETINGS):
        lengths = rng.lognormal(1, 0.7, TURNS)
        starts = np.cumsum(np.r_[0, (lengths + rng.normal(0.3, 0.4, TURNS)).clip(0)[:-1]])
        people = [f"T{number // 5}-{seat}" for seat in rng.integers(PEOPLE, size=TURNS)]
        turns = pd.DataFrame({"person": people, "start": starts, "end": starts + lengths}).round(2)
        for person, part in turns.groupby("person") if file_each else [("", turns)]:
            part.to_csv(folder / (name := f"m{number}{person}.csv"), index=False)
            rows.append((f"m{number}", "turns", name, person))
    recordings = pd.DataFrame(rows, columns=["meeting", "kind", "path", "person"])
    recordings.to_csv(folder / "recordings.csv", index=False)
    meetings = [(f"m{number}", f"T{number // 5}") for number in range(MEETINGS)]
    pd.DataFrame(meetings, columns=["meeting", "team"]).to_csv(folder / "meetings.csv", index=False)
    return folder


def rows(bench):
    studies = [bench.simulated(people=8, minutes=m, kinds=SIGNALS) for m in (5, 20, 200)]
    _, *seconds = (bench.call(teamsignals.analyze, study) for study in studies)
    yield grows("8 people's motion, badges, turns and nods, 20 → 200 min", *seconds)
    study = many_meetings(bench, file_each=True)
    yield answers("`check` of 5,000 rows", run(TEAMSIGNALS, "check", study), 4)
    if not bench.small:
        cost = bench.command("analyze", many_meetings(bench, file_each=False))
        yield answers("`analyze` of 1,000 meetings of turns", cost, 20)
        study = bench.simulated(people=8, minutes=240, kinds=("pose", "turns"))
        yield fits("`analyze` of 8 people's skeletons, 4 h", bench.command("analyze", study))
