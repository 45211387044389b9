"""Check transcripts, response times and the measures and model of words on real data.

python benchmarks/words.py DATA OUT [PART ...]

The parts are formats, response, strangers and skill, which run by default, and embeddings. That
needs the package tokenizers (under 0.23), and downloads all-MiniLM-L6-v2 from Hugging Face.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import teamsignals
from teamsignals.api.run import load_study, start_run
from teamsignals.learn.vocabulary import are_words
from teamsignals.measure.tables.words import with_word_chance
from teamsignals.performance.evaluation import Labelled
from teamsignals.performance.validation import Round
from teamsignals.pipeline.meeting import gather
from teamsignals.pipeline.workers import workers_of
from teamsignals.sensing.job import Job

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from transcript_files import whisper_files

SETTINGS = "words = { use = true }\n[performance]\nstreams = []\n"
SEEDS = 20  # of the folds, and of the shuffles
ENCODER = "Xenova/all-MiniLM-L6-v2"


def with_words(data, out, name):
    """Copy a study, and turn its words on."""
    study = shutil.copytree(
        data / name, out / name, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    (study / "teamsignals.toml").write_text(
        SETTINGS + (data / name / "teamsignals.toml").read_text()
    )
    return study


def analyzed(folder):
    run = start_run("analyze", load_study([folder]), [folder], None)
    return run, run.analyze(workers_of(1, None), None).results


def formats(data, out):
    """Write a call's words in each format, and compare what comes out with the table's."""
    words = pd.read_csv(data / "longer-talk/sales-call-words.csv", keep_default_na=False)
    (study := out / "formats").mkdir(parents=True, exist_ok=True)
    rows = [("table", "turns", data / "longer-talk/sales-call-words.csv")]
    for tool in "whisperx", "whisper":
        for name, text in whisper_files(words, named=tool == "whisperx", pause=1.0).items():
            (path := study / f"{tool}-{name}").write_text(text, "utf-8")
            rows.append((path.name, "turns", path))
            if tool == "whisper" or name.endswith("tsv"):
                rows.append((path.name, "audio", data / "longer-talk/sales-call.mp3"))
    pd.DataFrame(rows, columns=["meeting", "kind", "path"]).to_csv(
        study / "recordings.csv", index=False
    )
    (study / "teamsignals.toml").write_text(SETTINGS)
    run, results = analyzed(study)
    job, truth = Job(run.study.settings, run.cache), None
    for meeting, result in zip(run.study.meetings, results, strict=True):
        said = gather(meeting, job)[1].transcripts[0].table
        truth = said if truth is None else truth
        # A word is known by its text and its number among the uses of that word.
        keyed = [
            t.set_index(["label", t.groupby("label").cumcount()])["person"] for t in (said, truth)
        ]
        right = pd.crosstab(*keyed).drop(index="", errors="ignore").max(axis=1).sum() / len(truth)
        people = result.tables.people.query("scope == 'meeting'").groupby("measure")["value"].max()
        team = result.features
        print(
            f"{meeting.name}: largest share of talk {people['speaking_share']:.3f} and of words "
            f"{people['word_share']:.3f}; {team['turns.speaker_changes.team']:.2f} changes a "
            f"minute; response time {team['turns.change_gap.team']:.3f} s; "
            f"right speaker {right:.1%}"
        )


def response(data, out):
    """Compare each conversation's response time with the plain median of its file's gaps."""
    pairs = []
    for result in analyzed(data / "connection")[1]:
        turns = pd.read_csv(result.meeting.sources[0].path).sort_values("start")
        plain = (turns["start"] - turns["end"].shift()).median()
        pairs.append((result.features["turns.change_gap.team"], plain))
    print(f"r = {np.corrcoef(np.transpose(pairs))[0, 1]:.3f} in {len(pairs)} conversations")


def strangers(data, out):
    """Test real pairs against chance, and then pairs whose halves never met."""
    study = with_words(data, out, "maptask")
    for kind in "real", "never met":
        run, results = analyzed(study)
        tables = [result.tables.pairs for result in with_word_chance(results, run.study.settings)]
        pairs = pd.concat(tables).query("signal == 'words' and scope == 'meeting'")
        table = pairs.assign(passed=(pairs["p"] <= 0.05).where(pairs["p"].notna()))
        print(kind, table.groupby("measure")[["value", "chance", "z", "passed"]].mean(), sep="\n")
        # Each giver of directions gets the follower of a dialogue in another quad.
        paths = sorted((data / "maptask/turns").iterdir())
        for path, other in zip(paths, np.roll(paths, len(paths) // 3), strict=True):
            giver, follower = (pd.read_csv(p, keep_default_na=False) for p in (path, other))
            both = [
                giver[giver["person"].str[-1] == "g"],
                follower[follower["person"].str[-1] == "f"],
            ]
            pd.concat(both).to_csv(study / "turns" / path.name, index=False)


def labelled(data, out, name):
    study = with_words(data, out, name)
    labels = teamsignals.evaluate_performance(study, out=out / f"{name}-results", jobs=1).table(
        "labels"
    )
    found = Labelled(analyzed(study)[1], labels)
    return found, found.target("performance"), found.units.numbers(labels["team"])


def ratios(inputs, labels, teams, seed):
    """Cross-validate, and give the MAE of `words` and of `selected` over the mean's."""
    round_ = Round(labels, teams, seed, 5, [], [])
    round_.take_outer(iter(()), inputs)
    errors = {name: np.nanmean(abs(values - labels)) for name, values in round_.held_out.items()}
    return {name: errors.get(name, np.nan) / errors["mean"] for name in ("words", "selected")}


