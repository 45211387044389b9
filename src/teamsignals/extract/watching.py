"""Who is where in one look after another: the heads seen before, and any that have come."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from teamsignals.core.signal import FloatArray
from teamsignals.extract.appearance import appearance, room_colours, unlikeness
from teamsignals.extract.boxes import window
from teamsignals.extract.heads import ONE_HEAD, HeadFinder, detected_heads, upright
from teamsignals.extract.life import CHANGE, PERHAPS_ALIVE, liveliness, smooth
from teamsignals.extract.light import difference
from teamsignals.extract.seats import ONE_SEAT, REACH, straying, usual_head
from teamsignals.extract.sighting import Head, Square, faces, settle
from teamsignals.formats.frames import Frame, Pixels, Video
from teamsignals.weights.yolo import Detector

# Unlikeness of the picture where a head was, up to which no model is asked, and up to which the
# person is still there though no face is found.
_UNMOVED, _STILL_THERE = 0.04, 0.12
_AROUND = 3.2  # shoulder widths across the square in which a face is sought again
_LEAST_FACE = 0.65  # score in that square; hands in four-people.mp4 reach 0.61
_SEARCH_EVERY = 16  # looks, after which the whole picture is searched though nothing stirred
_LEAST_STIR = 0.3  # shoulder widths across a change outside the seats that may be someone new


class Seen(NamedTuple):
    """A head in one look. `life` is its `liveliness` since the look before, where that is known."""

    head: Head
    appearance: FloatArray
    life: float = np.nan


class Look(NamedTuple):
    time: float
    people: list[Seen]


class Watcher:
    """Takes frames some seconds apart. `regulars` are where heads are known to be often."""

    def __init__(
        self, video: Video, regulars: Sequence[Head], detector: Detector | None = None
    ) -> None:
        self._regulars, self._detector, self._finder = regulars, detector, HeadFinder(video)
        self._scale = video.grey_size[0] / video.width
        self._room: FloatArray | None = None  # in the first look, whose light is the standard
        self._grey: Pixels | None = None
        self._people: list[Seen] = []
        self._count = 0

    def look(self, frame: Frame) -> Look:
        """Everyone in the next frame."""
        before, self._grey = self._grey, smooth(frame)
        people = self.revisit(frame, self._people).people
        if before is not None:
            known = len(people)
            changed = difference(before, self._grey)[0] > CHANGE
            due = self._count % _SEARCH_EVERY == _SEARCH_EVERY // 2 or known < len(self._people)
            if not self._detector and (due or self._stirred(changed, people)):
                people = self._sought(frame, [], self._finder.find(frame, changed), people)
            # A regular's life is not in doubt, and measuring it costs more than all the rest.
            doubted = [
                i
                for i, seen in enumerate(people)
                if i >= known or _vacant_of(seen.head, self._regulars)
            ]
            if heads := [people[i].head for i in doubted]:
                lives = liveliness([before, self._grey], heads, [(0, 1)] * len(heads), self._scale)
                for i, life in zip(doubted, lives.tolist(), strict=True):
                    people[i] = people[i]._replace(life=life)
            people[known:] = [seen for seen in people[known:] if seen.life >= PERHAPS_ALIVE]
        self._people, self._count = people, self._count + 1
        return Look(frame.time, people)

    def revisit(self, frame: Frame, expected: Sequence[Seen]) -> Look:
        """Those in any frame who are near where the `expected` or the regulars were."""
        places = [*(seen.head for seen in expected), *self._regulars]
        return Look(frame.time, self._sought(frame, expected, places, []))

    def _sought(
        self, frame: Frame, expected: Sequence[Seen], places: Sequence[Head], known: list[Seen]
    ) -> list[Seen]:
        """The `known`, and whoever else is at one of `places`, by the cheapest means first."""
        light, people = self._light(frame), [*known]

        def add(head: Head | None, face: bool = True) -> None:
            if head and _free(head, people):
                people.append(Seen(head, appearance(frame, head, light, face=face)))

        def keep(limit: float, room: Callable[[Head, Sequence[Seen]], bool]) -> None:
            for seen, change in zip(expected, changes, strict=True):
                if change < limit and room(seen.head, people):
                    people.append(seen._replace(life=np.nan))

        changes = [unlikeness(appearance(frame, s.head, light), s.appearance) for s in expected]
        if self._detector:
            for head in detected_heads(frame, self._detector):
                add(head)
            keep(_STILL_THERE, _vacant)
            return people
        keep(_UNMOVED, _free)
        for place in places:
            if _free(place, people):
                add(_face_near(frame, place))
        keep(_STILL_THERE, _vacant)
        for place in places:
            if _vacant(place, people) and (body := settle(frame, place.square)):
                near = upright(body) and straying(body.head, place) <= ONE_SEAT
                add(body.head if near else None, face=False)
        return people

    def _light(self, frame: Frame) -> FloatArray:
        colours = room_colours(frame)
        self._room = colours if self._room is None else self._room
        return np.asarray(np.median(colours - self._room, axis=0))

    def _stirred(self, changed: Pixels, people: Sequence[Seen]) -> bool:
        """Whether something as large as a head has changed beyond everyone's reach."""
        stir = changed.astype(np.uint8)
        for seen in people:
            stir[window(seen.head.box(*REACH), self._scale)] = 0
        size = min((seen.head.size for seen in people), default=0.0)
        side = max(3, round(_LEAST_STIR * size * self._scale))
        return bool(cv2.erode(stir, np.ones((side, side), np.uint8), borderValue=(0,)).any())


def _free(head: Head, people: Sequence[Seen]) -> bool:
    return all(head.apart(seen.head) > ONE_HEAD for seen in people)


def _vacant(place: Head, people: Sequence[Seen]) -> bool:
    return _vacant_of(place, [seen.head for seen in people])


def _vacant_of(place: Head, heads: Sequence[Head]) -> bool:
    return all(straying(head, place) > 2 / 3 * ONE_SEAT for head in heads)


def _face_near(frame: Frame, place: Head) -> Head | None:
    """The face nearest to `place`, from all the detections of it: one alone jitters in size."""
    square = Square(place.at[0], place.at[1], _AROUND * place.size)
    near = [face for face in faces(frame, square) if straying(face[1], place) <= ONE_SEAT]
    sure = (head for score, head in near if score >= _LEAST_FACE)
    nearest = min(sure, key=lambda head: straying(head, place), default=None)
    return nearest and usual_head(head for _, head in near if head.apart(nearest) < ONE_HEAD / 2)
