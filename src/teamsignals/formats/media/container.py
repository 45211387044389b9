"""Open a recording safely, probe what it holds, and report damage.

FFmpeg reads a truncated file without complaint, so truncation is detected from the structure of
the container's bytes.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.files import stamp
from teamsignals.core.limits import MAX_CHANNELS, MAX_PIXELS, MAX_SECONDS, SAMPLE_RATES
from teamsignals.core.text import clock_time
from teamsignals.formats.media.packets import (
    Timeline,
    build_timeline,
    decode_packets,
    demuxed,
    packet_times,
    seconds,
    stated_duration,
    time_zero,
)

_UNSET_SIZE = 2**32 - 1  # the size that a program writes when it cannot go back to fill it in
_TAGS = (b"ID3", b"id3 ", b"TAG", b"APETAGEX", b"LIST")  # what taggers append to a complete WAV
_LONGEST_OGG_PAGE = 65_307  # bytes (RFC 3533)

# Containers that hold their own media. Playlists and the like could point to other files or hosts.
_CONTAINERS = (
    "mov,matroska,avi,mpeg,mpegts,flv,asf,ogg,gif,mxf,dv,yuv4mpegpipe,"
    "wav,w64,aiff,caf,flac,mp3,aac,ac3,amr,wv,nistsphere"
)
# Decoders refuse larger frames. Twice the limit, so that `check_limits` can name most sizes.
_DECODING = {"max_pixels": str(2 * MAX_PIXELS)}
_LONGEST_COVER = 1.0  # s: a picture that is shorter, beside sound, is cover art; by convention
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # occurs in no text but UTF-16
_DOCUMENTS = (".docx", ".doc", ".odt", ".rtf", ".pdf", ".pages")

TRANSCRIPT_ADVICE = (
    "A transcript is read as kind turns, from Whisper's or WhisperX's JSON, from .vtt or .srt, or "
    "from a table of start, end and text."
)

# Lets a file open whose tags are no valid UTF-8. PyAV 19 always does, and has dropped the option.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}

_SHORTFALL = 1.0  # s that an undamaged file may lack of its stated length; by convention


@dataclass(frozen=True)
class Media:
    """What a recording holds. `duration` is in seconds; `channels` counts all audio streams'."""

    duration: float
    has_picture: bool
    channels: int
    timeline: Timeline = field(default_factory=Timeline)


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Open a local recording, or raise an InputError that says why it cannot be read."""
    if not _file_size(path):
        raise InputError(f"{path.name} is empty (0 bytes); copy it again from the recorder.")
    options = {"protocol_whitelist": "file", "format_whitelist": _CONTAINERS, **_DECODING}
    try:
        options["ignore_length"] = str(int(_outruns_header(path)))
        container = av.open(f"file:{path}", "r", options=options, **ANY_METADATA)
    except PermissionError:
        raise InputError(f"{path.name} cannot be read; check its permissions.") from None
    except av.FFmpegError:
        raise unreadable_error(path) from None
    with container:
        if (picture := picture_stream(container)) and picture.codec_context:
            picture.codec_context.options = dict(_DECODING)
        yield container


def unreadable_error(path: Path) -> InputError:
    """Make the error for a file of which nothing can be decoded, with the likeliest cause."""
    with path.open("rb") as file:
        head = file.read(2**16)
    text = head.startswith((b"\xff\xfe", b"\xfe\xff")) or not _CONTROL_BYTE.search(head)
    if path.suffix.lower() in _DOCUMENTS or text:
        held = "a document" if path.suffix.lower() in _DOCUMENTS else "text"
        return InputError(
            f"{path.name} is not a video or audio file, but {held}. {TRANSCRIPT_ADVICE}"
        )
    if head[4:8] in (b"ftyp", b"wide", b"mdat") and b"mdat" in head and b"moov" not in head:
        return InputError(
            f"{path.name} was cut off before its index was written, as when a battery dies, so "
            "nothing says when its frames were taken; let the camera repair it, or rebuild it "
            "with untrunc and a whole clip from the same camera."
        )
    return InputError(
        f"{path.name} is not a video or audio file, or was cut off before it could be read; "
        "check that it plays, and copy it again if not."
    )


def picture_stream(container: InputContainer) -> VideoStream | None:
    """Find the video stream, if there is one that is not cover art."""

    def is_cover(stream: VideoStream) -> bool:
        still = stream.frames == 1 or 0 < seconds(stream.duration, stream) < _LONGEST_COVER
        still |= stream.metadata.get("DURATION", "").startswith("00:00:00.")  # as MKV states it
        attached = stream.disposition & Disposition.attached_pic
        return bool(attached or (still and container.streams.audio))

    return next((stream for stream in container.streams.video if not is_cover(stream)), None)


def sound_streams(container: InputContainer) -> list[AudioStream]:
    """List the audio streams that can be decoded."""
    decodable = (stream for stream in container.streams.audio if stream.codec_context)
    return [s for s in decodable if s.codec_context.channels and s.codec_context.sample_rate]


def check_limits(name: str, container: InputContainer) -> None:
    """Refuse a picture or sound beyond the limits, by what the header says."""
    picture = stream.codec_context if (stream := picture_stream(container)) else None
    sounds = [sound.codec_context for sound in sound_streams(container)]
    if picture and picture.width * picture.height > MAX_PIXELS:
        raise InputError(
            f"{name} is {picture.width}×{picture.height}, larger than the limit of 8K; "
            "save it at a lower resolution."
        )
    if (channels := sum(sound.channels for sound in sounds)) > MAX_CHANNELS:
        raise InputError(
            f"{name} has {channels} channels of sound, over the limit of {MAX_CHANNELS}; "
            "save only those that were used."
        )
    lowest, highest = SAMPLE_RATES
    for rate in (sound.sample_rate for sound in sounds):
        if not lowest <= rate <= highest:
            raise InputError(
                f"{name} has {rate:,} samples of sound a second, outside the limits of "
                f"{lowest:,} to {highest:,}; save it at 48,000."
            )


def probe(path: Path) -> Media:
    """Describe a recording from its header, or from its packets if the header is unreliable."""
    return _cached_probe(path, _file_size(path), *stamp(path))


def damage_notes(path: Path, end: float, part: Literal["picture", "sound"]) -> list[Note]:
    """Write the notes on truncation and jumps, given that `part` was read up to `end` s."""
    media, name, texts = probe(path), path.name, []
    short = media.duration - end > _SHORTFALL
    if short and part == "picture":
        texts.append(
            f"The picture ends at {clock_time(end)}, though the file is said to last "
            f"{clock_time(media.duration)}. It was analyzed as far as it goes."
        )
    elif (short and not media.has_picture) or _is_cut_off(path):  # a picture may outlast its sound
        texts.append(f"{name} was cut off at {clock_time(end)}, and is analyzed up to there.")
    if jumps := media.timeline.jumps:
        texts.append(
            f"The timestamps of {name} jump at {listing(map(clock_time, jumps))}, as where clips "
            "were joined. It is analyzed as if no time passed there; if some did, cut it there "
            "and give each part its offset."
        )
    return [Note(name, text, urgent=True) for text in texts]


def _file_size(path: Path) -> int:
    if not path.is_file():
        raise InputError(f"{path} does not exist or is not a file; check its name and folder.")
    return path.stat().st_size


def _outruns_header(path: Path) -> bool:
    """Tell whether a WAV holds more sound than it states, as after a loss of power."""
    with path.open("rb") as file:
        head = file.read(12)
        end = 8 + int.from_bytes(head[4:8], "little")
        file.seek(end)
        rest = file.read(64)
    is_wav = head[:4] == b"RIFF" and head[8:] == b"WAVE"
    return is_wav and len(rest) == 64 and not rest.removeprefix(b"\0").startswith(_TAGS)


@lru_cache(maxsize=64)
def _cached_probe(path: Path, *_stamp: int) -> Media:
    with open_media(path) as container:
        check_limits(path.name, container)
        picture, sounds = picture_stream(container), sound_streams(container)
        channels = sum(sound.codec_context.channels for sound in sounds)
        streams = list[Stream](sounds)
        if picture and picture.codec_context:
            streams.append(picture)
        if not streams:
            raise unreadable_error(path)
        indices, zero = [stream.index for stream in streams], time_zero(container, streams)
        stated = None if _outruns_header(path) else stated_duration(container, zero)
    if stated:
        timeline = Timeline(zero, stated)
    else:
        with open_media(path) as container:
            timeline = build_timeline(
                packet_times(container, *(container.streams[i] for i in indices)), zero
            )
    if timeline.duration <= 0:
        raise unreadable_error(path)
    if timeline.duration > MAX_SECONDS:
        raise InputError(
            f"{path.name} lasts over the limit of {MAX_SECONDS // 3600} hours; "
            "cut it into meetings."
        )
    return Media(timeline.duration, picture is not None, channels, timeline)


def _is_cut_off(path: Path) -> bool:
    with open_media(path) as container:
        name = container.format.name
        if name in ("aac", "ac3") or (name == "mp3" and not container.start_time):
            return _last_frame_is_broken(container)
    return _outruns_header(path) or _ends_abruptly(path, name)


def _last_frame_is_broken(container: InputContainer) -> bool:
    """Check the last frame of a bare stream, which states no length to compare."""
    stream = container.streams.audio[0]
    last, codec = deque(demuxed(container, stream), maxlen=1), stream.codec_context
    codec.bit_rate = 0  # the decoder then gives that of the frame
    if not any(decode_packets(stream, last)):
        return True
    whole = (codec.bit_rate or 0) * seconds(last[0].duration, stream) / 8
    return container.format.name == "mp3" and last[0].size < whole - 1


def _ends_abruptly(path: Path, container: str) -> bool:
    """Tell whether a file's structure breaks off. `container` is FFmpeg's name for its format."""
    checks: dict[str, Callable[[BinaryIO, int], bool]] = {
        "wav": _riff_is_cut,
        "avi": _riff_is_cut,
        "mov": _mp4_is_cut,
        "matroska": _matroska_is_cut,
        "ogg": _ogg_is_cut,
        "mpegts": _mpegts_is_cut,
    }
    check = checks.get(container.split(",")[0])
    with path.open("rb") as file:
        return bool(check and check(file, path.stat().st_size))


def _riff_is_cut(file: BinaryIO, size: int) -> bool:
    """Check WAV or AVI for a RIFF chunk whose stated size runs past the end of the file."""
    while (head := file.read(8))[:4] == b"RIFF":
        stated = int.from_bytes(head[4:], "little")
        if stated != _UNSET_SIZE and (stated == 0 or file.tell() + stated > size + 8):
            return True  # some programs count the chunk's own head
        file.seek(stated, os.SEEK_CUR)
    return False


def _mp4_is_cut(file: BinaryIO, size: int) -> bool:
    """Check MP4 or MOV for a box of media whose stated size runs past the end of the file."""
    at = 0
    while len(head := file.read(16)) == 16:
        stated = int.from_bytes(head[:4])
        stated = int.from_bytes(head[8:]) if stated == 1 else stated
        if stated < 8 or (at := at + stated) > size:
            return stated >= 8 and head[4:8] in (b"mdat", b"moof")
        file.seek(at)
    return False


def _matroska_is_cut(file: BinaryIO, size: int) -> bool:
    """Check MKV or WebM for an EBML element that runs past the end of the file."""
    at = 0
    while head := file.read(12):
        id_bytes = 9 - head[0].bit_length()
        if id_bytes > 4 or head[id_bytes : id_bytes + 1] == b"\0":
            return False  # padding, or something appended
        if len(head) <= id_bytes:
            return True
        size_bytes = 9 - head[id_bytes].bit_length()
        open_ended = (1 << 7 * size_bytes) - 1
        stated = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) & open_ended
        at += id_bytes + size_bytes + (0 if stated == open_ended else stated)
        if at > size:
            return True
        file.seek(at)
    return False


def _ogg_is_cut(file: BinaryIO, size: int) -> bool:
    """Check Ogg for a last page that is incomplete, or lacks the end-of-stream flag."""
    file.seek(max(size - _LONGEST_OGG_PAGE, 0))
    page = b"OggS" + file.read().rpartition(b"OggS")[2]
    if len(page) < 27:
        return True
    body = 27 + page[26]
    return not page[5] & 4 or len(page) < body + sum(page[27:body])


def _mpegts_is_cut(file: BinaryIO, size: int) -> bool:
    """Check TS or MTS for a missing sync byte, 0x47, at 188 bytes from the end."""
    file.seek(max(size - 188, 0))
    return file.read(1) != b"\x47"
