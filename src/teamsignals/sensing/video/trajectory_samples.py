"""Dense trajectories as a video signal: each person's HOG descriptors, on the meeting's clock.

`trajectories` tracks them in the pass. It needs OpenCV and numba, so it is imported only where
there is a video.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Data
from teamsignals.core.intervals import Spans, intersect, union_of
from teamsignals.core.samples import Samples, Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import VIDEO_RATE, BoolArray, runs
from teamsignals.sensing.placing import place_samples, used_spans
from teamsignals.sensing.video.bodies import Body, Cameras, SeatRecords, VideoSignal, all_bodies

if TYPE_CHECKING:
    from teamsignals.sensing.video.artefacts import Motion
    from teamsignals.sensing.video.decode import Step
    from teamsignals.sensing.video.trajectories import Trajectories

_ROUNDING = 1e-3  # s
_MIN_FROZEN_TICKS = 4  # without a new picture; fewer are a low frame rate or a dropped frame


class TrajectorySignal(VideoSignal):
    """Samples with a row for each trajectory that lies wholly in a person's observed time."""

    def step(self, settings: Settings) -> "Step | None":
        from teamsignals.sensing.video.decode import Step
        from teamsignals.sensing.video.trajectories import TrajectoryExtractor

        return Step(TrajectoryExtractor) if settings.wants_trajectories else None

    def extract(self, seat: SeatRecords) -> tuple[Series, Spans] | None:
        from teamsignals.sensing.video.trajectories import TrajectoryExtractor

        if not (records := seat.records.get(TrajectoryExtractor)):
            return None
        return seat_trajectories(records, seat.columns, seat.motion, seat.observed)

    def combine(self, cameras: Cameras, guests: Collection[str]) -> Samples | None:
        bodies = [body for body in all_bodies(cameras) if self.type.name in body.extracted]
        if not bodies:
            return None
        from teamsignals.sensing.video.trajectories import CHANNELS

        people, observed = {}, {}
        for person in dict.fromkeys(body.person for body in bodies):
            people[person], observed[person] = self._placed(
                [b for b in bodies if b.person == person]
            )
        return Samples(people, CHANNELS, VIDEO_RATE, observed=observed)

    def notes(self, data: Data) -> list[Note]:
        assert isinstance(data, Samples)
        still = [p for p, s in data.people.items() if len(data.observed[p]) and not len(s.time)]
        if not still:
            return []
        text = f"Nothing moved far enough to leave a trajectory in the seat of {listing(still)}."
        return [Note(self.type.title, text)]

    def _placed(self, bodies: Sequence[Body]) -> tuple[Series, Spans]:
        """Join one person's trajectories and observed time, on the meeting's clock."""
        from teamsignals.sensing.video.trajectories import HOG_SCALE, STEPS

        half = STEPS / 2 / VIDEO_RATE  # s from a trajectory's time, its middle, to either end
        parts, observed = [], []
        for body, used in zip(bodies, used_spans([b.part(b.time) for b in bodies]), strict=True):
            series, followed = body.extracted[self.type.name]
            observed.append(intersect(body.row.clock.to_meeting(followed), used))
            edges = body.row.clock.to_source(observed[-1]).ravel() - _ROUNDING
            first, last = (np.searchsorted(edges, series.time + end) for end in (-half, half))
            inside = (first == last) & (first % 2 == 1)
            parts.append(body._replace(time=series.time[inside]).part(series.values[inside]))
        [(time, values)] = place_samples(parts).values()
        # Half precision holds a byte's worth, and a long meeting has a million trajectories.
        return Series(time, values / np.float16(HOG_SCALE)), union_of(observed)


def seat_trajectories(
    records: Sequence["Trajectories"], columns: Sequence[int], motion: "Motion", taken: BoolArray
) -> tuple[Series, Spans]:
    """Select a seat's trajectories, and the spans in which they could be tracked, in file time.

    `columns` is the seat's number in each piece's record, or -1. `taken` marks the ticks at which
    its person is there.
    """
    from teamsignals.sensing.video.trajectories import STEPS

    masks = [r.seat.astype(int) == column for r, column in zip(records, columns, strict=True)]
    last = np.concatenate([r.last[mask] for r, mask in zip(records, masks, strict=True)])
    hog = np.concatenate([r.hog[mask] for r, mask in zip(records, masks, strict=True)])
    trackable = np.isfinite(motion.time) & taken & np.logical_not(motion.moving)
    if motion.faults:
        trackable &= ~motion.faults["cuts or a moving camera"]
        for start, end in runs(motion.faults["repeated or frozen pictures"]):
            trackable[start:end] &= end - start < _MIN_FROZEN_TICKS
    spans = runs(trackable)
    middles = last / VIDEO_RATE - STEPS / 2 / VIDEO_RATE
    return Series(middles, hog), spans[np.diff(spans)[:, 0] > STEPS] / VIDEO_RATE
