from dataclasses import replace

import numpy as np
import parselmouth
import pytest
from scipy.signal import oaconvolve, resample_poly
from sound_files import listen, whole_sound, write_sound
from staged_meetings import (
    HEADSET_CONDITIONS,
    conversation,
    cough,
    frame_f1,
    headset_f1,
    knock,
    ratio,
    room_response,
    worn,
)

from teamsignals.core.errors import InputError
from teamsignals.core.intervals import UNKNOWN, Intervals, contains, duration, intersect, union
from teamsignals.core.settings import Settings
from teamsignals.core.study import Clock, Member, Source
from teamsignals.formats.media.sound import RATE
from teamsignals.sensing.audio import passes
from teamsignals.simulate.design import Design
from teamsignals.simulate.sound import microphones
from teamsignals.simulate.truth import plant_meeting

SECONDS = 24
NAMES = ("Ana", "Ben", "Cy")


@pytest.fixture(scope="module")
def trio(data):
    """Three headsets, and each wearer's turns."""
    voices, turns = conversation(data, 3, SECONDS)
    return worn(voices), turns


def by_channel(path, names=NAMES):
    return [Source("audio", path, name, channel=str(c)) for c, name in enumerate(names, 1)]


def mics(count):
    return [f"Mic {c + 1}" for c in range(count)]


def score(evidence, names, turns):
    return frame_f1(zip(map(evidence.turns.spans, names), turns, strict=True))


def urgent(evidence):
    return " ".join(note.text for note in evidence.notes if note.urgent)


def annotated(names, turns):
    observed = dict.fromkeys(names, union([0, SECONDS]))
    return Intervals.from_spans(dict(zip(names, turns, strict=True)), observed)


def assert_same(a, b):
    assert a.turns.table.equals(b.turns.table)
    for person, series in a.samples["prosody"].people.items():
        np.testing.assert_array_equal(series.values, b.samples["prosody"].people[person].values)


@pytest.mark.parametrize("condition", list(HEADSET_CONDITIONS)[::2])  # the benchmark has all
def test_real_headsets_match_their_reference(data, tmp_path, condition):
    pooled, less_talkative = headset_f1(data, tmp_path, HEADSET_CONDITIONS[condition])
    assert pooled >= 0.92
    assert less_talkative >= 0.88


def test_prosody_is_praats_over_own_speech_that_no_one_overlaps(data, tmp_path):
    path = data / "headsets" / "en2002b-take-0913.wav"
    found = listen(tmp_path, Source("audio", path))
    prosody = found.samples["prosody"]
    assert len(prosody.channels) == 15
    for wave, person, other in zip(whole_sound(path), mics(2), mics(2)[::-1], strict=True):
        time, values = prosody.people[person]
        assert len(time) > 100
        assert contains(found.turns.spans(person), time).all()
        assert not contains(found.turns.spans(other), time).any()
        pitch = parselmouth.Sound(wave.astype(float), RATE).to_pitch(0.01)
        f0 = np.array([pitch.get_value_at_time(t) for t in time])
        assert np.mean(np.abs(values[:, 1] / f0 - 1) < 0.01) > 0.9
        # At this length, the whole channel's other frames fall on ours: MFCCs from 0.02 s.
        sound = parselmouth.Sound(wave[40:-40].astype(float), RATE, start_time=40 / RATE)
        intensity, mfcc = sound.to_intensity(75, 0.01), sound.to_mfcc(12, time_step=0.01)
        decibels = np.array([intensity.get_value(t) for t in time])
        assert np.nanmax(np.abs(values[:, 0] - decibels)) < 0.1
        frames = np.rint(time * 100).astype(int) - 2
        inside = (frames >= 0) & (frames < mfcc.nx)
        error = np.abs(values[inside, 3:].T - mfcc.to_array()[1:, frames[inside]])
        assert np.median(error) < 0.01
        assert error.max() < 5  # of hundreds, where Praat rounds a window's start the other way


