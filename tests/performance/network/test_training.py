from dataclasses import replace

import numpy as np
import pytest
import torch
from planted_streams import PICTURED, TINY, every_stream, streams
from safetensors.numpy import load, save

from teamsignals.core.errors import InputError
from teamsignals.core.settings import Network
from teamsignals.performance.network.clips import picture_uses
from teamsignals.performance.network.layers import device_of, rgb_mode
from teamsignals.performance.network.prediction import calibrate, predict, unfold
from teamsignals.performance.network.training import fit, rate_share
from teamsignals.performance.results import NetworkDescription, Trained
from teamsignals.performance.streams import Pool

LABELS = np.array([0.2, 0.4, 0.5, 0.7, 0.9])
VOICES = [
    streams(
        name,
        2100,
        2,
        start=60.0,
        signals=np.random.default_rng(name).random((2100, 2, 1), np.float32),
    )
    for name in range(5)
]


def changed(**settings):
    return TINY.model_copy(update=settings)


def same(a, b):
    return a.description == b.description and all(
        np.array_equal(a.arrays[k], b.arrays[k]) for k in a.arrays
    )


def test_a_saved_model_predicts_the_same_after_loading():
    meetings = [every_stream(name, 2) for name in range(3)]
    trained = fit(meetings, LABELS[:3], PICTURED)
    description = NetworkDescription.model_validate_json(trained.description.model_dump_json())
    loaded = Trained(description, load(save(trained.arrays)))
    scores = predict(loaded, meetings[:2])
    assert scores.tolist() == predict(trained, meetings[:2]).tolist()
    assert scores[0] != scores[1]
    with pytest.raises(InputError, match="do not fit"):
        predict(Trained(description, {"line": np.ones(2)}), meetings)


def test_an_interrupted_run_resumes_and_equals_an_unbroken_one(tmp_path):
    settings, file, epochs = changed(epochs=4, validate_every=1), tmp_path / "run", []

    def interrupt(epoch):
        if epoch.updates == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(VOICES, LABELS, settings, checkpoint=file, progress=interrupt)
    resumed = fit(VOICES, LABELS, settings, checkpoint=file, progress=epochs.append)
    assert [epoch.updates for epoch in epochs] == [6, 8]
    assert same(resumed, fit(VOICES, LABELS, settings))
    assert same(resumed, fit(VOICES, LABELS, settings, checkpoint=file, progress=interrupt))
    assert not same(resumed, fit(VOICES, LABELS, settings, checkpoint=file, seed=1))
    file.write_bytes(file.read_bytes()[:-9])
    assert same(resumed, fit(VOICES, LABELS, settings, checkpoint=file))


def test_it_stops_after_its_patience_but_not_before_its_fewest_updates_and_keeps_the_best():
    frozen = changed(learning_rate=1e-30, epochs=50, validate_every=1, patience=3, min_updates=0)
    assert len(fit(VOICES, LABELS, frozen).description.history) == 4
    trained = fit(
        VOICES,
        LABELS,
        frozen.model_copy(update={"learning_rate": 0.05, "patience": 1, "min_updates": 16}),
    )
    history, (name,) = trained.description.history, trained.description.validation
    assert 8 <= len(history) < 50
    error = abs(predict(trained, [VOICES[int(name)]])[0] - LABELS[int(name)])
    assert error == pytest.approx(min(epoch.mae for epoch in history))


def test_validation_teams_are_whole_and_teach_nothing():
    teams = [replace(meeting, team="ab"[row % 2]) for row, meeting in enumerate(VOICES)]
    assert set(fit(teams, LABELS, TINY).description.validation) in ({"0", "2", "4"}, {"1", "3"})
    last = np.arange(5) == 4
    with pytest.raises(ValueError, match="both"):
        fit(teams, LABELS, TINY, validation=last)
    other = [*VOICES[:4], replace(VOICES[4], signals=VOICES[4].signals * 9)]
    a, b = (
        fit(VOICES, LABELS, TINY, validation=last),
        fit(other, LABELS - last / 2, TINY, validation=last),
    )
    assert [name for name in a.arrays if not np.array_equal(a.arrays[name], b.arrays[name])] == [
        "line"
    ]


