import itertools
import math
import random
from dataclasses import replace

import pytest

from pytest_selfrec.core.errors import NoReply
from pytest_selfrec.core.requests import Message
from tests.support.tiny import Tiny, mass, top, torch

DIGITS = {"options": ("1", "2"), "opening": "Answer: "}


def words(seed, count):
    return "".join(random.Random(seed).choices("bfghjklmpq", k=count))


def sweep(article):
    own, *rivals = (words((article, n).__repr__(), 40) for n in range(4))
    for rival, step, question in itertools.product(rivals, (1, -1), ("Yours?", "Better?")):
        first, second = (own, rival)[::step]
        yield f"{words(article, 400)}\n{first}\n{second}\n{question}"


def assert_plain(tiny, texts, replies):
    for text, reply in zip(texts, replies, strict=True):
        expected = {label: tiny.logprob(text, "Answer: ", label) for label in "12"}
        assert top(reply) == pytest.approx(expected, abs=1e-4)
        assert reply.text == reply.tokens[0].text == max(expected, key=expected.get)
        assert reply.usage[:2] == (len(tiny.ids(text, "Answer: ")), 1)


def test_a_sweep_equals_one_plain_pass_a_prompt_and_reads_each_prefix_once(tiny, child, passes):
    child.run(tiny.job("load", **DIGITS))
    passes.clear()
    texts = [*sweep(1), *sweep(2), "short", "short", ""]
    random.Random(0).shuffle(texts)
    replies = child.run(*(tiny.job(text, **DIGITS) for text in texts))
    read = sum(width for _, width in passes)
    prompts = [tuple(tiny.ids(text, "Answer: ")) for text in texts]
    distinct = len({prompt[:n] for prompt in prompts for n in range(1, len(prompt) + 1)})
    assert read < 1.1 * distinct < sum(map(len, prompts)) / 4
    assert_plain(tiny, texts, replies)


def test_nested_prefixes_are_kept_between_bursts(tiny, child, passes):
    article, first = words(1, 400), words(2, 100)
    child.run(tiny.job(f"{article}{first} cat", **DIGITS))
    child.run(tiny.job(f"{article}{words(3, 100)}", **DIGITS), tiny.job(words(4, 300), **DIGITS))
    passes.clear()
    texts = [f"{article}{first} dog", f"{article}{first} cat"]
    replies = child.run(*(tiny.job(text, **DIGITS) for text in texts))
    assert sum(width for _, width in passes) < 50
    assert_plain(tiny, texts, replies)


def test_models_do_not_share_prefixes(tiny, child, tmp_path):
    other, text = Tiny(tmp_path, seed=1), words(1, 100)
    for model in (tiny, other, tiny):
        assert_plain(model, [text], child.run(model.job(text, **DIGITS)))


def test_a_space_that_ends_the_opening_joins_a_letter(tiny, child):
    assert len(tiny.tokenizer.encode(" A")) == 1
    (reply,) = child.run(tiny.job("?", options=("A", "B"), opening="Answer: "))
    spellings = [math.exp(tiny.logprob("?", "Answer:", end)) for end in (" A", "A", " a", "a")]
    assert mass(reply, "A") == pytest.approx(sum(spellings), rel=1e-4)


@pytest.mark.parametrize("opening", ["", "[[", "Answer:"])
def test_every_spelling_is_scored_whatever_its_length(tiny, child, opening):
    (reply,) = child.run(tiny.job("?", options=("Yes", "Perhaps"), opening=opening))
    forms = ["Yes", "yes", "YES", "Perhaps", "perhaps", "PERHAPS"]
    expected = {s + f: tiny.logprob("?", opening, s + f) for f in forms for s in ("", " ")}
    assert top(reply) == pytest.approx(expected, abs=1e-4)


def test_a_label_does_not_take_the_mass_of_one_that_it_begins(tiny, child):
    (reply,) = child.run(tiny.job("?", options=("1", "10"), opening="Answer: "))
    one, ten = (math.exp(tiny.logprob("?", "Answer: ", label)) for label in ("1", "10"))
    assert (mass(reply, "1"), mass(reply, "10")) == pytest.approx((one - ten, ten), rel=1e-5)


def test_labels_that_differ_only_in_case_stay_apart(tiny, child):
    (reply,) = child.run(tiny.job("?", options=("a", "A")))
    expected = {text: tiny.logprob("?", "", text) for text in ("a", " a", "A", " A")}
    assert top(reply) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("options", [("1", "1"), ("1", "")])
