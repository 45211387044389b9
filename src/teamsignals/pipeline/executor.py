"""Analyzing a study's meetings: from the cache where they are in it, and each failing alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import NamedTuple, TypeAlias

from teamsignals.core.errors import InputError, TeamSignalsError, our_fault
from teamsignals.core.evidence import Evidence
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Study
from teamsignals.pipeline import stored
from teamsignals.pipeline.cache import Cache
from teamsignals.pipeline.identity import Fingerprints, meeting_entry
from teamsignals.pipeline.job import Job
from teamsignals.pipeline.memory import return_freed_memory
from teamsignals.pipeline.workers import Report, Workers, run_all

# Told of the share of the work that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]

# Rough CPU seconds for a second of recording, and for a row, from which time left is estimated.
_COST = {"video": 0.25, "audio": 0.01}
_ROW_COST = 0.1


@dataclass(frozen=True)
class Analysis:
    """A study's meetings as analyzed, in its order, and why the others failed.

    `entries` are their places in the cache, and `seconds` the time of those that were not there.
    """

    results: list[MeetingResult]
    failures: dict[str, str]
    entries: dict[str, Path]
    seconds: dict[str, float]


class _Task(NamedTuple):
    meeting: Meeting
    settings: Settings
    cache: Cache
    entry: Path
    cost: float
    on_cluster: bool


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that takes the whole from `start` to `end`."""
    return lambda share: progress(start + share * (end - start))


def analyze_meetings(
    study: Study, files: Fingerprints, cache: Cache, workers: Workers, progress: Progress
) -> Analysis:
    """Analyze every meeting. If none can be, raise their problems."""
    entries = {m.name: meeting_entry(m, study.settings, files, cache) for m in study.meetings}
    outcomes: dict[str, MeetingResult | str | None] = {
        name: stored.load(entry) for name, entry in entries.items()
    }
    tasks = [
        _Task(m, study.settings, cache, entries[m.name], _cost(m), bool(workers.cluster))
        for m in study.meetings
        if outcomes[m.name] is None
    ]
    tasks.sort(key=lambda task: -task.cost)
    seconds = {}
    report = _tally(tasks, progress)
    for i, (outcome, taken) in run_all(_analyze, tasks, workers, report):
        outcomes[tasks[i].meeting.name], seconds[tasks[i].meeting.name] = outcome, taken
    results = [outcome for outcome in outcomes.values() if isinstance(outcome, MeetingResult)]
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    if not results:
        raise InputError(*dict.fromkeys(failures.values()))
    return Analysis(results, failures, entries, seconds)


def measured(meeting: Meeting, evidence: Evidence, job: Job) -> MeetingResult:
    """All that the result tables say of one meeting."""
    from teamsignals.pipeline.labelling import with_shares
    from teamsignals.pipeline.tabulate import tabulate

    return with_shares(tabulate(meeting, evidence, job), evidence, job.settings)


def _analyze(task: _Task, threads: int, report: Report) -> tuple[MeetingResult | str, float]:
    """One meeting's result, or why there is none, and the seconds that it took."""
    from teamsignals.pipeline.meeting import gather

    began, left, lock = perf_counter(), task.cost, Lock()

    def spend(amount: float) -> None:
        nonlocal left
        with lock:
            amount = min(amount, left)
            left -= amount
        report(amount)

    job = Job(task.settings, task.cache, threads, lambda kind, time: spend(_COST[kind] * time))
    if task.on_cluster:
        from teamsignals.pipeline.cluster import done_by_others

        job = replace(job, ahead=done_by_others)
    outcome: MeetingResult | str
    try:
        meeting, evidence = gather(task.meeting, job)
        return_freed_memory()
        outcome = measured(meeting, evidence, job)
        return_freed_memory()
        stored.store(task.entry, outcome, evidence)
    except TeamSignalsError as error:
        outcome = str(error)
    except OSError:
        raise  # such as a full disk, which is no fault of this meeting
    except Exception as error:  # a night's other meetings must not be lost with this one
        outcome = f"{task.meeting.name} met {our_fault(error)}"
    spend(left)
    return outcome, perf_counter() - began


def _cost(meeting: Meeting) -> float:
    cost = _ROW_COST * len(meeting.sources)
    for kind, path in {(row.kind, row.path) for row in meeting.of_kind("video", "audio")}:
        from teamsignals.formats.media import probe

        with suppress(InputError):  # the meeting itself will tell of it
            cost += _COST[kind] * probe(path).duration
    return cost


def _tally(tasks: Sequence[_Task], progress: Progress) -> Report:
    total, done, lock = sum(task.cost for task in tasks), 0.0, Lock()

    def report(amount: float) -> None:
        nonlocal done
        with lock:
            done += amount
            progress(min(done / total, 1.0))

    return report
