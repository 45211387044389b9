"""The commands. Each calls one public function, which is imported only then.

A command's docstring is its text in --help.
"""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import teamsignals
from teamsignals.cli.learning import cohesion, performance, relate
from teamsignals.cli.options import (
    Cluster,
    Each,
    Features,
    Inputs,
    Jobs,
    Out,
    Port,
    Roles,
    Speakers,
    StudyFolder,
    TaskType,
    split_roles,
)
from teamsignals.cli.printing import (
    finish,
    say,
    show_checked,
    show_forgotten,
    showing_progress,
    warn,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(cohesion, name="cohesion")
app.add_typer(performance, name="performance")

_SOURCE_HELP = (
    "camera, camera:NUMBER or camera:NAME; a stream's address, such as rtsp://host/path; or a file "
    "to play in real time."
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"teamsignals {teamsignals.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measures of nonverbal coordination from recordings of team meetings."""


@app.command("app")
def open_app(
    folder: Annotated[
        Path | None,
        Argument(
            help="A study, a folder of recordings, or a new folder.",
            show_default="teamsignals in your documents",
        ),
    ] = None,
    port: Port = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    shortcut: Annotated[
        bool, Option("--shortcut", help="Only put a launcher on the desktop.")
    ] = False,
) -> None:
    """Add recordings, name the people and follow each team, in your browser."""
    if shortcut:
        say(teamsignals.make_shortcut(folder))
        return
    hint = "The app is at this address. Press Quit there, or Ctrl-C here, to stop it."
    teamsignals.open_app(
        folder, port=port, browser=not no_browser, ready=partial(_show_address, hint)
    )


@app.command()
def analyze(
    inputs: Inputs,
    out: Out = None,
    each: Each = False,
    features: Features = None,
    speakers: Speakers = None,
    audience: Annotated[
        Literal["researcher", "team"],
        Option(help="team writes one printable page a team, which shows no individual."),
    ] = "researcher",
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Measure a meeting or a study, and write a report."""
    with showing_progress("Analyzing") as progress:
        results = teamsignals.analyze(
            *inputs,
            out=out,
            each=each,
            features=features,
            speakers=speakers,
            audience=audience,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    finish(results)


app.command()(relate)


@app.command()
def init(folder: Annotated[Path, Argument(help="A folder of recordings.")]) -> None:
    """Draft a study's tables from the files in a folder."""
    drafted = teamsignals.init(folder)
    for note in drafted.notes:
        warn(note)
    for path in drafted.files:
        say(path)
    warn("Look these over in a spreadsheet, then run teamsignals check on the folder.")


@app.command()
def check(
    study: StudyFolder,
    seats: Annotated[bool, Option("--seats", help="Also draw every video's seats.")] = False,
    out: Annotated[
        Path | None,
        Option(
            help="Folder for the page of --seats.", show_default="NAME-results/check", metavar="DIR"
        ),
    ] = None,
) -> None:
    """List what a study holds, and every problem with it."""
    show_checked(teamsignals.check(study, seats=seats, out=out))


@app.command()
def live(
    source: Annotated[str, Argument(help=_SOURCE_HELP, envvar="TEAMSIGNALS_SOURCE")],
    out: Out = None,
    model: Annotated[
        Path | None, Option(help="Also show the score of this trained model.", metavar="DIR")
    ] = None,
    microphone: Annotated[
        str | None, Option(help="The one to use with a camera.", metavar="NAME")
    ] = None,
    speakers: Speakers = None,
    task_type: TaskType = "",
    roles: Roles = "",
    port: Port = 0,
) -> None:
    """Show a meeting's figures as it happens. Ctrl-C writes the tables and the report."""
    results = teamsignals.live(
        source,
        out=out,
        model=model,
        microphone=microphone,
        speakers=speakers,
        task_type=task_type,
        roles=split_roles(roles),
        port=port,
        ready=partial(
            _show_address, "Open this address in a browser. Press Ctrl-C when the meeting is over."
        ),
        tell=_show_message,
    )
    finish(results)


@app.command()
def simulate(
    folder: Annotated[Path, Argument(help="A new or empty folder for the study.")],
    teams: Annotated[int, Option(help="Number of teams.")] = 6,
    meetings: Annotated[int, Option(help="Meetings of each team.")] = 2,
    people: Annotated[str, Option(help="Team size, or its range.")] = "3-8",
    minutes: Annotated[float, Option(help="Length of a meeting.")] = 10.0,
    kinds: Annotated[
        str,
        Option(help="Any of video, audio, acceleration, pose, motion, turns, nods, codes."),
    ] = "motion,acceleration,turns,nods,codes",
    coupling: Annotated[float, Option(help="From 0, independent people, to 1.")] = 0.5,
    lag: Annotated[
        str, Option(help="Seconds by which the others follow the leader, or a range.")
    ] = "0.8",
    offsets: Annotated[
        Literal["numbers", "auto"], Option(help="Whether the study states its devices' clocks.")
    ] = "numbers",
    seed: Annotated[int, Option(help="The same seed gives the same study.")] = 0,
) -> None:
    """Write a simulated study whose truth is known."""
    from pydantic import ValidationError

    fields = {
        "teams": teams,
        "meetings": meetings,
        "people": _parse_range(people),
        "minutes": minutes,
        "kinds": kinds.replace(",", " ").lower().split(),
        "coupling": coupling,
        "lag": _parse_range(lag),
        "offsets": offsets,
        "seed": seed,
    }
    try:
        design = teamsignals.Design.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]} {first['input']}: " if first["loc"] else ""
        raise teamsignals.InputError(
            f"{option}{first['msg'].removeprefix('Value error, ')}."
        ) from None
    say(teamsignals.simulate_study(folder, design))


@app.command()
def demo(
    out: Annotated[
        Path, Option(help="Folder for the study and its results.", metavar="DIR")
    ] = Path("demo-results"),
    jobs: Jobs = None,
) -> None:
    """Analyze a simulated study, and print the report's path."""
    with showing_progress("Simulating and analyzing") as progress:
        results = teamsignals.demo(out, jobs=jobs, progress=progress)
    warn(f"The evaluation of cohesion is {out / 'cohesion-evaluate' / 'report.html'}")
    finish(results)


@app.command()
def weights(
    source: Annotated[
        Path | None, Option("--from", help="Copy them from this folder instead.", metavar="DIR")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Add the more accurate models for voices and faces.")
    ] = False,
) -> None:
    """Download the models now, for work with no network later."""
    say(teamsignals.fetch_weights(source, full=full))


@app.command()
def forget(
    inputs: Inputs,
    meeting: Annotated[
        list[str] | None, Option(help="A meeting; may be repeated.", metavar="NAME")
    ] = None,
    person: Annotated[
        list[str] | None, Option(help="Every meeting that this person was in.", metavar="NAME")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every meeting of the study.")] = False,
    results: Annotated[
        list[Path] | None, Option(help="Also search this folder for results.", metavar="DIR")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first at a terminal.")] = False,
) -> None:
    """Erase what was derived from a meeting or a person."""
    erase = partial(
        teamsignals.forget,
        *inputs,
        meetings=meeting or (),
        people=person or (),
        everything=everything,
        results=results or (),
    )
    if dry_run or (sys.stdin.isatty() and not yes):
        show_forgotten(erase(dry_run=True), "Would erase")
        if dry_run or not typer.confirm("This cannot be undone. Go on?", err=True):
            return
    show_forgotten(erase(), "Erased")
    say("Your recordings and your own tables are untouched; remove the meetings there yourself.")


def _show_address(hint: str, address: str) -> None:
    warn(hint)
    say(address)


def _show_message(text: str) -> None:
    with suppress(OSError):  # the terminal was closed, and the results are still wanted
        warn(text)


def _parse_range(text: str) -> str | list[str]:
    """Split a range such as 3-8 into its ends, and leave a single number as it is."""
    return text.split("-") if "-" in text.strip("-") else text
