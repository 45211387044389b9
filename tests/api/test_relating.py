"""`relate` on small studies with planted effects."""

import shutil
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control
from study_folders import write_files

import teamsignals
from teamsignals.report import svg

SEGMENT, SEGMENTS = 20, 4
SETTINGS = f"[time]\nsegment = {SEGMENT}\n[chance]\nsurrogates = 0\npseudo_teams = 0\n"
QUICKENING = np.array([0.7, 0.5, 0.4, 0.35])  # s, the gap in each segment
GAP = "turns.change_gap.team"
ODD = "<b>$x$ & =y"


def talk(rng, people, gaps, lengths):
    """Two people take turns of their own length, with the gap of each segment between them."""
    rows, time = [], 0.0
    while time < SEGMENT * SEGMENTS:
        speaker = len(rows) % 2
        end = time + lengths[speaker] * rng.uniform(0.9, 1.1)
        rows.append((people[speaker], time, end))
        time = end + gaps[min(int(end // SEGMENT), SEGMENTS - 1)] + rng.normal(0, 0.01)
    return pd.DataFrame(rows, columns=["person", "start", "end"]).to_csv(index=False)


def written(folder, files, recordings, **tables):
    tables = {
        f"{name}.csv": pd.DataFrame(rows).to_csv(index=False) for name, rows in tables.items()
    }
    recordings = {"recordings.csv": pd.DataFrame(recordings).to_csv(index=False)}
    return write_files(folder, files | tables | recordings | {"teamsignals.toml": SETTINGS})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three round robins of four. Replies quicken with time, and `drift` rises with time alone."""
    rng, files, meetings, ratings = np.random.default_rng(0), {}, [], []
    for number, (a, b) in enumerate(list(combinations("abcd", 2)) * 3):
        people, name = [f"{a}{number // 6}", f"{b}{number // 6}"], f"m{number}"
        slow, lengths = rng.uniform(-0.15, 0.15), rng.uniform(1.5, 3.5, 2)
        wobble = rng.normal(0, 0.04, SEGMENTS)
        files[f"{name}.csv"] = talk(rng, people, QUICKENING + wobble + slow, lengths)
        meetings.append(
            {
                "meeting": name,
                "end": SEGMENT * SEGMENTS,
                "score": -slow + rng.normal(0, 0.03),
                "fatigue": slow + rng.normal(0, 0.01),
                "won": ["no", "Yes", "FALSE", "y"][(slow < 0) + 2 * (number % 2)],
                ODD: ["live", "none", "Delayed"][np.digitize(slow, [-0.05, 0.05])],
                "typo": "absent" if number == 3 else number,
                "site": "north",
            }
        )
        for person, share in zip(people, lengths / lengths.sum(), strict=True):
            rated = {"meeting": name, "rater": person.upper()}
            ratings.append(rated | {"item": "heard", "value": share + rng.normal(0, 0.02)})
            led = {
                "rater": "coach",
                "item": "led",
                "person": person,
                "value": rng.normal(share, 0.02),
            }
            ratings.append(rated | led)
            for place, rise in enumerate([0, 2, 3, 3.5]):
                rated |= {"start": place * SEGMENT, "end": (place + 1) * SEGMENT}
                ratings.append(rated | {"item": "drift", "value": rng.normal(rise, 0.5)})
                value = rng.normal(rise - 20 * wobble[place], 0.5)
                ratings.append(rated | {"item": "felt close", "value": value})
    recordings = [{"meeting": name[:-4], "kind": "turns", "path": name} for name in files]
    folder = tmp_path_factory.mktemp("robins")
    return written(folder, files, recordings, meetings=meetings, ratings=ratings)


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    outcomes = ["Score", "won", ODD, "heard", "led", "drift", "felt_close"]
    return teamsignals.relate(study, outcomes, out=tmp_path_factory.mktemp("out"), jobs=1)


@pytest.fixture
def relate(tmp_path, monkeypatch):
    """Relate with no forest plots, which take most of the time."""
    monkeypatch.setattr(svg, "save_all", lambda figures: Blank())
    return lambda *given, **more: teamsignals.relate(*given, out=tmp_path / "out", jobs=1, **more)


class Blank(dict):
    def __missing__(self, name):
        return b""


def effect(results, to, measure=GAP, level="between", adjusted="yes"):
    rows = results.table("effects").set_index(["to", "measure", "level", "adjusted"]).sort_index()
    return rows.loc[[(to, measure, level, adjusted)]].squeeze("index")


def test_a_number_goes_with_the_measure_that_it_was_planted_on(results):
    found, wide = effect(results, "score", adjusted="no"), results.wide()
    assert found["effect"] == pytest.approx(wide["score"].corr(wide[GAP]))
    assert (found["n"], found["high"] < -0.5) == (18, True)
    assert "Where “Response time” is higher, score is lower" in results.report.read_text("utf-8")


def test_q_allows_for_every_row(results):
    table = results.table("effects")
    assert " ".join(table.columns[:10]) == "to measure level adjusted n effect low high p q"
    tested = table.dropna(subset="p")
    np.testing.assert_allclose(tested["q"], false_discovery_control(tested["p"]))


def test_conditions_are_compared_with_their_baseline(results):
    won = effect(results, "won")
    assert (won["contrast"], won["high"] < 0) == ("yes vs no", True)
    signs = np.sign(effect(results, ODD).set_index("contrast")["effect"]).to_dict()
    assert signs == {"Delayed vs none": 1, "live vs none": -1, "live vs Delayed": -1}


@pytest.mark.parametrize("item", ["heard", "led"])
def test_a_rating_by_or_of_a_person_goes_with_their_own_measure(results, item):
    found = effect(results, item, "turns.speaking_share.person")
    assert (found["n"], found["low"] > 0.7) == (36, True)


def test_a_rise_with_time_is_not_credited_and_a_true_effect_stays(results):
    assert effect(results, "drift", level="within", adjusted="no")["high"] < -0.5
    drift = effect(results, "drift", level="within")
    assert drift["low"] < 0 < drift["high"]
    assert effect(results, "felt close", level="within")["high"] < 0


def test_the_report_has_its_parts_and_keeps_names_as_text(results):
    page = results.report.read_text("utf-8")
    for part in ("Rater agreement", "could have found an effect", "These are associations"):
        assert part in page
    assert "<b>$" not in page
    figures = {path.name: ElementTree.parse(path) for path in results.folder.glob("figures/*")}
    assert {"forest-drift-within.svg", f"scatter-score-between-{GAP}.svg"} <= set(figures)
    assert sum(ODD in "".join(tree.getroot().itertext()) for tree in figures.values()) > 5
    for part in ("Bell and McCaffrey (2002)", "variance components", "Krippendorff", "numpy"):
        assert part in results.methods


def test_a_control_takes_its_part_and_further_measures_join(study, relate):
    results = relate(study, "score", control=["fatigue", "won"], measure="turns.longest_turn")
    found = effect(results, "score")
    assert found["adjusted_for"] == "fatigue; won"
    assert found["low"] < 0 < found["high"]
    assert effect(results, "score", "turns.longest_turn.team")["n"] == 18


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "scroe"}, "Did you mean score"),
        ({"to": "typo"}, "typo holds numbers, but is absent for m3"),
        ({"to": "site"}, "is north for every meeting"),
        ({"to": "score", "control": "SCORE"}, "both --to and --control"),
        ({"to": "score", "control": "age"}, "--control age is neither"),
        ({"to": "score", "measure": "turn_length"}, "turns.turn_length.team"),
        ({"to": "score", "measure": "turns.turns.person"}, "needs ratings by or of"),
    ],
)
def test_a_wrong_name_or_column_is_explained(study, relate, tmp_path, options, message):
    with pytest.raises(teamsignals.InputError, match=message):
        relate(study, **options)
    assert not (tmp_path / "out").exists()


def test_too_few_teams_get_a_sentence(study, relate, tmp_path):
    folder = shutil.copytree(study, tmp_path / "few")
    meetings = pd.read_csv(folder / "meetings.csv")
    meetings.assign(team=meetings.index // 6).to_csv(folder / "meetings.csv", index=False)
    results = relate(folder, "score")
    assert results.table("effects")[["low", "high", "p", "q"]].isna().all(axis=None)
    assert "Too few independent units for an interval, with 3 teams" in results.notes[""][0].text
    assert "This study cannot tell" in results.report.read_text("utf-8")


def test_synchrony_that_comes_with_movement_vanishes_and_real_synchrony_stays(relate, tmp_path):
    # The more a pair moves, the further its shared movement rises above the sensor's noise.
    rng, files, meetings, recordings = np.random.default_rng(0), {}, [], []
    for name in (f"m{number}" for number in range(30)):
        amount, coupling = rng.uniform(0.5, 1.5), rng.uniform(0.5, 0.8)
        own = rng.normal(size=(300, 2)) * (1 - coupling) ** 0.5
        moving = np.exp(0.5 * (own + coupling**0.5 * rng.normal(size=(300, 1))))
        table = pd.DataFrame(amount * moving + rng.uniform(0, 2, (300, 2)), columns=["a", "b"])
        files[f"{name}.csv"] = table.to_csv(index=False)
        lively, close = rng.normal(amount, 0.1), rng.normal(coupling, 0.02)
        meetings.append({"meeting": name, "lively": lively, "close": close})
        row = {"meeting": name, "kind": "series", "path": f"{name}.csv", "signal": "motion"}
        recordings += [row | {"person": side, "channel": side, "rate": 5} for side in "ab"]
    results = relate(
        written(tmp_path / "s", files, recordings, meetings=meetings), ["lively", "close"]
    )
    synchrony = "motion.lagged_correlation.median"
    assert effect(results, "lively", synchrony, adjusted="no")["low"] > 0.5
    lively = effect(results, "lively", synchrony)
    assert lively["adjusted_for"] == "the amount of movement"
    assert lively["low"] < 0 < lively["high"] < 0.5
    assert effect(results, "close", synchrony)["low"] > 0.3
