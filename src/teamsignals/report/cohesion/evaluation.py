"""The report of `cohesion evaluate` and `train`: its summary, methods text and model card."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite

from teamsignals.cohesion.dataset import CLOCK, FUSED, INTERACTIONS, JOINT, MEAN, PLAIN, WORDS
from teamsignals.cohesion.evaluation import Findings
from teamsignals.cohesion.fusion import INNER_FOLDS
from teamsignals.cohesion.trained import Model
from teamsignals.cohesion.validation import mix_name, mixes
from teamsignals.core.errors import listing
from teamsignals.core.results import MeetingResult
from teamsignals.core.terms import CROSS
from teamsignals.core.text import counted
from teamsignals.core.version import __version__
from teamsignals.learn.linear import CLIP_SD
from teamsignals.learn.metrics import ALL, SHARED
from teamsignals.learn.validation import MIN_CONFORMAL_TEAMS, RESAMPLES
from teamsignals.learn.vocabulary import described
from teamsignals.report.evaluation import Metric, MetricLookup, report_files, speaker_methods
from teamsignals.report.style import as_markdown, number, probability
from teamsignals.report.wording import Finding

_ALPHA = 0.05  # the significance level, by convention
_BASELINES = "An AUC of 0.5 is chance. The clock is a model of the time within the meeting alone."
_WORDS_APART = (
    "Codes are made from words, and raters hear them, so a model of words partly reads the label "
    "itself and says nothing of nonverbal behaviour."
)
_OF_VALUES = ("mae", "rmse", "r2", "spearman")  # metrics of the continuous targets


class _Metrics(MetricLookup):
    """Finds the regressions, whose target is such as social_share, under the label's name."""

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings.tables.metrics)
        self._unit = findings.targets.unit

    def __call__(self, target: str, model: str, name: str, subset: str = ALL) -> Metric:
        if model in (JOINT, MEAN) or name in _OF_VALUES:
            target = f"{target}_{self._unit}"
        return super().__call__(target, model, name, subset)


def evaluation_files(
    findings: Findings,
    results: Sequence[MeetingResult],
    failures: Mapping[str, str],
    *,
    trained: bool,
) -> dict[str, bytes]:
    """Render the report, its methods text and its figures, by path in the results folder."""
    from teamsignals.report.cohesion import charts  # Matplotlib is slow to load

    metric = _Metrics(findings)
    windows = findings.tables.tuning.dropna().groupby(["model", "target"], sort=False)["window"]
    return report_files(
        "cohesion_evaluation.html",
        _methods(findings),
        charts.charts(findings, metric),
        phone_charts=charts.charts(findings, metric, phone=True),
        evaluation=findings,
        metric=metric,
        summary=list(summary(findings)),
        baselines=_BASELINES,
        label_rule=_label_rule(findings),
        most_curves=charts.MOST_CURVES,
        largest_weights=charts.LARGEST_WEIGHTS,
        windows={key: chosen.value_counts(normalize=True).to_dict() for key, chosen in windows},
        coverage=findings.tables.modalities.set_index(["meeting", "modality"])["present"].to_dict(),
        teams_named=any(meeting.team != meeting.name for meeting in findings.study.meetings),
        few=findings.group_count < MIN_CONFORMAL_TEAMS,
        trained=trained,
        results=results,
        failures=failures,
    )


def summary(findings: Findings) -> Iterator[Finding]:
    """State the main findings. They rest on the fused model alone, to avoid selection bias."""
    metric = _Metrics(findings)
    yield from _classifier_skill(findings, metric, FUSED)
    gains = {t: metric(t, FUSED, "auc_gain", SHARED) for t in findings.target_names}
    if gains := {target: gain for target, gain in gains.items() if isfinite(gain.value)}:
        better = [target for target, gain in gains.items() if gain.low > 0]
        claim = "Fusion was not clearly better than the best single modality."
        if better:
            claim = f"Fusion beat the best single modality for {listing(better)} cohesion."
        changes = "; ".join(f"{t} {gain.written(3, signed=True)}" for t, gain in gains.items())
        yield Finding("Fusion", claim, f"Change in AUC on segments with every modality: {changes}.")
    if WORDS in findings.modalities:
        aucs = (f"{t} {metric(t, WORDS, 'auc').written()}" for t in findings.target_names)
        claim = "Words stand beside the nonverbal models, and are never fused with them."
        yield Finding("Words", claim, f"{_WORDS_APART} Their AUC: {'; '.join(aucs)}.")


def model_skill(findings: Findings) -> dict[str, list[Finding]]:
    """State how well a saved model's outputs did: `FUSED`, and from each mix of modalities."""
    metric, by_mix = _Metrics(findings), MetricLookup(findings.joint_by_mix)
    joint = MetricLookup(findings.tables.metrics)
    skill = {
        FUSED: [*_classifier_skill(findings, metric, FUSED), *_joint_skill(findings, joint, JOINT)]
    }
    for mix in map(mix_name, mixes(findings.fused)):
        skill[mix] = [
            *_classifier_skill(findings, metric, mix),
            *_joint_skill(findings, by_mix, mix),
        ]
    return skill


