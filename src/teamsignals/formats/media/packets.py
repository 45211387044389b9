"""Demux, time, seek and decode the packets of an open recording.

A file's timestamps may start late, jump or be corrupt. A `Timeline` maps them to seconds from the
file's start. The thresholds here are set by convention, unless a comment gives their source.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from math import inf
from typing import Any, NamedTuple, TypeAlias, TypeVar

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Stream

from teamsignals.core.limits import MAX_SECONDS

_SLACK = 1.0  # s by which a timestamp may differ from the one expected
_LONGEST_GAP = 3600.0  # s: a longer leap is a clock that was set, not time that passed
_MOST_REORDERED = 10.0  # s by which a frame is shown later than it is decoded
_MOST_STRAYS = 16  # consecutive frames with corrupt timestamps that can be detected

# Samples of silence that an encoder puts first, which only some containers tell the decoder of.
_ENCODER_DELAY = {"aac": 1024, "mp3": 1105, "mp2": 481, "ac3": 256}
_AC3_FRAME = 1536  # samples; the other decoders state theirs
_FIRST_PACKETS = 500  # packets in which the start of the sound is looked for
_UNINDEXED = ("mpeg", "mpegts")  # containers whose length is the last timestamp less the first
_UNTIMED = ("wav", "w64", "aiff", "caf", "flac", "mp3", "wv")  # containers that only count samples
_LONGEST_START_DELAY = 0.15  # s: a later start is not that of reordered frames
_STRIDE = 2**23  # bytes between spot checks at most: 3 s of a camcorder
_LEAST_STRIDES = 64  # spot checks in a small file
_LEAST_BYTE_RATE = 2000  # bytes a second, below which a stated duration is not believed

_T = TypeVar("_T")

Packet: TypeAlias = "av.Packet[Any]"


class PacketTimes(NamedTuple):
    """A packet's stream, byte position, and DTS, PTS and duration in seconds."""

    stream: int
    byte: int
    dts: float
    pts: float
    length: float


class Shift(NamedTuple):
    """Seconds to add to a stream's timestamps, from a byte position on."""

    byte: int
    seconds: float


@dataclass(frozen=True)
class Timeline:
    """The mapping from a file's timestamps to its time: timestamp plus shift, less `zero`.

    Only a file whose timestamps are discontinuous has `shifts` (by stream) and `landmarks`, which
    are (time, packet) about once a second, for seeking. `jumps` are the times of the joins.
    """

    zero: float = 0.0
    duration: float = 0.0
    shifts: Mapping[int, Sequence[Shift]] = field(default_factory=dict)
    jumps: Sequence[float] = ()
    landmarks: Sequence[tuple[float, PacketTimes]] = ()

    def shift(self, stream: int, byte: int) -> float:
        """Return the seconds to add to the timestamps of a stream's packet at `byte`."""
        shifts = self.shifts[stream]
        return shifts[max(bisect_right(shifts, (byte, inf)) - 1, 0)].seconds


