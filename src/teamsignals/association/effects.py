"""Relate each measure to each outcome: between and within meetings, raw and adjusted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from teamsignals.association.regression import (
    MIN_PEOPLE,
    MIN_TEAMS,
    MIN_TEAMS_A_CONDITION,
    Dependence,
    Estimate,
    regress,
)
from teamsignals.association.variables import (
    KEYS,
    PERSON,
    WHOLE,
    Measure,
    Variable,
    Variables,
    aligned,
)
from teamsignals.core.errors import InputError, Note, listing
from teamsignals.core.signal import BoolArray, FloatArray, IntArray
from teamsignals.core.signal_types import MOTION, PROSODY, TRAJECTORIES
from teamsignals.core.study import Study
from teamsignals.core.terms import CROSS_JOIN, PERSON_MEASURES, SUMMARY_CHANNEL, TEAM_TEST
from teamsignals.core.text import counted, name_key
from teamsignals.core.units import Units, independent_units
from teamsignals.measure.coding import krippendorff_alpha
from teamsignals.measure.results import false_discovery_rates
from teamsignals.measure.tables.segments import feature_prefix
from teamsignals.measure.tables.wide import RATING_PREFIX

Level = Literal["between", "within"]

# Chosen beforehand, and few, since each one more raises every q. Synchrony joins them.
_TEAM_TALK = ("change_gap", "speaker_changes", "evenness", "overlap", "silence", "short_utterances")
_OWN_TALK = ("change_gap", "speaking_share", "short_utterances")

_MOST_OBSERVERS = 10  # by convention; so few raters are an instrument, and no sample of people
_MIN_TEAMS_FOR_CURVES = 30  # from which a covariate's logarithm is worth its degree of freedom
_TIME_KNOTS = 2.0 ** np.arange(7)  # in segments; closest at the start, where most changes
_TIME_POWERS = (1, 2, 3)  # of the share of the meeting that has passed

MOVEMENT = "the amount of movement"
TIME = "time within the meeting"

_REASONS = {
    "": "",
    "constant": "There is no effect to give: one of the two does not vary.",
    "explained": "This cannot be told apart from what is adjusted for.",
    "crowded": "Too few independent units to adjust for so much, with {teams}.",
    "few": (
        "Too few independent units for an interval, with {teams}. It takes at least "
        f"{MIN_TEAMS} teams, {MIN_TEAMS_A_CONDITION} in each condition, and {MIN_PEOPLE} people or "
        "more if they all meet each other."
    ),
}


@dataclass(frozen=True)
class Effect:
    """One row of effects.csv.

    `conditions` are the baseline and the condition that is compared with it, if `to` is no number.
    `covariates` names what an `adjusted` effect allows for, and is empty if none of that varies.
    """

    to: str
    measure: Measure
    level: Level
    adjusted: bool
    conditions: tuple[str, ...]
    covariates: tuple[str, ...]
    estimate: Estimate
    q: float = np.nan

    @property
    def contrast(self) -> str:
        return " vs ".join(reversed(self.conditions))

    @property
    def reason(self) -> str:
        """The sentence that stands in place of an interval; empty if there is one."""
        return _REASONS[self.estimate.obstacle].format(teams=counted(self.estimate.teams, "team"))


class Agreement(NamedTuple):
    """Krippendorff's `alpha` over the `units` that two or more raters rated, `raters` on average.

    `reliability` is that of their mean, by the Spearman–Brown formula.
    """

    to: str
    level: Level
    units: int
    raters: float
    alpha: float
    reliability: float


@dataclass(frozen=True)
class Findings:
    """All that `relate` found. `effects` come in pairs: raw, then adjusted."""

    study: Study
    effects: list[Effect]
    added: list[Measure]  # to the default ones, by the user
    rated: bool  # whether any outcome is an item of ratings.csv
    agreement: list[Agreement]
    meetings: int
    teams: int
    units: Units
    notes: list[Note]

    def table(self) -> pd.DataFrame:
        """Build effects.csv."""
        return pd.DataFrame(
            {
                "to": each.to,
                "measure": each.measure.name,
                "level": each.level,
                "adjusted": "yes" if each.adjusted else "no",
                **{key: getattr(each.estimate, key) for key in ("n", "effect", "low", "high", "p")},
                "q": each.q,
                "contrast": each.contrast,
                "title": each.measure.title,
                **{
                    key: getattr(each.estimate, key) for key in ("teams", "df", "slope", "smallest")
                },
                "adjusted_for": "; ".join(each.covariates),
                "note": each.reason,
            }
            for each in self.effects
        )


def find_effects(
    variables: Variables, outcomes: Sequence[str], measures: Sequence[str], controls: Sequence[str]
) -> Findings:
    """Relate the default measures and the further `measures` to each of `outcomes`.

    `outcomes` are exact names of columns or items. So are `controls`, or else those of measures.
    """
    described = variables.described
    default = _default_measures(variables)
    added = [m for name in measures for m in variables.measures(name) if m not in default]
    chosen = sorted(dict.fromkeys([*default, *added]), key=lambda measure: measure.personal)
    rated = set(described.ratings["item"])
    of_tables = {*described.columns, *rated}
    names = [n if n in of_tables else variables.measures(n, "--control")[0].name for n in controls]
    analysis = _Analysis(variables, {name: variables.variable(name) for name in names})
    effects = [effect for to in outcomes for effect in analysis.effects(to, chosen)]
    if unused := [m.name for m in added if m not in {effect.measure for effect in effects}]:
        raise InputError(
            f"--measure {listing(unused)} has no value where {listing(outcomes)} has. A person's "
            "own measure needs ratings by or of the people who were measured."
        )
    if not effects:
        raise InputError(
            f"No meeting has both {listing(outcomes)} and one of the default measures. Name "
            "others with --measure, as in features.csv."
        )
    q = false_discovery_rates(np.array([effect.estimate.p for effect in effects]))
    effects = [replace(effect, q=float(value)) for effect, value in zip(effects, q, strict=True)]
    notes = [note for to in outcomes for note in _notes(variables, to, effects)]
    agreement = [row for to in outcomes if to in rated for row in _agreement(variables, to)]
    return Findings(
        study=described.study,
        effects=effects,
        added=added,
        rated=not rated.isdisjoint(outcomes),
        agreement=agreement,
        meetings=len(variables.results),
        teams=len(set(analysis.teams.values())),
        units=analysis.units,
        notes=notes,
    )


def _default_measures(variables: Variables) -> list[Measure]:
    """List those of the default measures that the study has."""
    signals = sorted(variables.types.values(), key=lambda signal: signal.order)
    paired = [
        feature_prefix(each.modality, each.name, SUMMARY_CHANNEL if each.form == "axes" else "")
        + f".{TEAM_TEST['measure']}"
        for each in signals
        if each.in_overview
    ]
    names = [f"turns.{name}.team" for name in _TEAM_TALK]
    names += [f"{name}.median" for name in (*paired, f"{PROSODY.name}.relative_synchrony")]
    names += [f"{MOTION.name}.mean.median", f"{MOTION.name}.mean.{PERSON}"]
    names += [f"turns.{name}.{PERSON}" for name in _OWN_TALK]
    if variables.scopes["people"].max() > 2:  # in a pair, one's own synchrony is the team's
        names += [f"{name}.{PERSON}" for name in paired]
    return [variables.measures(name)[0] for name in names if name in variables.names]


class _Analysis:
    """Lines up an outcome with the measures and covariates, and fits each effect."""

    def __init__(self, variables: Variables, controls: dict[str, Variable]) -> None:
        self.variables, self.controls = variables, controls
        rosters = {}
        for name, result in variables.results.items():
            listed = (member.person for member in result.meeting.members if member.include)
            rosters[name] = {*filter(result.meeting.is_named, result.people), *listed}
        self.teams = {name: result.meeting.team for name, result in variables.results.items()}
        self.units = independent_units((self.teams[name], rosters[name]) for name in rosters)
        shared = set(map(name_key, self.units.shared))
        self._recurring = {name: shared & set(map(name_key, rosters[name])) for name in rosters}
        # The very same people are one team, also where meetings.csv does not say so.
        first: dict[frozenset[str], str] = {}
        for name, people in self._recurring.items():
            if self.teams[name] == name and 1 < len(people) == len(rosters[name]):
                self.teams[name] = first.setdefault(frozenset(people), name)

    def effects(self, to: str, measures: Sequence[Measure]) -> Iterator[Effect]:
        outcome = self.variables.variable(to)
        conditions = self.variables.described.conditions(to)
        rows = outcome.rename("value").reset_index()
        rows = rows[rows["meeting"].isin(list(self.teams))]
        for level in ("between", "within"):
            for personal in (False, True):
                timed, own = rows["start"] != WHOLE, rows["person"] != ""
                sample = rows[(timed == (level == "within")) & (own == personal)]
                if level == "within" and not _varies_within(sample):
                    continue
                wanted = [measure for measure in measures if measure.personal == personal]
                if len(sample) and wanted:
                    yield from self._fit(to, level, sample, wanted, conditions)

    def _fit(
        self,
        to: str,
        level: Level,
        rows: pd.DataFrame,
        measures: Sequence[Measure],
        conditions: Sequence[str | float],
    ) -> Iterator[Effect]:
        """Fit the effects on one kind of `rows`, whose `value` is the outcome."""
        dependence, outcome = self._dependence(to, rows), rows["value"].to_numpy()
        groups = rows.groupby(["meeting", "person"]).ngroup().to_numpy()
        within = groups if level == "within" else None
        curved = dependence.teams.max() + 1 >= _MIN_TEAMS_FOR_CURVES
        pairs: list[tuple[str | float, ...]] = [*combinations(conditions, 2)]
        common = self._covariates(rows, level, curved)
        for measure in measures:
            values = aligned(self.variables.variable(measure.name), rows).to_numpy(float)
            known = np.isfinite(values)
            if not known.any():
                continue
            covariates = common | self._amounts(measure, rows, known, curved)
            covariates.pop(measure.name, None)
            covariates = {
                name: columns
                for name, columns in covariates.items()
                if _varies(columns[known], groups[known] * (level == "within"))
            }
            for pair in pairs or [()]:
                response, predictor = outcome, values
                if pair:
                    sides = [outcome == condition for condition in pair]
                    response, predictor = values, np.select(sides, [0.0, 1.0], np.nan)
                labels = tuple(f"{each:g}" if isinstance(each, float) else each for each in pair)
                for adjusted, used in ((False, {}), (True, covariates)):
                    columns = np.hstack([np.empty((len(rows), 0)), *used.values()])
                    estimate = regress(
                        response,
                        predictor,
                        columns,
                        dependence,
                        within=within,
                        two_groups=bool(pair),
                    )
                    yield Effect(to, measure, level, adjusted, labels, tuple(used), estimate)

    def _dependence(self, to: str, rows: pd.DataFrame) -> Dependence:
        """Find what the rows share: teams, meetings, and people who are in several teams."""
        meetings, names = pd.factorize(rows["meeting"])
        teams = pd.factorize(rows["meeting"].map(self.teams))[0]
        raters = self._recurring_raters(to)
        rosters = [self._recurring[name] | raters.get(name, set()) for name in names]
        people = {key: i for i, key in enumerate(sorted(set().union(*rosters)))}

        def marked(groups: Sequence[set[str]]) -> sparse.csr_array:
            columns = [people[key] for group in groups for key in sorted(group)]
            starts = np.cumsum([0, *map(len, groups)])
            cells = (np.ones(len(columns)), np.array(columns, int), starts)
            return sparse.csr_array(cells, (len(groups), len(people)))

        present = marked(rosters)[meetings]
        if (rows["person"] == "").all():
            return Dependence(teams, meetings, present)
        own = [{name_key(p)} & rosters[m] for p, m in zip(rows["person"], meetings, strict=True)]
        return Dependence(teams, meetings, present, marked(own))

    def _recurring_raters(self, item: str) -> dict[str, set[str]]:
        """Find, by meeting, the raters of several teams who were not measured under that name.

        They may be members whom the recordings call A and B. A few are observers, and don't count.
        """
        rated = self.variables.ratings(item).drop_duplicates(["meeting", "rater"])
        rated = rated[self.variables.members(rated["meeting"], rated["rater"]).isna()]
        raters = rated.groupby("meeting")["rater"].agg(list).to_dict()
        shared = independent_units((self.teams[str(m)], raters[m]) for m in raters).shared
        keys = set(map(name_key, shared if len(shared) > _MOST_OBSERVERS else ()))
        return {str(name): keys & set(map(name_key, raters[name])) for name in raters}

    def _covariates(self, rows: pd.DataFrame, level: Level, curved: bool) -> dict[str, FloatArray]:
        """Collect the columns of each dull explanation that all measures share, by its name."""
        scopes = {
            name: aligned(self.variables.scopes[name], rows).to_numpy(float)
            for name in ("seconds", "people", "place", "share")
        }
        covariates = {}
        if level == "within":
            covariates[TIME] = time_curve(scopes["place"], scopes["share"])
        covariates["length"] = _curve(scopes["seconds"], curved)
        covariates["team size"] = _curve(scopes["people"], curved)
        for name, control in self.controls.items():
            values = aligned(control, rows)
            columns = values.to_frame() if values.dtype.kind == "f" else pd.get_dummies(values)
            covariates[name] = np.where(values.isna().to_numpy()[:, None], np.nan, columns)
        return covariates

    def _amounts(
        self, measure: Measure, rows: pd.DataFrame, known: BoolArray, curved: bool
    ) -> dict[str, FloatArray]:
        """Collect, for a measure of synchrony, how much of its signal and of movement there is."""
        signal, types = measure.signal, self.variables.types
        has_amount = signal.form in ("series", "axes", "events") or signal.name == TRAJECTORIES.name
        if not has_amount or measure.term in PERSON_MEASURES:
            return {}
        own = [signal.name] if signal.name in types else signal.name.split(CROSS_JOIN, 1)
        amounts: dict[str, FloatArray] = {}
        for name in dict.fromkeys([*own, MOTION.name]):
            name = name.removesuffix(f"_{SUMMARY_CHANNEL}")
            if name not in types:
                continue
            amount = self.variables.amount(name)
            values = [
                aligned(amount, keys).to_numpy(float) for keys in (rows, rows.assign(person=""))
            ]
            # Another signal's amount must not cost the meetings that lack that signal.
            if name in own or np.isfinite(values)[:, known].all():
                title = MOVEMENT if types[name].is_movement else f"the level of {name}"
                earlier = amounts.get(title, np.empty((len(rows), 0)))
                amounts[title] = np.hstack([earlier, *(_curve(each, curved) for each in values)])
        return amounts


def time_curve(place: FloatArray, share: FloatArray) -> FloatArray:
    """Make the covariates that let a variable take any smooth course through a meeting.

    `place` is the number of segments before each one, and `share` that of the meeting's time.
    """
    hinges = np.minimum(place[:, None], _TIME_KNOTS)
    return np.column_stack([place, hinges, share[:, None] ** _TIME_POWERS])


def _curve(values: FloatArray, curved: bool) -> FloatArray:
    """Make a covariate's columns: itself, and if `curved` its logarithm, where it has one."""
    if curved and not (values <= 0).any():
        return np.column_stack([values, np.log(values)])
    return values[:, None]