def _classifier_skill(findings: Findings, metric: MetricLookup, model: str) -> Iterator[Finding]:
    """State what a model adds to the clock. A claim needs both the test and the interval."""
    unseen = f"in unseen {findings.targets.unseen}"
    scopes = {
        "": ("", "High and low segments", "high and low segments"),
        "_within": (
            " within meetings",
            "A meeting's high and low segments",
            "a meeting's high and low segments",
        ),
    }
    for target in findings.target_names:
        for scope, (where, subject, kinds) in scopes.items():
            auc, clock, gain = (
                metric(target, model, f"auc{scope}{part}")
                for part in ("", "_of_clock", "_over_clock")
            )
            p = metric(target, model, f"permutation_p{scope}").value
            if not isfinite(auc.value):
                continue
            if not isfinite(p):
                claim = "Not tested against chance."
            elif p <= _ALPHA and gain.low > 0:
                claim = f"{subject} were told apart better than chance, {unseen}, beyond the clock."
            elif p <= _ALPHA and gain.value > 0:
                claim = "The model may add to the clock, but the evidence is weak."
            else:
                claim = f"This study does not show that {kinds} can be told apart beyond the clock."
            detail = (
                f"{unseen.capitalize()}, adding the model to the clock changes the AUC by "
                f"{gain.written(signed=True)}"
                f"{f'; p = {probability(p)}' if isfinite(p) else ''}. Alone, the clock scores "
                f"{number(clock.value)} and the model {auc.written()}."
            )
            yield Finding(f"{target.capitalize()}{where}", claim, detail)


def _joint_skill(findings: Findings, metric: MetricLookup, model: str) -> Iterator[Finding]:
    """State whether the continuous predictions beat both the mean and the clock."""
    unit = findings.targets.unit
    for target in findings.target_names:
        error, over_mean, over_clock = (
            metric(f"{target}_{unit}", model, name)
            for name in ("mae", "mae_gain", "mae_over_clock")
        )
        if not error.n:
            continue
        claim = "Not clearly closer than always predicting the mean."
        if over_mean.low > 0:
            also = "and" if over_clock.low > 0 else "but not clearly closer"
            claim = f"Closer than always predicting the mean, {also} than the clock."
        of_mean, of_clock = (
            number(error.value + gain.value, 3) for gain in (over_mean, over_clock)
        )
        yield Finding(
            f"{target.capitalize()} {unit}",
            claim,
            f"Mean absolute error {error.written(3)}, beside the mean's {of_mean} and the "
            f"clock's {of_clock}.",
        )


def model_card(findings: Findings, model: Model) -> dict[str, str]:
    """Write the model card, as Markdown by heading."""
    skill = ["{}: {} {}".format(*line) for line in model.about.skill]
    sections = {
        "Use": [
            f"Trained on the study {findings.study.name}. For each segment it gives the "
            f"probability of high rather than low {listing(findings.target_names)} cohesion, by "
            f"that study's quarters, and the expected {findings.targets.unit}. It uses whichever "
            f"of {listing(model.about.features)} a meeting has. The 90% intervals need "
            f"{MIN_CONFORMAL_TEAMS} training {findings.targets.group_noun}."
        ],
        f"Skill on unseen {findings.targets.unseen}": [_BASELINES, *skill],
        "Training and evaluation": _methods(findings),
        "What the files hold": [
            "Weights, settings, the names of the training meetings, hashes of their files, and "
            "each training segment's label and held-out score, which calibrate predictions. No "
            "recordings, no names of people, and no words: the saved model is nonverbal."
        ],
    }
    return {title: "\n\n".join(map(as_markdown, texts)) for title, texts in sections.items()}


def _methods(findings: Findings) -> list[str]:
    """Write the paragraphs of a paper's methods section: data, models and validation."""
    data = [*_data(findings), *speaker_methods(findings.study)]
    return [" ".join(part) for part in (data, _classifier(findings), _evaluation(findings))]


def _data(findings: Findings) -> Iterator[str]:
    counts = findings.counts
    meeting = "simulated meeting" if findings.study.simulated else "meeting"
    yield (
        f"We analyzed {counted(counts['meetings'], meeting)} "
        f"of {counted(counts['teams'], 'team')} with teamsignals {__version__}, in "
        f"{counts['segments']:,} segments of {findings.study.settings.time.segment:g} s."
    )
    yield _label_rule(findings)
    sizes = "; ".join(
        f"{target}: {(labels == 1).sum():,} high, {(labels == 0).sum():,} low"
        for target, labels in findings.targets.labels.items()
    )
    yield (
        "Segments in the study's top quarter were labelled high and those in its bottom quarter "
        f"low, with ties at a cut sharing its label ({sizes})."
    )
    if len(findings.agreement):
        overall = findings.agreement.iloc[0]
        yield (
            f"In {counted(len(findings.agreement) - 1, 'doubly coded meeting')}, Cohen's κ on time "
            f"slices was {number(overall['kappa_codes'])} for the codes and "
            f"{number(overall['kappa_groups'])} for their grouping into social, task and other."
        )


