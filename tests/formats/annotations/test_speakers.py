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
    found = read(written(tmp_path, "call.vtt", text))
    assert (found.nameless, found.people) == (True, [])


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


@pytest.mark.parametrize(
    ("line", "recording", "person"),
    [
        ("team meeting 1 1.5 5 <NA> <NA> s0 <NA> <NA>", "team meeting", "s0"),
        ("day 2 3 am 2 1 1.5 5 <NA> <NA> Speaker 1 <NA> <NA>", "day 2 3 am 2", "Speaker 1"),
        ("m 1 1.5 5 <NA> <NA> Ann Lee <NA>", "m", "Ann Lee"),
        ("m 1 1.5 5 hello adult 7 0.9", "m", "7"),
    ],
)
def test_spaces_in_an_rttm_s_names_shift_nothing(tmp_path, line, recording, person):
    path = written(tmp_path, "a.rttm", f"SPEAKER {line}\nLEXEME m 1 2 1 so lex A <NA>")
    found = read(path, select={"recording": recording})
    assert found.rows == [(person, 1.5, 6.5, "")]
    assert [note.text for note in found.notes] == [
        "Left out lines that do not start with SPEAKER: 1."
    ]


def subrip(folder, *cues):
    blocks = (
        f"{i + 1}\n00:00:{i:02},000 --> 00:00:{i:02},500\n{cue}\n" for i, cue in enumerate(cues)
    )
    return written(folder, "a.srt", "\n".join(blocks))


@pytest.mark.parametrize("lead", ["{}: ", "[{}]: ", "<i>{}: ", "- {}: "])
def test_subrip_is_read_as_captions(tmp_path, lead):
    found = read(subrip(tmp_path, *(lead.format(name) + "Words." for name in ("S_00", "S_01"))))
    assert found.captions == ("[" not in lead)  # WhisperX cuts its cues at the edges of speech
    assert found.rows == [("S_00", 0, 0.5, ""), ("S_01", 1, 1.5, "")]


TALK = ["Ann Lee: Some words.", "bob's laptop: More words."] * 4


@pytest.mark.parametrize(
    "cues",
    [
        ["So here is the plan: we start."],
        ["The thing is: I left."] * 2,
        ["Note: bring it."] * 3,
        ["Step One: Listen."],
        ["By Monday: we ship."],
        ["Frage: Was nun?"],
        ["Das heißt: Wir gehen."],
    ],
)
def test_spoken_words_never_become_a_name(tmp_path, cues):
    found = read(subrip(tmp_path, *TALK, *cues))
    assert found.people == ["Ann Lee", "bob's laptop"]
    told = " ".join(note.text for note in found.notes)
    assert f"name no one: {len(cues)}." in told
    assert cues[0].partition(":")[0] not in told


@pytest.mark.parametrize(
    ("name", "members"), [("Cy van Dam (she/her)", ()), ("Speaker 3", ()), ("cy", ["cy"])]
)
def test_someone_who_speaks_once_is_kept(tmp_path, name, members):
    assert name in read(subrip(tmp_path, *TALK, f"{name}: Yes."), members=members).people


def test_a_cue_with_two_speakers_names_no_one(tmp_path):
    found = read(subrip(tmp_path, *TALK, "Ann Lee: Now?\nbob's laptop: Yes."))
    assert len(found.rows) == len(TALK)
