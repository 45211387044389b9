"""Whether head speed, nods and orientation repeat: python benchmarks/heads.py [real] [planted]

`real` analyzes each real clip, and again after saving it at CRF 28 with every box moved 10 pixels
right and down. `planted` draws nods into three of them, and does the same at smaller and smaller
sizes, with the limit on the size of a face lifted.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import av
import numpy as np
import pandas as pd
from commands import DATA
from planted_nods import matched, nod, plan_nods
from video_files import write_video

from teamsignals.core.cache import Cache
from teamsignals.core.intervals import duration
from teamsignals.core.settings import Settings
from teamsignals.core.study import Box, Meeting, Source
from teamsignals.formats.media.video import open_video
from teamsignals.sensing.job import Job
from teamsignals.sensing.video import signals
from teamsignals.sensing.video.gather import gather
from teamsignals.sensing.video.landmarks import HEAD, body_size

TUNED_ON = ["four-people", "table-pair", "three-tiles", "standing-pair"]
HELD_OUT = ["stage-pair", "four-tiles", "debate-wide", "classroom"]
SHOULDER_WIDTHS = [120, 56, 34, 22]  # pixels, to which the clips with planted nods are scaled
MOVED = 10  # pixels


def saved(source, path, crf, scale=1.0, draw=lambda picture, time: None):
    """Save a clip again, at 30 frames a second at most. `draw` may alter each picture."""
    video = open_video(source)
    every = 2 if video.rate > 50 else 1
    size = [2 * round(side * scale / 2) for side in (video.width, video.height)]

    def pictures():
        with av.open(str(source)) as container:
            for index, frame in enumerate(container.decode(video=0)):
                if index % every == 0:
                    picture = frame.reformat(*size, "rgb24", interpolation="AREA").to_ndarray()
                    draw(picture, index / video.rate)
                    yield picture

    return write_video(path, pictures(), round(video.rate / every), crf=crf, g=70)


def watch(job, *rows):
    return gather(Meeting("m", "t", rows), job)


def boxed(job, found, path, scale=1.0, moved=0):
    """Analyze `path` with the people and boxes that were `found`."""

    def box(row):
        return Box(*np.rint(np.add(row.box, [moved, moved, 0, 0]) * scale).astype(int).tolist())

    return watch(job, *(replace(row, path=path, box=box(row)) for row in found.sources))


def series(evidence, name, person):
    signal = evidence.signals.get(name)
    if signal is None or person not in signal.person:
        return pd.Series([np.nan])
    return pd.Series(signal.sel(person=person).values)


def nods(evidence, person):
    return evidence.events["nods"].spans(person) if "nods" in evidence.events else []


def compared(a, b):
    """A row for each person. `measured` is the share of their skeleton's time with a head speed."""
    for person in a.pose.person.values.tolist():
        size = body_size(a.pose.sel(person=person).values)
        speed, orientation = (
            [series(each, name, person) for each in (a, b)]
            for name in ("head_movement", "orientation")
        )
        observed = a.events["nods"].observed.get(person) if "nods" in a.events else None
        seen = np.isfinite(size).sum()
        yield {
            "person": person,
            "shoulders": np.nanmedian(size),
            "measured": speed[0].count() / seen,
            "speed r": speed[0].corr(speed[1]),
            "orientation r": orientation[0].corr(orientation[1]),
            "orientation error": (orientation[0] - orientation[1]).abs().mean(),
            "nods seen": 0.0 if observed is None else duration(observed) * 15 / seen,
            "nods": len(nods(a, person)),
            "again": len(nods(b, person)),
            "both": matched(nods(a, person), nods(b, person)),
        }


def clip(name):
    return next(path for path in DATA.glob(f"*/{name}.*") if path.suffix != ".csv")


def real(folder, job):
    for name in TUNED_ON + HELD_OUT:
        found = watch(job, Source("video", clip(name)))
        again = boxed(job, found, saved(clip(name), folder / f"{name}.mp4", 28), moved=MOVED)
        for row in compared(found, again):
            yield {"group": "tuned on" if name in TUNED_ON else "held out", "clip": name} | row


def planted(folder, job):
    random = np.random.default_rng(0)
    for name in TUNED_ON[:3]:
        found = watch(job, Source("video", clip(name)))
        pose = found.pose.interpolate_na("time", method="nearest", fill_value="extrapolate")
        people, widths = pose.person.values.tolist(), np.median(body_size(pose.values), axis=0)
        bouts = [plan_nods(found.end, random) for _ in people]
        heads = pose.values[:, :, HEAD, :2].mean(axis=2)
        largest = SHOULDER_WIDTHS[0] / np.median(widths)

        def draw(picture, time, bouts=bouts, heads=heads * largest, widths=widths * largest):
            tick = min(round(time * 15), len(heads) - 1)
            for each in zip(bouts, heads[tick], widths, strict=True):
                nod(picture, time, *each)

        source = saved(clip(name), folder / f"{name}-nods.mp4", 10, largest, draw)
        for width in SHOULDER_WIDTHS:
            scale = width / SHOULDER_WIDTHS[0]
            paths = (saved(source, folder / f"{name}-{width}-{q}.mp4", q, scale) for q in (20, 28))
            with patch.object(signals, "_MIN_SHOULDER_WIDTH", 0):
                a, b = (
                    boxed(job, found, path, largest * scale, moved)
                    for path, moved in zip(paths, (0, MOVED), strict=True)
                )
            for row in compared(a, b):
                truth = bouts[people.index(row["person"])]
                hits = matched(nods(a, row["person"]), truth)
                yield {"group": width, "clip": name} | row | {"planted": len(truth), "found": hits}


def main():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job = Job(Settings(), Cache(folder / "cache"), 1)
        for part in (real, planted):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                table = pd.DataFrame(part(folder, job))
                groups = table.groupby("group", sort=False)
                totals = groups[table.select_dtypes(int).columns.difference(["group"])].sum()
                totals["nods F1"] = 2 * totals.both / (totals.nods + totals.again)
                totals[["least speed r", "median"]] = groups["speed r"].agg(["min", "median"])
                print(table.round(2).to_string(), totals.round(2).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
