"""Write a results folder, all at once, and never replace a file of the user's.

run.json lists the hash of every file that teamsignals wrote. A file is "ours" while it matches; any
other is the user's. New files are staged first, and then moved in under a lock and a journal.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

from filelock import FileLock

from teamsignals.core.cache import Cache
from teamsignals.core.errors import InputError, listing
from teamsignals.core.files import PARTIAL_SUFFIX, atomic, sha256
from teamsignals.core.text import name_key
from teamsignals.core.version import RESULTS_FORMAT, RUN_FILE, __version__

# A file's bytes, or an open file to copy them from.
Content: TypeAlias = bytes | IO[bytes]

_STAGING = f".new{PARTIAL_SUFFIX}"  # the folder in which new files wait
_OLD = ".old"  # the folder within that for the files that they replace
# Lists old and new hashes while files are moved in, so that a killed run's files stay ours.
_JOURNAL = f".moving{PARTIAL_SUFFIX}"


def read_run(folder: Path) -> dict[str, Any]:
    """Read the folder's run.json; empty if there is none."""
    if not (folder / RUN_FILE).is_file():
        return {}
    try:
        run: dict[str, Any] = json.loads((folder / RUN_FILE).read_bytes())
        newer = run["format"] > RESULTS_FORMAT
        run["files"].items()  # raises unless it is a mapping
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _in_the_way_error(folder, [RUN_FILE]) from None
    if newer:
        raise InputError(
            f"{folder} was written by a newer teamsignals; upgrade, or choose another --out."
        )
    return run


def is_current(folder: Path, key: str) -> bool:
    """Tell whether `folder` holds, whole and unedited, what a run with this key would write."""
    run = read_run(folder)
    return (
        run.get("key") == key
        and not (run.get("failures") or run.get("forgotten"))
        and not (folder / _JOURNAL).exists()
        and all(_hash_if_present(folder / name) == digest for name, digest in run["files"].items())
    )


