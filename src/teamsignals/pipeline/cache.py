"""Finished steps, kept under a key made of their input, their settings and their version."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic_core import to_jsonable_python

from teamsignals.core.files import PARTIAL_SUFFIX, atomic, sha256

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

_READING = 2  # raise it when files decode differently, which changes every step
_WHOLE_BYTES = 32 * 2**20  # a larger file is sampled, and its time of change counts too
_SAMPLES, _SAMPLE_BYTES = 64, 2**16
_STALE_AFTER = 24 * 3600  # seconds; a younger entry may be in use by another run


def fingerprint(path: Path) -> str:
    """What identifies a file's content, or a folder's, wherever it lies."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        status = file.stat()
        name = file.relative_to(path).as_posix() if path.is_dir() else ""
        digest.update(os.fsencode(f"{name} {status.st_size}"))
        if status.st_size <= _WHOLE_BYTES:
            digest.update(file.read_bytes())
            continue
        digest.update(str(status.st_mtime_ns).encode())
        with file.open("rb") as stream:
            for at in np.linspace(0, status.st_size - _SAMPLE_BYTES, _SAMPLES, dtype=np.int64):
                stream.seek(int(at))
                digest.update(stream.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def key_of(*parts: object) -> str:
    """A hash of plain values, settings, dataclasses and arrays."""
    plain = to_jsonable_python(parts, fallback=lambda array: array.tolist())
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Cache:
    """A folder of finished steps, readable by its owner only."""

    folder: Path

    def entry(self, owner: str, name: str) -> Path:
        """The path of an entry, among those derived from the input with fingerprint `owner`."""
        entry = self._home(owner) / name
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.parent.mkdir(mode=0o700, exist_ok=True)
        return entry

    def entries(self, owner: str) -> list[Path]:
        return list(self._home(owner).glob("*"))

    def erase(self, entries: Iterable[Path]) -> None:
        for entry in entries:
            entry.unlink(missing_ok=True)
            with suppress(OSError):  # until it is empty
                entry.parent.rmdir()

    def step(
        self, record: type[Record], source: Path, key: object, compute: Callable[[], Record]
    ) -> Record:
        """The result of `compute` on the file `source`, from the cache if it is there.

        `record` is a dataclass whose fields are arrays, numbers or strings, with a class
        variable VERSION that is raised whenever the step's results change. `key` holds
        everything else that the result depends on.
        """
        version = record.VERSION  # type: ignore[attr-defined]
        name = f"{record.__name__}-{key_of(_READING, version, key)}.npz"
        entry = self.entry(fingerprint(source), name)
        # Absent, or damaged in any of the ways that a zip can be: the step is done again.
        with suppress(Exception), entry.open("rb") as file, np.load(file) as stored:
            return record(**{field.name: _plain(stored[field.name]) for field in fields(record)})
        result = compute()
        with atomic(entry) as partial, partial.open("wb") as writer:
            arrays = {field.name: getattr(result, field.name) for field in fields(result)}
            np.savez(writer, allow_pickle=False, **arrays)
        return result

    def _home(self, owner: str) -> Path:
        return self.folder / owner[:32]


@contextmanager
def sealing(entry: Path) -> Iterator[Path]:
    """As `atomic`, for a format with no checksum of its own: one is kept beside it."""
    with atomic(entry) as partial:
        yield partial
        _seal(entry).write_text(sha256(partial))


def is_sealed(entry: Path) -> bool:
    """Whether an entry is there as `sealing` wrote it. One that is counts as used just now."""
    try:
        if _seal(entry).read_bytes() != sha256(entry).encode():
            return False
        entry.touch()
    except OSError:
        return False
    return True


def drop_stale(entry: Path, *suffixes: str) -> None:
    """Remove its owner's unused entries of this type or of `suffixes`, and half-written ones."""
    for other in entry.parent.iterdir():
        with suppress(FileNotFoundError):  # another run was quicker
            alike = other.suffix in (entry.suffix, PARTIAL_SUFFIX, *suffixes)
            if alike and other.stat().st_mtime < time() - _STALE_AFTER:
                other.unlink()
                _seal(other).unlink()


def _seal(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.sha256")


def _plain(array: Any) -> Any:
    return array.item() if array.ndim == 0 else array
