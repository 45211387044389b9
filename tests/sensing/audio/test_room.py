from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sound_files import listen, whole_sound, write_sound
from staged_meetings import frame_f1, turns_in
from staged_room import (
    as_one,
    errors,
    pooled,
    real_clips,
    real_pair,
    real_voices,
    said_alone,
    speech_of,
)

import teamsignals
from teamsignals.core.intervals import UNKNOWN, complement, contains, duration, intersect, union
from teamsignals.core.settings import Settings, Speech
from teamsignals.core.study import Box, Clock, Source
from teamsignals.formats.media.sound import RATE, read_sound
from teamsignals.sensing.audio import passes, room
from teamsignals.sensing.audio.gather import room_evidence
from teamsignals.sensing.audio.levels import measure_levels
from teamsignals.sensing.audio.utterances import embed_utterances, join_utterances

SECONDS = 40
VOICES = ["Voice 1", "Voice 2"]


@pytest.fixture(scope="module")
def pair(data, tmp_path_factory):
    """A folder with the start of a real pair's talk, its row, their turns and what is found."""
    folder, (path, turns) = tmp_path_factory.mktemp("pair"), real_pair(data)
    wave = 30 * np.nan_to_num(whole_sound(path)[1, : SECONDS * RATE])
    row = Source("audio", write_sound(folder / "pair.wav", wave))
    turns = {person: intersect(own, union([0, SECONDS])) for person, own in turns.items()}
    return folder, row, turns, listen(folder, row)


def voice(row, number, person, **more):
    return replace(row, person=person, select={"voice": str(number)}, **more)


def test_real_meetings_beat_calling_everyone_one_speaker(data, tmp_path):
    clips = real_clips(data)
    pairs = [(speech_of(listen(tmp_path, Source("audio", p))), t) for p, t in clips.items()]
    total = pooled(errors(found, true) for found, true in pairs)
    assert total.error < 0.85 * pooled(errors(as_one(found), true) for found, true in pairs).error
    assert total.wrong < 0.1 * total.attributed
    assert frame_f1([as_one(speech)["one"] for speech in pair] for pair in pairs) > 0.92


def test_a_real_pair_gets_turns_prosody_and_a_row_each(pair):
    _, row, turns, found = pair
    assert found.sources == [row, voice(row, 1, "Voice 1"), voice(row, 2, "Voice 2")]
    result = errors(speech_of(found), turns)
    assert result.error < 0.25 * result.speech
    assert result.wrong < 0.05 * result.attributed
    np.testing.assert_array_equal(found.turns.unattributed, found.turns.spans(UNKNOWN))
    people = found.samples["prosody"].people
    # The upper quartile, as about half of her speech is creaky and as low as his.
    low, high = sorted(np.quantile(people[name].values[:, 1], 0.75) for name in VOICES)
    assert high > 1.6 * low  # a woman and a man
    assert not contains(found.turns.unattributed, people["Voice 1"].time).any()


def test_rows_name_join_and_split_voices_without_decoding(pair, monkeypatch):
    folder, row, _, found = pair
    monkeypatch.setattr(passes, "read_sound", None)
    first, second = map(found.turns.spans, VOICES)
    assert listen(folder, *found.sources).turns.table.equals(found.turns.table)
    named = listen(folder, voice(row, 2, "Ana"))
    assert list(named.samples["prosody"].people) == ["Voice 1", "Ana"]
    np.testing.assert_array_equal(named.turns.spans("Ana"), second)
    one = listen(folder, row, voice(row, 1, "Ana"), voice(row, 2, "Ana"))
    assert list(one.turns.observed) == ["Ana", UNKNOWN]
    split = listen(folder, row, voice(row, 1, "Ana", end=20.0), voice(row, 1, "Cy", start=20.0))
    assert duration(split.turns.spans("Cy")) == pytest.approx(
        duration(intersect(first, complement(union([0, 20])))), abs=0.5
    )


def test_a_voice_that_was_not_found_is_said_to_be_missing(pair):
    folder, row, _, _ = pair
    found = listen(folder, row, voice(row, 3, "Cy", where="recordings.csv, row 3"))
    (note,) = (note.text for note in found.notes if note.urgent and "row 3" in note.text)
    assert "row 3: voice 3 does not exist, as 2 voices were found" in note
    assert "Cy" not in found.turns.observed


def test_the_number_of_speakers_is_a_limit_and_a_shortfall_is_told(pair):
    folder, row, _, _ = pair
    one = listen(folder, replace(row, select={"speakers": "1"}))
    assert list(one.turns.observed) == ["Voice 1", UNKNOWN]
    many = listen(folder, row, settings=Settings(speech={"speakers": 6}))
    assert "of the 6 expected" in next(note.text for note in many.notes if note.urgent)


def test_noise_alone_is_said_to_hold_no_speech_and_is_not_silence(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 3 * RATE) * np.linspace(0.1, 1, 3 * RATE)
    found = listen(tmp_path, Source("audio", write_sound(tmp_path / "fan.wav", noise)))
    assert found.turns.table.empty
    assert not len(found.turns.observed[UNKNOWN])
    assert any("No speech was found in the sound of fan.wav" in n.text for n in found.notes)


