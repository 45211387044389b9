"""Render the video: simple seated figures drawn on their skeletons, encoded frame by frame."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from teamsignals.core.signal import FloatArray
from teamsignals.simulate.behaviour import RATE
from teamsignals.simulate.skeleton import (
    EARS,
    ELBOWS,
    EYES,
    FINGERS,
    HIP_ROW,
    HIPS,
    MOUTH,
    NOSE,
    PIXELS_PER_METRE,
    SEAT_HEIGHT,
    SEAT_WIDTH,
    SHOULDERS,
    WRISTS,
    poses,
)
from teamsignals.simulate.sound import SAMPLE_RATE, room_sound, to_pcm
from teamsignals.simulate.truth import Truth

_Image: TypeAlias = NDArray[np.uint8]
_Colour: TypeAlias = tuple[int, ...]  # red, green, blue

# The number of threads is fixed, because what x264 writes depends on it.
_H264 = {"preset": "ultrafast", "crf": "23", "g": "60", "threads": "2", "thread_type": "frame"}
_AAC = {"aac_coder": "fast"}

_SHIFT = 4  # OpenCV draws to a sixteenth of a pixel, so that slow movement shows too
_NOISE_SD = 1.5  # grey levels
_NOISE_POOL = 2**18  # each frame's noise is a run of this pool, from a random place
_TABLE_ROW = round(HIP_ROW - 0.05 * PIXELS_PER_METRE)

# Outlines in pixels about their joints.
_BROW = np.array([[-4, -5], [0, -6.2], [4, -5]])
_SMILE = np.array([[-7, -1], [0, 0.3], [7, -1], [3.5, 2], [0, 2.6], [-3.5, 2]])

_WALL = (226, 222, 212)
_TABLE = (172, 130, 92)
_CHAIR = (92, 98, 110)
_WHITE = (250, 250, 248)
_DARK = (40, 32, 30)
_LIPS = (150, 70, 70)
_SHIRTS = (
    (38, 110, 170), (214, 120, 40), (30, 140, 108), (176, 92, 140),
    (70, 84, 120), (190, 70, 56), (96, 160, 200), (150, 140, 60),
)  # fmt: skip
_SKINS = ((236, 192, 164), (198, 144, 108), (224, 172, 136), (150, 102, 74), (212, 162, 120))
_HAIRS = ((58, 42, 34), (28, 26, 28), (140, 96, 52), (104, 100, 100))


class _Appearance(NamedTuple):
    shirt: _Colour
    skin: _Colour
    hair: _Colour
    long_hair: bool


def write_video(path: Path, truth: Truth) -> None:
    """Write an MP4 of everyone, on the meeting's clock, with the room's sound if it has audio."""
    with av.open(f"file:{path}", "w", format="mp4") as file:
        picture = file.add_stream("libx264", round(RATE), _H264)
        codec = picture.codec_context
        codec.width, codec.height = SEAT_WIDTH * len(truth.people), SEAT_HEIGHT
        pictures = map(_video_frame, _draw_frames(truth))
        if "audio" in truth.kinds:
            sound = file.add_stream("aac", SAMPLE_RATE, _AAC, layout="mono")
            written = 0
            for block in room_sound(truth):
                samples = av.AudioFrame.from_ndarray(to_pcm(block)[None], "s16", "mono")
                samples.sample_rate, samples.pts = SAMPLE_RATE, written
                written += len(block)
                file.mux(sound.encode(samples))
                for frame in islice(pictures, round(len(block) / SAMPLE_RATE * RATE)):
                    file.mux(picture.encode(frame))
            file.mux(sound.encode())
        for frame in pictures:
            file.mux(picture.encode(frame))
        file.mux(picture.encode())


def _video_frame(image: _Image) -> av.VideoFrame:
    planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
    return av.VideoFrame.from_ndarray(planes, "yuv420p")


def _draw_frames(truth: Truth) -> Iterator[_Image]:
    """Draw every frame, at `behaviour.RATE`, as RGB with a camera's mild noise."""
    room = _draw_room(len(truth.people))
    appearances = [
        _Appearance(
            _SHIRTS[seat], _SKINS[int(f0) % len(_SKINS)], _HAIRS[seat % len(_HAIRS)], f0 > 160
        )
        for seat, f0 in enumerate(truth.team.pitches)
    ]
    rng = truth.rng("camera")
    noise = np.rint(rng.normal(0, _NOISE_SD, room[..., 0].size + _NOISE_POOL)).repeat(3)
    brighter, darker = noise.clip(0).astype(np.uint8), (-noise).clip(0).astype(np.uint8)
    for pose in poses(truth):
        for everyone, laughing in zip(pose.pixels, pose.laughing, strict=True):
            image = room.copy()
            for joints, appearance, laugh in zip(everyone, appearances, laughing, strict=True):
                _draw_trunk(image, joints, appearance)
                _draw_head(image, joints, appearance, laugh)
            image[_TABLE_ROW:] = room[_TABLE_ROW:]
            for joints, appearance in zip(everyone, appearances, strict=True):
                _draw_arms(image, joints, appearance)
            at = 3 * rng.integers(_NOISE_POOL)
            cv2.add(image, brighter[at : at + image.size].reshape(image.shape), image)
            cv2.subtract(image, darker[at : at + image.size].reshape(image.shape), image)
            yield image


