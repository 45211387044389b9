"""Names that the user gives in a results folder hold on to the people whom they were given to."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from sound_files import whole_sound, write_sound
from staged_room import real_pair
from study_folders import write_files

import teamsignals
from teamsignals.formats.media.sound import RATE
from teamsignals.formats.study.reader import read_study


def rename(folder, names, kinds=None):
    """Change `person` in recordings.csv, as one would in a spreadsheet."""
    with (folder / "recordings.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if kinds is None or row["kind"] in kinds:
            row["person"] = names.get(row["person"], row["person"])
    pd.DataFrame(rows).to_csv(folder / "recordings.csv", index=False)


def figures(results, measure):
    rows = results.table("people").query("scope == 'meeting' and measure == @measure")
    return dict(zip(rows["person"], rows["value"], strict=True))


@pytest.fixture(scope="module")
def talk(data):
    """A woman and a man, and the second at which the one who speaks second begins."""
    path, turns = real_pair(data)
    first, second = sorted(turns.values(), key=lambda spans: spans[0, 0])
    longest = second[second[:, 0] < 20]
    start = longest[np.diff(longest).argmax(), 0]
    assert first[0, 0] < start
    return 30 * np.nan_to_num(whole_sound(path)[1]), round(start * RATE)


@pytest.fixture
def named(talk, tmp_path, monkeypatch):
    """The results of meeting.wav, in which both voices have been named after their pitch."""
    monkeypatch.chdir(tmp_path)
    write_sound(tmp_path / "meeting.wav", talk[0][: 60 * RATE])
    results = teamsignals.analyze("meeting.wav", jobs=1)
    pitch = figures(results, "f0_median")
    rename(results.folder, dict(zip(sorted(pitch, key=pitch.get), ("Low", "High"), strict=True)))
    return results


def test_names_stay_with_their_voices_when_the_recording_is_trimmed(talk, named):
    wave, start = talk
    write_sound("meeting.wav", 0.5 * wave[start + 37 : 60 * RATE])
    unnamed = teamsignals.analyze("meeting.wav", out="trimmed", jobs=1)
    before, after = (figures(results, "f0_median") for results in (named, unnamed))
    assert max(before, key=before.get) != max(after, key=after.get), "the numbers have changed"

    pitch = figures(teamsignals.analyze(named.folder, jobs=1), "f0_median")
    assert pitch.keys() == {"Low", "High"}
    assert pitch["High"] > 1.5 * pitch["Low"]


def test_names_do_not_pass_to_the_voices_of_another_recording(data, named):
    other = whole_sound(data / "longer-talk" / "sales-call.mp3")[0, : 30 * RATE]
    write_sound("meeting.wav", np.nan_to_num(other))
    revised = teamsignals.analyze(named.folder, jobs=1)
    assert not {"Low", "High"} & set(revised.table("turns")["person"])
    assert sum("is not among those" in note.text for note in revised.notes["meeting"]) == 2
    assert {"Low", "High"} <= set(revised.table("recordings")["person"]), "nothing typed is lost"


def test_two_recordings_of_one_name_share_neither_results_nor_corrections(talk, named, tmp_path):
    def key(results):
        pages = (results.folder / name for name in ("report.html", "recordings.js"))
        text = "".join(page.read_text("utf-8") for page in pages if page.exists())
        return re.search(r'"key": ?"(\w+)"', text)[1]

    revised = teamsignals.analyze(named.folder, jobs=1)
    kept = (revised.folder / "turns.csv").read_bytes()
    assert teamsignals.analyze(named.folder, jobs=1).folder == revised.folder

    write_sound("meeting.wav", talk[0][60 * RATE : 90 * RATE])
    second = teamsignals.analyze("meeting.wav", out="meeting-results/second", jobs=1)
    assert key(second) != key(named)
    assert (
        teamsignals.analyze(second.folder, jobs=1).folder.parent.name == "meeting-revised-2-results"
    )
    assert (revised.folder / "turns.csv").read_bytes() == kept


def test_studies_of_one_name_keep_their_own_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = []
    for lab, end in ("a", 5), ("b", 6), ("a", 7), ("b", 6):
        study = {
            "recordings.csv": "meeting,kind,path\nm,turns,turns.csv\n",
            "turns.csv": f"person,start,end\nAnn,0,{end}\nBob,8,12\n",
        }
        results = teamsignals.analyze(write_files(tmp_path / lab / "study", study), jobs=1)
        folders.append(results.folder.parent.name)
    assert folders == ["study-results", "study-2-results"] * 2


@pytest.fixture
def three(tmp_path):
    """The results of three people, whom a series, nods, codes and the study's tables all name."""
    people = ["Ann", "Bob", "Cy"]
    values = np.random.default_rng(0).random((600, 3))
    rows = "".join(f"{p},{10 * i + 1},{10 * i + 5},support\n" for i, p in enumerate(people))
    study = {
        "recordings.csv": """
            meeting,kind,path,signal,rate
            m,series,motion.csv,motion,10
            m,events,nods.csv,nods,
            m,codes,codes.csv,,
        """,
        "motion.csv": pd.DataFrame(values, columns=people).to_csv(index=False),
        "nods.csv": f"person,start,end,note\n{rows}",
        "codes.csv": f"person,start,end,code\n{rows}",
        "members.csv": "meeting,person,role\nm,Ann,lead\nm,Bob,\nm,Cy,\n",
        "exclude.csv": "meeting,start,end,person\nm,30,42,Bob\n",
        "ratings.csv": "meeting,rater,item,value,person\nm,Ann,fun,4,Bob\n",
    }
    return teamsignals.analyze(write_files(tmp_path / "study", study), out=tmp_path / "1", jobs=1)


