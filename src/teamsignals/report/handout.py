"""The page to show a team itself. Its template is given finished words and team figures only."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from math import isfinite, nan
from typing import NamedTuple

import pandas as pd

from teamsignals.core.results import MeetingResult, Row, rows
from teamsignals.core.signal_types import TURNS
from teamsignals.core.study import Meeting, Study, meeting_numbers
from teamsignals.core.text import clock_time, name_key
from teamsignals.measure.change import CANNOT_TELL, STEP, by_team
from teamsignals.report import wording
from teamsignals.report.layout import render
from teamsignals.report.lookup import MeetingLookup
from teamsignals.report.pages import REPORT, link
from teamsignals.report.style import day, duration, figure_of, shortened
from teamsignals.report.team import CLEAR_VERDICTS, Course, courses
from teamsignals.report.wording import Finding

_MOST_MEETINGS = 5  # columns that fit across a sheet
_LEAST_SEGMENTS = 3  # fewer show no course
_LONGEST_TITLE = 40  # characters that fit on a line
# Between two people, how evenly the talk was shared gives away both of their shares.
_LEAST_FOR_EVENNESS = 3
_QUESTIONS = 3  # from the meeting's figures; more would not be talked through

# Measures of the whole team: a heading, and the words that follow a value in a tile.
_TALK = {
    "evenness": ("Evenness (1 is equal shares)", ""),
    "silence": ("Silence", "of the time, no one spoke"),
    "change_gap": ("Response time in seconds", "seconds' wait for a reply (below 0: early)"),
    "speaker_changes": ("Speaker changes a minute", "times a minute, someone else took over"),
    "interruptions": ("Interruptions a minute", "times a minute, someone cut in"),
    "overlap": ("Talking at once", "of the talk had two or more voices at once"),
}
_NEED_HEADSETS = ("interruptions", "overlap")  # a shared microphone misses much of these

# For each kind of moment, its median value in AMI's meetings, and a question. The team is asked
# about those that exceed that most. The monologue's time is not told, as it would point at someone.
_ASKED = {
    "monologue": (112, "One person held the floor for {length}. Was that what the task needed?"),
    "exchange": (8, "At {time}, {count} replies came within {length}. What set that off?"),
    "interruptions": (7, "At {time}, people cut in {count} times in {length}. What was at stake?"),
    "silence": (18, "At {time}, no one spoke for {length}. Were you thinking, or waiting?"),
}
_NOTABLE = 0.2  # share of that median under which a moment is not asked about; by convention


class History(NamedTuple):
    """A measure in a team's last meetings, and how the last differs from the one before."""

    title: str
    values: list[str]
    verdict: str


