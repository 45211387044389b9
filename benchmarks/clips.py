"""Long videos for benchmarks: real clips played forward and back, made once under .work."""

import cv2
import numpy as np
from commands import DATA, WORK
from video_files import noisy, read_pictures, repeat_video, write_video

# File, frames read (every nth), how often each is shown, and seconds of one pass forward and back.
CLIPS = {"busy": ("four-people.mp4", 2, 1, 20), "quiet": ("classroom.gif", 1, 2, 6)}
SIZE = 1920, 1080


def recording(clip, seconds):
    """1080p30 of four people, who pass leaflets round (`busy`) or sit and listen (`quiet`)."""
    name, every, shown, loop_seconds = CLIPS[clip]
    loop, path = (WORK / f"{clip}-1080p{part}.mp4" for part in ("", f"-{seconds}s"))
    WORK.mkdir(exist_ok=True)
    if not loop.exists():
        frames = read_pictures(DATA / "video" / name, every)[: 15 * loop_seconds // shown]
        frames += frames[::-1]
        pairs = zip(frames, frames[1:] + frames[:1], strict=True)
        steps = np.arange(shown) / shown
        blended = (cv2.addWeighted(a, 1 - k, b, k, 0) for a, b in pairs for k in steps)
        scaled = (cv2.resize(frame, SIZE, interpolation=cv2.INTER_CUBIC) for frame in blended)
        write_video(loop, scaled, 30, preset="medium", crf=23)
    return path if path.exists() else repeat_video(loop, path, seconds // loop_seconds)


def close_up(talker, seconds):
    """One talker as a 720p25 webcam would show them, with a sensor's noise. A pass is 6 s."""
    loop, path = (WORK / f"close-up-{talker}{part}.mp4" for part in ("", f"-{seconds}s"))
    if not loop.exists():
        frames = read_pictures(DATA / "talking-heads" / f"grid-{talker}.mpg", size=(900, 720))[:75]
        wide = (cv2.copyMakeBorder(f, 0, 0, 190, 190, cv2.BORDER_REPLICATE) for f in frames)
        frames = list(wide)
        write_video(loop, noisy(frames + frames[::-1], 2), 25, crf=23)
    return path if path.exists() else repeat_video(loop, path, seconds // 6)
