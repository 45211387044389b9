"""Open a camera, a stream or a file, and deliver its frames and sound in real time."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from itertools import chain, groupby, islice
from math import inf
from pathlib import Path
from threading import Event
from time import monotonic, sleep
from typing import NamedTuple, Protocol

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from teamsignals.core.errors import InputError, listing
from teamsignals.formats.media.container import (
    ANY_METADATA,
    check_limits,
    picture_stream,
    probe,
    sound_streams,
)
from teamsignals.formats.media.packets import Packet, decode_packets
from teamsignals.formats.media.sound import RATE, Block, SoundBlocks, read_sound
from teamsignals.formats.media.video import Frame, Video, describe_video, open_video, read_frames
from teamsignals.formats.study.paths import absolute
from teamsignals.realtime.buffers import MAX_FRAME_WAIT, DroppingQueue

_ADDRESS = re.compile(r"([a-z][a-z0-9]+)://", re.IGNORECASE)
_CAMERA = re.compile(r"camera(?::(.*))?|(\d+|/dev/.+)")
_CAMERA_MODE = {"video_size": "1280x720", "framerate": "30"}  # which nearly every camera has
_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp")
# Without `file`, so that no playlist can name one.
_PROTOCOLS = ",".join([*_SCHEMES, "tls", "crypto", "httpproxy"])
_NO_TIMESTAMPS = 0x80  # FFmpeg's flag AVFMT_NOTIMESTAMPS

# By convention.
_TIMEOUT = 10.0  # s with no packet, after which a source is lost
_PROBE_SECONDS = 2  # within which a stream's picture and sound must both have begun
_MAX_SPEED = 1.25  # times real time, at which a burst of packets is let through
_MAX_JUMP = 5.0  # s; a timestamp further from the expected one means that its clock was reset
_BACKLOG_SECONDS = 0.1  # at the start, in which packets have been waiting and cannot be timed
_RATE_FRAMES = 10  # frames whose spacing gives the frame rate


class LiveSource(Protocol):
    """An open camera, stream or file."""

    path: Path  # a file's; otherwise only a name, as an address may hold a password
    has_picture: bool
    has_sound: bool
    lost: str  # why it ended, if it was not meant to
    skipped: float  # s of picture that there was no time to decode

    def preview(self, interval: float) -> Iterator[Frame]:
        """Yield frames from the start, `interval` seconds apart, if the source can wait."""

    def tasks(
        self, frames: DroppingQueue[Frame], blocks: DroppingQueue[Block]
    ) -> list[Callable[[], None]]:
        """List what to run, each in a thread, to fill the queues until the source ends."""

    def stop(self) -> None:
        """End the tasks soon."""

    def close(self) -> None: ...


class Device(NamedTuple):
    """A camera or microphone as FFmpeg names it, and the sets of `options` to try in turn."""

    what: str
    driver: str
    name: str
    options: tuple[dict[str, str], ...]


def open_source(given: str, microphone: str | None = None) -> LiveSource:
    """Open what the user named: a camera, an address or a file."""
    camera = _CAMERA.fullmatch(given)
    if camera and not Path(given).is_file():
        named = devices(sys.platform, camera[1] or camera[2] or "", microphone or "")
        return _StreamSource(Path("camera"), map(_open_device, named))
    if microphone:
        raise InputError("--microphone goes with a camera; a stream or a file has its own sound.")
    if address := _ADDRESS.match(given):
        scheme = address[1].lower()
        return _StreamSource(
            Path(f"{scheme} stream"), [_open_address(scheme, given[address.end() :])]
        )
    if re.search("[@?]|:/", given) and not Path(given).exists():  # it may hold a password
        raise InputError("The source is no file, and no address such as rtsp://host/path.")
    return _FileSource(Path(given))


def devices(system: str, camera: str, microphone: str) -> list[Device]:
    """Name the devices that give picture and sound on one clock. An empty name means the default.

    `system` is a `sys.platform`. A camera may also be given by its number, from 0.
    """
    if system == "darwin":
        name = f"{camera or 'default'}:{microphone or 'default'}"
        return [Device("camera", "avfoundation", name, (_CAMERA_MODE, {"framerate": "30"}))]
    if system == "win32":
        video, audio = _directshow_name("video", camera), _directshow_name("audio", microphone)
        name = f"video={video}:audio={audio}"
        buffer = {"rtbufsize": "128M"}  # the default holds about one frame
        return [Device("camera", "dshow", name, (_CAMERA_MODE | buffer, buffer))]
    name = f"/dev/video{camera or 0}" if not camera or camera.isdecimal() else camera
    # ALSA stamps sound with the wall clock. Over USB 2, raw frames of this size come slowly.
    clock = {"timestamps": "abs"}
    modes = (_CAMERA_MODE | clock | {"input_format": "mjpeg"}, _CAMERA_MODE | clock, clock)
    return [
        Device("camera", "v4l2", name, modes),
        Device("microphone", "alsa", microphone or "default", ({}, {"channels": "1"})),
    ]


def _directshow_name(media: str, wanted: str) -> str:
    """Pick a device from DirectShow's list, as that has no default and no numbers."""
    candidates = [d for d in av.enumerate_input_devices("dshow") if media in d.media_types]
    for number, device in enumerate(candidates):
        if wanted in ("", str(number), device.description):
            return device.name
    available = listing(device.description for device in candidates) or "none"
    raise InputError(
        f"There is no {media} device {wanted}".rstrip() + f"; Windows lists {available}."
    )


