"""The rows of the signal "words": each meeting's measures, and their chance level from strangers.

A meeting keeps only `WordCounts`. The chance level needs other meetings, so `with_word_chance`
fills it in when all are analyzed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from teamsignals.core import word_terms
from teamsignals.core.errors import Note
from teamsignals.core.intervals import UNKNOWN, Intervals, Spans, elapsed, intersect
from teamsignals.core.results import MeetingResult, WordCounts
from teamsignals.core.settings import Settings
from teamsignals.core.signal import FloatArray, IntArray
from teamsignals.core.signal_types import WORDS
from teamsignals.core.terms import A_TO_B, B_TO_A, WHOLE_TEAM
from teamsignals.core.units import study_units
from teamsignals.measure import words as lexical
from teamsignals.measure.chance import against_pseudo_teams
from teamsignals.measure.moments import mean, ratio
from teamsignals.measure.results import (
    SignalResults,
    false_discovery_rates,
    team_statistics,
    untested,
)
from teamsignals.measure.timeline import Timeline

MIN_WORDS = 25  # of a person in a scope, for any share of their words; by convention
_MIN_STRANGERS = 6  # for their SD, as for pseudo-teams
_MATCHED_SHARE = 0.25  # of the strangers, those who said about as much; by convention
_REPETITION = "repetition"

_Nulls: TypeAlias = dict[tuple[str, ...], FloatArray]  # by the cells that name a row of a table


@dataclass
class MeasuredWords:
    """One meeting's results, all that is kept of its words, and why values are empty."""

    figures: list[SignalResults] = field(default_factory=list)
    counts: WordCounts | None = None
    notes: list[Note] = field(default_factory=list)


class _Transcript:
    """The words of known speakers, in order of utterance, as indices of people and vocabulary."""

    def __init__(self, words: Intervals, timeline: Timeline) -> None:
        self.people = sorted(words.observed.keys() - {UNKNOWN})
        self.scopes = timeline.scopes
        table = words.table.sort_values(["utterance", "person", "start"], kind="stable")
        turn = table["person"].ne(table["person"].shift()).cumsum()
        self.table = table.assign(turn=turn)[table["person"] != UNKNOWN]
        self.person = pd.Index(self.people).get_indexer(pd.Index(self.table["person"]))
        self.word, vocabulary = pd.factorize(self.table["label"], sort=True)
        self.vocabulary: list[str] = vocabulary.tolist()
        self.totals = np.bincount(self.word).astype(float)

    def counts(self, column: IntArray, width: int, weights: FloatArray | None = None) -> FloatArray:
        """Count each person's words by their `column`, in shape (scope, person, width)."""
        time, size = self.table["start"].to_numpy(), len(self.people)
        cells, weights = (
            self.person * width + column,
            np.ones(len(time)) if weights is None else weights,
        )
        inside = ((time >= start) & (time < end) for start, end in self.scopes)
        counted = [np.bincount(cells[rows], weights[rows], size * width) for rows in inside]
        return np.reshape(counted, (len(self.scopes), size, width))

    def sums(self, weights: FloatArray) -> FloatArray:
        """Sum a number of each word, in shape (scope, person)."""
        return self.counts(np.zeros_like(self.word), 1, weights)[..., 0]

    def named(self, values: FloatArray) -> dict[str, float]:
        """Name a vector's values by their words, in the alphabet's order and not the speech's."""
        return {self.vocabulary[i]: float(values[i]) for i in np.flatnonzero(values)}


