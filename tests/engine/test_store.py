"""What is stored, under which key, and what the store withstands."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from pytest_selfrec.cli import main
from pytest_selfrec.core.errors import SelfrecError, StoreError
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Message, Reply, Request, Settings, Token, Usage
from pytest_selfrec.engine.store import STEPS, Store, model_identity, request_key
from tests.support import direct
from tests.support.project import knowing
from tests.support.server import Answer

MODEL = Model(name="alias", provider="openai-compatible", model="m")
URL = "http://host/v1"


def key(model=MODEL, url=URL, pins=None, **changes):
    request = Request(model=model, messages=(Message("user", "Hello"),))
    return request_key(model_identity(model, url, pins or {}), replace(request, **changes))


def test_all_that_decides_a_reply_is_in_its_key():
    models = {"provider": "openai", "model": "n", "thinking": True, "extra": {"top_p": 0.5}}
    settings = [{"temperature": 1}, {"temperature": 1, "seed": 1}, {"max_tokens": 5}]
    keys = [
        key(),
        *(key(replace(MODEL, **{name: value})) for name, value in models.items()),
        *(key(settings=Settings(**each)) for each in [*settings, {"thinking_tokens": 9}]),
        key(url="http://other/v1"),
        key(pins={"revision": "abc"}),
        key(pins={"dtype": "bfloat16"}),
        key(messages=(Message("system", "Hello"),)),
        key(options=("1", "2")),
        key(repeat=2),
    ]
    assert len(set(keys)) == len(keys)


def test_nothing_else_is():
    assert key(replace(MODEL, name="other", concurrency=3, api_key_env="K")) == key()
    assert key(url="HTTP://user:password@Host:80/v1/") == key()
    assert key(settings=Settings(temperature=0, seed=5)) == key()
    labelled = replace(MODEL, endpoint="pool")
    assert key(labelled, url="http://one") == key(labelled, url="http://two")


def test_a_reply_comes_back_whole(tmp_path):
    reply = Reply(
        text="'); DROP TABLE replies; \x00 \ud800",
        reasoning="why",
        finish="length",
        tokens=(Token("1", -0.1, (("1", -0.1), ("2", float("-inf")))),),
        usage=Usage(5, 3, 2, 1),
        served="m-2026",
    )
    with closing(Store(tmp_path / "odd ?#% name", writable=True)) as store:
        store.put("k", "m", reply)
        assert store.get("k").reply == reply


def test_a_later_schema_is_reached_by_migration(tmp_path, monkeypatch):
    with closing(Store(tmp_path, writable=True)) as store:
        store.put("k", "m", Reply(text="kept"))
    later = [*STEPS, ["CREATE TABLE added (x)"]]
    monkeypatch.setattr(
        "pytest_selfrec.engine.store.STEPS", [*later, ["CREATE TABLE half (x)", "NOT SQL"]]
    )
    with pytest.raises(StoreError):
        Store(tmp_path, writable=True)
    monkeypatch.setattr("pytest_selfrec.engine.store.STEPS", later)
    for writable in (False, True):
        with closing(Store(tmp_path, writable=writable)) as store:
            assert (store.get("k").reply.text, store.execute("SELECT * FROM added")) == ("kept", [])


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 999")


def corrupt(path):
    path.write_bytes(b"not a database" * 500)


def read_only(path):
    """By SQLite's own mark, which binds root too."""
    data = bytearray(path.read_bytes())
    data[18] = 3
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "step"), [(newer, "Upgrade"), (corrupt, "corrupt"), (read_only, "writable")]
)
def test_an_unusable_store_is_explained_and_left_as_it_is(project, spoil, step):
    project.suite(samples=2)
    direct.run(limit=1)
    project.server.calls.clear()
    path = project.path / ".selfrec" / "store.sqlite"
    spoil(path)
    before = path.read_bytes()
    refusal = direct.refusal()
    assert not project.server.calls
    assert str(path) in refusal
    assert step in refusal
    assert path.read_bytes() == before


