"""Requests that go without the SDK once it has shown how, and headers from the environment."""

from dataclasses import replace

import pytest

from pytest_selfrec.core.errors import MissingKey, ModelUnavailable, TransientError
from pytest_selfrec.providers import transport
from tests.support.hosted import HOSTED, KEY, request_to
from tests.support.server import Fault, Raw

SECRET = "gw-7Hq2LmZ09xVb41Tt"


@pytest.fixture(params=[*HOSTED, "azure", "azure-claude", "vertex"])
def name(request):
    return request.param


@pytest.fixture
def provider(name, connect, monkeypatch):
    """A provider that counts, as ``by_sdk``, the requests that its SDK sends."""
    monkeypatch.setenv("GATEWAY_TOKEN", SECRET)
    made = connect(name, api_key_env="MY_KEY", headers={"X-Gateway": "Token ${GATEWAY_TOKEN}"})
    send, made.by_sdk = made.send, 0

    async def counted(*args):
        made.by_sdk += 1
        return await send(*args)

    made.send = counted
    return made


async def warm_up(provider, **keys):
    for text in ("one", "and two"):
        await provider.complete(request_to(provider, ("system", "Hi."), ("user", text), **keys))


def later(provider, **keys):
    return request_to(provider, ("system", 'Be "brief".'), ("user", "Né 🙂\n\u2028\x00"), **keys)


async def test_a_request_without_the_sdk_is_the_sdks_to_the_byte(provider, server):
    await provider.complete(later(provider, options=("1", "2")))
    await warm_up(provider, options=("1", "2"))
    before = provider.by_sdk
    await provider.complete(later(provider, options=("1", "2")))
    assert provider.by_sdk == before
    assert server.calls[-1].wire == server.calls[0].wire
    assert server.calls[-1].headers["X-Gateway"] == f"Token {SECRET}"


async def test_the_sdk_is_asked_again_in_time_to_renew_a_token(provider, monkeypatch):
    await warm_up(provider)
    monkeypatch.setattr(transport, "_REUSE_SECONDS", 0)
    await provider.complete(later(provider))
    assert provider.by_sdk == 3


async def test_errors_mean_the_same_without_the_sdk_and_hold_no_secret(provider, server):
    await warm_up(provider)
    server.reply = lambda call: Fault(429, retry_after=7)
    with pytest.raises(TransientError) as raised:
        await provider.complete(later(provider))
    assert (raised.value.retry_after, raised.value.throttled) == (7, True)
    server.reply = lambda call: Raw(f"<html>{KEY} and {SECRET[2:]} are refused".encode(), 401)
    with pytest.raises(ModelUnavailable, match=r"\[key\] and \[key\] are") as raised:
        await provider.complete(later(provider))
    assert SECRET[4:] not in str(raised.getrepr(showlocals=True, truncate_locals=False))
    assert provider.by_sdk == 2


async def test_a_redirect_is_left_to_the_sdk(provider, server):
    await warm_up(provider)
    moved = Raw(b"", 307, {"Location": server.calls[0].wire[0]})
    server.reply = lambda call: moved if len(server.calls) < 5 else "2"
    assert (await provider.complete(later(provider))).text == "2"


async def test_each_api_keeps_its_own_path_and_headers(connect, server):
    for name, model in [("openai", "gpt-5.4"), ("anthropic", "claude-sonnet-4-6")]:
        provider = connect(name, model)
        await warm_up(provider, think=True)
        await provider.complete(later(provider))
    assert not server.refused


async def test_half_a_character_is_sent_escaped(provider, server):
    await provider.complete(request_to(provider, ("user", "cut \\\ud83d")))
    assert server.calls[0].prompt == "cut \\\ud83d"


async def test_a_header_whose_variable_is_unset_or_broken_sends_nothing(
    provider, server, monkeypatch
):
    for value, says in [(" ", "Set GATEWAY_TOKEN"), ("a\nb", "GATEWAY_TOKEN holds a character")]:
        monkeypatch.setenv("GATEWAY_TOKEN", value)
        with pytest.raises(MissingKey, match=says):
            await provider.complete(later(provider))
    assert not server.calls


@pytest.mark.parametrize("header", ["Authorization", "authorization"])
async def test_a_header_can_be_a_gateways_only_key(connect, server, header):
    provider = connect("openai-compatible", headers={header: "Basic ${MY_KEY}"})
    await provider.complete(later(provider))
    assert server.calls[0].headers.getall("Authorization") == [f"Basic {KEY}"]
    assert not provider.is_free()


async def test_a_base_url_may_have_a_query(connect, server):
    provider = connect("openai-compatible")
    provider.model = replace(provider.model, base_urls=(f"{server.url()}?api-version=1",))
    await provider.complete(later(provider))
    assert server.calls[0].wire[0].endswith("/v1/chat/completions?api-version=1")
