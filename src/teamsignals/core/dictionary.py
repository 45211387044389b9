"""The table dictionary.csv: the meaning, unit and direction of each measure and feature."""

from collections.abc import Iterable, Sequence

import pandas as pd

from teamsignals.core import synchrony_terms, terms, turn_terms, word_terms
from teamsignals.core.signal_types import (
    BUILT_IN,
    PROSODY,
    TURNS,
    WORDS,
    SignalType,
    SignalTypes,
    type_of,
    user_series,
)
from teamsignals.core.terms import Term

_SERIES = "signals and events"
_SELECTED = "signals and events, if selected"

_MIMICRY_DETAILS = {
    f"mimicry_{name}_{order}": Term(
        f"Mimicry distance, {word} in the {order} direction",
        f"{word.capitalize()} of the squared differences between one person's window and the "
        f"other's next, in the direction with the {which} maximum.",
        "SDs to the fourth" if name == "variance" else "squared SDs",
        "less steady" if name == "variance" else "less coordinated",
    )
    for name in ("min", "max", "mean", "variance")
    for word in [terms.STATISTICS[name].meaning if name in terms.STATISTICS else name]
    for order, which in (("first", "higher"), ("second", "lower"))
}

_CROSS = Term(
    "Active together across signals",
    "Pearson's r between one person's window values of the first signal and another person's "
    "of the second.",
    "r",
    "more together",
)


def dictionary(
    feature_columns: Iterable[str] = (), types: Iterable[SignalType] = ()
) -> pd.DataFrame:
    """List every measure, and then each feature among `feature_columns`.

    Parameters
    ----------
    feature_columns
        Names of columns of features.csv. Those that are not features are skipped.
    types
        The study's signals. The built-in ones are known without them.

    Returns
    -------
    DataFrame
        With the columns table, signal, name, title, meaning, unit and direction, which says what
        a higher value means.
    """
    # The user's signals have no meaning to tell.
    added = [t for t in types if t.meaning and (t.original_name or t.name) not in BUILT_IN]
    rows: list[tuple[str, ...]] = [
        (table, signal, name, *term)
        for table, signal, section in _sections(added)
        for name, term in section.items()
    ]
    features = [column for column in feature_columns if column.count(".") >= 2]
    known = _built_in_types(features) | {each.name: each for each in added}
    rows += [_feature_row(column, known) for column in features]
    return pd.DataFrame(rows, columns=["table", "signal", "name", *Term._fields])


def _sections(added: Sequence[SignalType]) -> list[tuple[str, str, dict[str, Term]]]:
    """List the tables, the signals concerned, and their measures."""
    sections = [
        ("columns", "all", terms.COLUMNS),
        ("segments", "all", terms.SEGMENT_COLUMNS),
        ("people", "signals, events and prosody", terms.PERSON_MEASURES | _summaries(PROSODY)),
        ("people", TURNS.name, turn_terms.PERSON),
        ("pairs, teams", _SERIES, terms.PAIR_MEASURES),
        ("pairs, teams", "prosody and trajectories", terms.MIXTURE_MEASURES),
        ("pairs", TURNS.name, _both_ways(turn_terms.PAIR)),
        ("teams", _SERIES, terms.GROUP_MEASURES),
        ("teams", TURNS.name, turn_terms.TEAM),
        ("transitions", TURNS.name, turn_terms.TRANSITION_COLUMNS),
        ("people", WORDS.name, word_terms.PERSON),
        ("pairs, teams", WORDS.name, word_terms.PAIR),
        ("pairs", WORDS.name, _both_ways(word_terms.DIRECTED)),
        ("teams", WORDS.name, word_terms.DIRECTED | word_terms.TEAM),
        ("people", _SELECTED, synchrony_terms.PERSON),
        ("pairs, teams", _SELECTED, synchrony_terms.PAIR),
        ("pairs", _SELECTED, _both_ways(synchrony_terms.DIRECTED | synchrony_terms.ACROSS)),
        ("teams", _SELECTED, synchrony_terms.DIRECTED | synchrony_terms.GROUP),
        ("pseudo_teams", "all", synchrony_terms.PSEUDO_TEAM_COLUMNS),
        ("features only", _SERIES, _MIMICRY_DETAILS),
        ("features only", "slow signals", synchrony_terms.SLOW_RECURRENCE),
        ("channels", "acceleration and trajectories", terms.CHANNELS),
    ]
    for signal_type in added:
        if signal_type.form == "samples":
            sections.append(("people", signal_type.name, _summaries(signal_type)))
            sections.append(("pairs, teams", signal_type.name, terms.MIXTURE_MEASURES))
    return sections


