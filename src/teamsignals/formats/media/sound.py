"""Decode a recording's sound to blocks at 16 kHz, each sample placed by its timestamp."""

from collections.abc import Generator, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TypeAlias

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from numpy.typing import NDArray

from teamsignals.core.limits import MAX_SECONDS, SAMPLE_RATES
from teamsignals.formats.media.container import open_media, probe, sound_streams
from teamsignals.formats.media.packets import decode_packets, mask_stray_times, packets_of, seconds

RATE = 16_000  # Hz, which the speech models take

# Containers round timestamps, so sound runs on unbroken until they disagree with it by this much.
_JITTER = 0.02  # s; by convention
_RESET = 2.0  # s: a timestamp that far back was damaged or reset; by convention
_LEAD_IN = 1.0  # s decoded before a start, for the decoder to settle; by convention

# Shape (channels, samples). Full scale is ±1, and NaN is where the file holds no sound.
Waves: TypeAlias = NDArray[np.float32]


class Block(NamedTuple):
    """Sound from sample `first`, counted from the file's first picture or sound."""

    first: int
    waves: Waves


class SoundBlocks:
    """Assembles one stream's frames into consecutive blocks of `size` samples from time zero.

    Where two frames overlap, the first holds.
    """

    def __init__(self, stream: AudioStream, size: int) -> None:
        codec = stream.codec_context
        self._layout, self._channels, self._size = codec.layout, codec.channels, size
        self._resampler: av.AudioResampler | None = None
        self._form: tuple[str, str, int] | None = None
        self._expected_time = 0.0  # s at which the next frame follows on
        self._block = _missing(self._channels, size)
        # In samples from time zero:
        self._block_start = 0  # the start of the current block
        self._filled = 0  # the end of what has been filled
        self._position = 0  # where the resampler's next output belongs

    def feed(self, frame: AudioFrame, time: float | None) -> Iterator[Block]:
        """Yield the blocks that `frame` completes. With no `time`, it follows the last."""
        if not SAMPLE_RATES[0] <= frame.sample_rate <= SAMPLE_RATES[1]:
            return
        if time is None or time < self._expected_time - _RESET:
            time = self._expected_time
        form = (frame.format.name, frame.layout.name, frame.sample_rate)
        if form != self._form or abs(time - self._expected_time) > _JITTER:
            yield from self._resampled(None)
            self._resampler = av.AudioResampler("flt", self._layout, RATE, min(self._size, RATE))
            self._form, self._expected_time, self._position = form, time, round(time * RATE)
        self._expected_time += frame.samples / frame.sample_rate
        yield from self._resampled(frame)

    def finish(self) -> Iterator[Block]:
        """Yield the remaining blocks, of which the last may be shorter."""
        yield from self._resampled(None)
        if self._filled > self._block_start:
            yield Block(self._block_start, self._block[:, : self._filled - self._block_start])

    def _resampled(self, frame: AudioFrame | None) -> Iterator[Block]:
        for out in self._resampler.resample(frame) if self._resampler else []:
            packed = out.to_ndarray().astype(np.float32, copy=False)
            finite = np.where(np.isinf(packed), np.float32("nan"), packed)
            yield from self._placed(self._position, finite.reshape(-1, self._channels).T)
            self._position += out.samples

    def _placed(self, first: int, waves: Waves) -> Iterator[Block]:
        """Copy `waves` into blocks from sample `first`, and yield those that fill up."""
        at, end = max(first, self._filled), first + waves.shape[1]
        while at < end:
            begins, ends = self._block_start, self._block_start + self._size
            if at < ends:
                reached = self._filled = min(end, ends)
                part = waves[:, at - first : reached - first]
                self._block[:, at - begins : reached - begins], at = part, reached
            if at >= ends:
                yield Block(begins, self._block)
                self._block, self._block_start = _missing(self._channels, self._size), ends


def read_sound(
    path: Path, *, seconds: int = 10, start: float = 0.0
) -> Generator[Block, None, None]:
    """Yield consecutive blocks of `seconds`, counted from `start`; only the last may be shorter.

    The channels are those of all audio streams, in order. A damaged stretch is NaN, a file that
    was cut off ends where it can no longer be read, and one without sound gives no blocks.
    """
    with open_media(path) as container:
        streams = [(s.index, s.codec_context.channels) for s in sound_streams(container)]
    size = seconds * RATE
    # A reader to each stream keeps memory flat however the streams are interleaved.
    readers = [_stream_waves(path, index, size, start) for index, _ in streams]
    for number, parts in enumerate(zip_longest(*readers)):
        length = max(part.shape[1] for part in parts if part is not None)
        rows = [
            _padded(part, channels, length)
            for part, (_, channels) in zip(parts, streams, strict=True)
        ]
        yield Block(number * size, rows[0] if len(rows) == 1 else np.vstack(rows))


def _missing(channels: int, length: int) -> Waves:
    return np.full((channels, length), np.nan, np.float32)


def _stream_waves(path: Path, index: int, size: int, start: float) -> Iterator[Waves]:
    timeline = probe(path).timeline
    with open_media(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, AudioStream)
        packets = packets_of(container, stream, timeline, start - _LEAD_IN)
        timed = (
            (None if frame.pts is None else seconds(frame.pts, stream) - timeline.zero, frame)
            for frame in decode_packets(stream, packets)
        )
        blocks = SoundBlocks(stream, size)
        for time, frame in mask_stray_times(timed, timeline.duration):
            if start and time is not None and time < start - _LEAD_IN:
                continue
            for block in blocks.feed(frame, None if time is None else time - start):
                if block.first > MAX_SECONDS * RATE:  # a header may hide that there is more
                    return
                yield block.waves
        yield from (block.waves for block in blocks.finish())


def _padded(part: Waves | None, channels: int, length: int) -> Waves:
    if part is None:
        return _missing(channels, length)
    short = length - part.shape[1]
    return np.hstack([part, _missing(channels, short)]) if short else part
