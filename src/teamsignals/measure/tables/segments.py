"""The tables with a row for each segment: features.csv, and segments.csv with its labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from teamsignals.core.errors import InputError, Note
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNKNOWN, text_array
from teamsignals.core.results import Coding, MeetingResult
from teamsignals.core.settings import FeatureSet, Settings
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.signal_types import SignalTypes, type_of
from teamsignals.core.study import Meeting
from teamsignals.core.terms import WHOLE_TEAM
from teamsignals.measure.coding import TARGETS, cohesion_shares, paired_codes, quartile_labels
from teamsignals.measure.moments import mean
from teamsignals.measure.results import SignalResults, team_statistics
from teamsignals.measure.synchrony import WINDOWED
from teamsignals.measure.timeline import Timeline

_STATISTICS = ("min", "max", "median", "sd", WHOLE_TEAM)  # those that become features
_PAPER_MIXTURE_MEASURES = ("synchrony", "symmetric_convergence", "asymmetric_convergence")


def feature_values(
    results: Sequence[SignalResults], types: SignalTypes, feature_set: FeatureSet
) -> dict[str, FloatArray]:
    """Collect each team value by scope, named modality[.signal][.channel].measure.statistic."""
    columns: dict[str, FloatArray] = {}
    for figures in results:
        team = dict(figures.team)
        signal_type = type_of(figures.signal, types)
        if signal_type.layout is None or signal_type.layout.summaries_in_features:
            for measure, figure in figures.person.items():
                team |= team_statistics(measure, figure)
        prefix = feature_prefix(figures.modality, figures.signal, figures.channel)
        paper_measures = _PAPER_MIXTURE_MEASURES if signal_type.form == "samples" else WINDOWED
        for (measure, statistic), figure in team.items():
            in_paper = signal_type.in_paper and measure in paper_measures
            if statistic in _STATISTICS and (feature_set == "extended" or in_paper):
                columns[f"{prefix}.{measure}.{statistic}"] = figure.value
    return columns


def feature_prefix(modality: str, signal: str, channel: str = "") -> str:
    """Name a signal's channel as the start of its features' names."""
    parts = [*dict.fromkeys([modality, signal]), channel]
    return ".".join(part.replace(".", "_") for part in parts if part)


def features_table(
    meeting: Meeting, columns: dict[str, FloatArray], timeline: Timeline
) -> pd.DataFrame:
    """Tabulate the `feature_values` of each segment."""
    values = np.reshape(list(columns.values()), (len(columns), len(timeline.scopes))).T[1:]
    features = pd.DataFrame(values, columns=pd.Index(list(columns), dtype="str"))
    return pd.concat([pd.DataFrame(_keys(meeting, timeline)), features], axis=1)


def segments_table(
    meeting: Meeting, results: Sequence[SignalResults], timeline: Timeline
) -> pd.DataFrame:
    """Tabulate the team, the number of people present and each modality's mean coverage."""
    coverage = _coverage(results)
    keys, count = _keys(meeting, timeline), len(timeline.segments)
    table = {"meeting": keys["meeting"], "team": text_array([meeting.team] * count), **keys}
    # A room's microphone alone does not show how many people there are.
    named = any(person != UNKNOWN for people in coverage.values() for person in people)
    present = _people_present(coverage, timeline, meeting.unseated_voices)
    table["people"] = present[1:] if named else np.full(count, np.nan)
    for modality, people in coverage.items():
        table[f"coverage_{modality}"] = mean(np.sort(np.transpose(list(people.values()))))[1:]
    return pd.DataFrame(table)


def with_shares(result: MeetingResult, evidence: Evidence, settings: Settings) -> MeetingResult:
    """Add each segment's social and task share to `result`, from the first coder's codes."""
    if not evidence.codes:
        return result
    first, *others = evidence.codes.values()
    used = {code for codes in (first, *others) for code in codes.table["label"].unique()}
    agreement = [row for other in others for row in paired_codes(first, other)]
    result = replace(result, coding=Coding(sorted(used), agreement))
    segments = result.tables.segments
    try:
        shares = cohesion_shares(
            first,
            segments[["start", "end"]].to_numpy(float),
            settings.cohesion.codes,
            settings.time.min_coverage,
        )
    except InputError as error:
        # Everything else is measured without codes, so it is not thrown away with them.
        note = Note("Codes", f"No cohesion shares are given. {error}", urgent=True)
        return replace(result, notes=[*result.notes, note])
    segments = segments.assign(
        coverage_codes=shares.coverage, social_share=shares.social, task_share=shares.task
    )
    return replace(result, tables=replace(result.tables, segments=segments))


def with_labels(segments: pd.DataFrame) -> tuple[pd.DataFrame, Sequence[Note]]:
    """Add labels to a whole study's `segments`: 1 for its top quarter, 0 for its bottom one."""
    labels, notes = {}, []
    for target in TARGETS:
        if (share := f"{target}_share") in segments:
            try:
                labels[f"{target}_label"] = quartile_labels(segments[share].to_numpy(), target)
            except InputError as error:
                labels[f"{target}_label"] = np.full(len(segments), np.nan)
                notes.append(Note("Labels", str(error)))
    return segments.assign(**labels), notes


def _keys(meeting: Meeting, timeline: Timeline) -> dict[str, object]:
    start, end = timeline.segments.T
    return {"meeting": text_array([meeting.name] * len(start)), "start": start, "end": end}


def _coverage(results: Sequence[SignalResults]) -> dict[str, dict[str, FloatArray]]:
    """Find the best coverage of any signal in each scope, by modality and person."""
    coverage: dict[str, dict[str, FloatArray]] = {}
    for figures in results:
        for person, by_scope in figures.coverage.items():
            people = coverage.setdefault(figures.modality, {})
            people[person] = np.maximum(by_scope, people.get(person, 0.0))
    return coverage


def _people_present(
    coverage: dict[str, dict[str, FloatArray]], timeline: Timeline, unseated: set[str]
) -> IntArray:
    """Count the people in each scope whom some modality observes well enough, less `unseated`.

    Modalities that share no name may hold the same people, as unmatched voices and seats do, so
    their counts are not added up.
    """
    best: dict[str, FloatArray] = {}
    groups: list[set[str]] = []
    for people in coverage.values():
        for name, by_scope in people.items():
            best[name] = np.maximum(by_scope, best.get(name, 0.0))
        names = set(people) - {UNKNOWN, *unseated}
        linked = names.union(*(group for group in groups if group & names))
        groups = [*(group for group in groups if not group & names), linked]
    least = max(timeline.time.min_coverage, 1e-9)
    nobody = np.zeros(len(timeline.scopes), int)
    counts = [sum((best[name] >= least for name in group), nobody) for group in groups]
    return np.asarray(np.max([nobody, *counts], axis=0))
