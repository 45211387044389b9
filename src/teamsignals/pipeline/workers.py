"""Running meetings side by side, in processes that end with the one that started them."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from math import ceil
from typing import Any, NamedTuple, TypeAlias, TypeVar

from teamsignals.core.errors import TeamSignalsError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Told of an amount of work that has just been finished.
Report: TypeAlias = Callable[[float], None]

# Meetings bring their own threads; a pool for matrix products in each would only contend with them.
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

_reports: Any = None  # in a worker, the queue to its parent


def usable_cores() -> int:
    """The cores that this process may use, within any container's or scheduler's limit."""
    import loky

    return int(loky.cpu_count())


class Workers(NamedTuple):
    """Where tasks run: on the `cores` of this machine, or at the address of a Dask `cluster`."""

    cores: int
    cluster: str | None = None


def workers_of(jobs: int | None, cluster: str | None) -> Workers:
    """What a command's options ask for."""
    return Workers(jobs or usable_cores(), cluster)


def run_all(
    work: Callable[[Task, int, Report], Outcome],
    tasks: Sequence[Task],
    where: Workers,
    report: Report,
) -> Iterator[tuple[int, Outcome]]:
    """The position and outcome of each task, as it finishes.

    `work` takes a task, the number of threads that it may use, and where to report progress.
    """
    if where.cluster and tasks:
        from teamsignals.pipeline.cluster import run_on_cluster

        yield from run_on_cluster(where.cluster, work, tasks, report)
        return
    cores, workers = where.cores, min(where.cores, len(tasks))
    if workers < 2:
        yield from ((i, work(task, cores, report)) for i, task in enumerate(tasks))
        return
    from loky.backend import get_context

    # Twice a fair share, so that the last meetings can use the cores that the others have left.
    threads = min(cores, ceil(2 * cores / workers))
    queue = get_context("loky").SimpleQueue()
    relay = threading.Thread(target=lambda: list(map(report, iter(queue.get, None))), daemon=True)
    relay.start()
    pool = worker_pool(workers, queue)
    finished = False
    try:
        futures = {pool.submit(work, task, threads, _send): i for i, task in enumerate(tasks)}
        for future in as_completed(futures):
            yield futures[future], future.result()
        finished = True
    except BrokenProcessPool:
        raise TeamSignalsError(
            "A worker was stopped by the system, most often for lack of memory. Run again with "
            "--jobs 1; what was finished is kept."
        ) from None
    finally:
        pool.shutdown(wait=not finished, kill_workers=not finished)
        if finished:  # a killed worker may have left the queue locked
            queue.put(None)
            relay.join()


def worker_pool(workers: int, queue: Any = None) -> Any:
    """Processes that leave Ctrl-C to this one and end with it. They report progress to `queue`."""
    from loky import ProcessPoolExecutor

    given = queue, _lifeline()[0]
    return ProcessPoolExecutor(workers, initializer=_start, initargs=given, env=_SINGLE_THREADED)


@cache
def _lifeline() -> Any:
    """A pipe that closes when this process ends. Windows tells an orphan in no other way."""
    from loky.backend import get_context

    return get_context("loky").Pipe(duplex=False)


def _start(queue: Any, lifeline: Any) -> None:
    global _reports
    _reports = queue
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()


def _end_with_parent(lifeline: Any) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)


def _send(amount: float) -> None:
    _reports.put(amount)
