"""Dense trajectories

The stock way is Farnebäck's flow and HOG on the whole frame. Decoding is not counted.
"""

import cv2
from commands import DATA
from stock.trajectories import trajectories
from timed.bench import cpu
from timed.rows import faster

from teamsignals.core.signal import VIDEO_RATE
from teamsignals.core.study import Box
from teamsignals.formats.media.video import open_video, read_frames
from teamsignals.sensing.video.decode import ticks_of
from teamsignals.sensing.video.trajectories import TrajectoryExtractor

FOUR_PEOPLE = [
    (171, 202, 285, 391),
    (456, 169, 260, 388),
    (716, 177, 274, 346),
    (990, 131, 290, 423),
]
SECONDS = 2


def ours(video, seats, ticks):
    extractor = TrajectoryExtractor(video, [Box(*seat) for seat in seats])
    for tick in ticks:
        extractor.feed(tick)
    return extractor.finish()


def compared(case, path, seats):
    video = open_video(path)
    ticks = [t._replace(frames=t.frames[-1:]) for t in ticks_of(read_frames(video), video, 0)]
    ticks = ticks[: round(SECONDS * VIDEO_RATE)]
    greys = [tick.frames[-1].grey for tick in ticks]  # motion energy has paid for these
    whole = [cv2.resize(grey, (video.width, video.height)) for grey in greys]
    ours(video, seats, ticks[:20])
    stock = cpu(trajectories, whole)
    case = f"{case}, {len(ticks) / VIDEO_RATE:.0f} s of {video.height}p"
    return faster(case, cpu(ours, video, seats, ticks), stock, 20)


def rows(bench):
    cv2.setNumThreads(1)
    yield compared("four-people.mp4", DATA / "video" / "four-people.mp4", FOUR_PEOPLE)
