import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from scipy.io import wavfile

from teamsignals.core.intervals import UNKNOWN, union
from teamsignals.core.samples import Series
from teamsignals.core.study import Box
from teamsignals.realtime.page import HISTORY, Board, page
from teamsignals.realtime.review import Point, Review
from teamsignals.server import serving_page

MARKUP = "<img src=x onerror=alert(1)>"


def review(end, share=0.75):
    time = np.arange(end - 120, end, 0.5)
    moved = np.where(time < end - 60, 0.02, np.nan)
    return Review(
        end - 120,
        end,
        {"P1": share, "P2": 1 - share},
        {"P1": union([end - 120, end - 30]), "P2": union([end - 30, end]), UNKNOWN: union([])},
        dict.fromkeys(("P1", "P2", UNKNOWN), union([0, end])),
        {"P1": Series(time, moved), "P2": Series(time, moved / 4)},
        Point(end, 0.31, 0.12, 0.05, 0.19),
        {"social": Point(end, 0.64, 0.5, 0.41, 0.8)},
    )


def test_the_page_follows_the_meeting_and_says_when_it_is_over(browser):
    board = Board(MARKUP, 120, True, True, model=MARKUP, skill=[("Social", MARKUP, "")])
    with browser.new_page(viewport={"width": 360, "height": 800}) as tab:
        faults, asked = [], set()
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on("request", lambda request: asked.add(request.url))
        with serving_page(lambda: page(board)) as address:
            tab.goto(address)
            expect(tab.locator("#movement")).to_contain_text("Looking for people")
            board.seats = {"P1": Box(0, 1, 7, 7), "P2": Box(8, 1, 7, 7)}
            board.elapsed, board.dropping, board.notices = 151, True, ["It dropped 3 seconds."]
            board.add(review(130, 0.5))
            board.add(review(150))
            expect(tab.locator("#speaking b")).to_have_text(["75%", "25%"], timeout=60_000)
            expect(tab.locator("#synchrony .now")).to_have_text("0.31where chance gives 0.12")
            expect(tab.locator("#scores .now")).to_have_text("0.640.41 to 0.80")
            expect(tab.locator("#status")).to_have_text("Dropping frames2:31")
            expect(tab.locator("#notices")).to_have_text("It dropped 3 seconds.")
            expect(tab.locator("h1")).to_have_text(MARKUP)
            drawn = "paths => paths.map(p => p.getBBox()).map(b => [b.x, b.width, b.height])"
            talk, curves = (tab.locator(part).evaluate_all(drawn) for part in (".talk", ".curve"))
            assert talk == [[0, 750, 1000], [750, 250, 1000]]
            assert np.allclose(curves, [[0, 496, 1000], [0, 496, 500]], atol=1)
            assert tab.evaluate("document.documentElement.scrollWidth") <= 360
            assert (faults, asked, tab.locator("img").count()) == ([], {address}, 0)
            expect(tab.locator(".ended")).to_be_hidden()
            board.elapsed = 180
            expect(tab.locator("#notices")).to_contain_text("not up to date", timeout=60_000)
        expect(tab.locator(".ended")).to_be_visible(timeout=60_000)
        expect(tab.locator("#status span")).to_have_text("Disconnected", timeout=60_000)
        expect(tab.locator("#speaking b")).to_have_text(["75%", "25%"])


def test_the_page_does_not_grow_with_the_meeting():
    board, sizes = Board("m", 120, True, True, model="study"), []
    for hours in 1, 2:
        for end in np.arange(3600 * hours - 3600, 3600 * hours, 4.0):
            board.add(Review(end=end, synchrony=Point(end, 0.3, 0.1, 0.0, 0.2)))
        sizes.append(len(page(board)))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.01)
    assert board.synchrony[-1].time - board.synchrony[0].time == pytest.approx(HISTORY, abs=10)


def test_a_voice_keeps_its_number_when_another_is_the_first_to_speak():
    def voices(speech):
        spans = {name: union(own) for name, own in speech.items()}
        return Review(
            shares=dict(zip(spans, (0.5, 0.3, 0.2), strict=False)), speech=spans, heard=spans
        )

    board = Board("m", 120, False, True)
    board.add(voices({"Voice 1": [[0, 5], [60, 70]], "Voice 2": [20, 50]}))
    board.add(later := voices({"Voice 1": [20, 50], "Voice 2": [60, 70], "Voice 3": [125, 130]}))
    assert board.latest.shares == {"Voice 2": 0.5, "Voice 1": 0.3, "Voice 3": 0.2}
    board.add(replace(later, shares={}, speech={}, heard={}))  # of the picture alone
    assert board.latest.shares == {"Voice 2": 0.5, "Voice 1": 0.3, "Voice 3": 0.2}


@pytest.mark.skipif(os.name != "posix", reason="stops processes by signal")
def test_the_page_shows_the_true_state_of_a_real_session(browser, tmp_path):
    noise = np.random.default_rng(0).integers(-300, 300, 600 * 16_000, dtype=np.int16)
    wavfile.write(path := tmp_path / "room.wav", 16_000, noise)
    command = [sys.executable, "-m", "teamsignals", "live", path, "--out", tmp_path / "out"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child,
        browser.new_page() as tab,
    ):
        session, workers = psutil.Process(child.pid), []

        def shows(state):
            expect(tab.locator("#status span")).to_have_text(state, timeout=120_000)

        try:
            tab.goto(child.stdout.readline().strip())
            shows("Waiting for the first figures")
            shows("Keeping up")
            session.suspend()
            shows("Not responding")
            expect(tab.locator("#connection")).to_contain_text("these figures are old")
            session.resume()
            shows("Keeping up")
            expect(tab.locator("#connection")).to_be_hidden()
            for worker in (workers := session.children()):
                worker.suspend()
            shows("Figures are late")
            while workers:
                workers.pop().resume()
            shows("Keeping up")
            child.terminate()
            shows("Ended")
            assert child.wait(120) == 0
            tab.wait_for_timeout(1500)
            shows("Ended")
        finally:
            for worker in workers:
                worker.resume()
            child.kill()