def _open_device(device: Device) -> InputContainer:
    for options in device.options:
        try:
            return av.open(device.name, "r", format=device.driver, options=options)
        except av.FFmpegError as error:
            reason = _failure_reason(error)
    raise InputError(
        f"The {device.what} {device.name} cannot be opened ({reason}). Check that it is plugged "
        "in, that no other program has it, and that this terminal may use it."
    )


def _open_address(scheme: str, rest: str) -> InputContainer:
    """Connect to a stream. No message repeats its address."""
    if scheme not in _SCHEMES:
        raise InputError(f"An address must begin with one of {listing(_SCHEMES)}.")
    options = {"protocol_whitelist": _PROTOCOLS, "rtsp_flags": "prefer_tcp"}
    options["analyzeduration"] = str(_PROBE_SECONDS * av.time_base)
    try:
        stream: InputContainer = av.open(
            f"{scheme}://{rest}", "r", options=options, timeout=_TIMEOUT, **ANY_METADATA
        )
        return stream
    except av.FFmpegError as error:
        reason = _failure_reason(error)
    raise InputError(f"The {scheme} stream cannot be opened ({reason}); check its address.")


def _failure_reason(error: av.FFmpegError) -> str:
    """Return FFmpeg's reason, without the address that its whole message ends with."""
    return "no answer" if isinstance(error, av.ExitError) else str(error.strerror)


