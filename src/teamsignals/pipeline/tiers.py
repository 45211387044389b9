"""A meeting's results as tiers, to be seen beside its recordings in ELAN or Praat."""

from collections import defaultdict
from math import isnan

import numpy as np

from teamsignals.core.results import MeetingResult, rows
from teamsignals.core.signal_types import TURNS
from teamsignals.core.terms import TEAM_TEST
from teamsignals.formats.annotations.writers import Row, eaf_bytes, textgrid_bytes

_TALK = ("silence", "evenness")
_SHARES = ("social_share", "task_share")


def annotation_files(result: MeetingResult) -> dict[str, bytes]:
    """Write the meeting's files by their suffix; none if it has nothing to show."""
    if not (tiers := _tiers(result)):
        return {}
    media = {row.path: row.clock.offset for row in result.meeting.of_kind("video", "audio")}
    return {
        "eaf": eaf_bytes(tiers, list(media.items())),
        "TextGrid": textgrid_bytes(tiers, result.end),
    }


def _tiers(result: MeetingResult) -> dict[str, list[Row]]:
    """Build a tier of turns for each speaker, and one for each of the segments' main values."""
    tiers: dict[str, list[Row]] = defaultdict(list)
    teams, segments = result.tables.teams, result.tables.segments
    for turn in rows(result.tables.turns):
        tiers[turn.person or "unknown speaker"].append((turn.start, turn.end, "speech"))
    for row in rows(teams, np.isin(teams["measure"].to_numpy(), [TEAM_TEST["measure"], *_TALK])):
        synchrony = (row.measure, row.statistic) == (TEAM_TEST["measure"], TEAM_TEST["statistic"])
        talk = row.signal == TURNS.name and row.measure in _TALK
        if (synchrony or talk) and row.scope == "segment" and not isnan(row.value):
            figures = {"value": row.value, "chance": row.chance, "p": row.p}
            text = " ".join(f"{key}={v:.3g}" for key, v in figures.items() if not isnan(v))
            tier = ".".join(filter(None, (row.signal, row.channel, row.measure)))
            tiers[tier].append((row.start, row.end, text))
    for name in (name for name in segments.columns.tolist() if name in _SHARES):
        known = segments[["start", "end", name]].dropna().to_numpy().tolist()
        tiers[name] += [(start, end, f"{share:.3g}") for start, end, share in known]
    return tiers
