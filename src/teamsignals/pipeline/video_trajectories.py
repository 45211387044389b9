"""From a video's raw trajectories to those that are a person's own, on the meeting's clock."""

from collections.abc import Sequence

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import Spans, intersect, union_of
from teamsignals.core.samples import Samples, Series
from teamsignals.core.signal import VIDEO_RATE, BoolArray, runs
from teamsignals.extract.motion_energy import Motion
from teamsignals.extract.trajectories import BYTE, Trajectories
from teamsignals.extract.trajectories_hog import CHANNELS
from teamsignals.extract.trajectories_paths import STEPS
from teamsignals.pipeline.placing import place_samples, shares
from teamsignals.pipeline.video_bodies import Body

_HALF = STEPS / 2 / VIDEO_RATE  # s from a trajectory's time, which is its middle, to either end
_SLACK = 1e-3  # s, for rounding
_FROZEN = 4  # ticks on end without a new picture; fewer are a low frame rate or a hiccup


def seat_trajectories(
    pieces: Sequence[Trajectories], seats: Sequence[int], motion: Motion, taken: BoolArray
) -> tuple[Series, Spans]:
    """A seat's trajectories, and the spans in which its person could be followed, in file time.

    `seats` is its number in each piece, or -1.
    """
    own = [
        (piece, piece.seat.astype(int) == seat) for piece, seat in zip(pieces, seats, strict=True)
    ]
    last = np.concatenate([piece.last[kept] for piece, kept in own])
    hog = np.concatenate([piece.hog[kept] for piece, kept in own])
    followed = np.isfinite(motion.time) & taken
    if motion.faults:
        followed &= ~motion.faults["cuts or a moving camera"]
        for start, end in runs(motion.faults["repeated or frozen pictures"]):
            followed[start:end] &= end - start < _FROZEN
    spans = runs(followed)
    return Series(last / VIDEO_RATE - _HALF, hog), spans[np.diff(spans)[:, 0] > STEPS] / VIDEO_RATE


def add_trajectories(bodies: Sequence[Body], evidence: Evidence) -> None:
    """Put everyone's trajectories in `evidence`."""
    people, observed = {}, {}
    for person in dict.fromkeys(body.person for body in bodies if body.trajectories):
        people[person], observed[person] = _placed([b for b in bodies if b.person == person])
    evidence.samples["trajectories"] = Samples(people, CHANNELS, VIDEO_RATE, observed=observed)
    if still := [p for p, own in people.items() if len(observed[p]) and not len(own.time)]:
        text = f"Nothing moved far enough to leave a trajectory in the seat of {listing(still)}."
        evidence.notes.append(Note("Movement shapes", text))


def _placed(bodies: Sequence[Body]) -> tuple[Series, Spans]:
    """One person's trajectories that lie wholly in the time observed, and that time."""
    filmed = [(body, *body.trajectories) for body in bodies if body.trajectories]
    used = shares([body.part(body.time) for body, _, _ in filmed])
    parts, observed = [], []
    for (body, series, followed), own in zip(filmed, used, strict=True):
        observed.append(intersect(body.row.clock.to_meeting(followed), own))
        edges = body.row.clock.to_source(observed[-1]).ravel() - _SLACK
        first, last = (np.searchsorted(edges, series.time + end) for end in (-_HALF, _HALF))
        whole = (first == last) & (first % 2 == 1)
        parts.append(body._replace(time=series.time[whole]).part(series.values[whole]))
    [(time, values)] = place_samples(parts).values()
    # Half precision holds a byte's worth, and a long meeting has a million trajectories.
    return Series(time, values / np.float16(BYTE)), union_of(observed)
