"""Every command in the manual, run in the order of its page.

A block whose first line is ``# PATH`` is a file of the reader's project. Loopback servers stand in
for the services and a few rows for a hub, and what would load a local model is run dry.
"""

import gzip
import re
import shutil
from glob import glob
from pathlib import Path

import pytest
import yaml

from pytest_selfrec.cli import main
from pytest_selfrec.suite.models import registry_models
from tests.support import direct, judge_logs
from tests.support.hosted import KEY, KEY_VARIABLES
from tests.support.hub import StandInHub
from tests.support.manual import PAGES, ROOT, blocks, commands

FILE_NAME = re.compile(r"# (\S+\.(?:py|yaml))\n")
WITH_A_TEST_OF_THEIR_OWN = ["README", "audit"]
"""The first is in test_readme_audit.py. The second takes a faulty judge, in
test_fixes_in_a_run.py."""
STUDIES = ["correctness", "panickssery", "security-questions", "self-prediction", "transfer"]
"""These replay whole suites, and so are slow."""
SLOW = [*STUDIES, "self-bias", "machines"]
"""The last two have the commands of the README, and of tests/plugin/test_machines.py."""
TESTED_APART = {
    "--tx": "tests/plugin/test_machines.py",
    "ID": "tests/batches",
}


def served(project, text):
    """A suite whose hosted models from the registry are on the loopback server."""
    keys = yaml.safe_load(text)
    for name in re.findall(r"[\w.-]+", str([keys.get("evaluators"), keys.get("generators")])):
        if (provider := getattr(registry_models().get(name), "provider", "")) in KEY_VARIABLES:
            entry = keys.setdefault("models", {}).setdefault(name, {})
            entry["base_url"] = project.server.url(provider)
    return yaml.safe_dump(keys)


def prepare_logs(project, page, request):
    row = judge_logs.promptfoo_row(judge_logs.graded())
    judge_logs.save(Path("evals.json"), judge_logs.promptfoo(row, grader=None))
    Path("logs").mkdir()
    judge_logs.save(Path("logs/pairs.jsonl"), [judge_logs.mt_pair()])
    own, wide, labels = blocks(page, "csv")
    for name, text in (("logs/own.csv", own), ("wide.csv", wide), ("labels.csv", labels)):
        Path(name).write_text(text)


def prepare_tools(project, page, request):
    written = ROOT / "tests/importers/tool_results"
    shutil.copy(written / "ragas-troubles.csv", "ragas.csv")
    traces = gzip.decompress((written / "mlflow-traces.jsonl.gz").read_bytes())
    Path("traces.jsonl").write_bytes(traces)


def prepare_judges(project, page, request):
    Path("answers.csv").write_text(blocks(page.with_name("audit.md"), "csv")[0])


def prepare_migrating(project, page, request):
    theirs = request.getfixturevalue("reference") / "framework"
    shutil.copytree(theirs, "path/to/self-rec-framework")
    shutil.copytree(ROOT / "tests/importers/logs", "path/to/self-rec-framework/data/results")


def prepare_conditions(project, page, request):
    shutil.copy(ROOT / "data/news.jsonl", ".")
    (suite,) = [block for block in blocks(page, "yaml") if "paraphrase" in block]
    Path("s.suite.yaml").write_text(served(project, suite))
    direct.run(limit=2).keep("reports/RUN")


def run(project, program, words):
    words = [found for word in words for found in glob(word.replace("NAME.", "*.")) or [word]]
    if program == "selfrec":
        if words[0] in ("audit", "report"):
            words.append("--figures=0")  # Other tests draw them.
        assert main(words) == 0, words
        return
    paths = [Path(word) for word in words if word.endswith(".suite.yaml")]
    if any("smollm2" in path.read_text() for path in paths) and "--selfrec-offline" not in words:
        words.append("--selfrec-dry-run")
    ran = project.run(*words, *["--selfrec-limit=2"] * ("--selfrec-dry-run" in words))
    assert ran.status == 0, ran.output


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem in SLOW))
        for page in PAGES
        if commands(page) or any(map(FILE_NAME.match, blocks(page)))
        if page.stem not in WITH_A_TEST_OF_THEIR_OWN
    ],
)
def test_a_pages_commands_run(project, monkeypatch, request, page):
    StandInHub(monkeypatch)
    for variable in KEY_VARIABLES.values():
        monkeypatch.setenv(variable, KEY)
    if page.stem in ("ci", "machines", "research", "suites", "providers"):
        project.flags.append("--selfrec-brief")  # The other pages' runs build whole reports.
    project.server.reply = lambda call: f"An answer of {len(call.model)} parts.\n1"
    if page.stem in ("self-bias", *STUDIES):
        for folder in ("data", "fixtures", "suites"):
            shutil.copytree(ROOT / folder, folder)
    elif not any(words[1] == "init" for words in commands(page)):
        assert main(["init", "."]) == 0
        starter = Path("suites/judge.suite.yaml")
        starter.write_text(starter.read_text().replace("manual: true", ""))
    globals().get(f"prepare_{page.stem}", lambda *_: None)(project, page, request)
    files = {found[1]: block for block in blocks(page) if (found := FILE_NAME.match(block))}
    to_run = [words for words in commands(page) if TESTED_APART.keys().isdisjoint(words)]
    if to_run and to_run[0][1] == "init":
        assert main(to_run.pop(0)[1:]) == 0
        monkeypatch.chdir("my-check")
    for path, text in files.items():
        Path(path).write_text(served(project, text) if path.endswith(".yaml") else text)
    for path in set(files) - {word for words in to_run for word in words}:
        if path.endswith(".yaml"):
            run(project, "pytest", [path, "--selfrec-dry-run"])
            Path(path).unlink()
        elif path.startswith("test_"):
            run(project, "pytest", [path])
    for program, *words in to_run:
        run(project, program, words)


def local_suites():
    for page in PAGES:
        for number, text in enumerate(blocks(page, "yaml"), 1):
            if "evaluators" in text and "smollm2" in text:
                yield pytest.param(text, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("text", list(local_suites()))
def test_a_suite_of_local_models_runs_dry(project, text):
    for folder in ("data", "suites"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "data/news.jsonl", ".")
    Path("s.suite.yaml").write_text(text)
    run(project, "pytest", ["s.suite.yaml"])