def show(title, rows):
    for name, values in pd.DataFrame(rows).dropna(axis=1).items():
        print(
            f"{title}, {name}: first {values[0]:.3f}; mean {values.mean():.3f} "
            f"({values.min():.3f} to {values.max():.3f})"
        )


def skill(data, out):
    """Cross-validate on many seeds: as it is, shuffled, and on a label that follows timing."""
    for name in "maptask", "rescue":
        found, labels, teams = labelled(data, out, name)
        inputs, silent = found.inputs, found.inputs._replace(words=None, word_inputs=())
        rngs = [np.random.default_rng(seed) for seed in range(SEEDS)]
        show(name, [ratios(inputs, labels, teams, seed) for seed in range(SEEDS)])
        show(f"{name} shuffled", [ratios(inputs, r.permutation(labels), teams, 0) for r in rngs])
        timing = found.features["turns.overlap.team"].rank(pct=True).fillna(0.5).to_numpy() - 0.5
        planted = [0.5 + 0.3 * timing + rng.normal(0, 0.1, len(timing)) for rng in rngs]
        for title, given in ("with", inputs), ("without", silent):
            show(f"{name} planted, {title} words", [ratios(given, y, teams, 0) for y in planted])


def embeddings(data, out):
    """Put each meeting's mean sentence embedding in the place of the vocabulary."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    from teamsignals.performance import baselines

    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.enable_padding()
    encoder = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"))

    def embed(batch):
        encoded = tokenizer.encode_batch(batch)
        ids, mask = (np.array([getattr(e, n) for e in encoded]) for n in ("ids", "attention_mask"))
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        summed = (encoder.run(None, given)[0] * mask[..., None]).sum(axis=1)
        return summed / np.linalg.norm(summed, axis=1, keepdims=True)

    for name in "maptask", "rescue":
        found, labels, teams = labelled(data, out, name)
        paths = (result.meeting.sources[0].path for result in found.results)
        said = [pd.read_csv(path, keep_default_na=False)["text"].tolist() for path in paths]
        texts = sorted({text for meeting in said for text in meeting}, key=len)
        vectors = np.vstack([embed(texts[i : i + 64]) for i in range(0, len(texts), 64)])
        means = [pd.DataFrame(vectors, texts).loc[meeting].mean() for meeting in said]
        table = np.hstack([found.inputs.words[:, ~are_words(found.inputs.word_inputs)], means])
        inputs = found.inputs._replace(words=table, word_inputs=[""] * table.shape[1])
        for baselines._WORDS_PENALTY in 4.0, 1.0, 0.2, 0.05:
            rows = [ratios(inputs, labels, teams, seed) for seed in range(SEEDS)]
            show(f"{name}, penalty {baselines._WORDS_PENALTY}", rows)


if __name__ == "__main__":
    data, out, *parts = sys.argv[1:]
    for part in parts or ("formats", "response", "strangers", "skill"):
        globals()[part](Path(data).resolve(), Path(out).resolve())
