"""Turn a meeting's evidence into its rows of the result tables.

`tabulate` also gives the curves and heat maps that the report draws, and a note for each reason
why a value is empty.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations
from math import ceil

import numpy as np
import pandas as pd

from teamsignals.core.errors import Note, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import Intervals
from teamsignals.core.results import (
    CURVE_COLUMNS,
    TRANSITION_COLUMNS,
    TURN_COLUMNS,
    HeatMaps,
    MeetingResult,
    Tables,
    typed_table,
)
from teamsignals.core.samples import Samples
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray, Signal, ticks
from teamsignals.core.signal_types import BUILT_IN, WORDS, SignalType, SignalTypes, type_of
from teamsignals.core.study import Meeting
from teamsignals.core.synchrony_terms import GIVES
from teamsignals.core.terms import SUMMARY_CHANNEL, WHOLE_TEAM
from teamsignals.core.text import natural_order
from teamsignals.measure.further import is_group_measure, selected_measures, selected_windows
from teamsignals.measure.highlights import moments_table
from teamsignals.measure.preprocessing import smoothed
from teamsignals.measure.results import SignalResults, tidy_table
from teamsignals.measure.slow import fitted_settings
from teamsignals.measure.surrogates import MIN_BLOCKS
from teamsignals.measure.synchrony import MIN_LAGS_LAGGED, MIN_LAGS_WINDOWED, downsample_for_lags
from teamsignals.measure.tables.segments import feature_values, features_table, segments_table
from teamsignals.measure.tables.signals import (
    Measured,
    measure_across_signals,
    measure_samples,
    measure_signal,
    measure_turns,
    table_signals,
)
from teamsignals.measure.tables.study import pseudo_team_traces
from teamsignals.measure.tables.words import MeasuredWords, measure_words
from teamsignals.measure.timeline import Timeline, span_means
from teamsignals.measure.tracks import Track
from teamsignals.measure.turn_taking import TurnTaking, turn_taking

# Sizes of what a report draws; more would only make its pages large.
_CURVE_POINTS = 400  # for each person: about two pixels a point
_MAX_MAP_WINDOWS = 200
_MAX_MAP_LAGS = 25  # on either side of zero

# Values in all signals, about three hours of eight people. Measuring one takes ten times its size.
_MAX_PARALLEL_VALUES = 2**23


def tabulate(
    meeting: Meeting, evidence: Evidence, settings: Settings, threads: int = 1
) -> MeetingResult:
    """Measure everything in `evidence`, from its start to its end, on up to `threads` cores."""
    timeline = Timeline(evidence.start, evidence.end, settings.time)
    signals = table_signals(evidence)
    types = {signal_type.name: signal_type for signal_type, _ in signals}
    tracked = [(each, data) for each, data in signals if not isinstance(data, Samples)]

    def measure(item: tuple[SignalType, Signal | Intervals]) -> Measured:
        return measure_signal(*item, timeline, settings)

    size = sum(signal.size for signal in evidence.signals.values())
    with ThreadPoolExecutor(threads) as pool:
        parallel = threads > 1 and size <= _MAX_PARALLEL_VALUES
        measured = list(pool.map(measure, tracked) if parallel else map(measure, tracked))
    tracks = [track for signal in measured for track in signal.tracks]
    talk = None
    if evidence.turns is not None:
        least = settings.time.min_coverage
        talk = turn_taking(evidence.turns, timeline.scopes, settings.speech, least)
    results = measure_turns(talk, evidence, timeline, settings)
    results += [figures for signal in measured for figures in signal.figures]
    for signal_type, data in signals:
        if isinstance(data, Samples):
            results += measure_samples(signal_type, data, timeline, settings)
    if settings.output.features == "extended" or "cross_modal" in settings.synchrony.measures:
        results += measure_across_signals(tracks, types, evidence.turns, timeline, settings)

    words = MeasuredWords()
    for transcript in evidence.transcripts:  # of which there is at most one by now
        words = measure_words(transcript, timeline, settings)
    if settings.words.use and not evidence.transcripts:
        words.notes.append(Note(WORDS.title, "The meeting has no transcript with text."))
    results += words.figures

    features = feature_values(results, types, settings.output.features)
    teams = tidy_table("teams", results, timeline.scopes, meeting.name)
    tables = Tables(
        turns=_turns_table(meeting, evidence.turns),
        people=tidy_table("people", results, timeline.scopes, meeting.name),
        pairs=tidy_table("pairs", results, timeline.scopes, meeting.name),
        teams=teams,
        segments=segments_table(meeting, results, timeline),
        features=features_table(meeting, features, timeline),
        transitions=_transitions_table(meeting, talk),
        moments=moments_table(meeting.name, talk, teams),
    )
    notes = [
        replace(note, subject=types[note.subject].title)
        for signal in measured
        for note in signal.notes
    ]
    if talk and talk.coarse:
        text = f"None is given, as {talk.coarse}. Response times are about 0.2 s."
        notes.append(Note("Response time", text))
    return MeetingResult(
        meeting,
        evidence.start,
        evidence.end,
        sorted({person for figures in results for person in figures.people}, key=natural_order),
        tables,
        _curves(tracks, timeline),
        types=types,
        speech_observed=dict(evidence.turns.observed) if evidence.turns else {},
        views=evidence.views,
        notes=[
            *evidence.notes,
            *notes,
            *words.notes,
            *_empty_value_notes(results, types, tracks, timeline, settings),
        ],
        traces=pseudo_team_traces(tracks, types, timeline, settings),
        heat_maps=_heat_maps(tracks, timeline, settings),
        features={name: float(by_scope[0]) for name, by_scope in features.items()},
        words=words.counts,
    )


def _turns_table(meeting: Meeting, turns: Intervals | None) -> pd.DataFrame:
    if turns is None:
        return typed_table(TURN_COLUMNS, {})
    order = np.lexsort((turns.people, *turns.times.T[::-1]))
    (start, end), names = turns.times[order].T, [meeting.name] * len(order)
    columns = {"meeting": names, "person": turns.people[order], "start": start, "end": end}
    return typed_table(TURN_COLUMNS, columns)


def _transitions_table(meeting: Meeting, talk: TurnTaking | None) -> pd.DataFrame:
    columns = talk.transitions if talk else {"time": np.empty(0)}
    names = [meeting.name] * len(columns["time"])
    return typed_table(TRANSITION_COLUMNS, {"meeting": names, **columns})


def _curves(tracks: Sequence[Track], timeline: Timeline) -> pd.DataFrame:
    """Average each track in equal stretches, timed at their middles."""
    signals: list[str] = []
    people: list[str] = []
    times: list[FloatArray] = [np.empty(0)]
    values: list[FloatArray] = [np.empty(0)]
    for track in tracks:
        first, last = ticks(timeline.scopes[0], track.rate)
        cuts = np.unique(np.linspace(first, last, _CURVE_POINTS + 1).round().astype(int))
        edges = np.column_stack([cuts[:-1], cuts[1:]])
        values.append(span_means(track.values, edges, least=timeline.time.min_coverage).ravel())
        times.append(np.tile((edges.mean(axis=1) - 0.5) / track.rate, len(track.people)))
        signals += [track.signal] * len(values[-1])
        people += [person for person in track.people for _ in edges]
    columns = signals, people, np.concatenate(times), np.concatenate(values)
    return typed_table(CURVE_COLUMNS, dict(zip(CURVE_COLUMNS, columns, strict=True)))


def _heat_maps(
    tracks: Sequence[Track], timeline: Timeline, settings: Settings
) -> dict[str, HeatMaps]:
    """Compute each signal's windowed correlation by time and lag, if that measure is selected."""
    if "windowed_correlation" not in settings.synchrony.measures:
        return {}
    maps = {}
    for track in tracks:
        if not track.paired or track.channel not in ("", SUMMARY_CHANNEL):
            continue
        values = track.sampled_every(settings.synchrony.longest_period)
        values = smoothed(values, track.rate, settings.synchrony.smooth)
        values, rate = downsample_for_lags(values, track.rate, settings)
        windows = selected_windows(values[:, ticks(timeline.start, rate) :], rate, settings)
        window_step = ceil(windows.starts.shape[2] / _MAX_MAP_WINDOWS)
        lag_step = ceil(windows.reach / _MAX_MAP_LAGS)
        if window_step and lag_step and len(track.people) > 1:
            r = windows.correlations(windows.starts[..., ::window_step])[0]
            side = windows.reach // lag_step
            lags = np.arange(-side, side + 1) * lag_step
            middles = np.arange(r.shape[1]) * window_step * windows.stride + windows.width / 2
            maps[track.signal] = HeatMaps(
                list(combinations(track.people, 2)),
                (timeline.start + middles / rate).tolist(),
                (lags / rate).tolist(),
                r[..., windows.reach + lags].round(3).tolist(),
            )
    return maps


