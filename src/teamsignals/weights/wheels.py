"""Weights that their makers publish inside a Python wheel, which is unpacked, never installed."""

import os
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from zipfile import ZipFile


def unpack(wheel: str, sha: str, files: Collection[str], folder: Path) -> None:
    """Put the `files` of the wheel of this name and hash into `folder`."""
    from unearth import PackageFinder

    finder = PackageFinder(index_urls=_configured_index(), ignore_compatibility=True)
    packages = finder.find_all_packages(wheel.partition("-")[0].lower(), allow_yanked=True)
    link = next((package.link for package in packages if package.link.filename == wheel), None)
    if link is None:
        raise LookupError(f"the package index did not offer {wheel}")
    with ZipFile(finder.download(link, folder, hashes={"sha256": [sha]})) as archive:
        for member in archive.namelist():
            if (name := member.rpartition("/")[2]) in files:
                (folder / name).write_bytes(archive.read(member))


def _configured_index() -> list[str]:
    """The index that pip or uv is set to use; none means the public one."""
    url = os.environ.get("PIP_INDEX_URL") or os.environ.get("UV_DEFAULT_INDEX")
    ask_pip = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    return (url or subprocess.run(ask_pip, capture_output=True, text=True).stdout).split()
