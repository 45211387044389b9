"""Cohesion labels from coded utterances. Codes are labels only, and never a feature."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from teamsignals.core.act4teams import ACT4TEAMS
from teamsignals.core.errors import InputError, listing
from teamsignals.core.intervals import Intervals, Spans, overlaps, union_of
from teamsignals.core.settings import Codes
from teamsignals.core.signal import FloatArray
from teamsignals.core.text import name_key

TARGETS = ("social", "task")


class Shares(NamedTuple):
    """By segment: each target's share of coded time, and the share of time that was coded for."""

    social: FloatArray
    task: FloatArray
    coverage: FloatArray


def code_groups(codes: Iterable[str], scheme: Codes | None) -> dict[str, str]:
    """Whether each code is "social", "task" or "other". With no `scheme`, by act4teams."""
    lists = (scheme or ACT4TEAMS).model_dump()
    group = {code_key(code): name for name, own in lists.items() for code in own}
    found = {code: group.get(code_key(code), "") for code in codes}
    if unknown := sorted(code or "(empty)" for code, name in found.items() if not name):
        raise InputError(
            f"These codes are {'in no list' if scheme else 'no act4teams categories'}: "
            f"{listing(unknown)}. List every code under social, task or other in the section "
            "[cohesion.codes] of teamsignals.toml."
        )
    return found


def cohesion_shares(
    codes: Intervals, segments: Spans, scheme: Codes | None, min_coverage: float = 0.5
) -> Shares:
    """Time in social and in task utterances over all coded time, clipped at segment edges."""
    table = codes.table
    group = table["label"].map(code_groups(table["label"].unique(), scheme)).to_numpy()
    seconds = overlaps(segments, table[["start", "end"]].to_numpy(float))
    observed = union_of(codes.observed.values())
    coverage = np.round(overlaps(segments, observed).sum(axis=1) / np.diff(segments)[:, 0], 9)
    coded = seconds.sum(axis=1)
    coded[(coded == 0) | (coverage < min_coverage)] = np.nan
    # Rounded, so that equal shares tie at a cut whatever the order of their sums.
    social, task = (np.round(seconds @ (group == name) / coded, 9) for name in TARGETS)
    return Shares(social, task, coverage)


def quartile_labels(shares: FloatArray, target: str) -> FloatArray:
    """1 for the top quarter, 0 for the bottom, NaN between. Ties at a cut share its label."""
    known = shares[np.isfinite(shares)]
    low, high = np.quantile(known, [0.25, 0.75]) if len(known) else (0.0, 0.0)
    if low == high:
        raise InputError(
            f"No segment can be labelled high or low in {target} cohesion: at least half of the "
            f"{len(known)} have the same value, {low:.3g}. Both classes are needed: use longer "
            f"segments, list more codes as {target}, or rate on a finer scale."
        )
    return np.select([shares >= high, shares <= low], [1.0, 0.0], np.nan)


def code_key(code: str) -> str:
    """What two spellings of one code, or of one rated item, share."""
    return re.sub(r"[\s_]+", "", name_key(code))