def test_a_camera_is_heard_while_its_seats_are_empty(pair):
    folder, row, _, found = pair
    camera = replace(row, kind="video")
    seat = replace(camera, person="P1", box=Box(0, 0, 9, 9), end=10.0)
    again = listen(folder, seat, *listen(folder, camera).sources)
    assert again.turns.table.equals(found.turns.table)
    assert (again.start, again.end) == (0, SECONDS)


def test_voices_carry_over_from_one_file_to_the_next(pair):
    folder, row, _, found = pair
    rows = [replace(row, end=15.0), replace(row, clock=Clock(60.0), end=75.0)]
    twice = listen(folder, *rows).turns
    assert twice.observed["Voice 1"].tolist() == [[0, 15], [60, 75]]
    for name in VOICES:
        own = intersect(found.turns.spans(name), union([0, 15]))
        assert frame_f1([(twice.spans(name), np.vstack([own, own + 60]))]) > 0.85


def test_sound_fed_in_small_blocks_gives_the_same_evidence(pair):
    _, row, _, found = pair
    blocks = list(read_sound(row.path, seconds=1))
    utterances = join_utterances(embed_utterances((block.waves[0] for block in blocks), Speech()))
    fed = room_evidence(row, measure_levels(blocks, 1).decibels[0], utterances, Speech())
    assert fed.turns.table.equals(found.turns.table)
    np.testing.assert_array_equal(
        *(e.samples["prosody"].people["Voice 1"][1] for e in (fed, found))
    )


@pytest.mark.usefixtures("each_model_set")
def test_a_real_meeting_of_four_gives_four_voices_and_their_shares(data, tmp_path):
    true = turns_in(pd.read_csv(data / "longer-talk" / "ami-four.csv"))
    found = speech_of(listen(tmp_path, Source("audio", data / "longer-talk" / "ami-four.flac")))
    del found[UNKNOWN]
    seconds = [np.sort([duration(spans) for spans in speech.values()]) for speech in (found, true)]
    np.testing.assert_allclose(*(each / each.sum() for each in seconds), atol=0.05)


def test_a_count_in_doubt_is_told_and_evenness_is_withheld(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(room.Diarizer, "rival_count", lambda _: 1)

    def evenness(name, **options):
        results = teamsignals.analyze(pair[1].path, out=tmp_path / name, jobs=1, **options)
        page = "".join(path.read_text("utf-8") for path in (tmp_path / name).rglob("*.html"))
        assert "basic set of models" in page
        values = results.table("teams").query("measure == 'evenness'")["value"]
        return values.notna().any(), "--speakers 2 or --speakers 3" in page

    assert evenness("doubt") == (False, True)
    assert evenness("given", speakers=2) == (True, False)


def test_a_television_is_no_member_unless_it_is_counted(data, tmp_path):
    """Staged: two real voices take turns with long pauses, and a faint third talks throughout."""
    _, third, _, first = real_voices(data)
    call = data / "longer-talk" / "sales-call.mp3"
    words = turns_in(pd.read_csv(call.with_name("sales-call-words.csv")))
    second = np.concatenate(said_alone(call, words, "Roger"))
    wave = 0.005 * np.resize(third, 42 * RATE)
    for turn, voice in enumerate([first, second / second.std()] * 3):
        wave[7 * turn * RATE :][: 4 * RATE] += 0.03 * voice[2 * turn * RATE :][: 4 * RATE]
    path = write_sound(tmp_path / "television.wav", wave)

    def heard(**select):
        found = listen(tmp_path, Source("audio", path, select=select))
        return [duration(spans) for name, spans in speech_of(found).items() if name], found

    for select in ({}, {"speakers": "2"}):
        seconds, found = heard(**select)
        assert len(seconds) == 2
        assert min(seconds) > 10  # of 12 s each
        assert sum(seconds) < 24 + 18 / 3  # the television is heard alone for 18 s
        assert any("television" in note.text for note in found.notes)
        assert found.count_in_doubt == (not select)
    assert len(heard(speakers="3")[0]) == 3


def test_a_calls_side_may_be_several_people(data, tmp_path):
    """Staged: a real pair on the left, and after them a third real voice on the right."""
    path, turns = real_pair(data)
    left, right = np.nan_to_num(whole_sound(path)[1, : 90 * RATE]), real_voices(data)[2]
    right = right[: 12 * RATE]
    waves = np.random.default_rng(0).normal(0, 1e-4, (2, len(left) + len(right)))
    waves[0, : len(left)] += 0.03 * left / left.std()
    waves[1, len(left) :] += 0.03 * right
    row = Source("audio", write_sound(tmp_path / "call.wav", waves))
    true = {person: intersect(spans, union([0, 90])) for person, spans in turns.items()}
    found = listen(tmp_path, row)
    assert list(found.samples["prosody"].people) == [*VOICES, "Voice 3"]
    result = errors(speech_of(found), true | {"far": union([90, 90 + 12])})
    assert result.wrong < 0.05 * result.attributed
    assert listen(tmp_path, *found.sources).turns.table.equals(found.turns.table)
    two = listen(tmp_path, replace(row, select={"speakers": "2"}))
    assert len(two.samples["prosody"].people) == 2
