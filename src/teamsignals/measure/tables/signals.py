"""Measure each signal of a meeting in the way that its `SignalType` asks for.

Series, axes and events become tracks and are tested for synchrony. Samples are compared through
Gaussian mixtures, and turns give turn-taking.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, compress, product

import numpy as np

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Data, Evidence
from teamsignals.core.intervals import UNKNOWN, Intervals, contains, covered
from teamsignals.core.samples import Samples, Series
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray, Signal, people_of, ticks
from teamsignals.core.signal_types import (
    BUILT_IN,
    TURNS,
    SampleLayout,
    SignalType,
    SignalTypes,
    Summary,
)
from teamsignals.core.terms import A_TO_B, B_TO_A, CROSS, SUMMARY_CHANNEL, WHOLE_TEAM
from teamsignals.core.text import clock_time, natural_order
from teamsignals.measure.mixtures import mixture_measures
from teamsignals.measure.moments import mean, ratio
from teamsignals.measure.preprocessing import (
    ACTIVITY_RATE,
    SIGNED_AXES,
    badge_channels,
    event_activity,
    window_spectra,
    without_bursts,
)
from teamsignals.measure.results import MeasureResult, SignalResults, team_statistics, untested
from teamsignals.measure.slow import fitted_settings, lag_step, recurrence_features, slow_period
from teamsignals.measure.synchrony import windowed_results
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.tracks import (
    Track,
    correlate_across_signals,
    directed_mimicry,
    levels,
    synchrony,
)
from teamsignals.measure.turn_taking import SILENCE, TurnTaking, turn_taking

_SPEECH = replace(TURNS, name="speech")  # speech activity, as it is paired with other signals
_COVERAGE_RATE = 20.0  # Hz, of the grid on which observed time is counted; by convention
_SEMITONES_PER_OCTAVE = 12
_FLAT_SD = 1e-9  # an SD under this is rounding error
_STATISTICS: dict[str, Callable[[FloatArray], float]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": np.std,
}


@dataclass
class Measured:
    """A signal's results, and the `tracks` that are drawn and paired with other signals."""

    tracks: list[Track] = field(default_factory=list)
    figures: list[SignalResults] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def table_signals(evidence: Evidence) -> list[tuple[SignalType, Data]]:
    """List the series, then the events, then the samples, under names that no two share.

    A series or events whose name is taken get "_series" or "_events" added to it.
    """
    described = evidence.described()
    types = [*BUILT_IN.values(), *(signal_type for signal_type, _ in described)]
    taken = {each.name for each in types if each.form in ("samples", "turns", "words")}
    taken |= {each.modality for each in types if each.grouped} | {CROSS}
    described.sort(key=lambda item: natural_order(item[0].name))
    listed: list[tuple[SignalType, Data]] = []
    for forms, suffix in ((("series", "axes"), "_series"), (("events",), "_events")):
        for signal_type, data in described:
            if signal_type.form in forms:
                name = signal_type.name
                while name.replace(".", "_") in taken:  # a feature's name cannot hold a dot
                    name += suffix
                taken.add(name.replace(".", "_"))
                listed.append((signal_type.renamed(name), data))
    return listed + [item for item in described if item[0].form == "samples"]


def signal_tracks(
    signal_type: SignalType, data: Signal | Intervals, timeline: Timeline, settings: Settings
) -> list[Track]:
    """Return a signal as it is measured: cleaned, and cut to the meeting."""
    if isinstance(data, Intervals):
        return [_activity_track(signal_type, data, timeline)]
    return _clean_tracks(signal_type, data, timeline, settings).tracks


def measure_signal(
    signal_type: SignalType, data: Signal | Intervals, timeline: Timeline, settings: Settings
) -> Measured:
    """Measure each person's level of a series or of events and, if it is paired, synchrony."""
    if isinstance(data, Intervals):
        measured = Measured([_activity_track(signal_type, data, timeline)])
        track_levels = [_event_levels(measured.tracks[0], data, timeline)]
    else:
        measured = _clean_tracks(signal_type, data, timeline, settings)
        track_levels = [levels(track, timeline) for track in measured.tracks]
    main = []
    for track, person_levels in zip(measured.tracks, track_levels, strict=True):
        fitted = fitted_settings(track, settings)
        windows = timeline if fitted is settings else replace(timeline, time=fitted.time)
        step = lag_step(track, settings)
        figures = synchrony(track, windows, fitted, step) if track.paired else track.figures()
        figures.person = person_levels | figures.person
        figures.cover(timeline.coverage(~np.isnan(track.values), track.rate))
        main.append(figures)
        if track.paired and settings.output.features == "extended":
            measured.figures.append(directed_mimicry(track, windows))
            if period := slow_period(track):
                measured.figures.append(recurrence_features(track, period, timeline))
    measured.figures[:0] = main
    return measured


