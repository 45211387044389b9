"""A study's segments as arrays: features by modality and window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from teamsignals.core import turn_terms
from teamsignals.core.dictionary import dictionary
from teamsignals.core.results import SEGMENT_KEYS
from teamsignals.core.signal import BoolArray, FloatArray
from teamsignals.core.terms import WHOLE_TEAM

# Models that are no modality's.
FUSED, INTERACTIONS, JOINT, MEAN = "fused", "interactions", "joint", "mean"

# Without it, turns say only that someone spoke, and not who.
_SPEAKERS_KNOWN = "turns.speaking_share.max"

# The same talk means one thing in a presentation and another in a debate, so each of the team's
# turn-taking measures comes a second time, as its mean over the meeting's segments.
CONTEXT = {f"turns.{name}.meeting": f"turns.{name}.{WHOLE_TEAM}" for name in turn_terms.TEAM}


@dataclass(frozen=True)
class Modality:
    """The `features` of one modality, in a table (segment, feature) for each window length."""

    features: tuple[str, ...]
    tables: dict[float, FloatArray]
    present: BoolArray

    def rows(self, chosen: BoolArray) -> Self:
        tables = {window: table[chosen] for window, table in self.tables.items()}
        return type(self)(self.features, tables, self.present[chosen])


def modalities(features: Mapping[float, pd.DataFrame]) -> dict[str, Modality]:
    """Every modality with a value, from tables of features by window, the study's own first."""
    first = next(iter(features.values())).drop(columns=SEGMENT_KEYS)
    columns: dict[str, list[str]] = {}
    known = set(first.columns[first.notna().any()])
    for column in sorted(known | {name for name, own in CONTEXT.items() if own in known}):
        name = column.partition(".")[0].replace("+", "_")
        taken = name in (FUSED, INTERACTIONS, JOINT, MEAN)
        columns.setdefault(f"{name}_signal" if taken else name, []).append(column)
    found = {name: modality(features, own) for name, own in sorted(columns.items())}
    return {name: own for name, own in found.items() if own.present.any()}


def modality(features: Mapping[float, pd.DataFrame], columns: Sequence[str]) -> Modality:
    """The given columns. A window that changes none of them is left out."""
    tables: dict[float, FloatArray] = {}
    for window, frame in features.items():
        own = frame.reindex(columns=[CONTEXT.get(column, column) for column in columns])
        table = own.to_numpy(float, copy=True)
        if (context := np.isin(columns, list(CONTEXT))).any():
            means = own.loc[:, context].groupby(frame["meeting"]).transform("mean")
            table[:, context] = means.to_numpy()
        if not any(np.array_equal(table, other, equal_nan=True) for other in tables.values()):
            tables[window] = table
    known = ~np.isnan(next(iter(tables.values())))
    if columns[0].startswith("turns."):
        known = known[:, np.array(columns) == _SPEAKERS_KNOWN]
    return Modality(tuple(columns), tables, np.asarray(known.any(axis=1)))


def titles(features: Sequence[str]) -> list[str]:
    """Each feature's name in plain words."""
    own = dictionary(CONTEXT.get(name, name) for name in features)["title"].tail(len(features))
    return [
        title + ", over the meeting" * (name in CONTEXT)
        for name, title in zip(features, own, strict=True)
    ]
