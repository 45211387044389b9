"""The app's addresses: its own pages, what their buttons do, and the files of the study.

The report's pages are served as they lie in the results, under a bar that leads back.
"""

import io
import mimetypes
import re
import sys
import wave
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from pathlib import Path
from threading import Event, Timer
from time import monotonic, time
from typing import Annotated, Any
from urllib.parse import urlsplit
from wsgiref.types import WSGIApplication

import numpy as np
from flask import Blueprint, Flask, abort, g, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue
from jinja2 import ChoiceLoader, PackageLoader
from pydantic import AfterValidator, BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from teamsignals.api.forgetting import forget
from teamsignals.app import intake
from teamsignals.app.results import INDEX, people_file, sheet_file
from teamsignals.app.sample import write_sample
from teamsignals.app.work import Work
from teamsignals.app.workspace import EARLIER_TABLES, Workspace, rows_version
from teamsignals.core.errors import InputError, TeamSignalsError, describe_os_error
from teamsignals.core.limits import MAX_PEOPLE
from teamsignals.core.study import Meeting, meeting_numbers
from teamsignals.core.text import file_name, natural_order
from teamsignals.core.version import RUN_FILE
from teamsignals.formats.media.container import probe
from teamsignals.formats.media.sound import RATE
from teamsignals.formats.study.paths import written_path
from teamsignals.models import pretrained
from teamsignals.report.editor import EDITOR
from teamsignals.report.layout import environment
from teamsignals.report.pages import REPORT, link
from teamsignals.sensing.recognition import Clip

FULL_MEGABYTES = 31  # of the files of `pretrained.FULL_MODELS`

_EDITOR_SCRIPTS = ("page.js", "player.js", "corrections.js", "boxes.js", "editor.js")
_POLICY = "default-src 'self' blob: data:; script-src 'self'; style-src 'unsafe-inline'"
# A report's pages have a stricter one of their own, but a study may come from someone else.
_FILE_POLICY = (
    "default-src 'self' blob: data: 'unsafe-inline'; connect-src 'none'; form-action 'none'"
)
_MOST_REQUEST_BYTES = 2**24  # of anything but a recording
_RANGE_BYTES = 2**21  # of a recording, for a request that names no end
_GAP = 0.3  # s of silence between the clips of a voice's sample
_QUIT_AFTER = 0.3  # s, in which the page gets its answer

_templates = environment().overlay(
    loader=ChoiceLoader([PackageLoader("teamsignals.app"), PackageLoader("teamsignals.report")])
)
pages = Blueprint("study", __name__)


def _team_name(text: str) -> str:
    if not text.split():
        raise InputError("Every meeting needs a team; type its name.")
    return " ".join(text.split())


_Team = Annotated[str, AfterValidator(_team_name)]


class _NewMeeting(BaseModel):
    files: list[str] = Field(min_length=1)
    team: _Team
    day: date | None


class _Added(BaseModel):
    meetings: list[_NewMeeting] = Field(min_length=1)


class _Details(BaseModel):
    meeting: str
    team: _Team
    day: date | None
    guests: list[str] = []


class _Counted(BaseModel):
    meeting: str
    speakers: int | None = Field(ge=1, le=MAX_PEOPLE)


class _Renamed(BaseModel):
    team: str
    name: _Team


class _Corrected(BaseModel):
    meeting: str
    given: str
    rows: list[dict[str, str]]


class _Chosen(BaseModel):
    meetings: list[str] = []
    copies: bool = False


@dataclass(frozen=True)
class _Listed:
    """A meeting as the pages list it. `found` is its entry of the index, once it is analyzed."""

    meeting: Meeting
    found: dict[str, Any]
    failure: str
    queued: bool
    page: str | None

    @property
    def needs_names(self) -> bool:
        """Whether it has people to name, and none of them is."""
        return (
            bool(self.found and self.found["editable"] and self.found["unnamed"])
            and not self.found["named"]
        )


