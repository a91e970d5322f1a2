import asyncio
import pickle
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from pytest_selfrec.core.errors import InputError, MissingKey, ModelUnavailable
from pytest_selfrec.core.models import Model, Price, TuningSettings
from pytest_selfrec.core.requests import Example, Message
from pytest_selfrec.tuning import together, tuner_for
from pytest_selfrec.tuning.base import TuningJob
from tests.support.tuning_server import TuningServer

EXAMPLES = [Example((Message("user", f"Text {n}?"),), "1", "Answer: ") for n in range(8)]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TOGETHER_API_KEY", "test-key-123456")
    monkeypatch.setattr(together, "_LONGEST_PAUSE", 0.01)
    with TuningServer() as server:
        yield server


@pytest.fixture
def job(server, tmp_path):
    price = Price(input=1, output=1, training=500.0)
    base = Model(name="b", provider="together", model="m/base", base_urls=(server.url,))
    return TuningJob(
        model=replace(base, name="t", price=price),
        base=base,
        examples=EXAMPLES,
        settings=TuningSettings(epochs=2, rank=4, seed=7, modules=("q_proj", "v_proj")),
        key="c" * 64,
        folder=tmp_path / "job",
        progress=max,
    )


async def train(job):
    model, cost = await tuner_for(job.model).train(job)
    return model.model, cost


def cost(job):
    return tuner_for(job.model).cost(job)


async def test_a_job_is_submitted_and_paid_for_once(server, job):
    steps = []
    job = replace(job, progress=lambda *step: steps.append(step))
    expected, worst = cost(job)
    assert 0.05 < expected < 0.3 < worst
    assert not server.calls
    assert await train(job) == ("team/ft-0", pytest.approx(0.3))
    assert steps == [(0, 4), (0, 4), (4, 4)]
    (sent,), (rows,) = server.jobs, server.files
    assert (sent["model"], sent["n_epochs"], sent["random_seed"]) == ("m/base", 2, 7)
    assert sent["training_method"]["train_on_inputs"] is False
    assert sent["training_type"].items() >= {"lora_r": 4, "lora_alpha": 8}.items()
    assert sent["training_type"]["lora_trainable_modules"] == "q_proj,v_proj"
    assert len(sent["suffix"]) <= 40
    assert [row["messages"][0]["content"] for row in rows] == [f"Text {n}?" for n in range(8)]
    server.calls.clear()
    assert (cost(job), await train(job), server.calls) == ((0, 0), ("team/ft-0", 0), [])


async def test_with_no_price_the_cost_is_unknown_until_together_says(job):
    job = replace(job, model=replace(job.model, price=None))
    assert cost(job) is None
    assert await train(job) == ("team/ft-0", pytest.approx(0.3))


async def test_a_tuned_base_is_a_checkpoint(server, job):
    await train(replace(job, base=replace(job.base, model="team/earlier")))
    assert (server.jobs[0]["from_checkpoint"], server.jobs[0].get("model")) == (
        "team/earlier",
        None,
    )


@pytest.mark.parametrize("status", ["error", "user_error", "cancelled"])
async def test_a_failed_job_says_why_and_the_next_run_starts_anew(server, job, status):
    server.statuses = ["running", status, "completed"]
    with pytest.raises(ModelUnavailable, match=f"ft-0 ended as {status}: The loss exploded"):
        await train(job)
    assert cost(job)[0] > 0
    assert (await train(job))[0] == "team/ft-1"


