"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Inputs = Annotated[
    list[Path],
    Argument(
        help="A study folder, a folder that Zoom saved, or the recordings of one meeting.",
        readable=False,
    ),
]
StudyFolder = Annotated[Path, Argument(help="A folder with recordings.csv.", readable=False)]
Out = Annotated[
    Path | None,
    Option(help="Folder for the results.", show_default="NAME-results/COMMAND", metavar="DIR"),
]
Each = Annotated[bool, Option("--each", help="Take each file as its own meeting, all of one team.")]
Features = Annotated[
    Literal["paper", "extended"] | None,
    Option(help="The feature set. paper adds dense trajectories.", show_default="extended"),
]
Jobs = Annotated[int | None, Option(min=1, help="Cores to use.", show_default="all", metavar="N")]
Cluster = Annotated[
    str | None, Option(help="Do the work on this Dask scheduler's workers.", metavar="ADDRESS")
]
Port = Annotated[
    int, Option(min=0, max=65535, help="The page's port.", show_default="any", metavar="N")
]
Speakers = Annotated[
    int | None,
    Option(min=1, metavar="N", help="People at a shared microphone.", show_default="found"),
]
TaskType = Annotated[
    str, Option(help="For a performance model, unless a study gives it.", metavar="NAME")
]
Roles = Annotated[
    str, Option(help="Each member's role, unless a study gives them.", metavar="A,B,...")
]


def split_roles(roles: str) -> list[str]:
    """Parse the value of --roles."""
    return [role.strip() for role in roles.split(",") if role.strip()]
