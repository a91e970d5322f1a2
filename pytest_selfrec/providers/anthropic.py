"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from pytest_selfrec.core.errors import NoReply, TransientError
from pytest_selfrec.core.requests import Finish, Message, Reply, Request, Usage
from pytest_selfrec.providers.base import BatchApi, BatchIntent, Caching
from pytest_selfrec.providers.batch_files import CLOCK_SKEW, read_rows
from pytest_selfrec.providers.failures import NotFound, unknown_finish
from pytest_selfrec.providers.hosted import Hosted, Json, Plan, post, split_at

_BATCHES = "/v1/messages/batches"
_LEAST_BUDGET = 1024
_SAMPLING = ("temperature", "top_p", "top_k")
_LEAST_CACHED = (
    (r"haiku-4-5|opus-4-[56]", 4096),
    (r"3-.*haiku|opus-4-7", 2048),
    (r"claude-3|(opus|sonnet)-4|sonnet-5(?!-\d\b)", 1024),
)
_FINISHES: dict[str | None, Finish] = {
    **dict.fromkeys((None, "end_turn", "stop_sequence"), "stop"),
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class Anthropic(Hosted):
    """A Claude model, or another maker's behind the same API."""

    key_names: ClassVar[tuple[str, ...]] = ("ANTHROPIC_API_KEY",)
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"

    def url(self) -> str:
        return (super().url() or "").rstrip("/").removesuffix("/v1")

    def connect(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropic(api_key=self.api_key(), **self.client_options())

    def fill(self, plan: Plan) -> None:
        version = version_of(self.model.model)
        plan.logprobs = False
        if version >= (4, 7):
            self._fill_adaptive(plan, version)
        elif plan.thinks and version >= (3, 7):
            budget = plan.allow_thinking()
            if budget < _LEAST_BUDGET:
                plan.notes.append(f"Its thinking starts at 1,024 tokens, sent instead of {budget}.")
                plan.cap, budget = plan.settings.max_tokens + _LEAST_BUDGET, _LEAST_BUDGET
            plan.fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif plan.thinks:
            plan.cannot_think()
        if plan.thinks and "thinking" in plan.fields and self.model.reasoning_effort:
            plan.fields["output_config"] = {"effort": self.model.reasoning_effort}
        plan.fields |= plan.temperature(None if "thinking" in plan.fields else 1.0)
        plan.fields["max_tokens"] = plan.cap

    def _fill_adaptive(self, plan: Plan, version: tuple[int, int]) -> None:
        name = self.model.model
        plan.fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if plan.thinks:
            plan.allow_thinking()
        elif version < (5, 5) or (version == (5, 5) and "haiku" in name):
            plan.fields["thinking"] = {"type": "disabled"}
        elif version == (5, 5) and "sonnet" in name:
            plan.fields["thinking"] = {"type": "between_tools"}
        else:
            plan.cannot_stop_thinking("low effort is sent")
            plan.fields["output_config"] = {"effort": "low"}

    def compose(self, plan: Plan, messages: list[Message], top_logprobs: int) -> Json:
        body: Json = {"model": self.sent_name, "messages": []}
        for role, text in messages:
            if role == "system":
                body["system"] = text
            else:
                body["messages"].append({"role": role, "content": text})
        return body | plan.fields

    def caching(self) -> Caching:
        name = self.model.model
        if "claude-" not in name:
            return Caching()
        least = next((count for pattern, count in _LEAST_CACHED if re.search(pattern, name)), 512)
        return Caching(least, marks=self.takes_marks)

    def mark(self, body: Json, marks: Sequence[int]) -> None:
        system = [(body, "system")] if isinstance(body.get("system"), str) else []
        places = [*system, *((turn, "content") for turn in body["messages"])]
        split_at(marks, places, "text", {"cache_control": {"type": "ephemeral"}})

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        return await post(client, "/v1/messages", body, headers=_headers([body]), timeout=timeout)

    def read(self, data: Json) -> Reply:
        blocks, reason = data["content"], data.get("stop_reason")
        usage = _usage_of(data["usage"]) if data.get("usage") else None
        if reason not in _FINISHES:
            raise unknown_finish(reason, usage)
        return Reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n\n".join(filter(None, (block.get("thinking") for block in blocks))),
            finish=_FINISHES[reason],
            usage=usage,
            served=str(data.get("model") or ""),
        )

    def batches(self) -> BatchApi | None:
        return _Batches(self)


def needs_old_api(bodies: Iterable[Json]) -> bool:
    """Whether a body needs the last API version that takes a temperature."""
    return any(name in body for body in bodies for name in _SAMPLING)


def _headers(bodies: Iterable[Json]) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} if needs_old_api(bodies) else {}


def version_of(name: str) -> tuple[int, int]:
    """The generation whose rules a model follows."""
    found = re.search(r"claude-(?:(?:opus|sonnet|haiku)-)?(\d)(?:[-.](\d{1,2})(?!\d))?", name)
    if found:
        return int(found[1]), int(found[2] or 0)
    # Fable and Mythos are as strict as the newest. Other makers' servers copy the older API.
    return (99, 0) if "claude-" in name else (4, 0)


def _usage_of(usage: Json) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    thought = (usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0
    read = usage["input_tokens"] + cached + written
    return Usage(read, int(usage["output_tokens"]), thought, cached, written)


class _Batches:
    """Anthropic's message batches."""

    max_rows = 100_000
    max_bytes = 256_000_000
    finds_exactly = False

    def __init__(self, provider: Anthropic) -> None:
        self.provider = provider

    def row(self, row_id: str, request: Request) -> Json:
        return {"custom_id": row_id, "params": self.provider.body(request)}

    async def submit(self, intent: BatchIntent, rows: Sequence[Json]) -> str:
        async def create(client: Any) -> str:
            headers = _headers(row["params"] for row in rows)
            created = await post(client, _BATCHES, {"requests": rows}, headers=headers)
            return str(json.loads(created)["id"])

        return await self.provider.call(create)

    async def find(self, intent: BatchIntent) -> list[str]:
        """The batches of the right size and age: none has a label, or shows its rows early."""

        async def search(client: Any) -> list[str]:
            found = []
            async for batch in client.messages.batches.list(limit=100):
                if batch.created_at.timestamp() < intent.created - CLOCK_SKEW:
                    break
                counts = batch.request_counts
                ended = counts.succeeded + counts.errored + counts.canceled + counts.expired
                if counts.processing + ended == len(intent.row_ids):
                    found.append(batch.id)
            return found

        return await self.provider.call(search)

    async def has_ended(self, batch_id: str) -> bool:
        async def look(client: Any) -> bool:
            batch = await client.messages.batches.retrieve(batch_id)
            return bool(batch.processing_status == "ended")

        return await self.provider.call(look)

    async def results(self, batch_id: str) -> list[tuple[str, Reply | NoReply]]:
        # Not the batch's own results_url, which would lead past a gateway in base_url.
        path = f"{_BATCHES}/{batch_id}/results"
        try:
            content = await self.provider.call(lambda client: client.get(path, cast_to=bytes))
        except NotFound:
            return []
        return [(str(row.get("custom_id")), self._outcome(row)) for row in read_rows(content)]

    def _outcome(self, row: Json) -> Reply | NoReply:
        match row.get("result"):
            case {"type": "succeeded", "message": message}:
                return self.provider.outcome(message)
            case {"type": "errored"} as result:
                return self.provider.outcome(result)
        return TransientError("the row expired or was cancelled.", unbilled=True)

    async def cancel(self, batch_id: str) -> None:
        await self.provider.call(lambda client: client.messages.batches.cancel(batch_id))
