"""Each model is sent only what it takes, and whatever is left out is said."""

import pytest

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.requests import Settings
from pytest_selfrec.providers.presets import PRESETS
from tests.support.hosted import BATCHING, KEY, provider_of, request_to
from tests.support.server import Answer, Raw

MODELS = {
    "openai": "gpt-4o gpt-5-mini gpt-5.4 gpt-5.2-pro gpt-6-luna gpt-6-astra gpt-6.1-sol o3",
    "anthropic": "claude-3-5-haiku-20241022 claude-3-7-sonnet-20250219 claude-opus-4-20250514 "
    "claude-haiku-4-5 claude-opus-4-6 claude-opus-4-7 claude-opus-5 claude-haiku-5-5 "
    "claude-sonnet-5-5 claude-opus-5-5 claude-sonnet-5-6 claude-fable-5",
    "google": "gemini-2.0-flash gemini-2.5-flash-lite gemini-2.5-pro gemini-3-flash-preview "
    "gemini-3.1-pro-preview gemini-3.8-flash gemini-flash-latest gemma-3-27b-it",
    "together": "Qwen/Qwen2.5-7B-Instruct-Turbo deepseek-ai/DeepSeek-R1 openai/gpt-oss-20b",
}


@pytest.mark.parametrize("name", BATCHING)
async def test_every_model_takes_what_it_is_sent_and_the_cap_is_exact(name, connect, server):
    for model in MODELS[name].split():
        provider = connect(name, model)
        for think in (False, True):
            for settings in ({}, {"temperature": 1.5, "thinking_tokens": 10}):
                turns = ("system", "Judge."), ("user", "Which?")
                request = request_to(provider, *turns, options=("1",), think=think, **settings)
                await provider.complete(request)
                call, said = server.calls[-1], " ".join(provider.unsupported(request.settings))
                assert call.cap == provider.output_cap(request)
                sent = call.body.get("generationConfig", call.body).get("temperature")
                changed = (bool(settings) and sent != 1.5) or "own temperature" in said
                assert ("temperature" in said) == changed, model
    assert not server.refused


@pytest.mark.parametrize(
    ("name", "model", "sent", "says"),
    [
        ("openai", "gpt-5.4", {"reasoning_effort": "none", "temperature": 0}, None),
        ("openai", "gpt-5", {"reasoning_effort": "minimal"}, "minimal effort"),
        ("openai", "o3", {"reasoning_effort": "low"}, "low effort"),
        ("anthropic", "claude-opus-5", {"thinking": {"type": "disabled"}}, None),
        ("anthropic", "claude-sonnet-5-5", {"thinking": {"type": "between_tools"}}, None),
        ("anthropic", "claude-fable-5", {"output_config": {"effort": "low"}}, "low effort"),
        ("google", "gemini-2.5-flash", {"thinkingConfig": {"thinkingBudget": 0}}, None),
        ("google", "gemini-2.5-pro", {"maxOutputTokens": 136}, "128 tokens"),
        ("google", "gemini-3.8-flash", {"maxOutputTokens": 4104}, "low level"),
        ("together", "moonshotai/Kimi-K2.5", {"reasoning": {"enabled": False}}, None),
        ("together", "deepseek-ai/DeepSeek-R1", {"max_tokens": 4104}, "reasons first"),
    ],
)
def test_a_direct_answer_turns_reasoning_off_or_says_that_it_cannot(name, model, sent, says):
    provider = provider_of(name, model, thinking=True)
    request = request_to(provider, think=False, max_tokens=8)
    body = provider.body(request)
    assert sent.items() <= body.get("generationConfig", body).items()
    notes = provider.unsupported(request.settings)
    if says:
        assert says in notes[0]
    else:
        assert (notes, provider.output_cap(request)) == ([], 8)


@pytest.mark.parametrize(
    ("name", "model"),
    [("openai", "gpt-4o"), ("anthropic", "claude-3-5-haiku"), ("google", "gemini-2.0-flash")],
)
def test_a_model_that_cannot_think_says_so(name, model):
    assert "no native reasoning" in provider_of(name, model).unsupported(Settings(think=True))[0]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("openai", "gpt-5.4"),
        ("anthropic", "claude-opus-5"),
        ("google", "gemini-3.8-flash"),
        ("together", "openai/gpt-oss-20b"),
    ],
)
def test_reasoning_effort_is_sent(name, model):
    provider = provider_of(name, model, thinking=True, reasoning_effort="high")
    assert "'high'" in str(provider.body(request_to(provider))).lower()


