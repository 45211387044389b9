"""Turn-taking for a caller who has a table of who spoke when, and no study."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from teamsignals.core.errors import InputError, listing
from teamsignals.core.evidence import Evidence
from teamsignals.core.intervals import UNKNOWN, Intervals, interval_table, union
from teamsignals.core.limits import MAX_PEOPLE, MAX_SECONDS
from teamsignals.core.results import TRANSITION_COLUMNS, typed_table
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray
from teamsignals.core.text import name_key
from teamsignals.measure.results import Table, tidy_table
from teamsignals.measure.tables.signals import measure_turns
from teamsignals.measure.timeline import Timeline
from teamsignals.measure.turn_taking import turn_taking

_COLUMNS = ("person", "start", "end")
_NOT_OF_TURNS = ["meeting", "signal", "channel", "chance", "z", "p", "q"]  # columns


class TurnMeasures(NamedTuple):
    """The tables that `turn_measures` returns.

    Rows are as in the files of these names. The first three have `scope`, `start` and `end` in
    seconds, `measure`, `value` and `coverage`.

    Attributes
    ----------
    people : DataFrame
        A row for each scope, measure and `person`.
    pairs : DataFrame
        A row for each scope, directed measure and pair of `person_a` and `person_b`.
    teams : DataFrame
        A row for each scope and measure of the whole team.
    transitions : DataFrame
        A row for each change of speaker: `time`, `from_person`, `to_person`, `gap` and `kind`.
    """

    people: pd.DataFrame
    pairs: pd.DataFrame
    teams: pd.DataFrame
    transitions: pd.DataFrame


def turn_measures(
    turns: pd.DataFrame,
    *,
    start: float = 0.0,
    end: float | None = None,
    settings: Settings | None = None,
) -> TurnMeasures:
    """Measure turn-taking in one conversation, for the whole of it and each segment.

    The measures are those of `analyze`: speaking shares, response times, interruptions, overlap,
    silence and so on.

    Parameters
    ----------
    turns : DataFrame
        A row for each stretch of speech, with `person`, `start` and `end` in seconds or as
        durations. Speech with no person counts only against silence.
    start, end : float, optional
        The time to measure, in seconds. By default it is from 0 to the end of the last speech.
    settings : Settings, optional
        Segments, and the lengths of a pause and a short utterance, as in teamsignals.toml.

    Returns
    -------
    TurnMeasures
        The tables `people`, `pairs`, `teams` and `transitions`.

    References
    ----------
    docs/method.md#turn-taking

    Examples
    --------
    >>> import pandas as pd
    >>> from teamsignals import measure
    >>> turns = pd.DataFrame(
    ...     {"person": ["Ann", "Bo", "Ann"], "start": [0, 4.25, 8.5], "end": [4, 8, 12]}
    ... )
    >>> people = measure.turn_measures(turns).people
    >>> people.query("measure == 'change_gap'").set_index("person")["value"].to_dict()
    {'Ann': 0.5, 'Bo': 0.25}
    """
    settings, table = settings or Settings(), _read_turns(turns)
    end = float(table["end"].max()) if end is None else end
    if not 0 <= start < end <= MAX_SECONDS:
        raise InputError(
            f"The time to measure is from {start:g} to {end:g} s. Give seconds from the "
            f"conversation's start, up to {MAX_SECONDS // 3600} hours, and not milliseconds."
        )
    intervals = Intervals(table, dict.fromkeys(table["person"], union([start, end])))
    timeline = Timeline(start, end, settings.time)
    talk = turn_taking(intervals, timeline.scopes, settings.speech, settings.time.min_coverage)
    results = measure_turns(talk, Evidence(), timeline, settings)

    def tidy(name: Table) -> pd.DataFrame:
        rows = tidy_table(name, results, timeline.scopes, "")
        return rows.drop(columns=[*_NOT_OF_TURNS, "statistic"], errors="ignore")

    types = {name: TRANSITION_COLUMNS[name] for name in talk.transitions}
    transitions = typed_table(types, talk.transitions)
    return TurnMeasures(tidy("people"), tidy("pairs"), tidy("teams"), transitions)


def _read_turns(turns: pd.DataFrame) -> pd.DataFrame:
    """Check a caller's table, and return it as the table of `Intervals`."""
    if not isinstance(turns, pd.DataFrame):
        raise InputError(f"Give the turns as a data frame with the columns {listing(_COLUMNS)}.")
    turns = turns.rename(columns=lambda name: name_key(str(name)))
    if wrong := [name for name in _COLUMNS if list(turns).count(name) != 1]:
        raise InputError(
            f"The turns need one column each for {listing(wrong)}; they have {listing(turns)}."
        )
    if "meeting" in turns and turns["meeting"].nunique() > 1:
        raise InputError("The turns are of several meetings. Measure one at a time, by groupby.")
    if turns.empty:
        raise InputError("The turns have no rows.")
    start, end = _seconds(turns["start"]), _seconds(turns["end"])
    if (faulty := ~(np.isfinite(start + end) & (start <= end))).any():
        row = int(faulty.argmax())
        raise InputError(
            f"The turn in row {turns.index[row]} runs from {turns['start'].iloc[row]} to "
            f"{turns['end'].iloc[row]}. Give both in seconds, the start first."
        )
    spelled = turns["person"].convert_dtypes().astype("string").fillna(UNKNOWN).str.strip()
    people = spelled.groupby(spelled.map(name_key).to_numpy()).transform("first")
    if people.nunique() > MAX_PEOPLE:
        raise InputError(f"The turns name {people.nunique()} people; the limit is {MAX_PEOPLE}.")
    return interval_table(zip(people, start, end, [""] * len(turns), strict=True))


def _seconds(times: pd.Series) -> FloatArray:
    if times.dtype.kind == "M":
        raise InputError(f"{times.name} holds dates. Subtract the conversation's start from them.")
    if times.dtype.kind == "m":
        times = times.dt.total_seconds()
    return pd.to_numeric(times, errors="coerce").to_numpy(float, na_value=np.nan)
