"""The files of a report: which pages there are, where they lie and how they link."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from teamsignals.cohesion.builtin import Comparison
from teamsignals.core.results import MeetingResult, study_types
from teamsignals.core.settings import Settings
from teamsignals.core.signal_types import type_of
from teamsignals.core.text import file_name
from teamsignals.measure.change import by_team
from teamsignals.report import study
from teamsignals.report.editor import EDITOR, editor_files
from teamsignals.report.layout import Link, Recordings, render, shared_files
from teamsignals.report.lookup import MeetingLookup, Row, in_order, rows
from teamsignals.report.meeting import meeting_page
from teamsignals.report.style import person_colours
from teamsignals.report.team import courses, team_page

REPORT = "report.html"


def report_files(
    name: str,
    results: Sequence[MeetingResult],
    failures: Mapping[str, str],
    trends: pd.DataFrame,
    settings: Settings,
    comparisons: Mapping[str, Comparison] = {},
    pseudo_teams: pd.DataFrame | None = None,
    recordings: Recordings | None = None,
) -> Iterator[tuple[str, bytes]]:
    """Yield each file's relative path and contents. A study of one meeting is `REPORT` alone.

    Parameters
    ----------
    name
        The study's name.
    failures
        Why each meeting that has no result failed.
    trends, pseudo_teams
        The tables of those names.
    comparisons
        The built-in cohesion model's, by meeting.
    recordings
        If given, pages have a player and the seat editor.
    """
    if len(results) == 1 and not failures:
        colours = person_colours([results[0].people])
        meeting = results[0].meeting.name
        comparison = comparisons.get(meeting)
        page = meeting_page(
            MeetingLookup(results[0]), settings, colours, (), comparison, recordings
        )
        yield REPORT, page.encode()
        if recordings and recordings.spells_out_paths and recordings.playlist(meeting):
            yield recordings.script()
        return

    teams = {team: list(map(MeetingLookup, held)) for team, held in by_team(results).items()}
    estimates, types = rows(trends), study_types(results)
    of_team: dict[str, list[Row]] = defaultdict(list)
    for row in estimates:
        of_team[row.team].append(row)
    pages = {r.meeting.name: link("meetings", r.meeting.name) for r in results}
    team_pages = {team: link("teams", team) for team, lookups in teams.items() if len(lookups) > 1}
    home = Link(name, REPORT)
    team_colours = {
        team: person_colours([r.people for r in lookups]) for team, lookups in teams.items()
    }

    yield from shared_files()
    editing = {}
    if recordings:
        failures = {meeting: recordings.without_folders(why) for meeting, why in failures.items()}
        editing = dict(editor_files(results, recordings, team_colours, home))
        yield from editing.items()
        if any(map(recordings.playlist, pages)):
            yield recordings.script()
    followed = {}
    for team, lookups in teams.items():
        colours = team_colours[team]
        names = [lookup.result.meeting.name for lookup in lookups]
        trail = [home, team_pages[team]] if team in team_pages else [home]
        for meeting, lookup in zip(names, lookups, strict=True):
            comparison = comparisons.get(meeting)
            page = meeting_page(lookup, settings, colours, trail, comparison, recordings)
            yield pages[meeting].path, page.encode()
        if team in team_pages:
            followed[team] = courses(of_team[team], names, types)
            page = team_page(team, lookups, followed[team], colours, pages, home)
            yield team_pages[team].path, page.encode()

    signals = {
        signal for lookups in teams.values() for lookup in lookups for signal in lookup.observed
    }
    signals = {name for name in signals if type_of(name, types).in_overview}
    strangers = study.strangers(pseudo_teams, types)
    changed = study.changed_teams(followed)
    findings = study.study_findings(teams, len(failures), estimates, changed)
    page = render(
        "overview.html",
        root="",
        name=name,
        teams=teams,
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


def link(folder: str, name: str) -> Link:
    """Link to the page of a team or a meeting."""
    return Link(name, f"{folder}/{file_name(name)}.html")
