"""Run tasks in parallel, in processes that end with the one that started them."""

import gc
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from math import ceil
from typing import Any, NamedTuple, TypeAlias, TypeVar

from teamsignals.core.errors import TeamSignalsError
from teamsignals.core.limits import GC_THRESHOLDS

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Called with an amount of work that has just been finished.
Report: TypeAlias = Callable[[float], None]

# Meetings run threads themselves; a pool for matrix products in each would only contend with them.
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

# By convention: enough batches to share out evenly, and none large in memory.
_MIN_BATCHES = 64
_MAX_BATCH = 16  # tasks

_report_queue: Any = None  # in a worker, the queue to its parent


class Pool(NamedTuple):
    """Processes on this machine."""

    executor: Any
    reports: Any  # the queue on which its processes report


class Workers(NamedTuple):
    """Where tasks run: on the `cores` of this machine, or at the address of a Dask `cluster`.

    `in_turn` runs them one after another in this process, which spares short tasks a start-up.
    `pool` is set by `kept_running`.
    """

    cores: int
    cluster: str | None = None
    in_turn: bool = False
    pool: Pool | None = None


def usable_cores() -> int:
    """Count the cores that this process may use, within any container's or scheduler's limit."""
    import loky

    return int(loky.cpu_count())


def workers_of(jobs: int | None, cluster: str | None) -> Workers:
    """Turn the options `jobs` and `cluster` into workers; with neither, all local cores."""
    return Workers(jobs or usable_cores(), cluster)


def run_all(
    work: Callable[[Task, int, Report], Outcome],
    tasks: Sequence[Task],
    workers: Workers,
    report: Report,
) -> Iterator[tuple[int, Outcome]]:
    """Run `work` on every task, and yield each task's index and outcome as it finishes.

    Parameters
    ----------
    work : callable
        Takes a task, the number of threads that it may use, and a `Report`. It must be picklable.
    tasks : sequence
        Started in this order. A single task, or any on a single core, runs in this process.
    workers : Workers
    report : callable
        Called in this process with each amount of work that `work` reports.
    """
    if workers.cluster and tasks:
        from teamsignals.pipeline.cluster import run_on_cluster

        yield from run_on_cluster(workers.cluster, work, tasks, report)
        return
    cores = workers.cores
    processes = min(cores, len(tasks))
    if processes < 2 or workers.in_turn:
        yield from ((i, work(task, cores, report)) for i, task in enumerate(tasks))
        return
    # Twice a fair share, so that the last meetings can use the cores that the others have left.
    threads = min(cores, ceil(2 * cores / processes))
    with (
        nullcontext(workers.pool) if workers.pool else process_pool(processes) as (
            executor,
            reports,
        )
    ):
        relay = threading.Thread(target=_relay_reports, args=(reports, report), daemon=True)
        relay.start()
        futures = {
            executor.submit(work, task, threads, _report_to_parent): i
            for i, task in enumerate(tasks)
        }
        for future in as_completed(futures):
            yield futures[future], future.result()
        reports.put(None)  # not after an error: a killed worker may have left the queue locked
        relay.join()


@contextmanager
def kept_running(workers: Workers, tasks: int) -> Iterator[Workers]:
    """Let all steps in the block share local processes, which then import the libraries once.

    There are no more of them than `tasks`, and they start only if a step has work for them.
    """
    processes = min(workers.cores, tasks)
    with process_pool(processes) if processes > 1 else nullcontext() as pool:
        yield workers._replace(pool=pool)


def map_ahead(
    pool: Pool | None, work: Callable[[Task], Outcome], tasks: Iterable[Task]
) -> Iterator[Outcome]:
    """Do as `map` does, but have a `pool` start on all tasks now, while this process goes on."""
    if pool is None:
        return map(work, tasks)
    # In batches, as a worker waits for this process, which is busy, at every exchange.
    listed = list(tasks)
    size = min(ceil(len(listed) / _MIN_BATCHES), _MAX_BATCH) or 1
    batches = (listed[first : first + size] for first in range(0, len(listed), size))
    futures = deque(pool.executor.submit(_run_batch, work, batch) for batch in batches)
    return (outcome for _ in range(len(futures)) for outcome in futures.popleft().result())


@contextmanager
def process_pool(processes: int) -> Iterator[Pool]:
    """Yield processes that start with their first task, and are killed if the block fails."""
    from loky.backend import get_context

    reports = get_context("loky").SimpleQueue()
    executor, finished = worker_pool(processes, reports), False
    try:
        yield Pool(executor, reports)
        finished = True
    except BrokenProcessPool:
        raise TeamSignalsError(
            "A worker was stopped by the system, most often for lack of memory. Run again with "
            "--jobs 1; what was finished is kept."
        ) from None
    finally:
        executor.shutdown(wait=not finished, kill_workers=not finished)


def worker_pool(processes: int, queue: Any = None) -> Any:
    """Start processes that leave Ctrl-C to this one, end with it, and report to `queue`."""
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        processes, initializer=_start_worker, initargs=(queue, _lifeline()[0]), env=_SINGLE_THREADED
    )


def start_worker(serve: Callable[[Any], None]) -> tuple[Any, Any]:
    """Start one such process, which runs `serve` on a pipe. Return it and the pipe's other end."""
    from loky.backend import get_context

    # Once it is stopped, loky frees its workers' locks, and would warn of that in the terminal.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    context = get_context("loky")
    ours, theirs = context.Pipe()
    arguments = serve, theirs, _lifeline()[0]
    process = context.Process(target=_serve_pipe, args=arguments, env=_SINGLE_THREADED)
    process.start()
    theirs.close()
    return process, ours


def _run_batch(work: Callable[[Task], Outcome], tasks: list[Task]) -> list[Outcome]:
    return list(map(work, tasks))


def _serve_pipe(serve: Callable[[Any], None], pipe: Any, lifeline: Any) -> None:
    _start_worker(None, lifeline)
    with suppress(EOFError, ConnectionError):  # the parent has ended
        serve(pipe)


def _relay_reports(queue: Any, report: Report) -> None:
    for amount in iter(queue.get, None):
        report(amount)


def _report_to_parent(amount: float) -> None:
    _report_queue.put(amount)


@cache
def _lifeline() -> Any:
    """Open a pipe that closes when this process ends: on Windows, the only sign to an orphan."""
    from loky.backend import get_context

    return get_context("loky").Pipe(duplex=False)


def _start_worker(queue: Any, lifeline: Any) -> None:
    global _report_queue
    _report_queue = queue
    gc.set_threshold(*GC_THRESHOLDS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()


def _end_with_parent(lifeline: Any) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)
