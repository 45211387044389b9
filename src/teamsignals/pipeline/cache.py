"""Finished steps, kept under a key made of their input, their settings and their version."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from pydantic_core import to_jsonable_python

from teamsignals.core.files import atomic

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

_WHOLE_BYTES = 32 * 2**20  # a larger file is sampled, and its time of change counts too
_SAMPLES, _SAMPLE_BYTES = 64, 2**16


def fingerprint(path: Path) -> str:
    """What identifies a file's content, or a folder's, wherever it lies."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        status = file.stat()
        digest.update(f"{file.name if path.is_dir() else ''} {status.st_size}".encode())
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
        entry = self.place(owner, name)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry.parent.mkdir(mode=0o700, exist_ok=True)
        return entry

    def place(self, owner: str, name: str) -> Path:
        """As `entry`, but with no folder made for it."""
        return self.folder / owner[:32] / name

    def entries(self, owner: str) -> list[Path]:
        return list(self.place(owner, "").glob("*"))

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
        name = f"{record.__name__}-{key_of(version, key)}.npz"
        entry = self.entry(fingerprint(source), name)
        try:
            with entry.open("rb") as file, np.load(file) as stored:
                return record(
                    **{field.name: _plain(stored[field.name]) for field in fields(record)}
                )
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            pass  # absent or damaged: either way the step is done again
        result = compute()
        with atomic(entry) as partial, partial.open("wb") as writer:
            arrays = {field.name: getattr(result, field.name) for field in fields(result)}
            np.savez(writer, allow_pickle=False, **arrays)
        return result


def _plain(array: Any) -> Any:
    return array.item() if array.ndim == 0 else array
