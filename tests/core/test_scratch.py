import sys
from pathlib import Path

import numpy as np
import pytest

from teamsignals.core import scratch
from teamsignals.core.files import cache_folder
from teamsignals.core.signal import make_signal, with_people


@pytest.fixture
def _all_in_files(monkeypatch):
    monkeypatch.setattr(scratch, "_MAX_HELD_BYTES", 0)
    monkeypatch.setattr(scratch, "_BLOCK_BYTES", 24)


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_array_keeps_its_values_but_no_memory_and_no_name():
    listed, before = set(cache_folder().glob("*")), resident_megabytes()
    values, other = scratch.unknown([(2**12, 2**12), (3,)])
    for rows in scratch.blocks(values):
        values[rows] = rows.start
    assert resident_megabytes() - before < 32, "of 64"
    assert values[0, 0] == 0 < values[-1, -1]
    assert np.isnan(other).all()
    assert set(cache_folder().glob("*")) == listed


@pytest.mark.usefixtures("_all_in_files")
def test_rows_are_taken_in_the_order_asked():
    values, rows = np.arange(40.0).reshape(20, 2), np.array([19, 0, 7, 7, 3])
    np.testing.assert_array_equal(scratch.take(values, rows), values[rows])
    assert scratch.take(values, rows[:0]).shape == (0, 2)


@pytest.mark.usefixtures("_all_in_files")
def test_people_are_merged_from_the_first_known_value():
    values = np.array([[1, 2, 3], [np.nan, 5, 6], [np.nan, 8, np.nan]] * 3)
    merged = with_people(make_signal(values, "abc", rate=1), {"x": [1], "y": [0, 2]})
    np.testing.assert_array_equal(merged.sel(person="y"), [1, 6, np.nan] * 3)
    np.testing.assert_array_equal(merged.sel(person="x"), values[:, 1])
    assert merged.attrs["rate"] == 1
