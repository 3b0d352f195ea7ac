"""Fixtures for every test, and the rule that nothing may skip in CI."""

import os
from pathlib import Path

import pytest

REQUIRE_ALL = os.environ.get("STREAMING_BLS_REQUIRE_ALL") == "1"
_START_RAY = ("chaos", "cluster", "compatibility", "deploy")
_DATA = os.environ.get("STREAMING_BLS_DATA") or Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real corpora. A test that needs it skips where it is absent."""
    folder = Path(_DATA)
    if not (folder / "conll2000").is_dir():
        pytest.skip(f"no corpora in {folder}; set STREAMING_BLS_DATA")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share a process, and so do all that start Ray, to start one at a time."""
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group("ray" if folder in _START_RAY else folder))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips((yield))


def _without_skips(report):
    if REQUIRE_ALL and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"STREAMING_BLS_REQUIRE_ALL=1 allows no skip. {report.longrepr[2]}"
    return report
