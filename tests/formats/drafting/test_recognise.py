"""What `init` drafts for a file of any format, `check` accepts."""

import shutil

import pytest
from study_folders import write_files

from teamsignals import check
from teamsignals.formats.drafting.draft import draft_study
from teamsignals.formats.drafting.recognise import FORMATS, PLAIN_TABLES, identify
from teamsignals.formats.signature import Candidate
from teamsignals.formats.study.reader import read_study

SPANS = "Ann,1,3\nBob,4,6\nAnn,7,9\n"
INTERVALS = f"person,start,end\n{SPANS}"
CUES = "1\n00:00:01{0}000 --> 00:00:04{0}000\nAnn: Yes.\n\n"
CUES += "2\n00:00:05{0}000 --> 00:00:08{0}000\nBob: No.\n"
ACC = "1741944600.0, 1741944600.0, 1741944600.0\n32.0, 32.0, 32.0\n" + "1,2,63\n2,0,64\n" * 99
EDA = "1741944600.0\n4.0\n" + "0.31\n0.35\n" * 20


def rows(header, row, count=40):
    return "\n".join([header, *(row.format(i=i, t=i / 10) for i in range(count))]) + "\n"


def labelled(column, *labels):
    lines = zip(SPANS.splitlines(), labels, strict=True)
    return f"person,start,end,{column}\n" + "".join(f"{a},{b}\n" for a, b in lines)


# Each file, with the kind and signal that it must get.
FILES = {
    "laughter.csv": (INTERVALS, "events", "laughs"),
    "g02.csv": (
        "person,start,end\n" + "".join(f"{'AB'[i % 2]},{3 * i},{3 * i + 2.5}\n" for i in range(20)),
        "turns",
        "",
    ),
    "fidgeting.csv": (INTERVALS, "events", "fidgeting"),
    "speech study/coughs.csv": (INTERVALS, "events", "coughs"),
    "speaker_turns.csv": (INTERVALS, "turns", ""),
    "who.csv": (f"speaker,start,end\n{SPANS}", "turns", ""),
    "states.csv": (labelled("behavior", "talk", "talk", "talk"), "turns", ""),
    "acts.csv": (labelled("label", "idea", "joke", "idea"), "codes", ""),
    "nods.csv": (labelled("label", "nod", "shake", "nod"), "events", "nods"),
    "smiles.csv": ("person,time\nAnn,1.5\nBob,3.5\n", "events", "smiles"),
    "a.rttm": ("SPEAKER m1 1 1.0 2.0 <NA> <NA> Ann <NA> <NA>\n", "turns", ""),
    "a.vtt": ("WEBVTT\n\n" + CUES.format("."), "turns", ""),
    "a.srt": (CUES.format(","), "turns", ""),
    "a.json": ('{"segments": [{"start": 1, "end": 4, "text": "Hi", "speaker": "A"}]}', "turns", ""),
    "a.tsv": ("start\tend\ttext\n1000\t4000\t[A]: Hi\n", "turns", ""),
    "ACC.csv": (ACC, "acceleration", ""),
    "ann_ACC.csv": (ACC, "acceleration", ""),
    "EDA.csv": (EDA, "series", "eda"),
    "badge.csv": (rows("time,x,y,z,label", "{t},0.{i},0,1,sit"), "acceleration", ""),
    "motion.csv": (rows("time,Ann,Bob", "{t},{i},3"), "series", "motion"),
    "wide.csv": (rows("time,person,nose_x,nose_y,nose_z", "{t},Ann,20{i},100,1"), "pose", ""),
    "long.csv": (rows("time,person,joint,x,y,z", "{t},Ann,nose,20{i},100,1"), "pose", ""),
}
XYZ = "0.{i:06},0.010000,1.000000"
ACTILIFE = (
    "--- Data File Created By ActiGraph GT3X+ ActiLife v6.13.3 date format M/d/yyyy at 30 Hz ---\n"
    "Serial Number: 1\nStart Time 09:30:00\nStart Date 3/14/2025\n"
    "Epoch Period (hh:mm:ss) 00:00:00\nDownload Time 12:00:00\nDownload Date 3/14/2025\n"
    "Current Memory Address: 0\nCurrent Battery Voltage: 4.1 Mode = 12\n-----\n"
    "Accelerometer X,Accelerometer Y,Accelerometer Z"
)
STAMP = "2025-03-14{}09:30:00.{{i:02}}0"
FACE = "frame, face_id, timestamp, confidence, success, AU12_r"
INTERACT = "DataGroup,Onset_Time,Offset_Time,person,act\n1,1.0,2.5,Ann,idea\n1,3.0,4.5,Bob,joke\n"
ELAN = "Begin Time - ss.msec,End Time - ss.msec,person,code\n1.5,2.5,Ann,idea\n3.5,4.5,Bob,joke\n"
FILES |= {
    "actilife.csv": (rows(ACTILIFE, XYZ), "acceleration", ""),
    "ax3.csv": (rows("", f"{STAMP.format(' ')},{XYZ}").lstrip(), "acceleration", ""),
    "h10.txt": (
        rows("Phone timestamp;X [mg];Y [mg];Z [mg]", STAMP.format("T") + ";{i};0;1000"),
        "acceleration",
        "",
    ),
    "hr.csv": (rows("Sample rate,Time,HR (bpm)", ",00:00:{i:02},7{i}"), "series", "heart_rate"),
    "face.csv": (rows(FACE, "{i}, 0, {t}, 0.98, 1, 0.{i}"), "series", "smile"),
    "interact.csv": (INTERACT, "codes", ""),
    "elan.csv": (ELAN, "codes", ""),
}
FOLDERS = {
    "Empatica EmbracePlus": {
        "accelerometer.csv": rows("unix_timestamp,x,y,z", "1741944600{i:02}0000," + XYZ)
    },
    "Sensor Logger": {
        "Metadata.csv": "version,platform\n3,android\n",
        "Accelerometer.csv": rows(
            "time,seconds_elapsed,z,y,x", "174194460{i:02}00000000,{t}," + XYZ
        ),
    },
    "phyphox": {
        "meta/device.csv": "property,value\nversion,1\n",
        "Raw Data.csv": rows(
            "Time (s)," + ",".join(f"Acceleration {axis} (m/s^2)" for axis in "xyz"), "{t}," + XYZ
        ),
    },
}
YOLO = {f"clip_{frame}.txt": "0" + " 0.5" * 55 for frame in (1, 2)}


