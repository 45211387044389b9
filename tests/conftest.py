import os
import shutil
from pathlib import Path

import connections
import pytest
from hypothesis import settings

from teamsignals import fetch_weights

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TEAMSIGNALS_TEST_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set TEAMSIGNALS_TEST_DATA")
    return folder


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium."""
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Tests never touch the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEAMSIGNALS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def _attempts():
    fetch_weights()
    connections.watch((hosts := []).append)
    return hosts


@pytest.fixture(autouse=True)
def _no_connection(_attempts):
    """With the weights here, nothing that any test runs may try to reach another machine."""
    _attempts.clear()
    yield
    assert _attempts == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that cannot run is a failure."""
    report = yield
    if report.skipped and os.environ.get("TEAMSIGNALS_NO_SKIPS"):
        report.outcome = "failed"
    return report
