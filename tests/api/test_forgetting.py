import shutil
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import pytest
from small_study import write_study

import teamsignals
from teamsignals import InputError

TEAMS = {"monday": ("Zelda", "Bo", "Cy"), "friday": ("Dee", "Bo", "Cy")}


@pytest.fixture(autouse=True)
def _work_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEAMSIGNALS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def results():
    """Two meetings of one team, whose people are named only inside the files."""
    rows = ["meeting,kind,path"]
    for meeting, people in TEAMS.items():
        write_study(Path("study", meeting), people)
        rows.append(f"{meeting},turns,{meeting}/turns.csv")
    Path("study/recordings.csv").write_text("\n".join(rows))
    Path("study/meetings.csv").write_text("meeting,team\nmonday,blue\nfriday,blue")
    return teamsignals.analyze("study", jobs=1)


def mentions(*words):
    """The derived files that hold any of `words`, in their name or inside."""

    def content(path):
        if not is_zipfile(path):
            return path.read_bytes()
        with ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    files = [p for p in Path().rglob("*") if p.is_file() and p.parts[0] != "study"]
    return [p for p in files if any(w in str(p) or w.encode() in content(p) for w in words)]


def test_a_person_goes_with_their_meetings_and_the_others_stay(results):
    people, inputs = results.table("people"), sorted(Path("study").rglob("*"))
    assert len(mentions("Zelda")) > 5
    assert teamsignals.forget("study", people=["zelda"]).meetings == ["monday"]
    assert mentions("Zelda", "monday") == []
    assert sorted(Path("study").rglob("*")) == inputs
    left = teamsignals.open_results(results.folder).table("people")
    assert left.equals(people.query("meeting == 'friday'").reset_index(drop=True))
    assert list(teamsignals.analyze("study", jobs=1).run["seconds"]["meetings"]) == ["monday"]


def test_nothing_is_left_though_the_study_was_deleted_first(results):
    teamsignals.analyze("study/monday/turns.csv", out="elsewhere/deep", jobs=1)
    Path("study/monday/turns.csv").write_text("person,start,end\nZelda,0,9\nBo,9,20")
    teamsignals.analyze("study", out="again", jobs=1)
    shutil.rmtree("study")
    teamsignals.forget("study", meetings=["monday"])
    assert mentions("Zelda", "monday") == []
    assert not any(Path("elsewhere/deep").iterdir())
    assert mentions("Dee")


def test_moved_results_are_found_with_no_cache(results):
    shutil.rmtree("cache")
    shutil.copytree(results.folder, "archive/2027")
    assert len(teamsignals.forget("study", people=["Zelda"], results=["archive"]).results) == 2
    assert mentions("Zelda") == []


def test_a_dry_run_and_an_edited_file_lose_nothing(results):
    edited = results.folder / "people.csv"
    edited.write_text("my own notes on Zelda")
    before = mentions("Zelda")
    assert teamsignals.forget("study", everything=True, dry_run=True).cache_bytes > 0
    assert mentions("Zelda") == before
    assert teamsignals.forget("study", everything=True).edited == [edited.resolve()]
    assert mentions("Zelda", "Dee") == [edited]


def test_one_table_for_all_meetings_ties_none_to_another():
    turns = [f"{m},{p},{i * 9},{i * 9 + 8}" for m, own in TEAMS.items() for i, p in enumerate(own)]
    rows = [f"{meeting},turns,turns.csv,day={meeting}" for meeting in TEAMS]
    write_study(
        Path("study"),
        turns="\n".join(["day,person,start,end", *turns]),
        recordings="\n".join(["meeting,kind,path,select", *rows]),
    )
    folder = teamsignals.analyze("study", jobs=1).folder
    teamsignals.forget("study", people=["Zelda"])
    assert mentions("Zelda") == []
    assert set(teamsignals.open_results(folder).table("turns")["meeting"]) == {"friday"}


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "--meeting, --person or --all"),
        ({"meetings": ["mondy"]}, "Did you mean monday"),
        ({"people": ["Zelde"]}, "Did you mean Zelda"),
    ],
)
def test_a_doubtful_request_erases_nothing(results, choice, message):
    with pytest.raises(InputError, match=message):
        teamsignals.forget("study", **choice)
    assert results.report.exists()