def _empty_value_notes(
    results: Sequence[SignalResults],
    types: SignalTypes,
    tracks: Sequence[Track],
    timeline: Timeline,
    settings: Settings,
) -> list[Note]:
    """Write a note for each reason why values are empty, naming all the signals concerned."""
    fitted = {track.signal: fitted_settings(track, settings) for track in tracks}
    titles: defaultdict[str, list[str]] = defaultdict(list)
    for figures in results:
        if figures.people and figures.coverage:
            for reason in _reasons(figures, fitted.get(figures.signal, settings)):
                titles[reason].append(type_of(figures.signal, types).title)
    notes = [Note(listing(dict.fromkeys(names)), reason) for reason, names in titles.items()]
    if not results:
        notes.append(Note("Measures", "The meeting holds no movement, speech or other signal."))
    elif not len(timeline.segments):
        text = (
            f"The meeting is shorter than half a segment of {settings.time.segment:g} s, so it "
            "has figures for the whole only, and no features."
        )
        notes.append(Note("Segments", text))
    elif settings.output.features == "paper" and not any(t.in_paper for t in types.values()):
        needed = sorted(name for name, signal_type in BUILT_IN.items() if signal_type.in_paper)
        text = f"The paper's features need one of {listing(needed)}; the meeting has none."
        notes.append(Note("Features", text))
    return notes


