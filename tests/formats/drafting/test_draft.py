import shutil
import zlib

import pytest
from study_folders import write_files

from teamsignals.core.errors import InputError
from teamsignals.formats.drafting import draft as drafting
from teamsignals.formats.drafting.draft import draft_study
from teamsignals.formats.media import container
from teamsignals.formats.study.reader import read_study

TABLES = {".csv": "person,start,end\nAnn,1,2\n", ".vtt": "WEBVTT\n", ".cwa": b"MD\xfc\x03"}


@pytest.fixture
def draft(tmp_path, monkeypatch):
    """Drafts a tree of stand-in recordings, "PATH" or "PATH|SECONDS|CHANNELS", and reads it."""

    def probe(path):
        seconds, channels = path.read_text().split("|")
        return container.Media(
            float(seconds), path.suffix.lower() in (".mp4", ".mts"), int(channels)
        )

    def run(*entries):
        for entry in entries:
            name, _, held = entry.partition("|")
            held = held or f"{300 + zlib.crc32(name.encode()) % 3000}|1"
            write_files(tmp_path / "lab", {name: TABLES.get(name[-4:], held)})
        files, notes = draft_study(tmp_path / "lab")
        return read_study(write_files(tmp_path / "lab", files)), " ".join(notes)

    monkeypatch.setattr(container, "probe", probe)
    return run


def rules(study):
    return {
        s.path.name: f"{s.rule.how} {s.rule.path.name}" if s.rule.path else s.rule.how
        for meeting in study.meetings
        for s in meeting.sources
    }


