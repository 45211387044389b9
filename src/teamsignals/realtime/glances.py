"""Handing the newest frame to a thread that wants one only now and then."""

from math import inf
from threading import Condition

from teamsignals.formats.frames import Frame

_ROUNDING = 1e-3  # s


class Glances:
    def __init__(self) -> None:
        self._newest: Frame | None = None
        self._last, self._closed, self._changed = -inf, False, Condition()

    def offer(self, frame: Frame) -> None:
        with self._changed:
            self._newest = frame
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def later(self, seconds: float) -> Frame | None:
        """The newest frame, once it is `seconds` after the last given; after closing, just once."""

        def newer(than: float) -> bool:
            return self._newest is not None and self._newest.time > than

        with self._changed:
            self._changed.wait_for(lambda: self._closed or newer(self._last + seconds - _ROUNDING))
            if not (self._newest and newer(self._last)):
                return None
            self._last = self._newest.time
            return self._newest
