"""The engine's handling of batches, driven as a sweep drives it."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, closing

import pytest

from pytest_selfrec.cli import main
from pytest_selfrec.core.errors import BudgetReached, Deferred, ModelUnavailable, NoReply
from pytest_selfrec.core.models import Model, Price
from pytest_selfrec.core.requests import Message, Request, Settings
from pytest_selfrec.engine.asker import Asker
from pytest_selfrec.engine.batches import Batches
from pytest_selfrec.engine.engine import Engine, EngineOptions
from pytest_selfrec.engine.store import Store
from pytest_selfrec.providers import anthropic
from tests.support.hosted import BATCHING, KEY
from tests.support.server import Answer, Fault

PROMPTS = list("abcdef")
ANSWERS = [prompt.upper() for prompt in PROMPTS]
PRICE = Price(input=1000, output=1000)


class Sweep:
    def __init__(self, store, **options):
        self.engine = Engine(EngineOptions(store=store, **{"batch": True, **options}))
        self.batches = Batches(self.engine)
        self._ask = Asker(self.engine, None, batches=lambda: self.batches)

    async def ask(self, model, prompts=PROMPTS, think=lambda prompt: None):
        """The text or the error for each prompt."""
        requests = [
            Request(
                model=model,
                messages=(Message("user", prompt),),
                settings=Settings(max_tokens=50, think=think(prompt)),
            )
            for prompt in prompts
        ]
        async with asyncio.timeout(60):
            while True:
                results = await asyncio.gather(*map(self._ask, requests), return_exceptions=True)
                if not any(isinstance(result, Deferred) for result in results):
                    return [getattr(result, "text", result) for result in results]
                await self.batches.wave()


@pytest.fixture
def sweep(tmp_path, server):
    server.reply = lambda call: call.prompt.upper()

    @asynccontextmanager
    async def running(**options):
        run = Sweep(tmp_path, **options)
        try:
            yield run
        finally:
            run.batches.close()
            await run.engine.close()

    return running


@pytest.fixture
def model(server):
    def make(provider="openai", name="m", **facts):
        url = (server.url(provider),)
        return Model(name=name, provider=provider, model=name, base_urls=url, price=PRICE, **facts)

    return make


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def abandon(sweep, server, model, *, confirmed=True):
    """Leave a batch pending, as a run that is stopped does; without its id unless confirmed."""
    server.batches.hold = True
    looked = []
    server.batches.before = lambda request: looked.append(len(server.batches.made))
    server.batches.on_create = lambda batch: None if confirmed else Fault("stall")
    async with sweep() as run:
        task = asyncio.create_task(run.ask(model))
        await until(lambda: any(looked) if confirmed else server.batches.made)
        task.cancel()
        await asyncio.wait([task])
        assert run.batches.pending() == 1
    server.batches.on_create = lambda batch: None


@pytest.mark.parametrize("provider", BATCHING)
async def test_only_the_rows_that_failed_are_sent_again(provider, sweep, server, model):
    faults = {"a": 500, "b": "expired", "c": "missing"}
    server.reply = lambda call: (
        Fault(faults.pop(call.prompt)) if call.prompt in faults else call.prompt.upper()
    )
    async with sweep() as run:
        assert await run.ask(model(provider)) == ANSWERS
        assert run.batches.pending() == 0
    sent = [sorted(call.prompt for call in batch.rows.values()) for batch in server.batches.made]
    assert sent == [PROMPTS, ["a", "b", "c"]]


async def test_unknown_and_repeated_ids_give_no_wrong_reply(sweep, server, model):
    def tamper(rows):
        server.batches.tamper = lambda rows: rows
        first, second, third = rows[:3]
        return [(first[0], *second[1:]), ("f" * 64, *third[1:]), third, *rows]

    server.batches.tamper = tamper
    async with sweep() as run:
        assert await run.ask(model()) == ANSWERS
        assert run.engine.store.execute("SELECT count(*) FROM replies") == [(6,)]
    assert [len(batch.rows) for batch in server.batches.made] == [6, 1]


@pytest.mark.parametrize(("kind", "retries", "sent"), [(500, 8, 3), (500, 0, 1), (400, 8, 1)])
async def test_resending_is_bounded(sweep, server, model, kind, retries, sent):
    server.reply = lambda call: Fault(kind) if call.prompt == "a" else "ok"
    async with sweep() as run:
        failed, *rest = await run.ask(model(retries=retries))
    assert isinstance(failed, NoReply)
    assert f"m: HTTP {kind}" in str(failed)
    assert rest == ["ok"] * 5
    assert len(server.batches.made) == sent


@pytest.mark.parametrize(("limit", "value"), [("max_rows", 4), ("max_bytes", 1900)])
async def test_batches_are_split_to_the_limits(sweep, server, model, monkeypatch, limit, value):
    monkeypatch.setattr(anthropic._Batches, limit, value)
    async with sweep() as run:
        assert await run.ask(model("anthropic")) == ANSWERS
    assert [len(batch.rows) for batch in server.batches.made] == [4, 2]


async def test_each_endpoint_has_a_batch_of_its_own(sweep, server, model):
    async with sweep(budget=100) as run:
        assert await run.ask(model(name="gpt-5.4"), think=lambda prompt: prompt < "c") == ANSWERS
    assert sorted(len(batch.rows) for batch in server.batches.made) == [2, 4]


async def test_a_short_queue_takes_the_rows_a_few_at_a_time(sweep, server, model):
    def on_create(batch):
        server.batches.failure = "Enqueued token limit reached." if len(batch.rows) > 2 else None

    server.batches.on_create = on_create
    async with sweep() as run:
        assert await run.ask(model(retries=0)) == ANSWERS
    assert len(server.calls) == 6


@pytest.mark.parametrize("provider", ["google", "openai"])
async def test_a_batch_that_the_queue_refuses_is_halved(sweep, server, model, provider):
    server.batches.queue_rows = 2
    async with sweep() as run:
        assert await run.ask(model(provider)) == ANSWERS
    assert len(server.calls) == 6


async def test_a_queue_that_takes_nothing_stops_the_model(sweep, server, model):
    server.batches.queue_rows = 0
    async with sweep() as run:
        results = await run.ask(model("google", retries=1))
    assert all("No batch was made" in str(result) for result in results)
    assert run.engine.budget.spent == 0


async def test_a_row_that_is_a_fault_fails_and_the_next_run_asks_again(sweep, server, model):
    server.reply = lambda call: Answer("", usage=(0, 0)) if call.prompt == "a" else "fine"
    async with sweep() as run:
        first, second = await run.ask(model(), "ab")
    assert (isinstance(first, NoReply), second) == (True, "fine")
    server.reply = lambda call: "mended"
    async with sweep() as run:
        assert await run.ask(model(), "ab") == ["mended", "fine"]


async def test_the_budget_holds_and_a_larger_one_goes_on(sweep, server, model):
    prompts = [f"p{n}" for n in range(40)]
    server.reply = lambda call: Answer("ok", usage=(50, 50))
    async with sweep(budget=2) as run:
        results = await run.ask(model(), prompts)
    done = results.count("ok")
    assert all(isinstance(result, BudgetReached) for result in results[done:])
    assert 1.7 < done * 0.1 == pytest.approx(run.engine.budget.spent)
    assert sum(server.usage["m"][:2]) / 1000 <= 2
    async with sweep(budget=10) as run:
        assert await run.ask(model(), prompts) == ["ok"] * 40
    assert len(server.calls) == 40


async def test_a_reattached_batch_holds_its_share_of_the_budget(sweep, server, model):
    await abandon(sweep, server, model())
    async with sweep(budget=1.3) as run:
        task = asyncio.create_task(run.ask(model(), [*PROMPTS, "g"]))
        await asyncio.sleep(0.1)
        assert len(server.batches.made) == 1
        server.batches.hold = False
        assert await task == [*ANSWERS, "G"]


@pytest.mark.parametrize("provider", BATCHING)
@pytest.mark.parametrize("fault", ["drop", 500, "broken_json"])
async def test_an_error_after_creation_makes_no_second_batch(provider, fault, sweep, server, model):
    server.batches.on_create = lambda batch: Fault(fault)
    async with sweep() as run:
        assert await run.ask(model(provider)) == ANSWERS
    assert len(server.batches.made) == 1


@pytest.mark.parametrize("provider", BATCHING)
async def test_every_step_survives_a_fault(provider, sweep, server, model):
    seen = Counter()

    def before(request):
        seen[request.match_info.route] += 1
        return Fault(500) if seen[request.match_info.route] == 1 else None

    server.batches.before = before
    async with sweep() as run:
        assert await run.ask(model(provider)) == ANSWERS
    assert len(server.batches.made) == 1


@pytest.mark.parametrize("provider", BATCHING)
async def test_a_run_stopped_before_it_had_the_id_finds_its_batch(provider, sweep, server, model):
    await abandon(sweep, server, model(provider), confirmed=False)
    server.batches.hold = False
    async with sweep() as run:
        assert await run.ask(model(provider)) == ANSWERS
    assert len(server.batches.made) == 1


async def test_an_intent_that_never_reached_the_provider_is_sent_once(sweep, server, model):
    await abandon(sweep, server, model(), confirmed=False)
    server.batches.made.clear()
    server.batches.hold = False
    async with sweep() as run:
        assert await run.ask(model(retries=0)) == ANSWERS
    assert len(server.batches.made) == 1


async def test_someone_elses_batch_of_the_same_size_is_not_taken_or_cancelled(
    sweep, server, model, tmp_path, capsys
):
    await abandon(sweep, server, model("anthropic"), confirmed=False)
    body = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "theirs"}]}
    server.batches.create("anthropic", [(f"r{n}", body) for n in range(6)])
    assert await asyncio.to_thread(main, ["batches", "cancel", "all", f"--store={tmp_path}"]) == 1
    assert "may be someone else's" in capsys.readouterr().out
    server.batches.hold = False
    async with sweep() as run:
        assert await run.ask(model("anthropic")) == ANSWERS
    assert len(server.batches.made) == 2


async def test_a_live_run_waits_for_an_open_batch(sweep, server, model):
    await abandon(sweep, server, model())
    server.batches.hold = False
    async with sweep(batch=False) as run:
        assert "1 open batch" in run.batches.notes()[0]
        assert await run.ask(model(), [*PROMPTS, "g"]) == [*ANSWERS, "G"]
    assert [call.prompt for call in server.calls if not call.batch] == ["g"]


async def test_spent_credit_stops_the_model_and_leaves_nothing_open(sweep, server, model):
    server.batches.before = lambda request: Fault("no_credit")
    async with sweep() as run:
        results = await run.ask(model())
        assert (run.batches.pending(), run.engine.budget.spent) == (0, 0)
    assert all(isinstance(result, ModelUnavailable) for result in results)


async def test_a_batch_out_of_reach_stays_open_until_it_is_forgotten(
    sweep, server, model, tmp_path
):
    await abandon(sweep, server, model())
    server.batches.made.clear()
    server.batches.hold = False
    async with sweep() as run:
        assert "left open" in str((await run.ask(model()))[0])
    assert not server.batches.made
    assert main(["batches", "forget", "b1", f"--store={tmp_path}"]) == 0
    async with sweep() as run:
        assert await run.ask(model()) == ANSWERS


@pytest.mark.parametrize("provider", BATCHING)
async def test_the_command_lists_and_cancels(provider, sweep, server, model, tmp_path, capsys):
    async def command(*words):
        status = await asyncio.to_thread(main, ["batches", *words, f"--store={tmp_path}"])
        return status, "".join(capsys.readouterr())

    await abandon(sweep, server, model(provider))
    batch_id, *cells = (await command())[1].splitlines()[1].split()
    assert cells[:4] == ["m", provider, "6", "$1.17"]
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())
    assert (await command("cancel"))[0] == 2
    assert f"Did you mean {batch_id!r}" in (await command("cancel", batch_id + "x"))[1]
    assert (await command("cancel", batch_id))[0] == 0
    assert server.batches.made[0].state == "cancelled"
    server.batches.hold = False
    async with sweep() as run:
        assert await run.ask(model(provider, retries=0)) == ANSWERS
    assert await command() == (0, "No batch is open.\n")


async def test_a_run_does_not_resubmit_what_is_cancelled_under_it(sweep, server, model, tmp_path):
    def note_the_mark(request):
        if request.path.endswith("cancel"):
            with closing(Store(tmp_path, writable=False)) as store:
                marks.extend(store.execute("SELECT cancelled FROM batches"))

    marks = []
    server.batches.hold, server.batches.before = True, note_the_mark
    async with sweep() as run:
        task = asyncio.create_task(run.ask(model()))
        await until(lambda: run.engine.store.execute("SELECT 1 FROM batches WHERE batch_id = 'b1'"))
        await asyncio.to_thread(main, ["batches", "cancel", "all", f"--store={tmp_path}"])
        assert marks == [(1,)], "the run could see the batch end, and not know why"
        assert "was cancelled" in str((await task)[0])
    assert len(server.batches.made) == 1


async def test_nor_does_a_second_run_that_waits_for_the_first(sweep, server, model, tmp_path):
    await abandon(sweep, server, model())
    async with sweep() as first, sweep() as second:
        tasks = [asyncio.create_task(run.ask(model())) for run in (first, second)]
        await until(lambda: first.batches.pending() and second.batches.pending())
        await asyncio.to_thread(main, ["batches", "cancel", "all", f"--store={tmp_path}"])
        server.batches.hold = False
        for results in await asyncio.gather(*tasks):
            assert "was cancelled" in str(results[0])
    assert len(server.batches.made) == 1


async def test_a_row_that_goes_live_while_the_batch_waits_for_another_is_left_out(
    sweep, server, model, monkeypatch
):
    answers = {"a": asyncio.Event(), "b": asyncio.Event()}
    loop = asyncio.get_running_loop()

    async def reply(call):
        if not call.batch:
            held = asyncio.run_coroutine_threadsafe(answers[call.prompt].wait(), loop)
            await asyncio.wrap_future(held)
        return call.prompt.upper()

    server.reply = reply
    async with sweep(batch=False) as live, sweep() as batched:
        awaited, wait_for = [], batched.engine.locks.wait_for
        monkeypatch.setattr(
            batched.engine.locks, "wait_for", lambda key: awaited.append(key) or wait_for(key)
        )
        b = asyncio.create_task(live.ask(model(), "b"))
        await until(lambda: server.calls)
        every = asyncio.create_task(batched.ask(model(), "abc"))
        await until(lambda: len(awaited) == 3)  # It has its token, found "a" free, and awaits "b".
        a = asyncio.create_task(live.ask(model(), "a"))
        await until(lambda: len(server.calls) == 2)
        answers["b"].set()
        await until(lambda: batched.engine.store.execute("SELECT 1 FROM batches"))
        answers["a"].set()
        assert await asyncio.gather(a, b, every) == [["A"], ["B"], ["A", "B", "C"]]
    assert sorted(call.prompt for call in server.calls) == ["a", "b", "c"]


async def test_a_batch_that_is_on_its_way_does_not_pass_for_never_sent(
    sweep, model, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(anthropic._Batches, "submit", lambda *_: asyncio.Event().wait())
    cancel = ["batches", "cancel", "all", f"--store={tmp_path}"]
    async with sweep() as run:
        task = asyncio.create_task(run.ask(model("anthropic")))
        await until(run.batches.pending)
        assert await asyncio.to_thread(main, cancel) == 1
        assert "not cancelled: a run is still submitting it" in capsys.readouterr().out
        task.cancel()
        await asyncio.wait([task])
    assert await asyncio.to_thread(main, cancel) == 0
    assert "it never reached the provider" in capsys.readouterr().out
