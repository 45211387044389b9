"""`live`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import teamsignals
from teamsignals.cli.options import Out, Speakers
from teamsignals.cli.performance import Roles, TaskType, listed
from teamsignals.cli.printing import finish, say, warn

_SOURCE = (
    "camera, camera:NUMBER or camera:NAME; a stream's address, such as rtsp://host/path; or a file "
    "to play in real time."
)


def live(
    source: Annotated[str, Argument(help=_SOURCE, envvar="TEAMSIGNALS_SOURCE")],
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
    port: Annotated[
        int, Option(min=0, max=65535, help="The page's port.", show_default="any", metavar="N")
    ] = 0,
) -> None:
    """Show a meeting's figures as it happens. Ctrl-C writes the tables and the report."""
    results = teamsignals.live(
        source, out=out, model=model, microphone=microphone, speakers=speakers,
        task_type=task_type, roles=listed(roles), port=port, ready=_ready, tell=_tell,
    )  # fmt: skip
    finish(results)


def _ready(address: str) -> None:
    warn("Open this address in a browser. Press Ctrl-C when the meeting is over.")
    say(address)


def _tell(text: str) -> None:
    with suppress(OSError):  # the terminal was closed, and the results are still wanted
        warn(text)
