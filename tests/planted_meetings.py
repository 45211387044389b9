"""Meeting results with a planted truth, for the tests of trends and reports."""

import numpy as np
import pandas as pd
from planted_signals import following, independent

from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import Intervals
from teamsignals.core.results import MeetingResult, Tables
from teamsignals.core.settings import Settings
from teamsignals.core.signal import make_signal
from teamsignals.core.signal_types import type_of
from teamsignals.core.study import Meeting
from teamsignals.measure.tables.meeting import tabulate

TALK_MEASURES = ("interruptions", "speaker_changes", "short_utterances", "overlap", "silence")
SETTINGS = Settings(time={"segment": 60}, chance={"surrogates": 199})


def wandering(rng, shape, persistence, noise=0.0):
    """Series along the last axis, with mean 0 and SD 1: an autoregression plus noise."""
    values = rng.normal(size=shape)
    for t in range(1, shape[-1]):
        fresh = np.sqrt(1 - persistence**2) * values[..., t]
        values[..., t] = persistence * values[..., t - 1] + fresh
    return (values + noise * rng.normal(size=shape)) / np.hypot(1, noise)


def from_segments(name, team, values, **meeting):
    """A result that holds only the team's talk measures, from rows of two-minute segments."""
    values = np.atleast_2d(values)
    starts = 120.0 * np.arange(values.shape[1])
    values = np.column_stack([values.mean(axis=1), values])
    teams = pd.DataFrame(
        {
            "start": np.tile(np.r_[0, starts], len(values)),
            "measure": np.repeat(TALK_MEASURES[: len(values)], len(starts) + 1),
            "value": values.ravel(),
            "scope": ["meeting", *["segment"] * len(starts)] * len(values),
            **{"signal": "turns", "channel": "", "statistic": "team"},
            "chance": np.nan,
        }
    )
    segments = pd.DataFrame({"start": starts, "end": starts + 120})
    tables = Tables(None, None, None, teams, segments, None)
    return MeetingResult(Meeting(name, team, (), **meeting), 0, starts[-1] + 120, [], tables, None)


def movement(people, seconds, lags=None, seed=0):
    """Everyone's motion at 15 Hz: independent, or following one source by `lags`."""
    rng = np.random.default_rng(seed)
    values = following(rng, seconds, lags, 0.6) if lags else independent(rng, seconds, len(people))
    return make_signal(values, people, rate=15)


def talk(order, seconds, seed=0, pause=(0.6, 1.0)):
    """Turns of three to five seconds, taken in `order` over and over."""
    rng, spans, now = np.random.default_rng(seed), {person: [] for person in order}, 0.0
    while now < seconds:
        for person in order:
            end = now + rng.uniform(3, 5)
            spans[person] += [(now, min(end, seconds))] * (now < seconds)
            now = end + rng.uniform(*pause)
    spans = {person: np.reshape(own, (-1, 2)) for person, own in spans.items()}
    return Intervals.from_spans(spans, dict.fromkeys(spans, np.array([[0.0, seconds]])))


def evidence_of(signals=None, events=None, samples=None, **more):
    """Evidence of signals that are each keyed by their type, or by its name."""
    evidence = Evidence(**more)
    for given in (signals, events, samples):
        for key, data in (given or {}).items():
            evidence.add(type_of(key, {}) if isinstance(key, str) else key, data)
    return evidence


def analyzed(seconds, name="standup", team="core", settings=SETTINGS, **evidence):
    return tabulate(Meeting(name, team, ()), evidence_of(end=seconds, **evidence), settings)
