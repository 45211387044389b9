"""From looks at a call's tiles to its people: who holds which tile when."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from teamsignals.core.intervals import Spans, duration, intersect, without
from teamsignals.core.signal import VIDEO_RATE
from teamsignals.core.study import Box
from teamsignals.extract.boxes import Place, agreement, area
from teamsignals.extract.tile_identity import carry_on, identify
from teamsignals.extract.tile_looks import TileLooks
from teamsignals.extract.tile_seams import LARGE
from teamsignals.extract.tile_shots import ONE_TILE, TileShot, by_person, shots_in, spans_of

_SEAT_SHARE = 0.82  # of a tile that is its seat
_LEAST_STAY, _LEAST_SHOT = 2.0, 0.4  # s: for someone to be new, and to be worth measuring
_OTHER_BACKDROP = 0.02  # logarithm of its colour
_PLAINLY = 0.05  # share of the looks in which a call's picture is plainly one


class Gallery(NamedTuple):
    """Each person's stays, and the seconds of speaker view.

    `people` is None where tiles hold several people each, as in a split screen of two rooms.
    """

    people: list[list[Place]] | None
    speaker_view: Spans


def gallery(seen: TileLooks, picture: Box) -> Gallery | None:
    """Who is where when in a call; None if the picture is one camera's after all."""
    if not len(seen.tick):
        return None
    length = (seen.looks[-1] + VIDEO_RATE) / VIDEO_RATE
    shots = sorted(shots_in(seen, length), key=lambda shot: shot.rows[0])
    identify([shot for shot in shots if shot.faces == 1], min(_LEAST_STAY, length / 4))
    stage = _on_stage(shots, _SEAT_SHARE * LARGE * area(picture))
    carry_on(shots)
    plainly = seen.call.mean() >= _PLAINLY
    if not plainly and not stage:
        return None
    speaker_view = spans_of(stage)
    crowded = spans_of([shot for shot in shots if shot.faces > 1])
    if 2 * duration(crowded) > length:
        return Gallery(None, speaker_view) if plainly else None
    people = _without_photos(shot for shot in shots if shot not in stage)
    stays = (list(_stays(own, speaker_view, seen.looks[0] / VIDEO_RATE, length)) for own in people)
    return Gallery([own for own in stays if own], speaker_view)


def _on_stage(shots: Sequence[TileShot], large: float) -> set[TileShot]:
    """The shots of speaker view: a large or lone tile, unless it is always one person's."""
    peopled = [shot for shot in shots if shot.faces or shot.person >= 0]
    times = np.array([[shot.start, shot.end] for shot in peopled]).reshape(-1, 2)
    by_seat: dict[Box, list[TileShot]] = {}
    for shot in peopled:
        lone = np.count_nonzero((times[:, 0] < shot.end) & (times[:, 1] > shot.start)) <= 1
        if lone or area(shot.seat) > large:
            by_seat.setdefault(shot.seat, []).append(shot)
    filled = {shot for seat, own in by_seat.items() if area(seat) > large for shot in own}
    otherwise = duration(without(spans_of(peopled), spans_of(filled))) >= _LEAST_STAY
    stage = filled if otherwise else set()
    for own in by_seat.values():
        known = pairwise(shot for shot in own if shot.person >= 0)
        cuts = ((a, b) for a, b in known if a.person != b.person and b.start - a.end < _LEAST_SHOT)
        if any(np.abs(a.looks[1] - b.looks[1]).mean() > _OTHER_BACKDROP for a, b in cuts):
            stage = stage | set(own)
    return stage


def _without_photos(shots: Iterable[TileShot]) -> list[list[TileShot]]:
    """A still picture is someone who moves at other times, or who is seen beside all who do.

    Any other may be the photo of one of those, and so may any that is smaller than a live tile.
    """
    shots = [shot for shot in shots if shot.person >= 0]
    sizes = {Box(0, 0, *shot.seat[2:]) for shot in shots if shot.moves}
    people = by_person(
        shot
        for shot in shots
        if any(agreement(Box(0, 0, *shot.seat[2:]), size) > ONE_TILE for size in sizes)
    ).values()
    movers = [spans_of(own) for own in people if any(shot.moves for shot in own)]
    return [
        own
        for own in people
        if any(shot.moves for shot in own) or all(len(intersect(spans_of(own), m)) for m in movers)
    ]


def _stays(shots: Sequence[TileShot], away: Spans, first: float, last: float) -> Iterator[Place]:
    for seat in dict.fromkeys(shot.seat for shot in shots):
        own = spans_of([shot for shot in shots if shot.seat == seat])
        for start, end in without(own, away).tolist():
            if end - start >= _LEAST_SHOT:
                opens, closes = start <= first + _LEAST_SHOT, end >= last
                yield Place(
                    seat, -inf if opens else round(start, 2), inf if closes else round(end, 2)
                )
