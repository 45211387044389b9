"""Keep a workspace's results up to date, in a process that can be stopped at any moment.

There are two kinds of run. After any edit, the meetings that the results hold are brought up to
date, which is quick. Then come the meetings in the queue. An edit interrupts those, and little is
lost, as every finished step is in the cache.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any, NamedTuple

from teamsignals.app.results import analyze_workspace
from teamsignals.app.workspace import Workspace
from teamsignals.core.errors import TeamSignalsError, describe_bug, describe_os_error
from teamsignals.core.pace import Pace
from teamsignals.core.version import RUN_FILE
from teamsignals.models.pretrained import model_set
from teamsignals.pipeline.workers import start_worker

_LOOK_EVERY = 0.25  # s between looks at the tables, which a spreadsheet may change too
_KILLED = (
    "The analysis was stopped by the system, most often for lack of memory. Close other programs "
    "and try again; what was finished is kept."
)


@dataclass
class Progress:
    """A run under way. `new` are the meetings from the queue; with none, it applies edits."""

    new: set[str] = field(default_factory=set)
    step: str = "Starting"
    share: float | None = None
    _pace: Pace = field(default_factory=Pace)

    def advance(self, step: str, share: float | None, now: float) -> None:
        """Take in what the worker told at the time `now`."""
        self.step, self.share = step, share
        # The pace counts from the first real progress, as start-up says nothing of what follows.
        if share:
            self._pace.record(now, share)

    def seconds_left(self, now: float) -> float | None:
        """Estimate the time left from the pace up to `now`, once there is one."""
        return self._pace.seconds_left(now) if self.share else None


class Outcome(NamedTuple):
    """How a run ended: with an `error` of the whole, or with `failures` of all its meetings.

    `unfinished` are the new meetings that an error kept from being analyzed.
    """

    error: str = ""
    unfinished: frozenset[str] = frozenset()
    failures: dict[str, str] = {}  # noqa: RUF012


class _Inputs(NamedTuple):
    """What may outdate the results while the app runs."""

    tables: object
    models: str
    forgotten: int  # meetings that `forget` has taken out of them, with the pages of the study


class Work:
    """Runs whatever a `workspace` needs, until it is closed. `outcome` is of the last run."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.outcome = workspace, Outcome()
        self._progress: Progress | None = None
        self._settled: _Inputs | None = None  # those for which the results were last updated
        self._worker: Any = None  # kept between runs, since starting one takes seconds
        self._pipe: Any = None
        self._running, self._interrupt, self._closed = Lock(), Event(), Event()
        self._thread = Thread(target=self._supervise, daemon=True)
        self._thread.start()

    @property
    def progress(self) -> Progress | None:
        """The run that is under way or about to start, if any."""
        progress, queue = self._progress, self.workspace.queue
        if self._settled != self._inputs() and self._has_results():
            return progress if progress and not progress.new else Progress()
        return progress or (Progress(queue) if queue else None)

    def analyze(self, names: set[str]) -> None:
        """Queue meetings or, with no `names`, try again what an error stopped."""
        with self.workspace.lock:
            self.workspace.queue |= names or self.outcome.unfinished
            if self.outcome.error:
                self.outcome, self._settled = Outcome(), None

    def cancel(self) -> None:
        """Stop, and empty the queue."""
        with self.held():
            if self.progress and not self.progress.new:
                self.outcome = Outcome("The pages do not show your last changes, as you stopped.")
            self.workspace.queue, self._settled = set(), self._inputs()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Stop any run, and start none within the block."""
        self._interrupt.set()
        with self._running:
            self._interrupt.clear()
            yield

    def close(self) -> None:
        """Stop for good. The queue stays."""
        self._closed.set()
        self._interrupt.set()
        self._thread.join()
        self._stop_worker()

    def _inputs(self) -> _Inputs:
        forgotten = self.workspace.result(RUN_FILE).get("forgotten", 0)
        return _Inputs(self.workspace.stamps(), model_set(), forgotten)

    def _has_results(self) -> bool:
        return self.workspace.results.exists()

    def _supervise(self) -> None:
        while not self._closed.wait(_LOOK_EVERY):
            with self._running, suppress(OSError):  # a spreadsheet was just saving a table
                inputs, queue = self._inputs(), self.workspace.queue
                if inputs != self._settled and self._has_results():
                    self._run(inputs, set())
                elif queue:
                    self._run(inputs, queue)

    def _run(self, inputs: _Inputs, new: set[str]) -> None:
        """Analyze the results' meetings and the `new` ones, which have these `inputs`."""
        self._progress = progress = Progress(new)
        try:
            try:
                outcome = self._follow(progress, inputs)
            except TeamSignalsError as error:  # the results are of a newer version
                outcome = Outcome(str(error))
            with self.workspace.lock:
                if outcome:
                    self.workspace.queue -= new
                    self._settled = inputs._replace(forgotten=self._inputs().forgotten)
                    self.outcome = outcome._replace(unfinished=frozenset(new))
        finally:
            self._progress = None

    def _follow(self, progress: Progress, inputs: _Inputs) -> Outcome | None:
        """Hand a run to the worker, and wait for its outcome; None if it was interrupted."""
        if not ((old := self.workspace.analyzed()) or progress.new):
            return Outcome()
        if not (self._worker and self._worker.is_alive()):
            self._stop_worker()
            self._worker, self._pipe = start_worker(_serve)
        try:
            self._pipe.send((self.workspace.folder, old, progress.new))
            while True:
                message = self._pipe.recv() if self._pipe.poll(_LOOK_EVERY) else None
                now = self.workspace.stamps(), self.workspace.queue
                edited = progress.new and now != (inputs.tables, progress.new)
                if edited or self._interrupt.is_set():
                    break
                if isinstance(message, Outcome):
                    return message
                if message:
                    progress.advance(message[0], message[1], monotonic())
                elif not self._worker.is_alive():
                    return Outcome(_KILLED)
        except (EOFError, ConnectionError):
            return Outcome(_KILLED)
        except OSError:  # a table was being saved
            pass
        self._stop_worker()
        return None

    def _stop_worker(self) -> None:
        if self._worker:
            self._worker.terminate()
            self._worker.join()
            self._pipe.close()
            self._worker = None


def _serve(pipe: Any) -> None:
    """In the worker, do each run that comes through the `pipe`, and answer with its `Outcome`."""
    from teamsignals.pipeline.executor import NoResultsError

    folder: Path
    while True:
        folder, old, new = pipe.recv()
        outcome = Outcome()
        try:
            analyze_workspace(folder, old, new, lambda step, share: pipe.send((step, share)))
        except NoResultsError as error:
            outcome = Outcome(failures=error.failures)
        except TeamSignalsError as error:
            outcome = Outcome(str(error))
        except OSError as error:
            outcome = Outcome(describe_os_error(error))
        except Exception as error:  # the page must say so, or it would wait for ever
            traceback.print_exc()
            outcome = Outcome(f"The analysis met {describe_bug(error)}")
        pipe.send(outcome)
