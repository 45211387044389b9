"""The page for the team itself."""

import re
from pathlib import Path

import pytest
from planted_meetings import analyzed, movement, talk
from planted_pages import MARKUP, PHONE, study_of, view, with_rows, written

import teamsignals
from teamsignals.core.errors import InputError, Note
from teamsignals.core.intervals import UNKNOWN, Intervals, union
from teamsignals.core.study import Source
from teamsignals.measure.tables.study import trends
from teamsignals.report.handout import handout_files

PEOPLE = ["Adaeze", "Bohdan", "Cyprian"]


def pages(*results):
    return dict(handout_files(study_of(results), results, trends(results)))


def text(result):
    return pages(result)["report.html"].decode().split("</head>")[1]


@pytest.fixture(scope="module")
def study():
    """A team of six meetings, silent in the last, whose page is full; and another team."""
    usual = analyzed(600, turns=talk(PEOPLE, 600))
    last = analyzed(
        600,
        turns=talk([*PEOPLE, UNKNOWN], 600, 1, (4, 5)),
        signals={"motion": movement([*PEOPLE, "Dagny"], 600, [0, 0.4, 0.8, 0.2])},
        views=[view(PEOPLE)],
        notes=[Note("Adaeze", "Adaeze left room.mp4.", urgent=True)],
    )
    row = Source("audio", Path("/secret/room.mp4"), "Adaeze")
    own = [
        with_rows(r, row, name=f"secret {i}", team=MARKUP)
        for i, r in enumerate([*[usual] * 5, last])
    ]
    return [*own, analyzed(200, "other", "Rivals", turns=talk(PEOPLE, 200))]


def test_it_tells_the_teams_figures_on_one_sheet(study, tmp_path, visit):
    page = visit(written(tmp_path, pages(*study)), PHONE)
    page.get_by_role("link", name=MARKUP).click()
    assert page.inner_text("h1") == MARKUP
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert "People moved together more than chance" in page.inner_text(".summary")
    # Turns of 4 s on average, with 4.5 s between them.
    assert int(page.inner_text(".tiles b").rstrip("%")) == pytest.approx(53, abs=2)
    assert "clearly higher" in page.inner_text("#history tr:has-text('Silence')")
    asked = re.search(r"Silence went from (\d+)% to (\d+)%", page.inner_text("#questions"))
    assert list(map(int, asked.groups())) == pytest.approx([17, 53], abs=2)
    for paper in ("A4", "Letter"):
        assert re.findall(rb"/Count (\d+)", page.pdf(format=paper)) == [b"1"]


def test_the_fullest_page_has_room_to_spare_in_a_wide_font(study, tmp_path, visit):
    results = [with_rows(result, team="W" * 80) for result in study[:-1]]
    page = visit(written(tmp_path, pages(*results)), PHONE)
    page.add_style_tag(content='body { font-family: "DejaVu Sans", Verdana; }')
    page.evaluate("document.querySelector('.summary p').append(' One more caveat.'.repeat(15))")
    # Letter's height less 10 mm, and A4's width.
    assert re.findall(rb"/Count (\d+)", page.pdf(width="210mm", height="269mm")) == [b"1"]


def test_its_source_holds_no_person_picture_path_test_or_other_team(study):
    contents = pages(*study)
    index, rivals = contents.pop("report.html").decode(), contents.pop("teams/Rivals.html")
    (page,) = (page.decode() for page in contents.values())
    hidden = (
        r"Adaeze|Bohdan|Cyprian|Dagny|secret|room\.mp4|Rivals|base64|<script|<img|<a |\bp ?[<=]"
    )
    assert not re.search(hidden, page)
    assert not re.search(r"\d%", index.split("</head>")[1].replace("%2", ""))
    assert rivals == pages(study[-1])["report.html"]


def test_figures_that_would_be_one_persons_are_left_out():
    assert "%" not in text(analyzed(200, turns=talk(PEOPLE[:1], 200)))
    pair = text(analyzed(200, turns=talk([*PEOPLE[:1] * 5, PEOPLE[1]], 200)))
    assert "evenly" not in pair
    assert "no one spoke" in pair


def test_its_questions_come_from_the_meetings_own_figures():
    spans = {"Adaeze": [(0, 240)], "Bohdan": [(241, 250)], "Cyprian": [(310, 320)]}
    heard = dict.fromkeys(spans, union([0, 320]))
    turns = Intervals.from_spans({name: union(own) for name, own in spans.items()}, heard)
    asked = re.findall(r"<li>([^<]+)</li>", text(analyzed(320, turns=turns)))
    assert [question.split(". ")[0] for question in asked[:3]] == [
        "The evenness of the talk was 0.28, where 1 is equal shares",
        "At 4:10, no one spoke for 60 seconds",
        "One person held the floor for 4 minutes",
    ]


@pytest.mark.parametrize(
    ("evidence", "why"),
    [
        ({"signals": {"motion": movement(PEOPLE, 30)}}, "No speech was recorded"),
        ({"turns": talk(PEOPLE[:1], 30)}, "Only one person was heard"),
        ({"turns": talk(PEOPLE, 10)}, "heard for too little"),
        ({"turns": talk([UNKNOWN], 30)}, "Who was speaking could not be told"),
        ({"turns": talk(PEOPLE[:2], 30)}, "Between two people"),
        ({"turns": talk(PEOPLE, 30), "count_in_doubt": True}, "is in doubt"),
        ({"captions": talk(PEOPLE, 30)}, "Captions tell too little"),
    ],
)
def test_it_says_why_talk_is_not_shown(evidence, why):
    assert why in text(analyzed(30, **evidence))


def test_what_a_shared_microphone_undercounts_is_left_out():
    result = analyzed(200, turns=talk(PEOPLE, 200))
    voice = Source("audio", Path("room.wav"), PEOPLE[0], select={"voice": "1"})
    assert "voices at once" in text(result)
    assert "voices at once" not in text(with_rows(result, voice))


def test_a_team_that_is_named_after_a_person_goes_unnamed():
    assert "Bohdan" not in text(analyzed(30, team="Bohdan's crew", turns=talk(PEOPLE, 30)))


def test_the_audience_decides_what_report_html_is(tmp_path):
    turns = tmp_path / "minutes.csv"
    talk(PEOPLE, 60).table.drop(columns="label").to_csv(turns, index=False)
    for audience in ("researcher", "team"):
        page = teamsignals.analyze(turns, out=tmp_path / "out", audience=audience).report
        assert ("Adaeze" in page.read_text("utf-8")) == (audience == "researcher")
    assert "<h1><bdi>Your team" in page.read_text("utf-8")
    with pytest.raises(InputError, match="researcher and team"):
        teamsignals.analyze(turns, audience="coach")
