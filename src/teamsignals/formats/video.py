"""Decoding a recording's picture: upright, in square pixels, and timed by its timestamps."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream
from numpy.typing import NDArray

from teamsignals.core.errors import InputError
from teamsignals.formats.media import open_media, picture_stream, probe, time_zero, unreadable

Pixels: TypeAlias = NDArray[Any]  # bytes: rows, columns and perhaps red, green and blue
Packet: TypeAlias = "av.Packet[Any]"

_GREY_PIXELS = 960  # the longer side of the grey picture, at most
_PLANAR = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in ("420", "422", "444")}
_RATE_PACKETS = 600  # whose spacing gives the frame rate; headers often state another
_FIELD_RATE = 40.0  # Hz: an interlaced stream that is faster holds one field in a packet
_GOLDEN = 0.618034  # its multiples spread evenly over 0 to 1 and never repeat
_LONGEST_WALK = 1.5  # s that a sparse look decodes to reach a frame that is no keyframe
_BT601 = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])  # Y, Cb, Cr to RGB


@dataclass(frozen=True)
class Video:
    """A file's picture: its upright size in square pixels, and its usual frames a second."""

    path: Path
    width: int
    height: int
    rate: float
    duration: float
    turns: int  # quarter turns, anticlockwise, that set a stored frame upright

    @cached_property
    def grey_size(self) -> tuple[int, int]:
        """Width and height of `Frame.grey`."""
        width, height = self.width, self.height
        while max(width, height) > _GREY_PIXELS:
            width, height = width // 2, height // 2
        return width, height


class Frame:
    """A decoded picture, `time` seconds into its file. Only what is asked for is converted."""

    def __init__(self, video: Video, stored: VideoFrame, time: float) -> None:
        self.video, self.time, self.key = video, time, stored.key_frame
        if stored.format.name not in _PLANAR:
            stored = stored.reformat(format="yuv420p", threads=1)
        self._full = stored.color_range == ColorRange.JPEG or "j" in stored.format.name
        self._planes = [
            np.ndarray((p.height, p.width), np.uint8, memoryview(p), strides=(p.line_size, 1))
            for p in stored.planes
        ]
        self._grey: Pixels | None = None

    @property
    def grey(self) -> Pixels:
        """The upright picture in grey levels from 0 to 255, at `video.grey_size`."""
        if self._grey is None:
            size = self.video.grey_size[:: -1 if self.video.turns % 2 else 1]
            grey = shrink(self._planes[0], 2 * size[0] - 1, 2 * size[1] - 1)
            if grey.shape[::-1] != size:
                grey = cv2.resize(grey, size)
            grey = relit(grey, *((1, 0) if self._full else (255 / 219, -16 * 255 / 219)))
            self._grey = np.ascontiguousarray(np.rot90(grey, self.video.turns))
        return self._grey

    def thumbnail(self, width: int, height: int) -> Pixels:
        """A cheap sample of the brightness as stored, good only for comparing frames."""
        return cv2.resize(self._planes[0], (width, height))

    def colour(self, region: Sequence[float], width: int, height: int) -> Pixels:
        """The part x, y, width, height of the upright picture as RGB; black beyond its edge."""
        x, y, across, down = region
        # From a pixel of the result to shares of the upright picture, then of the stored one.
        step_x, step_y = across / width, down / height
        shares = np.array([[step_x, 0, x + step_x / 2], [0, step_y, y + step_y / 2]])
        shares /= [[self.video.width], [self.video.height]]
        for _ in range(self.video.turns):
            shares = np.array([[0, 0, 1] - shares[1], shares[0]])
        black = (0 if self._full else 16, 128, 128)
        planes = [
            cv2.warpAffine(
                plane,
                shares * [[plane.shape[1]], [plane.shape[0]]] - [0, 0, 0.5],
                (width, height),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderValue=(level,),
            )
            for plane, level in zip(self._planes, black, strict=True)
        ]
        to_rgb = _BT601 if self._full else _BT601 * [255 / 219, 255 / 224, 255 / 224]
        return cv2.transform(cv2.merge(planes), np.column_stack([to_rgb, -to_rgb @ black]))