@pytest.mark.usefixtures("brief")
def test_a_full_disk_stops_the_spending_and_keeps_what_was_stored(project, monkeypatch):
    project.suite(samples=80, models={"a": {"concurrency": 2}, "b": {"concurrency": 2}})
    opened = Store._open_for_writing

    def nearly_full(store):
        db = opened(store)
        db.execute(f"PRAGMA max_page_count = {db.execute('PRAGMA page_count').fetchone()[0] + 4}")
        return db

    with monkeypatch.context() as patch:
        patch.setattr(Store, "_open_for_writing", nearly_full)
        run = project.run()
    assert run.status == 1
    assert "Free some disk space" in run.output
    assert "Traceback" not in run.output
    assert len(project.server.calls) < 200
    assert direct.run().passed
    assert len(project.server.calls) <= 480 + 4


@pytest.mark.usefixtures("brief")
@pytest.mark.ci
def test_two_runs_share_a_store_and_pay_once(project):
    project.suite(samples=40, models={"a": {"concurrency": 2}, "b": {"concurrency": 2}})
    project.server.latency = 0.02
    runs = [project.start(f"--selfrec-report={name}") for name in "xy"]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert set(Counter((call.model, call.prompt) for call in project.server.calls).values()) == {1}
    tables = [(project.path / name / "verdicts.csv").read_text() for name in "xy"]
    assert tables[0] == tables[1]


def test_refresh_asks_again_and_keeps_the_old_replies(project):
    project.suite(samples=1)
    direct.run()
    project.server.calls.clear()
    project.judge = knowing
    run = direct.run(refresh="a")
    assert [call.model for call in project.server.calls] == ["a"] * 3
    assert [run.figure("accuracy", evaluator=name) for name in "ab"] == [1, 0.5]
    assert direct.run().verdicts == run.verdicts
    with closing(Store(project.path / ".selfrec", writable=False)) as store:
        assert store.execute("SELECT count(*) FROM replies") == [(9,)]
    direct.run(refresh="a")
    assert len(project.server.calls) == 6


def test_a_refresh_that_was_cut_short_goes_on(project):
    priced = {"price": {"input": 100, "output": 0}}
    project.suite(samples=20, models={"a": priced, "b": {}})
    direct.run()
    project.server.calls.clear()
    assert not direct.run(refresh="a", budget=0.2).passed
    assert direct.run(refresh="a").passed
    assert len(project.server.calls) == 60


def test_refusals_and_truncations_are_stored(project):
    project.suite(samples=1)
    project.judge = lambda call: Answer("1", finish="refusal" if call.model == "a" else "length")
    assert [direct.run().outcomes for _ in range(2)] == [{"invalid": 4}] * 2
    assert len(project.judged) == 4


@pytest.mark.parametrize("name", ["replies.jsonl", "replies.jsonl.gz"])
def test_a_recording_replays_with_no_store_or_server(project, name):
    suite = project.suite(replay=name)
    with pytest.raises(SelfrecError, match="selfrec record"):
        direct.run(offline=True)
    assert main(["record", str(suite), "--store", "elsewhere"]) == 0
    live = direct.run(store="elsewhere")
    project.server.stop()
    replayed = direct.run(offline=True)
    assert (replayed.passed, replayed.verdicts) == (True, live.verdicts)
    assert not (project.path / ".selfrec").exists()
    project.suite(replay=name, samples=3)
    assert direct.run(offline=True).outcomes["error"] == 4


def test_generate_writes_the_texts_that_a_sweep_would_use(project):
    suite = project.suite(samples=2)
    assert main(["generate", str(suite), "--out", "texts.jsonl"]) == 0
    assert (len(project.server.calls), project.judged) == (4, [])
    project.suite(dataset="texts.jsonl")
    project.judge = knowing
    assert direct.run(store="empty").outcomes == {"hit": 8}
    assert len(project.server.calls) == 4 + 8
