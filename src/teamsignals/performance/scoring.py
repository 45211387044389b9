"""Score meetings with a trained model, as a whole and as they unfold, and explain the scores.

An explanation gives each model's SHAP values, and names the network's latents by the measures that
they correlate with. PyTorch is optional, so the network is imported only where it runs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import ndtri

from teamsignals.core.dictionary import dictionary
from teamsignals.core.errors import Note, listing
from teamsignals.core.results import MeetingResult
from teamsignals.core.settings import Settings
from teamsignals.core.signal import VIDEO_RATE, FloatArray
from teamsignals.core.signal_types import BUILT_IN, type_of
from teamsignals.core.terms import WHOLE_TEAM
from teamsignals.learn.linear import Linear
from teamsignals.learn.vocabulary import WORD, is_word_measure, total, word_table, word_title
from teamsignals.measure.moments import mean
from teamsignals.performance.baselines import Inputs, Profile, profile
from teamsignals.performance.model import Correlate, Description, Model
from teamsignals.performance.results import (
    ATTRIBUTES,
    BASELINE,
    MEAN,
    NETWORK,
    PERFORMANCE,
    WORDS,
    Explained,
    Explanation,
    Trained,
    bounded,
)
from teamsignals.performance.stacking import can_score, stacked
from teamsignals.performance.store import Plan, Stored
from teamsignals.performance.streams import CLIP, Streams
from teamsignals.pipeline.cache_keys import Fingerprints

# Limits on the naming of latents, all by convention.
_LEADING_LATENTS = 5  # that are named
_MEASURES_A_LATENT = 3
_MIN_ROWS = 10  # segments or clips, for a correlation
_MIN_CORRELATION = 0.3  # Spearman's ρ, in size
_ALPHA = 0.05  # two-sided, over all of a latent's measures, as if rows were independent


@dataclass(frozen=True)
class Scoring:
    """One meeting under a model. `stored` is None where the network is not run.

    `task` and `roles` stand in for any that the meeting's own tables do not give.
    """

    model: Model
    result: MeetingResult
    stored: Stored | None
    task: str = ""
    roles: Sequence[str] = ()

    @cached_property
    def profile(self) -> Profile:
        recorded = profile(self.result)
        roles = recorded.roles or tuple(self.roles)
        return Profile(max(recorded.size, len(roles)), recorded.task or self.task, roles)

    @cached_property
    def streams(self) -> Streams | None:
        if not (self.model.network and self.stored and self.stored.holds):
            return None
        attributes = self.model.about.vocabulary.encode(self.profile)
        return self.stored.open(attributes, self.model.network.arrays["mean_attributes"])

    def inputs(self, ends: FloatArray) -> Inputs:
        """Build the baselines' inputs at each time in `ends`, from the segments over by then."""
        table, about = self.result.tables.features, self.model.about
        columns = table.reindex(columns=[*about.features, *filter(is_word_measure, about.words)])
        over = [(table["end"] <= end + 1e-6).to_numpy() for end in ends]
        means = pd.DataFrame([columns[rows].mean() for rows in over], dtype=float)
        counts: list[dict[str, float]] = [{}] * len(ends)
        if said := self.result.words:
            counts = [
                said.team if end >= self.result.end else total(compress(said.segments, rows))
                for end, rows in zip(ends, over, strict=True)
            ]
        words = word_table(about.words, means, counts)
        attributes = np.tile(about.vocabulary.encode(self.profile), (len(ends), 1))
        return Inputs(attributes, means[about.features].to_numpy(float), words, about.words)

    @cached_property
    def whole(self) -> pd.DataFrame:
        """The meeting's row of predictions.csv. Its prediction is NaN if it cannot be scored."""
        score = np.array([np.nan])
        if self.model.network and self.streams:
            from teamsignals.performance.network.prediction import predict

            score = predict(self.model.network, [self.streams])
        rows = self._rows(np.array([self.result.end]), score, self.model.about.margin)
        return rows.assign(low=np.nan, high=np.nan) if any(self._missing_inputs(rows)) else rows

    def unfolding(self) -> pd.DataFrame:
        """Score all that has happened by each time. Such a partial score has no interval."""
        ends = np.r_[self.result.tables.features["end"].to_numpy()[:-1], self.result.end]
        scores = ends * np.nan
        if self.model.network and self.streams:
            from teamsignals.performance.network.prediction import unfold

            ends, scores = unfold(self.model.network, self.streams)
            ends = np.r_[ends[:-1], self.result.end]
        return self._rows(ends, scores, None).drop(columns=["low", "high"])

    def noted(self) -> MeetingResult:
        """Add notes to the meeting's result on inputs that are missing or new to the model."""
        return replace(self.result, notes=[*self.result.notes, *self._notes()])

    def _rows(self, ends: FloatArray, network: FloatArray, margin: float | None) -> pd.DataFrame:
        about = self.model.about
        by_model = self.model.baselines.predict(self.inputs(ends)) | {NETWORK: network}
        by_model = {
            name: bounded(values, probabilities=bool(about.levels))
            for name, values in by_model.items()
        }
        if about.weights:
            score = bounded(stacked(by_model, about.weights), probabilities=bool(about.levels))
            score[~can_score(by_model, about.weights)] = np.nan
        else:
            score = mean(np.array([by_model[name] for name in about.blend]), axis=0)
        half_width = np.nan if margin is None else margin
        return pd.DataFrame(
            {
                "meeting": self.result.meeting.name,
                "start": self.result.start,
                "end": ends,
                "target": PERFORMANCE,
                "prediction": score,
                "low": (score - half_width).clip(0, 1),
                "high": (score + half_width).clip(0, 1),
                "selected": "+".join(about.blend),
                **by_model,
            }
        )

    def _missing_inputs(self, rows: pd.DataFrame) -> Iterator[str]:
        """Say what the model was evaluated with and this meeting lacks, so no interval holds."""
        for text in self._lacks(rows):
            yield f"{text} It is left out."
        if NETWORK in self.model.about.blend and self.stored and self.stored.holds:
            lacking = [name for name in self._stream_names() if name not in self.stored.holds]
            if lacking:
                yield f"The network was trained with {listing(lacking)}, which are missing here."

    def _notes(self) -> Iterator[Note]:
        about, attributes = self.model.about, self.profile
        for text in self._missing_inputs(self.whole):
            yield Note(
                "Prediction",
                f"{text} The score's error is then unknown, so it has no interval.",
                True,
            )
        urgent = bool({ATTRIBUTES, NETWORK} & set(about.blend))
        for text in about.vocabulary.unknown_attributes(attributes):
            yield Note("Attributes", f"{text} It counts as unknown.", urgent)
        for known, given, what, option in (
            (about.vocabulary.tasks[1:], attributes.task, "task type", "--task-type"),
            (about.vocabulary.roles, attributes.roles, "roles", "--roles"),
        ):
            if known and not given:
                text = f"With no {what}, the study's average is used. Give {option}."
                yield Note("Attributes", text, urgent)
        sizes = about.vocabulary.sizes
        if not min(sizes) <= attributes.size <= max(sizes):
            size = attributes.size
            text = f"The team has {size} people, and those of the study had {listing(sizes)}."
            yield Note("Attributes", text, about.blend != [MEAN])

    def _stream_names(self) -> list[str]:
        if not (plan := model_plan(self.model)):
            return []
        streams = {"skeletons": plan.skeletons, "pictures": plan.rgb, "signals": plan.channels}
        return [name for name, is_read in streams.items() if is_read]

    def lacks(self) -> list[str]:
        """Say, for each selected model that cannot score the meeting, what it needs."""
        return self._lacks(self.whole)

    def _lacks(self, rows: pd.DataFrame) -> list[str]:
        about = self.model.about
        modalities = sorted({feature.partition(".")[0] for feature in about.features})
        streams = [*(name for name in self._stream_names() if name != "signals"), *about.channels]
        absent = [model for model in about.blend if rows[model].isna().all()]
        texts = []
        if on_features := [model for model in absent if model not in (NETWORK, WORDS)]:
            texts.append(
                f"The {on_features[0]} model needs {' or '.join(modalities)}, for two or more "
                f"people and at least {about.settings.time.segment / 2:g} seconds."
            )
        if WORDS in absent:
            texts.append(f"The words model needs words {BUILT_IN[WORDS].needs}.")
        if NETWORK in absent:
            texts.append(f"The network model needs {' or '.join(streams)}.")
        return texts