def test_logprobs_that_a_suite_asks_for_in_vain_are_reported():
    assert "no logprobs" in provider_of("anthropic", logprobs=True).unsupported(Settings())[0]
    provider = provider_of("openai", logprobs=False)
    assert "logprobs" not in provider.body(request_to(provider, options=("1", "2")))


def test_extra_adds_and_removes_fields_and_moves_the_cap():
    provider = provider_of("together", extra={"temperature": None, "max_tokens": 5000, "n": 2})
    request = request_to(provider)
    assert "temperature" not in provider.body(request)
    assert provider.output_cap(request) == 10_000
    provider = provider_of("google", extra={"generationConfig": {"topK": 3}})
    config = provider.body(request_to(provider))["generationConfig"]
    assert config == {"temperature": 0, "maxOutputTokens": 1024, "topK": 3}


async def test_openai_answers_without_a_trace_for_an_unverified_account(connect, server):
    refusal = {"error": {"message": "You must be verified to generate reasoning summaries."}}
    server.reply = lambda call: (
        Raw(refusal, 400) if "summary" in call.body["reasoning"] else Answer("1", reasoning="Hm.")
    )
    provider = connect("openai", "gpt-5", thinking=True)
    reply = await provider.complete(request_to(provider))
    assert (reply.text, reply.reasoning) == ("1", "")
    assert "no traces" in provider.unsupported(Settings())[0]


async def test_a_server_with_a_lower_limit_on_logprobs_is_asked_for_fewer(connect, server):
    refusal = {"error": {"message": "top_logprobs must be between 0 and 5"}}
    server.reply = lambda call: Raw(refusal, 400) if call.body["top_logprobs"] > 5 else "1"
    provider = connect("openai-compatible")
    assert (await provider.complete(request_to(provider, options=("1",)))).tokens


async def test_a_limit_that_allows_no_logprobs_at_all_ends_without_them(connect, server):
    refusal = {"error": {"message": "Requested logprobs is greater than max allowed: 0"}}
    server.reply = lambda call: Raw(refusal, 400) if call.logprobs else "1"
    provider = connect("openai-compatible")
    assert (await provider.complete(request_to(provider, options=("1",)))).text == "1"


@pytest.mark.parametrize("variable", [None, "OTHER_KEY"])
async def test_openais_credentials_never_reach_another_server(
    connect, server, monkeypatch, variable
):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nauthorization: Bearer {KEY}")
    monkeypatch.setenv("OTHER_KEY", "other")
    provider = connect("openai-compatible", api_key_env=variable)
    await provider.complete(request_to(provider))
    headers = server.calls[0].headers
    assert KEY not in str(headers)
    assert headers.get("Authorization") == (variable and "Bearer other")
    assert provider.is_free() == (variable is None)


@pytest.mark.parametrize("preset", PRESETS)
async def test_a_preset_supplies_the_address_and_the_key(preset, connect, server, monkeypatch):
    monkeypatch.setenv(f"{preset.upper()}_API_KEY", "theirs")
    own = preset in ("vllm", "ollama")
    assert provider_of("openai-compatible", preset=preset).url().startswith("https") != own
    provider = connect("openai-compatible", preset=preset, thinking=True)
    for think in (True, False):
        await provider.complete(request_to(provider, think=think))
    on, off = server.calls
    assert on.headers.get("Authorization") == (None if own else "Bearer theirs")
    assert provider.is_free() == own
    assert (on.cap, off.cap) == (5120, 5120 if preset == "xai" else 1024)
    assert ("temperature" in on.body) == (preset != "moonshot")


def test_a_wrong_preset_or_no_address_is_bad_input():
    with pytest.raises(InputError, match="Did you mean 'ollama'"):
        provider_of("openai-compatible", preset="olama")
    with pytest.raises(InputError, match="base_url"):
        provider_of("openai-compatible")


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("google", "GOOGLE_GEMINI_BASE_URL"),
        ("together", "TOGETHER_BASE_URL"),
        ("openai", "OPENAI_BASE_URL"),
    ],
)
async def test_the_sdks_own_variable_gives_the_address(name, variable, server, monkeypatch):
    monkeypatch.setenv(variable, server.url(name).removesuffix("/v1") + "/v1")
    provider = provider_of(name)
    assert provider.url() == server.url(name)
    await provider.complete(request_to(provider))
    await provider.close()
    assert len(server.calls) == 1