def test_a_rename_holds_in_every_source_and_can_be_undone(three, tmp_path):
    names = {"Ann": "Anna", "Bob": "Bobby", "Cy": "Cyril"}
    rename(three.folder, names)
    renamed = teamsignals.analyze(three.folder, out=tmp_path / "2", jobs=1)
    before = three.table("people")
    pd.testing.assert_frame_equal(renamed.table("people"), before.replace({"person": names}))
    study = read_study(renamed.folder)
    assert study.meetings[0].members[0].role == "lead"
    assert (study.ratings[0].rater, study.ratings[0].person) == ("Anna", "Bobby")
    assert not any(note.urgent for note in renamed.notes["m"])

    rename(renamed.folder, {new: old for old, new in names.items()})
    undone = teamsignals.analyze(renamed.folder, out=tmp_path / "3", jobs=1)
    pd.testing.assert_frame_equal(undone.table("people"), before)


def test_rows_that_swap_their_people_rename_no_one(three, tmp_path):
    rename(three.folder, {"Ann": "Bob", "Bob": "Ann"})
    swapped = teamsignals.analyze(three.folder, out=tmp_path / "2", jobs=1)
    assert figures(swapped, "share") == figures(three, "share")
    assert figures(swapped, "mean")["Ann"] != figures(three, "mean")["Ann"]


HEADER = "meeting,kind,path,person,box,select,known_as,named_by\n"


@pytest.mark.parametrize(
    ("rows", "aliases", "labels"),
    [
        # A seat's label that a file of nods uses too.
        ("m,video,v.mp4,Ann,0 0 9 9,,P1,teamsignals\nm,events,n.csv,,,,P1; P2,", {"P1": "Ann"}, ()),
        # No file uses it, so the label is free for whoever is found next.
        ("m,video,v.mp4,Ann,0 0 9 9,,P1,teamsignals", {"P1": "P1"}, ()),
        # The turns show that Ann and Bob are two people, so the seat was Bob's all along.
        ("m,video,v.mp4,Bob,0 0 9 9,,Ann,\nm,turns,t.csv,,,,Ann; Bob,", {"Ann": "Ann"}, ()),
        # Two files spell one person differently.
        (
            "m,video,v.mp4,A. Lee,0 0 9 9,,Ann,\nm,turns,t.csv,,,,A. Lee,\nm,events,n.csv,,,,Ann,",
            {"Ann": "A. Lee"},
            (),
        ),
        # A voice is parted from its seat, which keeps its label.
        (
            "m,video,v.mp4,P1,0 0 9 9,,P1,teamsignals\nm,audio,v.mp4,Bo,,voice=1,P1,teamsignals",
            {"P1": "P1"},
            ("P1",),
        ),
        # The user's own IDs are names, however they look.
        ("m,video,v.mp4,P1,0 0 9 9,,,\nm,audio,a.wav,P101,,,,", {}, ()),
    ],
)
def test_what_a_changed_row_means(tmp_path, rows, aliases, labels):
    (meeting,) = read_study(write_files(tmp_path, {"recordings.csv": HEADER + rows})).meetings
    assert {name: meeting.person(name) for name in aliases} == aliases
    assert meeting.labels == labels


def test_results_that_did_not_record_who_named_anyone_still_tell_labels(tmp_path):
    rows = "m,video,v.mp4,P1,0 0 9 9,\nm,video,v.mp4,P101,9 9 9 9,\nm,audio,v.mp4,Voice 2,,voice=2"
    files = {"recordings.csv": f"meeting,kind,path,person,box,select\n{rows}", "run.json": "{}"}
    assert read_study(write_files(tmp_path, files)).meetings[0].labels == ("P1", "Voice 2")


def team_page(folder, recordings, files):
    study = {
        "recordings.csv": recordings,
        "meetings.csv": "meeting,team\none,Red\ntwo,Red\n",
        **files,
    }
    results = teamsignals.analyze(write_files(folder / "study", study), out=folder / "out", jobs=1)
    page = (results.folder / "teams" / "Red.html").read_text("utf-8")
    return set(re.findall(r'<span class="person" title="(.*?)"', page))


def test_a_teams_page_follows_no_found_voice_from_meeting_to_meeting(talk, tmp_path):
    (tmp_path / "study").mkdir()
    for name, first in ("one", 0), ("two", 20):
        write_sound(tmp_path / "study" / f"{name}.wav", talk[0][first * RATE :][: 20 * RATE])
    rows = "meeting,kind,path\none,audio,one.wav\ntwo,audio,two.wav\n"
    assert team_page(tmp_path, rows, {}) == {"Not named"}


def test_a_teams_page_follows_the_users_ids_but_not_a_diarisers(tmp_path):
    turns = "person,start,end\nP1,0,5\nP101,6,12\nSPEAKER_00,13,20\n"
    rows = "meeting,kind,path\none,turns,turns.csv\ntwo,turns,turns.csv\n"
    assert team_page(tmp_path, rows, {"turns.csv": turns}) == {"P1", "P101", "Not named"}