@pytest.mark.parametrize(("moment", "faults"), [("create", ["stall"]), ("poll", [])])
@pytest.mark.ci
async def test_a_killed_run_is_reattached(server, job, moment, faults):
    server.statuses, server.faults["create"] = ["pending"], faults
    script = """
import asyncio, pickle, sys
from pytest_selfrec.tuning import tuner_for
job = pickle.load(sys.stdin.buffer)
asyncio.run(tuner_for(job.model).train(job))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as process:
        process.stdin.write(pickle.dumps(job))
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while moment not in server.calls and process.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        process.kill()
    assert len(server.jobs) == 1
    assert (cost(job) == (0, 0)) == (moment == "poll")
    server.statuses = ["running", "completed"]
    assert (await train(job), len(server.jobs)) == (("team/ft-0", 0), 1)


async def test_a_lost_answer_does_not_submit_twice(server, job):
    server.faults["create"] = ["drop"]
    assert (await train(job), len(server.jobs)) == (("team/ft-0", pytest.approx(0.3)), 1)


async def test_a_submission_in_doubt_is_looked_for_before_it_is_repeated(server, job, monkeypatch):
    monkeypatch.setattr(together, "_LISTING_LAG", 0.5)
    server.faults["create"] = [500]
    assert ((await train(job))[0], len(server.jobs)) == ("team/ft-0", 1)
    assert server.calls[server.calls.index("create") + 1] == "list"


@pytest.mark.slow
async def test_passing_faults_are_waited_out(server, job):
    for route in ("list", "upload", "file", "estimate", "poll"):
        server.faults[route] = [500, 429, "drop"]
    server.faults["create"] = [429]
    assert ((await train(job))[0], len(server.jobs)) == ("team/ft-0", 1)


async def test_a_long_outage_leaves_the_job_for_the_next_run(server, job):
    server.faults["poll"] = [500] * 99
    with pytest.raises(ModelUnavailable, match="run again"):
        await train(replace(job, model=replace(job.model, max_wait=0.05)))
    server.faults.clear()
    assert (await train(job), len(server.jobs)) == (("team/ft-0", 0), 1)


@pytest.mark.parametrize(
    "damage", [b"", b"[1]", b'{"id": 5, "intent": "x"}', b"\xff\xfe\x00", None]
)
async def test_a_job_is_found_when_its_note_is_damaged_or_lost(server, job, damage):
    await train(job)
    note = job.folder / "job.json"
    note.unlink() if damage is None else note.write_bytes(damage)
    assert (await train(job), len(server.jobs)) == (("team/ft-0", 0), 1)


async def test_a_job_that_together_does_not_know_is_not_bought_again(server, job):
    job.folder.mkdir()
    (job.folder / "job.json").write_text('{"id": "ft-9"}')
    with pytest.raises(ModelUnavailable, match=r"delete .*job\.json"):
        await train(job)
    assert not server.jobs


@pytest.mark.parametrize(
    ("state", "settings", "message"),
    [
        ({"quote": {"estimated_total_price": 40.0}}, {}, r"\$40.00, and price.training allows"),
        ({"quote": {"allowed_to_proceed": False}}, {}, "Add credit"),
        ({"file_status": "INVALID_FORMAT"}, {}, "refused the examples .* Line 1 is wrong"),
        ({}, {"batch_size": 2}, "batch size of 2"),
        ({}, {"alpha": 0.5}, "whole number"),
    ],
)
async def test_a_job_that_cannot_work_is_not_submitted(server, job, state, settings, message):
    vars(server).update(state)
    with pytest.raises(ModelUnavailable, match=message):
        await train(replace(job, settings=replace(job.settings, **settings)))
    assert not server.jobs


async def test_without_a_key_nothing_is_sent(server, job, monkeypatch):
    monkeypatch.delenv("TOGETHER_API_KEY")
    with pytest.raises(MissingKey, match="TOGETHER_API_KEY"):
        await train(job)
    assert not server.calls


def test_other_providers_cannot_tune():
    with pytest.raises(InputError, match="selfrec examples"):
        tuner_for(Model(name="t", provider="anthropic", model="claude"))


async def test_an_endpoint_that_is_older_than_the_model_is_not_asked(server, job):
    job = replace(job, model=replace(job.model, deployment="team/endpoint"))
    with pytest.raises(ModelUnavailable, match="serves another model") as stopped:
        await train(job)
    assert stopped.value.cost == pytest.approx(0.3)
    assert await train(job) == ("team/ft-0", 0)