def handout_files(
    study: Study, results: Sequence[MeetingResult], trends: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    """Yield a page for each team. `REPORT` is a lone team's page, or else a list of them."""
    teams, talk = by_team(results), [row for row in rows(trends) if row.signal == TURNS.name]
    links = [link("teams", team) for team in teams]
    for (team, analyzed), page in zip(teams.items(), links, strict=True):
        held = [meeting for meeting in study.meetings if meeting.team == team]
        text = _handout(
            list(map(MeetingLookup, analyzed)), held, [r for r in talk if r.team == team]
        )
        yield (page.path if len(teams) > 1 else REPORT), text.encode()
    if len(teams) > 1:
        yield REPORT, render("handouts.html", figures=False, name=study.name, pages=links).encode()


def _handout(lookups: list[MeetingLookup], held: Sequence[Meeting], trends: Sequence[Row]) -> str:
    last, numbers = lookups[-1], meeting_numbers(held)
    meeting = last.result.meeting
    facts = [
        f"Meeting {numbers[meeting.name]} of {len(held)}" if len(held) > 1 else "",
        day(meeting.started_at) if meeting.started_at else "",
        wording.headcount(last),
        duration(last.result.end - last.result.start),
    ]
    recent = lookups[-_MOST_MEETINGS:]
    talk = {name: _talk(last, name) for name, (_, words) in _TALK.items() if words}
    tiles = [(figure_of(v, name), _TALK[name][1]) for name, v in talk.items() if isfinite(v)]
    followed = {
        course.measure: course
        for course in courses(trends, [lookup.result.meeting.name for lookup in lookups], {})
    }
    shown = [followed[name] for name in _TALK if name in followed and _may_show(lookups, name)]
    history = list(_history(recent, followed)) if len(recent) > 1 else []
    return render(
        "handout.html",
        figures=False,
        scripts=False,
        title=_title(lookups),
        facts=list(filter(None, facts)),
        findings=_findings(last),
        tiles=tiles,
        shared_microphone=bool(last.found_voices),
        course=_course(last),
        edges=(clock_time(last.result.start), clock_time(last.result.end)),
        meetings=[numbers[lookup.result.meeting.name] for lookup in recent],
        history=history,
        judged=any(row.verdict != CANNOT_TELL for row in history),
        lasting=_lasting(shown, numbers),
        questions=list(islice(_questions(last, shown), _QUESTIONS)),
    )


def _title(lookups: Sequence[MeetingLookup]) -> str:
    """Return the team's name, unless it is a file's or holds a person's."""
    meetings = [lookup.result.meeting for lookup in lookups]
    team = name_key(meetings[0].team)
    files = {name_key(row.path.stem) for meeting in meetings for row in meeting.sources}
    people = [person for lookup in lookups for person in lookup.people]
    people += [member.person for meeting in meetings for member in meeting.members]
    named = set(re.findall(r"[^\W\d_]{2,}", team)).intersection(
        word for person in people for word in re.findall(r"[^\W\d_]+", name_key(person))
    )
    return "Your team" if named or team in files else shortened(meetings[0].team, _LONGEST_TITLE)


def _is_shared(lookup: MeetingLookup) -> bool:
    """Tell whether several people talked, so that the team's values give away no one's."""
    speakers = sum(share > 0 for share in lookup.shares.values())
    return speakers > 1 or not (lookup.named_speech or lookup.size == 1)


def _talk(lookup: MeetingLookup, measure: str) -> float:
    """Return a turn-taking measure if it is fit to show, or else NaN."""
    return lookup.talk(measure) if _may_show([lookup], measure) else nan


def _may_show(lookups: Sequence[MeetingLookup], measure: str) -> bool:
    """Tell whether a measure is sound and gives away no one's, in each meeting that has it."""
    return all(
        _is_shared(lookup)
        and not (lookup.found_voices and measure in _NEED_HEADSETS)
        and not (measure == "evenness" and len(lookup.shares) < _LEAST_FOR_EVENNESS)
        for lookup in lookups
        if isfinite(lookup.talk(measure))
    )


def _findings(lookup: MeetingLookup) -> list[Finding]:
    limits = list(wording.talk_limits(lookup))
    if claim := wording.sharing(_talk(lookup, "evenness")):
        detail = "Roles and tasks shape this, and equal shares are not always better."
    elif any(isfinite(_talk(lookup, name)) for name in _TALK):
        claim, detail = "How the talk was shared is not shown.", _why_not_shown(lookup)
    else:
        claim, detail, limits = "The talk cannot be shown.", _why_not_shown(lookup), []
    findings = [Finding("Talk", claim, " ".join([detail, *limits]))]
    if lookup.size > 1 and (together := wording.togetherness(lookup)):
        findings.append(together)
    return findings


def _why_not_shown(lookup: MeetingLookup) -> str:
    """Say why the sheet has no evenness, or nothing at all of the talk."""
    if not (len(lookup.result.tables.turns) or lookup.shares):
        return "No speech was recorded. That takes sound, or a file of who spoke when."
    alone = lookup.shares or len(lookup.coverage.get(TURNS.name, {})) == 1
    if alone and not _is_shared(lookup):
        return "Only one person was heard, so any figure would be theirs alone."
    if lookup.named_speech and not (lookup.shares or lookup.unattributed):
        return "People were heard for too little of the meeting."
    if not lookup.shares:
        return "Who was speaking could not be told well enough. A microphone each would help."
    if len(lookup.shares) < _LEAST_FOR_EVENNESS:
        return "Between two people, that would give away each one's share."
    if isfinite(lookup.talk("speaker_changes")):
        return "The number of people who spoke is in doubt."
    return "Captions tell too little of how people took turns."


def _course(lookup: MeetingLookup) -> list[tuple[float, float]]:
    """List each segment's length and its speaker changes a minute."""
    teams = lookup.result.tables.teams
    segments = rows(teams[(teams["scope"] == "segment") & (teams["measure"] == "speaker_changes")])
    enough = sum(row.value > 0 for row in segments) >= _LEAST_SEGMENTS and _is_shared(lookup)
    return [(row.end - row.start, row.value) for row in segments] if enough else []


def _history(lookups: Sequence[MeetingLookup], followed: Mapping[str, Course]) -> Iterator[History]:
    """Yield each measure in the last meetings, with the verdict on its last change."""
    since, meeting = (lookup.result.meeting.name for lookup in lookups[-2:])
    for name, (title, _) in _TALK.items():
        values = [_talk(lookup, name) for lookup in lookups]
        if name in followed and sum(map(isfinite, values)) > 1:
            verdicts = {(row.since, row.meeting): row.verdict for row in followed[name].differences}
            verdict = verdicts[since, meeting] if isfinite(sum(values[-2:])) else CANNOT_TELL
            words = f"clearly {verdict}" if verdict in CLEAR_VERDICTS else verdict
            yield History(title, [figure_of(value, name) for value in values], words)


def _lasting(shown: Sequence[Course], numbers: Mapping[str, int]) -> str:
    """Say in a line what has changed for good, if that was tested."""
    told = []
    for course in shown:
        if (row := course.lasting) and course.has_changed:
            when = f"from meeting {numbers[row.meeting]} on"
            when = when if row.estimate == STEP else "gradually"
            told.append(f"{course.term.title.lower()} {row.verdict}, {when}")
    if told:
        return f"Lasting change: {'; '.join(told)}."
    return "No lasting change is clear." if any(course.lasting for course in shown) else ""


def _changes(shown: Sequence[Course]) -> Iterator[str]:
    """Ask about each measure that differs clearly in the last meeting, or has changed for good."""
    for course in shown:
        clear = [row for row in course.clear_differences if row.meeting == course.names[-1]]
        earlier = [row.since for row in [*clear, *[course.lasting] * course.has_changed] if row]
        if earlier and isfinite(course.values[-1]):
            before = course.written(course.names.index(earlier[0]))
            yield (
                f"{_TALK[course.measure][0]} went from {before} to {course.written(-1)}. "
                "What are you doing differently?"
            )


def _questions(lookup: MeetingLookup, shown: Sequence[Course]) -> Iterator[str]:
    """Ask about the meeting's figures, the most striking first."""
    yield from islice(_changes(shown), 1)
    if (evenness := round(_talk(lookup, "evenness"), 2)) < wording.EVEN:
        yield (
            f"The evenness of the talk was {figure_of(evenness, 'evenness')}, where 1 is equal "
            "shares. Did everyone get to say what they knew?"
        )
    if (row := lookup.moments.get("synchrony")) and lookup.size > 1:
        span = f"{clock_time(row.start)} to {clock_time(row.end)}"
        yield f"You were most in step from {span}. What were you doing then?"
    if not _is_shared(lookup):
        return
    fit = {
        "monologue": len(lookup.shares) >= _LEAST_FOR_EVENNESS,
        "interruptions": _may_show([lookup], "interruptions"),
    }
    asked = [
        (row.value / _ASKED[kind][0], kind, row)
        for kind, row in lookup.moments.items()
        if kind in _ASKED and fit.get(kind, True)
    ]
    for size, kind, row in sorted(asked, reverse=True):
        if size >= _NOTABLE:
            time, length = clock_time(row.start), duration(row.end - row.start)
            yield _ASKED[kind][1].format(time=time, length=length, count=round(row.value))
    if (changes := _talk(lookup, "speaker_changes")) > 0:
        pace = figure_of(changes, "speaker_changes")
        yield f"The speaker changed {pace} times a minute. Did that pace suit the task?"
    if round(silence := _talk(lookup, "silence"), 2) > 0:
        share = figure_of(silence, "silence")
        yield f"No one spoke for {share} of the time. What were the pauses good for?"
