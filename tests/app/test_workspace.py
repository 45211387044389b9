"""What the app does to a study's folder, and the states that its first page tells of."""

import io
import os
import shlex
import tracemalloc
from contextlib import closing
from datetime import date
from threading import Event
from zlib import crc32

import numpy as np
import pytest
from sound_files import write_sound
from video_files import write_video

import teamsignals
from teamsignals import InputError
from teamsignals.app import intake, launch, routes, sample
from teamsignals.app.results import INDEX, analyze_workspace, people_file
from teamsignals.app.work import Progress, Work
from teamsignals.app.workspace import Workspace, rows_version
from teamsignals.models import pretrained

SAVED = date(2025, 4, 10)


@pytest.mark.parametrize(
    ("name", "title", "day"),
    [
        ("Weekly sync 2025-03-14", "Weekly sync", "2025-03-14"),
        ("2025-03-14 09.30.00 Ann's sync 81234567890", "Ann's sync", "2025-03-14"),
        ("Weekly sync-20250314_093012-Meeting Recording", "Weekly sync", "2025-03-14"),
        ("Weekly sync (2025-03-14 at 9.30 AM GMT+1)", "Weekly sync", "2025-03-14"),
        ("GMT20250314-093000_Recording_1280x720", "", "2025-03-14"),
        ("R&D review 14th March", "R&D review", "2025-03-14"),
        ("Retro Dec 5", "Retro", "2024-12-05"),
        ("Retro 04.03.2025", "Retro", "2025-04-03"),
        ("Retro 14.03.2025", "Retro", "2025-03-14"),
        ("Retro 2025-02-31", "Retro", None),
        ("standup-week12", "standup", None),
        ("Team meeting (2)", "Team meeting", None),
        ("Team 3 week 1", "Team 3", None),
        ("T03_meeting2", "T03", None),
        ("Marketing 2", "Marketing", None),
        ("IMG_1234", "", None),
    ],
)
def test_a_name_gives_a_title_and_a_date(name, title, day):
    assert intake.title_of(name) == title
    assert intake.date_of(name, SAVED) == (day and date.fromisoformat(day))


def drop(workspace, *names):
    """Each file has sound or a picture of its own."""
    for name in names:
        path, level = workspace.folder.parent / f"made{name[-4:]}", crc32(name.encode()) % 200 + 1
        if name.endswith("mp4"):
            write_video(path, np.full((3, 36, 64), level, np.uint8), 1)
        elif name.endswith("wav"):
            write_sound(path, np.full((1, 8000), level / 300), rate=8000)
        else:
            path.write_text("WEBVTT\n\n00:00.000 --> 00:01.000\n<v Ann>Hi\n")
        with path.open("rb") as file:
            intake.receive(workspace, name, file, path.stat().st_size, 1.7e9)
    return intake.propose(workspace, intake.waiting_folder(workspace))


def confirm(workspace, proposals):
    intake.confirm(workspace, [(p.files, p.team, date.fromisoformat(p.day)) for p in proposals])


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "study").mkdir()
    return Workspace(tmp_path / "study")


@pytest.mark.parametrize(
    ("names", "meetings"),
    [
        (["kickoff.wav", "retro.wav"], [("kickoff", 1), ("retro", 1)]),
        (["Red/kickoff.mp4", "Red/retro.mp4"], [("Red", 1), ("Red", 1)]),
        (["Sync 1.mp4", "Sync 1.vtt", "Sync 2.wav"], [("Sync", 2), ("Sync", 1)]),
        (["all/Sync 1.mp4", "all/Sync 2.wav"], [("Sync", 1), ("Sync", 1)]),
        (["Red/room.mp4", "Red/ann.wav", "Red/bob.wav"], [("Red", 3)]),
        (["Sync part1.mp4", "Sync part2.mp4"], [("Sync", 2)]),
        (
            [f"2025-03-{d} 09.30.00 Sync 81234567890/video12345678{d}.mp4" for d in (14, 21)],
            [("Sync", 1), ("Sync", 1)],
        ),
    ],
)
def test_files_are_proposed_as_meetings_of_teams(workspace, names, meetings):
    proposals, skipped = drop(workspace, *names)
    assert ([(p.team, len(p.files)) for p in proposals], skipped) == (meetings, [])
    confirm(workspace, proposals)
    added = teamsignals.check(workspace.folder).meetings
    assert [(m.team, sum(m.files.values())) for m in added] == meetings
    assert workspace.queue == {m.meeting for m in added}


def test_a_title_keeps_its_renamed_team_and_a_file_is_not_added_twice(workspace):
    confirm(workspace, drop(workspace, "Sync 1.wav")[0])
    workspace.rename_team("Sync", "Platform")
    (proposal,), (why,) = drop(workspace, "Sync 1.wav", "Sync 2.mp4", "Sync 2.mp4")
    assert (proposal.team, why) == (
        "Platform",
        "Sync 1.wav is here already, as the meeting Sync 1.",
    )
    intake.discard(workspace)
    assert [path.name for path in workspace.folder.rglob("Sync*")] == ["Sync 1.wav"]


