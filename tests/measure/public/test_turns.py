import pandas as pd
import pytest
from study_folders import write_files

import teamsignals
from teamsignals import measure

TURNS = pd.DataFrame({"person": ["Ann", "Bo", "Ann"], "start": [0, 4.2, 8.5], "end": [4, 8, 12.0]})


def test_a_data_frame_gives_the_tables_of_analyze(data, tmp_path):
    path = data / "gap" / "turns" / "g01.csv"
    study = write_files(tmp_path / "s", {"recordings.csv": f"meeting,kind,path\nm,turns,{path}\n"})
    results = teamsignals.analyze(study, out=tmp_path / "out", jobs=1)
    for name, table in measure.turn_measures(pd.read_csv(path))._asdict().items():
        pd.testing.assert_frame_equal(table, results.table(name)[list(table)], check_dtype=False)


def test_order_spelling_and_durations_change_nothing():
    typed = TURNS.assign(person=["Ann", " Bo", "ann"], end=pd.to_timedelta(TURNS["end"], "s"))
    typed = typed.rename(columns=str.upper).iloc[[1, 0, 2]].set_axis([7, 7, 7])
    pd.testing.assert_frame_equal(*(measure.turn_measures(t).people for t in (TURNS, typed)))


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        (TURNS.rename(columns={"person": "who"}), "one column each for person"),
        (TURNS.assign(end=[4, 3, 12]), "row 1 runs from 4.2 to 3"),
        (TURNS.assign(end=[4, None, 12]), "row 1"),
        (TURNS.assign(end=1e6), "not milliseconds"),
        (TURNS.assign(meeting=[1, 1, 2]), "several meetings"),
        (TURNS[:0], "no rows"),
        (TURNS.to_numpy(), "a data frame"),
    ],
)
def test_a_faulty_table_is_explained(turns, message):
    with pytest.raises(teamsignals.InputError, match=message):
        measure.turn_measures(turns)
