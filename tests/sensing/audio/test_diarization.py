"""On planted local speakers and embeddings, so that hours take no time."""

import numpy as np
import pytest
from staged_room import errors

from teamsignals.core.intervals import UNKNOWN, duration, intersect, union
from teamsignals.sensing.audio.diarization import Diarizer
from teamsignals.sensing.audio.utterances import MAX_CHUNKS, WINDOW, Utterances, join_utterances


def planted(order, *, similarity=0.0, merged=False):
    """A chunk every 2.5 s by each of `order`, and their turns, with the basic encoder's cosines.

    If `merged`, the segmentation takes everyone for one local speaker.
    """
    rng, order = np.random.default_rng(0), np.asarray(order)
    shared = 0.74 + 0.26 * similarity
    vectors = np.zeros((len(order), 256))
    vectors[:, 0], vectors[np.arange(len(order)), 1 + order] = np.sqrt([shared, 1 - shared])
    vectors[:, 16:] = rng.normal(size=(len(order), 240)) * np.sqrt(0.6 / 1.6 / 240)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    windows = len(order) - 3
    activity = np.zeros((windows, WINDOW, 4), np.float16)
    chunks, owners = np.zeros((windows, WINDOW, MAX_CHUNKS), bool), np.zeros((windows, 8), int)
    embeddings = np.zeros((windows, MAX_CHUNKS, 256), np.float16)
    for window in range(windows):
        local = np.unique(order[window : window + 4], return_inverse=True)[1] % (1 if merged else 3)
        owners[window, :4], embeddings[window, :4] = local, vectors[window : window + 4]
        for chunk, speaker in enumerate(local):
            frames = slice(250 * chunk, 250 * chunk + 160)
            activity[window, frames, [speaker, 3]] = chunks[window, frames, chunk] = 1
    prosody = np.zeros(0), np.zeros((0, 15))
    spans = 2.5 * np.arange(len(order))[:, None] + [0, 1.6]
    utterances = Utterances(spans[:windows, 0], activity, chunks, owners, embeddings, *prosody)
    return utterances, {who: union(spans[order == who]) for who in np.unique(order)}


@pytest.mark.parametrize("minutes", [3, 120])
def test_the_number_of_voices_does_not_grow_with_length(minutes):
    order = np.random.default_rng(1).choice(4, 12 * minutes, p=[0.5, 0.25, 0.15, 0.1]).repeat(2)
    utterances, turns = planted(order)
    found = Diarizer(utterances).voices()
    assert list(found) == ["Voice 1", "Voice 2", "Voice 3", "Voice 4", UNKNOWN]
    assert np.all(np.diff([spans[0, 0] for spans in list(found.values())[:-1]]) > 0)
    result = errors(found, turns)
    assert result.error < 0.05 * result.speech


def test_a_change_of_voice_that_the_segmentation_missed_is_found():
    utterances, turns = planted(np.repeat([0, 1] * 4, 6), merged=True)
    result = errors(Diarizer(utterances).voices(), turns)
    assert result.error < 0.05 * result.speech


def test_voices_at_the_threshold_leave_the_count_in_doubt_until_it_is_given():
    order = np.repeat([0, 1] * 4, 12)
    alike = [planted(order, similarity=s, merged=True)[0] for s in np.arange(0.4, 0.7, 0.03)]
    assert any(Diarizer(utterances).rival_count() for utterances in alike)
    assert Diarizer(planted(order)[0]).rival_count() == 0
    assert len(Diarizer(alike[-1]).voices()) - 1 == 1
    assert len(Diarizer(alike[-1]).voices(speakers=2)) - 1 == 2


def test_a_hint_names_the_whole_voice_and_the_others_keep_their_numbers():
    utterances, turns = planted([0, 0, 1, 1, 2, 2] * 6)
    found = Diarizer(utterances).voices(hints={"P2": turns[1][:3], "Voice 9": turns[0][:1]})
    assert list(found) == ["Voice 1", "P2", "Voice 3", UNKNOWN]
    np.testing.assert_allclose(found["P2"], turns[1])


def test_hints_part_voices_that_sound_the_same_and_hold_to_the_frame():
    utterances, turns = planted([0, 1] * 6, similarity=1)
    found = Diarizer(utterances).voices(hints={"P1": turns[0], "P2": turns[1], "P3": union([])})
    np.testing.assert_allclose(found["P2"], turns[1])
    assert "P3" not in found


def test_time_that_is_left_out_founds_no_voice():
    utterances, _ = planted(np.repeat([0, 1, 0, 1, 2], 8))
    found = Diarizer(utterances.within(union([0, 80]))).voices()
    assert list(found) == ["Voice 1", "Voice 2", UNKNOWN]
    assert not any(duration(intersect(spans, union([80, 100]))) for spans in found.values())


def test_no_speech_gives_no_voices():
    found = Diarizer(join_utterances([])).voices()
    assert {name: len(spans) for name, spans in found.items()} == {UNKNOWN: 0}