def test_eight_unnamed_channels_with_uneven_gains_are_found_and_named(data, tmp_path):
    voices, turns = conversation(data, 8, 36)
    heard = worn(voices, bleed=-15, gains=[0, -12, 6, 0, -6, 3, 8, -3])
    found = listen(tmp_path, Source("audio", write_sound(tmp_path / "a.wav", heard)))
    assert [(s.person, s.channel) for s in found.sources] == [(m, m[-1]) for m in mics(8)]
    assert score(found, mics(8), turns) > 0.95


def test_the_simulators_turns_are_recovered(tmp_path):
    truth = plant_meeting(Design(people=3, minutes=0.5, max_offset=0, max_drift=0))
    path = write_sound(tmp_path / "a.wav", np.hstack(list(map(np.array, microphones(truth)))))
    said = [
        truth.utterances.query("person == @person")[["start", "end"]] for person in truth.people
    ]
    found = listen(tmp_path, *by_channel(path, truth.people))
    assert score(found, truth.people, [union(own, bridge=0.5) for own in said]) > 0.97


def test_someone_who_only_coughs_and_knocks_is_observed_and_all_but_silent(data, tmp_path):
    voices, turns = conversation(data, 3, SECONDS, talkers=2)
    rng = np.random.default_rng(0)
    for n in range(8):
        voices[2, (1 + 3 * n) * RATE :][: int(0.4 * RATE)] = (knock, cough)[n % 2](rng)
    found = listen(tmp_path, *by_channel(write_sound(tmp_path / "a.wav", worn(voices))))
    assert duration(found.turns.spans("Cy")) < 0.5  # of 3.2 s of noises
    assert found.turns.observed["Cy"].tolist() == [[0, SECONDS]]
    assert score(found, NAMES[:2], turns[:2]) > 0.93


@pytest.mark.parametrize("gains", [(0, 0), (-12, 0), (0, 12)])
def test_a_silent_listener_gets_none_of_the_speakers_bleed(data, tmp_path, gains):
    voices, turns = conversation(data, 2, 12, talkers=1)
    path = write_sound(tmp_path / "a.wav", worn(voices, bleed=-12, gains=gains))
    found = listen(tmp_path, *by_channel(path, NAMES[:2]))
    assert score(found, NAMES[:1], turns[:1]) > 0.95
    assert not len(found.turns.spans("Ben"))
    assert "No speech was found for Ben" in found.notes[0].text


def test_knocks_do_not_make_a_silent_listeners_microphone_the_speakers(data, tmp_path):
    voices, turns = conversation(data, 2, 12, talkers=1)
    heard = worn(voices)
    for second in range(1, 11, 2):
        heard[1, second * RATE :][: int(0.4 * RATE)] += knock(np.random.default_rng(second))
    found = listen(tmp_path, *by_channel(write_sound(tmp_path / "a.wav", heard), NAMES[:2]))
    assert score(found, NAMES[:2], turns) > 0.93


def test_speakers_without_a_microphone_are_not_given_to_a_silent_wearer(data, tmp_path):
    voices, turns = conversation(data, 4, SECONDS, talkers=3)
    path = write_sound(tmp_path / "a.wav", worn(voices, bleed=-22)[2:])
    found = listen(tmp_path, *by_channel(path, NAMES[:2]))
    assert score(found, NAMES[:1], turns[2:3]) > 0.8  # some of their speech passes for Ana's
    assert not len(found.turns.spans("Ben"))


def test_noise_that_starts_midway_in_one_microphone_is_no_speech(trio, tmp_path):
    heard, turns = trio[0].copy(), trio[1]
    heard[1, 10 * RATE :] += np.random.default_rng(0).normal(size=(SECONDS - 10) * RATE) * 0.005
    found = listen(tmp_path, *by_channel(write_sound(tmp_path / "a.wav", heard)))
    assert score(found, NAMES, turns) > 0.95


