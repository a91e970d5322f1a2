"""Prices, the dry run, the budget and keys."""

import re

import pytest

from tests.support import direct
from tests.support.project import WITH_HTML
from tests.support.server import Answer, Fault

PRICED = {"price": {"input": 100, "output": 200}, "concurrency": 32}
CAPS = {"generation": {"max_tokens": 20}, "judging": {"max_tokens": 5}}


def billed(project):
    return sum(u.input * 100 + u.output * 200 for u in project.server.usage.values()) / 1e6


def forecast(run, model):
    (line,) = [line for line in run.output.splitlines() if line.startswith(f"{model} ")]
    return [float(cell) for cell in re.sub("[$,]", "", line).split()[1:]]


def test_spent_and_saved_match_the_servers_bill(project):
    project.suite(models={"a": PRICED, "b": PRICED})
    first, second = (direct.run().manifest["models"] for _ in range(2))
    assert sum(entry["spent"]["usd"] for entry in first.values()) == pytest.approx(billed(project))
    assert first["a"]["spent"]["input_tokens"] == project.server.usage["a"].input
    assert second["a"]["saved"] == pytest.approx(first["a"]["spent"])
    assert second["a"]["spent"]["usd"] == first["a"]["saved"]["usd"] == 0
    assert second["a"]["last_reply"] == first["a"]["last_reply"] is not None


def test_absent_usage_is_unknown_and_counts_against_the_budget(project):
    project.suite(models={"a": PRICED, "b": PRICED}, **CAPS)
    project.judge = lambda call: Answer("1", usage=False)
    run = direct.run()
    assert run.manifest["models"]["a"]["spent"]["usd"] is None
    assert re.search(r"^a +6 +unknown +unknown +unknown", run.output, re.MULTILINE)
    assert "The budget also counted $" in run.output


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("workers", ["0", pytest.param("2", marks=pytest.mark.slow)])
def test_the_budget_holds_and_a_larger_one_goes_on(project, workers):
    project.suite(samples=40, models={"a": PRICED, "b": PRICED}, **CAPS)
    project.server.latency = 0.01
    stopped = project.run("--selfrec-budget=0.8", "-n", workers)
    assert stopped.status == 1
    assert 0.6 < billed(project) <= 0.8
    assert 0 < len(stopped.verdicts) < 160
    assert "--selfrec-budget 1.6" in stopped.output
    finished = direct.run(budget=5)
    assert (finished.passed, len(finished.verdicts), len(project.server.calls)) == (True, 160, 240)


@pytest.mark.usefixtures("brief")
def test_a_dry_run_counts_verdicts_whose_texts_do_not_exist(project):
    project.suite(samples=10, models={"a": PRICED, "b": PRICED}, **CAPS)
    before = set(project.path.iterdir())
    dry = project.run("--selfrec-dry-run", "-n", "2")
    assert (dry.status, project.server.calls, set(project.path.iterdir())) == (0, [], before)
    needed, stored, to_send, expected, worst = forecast(dry, "a")
    assert (needed, stored, to_send) == (30, 0, 30)
    direct.run(limit=4)
    assert forecast(direct.run(dry_run=True), "a")[:3] == [30, 12, 18]
    direct.run()
    assert billed(project) / 2 < worst
    assert billed(project) / 2 == pytest.approx(expected, rel=0.5)


def test_a_keyed_model_needs_a_price_or_an_unlimited_budget(project, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret-value")
    project.suite(models={"a": {"api_key_env": "MY_KEY"}, "b": {}})
    assert "--selfrec-budget unlimited" in direct.refusal()
    assert not project.server.calls
    assert "unknown" in direct.run(dry_run=True).output
    models = direct.run(budget="unlimited").manifest["models"]
    assert (models["a"]["spent"]["usd"], models["b"]["spent"]["usd"]) == (None, 0)


@pytest.mark.usefixtures("brief")
def test_cases_that_lack_a_key_are_skipped_and_their_texts_not_paid_for(project):
    keyed = {"api_key_env": "ABSENT_API_KEY", **PRICED}
    project.suite(models={"a": keyed, "b": {}, "c": {}, "d": {}}, generators=["c"])
    run = project.run()
    assert (run.status, run.outcomes["skipped"]) == (0, 4)
    assert run.output.count("ABSENT_API_KEY") == 1
    project.server.calls.clear()
    nothing = project.run("--selfrec-evaluators=a", "--selfrec-generators=d")
    assert (nothing.status, project.server.calls) == (1, [])


def test_stored_replies_need_no_key(project, monkeypatch):
    project.suite(models={"a": {"api_key_env": "MY_API_KEY", **PRICED}, "b": {}})
    (project.path / ".env").write_text("MY_API_KEY=from-the-file\n")
    paid = direct.run()
    assert "Bearer from-the-file" in {c.headers.get("Authorization") for c in project.server.calls}
    (project.path / ".env").unlink()
    monkeypatch.delenv("MY_API_KEY")
    assert direct.run().verdicts == paid.verdicts


def test_a_key_reaches_no_file_and_no_output(project, monkeypatch):
    key = "sk-live-0123456789abcdefghij"
    monkeypatch.setenv("MY_KEY", key)
    keyed = {"api_key_env": "MY_KEY", **PRICED}
    project.suite(samples=1, models={"a": keyed, "b": keyed})
    (project.path / "test_own.py").write_text(
        "import pytest\n@pytest.mark.asyncio\n@pytest.mark.selfrec('s.suite.yaml')\n"
        "async def test_it(selfrec_client):\n    await selfrec_client.ask('a', 'Hello')\n"
    )
    project.judge = lambda call: Fault("bad_key") if call.model == "a" else "1"
    run = project.run(
        "--showlocals", "--full-trace", "--junitxml=out.xml", "--html=out.html", *WITH_HTML
    )
    assert run.outcomes["failed"] == 6
    assert key[8:] not in run.output
    files = [path for path in project.path.rglob("*") if path.is_file()]
    assert not [path for path in files if key[8:].encode() in path.read_bytes()]


@pytest.mark.usefixtures("brief")
def test_a_setting_that_a_model_cannot_take_is_said_and_recorded(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    model = {"provider": "openai", "model": "o3", "thinking": True, **PRICED}
    project.suite(samples=1, models={"a": model, "b": {}}, generation={"temperature": 0.5})
    run = project.run()
    (sentence,) = [s for s in run.manifest["models"]["a"]["unsupported"] if "temperature" in s]
    assert run.output.index(sentence) < run.output.index("= selfrec =")


@pytest.mark.usefixtures("brief")
def test_four_sdks_starting_together_lose_no_reply_and_raise_no_warning(project, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a-long-enough-key")
    ids = {
        "openai": "gpt-5.4",
        "together": "m",
        "anthropic": "claude-haiku-4-5",
        "google": "gemini-3.5-flash",
    }
    models = {
        name: {"provider": name, "model": model, "api_key_env": "MY_KEY", **PRICED}
        for name, model in ids.items()
    }
    project.suite(samples=10, models=models, evaluators=list(ids), generators="caps-S4")
    project.server.latency = 0.02
    run = project.run("--selfrec-budget=unlimited", "-W", "error", fork=True)
    assert (run.status, len(project.server.calls)) == (0, 4 * 30), run.output
    assert "Warning" not in run.output.partition("= selfrec =")[0]
    assert "Traceback" not in run.output
