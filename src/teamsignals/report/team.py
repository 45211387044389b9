"""A team's page: what happened in each meeting, and apart from that, whether it has changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from math import isfinite, nan
from typing import NamedTuple

from teamsignals.core.errors import Note, listing
from teamsignals.core.results import Row
from teamsignals.core.signal_types import SignalTypes, type_of
from teamsignals.core.study import Meeting
from teamsignals.core.terms import Term
from teamsignals.core.text import counted
from teamsignals.measure.change import MIN_MEETINGS, STEP, TREND
from teamsignals.measure.tables.study import EXCESS_SYNCHRONY
from teamsignals.report import figures, wording
from teamsignals.report.figures import Spec
from teamsignals.report.layout import Link, render
from teamsignals.report.lookup import MeetingLookup
from teamsignals.report.style import day, digits, duration, figure_of, is_percent, number, percent
from teamsignals.report.wording import Finding

CLEAR_VERDICTS = ("higher", "lower")

_UNNAMED = "Not named", "#a9b1b8"
_NEEDS = (
    f"It takes {MIN_MEETINGS} meetings that were recorded alike and are long enough: six minutes "
    "or more each, with the usual settings."
)
# The measures that the summary follows from the first meeting to the last, in a sentence's words.
_TOLD = {
    "change_gap": "response time from {} to {} seconds",
    "interruptions": "interruptions from {} to {} a minute",
    "silence": "silence from {} to {}",
}


@dataclass(frozen=True)
class Course:
    """One measure through a team's meetings, from its rows of trends.csv.

    `values` has one for each of the meetings' `names`, NaN where unknown. `differences` are the
    rows that compare two meetings, and `lasting` is that of a step or a trend.
    """

    measure: str
    term: Term
    names: Sequence[str]
    values: list[float]
    differences: list[Row]
    lasting: Row | None

    def written(self, place: int) -> str:
        return figure_of(self.values[place], self.measure)

    def change(self, value: float) -> str:
        """Write a difference, in `change_unit`."""
        if is_percent(self.measure):
            return number(100 * value, 1, signed=True)
        return number(value, digits(self.measure), signed=True)

    @property
    def change_unit(self) -> str:
        return "percentage points" if is_percent(self.measure) else self.term.unit

    @property
    def when(self) -> str:
        """Say when the lasting change came, if there was one."""
        row: Row = self.lasting
        return f"from {row.meeting} on" if row.estimate == STEP else "gradually"

    @property
    def has_changed(self) -> bool:
        return self.lasting is not None and self.lasting.verdict in CLEAR_VERDICTS

    @property
    def clear_differences(self) -> list[Row]:
        return [row for row in self.differences if row.verdict in CLEAR_VERDICTS]

    @property
    def figure(self) -> Spec:
        scale = value_axis(self.measure, self.term, self.values)
        texts = [self.written(place) for place in range(len(self.names))]
        drawn = figures.course(self.names, self.values, texts, scale)
        if self.measure == EXCESS_SYNCHRONY:
            drawn["layout"]["shapes"] = [figures.chance_line(across=True)]
        return drawn


class Brief(NamedTuple):
    """What the pages of a team and a study show of a meeting. See `MeetingLookup` for the names."""

    meeting: Meeting
    seconds: float
    people: list[str]
    size: int
    headcount: str
    shares: dict[str, float]
    found_voices: set[str]
    observed: dict[str, float]
    tests: list[str]
    notes: list[Note]

    @classmethod
    def of(cls, lookup: MeetingLookup) -> "Brief":
        result = lookup.result
        return cls(
            result.meeting,
            result.end - result.start,
            lookup.people,
            lookup.size,
            wording.headcount(lookup),
            lookup.shares,
            lookup.found_voices,
            lookup.observed,
            list(lookup.tests),
            result.notes,
        )


class _Held(NamedTuple):
    """A meeting in the team's list. `shares` are each person's name, colour and share."""

    meeting: Meeting
    facts: list[str]
    shares: list[tuple[str, str, float]]
    unnamed: bool


def courses(trends: Sequence[Row], names: Sequence[str], types: SignalTypes) -> list[Course]:
    """Sort one team's rows of trends.csv by measure, with values for the meetings `names`."""
    by_measure: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in trends:
        by_measure[row.signal, row.measure].append(row)
    found = []
    for (signal, measure), rows in by_measure.items():
        values = {row.meeting: row.value for row in rows if row.estimate == "meeting"}
        found.append(
            Course(
                measure,
                wording.trend_term(type_of(signal, types), measure),
                names,
                [values.get(name, nan) for name in names],
                [row for row in rows if row.estimate == "change"],
                next((row for row in rows if row.estimate in (STEP, TREND)), None),
            )
        )
    return found


def value_axis(measure: str, term: Term, values: Sequence[float]) -> Spec:
    """Make a measure's axis. It holds zero, so that no small difference looms large."""
    low, high = (extreme([0, *filter(isfinite, values)]) for extreme in (min, max))
    high = 1 if measure == "evenness" else high
    room = 0.12 * (high - low) or 1
    scale = figures.axis(term.unit, nticks=5, range=[low - room / 4 * (low < 0), high + room])
    if is_percent(measure):
        scale |= figures.axis("share", tickformat=".3~%", hoverformat=".1%")
    return scale


