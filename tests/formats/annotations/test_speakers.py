import pytest
from annotation_files import read, written
from hypothesis import given
from hypothesis import strategies as st

from teamsignals.core.errors import InputError

ZOOM = """WEBVTT

1
00:00:01.500 --> 00:00:04.000
Ann Lee: One thing: the budget.

2
01:00:04.250 --> 01:00:06.000
Dr. O'Neil, Bob: Yes.

3
01:00:07.000 --> 01:00:08.000
From the room.
"""
TEAMS = """WEBVTT

NOTE made up

3f2a/12-0
0:0:1.500 --> 0:0:4.000
<v Ann Lee>One thing: the
budget.</v>

3f2a/13-0
01:00:04.250 --> 01:00:06.000
<v Dr. O&#39;Neil, Bob>Yes.</v>
"""


@pytest.mark.parametrize("text", [ZOOM, TEAMS, "\ufeff" + ZOOM.replace("\n", "\r\n")])
def test_captions_give_names_and_times_only(tmp_path, text):
    path = tmp_path / "call.vtt"
    path.write_bytes(text.encode())
    found = read(path)
    assert found.captions
    assert found.rows == [("Ann Lee", 1.5, 4, ""), ("Dr. O'Neil, Bob", 3604.25, 3606, "")]


def test_words_before_a_colon_are_not_taken_for_a_name(tmp_path):
    text = ZOOM.replace("Ann Lee: ", "").replace("Dr. O'Neil, Bob: ", "")
    with pytest.raises(InputError, match="name no one"):
        read(written(tmp_path, "call.vtt", text))


def test_an_rttm_of_several_recordings_needs_one_chosen(data):
    path = data / "one-microphone/turns.rttm"
    with pytest.raises(InputError, match=r"trn08 and trn09.*recording=trn00"):
        read(path)
    found = read(path, select={"recording": "trn00"})
    assert found.rows[0] == ("MÉO069", 3.168, 3.968, "")
    assert read(path, meeting="trn00") == found


@pytest.mark.parametrize(
    ("name", "kind", "text", "message"),
    [
        ("a.rttm", "turns", ";; note\nSPEAKER m 1 2.0", "row 2: this is not a whole RTTM line"),
        ("a.rttm", "turns", "SPEAKER m 1 2 -1 <NA> <NA> A <NA>", "before the start"),
        ("a.rttm", "turns", "", "holds no turns"),
        ("a.vtt", "turns", "hello", "not a WebVTT file"),
        ("a.vtt", "codes", ZOOM, "change its kind to turns"),
    ],
)
def test_faults_are_named(tmp_path, name, kind, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, name, text), kind)


def test_cues_in_every_form_of_the_standard_and_as_teams_writes_them(tmp_path):
    text = (
        "WEBVTT - weekly\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nNOTE Bob: a remark\n\n"
        "0:0:7.80 --> 0:0:8.180\n<v Ann>One</v>\n\n"
        "a1b2/7-0\n00:09.000\t-->\t00:10.500 align:left\n<v.loud.first R&amp;D  Bob>Two\nlines\n"
        "00:11.000 --> 00:12.000\n<v Ann>Both</v> <v R&amp;D Bob>at once</v>\n\n"
        "01:00:13.000 --> 01:00:14.000\n<i><v Ann>Late</v></i>"
    )
    found = read(written(tmp_path, "call.vtt", text), end=4000)
    assert found.rows == [
        ("Ann", 7.08, 8.18, ""),
        ("R&D Bob", 9, 10.5, ""),
        ("Ann", 3613, 3614, ""),
    ]
    with pytest.raises(InputError, match="row 13: these are not a cue's times"):
        read(written(tmp_path, "call.vtt", text.replace("00:09.000", "9 s")))


@given(st.lists(st.integers(0, 3_000_000), min_size=1, max_size=4, unique=True), st.booleans())
def test_cue_times_are_exact_padded_or_not(tmp_path_factory, starts, padded):
    def stamp(ms):
        parts = ms // 3_600_000, ms // 60_000 % 60, ms // 1000 % 60, ms % 1000
        return ("{:02}:{:02}:{:02}.{:03}" if padded else "{}:{}:{}.{}").format(*parts)

    cues = "".join(f"\n{stamp(ms)} --> {stamp(ms + 7)}\n<v A>x\n" for ms in starts)
    found = read(written(tmp_path_factory.getbasetemp(), "cues.vtt", f"WEBVTT\n{cues}"))
    assert found.rows == [("A", ms / 1000, (ms + 7) / 1000, "") for ms in starts]
