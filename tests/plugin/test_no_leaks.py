"""A secret, from each place where users keep one, reaches no output of a whole run."""

import json
import os
import socket

import pytest
import yaml

from pytest_selfrec.cli import main
from tests.support.judge_logs import graded, promptfoo, promptfoo_row, save
from tests.support.project import WITH_HTML
from tests.support.server import Raw

IN_VARIABLE, IN_CODE, IN_QUERY = "Vq83kLm2Zp0Xw7Rt", "Cc41nBv9Ys6Hd2Ke", "Qj57tGf1Ua8Nc3Wo"
IN_PROXY, IN_ADDRESS = "Pz29rDs4/Mi6Lb0Ex", "Aw64hJk7/Tn1Fy5Gu"
JUDGES = f"""
import os

def raises(input, texts):
    url = "https://judge.example/v1?code={IN_CODE}"
    raise RuntimeError(f"401 for {{url}} with {{os.environ['JUDGE_TOKEN']}}")

def returns(input, texts):
    return "refused: " + os.environ["JUDGE_TOKEN"]
"""


@pytest.fixture
def closed_port():
    """An address on loopback that is ours, and takes no connection."""
    with socket.socket() as held:
        try:
            held.bind(("127.0.0.2", 0))
        except OSError:
            pytest.skip("127.0.0.2 is no loopback address here")
        yield f"127.0.0.2:{held.getsockname()[1]}"


def test_no_output_of_a_run_holds_a_secret(project, closed_port, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("JUDGE_TOKEN", IN_VARIABLE)
    monkeypatch.setenv("HTTPS_PROXY", f"http://alice:{IN_PROXY}@{closed_port}")
    project.judge = lambda call: Raw({"error": {"message": f"no tenant {IN_QUERY}"}}, 400)
    addresses = {
        "echoes": f"{project.server.url()}?tenant={IN_QUERY}",
        "down": f"http://{closed_port}/v1?key={IN_QUERY}",
        "proxied": f"https://{closed_port}/v1",
        "mistyped": f"http://alice:{IN_ADDRESS}@{closed_port}/v1",
    }
    models = {name: project.model(name, base_url=url, retries=0) for name, url in addresses.items()}
    models |= {name: {"function": f"judges.py:{name}"} for name in ("raises", "returns")}
    suite = {"study": "audit", "dataset": "d.jsonl", "models": models, "evaluators": list(models)}
    row = {"id": "1", "input": "Why?", "outputs": {"ours": "Because.", "theirs": "No idea."}}
    inputs = {
        "judges.py": JUDGES,
        "s.suite.yaml": yaml.safe_dump(suite),
        "d.jsonl": json.dumps(row),
    }
    for name, text in inputs.items():
        (project.path / name).write_text(text)

    run = project.run(
        "--junitxml=junit.xml", *WITH_HTML, "--html=tests.html", "--showlocals", "-rA"
    )

    reasons = {row["evaluator"]: row["reason"] for row in run.verdicts}
    assert "401 for https://judge.example/v1?code=[key] with [key]" in reasons["raises"]
    assert "no tenant [key]" in reasons["echoes"]
    assert f"no connection to http://{closed_port}/v1?key=[key]" in reasons["down"]
    assert "HTTPS_PROXY is not a URL" in reasons["proxied"]
    assert "its address is not a URL" in reasons["mistyped"]
    outputs = {"terminal": run.output.encode()}
    for file in project.path.rglob("*"):
        if file.is_file() and file.name not in inputs and file.suffix != ".pyc":
            outputs[file.name] = file.read_bytes()
    assert {"junit.xml", "tests.html", "report.html", "summary.md", "store.sqlite"} <= {*outputs}
    secrets = (IN_VARIABLE, IN_CODE, IN_QUERY, IN_PROXY, IN_ADDRESS)
    pieces = [piece for secret in secrets for piece in (secret[:8], secret[-8:])]
    assert [(name, it) for name in outputs for it in pieces if it.encode() in outputs[name]] == []


def test_no_output_of_a_logs_audit_holds_its_providers_secret(tmp_path, monkeypatch, capsys):
    url = f"https://alice:{IN_ADDRESS}@lab.example/chat?key={IN_QUERY}"
    rows = [
        promptfoo_row(
            graded(provider=url), provider=author, test=test, promptIdx=n, response={"output": "A"}
        )
        for test in range(2)
        for n, author in enumerate([url, "openai:gpt-4o"])
    ]
    log = save(tmp_path / "evals.json", promptfoo(*rows))
    monkeypatch.chdir(tmp_path)

    assert main(["audit", str(log), "--out", "report"]) == 0

    written = [file for file in tmp_path.rglob("*") if file.is_file() and file != log]
    shown = "".join(capsys.readouterr()).encode() + b"".join(file.read_bytes() for file in written)
    assert b"https://lab.example/chat?key=[key]" in (tmp_path / "report/verdicts.csv").read_bytes()
    assert [it for it in (IN_ADDRESS[:8], IN_ADDRESS[-8:], IN_QUERY) if it.encode() in shown] == []
