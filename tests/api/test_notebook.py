"""by_meeting.csv, the methods text, and what `Results` offers a notebook."""

import tomllib
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from matplotlib.figure import Figure
from small_study import PEOPLE, RECORDINGS, write_study

import teamsignals
from teamsignals.core.settings import Choice
from teamsignals.report import methods

ROOT = Path(__file__).parents[2]
TABLES = {
    "recordings": RECORDINGS + "broken,turns,nowhere.csv\n",
    "meetings": "meeting,team,score,room\nm,red,7,<i>attic\nbroken,red,3,\n",
    "ratings": """
        meeting,rater,item,value,person,start,end
        m,Ann,mood,2,,0,10
        m,Ann,mood,6,,10,40
        m,Bo,Mood,1,,,
        m,Bo,mood,9,,0,10
        m,coach,led,1,Ann,,
        m,coach,led,4,Bo,,
        m,coach,score,50,,,
    """,
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    return teamsignals.analyze(write_study(folder / "s", **TABLES), out=folder / "out", jobs=1)


def test_the_wide_table_has_columns_ratings_and_whole_meeting_measures(results):
    wide = results.wide().set_index("meeting")
    assert wide["score"].to_dict() == {"m": 7, "broken": 3}
    # Ann's mean over time is 5, and Bo's rating of the whole stands.
    assert wide.loc["m", ["mood", "led", "rating.score", "people"]].tolist() == [3, 2.5, 50, 3]
    assert wide.loc["broken", "people":].isna().all()
    assert set(results.table("features").columns[3:]) <= set(wide)
    teams = results.table("teams").query("scope == 'meeting' and statistic == 'median'")
    value = teams.query("measure == 'lagged_correlation'")["value"].item()
    assert wide.loc["m", "motion.lagged_correlation.median"] == value
    assert {"score", "turns.silence.team"} <= set(results.wide("segment"))


def test_the_methods_name_what_was_used_and_only_that(results):
    for part in (
        teamsignals.__version__,
        "A further 1 meeting",
        "circularly",
        "Phipson and Smyth (",
    ):
        assert part in results.methods
    for part in ("Praat ", "BlazePose", "pseudo-teams", str(results.folder.parent)):
        assert part not in results.methods


def test_every_further_measure_has_its_words_and_reference():
    assert set(methods._FURTHER) == set(get_args(Choice))
    cited = [text for name, text in methods._FURTHER.items() if name != "cross_modal"]
    assert all(len(methods.with_references([text])) == 3 for text in cited)


def test_results_show_themselves_as_text(results):
    page = results._repr_html_()
    assert all(part in page for part in ("report.html", "broken failed", "&lt;i&gt;attic"))


def test_figures_hold_the_tables_values_in_each_persons_colour(results, tmp_path):
    turns, signal = results.plot_turns("m").axes[0], results.plot_signal("m").axes[0]
    assert [label.get_text() for label in turns.get_yticklabels()] == sorted(PEOPLE)
    assert sum(len(bars.get_paths()) for bars in turns.collections) == len(results.table("turns"))
    first = results.signal("m", "motion").query("person == @PEOPLE[0]")
    np.testing.assert_array_equal(signal.lines[0].get_ydata(), first["value"])
    assert signal.get_figure()._repr_png_().startswith(b"\x89PNG")

    axes = (figure := Figure()).subplots()
    assert results.plot_synchrony("m", ax=axes) is figure
    rows = results.table("teams").query("measure == 'lagged_correlation' and statistic == 'mean'")
    drawn = [steps.get_data().values for steps in axes.patches]
    np.testing.assert_array_equal(drawn[0], rows.query("scope == 'segment'")["value"])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda results: results.plot_turns(), "Name one of the meetings: m and broken"),
        (lambda results: results.plot_turns("broken"), "no turns"),
        (lambda results: results.plot_signal("m", "lean"), "it has motion"),
        (lambda results: results.plot_synchrony("m", "lean"), "it has motion"),
        (lambda results: results.plot_effects(), "no table called effects"),
    ],
)
def test_a_figure_of_what_is_not_there_says_what_is(results, draw, message):
    with pytest.raises(teamsignals.InputError, match=message):
        draw(results)


def test_the_citation_file_is_current():
    lines = (ROOT / "CITATION.cff").read_text("utf-8").splitlines()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert {f"version: {teamsignals.__version__}", f"license: {project['license']}"} <= set(lines)