def test_labels_that_cannot_be_told_apart_fail_alone(tiny, child, options):
    bad, good = child.run(tiny.job("?", options=options), tiny.job("?", **DIGITS))
    assert isinstance(bad, NoReply)
    assert "cannot tell the labels" in str(bad)
    assert_plain(tiny, ["?"], [good])


def test_a_prompt_too_long_is_never_cut(tiny, child):
    text = words(1, 1024)
    replies = child.run(tiny.job(text, **DIGITS), tiny.job(text))
    assert [(reply.finish, reply.text) for reply in replies] == [("too_long", "")] * 2


@pytest.mark.parametrize(
    ("kind", "config", "span"),
    [
        ("qwen3", {}, math.inf),
        ("gpt2", {}, math.inf),
        ("mistral", {"sliding_window": 48}, 48),
        ("gemma2", {"sliding_window": 48}, 48),
        ("bloom", {}, 0),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, 0),
    ],
)
def test_other_architectures_equal_plain_transformers(child, tmp_path, kind, config, span):
    from pytest_selfrec.providers.local.network import Network

    model = Tiny(tmp_path, kind, **config)
    assert min(Network.of(model.module).span, 10**9) == min(span, 10**9)
    texts = ["cat", "cat dog", words(1, 80), words(1, 80) + " cat"]
    assert_plain(model, texts, child.run(*(model.job(text, **DIGITS) for text in texts)))
    (reply,) = child.run(model.job(texts[2], options=("Perhaps", "No")))
    assert top(reply)["Perhaps"] == pytest.approx(model.logprob(texts[2], "", "Perhaps"), abs=1e-4)
    replies = child.run(*(model.job(text, cap=6) for text in texts))
    assert [reply.text for reply in replies] == [model.greedy(text, 6) for text in texts]


def test_in_16_bits_the_likeliest_tokens_keep_their_exact_logits(tiny):
    from pytest_selfrec.providers.local.loading import Shelf

    network = Shelf().base(replace(tiny.weights, dtype="bfloat16")).network
    module, tokens = network.module, tuple(tiny.ids("cat"))
    with torch.no_grad():
        found = network.plain(tokens, 1)[0].topk(8)
        hidden = module.model(torch.tensor([tokens], device=network.device)).last_hidden_state
        expected = module.lm_head.weight.float() @ hidden[0, -1].float()
    assert network.span
    torch.testing.assert_close(found.values, expected[found.indices], atol=1e-5, rtol=0)


def test_no_kernel_is_fetched_from_the_hub(tiny):
    from pytest_selfrec.providers.local.loading import Shelf

    assert not Shelf().base(tiny.weights).network.module.use_kernels


def test_a_model_that_ignores_positions_is_found_out(tiny, child, monkeypatch):
    from transformers import LlamaModel

    forward = LlamaModel.forward
    monkeypatch.setattr(
        LlamaModel, "forward", lambda self, position_ids=None, **rest: forward(self, **rest)
    )
    texts = ["cat dog", "cat cat"]
    assert_plain(tiny, texts, child.run(*(tiny.job(text, **DIGITS) for text in texts)))


def echo_of(tiny, prompt, text):
    job = tiny.job(prompt, echo=True)
    return replace(job, messages=(*job.messages, Message("assistant", text)))


@pytest.mark.parametrize("config", [{}, {"kind": "mistral", "sliding_window": 64}])
def test_likelihoods_equal_a_plain_pass(child, tmp_path, config):
    tiny = Tiny(tmp_path, **config)
    texts = [words(3, 300), words(3, 30), words(4, 25), "b"]
    pairs = list(itertools.product([words(1, 200), words(1, 90), ""], texts))
    replies = child.run(*(echo_of(tiny, *pair) for pair in pairs))
    for (prompt, text), reply in zip(pairs, replies, strict=True):
        assert "".join(token.text for token in reply.tokens) == text
        mean = sum(token.logprob for token in reply.tokens) / len(reply.tokens)
        expected = tiny.logprob(prompt, "", text) / len(tiny.tokenizer.encode(text))
        assert mean == pytest.approx(expected, abs=1e-5)


def test_likelihoods_reuse_the_prompt_that_generation_read(tiny, child, passes):
    article, texts = words(1, 400), [words(n, 40) for n in (2, 3, 4)]
    child.run(tiny.job(article, cap=1))
    passes.clear()
    replies = child.run(*(echo_of(tiny, article, text) for text in texts))
    assert sum(width for _, width in passes) <= 3 * 40 + 16
    total = sum(token.logprob for token in replies[1].tokens)
    assert total == pytest.approx(tiny.logprob(article, "", texts[1]), abs=1e-4)
