import os
from dataclasses import dataclass

import numpy as np
import pytest

from teamsignals.pipeline.cache import Cache


@dataclass(frozen=True)
class Count:
    VERSION = 1
    values: np.ndarray


@pytest.fixture
def step(tmp_path):
    """A cached step that returns how many times it has really run."""
    source, cache, runs = tmp_path / "input", Cache(tmp_path / "cache"), []
    source.write_text("first")

    def compute():
        runs.append(1)
        return Count(np.array([len(runs)]))

    return lambda key="key", path=source: cache.step(Count, path, key, compute).values[0]


def test_input_key_and_version_each_decide(step, tmp_path, monkeypatch):
    assert [step(), step(), step("other")] == [1, 1, 2]
    (tmp_path / "input").write_text("other")
    assert step() == 3
    monkeypatch.setattr(Count, "VERSION", 2)
    assert step() == 4


def test_a_moved_file_is_the_same_input(step, tmp_path):
    step()
    assert step(path=(tmp_path / "input").rename(tmp_path / "moved")) == 1


def test_a_damaged_entry_is_redone(step, tmp_path):
    step()
    (entry,) = (tmp_path / "cache").rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:40])
    assert [step(), step()] == [2, 2]


def test_an_edit_deep_in_a_folder_is_noticed(step, tmp_path):
    (tmp_path / "export" / "meta").mkdir(parents=True)
    for count in (1, 2):
        (tmp_path / "export" / "meta" / "time.csv").write_text(str(count))
        assert step(path=tmp_path / "export") == count


def test_only_its_owner_can_read_the_cache(step, tmp_path):
    step()
    assert os.name == "nt" or (tmp_path / "cache").stat().st_mode & 0o077 == 0
