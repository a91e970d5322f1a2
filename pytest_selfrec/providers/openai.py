"""OpenAI: chat completions, or the Responses API where a reasoning trace is wanted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Finish, Message, Reply, Request, Usage
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.providers.base import BatchApi, BatchIntent, Caching
from pytest_selfrec.providers.batch_files import CLOCK_SKEW, FileBatches, write_rows
from pytest_selfrec.providers.chat import Chat
from pytest_selfrec.providers.failures import unknown_finish
from pytest_selfrec.providers.hosted import Json, Plan, post, split_at
from pytest_selfrec.providers.prices import BILLS_CACHE_WRITES

_LOWEST_EFFORTS = (
    (r".*chat-latest", None),
    (r"(gpt-5|o\d)-pro", "high"),
    (r"gpt-[\d.]+-pro", "medium"),
    (r".*codex", "low"),
    (r"gpt-5(-|$)", "minimal"),
    (r"gpt-5\.\d|gpt-6-(sol|luna)|gpt-6\.1-terra", "none"),
    (r"o\d|gpt-[6-9]", "low"),
)
_RESPONSES_ONLY = re.compile(r"-pro\b|codex")
_FINISHES: dict[str, Finish] = {
    "completed": "stop",
    "max_output_tokens": "length",
    "content_filter": "refusal",
}


class OpenAI(Chat):
    """A model that OpenAI serves."""

    key_names: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._summaries = True
        self._sets_cache_mode = bool(BILLS_CACHE_WRITES.search(model.model))

    def connect(self) -> Any:
        import openai

        return openai.AsyncOpenAI(api_key=self.api_key(), **self.client_options())

    def fill(self, plan: Plan) -> None:
        name = self.model.model.removeprefix("ft:")
        lowest = next((e for pattern, e in _LOWEST_EFFORTS if re.match(pattern, name)), None)
        effort = (self.model.reasoning_effort or "medium") if plan.thinks else lowest
        if lowest is None:
            effort = None
            if plan.thinks:
                plan.cannot_think()
        elif plan.thinks:
            plan.allow_thinking()
        elif lowest != "none":
            plan.cannot_stop_thinking(f"{lowest} effort is sent")
        if self._sets_cache_mode:
            # Otherwise each whole prompt is written to the cache, at a premium, and never read.
            plan.fields["prompt_cache_options"] = {"mode": "explicit"}
        plan.logprobs = effort in (None, "none")
        plan.fields |= plan.temperature(2.0 if plan.logprobs else None)
        if not plan.logprobs and (plan.thinks or _RESPONSES_ONLY.search(name)):
            plan.fields |= {"reasoning": {"effort": effort}, "store": False}
            plan.fields["max_output_tokens"] = plan.cap
        else:
            plan.fields |= {"reasoning_effort": effort} if effort else {}
            plan.fields["max_completion_tokens"] = plan.cap

    def compose(self, plan: Plan, messages: list[Message], top_logprobs: int) -> Json:
        body = super().compose(plan, messages, top_logprobs)
        if not plan.logprobs and body["messages"][0]["role"] == "system":
            body["messages"][0]["role"] = "developer"
        if "max_output_tokens" in body:
            body["input"] = body.pop("messages")
            if self._summaries:
                body["reasoning"] = {"summary": "auto", **body.get("reasoning", {})}
        return body

    def caching(self) -> Caching:
        return Caching(marks=self._sets_cache_mode and self.takes_marks)

    def mark(self, body: Json, marks: Sequence[int]) -> None:
        turns, kind = (
            (body["input"], "input_text") if "input" in body else (body["messages"], "text")
        )
        # OpenAI routes by this key, so it is made of a start that all siblings share.
        start = "".join(turn["content"] for turn in turns)
        body["prompt_cache_key"] = digest(start.encode(errors="replace")[:4096].hex())[:32]
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        split_at(marks, [(turn, "content") for turn in turns], kind, mark)

    def ask_for_less(self, message: str, top_logprobs: int) -> bool:
        if re.search(r"reasoning[. ]summar", message):
            self._summaries = False
            self.learn("OpenAI gives this account no reasoning summaries: no traces.")
        elif "prompt_cache_options" in message:
            self._sets_cache_mode = False
            self.learn("The server takes no cache mode, so long prompts may cost a quarter more.")
        else:
            return super().ask_for_less(message, top_logprobs)
        return True

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        return await post(client, _path(body), body, timeout=timeout)

    def read(self, data: Json) -> Reply:
        return _read_response(data) if "output" in data else super().read(data)

    def batches(self) -> BatchApi | None:
        return _Batches(self)


def _path(body: Json) -> str:
    return "/responses" if "input" in body else "/chat/completions"


def _read_response(data: Json) -> Reply:
    usage = data.get("usage")
    if usage:
        read = usage.get("input_tokens_details") or {}
        usage = Usage(
            usage["input_tokens"],
            usage["output_tokens"],
            (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
            read.get("cached_tokens") or 0,
            read.get("cache_write_tokens") or 0,
        )
    reason = (data.get("incomplete_details") or {}).get("reason") or data["status"]
    if reason not in _FINISHES:
        raise unknown_finish(reason, usage or None)
    items = data["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    return Reply(
        text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
        reasoning="\n\n".join(part["text"] for item in items for part in item.get("summary") or ()),
        finish="refusal" if any(part["type"] == "refusal" for part in parts) else _FINISHES[reason],
        usage=usage or None,
        served=str(data.get("model") or ""),
    )


class _Batches(FileBatches):
    """OpenAI's batches, each labelled in its metadata."""

    max_rows = 50_000
    max_bytes = 200_000_000
    finds_exactly = True

    def row(self, row_id: str, request: Request) -> Json:
        body = self.provider.body(request)
        return {"custom_id": row_id, "method": "POST", "url": f"/v1{_path(body)}", "body": body}

    async def submit(self, intent: BatchIntent, rows: Sequence[Json]) -> str:
        async def create(client: Any) -> str:
            upload = (f"{intent.token}.jsonl", write_rows(rows))
            file = await client.files.create(file=upload, purpose="batch")
            batch = await client.batches.create(
                input_file_id=file.id,
                endpoint=rows[0]["url"],
                completion_window="24h",
                metadata={"selfrec": intent.token},
            )
            return str(batch.id)

        return await self.provider.call(create)

    async def find(self, intent: BatchIntent) -> list[str]:
        async def search(client: Any) -> list[str]:
            async for batch in client.batches.list(limit=100):
                if (batch.metadata or {}).get("selfrec") == intent.token:
                    return [batch.id]
                if batch.created_at < intent.created - CLOCK_SKEW:
                    break
            return []

        return await self.provider.call(search)

    async def download(self, client: Any, file_id: str) -> bytes:
        return bytes((await client.files.content(file_id)).content)
