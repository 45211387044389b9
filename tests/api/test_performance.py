import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from study_folders import write_files
from talk_studies import SETTINGS, talk_study
from typer.testing import CliRunner
from video_files import read_pictures, write_video

import teamsignals
from teamsignals import InputError, TeamSignalsError
from teamsignals.cli.commands import app
from teamsignals.models import pretrained


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A study, and the model that it gives with no PyTorch."""
    folder = tmp_path_factory.mktemp("plain")
    evenness = 'speaking_evenness = { dimension = "vitality", worst = 0, best = 1 }'
    study = talk_study(folder / "talk", 24, evenness)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        return study, teamsignals.train_performance(study, out=folder / "out", jobs=1)


def test_without_pytorch_the_other_models_work_and_the_command_is_named(plain, no_torch, tmp_path):
    study, trained = plain
    errors = (
        trained.table("metrics").query("metric == 'mae'").set_index(["target", "model"])["value"]
    )
    for target in ("performance", "performance_without_vitality"):
        assert list(errors[target].index) == [
            "mean",
            "attributes",
            "features",
            "sparse",
            "selected",
        ]
        assert errors[target, "selected"] < 0.6 * errors[target, "mean"]
    assert 'pip install ".[deep]"' in trained.notes[""][0].text
    with pytest.raises(TeamSignalsError, match=r'pip install "\.\[deep\]"'):
        teamsignals.evaluate_performance(study, out=tmp_path, ablations=True)


def test_a_raw_file_is_scored_as_in_its_study_and_explained(plain, no_torch, tmp_path):
    study, trained = plain
    given = {"model": trained.folder, "out": tmp_path, "jobs": 1}
    found = teamsignals.explain_performance(
        study / "m0.csv", task_type="Easy", roles=["chair"], **given
    )
    (score,) = found.table("predictions").itertuples()
    label = trained.table("labels")["performance"][0]
    weights = json.loads((trained.folder / "model/model.json").read_bytes())["model"]["weights"]
    departures = [w * (getattr(score, model) - score.mean) for model, w in weights.items()]
    assert score.prediction == pytest.approx(score.mean + sum(departures))
    assert "trained on this meeting" in found.report.read_text("utf-8")
    assert score.low < label < score.high
    assert score.prediction > score.mean + 0.1
    sums = found.table("shap").groupby("model")["value"].sum()
    assert sums.to_dict() == pytest.approx(
        {"attributes": score.attributes, "features": score.features, "sparse": score.sparse}
    )
    unfolding = found.table("unfolding")
    assert unfolding["end"][0] == 20
    assert unfolding["prediction"].iloc[-1] == pytest.approx(score.prediction, abs=1e-12)

    options = ["--task-type", "hard", "--roles", "chair, scribe", "--jobs", 1, "--out", tmp_path]
    command = ["performance", "predict", study / "m0.csv", "--model", trained.folder, *options]
    assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    assert pd.read_csv(tmp_path / "predictions.csv")["attributes"][0] != score.attributes
    with pytest.raises(InputError, match="no task type tough; it knows easy and hard"):
        teamsignals.predict_performance(study / "m0.csv", task_type="tough", **given)


def test_a_named_model_gives_probabilities_of_a_two_valued_outcome(no_torch, tmp_path):
    study = talk_study(tmp_path / "talk", 12)
    meetings = pd.read_csv(study / "meetings.csv")
    outcome = np.where(meetings["score"] > 50, 80, 20)
    meetings.assign(score=outcome, simulated="yes").to_csv(study / "meetings.csv", index=False)
    command = ["performance", "train", study, "--model", "features", "--out", tmp_path / "model"]
    assert CliRunner().invoke(app, [*map(str, command), "--jobs", "1"]).exit_code == 0
    trained = teamsignals.open_results(tmp_path / "model")
    metrics = trained.table("metrics").set_index(["model", "metric"])["value"]
    assert metrics["selected"].to_dict() == pytest.approx(metrics["features"].to_dict())
    assert metrics["selected", "auc"] > 0.9
    assert metrics["selected", "brier"] < 0.6 * metrics["mean", "brier"]
    assert metrics["selected", "permutation_p"] < 0.05

    found = teamsignals.predict_performance(study, model=trained.folder, out=tmp_path / "o", jobs=1)
    scores = found.table("predictions")
    assert scores["prediction"].between(0.01, 0.99).all()
    assert (scores["prediction"] > 0.5).tolist() == (outcome == 80).tolist()
    assert scores["low"].isna().all()
    top = found.report.read_text("utf-8").partition("<h2>Predicted performance")[0]
    assert "trained on simulated teams" in top
    assert "trained on 12 of these 12 meetings" in top
    with pytest.raises(InputError, match=r"performance\.model is 'forest'"):
        teamsignals.evaluate_performance(study, model="forest", out=tmp_path / "o")


def test_a_meeting_that_the_model_cannot_read_gets_no_score(plain, tmp_path):
    short = write_files(tmp_path, {"t.csv": "person,start,end\nA,0,2\nB,2,5\n"}) / "t.csv"
    with pytest.raises(InputError, match=r"t cannot be scored.*needs turns.*at least 10 seconds"):
        teamsignals.predict_performance(short, model=plain[1].folder, out=tmp_path / "out")


def test_real_clips_train_and_a_raw_video_is_scored(data, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    pictures = read_pictures(data / "video" / "four-people.mp4", 4, size=(640, 360))
    raw = write_video(tmp_path / "four-people.mp4", pictures, 15)  # quicker to decode
    rows = "".join(f"{meeting},video,{raw}\n" for meeting in "abc")
    checkpoint = tmp_path / "mine.safetensors"
    shutil.copyfile(pretrained.RESNET.path(), checkpoint)
    files = {
        "recordings.csv": "meeting,kind,path\n" + rows,
        "meetings.csv": "meeting,start,end,score\na,0,2,20\nb,3,5,50\nc,6,8,90\n",
        "teamsignals.toml": SETTINGS.replace(
            "epochs", f"checkpoint = '{checkpoint}'\nvet_pictures = false\nepochs"
        ),
    }
    study = write_files(tmp_path / "clips", files)
    trained = teamsignals.train_performance(study, out=tmp_path / "model", jobs=1)
    for text in trained.folder / "methods.txt", trained.folder / "model" / "README.md":
        assert "read skeletons, pictures and signals" in text.read_text("utf-8")
        assert "own checkpoint, was frozen" in text.read_text("utf-8")
    found = teamsignals.explain_performance(raw, model=trained.folder, out=tmp_path / "out", jobs=1)
    (score,) = found.table("predictions").itertuples()
    assert score.prediction == pytest.approx(1.6 / 3)  # three teams can select only their mean
    assert "mean, so that is the prediction" in found.notes[""][0].text
    assert found.table("shap")["value"][
        found.table("shap")["model"] == "network"
    ].sum() == pytest.approx(score.network, abs=1e-5)
    attention = found.table("attention").groupby("person")["weight"].sum()
    assert attention.to_dict() == pytest.approx(
        dict.fromkeys(["P1", "P2", "P3", "P4"], 1), abs=0.01
    )
    assert found.table("moments")["weight"].sum() == pytest.approx(1, abs=1e-5)

    checkpoint.write_bytes(checkpoint.read_bytes()[:-4] + b"1234")  # one weight differs
    with pytest.raises(InputError, match=r"mine\.safetensors is not the checkpoint"):
        teamsignals.predict_performance(raw, model=trained.folder, out=tmp_path / "out", jobs=1)

    monkeypatch.setitem(sys.modules, "torch", None)
    found = teamsignals.predict_performance(raw, model=trained.folder, out=tmp_path / "out", jobs=1)
    assert np.isnan(found.table("predictions")["network"][0])


def test_gap_has_no_skill_and_selected_stays_near_the_mean(data, no_torch, tmp_path):
    study = shutil.copytree(data / "gap", tmp_path / "gap", copy_function=shutil.copyfile)
    rows = pd.read_csv(study / "recordings.csv").query("kind == 'turns'")
    rows.to_csv(study / "recordings.csv", index=False)
    metrics = teamsignals.evaluate_performance(study, out=tmp_path / "out", jobs=1).table("metrics")
    assert metrics.query("model == 'selected' and metric == 'mae_ratio'")["value"].item() < 1.05
