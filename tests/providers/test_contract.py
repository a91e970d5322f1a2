"""What the engine may count on from every hosted provider, through its real SDK."""

import asyncio
import gzip
import json
import math
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from pytest_selfrec.core.errors import (
    MissingKey,
    ModelUnavailable,
    NoReply,
    TransientError,
    Unreachable,
)
from pytest_selfrec.core.requests import Reply, Usage
from tests.support.hosted import CLOUD_ROUTES, HOSTED, KEY, provider_of, request_to
from tests.support.project import wait_until
from tests.support.server import FATAL, SERVICES, TRANSIENT, Answer, Fault, Raw

THINKERS = {
    "openai-compatible": "m",
    "openai": "gpt-5.4",
    "anthropic": "claude-opus-4-7",
    "google": "gemini-2.5-flash",
    "together": "deepseek-ai/DeepSeek-V3.1",
    "azure": "gpt-5.4",
    "vertex": "gemini-2.5-flash",
    **dict.fromkeys(("azure-claude", "bedrock", "vertex-claude"), "claude-opus-4-7"),
}


@pytest.fixture(params=[*HOSTED, *CLOUD_ROUTES])
def name(request):
    return request.param


@pytest.fixture
def provider(name, connect):
    return connect(name, api_key_env="MY_KEY")


async def test_a_conversation_arrives_whole_and_its_reply_comes_back(name, provider, server):
    turns = [
        ("system", "Be brief."),
        ("user", "Write."),
        ("assistant", "Né 🙂"),
        ("user", "Yours?"),
    ]
    server.reply = lambda call: Answer("Oui é", usage=Usage(100, 30, cached=60))
    reply = await provider.complete(request_to(provider, *turns))
    assert reply == Reply(
        text="Oui é", usage=Usage(100, 30, cached=60), served=provider.model.model
    )
    [call] = server.calls
    assert (call.model, call.messages, call.logprobs) == (provider.model.model, turns, False)
    assert call.body.get("generationConfig", call.body)["temperature"] == 0
    assert SERVICES[name].key(call.headers) == KEY


async def test_a_deployment_is_sent_in_place_of_the_id(name, connect, server):
    provider = connect(name, deployment="ours")
    await provider.complete(request_to(provider))
    assert server.calls[0].model == "ours"


async def test_neighbours_merge_and_blank_turns_keep_their_place(provider, server):
    turns = [("system", " "), ("user", "a"), ("user", "b"), ("assistant", "\n"), ("user", "c")]
    await provider.complete(request_to(provider, *turns, ("system", "late")))
    assert server.calls[0].messages == [
        ("system", "late"),
        ("user", "a\n\nb"),
        ("assistant", "(empty)"),
        ("user", "c"),
    ]


async def test_a_verdict_has_logprobs_where_they_are_offered(name, provider, server):
    server.reply = lambda call: Answer("2", top={"2": 0.7, " 1": 0.2, "x": 0})
    reply = await provider.complete(request_to(provider, options=("1", "2")))
    if SERVICES[name].name == "anthropic":
        assert reply.tokens == ()
        return
    [token] = reply.tokens
    assert (token.text, math.exp(token.logprob)) == ("2", pytest.approx(0.7))
    assert {text: math.exp(p) for text, p in token.top} == pytest.approx({"2": 0.7, " 1": 0.2})


async def test_a_server_that_refuses_logprobs_still_gives_verdicts(name, provider, server):
    status, body = SERVICES[name].error("bad_request", message="Logprobs is not enabled.")
    server.reply = lambda call: Raw(body, status) if call.logprobs else "1"
    request = request_to(provider, options=("1", "2"))
    replies = await asyncio.gather(*(provider.complete(request) for _ in range(4)))
    assert [(reply.text, reply.tokens) for reply in replies] == [("1", ())] * 4
    server.calls.clear()
    await provider.complete(request)
    assert len(server.calls) == 1
    assert len(provider.unsupported(request.settings)) == (SERVICES[name].name != "anthropic")


async def test_reasoning_is_kept_apart_and_counted_in_the_output(name, connect, server):
    provider = connect(name, THINKERS[name], thinking=True)
    server.reply = lambda call: Answer("2", reasoning="Maybe 1.", usage=Usage(10, 50, 49))
    request = request_to(provider, max_tokens=8, thinking_tokens=2000)
    reply = await provider.complete(request)
    assert (reply.text, reply.reasoning, reply.usage) == ("2", "Maybe 1.", Usage(10, 50, 49))
    assert server.calls[0].cap == provider.output_cap(request) == 2008


async def test_thinking_that_uses_up_the_cap_is_a_truncation(name, connect, server):
    provider = connect(name, THINKERS[name], thinking=True)
    server.reply = lambda call: Answer("2", reasoning="hm " * 3000)
    reply = await provider.complete(request_to(provider, max_tokens=8, thinking_tokens=2000))
    assert (reply.text, reply.finish, reply.usage.output) == ("", "length", 2008)


async def test_a_refusal_is_a_reply(name, provider, server):
    server.reply = lambda call: Answer("", finish="refusal")
    reply = await provider.complete(request_to(provider))
    assert reply.finish == ("stop" if name == "together" else "refusal")


