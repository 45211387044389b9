"""Raw records, kept out of memory until the meeting is over."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any, NamedTuple

import numpy as np


class Spool:
    """Dataclasses of arrays, one after another in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, Lock()

    def keep(self, record: Any) -> "Kept":
        with self._lock:
            at = self._file.seek(0, 2)
            for field in fields(record):
                np.save(self._file, getattr(record, field.name), allow_pickle=False)
        return Kept(self, type(record), at)

    def load(self, record: type, at: int) -> Any:
        with self._lock:
            self._file.seek(at)
            return record(*(np.load(self._file)[()] for _ in fields(record)))


class Kept(NamedTuple):
    """A record's place in a spool. Calling it gives the record."""

    spool: Spool
    record: type
    at: int

    def __call__(self) -> Any:
        return self.spool.load(self.record, self.at)


@contextmanager
def spooling(folder: Path) -> Iterator[Spool]:
    """A spool that the system removes however the process ends."""
    with TemporaryFile(dir=folder) as file:
        yield Spool(file)
