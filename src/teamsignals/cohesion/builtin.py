"""The built-in model: supportive talk and turn-taking, as percentiles among AMI's segments.

`builtin_fit` writes its figures. It measures talk itself, so a study's settings do not move them.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from teamsignals.core.intervals import UNKNOWN, Intervals, intersect, overlaps, union
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Speech, Time
from teamsignals.core.signal import FloatArray
from teamsignals.learn.linear import Linear
from teamsignals.measure.moments import ratio
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.turn_taking import turn_taking

SCALE = "percentile among AMI's segments"
FILE = "ami.json"
SCORE, TOP_SHARE = "score", "largest_share"

# What the model was fitted for.
LEAST_PEOPLE = 3
LEAST_SPEECH = 0.25  # share of the time observed
MOST_UNKNOWN = 0.2  # share of the speech that no one is known to own


class Norms(BaseModel):
    """ami.json. `percentiles` holds those from 0 to 100 of the score and of each measure.

    `ranges` has a row for each tenth of the score, with the percentiles of coded supportive talk
    between which nine in ten such segments lay. It and `auc` are from teams left out of the fit.
    """

    credit: str
    teams: int
    meetings: int
    segments: int
    auc: float
    auc_without_backchannels: float
    features: list[str]
    centre: list[float]
    scale: list[float]
    weights: list[float]
    percentiles: dict[str, list[float]]
    ranges: list[tuple[float, float]]

    def score(self, talk: pd.DataFrame) -> FloatArray:
        centre, scale, weights = map(np.array, (self.centre, self.scale, self.weights))
        model = Linear(centre, scale, weights[:, None], np.zeros(1))
        return model.score(talk[self.features].to_numpy())[:, 0]

    def percentile(self, name: str, values: FloatArray) -> FloatArray:
        """From 0 to 100. A value that many segments share gets the middle of their range."""
        levels, level = np.unique(self.percentiles[name], return_inverse=True)
        places = np.bincount(level, np.arange(len(level))) / np.bincount(level)
        return np.asarray(np.interp(values, levels, places))


class Standing(NamedTuple):
    """A turn-taking measure's median over a meeting's segments, and its percentile."""

    measure: str
    value: float
    percentile: float


@dataclass(frozen=True)
class Comparison:
    """A meeting beside AMI's.

    `segments` has start, end, prediction, low and high of those that the model was fitted for,
    and `withheld` says why any others are absent.
    """

    segments: pd.DataFrame
    standings: list[Standing]
    withheld: str


@cache
def norms() -> Norms:
    return Norms.model_validate_json((files("teamsignals.cohesion") / FILE).read_bytes())


def compare_meeting(result: MeetingResult) -> Comparison:
    turns = Intervals(result.tables.turns, result.heard)
    if any(row.voice for row in result.meeting.sources):
        # A shared microphone misses many of the short responses on which the score rests.
        turns = Intervals.from_spans({}, {})
    return compare(turns, result.start, result.end)


def compare(turns: Intervals, start: float, end: float) -> Comparison:
    ami = norms()
    talk, withheld = measured_talk(turns, start, end)
    place = ami.percentile(SCORE, ami.score(talk))
    middles = (np.arange(len(ami.ranges)) + 0.5) * 100 / len(ami.ranges)
    low, high = (np.interp(place, middles, side) for side in np.transpose(ami.ranges))
    segments = talk[["start", "end"]].assign(
        prediction=place.round(1),
        low=np.minimum(low, place).round(1),
        high=np.maximum(high, place).round(1),
    )
    typical = talk[[name for name in ami.percentiles if name != SCORE]].dropna(axis=1, how="all")
    standings = [
        Standing(str(name), value, float(ami.percentile(str(name), np.array(value))))
        for name, value in typical.median().items()
    ]
    return Comparison(segments, standings, withheld)


def measured_talk(turns: Intervals, start: float, end: float) -> tuple[pd.DataFrame, str]:
    """The team's measures in each segment that the model may score, and why not in the others."""
    segments = Timeline(start, end, Time()).segments
    talk = turn_taking(turns, np.vstack([[start, end], segments]), Speech())
    shares = talk.person["speaking_share"][1:]
    table = pd.DataFrame(
        {"start": segments[:, 0], "end": segments[:, 1]}
        | {name: values[1:] for name, values in talk.team.items()}
        | {TOP_SHARE: np.fmax.reduce(shares, axis=1, initial=np.nan)}
    )
    speech = union(turns.table[["start", "end"]].to_numpy(float))
    unknown = turns.spans(UNKNOWN)
    unknown_share = ratio(*(overlaps(segments, own).sum(axis=1) for own in (unknown, speech)))
    # An open microphone that no one spoke into all meeting makes no third person.
    spoke = [len(intersect(turns.spans(person), union([start, end]))) > 0 for person in talk.people]
    people = (~np.isnan(talk.person["speaking_time"][1:]) & np.array(spoke, bool)).sum(axis=1)
    needs = {
        "turns with known speakers, from a microphone for each person or from a file of turns": (
            (unknown_share > MOST_UNKNOWN) | (not talk.people)
        ),
        f"{LEAST_PEOPLE} or more speakers": people < LEAST_PEOPLE,
        f"speech for {LEAST_SPEECH:.0%} of a segment": ~(table["silence"] <= 1 - LEAST_SPEECH),
    }
    kept, unmet = np.ones(len(table), bool), []
    for need, lacking in needs.items():
        if (kept & lacking).any():
            unmet.append(need)
        kept &= ~np.asarray(lacking)
    if not len(table):
        unmet = [f"a recording of {Time().segment / 2:.0f} seconds or more"]
    return table[kept], f"The built-in model needs {', and '.join(unmet)}." * bool(unmet)


def predictions(comparisons: dict[str, Comparison]) -> pd.DataFrame:
    """The rows of predictions.csv."""
    named = [own.segments.assign(meeting=name) for name, own in comparisons.items()]
    table = pd.concat(named, ignore_index=True).assign(target="social", scale=SCALE)
    columns = ["meeting", "start", "end", "target", "prediction", "low", "high", "scale"]
    return table[columns].assign(modalities="turns")