ZOOM = "2025-03-14 09.30.00 Ann's Zoom Meeting"
# Each layout's files, with the meeting, team and person that a reader of the paths would give.
LAYOUTS = {
    "all in the name": """
        T03_meeting2_alice_headset.wav   T03_meeting2  T03  alice
        T03_meeting2_bob_headset.wav     T03_meeting2  T03  bob
        T03_meeting2_cam1.mp4            T03_meeting2  T03  -
        T03_meeting10_alice.mp4          T03_meeting10 T03  alice
        T04_meeting2_cara_badge.cwa      T04_meeting2  T04  cara
        alice_T03_meeting10.wav          T03_meeting10 T03  alice
    """,
    "a folder per team and meeting": """
        team_red/session-1/camera.mp4        team_red_session-1  team_red  -
        team_red/session-1/audio/Ann_Lee.wav team_red_session-1  team_red  Ann_Lee
        team_red/session-1/audio/101.wav     team_red_session-1  team_red  101
        team_red/session-1/room.wav          team_red_session-1  team_red  -
        team_red/session-2/interview.wav     team_red_session-2  team_red  -
    """,
    "a folder per sensor": """
        badges/T3_M1_P2.cwa              T3_M1  T3  P2
        video/team03/meeting1/wide.mp4   T3_M1  T3  -
        nods/T3-m01.csv                  T3_M1  T3  -
    """,
    "a folder per person": """
        kickoff/ann/headset.wav  kickoff  kickoff  ann
        kickoff/ann/video.mp4    kickoff  kickoff  ann
        kickoff/bob/headset.wav  kickoff  kickoff  bob
    """,
    "people by code": """
        sim-A-1/microphone-A1.wav  sim-A-1  sim-A-1  A1
        sim-A-1/badge-A2.cwa       sim-A-1  sim-A-1  A2
        sim-A-1/A2.mp4             sim-A-1  sim-A-1  A2
        sim-A-1/turns.csv          sim-A-1  sim-A-1  -
        d16_FEE005.wav             d16      d16      FEE005
        d16_MEE006.wav             d16      d16      MEE006
        x7_01.wav                  x7_01    x7_01    -
        x7_02.wav                  x7_02    x7_02    -
    """,
    "plain folder names": """
        red/kickoff/mic.wav  red_kickoff  red  -
        red/review/mic.wav   red_review   red  -
    """,
    "waves above teams": """
        wave1/group2/cam.mp4  wave1_group2  group2  -
        wave2/group2/cam.mp4  wave2_group2  group2  -
    """,
    "meetings in a team's folder": """
        team1/kickoff.mp4      team1_kickoff  team1  -
        team1/kickoff_ann.wav  team1_kickoff  team1  ann
        team1/kickoff_bob.wav  team1_kickoff  team1  bob
        team1/review.mp4       team1_review   team1  -
    """,
    "AMI": """
        ES2002a/audio/ES2002a.Headset-0.wav  ES2002a  ES2002  -
        ES2002a/audio/ES2002a.Headset-1.wav  ES2002a  ES2002  -
        ES2002b.Closeup1.mp4                 ES2002b  ES2002  -
    """,
    "loose meetings": """
        kickoff.wav           kickoff  kickoff  -
        review.wav            review   review   -
        MVI_0012.mp4          MVI_0012 MVI_0012 -
        retro_headset1.wav    retro    retro    -
        retro_headset2.wav    retro    retro    -
    """,
    "one meeting's loose files": """
        ann.wav|600|1  lab  lab  ann
        bob.wav|603|1  lab  lab  bob
        standup.mp4    lab  lab  -
    """,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_meetings_teams_and_people_come_from_paths(draft, tmp_path, layout):
    rows = [line.split() for line in LAYOUTS[layout].strip().splitlines()]
    study, _ = draft(*(row[0] for row in rows))
    found = {
        s.path.relative_to(tmp_path / "lab").as_posix(): [m.name, m.team, s.person or "-"]
        for m in study.meetings
        for s in m.sources
    }
    assert found == {row[0].partition("|")[0]: row[1:] for row in rows}


@pytest.mark.parametrize(
    ("name", "morning", "afternoon"),
    [
        ("abc-defg-hij (2025-03-14 {} GMT+1).mp4", "09_30", "14_05"),
        ("abc-defg-hij (2025-03-14 {} GMT-5).mp4", "09:30", "09:45"),
        ("abc-defg-hij (2025-03-14 at {} GMT-8).mp4", "09 30", "14 05"),
        ("Weekly - 2025_03_14 {} CET - Recording.mp4", "09_30", "14_05"),
        ("Weekly-20250314_{}-Meeting Recording.mp4", "093000", "140500"),
        ("Weekly-20250314 {}-1.mp4", "0930", "1405"),
        ("2025-03-14 {}.mp4", "09-30-00", "09-30-59"),
        ("PXL_20250314_{}.mp4", "093000123", "140500456"),
        ("VID20250314{}.mp4", "093000", "140500"),
        ("20250314{}.wav", "093000", "140500"),
        ("Screen Recording 2025-03-14 at {}.mp4", "9.30.00\u202fAM", "2.05.00\u202fPM"),
        ("ScreenRecording_03-14-2025 {}_1.mp4", "09-30-00", "14-05-00"),
        ("team1/2025-03-14 standup {}.mp4", "09h30", "14h05"),
        ("team1/2025-03-14/{}.mp4", "09.30", "14.05"),
        ("team1 2025-03-14 {}.wav", "9am", "2pm"),
        ("meeting 2025-03-14 {}.mp4", "09.30", "14.05"),
        ("IMG_2025-03-14_{}.mp4", "09-30", "14-05"),
        ("standup {}.mp4", "09.30", "14.05"),
    ],
)
def test_recordings_at_two_times_of_one_day_are_two_meetings(draft, name, morning, afternoon):
    paths = name.format(morning), name.format(afternoon)
    study, _ = draft(*paths, f"{paths[0][:-4]}.vtt")
    assert [{s.path.stem for s in m.sources} for m in study.meetings] == [
        {path.rpartition("/")[2][:-4]} for path in paths
    ]
    assert all(m.name.count("(") == m.name.count(")") for m in study.meetings)


def test_phones_that_ran_at_once_in_a_team_s_folder_filmed_one_meeting(draft):
    times = "093000123", "093112456", "140500789"
    study, _ = draft(*(f"team1/PXL_20250314_{time}.mp4|1800|1" for time in times))
    assert [len(meeting.sources) for meeting in study.meetings] == [2, 1]


def test_a_zoom_folder(draft):
    names = "video1234567890.mp4", "Audio Record/audioAnn11234567890.m4a"
    late = f"{ZOOM}/Audio Record/audioBobLee21234567890.m4a|500|1"
    study, _ = draft(*(f"{ZOOM}/{name}|600|1" for name in names), late, f"{ZOOM}/captions.vtt")
    (meeting,) = study.meetings
    assert (meeting.name, meeting.started_at.isoformat()) == (
        ZOOM.replace(" Zoom", ""),
        "2025-03-14T00:00:00",
    )
    assert [member.person for member in meeting.members] == ["Ann", "BobLee"]
    assert list(rules(study).values()) == ["unset", f"same as {names[0]}", "auto", "unset"]


def test_chapters_follow_one_another_and_other_recorders_are_aligned(draft, monkeypatch):
    monkeypatch.setattr(drafting, "_FULL_FILE", len("1000.0|2"))
    study, notes = draft(
        *("m1/GH010042.MP4|1100|2", "m1/GH020042.MP4|1100|2", "m1/GH010777.MP4|1100|2"),
        *("m1/00000.MTS|1000.0|2", "m1/00001.MTS|90|2", "m1/00002.MTS|80|2"),
        *("m1/ann_part1.wav|70|1", "m1/ann_part2.wav|60|1", "m1/silent.mp4|50|0", "m1/00002.vtt"),
    )
    assert rules(study) == {
        "GH010042.MP4": "unset",
        "GH020042.MP4": "after GH010042.MP4",
        "GH010777.MP4": "auto",
        "00000.MTS": "auto",
        "00001.MTS": "after 00000.MTS",
        "00002.MTS": "auto",
        "00002.vtt": "same as 00002.MTS",
        "ann_part1.wav": "auto",
        "ann_part2.wav": "after ann_part1.wav",
        "silent.mp4": "unset",
    }
    assert "m1/silent.mp4: fill in offset" in notes


def test_a_recorders_channels_get_a_row_each_and_its_mix_none(draft):
    study, notes = draft("m1/headsets.wav|60|4", "m1/Mix-Headset.wav", "m2/array.wav|60|8")
    assert [[s.channel for s in m.sources] for m in study.meetings] == [list("1234"), [""]]
    assert "m1/Mix-Headset.wav: skipped" in notes


def test_what_is_left_out_or_left_empty_is_told(draft, tmp_path):
    others = {"meetings.csv": "meeting,team\nm1,Red", "old/run.json": "{}", "old/m9.wav": "9|1"}
    write_files(tmp_path / "lab", others | {"m1/._cam.mp4": "x", "m1/empty.wav": b"", "a.pdf": "x"})
    study, notes = draft("m1/cam.mp4", "m1/badge.cwa", "m1/marks.csv", "turns.csv")
    assert [(m.name, m.team, len(m.sources)) for m in study.meetings] == [("m1", "Red", 3)]
    for told in (
        "meetings.csv: kept as it is",
        "old: skipped, being a results folder",
        "m1/empty.wav is empty",
        "a.pdf: skipped",
        "turns.csv: skipped, as the path does not say of which meeting",
        "m1/badge.cwa: fill in person",
        "m1/marks.csv: taken for events",
    ):
        assert told in notes
    with pytest.raises(InputError, match=r"recordings\.csv already exists"):
        draft_study(tmp_path / "lab")


def test_a_folder_with_nothing_to_draft(tmp_path):
    with pytest.raises(InputError, match="holds no recordings"):
        draft_study(tmp_path)


def redrafted(source, folder):
    tables = shutil.ignore_patterns("recordings.csv", "meetings.csv", "members.csv")
    for path in source.rglob("*"):
        if path.is_file() and not tables("", [path.name]):
            write_files(folder, {path.relative_to(source): path.read_bytes()})
    files, notes = draft_study(folder)
    return read_study(write_files(folder, files)), " ".join(notes)


@pytest.mark.parametrize("name", ["gap", "desert"])
def test_a_real_study_is_drafted_with_the_files_and_kinds_of_its_own_table(data, tmp_path, name):
    def rows(study):
        return {(m.name, s.kind, s.path.name, s.signal) for m in study.meetings for s in m.sources}

    assert rows(redrafted(data / name, tmp_path)[0]) == rows(read_study(data / name))


def test_real_exports_are_recognised(data, tmp_path):
    study, notes = redrafted(data / "exports", tmp_path)
    kinds = {}
    for source in study.meetings[0].sources:
        kinds.setdefault(source.kind, set()).add(source.path.stem)
    assert kinds == {
        "acceleration": {"axivity-ax3", "empatica-e4", "geneactiv"},
        "pose": {"openpose", "yolo-keypoints"},
        "turns": {"praat-long", "praat-short"},
        "codes": {"boris-aggregated", "boris-tabular", "elan", "observer"},
    }
    assert "no raw acceleration" in notes
