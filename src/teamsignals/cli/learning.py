"""The commands that learn from a study: `relate`, `cohesion` and `performance`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import teamsignals
from teamsignals.cli.options import (
    Cluster,
    Each,
    Features,
    Inputs,
    Jobs,
    Out,
    Roles,
    StudyFolder,
    TaskType,
    split_roles,
)
from teamsignals.cli.printing import finish, showing_progress, warn

cohesion = typer.Typer(no_args_is_help=True, help="Detect task and social cohesion.")
performance = typer.Typer(no_args_is_help=True, help="Predict how well a team performs.")

_Ablations = Annotated[
    bool, Option("--ablations", help="Also train the network without each part.")
]
_Search = Annotated[bool, Option("--search", help="Choose the network's λ and k in inner folds.")]
_Named = Annotated[
    Literal["stack", "mean", "attributes", "features", "sparse", "words", "network"] | None,
    Option(help="What predicts: the stack of all models, or one of them.", show_default="stack"),
]
_Model = Annotated[Path, Option(help="The folder that train wrote.", metavar="DIR")]


def relate(
    study: StudyFolder,
    to: Annotated[
        list[str],
        Option(help="A column of meetings.csv, or an item of ratings.csv.", metavar="NAME"),
    ],
    control: Annotated[
        list[str] | None,
        Option(help="Also adjust for this column, item or measure.", metavar="NAME"),
    ] = None,
    measure: Annotated[
        list[str] | None,
        Option(help="Also test this measure, named as in features.csv.", metavar="NAME"),
    ] = None,
    out: Out = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Find how the measures go with an outcome, a rating or a condition.

    --to, --control and --measure may each be given several times.
    """
    with showing_progress("Analyzing") as progress:
        results = teamsignals.relate(
            study,
            to,
            control=control or (),
            measure=measure or (),
            out=out,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    finish(results)


@cohesion.command("evaluate")
def evaluate_cohesion(
    study: StudyFolder,
    out: Out = None,
    features: Features = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Find how well cohesion is detected in unseen teams, beyond the clock."""
    with showing_progress("Evaluating") as progress:
        results = teamsignals.evaluate_cohesion(
            study, out=out, features=features, jobs=jobs, cluster=cluster, progress=progress
        )
    finish(results)


@cohesion.command("train")
def train_cohesion(
    study: StudyFolder,
    out: Out = None,
    features: Features = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Evaluate, and save a model of the whole study."""
    with showing_progress("Training") as progress:
        results = teamsignals.train_cohesion(
            study, out=out, features=features, jobs=jobs, cluster=cluster, progress=progress
        )
    warn(f"To use the model: teamsignals cohesion predict INPUT --model {results.folder}")
    finish(results)


@cohesion.command("predict")
def predict_cohesion(
    inputs: Inputs,
    model: Annotated[
        Path | None,
        typer.Option(help="The folder that train wrote.", show_default="built-in", metavar="DIR"),
    ] = None,
    out: Out = None,
    each: Each = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Score every segment, with your model or the built-in one."""
    with showing_progress("Predicting") as progress:
        results = teamsignals.predict_cohesion(
            *inputs, model=model, out=out, each=each, jobs=jobs, cluster=cluster, progress=progress
        )
    finish(results)


@performance.command("evaluate")
def evaluate_performance(
    study: StudyFolder,
    out: Out = None,
    ablations: _Ablations = False,
    search: _Search = False,
    model: _Named = None,
    features: Features = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Find how well performance is predicted in unseen teams."""
    with showing_progress("Evaluating") as progress:
        results = teamsignals.evaluate_performance(
            study,
            out=out,
            ablations=ablations,
            search=search,
            model=model,
            features=features,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    finish(results)


@performance.command("train")
def train_performance(
    study: StudyFolder,
    out: Out = None,
    ablations: _Ablations = False,
    search: _Search = False,
    model: _Named = None,
    features: Features = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Evaluate, and save a model of the whole study. An interrupted run resumes."""
    with showing_progress("Training") as progress:
        results = teamsignals.train_performance(
            study,
            out=out,
            ablations=ablations,
            search=search,
            model=model,
            features=features,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    warn(f"To use the model: teamsignals performance predict INPUT --model {results.folder}")
    finish(results)


@performance.command("predict")
def predict_performance(
    inputs: Inputs,
    model: _Model,
    out: Out = None,
    task_type: TaskType = "",
    roles: Roles = "",
    unfold: Annotated[bool, Option("--unfold", help="Also give the score over time.")] = False,
    each: Each = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Score each meeting, with a 90% interval."""
    with showing_progress("Predicting") as progress:
        results = teamsignals.predict_performance(
            *inputs,
            model=model,
            out=out,
            task_type=task_type,
            roles=split_roles(roles),
            unfold=unfold,
            each=each,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    finish(results)


@performance.command("explain")
def explain_performance(
    inputs: Inputs,
    model: _Model,
    out: Out = None,
    task_type: TaskType = "",
    roles: Roles = "",
    each: Each = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Score each meeting, and show what the score rests on."""
    with showing_progress("Explaining") as progress:
        results = teamsignals.explain_performance(
            *inputs,
            model=model,
            out=out,
            task_type=task_type,
            roles=split_roles(roles),
            each=each,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    finish(results)
