"""`performance evaluate`, `train`, `predict` and `explain`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pandas as pd

from teamsignals.api.results import PathName, Results, open_results
from teamsignals.api.run import check_model_is_safe, load_study, start_run, study_folder
from teamsignals.core.cache import named_files
from teamsignals.core.errors import InputError, Note, TeamSignalsError
from teamsignals.core.pace import Slowdown, Stages
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import FeatureSet, PerformanceModel
from teamsignals.core.study import Study
from teamsignals.formats.tables.writer import csv_bytes
from teamsignals.performance import label as outcomes
from teamsignals.performance.baselines import Profile
from teamsignals.performance.evaluation import Labelled, evaluate, evaluation_tables, whole_model
from teamsignals.performance.fits import (
    NEEDS_DEEP,
    Trainer,
    has_deep,
    study_plan,
    trainer_of,
    training_seconds,
)
from teamsignals.performance.importance import importance_tables
from teamsignals.performance.label import check_enough, check_independent, composite, general_scales
from teamsignals.performance.model import check_checkpoint, load, serialise
from teamsignals.performance.results import (
    FEATURES,
    MEAN,
    NETWORK,
    SPARSE,
    WORDS,
    Explained,
    Findings,
)
from teamsignals.performance.scoring import (
    Scoring,
    explain,
    explanation_tables,
    model_plan,
    model_settings,
    trained_on_notes,
)
from teamsignals.performance.store import Stored, store_streams, study_channels
from teamsignals.performance.validation import most_epochs
from teamsignals.pipeline.executor import Progress, part_of
from teamsignals.pipeline.workers import Workers, workers_of
from teamsignals.report.performance.evaluation import evaluation_files, model_card, summary
from teamsignals.report.performance.scores import score_files

_ALWAYS_WRITTEN = ("report.html", "labels.csv", "predictions.csv", "metrics.csv")
_NO_STREAMS = (
    '--ablations, --search and the model "network" need the network; remove '
    "performance.streams = []."
)

# Rough costs, for the time left until a stage has begun and is timed.
_ANALYSIS_SHARE = 0.8  # of the time to analyze the meetings and store their streams
_ANALYSIS_SHARE_WITH_PICTURES = 0.5
_SECONDS_TO_FINISH = {"evaluate": 0.05, "train": 0.2}  # for each meeting, after the networks


def evaluate_performance(
    study: PathName,
    *,
    out: PathName | None = None,
    ablations: bool = False,
    search: bool = False,
    model: PerformanceModel | None = None,
    features: FeatureSet | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Cross-validate how well performance is predicted in unseen teams.

    Parameters
    ----------
    study : path
        A study of at least three teams, whose settings name its outcomes.
    ablations : bool
        Also train the network without each of its parts.
    search : bool
        Choose the network's λ and k in inner folds.
    model : str, optional
        What `selected` is, in place of the setting `performance.model`: "stack", or one of "mean",
        "attributes", "features", "sparse", "words" and "network".
    out, features, jobs, cluster, progress
        As in `analyze`.

    Returns
    -------
    Results
        With a report and the tables "labels", "predictions" and "metrics", among others.

    Raises
    ------
    InputError
        If too few teams have outcomes.
    TeamSignalsError
        If `ablations` or `search` is asked for without the network, which needs PyTorch.

    References
    ----------
    docs/performance.md; the network follows
    *Modeling Internal Nonverbal Communication Patterns and Predicting Team Performance via
    Video-Based Behavioral Representation Learning*.

    Examples
    --------
    An empty list of streams leaves out the network, which takes minutes.

    >>> design = teamsignals.Design(teams=5, meetings=1, people=3, minutes=2, kinds=("turns",))
    >>> study = teamsignals.simulate_study("scored", design)
    >>> _ = (study / "teamsignals.toml").write_text('''
    ... [performance]
    ... streams = []
    ... outcomes.task_score = { dimension = "task", worst = 0, best = 100 }
    ... ''')
    >>> results = teamsignals.evaluate_performance(study, jobs=1)
    >>> results.table("metrics")["model"].unique().tolist()
    ['mean', 'attributes', 'features', 'sparse', 'selected']
    """
    workers = workers_of(jobs, cluster)
    return _learn("evaluate", study, out, ablations, search, model, features, workers, progress)