def _reasons(figures: SignalResults, settings: Settings) -> Iterator[str]:
    """Explain why some of one signal's values for the whole meeting are empty."""
    least, people = settings.time.min_coverage, np.array(figures.people, object)
    coverage = np.array([figures.coverage[person][0] for person in people])
    if len(people) == 1 and figures.pair:
        yield "Only one person was measured, so there are no pairs to compare."
    withheld = coverage < least
    if _mostly_unattributed(figures, least):
        yield (
            "Figures for the whole meeting are withheld, but for silence, as too much of the "
            "speech has no known speaker. Segments in which enough is known still count."
        )
    elif withheld.any():
        yield (
            f"Figures for the whole meeting are withheld for {listing(people[withheld])}, observed "
            f"for less than {least:.0%} of it. Segments that were observed still count."
        )
    if "synchrony" in figures.pair:
        likeness = figures.pair["synchrony"]
        if (np.isnan(likeness.value[0]) & (likeness.coverage[0] >= least)).any():
            yield (
                f"Two people are compared in a segment only if each has "
                f"{settings.mixtures.min_seconds:g} s of samples in it. Some pairs never did."
            )
    if "lagged_correlation" not in figures.pair:
        return
    spread = figures.person["sd" if "sd" in figures.person else "share"].value[0]
    if (flat := spread == 0).any():
        yield f"Nothing changes in the signal of {listing(people[flat])}, so it cannot be compared."
    lagged = figures.pair["lagged_correlation"]
    if not withheld.any() and (lagged.coverage[0] < least).any():
        yield (
            f"Pairs that were observed together for less than {least:.0%} of the meeting have no "
            "figures for the whole of it."
        )
    if not np.isnan(lagged.value[0]).all():
        yield from _selected_reasons(figures, settings)
    if settings.chance.surrogates and (np.isnan(lagged.p[0]) & ~np.isnan(lagged.value[0])).any():
        max_lag = settings.synchrony.max_lag
        needed = (
            f"{MIN_LAGS_LAGGED * max_lag:g} s ({MIN_LAGS_WINDOWED * max_lag:g} s for the measures "
            "on windows)"
        )
        if settings.chance.null == "shuffle":
            needed = f"{MIN_BLOCKS} blocks of {settings.chance.block:g} s"
        yield (
            f"The recording is too short to test synchrony against chance, which takes {needed}. "
            "Its figures cannot be told from coincidence."
        )


def _mostly_unattributed(figures: SignalResults, least: float) -> bool:
    """Tell whether speech was observed for long enough, but too little of it has a speaker."""
    if ("silence", WHOLE_TEAM) not in figures.team:
        return False
    observed, attributed = (
        figures.team[name, WHOLE_TEAM].coverage[0] for name in ("silence", "evenness")
    )
    return bool(attributed < least <= observed)


def _selected_reasons(figures: SignalResults, settings: Settings) -> Iterator[str]:
    """Explain the empty values of the measures that `synchrony.measures` adds."""
    whole = {
        choice: figures.team[GIVES[choice][0], WHOLE_TEAM if is_group_measure(choice) else "mean"]
        for choice in selected_measures(settings)
    }
    if empty := [name for name, figure in whole.items() if np.isnan(figure.value[0])]:
        yield (
            f"There is no figure for {listing(empty)}: too little time in which all concerned "
            "were observed, or a signal too slow for the band of frequencies."
        )
    untested = [name for name, figure in whole.items() if np.isnan(figure.p[0])]
    if settings.chance.surrogates and (untested := [n for n in untested if n not in empty]):
        yield f"The recording is too short to test {listing(untested)} against chance."