def measure_words(words: Intervals, timeline: Timeline, settings: Settings) -> MeasuredWords:
    """Measure a meeting's words for each person and pair, and for the team."""
    said = _Transcript(words, timeline)
    if not said.vocabulary:
        return MeasuredWords(notes=[Note(WORDS.title, "None of them has a known speaker.")])
    if not lexical.separates_words(said.vocabulary, said.totals):
        text = "They are not measured, as the transcript's script has no spaces between words."
        return MeasuredWords(notes=[Note(WORDS.title, text, urgent=True)])
    english, least = lexical.is_english(said.vocabulary, said.totals), settings.time.min_coverage
    counts = said.counts(said.word, len(said.vocabulary))
    spoken = counts.sum(axis=-1)

    def minutes(spans: Sequence[Spans]) -> FloatArray:
        finite = (intersect(each, timeline.scopes[:1]) for each in spans)
        return np.hstack([np.diff(elapsed(each, timeline.scopes)) for each in finite]) / 60

    observed = minutes([words.observed[person] for person in said.people])
    unknown = np.sort(words.table.loc[words.table["person"] == UNKNOWN, "start"])
    unknown = np.diff(np.searchsorted(unknown, timeline.scopes))
    attributed = 1 - np.nan_to_num(ratio(unknown, unknown + spoken.sum(axis=1, keepdims=True)))
    coverage = (observed * 60 / np.diff(timeline.scopes) * attributed).round(9)
    members = (coverage >= least) & (coverage > 0)
    enough = members & (spoken >= MIN_WORDS)
    rate = np.where(members, ratio(spoken, observed), np.nan)
    team_rate = np.where(members.sum(axis=1) > 1, np.nansum(rate, axis=1), np.nan)
    speaking = minutes([words.spans(p, bridge=settings.speech.min_pause) for p in said.people])
    person = {
        "word_rate": rate,
        "word_share": ratio(rate, team_rate[:, None]),
        "speech_rate": np.where(enough, ratio(spoken, speaking), np.nan),
    }
    team = {"word_rate": team_rate}
    for name, (part, among) in _list_counts(said, counts).items():
        part = np.where(english, part * members, np.nan)
        person[name] = np.where(enough, ratio(part, among), np.nan)
        pooled = ratio(part.sum(axis=1), (among * members).sum(axis=1))
        team[name] = np.where((spoken * members).sum(axis=1) >= MIN_WORDS, pooled, np.nan)

    figures = SignalResults(WORDS.name, WORDS.modality, said.people)
    figures.cover(coverage)
    figures.person = {name: untested(values, coverage) for name, values in person.items()}
    for name, values in team.items():
        figures.team[name, WHOLE_TEAM] = untested(values, mean(coverage))
    offered = _add_pairs(figures, said, counts, coverage * members, english=english)
    whole, *segments = map(said.named, (counts * members[..., None]).sum(axis=1))
    kept = WordCounts(
        english,
        whole,
        {name: said.named(counts[0, i]) for i, name in enumerate(said.people) if enough[0, i]},
        segments,
        offered,
    )
    text = (
        "The transcript is not in English, so questions, assent and the share of we are withheld, "
        "and style matching rests on the most frequent words."
    )
    return MeasuredWords([figures], kept, [] if english else [Note(WORDS.title, text)])


def with_word_chance(results: Sequence[MeetingResult], settings: Settings) -> list[MeetingResult]:
    """Set each whole meeting's pair measures beside those with a stranger for one of the two.

    Strangers are people of teams that share nobody with the meeting's. Every measure depends on
    how much was said, so those are taken who said about as much as the one whom they replace.
    """
    if not settings.chance.pseudo_teams or not any(result.words for result in results):
        return list(results)
    speakers, tested = _Speakers(results), []
    for result in results:
        if result.words and len(result.words.people) > 1:
            nulls = dict(speakers.nulls(result, settings.chance.pseudo_teams))
            result = _with_chance(result, nulls)
        tested.append(result)
    return tested


def _list_counts(said: _Transcript, counts: FloatArray) -> dict[str, tuple[FloatArray, FloatArray]]:
    """Count the numerator and the denominator of each measure that needs a list of words."""
    hundreds = counts.sum(axis=-1) / 100
    assent, plural, singular = (
        counts @ lexical.in_list(said.vocabulary, listed)
        for listed in (word_terms.ASSENT, word_terms.PLURAL, word_terms.SINGULAR)
    )
    return {
        "questions": (said.sums(lexical.questions(said.table).astype(float)), hundreds),
        "assent": (assent, hundreds),
        "we_share": (plural, plural + singular),
    }


