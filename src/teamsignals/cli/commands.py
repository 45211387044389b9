"""The commands. Each calls one public function, which is imported only then."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import teamsignals
from teamsignals.cli.cohesion import cohesion
from teamsignals.cli.forget import forget
from teamsignals.cli.live import live
from teamsignals.cli.options import (
    Cluster,
    Each,
    Features,
    Inputs,
    Jobs,
    Out,
    Speakers,
    StudyFolder,
)
from teamsignals.cli.performance import performance
from teamsignals.cli.printing import finish, say, show_findings, showing_progress, warn
from teamsignals.cli.simulate import simulate

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        say(f"teamsignals {teamsignals.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measures of nonverbal coordination from recordings of team meetings."""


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
            *inputs, out=out, each=each, features=features, speakers=speakers, audience=audience,
            jobs=jobs, cluster=cluster, progress=progress,
        )  # fmt: skip
    finish(results)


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
    show_findings(teamsignals.check(study, seats=seats, out=out))


app.command()(live)
app.command()(simulate)
app.add_typer(cohesion, name="cohesion")
app.add_typer(performance, name="performance")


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
) -> None:
    """Download the models now, for work with no network later."""
    say(teamsignals.fetch_weights(source))


app.command()(forget)
