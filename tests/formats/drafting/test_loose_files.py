import numpy as np
import pytest
from sound_files import write_sound
from study_folders import write_files

from teamsignals.core.errors import InputError
from teamsignals.formats.drafting.draft import study_of_files


def sound(path, seconds):
    path.parent.mkdir(exist_ok=True)
    write_sound(path, np.zeros((1, 16_000 * seconds), np.float32))
    return path


def test_files_make_one_meeting_named_after_the_first(data, tmp_path):
    write_files(tmp_path, {"ann.csv": "time,x,y,z\n0,0,0,1\n0.1,0,0,1"})
    paths = [data / "video" / "four-people.mp4", sound(tmp_path / "a.wav", 1)]
    paths += [sound(tmp_path / "b.wav", 1), sound(tmp_path / "late.wav", 2), tmp_path / "ann.csv"]
    paths += [data / "one-microphone" / "turns.rttm", data / "exports" / "praat-short.TextGrid"]
    (meeting,) = study_of_files([*paths, paths[0]]).meetings
    assert meeting.name == meeting.team == "four-people"
    assert [source.path for source in meeting.sources] == paths
    assert [(s.kind, s.person, s.rule.how) for s in meeting.sources] == [
        ("video", "", "unset"),
        ("audio", "", "unset"),
        ("audio", "", "same as"),
        ("audio", "", "auto"),
        ("acceleration", "ann", "unset"),
        ("turns", "", "unset"),
        ("turns", "", "unset"),
    ]


def test_each_recording_is_a_meeting_of_one_team(tmp_path):
    names = "red/call.wav", "blue/call.wav", "red/retro_part1.wav", "red/retro_part2.wav"
    study = study_of_files([sound(tmp_path / name, 1) for name in names], each=True)
    assert [(m.name, m.team, len(m.sources)) for m in study.meetings] == [
        ("red call", "red", 1),
        ("blue call", "red", 1),
        ("retro_part1", "red", 2),
    ]


def test_each_unusable_file_gets_one_sentence(tmp_path):
    files = {"empty.mp4": b"", "text.mp4": "hello", "notes.txt": "hello", "cut.zip": b"PK\x03\x04"}
    write_files(tmp_path, files | {"recordings.csv": "meeting,kind,path\nm,video,a.mp4"})
    with pytest.raises(InputError) as raised:
        study_of_files([tmp_path / name for name in (*files, "recordings.csv", "absent.mp4")])
    causes = "is empty", "not a video or audio", "is no recording", "is no Empatica", "its folder"
    for problem, cause in zip(raised.value.problems, (*causes, "does not exist"), strict=True):
        assert cause in problem


def test_turns_of_a_person_with_a_number_for_a_name_are_recognised(tmp_path):
    path = tmp_path / "turns.csv"
    path.write_text("person,start,end\nAnn,0,2.4\n007,2.5,4.5\nBob,4.6,6\n")
    assert study_of_files([path]).meetings[0].sources[0].kind == "turns"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_long_table_is_recognised_in_any_unicode_encoding(tmp_path, encoding):
    rows = "".join(f"{i / 20},0.1,0.2,{i % 7}\n" for i in range(5000))
    (path := tmp_path / "ann.csv").write_text(f"\ufefftime,x,y,z\n{rows}", encoding)
    assert study_of_files([path]).meetings[0].sources[0].kind == "acceleration"


CUE = "00:00:01{0}000 --> 00:00:04{0}000\n"
TRANSCRIPTS = {
    "a.vtt": f"WEBVTT\n\n{CUE.format('.')}<v Ann>Hello.\n",
    "a.srt": f"1\n{CUE.format(',')}Ann: Hello.\n",
    "a.tsv": "start\tend\tspeaker\ttext\n1.0\t4.0\tAnn\tHello.\n",
}


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_a_transcript_with_names_and_times_is_turns(tmp_path, name):
    study = study_of_files([write_files(tmp_path, TRANSCRIPTS) / name])
    assert study.meetings[0].sources[0].kind == "turns"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"title": "Hé"}', "but text"),
        ("a.txt", "Ann: Hello, all.\nBob: Hello.\n", "A transcript is read as kind turns"),
        ("a.docx", b"PK\x03\x04\0\0word/document.xml", "but a document"),
    ],
    ids=["json", "txt", "docx"],
)
def test_any_other_transcript_is_called_what_it_is(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause) as raised:
        study_of_files([write_files(tmp_path, {name: content}) / name])
    assert "cut off" not in str(raised.value)