def check_writable(folder: Path, names: Iterable[str], inputs: Collection[Path]) -> None:
    """Refuse, before any work, a folder in which `names` or our earlier files are the user's."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give --out a folder.")
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Nothing can be written in {nearest}; choose another --out.")
    ours = _replaceable_hashes(folder)
    if used := sorted({(folder / name).resolve() for name in ours} & {p.resolve() for p in inputs}):
        raise InputError(
            f"{listing(path.name for path in used)} in {folder} is read by this run, so its "
            "results cannot go there; choose another --out."
        )
    _refuse_user_files(folder, [*names, *ours], ours)


def write_results(
    folder: Path,
    files: Iterable[tuple[str, Content]],
    record: Callable[[], Mapping[str, object]],
    cache: Cache,
) -> None:
    """Replace an earlier run in `folder` with `files`, and write `record()` as run.json.

    Nothing is touched until every file is on the disk and none of the user's is in the way.
    """
    with _locked_staging(folder, cache) as staging:
        hashes = {name: _stage(staging / name, content) for name, content in files}
        run = {"teamsignals": __version__, "format": RESULTS_FORMAT, **record()}
        _stage(staging / RUN_FILE, _json_bytes(run | {"files": hashes}))
        ours = _replaceable_hashes(folder)
        _move_in(folder, staging, ours, hashes, ours.keys() - hashes.keys())


def change_results(
    folder: Path, changes: Mapping[str, bytes | None], run: Mapping[str, Any] | None, cache: Cache
) -> None:
    """Give some of our files new content, and remove those with None: all of them, or none.

    `run` becomes run.json, which goes too if it is None.
    """
    with _locked_staging(folder, cache) as staging:
        hashes = {name: _stage(staging / name, new) for name, new in changes.items() if new}
        before = read_run(folder)
        files = {name: digest for name, digest in before["files"].items() if name not in changes}
        _stage(staging / RUN_FILE, _json_bytes({**(run or before), "files": files | hashes}))
        _move_in(folder, staging, _known_hashes(folder), hashes, changes.keys() - hashes.keys())
        if run is None:
            (folder / RUN_FILE).unlink()


def drop_unfinished(folder: Path, cache: Cache) -> None:
    """Remove the files that a killed run had yet to move into `folder`."""
    if (folder / _STAGING).exists():
        with _locked_staging(folder, cache):
            pass


def has_unreadable_run(folder: Path) -> bool:
    """Tell whether the folder's run.json is damaged, another program's, or too new."""
    try:
        read_run(folder)
    except InputError:
        return True
    return False


def written_files(folder: Path) -> dict[str, bool]:
    """List our files that are still in `folder`, each with whether it is unedited."""
    return {
        name: digest in digests
        for name, digests in _known_hashes(folder).items()
        if (digest := _hash_if_present(folder / name))
    }


@contextmanager
def _locked_staging(folder: Path, cache: Cache) -> Iterator[Path]:
    """Yield the staging folder, while no other run may write to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
    with FileLock(cache.entry("locks", name)):
        staging = folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _move_in(
    folder: Path,
    staging: Path,
    ours: dict[str, list[str]],
    hashes: Mapping[str, str],
    unwanted: Iterable[str],
) -> None:
    """Move in the staged files in `hashes` and remove the `unwanted`; roll back on any error."""
    old_and_new = {name: [*ours.get(name, []), digest] for name, digest in hashes.items()}
    _refuse_user_files(folder, hashes, ours | old_and_new)
    with atomic(folder / _JOURNAL) as partial:
        partial.write_bytes(_json_bytes(ours | old_and_new))
    moved: list[tuple[Path, Path]] = []

    def move(source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
        moved.append((source, target))

    stale = [name for name in unwanted if _hash_if_present(folder / name) in ours[name]]
    try:
        # The old go aside first: that is what a program which holds one open refuses.
        for name in (*hashes, *stale):
            if (folder / name).exists():
                move(folder / name, staging / _OLD / name)
        for name in (*hashes, RUN_FILE):
            move(staging / name, folder / name)
    except BaseException as error:
        for source, target in reversed(moved):
            target.replace(source)
        if not isinstance(error, PermissionError):
            raise
        raise InputError(
            f"{folder / name} cannot be replaced; close the program that has it open, and run "
            "again. The earlier results are as they were."
        ) from None
    (folder / _JOURNAL).unlink()
    for name in stale:
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # it holds more, or has gone already
                (folder / parent).rmdir()


def _replaceable_hashes(folder: Path) -> dict[str, list[str]]:
    """Do as `_known_hashes` does, but refuse the results of a live session."""
    if read_run(folder).get("command") == "live":
        raise InputError(
            f"{folder} holds a live session, which cannot be made again; choose another --out."
        )
    return _known_hashes(folder)


def _known_hashes(folder: Path) -> dict[str, list[str]]:
    """List the hashes that each of our files in `folder` may have."""
    listed = {name: [digest] for name, digest in read_run(folder).get("files", {}).items()}
    if (folder / _JOURNAL).exists():
        listed |= json.loads((folder / _JOURNAL).read_bytes())
    root = folder.resolve()
    return {
        name: digests for name, digests in listed.items() if root in (root / name).resolve().parents
    }


def _refuse_user_files(folder: Path, names: Iterable[str], ours: Mapping[str, list[str]]) -> None:
    """Raise an InputError if any of `names` exists and is not ours."""
    # On Windows and macOS, the page of Monday is also that of monday.
    known = {(name_key(name), digest) for name, digests in ours.items() for digest in digests}
    user_files = [
        name
        for name in dict.fromkeys(names)
        if (folder / name).exists()
        and (name_key(name), _hash_if_present(folder / name)) not in known
    ]
    if user_files:
        raise _in_the_way_error(folder, user_files)


def _in_the_way_error(folder: Path, names: list[str]) -> InputError:
    hint = f" To use the edits, analyze {folder} itself." if "recordings.csv" in names else ""
    return InputError(
        f"{folder} holds {listing(names)}, edited or not written by teamsignals, which is never "
        f"replaced. Move that away, or choose another --out.{hint}"
    )


def _stage(path: Path, content: Content) -> str:
    """Write a file, and return its hash."""
    with atomic(path) as partial, partial.open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            shutil.copyfileobj(content, file)
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else sha256(path)


def _hash_if_present(path: Path) -> str | None:
    return sha256(path) if path.is_file() else None


def _json_bytes(value: object) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
