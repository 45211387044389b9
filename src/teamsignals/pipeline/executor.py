"""Analyze a study's meetings in parallel, taking finished ones from the cache.

Each meeting is gathered (`pipeline.meeting`), measured (`measure.tables`) and stored. One that
fails does not stop the others.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import NamedTuple, TypeAlias

import pandas as pd

from teamsignals.core.cache import Cache, InputChangedError, is_sealed, sealing
from teamsignals.core.errors import InputError, TeamSignalsError, describe_bug
from teamsignals.core.evidence import Evidence
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Study
from teamsignals.pipeline import meeting_cache
from teamsignals.pipeline.cache_keys import Fingerprints, meeting_entry, meeting_files
from teamsignals.pipeline.workers import Report, Workers, run_all
from teamsignals.sensing.job import Job, return_freed_memory

# Called with the share of the work that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]

# Rough costs, which only order the meetings and give the time left.
_COST_PER_SECOND = {"video": 0.25, "audio": 0.01}  # CPU s for a second of recording
_COST_PER_ROW = 0.1  # CPU s for a row of recordings.csv
_RETRIES = 2  # of a meeting whose file changes while it is read; after those it fails


class NoResultsError(InputError):
    """No meeting of a study could be analyzed. `failures` says why, by the meeting's name."""

    failures: dict[str, str]


@dataclass(frozen=True)
class Analysis:
    """A study's analyzed meetings. Dicts, but for `files`, are by the meeting's name."""

    results: list[MeetingResult]  # in the study's order
    failures: dict[str, str]  # why the other meetings failed
    entries: dict[str, Path]  # in the cache
    seconds: dict[str, float]  # elapsed by those that were not in the cache
    files: Fingerprints = field(default_factory=dict)  # the versions of the inputs that were read


# A meeting's result, or why there is none.
_Outcome: TypeAlias = MeetingResult | str | InputChangedError


class _MeetingTask(NamedTuple):
    meeting: Meeting
    settings: Settings
    cache: Cache
    entry: Path
    files: Fingerprints
    cost: float
    on_cluster: bool


class _WindowTask(NamedTuple):
    meeting: Meeting
    settings: Settings
    cache: Cache
    entries: dict[float, Path]
    files: Fingerprints


def part_of(progress: Progress | None, start: float, end: float) -> Progress:
    """Make the callback for a step that takes the overall `progress` from `start` to `end`."""
    if progress is None:
        return lambda share: None
    return lambda share: progress(start + share * (end - start))


def analyze_meetings(
    study: Study,
    files: Fingerprints,
    cache: Cache,
    workers: Workers,
    progress: Progress,
    refresh: Callable[[], Fingerprints] | None = None,
    *,
    tested: bool = True,
) -> Analysis:
    """Analyze every meeting, or raise an InputError with their problems if none can be.

    Parameters
    ----------
    study : Study
    files : mapping of Path to str
        The `fingerprints` of the study's files.
    cache : Cache
    workers : Workers
    progress : callable
    refresh : callable, optional
        Gives new fingerprints, with which a meeting whose file changed meanwhile is done again.
    tested : bool
        Whether synchrony must have its chance level. No predictor reads that.
    """
    outcomes: dict[Path, _Outcome] = {}
    seconds: dict[str, float] = {}
    for retry in range(_RETRIES + 1):
        entries, tasks = {}, []
        for meeting in study.meetings:
            settings = study.settings
            if not tested:
                settings = _cheapest_settings(meeting, settings, files, cache)
            entry = entries[meeting.name] = meeting_entry(meeting, settings, files, cache)
            if isinstance(outcomes.get(entry), MeetingResult | str):  # settled in an earlier round
                continue
            if result := meeting_cache.load(entry):
                outcomes[entry] = result
                continue
            inputs = meeting_files(meeting, study.settings, files)
            cost, on_cluster = _estimate_cost(meeting), bool(workers.cluster)
            tasks.append(_MeetingTask(meeting, settings, cache, entry, inputs, cost, on_cluster))
        tasks.sort(key=lambda task: -task.cost)  # longest first, so that none is left to run alone
        for i, (outcome, elapsed) in run_all(
            _analyze, tasks, workers, _progress_counter(tasks, progress)
        ):
            outcomes[tasks[i].entry] = outcome
            seconds[tasks[i].meeting.name] = elapsed
        changed = any(isinstance(outcomes[task.entry], InputChangedError) for task in tasks)
        if not (changed and refresh and retry < _RETRIES):
            break
        files = refresh()
    final = {name: outcomes[entry] for name, entry in entries.items()}
    results = [outcome for outcome in final.values() if isinstance(outcome, MeetingResult)]
    failures = {name: str(why) for name, why in final.items() if not isinstance(why, MeetingResult)}
    if not results:
        error = NoResultsError(*dict.fromkeys(failures.values()))
        error.failures = failures
        raise error
    return Analysis(results, failures, entries, seconds, files)


def measure_meeting(meeting: Meeting, evidence: Evidence, job: Job) -> MeetingResult:
    """Measure one meeting's evidence, and return its rows of every result table."""
    from teamsignals.measure.tables.meeting import tabulate
    from teamsignals.measure.tables.segments import with_shares

    return with_shares(
        tabulate(meeting, evidence, job.settings, job.threads), evidence, job.settings
    )


