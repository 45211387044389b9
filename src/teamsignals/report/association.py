"""The report of `relate`: its summary, forest plots, scatters and methods text.

Its words say that things go together, and never that one brings about the other.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from teamsignals.association.effects import TIME, Agreement, Effect, Findings
from teamsignals.association.regression import POWER
from teamsignals.core.errors import listing
from teamsignals.core.results import MeetingResult
from teamsignals.core.signal import FloatArray
from teamsignals.core.text import counted, file_name
from teamsignals.report import svg
from teamsignals.report.evaluation import Metric, report_files
from teamsignals.report.layout import environment
from teamsignals.report.methods import analysis_methods, with_references
from teamsignals.report.plots import draw_effects
from teamsignals.report.style import number, percent
from teamsignals.report.wording import Finding

_LEVEL = 0.05  # by convention: an effect is clear if its q is less, and possible if its p is
_MOST_NAMED = 3  # effects in one line of the summary
_MOST_POINTS = 1500  # in a scatter; more only darken it
_FRAME = (160, 125)  # of a scatter's plotting area, in its own units
_SVG = "http://www.w3.org/2000/svg"  # the format's name, and no address that is fetched
_JITTER = 0.15  # of the distance between two conditions

_VARIANCES = {
    "dyadic": "Where teams shared a person, the estimator also summed over those pairs of teams "
    "(Aronow et al. 2015).",
    "components": "Between meetings, where a dyadic sandwich had few degrees of freedom, the "
    "covariance of teams that shared a person came from moment estimates of variance components.",
}


class _Pair(NamedTuple):
    """An effect before and after adjustment. `name` is that of its scatter."""

    raw: Effect
    adjusted: Effect
    name: str


class _Section(NamedTuple):
    """The effects on one outcome at one level. `name` is that of its forest plot."""

    to: str
    level: str
    pairs: list[_Pair]
    name: str

    @property
    def tested(self) -> bool:
        return any(not pair.raw.reason for pair in self.pairs)

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys(name for pair in self.pairs for name in pair.adjusted.covariates))


def association_files(
    findings: Findings, results: Sequence[MeetingResult], failures: Mapping[str, str]
) -> dict[str, bytes]:
    """Render the report, its methods text and its figures, by path in the results folder."""
    sections = list(_sections(findings.effects))
    table = findings.table()

    def forests(width: float) -> Iterator[tuple[str, Figure]]:
        for section in (each for each in sections if each.tested):
            rows = table[(table["to"] == section.to) & (table["level"] == section.level)]
            yield section.name, draw_effects(rows, None, width)

    charts = svg.save_all(forests(svg.PAGE_WIDTH))
    pairs = [pair for section in sections for pair in section.pairs]
    charts |= {pair.name: _scatter(pair) for pair in pairs if len(pair.raw.estimate.points)}
    *measuring, software = analysis_methods(findings.study, results, chance=False)
    return report_files(
        "relate.html",
        with_references([*measuring, *_methods(findings, sections), software]),
        charts,
        svg.save_all(forests(svg.PHONE_WIDTH)),
        findings=findings,
        sections=sections,
        summary=list(map(_summary, sections)),
        outcomes=listing(dict.fromkeys(section.to for section in sections)),
        tests=_tests(findings),
        is_clear=_is_clear,
        listing=listing,
        power=POWER,
        teams_named=any(result.meeting.team != result.meeting.name for result in results),
        results=results,
        failures=failures,
    )


def _sections(effects: Sequence[Effect]) -> Iterator[_Section]:
    for (to, level), group in groupby(effects, lambda effect: (effect.to, effect.level)):
        rows, pairs = list(group), []
        for raw, adjusted in zip(rows[::2], rows[1::2], strict=True):
            name = "-".join(["scatter", to, level, raw.measure.name, *reversed(raw.conditions)])
            pairs.append(_Pair(raw, adjusted, file_name(name)))
        yield _Section(to, level, pairs, file_name(f"forest-{to}-{level}"))


def _is_clear(effect: Effect) -> bool:
    return effect.q < _LEVEL


def _tests(findings: Findings) -> int:
    return sum(not effect.reason for effect in findings.effects)


def _summary(section: _Section) -> Finding:
    """Say what goes with the outcome once adjusted, what only seemed to, and what could show."""
    topic, to = f"{section.level} meetings", section.to
    tested = [pair.adjusted for pair in section.pairs if not pair.adjusted.reason]
    if not tested:
        claim = f"Only raw effects can be given for {to}."
        if not section.tested:
            claim = f"This study cannot tell what goes with {to}."
        failed = (pair.adjusted if section.tested else pair.raw for pair in section.pairs)
        return Finding(topic, claim, max(failed, key=lambda each: each.estimate.teams).reason)

    tested.sort(key=lambda effect: -abs(effect.estimate.effect))
    clear = list(filter(_is_clear, tested))
    possible = [effect for effect in tested if effect.estimate.p < _LEVEL <= effect.q]
    count = len({effect.measure for effect in clear or possible})
    share = f"{count} of {counted(len({effect.measure for effect in tested}), 'measure')}"
    if clear:
        claim = f"{share} {'goes' if count == 1 else 'go'} with {to}"
    else:
        claim = f"{share} may go with {to}" if possible else f"No measure clearly goes with {to}"
    sentences = list(map(_sentence, (clear or possible)[:_MOST_NAMED]))
    if clear and possible:
        sentences.append(f"Possible, but with a q over {_LEVEL}: {_titles(possible)}.")
    elif possible:
        sentences.append("Given the number of tests, that could still be chance.")
    faded = [
        raw for raw, after, _ in section.pairs if _is_clear(raw) and after.estimate.p >= _LEVEL
    ]
    if faded:
        covariates = listing(section.covariates)
        sentences.append(f"Clear only before allowing for {covariates}: {_titles(faded)}.")
    smallest = number(median(effect.estimate.smallest for effect in tested))
    sentences.append(
        f"The study could have found an effect of about {smallest} SD, and may well have missed a "
        "smaller one."
    )
    claim += ", once adjusted." if section.covariates else "."
    return Finding(topic, claim, " ".join(sentences))


def _titles(effects: Sequence[Effect]) -> str:
    return listing(dict.fromkeys(f"“{effect.measure.title}”" for effect in effects))


def _sentence(effect: Effect) -> str:
    estimate, title = effect.estimate, _titles([effect])
    size = Metric(estimate.effect, estimate.low, estimate.high).written(signed=True)
    side = "higher" if estimate.effect > 0 else "lower"
    if effect.conditions:
        baseline, other = effect.conditions
        return (
            f"{title} is {side} where {effect.to} is {other} than where it is {baseline}: {size}."
        )
    return f"Where {title} is higher, {effect.to} is {side}: {size}."


def _methods(findings: Findings, sections: Sequence[_Section]) -> Iterator[str]:
    """Write the paragraphs on the effects, their intervals and the raters."""
    effects = findings.effects
    measures = dict.fromkeys(effect.measure for effect in effects)
    default = "; ".join(m.title for m in measures if m not in findings.added)
    sentences = [f"We related {listing(dict.fromkeys(s.to for s in sections))} to these measures."]
    if default:
        sentences.append(f"The software’s default set, fixed beforehand, gave: {default}.")
    if findings.added:
        sentences.append(f"We added: {'; '.join(measure.title for measure in findings.added)}.")
    if any(not effect.conditions for effect in effects):
        sentences.append(
            "Effects are least-squares slopes with both variables standardised, so that an "
            "unadjusted one is Pearson’s r."
        )
    if any(effect.conditions for effect in effects):
        sentences.append("Differences between conditions are in pooled SDs of the measure (d).")
    if any(measure.personal for measure in measures):
        sentences.append(
            "A team’s measures were related to its mean rating, and a person’s own measures to the "
            "ratings of that person or, where only the team was rated, by them."
        )
    if any(section.level == "within" for section in sections):
        sentences.append(
            "Effects within meetings used segments, centred on their meeting’s mean (or on the "
            "person’s in it), and are in SDs of those deviations."
        )
    for section in sections:
        if section.covariates:
            names = [
                f"{n} (a piecewise-linear and cubic curve)" if n == TIME else n
                for n in section.covariates
            ]
            sentences.append(
                f"For {section.to} {section.level} meetings, adjusted effects allowed for "
                f"{listing(names)}."
            )
    if len({pair.adjusted.covariates for pair in sections[0].pairs}) > 1:
        sentences.append("A signal’s amount entered only the models of synchrony.")
    yield " ".join(sentences)

    if _tests(findings):
        used = {effect.estimate.variance for effect in effects}
        sentences = [
            "Standard errors were cluster-robust by team, with bias-reduced linearisation and "
            "Satterthwaite degrees of freedom (Bell and McCaffrey 2002).",
            *(text for method, text in _VARIANCES.items() if method in used),
            "The 95% intervals allow for the SDs being estimates"
            + (" (Yuan and Chan 2011)." if any(not e.conditions for e in effects) else "."),
            f"The false discovery rate was controlled over all {counted(_tests(findings), 'test')} "
            "(Benjamini and Hochberg 1995). The smallest detectable effect is that with a power of "
            f"{percent(POWER)} in one two-sided test at 0.05. The effects are associations.",
        ]
        yield " ".join(sentences)
    if findings.agreement:
        yield " ".join(map(_agreement, findings.agreement))


def _agreement(row: Agreement) -> str:
    return (
        f"Raters’ agreement on {row.to} {row.level} meetings was Krippendorff’s α = "
        f"{number(row.alpha)}, over {counted(row.units, 'unit')} with {row.raters:.3g} raters on "
        "average."
    )


def _scatter(pair: _Pair) -> bytes:
    """Draw an effect's points, raw and adjusted. A template does it, as Matplotlib takes long."""
    raw, measure = pair.raw, pair.raw.measure
    measured = (
        f"{measure.title} ({measure.unit})"
        if measure.unit[:4] not in ("", "the ")
        else measure.title
    )
    x, y = (raw.to, measured) if raw.conditions else (measured, raw.to)
    shown = [effect for effect in (raw, pair.adjusted) if len(effect.estimate.points)]
    if not pair.adjusted.covariates:
        shown = shown[:1]
    everything = np.vstack([effect.estimate.points for effect in shown])
    limits = np.array([everything.min(axis=0), everything.max(axis=0)])
    limits += np.diff(limits, axis=0) * [[-0.04], [0.04]]
    if raw.conditions:
        limits[:, 0] = -0.5, 1.5

    def placed(points: FloatArray) -> FloatArray:
        shares = (points - limits[0]) / (limits[1] - limits[0])
        return np.asarray((shares * [1, -1] + [0, 1]) * _FRAME).round(1)

    ticks = []
    for axis, (low, high) in enumerate(limits.T):
        values = [
            v for v in MaxNLocator(5, steps=[1, 2, 5]).tick_values(low, high) if low <= v <= high
        ]
        labels: Sequence[str] = [f"{round(v, 12):z.4g}".replace("-", "−") for v in values]
        if raw.conditions and axis == 0:
            values, labels = [0, 1], raw.conditions
        ticks.append(list(zip(placed(np.c_[values, values])[:, axis], labels, strict=True)))
    panels: list[dict[str, Any]] = []
    for effect in shown:
        points, slope = effect.estimate.points, effect.estimate.slope
        ends = np.array([points[:, 0].min(), points[:, 0].max()])
        centre = points.mean(axis=0)
        line = np.c_[ends, centre[1] + slope * (ends - centre[0])]
        rng = np.random.default_rng(0)
        points = points[rng.permutation(len(points))[:_MOST_POINTS]]
        if raw.conditions:
            points[:, 0] += rng.uniform(-_JITTER, _JITTER, len(points))
        panels.append({"effect": effect, "points": placed(points), "line": placed(line)})
    template = environment().get_template("scatter.svg")
    page = template.render(panels=panels, ticks=ticks, x=x, y=y, frame=_FRAME, namespace=_SVG)
    return page.encode()
