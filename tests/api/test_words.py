"""Words through the commands: both predictors, and what is kept where."""

import json
import os
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pytest
from study_folders import write_files

import teamsignals

SENTENCE = "purple walrus invoices"
SETTINGS = """
time = { segment = 30 }
cohesion = { folds = 3, repeats = 1, permutations = 0 }
[performance]
streams = []
permutations = 99
outcomes.score = { dimension = "task", worst = 0, best = 100 }
"""
ON = "[words]\nuse = true\n"


def study(folder, words=ON, teams=10):
    """Timing is random. The better a segment is rated, the more it says great, and not stuck."""
    rng, files, meetings, ratings = np.random.default_rng(0), {}, [], []
    for team, level in enumerate(np.linspace(0.15, 0.85, teams)):
        rows, levels = [], level + rng.permutation([-0.15, 0, 0.15])
        for i in range(30):
            mood = np.where(rng.random(6) < levels[i // 10], "great", "stuck")
            text = f"we think it is {' '.join(mood)} {SENTENCE if team < 4 and i == 3 else ''}"
            start = 3 * i + rng.uniform(0, 0.5)
            rows.append(f"{'AB'[i % 2]},{start:.2f},{start + rng.uniform(1.5, 2.4):.2f},{text}\n")
        files[f"m{team}.csv"] = "person,start,end,text\n" + "".join(rows)
        meetings.append(f"m{team},90,{100 * level}\n")
        ratings += [f"m{team},r,social,{v},{30 * s},{30 * s + 30}\n" for s, v in enumerate(levels)]
    tables = {
        "recordings.csv": "meeting,kind,path\n" + "".join(f"{n[:-4]},turns,{n}\n" for n in files),
        "meetings.csv": "meeting,end,score\n" + "".join(meetings),
        "ratings.csv": "meeting,rater,item,value,start,end\n" + "".join(ratings),
        "teamsignals.toml": SETTINGS + words,
    }
    return write_files(folder, files | tables)


def contents(folder):
    """All bytes under `folder`, with archives unpacked."""
    found = []
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        if is_zipfile(path):
            with ZipFile(path) as archive:
                found += map(archive.read, archive.namelist())
        else:
            found.append(path.read_bytes())
    return b" ".join(found)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAMSIGNALS_CACHE", str(tmp_path / "cache"))


def test_performance_learns_a_planted_vocabulary_and_saves_only_shared_words(tmp_path):
    folder = study(tmp_path / "study")
    trained = teamsignals.train_performance(folder, out=tmp_path / "model", jobs=1)
    ratio = trained.table("metrics").query("metric == 'mae_ratio'").set_index("model")["value"]
    assert ratio["words"] < 0.6 < ratio["features"]
    assert ratio["selected"] < 0.7
    inputs = json.loads((trained.folder / "model/model.json").read_text())["model"]["words"]
    assert "word: great" in inputs
    assert b"walrus" not in contents(trained.folder)
    assert SENTENCE.encode() not in contents(os.environ["TEAMSIGNALS_CACHE"])
    assert "may tell tasks apart" in trained.report.read_text("utf-8")

    files = folder / "m0.csv", folder / "m9.csv"
    scored = teamsignals.explain_performance(
        *files, each=True, model=trained.folder, out=tmp_path / "new", jobs=1
    )
    worst, best = scored.table("predictions")["words"]
    assert worst < 0.3 < 0.7 < best
    shap = scored.table("shap").query("model == 'words'").groupby("meeting")["value"].sum()
    assert shap.tolist() == pytest.approx([worst, best])
    # A study must ask for words itself.
    unasked = study(tmp_path / "unasked", "")
    scored = teamsignals.predict_performance(
        unasked, model=trained.folder, out=tmp_path / "no", jobs=1
    )
    assert scored.table("predictions")["words"].isna().all()
    assert any("use = true" in note.text and note.urgent for note in scored.notes["m0"])


def test_words_stand_beside_fused_and_are_dropped_by_default(tmp_path):
    off = teamsignals.evaluate_cohesion(study(tmp_path / "off", ""), out=tmp_path / "a", jobs=1)
    assert b"stuck" not in contents(os.environ["TEAMSIGNALS_CACHE"]) + contents(off.folder)
    on = teamsignals.train_cohesion(study(tmp_path / "on"), out=tmp_path / "b", jobs=1)
    metrics = on.table("metrics")
    assert metrics.query("model == 'words' and metric == 'auc_pooled'")["value"].item() > 0.75
    assert metrics.query("model != 'words'").reset_index(drop=True).equals(off.table("metrics"))
    assert "Codes are made from words" in on.report.read_text("utf-8")
    assert b"walrus" not in contents(on.folder)
    assert b"stuck" not in contents(on.folder / "model")


def test_forget_erases_a_meetings_words_and_the_chance_that_drew_on_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = study(tmp_path / "study", teams=5)
    results = teamsignals.analyze(folder, jobs=1)

    def pairs():
        return teamsignals.open_results(results.folder).table("pairs").query("signal == 'words'")

    assert pairs().query("scope == 'meeting'")["chance"].notna().all()
    assert b"walrus" not in contents(results.folder)
    assert b"walrus" in contents(tmp_path / "cache")
    teamsignals.forget(folder, meetings=["m0", "m1", "m2", "m3"])
    assert b"walrus" not in contents(tmp_path / "cache")
    assert pairs()["chance"].isna().all()
    assert pairs()["value"].notna().any()
