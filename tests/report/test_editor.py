"""The seat editor, in headless Chromium. What it saves is read back, and analyzed again."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from planted_meetings import analyzed, movement, talk
from planted_pages import MARKUP, PHONE, files, study_of, view, with_rows, written
from sound_files import write_sound
from video_files import write_video

import teamsignals
from teamsignals.core.intervals import Intervals, union
from teamsignals.core.study import Box, Clock, Exclusion, Source
from teamsignals.formats.study.reader import read_study
from teamsignals.formats.study.writer import study_files
from teamsignals.report.editor import frames, spoken_alone

FORMULA = '=SUM(1;2), "Zoë"'


def save(page, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save recordings.csv").click()
    assert download.value.suggested_filename == "recordings.csv"
    download.value.save_as(folder / "recordings.csv")
    return cells(folder)


def cells(folder):
    with (folder / "recordings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def name_seat(page, number, name):
    page.get_by_label(f"Name of seat {number}").fill(name)


def drag(page, locator, right, down):
    """Drags by pixels of a picture that is 1280 wide."""
    locator.hover()
    box, scale = locator.bounding_box(), page.locator(".picture").bounding_box()["width"] / 1280
    page.mouse.down()
    page.mouse.move(
        box["x"] + box["width"] / 2 + right * scale, box["y"] + box["height"] / 2 + down * scale
    )
    page.mouse.up()


def test_a_studys_corrections_end_in_one_file_that_analyzes(tmp_path, data, visit):
    study = tmp_path / "study"
    study.mkdir()
    shutil.copy(data / "video" / "classroom.gif", study / "room.gif")
    shutil.copy(data / "headsets" / "en2002b-take-0149.wav", study / "headsets.wav")
    (study / "recordings.csv").write_text(
        "meeting,kind,path,offset,my note\n"
        'filmed,video,room.gif,,"=1, kept"\n'
        "it's (heard) #2,audio,headsets.wav,,b\n"
        "lost,video,gone.mp4,,c\n"
        "lost,audio,gone.wav,after gone.mp4,d\n"
    )
    first = teamsignals.analyze(study, out=tmp_path / "first", jobs=1)
    before = cells(first.folder)
    assert [row["person"] for row in before[:4]] == ["P1", "P2", "P3", "P4"]
    assert not any(
        str(tmp_path) in page.read_text("utf-8") for page in first.folder.rglob("*.html")
    )

    page = visit(first.folder / "seats.html")
    name_seat(page, 1, FORMULA)
    name_seat(page, 2, MARKUP)
    page.get_by_label("Remove seat 3").click()
    visit(next(first.folder.glob("meetings/it*")))
    page.get_by_role("link", name="Name the voices").click()
    page.get_by_label("Name of Mic 1").fill("007")
    after = save(page, first.folder)

    assert after[0] == before[0] | {"person": f"'{FORMULA}"}
    assert after[2:] == [
        row | {"person": row["person"].replace("Mic 1", "007")} for row in before[3:]
    ]
    second = teamsignals.analyze(first.folder, out=tmp_path / "second", jobs=1)
    people = second.table("people").groupby("meeting")["person"].agg(set)
    assert people["filmed"] == {FORMULA, MARKUP, "P4"}
    assert "007" in people["it's (heard) #2"]
    assert list(second.failures) == ["lost"]


def test_a_sample_is_speech_in_which_nobody_else_talks():
    spans = {
        "Ann": union([(0, 20), (30, 32)]),
        "Bo": union([(3, 18), (31, 31.5)]),
        "": union([0, 1]),
    }
    result = analyzed(40, turns=Intervals.from_spans(spans, dict.fromkeys(spans, union([0, 40]))))
    assert spoken_alone(result, "Ann").tolist() == [[18.25, 20], [1.25, 2.75], [30, 30.75]]
    assert not len(spoken_alone(result, "Bo"))


@pytest.fixture
def planted(tmp_path):
    """A camera in two chapters. Cy moves, Bo wears a microphone, and two voices were found."""
    one, two = (
        write_video(tmp_path / f"{n}.mp4", np.zeros((30, 36, 64), np.uint8), 1) for n in "12"
    )
    room = write_sound(tmp_path / "room.wav", np.zeros((2, 8000 * 60)), rate=8000)
    people, later = ["Ada", "Bo", "Cy"], Clock(30)
    views = [view(people, "1.mp4"), replace(view(people[:2], "2.mp4"), time=34.0)]
    seats = views[0].seats
    result = analyzed(
        60,
        signals={"motion": movement(people, 60)},
        turns=talk(["Ada", "Voice 2", "Bo"], 60),
        views=views,
    )
    result = with_rows(
        result,
        *(
            Source("video", one, name, box=seats[name], extra={"lens": "wide"})
            for name in people[:2]
        ),
        Source("video", one, "Cy", box=seats["Cy"], end=10),
        Source("video", one, "Cy", box=Box(900, 100, 200, 300), start=12),
        *(Source("video", two, name, box=seats[name], clock=later) for name in people[:2]),
        Source("audio", room, "Ada", "1", select={"voice": "1"}),
        Source("audio", room, "Voice 2", "1", select={"voice": "2"}),
        Source("audio", room, "Gone", "1", select={"voice": "3"}),
        Source("audio", room, "Bo", "2"),
        exclusions=(Exclusion(1, 2, "Cy"),),
    )
    folder = tmp_path / "out"
    written(folder, study_files(study_of([result]), folder) | files([result], folder=folder))
    return folder


def rows_read(folder, kind):
    return read_study(folder).meetings[0].of_kind(kind)


def test_boxes_move_by_mouse_and_keyboard_in_every_chapter(planted, visit):
    page = visit(planted / "report.html")
    ada = page.get_by_label("Box of seat 1")
    drag(page, ada, 400, -500)
    drag(page, ada.locator(".se"), 60, 40)
    page.get_by_label("Box of seat 2").focus()
    for key in ("ArrowDown", "ArrowDown", "Shift+ArrowRight"):
        page.keyboard.press(key)
    page.get_by_role("button", name="from 0:12").click()
    page.get_by_label("To (s)").fill("25.5")
    page.get_by_role("button", name="Add a seat").click()
    page.keyboard.type("Di")
    save(page, planted)

    rows = {(row.person, row.path.stem): row for row in rows_read(planted, "video")}
    for chapter in "12":
        assert rows["Ada", chapter].box == pytest.approx((400, 0, 150, 340), abs=3)
        assert rows["Bo", chapter].box == (100, 214, 97, 300)
        assert rows["Di", chapter].box == (512, 216, 256, 288)
    assert (rows["Di", "2"].clock.offset, rows["Ada", "1"].extra["lens"]) == (30, "wide")
    assert (rows["Cy", "1"].start, rows["Cy", "1"].end) == (12, 25.5)

    page.get_by_role("button", name="Undo all changes").click()  # and it is not confirmed
    assert page.get_by_label("Name of seat 4").input_value() == "Di"
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Undo all changes").click()
    assert len(save(page, planted)) == 10
    page.get_by_label("Box of seat 1").press("Delete")
    assert [row["person"] for row in save(page, planted) if row["box"]] == ["Bo", "Cy", "Cy", "Bo"]


def test_fields_are_reached_by_tab_lose_no_click_and_are_there_on_return(planted, visit):
    page = visit(planted / "report.html")
    page.get_by_label("Box of seat 1").focus()
    for _ in range(10):  # its eight controls, the next box, and that one's first field
        page.keyboard.press("Tab")
    page.keyboard.type("250")
    page.get_by_label("Remove seat 3").click()
    name_seat(page, 1, "Zed")

    page.reload()
    assert page.get_by_text("earlier corrections are still here").is_visible()
    save(page, planted)
    boxes = [(row.person, row.box.x) for row in rows_read(planted, "video")]
    assert boxes == [("Zed", 0), ("Bo", 250)] * 2
    ((_, seats),) = frames([view(["Bo", "Zed"])], rows_read(planted, "video"))
    assert [(seat.number, seat.person) for seat in seats] == [(1, "Zed"), (2, "Bo")]


def test_voices_are_heard_and_matched_and_a_clash_cannot_be_saved(planted, visit):
    page = visit(planted / "report.html", PHONE)
    page.get_by_label("Listen to Voice 2").click()
    start = page.evaluate("document.querySelector('#player audio').currentTime")
    page.get_by_role("button", name="Pause").click()
    assert any(
        a - 0.01 <= start < b for a, b in talk(["Ada", "Voice 2", "Bo"], 60).spans("Voice 2")
    )

    page.get_by_label("Seat of Voice 2").select_option(label="3 · Cy")
    name_seat(page, 1, " bo")
    assert page.get_by_role("button", name="Save recordings.csv").is_disabled()
    assert "Seats 1 and 2 have one name" in page.inner_text("#editor")
    name_seat(page, 1, "Bo")
    name_seat(page, 2, "Ada")
    name_seat(page, 3, "-Cyd")
    page.get_by_label("Remove Voice 3").click()
    save(page, planted)
    assert read_study(planted).meetings[0].exclusions[0].person == "-Cyd"
    # The found voice stays with its seat, and Bo's own microphone with Bo.
    voices = [(row.voice, row.person) for row in rows_read(planted, "audio")]
    assert voices == [(1, "Bo"), (2, "-Cyd"), (None, "Bo")]
    page.get_by_label("Seat of Voice 1").select_option(label="No seat")
    assert save(page, planted)[-3]["person"] == "Speaker 1"
