"""The files of a report: which pages there are, where they lie and how they link."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from teamsignals.cohesion.builtin import Comparison
from teamsignals.core.results import MeetingResult, Row, rows, study_types
from teamsignals.core.settings import Settings
from teamsignals.core.signal_types import type_of
from teamsignals.core.text import file_name
from teamsignals.measure.change import by_team
from teamsignals.report import study
from teamsignals.report.editor import EDITOR, editor_files
from teamsignals.report.layout import Link, Recordings, render, shared_files
from teamsignals.report.lookup import MeetingLookup, in_order
from teamsignals.report.meeting import meeting_page
from teamsignals.report.style import person_colours
from teamsignals.report.team import Brief, courses, team_page

REPORT = "report.html"

Compare: TypeAlias = Callable[[MeetingResult], Comparison]


class _MeetingPage(NamedTuple):
    """What is particular to one meeting's page."""

    result: MeetingResult
    colours: Mapping[str, str]
    trail: Sequence[Link]
    recordings: Recordings | None


def report_files(
    name: str,
    results: Sequence[MeetingResult],
    failures: Mapping[str, str],
    trends: pd.DataFrame,
    settings: Settings,
    compare: Compare | None = None,
    pseudo_teams: pd.DataFrame | None = None,
    recordings: Recordings | None = None,
    spread: Callable[..., Iterator[Any]] = map,
) -> Iterator[tuple[str, bytes]]:
    """List each file's relative path and contents. A study of one meeting is `REPORT` alone.

    Parameters
    ----------
    name
        The study's name.
    failures
        Why each meeting that has no result failed.
    trends, pseudo_teams
        The tables of those names.
    compare
        Scores a meeting with the built-in cohesion model.
    recordings
        If given, pages have a player and the seat editor.
    spread
        Works as `map` does, on the meetings' pages. It is called before the first file is taken.
    """
    if len(results) == 1 and not failures:
        colours = person_colours([results[0].people])
        page, _ = _draw_meeting(
            settings, compare, _MeetingPage(results[0], colours, (), recordings)
        )
        files = [(REPORT, page)]
        if (
            recordings
            and recordings.spells_out_paths
            and recordings.playlist(results[0].meeting.name)
        ):
            files.append(recordings.script())
        return iter(files)

    teams, home = by_team(results), Link(name, REPORT)
    pages = {r.meeting.name: link("meetings", r.meeting.name) for r in results}
    team_pages = {team: link("teams", team) for team, held in teams.items() if len(held) > 1}
    team_colours = {team: person_colours([r.people for r in held]) for team, held in teams.items()}
    wanted = (
        _MeetingPage(
            result,
            team_colours[team],
            [home, team_pages[team]] if team in team_pages else [home],
            recordings and recordings.of_meeting(result.meeting.name),
        )
        for team, held in teams.items()
        for result in held
    )
    drawn = spread(partial(_draw_meeting, settings, compare), wanted)

    def study_files(failures: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
        estimates, types = rows(trends), study_types(results)
        of_team: dict[str, list[Row]] = defaultdict(list)
        for row in estimates:
            of_team[row.team].append(row)
        yield from shared_files()
        editing = {}
        if recordings:
            failures = {name: recordings.without_folders(why) for name, why in failures.items()}
            editing = dict(editor_files(results, recordings, team_colours, home))
            yield from editing.items()
            if any(map(recordings.playlist, pages)):
                yield recordings.script()
        briefs: dict[str, list[Brief]] = {team: [] for team in teams}
        followed = {}
        for team, held in teams.items():
            for page, brief in islice(drawn, len(held)):
                briefs[team].append(brief)
                yield pages[brief.meeting.name].path, page
            if team in team_pages:
                followed[team] = courses(of_team[team], [r.meeting.name for r in held], types)
                page = team_page(
                    team, briefs[team], followed[team], team_colours[team], pages, home
                )
                yield team_pages[team].path, page.encode()

        signals = {name for held in briefs.values() for brief in held for name in brief.observed}
        signals = {name for name in signals if type_of(name, types).in_overview}
        strangers = study.strangers(pseudo_teams, types)
        changed = study.changed_teams(followed)
        findings = study.study_findings(briefs, len(failures), estimates, changed)
        page = render(
            "overview.html",
            root="",
            name=name,
            teams=briefs,
            failures=failures,
            pages=pages,
            team_pages=team_pages,
            changed=changed,
            signals=[type_of(signal, types) for signal in in_order(signals, types)],
            coded=any(result.meeting.of_kind("codes") for result in results),
            named_teams=any(r.meeting.team != r.meeting.name for r in results),
            measures=study.panels(estimates, list(teams), types) if len(teams) > 1 else [],
            findings=[*findings, strangers.finding] if strangers else findings,
            strangers=strangers,
            editor=EDITOR if editing else None,
            settings=settings,
        )
        yield REPORT, page.encode()

    return study_files(failures)


def link(folder: str, name: str) -> Link:
    """Link to the page of a team or a meeting."""
    return Link(name, f"{folder}/{file_name(name)}.html")


def _draw_meeting(
    settings: Settings, compare: Compare | None, wanted: _MeetingPage
) -> tuple[bytes, Brief]:
    result, colours, trail, recordings = wanted
    lookup, comparison = MeetingLookup(result), compare(result) if compare else None
    page = meeting_page(lookup, settings, colours, trail, comparison, recordings)
    return page.encode(), Brief.of(lookup)