def features_by_window(
    study: Study,
    analysis: Analysis,
    windows: Sequence[float],
    cache: Cache,
    workers: Workers,
    progress: Progress,
) -> dict[float, pd.DataFrame]:
    """Return the meetings' features by window length (s): the study's, then each of `windows`."""
    study_window = study.settings.time.window
    other_windows = sorted(set(windows) - {study_window})
    features = {
        w: [result.tables.features for result in analysis.results]
        for w in (study_window, *other_windows)
    }
    meetings = {meeting.name: meeting for meeting in study.meetings}
    tasks = {}
    for i, result in enumerate(analysis.results):
        meeting, entry = meetings[result.meeting.name], analysis.entries[result.meeting.name]
        if _only_turns(meeting):
            continue  # turn-taking has no windows
        missing = {}
        for window in other_windows:
            path = entry.with_name(f"{entry.stem}-window-{window:g}.arrow")
            if is_sealed(path):
                features[window][i] = pd.read_feather(path)
            else:
                missing[window] = path
        if missing:
            files = meeting_files(meeting, study.settings, analysis.files)
            tasks[i] = _WindowTask(meeting, study.settings, cache, missing, files)
    result_indices = list(tasks)
    finished = run_all(_measure_windows, list(tasks.values()), workers, lambda amount: None)
    for done, (task, tables) in enumerate(finished, 1):
        for window, table in tables.items():
            features[window][result_indices[task]] = table
        progress(done / len(tasks))
    return {window: pd.concat(tables, ignore_index=True) for window, tables in features.items()}


def features_at(window: float, meeting: Meeting, evidence: Evidence, job: Job) -> pd.DataFrame:
    """Compute one meeting's features with windows of that many seconds."""
    from teamsignals.measure.tables.meeting import tabulate

    # No feature needs chance.
    settings = job.settings.changed(time={"window": window}, chance={"surrogates": 0})
    return tabulate(meeting, evidence, settings, job.threads).tables.features


def _only_turns(meeting: Meeting) -> bool:
    return {row.kind for row in meeting.sources} <= {"turns", "codes"}


def _cheapest_settings(
    meeting: Meeting, settings: Settings, files: Fingerprints, cache: Cache
) -> Settings:
    """Leave out surrogates, unless the meeting needs none or is cached only with them.

    The choice then stays the same, and so do the keys of what is derived from the analysis.
    """
    if _only_turns(meeting):
        return settings
    untested = settings.changed(chance={"surrogates": 0})
    cached = (s for s in (untested, settings) if meeting_entry(meeting, s, files, cache).exists())
    return next(cached, untested)


def _estimate_cost(meeting: Meeting) -> float:
    cost = _COST_PER_ROW * len(meeting.sources)
    for kind, path in {(row.kind, row.path) for row in meeting.of_kind("video", "audio")}:
        from teamsignals.formats.media.container import probe

        with suppress(InputError):  # the meeting itself will tell of it
            cost += _COST_PER_SECOND[kind] * probe(path).duration
    return cost


def _progress_counter(tasks: Sequence[_MeetingTask], progress: Progress) -> Report:
    """Make a `Report` that adds up finished work, and passes its share on to `progress`."""
    total = sum(task.cost for task in tasks)
    done = 0.0
    lock = Lock()

    def report(amount: float) -> None:
        nonlocal done
        with lock:
            done += amount
            progress(min(done / total, 1.0))

    return report


def _analyze(task: _MeetingTask, threads: int, report: Report) -> tuple[_Outcome, float]:
    """Return one meeting's result, or why there is none, and the seconds that it took."""
    from teamsignals.pipeline.meeting import gather

    began = perf_counter()
    left = task.cost
    lock = Lock()

    def spend(amount: float) -> None:
        nonlocal left
        with lock:
            amount = min(amount, left)
            left -= amount
        report(amount)

    job = Job(
        task.settings, task.cache, threads, lambda kind, time: spend(_COST_PER_SECOND[kind] * time)
    )
    if task.on_cluster:
        from teamsignals.pipeline.cluster import precompute_on_cluster

        job = replace(job, ahead=precompute_on_cluster)
    outcome: _Outcome
    try:
        with task.cache.watching(task.files) as cache:
            meeting, evidence = gather(task.meeting, replace(job, cache=cache))
        return_freed_memory()
        outcome = measure_meeting(meeting, evidence, job)
        return_freed_memory()
        meeting_cache.store(task.entry, outcome, evidence)
    except InputChangedError as error:
        outcome = InputChangedError(*error.args)  # without the traceback, which holds signals
    except TeamSignalsError as error:
        outcome = str(error)
    except OSError:
        raise  # such as a full disk, which is no fault of this meeting
    except Exception as error:  # a night's other meetings must not be lost with this one
        outcome = f"{task.meeting.name} met {describe_bug(error)}"
    spend(left)
    return outcome, perf_counter() - began


def _measure_windows(task: _WindowTask, threads: int, report: Report) -> dict[float, pd.DataFrame]:
    """Compute and cache one meeting's features at each missing window length."""
    from teamsignals.pipeline.meeting import gather

    job = Job(task.settings, task.cache, threads)
    with task.cache.watching(task.files) as cache:
        meeting, evidence = gather(task.meeting, replace(job, cache=cache))
    tables = {}
    for window, path in task.entries.items():
        tables[window] = features_at(window, meeting, evidence, job)
        with sealing(path) as partial:
            tables[window].to_feather(partial)
    return tables
