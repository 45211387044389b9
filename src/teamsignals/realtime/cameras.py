"""How each system names a camera and a microphone to FFmpeg."""

from typing import NamedTuple

import av

from teamsignals.core.errors import InputError, listing

_MODE = {"video_size": "1280x720", "framerate": "30"}  # which nearly every camera has


class Device(NamedTuple):
    """What to open, and the `options` to try in turn."""

    what: str
    driver: str
    name: str
    options: tuple[dict[str, str], ...]


def devices(system: str, camera: str, microphone: str) -> list[Device]:
    """The devices that give picture and sound on one clock. An empty name is the usual one.

    `system` is a `sys.platform`. A camera may also be given by its number, from 0.
    """
    if system == "darwin":
        name = f"{camera or 'default'}:{microphone or 'default'}"
        return [Device("camera", "avfoundation", name, (_MODE, {"framerate": "30"}))]
    if system == "win32":
        name = f"video={_listed('video', camera)}:audio={_listed('audio', microphone)}"
        buffer = {"rtbufsize": "128M"}  # the default holds about one frame
        return [Device("camera", "dshow", name, (_MODE | buffer, buffer))]
    name = f"/dev/video{camera or 0}" if not camera or camera.isdecimal() else camera
    # ALSA stamps sound with the wall clock. Over USB 2, raw frames of this size come slowly.
    clock = {"timestamps": "abs"}
    modes = (_MODE | clock | {"input_format": "mjpeg"}, _MODE | clock, clock)
    return [
        Device("camera", "v4l2", name, modes),
        Device("microphone", "alsa", microphone or "default", ({}, {"channels": "1"})),
    ]


def _listed(media: str, wanted: str) -> str:
    """DirectShow has no default and no numbers, so a device is picked from its list."""
    found = [d for d in av.enumerate_input_devices("dshow") if media in d.media_types]
    for number, device in enumerate(found):
        if wanted in ("", str(number), device.description):
            return device.name
    held = listing(device.description for device in found) or "none"
    raise InputError(f"There is no {media} device {wanted}".rstrip() + f"; Windows lists {held}.")