def shrink(picture: Pixels, width: int, height: int) -> Pixels:
    """`picture`, halved until either side fits. Halving is the one fast way to average pixels."""
    while picture.shape[1] > width and picture.shape[0] > height:
        rows, columns = picture.shape[0] // 2, picture.shape[1] // 2
        picture = cv2.resize(
            picture[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA
        )
    return picture


def relit(picture: Pixels, gain: float, offset: float) -> Pixels:
    """Grey levels times `gain` plus `offset`, held within 0 to 255."""
    return cv2.addWeighted(picture, gain, picture, 0, offset)


def open_video(path: Path) -> Video:
    """Describe the picture of `path`, or say in one sentence why there is none."""
    media = probe(path)
    with open_media(path) as container:
        stream = picture_stream(container)
        if stream is None:
            raise InputError(f"{path.name} holds sound but no picture; give it the kind audio.")
        packets = list(islice(_packets(container, stream), _RATE_PACKETS))
        stamps = [stamp for stamp in map(_stamp, packets) if stamp is not None]
        first = next(_decoded(stream, iter(packets)), None) if stream.codec_context else None
        if first is None:
            raise unreadable(path)
        return describe(path, stream, first, stamps, media.duration)


def describe(
    path: Path, stream: VideoStream, first: VideoFrame, stamps: Sequence[float], duration: float
) -> Video:
    """The picture of an open `stream`, from its `first` frame and the `stamps` of some, in s."""
    steps = np.diff(np.unique(stamps))
    if len(steps):
        usual = np.quantile(steps, 0.5, method="lower")
        rate = 1 / float(steps[np.abs(steps - usual) <= 0.3 * usual].mean())
    else:
        rate = 1 / duration
    if first.interlaced_frame and rate > _FIELD_RATE:
        rate /= 2
    width, height = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
    turns = round(first.rotation / 90) % 4
    if turns % 2:
        width, height = height, width
    return Video(path, width, height, rate, duration, turns)


def read_frames(video: Video, start: float = 0.0) -> Generator[Frame, None, None]:
    """Frames in order, from a keyframe at or before `start` for as far as they can be decoded."""
    margin = 0.0
    with ExitStack() as opened:
        while True:
            container = opened.enter_context(open_media(video.path))
            stream = picture_stream(container)
            assert stream is not None
            zero, packets = time_zero(container), _packets(container, stream)
            if start - margin <= 0:
                break
            # MPEG streams have no index, so a seek may land anywhere near its target.
            with suppress(av.FFmpegError):
                container.seek(round((zero + start - margin) * av.time_base))
                key = next((packet for packet in packets if packet.is_keyframe), None)
                if key and (stamp := _stamp(key)) is not None and stamp - zero <= start:
                    packets = chain([key], packets)
                    break
            opened.close()
            margin = 2 * margin or 1.0
        last = -np.inf
        for stored in _decoded(stream, packets):
            pts, late = stored.best_effort_timestamp, 0.0
            if container.format.name == "avi":  # it stores only when a frame is decoded
                pts, late = stored.dts, stream.codec_context.reorder_depth / video.rate
            if pts is None or not stream.time_base:
                time = max(last + 1 / video.rate, 0.0)
            else:
                time = float(pts * stream.time_base) - late - zero
            if time > last:
                yield Frame(video, stored, last := time)


def sparse_frames(video: Video, count: int) -> Iterator[Frame]:
    """Up to `count` frames from all over the recording, each soon after a keyframe.

    They are unevenly spaced, or a clip that loops would show the same picture in all of them.
    """
    last = keyframe = -np.inf
    spacing = video.duration / count
    with ExitStack() as opened:
        frames: Iterator[Frame] = iter(())
        for look in range(count):
            uneven = (look + 1) * _GOLDEN % 1
            wanted = (look + 0.3 + 0.2 * uneven) * spacing
            fresh = read_frames(video, wanted)
            first = next(fresh, None)
            if first and first.time > max(last, keyframe):
                opened.close()
                frames, keyframe = chain([first], opened.enter_context(closing(fresh))), first.time
                until = keyframe + uneven * _LONGEST_WALK
            else:
                fresh.close()
                until = last + _LONGEST_WALK
            until = min(until, wanted + 0.3 * spacing * uneven)
            if frame := next((later for later in frames if later.time >= until), None):
                last = frame.time
                yield frame


def _stamp(packet: Packet) -> float | None:
    pts = packet.dts if packet.pts is None else packet.pts
    return None if pts is None or not packet.time_base else float(pts * packet.time_base)


def _packets(container: InputContainer, stream: VideoStream) -> Iterator[Packet]:
    with suppress(av.FFmpegError):  # a damaged file ends here, and the caller says where
        yield from (packet for packet in container.demux(stream) if packet.size)


def _decoded(stream: VideoStream, packets: Iterator[Packet]) -> Iterator[VideoFrame]:
    stream.codec_context.thread_count = 1  # threads over pieces of time cost less
    for packet in chain(packets, [None]):
        try:
            yield from stream.codec_context.decode(packet)
        except av.FFmpegError:
            continue  # a damaged packet leaves a gap
