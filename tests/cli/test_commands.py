import os
import subprocess
import sys
import time

import pytest
from small_study import RECORDINGS, write_study

from teamsignals import Design, open_results, simulate_study

COMMAND = [sys.executable, "-m", "teamsignals"]


def test_help_loads_no_heavy_library_and_fits_any_code_page():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "performance", "train", "--help"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=env, capture_output=True, encoding="cp1252", check=True)
    assert "--search" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"minutes of the meeting", "not a video"),
        (2000, "cut off"),
    ],
)
def test_an_unusable_file_gets_one_sentence(run, tmp_path, data, content, cause):
    if isinstance(content, int):
        content = (data / "video" / "four-people.mp4").read_bytes()[:content]
    if content is not None:
        (tmp_path / "meeting.mp4").write_bytes(content)
    status, out, err = run("analyze", "meeting.mp4")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "meeting.mp4" in err
    assert cause in err
    assert not (tmp_path / "meeting-results").exists()


def test_a_corrupt_file_fails_only_its_own_meeting(run, tmp_path):
    study = write_study(tmp_path / "s", recordings=RECORDINGS + "bad,video,bad.mp4,,")
    (study / "bad.mp4").write_bytes(bytes(range(256)) * 10)
    status, out, err = run("analyze", "s", "--jobs", 1)
    assert status == 1
    assert "bad failed" in err
    assert out.strip().endswith("report.html")
    results = open_results("s-results/analyze")
    assert list(results.failures) == ["bad"]
    assert set(results.table("teams")["meeting"]) == {"m"}


def test_simulate_check_and_init_follow_one_another(run, tmp_path):
    options = ("--teams", 1, "--meetings", 2, "--people", "3-4", "--minutes", 1, "--kinds", "turns")
    assert run("simulate", "s", *options)[0] == 0
    status, out, _ = run("check", "s")
    assert (status, out.count("1 turns")) == (0, 2)
    status, _, err = run("init", "s")
    assert status == 2
    assert "already exists" in err
    status, _, err = run("simulate", "t", "--coupling", 3)
    assert (status, err.split(":")[0]) == (2, "--coupling 3.0")


def test_a_killed_run_resumes_with_identical_tables(run, tmp_path):
    design = Design(teams=3, meetings=2, people=3, minutes=4, kinds=("motion", "turns"))
    simulate_study(tmp_path / "s", design)
    assert run("analyze", "s", "--out", "whole", "--jobs", 1)[0] == 0
    cache = tmp_path / "cache"
    env = os.environ | {"TEAMSIGNALS_CACHE": str(cache)}
    command = [*COMMAND, "analyze", "s", "--out", "resumed", "--jobs", "2"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not any(cache.glob("*/*.zip")):
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # returns only once its workers have ended too
    assert not (tmp_path / "resumed" / "run.json").exists()
    subprocess.run(command, env=env, check=True, capture_output=True)
    resumed = open_results("resumed").run
    assert len(resumed["seconds"]["meetings"]) < 6
    assert resumed["files"] == open_results("whole").run["files"]
