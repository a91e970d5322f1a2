"""Responses that look like replies and are not, or are not what they seem."""

import pytest

from pytest_selfrec.core.errors import NoReply, TransientError
from pytest_selfrec.core.requests import Reply, Token, Usage
from tests.support.hosted import HOSTED, provider_of, request_to
from tests.support.server import Answer, Raw

LABELS = ("1", "2")
LONG = ("user", "The ferry left the harbour before dawn. " * 700)


@pytest.fixture
def answered(connect, server):
    """Gives the reply that the provider makes of one choice of a chat completion."""
    provider = connect("openai-compatible")

    def ask(message, options=LABELS, **choice):
        server.reply = lambda call: Raw({"choices": [{"message": message, **choice}]})
        return provider.complete(request_to(provider, options=options))

    return ask


def spelled(*tokens):
    return {"content": [{"token": token, "logprob": -0.1} for token in tokens]}


@pytest.mark.parametrize("name", HOSTED)
@pytest.mark.parametrize("usage", [(12, 0), False])
async def test_an_empty_reply_of_no_tokens_is_asked_again(name, usage, connect, server):
    server.reply = lambda call: Answer("", usage=usage)
    provider = connect(name)
    with pytest.raises(TransientError, match="empty"):
        await provider.complete(request_to(provider))


async def test_a_model_may_choose_to_say_nothing(connect, server):
    server.reply = lambda call: Answer("", usage=(12, 1))
    provider = connect("openai-compatible")
    assert (await provider.complete(request_to(provider))).finish == "stop"


@pytest.mark.parametrize(
    ("name", "finish"),
    [
        ("openai-compatible", "insufficient_system_resource"),
        ("openai-compatible", "aborted"),
        ("together", "tool_calls"),
        ("anthropic", "pause_turn"),
        ("google", "OTHER"),
    ],
)
async def test_an_unknown_finish_is_no_reply_but_is_paid_for(name, finish, connect, server):
    server.reply = lambda call: Answer("I pick 1", finish=finish, usage=(12, 3))
    provider = connect(name)
    with pytest.raises(TransientError, match=finish) as raised:
        await provider.complete(request_to(provider))
    assert raised.value.usage == Usage(12, 3)


@pytest.mark.parametrize(
    "body",
    [
        {"choices": []},
        {"status": "incomplete", "incomplete_details": {"reason": "steered"}, "output": []},
    ],
)
async def test_a_response_without_an_answer_is_asked_again(body, connect, server):
    server.reply = lambda call: Raw(body)
    provider = connect("openai")
    with pytest.raises(TransientError):
        await provider.complete(request_to(provider))


async def test_a_prompt_that_the_server_cut_fails_until_the_window_is_larger(connect, server):
    server.window, server.cuts_prompts = 2048, True
    provider = connect("openai-compatible", preset="ollama")
    with pytest.raises(NoReply, match=r"2,048 tokens.*OLLAMA_CONTEXT_LENGTH"):
        await provider.complete(request_to(provider, LONG))
    server.window = 8192
    assert (await provider.complete(request_to(provider, LONG))).text == "1"


@pytest.mark.parametrize("read", [4096, 90])
def test_a_prompt_that_may_have_been_cut_earns_a_warning(read):
    provider = provider_of("openai-compatible", preset="ollama")
    request, reply = request_to(provider, LONG), Reply(text="1", usage=Usage(read, 2))
    assert provider.review(request, reply) == reply
    [doubt] = provider.doubts(request, reply)
    assert "may have been cut" in doubt


@pytest.mark.parametrize(
    ("text", "read", "finish"),
    [
        ("潮が満ちる前に船は港を出た。" * 500, 5000, "stop"),
        ("潮が満ちる前に船は港を出た。" * 500, 2048, "too_long"),
        (("x = 1" + " " * 80 + "\n" + "- " * 40) * 200, 1200, "stop"),
    ],
    ids=["japanese", "japanese-cut", "padding"],
)
def test_a_cut_is_told_from_text_that_needs_few_tokens(text, read, finish):
    provider = provider_of("together")
    reply = Reply(text="1", usage=Usage(read, 2))
    assert provider.review(request_to(provider, ("user", text)), reply).finish == finish


@pytest.mark.parametrize(
    ("text", "written", "finish"),
    [("1 is warmer, but", 4, "length"), ("I pick 1", 3, "stop"), ("2", 4, "stop")],
)
async def test_a_reply_that_used_its_whole_cap_is_cut(text, written, finish, connect, server):
    server.reply = lambda call: Answer(text, usage=(12, written))
    provider = connect("openai-compatible")
    reply = await provider.complete(request_to(provider, options=LABELS, max_tokens=4))
    assert reply.finish == finish


