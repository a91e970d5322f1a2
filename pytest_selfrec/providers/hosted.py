"""What the providers behind an HTTP API have in common.

Requests go through each SDK's client as plain JSON. Its typed methods cost several times the CPU,
and a batch row needs the plain form anyway, so live and batch requests share one builder and one
reader.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

from pytest_selfrec.core.errors import (
    ModelUnavailable,
    NoReply,
    TransientError,
)
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import (
    Message,
    Reply,
    Request,
    Settings,
    thinks,
)
from pytest_selfrec.providers.base import DEFAULT_THINKING_TOKENS, Caching
from pytest_selfrec.providers.connection import Connected
from pytest_selfrec.providers.failures import (
    ErrorResponse,
    Rejected,
    ServerFailed,
    doubts_about,
    fault_in,
    reviewed,
)

Json = dict[str, Any]

EMPTY = "(empty)"
"""Stands for a blank turn, which several APIs refuse."""

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_TOP_LOGPROBS = 20
_FEW_LOGPROBS = 5
_LOGPROBS = re.compile(r"log_?probs", re.IGNORECASE)
_A_MARK = re.compile(r"cache_control|prompt_cache_(breakpoint|key)|prompt caching")
_A_LIMIT = re.compile(r"<=|at most|\bmax|less than|greater than|between|range", re.IGNORECASE)
_NOT_A_NUMBER = re.compile(r"log_?prob|\b(inf|infinity|nan)\b|range float", re.IGNORECASE)
_SLOWEST_TOKENS_A_SECOND = 128_000 / 3600
"""What Anthropic's SDK reckons with."""


@dataclass(kw_only=True)
class Plan:
    """What one ``Settings`` comes to for one model."""

    settings: Settings
    thinks: bool
    """Whether native reasoning is asked for."""
    cap: int
    fields: Json = field(default_factory=dict)
    """The body, less the messages and the logprobs."""
    logprobs: bool = True
    """Whether logprobs can be asked for beside these fields."""
    notes: list[str] = field(default_factory=list)

    def allow_thinking(self) -> int:
        """Add the tokens for reasoning to the cap, and return them."""
        asked = self.settings.thinking_tokens
        tokens = DEFAULT_THINKING_TOKENS if asked is None else asked
        self.cap = self.settings.max_tokens + tokens
        return tokens

    def cannot_stop_thinking(self, instead: str) -> None:
        self.allow_thinking()
        self.notes.append(f"It cannot answer without reasoning, so {instead}.")

    def cannot_think(self) -> None:
        self.notes.append("It has no native reasoning, so it answers directly.")

    def own_temperature(self) -> None:
        self.notes.append("It sets its own temperature, so none is sent and its replies may vary.")

    def temperature(self, highest: float | None = math.inf) -> Json:
        """The temperature field, where the model takes one of at most ``highest``."""
        asked = self.settings.temperature
        if highest is None:
            if asked is not None:
                self.notes.append(f"It takes no temperature here, so {asked:g} is not sent.")
            return {}
        if asked is not None and asked > highest:
            self.notes.append(f"Its temperature ends at {highest:g}, sent instead of {asked:g}.")
        return {"temperature": min(asked or 0, highest)}


