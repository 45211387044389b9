"""A real Dask scheduler and two workers, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import teamsignals
from teamsignals import Design, TeamSignalsError
from teamsignals.pipeline import cluster
from teamsignals.pipeline.workers import Workers, run_all

HERE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def until(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and the workers' processes by name."""
    folder = tmp_path_factory.mktemp("dask")
    file, env = folder / "scheduler.json", os.environ | {"OPENBLAS_NUM_THREADS": "1"}

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *HERE, "--scheduler-file", file]
        return subprocess.Popen(command, cwd=folder, env=env)

    scheduler = start("scheduler", "--port", "0")
    workers = {n: start("worker", "--no-nanny", "--nthreads", "1", "--name", n) for n in "ab"}
    try:
        yield json.loads(until(lambda: file.exists() and file.read_text()))["address"], workers
    finally:
        for process in (scheduler, *workers.values()):
            process.kill()
            process.wait()


def test_tables_equal_a_local_runs_though_a_worker_is_killed(dask, tmp_path, monkeypatch):
    address, workers = dask
    design = Design(teams=1, meetings=1, people=2, minutes=0.35, kinds=("video", "turns"))
    study = teamsignals.simulate_study(tmp_path / "study", design)
    monkeypatch.setenv("TEAMSIGNALS_CACHE", str(tmp_path / "shared"))
    shares = []
    with cluster.distributed.Client(address) as client, ThreadPoolExecutor() as pool:
        client.wait_for_workers(2)
        options = {"out": tmp_path / "far", "cluster": address, "progress": shares.append}
        run = pool.submit(teamsignals.analyze, study, **options)

        def busy_with(kind):
            tasks = client.processing().items()
            return {worker for worker, keys in tasks if any(kind in key for key in keys)}

        until(lambda: len(busy_with("piece")) == 2 or run.done())
        (leader,) = busy_with("task")  # both work on the one file, and this one awaits the pieces
        workers[client.scheduler_info()["workers"][leader]["name"]].kill()
        far = run.result()
    assert max(shares) == pytest.approx(1)
    monkeypatch.setenv("TEAMSIGNALS_CACHE", str(tmp_path / "local"))
    assert far.run["files"] == teamsignals.analyze(study, out=tmp_path / "near").run["files"]


def test_a_worker_with_other_code_or_another_cache_is_named(dask, tmp_path, monkeypatch):
    def run():
        return list(run_all(lambda task, *_: task, ["done"], Workers(1, dask[0]), print))

    assert run() == [(0, "done")]
    with monkeypatch.context() as patch:
        patch.setattr(cluster.Path, "touch", lambda path: None)
        with pytest.raises(TeamSignalsError, match="Set TEAMSIGNALS_CACHE"):
            run()
    monkeypatch.setattr(cluster, "code_hash", lambda: "older")
    with pytest.raises(TeamSignalsError, match="another version"):
        run()


def test_an_address_that_is_none_is_named():
    with pytest.raises(TeamSignalsError, match="No Dask scheduler answers"):
        list(run_all(print, [1], Workers(1, "tcp://127.0.0.1:port"), print))