def make_app(work_of: Callable[[bool], Work], stop: Event) -> WSGIApplication:
    """Serve `work_of(False)`, and the sample `work_of(True)` under /sample. Quit sets `stop`."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _MOST_REQUEST_BYTES
    app.register_blueprint(pages)
    app.register_blueprint(pages, name="sample", url_prefix="/sample")

    @app.before_request
    def choose_workspace() -> None:
        g.work = work_of(request.blueprint == "sample")

    @app.after_request
    def restrict(response: Any) -> Any:
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response

    @app.get("/editor.js")
    def editor_script() -> ResponseReturnValue:
        folder = files("teamsignals.report") / "templates"
        text = "".join((folder / name).read_text("utf-8") for name in _EDITOR_SCRIPTS)
        return text, {"Content-Type": "text/javascript; charset=utf-8"}

    @app.post("/sample")
    def open_sample() -> ResponseReturnValue:
        write_sample(work_of(True).workspace)
        return {"go": url_for("sample.home")}

    @app.post("/models")
    def install_models() -> ResponseReturnValue:
        for model in pretrained.FULL_MODELS:
            model.fetch()
        return {}

    @app.post("/quit")
    def quit_app() -> ResponseReturnValue:
        Timer(_QUIT_AFTER, stop.set).start()
        return {}

    for error in TeamSignalsError, OSError, ValidationError, HTTPException:
        app.register_error_handler(error, _explain)
    return app


@pages.get("/")
def home() -> ResponseReturnValue:
    if "token" in request.args:
        return redirect(url_for(".home"))
    problems, teams, waiting = [], {}, None
    try:
        teams, waiting = _teams(), intake.waiting_folder(_workspace())
    except InputError as error:
        problems = list(error.problems)
    return _render(
        "home.html",
        teams=teams,
        problems=problems,
        waiting=waiting,
        overview=_result_address(REPORT) if len(teams) > 1 else None,
        models=pretrained.model_set(),
        full_models=[
            (m, urlsplit(getattr(m.source, "url", "")).hostname) for m in pretrained.FULL_MODELS
        ],
        full_megabytes=FULL_MEGABYTES,
    )


@pages.put("/incoming")
def receive() -> ResponseReturnValue:
    request.max_content_length, size = sys.maxsize, request.content_length or 0
    modified = request.args.get("modified", time(), float)
    intake.receive(_workspace(), request.args["name"], request.stream, size, modified)
    return {}


@pages.get("/incoming")
def incoming() -> ResponseReturnValue:
    workspace = _workspace()
    if not (folder := intake.waiting_folder(workspace)):
        return redirect(url_for(".home"))
    proposals, skipped = intake.propose(workspace, folder)
    if not proposals:  # or the refused files would be listed again with the next ones
        intake.discard(workspace)
    return _render("incoming.html", proposals=proposals, skipped=skipped, teams=_teams())


@pages.post("/incoming")
def add() -> ResponseReturnValue:
    meetings = _Added.model_validate(request.json).meetings
    intake.confirm(_workspace(), [(new.files, new.team, new.day) for new in meetings])
    return {"go": url_for(".home")}


@pages.post("/discard")
def discard() -> ResponseReturnValue:
    intake.discard(_workspace())
    return {"go": url_for(".home")}


@pages.post("/analyze")
def analyze() -> ResponseReturnValue:
    g.work.analyze(set(_Chosen.model_validate(request.json).meetings))
    return {}


@pages.post("/cancel")
def cancel() -> ResponseReturnValue:
    g.work.cancel()
    return {}


@pages.post("/meeting")
def describe() -> ResponseReturnValue:
    details = _Details.model_validate(request.json)
    _workspace().describe(details.meeting, details.team, details.day, details.guests)
    return {}


@pages.post("/speakers")
def count_speakers() -> ResponseReturnValue:
    counted = _Counted.model_validate(request.json)
    _workspace().count_speakers(counted.meeting, counted.speakers)
    return {}


@pages.post("/team")
def rename() -> ResponseReturnValue:
    renamed = _Renamed.model_validate(request.json)
    _workspace().rename_team(renamed.team, renamed.name)
    return {}


@pages.post("/forget")
def erase() -> ResponseReturnValue:
    """Forget meetings, and take them out of the study, or they would be analyzed again."""
    workspace, chosen = _workspace(), _Chosen.model_validate(request.json)
    if not chosen.meetings:
        raise InputError("Tick the meetings to forget.")
    paths = {row.path for name in chosen.meetings for row in workspace.meeting(name).sources}
    with g.work.held():
        forgotten = forget(workspace.folder, meetings=chosen.meetings)
        workspace.remove(chosen.meetings)
        intake.delete_copies(workspace, paths if chosen.copies else ())
    left = [*forgotten.models, *forgotten.edited, *workspace.folder.glob(EARLIER_TABLES)]
    return {"left": [str(path) for path in (*left, *filter(Path.exists, sorted(paths)))]}


@pages.get("/people")
def people() -> ResponseReturnValue:
    team, listed = _team()
    if waiting := _waiting(team, listed):
        return waiting
    workspace = _workspace()
    content = workspace.result(people_file(team))
    current = {entry.meeting.name: rows_version(entry.meeting) for entry in listed}
    meetings = [m for m in content.get("meetings", ()) if m["name"] in current]
    if any(meeting["given"] != current[meeting["name"]] for meeting in meetings):
        return _render("waiting.html", team=team)
    for meeting in meetings:
        for view in (view for camera in meeting["cameras"] for view in camera["views"]):
            view["picture"] = f"{_address(workspace.results)}/{view['picture']}"
    return _render(
        "people.html",
        team=team,
        meetings=meetings,
        content=content,
        max_people=MAX_PEOPLE,
        root=f"{_address(workspace.folder)}/",
    )


@pages.post("/people")
def correct() -> ResponseReturnValue:
    corrected = _Corrected.model_validate(request.json)
    _workspace().correct(corrected.meeting, corrected.given, corrected.rows)
    return {}


@pages.get("/voice")
def voice() -> ResponseReturnValue:
    """Cut a person's sample from the recording, so that it plays whatever the file's format."""
    workspace = _workspace()
    meeting = workspace.meeting(request.args["meeting"])
    paths = {written_path(row.path, workspace.folder): row.path for row in meeting.sources}
    parts = [
        np.r_[Clip(paths[path], *rest).read(), np.zeros(int(_GAP * RATE))]
        for entry in workspace.result(people_file(meeting.team)).get("people", ())
        if (entry["meeting"], entry["person"]) == (meeting.name, request.args["person"])
        for path, *rest in entry["clips"]
        if path in paths
    ]
    sound, file = np.concatenate(parts or abort(404)), io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        # At half of full scale, as a far microphone is often too quiet to know a voice by.
        writer.writeframes((sound / max(abs(sound).max(), 1e-3) * 2**14).astype("<i2").tobytes())
    return file.getvalue(), {"Content-Type": "audio/wav"}


@pages.get("/progress")
def progress() -> ResponseReturnValue:
    team, listed = _team()
    shown = [_result_address(link("teams", team).path), *(entry.page for entry in listed)]
    return _waiting(team, listed) or redirect(next(filter(None, shown), url_for(".home")))


@pages.get("/sheet")
def sheet() -> ResponseReturnValue:
    team, listed = _team()
    return _waiting(team, listed) or _render(
        "sheet.html", team=team, sheet=_result_address(sheet_file(team)), name=file_name(team)
    )


@pages.get("/files/<path:name>")
def study_file(name: str) -> ResponseReturnValue:
    """Serve a result or a recording. The address mirrors its path, as pages link by paths."""
    workspace = _workspace()
    inside = name.removeprefix(f"{_mirrored(workspace.results)}/")
    if inside == name or inside not in _result_files():
        rows = (row for m in workspace.study().meetings for row in m.of_kind("video", "audio"))
        path = next((row.path for row in rows if _mirrored(row.path) == name), None) or abort(404)
        probe(path)  # a table may call any file a video
        # A browser opens six connections, and would hold one for each recording until it ends.
        if (wanted := request.range) and (first := wanted.ranges[0])[0] >= 0 and not first[1]:
            request.environ["HTTP_RANGE"] = f"bytes={first[0]}-{first[0] + _RANGE_BYTES - 1}"
        kind = mimetypes.guess_type(path)[0] or ""
        return send_file(path, kind if kind.startswith(("video/", "audio/")) else "video/mp4")
    path, policy = workspace.results / inside, {"Content-Security-Policy": _FILE_POLICY}
    if not path.resolve().is_relative_to(workspace.results):
        abort(404)
    if inside == EDITOR:
        return _render("editor_link.html", teams=_teams())
    if path.suffix != ".html" or inside.startswith("app/"):
        return send_file(path, "text/javascript" if path.suffix == ".js" else None), policy
    teams = [
        team
        for team, listed in _teams().items()
        if inside == link("teams", team).path or _address(path) in (each.page for each in listed)
    ]
    bar = _render("bar.html", team=next(iter(teams), None), tab="progress", in_report=True)
    return re.sub(
        r"<body[^>]*>", lambda body: body[0] + bar, path.read_text("utf-8"), count=1
    ), policy


def _workspace() -> Workspace:
    workspace: Workspace = g.work.workspace
    return workspace


def _render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(
        {"team": None, "root": "", "in_report": False} | values,
        url_for=url_for,
        place=request.blueprint or "study",
        folder=_workspace().folder,
        progress=g.work.progress,
        now=monotonic(),
        outcome=g.work.outcome,
    )


def _explain(error: Exception) -> ResponseReturnValue:
    """Answer with what went wrong: on a page, or for the page's script to show."""
    status, text = 400, str(error)
    if isinstance(error, HTTPException):
        status = error.code or status
        text = "There is no such page. It may have been forgotten." if status == 404 else text
    elif isinstance(error, OSError):
        status, text = (
            404 if isinstance(error, FileNotFoundError) else 500,
            describe_os_error(error),
        )
    elif isinstance(error, ValidationError):
        text = " ".join(f"{e['msg']}: {'.'.join(map(str, e['loc']))}." for e in error.errors())
    return _render("error.html", text=text) if request.method == "GET" else {"error": text}, status