def measure_samples(
    signal_type: SignalType, samples: Samples, timeline: Timeline, settings: Settings
) -> Iterator[SignalResults]:
    """Compare people's samples in each group of channels, and summarise each person's."""
    layout = signal_type.layout or SampleLayout()
    people = sorted(samples.people)
    length = int(ticks(timeline.end, _COVERAGE_RATE))
    observed = np.zeros((len(people), length), bool)
    for row, person in zip(observed, people, strict=True):
        row[:] = covered(samples.observed[person], _COVERAGE_RATE, length)
    person_coverage = timeline.coverage(observed, _COVERAGE_RATE)
    pair_coverage = timeline.pair_coverage(observed, _COVERAGE_RATE)

    width, left_over = divmod(len(samples.channels), len(layout.groups))
    if left_over:
        raise ValueError(
            f"{signal_type.name} has {len(samples.channels)} channels, which cannot be split "
            f"evenly into the groups {layout.groups}."
        )
    compared = standardise_samples(samples, layout.semitones) if layout.standardised else samples
    everyone = [compared.people[person] for person in people]
    for index, group in enumerate(layout.groups):
        columns = slice(index * width, (index + 1) * width)
        series = [Series(time, values[:, columns]) for time, values in everyone]
        figures = SignalResults(signal_type.name, signal_type.modality, people, group)
        figures.pair = _compare_mixtures(series, samples.rate, pair_coverage, timeline, settings)
        for measure, figure in figures.pair.items():
            figures.team |= team_statistics(measure, figure)
        figures.cover(person_coverage)
        yield figures

    if layout.summaries:
        figures = SignalResults(signal_type.name, signal_type.modality, people)
        for summary in layout.summaries:
            value = _summarise(summary, samples, people, timeline, settings)
            least = settings.time.min_coverage
            figures.person[summary.measure] = untested(value, person_coverage, least)
        figures.cover(person_coverage)
        yield figures


def standardise_samples(samples: Samples, in_hertz: Sequence[str] = ()) -> Samples:
    """Z-score each person's complete samples, with the channels `in_hertz` as semitones."""
    pitches = [samples.channels.index(channel) for channel in in_hertz]
    people = {}
    for person, (time, values) in samples.people.items():
        complete = np.isfinite(values).all(axis=1)
        time, values = time[complete], values[complete].astype(float)
        if len(time):
            values[:, pitches] = _semitones(values[:, pitches])
            spread = values.std(axis=0)
            values = (values - values.mean(axis=0)) / np.where(spread > _FLAT_SD, spread, np.inf)
        people[person] = Series(time, values)
    return replace(samples, people=people, unit="SDs")


def measure_turns(
    talk: TurnTaking | None, evidence: Evidence, timeline: Timeline, settings: Settings
) -> list[SignalResults]:
    """Collect turn-taking's results. Where turns name no one, captions give speaking shares."""
    results, least = [], settings.time.min_coverage
    if talk is not None:
        figures = SignalResults(TURNS.name, TURNS.modality, talk.people)
        over_pairs = SignalResults(TURNS.name, TURNS.modality, talk.people, written=False)
        figures.person = {name: untested(v, talk.coverage) for name, v in talk.person.items()}
        if evidence.count_in_doubt and "evenness" in talk.team:
            talk.team["evenness"][:] = np.nan
        for name, value in talk.team.items():
            known = 1.0 if name in SILENCE else talk.attributed
            figures.team[name, WHOLE_TEAM] = untested(value, known * talk.team_coverage)
        a, b = np.triu_indices(len(talk.people), 1)
        coverage = np.minimum(talk.coverage[:, a], talk.coverage[:, b])
        for name, value in talk.pair.items():
            figures.pair[name + A_TO_B] = untested(value[:, a, b], coverage)
            figures.pair[name + B_TO_A] = untested(value[:, b, a], coverage)
            if name not in talk.person:  # a feature of that name is the statistic over people
                both_ways = np.hstack([value[:, a, b], value[:, b, a]])
                over_pairs.team |= team_statistics(name, untested(both_ways, np.tile(coverage, 2)))
        figures.cover(talk.coverage)
        figures.coverage = figures.coverage or {UNKNOWN: talk.team_coverage}
        results += [figures, over_pairs]
    named = evidence.turns is not None and set(evidence.turns.observed) - {UNKNOWN}
    if evidence.captions is not None and not named:
        talk = turn_taking(evidence.captions, timeline.scopes, settings.speech, least)
        shares = {"speaking_share": untested(talk.person["speaking_share"], talk.coverage)}
        results.append(SignalResults(TURNS.name, TURNS.modality, talk.people, person=shares))
        results[-1].cover(talk.coverage)
    return results


