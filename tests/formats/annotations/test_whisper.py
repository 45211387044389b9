import json

import numpy as np
import pandas as pd
import pytest
from annotation_files import read, written
from study_folders import write_files
from transcript_files import whisper_files

from teamsignals.core.errors import InputError
from teamsignals.core.settings import Settings
from teamsignals.core.study import Meeting, Source
from teamsignals.formats.drafting.draft import draft_study
from teamsignals.sensing.annotations import place_annotations, read_files
from teamsignals.sensing.transcripts import with_speakers

ON = Settings().changed(words={"use": True})


def placed(*paths, settings=ON):
    meeting = Meeting("m", "t", tuple(Source("turns", path) for path in paths))
    return place_annotations(meeting, read_files(meeting, settings))


@pytest.fixture(scope="module")
def call(data, tmp_path_factory):
    """The first 400 words of a real call: as a table, by WhisperX, and by Whisper."""
    words = pd.read_csv(data / "longer-talk/sales-call-words.csv", keep_default_na=False)[:400]
    files = {"words.csv": words.to_csv(index=False)}
    files |= {f"x/{name}": text for name, text in whisper_files(words, named=True).items()}
    files |= {f"w/{name}": text for name, text in whisper_files(words, named=False).items()}
    files["who.csv"] = words.drop(columns="text").to_csv(index=False)
    return write_files(tmp_path_factory.mktemp("call"), files)


@pytest.mark.parametrize("name", ["call.json", "call.srt", "call.vtt", "highlighted.srt"])
def test_whisperx_gives_the_turns_and_words_of_the_word_table(call, name):
    expected, found = placed(call / "words.csv"), placed(call / "x" / name)
    assert len(expected.turns.table) < 100
    for person in expected.turns.observed:
        spans = (each.turns.spans(person, bridge=0.5) for each in (found, expected))
        np.testing.assert_allclose(*spans, atol=1e-3)
    said = (e.transcripts[0].table[["person", "label"]].to_numpy() for e in (found, expected))
    np.testing.assert_array_equal(*said)


@pytest.mark.parametrize("name", ["call.json", "call.srt", "call.vtt", "call.tsv"])
def test_whisper_takes_its_speakers_from_the_turns(call, name):
    with pytest.raises(InputError, match="together with its recording"):
        placed(call / "w" / name)
    evidence = placed(call / "w" / name, call / "who.csv")
    (found,) = with_speakers(evidence.transcripts, evidence.turns)
    expected = placed(call / "words.csv").transcripts[0].table
    assert found.table["label"].tolist() == expected["label"].tolist()
    assert np.mean(found.table["person"].to_numpy() == expected["person"].to_numpy()) > 0.98


def test_a_transcript_given_twice_counts_once_and_not_at_all_by_default(call):
    paths = call / "x/call.json", call / "x/call.srt"
    evidence = placed(*paths)
    (found,) = with_speakers(evidence.transcripts, evidence.turns)
    assert len(found.table) == len(placed(paths[0]).transcripts[0].table)
    assert evidence.captions is not None  # the cues yield to the word times
    assert placed(*paths, settings=Settings()).transcripts == []


def test_init_drafts_the_fullest_of_a_transcripts_formats(call, tmp_path):
    files = {f"m1/{path.name}": path.read_text("utf-8") for path in (call / "x").glob("call.*")}
    files |= {"m2/call.json": (call / "w/call.json").read_text("utf-8"), "m1/notes.json": "{}"}
    drafted, notes = draft_study(write_files(tmp_path, files))
    rows = drafted["recordings.csv"].decode().splitlines()[1:]
    assert len(rows) == 1
    assert "m1/call.json" in rows[0]
    assert any("m2/call.json is a transcript that names no speakers" in note for note in notes)


def test_words_that_whisperx_could_not_align_or_attribute_keep_their_place(tmp_path):
    words = [
        {"word": "It's", "start": 1.0, "end": 1.2},
        {"word": "2014."},
        {"word": "Yes", "start": 2.0, "end": 2.5, "speaker": "[Bo]"},
        {"word": "so", "start": 2.5, "end": 2.5, "speaker": "[Bo]"},
    ]
    segment = {"start": 1, "end": 2.5, "text": "", "speaker": "Ann", "words": words}
    found = read(written(tmp_path, "a.json", json.dumps({"segments": [segment]})))
    assert found.rows == [("Ann", 1, 1.2, ""), ("Ann", 1.2, 2, ""), ("Bo", 2, 2.5, "")]
    assert not found.notes


@pytest.mark.parametrize(
    ("text", "select", "row"),
    [
        ('start\tend\ttext\n0\t1500\t[Ann]: "So he said\n', {}, ("Ann", 0, 1.5, "")),
        ("start,end,speaker,text\n200,1500,[Ann],Hi there\n", {}, ("Ann", 0.2, 1.5, "")),
        ("start\tend\ttext\n2\t15\t[Ann]: Hi there\n", {}, ("Ann", 2, 15, "")),
        (
            "start,end,Wer,Was\n1,2,Ann,Hallo\n",
            {"person column": "Wer", "text column": "Was"},
            ("Ann", 1, 2, ""),
        ),
    ],
)
def test_tables_with_text(tmp_path, text, select, row):
    assert read(written(tmp_path, "a.tsv", text), select=select).rows == [row]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"segments": [{"start": 1', "row 1: the JSON is damaged"),
        ('{"people": []}', "no list of segments"),
        ('{"segments": [3]}', "segment 1 is not as Whisper"),
        ('{"segments": [{"start": "soon", "end": 2, "text": "Hi"}]}', "segment 1 has no start"),
        ('{"segments": []}', "holds no turns"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, "a.json", text))


def test_someone_who_is_addressed_is_not_taken_for_the_speaker(tmp_path):
    cues = ["Ann: what do you say?", "I say no.", "Then we wait."]
    text = "".join(f"{i}\n00:00:0{i},000 --> 00:00:0{i},900\n{c}\n\n" for i, c in enumerate(cues))
    assert read(written(tmp_path, "a.srt", text), members=["Ann"]).nameless
