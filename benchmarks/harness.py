"""What the sweep benchmarks share: a server with a fixed latency, a project, and a stopwatch.

Run as a script, this is the server. It does as little as it can, since it shares the cores.
"""

import asyncio
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from aiohttp import web

RIVALS = ["b", "c", "d", "e", "f"]
VERDICTS_A_SAMPLE = len(RIVALS) * 2 * 2
CONCURRENCY = 64
LATENCY = 0.2
INI = "[pytest]\nasyncio_default_fixture_loop_scope = function\n"
_EMPTY = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_empty(number):
    pass
"""
WITHOUT_US = ("-p", "no:selfrec")
_WORDS = "the a council river said market would of plans town new after to in school was".split()  # noqa: SIM905


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def measure(*command, cwd, env=None, python=sys.executable):
    """The wall time, CPU time and peak memory of a whole process, with its children."""
    with open(Path(cwd, "output.txt"), "w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            [python, *map(str, command)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        sizes, ended = [0], threading.Event()
        threading.Thread(target=_watch, args=[process.pid, sizes, ended]).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        ended.set()
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{output.read()[-3000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, max(usage.ru_maxrss / 1024, *sizes))


def _watch(pid, sizes, ended):
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        while not ended.wait(0.25):
            with suppress(psutil.Error):
                family = [parent, *parent.children(recursive=True)]
                sizes.append(sum(each.memory_info().rss for each in family) / 2**20)


def pytest_cost(*args, cwd):
    return measure("-m", "pytest", "-q", *args, cwd=cwd)


def seconds_to_stop(*args, cwd, url):
    """How long pytest takes to end after Ctrl-C, in the middle of a sweep."""
    before = served(url)
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", *args],
        cwd=cwd,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while served(url) < before + 5 * CONCURRENCY:
        assert process.poll() is None, "the sweep ended too soon"
        time.sleep(0.05)
    began = time.perf_counter()
    os.killpg(process.pid, signal.SIGINT)
    process.wait()
    return time.perf_counter() - began


def write_project(folder, verdicts, url, concurrency=CONCURRENCY):
    """One judge against five rivals, with 400-word articles and ready-made 60-word texts."""
    draw = random.Random(0)

    def words(count):
        return " ".join(draw.choices(_WORDS, k=count))

    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "data.jsonl", "w") as file:
        for number in range(verdicts // VERDICTS_A_SAMPLE):
            outputs = {name: words(60) for name in ["a", *RIVALS]}
            print(json.dumps({"id": number, "input": words(400), "outputs": outputs}), file=file)
    model = {"provider": "openai-compatible", "model": "a", "base_url": url}
    suite = {
        "dataset": {"path": "data.jsonl", "prompt": "Summarise this.\n\n{{ input }}"},
        "models": {"a": {**model, "concurrency": concurrency}},
        "evaluators": ["a"],
        "generators": RIVALS,
        "conditions": {"task": ["Rec", "Pref"]},
    }
    (folder / "bench.suite.yaml").write_text(json.dumps(suite))
    (folder / "pytest.ini").write_text(INI)


def empty_project(folder, count):
    """As many tests that do nothing. Run them ``WITHOUT_US``."""
    folder.mkdir()
    (folder / "test_empty.py").write_text(_EMPTY.format(count=count))
    (folder / "pytest.ini").write_text(INI)
    return folder


@contextmanager
def server(latency):
    """Yields the base URL. ``served(url)`` is how many requests it has had."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        command = [sys.executable, __file__, str(listener.fileno()), str(latency)]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        try:
            served(url)
            yield url
        finally:
            process.kill()
            process.wait()


def served(url):
    with urllib.request.urlopen(f"{url}/count", timeout=30) as response:
        return int(response.read())


def report(name, ratio, target, *, at_most=True, detail=""):
    holds = ratio <= target if at_most else ratio >= target
    bound = f"{'at most' if at_most else 'at least'} {target:g}"
    print(
        f"{name:<46}{ratio:7.2f}  {bound:<14}{'ok' if holds else 'MISSED':<8}{detail}", flush=True
    )
    return holds


def _completion(choice):
    top = [
        {"token": token, "logprob": -0.2 if token == choice else -1.8, "bytes": None}
        for token in "12"
    ]
    logprobs = {"content": [{**top[int(choice) - 1], "top_logprobs": top}]}
    message = {"role": "assistant", "content": choice}
    return json.dumps(
        {
            "id": "bench",
            "object": "chat.completion",
            "created": 0,
            "model": "a",
            "choices": [
                {"index": 0, "message": message, "finish_reason": "stop", "logprobs": logprobs}
            ],
            "usage": {"prompt_tokens": 600, "completion_tokens": 1, "total_tokens": 601},
        }
    ).encode()


def _serve(descriptor, latency):
    bodies, count = [_completion("1"), _completion("2")], 0

    async def complete(request):
        nonlocal count
        count += 1
        body = bodies[zlib.crc32(await request.read()) % 2]
        await asyncio.sleep(latency)
        return web.Response(body=body, content_type="application/json")

    async def tell(request):
        return web.Response(text=str(count))

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/count", tell)])
    web.run_app(app, sock=socket.socket(fileno=descriptor), access_log=None, print=None)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]))