def _varies(columns: FloatArray, groups: IntArray) -> bool:
    by_group = pd.DataFrame(columns.round(9)).groupby(groups)
    return bool((by_group.max() > by_group.min()).any(axis=None))


def _varies_within(rows: pd.DataFrame) -> bool:
    groups = rows.groupby(["meeting", "person"]).ngroup().to_numpy()
    return _varies(rows[["value"]].to_numpy(float), groups)


def _agreement(variables: Variables, item: str) -> Iterator[Agreement]:
    """Measure how far raters agree: on meetings, and on the rises and falls within them."""
    rated = variables.by_rater(item)
    timed = rated[rated["start"] != WHOLE]
    levels = timed.groupby(["meeting", "person", "rater"])["value"].transform("mean")
    by_level: dict[Level, pd.DataFrame] = {
        "between": rated[rated["start"] == WHOLE],
        "within": timed.assign(value=(timed["value"] - levels).round(9)),
    }
    for level, rows in by_level.items():
        values, rated_alike = rows["value"].to_numpy(), rows.groupby(KEYS).indices.values()
        units = [values[unit].tolist() for unit in rated_alike if len(unit) > 1]
        if np.isfinite(alpha := krippendorff_alpha(units)):
            raters = float(np.mean(list(map(len, units))))
            reliability = raters * max(alpha, 0) / (1 + (raters - 1) * max(alpha, 0))
            yield Agreement(item, level, len(units), raters, alpha, reliability)