def _draw_room(seats: int) -> _Image:
    light = np.linspace(1.0, 0.88, SEAT_HEIGHT)[:, None, None]
    image = np.tile(light * _WALL, (1, seats * SEAT_WIDTH, 1)).astype(np.uint8)
    for seat in range(seats):
        middle = (seat + 0.5) * SEAT_WIDTH
        back = np.array([[-34, 150], [34, 150], [34, 250], [-34, 250]]) + np.array([middle, 0])
        _polygon(image, back, _CHAIR)
        _stroke(image, back[[3, 0, 1, 2]], 0.16, _CHAIR)
    image[_TABLE_ROW:] = np.linspace(0.9, 1.1, len(image) - _TABLE_ROW)[:, None, None] * _TABLE
    corner = (8, SEAT_HEIGHT - 10)
    cv2.putText(image, "SIMULATED", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, _WHITE, 1, cv2.LINE_AA)
    return image


def _draw_trunk(image: _Image, joints: FloatArray, appearance: _Appearance) -> None:
    shoulders, hips = joints[list(SHOULDERS)], joints[list(HIPS)]
    head, collar = _middle(joints, EARS), shoulders.mean(axis=0)
    if appearance.long_hair:
        _oval(image, 0.75 * head + 0.25 * collar, 0.108, 0.15, appearance.hair)
    waist = hips + 0.3 * (hips - hips.mean(axis=0))
    nape = 0.6 * collar + 0.4 * head
    top = shoulders + 0.1 * (head - collar)
    outline = [top[0], nape, top[1], waist[1], waist[0]]
    _polygon(image, np.array(outline), appearance.shirt)
    _stroke(
        image, np.array([head, 0.75 * collar + 0.25 * head]), 0.085, _shade(appearance.skin, 0.86)
    )


def _draw_head(image: _Image, joints: FloatArray, appearance: _Appearance, laugh: float) -> None:
    head, eyes = _middle(joints, EARS), _middle(joints, EYES)
    up = np.array([0, -PIXELS_PER_METRE])
    face = 0.75 * head + 0.25 * eyes
    _oval(image, head + 0.035 * up, 0.09, 0.098, appearance.hair)
    for ear in EARS:
        _oval(image, joints[ear], 0.013, 0.024, _shade(appearance.skin, 0.92))
    _oval(image, face - 0.008 * up, 0.076, 0.1, appearance.skin)
    _oval(image, face + 0.082 * up, 0.066, 0.03, appearance.hair)
    for eye in EYES:
        _oval(image, joints[eye], 0.008, 0.008, _DARK)
        _stroke(image, joints[eye] + _BROW, 0.004, appearance.hair)
    _oval(image, joints[NOSE], 0.013, 0.008, _shade(appearance.skin, 0.8))
    _polygon(image, _middle(joints, MOUTH) + _SMILE * (1, 1 + 1.5 * laugh), _LIPS)


def _draw_arms(image: _Image, joints: FloatArray, appearance: _Appearance) -> None:
    for limb in zip(SHOULDERS, ELBOWS, WRISTS, FINGERS, strict=True):
        shoulder, elbow, wrist, finger = limb
        _stroke(image, joints[[shoulder, elbow]], 0.088, _shade(appearance.shirt, 0.84))
        _stroke(image, joints[[elbow, wrist]], 0.066, _shade(appearance.shirt, 0.7))
        _oval(image, 0.3 * joints[wrist] + 0.7 * joints[finger], 0.046, 0.034, appearance.skin)


def _middle(joints: FloatArray, pair: Sequence[int]) -> FloatArray:
    return np.asarray((joints[pair[0]] + joints[pair[1]]) / 2)


@cache
def _shade(colour: _Colour, light: float) -> _Colour:
    return tuple(round(light * value) for value in colour)


def _fixed_point(points: FloatArray) -> NDArray[np.int32]:
    return np.asarray(points * 2**_SHIFT, np.int32)


def _polygon(image: _Image, points: FloatArray, colour: _Colour) -> None:
    cv2.fillPoly(image, [_fixed_point(points)], colour, cv2.LINE_AA, _SHIFT)


def _stroke(image: _Image, points: FloatArray, metres: float, colour: _Colour) -> None:
    width = round(metres * PIXELS_PER_METRE)
    cv2.polylines(image, [_fixed_point(points)], False, colour, width, cv2.LINE_AA, _SHIFT)


def _oval(image: _Image, centre: FloatArray, across: float, down: float, colour: _Colour) -> None:
    """Draw an upright ellipse, with its radii in metres."""
    scale = PIXELS_PER_METRE * 2**_SHIFT
    radii = (round(across * scale), round(down * scale))
    x, y = centre.tolist()
    middle = (int(x * 2**_SHIFT), int(y * 2**_SHIFT))
    cv2.ellipse(image, middle, radii, 0, 0, 360, colour, -1, cv2.LINE_AA, _SHIFT)
