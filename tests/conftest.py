import gc
import os
import sys
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tests.support.project import Project
from tests.support.server import Server

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the collector from searching torch, pandas and the SDKs again in every other test."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_sessionfinish():
    """Spare it the last searches too."""
    gc.freeze()


@pytest.fixture(scope="session")
def reference():
    """The folder of real data with known answers, which the project may not ship."""
    folder = os.environ.get("SELFREC_REFERENCE")
    if not folder:
        pytest.skip("SELFREC_REFERENCE does not name the folder of reference data")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch):
    """Keep a developer's own keys and endpoints, and a CI service's mark, away from every test."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name == "CI":
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_model_retires(monkeypatch):
    """Stop the calendar, so that no test begins to fail on the day that its model is retired."""
    calendar = SimpleNamespace(today=lambda: date(2026, 12, 31))
    monkeypatch.setattr("pytest_selfrec.core.models.date", calendar)


@pytest.fixture
def project(request, monkeypatch):
    """A user's project, with a loopback server behind its models."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot", UserModules)
    with Server() as server:
        yield Project(request.getfixturevalue("pytester"), server)


@pytest.fixture
def brief(project):
    """For tests of what a run sends and decides, which read no page: pass ``--selfrec-brief``."""
    project.flags.append("--selfrec-brief")


class UserModules:
    """What pytester is to forget after a run. By itself it would forget every module that the run
    imported, and C extensions cannot be loaded twice."""

    def __init__(self, preserve=None):
        pass

    def restore(self):
        theirs = ("test_", "conftest", "_selfrec_plugin_")
        for name in [it for it in list(sys.modules) if it.startswith(theirs)]:
            del sys.modules[name]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("pytest_selfrec.providers.base.FIRST_PAUSE", 0.002)
    monkeypatch.setattr("pytest_selfrec.engine.batch_job.FIRST_PAUSE", 0.005)
    monkeypatch.setattr("pytest_selfrec.tuning.together._FIRST_PAUSE", 0.001)


@pytest.fixture(autouse=True)
def no_wait_for_the_disk(monkeypatch):
    """No test cuts the power, and a report has dozens of files."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
