"""A device's clock that jumps costs no other device's data, and the note's remedy works."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from device_rows import gathered, row

from teamsignals.core.errors import InputError
from teamsignals.core.study import Clock
from teamsignals.formats.study.reader import read_study

BEGAN = datetime(2025, 3, 14, 9, 30, tzinfo=UTC)
TIME = np.arange(2000) / 10
WEEKS = 49 * 86_400
TO_1970, TO_2000 = (
    -BEGAN.timestamp(),
    datetime(2000, 1, 1, tzinfo=UTC).timestamp() - BEGAN.timestamp(),
)


def device(folder, person, error=0.0):
    """A device whose value is the true meeting time plus one, and whose clock has an `error`."""
    path = folder / f"{person}.csv"
    table = pd.DataFrame({"time": BEGAN.timestamp() + TIME + error, "v": TIME + 1})
    table.to_csv(path, index=False, float_format="%.3f")
    return row("series", path, person)


def placed(evidence, person):
    """How many of a person's samples are there. All must be where they belong."""
    values = evidence.signals["v"].sel(person=person)
    known = values[np.isfinite(values)]
    assert known.values == pytest.approx(known["time"].values + 1, abs=0.01)
    return len(known)


def remedy(source, text):
    offset, part = re.search(r"offset (\S+) and clock part=(\d)", text).groups()
    return replace(source, rule=None, clock=Clock(float(offset)), select={"clock part": part})


JUMPS = WEEKS, -WEEKS, TO_1970, TO_2000, 3600, -3600, -4, -150
ABOUT = {}, {"started_at": BEGAN}, {"end": 200.0}
# A Latin design, in which every two values of different factors meet.
JUMP_CASES = [
    (jump, at, ABOUT[(i + j) % 3])
    for i, jump in enumerate(JUMPS)
    for j, at in enumerate([1, 100, 199])
]


@pytest.mark.parametrize(("jump", "at", "about"), JUMP_CASES)
def test_what_follows_a_jump_is_counted_and_can_be_had_back(tmp_path, jump, at, about):
    rows = [device(tmp_path, "bob", jump * (at <= TIME)), device(tmp_path, "ann")]
    evidence = gathered(*rows, **about)
    assert (placed(evidence, "ann"), placed(evidence, "bob")) == (2000, 10 * at)
    assert evidence.end == pytest.approx(200)
    (note,) = evidence.notes
    side = "ahead" if jump > 0 else "back"
    assert f"{side} at {at // 60}:{at % 60:02}. The {2000 - 10 * at:,} samples" in note.text
    evidence = gathered(*rows, remedy(rows[0], note.text), **about)
    assert (placed(evidence, "ann"), placed(evidence, "bob")) == (2000, 2000)
    assert not evidence.notes


@pytest.mark.parametrize("about", [{}, {"started_at": BEGAN}])
@pytest.mark.parametrize("wrong", [(0, 1), (0, 150), (50, 80)])
@pytest.mark.parametrize("error", [WEEKS, -WEEKS, TO_1970, TO_2000])
def test_a_clock_that_is_put_right_loses_only_its_wrong_time(tmp_path, error, wrong, about):
    start, end = wrong
    rows = [
        device(tmp_path, "bob", error * ((start <= TIME) & (end > TIME))),
        device(tmp_path, "ann"),
    ]
    evidence = gathered(*rows, **about)
    assert (placed(evidence, "ann"), placed(evidence, "bob")) == (2000, 2000 - 10 * (end - start))
    (note,) = evidence.notes
    assert placed(gathered(*rows, remedy(rows[0], note.text), **about), "bob") == 2000


@pytest.mark.parametrize(
    ("error", "others"), [(TO_2000, "a"), (-WEEKS, "ac"), (3600, "ac"), (-3600, "ac")]
)
def test_a_clock_that_is_wrong_throughout_costs_no_one_else(tmp_path, error, others):
    rows = [device(tmp_path, "bob", error), *(device(tmp_path, person) for person in others)]
    evidence = gathered(*rows)
    assert (placed(evidence, "a"), evidence.end) == (2000, pytest.approx(200))
    assert "2,000 samples" in evidence.notes[0].text
    evidence = gathered(replace(rows[0], rule=None), *rows[1:], started_at=BEGAN)
    assert placed(evidence, "bob") == placed(evidence, "a") == 2000


def test_an_offset_means_the_files_first_sample_and_moves_no_file_out_of_the_meeting(tmp_path):
    bob = replace(device(tmp_path, "bob", -WEEKS * (1 + (TIME >= 100))), rule=None)
    evidence = gathered(bob, device(tmp_path, "ann"))
    assert (placed(evidence, "ann"), placed(evidence, "bob")) == (2000, 1000)


def test_a_pause_that_all_devices_share_is_kept(tmp_path):
    evidence = gathered(*(device(tmp_path, person, 1800 * (TIME >= 100)) for person in "ab"))
    assert np.isfinite(evidence.signals["v"].values).sum(axis=0).tolist() == [2000, 2000]
    assert "as after a pause" in evidence.notes[0].text


def test_another_days_recording_in_the_file_is_no_jump_in_the_meeting(tmp_path):
    evidence = gathered(device(tmp_path, "a", WEEKS * (TIME >= 100)), started_at=BEGAN, end=90.0)
    assert placed(evidence, "a") == 900
    assert not evidence.notes


def test_the_remedy_is_a_row_that_a_study_can_hold(tmp_path):
    device(tmp_path, "bob", -WEEKS * (TIME >= 100))
    rows = "meeting,kind,path,person,offset,select\nm,series,bob.csv,bob,,\n"
    (tmp_path / "recordings.csv").write_text(rows + "m,series,bob.csv,bob,100,clock part=2\n")
    first, second = read_study(tmp_path).meetings[0].sources
    assert placed(gathered(first, second), "bob") == 2000
    with pytest.raises(InputError, match=r"clock part 3 does not exist; bob\.csv has 2"):
        gathered(replace(second, select={"clock part": "3"}))


def test_each_side_of_a_jump_may_have_its_own_from_to_and_offset(tmp_path):
    bob = replace(device(tmp_path, "bob", -30 * (TIME >= 100)), rule=None)
    evidence = gathered(replace(bob, end=100), replace(bob, start=100, clock=Clock(30)))
    assert placed(evidence, "bob") == 2000
    assert not evidence.notes


def test_a_stray_time_is_counted(tmp_path):
    evidence = gathered(device(tmp_path, "a", WEEKS * (TIME == 50)))
    assert placed(evidence, "a") == 1999
    assert "1 sample with a time far from all others" in evidence.notes[0].text
