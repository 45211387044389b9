"""Rooms staged from real people, who are cut out of their clips and moved about by a script."""

import cv2
import numpy as np
from video_files import read_pictures, to_and_fro

RATE = 15
SEAT, HEIGHT = 160, 300  # pixels from one seat to the next, and of the room
SITTING, STANDING = 190, 85  # rows of the head
_HEAD = 75, 55  # column and row of the head in a cut-out, which is 150 × 165


def _outline():
    mask = np.zeros((165, 150), np.float32)
    cv2.ellipse(mask, _HEAD, (40, 45), 0, 0, 360, 1, -1)
    cv2.ellipse(mask, (75, 150), (62, 75), 0, 0, 360, 1, -1)
    return cv2.GaussianBlur(mask, (5, 5), 0)[..., None]


def _cut(pictures, head, zoom):
    move = np.column_stack([np.eye(2) * zoom, _HEAD - zoom * np.array(head)])
    return [cv2.warpAffine(p, move, (150, 165), borderMode=cv2.BORDER_REPLICATE) for p in pictures]


def lively_people(data):
    """The four of four-people.mp4, who lean and turn. Three wear grey and have black hair."""
    pictures = read_pictures(data / "video" / "four-people.mp4", 4, (640, 360))
    return [_cut(pictures, head, 1) for head in [(163, 147), (283, 140), (420, 135), (586, 118)]]


def small_people(data):
    """The four of classroom.gif, enlarged. All wear dark clothes."""
    pictures = read_pictures(data / "video" / "classroom.gif")
    heads = [((76, 160), 1.8), ((134, 136), 2.5), ((239, 137), 2.5), ((316, 161), 1.8)]
    return [_cut(pictures, *head) for head in heads]


def talkers(data, count=9):
    """Close-ups, whose lowest row is drawn out into a trunk."""
    paths = sorted(data.glob("talking-heads/grid-*"))[:count]
    return [_cut(read_pictures(path, 2, (120, 96)), (60, 53), 0.85) for path in paths]


def at(seat, row=SITTING):
    """Where the head is in a seat, counted from 0. Seats beyond the room are out of view."""
    return (seat + 0.5) * SEAT, row


def room(parts, seconds, seats=4):
    """Pictures of `parts`, drawn back to front: each a cut-out, and where its head is by time.

    A head moves straight from one place to the next.
    """
    random, outline = np.random.default_rng(0), _outline()
    wall = random.uniform(90, 170, (HEIGHT // 20, seats * SEAT // 20, 1)) * [1, 0.95, 0.85]
    wall = cv2.resize(wall, None, fx=20, fy=20, interpolation=cv2.INTER_NEAREST).astype(np.uint8)
    for frame in range(round(seconds * RATE)):
        picture = np.pad(wall, [(200, 200), (400, 400), (0, 0)])
        for number, (cut, script) in enumerate(parts):
            x, y = (
                np.interp(frame / RATE, list(script), p) for p in zip(*script.values(), strict=True)
            )
            shown = cut[to_and_fro(frame + 37 * number, len(cut) - 1)]
            part = picture[round(y) + 200 - _HEAD[1] :, round(x) + 400 - _HEAD[0] :][:165, :150]
            part[:] = part + outline * (shown - part.astype(np.float32))
        yield picture[200:-200, 400:-400]


def moves(start, end, origin, goal):
    """The script of someone who gets up, walks to another seat, and sits down."""
    return {
        start: at(origin),
        start + 0.5: at(origin, STANDING),
        end - 0.5: at(goal, STANDING),
        end: at(goal),
    }
