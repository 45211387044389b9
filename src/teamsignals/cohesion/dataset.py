"""The cohesion data set: each segment's targets, and its features by modality.

A segment has a social and a task value, from codes or from ratings. The top and bottom quarters of
the study's values are labelled high (1) and low (0).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from teamsignals.core import turn_terms
from teamsignals.core.dictionary import dictionary
from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.intervals import overlaps
from teamsignals.core.results import SEGMENT_KEYS, Coding, MeetingResult
from teamsignals.core.settings import Cohesion
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.study import Rating, Study
from teamsignals.core.terms import WHOLE_TEAM
from teamsignals.core.text import code_key
from teamsignals.core.units import Units, study_units
from teamsignals.formats.study.reader import misspelt_items
from teamsignals.learn.vocabulary import WORD, shared_words, word_table, word_title
from teamsignals.measure.coding import TARGETS, UNCODED, code_groups, kappa, quartile_labels
from teamsignals.measure.moments import mean, ratio

# Teams that each class needs. With fewer, some inner fold would have to learn from one class.
MIN_TEAMS_A_CLASS = 3

# The names of the models that are not a single modality's.
CLOCK = "clock"
FUSED = "fused"
INTERACTIONS = "interactions"
JOINT = "joint"
MEAN = "mean"
PLAIN = "fused_plain"
WORDS = "words"  # a modality, but no nonverbal one

# Where this feature is missing, the turns have no known speakers and the modality counts as absent.
_SPEAKERS_KNOWN = "turns.speaking_share.max"

# The same talk means one thing in a presentation and another in a debate, so each of the team's
# turn-taking measures comes a second time, as its mean over the meeting's segments.
CONTEXT = {f"turns.{name}.meeting": f"turns.{name}.{WHOLE_TEAM}" for name in turn_terms.TEAM}


@dataclass(frozen=True)
class Targets:
    """What is to be predicted for each row of `segments`.

    `values` and `labels` are by target, have shape (segment,), and are NaN where there is none.
    `unit` is "share" or "rating". `groups` numbers what folds keep apart, which `group_noun` names:
    teams, groups of teams or meetings. A test fold is new in its `unseen`: people, teams or
    meetings.
    """

    segments: pd.DataFrame
    groups: IntArray
    unit: str
    values: dict[str, FloatArray]
    labels: dict[str, FloatArray]
    notes: list[Note]
    group_noun: str
    unseen: str

    @property
    def valued(self) -> BoolArray:
        """The segments that have a value of either target."""
        return np.asarray(~np.isnan(list(self.values.values())).all(axis=0))

    def truth(self, target: str) -> FloatArray:
        """Get the labels of a target such as social, or the values of one such as social_share."""
        return self.labels.get(target, self.values[target.partition("_")[0]])

    def table(self) -> pd.DataFrame:
        """Build labels.csv."""
        values = {f"{name}_{self.unit}": column for name, column in self.values.items()}
        labels = {f"{name}_label": column for name, column in self.labels.items()}
        return self.segments.assign(**values, **labels)


@dataclass(frozen=True)
class Modality:
    """The `features` of one modality, in a table (segment, feature) for each window length.

    `present` has shape (segment,), and marks the segments that have the modality.
    """

    features: tuple[str, ...]
    tables: dict[float, FloatArray]
    present: BoolArray

    def rows(self, chosen: BoolArray) -> Self:
        tables = {window: table[chosen] for window, table in self.tables.items()}
        return type(self)(self.features, tables, self.present[chosen])


def label_source(study: Study) -> str:
    """Decide whether "codes" or "ratings" label the study, and refuse one with too few."""
    settings = study.settings.cohesion
    coded = {m.name for m in study.meetings if m.of_kind("codes")}
    rated = {r.meeting for target in TARGETS for r in ratings_of(target, study)}
    source = settings.labels or ("codes" if coded else "ratings")
    if source == "ratings" and (misspelt := list(misspelt_items(study, settings.items))):
        raise InputError(*misspelt)
    if not (labelled := coded if source == "codes" else rated):
        message = (
            f"{study.name} has no {settings.labels or 'cohesion labels'} to learn from. Add rows "
            "of kind codes to recordings.csv, or rate the team in ratings.csv with the items "
            "social and task."
        )
        if items := listing(dict.fromkeys(rating.item for rating in study.ratings)):
            message += (
                f" It now rates {items}; to use those, list them as social_items or task_items in "
                "the section [cohesion] of teamsignals.toml."
            )
        raise InputError(message)
    apart = settings.keep_apart
    groups = {m.team if apart == "teams" else m.name for m in study.meetings if m.name in labelled}
    _check_group_count(len(groups), apart, settings)
    return source


def study_targets(
    study: Study, segments: pd.DataFrame, codings: Sequence[Coding], units: Units | None = None
) -> Targets:
    """Compute and label each segment's values.

    A target that cannot be learned is left out with a note. If neither can, that is an error.
    With no `units`, every team is one.
    """
    settings, by_codes = study.settings.cohesion, label_source(study) == "codes"
    units = units or Units({team: team for team in segments["team"]})
    groups, noun, unseen = units.numbers(segments["team"]), units.noun, units.unseen
    if settings.keep_apart == "meetings":
        groups, noun, unseen = (
            pd.factorize(segments["meeting"], sort=True)[0],
            "meetings",
            "meetings",
        )
    if by_codes:
        code_groups({code for coding in codings for code in coding.codes}, settings.codes)
        shares = segments.reindex(columns=[f"{target}_share" for target in TARGETS])
        values = dict(zip(TARGETS, shares.to_numpy(float).T, strict=True))
    else:
        ratings = {target: ratings_of(target, study) for target in TARGETS}
        coverage = study.settings.time.min_coverage
        values = {t: rated_segments(r, segments, coverage) for t, r in ratings.items() if r}
    labels, problems = {}, []
    for target, column in values.items():
        try:
            labels[target] = _quartile_classes(column, target, groups, noun, settings)
        except InputError as error:
            problems.append(str(error))
    if not labels:
        raise InputError(*dict.fromkeys(problems))
    return Targets(
        segments[["meeting", "team", "start", "end"]],
        groups,
        "share" if by_codes else "rating",
        {target: values[target] for target in labels},
        labels,
        [Note("Labels", problem, urgent=True) for problem in problems],
        noun,
        unseen,
    )


def rated_segments(
    ratings: Sequence[Rating], segments: pd.DataFrame, min_coverage: float
) -> FloatArray:
    """Average ratings over raters and items, for each segment.

    A rater's item counts where it covers a share `min_coverage` of the segment. A rating of a whole
    meeting holds for its segments, unless parts of that meeting are rated.
    """
    values, spans = np.full(len(segments), np.nan), segments[["start", "end"]].to_numpy(float)
    table = pd.DataFrame(map(vars, ratings)).astype({"start": float, "end": float})
    for meeting, given in table.groupby("meeting"):
        rows = (segments["meeting"] == meeting).to_numpy()
        timed = given[given[["start", "end"]].notna().any(axis=1)]
        scores = []
        for _, scale in (given if timed.empty else timed).groupby(["rater", "item"]):
            rated = scale[["start", "end"]].fillna({"start": -np.inf, "end": np.inf}).to_numpy()
            seconds = overlaps(spans[rows], rated)
            enough = seconds.sum(axis=1) >= min_coverage * np.diff(spans[rows])[:, 0] - 1e-9
            scores.append(ratio(seconds @ scale["value"].to_numpy(), seconds.sum(axis=1) * enough))
        values[rows] = mean(np.array(scores), axis=0)
    return values.round(9)


def agreement(codings: dict[str, Coding], settings: Cohesion) -> pd.DataFrame:
    """Compute Cohen's κ for all doubly coded meetings together (no name), and then for each."""
    coded = {meeting: coding.agreement for meeting, coding in codings.items() if coding.agreement}
    together = {"": [row for pairs in coded.values() for row in pairs]} if coded else {}
    rows = []
    for meeting, pairs in (together | coded).items():
        group = code_groups({code for row in pairs for code in row[:2]} - {UNCODED}, settings.codes)
        raw = kappa((code_key(a), code_key(b), time) for a, b, time in pairs)
        grouped = kappa((group.get(a, a), group.get(b, b), time) for a, b, time in pairs)
        rows.append((meeting, round(sum(row[2] for row in pairs), 3), raw, grouped))
    return pd.DataFrame(rows, columns=["meeting", "seconds", "kappa_codes", "kappa_groups"])