def measure_across_signals(
    tracks: Sequence[Track],
    types: SignalTypes,
    turns: Intervals | None,
    timeline: Timeline,
    settings: Settings,
) -> Iterator[SignalResults]:
    """Correlate speech, and the primary signal, with each other paired signal."""
    paired = [track for track in tracks if track.paired]
    anchors = [track for track in paired if types[track.signal].primary]
    others = [track for track in paired if not types[track.signal].primary]
    if turns is not None and paired:
        anchors.insert(0, _activity_track(_SPEECH, turns, timeline))
    for one, other in [*combinations(anchors, 2), *product(anchors, others)]:
        yield correlate_across_signals(one, other, timeline, settings)


def _clean_tracks(
    signal_type: SignalType, signal: Signal, timeline: Timeline, settings: Settings
) -> Measured:
    """Remove shared bursts, and make a track of each channel, or one of three axes."""
    rate, people = signal.attrs["rate"], sorted(people_of(signal))
    wide = signal if "channel" in signal.dims else signal.expand_dims(channel=[""])
    values = timeline.fit(
        wide.sel(person=people).transpose("person", "channel", "time").to_numpy(), rate
    )
    values, bursts = without_bursts(values, rate, settings.cleaning)
    template = Track(
        signal_type.name,
        signal_type.modality,
        people,
        values[:, 0],
        rate,
        paired=signal_type.paired,
        periods=tuple(signal.attrs.get("periods", {}).get(person, 0.0) for person in people),
    )
    if signal_type.form == "axes":
        measured = _measure_axes(template, values, timeline, settings)
    else:
        labelled = enumerate(wide["channel"].values)
        measured = Measured(
            [replace(template, values=values[:, i], channel=str(c)) for i, c in labelled]
        )
    measured.notes += _slow_sampling_notes(template, settings)
    if len(bursts):
        count = "1 brief burst" if len(bursts) == 1 else f"{len(bursts)} brief bursts"
        text = (
            f"Left out {count} that everyone showed at once, as a cut or a knock would cause: "
            f"at {listing(dict.fromkeys(map(clock_time, bursts)))}."
        )
        measured.notes.append(Note(signal_type.name, text))
    return measured


def _measure_axes(
    template: Track, axes: FloatArray, timeline: Timeline, settings: Settings
) -> Measured:
    """Make a track of the magnitude of `axes` (person, 3, time), and measure the other channels."""
    magnitudes, windows = np.empty_like(template.values), defaultdict(list)
    # One person at a time, as all channels of ten hours fill 320 MB.
    for person, person_axes in enumerate(axes):
        channels = badge_channels(person_axes)
        magnitudes[person] = channels["magnitude"]
        for channel, values in channels.items():
            if channel not in SIGNED_AXES or settings.output.features != "paper":
                for part, spectrum in window_spectra(values, template.rate, timeline).items():
                    windows[f"{channel}_{part}"].append(spectrum)
    track = replace(template, values=magnitudes, channel=SUMMARY_CHANNEL)
    measured, written = Measured([track]), settings.output.channels
    coverage = timeline.pair_coverage(~np.isnan(magnitudes), track.rate)
    del windows[SUMMARY_CHANNEL]
    for channel, rows in windows.items():
        figures = replace(track, channel=channel).figures(written=written)
        pair, figures.team = windowed_results(
            np.array(rows), coverage, timeline, settings, tested=written
        )
        figures.pair = pair if written else {}
        measured.figures.append(figures)
    return measured


