"""by_meeting.csv: a row for each meeting, with its description, mean ratings and features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from teamsignals.core.results import MeetingResult
from teamsignals.core.study import Rating, Study, meeting_numbers
from teamsignals.core.synchrony_terms import SLOW_RECURRENCE
from teamsignals.core.text import code_key

RATING_PREFIX = "rating."  # of an item that is called like a column of meetings.csv
PEOPLE = "people"

_RATER_KEYS = ["item", "meeting", "person", "rater"]
_DECIMALS = 12  # beyond these, digits are the noise of floating-point sums


def by_meeting(study: Study, results: Sequence[MeetingResult]) -> pd.DataFrame:
    """Build the table. A meeting that failed has its row, without measures."""
    described = meeting_columns(study)
    rated = team_means(whole_ratings(rating_table(study)), ["item", "meeting"]).unstack("item")
    measured = whole_features(results)
    measured.insert(0, PEOPLE, [team_size(result) for result in results])
    measured = measured.drop(columns=[*described, *rated], errors="ignore")
    table = pd.concat([described, rated, measured], axis="columns").round(_DECIMALS)
    return table.rename_axis(index="meeting", columns=None).reset_index()


def meeting_columns(study: Study) -> pd.DataFrame:
    """Tabulate the filled columns of meetings.csv and `meeting_number`, by meeting."""
    numbers = meeting_numbers(study.meetings)
    rows = {
        m.name: {
            "team": m.team,
            "task_type": m.task_type or None,
            "started_at": m.started_at and m.started_at.isoformat(),
            "start": m.start,
            "end": m.end,
            "meeting_number": numbers[m.name],
            **m.extra,
        }
        for m in study.meetings
    }
    return pd.DataFrame(list(rows.values()), list(rows)).dropna(axis="columns", how="all")


def rating_table(study: Study) -> pd.DataFrame:
    """Tabulate ratings.csv, with each item named as its column of by_meeting.csv is."""
    taken = set(map(code_key, ("meeting", *meeting_columns(study))))
    names: dict[str, str] = {}
    for item in dict.fromkeys(rating.item for rating in study.ratings):
        names.setdefault(code_key(item), RATING_PREFIX + item if code_key(item) in taken else item)
    table = pd.DataFrame(map(vars, study.ratings), columns=list(Rating.__annotations__))
    table["item"] = table["item"].map(lambda item: names[code_key(item)])
    return table.drop(columns="extra").astype(dict.fromkeys(("value", "start", "end"), float))


def whole_ratings(ratings: pd.DataFrame) -> pd.DataFrame:
    """Find each rater's value of each meeting: that of the whole, or else their mean over time."""
    seconds = ratings["end"] - ratings["start"]
    has_whole = seconds.isna().groupby([ratings[key] for key in _RATER_KEYS]).transform("any")
    weight = seconds.mask(has_whole, 0).mask(seconds.isna(), 1)
    weighted = ratings.assign(value=ratings["value"] * weight, weight=weight)
    sums = weighted.groupby(_RATER_KEYS, sort=False)[["value", "weight"]].sum()
    return (sums["value"] / sums["weight"]).reset_index(name="value")


def team_means(ratings: pd.DataFrame, keys: list[str]) -> "pd.Series[float]":
    """Average raters for each of `keys`. Where only people are rated, average those people."""
    means = ratings.groupby([*keys, "person"], sort=False)["value"].mean().reset_index()
    of_team = means["person"] == ""
    has_team = of_team.groupby([means[key] for key in keys]).transform("any")
    return means[of_team == has_team].groupby(keys, sort=False)["value"].mean()


def whole_features(results: Sequence[MeetingResult]) -> pd.DataFrame:
    """Tabulate each feature over the whole of each meeting."""
    table = pd.DataFrame([r.features for r in results], [r.meeting.name for r in results])
    # These exist only for segments, as a recurrence plot has a fixed size.
    if slow := [name for name in table.columns if name.split(".")[-2] in SLOW_RECURRENCE]:
        table[slow] = np.array([r.tables.features.reindex(columns=slow).mean() for r in results])
    return table.copy()  # in one block, so that a column can be added


def team_size(result: MeetingResult) -> float:
    """Count the most people present in a segment; NaN if no one could be told apart."""
    present = result.tables.segments[PEOPLE]
    if len(present):
        return float(present.max())
    return len(set(result.people) - result.meeting.unseated_voices) or np.nan
