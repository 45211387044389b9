"""The report of `performance evaluate` and `train`: its summary, methods text and model card."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite

from teamsignals.core.errors import listing
from teamsignals.core.results import MeetingResult
from teamsignals.core.text import counted
from teamsignals.core.version import __version__
from teamsignals.learn.metrics import SHARED
from teamsignals.learn.validation import MIN_CONFORMAL_TEAMS, RESAMPLES
from teamsignals.learn.vocabulary import MIN_TEAMS, are_words, described
from teamsignals.performance.blueprint import ABLATIONS
from teamsignals.performance.results import (
    ALPHA,
    ATTRIBUTES,
    FEATURES,
    MEAN,
    MIN_UNITS,
    NETWORK,
    PERFORMANCE,
    SELECTED,
    SPARSE,
    STACK,
    WITHOUT_VITALITY,
    WORDS,
    Findings,
)
from teamsignals.performance.skill import TEST_FOLDS
from teamsignals.report.evaluation import MetricLookup, report_files, speaker_methods
from teamsignals.report.style import as_markdown, number, percent, probability
from teamsignals.report.wording import Finding

_MODELS = {
    MEAN: "the training teams' mean",
    ATTRIBUTES: "team size, task type and roles",
    FEATURES: "all measures of coordination",
    SPARSE: "the few measures that stand out",
    WORDS: "what is said: its measures, and the vocabulary",
    NETWORK: "the network, on members' behaviour over time",
    SELECTED: "a stack of these, weighted in the training teams",
}
_IMAGENET_RESNET = "an I3D inflated from an ImageNet ResNet-18"
_SIMULATED = "The study is simulated, and says nothing of real teams."


def evaluation_files(
    findings: Findings, results: Sequence[MeetingResult], failures: Mapping[str, str], trained: bool
) -> dict[str, bytes]:
    """Render the report, its methods text and its figures, by path in the results folder."""
    from teamsignals.report.performance.charts import charts  # Matplotlib is slow to load

    table = findings.tables["metrics"]
    metric, scored = MetricLookup(table), set(table["model"])
    models = [model for model in _MODELS if model in scored]
    named = findings.study.settings.performance.model
    ablations = dict(ABLATIONS.values())
    return report_files(
        "performance_evaluation.html",
        _methods(findings),
        charts(findings, metric, models),
        charts(findings, metric, models, phone=True),
        evaluation=findings,
        summary=list(summary(findings)),
        metric=metric,
        meanings=_MODELS | ({} if named == STACK else {SELECTED: f"{named}, as you named it"}),
        teams=_team_count(findings),
        few=findings.units.count < MIN_CONFORMAL_TEAMS,
        shared=SHARED in set(table["subset"]),
        ablations={model: meaning for model, meaning in ablations.items() if model in scored},
        label_rule=_label_rule(findings),
        trained=trained,
        results=results,
        failures=failures,
    )


def summary(findings: Findings) -> Iterator[Finding]:
    """State the main findings. They rest on `selected` alone, to avoid selection bias."""
    yield Finding("Skill", *_skill(findings, PERFORMANCE, "Performance"))
    if WITHOUT_VITALITY in findings.tables["labels"]:
        yield Finding(
            "No vitality", *_skill(findings, WITHOUT_VITALITY, "The label without vitality")
        )
    elif "vitality" in findings.tables["labels"]:
        detail = "Where it comes from the recordings that the models read, skill is circular."
        yield Finding("Label", "The label holds vitality alone.", detail)
    if not findings.weights:
        claim = "The prediction is the mean of the study."
    elif list(findings.weights) == [ATTRIBUTES]:
        claim = "The prediction rests on size, task and roles, and not on how a team behaves."
    else:
        shares = (f"{m} (weight {number(w)})" for m, w in findings.weights.items())
        claim = f"The prediction is the mean, adjusted by {listing(shares)}."
    if PERFORMANCE in findings.levels:
        detail = f"It is the probability of {_higher_outcome(findings)}."
    elif isfinite(findings.margin):
        detail = (
            f"Nine in ten new teams should lie within {number(findings.margin)} of their score."
        )
    else:
        detail = f"Prediction intervals need {MIN_CONFORMAL_TEAMS} {findings.units.noun}."
    if findings.study.simulated:
        detail += f" {_SIMULATED}"
    yield Finding("Model", claim, detail)
    if WORDS in findings.weights:
        yield Finding(
            "Words",
            "Part of the prediction rests on what is said.",
            "Vocabulary may tell tasks apart, such as a hard one from an easy one, rather than how "
            "well a team works. It will not carry over to other tasks.",
        )


def model_card(findings: Findings) -> dict[str, str]:
    """Write the model card, as Markdown by heading."""
    data, models, validation = map(as_markdown, _methods(findings))
    return {
        "What it predicts": f"A team's performance in a meeting, from 0 to 1. {data}",
        "Skill": "\n".join(
            as_markdown(f"- {line.claim} {line.detail}") for line in summary(findings)
        ),
        "Method": f"{models}\n\n{validation}",
        "Words that the files hold": _words_held(findings),
    }


def _words_held(findings: Findings) -> str:
    if not (count := int(are_words(findings.words).sum())):
        return "None."
    return (
        f"{counted(count, 'single word')}, each used by at least {MIN_TEAMS} teams that share no "
        "person, with its mean, spread and weight. No sentence, and nothing of who said what. "
        "Read the list in model.json before you share the model, as a name that many teams used "
        "is in it."
    )


def _skill(findings: Findings, target: str, subject: str) -> tuple[str, str]:
    """Word the claim, which rests on the permutation test, and its detail on the errors."""
    metric, units = MetricLookup(findings.tables["metrics"]), findings.units
    p = metric(target, SELECTED, "permutation_p").value
    ratio = metric(target, SELECTED, "rmse_ratio")
    tested = f"(permutation p {'' if p < 0.001 else '= '}{probability(p)})" if isfinite(p) else ""
    if units.count < MIN_UNITS:
        claim = f"{units.count} {units.noun} are too few to tell if any model has skill."
    elif not findings.study.settings.performance.permutations:
        claim = "Skill was not tested, as performance.permutations is 0."
    elif not p < ALPHA:
        claim = f"{subject} is not predicted clearly better than by the mean {tested}."
    elif ratio.value < 1:
        claim = (
            f"{subject} is predicted with {percent(1 - ratio.value)} less error than by the mean, "
            f"which is beyond chance {tested}."
        )
    else:
        claim = (
            f"{subject} is related to the inputs beyond chance {tested}, but too weakly for these "
            "predictions to beat the mean."
        )
    if target in findings.levels:
        auc, brier = (metric(target, SELECTED, name) for name in ("auc", "brier"))
        detail = (
            f"In unseen {units.unseen} the AUC is {auc.written()}. The Brier score is "
            f"{number(brier.value, 3)}, and the base rate's is "
            f"{number(metric(target, MEAN, 'brier').value, 3)}."
        )
    else:
        error, of_mean = (metric(target, model, "rmse").value for model in (SELECTED, MEAN))
        detail = (
            f"In unseen {units.unseen} the root mean squared error is {number(error, 3)} on a "
            f"scale of 0 to 1, and the mean's is {number(of_mean, 3)}: a ratio of "
            f"{ratio.written()}."
        )
    passed = [m for m in _MODELS if metric(target, m, "permutation_p").value < ALPHA]
    if passed == [ATTRIBUTES, SELECTED]:
        detail += " Only size, task and roles show skill, which says nothing of how a team behaves."
    return claim, detail


def _higher_outcome(findings: Findings) -> str:
    low, high = findings.levels[PERFORMANCE]
    return f"a label of {high:.3g} rather than {low:.3g}"


def _methods(findings: Findings) -> list[str]:
    """Write the paragraphs of a paper's methods section: data, models and validation."""
    labels = findings.tables["labels"]
    data = [
        f"We analyzed {counted(len(labels), 'meeting')} of "
        f"{counted(_team_count(findings), 'team')} with teamsignals {__version__}.",
    ]
    if findings.study.simulated:
        data.append(_SIMULATED)
    data += [*speaker_methods(findings.study), _label_rule(findings)]
    if "reliability" in findings.tables:
        rows = findings.tables["reliability"][["outcome", "alpha"]].dropna().to_numpy()
        alphas = listing(f"{number(alpha)} for {name}" for name, alpha in rows)
        agreement = f"; Krippendorff’s interval α was {alphas}" if alphas else ""
        data.append(f"Raters were averaged{agreement}.")
    if PERFORMANCE in findings.levels:
        data.append(
            f"It had two values, so the models gave the probability of "
            f"{_higher_outcome(findings)}, as linear probability models held between 0.01 and 0.99."
        )
    models = [
        "The baselines were the training mean, a ridge regression on team size, task type and "
        "roles, and both a ridge regression and a sparse one (Bayesian single-effect regression) "
        f"on {counted(findings.features, 'feature')} averaged over segments.",
        *_network(findings),
    ]
    if findings.words:
        models.insert(
            1, f"The model {WORDS} was a ridge regression on {described(findings.words)}."
        )
    return [" ".join(sentences) for sentences in (data, models, _validation(findings))]