def train_performance(
    study: PathName,
    *,
    out: PathName | None = None,
    ablations: bool = False,
    search: bool = False,
    model: PerformanceModel | None = None,
    features: FeatureSet | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Evaluate as `evaluate_performance` does, and also save a model of the whole study.

    An interrupted run resumes from its checkpoints.

    Parameters
    ----------
    study, out, ablations, search, model, features, jobs, cluster, progress
        As in `evaluate_performance`.

    Returns
    -------
    Results
        Its `folder` is the `model` for `predict_performance`, `explain_performance` and `live`.

    References
    ----------
    docs/performance.md

    Examples
    --------
    >>> results = teamsignals.train_performance("scored", out="performance-model", jobs=1)
    >>> (results.folder / "model" / "model.json").is_file()
    True
    """
    workers = workers_of(jobs, cluster)
    return _learn("train", study, out, ablations, search, model, features, workers, progress)


def predict_performance(
    *inputs: PathName,
    model: PathName,
    out: PathName | None = None,
    task_type: str = "",
    roles: Sequence[str] = (),
    unfold: bool = False,
    each: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Score each meeting of a study, or one meeting's recordings, with a 90% interval.

    Parameters
    ----------
    *inputs, out, each, jobs, cluster, progress
        As in `analyze`.
    model : path
        The folder that `train_performance` wrote.
    task_type : str
        The task, for meetings whose tables give none.
    roles : sequence of str
        Each member's role, for meetings whose tables give none.
    unfold : bool
        Also give the score over time, in the table "unfolding".

    Returns
    -------
    Results
        With a report and the table "predictions".

    Raises
    ------
    InputError
        If the model does not know the task type or a role, or no meeting can be scored.

    References
    ----------
    docs/performance.md

    Examples
    --------
    >>> results = teamsignals.predict_performance("pilot", model="performance-model", jobs=1)
    >>> results.table("predictions")["meeting"].tolist()
    ['sim-A-1']
    """
    profile = Profile(0, task_type, tuple(roles))
    return _score(
        "predict", inputs, model, out, profile, unfold, each, workers_of(jobs, cluster), progress
    )


def explain_performance(
    *inputs: PathName,
    model: PathName,
    out: PathName | None = None,
    task_type: str = "",
    roles: Sequence[str] = (),
    each: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Score as `predict_performance` does, and also show what each score rests on.

    Parameters
    ----------
    *inputs, model, out, task_type, roles, each, jobs, cluster, progress
        As in `predict_performance`.

    Returns
    -------
    Results
        With a report, the tables "predictions" and "unfolding", and those of the explanation.

    References
    ----------
    docs/performance.md

    Examples
    --------
    >>> results = teamsignals.explain_performance("pilot", model="performance-model", jobs=1)
    >>> results.table("unfolding")["meeting"].unique().tolist()
    ['sim-A-1']
    """
    profile = Profile(0, task_type, tuple(roles))
    return _score(
        "explain", inputs, model, out, profile, True, each, workers_of(jobs, cluster), progress
    )


def _learn(
    command: str,
    path: PathName,
    out: PathName | None,
    ablations: bool,
    search: bool,
    named: PerformanceModel | None,
    features: FeatureSet | None,
    workers: Workers,
    progress: Progress | None,
) -> Results:
    """Cross-validate the models, and for the command "train" also fit one to the whole study."""
    train, slowdown = command == "train", Slowdown()
    study = load_study([path], features=features)
    if named is not None:
        study = replace(study, settings=study.settings.changed(performance={"model": named}))
    options, indicators = study.settings.performance, outcomes.study_indicators(study)
    use_network = bool(options.streams) and has_deep()
    if (ablations or search or options.model == NETWORK) and not use_network:
        raise TeamSignalsError(NEEDS_DEEP if options.streams else _NO_STREAMS)
    checkpoint = named_files(options.network.checkpoint)
    run_options = ablations, search, use_network, list(checkpoint.values())
    run = start_run(f"performance {command}", study, [path], out, *run_options)
    if run.is_current():
        return open_results(run.folder)
    study, notes = _with_outcomes(study, indicators)
    run.prepare(_ALWAYS_WRITTEN)
    watch = ExitStack()
    watch.enter_context(run.cache.watching(checkpoint))

    plan = study_plan(study, use_network, any(i.source == outcomes.SMILING for i in indicators))
    progress = progress or (lambda share: None)
    stages, finishing = Stages(progress), _SECONDS_TO_FINISH[command] * len(study.meetings)
    training = 0.0
    if use_network:
        targets = 2 if any(i.outcome.dimension == "vitality" for i in indicators) else 1
        epochs = most_epochs(options, targets, ablations=ablations, search=search)
        epochs += train * options.network.epochs
        training = slowdown.so_far() * training_seconds(epochs, study, plan, workers)
    preparing = stages.begin(later=training + finishing)
    analyzed = 1.0
    if use_network or plan.smiling:
        analyzed = _ANALYSIS_SHARE_WITH_PICTURES if plan.rgb else _ANALYSIS_SHARE
    analysis = replace(run, study=study).analyze(
        workers, part_of(preparing, 0, analyzed), tested=False
    )
    if use_network and "signals" in options.streams:
        plan = plan._replace(channels=tuple(study_channels(analysis.results)))
    stored: dict[str, Stored] = {}
    if use_network or plan.smiling:
        stored = store_streams(
            study, analysis, plan, run.cache, workers, part_of(preparing, analyzed, 1)
        )

    results = {result.meeting.name: result for result in analysis.results}
    meetings = [result.meeting for result in analysis.results]
    labels, lacking = composite(
        meetings, _with_measured_values(indicators, results, stored), options.weights
    )
    failed = [Note(name, f"Failed. {why}") for name, why in analysis.failures.items()]
    notes += lacking
    check_enough(labels, [*failed, *notes])
    data = Labelled([results[name] for name in labels["meeting"]], labels)
    check_independent(data.units)
    streams = [stored[name] for name in labels["meeting"]] if use_network else []
    trainer = trainer_of(streams, data.inputs.attributes, options.network, run.cache, workers)
    notes += general_scales(meetings, indicators)
    notes += [*data.notes(study.settings), *_network_notes(study, use_network, trainer)]
    if (options.model == NETWORK and not trainer) or (
        options.model in (FEATURES, SPARSE) and data.features.empty
    ):
        subject = "Network" if options.model == NETWORK else "Features"
        raise InputError(
            f"The model {options.model} has nothing to learn from; name another.",
            *(note.text for note in notes if note.subject == subject),
        )
    if options.model == WORDS and not data.saved_inputs.word_inputs:
        raise InputError(
            "The model words has nothing to learn from. It needs transcripts, and use = true in "
            "the section [words] of teamsignals.toml."
        )
    evaluation = evaluate(
        data,
        study.settings,
        trainer,
        ablations=ablations,
        search=search,
        final=train,
        progress=stages.begin(later=finishing),
    )

    tables = evaluation_tables(data, evaluation)
    if len(alphas := outcomes.reliability(run.study, indicators)):
        tables["reliability"] = alphas
    findings = Findings(
        study,
        tables,
        sources={indicator.name: indicator.source for indicator in indicators},
        streams=[name for name in options.streams if any(name in s.holds for s in streams)],
        channels=list(plan.channels),
        attributes=data.vocabulary.names,
        features=data.features.shape[1],
        histories=evaluation.histories,
        backbone=evaluation.backbone,
        saved=evaluation.network.description.blueprint if evaluation.network else None,
        units=data.units,
        levels=data.levels,
        weights=evaluation.weights,
        margin=evaluation.margin,
        notes=notes,
        words=data.saved_inputs.word_inputs,
    )
    contents: dict[str, bytes] = {}
    if train:
        files = {**run.files, **analysis.files}
        model = whole_model(data, findings, evaluation, trainer, list(summary(findings)), files)
        notes = [*notes, *model.about.notes()]
        contents |= serialise(model, model_card(findings))
        if trainer:
            tables |= importance_tables(model, trainer.opened(), data.results)
    contents |= {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    contents |= evaluation_files(findings, analysis.results, analysis.failures, train)
    watch.close()  # raises if the checkpoint is not the one in the run's key
    written = run.finish(
        contents.items(), analysis, notes, selected=list(findings.weights) or [MEAN]
    )
    if trainer:
        trainer.drop_old_checkpoints()
    progress(1.0)
    return written


def _with_outcomes(
    study: Study, indicators: Sequence[outcomes.Indicator]
) -> tuple[Study, list[Note]]:
    """Drop the meetings whose tables lack an outcome, so that they are not decoded."""
    given = [indicator for indicator in indicators if not indicator.measured]
    if not given:
        return study, []
    labels, notes = composite(study.meetings, given, study.settings.performance.weights)
    check_enough(labels, notes, final=len(given) == len(indicators))
    kept = set(labels["meeting"])
    return replace(study, meetings=tuple(m for m in study.meetings if m.name in kept)), notes


def _with_measured_values(
    indicators: Sequence[outcomes.Indicator],
    results: Mapping[str, MeetingResult],
    stored: Mapping[str, Stored],
) -> list[outcomes.Indicator]:
    """Fill in the indicators that are measured from the recordings, and not given in a table."""
    values = {
        outcomes.EVENNESS: {name: outcomes.speaking_evenness(results[name]) for name in results},
        outcomes.SMILING: {name: streams.smiling for name, streams in stored.items()},
    }
    return [i._replace(values=values.get(i.source, i.values)) for i in indicators]


def _network_notes(study: Study, use_network: bool, trainer: Trainer | None) -> list[Note]:
    """Say why the network was left out, if the settings ask for it."""
    if trainer or not study.settings.performance.streams:
        return []
    too_few_teams = "It needs three teams with any of the streams in performance.streams."
    return [
        Note("Network", f"Left out. {too_few_teams if use_network else NEEDS_DEEP}", urgent=True)
    ]


def _score(
    command: str,
    inputs: Sequence[PathName],
    path: PathName,
    out: PathName | None,
    profile: Profile,
    unfold: bool,
    each: bool,
    workers: Workers,
    progress: Progress | None,
) -> Results:
    """Apply the model at `path` to every meeting, and for the command "explain" explain it."""
    model = load(Path(path))
    if problems := list(model.about.vocabulary.unknown_attributes(profile)):
        raise InputError(*problems)
    notes = list(model.about.notes())
    if (plan := model_plan(model)) and not has_deep():
        if NETWORK in model.about.blend:
            raise TeamSignalsError(NEEDS_DEEP)
        plan = None
        notes.append(Note("Network", f"Left out. {NEEDS_DEEP}", urgent=command == "explain"))
    study = load_study(inputs, each=each)
    if plan and any(meeting.of_kind("video") for meeting in study.meetings):
        check_checkpoint(model)
    settings = model_settings(model, study.settings)
    if model.about.words and not any(study_folder(path).is_dir() for path in inputs):
        # Loose files have no settings in which to ask for words, so naming such a model does.
        settings = settings.changed(words={"use": True})
    notes += settings.detector_notes(model.about.settings)
    study = replace(study, settings=settings)
    run = start_run(f"performance {command}", study, inputs, out)
    check_model_is_safe(path, run.folder)
    run.prepare(("report.html", "predictions.csv"))
    analysis = run.analyze(workers, part_of(progress, 0, 0.5), tested=False)
    streaming = part_of(progress, 0.5, 0.8)
    stored = store_streams(study, analysis, plan, run.cache, workers, streaming) if plan else {}

    parts: dict[str, list[pd.DataFrame]] = {}
    explained: dict[str, Explained] = {}
    results, failures = [], dict(analysis.failures)
    for done, result in enumerate(analysis.results, 1):
        name = result.meeting.name
        scoring = Scoring(model, result, stored.get(name), profile.task, profile.roles)
        if scoring.whole["prediction"].isna().all():
            failures[name] = f"{name} cannot be scored. {' '.join(scoring.lacks())}"
            continue
        tables = {"predictions": scoring.whole}
        if unfold:
            tables["unfolding"] = scoring.unfolding()
        if command == "explain":
            explained[name] = explain(scoring)
            tables |= explanation_tables(name, explained[name])
        for key, table in tables.items():
            parts.setdefault(key, []).append(table)
        results.append(scoring.noted())
        part_of(progress, 0.8, 1)(done / len(analysis.results))
    if not results:
        raise InputError(*failures.values())
    analysis = replace(analysis, results=results, failures=failures)
    notes += trained_on_notes(model.about, study.name, results, {**run.files, **analysis.files})
    tables = {key: pd.concat(rows, ignore_index=True) for key, rows in parts.items()}
    contents = {f"{key}.csv": csv_bytes(table) for key, table in tables.items()}
    contents |= score_files(study.name, model.about, tables, explained, results, failures, notes)
    return run.finish(contents.items(), analysis, notes, model=model.about.study)
