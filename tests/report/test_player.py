"""The player, in headless Chromium, on files whose place on the meeting's clock is planted."""

from pathlib import Path

import numpy as np
import pytest
from planted_meetings import analyzed, talk
from planted_pages import PHONE, files, with_rows, written
from sound_files import write_sound
from video_files import write_video

from teamsignals.core.study import Clock, Source

SECONDS = 200  # long enough for an axis in minutes
LOADED = "() => [...document.querySelectorAll('.screen *')].every(m => m.readyState && !m.seeking)"
PLAYING = """[...document.querySelectorAll('#player video, #player audio')].map(
    m => ({time: m.currentTime, shown: !m.hidden, heard: !m.paused && !m.muted}))"""


def film(path, seconds, start=0):
    pictures = np.zeros((seconds, 32, 32), np.uint8)
    return write_video(path, pictures, 1, times=start + np.arange(seconds))


def meeting(*rows):
    return with_rows(analyzed(SECONDS, turns=talk(["Ada", "Bo"], SECONDS)), *rows)


def click_at(page, seconds):
    area = page.locator("#speech .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.click(box["x"] + box["width"] * seconds / SECONDS, box["y"] + 5)


def cursor_time(page):
    area, cursor = (
        page.locator(f"#speech {s}").first.bounding_box() for s in (".nsewdrag", ".cursor")
    )
    return (cursor["x"] + cursor["width"] / 2 - area["x"]) / area["width"] * SECONDS


def test_it_follows_the_timeline_through_offsets_drift_and_chapters(tmp_path, visit):
    tone = write_sound(tmp_path / "tie.wav", np.zeros(8000 * 60), rate=8000)
    result = meeting(
        Source("video", film(tmp_path / "a #1%.mp4", 100), clock=Clock(-10, 40_000)),
        Source("video", film(tmp_path / "b.mp4", 100, start=7), clock=Clock(94)),
        Source("audio", tone, "Ada", clock=Clock(95)),
    )
    contents = files([result], folder=tmp_path / "out")
    assert list(contents) == ["report.html"]
    assert str(tmp_path).encode() not in contents["report.html"]
    page = visit(written(tmp_path / "out", contents))
    page.wait_for_function(LOADED)

    click_at(page, 68)
    first, second, _ = page.evaluate(PLAYING)
    assert (first["shown"], second["shown"]) == (True, False)
    assert first["time"] == pytest.approx((68 + 10) / 1.04, abs=0.3)
    assert cursor_time(page) == pytest.approx(68, abs=0.3)

    click_at(page, 93.6)
    page.get_by_role("button", name="Play", exact=True).click()
    page.wait_for_function("() => document.querySelector('#player audio').currentTime > 0.2")
    first, second, tie = page.evaluate(PLAYING)
    page.get_by_role("button", name="Pause").click()
    assert [first["shown"], second["shown"], second["heard"], tie["heard"]] == [0, 1, 0, 1]
    assert second["time"] - 7 + 94 == pytest.approx(tie["time"] + 95, abs=0.5)
    assert cursor_time(page) == pytest.approx(page.evaluate(PLAYING)[2]["time"] + 95, abs=0.5)


def test_a_file_that_is_gone_or_unplayable_is_named_and_can_be_picked(tmp_path, visit):
    sound = write_sound(tmp_path / "room.wav", np.zeros(8000 * SECONDS), rate=8000)
    contents = files([meeting(Source("audio", sound, clock=Clock(5)))], folder=tmp_path)
    moved = sound.rename(tmp_path / "elsewhere.wav")
    (tmp_path / "room.aiff").write_text("no sound")
    page = visit(written(tmp_path, contents), PHONE, absent=True)
    page.get_by_text("room.wav cannot be found").wait_for()

    page.set_input_files("#player [type=file]", tmp_path / "room.aiff")
    page.get_by_text("This browser cannot play room.aiff").wait_for()
    page.set_input_files("#player [type=file]", moved)
    page.get_by_role("button", name="Play", exact=True).wait_for()
    click_at(page, 100)
    assert page.evaluate(PLAYING)[0]["time"] == pytest.approx(95, abs=1)
    assert not page.locator(".lacking").is_visible()
    assert not page.locator(".screen").is_visible()


def test_a_path_that_climbs_to_the_root_stays_out_of_the_page(tmp_path):
    result = meeting(Source("video", film(tmp_path / "a.mp4", 2)))
    contents = files([result], folder=Path(tmp_path.anchor, "another disk", "results"))
    assert tmp_path.name.encode() not in contents["report.html"]
    assert b'<script src="recordings.js">' in contents["report.html"]
    assert tmp_path.name.encode() in contents["recordings.js"]


def test_a_live_source_has_no_player(tmp_path):
    page = files([meeting(Source("video", tmp_path / "camera"))], folder=tmp_path)["report.html"]
    assert b'id="player"' not in page
    assert b'id="table"' not in page
