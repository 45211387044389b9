"""A study's outcomes, ratings and measures as variables that can be set side by side.

A variable is a series indexed by `KEYS`: meeting, person and start. The person is empty in a value
of the team, and the start is `WHOLE` in a value of the whole meeting and otherwise a segment's.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core.dictionary import dictionary
from teamsignals.core.errors import InputError, did_you_mean, listing
from teamsignals.core.intervals import overlaps
from teamsignals.core.results import MeetingResult, study_types
from teamsignals.core.signal_types import ACCELERATION, TURNS, SignalType, type_of
from teamsignals.core.study import Study
from teamsignals.core.terms import A_TO_B, B_TO_A, STATISTICS, SUMMARY_CHANNEL, WHOLE_TEAM
from teamsignals.core.text import code_key, name_key, natural_order
from teamsignals.formats.study.reader import NO, YES, misspelt_items
from teamsignals.formats.tables.cells import MISSING
from teamsignals.measure.moments import mean_and_sd
from teamsignals.measure.tables import wide
from teamsignals.measure.tables.segments import feature_prefix

KEYS = ["meeting", "person", "start"]
WHOLE = -1.0  # the `start` of a whole meeting
PERSON = "person"  # in place of a feature's statistic, for one person's own value
MAX_CONDITIONS = 6  # of one column; every pair of them is compared

_BASELINES = (*NO, "none", "control", "baseline", "placebo", "before", "pre", "low", "off")
_MIN_OVERLAP = 0.5  # share of a segment, or of a shorter rating, for the one to count for the other
_DELAYS = ("lag", "peak_lag")  # a pair's measures whose sign depends on the order of the two

Variable: TypeAlias = "pd.Series[float] | pd.Series[str]"
# Reads one of a meeting's signals, given their names, as `Results.signal` does.
SignalReader: TypeAlias = Callable[[str, str], pd.DataFrame]


@dataclass(frozen=True)
class Described:
    """What a study's own tables say: the `columns` of meetings.csv, and the `ratings`."""

    study: Study
    columns: pd.DataFrame
    ratings: pd.DataFrame

    @classmethod
    def of(cls, study: Study) -> "Described":
        return cls(study, wide.meeting_columns(study), wide.rating_table(study))

    def outcome(self, given: str) -> str:
        """Check the value of --to, and spell it as the study does."""
        name = self._name(given, "--to")
        self.conditions(name)
        return name

    def control(self, given: str) -> str:
        """Check a value of --control likewise. A measure's name can only be checked later."""
        try:
            name = self._name(given, "--control")
        except InputError:
            if "." in given:
                return given
            raise
        if name in self.columns:
            self.column(name)
        return name

    def _name(self, given: str, option: str) -> str:
        items = list(self.ratings["item"].unique())
        known = [*map(str, self.columns), *items]
        matches = [name for name in known if code_key(name) == code_key(given)]
        if not matches:
            raise InputError(
                f"{option} {given} is neither a filled column of meetings.csv nor an item of "
                f"ratings.csv.{did_you_mean(given, known)} There are {listing(known)}."
            )
        name = given if given in matches else matches[0]
        if name in items and (misspelt := list(misspelt_items(self.study, [name]))):
            raise InputError(*misspelt)
        return name

    def column(self, name: str) -> Variable:
        """Read a column as numbers, or else as words in one spelling each, by meeting."""
        texts = self.columns[name].dropna().astype(str)
        keys = texts.map(name_key)
        numbers = pd.to_numeric(texts, errors="coerce").astype(float)
        numbers = numbers[np.isfinite(numbers)]
        words = keys[~keys.isin(MISSING)].drop(numbers.index, errors="ignore")
        if words.empty:
            return numbers
        # Among words, "none" is a condition and not a missing value.
        keys = keys[~keys.isin(MISSING) | (keys == "none")]
        if keys.isin(YES + NO).all():
            return keys.isin(YES).map({True: "yes", False: "no"})
        if numbers.nunique() > 2 and name not in ("team", "task_type"):
            raise InputError(
                f"meetings.csv: {name} holds numbers, but is {texts[words.index[0]]} for "
                f"{words.index[0]}. Write a number there, or leave the cell empty."
            )
        return texts[keys.index].groupby(keys).transform("first")

    def conditions(self, name: str) -> list[str | float]:
        """List the groups that a column makes, the baseline first; none if it is a quantity."""
        if name not in self.columns:
            return []
        values = self.column(name)
        levels = values.unique().tolist()
        if len(levels) < 2:
            found = f"is {self.columns[name][values.index[0]]}" if levels else "is unknown"
            raise InputError(f"{name} {found} for every meeting, so nothing can go with it.")
        if values.dtype.kind == "f":
            return sorted(levels) if len(levels) == 2 else []
        if len(levels) > MAX_CONDITIONS:
            raise InputError(
                f"meetings.csv: {name} has {len(levels)} different values that are no numbers, "
                f"such as {levels[0]}. Give plain numbers, or at most {MAX_CONDITIONS} conditions."
            )
        return sorted(levels, key=lambda x: (name_key(x) not in _BASELINES, natural_order(x)))


