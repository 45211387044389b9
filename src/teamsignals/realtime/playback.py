"""A file played in real time, through the readers that `analyze` uses."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from threading import Event
from time import monotonic

from teamsignals.formats.frames import Frame, Video
from teamsignals.formats.media import probe
from teamsignals.formats.sound import RATE, Block, read_sound
from teamsignals.formats.study_paths import absolute
from teamsignals.formats.video import open_video, read_frames
from teamsignals.realtime.feed import PATIENCE, Feed


class Playback:
    lost = ""

    def __init__(self, path: Path) -> None:
        media = probe(path)
        self.path, self.skipped = absolute(path), 0.0
        self.has_picture, self.has_sound = media.has_picture, bool(media.channels)
        self._video = open_video(self.path) if media.has_picture else None
        self._stopped = Event()

    def preview(self, apart: float) -> Iterator[Frame]:
        frames = read_frames(self._video) if self._video else ()
        return (next(own) for _, own in groupby(frames, key=lambda frame: frame.time // apart))

    def tasks(self, frames: Feed[Frame], blocks: Feed[Block]) -> list[Callable[[], None]]:
        began = monotonic()
        sound = partial(self._play_sound, blocks, began)
        if self._video is None:
            frames.close()
            return [sound]
        return [sound, partial(self._play_picture, self._video, frames, began)]

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        """Each reader closes the file itself."""

    def _play_sound(self, blocks: Feed[Block], began: float) -> None:
        with closing(blocks):
            for block in read_sound(self.path, seconds=1):
                due = began + (block.first + block.waves.shape[1]) / RATE
                if self._stopped.wait(due - monotonic()):
                    heard = round((monotonic() - began) * RATE) - block.first
                    blocks.put(Block(block.first, block.waves[:, : max(heard, 0)]), monotonic())
                    return
                blocks.put(block, due)

    def _play_picture(self, video: Video, frames: Feed[Frame], began: float) -> None:
        with closing(frames):
            reader, tried = read_frames(video), 0.0
            while frame := next(reader, None):
                now = monotonic() - began
                if now - max(frame.time, tried) > PATIENCE:  # decoding itself is too slow
                    later, tried = read_frames(video, now), now
                    if (key := next(later, None)) and key.time > frame.time:
                        self.skipped += key.time - frame.time
                        reader, frame = later, key
                if self._stopped.wait(began + frame.time - monotonic()):
                    return
                frames.put(frame, began + frame.time)
