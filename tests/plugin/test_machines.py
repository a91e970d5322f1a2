"""Shards, and workers on other machines."""

import os
import shutil
import socket
import subprocess
import sys
import zlib
from collections import Counter
from contextlib import ExitStack

import pytest

from pytest_selfrec.cli import main
from tests.support import direct
from tests.support.project import read_csv

GATE = {"metric": "accuracy", "min": 0.99}


@pytest.fixture
def sweep(project):
    project.suite(samples=11, conditions={"format": ["PW", "IND"]}, gates=[GATE])
    project.judge = lambda call: str(zlib.crc32(call.prompt.encode()) % 2 + 1)
    return project


def run_shard(number, **keywords):
    """Run one of three shards on a store of its own, and name the folder of its verdicts."""
    run = direct.run(shard=(number, 3), store=f"store-{number}", **keywords)
    return run.keep(f"shard-{number}")


def test_three_shards_merge_to_the_figures_of_one_run(sweep, capsys):
    last = sweep.run("--selfrec-shard=3/3", "--selfrec-store=store-3", "--selfrec-brief")
    assert last.status == 0
    shards = [str(last.report), run_shard(1), run_shard(2)]
    assert set(Counter((call.model, call.prompt) for call in sweep.server.calls).values()) == {1}
    folders = shards + [f"store-{n}" for n in (1, 2, 3)]
    capsys.readouterr()
    assert main(["merge", *folders, "--out", "whole"]) == 1
    said = capsys.readouterr().out
    sweep.server.calls.clear()
    single = sweep.run()
    assert not sweep.server.calls, "the merged store has every reply"
    assert read_csv("whole/summary.csv") == read_csv(single.report / "summary.csv")
    assert len(read_csv("whole/verdicts.csv")) == len(single.verdicts)
    assert single.manifest["gates"][0]["message"] in said


def test_a_missing_repeated_or_mismatched_shard_is_named(sweep, capsys):
    one, two = (run_shard(number) for number in (1, 2))
    other = run_shard(3, limit=9)
    for folders, said in [
        ([one, two], "Shard 3/3 is missing"),
        ([one, two, two], "both shard 2/3"),
        ([one, two, other], f"The shard {other} differs from {one} in the cases"),
    ]:
        assert main(["merge", *folders, "--out", "whole"]) == 2
        assert said in capsys.readouterr().err
    assert not os.path.exists("whole")


@pytest.mark.slow
def test_a_shard_with_no_sample_still_merges(project):
    project.suite(samples=2)
    empty = project.run("--selfrec-shard=3/3")
    assert (empty.status, empty.verdicts) == (0, [])
    shards = [run_shard(1), run_shard(2), str(empty.report)]
    assert main(["merge", *shards, "--out", "whole"]) == 0
    assert len(read_csv("whole/verdicts.csv")) == 8


SOCKET_WORKER = """
import socket, sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
socketserver.startserver(socket.socket(fileno=int(sys.argv[1])))
"""


@pytest.mark.usefixtures("brief")
@pytest.mark.slow
def test_socket_workers_need_no_key_or_store(project, monkeypatch, tmp_path_factory):
    keyed = {"api_key_env": "MY_KEY", "price": {"input": 1, "output": 1}}
    project.suite(samples=6, models={"a": keyed, "b": keyed}, gates=[{**GATE, "min": 0}])
    project.judge = lambda call: str(zlib.crc32(call.prompt.encode()) % 2 + 1)
    elsewhere = tmp_path_factory.mktemp("remote") / "copy"
    shutil.copytree(project.path, elsewhere)
    with ExitStack() as stack:
        specs = []
        for _ in range(2):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            command = [sys.executable, "-c", SOCKET_WORKER, str(listener.fileno())]
            worker = subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=elsewhere)
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            specs += ["--tx", f"socket=127.0.0.1:{listener.getsockname()[1]}//chdir={elsewhere}"]
        monkeypatch.setenv("MY_KEY", "secret")
        remote = project.run("--dist=load", "--selfrec-store=remote", *specs)
    assert remote.status == 0, remote.output
    assert remote.verdicts == direct.run().verdicts
    assert not (elsewhere / "remote").exists()
