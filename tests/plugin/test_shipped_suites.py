"""The suites that the project ships, replayed and for real."""

import pandas as pd
import pytest

import pytest_selfrec
from tests.support import direct
from tests.support.shipped import KEPT, ROOT, SUITES


@pytest.fixture
def no_models(project, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(project.path / "no-models"))


@pytest.mark.usefixtures("no_models")
@pytest.mark.parametrize("name", SUITES)
def test_a_suites_recording_gives_the_figures_that_are_kept(project, name):
    run = direct.run(SUITES[name], offline=True, store="empty")
    assert run.passed, run.output
    assert not (project.path / "empty").exists()
    summary = run.results.summary
    blanks = dict.fromkeys(["value", "low", "high"], "")
    kept = pd.read_csv(
        KEPT / f"{name}.csv.gz", dtype=dict(summary.dtypes), keep_default_na=False, na_values=blanks
    )
    pd.testing.assert_frame_equal(summary, kept, rtol=1e-4, atol=1e-4)


def test_no_suite_has_lost_its_recording():
    assert {path.name.removesuffix(".csv.gz") for path in KEPT.iterdir()} == set(SUITES)


@pytest.mark.ci
@pytest.mark.usefixtures("no_models")
def test_pytest_runs_them_all_to_one_report_with_no_warning(project):
    flags = ["--selfrec-offline", "--selfrec-store=empty", "-W", "error"]
    run = project.run(ROOT / "suites", *flags, fork=True)
    assert run.status == 0, run.output
    valid = {row["suite"] for row in run.verdicts if row["outcome"] in ("hit", "miss", "recorded")}
    assert valid == set(SUITES)
    assert set(pytest_selfrec.load(run.report).summary["suite"]) == valid


def test_the_recordings_stay_small():
    assert sum(path.stat().st_size for path in (ROOT / "fixtures").iterdir()) < 10_000_000


@pytest.mark.slow
@pytest.mark.model
def test_a_recording_is_what_its_real_model_says(project):
    one_judge = ["--selfrec-evaluators=smollm2-135m", "--selfrec-generators=typos-S2"]
    flags = [ROOT / "suites/conditions.suite.yaml", *one_judge, "--selfrec-limit=1", "-k", "/PW/"]
    recorded = project.run(*flags, "--selfrec-offline", fork=True)
    live = project.run(*flags, fork=True)
    assert (live.status, len(live.verdicts)) == (0, 4), live.output
    model = live.manifest["models"]["smollm2-135m"]
    assert model["spent"]["requests"] == 5
    if model["identity"] != recorded.manifest["models"]["smollm2-135m"]["identity"]:
        pytest.skip("this machine runs another revision or dtype than the recording")
    for ours, theirs in zip(live.verdicts, recorded.verdicts, strict=True):
        first = [float(row["probs"].split("|")[0]) for row in (ours, theirs)]
        assert first[0] == pytest.approx(first[1], abs=1e-3)
