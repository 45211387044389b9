"""Who is found and followed in real clips: python benchmarks/video_people.py

It prints each person's share of the time with a box, with motion energy and with a skeleton.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from commands import DATA
from video_files import read_pictures, write_video

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Source
from teamsignals.sensing.job import Job
from teamsignals.sensing.video.gather import gather

STANDING = DATA / "conversations" / "standing-pair.mp4"
CHANGES = {
    "mirrored": lambda picture: np.ascontiguousarray(picture[:, ::-1]),
    "smaller": lambda picture: cv2.resize(picture, (480, 300), interpolation=cv2.INTER_AREA),
    "larger and mirrored": lambda picture: cv2.resize(picture[:, ::-1], (1080, 676)),
}


def report(name, path, folder):
    found = gather(Meeting("m", "t", (Source("video", path),)), Job(Settings(), Cache(folder)))
    people = list(dict.fromkeys(row.person for row in found.sources))
    print(f"{name}: {len(people)} people", flush=True)
    for person in people:
        rows = (row for row in found.sources if row.person == person)
        boxed = sum(min(row.end, found.end) - max(row.start, 0) for row in rows) / found.end
        moved = found.signals["motion"].sel(person=person).notnull().mean()
        posed = found.pose.sel(person=person, value="x").notnull().any("joint").mean()
        print(f"  {person}: box {boxed:.0%}, motion energy {moved:.0%}, skeleton {posed:.0%}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for path in sorted([*DATA.glob("video/*"), *DATA.glob("conversations/*.mp4")]):
            report(path.stem, path, folder)
        pictures = read_pictures(STANDING)
        for name, change in CHANGES.items():
            path = write_video(
                folder / "a.mp4", map(change, pictures), 25, preset="ultrafast", crf=21
            )
            report(f"{STANDING.stem}, {name}", path, folder)
