"""The measures of the signal "words", by the table that they stand in, and their word lists.

The lists are this project's own, and English only. A contraction counts under both its parts.
"""

from teamsignals.core.terms import Term

_PER_100 = "per 100 words"
_ENGLISH = "English only."

_FROM_LISTS = {
    "questions": Term(
        "Questions",
        "Question marks or, in a transcript without any, utterances that open as a question does. "
        + _ENGLISH,
        _PER_100,
        "asks more",
    ),
    "assent": Term("Assent", f"Words such as yes, okay and mm-hm. {_ENGLISH}", _PER_100, "more"),
    "we_share": Term(
        "We rather than I",
        f"Share of first-person pronouns that are plural. {_ENGLISH}",
        "0 to 1",
        "more we",
    ),
}

PERSON = {
    "word_rate": Term("Words", "Words in a minute observed.", "per minute", "says more"),
    "word_share": Term("Share of the words", "Own words over the team's.", "0 to 1", "says more"),
    "speech_rate": Term(
        "Speech rate", "Words in a minute of own speech.", "per minute", "speaks faster"
    ),
    **_FROM_LISTS,
}

PAIR = {
    "entrainment": Term(
        "Lexical entrainment",
        "Minus the summed difference in how often the two use each of their 25 most frequent "
        "words.",
        "-2 to 0",
        "more alike",
    ),
    "style_matching": Term(
        "Style matching",
        "Likeness in the use of nine classes of function words; outside English, of the pair's 25 "
        "most frequent words.",
        "0 to 1",
        "more alike",
    ),
}

# From the first person to the second.
DIRECTED = {
    "repetition": Term(
        "Repetition",
        "Share of the words in the other's answers that the one had used in the turn before.",
        "0 to 1",
        "repeats more",
    ),
}

TEAM = {
    "word_rate": Term("Words", "Everyone's words in a minute.", "per minute", "more is said"),
    **_FROM_LISTS,
}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The nine classes of language style matching (Ireland and Pennebaker 2010).
FUNCTION_WORDS = {
    "personal pronouns": _words(
        "i me my mine myself we us our ours ourselves you your yours yourself yourselves he him "
        "his himself she her hers herself they them their theirs themselves"
    ),
    "impersonal pronouns": _words(
        "it its itself this that these those what which who whom whose whatever whoever anybody "
        "anyone anything everybody everyone everything nobody somebody someone something"
    ),
    "articles": _words("a an the"),
    "adverbs": _words(
        "actually again almost already also always anyway basically even ever here how just maybe "
        "now often only perhaps probably quite rather really sometimes soon still then there too "
        "usually very well when where why"
    ),
    "auxiliary verbs": _words(
        "am is are was were be been being have has had having do does did doing done can could "
        "may might must ought shall should will would gonna 'm 's 're 've 'd 'll"
    ),
    "conjunctions": _words(
        "although and as because but cause cos however if nor or since so though unless until "
        "whereas whether while"
    ),
    "prepositions": _words(
        "about above across after against along among around at before behind below beneath "
        "beside between beyond by down during for from in inside into near of off on onto out "
        "outside over past through to toward towards under underneath up upon with within without"
    ),
    "negations": _words("no not never none nothing nowhere neither nope cannot n't"),
    "quantifiers": _words(
        "all another any bit both each either enough every few fewer least less lot lots many "
        "more most much several some whole"
    ),
}
ASSENT = _words(
    "yes yeah yep yup yea aye ok okay alright sure agree agreed absolutely exactly definitely "
    "indeed mhm mm-hm mm-hmm mmhm mmhmm uh-huh"
)
SINGULAR = _words("i me my mine myself")
PLURAL = _words("we us our ours ourselves let's")

# A question opens with one of the first two lists, which the next one follows.
QUESTION_WORDS = _words("what which who whose where when why how")
INVERTED_VERBS = _words(
    "am is are was were do does did have has can could shall should will would isn't aren't "
    "don't doesn't didn't haven't can't"
)
SUBJECTS = _words("i you we he she it they there that anyone anybody everyone")
