"""Whether a recording was cut off, told from its bytes, because the decoder keeps quiet."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_UNSET = 2**32 - 1  # the size that a program writes when it cannot go back to fill it in
_TAGS = (b"ID3", b"id3 ", b"TAG", b"APETAGEX", b"LIST")  # that taggers append to a whole WAV
_LONGEST_OGG_PAGE = 65_307  # bytes (RFC 3533)


def ends_abruptly(path: Path, container: str) -> bool:
    """Whether the file's structure breaks off. `container` is the decoder's name for it."""
    check = _CHECKS.get(container.split(",")[0])
    with path.open("rb") as file:
        return bool(check and check(file, path.stat().st_size))


def outruns_header(path: Path) -> bool:
    """Whether a WAV holds more sound than it says, as when its recorder lost power."""
    with path.open("rb") as file:
        head = file.read(12)
        end = 8 + int.from_bytes(head[4:8], "little")
        file.seek(end)
        rest = file.read(64)
    is_wav = head[:4] == b"RIFF" and head[8:] == b"WAVE"
    return is_wav and len(rest) == 64 and not rest.removeprefix(b"\0").startswith(_TAGS)


def _riff(file: BinaryIO, size: int) -> bool:
    """WAV and AVI: a chunk, or one for each gigabyte, that states its size."""
    while (head := file.read(8))[:4] == b"RIFF":
        stated = int.from_bytes(head[4:], "little")
        if stated != _UNSET and (stated == 0 or file.tell() + stated > size + 8):
            return True  # some programs count the chunk's own head
        file.seek(stated, os.SEEK_CUR)
    return False


def _boxes(file: BinaryIO, size: int) -> bool:
    """MP4 and MOV: boxes that state their size, of which two kinds hold the recording."""
    at = 0
    while len(head := file.read(16)) == 16:
        stated = int.from_bytes(head[:4])
        stated = int.from_bytes(head[8:]) if stated == 1 else stated
        if stated < 8 or (at := at + stated) > size:
            return stated >= 8 and head[4:8] in (b"mdat", b"moof")
        file.seek(at)
    return False


def _elements(file: BinaryIO, size: int) -> bool:
    """MKV and WebM: elements that state their size, or leave it open and run on in their parts."""
    at = 0
    while head := file.read(12):
        name = 9 - head[0].bit_length()
        if name > 4 or head[name : name + 1] == b"\0":
            return False  # padding, or something appended
        if len(head) <= name:
            return True
        digits = 9 - head[name].bit_length()
        open_ended = (1 << 7 * digits) - 1
        stated = int.from_bytes(head[name : name + digits]) & open_ended
        at += name + digits + (0 if stated == open_ended else stated)
        if at > size:
            return True
        file.seek(at)
    return False


def _pages(file: BinaryIO, size: int) -> bool:
    """Ogg: the last page is whole, and says that it is the last."""
    file.seek(max(size - _LONGEST_OGG_PAGE, 0))
    page = b"OggS" + file.read().rpartition(b"OggS")[2]
    if len(page) < 27:
        return True
    body = 27 + page[26]
    return not page[5] & 4 or len(page) < body + sum(page[27:body])


def _transport(file: BinaryIO, size: int) -> bool:
    """TS and MTS: packets of one size, each marked 0x47 at 188 bytes from its end."""
    file.seek(max(size - 188, 0))
    return file.read(1) != b"\x47"


_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "wav": _riff,
    "avi": _riff,
    "mov": _boxes,
    "matroska": _elements,
    "ogg": _pages,
    "mpegts": _transport,
}