def test_one_team_is_too_few_and_equal_labels_are_predicted_as_they_are():
    with pytest.raises(InputError, match="two teams"):
        fit(VOICES[:1], LABELS[:1], TINY)
    assert predict(fit(VOICES, np.full(5, 0.3), TINY), VOICES[:1]) == pytest.approx(0.3, abs=0.01)


def test_the_unfolding_score_knows_no_future_and_ends_at_the_prediction():
    trained, meeting = fit(VOICES, LABELS, TINY), VOICES[0]
    times, scores = unfold(trained, meeting)
    assert times.tolist() == [95, 130, 165, 200]
    assert scores[-1] == predict(trained, [meeting])[0]
    signals = meeting.signals.copy()
    signals[1050:] *= 5
    assert (unfold(trained, replace(meeting, signals=signals))[1] == scores).tolist() == [
        1,
        1,
        0,
        0,
    ]


def test_a_whole_epoch_draws_as_many_clips_as_the_training_meetings_hold():
    trained = fit(VOICES, LABELS, changed(whole_epochs=True, epochs=1))
    assert trained.description.history[0].updates == 4 * 32 / 8 / TINY.batch


def test_time_without_pictures_counts_and_an_unfolding_score_ends_at_the_prediction():
    def filmed_in_part(name):
        meeting = every_stream(name, 2, clips=24)
        pool = meeting.pool
        return replace(meeting, pool=Pool(pool.starts[:8], None, pool.features[:, :8]))

    meetings = [filmed_in_part(name) for name in range(3)]
    trained, meeting = fit(meetings, LABELS[:3], PICTURED), meetings[0]
    late = replace(meeting, skeletons=meeting.skeletons.copy())
    late.skeletons[1000:] *= 2
    for use in picture_uses(trained.description.blueprint):
        trained.arrays["picture_use"] = np.array(use)
        score, *others = predict(trained, [meeting, late, replace(meeting, pool=None)])
        assert score not in others
        assert unfold(trained, meeting)[1][-1] == score


def test_both_networks_of_a_study_with_pictures_resume_and_report_as_one_run(tmp_path):
    meetings, file = [every_stream(name, 2) for name in range(3)], tmp_path / "run.network"
    epochs = []
    trained = fit(meetings, LABELS[:3], TINY, checkpoint=file, progress=epochs.append)
    assert [epoch.updates / epoch.planned for epoch in epochs] == [0.25, 0.5, 0.75, 1]
    assert same(trained, fit(meetings, LABELS[:3], TINY, checkpoint=file, progress=epochs.append))
    assert len(epochs) == 4


def test_the_rate_falls_by_a_cosine_or_tenfold_every_ten_epochs():
    assert [rate_share(Network(epochs=40), epoch) for epoch in (1, 21)] == pytest.approx([1, 0.5])
    steps = Network(schedule="steps")
    assert [rate_share(steps, epoch) for epoch in (10, 11, 21)] == pytest.approx([1, 0.1, 0.01])


def test_calibration_undoes_shrinkage_follows_few_teams_little_and_flattens_noise():
    rng = np.random.default_rng(0)
    labels = rng.uniform(0.1, 0.9, 200)
    shrunk = 0.5 + (labels - 0.5) / 2
    assert calibrate(shrunk, labels, 0.5, 0.05) == pytest.approx([-0.5, 2], abs=0.01)
    assert calibrate(np.array([0.5, 0.51]), np.array([0.2, 0.8]), 0.5, 0.05)[1] < 1.1
    assert calibrate(rng.permutation(labels), labels, 0.5, 0.05)[1] < 0.2


def test_a_gpu_is_taken_when_present_and_named_when_not(monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (device_of(Network()).type, rgb_mode(Network())) == ("cuda", "end-to-end")
    assert rgb_mode(Network(device="cpu")) == "frozen"
    with pytest.raises(InputError, match="mps"):
        device_of(Network(device="mps"))
