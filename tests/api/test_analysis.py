import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from small_study import RECORDINGS, write_study

import teamsignals
from teamsignals.api import analysis
from teamsignals.core.signal_types import BUILT_IN
from teamsignals.pipeline import executor, workers

TABLES = ("turns", "people", "pairs", "teams", "segments", "features")


@pytest.fixture(autouse=True)
def _work_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def analyzed(**tables):
    return teamsignals.analyze(write_study(Path("study"), **tables), jobs=1)


def whole_meeting(results, table, signal, measure):
    rows = results.table(table)
    return rows.query("scope == 'meeting' and signal == @signal and measure == @measure")


def test_results_go_to_a_folder_named_after_the_study():
    results = analyzed()
    assert results.report == Path("study-results/analyze/report.html")
    written = {path.relative_to(results.folder).as_posix() for path in results.folder.rglob("*.*")}
    assert written == {*results.run["files"], "run.json"}
    assert {"summary.xlsx", "signals/m/motion.parquet", "annotations/m.eaf"} <= written
    shares = whole_meeting(results, "people", "turns", "speaking_share")
    np.testing.assert_allclose(shares["value"], [1 / 3] * 3)


def test_a_results_folder_is_a_study_that_gives_the_same_tables():
    first = analyzed()
    second = teamsignals.analyze(first.folder, jobs=1)
    assert second.folder == Path("study-revised-results/analyze")
    for name in TABLES:
        pd.testing.assert_frame_equal(first.table(name), second.table(name))


def test_finished_meetings_are_not_analyzed_again(monkeypatch):
    first = analyzed()
    monkeypatch.setattr(executor, "_analyze", None)
    stamp = first.report.stat().st_mtime_ns
    assert teamsignals.analyze("study").report.stat().st_mtime_ns == stamp
    shutil.rmtree(first.folder)
    assert teamsignals.analyze("study").run["files"] == first.run["files"]


def test_an_edited_input_is_noticed():
    analyzed()
    results = analyzed(turns="person,start,end\nAnn,0,30\nBo,30,40\nCy,40,50")
    shares = whole_meeting(results, "people", "turns", "speaking_share")
    np.testing.assert_allclose(shares["value"], [0.6, 0.2, 0.2])


def test_an_exclusion_is_missing_for_its_person_and_kind_only():
    results = analyzed(exclude="meeting,start,end,person,kind\nm,0,60,Bo,series\nm,205,225,,")
    moved = whole_meeting(results, "people", "motion", "mean")
    np.testing.assert_allclose(moved["coverage"], [220 / 240, 160 / 240, 220 / 240], atol=0.01)
    turns = results.table("turns")
    assert turns.query("200 <= start < 230")[["start", "end"]].to_numpy().tolist() == [
        [200, 205],
        [225, 228],
    ]
    assert 10 in turns["start"].to_numpy()
    motion = results.signal("m", "motion").query("person == 'Bo'")
    assert motion.query("time < 60")["value"].isna().all()
    assert motion.query("60 <= time < 200")["value"].notna().all()


def test_a_guest_is_neither_a_member_nor_silence():
    results = analyzed(members="meeting,person,include\nm,Cy,no")
    assert set(results.table("people")["person"]) == {"Ann", "Bo"}
    assert set(results.table("turns")["person"]) == {"Ann", "Bo", ""}
    assert whole_meeting(results, "teams", "turns", "silence")["value"].item() == pytest.approx(
        0.2, abs=0.01
    )


def test_segments_start_where_the_meeting_does_and_carry_its_columns():
    results = analyzed(meetings="meeting,team,start,end,score\nm,red,30,220,7")
    segments = results.table("segments")[["team", "start", "end", "score"]]
    assert segments.to_numpy().tolist() == [["red", 30, 150, 7], ["red", 150, 220, 7]]


def test_a_slip_in_a_name_is_told_and_an_alias_mends_it():
    turns = "person,start,end\nAnne,0,30\nBo,30,40\nCy,40,240"
    urgent = [note.text for note in analyzed(turns=turns).notes["m"] if note.urgent]
    assert any("Anne" in text and "Did you mean Ann?" in text for text in urgent)
    mended = analyzed(turns=turns, members="meeting,person,aliases\nm,Ann,Anne")
    assert set(mended.table("people")["person"]) == {"Ann", "Bo", "Cy"}
    assert not any(note.urgent for note in mended.notes.get("m", ()))


def test_names_that_look_like_other_things_come_back_as_typed():
    people = ("007", "=1+1", "NA")
    assert set(analyzed(people=people).table("people")["person"]) == set(people)


def test_codes_give_shares_and_labels():
    codes = "person,start,end,code\nAnn,0,30,praise\nBo,30,120,problem\nCy,120,240,humour"
    results = analyzed(recordings=RECORDINGS + "m,codes,codes.csv,,", codes=codes)
    segments = results.table("segments")
    assert segments[["social_share", "social_label"]].to_numpy().tolist() == [[0.25, 0], [1, 1]]
    assert not any("code" in column for column in results.table("features"))