def build_timeline(packet_times: Iterable[PacketTimes], zero: float) -> Timeline:
    """Build a file's timeline from all its packets, stopping once it is over the length limit.

    Timestamps that go back, or leap absurdly, are joined up by the same amount in every stream.
    """
    shifts: dict[int, list[Shift]] = {}
    known_shifts = [0.0]  # the shifts that any stream has needed so far
    jumps: dict[float, float] = {}  # the time of the join at which each shift began
    landmarks: list[PacketTimes] = []
    expected: dict[int, float] = {}  # each stream's next DTS, if it is continuous
    ends: dict[int, float] = {}
    gaps: dict[int, tuple[int, float]] = {}  # each stream's last one: its byte and seconds
    for stamp in packet_times:
        stream, byte, dts, pts, length = stamp
        stream_shifts = shifts.setdefault(stream, [Shift(0, known_shifts[-1])])
        shift = stream_shifts[-1].seconds
        step = dts + shift - expected.get(stream, dts + shift)
        if abs(step) > _SLACK:
            exact, (gap_byte, gap) = shift - step, gaps.pop(stream, (0, inf))
            nearest = min(known_shifts, key=lambda seconds: abs(seconds - exact))
            if abs(step + gap) <= _SLACK:  # the gap was no gap, but timestamps that strayed
                stream_shifts += [Shift(gap_byte, shift - gap), Shift(byte, shift)]
            elif abs(nearest - exact) <= _SLACK:  # another stream jumped so, or this one is back
                if known_shifts.index(nearest) < known_shifts.index(shift):
                    jumps.pop(shift, None)
                stream_shifts.append(Shift(byte, shift := nearest))
            elif _is_plausible_step(step):
                gaps[stream] = byte, step
            else:
                known_shifts.append(shift := exact)
                jumps[shift] = ends[stream] - zero
                stream_shifts.append(Shift(byte, shift))
            ends[stream] = -inf
        expected[stream] = dts + shift + length
        reorder_delay = pts - dts if pts - dts <= _MOST_REORDERED else 0.0
        ends[stream] = max(ends.get(stream, -inf), expected[stream] + reorder_delay)
        if not landmarks or abs(dts - landmarks[-1].dts) >= _SLACK:
            landmarks.append(stamp)
        if ends[stream] - zero > MAX_SECONDS + _LONGEST_GAP:
            break
    duration = max(ends.values(), default=zero) - zero
    if all(len(stream_shifts) == 1 for stream_shifts in shifts.values()):
        return Timeline(zero, duration)
    mended = Timeline(zero, duration, shifts)
    times = [mark.dts + mended.shift(mark.stream, mark.byte) - zero for mark in landmarks]
    marks = sorted(zip(times, landmarks, strict=True))
    return Timeline(zero, duration, shifts, list(jumps.values()), marks)


def mask_stray_times(
    frames: Iterable[tuple[float | None, _T]], duration: float
) -> Iterator[tuple[float | None, _T]]:
    """Yield each (time, frame), with None for a time beyond later frames or the end."""
    pending: deque[tuple[float | None, _T]] = deque()  # from a leap on, until it proves to be a gap
    last: float | None = None

    def released(keep: int) -> Iterator[tuple[float | None, _T]]:
        nonlocal last
        while pending:
            time = pending[0][0]
            if time is not None:
                if len(pending) <= keep and last is not None and time > last + _SLACK:
                    return
                last = time
            yield pending.popleft()

    for time, frame in frames:
        if time is not None and last is not None:
            if time > max(last, duration) + _SLACK:
                time = None
            elif pending and time >= last:
                pending = deque(
                    (t if t is None or t <= time + _SLACK else None, f) for t, f in pending
                )
            elif time < last - _SLACK:
                time = None
        pending.append((time, frame))
        yield from released(_MOST_STRAYS)
    yield from released(0)


def time_zero(container: InputContainer, streams: Sequence[Stream]) -> float:
    """Find the timestamp in seconds of the first picture or sound, from the first packets."""
    starts = {s.index: seconds(s.start_time, s) for s in streams if s.start_time is not None}
    delayed = {
        s.index: s
        for s in streams
        if isinstance(s, AudioStream) and s.codec_context.codec.canonical_name in _ENCODER_DELAY
    }
    firsts: dict[int, Packet] = {}
    for packet in islice(demuxed(container, *streams), _FIRST_PACKETS if delayed else 0):
        if sound := delayed.get(index := packet.stream_index):
            first = firsts.setdefault(index, packet)
            if first is packet:
                continue
            # By the second packet, as some muxers stretch the first to start at zero.
            if not first.has_sidedata("skip_samples") and packet.pts is not None:
                ahead = _encoder_delay(packet) - (sound.codec_context.frame_size or _AC3_FRAME)
                starts[index] = seconds(packet.pts, sound) + ahead / sound.codec_context.sample_rate
            del delayed[index]
            if not delayed:
                break
    return min(starts.values(), default=0.0)


def stated_duration(container: InputContainer, zero: float) -> float | None:
    """Return the header's seconds from `zero` to the end, or None if unreliable. May seek."""
    name, start = container.format.name, (container.start_time or 0) / av.time_base
    stated, size = (container.duration or 0) / av.time_base, container.size or 0
    # A bare stream's length is a guess from its bit rate, unless it has the encoder's header,
    # which also gives it a start time.
    if name in ("aac", "amr", "mp3") and not start:
        return None
    if name in _UNTIMED:
        return stated
    if not 0 < stated * _LEAST_BYTE_RATE < size:
        return None
    if name in _UNINDEXED:
        if not all(_is_plausible_step(b - a) for a, b in pairwise(_spot_checks(container, size))):
            return None
    elif (
        start > _LONGEST_START_DELAY
    ):  # some count the length from the first timestamp, and some from 0
        return None
    return stated - max(zero - start, 0)