@dataclass(frozen=True)
class Measure:
    """A feature, or with the statistic `PERSON` one person's value, and how to word it."""

    name: str
    signal: SignalType
    title: str
    meaning: str
    unit: str
    direction: str

    @property
    def personal(self) -> bool:
        return self.name.endswith(f".{PERSON}")

    @property
    def term(self) -> str:
        """Its name in the column `measure` of the long tables."""
        return self.name.split(".")[-2]


class Variables:
    """The variables of an analyzed study."""

    def __init__(
        self, described: Described, results: Sequence[MeetingResult], read_signal: SignalReader
    ) -> None:
        self.described = described
        self.results = {result.meeting.name: result for result in results}
        self.types = study_types(results)
        self._read_signal = read_signal
        self._whole = wide.whole_features(results).dropna(axis="columns", how="all")
        self._amounts: dict[str, Variable] = {}

    @cached_property
    def names(self) -> list[str]:
        """The names of all measures that have a value: the team's, and then people's own."""
        known = self._features.columns[self._features.notna().any()]
        return list(
            map(str, dict.fromkeys([*self._whole, *known, *self._personal["name"].unique()]))
        )

    @cached_property
    def scopes(self) -> pd.DataFrame:
        """The `seconds` and `people` of meetings and segments, and the `share` of time gone."""
        results = self.results.values()
        meetings = pd.DataFrame(
            [(r.meeting.name, r.start, r.end - r.start, wide.team_size(r)) for r in results],
            columns=["meeting", "first", "seconds", "people"],
        )
        segments = self._stacked("segments")
        whole = meetings.set_index("meeting").loc[segments["meeting"]]
        elapsed = segments["start"] - whole["first"].to_numpy()
        segments = segments[["meeting", "start", "people"]].assign(
            seconds=segments["end"] - segments["start"],
            place=elapsed / self.described.study.settings.time.segment,
            share=elapsed / whole["seconds"].to_numpy(),
        )
        return pd.concat([meetings.assign(start=WHOLE), segments]).assign(person="").set_index(KEYS)

    def measures(self, given: str, option: str = "--measure") -> list[Measure]:
        """Find a measure by its name. Without a statistic, it is the team's and people's own."""
        names = {name_key(name): name for name in self.names}
        wanted = [given]
        if name_key(given) not in names:
            wanted = [f"{given}.{statistic}" for statistic in (WHOLE_TEAM, PERSON)]
        if not (found := [names[name_key(name)] for name in wanted if name_key(name) in names]):
            near = [name for name in self.names if f".{name_key(given)}." in f".{name}."]
            hint = f" There are {listing(near)}." if near else did_you_mean(given, self.names)
            raise InputError(
                f"{option} {given} has no value in this study.{hint} Measures are named as the "
                "columns of features.csv."
            )
        return list(map(self._measure, found))

    def variable(self, name: str) -> Variable:
        """Get a column of meetings.csv, a rated item or a measure, by its exact name."""
        if name in self.described.columns:
            return _of_meetings(self.described.column(name))
        if (self.described.ratings["item"] == name).any():
            return self._rating(name)
        if name.endswith(f".{PERSON}"):
            return _with_team(self._personal[self._personal["name"] == name])
        whole = _of_meetings(self._whole.reindex(columns=[name])[name])
        both: Variable = pd.concat([whole, self._features[name]])
        return both

    def amount(self, signal: str) -> Variable:
        """Get how much of a signal there is: its mean, or its SD if it has a sign."""
        if signal not in self._amounts:
            rows = self._people[self._people["signal"] == signal]
            level = rows[rows["measure"].isin(["mean", "share"])]
            if type_of(signal, self.types).form == ACCELERATION.form:
                level = pd.DataFrame(self._badge_movement(signal), columns=[*KEYS, "value"])
            elif (level["value"] < 0).any():
                level = rows[rows["measure"] == "sd"]
            self._amounts[signal] = _with_team(level)
        return self._amounts[signal]

    def ratings(self, item: str) -> pd.DataFrame:
        """Select an item's rows of ratings.csv, in the meetings that were analyzed."""
        table = self.described.ratings
        return table[(table["item"] == item) & table["meeting"].isin(list(self.results))]

    def by_rater(self, item: str) -> pd.DataFrame:
        """Tabulate each rater's value of each meeting and segment: `KEYS`, rater and value."""
        table = self.ratings(item)
        whole = wide.whole_ratings(table).drop(columns="item").assign(start=WHOLE)
        return pd.concat([whole, self._by_segment(table.dropna())], ignore_index=True)

    def members(self, meetings: "pd.Series[str]", names: "pd.Series[str]") -> "pd.Series[str]":
        """Spell `names` as the measures of their meetings do; NaN for who has no measures."""
        pairs = list(zip(meetings, names, strict=True))
        found = {}
        for meeting, name in set(pairs):
            result = self.results[meeting]
            key = name_key(result.meeting.person(name))
            found[meeting, name] = next((p for p in result.people if name_key(p) == key), None)
        return pd.Series([found[pair] for pair in pairs], names.index, "str")

    def _rating(self, item: str) -> Variable:
        """Average an item's raters. A person's value is the rating of them, or else by them."""
        rated = self.by_rater(item)
        team = wide.team_means(rated, ["meeting", "start"]).reset_index().assign(person="")
        whose = "person" if (rated["person"] != "").any() else "rater"
        own = rated.assign(person=self.members(rated["meeting"], rated[whose])).dropna()
        return pd.concat([team, own]).groupby(KEYS)["value"].mean()

    def _by_segment(self, timed: pd.DataFrame) -> pd.DataFrame:
        """Average each rater's timed ratings over the segments that they overlap."""
        spans, parts = timed[["start", "end"]].to_numpy(), [np.empty((0, 4))]
        segments = self._stacked("segments") if len(timed) else timed
        edges, places = segments[["start", "end"]].to_numpy(), segments.groupby("meeting").indices
        for meeting, rows in timed.groupby("meeting").indices.items():
            cuts = edges[places.get(meeting, [])]
            seconds = overlaps(spans[rows], cuts)
            row, cut = seconds.nonzero()
            shorter = np.minimum(np.diff(spans[rows[row]]), np.diff(cuts[cut]))
            parts.append(np.column_stack([rows[row], cuts[cut, 0], seconds[row, cut], shorter]))
        row, start, seconds, shorter = np.vstack(parts).T
        cells = timed.iloc[row.astype(int)]
        cells = cells.assign(
            start=start, value=cells["value"] * seconds, seconds=seconds, shorter=shorter
        )
        sums: pd.DataFrame = cells.groupby([*KEYS, "rater"]).agg(
            {"value": "sum", "seconds": "sum", "shorter": "max"}
        )
        sums = sums[sums["seconds"] >= _MIN_OVERLAP * sums["shorter"]]
        return pd.DataFrame({"value": sums["value"] / sums["seconds"]}).reset_index()

    def _badge_movement(self, signal: str) -> Iterator[tuple[str, str, float, float]]:
        """Measure the SD of the acceleration's size in g, as the tables have only z-scores."""
        for name, result in self.results.items():
            if signal not in result.types:
                continue
            scopes = [(WHOLE, np.inf), *result.tables.segments[["start", "end"]].to_numpy()]
            for person, rows in self._read_signal(name, signal).groupby("person"):
                size = np.linalg.norm(rows[["x", "y", "z"]].to_numpy(float), axis=1)
                edges = np.searchsorted(rows["time"], scopes)
                for (start, _), (first, last) in zip(scopes, edges, strict=True):
                    yield name, str(person), start, float(mean_and_sd(size[first:last])[1])

    def _measure(self, name: str) -> Measure:
        """Word a measure from the dictionary, where a person's own stands as a team's median."""
        personal, word = name.endswith(f".{PERSON}"), STATISTICS["median"].meaning
        feature = f"{name.removesuffix(PERSON)}median" if personal else name
        _, signal, _, title, meaning, unit, direction = dictionary(
            [feature], self.types.values()
        ).iloc[-1]
        title = title.removeprefix(f"{TURNS.title}: ")
        if personal:
            title = f"{title.removesuffix(word)}own"
            meaning, _, over = meaning.rpartition(f" The {word} over ")
            meaning += "" if over == "people." else " The mean over own pairs."
        signal_type = next(
            (each for key, each in self.types.items() if key.replace(".", "_") == signal),
            type_of(signal, self.types),
        )
        return Measure(name, signal_type, title, meaning, unit, direction)

    @cached_property
    def _features(self) -> pd.DataFrame:
        table = self._stacked("features").drop(columns="end").copy()
        return table.assign(person="").set_index(KEYS)

    @cached_property
    def _people(self) -> pd.DataFrame:
        return _keyed(self._stacked("people"))

    @cached_property
    def _personal(self) -> pd.DataFrame:
        """People's own values: `KEYS`, name and value. A pair's value counts for both."""
        pairs = _keyed(self._stacked("pairs"))
        directed = pairs["measure"].str.endswith((A_TO_B, B_TO_A)) | pairs["measure"].isin(_DELAYS)
        people = self._people
        # people.csv does not tell a signal's channels apart, unless it has only one.
        people = people[~people.duplicated([*KEYS, "signal", "measure"], keep=False)]
        axes = [name for name, each in self.types.items() if each.form == ACCELERATION.form]
        table = pd.concat(
            [
                people.assign(channel=np.where(people["signal"].isin(axes), SUMMARY_CHANNEL, "")),
                *(pairs[~directed].rename(columns={f"person_{side}": "person"}) for side in "ab"),
            ]
        ).dropna(subset="value")
        labels = table.groupby(["signal", "channel", "measure"])
        names = [
            f"{feature_prefix(type_of(signal, self.types).modality, signal, channel)}.{measure}"
            for signal, channel, measure in labels.size().index
        ]
        name = pd.Categorical([f"{name}.{PERSON}" for name in names])[labels.ngroup().to_numpy()]
        return table[[*KEYS, "value"]].assign(name=name)

    def _stacked(self, table: str) -> pd.DataFrame:
        parts: list[pd.DataFrame] = [
            getattr(result.tables, table) for result in self.results.values()
        ]
        return pd.concat(parts, ignore_index=True)


def aligned(variable: Variable, keys: pd.DataFrame) -> Variable:
    """Look up a variable for each row of `keys`.

    One that has no values for people, or for segments, holds for all of them.
    """
    for key, general in (("person", ""), ("start", WHOLE)):
        if (variable.index.get_level_values(key) == general).all():
            keys = keys.assign(**{key: general})
    return variable.reindex(pd.MultiIndex.from_frame(keys[KEYS])).reset_index(drop=True)


def _of_meetings(values: Variable) -> Variable:
    keys = pd.DataFrame({"meeting": values.index, "person": "", "start": WHOLE})
    return values.set_axis(pd.MultiIndex.from_frame(keys))


def _keyed(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(start=table["start"].where(table["scope"] == "segment", WHOLE))


def _with_team(people: pd.DataFrame) -> "pd.Series[float]":
    """Index people's values, and add their mean as the team's."""
    own = people.groupby(KEYS)["value"].mean().reset_index()
    return pd.concat([own, own.assign(person="")]).groupby(KEYS)["value"].mean()
