"""Whole pages, as headless Chromium shows them."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from planted_meetings import analyzed, movement, talk
from planted_pages import MARKUP, PHONE, files, view, written

import teamsignals
from teamsignals.core.errors import Note
from teamsignals.core.intervals import UNKNOWN
from teamsignals.report.editor import contact_sheet
from teamsignals.report.layout import environment

AWKWARD = [MARKUP, "<b>Bo</b>", "%{x} {{7*7}} $a$", "007", "NA", "سارة", "Wolfe" * 30]
TWELVE = AWKWARD + [f"P{i}" for i in range(5)]
TRIO = ["Ada", "Bo", "Cy"]


def sections(page):
    return re.findall(r'<section id="(\w+)"', page.decode())


@pytest.fixture(scope="module")
def study():
    """A team whose silences grow, and one of awkward names that met twice; one more met once."""
    results = [
        analyzed(600, f"week {i}", "core", turns=talk(TRIO[i:], 600, i, (0.6 + 3 * i, 1 + 3 * i)))
        for i in range(2)
    ]
    everything = {
        "signals": {"motion": movement(TWELVE, 180), MARKUP: movement(TWELVE[:2], 180)},
        "turns": talk(TWELVE, 180),
        "views": [view(TWELVE, MARKUP)],
        "notes": [Note(MARKUP, MARKUP, urgent=True)],
    }
    return [
        *results,
        analyzed(180, MARKUP, "../" + MARKUP, **everything),
        analyzed(30, "../report#?%20", "../" + MARKUP, turns=talk([UNKNOWN], 30)),
        analyzed(10, "CON", "CON", signals={"motion": movement(["Ada"], 10)}),
    ]


@pytest.fixture(scope="module")
def contents(study):
    return files(study, {MARKUP + "2": f"recordings.csv, row 7: {MARKUP} is empty."}, MARKUP)


@pytest.fixture(scope="module")
def folder(contents, tmp_path_factory):
    return written(tmp_path_factory.mktemp("report"), contents).parent


def test_one_meeting_is_one_file_that_shows_the_planted_truth(tmp_path, visit):
    motion = movement(TRIO, 300, [0.8, 0, 1.4])
    result = analyzed(300, signals={"motion": motion}, turns=talk(TRIO, 300), views=[view(TRIO)])
    contents = files([result])
    assert list(contents) == ["report.html"]

    page = visit(written(tmp_path, contents))
    assert page.locator(".plot").count() == 3
    assert "moved together more than chance" in page.inner_text(".summary")
    matrix, gaps, delays = (
        [row.split() for row in table.locator("tbody tr").all_inner_texts()]
        for table in page.locator("#follows table").all()
    )
    assert [(row[0], row.index("0%")) for row in matrix] == [("Ada", 2), ("Bo", 1), ("Cy", 2)]
    assert [float(row[1]) for row in gaps] == pytest.approx([0.8] * 3, abs=0.08)
    assert [row[:3] for row in delays] == [
        ["Ada", "Cy", "0.6"],
        ["Bo", "Ada", "0.8"],
        ["Bo", "Cy", "1.4"],
    ]
    bo = page.locator(".bar i").nth(1).evaluate("bar => getComputedStyle(bar).backgroundColor")
    for section in ("#speech", "#movement"):
        lane = page.locator(f"{section} .subplot.xy2 .js-line").first
        assert lane.evaluate("line => getComputedStyle(line).stroke") == bo
    assert page.locator(".modebar-btn").count() == 0  # they lie on the data, and one may upload
    with page.expect_download() as saved:
        page.locator("#speech .save").click()
    assert saved.value.suggested_filename == "figure.svg"
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("seconds", "evidence", "expected"),
    [
        (10, {"signals": {"motion": movement(TRIO, 10)}, "views": [view(TRIO)]}, "seats movement"),
        (30, {"turns": talk([UNKNOWN], 30)}, "speech"),
        (30, {"turns": talk(["Ada"], 30)}, "speech"),
        (30, {"captions": talk(TRIO, 30)}, "shares"),
        (300, {"turns": talk([*TRIO, UNKNOWN], 300)}, "speech shares follows"),
        (300, {"signals": {"motion": movement(TRIO, 300)}}, "movement synchrony"),
        (300, {"signals": {"motion": movement(TRIO, 300) * np.nan}}, ""),
        (300, {"signals": {"motion": movement(TRIO, 300) * 0}}, "movement"),
        (300, {"events": {"nods": talk(TRIO[:1], 300)}}, "movement"),
        (300, {}, ""),
    ],
)
def test_a_page_has_the_sections_that_its_data_supports(seconds, evidence, expected):
    page = files([analyzed(seconds, **evidence), analyzed(1, "b")])["meetings/standup.html"]
    assert sections(page) == [*expected.split(), "omissions"]
    assert not re.search(rb"\b(nan|NaN|None|inf)\b", page)


def test_a_study_shares_one_script_and_every_link_leads_to_one_of_its_files(contents, folder):
    folders = sorted(Path(path).parent.name for path in contents)
    assert folders == ["", *["meetings"] * 5, "scripts", *["teams"] * 2]
    linked = {
        ((folder / path).parent / unquote(target)).resolve()
        for path, page in contents.items()
        if path.endswith(".html")
        for target in re.findall(r'(?:href|src)="(?!data:)([^"#]+)', page.decode())
    }
    assert linked == {(folder / path).resolve() for path in contents}


def test_every_page_draws_on_a_phone_and_keeps_users_text_as_text(contents, folder, visit):
    for path in contents:
        if path.endswith(".html"):
            page = visit(folder / path, PHONE)
            assert MARKUP in page.inner_text("nav, h1" if "/" in path else "#failures")


def test_every_kind_of_page_has_the_content_policy_and_escapes_all_it_is_given():
    templates = environment()
    sources = {n: templates.loader.get_source(templates, n)[0] for n in templates.list_templates()}
    base = sources.pop("base.html")
    assert "default-src 'none'" in base
    assert re.findall(r"(\w+) \| safe", base) == ["inline_script"]
    for source in sources.values():
        assert not re.search(r"<html|\| *safe|autoescape|innerHTML|insertAdjacent|https?:", source)


def test_figures_show_names_to_the_letter(contents, folder, visit):
    path = next(path for path, page in contents.items() if "seats" in sections(page))
    page = visit(folder / path)
    names = page.locator("#speech .annotation-text").all_text_contents()
    assert {f"● {name}" for name in AWKWARD[:-1]} < set(names)
    assert len(names) == 12


def test_a_teams_page_says_what_differed_and_who_was_missing(folder, visit):
    summary = visit(folder / "teams" / "core.html").inner_text(".summary")
    assert re.search(r"cannot be told yet.*did differ clearly, in .*silence", summary, re.S)
    assert "differ in who was recorded" in summary


def test_observed_values_stand_apart_from_a_lasting_change_and_its_team_is_named(tmp_path, visit):
    def week(i, team, order, wait):
        return analyzed(300, f"{team}{i}", team, turns=talk(order, 300, i, (wait, wait + 0.4)))

    changing = [week(i, "Otters", ["Ada", *TRIO], 2 if i < 2 else 0.6) for i in range(5)]
    steady = [week(i, "Herons", TRIO, 0.6) for i in range(4)]
    page = visit(written(tmp_path, files([*changing, *steady])), PHONE)
    assert "A lasting change is clear in Otters." in page.inner_text(".summary")
    assert "Herons" not in page.inner_text(".summary") + page.inner_text("#changed")

    page = visit(tmp_path / "teams" / "Otters.html", PHONE)
    assert "Response time: lower, from Otters2 on." in page.inner_text(".summary")
    shares = [int(share[:-1]) for share in page.locator(".weeks li b").all_inner_texts()]
    assert shares == pytest.approx([50, 25, 25] * 5, abs=6)
    waits = page.locator("#observed [data-label^='Response time']").all_inner_texts()
    assert list(map(float, waits)) == pytest.approx([2.2, 2.2, 0.8, 0.8, 0.8], abs=0.08)
    evenness = page.locator("#observed [data-label^='Evenness']").first.inner_text()
    assert f"<b>{evenness}</b>Evenness" in (tmp_path / "meetings" / "Otters0.html").read_text()
    assert "No lasting change is clear" in (tmp_path / "teams" / "Herons.html").read_text()


def test_words_are_counted_on_the_meetings_page_and_followed_on_the_teams(tmp_path):
    lines = [f"{TRIO[i % 2]},{5 * i},{5 * i + 4},we like my zebra" for i in range(24)]
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("\n".join(["person,start,end,text", *lines]))
    (tmp_path / "recordings.csv").write_text("meeting,kind,path\na,turns,a.csv\nb,turns,b.csv")
    (tmp_path / "meetings.csv").write_text("meeting,team\na,t\nb,t")
    (tmp_path / "teamsignals.toml").write_text("[words]\nuse = true")
    folder = teamsignals.analyze(tmp_path, out=tmp_path / "out", jobs=1).folder
    page, team = (
        (folder / path).read_text("utf-8") for path in ("meetings/a.html", "teams/t.html")
    )
    assert "<td>24.2</td><td>50%</td><td>60.0</td>" in page  # 48 words in 119 s, spoken in 48
    assert "These mean little alone" in page
    assert "<td>48</td><td>50%</td>" in team
    assert "zebra" not in page + team


def test_a_study_in_which_all_failed_says_why():
    assert sections(files([], {"a": "a.mp4 is empty."})["report.html"]) == ["failures"]


def test_the_same_results_give_the_same_bytes(study):
    assert files(study) == files(study)


def test_the_contact_sheet_numbers_every_seat(tmp_path, visit):
    views = {MARKUP: [view(["P10", "P2"]), view([MARKUP])], "no camera": []}
    (tmp_path / "seats.html").write_text(contact_sheet(views), encoding="utf-8")
    page = visit(tmp_path / "seats.html", PHONE)
    assert page.locator(".seats li").all_text_contents() == ["2P2", "3P10", f"1{MARKUP}"]
    assert page.locator("svg path[d='M20 300L70 300']:not(.halo)").count() == 2