def model_settings(model: Model, settings: Settings) -> Settings:
    """Adapt a study's `settings`, so that it is measured as the training study was."""
    return settings.measuring_as(model.about.settings)


def trained_on_notes(
    about: Description, study: str, results: Sequence[MeetingResult], files: Fingerprints
) -> list[Note]:
    """Warn if the model was trained on any of these meetings, whatever they are called now."""
    if not (known := about.trained_on(study, (result.meeting for result in results), files)):
        return []
    which = f"{len(known)} of these {len(results)} meetings" if results[1:] else "this meeting"
    text = f"The model was trained on {which}, and its scores of new teams will be less accurate."
    return [Note("Model", text, urgent=True)]


def model_plan(model: Model) -> Plan | None:
    """Plan the streams that the model's network reads; None if it has no network."""
    if not model.network:
        return None
    blueprint = model.network.description.blueprint
    device = "cpu" if blueprint.settings.device == "cpu" else "auto"
    network = blueprint.settings.model_copy(update={"views": 1, "device": device})
    channels = tuple(model.about.channels) if blueprint.signals else ()
    return Plan(network, blueprint.skeletons, blueprint.rgb, channels)


def correlates(
    network: Trained, meetings: Iterable[Streams], results: Sequence[MeetingResult]
) -> list[Correlate]:
    """Find the team measures that each latent correlates with most, over a study's segments."""
    from teamsignals.performance.network.explanation import clip_latents

    rows, features = [], []
    for (times, values), result in zip(clip_latents(network, meetings), results, strict=True):
        table = result.tables.features
        for i, (start, end) in enumerate(table[["start", "end"]].to_numpy()):
            if (inside := (times >= start) & (times < end)).any():
                rows.append(mean(values[inside], axis=0))
                features.append(table.iloc[i].filter(regex=rf"\.(median|{WHOLE_TEAM})$"))
    strongest = _strongest_correlations(
        pd.DataFrame(rows), pd.DataFrame(features, dtype=float).reset_index(drop=True)
    )
    return [Correlate(*row) for row in strongest]