def _summaries(signal_type: SignalType) -> dict[str, Term]:
    summaries = signal_type.layout.summaries if signal_type.layout else ()
    return {summary.measure: summary.term for summary in summaries}


def _both_ways(directed: dict[str, Term]) -> dict[str, Term]:
    return {
        name + ending: term._replace(meaning=f"{term.meaning} The one is {one}.")
        for name, term in directed.items()
        for ending, one in ((terms.A_TO_B, "person_a"), (terms.B_TO_A, "person_b"))
    }


def _built_in_types(features: Sequence[str]) -> dict[str, SignalType]:
    """Name the built-in signals as these features do. A trained model has only their names.

    A user's series is a modality of its own, which shows that it took a grouped signal's name.
    """
    modalities = {column.split(".")[0] for column in features}
    types = dict(BUILT_IN)
    for name, signal_type in BUILT_IN.items():
        if signal_type.grouped and name in modalities:
            types[name] = user_series(name)
        if signal_type.grouped and f"{name}_2" not in modalities:
            types[f"{name}_2"] = signal_type.renamed(f"{name}_2")
    return types


def _feature_row(column: str, types: SignalTypes) -> tuple[str, ...]:
    """Explain a name of the form modality[.signal][.channel].measure.statistic."""
    modality, *channels, measure, statistic = column.split(".")
    groups = {each.modality for each in types.values() if each.grouped} | {terms.CROSS}
    signal = modality
    if channels and modality in groups:
        signal = channels.pop(0)
    if modality == terms.CROSS:
        term, over = _CROSS, "ordered pairs"
        signals = signal.split(terms.CROSS_JOIN, 1)
    else:
        term, over = _feature_measure(type_of(signal, types), measure, statistic)
        signals = [signal]
    subject = " with ".join(type_of(name, types).title for name in signals)
    title, meaning, direction = f"{subject}: {term.title}", term.meaning, term.direction
    for channel in channels:
        title += f" ({channel})"
        for part in channel.rsplit("_", 1):
            if part in terms.CHANNELS:
                meaning += f" {terms.CHANNELS[part].meaning}"
    if statistic != terms.WHOLE_TEAM:
        word = terms.STATISTICS[statistic].meaning
        title, meaning = f"{title}, {word}", f"{meaning} The {word} over {over}."
        if statistic == "sd":
            direction = f"{over} differ more"
    return "features", signal, column, title, meaning, term.unit, direction


def _feature_measure(signal_type: SignalType, measure: str, statistic: str) -> tuple[Term, str]:
    """Find a feature's measure, and whom its statistic runs over."""
    if signal_type.form == "turns":
        person, pair, team = turn_terms.PERSON, turn_terms.PAIR, turn_terms.TEAM
    elif signal_type.form == "words":
        person, team = word_terms.PERSON, word_terms.TEAM
        pair = word_terms.PAIR | word_terms.DIRECTED
    elif signal_type.form == "samples":
        person, pair, team = _summaries(signal_type), terms.MIXTURE_MEASURES, {}
    elif measure in synchrony_terms.DIRECTED:
        return synchrony_terms.DIRECTED[measure], "ordered pairs"
    else:
        person = terms.PERSON_MEASURES | synchrony_terms.PERSON
        pair = terms.PAIR_MEASURES | _MIMICRY_DETAILS | synchrony_terms.PAIR
        team = terms.GROUP_MEASURES | synchrony_terms.GROUP | synchrony_terms.SLOW_RECURRENCE
    if statistic == terms.WHOLE_TEAM:
        return team[measure], "the team"
    if measure in person:
        return person[measure], "people"
    return pair[measure], "ordered pairs" if signal_type.form == "turns" else "pairs"