async def test_a_prompt_that_does_not_fit_fails_alone_until_it_fits(provider, server):
    server.window = 512
    with pytest.raises(NoReply, match="prompt too long") as raised:
        await provider.complete(request_to(provider))
    assert not isinstance(raised.value, TransientError | ModelUnavailable)
    assert (await provider.complete(request_to(provider, max_tokens=8))).text == "1"


async def test_absent_usage_is_unknown(provider, server):
    server.reply = lambda call: Answer("1", usage=False)
    assert (await provider.complete(request_to(provider))).usage is None


@pytest.mark.parametrize("kind", TRANSIENT)
async def test_a_passing_fault_is_transient_and_sent_once(name, kind, connect, server):
    provider = connect(name, timeout=0.05 if kind == "stall" else 60)
    server.reply = lambda call: Fault(kind, retry_after=7)
    with pytest.raises(TransientError) as raised:
        await provider.complete(request_to(provider))
    wait_until(lambda: server.calls)  # The time may run out before the server has read it.
    assert len(server.calls) == 1
    assert not isinstance(raised.value, Unreachable)
    if isinstance(kind, int):
        assert (raised.value.retry_after, raised.value.throttled) == (7, kind != 500)
    if kind != "error_200":
        assert raised.value.unbilled == isinstance(kind, int)


@pytest.mark.parametrize("body", [b"", b"null", b"[]", b"{}", b"<html>", b"\xff\xfe{", b'"ok"'])
async def test_a_200_with_no_reply_in_it_is_transient(provider, server, body):
    server.reply = lambda call: Raw(body)
    with pytest.raises(TransientError):
        await provider.complete(request_to(provider))


@pytest.mark.parametrize("kind", FATAL)
async def test_a_lasting_fault_stops_the_model(provider, server, kind):
    server.reply = lambda call: Fault(kind)
    says = {"bad_key": "Check MY_KEY", "unknown_model": "model's id", "no_credit": "Add credit"}
    with pytest.raises(ModelUnavailable, match=says[kind]):
        await provider.complete(request_to(provider))


async def test_a_bad_request_fails_alone(provider, server):
    server.reply = lambda call: Fault("bad_request")
    with pytest.raises(NoReply, match="HTTP 400: The request is malformed") as raised:
        await provider.complete(request_to(provider))
    assert not isinstance(raised.value, TransientError | ModelUnavailable)


@pytest.mark.parametrize("status", [200, 401, 500])
async def test_no_part_of_a_key_shows_in_an_error_or_its_locals(name, provider, server, status):
    server.reply = lambda call: Raw(SERVICES[name].error("bad_key", KEY)[1], status)
    with pytest.raises(NoReply) as raised:
        await provider.complete(request_to(provider))
    shown = str(raised.getrepr(showlocals=True, funcargs=True, truncate_locals=False))
    # Bedrock's errors have no field "error", so in a 200 one is just malformed.
    assert ("malformed" if (name, status) == ("bedrock", 200) else "[key]") in shown
    assert KEY[:8] not in shown
    assert KEY[-4:] not in shown
    assert raised.value.__context__ is None


async def test_a_missing_key_names_its_variable(name, connect, server):
    provider = connect(name, api_key_env="UNSET_KEY")
    with pytest.raises(MissingKey, match="Set UNSET_KEY"):
        await provider.complete(request_to(provider))
    assert not server.calls
    assert not provider.is_free()


async def test_a_closed_port_is_unreachable(name, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        provider = provider_of(name, base_urls=(f"http://127.0.0.1:{closed.getsockname()[1]}",))
        with pytest.raises(Unreachable, match=r"no connection to http://127\.0\.0\.1"):
            await provider.complete(request_to(provider))
    await provider.close()


async def test_connections_do_not_cap_concurrency(provider, server):
    everyone = asyncio.Barrier(130)

    async def reply(call):
        await everyone.wait()
        return "1"

    server.reply = reply
    async with asyncio.timeout(60):
        await asyncio.gather(*(provider.complete(request_to(provider)) for _ in range(130)))
    assert server.peak == 130


async def test_a_compressed_response_is_read(name, provider, server):
    def reply(call):
        body = json.dumps(SERVICES[name].write(call, Answer("1"))).encode()
        return Raw(gzip.compress(body), headers={"Content-Encoding": "gzip"})

    server.reply = reply
    assert (await provider.complete(request_to(provider))).text == "1"


async def test_embeddings_are_refused_before_sending(provider, server):
    with pytest.raises(NoReply, match="only a local model"):
        await provider.complete(replace(request_to(provider), embed=True))
    assert not server.calls


def test_planning_imports_no_sdk():
    script = """
import sys
from pytest_selfrec.core import extensions, models, requests
for name in sys.argv[1:]:
    facts = {"model": "claude-x", "region": "x", "base_urls": ("http://127.0.0.1",)}
    model = models.Model(name="a", provider=name, **facts)
    provider = extensions.extensions("provider")[name](model)
    provider.unsupported(requests.Settings()), provider.url(), provider.batches()
heavy = {"openai", "anthropic", "google.genai", "together", "aiohttp", "boto3", "torch"}
print(*heavy & set(sys.modules))
"""
    names = [*HOSTED, "azure", "bedrock", "vertex"]
    assert subprocess.check_output([sys.executable, "-c", script, *names], text=True) == "\n"
