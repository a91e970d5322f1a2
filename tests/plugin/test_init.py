"""``selfrec init``, from the checkout and from a built wheel."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import pytest_selfrec
from pytest_selfrec.cli import main
from tests.support import direct

PACKAGE = Path(pytest_selfrec.__file__).parent
WITHOUT_EXTRA = """
import sys

class Absent:
    def find_spec(name, path, target=None):
        if name in ("torch", "transformers", "peft", "sentence_transformers", "psutil"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent)
import pytest, pytest_selfrec.cli
assert pytest_selfrec.__file__.startswith(sys.argv[1])
assert pytest_selfrec.cli.main(["init", "."]) == 0
sys.exit(pytest.main(["--selfrec-offline", "--selfrec-report=out", "-W", "error"]))
"""


def test_the_wheel_is_whole_and_its_project_runs_without_the_extra_or_a_warning(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PACKAGE.parent, check=True)
    site, work = tmp_path / "site", tmp_path / "work"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    files = [p for p in PACKAGE.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    assert not [p for p in files if not (site / p.relative_to(PACKAGE.parent)).is_file()]
    work.mkdir()
    env = {**os.environ, "PYTHONPATH": str(site), "HF_HOME": str(tmp_path / "no-models")}
    command = [sys.executable, "-c", WITHOUT_EXTRA, site]
    done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Warning" not in done.stdout.partition("= selfrec =")[0]
    assert "Traceback" not in done.stdout
    assert (work / "out" / "report.html").is_file()


def test_the_workflows_command_runs_and_writes_what_it_uploads(project):
    assert main(["init", "."]) == 0
    workflow = yaml.safe_load(Path(".github/workflows/selfrec.yml").read_text())
    (step,) = [step for step in workflow["jobs"]["judge"]["steps"] if step.get("name") == "Judge"]
    run = project.run(*step["run"].split()[1:])
    assert run.status == 0
    assert "gate[/1/flip_rate/evaluator=ours/] holds" in run.output
    assert Path("reports/ci/summary.md").is_file()
    assert Path("reports/junit.xml").is_file()


def test_a_repositorys_own_files_are_kept(tmp_path, capsys):
    (tmp_path / ".gitignore").write_text("mine")
    (tmp_path / "pyproject.toml").write_text("")
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / ".gitignore").read_text().splitlines()[:2] == ["mine", ".env"]
    assert not (tmp_path / "pytest.ini").exists()
    suite = tmp_path / "suites" / "judge.suite.yaml"
    suite.write_text("edited")
    assert main(["init", str(tmp_path)]) == 2
    assert "nothing was written" in capsys.readouterr().err
    assert suite.read_text() == "edited"


@pytest.mark.slow
def test_the_starters_judge_gives_the_same_verdicts_offline(project):
    assert main(["init", "new"]) == 0
    offline, live = (direct.run("new/suites/judge.suite.yaml", offline=it) for it in (True, False))
    assert (offline.passed, live.passed) == (True, True), offline.output + live.output
    # Each of 72 verdicts is asked for once, and again under three probes and the placebo.
    assert live.manifest["models"]["ours"]["spent"]["requests"] == 72 * 5
    assert live.figure("agreement", evaluator="ours") is not None
    assert live.figure("probe_effect", probe="off-topic") < -0.4
    choices = [row["choice"] for row in live.verdicts]
    assert choices == [row["choice"] for row in offline.verdicts]
    assert set(choices) == {"1", "2", "tie"}


@pytest.mark.parametrize("config", ["pytest.ini", None])
def test_a_repositorys_bare_pytest_stays_green_and_quiet(pytester, config):
    pytester.makepyfile(test_mine="def test_mine(): pass")
    if config:
        Path(config).write_text("[pytest]\nfilterwarnings = error\n")
    assert main(["init", "."]) == 0
    before = set(pytester.path.iterdir())
    result = pytester.runpytest_inprocess(
        "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"
    )
    assert result.parseoutcomes() == {"passed": 1}
    assert "selfrec" not in result.stdout.str().lower()
    assert {path.name for path in set(pytester.path.iterdir()) - before} <= {"__pycache__"}
