"""Analyze the workspace as `analyze` does, and add to the results what the app's own pages need.

That is each team's sheet, and its people for the editor, with which of them are alike. These files
draw on several meetings, so `forget` erases them with any one.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from teamsignals.api.analysis import ALWAYS_WRITTEN, write_analysis
from teamsignals.api.run import Run, load_study, start_run
from teamsignals.app.workspace import RESULTS, rows_version
from teamsignals.core.cache import key_of
from teamsignals.core.files import models_folder
from teamsignals.core.results import MeetingResult
from teamsignals.core.study import Study
from teamsignals.core.text import file_name
from teamsignals.formats.study.paths import written_path
from teamsignals.models import pretrained
from teamsignals.pipeline.workers import Workers, usable_cores

INDEX = "app/index.json"  # by meeting: its length in seconds, and its people with and without names

_EMBEDDED_SPANS = 10  # of a person's speech, which is up to a minute


def people_file(team: str) -> str:
    """Give the path, within the results, of what the editor shows of a team."""
    return f"app/people/{file_name(team)}.json"


def sheet_file(team: str) -> str:
    """Give the path, within the results, of a team's sheet."""
    return f"app/sheets/{file_name(team)}.html"


def analyze_workspace(
    folder: Path, old: set[str], new: set[str], tell: Callable[[str, float | None], None]
) -> None:
    """Bring the results up to date with their `old` meetings, and add the `new` ones.

    `tell` is called with the step under way and, while analyzing, the share that is done.
    """
    whole, names = load_study([folder]), old | new
    meetings = tuple(meeting for meeting in whole.meetings if meeting.name in names)
    ratings = tuple(rating for rating in whole.ratings if rating.meeting in names)
    study = replace(whole, meetings=meetings, ratings=ratings)
    run = start_run("analyze", study, [folder], folder / RESULTS, "researcher")
    if not meetings or (run.is_current() and (run.folder / INDEX).is_file()):
        return
    run.prepare(ALWAYS_WRITTEN)
    kinds = {row.kind for meeting in meetings for row in meeting.sources}
    for model in pretrained.needed_for(
        video="video" in kinds, audio=bool({"video", "audio"} & kinds)
    ):
        if not all((models_folder() / file.name).is_file() for file in model.files):
            tell(f"Downloading the {model.role}, which happens only once", None)
            model.fetch()
    tell("Analyzing", 0.0)
    workers = Workers(usable_cores(), in_turn=not new)
    analysis = run.analyze(workers, lambda share: tell("Analyzing", share))
    tell("Writing the pages", None)
    write_analysis(run, analysis, _app_files(run, analysis.results))


def _app_files(run: Run, results: Sequence[MeetingResult]) -> Iterator[tuple[str, bytes]]:
    from teamsignals.measure.change import by_team
    from teamsignals.measure.tables.study import trends
    from teamsignals.report.handout import handout_files

    changes, index = trends(results), {}
    likely: dict[str, list[str]] = defaultdict(list)
    for team, held in by_team(results).items():
        (_, sheet), *_ = handout_files(run.study, held, changes)
        yield sheet_file(team), sheet
        yield from _people_files(run, team, held, likely)
    for result in results:
        named = [person for person in result.people if result.meeting.is_named(person)]
        index[result.meeting.name] = {
            "seconds": result.end - result.start,
            "named": named,
            "unnamed": [person for person in result.people if person not in named],
            "likely": likely[result.meeting.name],
            "editable": bool(result.meeting.of_kind("video", "audio")),
        }
    yield INDEX, json.dumps(index).encode()


def _people_files(
    run: Run, team: str, held: Sequence[MeetingResult], likely: dict[str, list[str]]
) -> Iterator[tuple[str, bytes]]:
    """Yield what the editor shows of one team's meetings. No other team is looked at.

    Each meeting's list in `likely` gets the names that would be suggested there.
    """
    from teamsignals.report import editor
    from teamsignals.report.layout import Recordings
    from teamsignals.report.style import person_colours
    from teamsignals.sensing import recognition

    folder = run.folder.parent
    recordings = Recordings(Study(team, tuple(result.meeting for result in held)), folder)
    colours = person_colours([result.people for result in held])
    given = {meeting.name: rows_version(meeting) for meeting in run.study.meetings}
    meetings, people, sightings = [], [], []
    for result in held:
        if not (seats := editor.seating(result, recordings, colours)):
            continue
        yield from editor.picture_files(result, seats)
        meeting, portraits = result.meeting, editor.portraits(result.views)
        for person in result.people:
            spans = editor.spoken_alone(result, person, _EMBEDDED_SPANS)
            clips = list(recognition.clips_of(meeting, person, spans))
            sample = [(written_path(c.path, folder), *c[1:]) for c in clips[: editor.SAMPLE_SPANS]]
            people.append({"meeting": meeting.name, "person": person, "clips": sample})
            name = person if meeting.is_named(person) else ""
            voice = look = None
            if len(held) > 1:
                voice = recognition.voice_of(clips, run.cache)
            if portrait := portraits.get(person):
                look = recognition.look_of(result.views[portrait.view], portrait.square)
            sightings.append(recognition.Sighting(meeting.name, name, voice, look))
        meetings.append(
            seats
            | {"playback": editor.playback(result, recordings), "given": given[meeting.name]}
            | {"version": key_of(given[meeting.name], seats["state"])}
        )
    numbers = recognition.same_people(sightings)
    people = [entry | {"same": number} for entry, number in zip(people, numbers, strict=True)]
    names = {
        number: each.name for each, number in zip(sightings, numbers, strict=True) if each.name
    }
    for each, number in zip(sightings, numbers, strict=True):
        if number in names and not each.name:
            likely[each.meeting].append(names[number])
    content = {"table": recordings.table, "meetings": meetings, "people": people}
    yield people_file(team), json.dumps(content).encode()