def _teams() -> dict[str, list[_Listed]]:
    """List the meetings by team, in the order in which they were held."""
    workspace = _workspace()
    meetings, queue, index = workspace.study().meetings, workspace.queue, workspace.result(INDEX)
    failures = workspace.result(RUN_FILE).get("failures", {}) | g.work.outcome.failures
    numbers, teams = meeting_numbers(meetings), dict[str, list[_Listed]]()
    for meeting in sorted(meetings, key=lambda m: (natural_order(m.team), numbers[m.name])):
        name = meeting.name
        found = {} if name in failures else index.get(name, {})
        page = _result_address(link("meetings", name).path) or _result_address(REPORT)
        failure = failures.get(name, "")
        for row in meeting.sources:
            failure = failure.replace(str(row.path), row.path.name)
        listed = _Listed(meeting, found, failure, name in queue, page if found else None)
        teams.setdefault(meeting.team, []).append(listed)
    return teams


def _team() -> tuple[str, list[_Listed]]:
    team = request.args["team"]
    return team, _teams().get(team) or abort(404)


def _waiting(team: str, listed: list[_Listed]) -> str | None:
    """Render a page to wait on, if the team's pages are out of date or yet to be made."""
    under_way = g.work.progress
    if (under_way and not under_way.new) or not any(entry.found for entry in listed):
        return _render("waiting.html", team=team)
    return None


def _result_files() -> dict[str, str]:
    if "result_files" not in g:
        g.result_files = _workspace().result(RUN_FILE).get("files", {})
    listed: dict[str, str] = g.result_files
    return listed


def _result_address(name: str) -> str | None:
    return _address(_workspace().results / name) if name in _result_files() else None


def _address(path: Path) -> str:
    return url_for(".study_file", name=_mirrored(path))


def _mirrored(path: Path) -> str:
    return path.as_posix().lstrip("/")
