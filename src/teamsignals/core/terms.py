"""The names of the measures in the result tables, each with a plain title and its meaning.

people   `PERSON_MEASURES`, and for samples the summaries that their `SignalType` lists.
pairs    `PAIR_MEASURES` on series and events, and `MIXTURE_MEASURES` on samples. `channel` is empty
         but for three axes (`SUMMARY_CHANNEL`) and for groups of samples' channels.
teams    the pair measures but `lag`, with a `statistic` over pairs, and `GROUP_MEASURES`, whose
         statistic is `WHOLE_TEAM`.

Turn-taking has its measures in `turn_terms`, words theirs in `word_terms`, and those that settings
add are in `synchrony_terms`. The signals themselves are described in `signal_types`.
"""

from typing import NamedTuple


class Term(NamedTuple):
    """A name explained for a reader. `direction` says what a higher value means."""

    title: str
    meaning: str
    unit: str = ""
    direction: str = ""


# The team's meeting-level test: a signal's row of teams.csv with these cells. A claim that a team
# moves together rests on its p, allowing for the number of signals that are looked at.
TEAM_TEST = {"scope": "meeting", "measure": "lagged_correlation", "statistic": "mean"}

# The channel of acceleration that is always in the tables.
SUMMARY_CHANNEL = "magnitude_mean"

# The statistic of a figure that belongs to the team as a whole, and is no summary over pairs.
WHOLE_TEAM = "team"

# A directed measure is two measures in pairs.csv, with these endings, as person_a sorts first.
A_TO_B = "_a_to_b"
B_TO_A = "_b_to_a"

# The modality of features that pair one person's signal with another person's other signal.
CROSS = "cross"
CROSS_JOIN = "_with_"  # between the names of those two signals

_ALIKE = "more coordinated"
_UNLIKE = "less coordinated"
_CLOSER = "converging"

PERSON_MEASURES = {
    "mean": Term("Average", "Mean over the time observed.", "the signal's", "more"),
    "sd": Term("Variation", "Standard deviation over the time observed.", "the signal's", "more"),
    "share": Term("Share of time", "Share of the time observed spent in events.", "0 to 1", "more"),
    "rate": Term("Rate", "Events that start in a minute observed.", "per minute", "more often"),
}

PAIR_MEASURES = {
    "lagged_correlation": Term(
        "Synchrony",
        "How closely one follows the other, allowing a short delay: the largest Pearson r over "
        "lags, on ranks with slow trends removed. Above zero by chance alone.",
        "r",
        _ALIKE,
    ),
    "lag": Term(
        "Delay",
        "The lag at which that correlation is largest. Given only where its p is under 0.05.",
        "seconds",
        "person_b follows person_a",
    ),
    "correlation": Term(
        "Active together", "Pearson's r between two people's window values.", "r", _ALIKE
    ),
    "mutual_information": Term(
        "Shared information",
        "How much one person's window value tells of the other's, in either direction: mutual "
        "information on equal-frequency bins over the geometric mean of the entropies.",
        "0 to 1",
        _ALIKE,
    ),
    "mimicry": Term(
        "Mimicry distance",
        "Mean squared difference between one person's window and the other's next, averaged "
        "over both directions. A distance: lower is more alike.",
        "squared SDs",
        _UNLIKE,
    ),
    "global_convergence": Term(
        "Closer in the second half",
        "Mean squared difference between the two in the first half less that in the second.",
        "squared SDs",
        _CLOSER,
    ),
    "symmetric_convergence": Term(
        "Growing alike",
        "Minus the correlation of the two's squared difference with time.",
        "r",
        _CLOSER,
    ),
}

MIXTURE_MEASURES = {
    "synchrony": Term(
        "Likeness",
        "Mean log-likelihood of one person's samples under a model of the other's, both ways.",
        "nats per dimension",
        "more alike",
    ),
    "symmetric_convergence": Term(
        "Growing alike",
        "Correlation with time of the log-likelihood under the other's model.",
        "r",
        _CLOSER,
    ),
    "asymmetric_convergence": Term(
        "Moving toward the other",
        "Correlation with time of the log-likelihood over the last third, under a model of the "
        "other's first two thirds.",
        "r",
        _CLOSER,
    ),
    "relative_synchrony": Term(
        "Likeness beyond habit",
        "The score under the other's model less that under one's own from the rest of the meeting.",
        "nats per dimension",
        "more alike",
    ),
}

GROUP_MEASURES = {
    "eigenvalue_share": Term(
        "Whole-group synchrony",
        "Share of everyone's variance that one common pattern explains: the largest eigenvalue "
        "of the windows' correlation matrix over the number of people.",
        "1/people to 1",
        _ALIKE,
    ),
}

STATISTICS = {
    "mean": Term("Average pair", "mean"),
    "median": Term("Middle pair", "median"),
    "min": Term("Lowest pair", "minimum"),
    "max": Term("Highest pair", "maximum"),
    "sd": Term("Spread between pairs", "standard deviation"),
}

COLUMNS = {
    "value": Term("Value", "The measure. Empty where coverage is too low or it is undefined."),
    "chance": Term(
        "Chance",
        "Its mean when each person's signal is shifted or shuffled in time; for "
        "words, with strangers.",
    ),
    "z": Term("Above chance", "Distance from chance in the shifted copies' SDs.", "SDs", _ALIKE),
    "p": Term("p", "Share of shifted copies at least as coordinated, counting the real one."),
    "q": Term("q", "p adjusted for all tests in the meeting's table (Benjamini–Hochberg)."),
    "coverage": Term("Coverage", "Share of the time for which those concerned were observed."),
}

SEGMENT_COLUMNS = {
    "people": Term("People present", "People observed for at least half of the segment."),
    "coverage_MODALITY": Term("Coverage", "Mean coverage of the people who have that modality."),
}

# A channel of acceleration joins one of the first group to one of the second: abs_x_band3.
_BAND_EDGES = ("0.31", "0.63", "0.94 to 1.25", "1.6 to 2.5", "2.8 to 5", "5.3 to 10")  # Hz
CHANNELS = {
    **{f"abs_{a}": Term(f"Rectified {a}", f"On the size of the z-scored {a} axis.") for a in "xyz"},
    "magnitude": Term("Magnitude", "On the length of the three z-scored axes."),
    **{a: Term(f"Signed {a}", f"On the z-scored {a} axis, with its sign.") for a in "xyz"},
    "mean": Term("Window mean", "A window's value is its mean."),
    "variance": Term("Window variance", "A window's value is its variance."),
    **{
        f"band{i}": Term(f"Band {i}", f"A window's value is its log power at {hertz} Hz.")
        for i, hertz in enumerate(_BAND_EDGES, 1)
    },
    **{f"cell{i}": Term(f"Cell {i}", f"On spatial cell {i} of the HOG tube.") for i in range(1, 5)},
}