def seconds(stamp: int | None, stream: Stream) -> float:
    """Convert a timestamp of `stream` to seconds; zero if there is none."""
    unit = stream.time_base
    return stamp * unit.numerator / unit.denominator if stamp and unit else 0.0


def presentation_time(packet: Packet) -> float | None:
    """Return a packet's PTS in seconds, or its DTS if it has no PTS."""
    pts = packet.dts if packet.pts is None else packet.pts
    return None if pts is None else seconds(pts, packet.stream)


def demuxed(container: InputContainer, *streams: Stream) -> Iterator[Packet]:
    """Yield the packets of `streams`. A damaged file ends where it can no longer be read."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(*streams) if packet.size)


def packet_times(container: InputContainer, *streams: Stream) -> Iterator[PacketTimes]:
    """Yield the position and timestamps of each packet of `streams` that has any."""
    units = {stream.index: seconds(1, stream) for stream in streams}
    positions: dict[int, int] = {}
    for packet in demuxed(container, *streams):
        index = packet.stream_index
        positions[index] = byte = packet.pos or positions.get(index, 0)
        dts = packet.pts if packet.dts is None else packet.dts
        if dts is not None:
            pts, unit = dts if packet.pts is None else packet.pts, units[index]
            yield PacketTimes(index, byte, dts * unit, pts * unit, (packet.duration or 0) * unit)


def packets_of(
    container: InputContainer, stream: Stream, timeline: Timeline, start: float = 0.0
) -> Iterator[Packet]:
    """Yield one stream's packets from about `start` seconds on, with timestamps joined up."""
    for other in container.streams:  # so that sound is read without the picture's bytes
        other.discard = Discard.default if other.index == stream.index else Discard.all
    if start > 0:
        with suppress(av.FFmpegError):
            _seek(container, stream, timeline, start)
    byte, unit = 0, seconds(1, stream)
    for packet in demuxed(container, stream):
        if stream.index in timeline.shifts:
            byte = packet.pos or byte
            shift = round(timeline.shift(stream.index, byte) / unit)
            packet.pts = None if packet.pts is None else packet.pts + shift
            packet.dts = None if packet.dts is None else packet.dts + shift
        yield packet


def decode_packets(stream: Stream, packets: Iterable[Packet]) -> Iterator[Any]:
    """Decode `packets` into frames. A damaged packet leaves a gap."""
    codec: Any = stream.codec_context
    if not codec.is_open:
        codec.thread_count = 1  # threads over pieces of time cost less
    for packet in chain(packets, [None]):
        try:
            yield from codec.decode(packet)
        except av.FFmpegError:
            continue


def _is_plausible_step(step: float) -> bool:
    """Tell whether a `step` in seconds between two timestamps can be time that really passed."""
    return -_SLACK <= step <= _LONGEST_GAP


def _encoder_delay(packet: Packet) -> int:
    name = packet.stream.codec_context.codec.canonical_name
    # A transport stream calls all MPEG sound MP3; two bits of a frame's header give its layer.
    layer_two = name == "mp3" and int.from_bytes(bytes(packet)[1:2]) & 6 == 4
    return _ENCODER_DELAY["mp2" if layer_two else name]


def _spot_checks(container: InputContainer, size: int) -> Iterator[float]:
    """Sample one stream's timestamps from all over an MPEG file, without reading it all."""
    stream = (*container.streams.video, *container.streams.audio)[0]
    for byte in range(0, size, max(min(_STRIDE, size // _LEAST_STRIDES), 1)):
        container.seek(byte, unsupported_byte_offset=True)
        yield from (stamp.dts for stamp in islice(packet_times(container, stream), 1))
    yield from (stamp.dts for stamp in packet_times(container, stream))


def _seek(container: InputContainer, stream: Stream, timeline: Timeline, time: float) -> None:
    stamp = timeline.zero + time
    if marks := timeline.landmarks:
        _, mark = marks[max(bisect_right(marks, time, key=lambda mark: mark[0]) - 1, 0)]
        if container.format.name in _UNINDEXED:
            return container.seek(mark.byte, unsupported_byte_offset=True)
        stamp = mark.dts
    return container.seek(round(stamp / seconds(1, stream)), stream=stream)
