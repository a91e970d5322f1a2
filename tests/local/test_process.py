"""The real child process."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from pytest_selfrec.core.errors import ModelUnavailable, NoReply
from pytest_selfrec.core.models import Model, TuningSettings
from pytest_selfrec.core.requests import Example, Request, Settings
from pytest_selfrec.providers.local import LocalProvider
from pytest_selfrec.tuning import tuner_for
from pytest_selfrec.tuning.base import TuningJob
from tests.support.project import wait_until
from tests.support.tiny import user

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture
def model(tiny, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    wait_until(lambda: not children())  # The last test's is killed, and may not yet be gone.
    return Model(name="tiny", provider="local", model=str(tiny.folder), device=tiny.weights.device)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def children(pid=None):
    found = []
    for process in psutil.Process(pid).children():
        try:
            if "pytest_selfrec.providers.local.child" in process.cmdline():
                found.append(process)
        except psutil.NoSuchProcess:
            pass
    return found


async def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.02)
    return result


def ask(provider, text, **fields):
    return provider.complete(Request(model=provider.model, messages=user(text), **fields))


async def test_one_quiet_child_serves_and_trains_for_all(tiny, model, tmp_path, capfd):
    first, second = LocalProvider(model), LocalProvider(replace(model, name="other"))
    assert not children()
    hot = Settings(max_tokens=8, temperature=1.0)
    greedy, *samples = await asyncio.gather(
        ask(first, "cat", settings=Settings(max_tokens=8)),
        ask(first, "cat", settings=hot),
        ask(second, "cat", settings=hot),
        ask(second, "cat", settings=hot, repeat=2),
        ask(second, "cat", settings=replace(hot, seed=1)),
    )
    (child,) = children()
    assert greedy.text == tiny.greedy("cat", 8)
    assert samples[0] == samples[1]
    assert len({sample.text for sample in samples}) == 3
    assert os.getpgid(child.pid) != os.getpgid(0)  # So the terminal's Ctrl-C passes it by.
    await second.close()

    steps = []
    job = TuningJob(
        model=replace(model, name="tuned"),
        base=model,
        examples=[Example(user("cat"), "the dog")],
        settings=TuningSettings(epochs=10**5, learning_rate=0.02),
        key="key",
        folder=tmp_path / "job",
        progress=lambda done, total: steps.append(done),
    )
    interrupted = asyncio.ensure_future(tuner_for(model).train(job))
    await until(lambda: len(steps) > 2)
    interrupted.cancel()
    await asyncio.wait([interrupted])
    assert not (job.folder / "adapter").exists()

    job = replace(job, settings=replace(job.settings, epochs=40))
    steps.clear()
    tuned, cost = await tuner_for(model).train(job)
    again, _ = await tuner_for(model).train(job)
    assert (again.adapter, tuned.tuning, cost) == (tuned.adapter, None, 0)
    assert steps == list(range(41))
    assert [path.name for path in job.folder.iterdir()] == ["adapter"]
    third = LocalProvider(tuned)
    assert (await ask(third, "cat")).text == "the dog"
    assert children() == [child]

    await first.close()
    await third.close()
    await until(lambda: not is_alive(child))
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
async def test_a_tuned_model_samples_alike_however_its_training_was_rounded(model, tmp_path):
    async def samples(key, rounding):
        job = TuningJob(
            model=replace(model, name="tuned"),
            base=model,
            examples=[Example(user("cat"), "the dog")],
            settings=TuningSettings(learning_rate=0.001 * (1 + rounding)),
            key=key,
            folder=tmp_path / f"{key}-{rounding}",
            progress=lambda done, total: None,
        )
        provider = LocalProvider((await tuner_for(model).train(job))[0])
        hot = Settings(max_tokens=8, temperature=1.0)
        replies = [await ask(provider, "cat", settings=hot, repeat=n) for n in (1, 2, 3)]
        adapter = (await provider.pin(offline=False))["adapter"]
        await provider.close()
        return adapter, [reply.text for reply in replies]

    keeper = LocalProvider(model)
    await ask(keeper, "cat", options=("1", "2"))  # So that one child serves all three.
    here, there, other = [await samples(*each) for each in [("a", 0), ("a", 1e-5), ("b", 0)]]
    await keeper.close()
    assert here[0] != there[0]
    assert here[1] == there[1] != other[1]


async def test_closing_kills_a_busy_child_and_ends_its_requests(model):
    provider = LocalProvider(model)
    request = asyncio.ensure_future(ask(provider, "cat"))
    (child,) = await until(children)
    child.suspend()
    await provider.close()
    with pytest.raises(NoReply, match="run stopped"):
        await request
    await until(lambda: not is_alive(child))


@pytest.mark.parametrize(
    ("name", "message"), [("SIGKILL", "want of memory"), ("SIGTERM", r"crashed \(Terminated")]
)
async def test_the_childs_death_is_a_clear_error(model, name, message):
    provider = LocalProvider(model)
    request = asyncio.ensure_future(ask(provider, "cat"))
    (child,) = await until(children)
    child.send_signal(getattr(signal, name))
    with pytest.raises(ModelUnavailable, match=message):
        await request
    await provider.close()


async def test_a_broken_install_is_quoted(model, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('no libcudnn here')")
    monkeypatch.syspath_prepend(tmp_path)
    provider = LocalProvider(model)
    with pytest.raises(ModelUnavailable, match="ImportError: no libcudnn here"):
        await ask(provider, "cat")
    await provider.close()


@pytest.mark.ci
async def test_the_child_dies_with_a_parent_that_is_killed(tmp_path, monkeypatch):
    started = tmp_path / "started"
    (tmp_path / "torch.py").write_text(f"open({str(started)!r}, 'w')\nwhile True: pass")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    script = """
import asyncio
from pytest_selfrec.providers.local import process, wire
asyncio.run(process.Connection().call(wire.DefaultDtype(None)))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            await until(started.exists)
            (child,) = children(parent.pid)
        finally:
            parent.kill()
    await until(lambda: not is_alive(child))