def _slow_sampling_notes(track: Track, settings: Settings) -> Iterator[Note]:
    period, fitted = max(track.periods, default=0.0), fitted_settings(track, settings)
    if track.paired and fitted != settings:
        text = (
            f"Its samples are {slow_period(track):.3g} s apart, so people are compared in windows "
            f"of {fitted.time.window:.3g} s and at lags up to {fitted.synchrony.max_lag:.3g} s."
        )
        yield Note(track.signal, text)
    for limit, withheld, remedy in (
        (
            fitted.synchrony.longest_period,
            "lagged correlation",
            f"synchrony.max_lag of {period:.3g} s and a synchrony.detrend four times as long",
        ),
        (fitted.time.window, "measures on windows", f"time.window of {period:.3g} s"),
    ):
        if slow := list(compress(track.people, track.slower_than(limit))):
            text = (
                f"The samples of {listing(slow)} are up to {period:.3g} s apart, so they have no "
                f"{withheld}. That takes a {remedy}."
            )
            yield Note(track.signal, text)


def _activity_track(signal_type: SignalType, events: Intervals, timeline: Timeline) -> Track:
    """Turn intervals into the share of each tick that a person spends in them."""
    people = sorted(set(events.observed) - {UNKNOWN})
    values = timeline.fit(event_activity(events, people, timeline.end), ACTIVITY_RATE)
    name, modality = signal_type.name, signal_type.modality
    return Track(name, modality, people, values, ACTIVITY_RATE, paired=signal_type.paired)


def _event_levels(track: Track, events: Intervals, timeline: Timeline) -> dict[str, MeasureResult]:
    """Compute each person's share of time in events, and their events a minute."""
    share = levels(track, timeline)["mean"]
    counts = np.zeros_like(share.value)
    owners, starts = events.table["person"].to_numpy(), events.table["start"].to_numpy()
    for i, person in enumerate(track.people):
        onsets = np.unique(starts[(owners == person) & contains(events.observed[person], starts)])
        counts[:, i] = np.diff(np.searchsorted(onsets, timeline.scopes))[:, 0]
    rate = ratio(counts, share.coverage * np.diff(timeline.scopes) / 60)
    return {"share": share, "rate": untested(rate, share.coverage, timeline.time.min_coverage)}


def _compare_mixtures(
    series: Sequence[Series],
    rate: float,
    coverage: FloatArray,
    timeline: Timeline,
    settings: Settings,
) -> dict[str, MeasureResult]:
    """Compute the mixture measures of each pair, given its `coverage` of shape (scope, pair)."""
    least = settings.time.min_coverage
    a, b = np.triu_indices(len(series), 1)
    # The measures belong to segments, and the meeting's is their mean. A short one is its own.
    rows = slice(1, None) if len(timeline.segments) else slice(None)
    by_measure = mixture_measures(series, rate, timeline.scopes[rows], settings)
    figures = {}
    for measure, matrices in by_measure.items():
        segments = untested(matrices[:, a, b], coverage[rows], least).value
        value = np.vstack([mean(segments, axis=0), segments])[: len(coverage)]
        figures[measure] = untested(value, coverage, least)
    return figures


def _summarise(
    summary: Summary, samples: Samples, people: list[str], timeline: Timeline, settings: Settings
) -> FloatArray:
    """Compute a summary, shape (scope, person); NaN where a person has too few samples."""
    column, statistic = samples.channels.index(summary.channel), _STATISTICS[summary.statistic]
    result = np.full((len(timeline.scopes), len(people)), np.nan)
    for i, person in enumerate(people):
        time, values = samples.people[person]
        known = np.isfinite(values[:, column])
        time, values = time[known], values[known, column].astype(float)
        if summary.semitones:
            values = _semitones(values)
        for scope, (first, last) in enumerate(np.searchsorted(time, timeline.scopes)):
            if last - first >= settings.mixtures.min_seconds * samples.rate:
                result[scope, i] = statistic(values[first:last])
    return result


def _semitones(hertz: FloatArray) -> FloatArray:
    return np.asarray(_SEMITONES_PER_OCTAVE * np.log2(hertz))