def _add_pairs(
    figures: SignalResults,
    said: _Transcript,
    counts: FloatArray,
    coverage: FloatArray,
    *,
    english: bool,
) -> list[tuple[str, str, dict[str, float]]]:
    """Add the pair measures and the team's statistics of them. Returns `WordCounts.offered`."""
    a, b = np.triu_indices(len(said.people), 1)
    spoken = counts.sum(axis=-1)
    enough = (spoken >= MIN_WORDS) & (coverage > 0)
    both, coverage = enough[:, a] & enough[:, b], np.minimum(coverage[:, a], coverage[:, b])
    classes = lexical.function_classes(said.vocabulary) if english else None
    values = {name: np.full(both.shape, np.nan) for name in word_terms.PAIR}
    for scope, pairs in enumerate(both):
        used = counts[scope].any(axis=0)
        shares = ratio(counts[scope][:, used], spoken[scope, :, None])
        one, other = shares[a[pairs]], shares[b[pairs]]
        values["entrainment"][scope, pairs] = lexical.entrainment(one, other)
        values["style_matching"][scope, pairs] = lexical.style_matching(
            one, other, None if classes is None else classes[used]
        )
    for name, value in values.items():
        figures.pair[name] = untested(value, coverage)
        figures.team |= team_statistics(name, figures.pair[name])

    repetition, offered = _repetition(said)
    directed = [np.where(both, repetition[:, i, j], np.nan) for i, j in ((a, b), (b, a))]
    for ending, value in zip((A_TO_B, B_TO_A), directed, strict=True):
        figures.pair[_REPETITION + ending] = untested(value, coverage)
    figures.team |= team_statistics(
        _REPETITION, untested(np.hstack(directed), np.tile(coverage, 2))
    )
    return offered


def _repetition(said: _Transcript) -> tuple[FloatArray, list[tuple[str, str, dict[str, float]]]]:
    """Measure repetition, in shape (scope, from, to), and what each pair offered to repeat."""
    size, width, turn = len(said.people), len(said.vocabulary), said.table["turn"].to_numpy()
    speaker = np.full(turn.max() + 2, -1)
    speaker[turn] = said.person
    follows = speaker[turn - 1]
    is_answer, follows = (follows >= 0).astype(float), follows.clip(0)
    in_turns = np.unique(turn * width + said.word)
    repeats = np.isin((turn - 1) * width + said.word, in_turns).astype(float)
    answered, repeated = (
        said.counts(follows, size, weights).transpose(0, 2, 1) for weights in (is_answer, repeats)
    )
    # Each word of a turn is on offer to every word of the turn after it.
    of_turn, word = np.divmod(in_turns, width)
    lengths = np.bincount(turn, minlength=len(speaker))[of_turn + 1]
    offered = []
    for one, other in np.argwhere(answered[0] >= MIN_WORDS).tolist():
        rows = (speaker[of_turn] == one) & (speaker[of_turn + 1] == other)
        shares = np.bincount(word[rows], lengths[rows], width) / answered[0, one, other]
        offered.append((said.people[one], said.people[other], said.named(shares.round(6))))
    return np.where(answered >= MIN_WORDS, ratio(repeated, answered), np.nan), offered


