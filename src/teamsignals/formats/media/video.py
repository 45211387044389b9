"""Decode a recording's video into frames, timed by their timestamps.

Frames are given upright and in square pixels, and are converted from YUV only on request.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, dropwhile, islice, tee
from math import atan2, degrees
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream
from numpy.typing import NDArray

from teamsignals.core.errors import InputError
from teamsignals.formats.media.container import open_media, picture_stream, probe, unreadable_error
from teamsignals.formats.media.packets import (
    Packet,
    Timeline,
    decode_packets,
    mask_stray_times,
    packets_of,
    presentation_time,
    seconds,
)

_GREY_PIXELS = 960  # the longer side of the grey picture, at most
# The bit depth of each pixel format that is read without conversion.
_BITS = {
    name.format(chroma): bits
    for name, bits in [("yuv{}p", 8), ("yuvj{}p", 8), ("yuv{}p10le", 10), ("yuv{}p12le", 12)]
    for chroma in (420, 422, 444)
}
# The shares of red and blue in brightness, by the colour space's number in ITU-T H.273.
_LUMA_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}  # BT.709 and BT.2020
_BT601 = (0.299, 0.114)  # for any other colour space

_RATE_PACKETS = 600  # packets whose spacing gives the frame rate; headers are often wrong
_FIELD_RATE = 40.0  # Hz: an interlaced stream that is faster holds one field in a packet
_WIDEST_PIXEL = 4  # times its height; a header that says more is damaged
GOLDEN = 0.618034  # the golden ratio's fraction, whose multiples spread evenly over 0 to 1
_LONGEST_DECODE = 1.5  # s decoded past a keyframe to reach a sampled frame; by convention

Pixels: TypeAlias = NDArray[Any]  # bytes: rows, columns and perhaps red, green and blue

_Timed: TypeAlias = tuple[float | None, VideoFrame]  # with its time, if it states one


@dataclass(frozen=True)
class Video:
    """A file's picture: its upright size in square pixels, and its usual frames a second."""

    path: Path
    width: int
    height: int
    rate: float
    duration: float
    turns: int  # quarter turns, anticlockwise, that set a stored frame upright
    mirrored: bool = False  # whether left and right are then swapped, as a player shows it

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
        self._stored = stored
        # An interlaced frame holds two moments, which comb whatever moves: one is kept.
        self._row_step = 2 if stored.interlaced_frame else 1
        self._planes: dict[int, Pixels] = {}
        self._grey: Pixels | None = None

    def _plane(self, index: int) -> Pixels:
        """Return the plane Y, Cb or Cr in 8 bits."""
        if index not in self._planes:
            if (name := self._stored.format.name) not in _BITS:
                self._stored = self._stored.reformat(format=(name := "yuv420p"), threads=1)
            stored, bits = self._stored.planes[index], _BITS[name]
            level = np.dtype(np.uint8 if bits == 8 else "<u2")
            shape, strides = (stored.height, stored.width), (stored.line_size, level.itemsize)
            plane: Pixels = np.ndarray(shape, level, memoryview(stored), strides=strides)
            plane = plane[:: self._row_step]
            self._planes[index] = (
                plane if bits == 8 else cv2.convertScaleAbs(plane, alpha=2.0 ** (8 - bits))
            )
        return self._planes[index]

    @property
    def _full_range(self) -> bool:
        """Whether the planes, once read, use all of 0 to 255."""
        return self._stored.color_range == ColorRange.JPEG or "j" in self._stored.format.name

    @property
    def grey(self) -> Pixels:
        """The upright picture in grey levels from 0 to 255, at `video.grey_size`."""
        if self._grey is None:
            size = self.video.grey_size[:: -1 if self.video.turns % 2 else 1]
            grey = shrink(self._plane(0), 2 * size[0] - 1, 2 * size[1] - 1)
            if grey.shape[::-1] != size:
                grey = cv2.resize(grey, size)
            # Limited range puts black at 16 and white at 235 (ITU-R BT.601).
            gain, offset = (1, 0) if self._full_range else (255 / 219, -16 * 255 / 219)
            grey = scale_levels(grey, gain, offset)
            grey = np.rot90(grey, self.video.turns)
            self._grey = np.ascontiguousarray(grey[:, ::-1] if self.video.mirrored else grey)
        return self._grey

    def thumbnail(self, width: int, height: int) -> Pixels:
        """Resize the stored luma plane cheaply, which is good only for comparing frames."""
        return cv2.resize(self._plane(0), (width, height))

    def colour(self, region: Sequence[float], width: int, height: int) -> Pixels:
        """Crop and resize a region of the upright picture, as RGB of shape (height, width, 3).

        `region` is x, y, width and height in pixels. Whatever lies beyond the picture is black.
        """
        x, y, across, down = region
        # From a pixel of the result to shares of the upright picture, then of the stored one.
        step_x, step_y = across / width, down / height
        shares = np.array([[step_x, 0, x + step_x / 2], [0, step_y, y + step_y / 2]])
        shares /= [[self.video.width], [self.video.height]]
        if self.video.mirrored:
            shares[0] = [0, 0, 1] - shares[0]
        for _ in range(self.video.turns):
            shares = np.array([[0, 0, 1] - shares[1], shares[0]])
        stored = [self._plane(index) for index in range(3)]
        black = (0 if self._full_range else 16, 128, 128)
        planes = [
            cv2.warpAffine(
                plane,
                shares * [[plane.shape[1]], [plane.shape[0]]] - [0, 0, 0.5],
                (width, height),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderValue=(level,),
            )
            for plane, level in zip(stored, black, strict=True)
        ]
        to_rgb = _to_rgb(self._stored.colorspace, self._full_range)
        return cv2.transform(cv2.merge(planes), np.column_stack([to_rgb, -to_rgb @ black]))


