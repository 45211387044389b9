"""From looks at a call's tiles to its people: who holds which tile when."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from teamsignals.core.intervals import Spans, complement, duration, intersect, union
from teamsignals.core.signal import VIDEO_RATE, BoolArray, FloatArray, IntArray
from teamsignals.core.study import Box
from teamsignals.extract.appearance import unlikeness, usual
from teamsignals.extract.boxes import Place, agreement, area
from teamsignals.extract.tile_looks import TileLooks
from teamsignals.extract.tile_seams import LARGE

_ONE_TILE = 0.85  # agreement of two boxes that differ only by a lit border
_JUMP = 1.5  # ticks after a sudden change whose two frames may lie on either side of it
_SEAT_SHARE = 0.82  # of a tile that is its seat
_SURE_FACES = 3  # looks with a face, or half of them, for a tile to show someone
_SAME = 0.08  # unlikeness within which two shots are of one person, beyond their own spread
_APART, _LIKEST = 0.7, 0.1  # or this share of that quantile among people who are seen together
_BACKDROP, _MOST_BACKDROP = 0.4, 0.06  # its weight, and the most that a virtual one adds
_MOST_SHOTS = 200  # the longest, with which all are compared
_LEAST_STAY, _LEAST_SHOT = 2.0, 0.4  # s: for someone to be new, and to be worth measuring
_OTHER_BACKDROP = 0.02  # logarithm of its colour
_BRIEF = 0.2  # of the time for which a tile's holder is seen
_PLAINLY = 0.05  # share of the looks in which a call's picture is plainly one


class Gallery(NamedTuple):
    """Each person's stays, and the seconds of speaker view.

    `people` is None where tiles hold several people each, as in a split screen of two rooms.
    """

    people: list[list[Place]] | None
    speaker_view: Spans


@dataclass(eq=False)
class _Shot:
    """One tile for as long as nothing in it jumps. It `follows` the tile's last, if any."""

    seat: Box
    rows: IntArray
    start: float
    end: float
    follows: "_Shot | None"
    replaced: bool  # whether its backdrop is another than that one's
    faces: int
    moves: bool
    looks: tuple[FloatArray, FloatArray]  # the person and the backdrop, as they usually are
    spread: float
    person: int = -1

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def meets(self, other: "_Shot") -> bool:
        return self.start < other.end and other.start < self.end


def gallery(seen: TileLooks, picture: Box) -> Gallery | None:
    """Who is where when in a call; None if the picture is one camera's after all."""
    if not len(seen.tick):
        return None
    length = (seen.looks[-1] + VIDEO_RATE) / VIDEO_RATE
    shots = sorted(_shots(seen, length), key=lambda shot: shot.rows[0])
    _identify([shot for shot in shots if shot.faces == 1], min(_LEAST_STAY, length / 4))
    stage = _on_stage(shots, _SEAT_SHARE * LARGE * area(picture))
    _carry_on(shots)
    plainly = seen.call.mean() >= _PLAINLY
    if not plainly and not stage:
        return None
    speaker_view = _spans(stage)
    crowded = _spans([shot for shot in shots if shot.faces > 1])
    if 2 * duration(crowded) > length:
        return Gallery(None, speaker_view) if plainly else None
    people = _without_photos(shot for shot in shots if shot not in stage)
    stays = (list(_stays(own, speaker_view, seen.looks[0] / VIDEO_RATE, length)) for own in people)
    return Gallery([own for own in stays if own], speaker_view)


def _shots(seen: TileLooks, length: float) -> Iterator[_Shot]:
    look, changed = np.searchsorted(seen.looks, seen.tick), seen.jumped | seen.replaced
    sudden = seen.sudden | np.isin(seen.looks, seen.tick[seen.jumped])
    # What a look showed holds up to a sudden change. When a slow one came is not known.
    until = np.r_[np.where(sudden[1:], seen.looks[1:] - 1, seen.looks[:-1]) + 0.5, inf]
    for seat, rows in _by_seat(seen.seat).items():
        anew = np.diff(look[rows], prepend=-2) > 1
        last = None
        for first, stop in pairwise([*np.flatnonzero(anew | changed[rows]), len(rows)]):
            own = rows[first:stop]
            faced = own[seen.faces[own] > 0]
            shows = len(faced) >= min(_SURE_FACES, len(own) / 2)
            person, backdrop = usual(seen.person[own]), np.median(seen.backdrop[own], axis=0)
            last = _Shot(
                seat,
                own,
                (seen.tick[own[0]] + _JUMP) / VIDEO_RATE,
                min(until[look[own[-1]]] / VIDEO_RATE, length),
                None if anew[first] else last,
                seen.replaced[own[0]],
                int(np.median(seen.faces[faced])) if shows else 0,
                seen.moved[own[1:]].sum() > (len(own) > _SURE_FACES**2),
                (person, backdrop),
                float(np.median(unlikeness(seen.person[faced], person))) if shows else 0.0,
            )
            yield last


