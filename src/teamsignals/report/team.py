"""A team's page: what happened in each meeting, and apart from that, whether it has changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from math import isfinite, nan
from typing import NamedTuple

from teamsignals.core.errors import listing
from teamsignals.core.signal_types import SignalTypes, type_of
from teamsignals.core.study import Meeting
from teamsignals.core.terms import Term
from teamsignals.core.text import counted
from teamsignals.measure.change import MIN_MEETINGS, STEP, TREND
from teamsignals.measure.tables.study import EXCESS_SYNCHRONY
from teamsignals.report import figures, wording
from teamsignals.report.figures import Spec
from teamsignals.report.layout import Link, render
from teamsignals.report.lookup import MeetingLookup, Row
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
    lookups: Sequence[MeetingLookup],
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
        meetings=[_held(lookup, colours) for lookup in lookups],
        dated=all(lookup.result.meeting.started_at for lookup in lookups),
        shared_microphone=any(lookup.found_voices for lookup in lookups),
        pages=pages,
        courses=followed,
        findings=[*_observed(lookups, followed), _change(followed), *_caution(lookups)],
        clear=CLEAR_VERDICTS,
        needs=_NEEDS,
    )


def _held(lookup: MeetingLookup, colours: Mapping[str, str]) -> _Held:
    result, meeting = lookup.result, lookup.result.meeting
    facts = [
        day(meeting.started_at) if meeting.started_at else "",
        meeting.task_type,
        wording.headcount(lookup),
        duration(result.end - result.start),
    ]
    shares = [(p, colours[p], share) for p, share in lookup.shares.items() if meeting.is_named(p)]
    unnamed = [share for person, share in lookup.shares.items() if not meeting.is_named(person)]
    shares += [(*_UNNAMED, share) for share in sorted(unnamed, reverse=True)]
    return _Held(meeting, list(filter(None, facts)), shares, bool(unnamed))


def _observed(lookups: Sequence[MeetingLookup], followed: Sequence[Course]) -> Iterator[Finding]:
    """Say how the last meeting's talk differed from the first's, claiming nothing."""
    first, last = lookups[0], lookups[-1]
    moves = [
        _TOLD[course.measure].format(course.written(0), course.written(-1))
        for course in followed
        if course.measure in _TOLD
        and isfinite(course.values[0] + course.values[-1])
        and course.written(0) != course.written(-1)
    ]
    named = [p for p in last.shares if p in first.shares and last.result.meeting.is_named(p)]
    if named:
        person = max(named, key=lambda p: abs(last.shares[p] - first.shares[p]))
        before, after = percent(first.shares[person]), percent(last.shares[person])
        claim = f"The share of the talk that moved most was {person}'s: from {before} to {after}."
    elif first.shares and last.shares:
        largest = (percent(max(lookup.shares.values())) for lookup in (first, last))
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


def _caution(lookups: Sequence[MeetingLookup]) -> Iterator[Finding]:
    """Name the dull reasons for which the meetings may differ."""
    differing: dict[str, Set[object]] = {
        "in who was recorded": {_attendance(lookup) for lookup in lookups},
        "in the type of task": {lookup.result.meeting.task_type for lookup in lookups},
        "in whether a microphone was shared": {bool(m.found_voices) for m in lookups if m.shares},
    }
    if ways := [way for way, seen in differing.items() if len(seen) > 1]:
        claim = f"The meetings differ {listing(ways)}."
        present = [_attendance(lookup)[1] for lookup in lookups]
        at_times = sorted(frozenset.union(*present) - frozenset.intersection(*present))
        who = f"Not in every meeting: {listing(at_times)}. " if at_times and all(present) else ""
        yield Finding("Caution", claim, f"{who}That alone can move these figures.")


def _attendance(lookup: MeetingLookup) -> tuple[int, frozenset[str]]:
    """Return how many people a meeting had, and which of them are known by name."""
    return lookup.size, frozenset(filter(lookup.result.meeting.is_named, lookup.people))
