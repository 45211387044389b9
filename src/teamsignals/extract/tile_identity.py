"""Which of a call's shots show the same person."""

from collections.abc import Sequence

import numpy as np

from teamsignals.core.intervals import duration, intersect
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.extract.appearance import unlikeness
from teamsignals.extract.tile_shots import TileShot, by_person, spans_of

_SAME = 0.07  # unlikeness within which two shots are of one person, beyond twice their spread
_APART, _LIKEST = 0.7, 0.1  # or this share of that quantile among people who are seen together
_BACKDROP, _MOST_BACKDROP = 0.4, 0.06  # its weight, and the most that a virtual one adds
_SCENE = 0.6  # share of the unlikeness that goes when the scene is the same
_MARKED, _SAME_SCENE = 10, (0.25, 0.45)  # grey levels from cell to cell; share of such that agree
_MOST_SHOTS = 200  # the longest, with which all are compared
_BRIEF = 0.2  # of the time for which a tile's holder is seen


def identify(shots: Sequence[TileShot], least: float) -> None:
    """Join the likest shots first, but never two that are seen together.

    Only long shots make a person, as a short one may show nothing but a hand or a turn.
    """
    shots = sorted(shots, key=lambda shot: -shot.seconds)
    if not (long := [shot for shot in shots[:_MOST_SHOTS] if shot.seconds >= least]):
        return
    unlike, meet = _unlike(shots, long)
    spread, person = np.array([shot.spread for shot in shots]), np.arange(len(shots))
    together = unlike[: len(long)][meet[: len(long)] & ~np.eye(len(long), dtype=bool)]
    apart = _APART * np.quantile(together, _LIKEST) if len(together) else 0.0
    near = unlike < np.maximum(apart, _SAME + 2 * np.maximum(spread[:, None], spread[: len(long)]))
    pairs = np.argwhere(near & ~meet)
    for a, b in pairs[np.lexsort((unlike[tuple(pairs.T)], pairs[:, 0] >= len(long)))].tolist():
        own, other = person == person[a], person[: len(long)] == person[b]
        placed = a >= len(long) and person[a] != a
        if person[a] != person[b] and not placed and not meet[own][:, other].any():
            person[own] = person[b]
    for shot, own in zip(shots, person.tolist(), strict=True):
        shot.person = own if own < len(long) else -1


def carry_on(shots: Sequence[TileShot]) -> None:
    """A hand or a page before the face, or a turn, makes no new person and no gap."""
    people = by_person(shots)
    times = {person: spans_of(own) for person, own in people.items()}
    for person, own in people.items():
        for holder in set(people) - {person}:
            seats = {shot.seat for shot in people[holder]}
            brief = duration(times[person]) < _BRIEF * duration(times[holder])
            inside = all(shot.seat in seats and shot.follows for shot in own)
            if brief and inside and not len(intersect(times[person], times[holder])):
                for shot in own:
                    shot.person = -1
    for shot, last in ((shot, shot.follows) for shot in shots if shot.follows):
        elsewhere = map(shot.meets, people.get(last.person, ()))
        if shot.person < 0 and not shot.replaced and not any(elsewhere):
            shot.person = last.person
        if shot.person == last.person >= 0:
            last.end = max(shot.start, last.end)


def _unlike(a: Sequence[TileShot], b: Sequence[TileShot]) -> tuple[FloatArray, BoolArray]:
    """For each shot of `a` and each of `b`: how unlike their people are, and whether they meet."""
    people, backdrops, scenes = (np.array([shot.looks[part] for shot in b]) for part in range(3))
    starts, ends = np.transpose([(shot.start, shot.end) for shot in b])
    unlike = [
        unlikeness(shot.looks[0], people)
        + np.minimum(_BACKDROP * np.abs(shot.looks[1] - backdrops).mean(axis=1), _MOST_BACKDROP)
        for shot in a
    ]
    unlike = [
        own * (1 - _SCENE * _same_scene(shot.looks[2], scenes))
        for own, shot in zip(unlike, a, strict=True)
    ]
    return np.array(unlike), np.array([(shot.start < ends) & (starts < shot.end) for shot in a])


def _same_scene(scene: FloatArray, others: FloatArray) -> FloatArray:
    """From 0 to 1, how surely each of `others` has the same furniture. A blank wall has none."""
    marked = np.hypot(*np.gradient(scene)) > _MARKED
    marked = marked | (np.hypot(*np.gradient(others, axis=(1, 2))) > _MARKED)
    same = (marked & (np.abs(others - scene) < _MARKED / 2)).sum(axis=(1, 2))
    return np.asarray(np.interp(same / marked.sum(axis=(1, 2)).clip(1), _SAME_SCENE, (0, 1)))