def team_page(
    team: str,
    briefs: Sequence[Brief],
    followed: Sequence[Course],
    colours: Mapping[str, str],
    pages: Mapping[str, Link],
    home: Link,
) -> str:
    """Render the page of a team that met more than once. `pages` are those of its meetings."""
    return render(
        "team.html",
        root="../",
        trail=[home],
        team=team,
        meetings=[_held(brief, colours) for brief in briefs],
        dated=all(brief.meeting.started_at for brief in briefs),
        shared_microphone=any(brief.found_voices for brief in briefs),
        pages=pages,
        courses=followed,
        findings=[*_observed(briefs, followed), _change(followed), *_caution(briefs)],
        clear=CLEAR_VERDICTS,
        needs=_NEEDS,
    )


def _held(brief: Brief, colours: Mapping[str, str]) -> _Held:
    meeting = brief.meeting
    facts = [
        day(meeting.started_at) if meeting.started_at else "",
        meeting.task_type,
        brief.headcount,
        duration(brief.seconds),
    ]
    shares = [(p, colours[p], share) for p, share in brief.shares.items() if meeting.is_named(p)]
    unnamed = [share for person, share in brief.shares.items() if not meeting.is_named(person)]
    shares += [(*_UNNAMED, share) for share in sorted(unnamed, reverse=True)]
    return _Held(meeting, list(filter(None, facts)), shares, bool(unnamed))


def _observed(briefs: Sequence[Brief], followed: Sequence[Course]) -> Iterator[Finding]:
    """Say how the last meeting's talk differed from the first's, claiming nothing."""
    first, last = briefs[0], briefs[-1]
    moves = [
        _TOLD[course.measure].format(course.written(0), course.written(-1))
        for course in followed
        if course.measure in _TOLD
        and isfinite(course.values[0] + course.values[-1])
        and course.written(0) != course.written(-1)
    ]
    named = [p for p in last.shares if p in first.shares and last.meeting.is_named(p)]
    if named:
        person = max(named, key=lambda p: abs(last.shares[p] - first.shares[p]))
        before, after = percent(first.shares[person]), percent(last.shares[person])
        claim = f"The share of the talk that moved most was {person}'s: from {before} to {after}."
        if before == after:
            claim = "The shares of the talk hardly moved."
    elif first.shares and last.shares:
        largest = (percent(max(brief.shares.values())) for brief in (first, last))
        claim = "Whoever spoke most had {} of the talk at first, and {} at last.".format(*largest)
    elif moves:
        claim = f"{moves.pop(0).replace(' from ', ' went from ').capitalize()}."
    else:
        return
    detail = f"{listing(moves).replace(' from ', ' went from ', 1).capitalize()}. " if moves else ""
    yield Finding("Observed", claim, f"{detail}That is from the first meeting to the last.")


def _change(followed: Sequence[Course]) -> Finding:
    """Say whether anything has changed for good, or else whether two meetings differed."""
    topic = "Lasting change"
    if changed := [course for course in followed if course.has_changed]:
        claim = f"The team has changed in {len(changed)} of {counted(len(followed), 'measure')}."
        told = (f"{c.term.title}: {c.lasting.verdict}, {c.when}." for c in changed if c.lasting)
        return Finding(topic, claim, " ".join([*told, "This does not say why."]))
    if any(course.lasting for course in followed):
        claim = "No lasting change is clear."
        detail = "A small one can hide in the ups and downs between meetings."
    else:
        claim, detail = "Whether a change has lasted cannot be told yet.", _NEEDS
    if titles := [course.term.title.lower() for course in followed if course.clear_differences]:
        detail += f" Single meetings did differ clearly, in {listing(titles)}."
    return Finding(topic, claim, detail)


def _caution(briefs: Sequence[Brief]) -> Iterator[Finding]:
    """Name the dull reasons for which the meetings may differ."""
    differing: dict[str, Set[object]] = {
        "in who was recorded": {_attendance(brief) for brief in briefs},
        "in the type of task": {brief.meeting.task_type for brief in briefs},
        "in whether a microphone was shared": {bool(m.found_voices) for m in briefs if m.shares},
    }
    if ways := [way for way, seen in differing.items() if len(seen) > 1]:
        claim = f"The meetings differ {listing(ways)}."
        present = [_attendance(brief)[1] for brief in briefs]
        at_times = sorted(frozenset.union(*present) - frozenset.intersection(*present))
        who = f"Not in every meeting: {listing(at_times)}. " if at_times and all(present) else ""
        yield Finding("Caution", claim, f"{who}That alone can move these figures.")


def _attendance(brief: Brief) -> tuple[int, frozenset[str]]:
    """Return how many people a meeting had, and which of them are known by name."""
    return brief.size, frozenset(filter(brief.meeting.is_named, brief.people))
