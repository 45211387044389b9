"""`live`: from a camera, a stream or a file in real time, to a page and then the usual results."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import chain, count
from os import fspath
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from threading import Event
from time import perf_counter

from teamsignals.api.analysis import ALWAYS_WRITTEN, with_speakers, write_analysis
from teamsignals.api.results import PathName, Results
from teamsignals.api.run import Run, out_folder
from teamsignals.core.cache import Cache, fingerprint, key_of
from teamsignals.core.errors import InputError, Note
from teamsignals.core.evidence import Evidence
from teamsignals.core.files import cache_folder
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Source, Study
from teamsignals.core.version import RUN_FILE
from teamsignals.formats.study.paths import absolute
from teamsignals.formats.tables.writer import csv_bytes
from teamsignals.models import pretrained
from teamsignals.pipeline import meeting_cache
from teamsignals.pipeline.cache_keys import Fingerprints
from teamsignals.pipeline.executor import Analysis, measure_meeting
from teamsignals.pipeline.results_folder import check_writable
from teamsignals.pipeline.workers import usable_cores
from teamsignals.realtime.buffers import spooling
from teamsignals.realtime.evidence import session_evidence
from teamsignals.realtime.page import page
from teamsignals.realtime.review import fault_text
from teamsignals.realtime.scores import Scorer, load_scorer
from teamsignals.realtime.session import Session
from teamsignals.realtime.source import LiveSource, open_source
from teamsignals.sensing.job import Job
from teamsignals.server import serving_page, stop_on_signals

_TIME_FORMAT = "%Y-%m-%d %H.%M.%S"  # in names of folders, so with no colon
_PREDICTION_FILES = ("predictions.csv", "predictions.html")
_RESULT_NAMES = (RUN_FILE, *ALWAYS_WRITTEN, *_PREDICTION_FILES, "signals", "annotations")


def live(
    source: PathName,
    *,
    out: PathName | None = None,
    model: PathName | None = None,
    microphone: str | None = None,
    speakers: int | None = None,
    task_type: str = "",
    roles: Sequence[str] = (),
    port: int = 0,
    stop: Event | None = None,
    ready: Callable[[str], None] | None = None,
    tell: Callable[[str], None] | None = None,
) -> Results:
    """Measure a meeting as it happens and show it on a local page, then write tables and a report.

    It runs until the source ends, `stop` is set, or Ctrl-C is pressed. No recording is kept.

    Parameters
    ----------
    source : str or path
        "camera", "camera:NAME", a stream's address, or a file to play in real time.
    out : path, optional
        The results folder. If it holds results already, these go into a new folder within it.
    model : path, optional
        A folder that `train_cohesion` or `train_performance` wrote, whose score is also shown.
    microphone : str, optional
        The microphone to use with a camera.
    speakers : int, optional
        How many people speak; estimated by default.
    task_type, roles
        As in `predict_performance`.
    port : int
        The page's port; 0 for any that is free.
    stop : threading.Event, optional
        Set it to end the session.
    ready : callable, optional
        Called with the page's address, which is printed by default.
    tell : callable, optional
        Called with each message, which is printed to standard error by default.

    Returns
    -------
    Results

    Raises
    ------
    InputError
        If the source cannot be opened, or nothing was measured.

    References
    ----------
    docs/live.md

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.io import wavfile
    >>> wavfile.write("room.wav", 16_000, np.random.default_rng(0).normal(0, 0.01, 32_000))
    >>> teamsignals.live("room.wav", tell=print)  # doctest: +ELLIPSIS
    http://127.0.0.1:...
    Writing the tables and the report.
    Results('room-results...live')
    """
    ready = ready or partial(print, flush=True)
    tell = tell or partial(print, file=sys.stderr)
    began = perf_counter()
    now = datetime.now().astimezone().replace(microsecond=0)
    scorer = None if model is None else load_scorer(Path(model), task_type, roles)
    settings = with_speakers(Settings(), speakers)
    job = Job(scorer.measuring(settings) if scorer else settings, Cache(cache_folder()))
    job.cache.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        opened = stack.enter_context(closing(open_source(fspath(source), microphone)))
        wanted = out_folder(out, (), opened.path.stem, "live")
        meeting, files = _describe_meeting(opened, _unused_folder(wanted, now), now)
        for weights in pretrained.needed_for(video=opened.has_picture, audio=opened.has_sound):
            weights.fetch()  # any download comes before the clock starts
        spool = stack.enter_context(spooling(job.cache.folder))
        session = Session(opened, meeting, job, scorer, spool)
        stop = stack.enter_context(stop_on_signals(stop or Event()))
        ready(stack.enter_context(serving_page(lambda: page(session.board), port)))
        session.run(stop, tell)
        tell("Writing the tables and the report.")
        result, evidence, extra_files = _measure_whole_meeting(session, job, scorer)
        scratch = stack.enter_context(TemporaryDirectory(dir=job.cache.folder))
        entry = Path(scratch, "live.zip")
        meeting_cache.store(entry, result, evidence)
        analysis = Analysis([result], {}, {meeting.name: entry}, {})
        study = Study(meeting.name, (meeting,), settings=job.settings)

        def write(folder: Path) -> Results:
            run = Run(
                "live",
                study,
                None,
                _unused_folder(folder, now),
                files,
                lambda _: "",
                job.cache,
                began,
            )
            run.add_to_ledger({meeting.name: result.people})
            return write_analysis(run, analysis, extra_files.items(), live=session.record)

        try:
            return write(wanted)
        except (OSError, InputError) as error:  # a full disk must not cost the meeting
            tell(f"Nothing could be written to {wanted}, so it goes elsewhere. {fault_text(error)}")
            return write(Path(mkdtemp(prefix="teamsignals-live-")))


def _describe_meeting(
    opened: LiveSource, folder: Path, now: datetime
) -> tuple[Meeting, Fingerprints]:
    """Make a meeting of the source: named after its file, or else by when it began."""
    path, is_file = opened.path, opened.path.is_absolute()
    row = Source("video" if opened.has_picture else "audio", absolute(folder) / path)
    name = " ".join(path.stem.split()) if is_file else f"{path} {now:{_TIME_FORMAT}}"
    meeting = Meeting(name, name, (row,), started_at=None if is_file else now)
    return meeting, {row.path: fingerprint(path) if is_file else key_of(name)}


def _unused_folder(folder: Path, began: datetime) -> Path:
    """Return `folder`, or a new one within it if writing there would replace anything."""
    name = f"{began:{_TIME_FORMAT}}"
    check_writable(folder / name / "probe", (), ())
    subfolders = (folder / (name if n == 1 else f"{name} ({n})") for n in count(1))
    return next(
        candidate
        for candidate in chain([folder], subfolders)
        if not any((candidate / result).exists() for result in _RESULT_NAMES)
    )


def _measure_whole_meeting(
    session: Session, job: Job, scorer: Scorer | None
) -> tuple[MeetingResult, Evidence, dict[str, bytes]]:
    """Measure all that the session recorded, and make the files of its predictions."""
    job = replace(job, threads=usable_cores())
    notes = session.notes()
    extra_files = {}
    if not (session_data := session.all_data()):
        raise InputError(*(n.text for n in notes), "Nothing was measured, so nothing is written.")
    meeting, evidence = session_evidence(session_data, job.settings)
    if scorer:
        notes += job.settings.detector_notes(scorer.model.about.settings)
    evidence.notes[:0] = notes
    result = measure_meeting(meeting, evidence, job)
    if scorer:
        try:
            table, notes = scorer.score(result, evidence, job)
            if len(table):
                contents = csv_bytes(table), scorer.page(result, table)
                extra_files = dict(zip(_PREDICTION_FILES, contents, strict=True))
        except Exception as error:  # the meeting cannot be held again for a model's sake
            notes = [Note("Prediction", f"There is no score. {fault_text(error)}", urgent=True)]
        result = replace(result, notes=[*result.notes, *notes])
    return result, evidence, extra_files