def _label_rule(findings: Findings) -> str:
    """Say how a segment's value was found."""
    settings, targets = findings.study.settings.cohesion, findings.target_names
    if findings.targets.unit == "rating":
        items = listing(findings.items)
        return f"A segment's value was its mean rating over raters and items ({items})."
    which = "act4teams categories"
    if settings.codes:
        which = "; ".join(f"{t}: {', '.join(getattr(settings.codes, t))}" for t in targets)
    return (
        f"A segment's value was the time in utterances coded as {' or '.join(targets)} cohesion "
        f"({which}), divided by all coded time."
    )


def _classifier(findings: Findings) -> Iterator[str]:
    modalities, settings = findings.modalities, findings.study.settings
    nonverbal = [name for name in findings.singles if name != WORDS]
    sizes = listing(f"{name} ({len(modalities[name].features):,})" for name in nonverbal)
    yield f"The nonverbal features ({settings.output.features} set) were those of {sizes}."
    if WORDS in modalities:
        yield (
            f"Beside them, and outside every fusion, the modality {WORDS} had "
            f"{described(modalities[WORDS].features)}. {_WORDS_APART}"
        )
    yield (
        "For each modality and target we fitted an L2-regularised logistic regression with classes "
        f"weighted equally, on features standardised, clipped at ±{CLIP_SD:g} SD and "
        "mean-imputed within the training fold."
    )
    searched = [name for name, data in modalities.items() if len(data.tables) > 1]
    windows = sorted({window for name in searched for window in modalities[name].tables})
    tuned = "The penalty was"
    if searched:
        lengths = listing(f"{window:g}" for window in windows)
        tuned = f"The penalty, and for {listing(searched)} the window (among {lengths} s), were"
    yield (
        f"{tuned} chosen by log-loss in up to {INNER_FOLDS} inner folds of the training "
        f"{findings.targets.group_noun}, whose held-out scores also calibrated the probabilities."
    )
    if len(findings.fused) > 1:
        yield (
            f"Late fusion was the recalibrated mean of the probabilities of "
            f"{listing(findings.fused)}, over those that a segment had. The plain mean of the "
            f"uncalibrated probabilities is reported beside it as {PLAIN}."
        )
    steps = {
        CROSS: "a model of cross-modal features",
        INTERACTIONS: "a second-level regression on the modalities' scores and their products",
        JOINT: "a ridge regression of the continuous values",
    }
    if len(findings.target_names) > 1:
        steps[JOINT] += " of both targets jointly"
    if tried := [text for model, text in steps.items() if model in findings.next_steps]:
        yield f"In the same folds we also evaluated {listing(tried)}."


def _evaluation(findings: Findings) -> Iterator[str]:
    settings, noun = findings.study.settings.cohesion, findings.targets.group_noun
    unit = noun.split()[0].removesuffix("s")
    if unit == "group":
        yield f"Teams that shared a person were joined, which gave {findings.group_count} groups."
    yield (
        f"We used {settings.folds}-fold stratified cross-validation with no {unit} in two folds, "
        f"run {counted(settings.repeats, 'time')} (seed {settings.seed})."
    )
    if unit == "meeting":
        yield "A team could be in both the training and the test set."
    yield (
        "AUC is the mean over test folds and repeats, and 95% intervals are expanded percentiles "
        f"of {RESAMPLES:,} bootstrap samples of {noun}, without refitting."
    )
    yield (
        f"The baseline, {CLOCK}, was the same regression on linear splines of the time and of the "
        "share of the meeting elapsed. What a model added to it is the AUC of a regression on both "
        "their held-out scores, less the clock's AUC, or less 0.5 if that was higher."
    )
    if settings.permutations:
        yield (
            "The test statistic was the covariance of the labels with the scores' ranks, within "
            "test folds or within meetings, after regressing those splines out of both, divided by "
            f"its standard error clustered by {unit}. "
            f"For p values we moved each {unit}'s labels as a block to a random {unit} "
            f"{counted(settings.permutations, 'time')}, and refitted the first repeat with all its "
            "tuning; they are not corrected for the number of models."
        )
    metric = _Metrics(findings)
    for target in findings.target_names:
        auc, gain = (metric(target, FUSED, name) for name in ("auc", "auc_over_clock"))
        model = "fused" if len(findings.fused) > 1 else findings.fused[0]
        yield (
            f"For {target} cohesion, the {model} model's AUC was {auc.written()}, and it added "
            f"{gain.written()} to the clock's {number(metric(target, CLOCK, 'auc').value)}."
        )
