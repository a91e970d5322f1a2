"""Generating replies a token at a time, many side by side."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from pytest_selfrec.core.errors import NoReply
from pytest_selfrec.core.requests import Finish, Reply, Token, Usage
from pytest_selfrec.providers.local import devices
from pytest_selfrec.providers.local.chat import END_THINK, THINK, Chat, Tokens
from pytest_selfrec.providers.local.network import Network, States
from pytest_selfrec.providers.local.wire import Completion

_ALTERNATIVES = 5
_DECIMALS = 6
_HEADROOM = 64


class Writing:
    """Chooses each token of a reply. The opening follows the reasoning, if there is any.

    A space that ends the opening is left for the model to write, since most tokens carry their
    own: the first token is then drawn from those that start with one.
    """

    branches: tuple[Tokens, ...] = ((),)

    def __init__(self, chat: Chat, job: Completion, context: int) -> None:
        self._chat, self._job = chat, job
        self._thinking = job.thinks and chat.can_think
        self._stem = job.opening.removesuffix(" ")
        prompt = chat.prompt(job.messages, job.variables, thinks=self._thinking)
        self.tokens = prompt.head + chat.tail(prompt, "" if self._thinking else self._stem)
        self._cap = min(job.cap if self._thinking else job.answer_cap, context - len(self.tokens))
        self.length = len(self.tokens) + max(self._cap, 1)
        self._began_thinking = prompt.tail.rstrip().endswith(THINK)
        self._owes_space = self._stem != job.opening
        self._random = np.random.default_rng(job.seed)
        self._forced: list[int] = []
        self._trace: list[int] = []
        self._answer: list[int] = []
        self._scored: list[Token] = []
        self.count = 0
        self.last = self.tokens[-1]
        self.finish: Finish | None = None

    def choose(self, logits: torch.Tensor) -> None:
        """Take the next token, given the logits after ``last``."""
        before, self.count = self.last, self.count + 1
        if self._forced:
            self.last = self._forced.pop(0)
        else:
            self.last = self._draw(logits)
            if self.last in self._chat.stops:
                self.finish = "stop"
            elif self._thinking:
                self._think()
            elif not self._chat.is_control(self.last):
                self._answer.append(self.last)
                if self._job.logprobs:
                    self._scored.append(self._score(logits, before))
        if self.finish is None and self.count >= self._cap:
            self.finish = "length"

    def _draw(self, logits: torch.Tensor) -> int:
        scores = logits.numpy()
        if self._job.temperature > 0:
            # Gumbel noise: unlike a search of the cumulative sum, it is not swayed by the
            # rounding that differs between batches.
            noise = self._random.standard_exponential(len(scores))
            scores = scores / self._job.temperature - np.log(noise)
        if self._owes_space and not self._thinking and not self._answer and self._chat.spaced:
            token = self._chat.spaced[int(scores[self._chat.spaced].argmax())]
        else:
            token = int(scores.argmax())
        if not np.isfinite(scores[token]):
            raise NoReply("The model's probabilities are not numbers. Try dtype: float32.")
        return token

    def _think(self) -> None:
        self._trace.append(self.last)
        if END_THINK in self._chat.decode(self._trace[-len(END_THINK) :]):
            self._thinking, self._began_thinking = False, True
            if self._job.opening:
                self._forced = list(self._chat.encode(self._chat.inert(f"\n\n{self._stem}")))

    def _score(self, logits: torch.Tensor, before: int) -> Token:
        logprobs = logits.log_softmax(-1)

        def entry(token: int) -> tuple[str, float]:
            text = self._chat.decode([token], after=(before,) if self._stem or self._scored else ())
            if self._owes_space and not self._scored:
                text = text.removeprefix(" ")
            return text, round(logprobs[token].item(), _DECIMALS)

        top = logprobs.topk(_ALTERNATIVES).indices.tolist()
        return Token(*entry(self.last), tuple(map(entry, top)))

    def reply(self) -> Reply:
        text = self._chat.decode(self._answer, after=self.tokens[-4:] if self._stem else ())
        text = text.removeprefix(" ") if self._owes_space else text
        trace, reasoned = self._chat.decode(self._trace), len(self._trace)
        if self._began_thinking or trace.lstrip().startswith(THINK):
            trace, _, rest = trace.partition(END_THINK)
            text = (rest + text).lstrip() if reasoned else text
        elif reasoned:  # It could have reasoned, and answered directly.
            text, trace, reasoned = trace, "", 0
        return Reply(
            text=text,
            reasoning=trace.strip().removeprefix(THINK).strip(),
            finish=self.finish or "length",
            tokens=tuple(self._scored),
            usage=Usage(len(self.tokens), self.count, reasoned),
        )


class Batch:
    """The replies being written, a row each. A row that ends is taken by the next to come."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._states: States | None = None
        self.rows: list[tuple[int, Writing]] = []
        self._most_rows = 64 if network.device.type == "cpu" else 256
        # Growing copies the states, so for a moment there are two of them.
        self._most_bytes = devices.free_bytes(network.device) // 4

    def has_room(self, newcomers: list[Writing]) -> bool:
        everyone = [*newcomers, *(writing for _, writing in self.rows)]
        size = len(everyone) * max(w.length for w in everyone) * self._network.unit.nbytes
        return len(everyone) == 1 or (len(everyone) <= self._most_rows and size <= self._most_bytes)

    def admit(self, ticket: int, writing: Writing, prompt: States) -> None:
        self._reserve(len(self.rows) + 1, len(writing.tokens)).put(prompt, row=len(self.rows))
        self.rows.append((ticket, writing))

    def remove(self, ticket: int) -> None:
        """Close the gap with the last row, so that no other has to move."""
        for index, (held, _) in enumerate(self.rows):
            if held == ticket and self._states is not None:
                last = self.rows.pop()
                if index < len(self.rows):
                    moved = self._states.part(slice(len(self.rows), len(self.rows) + 1), _fed(last))
                    self._states.put(moved, row=index)
                    self.rows[index] = last
                return

    def step(self) -> list[tuple[int, Writing]]:
        """Add a token to every reply. Return those that have ended."""
        lengths = [_fed(row) for row in self.rows]
        states = self._reserve(len(self.rows), max(lengths) + 1)
        logits = self._network.advance(states, [w.last for _, w in self.rows], lengths).cpu()
        for (_, writing), row in zip(self.rows, logits, strict=True):
            writing.choose(row)
        ended = [(ticket, writing) for ticket, writing in self.rows if writing.finish]
        for ticket, _ in reversed(ended):
            self.remove(ticket)
        return ended

    def _reserve(self, rows: int, slots: int) -> States:
        old = self._states
        if old is not None and rows <= old.keys.shape[1] and slots <= old.keys.shape[3]:
            return old
        used = max(map(_fed, self.rows), default=0)
        slots = max(slots, used) + _HEADROOM
        spare = min(
            2 * rows, self._most_rows, self._most_bytes // (slots * self._network.unit.nbytes)
        )
        self._states = self._network.unit.blank(max(rows, spare), slots)
        if old is not None:
            self._states.put(old.part(slice(len(self.rows)), used))
        return self._states


def _fed(row: tuple[int, Writing]) -> int:
    """How many tokens of a row the model has read: all but the one chosen last."""
    return len(row[1].tokens) + row[1].count - 1


def write_alone(network: Network, writing: Writing) -> None:
    """Generate by the model's ordinary route, for one whose attention cannot share a pass."""

    def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if not writing.finish:
            writing.choose(logits[0].float().cpu())
        only = torch.full_like(logits, -torch.inf)
        only[0, writing.last] = 0.0
        return only

    def has_ended(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return torch.tensor([writing.finish is not None], device=tokens.device)

    tokens = torch.tensor([writing.tokens], device=network.device)
    network.module.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=writing.length - len(writing.tokens),
        logits_processor=[choose],
        stopping_criteria=[has_ended],
    )