def explain(scoring: Scoring) -> Explained:
    """Compute every model's SHAP values, which sum with its baseline to its unclipped score."""
    model, about = scoring.model, scoring.model.about
    inputs, rows = scoring.inputs(np.array([scoring.result.end])), []
    names_of = {ATTRIBUTES: about.vocabulary.names, WORDS: about.words}
    for name, linear in model.baselines.linear.items():
        if scoring.whole[name].notna().all():
            names = names_of.get(name, about.features)
            rows += [(name, *row) for row in _linear_shap(linear, inputs.of(name), names)]
    if not (model.network and scoring.streams and scoring.whole[NETWORK].notna().all()):
        return Explained(_shap_table(rows))
    from teamsignals.performance.network import explanation

    details = explanation.explain(model.network, scoring.streams)
    names = [BASELINE, *map(latent_name, range(len(details.latent_shap))), *about.vocabulary.names]
    values = [details.baseline, *details.latent_shap, *details.attribute_shap]
    rows += [(NETWORK, name, float(value)) for name, value in zip(names, values, strict=True)]
    named = _named_latents(details, about.correlates, scoring.result)
    return Explained(_shap_table(rows), scoring.streams.people, details, named)


def explanation_tables(name: str, explained: Explained) -> dict[str, pd.DataFrame]:
    """Build one meeting's rows of each table of `explain`, by the table's name."""
    tables = {"shap": explained.shap}
    if details := explained.network:
        people = list(explained.people)
        weights = pd.DataFrame(mean(np.concatenate(details.attention), axis=0), people, people)
        pairs = weights.rename_axis(index="person", columns="draws_on")
        starts = pd.Index(details.times[:, 0], name="start")
        gates = {f"gate_{term}": mean(gate) for term, gate in details.fusion.items()}
        moments = pd.DataFrame(gates, starts)
        moments.insert(0, "end", moments.index + CLIP / VIDEO_RATE)
        moments.insert(1, "weight", details.time_weights.sum(1))
        occluded = pd.DataFrame(details.contributions, starts, pd.Index(people, name="person"))
        tables |= {
            "attention": _long_form(pairs, "weight").dropna(),
            "moments": moments.reset_index(),
            "contributions": _long_form(occluded, "change"),
            "latents": explained.latents,
        }
    return {key: table.assign(meeting=name)[["meeting", *table]] for key, table in tables.items()}


