"""`cohesion evaluate`, `train` and `predict`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from teamsignals.api.results import PathName, Results, open_results
from teamsignals.api.run import check_model_is_safe, load_study, start_run
from teamsignals.cohesion import builtin, trained
from teamsignals.cohesion.dataset import label_source, study_targets
from teamsignals.cohesion.evaluation import evaluate_models, windows_to_try
from teamsignals.core.errors import InputError, Note
from teamsignals.core.settings import FeatureSet
from teamsignals.core.units import study_units
from teamsignals.formats.tables.writer import csv_bytes
from teamsignals.pipeline.executor import Analysis, Progress, features_by_window, part_of
from teamsignals.pipeline.workers import Workers, workers_of
from teamsignals.report.cohesion.evaluation import evaluation_files, model_card, model_skill
from teamsignals.report.cohesion.predictions import prediction_page

_PREDICTION_FILES = ("report.html", "predictions.csv")


def evaluate_cohesion(
    study: PathName,
    *,
    out: PathName | None = None,
    features: FeatureSet | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Cross-validate how well task and social cohesion are detected in unseen teams or people.

    Parameters
    ----------
    study : path
        A study with coded utterances or ratings, in at least as many teams as folds.
    out, features, jobs, cluster, progress
        As in `analyze`.

    Returns
    -------
    Results
        With a report and the tables "labels", "predictions" and "metrics", among others.

    Raises
    ------
    InputError
        If the study has no labels, or too few teams with them.

    References
    ----------
    docs/cohesion.md; the method follows
    *A Multimodal Social Signal Processing Approach to Team Interactions*. Organizational Research
    Methods, doi:10.1177/10944281231202741.

    Examples
    --------
    >>> design = teamsignals.Design(
    ...     teams=6, meetings=1, people=3, minutes=2, segment=15, kinds=("turns", "codes")
    ... )
    >>> study = teamsignals.simulate_study("teams", design)
    >>> results = teamsignals.evaluate_cohesion(study, jobs=1)
    >>> "auc" in set(results.table("metrics")["metric"])
    True
    """
    return _learn("evaluate", study, out, features, workers_of(jobs, cluster), progress)