def teams_by_class(labels: FloatArray, groups: IntArray) -> tuple[int, int]:
    """Count the groups that have a high segment, and those that have a low one."""
    return len(set(groups[labels == 1])), len(set(groups[labels == 0]))


def ratings_of(target: str, study: Study) -> list[Rating]:
    """Select the ratings of the team as a whole on the target's items."""
    items = set(map(code_key, getattr(study.settings.cohesion, f"{target}_items")))
    return [r for r in study.ratings if code_key(r.item) in items and not r.person]


def modalities(features: Mapping[float, pd.DataFrame]) -> dict[str, Modality]:
    """Split the features into modalities, and drop those that no segment has.

    `features` has a table for each window length in seconds, with the study's window first.
    """
    first = next(iter(features.values())).drop(columns=SEGMENT_KEYS)
    known = set(first.columns[first.notna().any()])
    known |= {name for name, source in CONTEXT.items() if source in known}
    columns: dict[str, list[str]] = {}
    for column in sorted(known):
        name = column.partition(".")[0].replace("+", "_")
        if name in (CLOCK, FUSED, INTERACTIONS, JOINT, MEAN, PLAIN):
            name += "_signal"
        columns.setdefault(name, []).append(column)
    by_name = {name: modality(features, columns[name]) for name in sorted(columns)}
    return {name: data for name, data in by_name.items() if data.present.any()}