def test_the_study_itself_is_never_written_to():
    with pytest.raises(teamsignals.InputError, match="study itself"):
        teamsignals.analyze(write_study(Path("study")), out="study/.")


def test_a_guest_alone_in_members_makes_no_stray_names():
    turns_only = "meeting,kind,path\nm,turns,turns.csv"
    results = analyzed(recordings=turns_only, members="meeting,person,include\nm,Cy,no")
    assert not any(note.urgent for note in results.notes["m"])


def test_a_late_series_starts_the_meeting_at_its_first_sample():
    late = "meeting,kind,path,signal,rate,offset\nm,series,motion.csv,motion,10,30"
    assert analyzed(recordings=late).table("segments")["start"].tolist() == [30, 150]


def test_speech_with_no_speaker_leaves_the_head_count_unknown():
    turns = "person,start,end\n,0,50\n,60,120"
    results = analyzed(recordings="meeting,kind,path\nm,turns,turns.csv", turns=turns)
    assert results.table("segments")["people"].isna().tolist() == [True]


@pytest.mark.parametrize(("kind", "left_out"), [("pose", True), ("video", False)])
def test_imported_skeletons_are_excluded_as_pose(data, kind, left_out):
    rows = f"meeting,kind,path,rate\nm,pose,{data / 'exports' / 'openpose'},30"
    results = analyzed(recordings=rows, exclude=f"meeting,start,end,kind\nm,0,1,{kind}")
    assert results.signal("m", "pose").query("time < 1")["x"].isna().all() == left_out


def test_the_study_is_not_written_to_when_named_by_its_table():
    study = write_study(Path("study"))
    with pytest.raises(teamsignals.InputError, match="the study itself"):
        teamsignals.analyze(study / "recordings.csv", out=study)


def test_letter_case_parts_neither_people_between_files_nor_signals_between_meetings():
    rows = RECORDINGS + "m,series,motion.csv,Pulse,10\nn,series,motion.csv,pulse,10"
    results = analyzed(recordings=rows, turns="person,start,end\nann,0,90\nBO,90,160\nCy,160,200")
    people = results.table("people")
    assert set(people.query("meeting == 'm'")["person"]) == {"ann", "BO", "Cy"}
    assert set(people["signal"]) == {"turns", "motion", "Pulse"}
    assert teamsignals.check("study").problems == []


def test_a_series_called_acceleration_is_not_mixed_with_the_badges():
    badge = "time,x,y,z\n" + "\n".join(f"{i / 20},0,{i % 7 / 50},1" for i in range(400))
    rows = "meeting,kind,path,signal,rate,person\nm,acceleration,badge.csv,,,Ann\n"
    results = analyzed(recordings=rows + "m,series,motion.csv,acceleration,10", badge=badge)
    assert set(results.signal("m", "acceleration")["person"]) == {"Ann"}
    assert len(set(results.signal("m", "acceleration_series")["person"])) == 3


@pytest.mark.parametrize(
    ("kind", "name", "in_tables"),
    [
        ("series", "orientation", "orientation"),
        ("series", "distance", "distance"),
        ("series", "head_movement", "head_movement"),
        ("series", "pose", "pose_series"),
        ("events", "nods", "nods"),
        ("events", "motion", "motion_events"),
        ("events", "acceleration", "acceleration_events"),
    ],
)
def test_a_users_signal_is_theirs_whatever_it_is_called(kind, name, in_tables):
    file = "motion.csv" if kind == "series" else "turns.csv"
    rows = "".join(f"{m},core,{kind},{file},{name},{'10' * (kind == 'series')}\n" for m in "mn")
    results = analyzed(recordings="meeting,team,kind,path,signal,rate\n" + rows)
    assert set(results.table("trends")["signal"]) == {in_tables}
    features = results.table("dictionary").query("table == 'features'")
    assert features["name"].str.startswith(f"{in_tables}.").all()
    pages = "".join(path.read_text("utf-8") for path in results.folder.rglob("*.html"))
    assert f"{in_tables}: synchrony" in pages
    assert name not in BUILT_IN or BUILT_IN[name].title not in pages


class PicklingExecutor(ThreadPoolExecutor):
    def submit(self, *call):
        work, *arguments = pickle.loads(pickle.dumps(call))
        return super().submit(lambda: pickle.loads(pickle.dumps(work(*arguments))))


def test_workers_write_the_same_files(monkeypatch):
    rows = "".join(f"{meeting},turns,turns.csv\n" for meeting in "abc")
    first = analyzed(recordings="meeting,kind,path\n" + rows, meetings="meeting,team\na,T\nc,T")
    shutil.rmtree(first.folder)
    monkeypatch.setattr(analysis, "_MANY", 3)
    monkeypatch.setattr(workers, "worker_pool", lambda *_: pool)
    with PicklingExecutor(1) as threads:
        pool = Mock(submit=Mock(wraps=threads.submit))
        assert teamsignals.analyze("study", jobs=2).run["files"] == first.run["files"]
    assert pool.submit.call_count == 4, "the workbook and three pages"
