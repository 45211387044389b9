"""Time and memory at ten times the usual length of sound and video."""

from clips import recording
from timed.sound import headsets, microphone


def rows(bench):
    for case, stage in ("eight headsets", headsets), ("one microphone", microphone):
        yield from bench.tenfold(f"{case}, 6 → 60 min", *(stage(bench, m) for m in (1, 6, 60)))
    if not bench.small:
        videos = (recording("quiet", seconds) for seconds in (6, 360, 3600))
        yield from bench.tenfold("four sitting still in 1080p30, 6 → 60 min", *videos)
