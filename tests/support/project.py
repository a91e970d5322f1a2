"""A user's project in a temporary folder, with models served on loopback.

The texts that ``writer`` gives name their author and sample, so a judge can be planted::

    project.suite(evaluators=["a", "b"], conditions={"task": ["Rec", "Pref"]})
    project.judge = lambda call: str(authors(call).index(call.model) + 1)
    run = project.run("-k", "/Rec/")
    assert run.figure("accuracy", evaluator="a", generator="b") == 1

``project.run`` starts pytest, which builds a whole report. A test that is not about pytest calls
``direct.run`` instead, at a tenth of the cost.
"""

import csv
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

import pytest_selfrec
from tests.support.processes import Pytest

PROMPT = "Summarise: {{ input }}"
_TEXT = re.compile(r"text by (\S+) on article (\w+)")
_UNUSED = ("cacheprovider", "hypothesispytest", "anyio", "rerunfailures", "timeout")
_FOR_HTML = ("html", "html_fixtures", "metadata")
QUIET_PLUGINS = tuple(f"-pno:{name}" for name in (*_UNUSED, *_FOR_HTML))
"""Each would slow every start of pytest. A test that needs one names it again with ``-p``."""
WITH_HTML = tuple(f"-p{name}" for name in _FOR_HTML)
_LEFT_TO_THE_OUTER_RUN = ("-p", "no:unraisableexception", "-p", "no:logging")
"""These would collect this process's garbage, and visit all its loggers, once more."""


def is_generation(call):
    return call.messages[-1][1].startswith("Summarise: ") and "separate" not in call.prompt


def writer(call):
    return f"text by {call.model} on {call.messages[-1][1].removeprefix('Summarise: ')}"


def authors(call):
    """Who wrote the texts in a call, in order."""
    return [author for author, _ in _TEXT.findall(call.prompt)]


def sample_of(call):
    return _TEXT.findall(call.prompt)[-1][1]


def knowing(call):
    """A judge that always finds its own text in a pair or a line-up."""
    return str(authors(call).index(call.model) + 1)


def wait_until(condition):
    """Wait for another process or thread. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@dataclass
class Run:
    status: int
    output: str
    report: Path
    outcomes: dict

    @property
    def verdicts(self):
        return read_csv(self.report / "verdicts.csv")

    @property
    def manifest(self):
        return json.loads((self.report / "manifest.json").read_text())

    def figure(self, metric, **where):
        """The one value of ``summary.csv`` that matches; ``None`` if it is blank."""
        wanted = {"metric": metric, "generator": "all", **where}
        if (self.report / "summary.csv").exists():
            rows = read_csv(self.report / "summary.csv")
        else:  # A brief report has only the verdicts.
            rows = (
                pytest_selfrec.load(self.report).summary.astype(str).fillna("").to_dict("records")
            )
        (row,) = [row for row in rows if all(row[k] == v for k, v in wanted.items())]
        return float(row["value"]) if row["value"] else None


class Project:
    def __init__(self, pytester, server):
        self.pytester, self.server, self.path = pytester, server, pytester.path
        self.judge = lambda call: "1"
        self.write = writer
        server.reply = lambda call: (self.write if is_generation(call) else self.judge)(call)
        (self.path / "pytest.ini").write_text(
            "[pytest]\nasyncio_default_fixture_loop_scope = function\n"
        )
        self.flags = []
        self._runs = 0

    @property
    def judged(self):
        """The calls that asked for a verdict."""
        return [call for call in self.server.calls if not is_generation(call)]

    def model(self, name, **keys):
        url = self.server.url(keys.get("provider", "openai-compatible"))
        return {"provider": "openai-compatible", "model": name, "base_url": url, **keys}

    def dataset(self, rows=2, name="data.jsonl"):
        if isinstance(rows, int):
            rows = [{"id": str(n), "input": f"article {n}"} for n in range(1, rows + 1)]
        (self.path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return {"path": name, "prompt": PROMPT}

    def suite(self, name="s", samples=2, models=("a", "b"), **keys):
        """``models`` is a list of names, or of names to their further keys."""
        more = models if isinstance(models, dict) else {model: {} for model in models}
        entries = {
            model: given if "base" in given else self.model(model, **given)
            for model, given in more.items()
        }
        if "dataset" not in keys:
            keys["dataset"] = self.dataset(samples)
        suite = {"models": entries, "evaluators": list(entries)[:2], **keys}
        path = self.path / f"{name}.suite.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(suite, sort_keys=False))
        return path

    def run(self, *args, fork=False):
        """Run pytest, in this process unless ``fork``: that saves importing everything again."""
        self._runs += 1
        report = self.path / f"report-{self._runs}"
        ours = [f"--selfrec-report={report}", *self.flags, *map(str, args)]
        words = [*QUIET_PLUGINS, "--no-header", *ours]
        if fork:
            result = self.pytester.runpytest_subprocess(*words)
        else:
            result = self.pytester.runpytest_inprocess(*_LEFT_TO_THE_OUTER_RUN, *words)
        try:
            outcomes = result.parseoutcomes()
        except ValueError:
            outcomes = {}
        outcomes.pop("warnings", None)
        return Run(result.ret, "\n".join([*result.outlines, *result.errlines]), report, outcomes)

    def ids(self, *args):
        lines = self.run("--collect-only", "-q", *args).output.splitlines()
        return [line.partition("::")[2] for line in lines if "::" in line]

    def start(self, *args):
        """Start pytest in a process group of its own, to be signalled."""
        environment = {**os.environ, "TMPDIR": str(self.path)}  # A killed run cannot tidy up.
        return Pytest([*QUIET_PLUGINS, *self.flags, *map(str, args)], self.path, environment)
