"""The command `simulate`, whose options are the fields of a `Design`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import teamsignals
from teamsignals.cli.printing import say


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

    fields = {"teams": teams, "meetings": meetings, "minutes": minutes, "coupling": coupling}
    try:
        design = teamsignals.Design.model_validate(
            fields
            | {"people": _range(people), "lag": _range(lag), "offsets": offsets, "seed": seed}
            | {"kinds": kinds.replace(",", " ").lower().split()}
        )
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]} {first['input']}: " if first["loc"] else ""
        raise teamsignals.InputError(
            f"{option}{first['msg'].removeprefix('Value error, ')}."
        ) from None
    say(teamsignals.simulate_study(folder, design))


def _range(text: str) -> str | list[str]:
    return text.split("-") if "-" in text.strip("-") else text
