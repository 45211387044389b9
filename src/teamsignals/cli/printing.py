"""What the commands show. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

import typer

from teamsignals.core.errors import listing
from teamsignals.core.pace import Pace
from teamsignals.core.text import clock_time

if TYPE_CHECKING:
    from teamsignals.api.forgetting import Forgotten
    from teamsignals.api.results import Results
    from teamsignals.api.studies import Checked

_LOG_INTERVAL = 10.0  # s between lines of progress where there is no terminal
_MAX_NOTES = 20  # printed at the end of a run; the report has them all

# A name in a user's file must not be able to steer the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: object) -> None:
    """Print a result to standard output."""
    typer.echo(_CONTROL_CHARACTERS.sub("?", str(text)))


def warn(text: str) -> None:
    """Print a message to standard error."""
    typer.echo(_CONTROL_CHARACTERS.sub("?", text), err=True)


@contextmanager
def showing_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback that shows the share of the work that is done, and the time left."""
    try:
        if sys.stderr.isatty():
            with _progress_bar(label) as show:
                yield show
        else:
            yield _progress_log(label)
    except KeyboardInterrupt:
        warn("Stopped. Earlier results are as they were, and the same command goes on from here.")
        raise


def finish(results: "Results") -> None:
    """Print urgent notes, failures and the report's path, and exit with 1 if a meeting failed."""
    urgent = [
        f"{meeting}, {note.subject}: {note.text}".removeprefix(", ")
        for meeting, notes in results.notes.items()
        for note in notes
        if note.urgent
    ]
    for line in urgent[:_MAX_NOTES]:
        warn(line)
    if len(urgent) > _MAX_NOTES:
        warn(f"The report has {len(urgent) - _MAX_NOTES} more such notes.")
    for meeting, reason in results.failures.items():
        warn(f"{meeting} failed: {reason}")
    say(results.report)
    raise typer.Exit(1 if results.failures else 0)


def show_checked(checked: "Checked") -> None:
    """Print a table of the meetings and the problems, and exit with 2 if there are any."""
    rows = [("meeting", "team", "length", "files", "people")]
    rows += [
        (
            contents.meeting,
            contents.team,
            clock_time(contents.seconds),
            ", ".join(f"{count} {kind}" for kind, count in contents.files.items()),
            ", ".join(contents.people) or "(to be found)",
        )
        for contents in checked.meetings
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if checked.meetings else ():
        say("  ".join(map(str.ljust, row, widths)).rstrip())
    for warning in checked.warnings:
        warn(f"Warning: {warning}")
    for problem in checked.problems:
        warn(problem)
    count = len(checked.problems)
    say(f"{count or 'No'} {'problem' if count == 1 else 'problems'} found.")
    if checked.seats:
        say(checked.seats)
    raise typer.Exit(2 if count else 0)


def show_forgotten(forgotten: "Forgotten", verb: str) -> None:
    """Print what `forget` erased, or would erase, as `verb` says."""
    if forgotten.results:
        say(f"{verb} what was derived from {listing(forgotten.meetings)}:")
        say(f"  {forgotten.cache_bytes / 1e6:.1f} MB of the cache")
    elif forgotten.cache_bytes:
        say(f"{verb} only what the cache holds: {forgotten.cache_bytes / 1e6:.1f} MB.")
    else:
        say(f"Found nothing to erase: the cache holds nothing of {listing(forgotten.meetings)}.")
    for folder in forgotten.results:
        say(f"  its part of {folder}")
    for model in forgotten.models:
        say(f"This model was trained with it; delete it, and train again: {model}")
    for path in forgotten.edited:
        say(f"This was edited or cannot be read, so it stays; look it over: {path}")
    if forgotten.not_found:
        say(f"No results were found for {listing(forgotten.not_found)}.")
    for folder in forgotten.moved:
        say(f"{folder} holds no results now. If its run finished, they may have been moved.")
    say(
        "Searched the folders that the cache has a record of, and those near "
        f"{listing(forgotten.searched)}. Results anywhere else keep the names and figures: run "
        "this again with --results FOLDER."
    )


@contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    from rich import progress
    from rich.console import Console

    columns: list[str | progress.ProgressColumn]
    columns = [*progress.Progress.get_default_columns(), "left"]
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1.0)
        yield lambda share: bar.update(task, completed=share)


def _progress_log(label: str) -> Callable[[float], None]:
    pace, last_logged = Pace(), monotonic()

    def log(share: float) -> None:
        nonlocal last_logged
        pace.record(now := monotonic(), share)
        if now >= last_logged + _LOG_INTERVAL and (left := pace.seconds_left(now)):
            last_logged = now
            warn(f"{label}: {share:.0%}, about {clock_time(left)} left")

    return log
