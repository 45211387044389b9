"""The measures of the signal "turns", by the table that they stand in.

An *utterance* is a person's speech with short pauses closed. A *turn* is a run of one person's
utterances that are neither short nor wholly inside someone else's, with that person's short ones
that open it, close it or lie within it.
"""

from teamsignals.core.terms import Term

_SHARE = "0 to 1"
_RATE = "per minute"

PERSON = {
    "speaking_share": Term(
        "Share of the talk", "Own speaking time over that of the whole team.", _SHARE, "talks more"
    ),
    "speaking_time": Term(
        "Time speaking", "Share of the time observed spent speaking.", _SHARE, "talks more"
    ),
    "turns": Term("Turns", "Turns taken.", _RATE, "takes the floor more often"),
    "turn_length": Term("Turn length", "Median length of own turns.", "seconds", "longer"),
    "pause_length": Term(
        "Pauses within a turn", "Median pause between utterances of one turn.", "seconds", "longer"
    ),
    "change_gap": Term(
        "Response time",
        "Median time from the end of another's speech to the start of own; negative where they "
        "overlap.",
        "seconds",
        "answers more slowly",
    ),
    "short_utterances": Term(
        "Short responses",
        "Short utterances that start inside someone else's turn, such as a listener's mm-hm.",
        _RATE,
        "more often",
    ),
    "short_replies": Term(
        "Short remarks", "Short utterances outside anyone's turn.", _RATE, "more often"
    ),
    "interruptions_won": Term(
        "Interruptions that took the floor",
        "Longer utterances begun half a second or more before another's ends, and outlasting it.",
        _RATE,
        "more often",
    ),
    "interruptions_lost": Term(
        "Interruptions that gave way",
        "Longer utterances begun during another's, and ending before it does.",
        _RATE,
        "more often",
    ),
}

# Each is directed: from the first person to the second.
PAIR = {
    "change_gap": Term(
        "Response time",
        "Median time from the end of the one's speech to the start of the other's, who answers.",
        "seconds",
        "slower",
    ),
    "follows": Term(
        "Speaks next",
        "Share of all speaker changes in which the floor passes from the one to the other.",
        _SHARE,
        "more often",
    ),
    "responds": Term(
        "Short responses given",
        "The other's short utterances in each minute of the one's turns.",
        _RATE,
        "more often",
    ),
}

TRANSITION_COLUMNS = {
    "time": Term("Time", "When to_person starts to speak.", "seconds"),
    "gap": Term(
        "Response time",
        "Time since from_person stopped; negative where they overlap. Empty where someone unknown "
        "spoke between them, or the timing is too coarse.",
        "seconds",
        "slower",
    ),
    "kind": Term(
        "Kind of answer",
        "turn: it opens a turn. interruption: it takes the floor half a second or more early. "
        "short: a short utterance that opens no turn. continuation: the speaker's turn goes on.",
    ),
}

TEAM = {
    "silence": Term("Silence", "Share of the time in which no one speaks.", _SHARE, "quieter"),
    "silence_length": Term(
        "Length of silences", "Median length of a silence between speech.", "seconds", "longer"
    ),
    "overlap": Term(
        "Talking at once", "Share of speech in which two or more speak.", _SHARE, "more overlap"
    ),
    "evenness": Term(
        "Evenness of the talk",
        "Entropy of the speaking shares over its maximum: 1 if all talk equally, 0 if one does.",
        _SHARE,
        "more even",
    ),
    "speaker_changes": Term(
        "Speaker changes", "Times that the floor passes to someone else.", _RATE, "more often"
    ),
    "change_gap": Term(
        "Response time",
        "Median time from the end of one person's speech to the start of the next one's, however "
        "short the reply; negative where they overlap.",
        "seconds",
        "slower",
    ),
    "back_and_forth": Term(
        "Back and forth",
        "Share of speaker changes that return the floor to the speaker before. Needs three people.",
        _SHARE,
        "more talk between two",
    ),
    "turn_length": Term("Turn length", "Median length of all turns.", "seconds", "longer"),
    "longest_turn": Term(
        "Longest turn", "Length of the longest turn, within the time measured.", "seconds", "longer"
    ),
    "short_utterances": Term(
        "Short responses", "Everyone's short utterances inside another's turn.", _RATE, "more often"
    ),
    "interruptions": Term(
        "Interruptions", "Everyone's interruptions, won and lost.", _RATE, "more often"
    ),
}