def drafted(folder):
    files, notes = draft_study(folder)
    study = read_study(write_files(folder, files))
    return [row for meeting in study.meetings for row in meeting.sources], " ".join(notes)


@pytest.mark.parametrize("name", FILES)
def test_a_file_gets_its_kind_and_passes_check(tmp_path, name):
    content, kind, signal = FILES[name]
    folder = "" if "/" in name else "meeting1/"
    path = f"{folder}{name.replace('/', '/meeting1_')}"
    [row], _ = drafted(write_files(tmp_path, {path: content}))
    assert (row.kind, row.signal) == (kind, signal)
    assert check(tmp_path).problems == []


@pytest.mark.parametrize("name", FOLDERS)
def test_an_export_s_folder_is_one_row_that_passes_check(tmp_path, name):
    write_files(tmp_path / "meeting1/ann", FOLDERS[name])
    [row], _ = drafted(tmp_path)
    assert (row.kind, row.person) == ("acceleration", "ann")
    assert check(tmp_path).problems == []


def test_these_tests_try_every_format(data, tmp_path):
    paths = list((data / "exports").iterdir())
    paths += [write_files(tmp_path, {name: file[0]}) / name for name, file in FILES.items()]
    paths += [
        write_files(tmp_path / name, files) for name, files in (FOLDERS | {"y": YOLO}).items()
    ]
    tried = {identify(Candidate(path)).name for path in paths}
    assert tried == {known.name for known in (*FORMATS, *PLAIN_TABLES)}


def test_a_wristband_s_streams_do_not_hide_the_files_beside_them(tmp_path):
    files = {"m1/ACC.csv": ACC, "m1/turns.csv": INTERVALS, "m2/ann/ACC.csv": ACC}
    found, _ = drafted(write_files(tmp_path, files))
    assert {(row.path.name, row.person) for row in found} == {
        ("ACC.csv", ""),
        ("turns.csv", ""),
        ("ann", "ann"),
    }


def test_each_observation_of_a_file_is_a_meeting(tmp_path):
    table = "observation,person,start,end,code\nmonday,Ann,1,2,idea\nfriday,Bob,1,2,joke\n"
    drafted(write_files(tmp_path, {"coding.csv": table}))
    findings = check(tmp_path)
    assert {m.meeting: m.people for m in findings.meetings} == {
        "monday": ["Ann"],
        "friday": ["Bob"],
    }
    assert findings.problems == []


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("axivity-ax3.cwa", ""),
        ("geneactiv.bin", ""),
        ("empatica-e4.zip", ""),
        ("boris-aggregated.tsv", ""),
        ("boris-tabular.csv", ""),
        ("observer.csv", ""),
        ("praat-long.TextGrid", ""),
        ("praat-short.TextGrid", ""),
        ("elan.eaf", "tier="),
        ("openpose", "rate"),
        ("yolo-keypoints.csv", "rate"),
    ],
)
def test_a_real_export_passes_check_but_for_what_it_does_not_say(data, tmp_path, name, left):
    source = data / "exports" / name
    for path in [source] if source.is_file() else source.iterdir():
        (copy := tmp_path / path.relative_to(source.parent)).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
    _, notes = drafted(tmp_path)
    assert [left in problem for problem in check(tmp_path).problems] == [True] * bool(left)
    assert left in notes