def test_a_copy_stays_in_the_workspace_is_whole_and_takes_no_memory(workspace, tmp_path):
    intake.receive(workspace, "/../../x.wav", io.BytesIO(b"abc"), 3, 0)
    with pytest.raises(InputError, match="Only part"):
        intake.receive(workspace, "cut.wav", io.BytesIO(b"abc"), 4, 0)
    with pytest.raises(InputError, match="GB free"):
        intake.receive(workspace, "huge.wav", io.BytesIO(), 10**18, 0)
    (large := tmp_path / "large").touch()
    os.truncate(large, size := 2**26)
    with large.open("rb") as file:
        tracemalloc.start()
        intake.receive(workspace, "large.wav", file, size, 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < size / 10
    copies = {path.name for path in workspace.folder.glob("recordings/*/**/*") if path.is_file()}
    assert copies == {"x.wav", "large.wav", ".waiting"}


def test_recordings_that_lie_in_the_folder_are_proposed_and_never_deleted(workspace):
    for name in "Sync 1.wav", "Sync 2.wav":
        write_sound(workspace.folder / name, np.zeros((1, 8000)), rate=8000)
    first, _ = intake.propose(workspace, intake.waiting_folder(workspace))[0]
    intake.discard(workspace)
    confirm(workspace, [first])
    assert intake.waiting_folder(workspace) is None
    later, table = workspace.folder / "Sync 3.wav", workspace.recordings_table
    while not later.exists() or later.stat().st_ctime_ns <= table.stat().st_ctime_ns:
        write_sound(later, np.ones((1, 8000)) / 2, rate=8000)  # until the file clock has ticked
    assert [p.name for p in intake.propose(workspace, intake.waiting_folder(workspace))[0]] == [
        "Sync 3"
    ]
    intake.discard(workspace)
    assert intake.waiting_folder(workspace) is None
    workspace.remove(["Sync 1"])
    intake.delete_copies(workspace, list(workspace.folder.iterdir()))
    assert sorted(path.name for path in workspace.folder.iterdir()) == [
        f"Sync {n}.wav" for n in (1, 2, 3)
    ]


def test_a_correction_reaches_every_table_and_sets_the_users_own_aside(workspace):
    tables = {
        "recordings.csv": "meeting;kind;path;my note\na;video;a.mp4;x\nb;audio;b.wav;y\n",
        "exclude.csv": "meeting,start,end,person\na,1,2,P1\n",
        "ratings.csv": "meeting,rater,item,value\nb,Bo,fun,\nb,Bo,ease,3\n",
    }
    for name, text in tables.items():
        (workspace.folder / name).write_text(text)
    version = rows_version(workspace.meeting("a"))
    row = {"meeting": "a", "kind": "video", "path": "a.mp4", "box": "0 0 9 9", "person": "Ann"}
    row |= {"known_as": "P1", "named_by": "teamsignals"}
    for wrong, why in [({"path": "b.wav"}, "its own recordings"), ({"box": "0"}, "box is 0")]:
        with pytest.raises(InputError, match=why):
            workspace.correct("a", version, [row | wrong])
    assert {path.name: path.read_text() for path in workspace.folder.iterdir()} == tables

    workspace.correct("a", version, [row])
    assert workspace.meeting("a").exclusions[0].person == "Ann"
    assert workspace.meeting("b").sources[0].extra == {"my note": "y"}
    assert (workspace.folder / "ratings.csv").read_text() == tables["ratings.csv"]
    kept = {path.read_text() for path in workspace.folder.glob("earlier-tables/*")}
    assert tables["recordings.csv"] in kept
    with pytest.raises(InputError, match="has changed since"):
        workspace.correct("a", version, [row])
    workspace.describe("a", "Red", SAVED, ["Ann"])
    workspace.count_speakers("a", 3)
    meeting = workspace.meeting("a")
    assert (meeting.team, meeting.guests, meeting.sources[0].speakers) == ("Red", ["Ann"], 3)


def test_a_voice_is_known_again_in_its_own_team_only_and_until_it_is_forgotten(workspace, data):
    """Real speech: the same speakers are in both clips."""
    clip = data / "one-microphone"
    (workspace.folder / "recordings.csv").write_text(
        "meeting,kind,path,person,select\n"
        f"first,audio,{clip}/trn00.wav,,\n"
        f"first,turns,{clip}/turns.rttm,,recording=trn00\n"
        f"next,audio,{clip}/trn03.wav,,\n"
    )

    def likely(team, old=frozenset()):
        (workspace.folder / "meetings.csv").write_text(f"meeting,team\nfirst,Red\nnext,{team}\n")
        analyze_workspace(workspace.folder, old or {"first", "next"}, set(), lambda *_: None)
        return workspace.result(INDEX)["next"]["likely"]

    assert "MÉO069" in likely("Red")
    assert likely("Blue") == []
    assert "first" not in str(workspace.result(people_file("Blue")))
    likely("Red")
    teamsignals.forget(workspace.folder, people=["MÉO069"])
    assert not (workspace.results / "app").exists()
    assert likely("Red", workspace.analyzed()) == []


@pytest.fixture
def client(workspace, monkeypatch):
    """The app with no server and no worker."""
    monkeypatch.setattr(Work, "_supervise", lambda work: None)
    other = Workspace(workspace.folder.with_name("sample"))
    with closing(Work(workspace)) as work, closing(Work(other)) as sample_work:
        yield routes.make_app([work, sample_work].__getitem__, Event()).test_client()


def test_the_first_page_says_why_a_meeting_failed_or_a_table_cannot_be_read(workspace, client):
    (workspace.folder / "turns.csv").write_text("person,start,end\nAnn,0,4\nBo,5,9\n")
    table = workspace.folder / "recordings.csv"
    table.write_text("meeting,kind,path\ngood,turns,turns.csv\nbad,audio,gone.wav\n")
    assert "Not analyzed yet" in client.get("/").text
    analyze_workspace(workspace.folder, {"good", "bad"}, set(), lambda *_: None)
    text = client.get("/").text
    assert all(part in text for part in ("Ann, Bo", "gone.wav", "Try again", "Remove this meeting"))
    table.write_text("meeting,kind,path\ngood,film,turns.csv\n")
    assert "row 2: film is not a kind" in client.get("/").text


def test_a_file_that_a_table_calls_a_video_is_served_only_if_it_is_one(workspace, client):
    (secret := workspace.folder.parent / "diary.txt").write_text("Dear diary")
    (workspace.folder / "recordings.csv").write_text("meeting,kind,path\nm,video,../diary.txt\n")
    answer = client.get(f"/files{secret.as_posix()}")
    assert (answer.status_code, "Dear" in answer.text) == (400, False)


def test_the_sample_is_apart_from_the_users_study(workspace, client, monkeypatch):
    small = sample.DESIGN.model_copy(update={"kinds": ("turns",), "minutes": 1})
    monkeypatch.setattr(sample, "DESIGN", small)
    assert "Analyzing 10 meetings" in client.get(client.post("/sample").json["go"]).text
    assert teamsignals.check(workspace.folder.with_name("sample")).meetings[0].people[0] == "Ann"
    assert not any(workspace.folder.iterdir())


def test_the_full_models_are_one_click_of_the_stated_size(
    client, full_model_folder, monkeypatch, tmp_path
):
    copies = pretrained.copied_from(full_model_folder, full=True)
    monkeypatch.setenv("TEAMSIGNALS_MODELS", str(tmp_path / "models"))
    offer = client.get("/").text
    assert "modelscope.cn" in offer
    monkeypatch.setattr(pretrained, "FULL_MODELS", copies[: len(pretrained.FULL_MODELS)])
    assert client.post("/models").status_code == 200
    size = sum(path.stat().st_size for path in (tmp_path / "models").iterdir())
    assert f"{size / 1e6:.0f} MB" in offer
    assert "The full models are installed" in client.get("/").text


def test_the_time_left_follows_the_recent_pace_and_not_cached_work():
    progress = Progress()
    progress.advance("Analyzing", 0.01, 0)
    assert progress.seconds_left(0) is None
    for second in range(1, 201):  # half was cached, and the rest takes 1,000 s
        progress.advance("Analyzing", 0.5 + second / 2000, second)
    assert progress.seconds_left(200) == pytest.approx(800)


def test_a_second_start_gives_the_address_of_the_first(workspace, monkeypatch):
    monkeypatch.setattr(launch, "_PATIENCE", 0.01)
    addresses, stop = [], Event()

    def again(address):
        addresses.append(address)
        launch.open_app(workspace.folder, browser=False, ready=addresses.append)
        stop.set()

    launch.open_app(workspace.folder, browser=False, stop=stop, ready=again)
    assert addresses == [addresses[0]] * 2


def test_a_launcher_keeps_an_odd_folder_as_one_argument(tmp_path):
    command = ["python", "app", '/a "b" $c 5%']
    assert shlex.split(launch.launcher("darwin", "t", command)[1])[-3:] == command
    assert r'Exec="python" "app" "/a \\"b\\" \\$c 5%%"' in launch.launcher("linux", "t", command)[1]
    path = launch.make_shortcut(tmp_path / "my team", place=tmp_path)
    assert os.access(path, os.X_OK)
    assert str(tmp_path / "my team") in path.read_text()