def _notes(variables: Variables, to: str, effects: Sequence[Effect]) -> Iterator[Note]:
    """Tell what was left out of one outcome's effects."""
    own, ratings = [effect for effect in effects if effect.to == to], variables.described.ratings
    if not own:
        yield Note(to, "No meeting has both this and one of the measures.", urgent=True)
    elif all(effect.estimate.obstacle for effect in own):
        yield Note(to, max(own, key=lambda effect: effect.estimate.teams).reason, urgent=True)
    if (ratings["item"].map(name_key) == name_key(RATING_PREFIX + to)).any():
        text = (
            f"This is the column of meetings.csv. For the ratings, give --to {RATING_PREFIX}{to}."
        )
        yield Note(to, text, urgent=True)
    rated = variables.ratings(to)
    people = rated[rated["person"] != ""]
    unmeasured = variables.members(people["meeting"], people["person"]).isna()
    if names := people.loc[unmeasured, "person"].unique().tolist():
        text = (
            f"Some ratings of {listing(names)} count only for the team, as nobody of that name was "
            "measured in those meetings."
        )
        yield Note(to, text, urgent=True)
    timed = rated.dropna().groupby(["meeting", "person", "rater"])["value"]
    if (timed.nunique() > 1).any() and not any(effect.level == "within" for effect in own):
        text = (
            "There are no effects within meetings, as the ratings do not change from one segment "
            "to another. Set time.segment to the length of the stretches that were rated."
        )
        yield Note(to, text, urgent=True)
