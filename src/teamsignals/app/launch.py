"""Start the app, and make a launcher that starts it from the desktop."""

import re
import shlex
import sys
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from threading import Event, Thread

import platformdirs
from filelock import FileLock, Timeout

from teamsignals.api.results import PathName
from teamsignals.api.run import study_folder
from teamsignals.core.cache import Cache, key_of
from teamsignals.core.errors import InputError
from teamsignals.core.files import atomic, cache_folder
from teamsignals.core.text import file_name

_PATIENCE = 1.0  # s for an app that is starting or stopping on the same folder to do so


def open_app(
    folder: PathName | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    stop: Event | None = None,
    ready: Callable[[str], None] | None = None,
) -> Path:
    """Serve the app on this machine, until it is quit, `stop` is set, or Ctrl-C is pressed.

    If the app is running on that folder already, this gives its address and returns at once.

    Parameters
    ----------
    folder : path, optional
        A study, a folder of recordings, or a new folder; by default teamsignals in your documents.
    port : int
        The page's port; 0 for any that is free.
    browser : bool
        Open the page in the default browser.
    stop : threading.Event, optional
        Set it to end the app. Unfinished work goes on when the app is next started.
    ready : callable, optional
        Called with the page's address, which is printed by default.

    Returns
    -------
    Path
        The folder, which is a study like any other once a meeting has been added.

    Raises
    ------
    InputError
        If the folder is a file, or the port is in use.

    References
    ----------
    docs/app.md

    Examples
    --------
    >>> from threading import Event
    >>> stop = Event()
    >>> teamsignals.open_app("coaching", browser=False, stop=stop, ready=lambda _: stop.set()).name
    'coaching'
    """
    from teamsignals.app.routes import make_app
    from teamsignals.app.work import Work
    from teamsignals.app.workspace import Workspace
    from teamsignals.server import serving, stop_on_signals

    path, ready = _workspace_folder(folder), ready or partial(print, flush=True)
    path.mkdir(parents=True, exist_ok=True)
    address_file = Cache(cache_folder()).entry("apps", key_of(path))

    def announce(address: str) -> None:
        ready(address)
        if browser:  # some browsers return only when they are closed
            Thread(target=webbrowser.open, args=(address,)).start()

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(address_file.with_suffix(".lock"), _PATIENCE))
        except Timeout:
            announce(address_file.read_text())
            return path
        stop = stack.enter_context(stop_on_signals(stop or Event()))
        sample_folder = address_file.with_suffix(".sample") / "Sample study"
        works = stack.enter_context(ExitStack())  # closed after the server, which may open one

        @cache
        def work_of(is_sample: bool) -> Work:
            return works.enter_context(
                closing(Work(Workspace(sample_folder if is_sample else path)))
            )

        address = stack.enter_context(serving(make_app(work_of, stop), port))
        work_of(False)
        address_file.write_text(address)
        announce(address)
        while not stop.wait(_PATIENCE):  # on Windows, a wait with no limit ignores Ctrl-C
            pass
    return path


def make_shortcut(folder: PathName | None = None, *, place: PathName | None = None) -> Path:
    """Write a launcher that opens the app with a double click.

    Parameters
    ----------
    folder : path, optional
        As in `open_app`.
    place : path, optional
        The folder for the launcher; by default the desktop.

    Returns
    -------
    Path
        The launcher: a .desktop file on Linux, a .command on macOS, and a .cmd on Windows.

    References
    ----------
    docs/app.md

    Examples
    --------
    >>> teamsignals.make_shortcut("coaching", place=".").stem
    'teamsignals coaching'
    """
    path = _workspace_folder(folder)
    title = "teamsignals" if folder is None else f"teamsignals {file_name(path.name)}"
    suffix, text = launcher(
        sys.platform, title, [sys.executable, "-m", "teamsignals", "app", str(path)]
    )
    target = Path(place or platformdirs.user_desktop_path(), title + suffix)
    with atomic(target) as unfinished:
        unfinished.write_text(text, "utf-8")
        unfinished.chmod(0o755)
    return target


def launcher(platform: str, title: str, command: list[str]) -> tuple[str, str]:
    """Write the suffix and the text of a file that runs `command` on a `sys.platform`."""
    if platform == "darwin":
        return ".command", f"#!/bin/sh\nexec {shlex.join(command)}\n"
    words = [word.replace("%", "%%") for word in command]
    if platform == "win32":
        quoted = " ".join(f'"{word}"' for word in words)
        return ".cmd", f"@chcp 65001 >nul\n@{quoted}\n"  # that code page is UTF-8
    # The Desktop Entry Specification escapes once for the argument, and again for the file.
    quoted = " ".join('"{}"'.format(re.sub(r'["`$\\]', r"\\\g<0>", word)) for word in words)
    line = quoted.replace("\\", "\\\\").replace("\n", "\\n")
    entry = f"Type=Application\nName={title}\nExec={line}\nIcon=system-users\nTerminal=false"
    return ".desktop", f"[Desktop Entry]\n{entry}\n"


def _workspace_folder(given: PathName | None) -> Path:
    default = platformdirs.user_documents_path() / "teamsignals"
    folder = (default if given is None else study_folder(given)).resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder, and then drop the file on the page.")
    return folder
