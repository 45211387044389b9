"""Nods drawn into real pictures by warping the head, and the matching of bouts."""

import cv2
import numpy as np


def plan_nods(seconds, random):
    """Bouts as (start, end, dips, depth in shoulder widths): 1 to 3 dips at 1.5 to 3.5 Hz."""
    bouts, start = [], random.uniform(0.6, 1.5)
    while True:
        dips = random.integers(1, 4)
        end = start + dips / random.uniform(1.5, 3.5)
        if end > seconds - 0.5:
            return np.reshape(bouts, (-1, 4))
        bouts.append((start, end, dips, random.uniform(0.03, 0.07)))  # 1 to 2.5 cm
        start = end + random.uniform(1, 2)


def nod(picture, time, bouts, head, size):
    """Move the head at `head` down in `picture`, in place. `size` is a shoulder width."""
    for start, end, dips, depth in bouts:
        if start < time < end:
            down = size * depth * np.sin(np.pi * dips * (time - start) / (end - start)) ** 2
            left, top = np.maximum(head - 0.6 * size, 0).astype(int)
            part = picture[top : top + int(1.2 * size), left : left + int(1.2 * size)]
            y, x = np.indices(part.shape[:2], np.float32)
            away = np.hypot(x + left - head[0], y + top - head[1]) / size
            shift = down * np.clip((0.55 - away) / 0.2, 0, 1)
            part[:] = cv2.remap(
                part, x, np.float32(y - shift), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )


def matched(a, b):
    """The number of bouts of `a` that overlap one of `b`, each of which is used once."""
    free = [tuple(bout[:2]) for bout in b]
    for start, end, *_ in a:
        if found := [bout for bout in free if bout[0] < end and start < bout[1]]:
            free.remove(found[0])
    return len(b) - len(free)
