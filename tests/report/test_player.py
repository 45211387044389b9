"""The player, in headless Chromium, on files whose place on the meeting's clock is planted."""

from dataclasses import replace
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
PAUSE_AFTER_NEXT_CLICK = """addEventListener('click',
    () => document.querySelector('#player .main').click(), {once: true})"""
HEARD_AT = """() => { const sound = document.querySelector('#player audio');
    return !sound.paused && sound.currentTime }"""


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

    page.evaluate(PAUSE_AFTER_NEXT_CLICK)
    click_at(page, 68)  # which plays, and is paused at once
    first, second, _ = page.evaluate(PLAYING)
    assert (first["shown"], second["shown"]) == (True, False)
    assert first["time"] == pytest.approx((68 + 10) / 1.04, abs=0.3)
    assert cursor_time(page) == pytest.approx(68, abs=0.3)

    click_at(page, 93.6)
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
    assert 94 < page.evaluate(HEARD_AT) < 100
    assert not page.locator(".lacking").is_visible()
    assert not page.locator(".screen").is_visible()


def with_sound(folder):
    sound = write_sound(folder / "room.wav", np.zeros(8000 * SECONDS), rate=8000)
    turns = talk(["Ada", "Bo"], SECONDS)
    turns = replace(turns, table=turns.table[~turns.table["start"].between(100, 130)])
    result = with_rows(analyzed(SECONDS, turns=turns), Source("audio", sound))
    return written(folder, files([result], folder=folder))


def test_the_player_stands_while_it_loads_and_a_moment_asked_for_meanwhile_plays(tmp_path, visit):
    page = visit(with_sound(tmp_path))
    page.add_init_script("""addEventListener('DOMContentLoaded', () => {
        const deck = document.querySelector('.deck');
        window.early = deck.checkVisibility() && deck.innerText;
        [...document.querySelectorAll('.moments button')]
            .find(button => button.innerText.includes('silence')).click() })""")
    page.reload()
    assert "Loading" in page.evaluate("early")
    assert 94 < page.wait_for_function(HEARD_AT).json_value() < 106


def test_fingers_zoom_move_and_play_and_the_floating_player_hides_nothing(tmp_path, visit, touch):
    page = visit(with_sound(tmp_path), PHONE)
    page.wait_for_function(LOADED)
    page.evaluate("document.querySelector('#speech .plot').scrollIntoView()")
    screen = page.context.new_cdp_session(page)
    y = page.locator("#speech .plot").bounding_box()["y"] + 40

    def gesture(*steps):
        for i, xs in enumerate([*steps, ()]):
            kind = "touchEnd" if not xs else "touchMove" if i else "touchStart"
            points = [{"x": x, "y": y, "id": finger} for finger, x in enumerate(xs)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return 60 * np.array(page.evaluate("document.querySelector('.plot').layout.xaxis.range"))

    zoomed = gesture((158, 198), (128, 228), (98, 258))
    assert zoomed == pytest.approx([75, 125], abs=1)
    assert gesture((256,), (200,), (100,)) == pytest.approx([100, 150], abs=1)
    assert not page.evaluate(HEARD_AT)
    page.touchscreen.tap(178, y)
    assert 124 < page.wait_for_function(HEARD_AT).json_value() < 130
    page.get_by_role("button", name="Show all").tap()
    assert page.get_by_role("button", name="Zoom out").is_disabled()

    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    deck, foot = (page.locator(s).bounding_box() for s in (".used.away .deck", "footer"))
    assert foot["y"] + foot["height"] <= deck["y"]
    assert deck["height"] < 80


def test_a_finger_that_slants_down_a_timeline_scrolls_the_page(tmp_path, visit, touch):
    page = visit(with_sound(tmp_path), PHONE)
    page.evaluate("document.querySelector('#speech .plot').scrollIntoView()")
    before = page.evaluate("scrollY")
    y = page.locator("#speech .plot").bounding_box()["y"] + 40
    screen = page.context.new_cdp_session(page)
    for i in range(5):
        kind, point = "touchMove" if i else "touchStart", {"x": 150 + 12 * i, "y": y + 30 * i}
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    page.wait_for_function(f"scrollY < {before - 50}")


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