class Hosted(Connected):
    """A provider behind an HTTP API. A subclass gives ``connect``, and the four methods that
    follow ``__init__``."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.sent_name = model.deployment or model.model
        """What requests call the model. Rules and prices go by its id."""
        self.top_logprobs = 0 if model.logprobs is False else _TOP_LOGPROBS
        """How many alternatives to ask for. It falls when the server refuses that many."""
        self.learned: list[str] = []
        """What the server turned out to refuse."""
        self.takes_marks = not any("cache" in name for name in model.extra)
        """False where ``extra`` sets the caching itself, or the server has refused a mark."""
        self._plans: dict[Settings, Plan] = {}

    def fill(self, plan: Plan) -> None:
        """Work out the plan's fields, cap and notes."""
        raise NotImplementedError

    def compose(self, plan: Plan, messages: list[Message], top_logprobs: int) -> Json:
        """The body of a request."""
        raise NotImplementedError

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        """Post a body, and return the response's."""
        raise NotImplementedError

    def read(self, data: Json) -> Reply:
        """The reply in a response that holds no error."""
        raise NotImplementedError

    def encode(self, body: Json) -> bytes:
        """The bytes that ``send`` is expected to make of a body."""
        return encode(body)

    def mark(self, body: Json, marks: Sequence[int]) -> None:
        """Put a request's ``cache_marks`` in its body, where ``caching`` asks for marks."""
        raise NotImplementedError

    def read_echo(self, request: Request, data: Json) -> Reply:
        """The reply to a request with ``echo``, where ``echoes`` is true."""
        raise NotImplementedError

    def caching(self) -> Caching:
        return Caching()

    def unsupported(self, settings: Settings) -> list[str]:
        plan = self.plan(settings)
        lacking = self.model.logprobs and not plan.logprobs
        notes = ["It gives no logprobs here, so verdicts have no probabilities."] if lacking else []
        return [*plan.notes, *notes, *self.learned]

    def output_cap(self, request: Request) -> int:
        return self.plan(request.settings).cap

    def timeout(self, request: Request) -> float:
        """The model's ``timeout``. The default one grows with a cap that it could not cover."""
        if self.model.timeout != Model.timeout:
            return self.model.timeout
        return max(self.model.timeout, self.output_cap(request) / _SLOWEST_TOKENS_A_SECOND)

    def review(self, request: Request, reply: Reply) -> Reply:
        return reply if request.echo else reviewed(request, reply, self.output_cap(request))

    def fault(self, request: Request, reply: Reply) -> NoReply | None:
        return None if request.echo else fault_in(reply)

    def doubts(self, request: Request, reply: Reply) -> list[str]:
        return [*super().doubts(request, reply), *doubts_about(request, reply)]

    def learn(self, note: str) -> None:
        """Record what the server turned out to refuse, and plan anew."""
        if note not in self.learned:
            self.learned.append(note)
            self._plans.clear()

    def plan(self, settings: Settings) -> Plan:
        plan = self._plans.get(settings)
        if plan is None:
            plan = Plan(
                settings=settings, thinks=thinks(self.model, settings), cap=settings.max_tokens
            )
            self.fill(plan)
            plan.fields = merged(plan.fields, self.model.extra)
            plan.cap = _cap_sent(plan.fields) or plan.cap
            self._plans[settings] = plan
        return plan

    def body(self, request: Request) -> Json:
        if request.embed:
            raise NoReply(
                f"{self.model.name} is hosted, and only a local model gives embeddings. "
                "Name a model with provider: local for them."
            )
        if request.states:
            raise ModelUnavailable(
                f"{self.model.name} is hosted, and only a local model gives hidden states. "
                "Name a model with provider: local for them."
            )
        if request.echo and not self.echoes():
            raise ModelUnavailable(
                f"{self.model.name} gives no logprobs of a prompt. Use a local model, or vLLM."
            )
        plan = self.plan(request.settings)
        wanted = plan.logprobs and (request.options or request.logprobs)
        body = self.compose(plan, turns(request.messages), self.top_logprobs if wanted else 0)
        if request.cache_marks and self.caching().marks:
            self.mark(body, request.cache_marks)
        return body

    async def complete(self, request: Request) -> Reply:
        reply = self.review(request, await self._negotiate(request))
        if fault := self.fault(request, reply):
            raise fault
        return reply

    async def _negotiate(self, request: Request) -> Reply:
        """Send the request, and again without whatever the server cannot give.

        A rejected request is not billed, so asking for less is still the same attempt.
        """
        body, asked, cap = self.body(request), self.top_logprobs, self.output_cap(request)
        try:
            return await self._exchange(request, body)
        except Rejected as error:
            if error.reply is not None:
                return error.reply
            if request.echo or not self.ask_for_less(str(error), asked):
                raise
            if self.body(request) == body:
                raise
            if self.output_cap(request) > cap:
                # The budget has reserved too little for this, so it must be a new attempt.
                raise TransientError(str(error), unbilled=True) from None
        except ServerFailed as error:
            plain = replace(request, options=(), logprobs=False)
            if self.body(plain) == body:
                raise
            if not _NOT_A_NUMBER.search(str(error)):
                error.args = (f"{error} If it lasts, try logprobs: false on the model.",)
                raise
            self.learn("The server failed to write some logprobs, so those verdicts have none.")
            request = plain
        return await self._negotiate(request)

    async def _exchange(self, request: Request, body: Json) -> Reply:
        async def exchange(client: Any) -> Reply:
            timeout = self.timeout(request)
            # A body's fields decide its path and its headers.
            kind, by_sdk = (timeout, *body), partial(self.send, client, body, timeout)
            data = json.loads(await self.transport.post(kind, self.encode(body), by_sdk))
            if data.get("error"):
                raise ErrorResponse(data)
            reply = self.read_echo(request, data) if request.echo else self.read(data)
            if data.get("amazon-bedrock-guardrailAction") == "INTERVENED":
                # The text is the guardrail's own, or the model's with parts masked.
                return replace(reply, text=reply.text or "Blocked: guardrail.", finish="refusal")
            return reply

        return await self.call(exchange)

    def ask_for_less(self, message: str, top_logprobs: int) -> bool:
        """Whether a rejection is of something that replies can do without. If so, do without."""
        if _A_MARK.search(message):
            self.takes_marks = False
            self.learn("The server takes no cache marks, so shared prompts cost their full price.")
            return True
        if not _LOGPROBS.search(message):
            return False
        if _A_LIMIT.search(message) and top_logprobs > _FEW_LOGPROBS:
            self.top_logprobs = min(self.top_logprobs, _FEW_LOGPROBS)
        elif self.top_logprobs:
            self.top_logprobs = 0
            self.learn("The server refuses logprobs, so verdicts have no probabilities.")
        return True

    def outcome(self, data: Any, status: int = 0) -> Reply | NoReply:
        """What a batch row's response comes to."""
        try:
            if status >= 300 or data.get("error"):
                raise ErrorResponse(data, status)
            return self.read(data)
        except Exception as error:
            failure = self.explain(error)
        if isinstance(failure, Rejected) and self.ask_for_less(str(failure), _TOP_LOGPROBS):
            return TransientError(str(failure), unbilled=True)
        if isinstance(failure, Rejected) and failure.reply:
            return failure.reply
        return failure


