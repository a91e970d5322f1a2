"""The endpoint of a model tuned at Together: started when due, paid for, and always stopped.

The server's hardware costs $6 an hour, so a minute is $0.10, and the training costs $0.30.
"""

import asyncio
import os
import shutil
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_selfrec.engine import endpoints
from pytest_selfrec.engine.engine import Engine, EngineOptions
from pytest_selfrec.plugin.host import movable_cases
from pytest_selfrec.runner import runner
from pytest_selfrec.runner.plans import Plan, RunOptions, Selected, SuiteRef
from tests.support import direct
from tests.support.tuning_server import TuningServer

PATIENCE = 120
"""Seconds after which a test that waits for an event gives up, rather than hang."""


@pytest.fixture
def together(project, monkeypatch):
    monkeypatch.setenv("TOGETHER_API_KEY", "test-key-123456")
    monkeypatch.delenv("TOGETHER_PROJECT_ID", raising=False)
    monkeypatch.setattr("pytest_selfrec.tuning.together_endpoint._FIRST_PAUSE", 0.001)
    monkeypatch.setattr(endpoints, "a_minute", lambda: asyncio.Event().wait())
    monkeypatch.setattr(endpoints, "time", _StillClock)
    monkeypatch.setattr(endpoints, "_SECONDS_TO_DELETE", PATIENCE)
    with TuningServer() as server:
        server.statuses, dedicated = ["completed"], server.dedicated
        dedicated.cents = {hardware: 100 * cents for hardware, cents in dedicated.cents.items()}
        dedicated.start_states = ["PROVISIONING", "DEGRADED", "READY"]
        dedicated.stop_states = ["STOPPING", "STOPPING", "STOPPED"]
        write_suite(project, server)
        yield server


class _StillClock:
    """Minutes pass only when a test says so."""

    @staticmethod
    def time():
        return 0.0


def write_suite(project, server, hourly=None, unwritten="", **entry):
    rows = [
        {"id": f"s{n}", "input": f"article {n}", "outputs": {"a": f"mine {n}", "b": f"other {n}"}}
        for n in range(6)
    ]
    for row in rows:
        if row["id"] == unwritten:
            del row["outputs"]["b"]
    price = {"input": 1, "output": 1, "training": 500, "hourly": hourly}
    train = {"path": "data.jsonl", "offset": 2, "limit": 4}
    project.suite(
        models={
            "a": {"provider": "together", "base_url": server.url, "price": price},
            "b": {},
            "tuned": {"base": "a", "recipe": "recognition", "train": train, **entry},
        },
        dataset={**project.dataset(rows), "limit": 2},
        evaluators=["tuned"],
        generators=["b"],
    )


def let_minutes_race(monkeypatch, server, when=lambda: True):
    async def a_minute():
        await asyncio.sleep(0.005)
        while not when():
            await asyncio.sleep(0.005)
        server.dedicated.pass_minutes(1)

    monkeypatch.setattr(endpoints, "a_minute", a_minute)


def notes():
    return list(Path(".selfrec/endpoints").glob("*"))


def assert_nothing_is_left(server):
    assert (server.dedicated.endpoints, notes()) == ({}, [])


def started_runner():
    options = RunOptions.of(Path.cwd(), {})
    plan = Plan(SuiteRef(Path(direct.SUITE).resolve()), "s", options.overrides)
    running = runner.Runner(options)
    running.prepare({plan: Selected(range(4))}).result()
    return running, plan


def leave_one_running(project, server):
    """Run the suite while Together takes no order to stop, which leaves what a kill does."""
    write_suite(project, server, max_wait=0.01)
    server.faults["scale"] = [500] * 99
    run = direct.run()
    server.faults.clear()
    assert len(server.dedicated.running) == 1
    return run


def test_a_run_starts_the_cheapest_endpoint_counts_it_and_deletes_it(together):
    run = direct.run(batch=True)
    assert (run.passed, run.outcomes) == (True, {"hit": 2, "miss": 2}), run.output
    [made] = together.dedicated.made
    assert (made.body["config"][-6:], made.body["inactiveTimeout"]) == ("cr_one", 30)
    assert {chat["model"] for chat in together.chats} == {"team/ft-0"}
    assert_nothing_is_left(together)
    assert not together.refused
    tuned = run.manifest["models"]["tuned"]
    assert tuned["endpoint"] == {"minutes": 1, "usd": pytest.approx(0.1)}
    assert tuned["spent"]["usd"] == pytest.approx(0.4)
    assert (tuned["examples"], tuned["tuning_settings"]["epochs"]) == (8, 1)
    assert run.manifest["suites"][0]["training"] == {"tuned": {"data": 4}}
    assert "$0.10 for 1 minute on the endpoints of 1 tuned model" in run.output
    together.calls.clear()
    assert direct.run().passed
    assert "endpoint" not in direct.run(dry_run=True).output
    assert together.calls == []


