import numpy as np
import pytest

from teamsignals.core.cache import Cache
from teamsignals.core.settings import Settings
from teamsignals.core.study import Exclusion, Meeting, Member, Source
from teamsignals.measure.tables.meeting import tabulate
from teamsignals.measure.tables.words import with_word_chance
from teamsignals.pipeline.meeting import gather
from teamsignals.sensing.job import Job
from teamsignals.sensing.transcripts import split_words

ON = Settings().changed(words={"use": True})
ENGLISH = "Can we take the rope?", "Yes, I take the rope, I think [laughs] so."


@pytest.fixture
def measured(tmp_path):
    def measure(lines, name="m", people="AB", **more):
        """People say the `lines` by turns, in 2 s of every 3."""
        rows = (
            f'{people[i % len(people)]},{3 * i},{3 * i + 2},"{text}"\n'
            for i, text in enumerate(lines)
        )
        (path := tmp_path / f"{name}.csv").write_text(
            "person,start,end,text\n" + "".join(rows), "utf-8"
        )
        meeting = Meeting(name, name, (Source("turns", path),), end=3.0 * len(lines), **more)
        return tabulate(*gather(meeting, Job(ON, Cache(tmp_path))), ON)

    return measure


def whole(table, column="value"):
    rows = table.query("scope == 'meeting' and signal == 'words'")
    return rows.groupby("measure")[column].agg(list).to_dict()


def test_the_measures_equal_a_count_by_hand(measured):
    tables = measured(ENGLISH * 10).tables
    # Of the nine classes, both use personal pronouns and articles, one each auxiliaries and
    # conjunctions, and neither the other five.
    style = (
        5 + (1 - (1 / 4 - 1 / 5) / (1 / 4 + 1 / 5)) + (1 - (1 / 5 - 1 / 8) / (1 / 5 + 1 / 8))
    ) / 9
    expected = {
        "word_rate": [50, 80],
        "word_share": [5 / 13, 8 / 13],
        "speech_rate": [150, 240],
        "questions": [20, 0],
        "assent": [0, 12.5],
        "we_share": [1, 0],
        "entrainment": [-(2 / 5 + 3 * (1 / 5 - 1 / 8) + 5 / 8)],
        "style_matching": [style],
        "repetition_a_to_b": [3 / 8],
        "repetition_b_to_a": [3 / 5],
    }
    found = whole(tables.people) | whole(tables.pairs)
    assert found == {name: pytest.approx(values, abs=1e-4) for name, values in expected.items()}


def test_without_question_marks_a_question_is_told_by_how_it_opens(measured):
    lines = ["can we take the rope", "have the rope if you like"] * 10
    assert whole(measured(lines).tables.people)["questions"] == [20, 0]


def test_another_language_has_all_but_the_measures_that_need_a_list(measured):
    result = measured(["Was nehmen wir denn mit?", "Ja, ich will die Karte und das Seil."] * 10)
    found = whole(result.tables.people) | whole(result.tables.pairs)
    withheld = {name for name, values in found.items() if np.isnan(values).all()}
    assert withheld == {"questions", "assent", "we_share"}
    assert any("not in English" in note.text for note in result.notes)


def test_a_script_without_spaces_is_not_measured(measured):
    result = measured(["我们拿绳子吧", "好的我同意"] * 30)
    assert result.words is None
    assert any("no spaces between words" in note.text for note in result.notes)


def test_words_keep_their_marks_in_any_script():
    assert [word for word, _ in split_words("हम रस्सी लें। Ça—va")] == ["हम", "रस्सी", "लें", "ça", "va"]


def test_nothing_is_kept_of_a_guest_or_of_excluded_time(measured):
    lines = [*ENGLISH, "my secret"] * 10 + ["off record"]
    guest, cut = Member("C", include=False), Exclusion(start=89.5, end=93)
    words = measured(lines, people="ABC", members=(guest,), exclusions=(cut,)).words
    assert "rope" in words.team
    assert not any(word in repr(words) for word in ("secret", "record"))


def test_partners_with_words_of_their_own_are_more_alike_than_strangers(measured):
    rng, common = (
        np.random.default_rng(0),
        ["the", "a", "we", "it", "is", "to", "and", "of", "in", "you"],
    )
    results = [
        measured(
            [" ".join(rng.choice([*common, *[f"thing{i}"] * 5], 12)) for _ in range(16)], f"m{i}"
        )
        for i in range(5)
    ]
    pairs = with_word_chance(results, ON)[0].tables.pairs
    value, chance, z = (whole(pairs, column) for column in ("value", "chance", "z"))
    assert z["entrainment"][0] > 3
    assert value["repetition_a_to_b"][0] - chance["repetition_a_to_b"][0] == pytest.approx(
        1 / 3, abs=0.15
    )
    assert abs(z["style_matching"][0]) < 3
    alone = with_word_chance(results[:2], ON)[0]
    assert alone.tables.pairs["chance"].isna().all()
    assert "no chance level" in alone.notes[-1].text
