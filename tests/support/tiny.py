"""A tiny language model with random weights, and the child's scheduler run in this process."""

import math
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers  # noqa: E402

from pytest_selfrec.core.requests import Message  # noqa: E402
from pytest_selfrec.providers.local.scheduler import Scheduler  # noqa: E402
from pytest_selfrec.providers.local.wire import Completion, Progress, Weights  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
"""Where our code runs. What it is compared with is always computed on the CPU."""
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_CORPUS = "Answer: A B\nYes No yes no\nYes\nNo\nuser assistant system the cat dog text (A (B"
_SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 1024,
    "initializer_range": 0.2,
}


def make_tokenizer(template=TEMPLATE):
    """Byte-level, with digits apart from their space, as in SmolLM2 and Qwen."""
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    inner.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|pad|>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    inner.train_from_iterator([_CORPUS], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<|end|>", pad_token="<|pad|>", chat_template=template
    )


class Tiny:
    """A saved model, and what plain transformers makes of it."""

    def __init__(self, folder, kind="llama", template=TEMPLATE, seed=0, **config):
        self.tokenizer = make_tokenizer(template)
        ids = {"bos_token_id": None, "eos_token_id": 2, "pad_token_id": 0}
        config = {**_SHAPE, **ids, "vocab_size": len(self.tokenizer), **config}
        torch.manual_seed(seed)
        self.module = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(kind, **config)
        ).eval()
        self.folder = folder
        self.tokenizer.save_pretrained(folder)
        self.module.save_pretrained(folder)
        self.weights = Weights(source=str(folder), revision=None, dtype="float32", device=DEVICE)

    def job(self, text, adapter=None, cap=12, **fields):
        weights = replace(self.weights, adapter=adapter and str(adapter))
        return Completion(weights=weights, messages=user(text), cap=cap, answer_cap=cap, **fields)

    def ids(self, text, opening=""):
        return self.tokenizer.encode(f"<|start|>user\n{text}<|end|>\n<|start|>assistant\n{opening}")

    @torch.no_grad()
    def logprob(self, text, opening, ending):
        """Of the tokens of ``ending``, after those of the prompt and ``opening``."""
        start, end = self.ids(text, opening), self.tokenizer.encode(ending)
        rows = self.module(torch.tensor([start + end])).logits[0].log_softmax(-1)
        return sum(rows[len(start) - 1 + n, token].item() for n, token in enumerate(end))

    @torch.no_grad()
    def greedy(self, text, cap=12, opening=""):
        tokens = self.ids(text, opening)
        start = len(tokens)
        while len(tokens) - start < cap and tokens[-1] != 2:
            tokens.append(int(self.module(torch.tensor([tokens])).logits[0, -1].argmax()))
        return self.tokenizer.decode(tokens[start:], skip_special_tokens=True)


class Child:
    """The child's scheduler, without the process."""

    def __init__(self):
        self.results, self.progress = {}, []
        self.scheduler = Scheduler(self._receive)
        self._tickets = 0

    def _receive(self, ticket, value):
        if isinstance(value, Progress):
            self.progress.append(value)
        else:
            assert ticket not in self.results
            self.results[ticket] = value

    def submit(self, job):
        self._tickets += 1
        self.scheduler.accept(self._tickets, job)
        return self._tickets

    def run(self, *jobs):
        tickets = [self.submit(job) for job in jobs]
        while not self.scheduler.idle:
            self.scheduler.step()
        return [self.results[ticket] for ticket in tickets]


def user(text):
    return (Message("user", text),)


def top(reply):
    return dict(reply.tokens[0].top)


def mass(reply, label):
    return sum(
        math.exp(p) for text, p in top(reply).items() if text.strip().lower() == label.lower()
    )