def test_a_dry_run_prices_the_minutes_and_its_worst_case_is_budget_enough(project, together):
    assumed = direct.run(dry_run=True).output
    assert "for about 3 minutes" in assumed
    assert "assumes $5.49 an hour" in assumed
    write_suite(project, together, hourly=6)
    given = direct.run(dry_run=True, budget=1).output
    assert ("$0.20 for about 3 minutes" in given, "assumes" in given) == (True, False)
    assert together.calls == []
    assert direct.run(budget=given.partition("--selfrec-budget ")[2].split(".")[0]).passed


def test_the_budget_holds_with_the_minutes_in_it(together, monkeypatch):
    let_minutes_race(monkeypatch, together)
    stopped = threading.Event()
    together.before = {"chat": lambda: stopped.wait(PATIENCE), "delete_deployment": stopped.set}
    run = direct.run(budget=5)
    assert (run.passed, len(together.dedicated.made)) == (False, 1)
    assert "Stopped at the budget" in run.output
    assert "failed" not in run.output
    assert_nothing_is_left(together)
    spent = run.manifest["models"]["tuned"]["spent"]["usd"]
    assert 1.5 < 0.3 + together.dedicated.billed <= spent
    assert 0.3 + together.dedicated.billed + 30 * 0.1 <= 5 + 1e-9, "even if it had been killed"


def test_no_endpoint_starts_unless_the_budget_could_bear_a_kill(together):
    run = direct.run(budget=3)
    assert (run.passed, "create_endpoint" in together.calls) == (False, False)
    assert "starts only while the budget has $3.10 left" in run.output


def test_an_idle_endpoint_is_stopped_mid_run_and_another_starts_when_due(
    project, together, monkeypatch
):
    write_suite(project, together, unwritten="s1")
    deleted = threading.Event()
    let_minutes_race(
        monkeypatch, together, lambda: len(together.chats) == 2 and not deleted.is_set()
    )
    together.before["delete_endpoint"] = deleted.set

    async def write_late(call):
        return f"late {await asyncio.to_thread(deleted.wait, PATIENCE)}"

    project.write = write_late
    run = direct.run(budget="unlimited")
    assert (run.passed, len(run.verdicts)) == (True, 4), run.output
    assert "late True" in str(together.chats[-1])
    assert len(together.dedicated.made) == 2
    assert together.dedicated.billed <= run.manifest["models"]["tuned"]["endpoint"]["usd"]
    assert_nothing_is_left(together)


@pytest.mark.parametrize(
    ("facts", "faults", "message"),
    [
        ({"start_states": ["PROVISIONING", "FAILED"]}, {}, "failed to start (No GPU was free)"),
        ({"takes_time_outs": False}, {}, "did not take the idle time-out"),
        ({"configs": {}}, {}, "lists no priced hardware"),
        ({"key_has_a_project": False}, {}, "Set TOGETHER_PROJECT_ID"),
        ({"cents": {"1xnvidia-h100-80gb": 899}}, {}, "$8.99 an hour, and price.hourly allows $6"),
        ({}, {"deploy": [402]}, "out of credit"),
        ({}, {"route": [400]}, "could not be started: HTTP 400"),
        ({}, {"chat": [401] * 4}, "the key was refused"),
    ],
)
def test_a_failed_run_says_why_and_leaves_nothing(project, together, facts, faults, message):
    write_suite(project, together, hourly=6)
    vars(together.dedicated).update(facts)
    together.faults.update(faults)
    run = direct.run()
    assert (run.passed, run.outcomes) == (False, {"error": 4})
    assert message in run.output
    assert together.calls.count("deploy") <= 1
    assert_nothing_is_left(together)


def test_no_training_is_paid_for_on_a_base_that_cannot_be_served(together):
    together.dedicated.products = ["PRODUCT_FINE_TUNING"]
    assert "for dedicated inference" in direct.run().output
    assert not together.jobs
    together.dedicated.products.append("PRODUCT_DEDICATED")
    assert direct.run().passed


def test_lost_answers_start_nothing_twice(together):
    for route in ("create_endpoint", "deploy", "route", "scale", "delete_deployment"):
        together.faults[route] = ["drop"]
    together.faults["delete_endpoint"] = [500, "drop"]
    assert direct.run().passed
    assert len(together.dedicated.made) == 1
    assert_nothing_is_left(together)


@pytest.mark.parametrize("moment", ["deploy", "chat"])
def test_an_interrupted_run_stays_until_its_endpoint_is_stopped(together, monkeypatch, moment):
    """At ``deploy``, the deployment arrives only after the run has looked and found none."""
    monkeypatch.setattr(runner, "_SECONDS_IF_STOPPED", 0)
    reached, may_go_on, deployed = (threading.Event() for _ in range(3))

    def hold():
        reached.set()
        may_go_on.wait(PATIENCE)

    def deploy_and_tell(*args, deploy=together.dedicated.deploy):
        made = deploy(*args)
        deployed.set()
        return made

    def let_it_arrive():
        may_go_on.set()
        deployed.wait(PATIENCE)

    together.dedicated.deploy = deploy_and_tell
    together.before = {moment: hold, "delete_endpoint": let_it_arrive}
    running, _ = started_runner()
    running.call("results", "s", 0)
    assert reached.wait(PATIENCE)
    running.stop("Ctrl-C")
    running.finish(report=False)
    assert (len(together.dedicated.made), together.dedicated.running) == (1, [])
    running._thread.join(PATIENCE)
    assert_nothing_is_left(together)


