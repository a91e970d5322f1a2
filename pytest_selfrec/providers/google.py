"""Google's Gemini API."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any, ClassVar
from urllib.parse import urlencode

from pytest_selfrec.core.errors import NoReply, TransientError
from pytest_selfrec.core.requests import Finish, Message, Reply, Request, Token, Usage
from pytest_selfrec.providers.base import BatchApi, BatchIntent, Caching
from pytest_selfrec.providers.failures import ErrorResponse, token, tokens_if_sound, unknown_finish
from pytest_selfrec.providers.hosted import EMPTY, Hosted, Json, Plan, encode, merged, turns

_NO_THINKING = re.compile(r"gemini-(1\.|2\.0)|gemma-[23]")
_HAS_MINIMAL = re.compile(r"gemini-(3(\.[1-6])?-flash|helium)")
_OWN_TEMPERATURE = re.compile(
    r"gemini-(3\.5-flash-lite|3\.[6-9]|[4-9]|helium|flash(-lite)?-latest)"
)
_BLOCKS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_FINISHES: dict[str | None, Finish] = {
    None: "stop",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **dict.fromkeys((*_BLOCKS, "ESCALATION", "MODEL_ARMOR"), "refusal"),
}
_PLAIN = {
    "should_return_http_response": True,
    "automatic_continuation": False,
    "automatic_function_calling": {"disable": True},
}
_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")


class Google(Hosted):
    """A Gemini or Gemma model that Google serves."""

    key_names: ClassVar[tuple[str, ...]] = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"

    @property
    def resource(self) -> str:
        name = self.sent_name
        return name if name.startswith(("models/", "tunedModels/")) else f"models/{name}"

    def url(self) -> str:
        return re.sub(r"(/v1(beta)?)?/*$", "", super().url() or "")

    def connect(self) -> Any:
        from google import genai

        options = self.http_options("v1beta")
        return genai.Client(vertexai=False, api_key=self.api_key(), http_options=options)

    def http_options(self, version: str) -> Any:
        from pytest_selfrec.providers.transport import certificates

        # The SDK also makes clients that we never use, and would read the certificates for each.
        trusted = certificates(import_module(self.httpx_name))
        # With a client of ours, it leaves out its own retry of a dropped connection.
        return {
            "client_args": {"verify": trusted},
            "async_client_args": {"ssl": trusted},
            "base_url": self.url(),
            "api_version": version,
            "headers": self.headers(),
            "httpx_async_client": self.transport.client,
        }

    def fill(self, plan: Plan) -> None:
        name = self.model.model
        thinking: Json = {}
        if "gemini-2.5" in name:
            thinking = self._budget(plan)
        elif "gemini-" in name and not _NO_THINKING.search(name):
            thinking = self._level(plan)
        elif plan.thinks and _NO_THINKING.search(name):
            plan.cannot_think()
        elif plan.thinks:
            plan.allow_thinking()
            thinking = {"includeThoughts": True}
        config: Json = {"maxOutputTokens": plan.cap}
        if _OWN_TEMPERATURE.search(name):
            plan.own_temperature()
        else:
            config |= plan.temperature(2.0)
        if thinking:
            config["thinkingConfig"] = thinking
        plan.fields["generationConfig"] = config

    def _budget(self, plan: Plan) -> Json:
        name = self.model.model
        least, most = (128, 32768) if "-pro" in name else (512 if "-lite" in name else 1, 24576)
        if plan.thinks:
            asked = plan.allow_thinking()
            budget = min(max(asked, least), most)
            if budget != asked:
                plan.notes.append(f"It thinks for {budget:,} tokens, as {asked:,} is out of range.")
            if self.model.reasoning_effort:
                plan.notes.append("It takes thinking_tokens, so reasoning_effort is not sent.")
        elif "-pro" in name:
            budget = least
            plan.cannot_stop_thinking(f"a budget of {least} tokens is sent")
        else:
            return {"thinkingBudget": 0}
        plan.cap = plan.settings.max_tokens + budget
        return {"thinkingBudget": budget, "includeThoughts": True}

    def _level(self, plan: Plan) -> Json:
        level = self.model.reasoning_effort
        if plan.thinks:
            plan.allow_thinking()
            # Flash-Lite barely thinks unless it is given a level.
            level = level or ("medium" if "-lite" in self.model.model else None)
        else:
            level = "minimal" if _HAS_MINIMAL.search(self.model.model) else "low"
            plan.cannot_stop_thinking(f"the {level} level is sent")
        return {"includeThoughts": True} | ({"thinkingLevel": level.upper()} if level else {})

    def compose(self, plan: Plan, messages: list[Message], top_logprobs: int) -> Json:
        if re.search(r"gemma-[23]", self.model.model):
            # These refuse a system instruction, and their own template makes it the user's.
            messages = turns(m._replace(role="user") if m.role == "system" else m for m in messages)
        body: Json = {"contents": []}
        for role, text in messages:
            content = {"parts": [{"text": text}]}
            if role == "system":
                body["systemInstruction"] = content
            else:
                body["contents"].append({"role": "user" if role == "user" else "model", **content})
        if top_logprobs:
            body["generationConfig"] = {"responseLogprobs": True, "logprobs": top_logprobs}
        return merged(body, plan.fields)

    def caching(self) -> Caching:
        return Caching(2048 if "gemini-2.5" in self.model.model else 4096)

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        # The body goes as it is, over contents that are there only because the SDK wants some.
        options = {"extra_body": body, "timeout": int(timeout * 1000)}
        response = await client.aio.models.generate_content(
            model=self.resource, contents=EMPTY, config={**_PLAIN, "http_options": options}
        )
        return str(response.sdk_http_response.body)

    def encode(self, body: Json) -> bytes:
        return json.dumps({"contents": [], "generationConfig": {}, **body}).encode()

    async def rest(self, method: str, path: str, body: Json | None = None) -> Any:
        """Call the REST API, within ``call``. The SDK's batch methods lose ``extra`` from a row,
        and the error from a batch that failed."""
        response = await self.transport.client.request(
            method,
            f"{self.url()}/v1beta/{path}",
            content=None if body is None else encode(body),
            headers={
                "x-goog-api-key": self.api_key(),
                "content-type": "application/json",
                **self.headers(),
            },
        )
        return response.raise_for_status().json()

    def read(self, data: Json) -> Reply:
        candidate = (data.get("candidates") or [{}])[0]
        usage = _usage_of(data.get("usageMetadata") or {})
        blocked = (data.get("promptFeedback") or {}).get("blockReason")
        reason = "SAFETY" if blocked else candidate.get("finishReason")
        if not (candidate or blocked):
            raise ErrorResponse("the response holds no answer")
        if reason not in _FINISHES:
            raise unknown_finish(reason, usage)
        parts = (candidate.get("content") or {}).get("parts") or ()
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        if _FINISHES[reason] == "refusal":
            text = text or f"Blocked: {blocked or reason}."
        return Reply(
            text=text,
            reasoning="\n\n".join(part.get("text", "") for part in parts if part.get("thought")),
            finish=_FINISHES[reason],
            tokens=tokens_if_sound(_tokens_of, candidate.get("logprobsResult") or {}),
            usage=usage,
            served=str(data.get("modelVersion") or ""),
        )

    def fault(self, request: Request, reply: Reply) -> NoReply | None:
        if reply.finish == "refusal" and not reply.text:
            # A block is stored with its reason. Without one, it may have been the finish OTHER.
            return TransientError("the reply was withheld, with no reason given.")
        return super().fault(request, reply)

    def batches(self) -> BatchApi | None:
        return _Batches(self)


def _tokens_of(result: Json) -> tuple[Token, ...]:
    def pair(entry: Json) -> tuple[str, float]:
        # A logprob of zero is left out on the wire.
        return entry.get("token", ""), entry.get("logProbability", 0.0)

    tops = [top.get("candidates", ()) for top in result.get("topCandidates") or ()]
    return tuple(
        token(*pair(chosen), map(pair, tops[i] if i < len(tops) else ()))
        for i, chosen in enumerate(result.get("chosenCandidates") or ())
    )


def _usage_of(usage: Json) -> Usage | None:
    if not usage.get("promptTokenCount"):
        return None
    read, thought = int(usage["promptTokenCount"]), int(usage.get("thoughtsTokenCount", 0))
    written = max(
        usage.get("candidatesTokenCount", 0) + thought, usage.get("totalTokenCount", 0) - read
    )
    return Usage(read, written, thought, usage.get("cachedContentTokenCount", 0))


class _Batches:
    """Gemini's batches. Rows go inline, each with its id, which comes back beside its response."""

    max_rows = 50_000
    max_bytes = 20_000_000
    finds_exactly = True

    def __init__(self, provider: Google) -> None:
        self.provider = provider

    def row(self, row_id: str, request: Request) -> Json:
        return {"request": self.provider.body(request), "metadata": {"key": row_id}}

    async def submit(self, intent: BatchIntent, rows: Sequence[Json]) -> str:
        batch = {"displayName": intent.token, "inputConfig": {"requests": {"requests": rows}}}
        path = f"{self.provider.resource}:batchGenerateContent"

        async def create(client: Any) -> str:
            return str((await self.provider.rest("POST", path, {"batch": batch}))["name"])

        return await self.provider.call(create)

    async def find(self, intent: BatchIntent) -> list[str]:
        async def search(client: Any) -> list[str]:
            query = {"pageSize": "100"}
            while True:
                page = await self.provider.rest("GET", f"batches?{urlencode(query)}")
                for batch in page.get("operations", ()):
                    if batch["metadata"].get("displayName") == intent.token:
                        return [batch["name"]]
                if not page.get("nextPageToken"):
                    return []
                query["pageToken"] = page["nextPageToken"]

        return await self.provider.call(search)

    async def has_ended(self, batch_id: str) -> bool:
        async def look(client: Any) -> bool:
            batch = await self.provider.rest("GET", batch_id)
            return bool(batch.get("done") or batch["metadata"]["state"].endswith(_ENDED))

        return await self.provider.call(look)

    async def results(self, batch_id: str) -> list[tuple[str, Reply | NoReply]]:
        async def fetch(client: Any) -> list[tuple[str, Reply | NoReply]]:
            batch = await self.provider.rest("GET", batch_id)
            output = batch["metadata"].get("output") or batch.get("response") or {}
            rows = output.get("inlinedResponses", {}).get("inlinedResponses", ())
            if not rows and batch.get("error"):
                return [("", self.provider.outcome(batch))]
            return [
                (
                    str(row.get("metadata", {}).get("key")),
                    self.provider.outcome(row.get("response") or row),
                )
                for row in rows
            ]

        return await self.provider.call(fetch)

    async def cancel(self, batch_id: str) -> None:
        await self.provider.call(lambda _: self.provider.rest("POST", f"{batch_id}:cancel", {}))