class _Speakers:
    """Everyone of a study who said enough, once for each meeting, and their shares of words."""

    def __init__(self, results: Sequence[MeetingResult]) -> None:
        from scipy.sparse import csr_array  # slow to import

        self._units = study_units(results).of_team
        listed = [(r, name, r.words) for r in results if r.words for name in r.words.people]
        said = [words.people[name] for _, name, words in listed]
        self._row = {(result.meeting.name, name): i for i, (result, name, _) in enumerate(listed)}
        self._unit = np.array([self._units[result.meeting.team] for result, *_ in listed])
        self._english = np.array([words.english for *_, words in listed])
        self._spoken = np.array([sum(counts.values()) for counts in said])
        self._vocabulary = pd.Index(sorted({word for counts in said for word in counts}))
        columns = self._vocabulary.get_indexer(pd.Index([w for counts in said for w in counts]))
        rows = np.repeat(np.arange(len(said)), [len(counts) for counts in said])
        shares = np.array([n for counts in said for n in counts.values()]) / self._spoken[rows]
        self._shares = csr_array((shares, (rows, columns)), (len(said), len(self._vocabulary)))
        self._classes = lexical.function_classes(self._vocabulary.tolist())
        # A pair's most frequent words are frequent for one of the two, so the rest need no sorting.
        common = {w for c in said for w in sorted(c, key=c.__getitem__)[-2 * lexical.FREQUENT :]}
        self._compared = np.flatnonzero(self._vocabulary.isin(common) | self._classes.any(axis=1))

    def nulls(
        self, result: MeetingResult, most: int
    ) -> Iterator[tuple[tuple[str, ...], FloatArray]]:
        """Yield each pair's measures with strangers: as many for each, and at `most` that many."""
        assert result.words is not None
        english, name = result.words.english, result.meeting.name
        apart = self._unit != self._units[result.meeting.team]
        strangers = np.flatnonzero(apart & (self._english == english))
        if len(strangers) < _MIN_STRANGERS:
            return
        count = max(min(int(_MATCHED_SHARE * len(strangers)), most // 2), _MIN_STRANGERS)
        stand_ins, shares = {}, {}
        for person in result.words.people:
            row = self._row[name, person]
            distance = np.abs(np.log(self._spoken[strangers] / self._spoken[row]))
            matched = strangers[np.argsort(distance, kind="stable")[:count]]
            stand_ins[person] = self._shares[matched]
            shares[person] = self._shares[[row, *matched]][:, self._compared].toarray()
        classes = self._classes[self._compared] if english else None
        for a, b in combinations(sorted(shares), 2):
            real = np.repeat([shares[a][0], shares[b][0]], count, axis=0)
            pseudo = np.vstack([shares[b][1:], shares[a][1:]])
            yield (a, b, "entrainment"), lexical.entrainment(real, pseudo)
            yield (a, b, "style_matching"), lexical.style_matching(real, pseudo, classes)
        for one, other, offered in result.words.offered:
            if one in shares and other in shares:
                vector = pd.Series(offered).reindex(self._vocabulary, fill_value=0.0).to_numpy()
                key = (one, other, A_TO_B) if one < other else (other, one, B_TO_A)
                yield (*key[:2], _REPETITION + key[2]), stand_ins[other] @ vector


def _with_chance(result: MeetingResult, nulls: _Nulls) -> MeetingResult:
    """Fill in chance, z, p and q for the meeting's pairs, and for their mean."""
    if not nulls:
        text = (
            f"Likeness of words has no chance level, which takes {_MIN_STRANGERS} speakers from "
            "other teams. Strangers use much the same words, so it says little by itself."
        )
        return replace(result, notes=[*result.notes, Note(WORDS.title, text)])
    by_measure: dict[str, list[FloatArray]] = {}
    for (*_, measure), null in nulls.items():
        by_measure.setdefault(measure.removesuffix(A_TO_B).removesuffix(B_TO_A), []).append(null)
    of_means: _Nulls = {
        (measure, "mean"): np.mean(each, axis=0) for measure, each in by_measure.items()
    }
    tables = replace(
        result.tables,
        pairs=_tested(result.tables.pairs, ["person_a", "person_b", "measure"], nulls),
        teams=_tested(result.tables.teams, ["measure", "statistic"], of_means),
    )
    return replace(result, tables=tables)


def _tested(table: pd.DataFrame, keys: list[str], nulls: _Nulls) -> pd.DataFrame:
    """Compare the rows of the whole meeting with their `nulls`, which the columns `keys` name."""
    tests = {name: table[name].to_numpy(copy=True) for name in ("chance", "z", "p")}
    rows = np.flatnonzero((table["signal"] == WORDS.name) & (table["scope"] == "meeting"))
    for row, (value, *key) in zip(rows, table[["value", *keys]].to_numpy()[rows], strict=True):
        if (null := nulls.get(tuple(key))) is not None and np.isfinite(value):
            compared = against_pseudo_teams(WORDS.name, np.full(len(null), value), null)
            for name, column in tests.items():
                column[row] = compared[name]
    return table.assign(**tests, q=false_discovery_rates(tests["p"]))
