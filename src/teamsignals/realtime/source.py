"""A camera, a stream or a file, as frames and blocks of sound that come in real time."""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from teamsignals.core.errors import InputError
from teamsignals.formats.frames import Frame
from teamsignals.formats.sound import Block
from teamsignals.realtime.cameras import devices
from teamsignals.realtime.feed import Feed
from teamsignals.realtime.playback import Playback
from teamsignals.realtime.reception import Reception, open_address, open_device

_ADDRESS = re.compile(r"([a-z][a-z0-9]+)://", re.IGNORECASE)
_CAMERA = re.compile(r"camera(?::(.*))?|(\d+|/dev/.+)")


class Opened(Protocol):
    """`path` is a file's, or else only a name: an address may hold a password anywhere in it."""

    path: Path
    has_picture: bool
    has_sound: bool
    lost: str  # why it ended, if it was not meant to
    skipped: float  # s of picture that there was no time to decode

    def preview(self, apart: float) -> Iterator[Frame]:
        """Frames from the start, that many seconds apart, if it can wait while they are seen."""

    def tasks(self, frames: Feed[Frame], blocks: Feed[Block]) -> list[Callable[[], None]]:
        """What to run, each in a thread, to fill the feeds until the source ends."""

    def stop(self) -> None:
        """End the tasks soon."""

    def close(self) -> None: ...


def open_source(given: str, microphone: str | None = None) -> Opened:
    """Open what the user named."""
    camera = _CAMERA.fullmatch(given)
    if camera and not Path(given).is_file():
        named = devices(sys.platform, camera[1] or camera[2] or "", microphone or "")
        return Reception(Path("camera"), map(open_device, named))
    if microphone:
        raise InputError("--microphone goes with a camera; a stream or a file has its own sound.")
    if address := _ADDRESS.match(given):
        scheme = address[1].lower()
        return Reception(Path(f"{scheme} stream"), [open_address(scheme, given[address.end() :])])
    if re.search("[@?]|:/", given) and not Path(given).exists():  # so it is not repeated
        raise InputError("The source is no file, and no address such as rtsp://host/path.")
    return Playback(Path(given))
