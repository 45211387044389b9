"""Estimate the time that a run has left, and the share of its time that has passed."""

from collections import deque
from collections.abc import Callable
from time import monotonic, process_time

_WINDOW = 90.0  # s of the recent past by which the time left is judged; by convention
_SHORTEST = 10.0  # s of progress before it is; by convention


class Pace:
    """The recent reports of a share that rises from 0 to 1."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, float]] = deque()

    def record(self, now: float, share: float) -> None:
        self._past.append((now, share))
        while len(self._past) > 2 and self._past[1][0] < now - _WINDOW:
            self._past.popleft()

    def seconds_left(self, now: float) -> float | None:
        """Extrapolate the recent pace up to `now`, once there is one."""
        if not self._past:
            return None
        (then, before), (_, share) = self._past[0], self._past[-1]
        if now - then < _SHORTEST or share <= before:
            return None
        return (1 - share) * (now - then) / (share - before)


class Slowdown:
    """How much longer work takes here than its CPU time, as on a machine that is busy."""

    def __init__(self) -> None:
        self._wall, self._cpu = monotonic(), process_time()

    def so_far(self) -> float:
        """Judge it by this process's work since the start. A brief one gives about 1."""
        return max((monotonic() - self._wall + 1) / (process_time() - self._cpu + 1), 1.0)


class Stages:
    """Tell `progress` the share of a run's time, where stages differ in speed or are cached.

    Each stage is timed as it goes. The share then rises at the pace that would reach 1 when that
    stage and the later ones end, so a `Pace` of it gives the time left.
    """

    def __init__(
        self, progress: Callable[[float], None], clock: Callable[[], float] = monotonic
    ) -> None:
        self._progress, self._clock = progress, clock
        self._share, self._reported = 0.0, clock()

    def begin(self, later: float) -> Callable[[float], None]:
        """Return the callback for a stage's own share. About `later` seconds of work follow it."""
        pace = Pace()  # from the first report, as the workers' start says nothing of what follows

        def advance(done: float) -> None:
            pace.record(now := self._clock(), done)
            if (left := pace.seconds_left(now)) is not None and now > self._reported:
                elapsed, self._reported = now - self._reported, now
                self._share += (1 - self._share) * elapsed / (elapsed + left + later)
            self._progress(self._share)

        return advance
