"""The batch interface of each provider, through its real SDK."""

import time

import pytest

from pytest_selfrec.core.errors import ModelUnavailable, NoReply, TransientError
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.providers.base import BatchIntent
from tests.support.hosted import BATCHING, request_to
from tests.support.server import Answer, Fault


@pytest.fixture(params=BATCHING)
def provider(request, connect):
    return connect(request.param)


def prepare(provider, *prompts, token="selfrec-1"):
    requests = {digest(p): request_to(provider, ("user", p), options=("1",)) for p in prompts}
    rows = [provider.batches().row(row_id, request) for row_id, request in requests.items()]
    return BatchIntent(token=token, created=time.time(), row_ids=tuple(requests)), rows


async def run(provider, *prompts):
    api = provider.batches()
    batch_id = await api.submit(*prepare(provider, *prompts))
    assert await api.has_ended(batch_id)
    return dict(await api.results(batch_id))


async def test_shuffled_rows_give_the_replies_of_live_requests(provider, server):
    server.reply = lambda call: Answer(f"{call.prompt}\u2028!", top={call.prompt: 0.9})
    results = await run(provider, *"abcdef")
    assert list(results) != [digest(prompt) for prompt in "abcdef"]
    for prompt in "abcdef":
        live = await provider.complete(request_to(provider, ("user", prompt), options=("1",)))
        assert results[digest(prompt)] == live


async def test_each_row_has_its_own_outcome(provider, server):
    server.reply = lambda call: Fault(int(call.prompt) if call.prompt == "500" else call.prompt)
    kinds = ("500", "expired", "missing", "bad_request", "too_long", "no_credit")
    results = await run(provider, *kinds)
    failed, expired, missing, bad, long, broke = (results.get(digest(kind)) for kind in kinds)
    assert isinstance(failed, TransientError)
    assert isinstance(expired, TransientError)
    assert missing is None
    assert isinstance(bad, NoReply)
    assert not isinstance(bad, TransientError)
    assert "prompt too long" in str(long)
    assert isinstance(broke, ModelUnavailable)


async def test_a_batch_is_pending_until_it_ends_or_is_cancelled(provider, server):
    server.batches.hold = True
    api = provider.batches()
    batch_id = await api.submit(*prepare(provider, "a"))
    assert not await api.has_ended(batch_id)
    await api.cancel(batch_id)
    assert await api.has_ended(batch_id)
    assert await api.results(batch_id) == []


async def test_a_batch_whose_id_was_lost_is_found_among_others(provider, server):
    api = provider.batches()
    intent, rows = prepare(provider, "a", "b")
    assert await api.find(intent) == []
    server.batches.on_create = lambda batch: Fault("drop")
    with pytest.raises(TransientError):
        await api.submit(intent, rows)
    server.batches.on_create = lambda batch: None
    for other in "wxyz":
        await api.submit(*prepare(provider, other, token=other))
    assert len(server.batches.made) == 5
    [found] = await api.find(intent)
    assert found.endswith("b1")


async def test_the_same_rows_sent_again_are_found_again(provider, server):
    api = provider.batches()
    await api.submit(*prepare(provider, "a"))
    intent, rows = prepare(provider, "a", token="selfrec-2")
    assert await api.submit(intent, rows) in await api.find(intent)


@pytest.mark.parametrize("name", ["openai", "together", "google"])
async def test_a_batch_that_fails_as_a_whole_says_why(name, connect, server):
    server.batches.failure = "Enqueued token limit reached."
    [error] = (await run(connect(name), "a")).values()
    assert "Enqueued token limit" in str(error)


async def test_openai_batches_reasoning_requests_at_their_own_endpoint(connect, server):
    server.reply = lambda call: Answer("1", reasoning="Hm.")
    [reply] = (await run(connect("openai", "gpt-5", thinking=True), "a")).values()
    assert (reply.text, reply.reasoning) == ("1", "Hm.")