def train_cohesion(
    study: PathName,
    *,
    out: PathName | None = None,
    features: FeatureSet | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Evaluate as `evaluate_cohesion` does, and also save a model of the whole study.

    Parameters
    ----------
    study, out, features, jobs, cluster, progress
        As in `evaluate_cohesion`.

    Returns
    -------
    Results
        Its `folder` is the `model` for `predict_cohesion` and `live`.

    References
    ----------
    docs/cohesion.md

    Examples
    --------
    >>> results = teamsignals.train_cohesion("teams", out="cohesion-model", jobs=1)
    >>> (results.folder / "model" / "model.json").is_file()
    True
    """
    return _learn("train", study, out, features, workers_of(jobs, cluster), progress)


def predict_cohesion(
    *inputs: PathName,
    model: PathName | None = None,
    out: PathName | None = None,
    each: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Score the cohesion of each segment of a study, or of one meeting's recordings.

    Parameters
    ----------
    *inputs, out, each, jobs, cluster, progress
        As in `analyze`.
    model : path, optional
        The folder that `train_cohesion` wrote. By default the built-in model gives supportive
        talk, a proxy for social cohesion, as a percentile among the AMI corpus's segments.
        For a pair it gives a score of felt connection, as a percentile among other pairs'.

    Returns
    -------
    Results
        With a report and the table "predictions".

    Raises
    ------
    InputError
        If no segment can be scored.

    References
    ----------
    docs/cohesion.md

    Examples
    --------
    >>> results = teamsignals.predict_cohesion("teams", model="cohesion-model", jobs=1)
    >>> results.table("predictions")["meeting"].nunique()
    6
    """
    user_model = None if model is None else trained.load(Path(model))
    workers = workers_of(jobs, cluster)
    study = load_study(inputs, each=each)
    if user_model:
        study = replace(study, settings=user_model.measuring(study.settings))
    run = start_run("cohesion predict", study, inputs, out)
    if model is not None:
        check_model_is_safe(model, run.folder)
    run.prepare(_PREDICTION_FILES)
    analysis = run.analyze(workers, part_of(progress, 0, 0.9), tested=False)
    if user_model:
        windows = [
            window for chosen in user_model.about.windows.values() for window in chosen.values()
        ]
        tables = features_by_window(
            study, analysis, windows, run.cache, workers, part_of(progress, 0.9, 1)
        )
        table = trained.predict(user_model, tables)
        shortfalls = trained.shortfalls(
            user_model, table, [result.meeting for result in analysis.results]
        )
    else:
        comparisons = {r.meeting.name: builtin.compare_meeting(r) for r in analysis.results}
        table = builtin.predictions(comparisons)
        shortfalls = {
            name: comparison.withheld
            for name, comparison in comparisons.items()
            if comparison.withheld
        }
    if table.empty:
        raise InputError(
            *(f"No segment can be scored. {r}" for r in dict.fromkeys(shortfalls.values()))
        )
    # The built-in model often withholds some of a meeting's segments, which is no cause for alarm.
    expected = set() if user_model else set(table["meeting"])
    analysis = _with_prediction_notes(analysis, shortfalls, expected)
    known = (
        user_model.about.trained_on(study.name, study.meetings, analysis.files)
        if user_model
        else []
    )
    page = prediction_page(
        study.name, table, analysis.results, analysis.failures, user_model, known
    )
    contents = zip(_PREDICTION_FILES, (page.encode(), csv_bytes(table)), strict=True)
    notes = study.settings.detector_notes(user_model.about.settings) if user_model else []
    model_name = user_model.about.study if user_model else "built-in"
    return run.finish(contents, analysis, notes, model=model_name)


def _learn(
    command: str,
    path: PathName,
    out: PathName | None,
    features: FeatureSet | None,
    workers: Workers,
    progress: Progress | None,
) -> Results:
    """Cross-validate the models, and for the command "train" also fit one to the whole study."""
    study = load_study([path], features=features)
    label_source(study)  # raises before any work if the study has no labels
    run = start_run(f"cohesion {command}", study, [path], out)
    if run.is_current():
        return open_results(run.folder)
    run.prepare([*_PREDICTION_FILES, "labels.csv", "metrics.csv"])
    analysis = run.analyze(workers, part_of(progress, 0, 0.5), tested=False)
    results = analysis.results
    segments = pd.concat([result.tables.segments for result in results], ignore_index=True)
    try:
        targets = study_targets(
            study, segments, [result.coding for result in results], study_units(results)
        )
    except InputError as error:  # there may be too few teams because meetings failed
        failed = [f"{name} failed: {why}" for name, why in analysis.failures.items()]
        raise InputError(*failed, *error.problems) from None
    windows = windows_to_try(study.settings)
    window_features = features_by_window(
        study, analysis, windows, run.cache, workers, part_of(progress, 0.5, 0.7)
    )
    findings = evaluate_models(
        study, results, targets, window_features, workers.cores, part_of(progress, 0.7, 1)
    )
    tables = dict(vars(findings.tables))
    if len(findings.agreement):
        tables["agreement"] = findings.agreement
    contents = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    contents |= evaluation_files(findings, results, analysis.failures, trained=command == "train")
    if command == "train":
        model = trained.train(
            study, findings.modalities, targets, model_skill(findings), analysis.files
        )
        contents |= trained.saved(model, model_card(findings, model))
    return run.finish(contents.items(), analysis, findings.notes)


def _with_prediction_notes(
    analysis: Analysis, shortfalls: dict[str, str], expected: set[str]
) -> Analysis:
    """Note why a meeting was not scored in full: urgently, unless it is among the `expected`."""
    results = []
    for result in analysis.results:
        name = result.meeting.name
        if name in shortfalls:
            note = Note("Prediction", shortfalls[name], urgent=name not in expected)
            result = replace(result, notes=[*result.notes, note])
        results.append(result)
    return replace(analysis, results=results)
