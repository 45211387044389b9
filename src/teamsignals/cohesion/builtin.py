"""The built-in models: a score and turn-taking, as percentiles among a corpus's segments.

That of teams is supportive talk, fitted on the AMI Meeting Corpus (Carletta et al. 2005). That of
pairs is felt connection, fitted on the conversations of Templeton et al. (2022, 2023).
`builtin_fit` writes both.
Turn-taking is measured here with the default settings, so a study's settings do not move a score.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel

from teamsignals.core.intervals import UNKNOWN, Intervals, intersect, overlaps, union
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Speech, Time
from teamsignals.core.signal import FloatArray
from teamsignals.learn.linear import Linear
from teamsignals.learn.validation import Estimate
from teamsignals.measure.moments import median, ratio
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.turn_taking import turn_taking

TEAMS = "ami"
PAIRS = "connection"
SCORE = "score"
TOP_SHARE = "largest_share"
SCALES = {TEAMS: "percentile among AMI's segments", PAIRS: "percentile among pairs' segments"}

# Segments outside these limits, which are by convention, are neither fitted on nor scored.
_MIN_PEOPLE = {TEAMS: 3, PAIRS: 2}
_MIN_SPEECH = 0.25  # share of the time observed
_MAX_UNATTRIBUTED = 0.2  # share of the speech

Talk: TypeAlias = dict[str, FloatArray]  # start, end and each measure, by segment


class Norms(BaseModel):
    """A built-in model's file: a logistic regression, and its corpus's distribution of measures.

    `percentiles` holds percentiles 0 to 100 of the score and of each measure. `ranges` has a row
    for each decile of the score: the 5th and 95th percentile ranks of what was coded or rated in
    it. `ranges` and the AUCs are out of fold. The AUCs are named as in metrics.csv.
    """

    credit: str
    teams: int
    meetings: int
    segments: int
    aucs: dict[str, Estimate]
    features: list[str]
    centre: list[float]
    scale: list[float]
    weights: list[float]
    percentiles: dict[str, list[float]]
    ranges: list[tuple[float, float]]

    def score(self, talk: pd.DataFrame | Talk) -> FloatArray:
        centre, scale, weights = map(np.array, (self.centre, self.scale, self.weights))
        model = Linear(centre, scale, weights[:, None], np.zeros(1))
        return model.score(np.column_stack([talk[name] for name in self.features]))[:, 0]

    def percentile(self, name: str, values: FloatArray) -> FloatArray:
        """Convert values to percentile ranks from 0 to 100. Ties get their mid-rank."""
        levels, level = np.unique(self.percentiles[name], return_inverse=True)
        ranks = np.bincount(level, np.arange(len(level))) / np.bincount(level)
        return np.asarray(np.interp(values, levels, ranks))


class Standing(NamedTuple):
    """A turn-taking measure's median over a meeting's segments, and its percentile."""

    measure: str
    value: float
    percentile: float


@dataclass(frozen=True)
class Comparison:
    """A meeting compared with those of `corpus`, which is `TEAMS` or `PAIRS`.

    `segments` has start, end, prediction, low and high of the segments that could be scored.
    `withheld` says why any others could not.
    """

    segments: pd.DataFrame
    standings: list[Standing]
    withheld: str
    corpus: str


@cache
def norms(corpus: str) -> Norms:
    """Read a fitted model that ships with the package."""
    return Norms.model_validate_json(
        (files("teamsignals.cohesion") / f"{corpus}.json").read_bytes()
    )


def compare_meeting(result: MeetingResult) -> Comparison:
    """Score an analyzed meeting, unless its speakers come from diarisation."""
    turns = Intervals(result.tables.turns, result.speech_observed)
    if any(row.voice for row in result.meeting.sources):
        # A shared microphone misses many of the short responses on which the score rests.
        turns = Intervals.from_spans({}, {})
    return compare(turns, result.start, result.end)


def compare(turns: Intervals, start: float, end: float) -> Comparison:
    """Score each segment of the turns between `start` and `end` seconds."""
    corpus = PAIRS if len(turns.observed.keys() - {UNKNOWN}) <= _MIN_PEOPLE[PAIRS] else TEAMS
    model = norms(corpus)
    talk, withheld = measured_talk(turns, start, end, corpus)
    percentile = model.percentile(SCORE, model.score(talk))
    decile_centres = (np.arange(len(model.ranges)) + 0.5) * 100 / len(model.ranges)
    low, high = (np.interp(percentile, decile_centres, side) for side in np.transpose(model.ranges))
    segments = pd.DataFrame(
        {
            "start": talk["start"],
            "end": talk["end"],
            "prediction": percentile.round(1),
            "low": np.minimum(low, percentile).round(1),
            "high": np.maximum(high, percentile).round(1),
        }
    )
    medians = {name: median(talk[name]) for name in model.percentiles if name != SCORE}
    standings = [
        Standing(name, value, float(model.percentile(name, np.array(value))))
        for name, value in medians.items()
        if not np.isnan(value)
    ]
    return Comparison(segments, standings, withheld, corpus)


def measured_talk(turns: Intervals, start: float, end: float, corpus: str) -> tuple[Talk, str]:
    """Measure turn-taking in each segment that can be scored, and say why others cannot."""
    segments = Timeline(start, end, Time()).segments
    talk = turn_taking(turns, np.vstack([[start, end], segments]), Speech())
    shares = talk.person["speaking_share"][1:]
    table = (
        {"start": segments[:, 0], "end": segments[:, 1]}
        | {name: values[1:] for name, values in talk.team.items()}
        | {TOP_SHARE: np.fmax.reduce(shares, axis=1, initial=np.nan)}
    )
    speech = union(turns.times)
    unknown = turns.spans(UNKNOWN)
    unknown_share = ratio(*(overlaps(segments, spans).sum(axis=1) for spans in (unknown, speech)))
    # An open microphone that no one spoke into all meeting makes no further person.
    spoke = [len(intersect(turns.spans(person), union([start, end]))) > 0 for person in talk.people]
    people = (~np.isnan(talk.person["speaking_time"][1:]) & np.array(spoke, bool)).sum(axis=1)
    needs = {
        "turns with known speakers, from a microphone for each person or from a file of turns": (
            (unknown_share > _MAX_UNATTRIBUTED) | (not talk.people)
        ),
        f"{_MIN_PEOPLE[corpus]} or more speakers": people < _MIN_PEOPLE[corpus],
        f"speech for {_MIN_SPEECH:.0%} of a segment": ~(table["silence"] <= 1 - _MIN_SPEECH),
    }
    if corpus == PAIRS:
        needs["a change of speaker, timed finely enough for a response time"] = np.isnan(
            table["change_gap"]
        )
    kept, unmet = np.ones(len(segments), bool), []
    for need, lacking in needs.items():
        if (kept & lacking).any():
            unmet.append(need)
        kept &= ~np.asarray(lacking)
    if not len(segments):
        unmet = [f"a recording of {Time().segment / 2:.0f} seconds or more"]
    withheld = f"The built-in model needs {', and '.join(unmet)}." if unmet else ""
    return {name: values[kept] for name, values in table.items()}, withheld


def predictions(comparisons: dict[str, Comparison]) -> pd.DataFrame:
    """Build predictions.csv from the comparisons by meeting."""
    named = [
        comparison.segments.assign(meeting=name, scale=SCALES[comparison.corpus])
        for name, comparison in comparisons.items()
    ]
    table = pd.concat(named, ignore_index=True).assign(target="social")
    columns = ["meeting", "start", "end", "target", "prediction", "low", "high", "scale"]
    return table[columns].assign(modalities="turns")