def test_files_with_their_own_offsets_rates_and_lengths_share_the_clock(trio, tmp_path):
    heard, turns = trio
    early = np.r_[heard[2, : RATE // 2].repeat(4), heard[2]]
    files = [
        ("ana.wav", heard[0], RATE, "pcm_s16le", Clock()),
        ("ben.flac", heard[1, 3 * RATE : 20 * RATE], 44_100, "flac", Clock(3.0)),
        ("cy.m4a", early, 48_000, "aac", Clock(-2.0, 100.0)),
    ]
    rows = []
    for name, wave, rate, codec, clock in files:
        write_sound(tmp_path / name, resample_poly(wave, rate, RATE), rate=rate, codec=codec)
        rows.append(Source("audio", tmp_path / name, clock=clock))
    found = listen(tmp_path, *rows, threads=2)
    names = ["Mic ana", "Mic ben", "Mic cy"]
    assert sorted(row.person for row in found.sources) == names
    np.testing.assert_allclose(found.turns.observed["Mic ben"], [[3, 20]], atol=0.02)
    assert (found.start, found.end) == pytest.approx((0, SECONDS), abs=0.05)
    assert score(found, names, [turns[0], intersect(turns[1], union([3, 20])), turns[2]]) > 0.93
    assert_same(found, listen(tmp_path, *found.sources))


def test_a_recorder_that_splits_its_file_keeps_its_people(trio, tmp_path):
    heard, turns = trio
    first = write_sound(tmp_path / "part1.wav", heard[:, : 11 * RATE])
    second = write_sound(tmp_path / "part2.wav", heard[:, 11 * RATE :])
    found = listen(tmp_path, Source("audio", first), Source("audio", second, clock=Clock(11.0)))
    assert {p: own.tolist() for p, own in found.turns.observed.items()} == {
        mic: [[0, SECONDS]] for mic in mics(3)
    }
    assert score(found, mics(3), turns) > 0.95


def test_renaming_and_closing_other_pauses_decode_nothing(trio, tmp_path, monkeypatch):
    told = []
    path = write_sound(tmp_path / "a.wav", trio[0])
    found = listen(tmp_path, Source("audio", path), advance=lambda _, s: told.append(s))
    assert sum(told) == pytest.approx(SECONDS)
    monkeypatch.setattr(passes, "read_sound", None)
    assert_same(found, listen(tmp_path, *found.sources))
    rows = [replace(row, person=name) for row, name in zip(found.sources, NAMES, strict=True)]
    members = (Member("Anna", aliases=("ana",)),)
    renamed = listen(tmp_path, *rows[::-1], members=members)
    np.testing.assert_array_equal(renamed.turns.spans("Anna"), found.turns.spans("Mic 1"))
    joined = listen(tmp_path, *rows, settings=Settings(speech={"min_pause": 10}))
    assert len(joined.turns.table) < len(found.turns.table)


def test_a_persons_stereo_file_and_a_room_microphone_add_no_one(trio, tmp_path):
    heard, turns = trio
    rows = [
        Source("audio", write_sound(tmp_path / "room.wav", heard.mean(axis=0))),
        Source("audio", write_sound(tmp_path / "a.wav", [heard[0], heard[0]]), "Ana"),
        *by_channel(write_sound(tmp_path / "b.wav", heard[1:]), NAMES[1:]),
    ]
    found = listen(tmp_path, *rows)
    assert (list(found.turns.observed), found.sources) == (list(NAMES), rows)
    assert score(found, NAMES, turns) > 0.95


@pytest.mark.parametrize("kind", ["doubled", "out of phase", "one side", "array", "knocked"])
def test_channels_that_hear_the_room_invent_no_wearers(data, tmp_path, kind):
    voices, turns = conversation(data, 3, 12)
    array = worn(np.vstack([voices, np.zeros((4, 12 * RATE))]), bleed=-3)[3:]
    knocked = array[:2].copy()
    for second in range(1, 11, 2):
        knocked[1, second * RATE :][: int(0.4 * RATE)] += knock(np.random.default_rng(second))
    sound = {
        "doubled": [array[0], array[0]],
        "out of phase": [array[0], -array[0]],
        "one side": [0 * array[0], array[0]],
        "array": array * [[1], [0.3], [2], [1]],
        "knocked": knocked,
    }[kind]
    row = Source("audio", write_sound(tmp_path / "a.wav", sound))
    found = listen(tmp_path, row)
    assert [source for source in found.sources if not source.voice] == [row]
    anyone = union(found.turns.table[["start", "end"]], bridge=0.5)
    assert frame_f1([(anyone, union(np.vstack(turns), bridge=0.5))]) > 0.85


def test_a_videos_sound_is_the_rooms_and_a_silent_video_gets_a_note(data, tmp_path):
    found = listen(tmp_path, Source("video", data / "talking-heads" / "grid-lbax4n.mpg", "Ana"))
    assert [(row.kind, row.person, row.voice) for row in found.sources] == [("audio", "Voice 1", 1)]
    assert 1.2 < duration(found.turns.spans("Voice 1")) < 2.5
    silent = listen(tmp_path, Source("video", data / "video" / "four-people.mp4"))
    assert silent.turns is None
    assert [(n.urgent, "no sound" in n.text) for n in silent.notes] == [(False, True)]


def test_a_real_stereo_room_recording_gives_prosody_over_known_turns(data, tmp_path):
    table = np.genfromtxt(data / "gap/turns/g02.csv", delimiter=",", dtype=str)[1:]
    turns = {p: union(table[table[:, 0] == p, 1:].astype(float)) for p in ("Blue", "Pink")}
    given = Intervals.from_spans(turns, dict.fromkeys(turns, union([0, 143])))
    row = Source("audio", data / "gap" / "g02.mp3", end=45.0)
    found = listen(tmp_path, row, turns=given)
    assert (found.turns, found.sources) == (None, [row])
    blue, pink = map(found.samples["prosody"].people.get, turns)
    assert contains(turns["Blue"] - 1e-6, blue.time).all()
    assert not contains(turns["Pink"] - 1e-6, blue.time).any()
    assert np.median(blue.values[:, 1]) > 1.6 * np.median(pink.values[:, 1])  # a woman and a man
    assert found.samples["prosody"].observed["Blue"].tolist() == [[0, 45]]


def test_unnamed_channels_take_the_names_of_given_turns_only_where_they_fit(trio, tmp_path):
    heard, turns = trio
    row = Source("audio", write_sound(tmp_path / "a.wav", heard[[2, 0, 1]]))
    found = listen(tmp_path, row, turns=annotated(NAMES, turns))
    assert {s.person: s.channel for s in found.sources} == {"Cy": "1", "Ana": "2", "Ben": "3"}
    assert found.turns is None
    assert sorted(found.samples["prosody"].people) == list(NAMES)
    halves = annotated(NAMES[:2], [union([0, 12]), union([12, 24])])
    assert listen(tmp_path, row, turns=halves).sources == [row]


def test_given_turns_override_only_their_own_people(trio, tmp_path):
    heard, turns = trio
    rows = by_channel(write_sound(tmp_path / "a.wav", heard))
    found = listen(tmp_path, *rows, turns=annotated(NAMES[:1], [turns[0][:1]]))
    assert list(found.turns.observed) == ["Ben", "Cy"]
    assert score(found, NAMES[1:], turns[1:]) > 0.95
    assert contains(turns[0][:1], found.samples["prosody"].people["Ana"].time).all()


def test_dead_muted_and_clipped_channels_are_named_and_not_taken_for_silence(trio, tmp_path):
    heard = np.vstack([trio[0], np.zeros(SECONDS * RATE)])
    heard[0] = np.clip(heard[0] * 60, -1, 1)
    heard[1, 10 * RATE : 16 * RATE] = 0
    found = listen(tmp_path, *by_channel(write_sound(tmp_path / "a.wav", heard), [*NAMES, "Di"]))
    np.testing.assert_allclose(found.turns.observed["Ben"], [[0, 10], [16, SECONDS]], atol=0.02)
    assert not len(found.turns.observed["Di"])
    assert "Ana's microphone (channel 1 of a.wav) is clipped" in urgent(found)
    assert "Ben is dead or muted for 0:06 in all, first at 0:10" in urgent(found)
    assert "Nothing was recorded on Di's microphone (channel 4 of a.wav)" in urgent(found)


def test_a_calls_digital_silence_between_utterances_is_observed(data, tmp_path):
    voices, turns = conversation(data, 3, 16)
    found = listen(tmp_path, Source("audio", write_sound(tmp_path / "a.wav", voices)))
    assert [own.tolist() for own in found.turns.observed.values()] == [[[0, 16]]] * 3
    assert score(found, mics(3), turns) > 0.97
    assert not found.notes


def test_duplicated_channels_are_named_and_their_speech_is_no_ones(trio, tmp_path):
    heard, turns = trio
    path = write_sound(tmp_path / "a.wav", heard[[0, 0, 1, 2]])
    found = listen(tmp_path, *by_channel(path, ["Di", *NAMES]))
    assert "Di and Ana carry the same sound" in urgent(found)
    assert duration(found.turns.observed["Ana"]) == duration(found.turns.observed["Di"]) == 0
    assert score(found, [UNKNOWN, "Ben", "Cy"], turns) > 0.95
    assert sorted(found.samples["prosody"].people) == ["Ben", "Cy"]
    pair = listen(tmp_path, *by_channel(path, NAMES[:2]))
    assert not {*pair.turns.table["person"]} & {"Ana", "Ben"}
    assert "Ana and Ben carry the same sound" in urgent(pair)
    unnamed = listen(tmp_path, Source("audio", path))
    assert list(unnamed.turns.observed) == ["Mic 1", "Mic 3", "Mic 4"]
    assert "channel 2 of a.wav duplicates Mic 1" in urgent(unnamed)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.mp3", "libmp3lame")]
)
def test_a_file_that_was_cut_off_is_analyzed_as_far_as_it_goes(trio, tmp_path, name, codec):
    path = write_sound(tmp_path / name, trio[0][:2, : 12 * RATE], codec=codec)
    assert not urgent(listen(tmp_path, Source("audio", path)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found = listen(tmp_path, Source("audio", path))
    assert 4 < found.end < 8
    assert f"{name} was cut off at 0:0{round(found.end)}" in urgent(found)
    assert len(found.turns.table)


def test_a_dropout_is_missing_time(trio, tmp_path):
    path = write_sound(tmp_path / "a.mkv", trio[0][:, : 12 * RATE], drop=(5.0, 7.0))
    found = listen(tmp_path, *by_channel(path))
    assert found.turns.observed["Ana"].tolist() == [[0, 5], [7, 12]]
    assert "drops out at 0:05" in urgent(found)


@pytest.mark.parametrize("seconds", [0.005, 0.4, 3.0])
@pytest.mark.parametrize("loudness", [0.0, 0.01])
@pytest.mark.parametrize("start", [0.0, 60.0])
def test_sound_without_speech_gives_no_turns(tmp_path, seconds, loudness, start):
    noise = loudness * np.random.default_rng(0).normal(size=(2, int(seconds * RATE)))
    path = write_sound(tmp_path / "a.wav", noise)
    for rows in ([Source("audio", path)], by_channel(path, NAMES[:2])):
        found = listen(tmp_path, *(replace(row, start=start) for row in rows))
        assert found.turns is None or found.turns.table.empty
        assert not found.samples


@pytest.mark.parametrize("channel", ["3", "0", "left"])
def test_a_channel_that_does_not_exist_is_refused(tmp_path, channel):
    path = write_sound(tmp_path / "a.wav", np.zeros((2, RATE)))
    with pytest.raises(InputError, match=rf"row 7: channel {channel} does not .* has 2 channels"):
        listen(tmp_path, Source("audio", path, channel=channel, where="recordings.csv, row 7"))


def test_an_audio_row_without_sound_is_refused(data, tmp_path):
    with pytest.raises(InputError, match=r"four-people\.mp4 has no sound"):
        listen(tmp_path, Source("audio", data / "video" / "four-people.mp4"))


@pytest.mark.parametrize("listed", [NAMES, ()])
def test_the_speech_of_someone_with_no_microphone_is_not_silence(trio, tmp_path, listed):
    waves, turns = trio
    rows = by_channel(write_sound(tmp_path / "two.wav", waves[:2]), NAMES[:2])
    found = listen(tmp_path, *rows, members=tuple(map(Member, listed))).turns
    unowned = found.spans(UNKNOWN)
    anyone = union(found.table[["start", "end"]].to_numpy())
    assert duration(intersect(anyone, turns[2])) > 0.7 * duration(turns[2])
    assert duration(intersect(unowned, turns[2])) > 0.8 * duration(unowned) > 0


def test_a_close_neighbour_with_no_headset_is_not_taken_for_its_wearer(data, tmp_path):
    voices, turns = conversation(data, 3, 40)
    waves, rng = worn(voices[:2], bleed=-25), np.random.default_rng(0)
    for wave, bleed in zip(waves, (-12, -25), strict=True):
        wave += oaconvolve(voices[2], room_response(rng) * ratio(bleed))[: len(wave)]
    found = listen(tmp_path, *by_channel(write_sound(tmp_path / "two.wav", waves), NAMES[:2]))
    assert score(found, NAMES[:2], turns[:2]) > 0.9
    assert duration(intersect(found.turns.spans(UNKNOWN), turns[2])) > 0.6 * duration(turns[2])


@pytest.mark.parametrize(("bleed", "room"), [(-12, True), (-20, False)])
def test_a_lone_wearer_is_told_from_the_neighbours(data, tmp_path, bleed, room):
    voices, turns = conversation(data, 4, 12, talkers=3)
    heard = worn(voices, bleed=bleed, gains=[0, 0, 0, 10])
    rows = [Source("audio", write_sound(tmp_path / "a.wav", heard[0]), "Ana")]
    rows += [Source("audio", write_sound(tmp_path / "room.wav", heard[3]))] * room
    found = listen(tmp_path, *rows)
    assert score(found, ["Ana"], turns[:1]) > 0.8  # all that the headset hears would give 0.64
    anyone, theirs = union(found.turns.table[["start", "end"]]), union(np.vstack(turns[1:]))
    assert duration(intersect(anyone, theirs)) > 0.7 * duration(theirs)  # and not silence


def test_a_lone_headset_with_no_near_voice_leaves_its_wearer_unobserved(data, tmp_path):
    voices, _ = conversation(data, 3, 10, talkers=2)
    path = write_sound(tmp_path / "a.wav", worn(voices)[2])
    found = listen(tmp_path, Source("audio", path, "Ana"))
    assert not len(found.turns.observed["Ana"])
    assert {*found.turns.table["person"]} - {UNKNOWN} == {"Voice 1", "Voice 2"}
    assert "when Ana speaks is not known" in urgent(found)


def test_a_room_microphone_vouches_for_a_headset_that_hears_no_one_else(data, tmp_path):
    voices, turns = conversation(data, 2, 10)
    headset = write_sound(tmp_path / "a.wav", worn(voices, bleed=-60)[0])
    room = write_sound(tmp_path / "room.wav", worn(np.vstack([voices, 0 * voices[0]]))[2])
    found = listen(tmp_path, Source("audio", headset, "Ana"), Source("audio", room))
    assert score(found, ["Ana"], turns[:1]) > 0.9


def test_the_only_voice_in_a_headset_is_its_wearers_if_it_is_near(data, tmp_path):
    voices, turns = conversation(data, 2, 9, talkers=1)
    path = write_sound(tmp_path / "a.wav", worn(voices))
    near, far = (listen(tmp_path, row) for row in by_channel(path, ["Ana", "Ana"]))
    assert score(near, ["Ana"], turns[:1]) > 0.9
    assert len(near.samples["prosody"].people["Ana"].time) > 100
    assert not len(far.turns.observed["Ana"])


def test_a_real_headset_by_itself_gives_its_wearers_turns(data, tmp_path):
    clip = data / "headsets" / "en2002b-take-0772.wav"
    table = np.loadtxt(clip.with_suffix(".csv"), delimiter=",", skiprows=1)
    found = listen(tmp_path, Source("audio", clip, "Ana", channel="2"))
    assert score(found, ["Ana"], [union(table[table[:, 0] == 2, 1:])]) > 0.9
