"""A queue between threads that drops what has waited too long, so that nothing falls far behind."""

from collections import deque
from collections.abc import Iterator
from threading import Condition
from time import monotonic
from typing import Generic, TypeVar

Item = TypeVar("Item")

PATIENCE = 1.5  # s that a picture may wait
# Of the patience. Dropping one long run leaves unbroken movement, where many short ones would not.
_CAUGHT_UP = 1 / 3


class Feed(Generic[Item]):
    """Items that were each `due` at some time of `monotonic`, and may wait `patience` seconds.

    `due` is that of the item last taken, and `dropped` counts those that never were.
    `most_behind` is the longest from an item's being due until the next was asked for.
    """

    def __init__(self, patience: float) -> None:
        self.due, self.dropped, self.most_behind = monotonic(), 0, 0.0
        self._patience, self._closed = patience, False
        self._waiting: deque[tuple[float, Item]] = deque()
        self._changed = Condition()

    def put(self, item: Item, due: float) -> None:
        with self._changed:
            self._waiting.append((due, item))
            self._drop()
            self._changed.notify()

    def close(self) -> None:
        """Let iteration end once what is waiting has been taken."""
        with self._changed:
            self._closed = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._drop()
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                self.due, item = self._waiting.popleft()
            yield item
            self.most_behind = max(self.most_behind, monotonic() - self.due)

    def _drop(self) -> None:
        now, waiting = monotonic(), self._waiting
        if waiting and now - waiting[0][0] > self._patience:
            while waiting and now - waiting[0][0] > _CAUGHT_UP * self._patience:
                waiting.popleft()
                self.dropped += 1