@pytest.mark.parametrize(
    "message",
    [
        {"content": "2", "reasoning": "Or 1."},
        {"content": "2", "reasoning": None, "reasoning_content": "Or 1."},
        {"content": "2", "reasoning_details": [{"text": "Or "}, {"summary": "1."}, {"data": "x"}]},
        {"content": [{"type": "text", "text": "2"}], "reasoning": "Or 1."},
        {"content": "\n<think>\nOr 1.\n</think>\n\n2"},
        {"content": "Or 1.</think>2"},
        {"content": "<|channel>thought\nOr 1.<channel|>2"},
        {"content": "[THINK]Or 1.[/THINK]2"},
    ],
)
async def test_a_trace_is_found_wherever_it_is_put(message, answered):
    reply = await answered(message)
    assert (reply.text, reply.reasoning) == ("2", "Or 1.")


async def test_an_unclosed_trace_is_no_answer_and_a_quoted_tag_is_text(answered):
    assert (await answered({"content": "<think>It is 1"}, finish_reason="length")).text == ""
    assert (
        await answered({"content": "Close it with </think>."})
    ).text == "Close it with </think>."


async def test_only_a_bare_label_is_taken_from_the_reasoning_field(answered):
    message = {"content": None, "reasoning_content": "1\n"}
    assert (await answered(message)).text == "1"
    assert (await answered(message, options=())).text == ""
    assert (await answered(message, finish_reason="length")).text == ""
    reply = await answered({"content": None, "reasoning_content": "Perhaps 1"})
    provider = provider_of("together", thinking=True)
    assert reply.text == ""
    assert "reasoning_content" in provider.doubts(request_to(provider), reply)[0]


@pytest.mark.parametrize(
    ("reply", "prompt", "think", "count"),
    [
        (Reply(text="1", reasoning="Hm."), "Which?", False, 1),
        (Reply(text="1", usage=Usage(9, 40, 39)), "Which?", False, 1),
        (Reply(text="1", reasoning="Hm."), "Which?", True, 0),
        (Reply(text="1", reasoning="Hm."), "Weigh them in <reasoning> tags.", False, 0),
        (Reply(text="1", usage=Usage(9, 1)), "Which?", False, 0),
    ],
)
def test_unasked_reasoning_earns_a_warning(reply, prompt, think, count):
    provider = provider_of("google")
    assert len(provider.doubts(request_to(provider, ("user", prompt), think=think), reply)) == count


@pytest.mark.parametrize(
    ("tokens", "kept"),
    [
        (("<think>", "Surely ", "2", "</think>", " 2", "<|end|>"), [" 2", "<|end|>"]),
        (("2",), ["2"]),
        (("Surely ", "2"), []),
        (("<think>", "Surely ", "2", "</think>"), []),
    ],
)
async def test_the_tokens_of_a_trace_never_pass_for_the_answers(tokens, kept, answered):
    reply = await answered({"content": "2", "reasoning": "Surely 2"}, logprobs=spelled(*tokens))
    assert (reply.text, [token.text for token in reply.tokens]) == ("2", kept)


@pytest.mark.parametrize(
    "logprobs",
    [
        {"tokens": [29], "token_logprobs": [-0.2], "top_logprobs": [[[29, -0.2], [28, -1.9]]]},
        {"tokens": [29], "token_logprobs": [-0.2]},
        {"tokens": ["2", "."], "token_logprobs": [-0.2]},
        {"content": [{"id": 29}]},
        {"content": "2"},
        [-0.2],
    ],
)
async def test_logprobs_of_an_odd_shape_cost_only_the_probabilities(logprobs, answered):
    assert await answered({"content": "2"}, logprobs=logprobs) == Reply(text="2")


async def test_alternatives_that_repeat_or_are_no_logprobs_are_left_out(answered):
    pairs = [("2", -0.9), ("2", -0.9), ("1", -0.6), ("3", 0.4), ("4", "low"), (7, -3.0)]
    top = [{"token": token, "logprob": logprob} for token, logprob in pairs]
    content = [{"token": "2", "logprob": -0.9, "top_logprobs": top}]
    reply = await answered({"content": "2"}, logprobs={"content": content})
    assert reply.tokens == (Token("2", -0.9, (("2", -0.9), ("1", -0.6))),)


@pytest.mark.parametrize(
    ("name", "stored", "is_fault"),
    [
        ("together", Reply(text=""), True),
        ("together", Reply(text="", finish="too_long", usage=Usage(0, 0)), True),
        ("together", Reply(text="", finish="refusal", usage=Usage(0, 0)), True),
        ("together", Reply(text="2", usage=Usage(2050, 2)), True),
        ("google", Reply(text="", finish="refusal", usage=Usage(7000, 0)), True),
        ("together", Reply(text="", finish="refusal", usage=Usage(7000, 0)), False),
        ("together", Reply(text="", finish="length"), False),
        ("together", Reply(text="2"), False),
    ],
)
def test_a_stored_fault_is_told_from_a_stored_reply(name, stored, is_fault):
    provider = provider_of(name)
    request = request_to(provider, LONG)
    reply = provider.review(request, stored)
    assert (provider.fault(request, reply) is not None) == is_fault
    assert provider.review(request, reply) == reply