def _validation(findings: Findings) -> Iterator[str]:
    options, units = findings.study.settings.performance, findings.units
    folds = findings.tables["selection"]["fold"].max()
    again = f", repeated {options.repeats} times" if options.repeats > 1 else ""
    if units.shared:
        yield f"Teams that shared a person were joined, which gave {units.count} {units.noun}."
    yield (
        f"We cross-validated in {folds} folds that kept {units.noun} apart{again} "
        f"(seed {options.seed})."
    )
    if options.model != STACK:
        yield f"The model {options.model} was named in advance as the one that predicts."
    elif units.count < MIN_UNITS:
        yield f"With fewer than {MIN_UNITS} {units.noun}, the prediction was the training mean."
    else:
        yield (
            "The prediction was a stacked regression: the training mean plus each model's "
            "departure from it, with weights from 0 to 1 that were fitted with shrinkage in "
            "an inner cross-validation of each training set."
        )
    yield (
        f"Metrics have 95% expanded percentile intervals from {RESAMPLES:,} resamples of "
        f"{units.noun}; rank metrics compare predictions within folds."
    )
    if options.permutations and units.count >= MIN_UNITS:
        yield (
            f"Skill was tested by permuting the labels over {units.noun} "
            f"{counted(options.permutations, 'time')}. The regressions were refitted each time, "
            f"with a fixed ridge penalty in up to {TEST_FOLDS} folds, and the statistic was the "
            "held-out reduction in squared error"
            + (" by their average." if options.model == STACK else ".")
        )
        if findings.histories:
            yield (
                "The network's out-of-fold predictions were held fixed, and their covariance with "
                "the labels was compared with a permutation distribution of doubled variance."
            )
            if options.model == STACK:
                yield "The two tests were joined by Bonferroni's correction."
    yield " ".join(_skill(findings, PERFORMANCE, "Performance"))