def with_vocabulary(
    by_name: Mapping[str, Modality], features: pd.DataFrame, results: Sequence[MeetingResult]
) -> dict[str, Modality]:
    """Add to the modality `words` how often each segment has each word that enough teams use."""
    counts = [
        said
        for result in results
        for said in (result.words.segments if result.words else [{}] * len(result.tables.segments))
    ]
    teams = [result.meeting.team for result in results for _ in result.tables.segments.index]
    inputs = list(by_name[WORDS].features if WORDS in by_name else ())
    if not (inputs := inputs + shared_words(counts, study_units(results).numbers(teams))):
        return dict(by_name)
    table = word_table(inputs, features, counts)
    present = np.asarray(np.isfinite(table).any(axis=1))
    return {**by_name, WORDS: Modality(tuple(inputs), {0.0: table}, present)}


def modality(features: Mapping[float, pd.DataFrame], columns: Sequence[str]) -> Modality:
    """Collect `columns` as one modality. A window that changes none of them is left out."""
    tables: dict[float, FloatArray] = {}
    for window, frame in features.items():
        selected = frame.reindex(columns=[CONTEXT.get(column, column) for column in columns])
        table = selected.to_numpy(float, copy=True)
        if (context := np.isin(columns, list(CONTEXT))).any():
            means = selected.loc[:, context].groupby(frame["meeting"]).transform("mean")
            table[:, context] = means.to_numpy()
        if not any(np.array_equal(table, other, equal_nan=True) for other in tables.values()):
            tables[window] = table
    known = ~np.isnan(next(iter(tables.values())))
    if columns[0].startswith("turns."):
        known = known[:, np.array(columns) == _SPEAKERS_KNOWN]
    return Modality(tuple(columns), tables, np.asarray(known.any(axis=1)))


def titles(features: Sequence[str]) -> list[str]:
    """Look up each feature's name in plain words."""
    measures = [name for name in features if not name.startswith(WORD)]
    entries = dictionary(CONTEXT.get(name, name) for name in measures).tail(len(measures))
    known = {
        name: f"{title}, over the meeting" if name in CONTEXT else title
        for name, title in zip(measures, entries["title"], strict=True)
    }
    return [known.get(name) or word_title(name) for name in features]


def _quartile_classes(
    values: FloatArray, target: str, groups: IntArray, noun: str, settings: Cohesion
) -> FloatArray:
    """Label the top and bottom quarters, or refuse if a class comes from too few groups."""
    _check_group_count(len(set(groups[~np.isnan(values)])), noun, settings)
    labels = quartile_labels(values, target)
    high, low = teams_by_class(labels, groups)
    if min(high, low) < MIN_TEAMS_A_CLASS:
        raise InputError(
            f"Segments high in {target} cohesion come from {high} of the {noun}, "
            f"and low ones from {low}. Each class needs at least {MIN_TEAMS_A_CLASS}, or the "
            f"model only learns who they are. Add {noun}."
        )
    return labels


def _check_group_count(count: int, noun: str, settings: Cohesion) -> None:
    if count >= settings.folds:
        return
    message = (
        f"Cross-validation in {settings.folds} folds needs at least {settings.folds} {noun} "
        f"with labelled segments, and the study has {count}. Add {noun}, or lower folds (to "
        "3 at least) in the section [cohesion] of teamsignals.toml."
    )
    if noun not in ("teams", "meetings"):
        message += " Teams that share a person form one group; `teamsignals check` names them."
    if noun != "meetings":
        message += (
            ' With many meetings of few teams, keep_apart = "meetings" in [cohesion] works, but '
            "says nothing of new teams."
        )
    raise InputError(message)
