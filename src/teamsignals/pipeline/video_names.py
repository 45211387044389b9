"""Naming the people whom the study leaves unnamed, the same across a split recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, product

from teamsignals.core.study import Box, Source
from teamsignals.core.text import name_key, natural_order
from teamsignals.extract.boxes import Place, same_seat

_JOIN = (-2.0, 60.0)  # s from one file's end to the start of the next of the same recording


@dataclass
class Take:
    """The stays of each unnamed person `found` in a file, and of its camera's `people` by name."""

    row: Source
    size: tuple[int, int]
    duration: float
    found: list[list[Place]]
    people: dict[str, list[Place]] = field(default_factory=dict)


def free_names(taken: Iterable[str]) -> Iterator[str]:
    """P1, P2 and so on, without those `taken`."""
    keys = set(map(name_key, taken))
    return (name for number in count(1) if name_key(name := f"P{number}") not in keys)


def name_people(takes: list[Take], names: Iterator[str]) -> None:
    """Fill in `people`, camera by camera in the order listed."""
    cameras: list[list[Take]] = []
    for take in sorted(takes, key=lambda take: take.row.clock.offset):
        before = [camera for camera in cameras if _continues(take, camera[-1])]
        if before:
            max(before, key=lambda camera: _likeness(take, camera[-1])).append(take)
        else:
            cameras.append([take])
    for camera in sorted(cameras, key=lambda camera: takes.index(camera[0])):
        _name(camera, names)


def _name(camera: list[Take], names: Iterator[str]) -> None:
    """Whoever starts a file in a seat is the one who was last in it."""
    latest: dict[str, Box] = {}  # the most recent last
    for take in camera:
        for stays in take.found:
            before = (n for n in reversed(latest) if same_seat(latest[n], stays[0].box))
            name = next((name for name in before if name not in take.people), None) or next(names)
            kept = name in latest and len(stays) == 1  # one box keeps motion energy comparable
            take.people[name] = [stays[0]._replace(box=latest[name])] if kept else stays
        for name, stays in sorted(take.people.items(), key=lambda person: person[1][-1].end):
            latest.pop(name, None)
            latest[name] = stays[-1].box
    # Someone may have been missed in a file, so their seat is measured unless it is another's.
    for take, (name, box) in product(camera, latest.items()):
        taken = (stay.box for stays in take.people.values() for stay in stays)
        if name not in take.people and not any(same_seat(box, other) for other in taken):
            take.people[name] = [Place(box)]
    for take in camera:
        take.people = {name: take.people[name] for name in sorted(take.people, key=natural_order)}


def _continues(take: Take, last: Take) -> bool:
    gap = take.row.clock.offset - last.row.clock.to_meeting(last.duration)
    later = take.row.clock.offset > last.row.clock.offset + last.duration / 2
    return later and take.size == last.size and _JOIN[0] <= gap <= _JOIN[1]


def _likeness(take: Take, last: Take) -> tuple[int, int]:
    """Of cameras split at the same moment: the one with the same seats, then the nearest path."""
    seats = sum(same_seat(a[0].box, b[-1].box) for a in take.found for b in last.found)
    return seats, sum(a == b for a, b in zip(str(take.row.path), str(last.row.path), strict=False))