def _label_rule(findings: Findings) -> str:
    options = findings.study.settings.performance
    indicators: dict[str, list[str]] = {}
    for name in findings.sources:
        indicators.setdefault(options.outcomes[name].dimension, []).append(name)
    weights = {dimension: getattr(options.weights, dimension) for dimension in indicators}
    total = sum(weights.values())
    parts = (
        f"{dimension} ({', '.join(names)}; weight {number(weights[dimension] / total)})"
        for dimension, names in indicators.items()
    )
    return (
        f"The label was the weighted mean of {listing(parts)}. A dimension was the mean of its "
        "indicators, each scaled from 0 to 1 between ends that were set in advance."
    )


def _network(findings: Findings) -> Iterator[str]:
    if not findings.histories:
        yield "No network was trained, so no picture backbone ran."
        return
    network = findings.study.settings.performance.network
    streams = [
        f"{s} ({', '.join(findings.channels)})" if s == "signals" else s for s in findings.streams
    ]
    sizes = f"k = {network.latents}, λ = {network.main_weight:g}"
    if "search" in findings.tables:
        sizes = f"k and λ chosen among {len(findings.tables['search'])} pairs in the inner folds"
    yield (
        f"The multi-granularity network (preset {network.preset}; d = {network.width}, {sizes}) "
        f"read {listing(streams)}. It was trained with AdamW at a rate of "
        f"{network.learning_rate:g} in batches of {network.batch} for at most "
        f"{counted(network.epochs, 'epoch')} (half as many in the inner folds), and the best "
        "epoch was chosen on a fifth of the training teams."
    )
    resnet = "a ResNet from the study's own checkpoint" if network.checkpoint else _IMAGENET_RESNET
    yield {
        "frozen": f"Its picture backbone, {resnet}, was frozen.",
        "end-to-end": f"Its picture backbone, {resnet}, was trained end to end.",
        None: "It read no pictures, so no picture backbone ran.",
    }[findings.backbone]
    if findings.backbone and network.vet_pictures and findings.streams != ["pictures"]:
        yield (
            "A second network was trained without pictures, and was used unless they lowered the "
            "validation error by more than its standard error."
        )
        if findings.saved:
            uses = "reads pictures" if findings.saved.rgb else "reads no pictures"
            yield f"The saved network {uses}."


def _team_count(findings: Findings) -> int:
    return int(findings.tables["labels"]["team"].nunique())