def turns(messages: Iterable[Message]) -> list[Message]:
    """The messages in a form that every API takes: at most one system turn, which comes first,
    then turns that alternate and are not blank."""
    result: list[Message] = []
    for message in sorted(messages, key=lambda message: message.role != "system"):
        role, text = message
        if not text.strip():
            if role == "system":
                continue
            text = EMPTY
        if result and result[-1].role == role:
            text = f"{result.pop().content}\n\n{text}"
        result.append(Message(role, text))
    return result


def split_at(
    marks: Sequence[int], places: Iterable[tuple[Json, str]], kind: str, mark: Json
) -> None:
    """Split a body's texts, each given by its mapping and key, into blocks that end at marks."""
    start = 0
    for holder, key in places:
        text = holder[key]
        ends = [end - start for end in marks if start < end <= start + len(text)]
        if ends:
            blocks = [{"type": kind, "text": text[a:b], **mark} for a, b in pairwise([0, *ends])]
            rest = text[ends[-1] :]
            holder[key] = [*blocks, {"type": kind, "text": rest}] if rest else blocks
        start += len(text)


def merged(fields: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """``extra`` laid over ``fields``, mappings key by key. A null removes a field."""
    result = dict(fields)
    for name, value in extra.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(result.get(name), Mapping):
            result[name] = merged(result[name], value)
        else:
            result[name] = value
    return result


async def post(client: Any, path: str, body: Json, **options: Any) -> bytes:
    """Post through the client of OpenAI, Anthropic or Together, which share this method."""
    content: bytes = await client.post(path, cast_to=bytes, content=encode(body), options=options)
    return content


def encode(body: Json) -> bytes:
    """A body as the SDKs write it. Half a character, which they cannot write, is escaped."""
    return _to_json(body).encode(errors="backslashreplace")


def _cap_sent(fields: Json) -> int:
    """The output that a body allows, since a model's ``extra`` may have changed it."""
    fields = {**fields, **fields.get("generationConfig", {})}
    numbers = {name: value for name, value in fields.items() if isinstance(value, int)}
    caps = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    replies = max(numbers.get(name, 1) for name in ("n", "best_of", "candidateCount"))
    return max(numbers.get(name, 0) for name in caps) * replies
