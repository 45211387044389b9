"""A study's overview: how its teams compare, which have changed, and how they beat strangers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from teamsignals.core.errors import listing
from teamsignals.core.results import Row, rows
from teamsignals.core.signal_types import SignalTypes, type_of
from teamsignals.core.terms import Term
from teamsignals.core.text import counted
from teamsignals.measure.change import CANNOT_TELL, MIN_MEETINGS
from teamsignals.measure.tables.study import EXCESS_SYNCHRONY
from teamsignals.report.figures import Spec, axis, chance_line, intervals
from teamsignals.report.further import TERMS, Line
from teamsignals.report.lookup import SYNCHRONY, in_order
from teamsignals.report.style import duration, number
from teamsignals.report.team import Brief, Course, value_axis
from teamsignals.report.wording import Finding, in_step, trend_term


class Panel(NamedTuple):
    """One measure of trends.csv, drawn for each team."""

    term: Term
    figure: Spec
    lone: bool  # whether some dot stands for a team's only meeting


class Changed(NamedTuple):
    """A team's measures that changed for good, and the others in which two meetings differed."""

    lasting: list[Course]
    differing: list[Course]


class Strangers(NamedTuple):
    """The study's rows of pseudo_teams.csv. The first, chosen beforehand, decides the `finding`."""

    lines: list[Line]
    figure: Spec
    finding: Finding


def panels(trends: Sequence[Row], teams: Sequence[str], types: SignalTypes) -> list[Panel]:
    """Draw each measure in the rows of trends.csv, with a dot for each team."""
    measures: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in trends:
        if row.estimate == "team":
            measures[row.signal, row.measure][row.team] = row
    drawn = []
    for (signal, measure), dots in measures.items():
        term, ordered = trend_term(type_of(signal, types), measure), list(map(dots.get, teams))
        values = np.array([(r.value, r.low, r.high) if r else (nan,) * 3 for r in ordered])
        hollow = [row is not None and row.n == 1 for row in ordered]
        scale = value_axis(measure, term, values.ravel().tolist())
        figure = intervals(teams, values, scale, hollow)
        if measure == EXCESS_SYNCHRONY:
            figure["layout"]["shapes"] = [chance_line(across=False)]
        drawn.append(Panel(term, figure, any(hollow)))
    return drawn


def changed_teams(followed: Mapping[str, Sequence[Course]]) -> dict[str, Changed]:
    """Pick the teams with a clear verdict, from each team's measures."""
    every = {
        team: Changed(
            [course for course in courses if course.has_changed],
            [course for course in courses if course.clear_differences and not course.has_changed],
        )
        for team, courses in followed.items()
    }
    return {team: changed for team, changed in every.items() if any(changed)}


def study_findings(
    teams: Mapping[str, Sequence[Brief]],
    failed: int,
    trends: Sequence[Row],
    changed: Mapping[str, Changed],
) -> list[Finding]:
    """Summarise a study, ranking no team."""
    meetings = [brief for briefs in teams.values() for brief in briefs]
    seconds = sum(meeting.seconds for meeting in meetings)
    size = f"{counted(len(meetings), 'meeting')} of {counted(len(teams), 'team')}"
    claim = f"{size}, {duration(seconds)} in all." if meetings else "No meeting could be analyzed."
    failures = f"{counted(failed, 'meeting')} could not be analyzed: see below."
    findings = [Finding("Study", claim, failures if failed else "Every meeting was analyzed.")]

    judged = [row for row in trends if row.verdict not in ("", CANNOT_TELL)]
    tested = len({row.team for row in judged if row.estimate != "change"})
    lasting = [team for team, measures in changed.items() if measures.lasting]
    if lasting:
        claim = f"A lasting change is clear in {listing(lasting)}."
    elif tested:
        claim = "No team shows a clear lasting change."
    else:
        claim = "Whether a change has lasted cannot be told yet."
    teams_tested = counted(tested, "team") if tested else "no team"
    detail = [f"That takes {MIN_MEETINGS} meetings, which {teams_tested} had."]
    if differing := [team for team in changed if team not in lasting]:
        detail.append(f"Single meetings differed clearly in {listing(differing)}.")
    if changed and len(teams) > 1:
        detail.append("Luck alone would give each kind of verdict to about 1 team in 20.")
    if judged:
        findings.append(Finding("Change", claim, " ".join(detail)))
    return findings


def strangers(table: pd.DataFrame | None, types: SignalTypes) -> Strangers | None:
    """Draw the study's rows of pseudo_teams.csv, if it has any."""
    estimated = [] if table is None else rows(table[table["scope"] == "study"])
    signals = in_order((row.signal for row in estimated), types)
    estimated.sort(key=lambda row: (signals.index(row.signal), row.measure != SYNCHRONY))
    lines = [
        Line(type_of(r.signal, types).title, TERMS[r.measure], r)
        for r in estimated
        if r.measure != "leading"
    ]
    if not lines:
        return None
    estimates = [(line.row.z, line.row.low, line.row.high) for line in lines]
    scale = axis("Above pseudo-teams, in their SDs", rangemode="tozero")
    figure = intervals(_line_names(lines), estimates, scale, [False] * len(lines))
    figure["layout"]["shapes"] = [chance_line(across=False)]
    figure["layout"]["yaxis"]["ticktext"] = figure["data"][1]["text"]  # there is room for all
    return Strangers(lines, figure, _strangers_finding(lines[0], types))


def _line_names(lines: Sequence[Line]) -> list[str]:
    if len({line.subject for line in lines}) == 1:
        return [line.term.title for line in lines]
    return [f"{line.subject}: {line.term.title.lower()}" for line in lines]


def _strangers_finding(line: Line, types: SignalTypes) -> Finding:
    row, did = line.row, in_step(type_of(line.row.signal, types))
    if not isfinite(row.low):
        claim = f"Whether real teams {did} more than strangers cannot be told."
        return Finding("Synchrony", claim, "That takes three teams, or three meetings of one.")
    if row.low > 0 or row.high < 0:
        claim = f"Real teams {did} {'more' if row.low > 0 else 'less'} than strangers did."
    else:
        claim = f"There is no clear sign that real teams {did} more than strangers."
    detail = (
        f"The effect size is {number(row.z)} SDs of pseudo-teams, with a 95% interval from "
        f"{number(row.low)} to {number(row.high)}."
    )
    return Finding("Synchrony", claim, detail)
