"""Together's chat completions and batches."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_selfrec.core.requests import Request
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.providers.base import BatchApi, BatchIntent
from pytest_selfrec.providers.batch_files import CLOCK_SKEW, FileBatches, write_rows
from pytest_selfrec.providers.chat import ALWAYS_THINKS, NEVER_THINKS, Chat
from pytest_selfrec.providers.failures import NotFound
from pytest_selfrec.providers.hosted import Json, Plan, post

_PATH = "/v1/chat/completions"
_CHAT_HOST = "https://api-inference.together.ai"


class Together(Chat):
    """A model that Together serves."""

    key_names = ("TOGETHER_API_KEY",)
    url_variable = "TOGETHER_BASE_URL"
    default_url = "https://api.together.ai"
    httpx_name = "httpx"

    def url(self) -> str:
        return (super().url() or "").rstrip("/").removesuffix("/v1")

    def connect(self) -> Any:
        import together

        return together.AsyncTogether(api_key=self.api_key(), **self.client_options())

    def fill(self, plan: Plan) -> None:
        model = self.model
        fixed = ALWAYS_THINKS.search(model.model)
        if plan.thinks:
            plan.allow_thinking()
            if model.reasoning_effort:
                plan.fields["reasoning_effort"] = model.reasoning_effort
        elif "gpt-oss" in model.model:
            plan.cannot_stop_thinking("low effort is sent")
            plan.fields["reasoning_effort"] = "low"
        elif fixed:
            plan.cannot_stop_thinking("it reasons first")
        if not fixed and (model.thinking or plan.thinks or not NEVER_THINKS.search(model.model)):
            plan.fields["reasoning"] = {"enabled": plan.thinks}
        plan.fields |= {**plan.temperature(), "max_tokens": plan.cap}

    def ask_logprobs(self, count: int) -> Json:
        return {"logprobs": count}

    async def send(self, client: Any, body: Json, timeout: float) -> str | bytes:
        host = _CHAT_HOST if self.url() == self.default_url else ""
        return await post(client, host + _PATH, body, timeout=timeout)

    def batches(self) -> BatchApi:
        return _Batches(self)


class _Batches(FileBatches):
    """Together's batches.

    A batch carries no label here, so its input file's name does. The name comes from the rows,
    because Together answers a second upload of the same content with the first file.
    """

    max_rows = 50_000
    max_bytes = 100_000_000
    finds_exactly = True

    def row(self, row_id: str, request: Request) -> Json:
        return {"custom_id": row_id, "body": self.provider.body(request)}

    async def submit(self, intent: BatchIntent, rows: Sequence[Json]) -> str:
        async def create(client: Any) -> str:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, _file_name(intent))
                path.write_bytes(write_rows(rows))
                file = await client.files.upload(path, purpose="batch-api", check=False)
            return str((await client.batches.create(endpoint=_PATH, input_file_id=file.id)).job.id)

        return await self.provider.call(create)

    async def find(self, intent: BatchIntent) -> list[str]:
        async def recent(client: Any) -> list[tuple[str, str]]:
            return [
                (batch.id, batch.input_file_id)
                for batch in await client.batches.list() or ()
                if not batch.created_at
                or batch.created_at.timestamp() >= intent.created - CLOCK_SKEW
            ]

        name = _file_name(intent)
        batches = await self.provider.call(recent)
        return [batch for batch, file in batches if await self._name_of(file) == name]

    async def _name_of(self, file_id: str) -> str:
        try:
            file = await self.provider.call(lambda client: client.files.retrieve(file_id))
        except NotFound:
            return ""
        return str(file.filename)

    async def download(self, client: Any, file_id: str) -> bytes:
        return bytes(await (await client.files.content(file_id)).read())


def _file_name(intent: BatchIntent) -> str:
    return f"selfrec-{digest(sorted(intent.row_ids))[:32]}.jsonl"
