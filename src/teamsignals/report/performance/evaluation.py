"""The report of `performance evaluate` and `train`, with its methods text as a file."""

from collections.abc import Mapping, Sequence
from functools import partial

from teamsignals.core.results import MeetingResult
from teamsignals.learn.intervals import LEAST_TEAMS
from teamsignals.learn.metrics import SHARED
from teamsignals.performance.findings import MEAN, NETWORK, PERFORMANCE, SELECTED, Findings
from teamsignals.report import figures
from teamsignals.report.layout import render
from teamsignals.report.performance import charts, wording

_PARTS = {
    "ind": "each member's skeleton (F_ind)",
    "team": "the team graph (F_team)",
    "frame": "the pictures (F_frame)",
    "seq": "their sequence (F_seq)",
    "attention": "attention between members",
    "adaptive-fusion": "adaptive fusion",
    "auxiliary": "the reconstruction task",
}


def evaluation_files(
    found: Findings, results: Sequence[MeetingResult], failures: Mapping[str, str], trained: bool
) -> dict[str, bytes]:
    metric, scored = partial(wording.metric, found), set(found.tables["metrics"]["model"])
    models = [model for model in wording.MODELS if model in scored]
    held = found.tables["predictions"]
    held = held[held["target"] == PERFORMANCE]
    values = held.loc[held["model"].isin(models), ["label", "prediction"]].to_numpy()
    extent = values.min() - 0.03, values.max() + 0.03
    paragraphs = wording.methods(found)
    page = render(
        "performance_evaluation.html",
        found=found,
        findings=list(wording.summary(found)),
        metric=metric,
        models=models,
        meanings=wording.MODELS,
        teams=wording.team_count(found),
        few=wording.team_count(found) < LEAST_TEAMS,
        shared=SHARED in set(found.tables["metrics"]["subset"]),
        errors=charts.estimates(
            models,
            [metric(model, "mae")[:3] for model in models],
            [model != SELECTED for model in models],
            figures.axis("Mean absolute error, on the label's scale of 0 to 1", rangemode="tozero"),
            metric(MEAN, "mae").value,
        ),
        scatters={
            model: charts.against_labels(held[held["model"] == model], extent)
            for model in models
            if model != MEAN
        },
        ablations={n: what for p, what in _PARTS.items() if (n := f"{NETWORK}-no-{p}") in scored},
        learning=charts.learning(found.histories) if found.histories else None,
        label_rule=wording.label_rule(found),
        methods=paragraphs,
        trained=trained,
        results=results,
        failures=failures,
    )
    return {"report.html": page.encode(), "methods.txt": ("\n\n".join(paragraphs) + "\n").encode()}