def _by_seat(seats: IntArray) -> dict[Box, IntArray]:
    """The rows of each tile, under its commonest box."""
    boxes, which, counts = np.unique(seats, axis=0, return_inverse=True, return_counts=True)
    alike: dict[Box, list[int]] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        box = Box(*boxes[index].tolist())
        known = next((other for other in alike if agreement(box, other) > _ONE_TILE), box)
        alike.setdefault(known, []).append(index)
    return {box: np.flatnonzero(np.isin(which, own)) for box, own in alike.items()}


def _unlike(a: Sequence[_Shot], b: Sequence[_Shot]) -> tuple[FloatArray, BoolArray]:
    """For each shot of `a` and each of `b`: how unlike their people are, and whether they meet."""
    people, backdrops = (np.array([shot.looks[part] for shot in b]) for part in (0, 1))
    starts, ends = np.transpose([(shot.start, shot.end) for shot in b])
    unlike = [
        unlikeness(shot.looks[0], people)
        + np.minimum(_BACKDROP * np.abs(shot.looks[1] - backdrops).mean(axis=1), _MOST_BACKDROP)
        for shot in a
    ]
    return np.array(unlike), np.array([(shot.start < ends) & (starts < shot.end) for shot in a])


def _identify(shots: Sequence[_Shot], least: float) -> None:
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
    near = unlike < np.maximum(apart, _SAME + np.maximum(spread[:, None], spread[: len(long)]))
    pairs = np.argwhere(near & ~meet)
    for a, b in pairs[np.lexsort((unlike[tuple(pairs.T)], pairs[:, 0] >= len(long)))].tolist():
        own, other = person == person[a], person[: len(long)] == person[b]
        placed = a >= len(long) and person[a] != a
        if person[a] != person[b] and not placed and not meet[own][:, other].any():
            person[own] = person[b]
    for shot, own in zip(shots, person.tolist(), strict=True):
        shot.person = own if own < len(long) else -1


def _carry_on(shots: Sequence[_Shot]) -> None:
    """A hand or a page before the face, or a turn, makes no new person and no gap."""
    people = _by_person(shots)
    times = {person: _spans(own) for person, own in people.items()}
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


def _by_person(shots: Iterable[_Shot]) -> dict[int, list[_Shot]]:
    people: dict[int, list[_Shot]] = {}
    for shot in (shot for shot in shots if shot.person >= 0):
        people.setdefault(shot.person, []).append(shot)
    return people


def _on_stage(shots: Sequence[_Shot], large: float) -> set[_Shot]:
    """The shots of speaker view: a large or lone tile, unless it is always one person's."""
    peopled = [shot for shot in shots if shot.faces or shot.person >= 0]
    times = np.array([[shot.start, shot.end] for shot in peopled]).reshape(-1, 2)
    by_seat: dict[Box, list[_Shot]] = {}
    for shot in peopled:
        lone = np.count_nonzero((times[:, 0] < shot.end) & (times[:, 1] > shot.start)) <= 1
        if lone or area(shot.seat) > large:
            by_seat.setdefault(shot.seat, []).append(shot)
    filled = {shot for seat, own in by_seat.items() if area(seat) > large for shot in own}
    otherwise = duration(intersect(_spans(peopled), complement(_spans(filled)))) >= _LEAST_STAY
    stage = filled if otherwise else set()
    for own in by_seat.values():
        known = pairwise(shot for shot in own if shot.person >= 0)
        cuts = ((a, b) for a, b in known if a.person != b.person and b.start - a.end < _LEAST_SHOT)
        if any(np.abs(a.looks[1] - b.looks[1]).mean() > _OTHER_BACKDROP for a, b in cuts):
            stage = stage | set(own)
    return stage


def _without_photos(shots: Iterable[_Shot]) -> list[list[_Shot]]:
    """A still picture is someone who moves at other times, or who is seen beside all who do.

    Any other may be the photo of one of those, and so may any that is smaller than a live tile.
    """
    shots = [shot for shot in shots if shot.person >= 0]
    sizes = {Box(0, 0, *shot.seat[2:]) for shot in shots if shot.moves}
    people = _by_person(
        shot
        for shot in shots
        if any(agreement(Box(0, 0, *shot.seat[2:]), size) > _ONE_TILE for size in sizes)
    ).values()
    movers = [_spans(own) for own in people if any(shot.moves for shot in own)]
    return [
        own
        for own in people
        if any(shot.moves for shot in own) or all(len(intersect(_spans(own), m)) for m in movers)
    ]


def _stays(shots: Sequence[_Shot], away: Spans, first: float, last: float) -> Iterator[Place]:
    for seat in dict.fromkeys(shot.seat for shot in shots):
        own = _spans([shot for shot in shots if shot.seat == seat])
        for start, end in intersect(own, complement(away)).tolist():
            if end - start >= _LEAST_SHOT:
                opens, closes = start <= first + _LEAST_SHOT, end >= last
                yield Place(
                    seat, -inf if opens else round(start, 2), inf if closes else round(end, 2)
                )


def _spans(shots: Iterable[_Shot]) -> Spans:
    return union([(shot.start, shot.end) for shot in shots], bridge=(_JUMP + 1) / VIDEO_RATE)