def shrink(picture: Pixels, width: int, height: int) -> Pixels:
    """Halve a picture until either side fits. Halving is the one fast way to average pixels."""
    while picture.shape[1] > width and picture.shape[0] > height:
        rows, columns = picture.shape[0] // 2, picture.shape[1] // 2
        picture = cv2.resize(
            picture[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA
        )
    return picture


def scale_levels(picture: Pixels, gain: float, offset: float) -> Pixels:
    """Multiply grey levels by `gain` and add `offset`, clipping to 0 to 255."""
    return cv2.addWeighted(picture, gain, picture, 0, offset)


def open_video(path: Path) -> Video:
    """Describe the picture of `path`, or raise an InputError that says why there is none."""
    media = probe(path)
    with open_media(path) as container:
        stream = picture_stream(container)
        if stream is None:
            raise InputError(f"{path.name} holds sound but no picture; give it the kind audio.")
        if not stream.codec_context:
            raise unreadable_error(path)
        packets, again = tee(islice(packets_of(container, stream, media.timeline), _RATE_PACKETS))
        first = next(decode_packets(stream, packets), None)
        del packets  # or all of them would be kept for it
        stamps = [stamp for stamp in map(presentation_time, again) if stamp is not None]
        if first is None:
            raise InputError(
                f"No picture of {path.name} can be decoded: it is damaged, was cut off, or is "
                "larger than the limit of 8K; check that it plays, and save it again."
            )
        return describe_video(path, stream, first, stamps, media.duration)


def describe_video(
    path: Path, stream: VideoStream, first: VideoFrame, stamps: Sequence[float], duration: float
) -> Video:
    """Describe an open stream from its `first` frame and some frames' `stamps` in seconds."""
    steps = np.diff(np.unique(stamps))
    if len(steps):
        median = np.quantile(steps, 0.5, method="lower")
        rate = 1 / float(steps[np.abs(steps - median) <= 0.3 * median].mean())
    else:
        rate = 1 / duration
    if first.interlaced_frame and rate > _FIELD_RATE:
        rate /= 2
    aspect = stream.sample_aspect_ratio or 1
    aspect = aspect if 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL else 1
    width, height = round(first.width * aspect), first.height
    turns, mirrored = _orientation(first)
    if turns % 2:
        width, height = height, width
    return Video(path, width, height, rate, duration, turns, mirrored)


def read_frames(
    video: Video, start: float = 0.0, *, keys: float = 0.0, due: Callable[[], float] | None = None
) -> Generator[Frame, None, None]:
    """Yield frames in order, for as far as they can be decoded.

    Parameters
    ----------
    video
        From `open_video`.
    start
        Seconds into the file. Decoding begins at a keyframe at or before this.
    keys
        If not zero, only keyframes are decoded, at least this many seconds apart.
    due
        Returns the time of the next frame wanted. Earlier non-reference frames may be skipped.
    """
    timeline, margin = probe(video.path).timeline, 0.0
    while True:
        with open_media(video.path) as container:
            stream = picture_stream(container)
            assert stream is not None
            packets = packets_of(container, stream, timeline, start - margin)
            if sought := start > margin:
                packets = dropwhile(lambda packet: not packet.is_keyframe, packets)
            # In HEVC, a frame that is marked as unneeded may still serve another layer.
            if due and stream.codec_context.name == "h264" and not _is_avi(stream):
                packets = _skipping_until_due(stream, packets, timeline, due)
            if keys:
                timed = _keyframes(stream, packets, video, timeline, keys)
            else:
                timed = mask_stray_times(
                    _timed_frames(stream, packets, video, timeline), timeline.duration
                )
            first = list(islice(timed, 1))
            # MPEG streams have no index, so a seek may land anywhere near its target.
            if not sought or any(time is not None and time <= start for time, _ in first):
                last = -np.inf
                for stated, stored in chain(first, timed):
                    time = max(last + 1 / video.rate, 0.0) if stated is None else stated
                    if time > last:
                        yield Frame(video, stored, last := time)
                return
        margin = 2 * margin or 1.0


def sparse_frames(video: Video, count: int) -> Iterator[Frame]:
    """Sample up to `count` frames from all over the recording, each soon after a keyframe.

    They are unevenly spaced, or a clip that loops would show the same picture in all of them.
    """
    last = keyframe = until = -np.inf
    spacing = video.duration / count

    def due() -> float:
        return until

    with ExitStack() as opened:
        frames: Iterator[Frame] = iter(())
        for index in range(count):
            jitter = (index + 1) * GOLDEN % 1
            wanted = (index + 0.3 + 0.2 * jitter) * spacing
            fresh = read_frames(video, wanted, due=due)
            first = next(fresh, None)
            if first and first.time > max(last, keyframe):
                opened.close()
                frames, keyframe = chain([first], opened.enter_context(closing(fresh))), first.time
                until = keyframe + jitter * _LONGEST_DECODE
            else:
                fresh.close()
                until = last + _LONGEST_DECODE
            until = min(until, wanted + 0.3 * spacing * jitter)
            if frame := next((later for later in frames if later.time >= until), None):
                last = frame.time
                yield frame


@cache
def _to_rgb(colour_space: int, full: bool) -> NDArray[np.float64]:
    """Return the 3 × 3 matrix from Y, Cb and Cr, less their black levels, to RGB."""
    red, blue = _LUMA_SHARES.get(colour_space, _BT601)
    y = np.array([red, 1 - red - blue, blue])
    from_rgb = np.array([y, ([0, 0, 1] - y) / (2 - 2 * blue), ([1, 0, 0] - y) / (2 - 2 * red)])
    return np.linalg.inv(from_rgb) * (1 if full else [255 / 219, 255 / 224, 255 / 224])


def _orientation(frame: VideoFrame) -> tuple[int, bool]:
    """Split the display matrix into quarter turns anticlockwise, and then perhaps a mirroring.

    The matrix shows the stored point (x, y) at (ax + cy, bx + dy); see libavutil/display.h.
    FFmpeg's own angle takes a mirroring for half a turn.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    mirrored = a * d < b * c
    return round(degrees(atan2(-b, -a if mirrored else a)) / 90) % 4, mirrored


def _is_avi(stream: VideoStream) -> bool:
    """Tell whether a stream is in AVI, which stores a DTS but no PTS."""
    return stream.container.format.name == "avi"


def _skipping_until_due(
    stream: VideoStream, packets: Iterable[Packet], timeline: Timeline, due: Callable[[], float]
) -> Iterator[Packet]:
    """Pass packets on, telling the decoder to skip non-reference frames before `due()`."""
    for packet in packets:
        early = packet.pts is not None and seconds(packet.pts, stream) - timeline.zero < due()
        stream.codec_context.skip_frame = "NONREF" if early else "DEFAULT"
        yield packet


def _keyframes(
    stream: VideoStream, packets: Iterator[Packet], video: Video, timeline: Timeline, apart: float
) -> Iterator[_Timed]:
    """Decode only keyframes, at least `apart` seconds apart."""
    due = -np.inf
    for packet in (packet for packet in packets if packet.is_keyframe):
        stamp = presentation_time(packet)
        if stamp is not None and due <= (time := stamp - timeline.zero) <= timeline.duration:
            due = time + apart - 0.5 / video.rate
            alone = [] if _is_avi(stream) else [(time, s) for s in decode_packets(stream, [packet])]
            stream.codec_context.flush_buffers()
            # A picture that is refreshed strip by strip is whole only some frames later.
            later = islice(_timed_frames(stream, chain([packet], packets), video, timeline), 1)
            yield from alone or (timed for timed in later if timed[0] is not None)
            stream.codec_context.flush_buffers()


def _timed_frames(
    stream: VideoStream, packets: Iterable[Packet], video: Video, timeline: Timeline
) -> Iterator[_Timed]:
    """Decode packets into frames, each with its time in the file if it has a timestamp."""
    codec, unit, avi = stream.codec_context, seconds(1, stream), _is_avi(stream)
    for stored in decode_packets(stream, packets):
        stamp = stored.dts if avi else stored.best_effort_timestamp
        late = codec.reorder_depth / video.rate if avi else 0.0
        yield None if stamp is None else stamp * unit - late - timeline.zero, stored
