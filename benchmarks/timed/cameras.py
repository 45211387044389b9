"""Close-up cameras

Real talkers as webcams would show them. The stock column is decoding them and nothing else.
"""

import av
import pandas as pd
from clips import close_up
from commands import DATA
from staged_talkers import TALKERS
from timed.bench import cpu
from timed.rows import costs_at_most

import teamsignals

MOST = 2  # times the decoding


def decode(paths):
    for path in paths:
        with av.open(str(path)) as container:
            container.streams.video[0].thread_count = 1
            for _ in container.decode(video=0):
                pass


def rows(bench):
    bench.call(teamsignals.analyze, DATA / "video" / "classroom.gif")
    for seconds in bench.sizes(6, 60)[-1:]:
        names, study = bench.rng().choice(TALKERS, 8, replace=False), bench.folder()
        paths = [close_up(name, seconds) for name in names]
        table = pd.DataFrame({"meeting": "m", "kind": "video", "path": paths, "person": names})
        table.to_csv(study / "recordings.csv", index=False)
        case, decoding = f"eight close-ups, {seconds} s of 720p25", cpu(decode, paths)
        yield costs_at_most(f"{case}: command", bench.command("analyze", study), decoding, MOST)
        own = bench.call(teamsignals.analyze, study)
        yield costs_at_most("the same: Python", own, decoding, MOST)