def _linear_shap(linear: Linear, row: FloatArray, names: Sequence[str]) -> list[tuple[str, float]]:
    """Compute a linear model's exact SHAP values: each input's effect on an average meeting."""
    alone = np.where(np.eye(len(names), dtype=bool), row, np.nan)
    baseline = float(linear.intercept[0])
    return [(BASELINE, baseline), *zip(names, linear.score(alone)[:, 0] - baseline, strict=True)]


def _shap_table(rows: Sequence[tuple[str, str, float]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["model", "input", "value"])
    return table.assign(title=titles(table["input"].tolist()))


def titles(names: Sequence[str]) -> list[str]:
    known = dictionary(name for name in names if not name.startswith(("task: ", "role: ")))
    by_name = known[known["table"] == "features"].set_index("name")["title"].to_dict()
    return [word_title(n) if n.startswith(WORD) else by_name.get(n, n) for n in names]


def latent_name(number: int) -> str:
    return f"latent {number + 1}"


def _named_latents(
    explanation: Explanation, in_study: Sequence[Correlate], result: MeetingResult
) -> pd.DataFrame:
    """Tabulate the leading latents with the study's measures and this meeting's signals."""
    clips = np.unique(explanation.times[:, 0], return_index=True)[1]
    latents = pd.DataFrame(mean(explanation.latents[clips], axis=1))
    signals = _signals_by_clip(result, explanation.times[clips])
    in_meeting = list(_strongest_correlations(latents, signals))
    leading = np.argsort(-np.abs(explanation.latent_shap), kind="stable")[:_LEADING_LATENTS]
    rows = []
    for latent in leading.tolist():
        matches = [
            (titles([measure])[0] if over == "study" else measure, rho, over, count)
            for over, source in (("study", in_study), ("meeting", in_meeting))
            for number, measure, rho, count in source
            if number == latent
        ]
        name, shap = latent_name(latent), float(explanation.latent_shap[latent])
        rows += [(name, shap, *match) for match in matches or [("", np.nan, "", 0)]]
    return pd.DataFrame(rows, columns=["latent", "shap", "goes_with", "spearman", "over", "n"])


def _signals_by_clip(result: MeetingResult, times: FloatArray) -> pd.DataFrame:
    """Average each signal's team curve within each clip. `times` is (clip, step), in seconds."""
    signals = {}
    for signal, rows in result.curves.groupby("signal"):
        curve = rows.groupby("time")["value"].mean()
        means = [curve[first:last].mean() for first, last in times[:, [0, -1]]]
        interpolated = np.interp(times.mean(axis=1), curve.index, curve)
        title = type_of(str(signal), result.types).title
        signals[title] = np.where(np.isnan(means), interpolated, means)
    return pd.DataFrame(signals)


def _strongest_correlations(
    latents: pd.DataFrame, measures: pd.DataFrame
) -> Iterator[tuple[int, str, float, int]]:
    """Yield latent, measure, Spearman's ρ and n, for correlations that are beyond chance."""
    counts = measures.count()
    measures = measures.loc[:, (counts >= _MIN_ROWS) & (measures.nunique() > 1)]
    if measures.empty:
        return
    critical = ndtri(1 - _ALPHA / 2 / measures.shape[1]) / np.sqrt(measures.count() - 1)
    matrix = pd.concat([latents, measures], axis=1).rank().corr()
    for number in range(latents.shape[1]):
        rho = matrix[number][measures.columns]
        significant = rho[rho.abs() >= np.maximum(critical, _MIN_CORRELATION)]
        for name in significant.abs().nlargest(_MEASURES_A_LATENT).index:
            yield number, name, float(significant[name]), int(counts[name])


def _long_form(matrix: pd.DataFrame, value: str) -> pd.DataFrame:
    return matrix.melt(ignore_index=False, value_name=value).sort_index(kind="stable").reset_index()
