"""Each fault ends in the right result or one message, with inputs and earlier results intact."""

import errno
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from small_study import write_study

import teamsignals
from teamsignals.pipeline import executor
from teamsignals.pipeline.workers import Workers, run_all

RESULTS = Path("study-results/analyze")


def contents(*folders):
    return {p: p.read_bytes() for f in folders for p in Path(f).rglob("[!.]*") if p.is_file()}


@pytest.fixture
def earlier(run, tmp_path, monkeypatch):
    """The study and its earlier results. It has changed since, so a run has work to do."""
    monkeypatch.setenv("TEAMSIGNALS_CACHE", str(tmp_path / "cache"))
    assert run("analyze", write_study(Path("study")), "--jobs", 1)[0] == 0
    write_study(Path("study"), exclude="meeting,start,end\nm,10,30")
    return contents("study", RESULTS)


@pytest.mark.parametrize("full", ["cache", "study-results"])
def test_a_full_disk(run, earlier, monkeypatch, full):
    replace = Path.replace

    def no_space(self, target):
        if full in self.parts and target.suffix in (".zip", ".xlsx"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", no_space)
        status, out, err = run("analyze", "study", "--jobs", 1)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert full in err
    assert "No space left" in err
    assert contents("study", RESULTS) == earlier
    assert not list(Path().rglob("*.teamsignals-part"))


def test_a_result_that_a_spreadsheet_has_locked(run, earlier, monkeypatch):
    replace = Path.replace

    def as_windows_does(self, target):
        if RESULTS / "summary.xlsx" in (self, target):
            raise PermissionError(errno.EACCES, "in use by another process")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_windows_does)
        status, _, err = run("analyze", "study", "--jobs", 1)
    assert status == 2
    assert "summary.xlsx cannot be replaced; close" in err
    assert contents("study", RESULTS) == earlier
    assert run("analyze", "study", "--jobs", 1)[0] == 0


def test_a_read_only_study_is_analyzed_and_a_read_only_out_is_refused_first(run, monkeypatch):
    study = write_study(Path("study")).resolve()
    before = contents(study), study.stat().st_mtime_ns
    assert run("analyze", study, "--jobs", 1)[0] == 0
    assert (contents(study), study.stat().st_mtime_ns) == before
    # File modes do not bind root, as whom CI runs.
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).resolve() != study)
    monkeypatch.setattr(executor, "analyze_meetings", None)
    monkeypatch.chdir(study)
    status, _, err = run("analyze", ".")
    assert (status, err) == (2, f"Nothing can be written in {study}; choose another --out.\n")


def test_every_cache_entry_may_be_damaged(run, earlier):
    whole = teamsignals.analyze("study", out="a", jobs=1).run["files"]
    random = np.random.default_rng(0)
    for attempt in ("b", "c", "d"):
        for entry in Path("cache").glob("*/*.*"):
            content = np.frombuffer(entry.read_bytes(), np.uint8).copy()
            content[random.integers(len(content), size=2)] ^= 0x55
            content[-random.integers(1, 200)] ^= 0x55
            entry.write_bytes(content.tobytes())
        assert teamsignals.analyze("study", out=attempt, jobs=1).run["files"] == whole


def test_two_runs_share_a_cache_and_even_a_folder(earlier):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda out: teamsignals.analyze("study", out=out, jobs=1), "aab"))
    assert runs[0].run["files"] == runs[1].run["files"] == runs[2].run["files"]
    assert teamsignals.analyze("study", out="a").run == teamsignals.open_results("a").run


def test_a_killed_worker_is_one_message():
    def die(task, threads, report):
        os._exit(9)

    with pytest.raises(teamsignals.TeamSignalsError, match="--jobs 1"):
        list(run_all(die, [1, 2], Workers(2), print))


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c(earlier):
    notes = len(list(Path("cache").glob("*/*")))
    Path("study/members.csv").write_text("meeting,person\nm,Ann\nm,Bo\nm,Cy")
    # A shell's background job, as a test run may be, inherits an order to ignore the signal.
    code = "import signal as s, teamsignals.cli as c; s.signal(2, s.default_int_handler); c.main()"
    command = [sys.executable, "-c", code, "analyze", "study"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and len(list(Path("cache").glob("*/*"))) == notes:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        err = process.communicate()[1]
    assert (process.returncode, err.split(".")[0]) == (130, "Stopped")
    assert contents("study", RESULTS).items() >= earlier.items()