class _FileSource:
    """A file played in real time, through the readers that `analyze` uses."""

    lost = ""

    def __init__(self, path: Path) -> None:
        media = probe(path)
        self.path = absolute(path)
        self.skipped = 0.0
        self.has_picture, self.has_sound = media.has_picture, bool(media.channels)
        self._video = open_video(self.path) if media.has_picture else None
        self._stopped = Event()

    def preview(self, interval: float) -> Iterator[Frame]:
        frames = read_frames(self._video) if self._video else ()
        return (
            next(group) for _, group in groupby(frames, key=lambda frame: frame.time // interval)
        )

    def tasks(
        self, frames: DroppingQueue[Frame], blocks: DroppingQueue[Block]
    ) -> list[Callable[[], None]]:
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

    def _play_sound(self, blocks: DroppingQueue[Block], began: float) -> None:
        with closing(blocks):
            for block in read_sound(self.path, seconds=1):
                due = began + (block.first + block.waves.shape[1]) / RATE
                if self._stopped.wait(due - monotonic()):
                    played = round((monotonic() - began) * RATE) - block.first
                    blocks.put(Block(block.first, block.waves[:, : max(played, 0)]), monotonic())
                    return
                blocks.put(block, due)

    def _play_picture(self, video: Video, frames: DroppingQueue[Frame], began: float) -> None:
        with closing(frames):
            reader, last_seek = read_frames(video), 0.0
            while frame := next(reader, None):
                now = monotonic() - began
                if now - max(frame.time, last_seek) > MAX_FRAME_WAIT:  # decoding itself is too slow
                    ahead, last_seek = read_frames(video, now), now
                    if (keyframe := next(ahead, None)) and keyframe.time > frame.time:
                        self.skipped += keyframe.time - frame.time
                        reader, frame = ahead, keyframe
                if self._stopped.wait(began + frame.time - monotonic()):
                    return
                frames.put(frame, began + frame.time)


class _StreamSource:
    """A stream or a camera: the first picture and sound of `containers`, which share a clock."""

    def __init__(self, path: Path, containers: Iterable[InputContainer]) -> None:
        self.path = path
        self.lost = ""
        self.skipped = 0.0
        with ExitStack() as opened:
            self._containers = [opened.enter_context(container) for container in containers]
            for container in self._containers:
                check_limits(f"The {path}", container)
            pictures = (picture_stream(container) for container in self._containers)
            sounds = (stream for c in self._containers for stream in sound_streams(c))
            self._picture = next((s for s in pictures if s and s.codec_context), None)
            self._sound = next(sounds, None)
            if not (self._picture or self._sound):
                raise InputError(f"The {path} has neither picture nor sound that can be decoded.")
            opened.pop_all()
        self.has_picture, self.has_sound = bool(self._picture), bool(self._sound)
        self._zero = max(container.start_time or 0 for container in self._containers) / av.time_base
        self._packets: DroppingQueue[Packet] = DroppingQueue(MAX_FRAME_WAIT)
        self._stopped = Event()
        self._running: list[Callable[[], None]] = []

    def preview(self, interval: float) -> Iterator[Frame]:
        return iter(())

    def tasks(
        self, frames: DroppingQueue[Frame], blocks: DroppingQueue[Block]
    ) -> list[Callable[[], None]]:
        tasks: list[Callable[[], None]] = [partial(self._read, c, blocks) for c in self._containers]
        if self._picture:
            tasks.append(partial(self._decode, self._picture, frames))
        else:
            frames.close()
        if not self._sound:
            blocks.close()
        self._running += tasks
        return [partial(self._run, task) for task in tasks]

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        # A container must not be closed under a thread that still waits on it.
        for container in () if self._running else self._containers:
            container.close()

    def _run(self, task: Callable[[], None]) -> None:
        try:
            task()
        finally:
            self._running.remove(task)

    def _read(self, container: InputContainer, blocks: DroppingQueue[Block]) -> None:
        """Hand on a container's picture as packets, and its sound decoded, as that is quick."""
        packets = self._demux(container)
        untimed = container.format.flags & _NO_TIMESTAMPS
        sounds = self._route_packets(self._pace(_stamp_by_arrival(packets) if untimed else packets))
        try:
            if self._sound and self._sound.container is container:
                with closing(blocks):
                    cutter = SoundBlocks(self._sound, RATE)
                    block_lists = (
                        cutter.feed(frame, frame.time)
                        for frame in decode_packets(self._sound, sounds)
                    )
                    for block in chain(chain.from_iterable(block_lists), cutter.finish()):
                        blocks.put(block, monotonic())
            else:
                deque(sounds, maxlen=0)  # only to route the picture
        finally:
            self.stop()
            self._packets.close()

    def _route_packets(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Queue the packets of the picture for decoding, and yield those of the sound."""
        for packet in packets:
            if packet.stream is self._picture:
                self._packets.put(packet, monotonic())
            else:
                yield packet

    def _demux(self, container: InputContainer) -> Iterator[Packet]:
        """Yield packets as they arrive, until the source ends or is lost."""
        streams = [s for s in (self._picture, self._sound) if s and s.container is container]
        last_packet_at = monotonic()
        while not self._stopped.is_set():
            try:
                for packet in container.demux(streams):
                    last_packet_at = monotonic()
                    if packet.size:
                        yield packet
                return
            except av.FFmpegError as error:
                # A Mac's camera says "try again" between frames.
                if (
                    not isinstance(error, BlockingIOError)
                    or monotonic() - last_packet_at > _TIMEOUT
                ):
                    self.lost = _failure_reason(error)
                    return
                sleep(0.001)

    def _pace(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        """Retime packets from the session's start, across clock resets, and spread out bursts."""
        zeros = deque([self._zero], maxlen=2)  # sound and picture do not jump at the same packet
        reached, due = 0.0, monotonic()
        for packet in packets:
            stamp = packet.pts if packet.dts is None else packet.dts
            if stamp is not None and packet.time_base:
                time, waited = float(stamp * packet.time_base), max(monotonic() - due, 0.0)
                fitting = (z for z in zeros if -_MAX_JUMP < time - z - reached < _MAX_JUMP + waited)
                if (zero := next(fitting, None)) is None:
                    zeros.appendleft(zero := time - reached - waited)
                shift = round(zero / packet.time_base)
                packet.pts = (stamp if packet.pts is None else packet.pts) - shift
                packet.dts = stamp - shift
                if time - zero > reached:
                    due = max(due + (time - zero - reached) / _MAX_SPEED, monotonic())
                    reached = time - zero
            if self._stopped.wait(due - monotonic()):
                return
            yield packet

    def _decode(self, stream: VideoStream, frames: DroppingQueue[Frame]) -> None:
        with closing(frames):
            rest = _drop_out_of_order(decode_packets(stream, self._decodable()))
            first = list(islice(rest, _RATE_FRAMES))
            if len(first) < 2:
                return
            video = describe_video(
                self.path, stream, first[0], [frame.time for frame in first], inf
            )
            for stored in chain(_drain(first), rest):
                frames.put(Frame(video, stored, stored.time), self._packets.due)
                self.skipped = self._packets.dropped / video.rate

    def _decodable(self) -> Iterator[Packet]:
        """Yield queued packets. After a drop, skip to a keyframe, as no frame is whole before."""
        dropped_at_keyframe = 0
        for packet in self._packets:
            if self._packets.dropped > dropped_at_keyframe and not packet.is_keyframe:
                self._packets.dropped += 1
            else:
                dropped_at_keyframe = self._packets.dropped
                yield packet


def _stamp_by_arrival(packets: Iterator[Packet]) -> Iterator[Packet]:
    """Time packets by their arrival, as FFmpeg takes any MJPEG for 25 frames a second."""
    began = monotonic()
    for packet in packets:
        if (time := monotonic() - began) > _BACKLOG_SECONDS:
            packet.pts = packet.dts = round(1000 * time)
            packet.time_base = Fraction(1, 1000)
            yield packet


def _drop_out_of_order(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    last = -1e-3
    for frame in frames:
        if frame.pts is not None and frame.time > last:
            last = frame.time
            yield frame


def _drain(frames: list[VideoFrame]) -> Iterator[VideoFrame]:
    """Yield frames, and let go of each at once."""
    while frames:
        yield frames.pop(0)
