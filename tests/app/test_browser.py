"""The app as a coach uses it: the command in a process of its own, and headless Chromium."""

import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

import psutil
import pytest
from planted_pages import MARKUP, PHONE
from playwright.sync_api import expect
from staged_talkers import TALKERS, gallery, stage, write_call

import teamsignals

PATIENCE = 120_000  # ms
NAMES = ("Ann", MARKUP)
SEATINGS = [(0, 1), (1, 0), (0, 1), (1, 0), (1, 0)]  # who sits left and right, week by week


@contextmanager
def running(folder):
    command = [sys.executable, "-m", "teamsignals", "app", folder, "--no-browser"]
    env = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    with subprocess.Popen(command, cwd=folder.parent, env=env, stdout=subprocess.PIPE) as process:
        try:
            yield psutil.Process(process.pid), process.stdout.readline().decode().strip()
        finally:
            process.terminate()


@pytest.fixture
def page(browser):
    """Fails on a script's error, on markup that came from a name, and on any other host."""
    faults, hosts = [], set()
    with browser.new_page(viewport={"width": PHONE, "height": 800}) as page:
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert (faults, hosts - {None}) == ([], {"127.0.0.1"})


def press(page, name):
    control = page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first
    control.wait_for()
    assert page.locator("#planted").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    page.wait_for_load_state()  # of its scripts
    control.click()


def test_five_recordings_become_a_named_page_and_a_sheet_despite_a_kill(tmp_path, data, page):
    study, weeks = tmp_path / "study", [f"Weekly sync {day} March 2025" for day in range(3, 32, 7)]
    recordings = []
    for name, seating in zip(weeks, SEATINGS, strict=True):
        talk = stage(
            data, [TALKERS[person] for person in seating], tight=True, seed=len(recordings)
        )
        recordings.append(
            write_call(tmp_path / f"{name}.mp4", gallery(talk, size=(180, 144)), talk.sound)
        )

    with running(study) as (app, address):
        page.goto(address)
        page.get_by_label("Choose recordings").set_input_files(recordings[::-1])
        expect(page.get_by_label(f"Team of {weeks[0]}")).to_have_value(
            "Weekly sync", timeout=PATIENCE
        )
        press(page, "Analyze 5 meetings")
        press(page, "Cancel")
        press(page, "Analyze 5 meetings")
        page.locator("progress[value]").wait_for()
        workers = app.children(recursive=True)
        app.kill()
        page.get_by_text("teamsignals is not running").wait_for()
        _, left = psutil.wait_procs(workers, timeout=2)
        assert workers
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)

    with running(study) as (app, address):
        page.goto(address)
        press(page, "Name the people")
        press(page, "Listen")
        page.wait_for_function("() => sample.currentTime > 0")
        for seat, name in enumerate(NAMES, 1):
            page.get_by_label(f"Name of seat {seat}").fill(name)
        for week, seating in zip(weeks, SEATINGS, strict=True):
            page.get_by_role("heading", name=week).wait_for()
            shown = [page.get_by_label(f"Name of seat {seat}").input_value() for seat in (1, 2)]
            assert shown == [NAMES[person] for person in seating]
            press(page, "Save, and go")
        page.wait_for_url("**/teams/Weekly*")
        assert all(text in page.inner_text("main") for text in (*NAMES, *weeks))
        press(page, "Sheet to print")
        sheet = page.frame_locator("#sheet").locator("body")
        expect(sheet).to_contain_text("Meeting 5 of 5")
        assert "Ann" not in sheet.inner_text()
        page.frames[1].evaluate("() => { window.print = () => (parent.printed = true); }")
        page.get_by_role("button", name="Print").click()
        assert page.evaluate("printed")
        assert page.pdf().count(b"/Type /Page\n") == 1  # as the browser's own Print gives it

        # The commands see the same study.
        checked = teamsignals.check(study)
        assert (checked.problems, [m.meeting for m in checked.meetings]) == ([], weeks)
        results = teamsignals.open_results(study / "app-results")
        assert set(results.table("people")["person"]) == set(NAMES)
        assert "members.csv" not in str(results.notes)
        assert not (study / "earlier-tables").exists()

        # Only the study's own recordings and results are served.
        def status(path, **headers):
            base = page.url.partition("sheet?")[0]
            return page.request.get(f"{base}files{quote(path.as_posix())}", headers=headers).status

        (study / "app-results" / "private.txt").write_text("mine")
        copy = next(study.glob(f"recordings/*/{weeks[0]}.mp4"))
        assert (status(copy, Range="bytes=9-"), status(results.report)) == (206, 200)
        others = recordings[0], study / "recordings.csv", study / "app-results" / "private.txt"
        assert {status(path) for path in others} == {404}
        assert status(copy, Origin="https://example.org") == 403

        press(page, "All meetings")
        press(page, "Forget a person")
        page.get_by_label("Choose a person").select_option("Ann")
        press(page, "Erase 5 meetings")
        press(page, "OK")
        page.get_by_role("heading", name="See how your team talks").wait_for()
        assert [path.name for path in study.rglob("*") if path.is_file()] == ["private.txt"]
        cache = teamsignals.forget(*recordings, dry_run=True)
        assert (cache.cache_bytes, all(path.exists() for path in recordings)) == (0, True)
        press(page, "Quit")
        assert app.wait(PATIENCE / 1000) == 0
