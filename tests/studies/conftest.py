import pytest


@pytest.fixture
def drawn():
    """Asked for by a test of the figures, which ``undrawn`` then leaves alone."""


@pytest.fixture
def undrawn(request, monkeypatch):
    """Skip drawing the report's figures, which takes most of a small run's time."""
    if "drawn" not in request.fixturenames:
        monkeypatch.setattr("pytest_selfrec.report.plots.save", lambda draw, stem: b"<svg/>")
