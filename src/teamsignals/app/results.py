"""Analyze the workspace as `analyze` does, and add to the results what the app's own pages need.

That is each team's sheet, and its people for the editor, with which of them are alike. These files
draw on several meetings, so `forget` erases them with any one.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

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

INDEX = "app/index.json"  # what the first page shows of each meeting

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
    from teamsignals.report import editor
    from teamsignals.report.handout import handout_files
    from teamsignals.report.layout import Recordings
    from teamsignals.report.style import person_colours

    given = {meeting.name: rows_version(meeting) for meeting in run.study.meetings}
    changes, index = trends(results), {}
    for team, held in by_team(results).items():
        (_, sheet), *_ = handout_files(run.study, held, changes)
        yield sheet_file(team), sheet
        recordings = Recordings(Study(team, tuple(r.meeting for r in held)), run.folder.parent)
        colours, people = person_colours([r.people for r in held]), _people(run, held)
        meetings = []
        for result in held:
            name = result.meeting.name
            if seats := editor.seating(result, recordings, colours):
                yield from editor.picture_files(result, seats)
                speakers = next((r.speakers for r in result.meeting.sources if r.speakers), None)
                seats |= {"speakers": speakers}
                versions = {"given": given[name], "version": key_of(given[name], seats["state"])}
                meetings.append(
                    seats | versions | {"playback": editor.playback(result, recordings)}
                )
            index[name] = _index_entry(result, people) | {"editable": bool(seats)}
        content = {"table": recordings.table, "meetings": meetings, "people": people}
        yield people_file(team), json.dumps(content).encode()
    yield INDEX, json.dumps(index).encode()


def _people(run: Run, held: Sequence[MeetingResult]) -> list[dict[str, Any]]:
    """List everyone in one team's recorded meetings. No other team is looked at.

    Each has the `name` that the user gave, if any; the `clips` of their sample; and a number,
    `same`, that they share with whoever seems to be them in another meeting.
    """
    from teamsignals.report import editor
    from teamsignals.sensing import recognition

    people, sightings = [], []
    for result in (result for result in held if result.meeting.of_kind("video", "audio")):
        meeting, portraits = result.meeting, editor.portraits(result.views)
        for person in result.people:
            spans = editor.spoken_alone(result, person, _EMBEDDED_SPANS)
            clips = list(recognition.clips_of(meeting, person, spans))
            name, look = person if meeting.is_named(person) else "", None
            voice = recognition.voice_of(clips, run.cache) if len(held) > 1 else None
            if portrait := portraits.get(person):
                look = recognition.look_of(result.views[portrait.view], portrait.square)
            sightings.append(recognition.Sighting(meeting.name, name, voice, look))
            sample = [(written_path(path, run.folder.parent), *rest) for path, *rest in clips]
            sample = sample[: editor.SAMPLE_SPANS]
            people.append(
                {"meeting": meeting.name, "person": person, "name": name, "clips": sample}
            )
    numbers = recognition.same_people(sightings)
    return [entry | {"same": number} for entry, number in zip(people, numbers, strict=True)]


def _index_entry(result: MeetingResult, people: Sequence[dict[str, Any]]) -> dict[str, object]:
    """Give a meeting's length, its people with and without names, and the names to suggest."""
    named = [person for person in result.people if result.meeting.is_named(person)]
    present = {entry["same"] for entry in people if entry["meeting"] == result.meeting.name}
    likely = {entry["name"] for entry in people if entry["same"] in present} - {"", *named}
    return {
        "seconds": result.end - result.start,
        "named": named,
        "unnamed": [person for person in result.people if person not in named],
        "likely": sorted(likely),
    }