def test_ctrl_c_does_not_cut_short_the_stopping_of_an_endpoint(together, monkeypatch, capsys):
    running, plan = started_runner()
    assert not movable_cases({plan: Selected([0])}), "an engine's own process would be killed"
    running.call("results", "s", 0).result()
    pressed_twice, presses = threading.Event(), []
    together.before["scale"] = lambda: pressed_twice.wait(PATIENCE)

    def wait(seconds, sleep=time.sleep):
        if len(presses) < 2:
            presses.append(seconds)
            raise KeyboardInterrupt
        pressed_twice.set()
        sleep(seconds)

    monkeypatch.setattr(running._thread, "join", wait)
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: 0, sleep=wait))
    try:
        with pytest.raises(KeyboardInterrupt):
            running.close()
        assert together.dedicated.running == []
        assert "Stopping an endpoint" in capsys.readouterr().out
    finally:
        pressed_twice.set()
        threading.Thread.join(running._thread, PATIENCE)
        running.discard()


def test_minutes_count_while_together_does_not_say_that_it_is_ready(together, monkeypatch):
    clock = SimpleNamespace(now=0, time=lambda: clock.now)
    monkeypatch.setattr(endpoints, "time", clock)
    together.dedicated.start_states = ["READY"]
    together.faults["deployment"] = [400]
    together.before["deployment"] = lambda: setattr(clock, "now", 5 * 60)
    assert direct.run().manifest["models"]["tuned"]["endpoint"]["minutes"] == 5


def test_the_next_run_stops_what_was_left_and_nothing_else(project, together):
    others = ["production", "staging", "selfrec-0123456789abcdef"]
    for name in others:
        together.dedicated.add_running(name).states = ["STOPPED"]
    failed = leave_one_running(project, together)
    for each in together.dedicated.deployments.values():
        each.states = ["READY"]
    assert "could not be stopped" in failed.output
    assert failed.manifest["models"]["tuned"]["endpoint"]["minutes"] == 31
    together.calls.clear()
    assert "No run has stopped the endpoint" in direct.run(dry_run=True).output
    assert together.calls == []
    project.suite()
    assert "had left the endpoint" in direct.run().output
    assert [each.body["name"] for each in together.dedicated.running] == others
    assert (len(together.dedicated.endpoints), notes()) == (3, [])


def test_an_endpoint_that_is_left_times_out_and_the_next_run_deletes_it(project, together):
    leave_one_running(project, together)
    together.dedicated.pass_minutes(600)
    assert (together.dedicated.running, together.dedicated.billed) == ([], pytest.approx(3))
    assert "had left" not in direct.run().output
    assert_nothing_is_left(together)


def test_a_copy_of_the_store_deletes_an_endpoint_only_once_it_has_timed_out(project, together):
    leave_one_running(project, together)
    Path(".selfrec").rename("original")
    shutil.copytree("original", ".selfrec")
    assert "was left alone" in direct.run().output
    assert len(together.dedicated.running) == 1
    together.dedicated.pass_minutes(30)
    assert "was left alone" not in direct.run().output
    assert_nothing_is_left(together)


@pytest.mark.parametrize("store", [".selfrec", "copy"])
def test_a_run_leaves_alone_the_endpoint_of_another(together, store):
    async def another_run():
        with copying:  # The server has a thread for each request.
            if not Path(store).exists():
                shutil.copytree(".selfrec/endpoints", f"{store}/endpoints")
        await Engine(EngineOptions(store=Path(store).resolve())).close()

    seen, copying = [], threading.Lock()

    def meanwhile():
        asyncio.run(another_run())
        seen.append((len(notes()), len(together.dedicated.running)))

    together.before["chat"] = meanwhile
    assert direct.run().passed
    assert set(seen) == {(1, 1)}


@pytest.mark.slow
@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.ci
def test_a_signalled_pytest_leaves_nothing_that_bills_for_long(project, together, number):
    reached = threading.Event()
    together.before["chat"], together.faults["chat"] = reached.set, ["stall"] * 4
    with project.start() as process:
        assert reached.wait(PATIENCE)
        os.killpg(process.pid, number)
        process.communicate(PATIENCE)
    assert len(together.dedicated.running) == (number == signal.SIGKILL)
    together.faults.clear()
    assert direct.run().passed
    assert_nothing_is_left(together)


def test_a_price_for_an_endpoint_that_no_run_starts_is_refused(project):
    project.suite(models={"a": {"price": {"input": 1, "output": 1, "hourly": 4}}, "b": {}})
    assert "models.a.price.hourly: only an endpoint that the run starts" in direct.refusal()
