"""The batch endpoints of the loopback server."""

import asyncio
import json
import random
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from aiohttp import web

from tests.support.dialects import DIALECTS
from tests.support.wire import Fault, Raw, Refused, require

PAGE = 2
"""Lists come in short pages, so that a client that reads only the first one is caught."""


@dataclass
class Batch:
    id: str
    provider: str
    rows: dict
    """Row id to its ``Call``, or to the ``Refused`` that it will fail with."""
    label: str | None = None
    input_file: str | None = None
    created: float = field(default_factory=time.time)
    state: str = "pending"
    """``pending``, ``completed``, ``cancelled`` or ``failed``."""
    results: list = field(default_factory=list)
    """``(row id, status, body)``; the status of an expired row is ``None``."""


class Batches:
    """``server.batches``. A batch ends when it is next looked at, unless ``hold`` is set."""

    def __init__(self, server):
        self.server = server
        self.made = []
        self.hold = False
        self.max_rows = 50_000
        self.queue_rows = None
        """The most rows that Google lets wait at once. A batch past it gets a 429."""
        self.on_create = lambda batch: None
        """Runs once a batch exists and before its id is sent. It may return a ``Fault``."""
        self.before = lambda request: None
        """Runs before any batch request is served. It may return a ``Fault``."""
        self.tamper = lambda results: results
        """Changes a batch's results, which are already shuffled."""
        self.failure = None
        """A message with which batches fail as a whole."""
        self.files = {}
        self._lock = asyncio.Lock()

    @property
    def row_ids(self):
        """The id of every row ever submitted, repeats included."""
        return [row_id for batch in self.made for row_id in batch.rows]

    def add_routes(self, router):
        for api in (_OpenAI(self), _Together(self), _Anthropic(self), _Google(self)):
            for method, path, handler in api.routes():
                router.add_route(method, f"/{api.name}{path}", partial(self._serve, api, handler))

    async def _serve(self, api, handler, request):
        dialect = DIALECTS[api.name]
        try:
            keyed = dialect.key(request.headers) or request.method == "PUT"
            result = self.before(request) if keyed else Fault("bad_key")
            result = result or await handler(request)
        except Refused as refusal:
            self.server.refused.append(str(refusal))
            status, body = dialect.error("bad_request", message=str(refusal))
            return web.json_response(body, status=status)
        except KeyError:
            result = Fault("unknown_model")
        if isinstance(result, Fault):
            return await self.server.fail(dialect, request, result)
        return result if isinstance(result, web.Response) else web.json_response(result)

    def create(self, provider, rows, model=None, headers=None, **facts):
        require(0 < len(rows) <= self.max_rows, "The batch has too many rows, or none.")
        require(len(dict(rows)) == len(rows), "Each custom_id must be unique.")
        require(all(re.fullmatch(r"[\w-]{1,64}", row_id) for row_id, _ in rows), "Bad custom_id.")
        require(len({body.get("model") for _, body in rows}) == 1, "One model a batch.")
        batch = Batch(f"b{len(self.made) + 1}", provider, {}, **facts)
        for row_id, body in rows:
            try:
                batch.rows[row_id] = DIALECTS[provider].read(body, model, headers)
            except Refused as refusal:
                self.server.refused.append(str(refusal))
                batch.rows[row_id] = refusal
        self.made.append(batch)
        return batch

    async def look(self, request):
        batch = {batch.id: batch for batch in self.made}[request.match_info["id"]]
        async with self._lock:
            if request.path.endswith("cancel") and batch.state == "pending":
                batch.state = "cancelled"
            elif batch.state == "pending" and self.failure:
                batch.state = "failed"
            elif batch.state == "pending" and not self.hold:
                results = [(row_id, *await self._run(batch, row_id)) for row_id in batch.rows]
                random.Random(batch.id).shuffle(results)
                batch.results = self.tamper([row for row in results if row[1] != "missing"])
                batch.state = "completed"
        return batch

    async def _run(self, batch, row_id):
        call, dialect = batch.rows[row_id], DIALECTS[batch.provider]
        if isinstance(call, Refused):
            return dialect.error("bad_request", message=str(call))
        call.batch = batch.id
        result = await self.server.answer(call)
        if isinstance(result, Raw):
            return result.status, result.body
        if not isinstance(result, Fault):
            return 200, dialect.write(call, result)
        if result.kind in ("missing", "expired"):
            return ("missing" if result.kind == "missing" else None), None
        return dialect.error(result.kind)

    def page(self, provider, after):
        """The newest batches after this id, and whether there are more."""
        batches = [batch for batch in reversed(self.made) if batch.provider == provider]
        start = [batch.id for batch in batches].index(after) + 1 if after else 0
        return batches[start : start + PAGE], len(batches) > start + PAGE


class _Api:
    def __init__(self, batches):
        self.batches = batches

    def created(self, batch, body):
        return self.batches.on_create(batch) or body

    async def retrieve(self, request):
        return self.show(await self.batches.look(request))


class _OpenAI(_Api):
    name = "openai"

    def routes(self):
        yield "POST", "/v1/files", self.upload
        yield "GET", "/v1/files/{id}/content", self.content
        yield "POST", "/v1/batches", self.create
        yield "GET", "/v1/batches", self.list
        yield "GET", "/v1/batches/{id}", self.retrieve
        yield "POST", "/v1/batches/{id}/cancel", self.retrieve

    async def upload(self, request):
        form = await request.post()
        require(form["purpose"] == "batch", "Invalid purpose.")
        file_id = f"file-{len(self.batches.files)}"
        with form["file"].file as content:
            self.batches.files[file_id] = {"content": content.read()}
        return {"id": file_id}

    async def content(self, request):
        return web.Response(body=self.batches.files[request.match_info["id"]]["content"])

    def lines(self, file_id):
        return [json.loads(line) for line in self.batches.files[file_id]["content"].splitlines()]

    async def create(self, request):
        body = await request.json()
        lines = self.lines(body["input_file_id"])
        require(body["completion_window"] == "24h", "Invalid completion_window.")
        require({line["url"] for line in lines} == {body["endpoint"]}, "One endpoint a batch.")
        rows = [(line["custom_id"], line["body"]) for line in lines]
        batch = self.batches.create(self.name, rows, label=body.get("metadata"))
        return self.created(batch, self.show(batch))

    async def list(self, request):
        batches, more = self.batches.page(self.name, request.query.get("after"))
        return {"data": [self.show(batch) for batch in batches], "has_more": more}

    def show(self, batch):
        body = {"id": batch.id, "created_at": int(batch.created), "metadata": batch.label}
        if batch.state == "failed":
            body["errors"] = {"data": [{"message": self.batches.failure}]}
        return {**body, **self.outputs(batch), "status": self.status(batch)}

    def status(self, batch):
        return "in_progress" if batch.state == "pending" else batch.state

    def outputs(self, batch):
        files = {}
        for row_id, status, body in batch.results:
            line = {"custom_id": row_id, "response": {"status_code": status, "body": body}}
            if status is None:
                error = {"code": "batch_expired", "message": "The window ended first."}
                line = {"custom_id": row_id, "response": None, "error": error}
            files.setdefault("output" if status == 200 else "error", []).append(line)
        for kind, lines in files.items():
            self.batches.files[f"{batch.id}-{kind}"] = {"content": _jsonl(lines)}
        return {f"{kind}_file_id": f"{batch.id}-{kind}" for kind in files}


class _Together(_OpenAI):
    name = "together"

    def routes(self):
        yield from super().routes()
        yield "PUT", "/bucket/{id}", self.put
        yield "POST", "/v1/files/{id}/preprocess", self.file
        yield "GET", "/v1/files/{id}", self.file

    async def upload(self, request):
        form = await request.post()
        require(form["purpose"] == "batch-api", "Invalid purpose.")
        for file_id, file in self.batches.files.items():
            if file.get("checksum") == form["checksum"] and "content" in file:
                return web.json_response({"file_id": file_id}, status=409)
        file_id = f"file-{len(self.batches.files)}"
        self.batches.files[file_id] = {"name": form["file_name"], "checksum": form["checksum"]}
        location = f"{self.batches.server.url(self.name)}/bucket/{file_id}"
        return web.Response(
            status=302, headers={"Location": location, "X-Together-File-Id": file_id}
        )

    async def put(self, request):
        self.batches.files[request.match_info["id"]]["content"] = await request.read()
        return web.Response()

    async def file(self, request):
        file = self.batches.files[request.match_info["id"]]
        return {
            "id": request.match_info["id"],
            "filename": file["name"],
            "bytes": len(file["content"]),
            "created_at": 1,
            "FileType": "jsonl",
            "object": "file",
            "purpose": "batch-api",
        }

    async def create(self, request):
        file_id = (await request.json())["input_file_id"]
        rows = [(line["custom_id"], line["body"]) for line in self.lines(file_id)]
        batch = self.batches.create(self.name, rows, input_file=file_id)
        return self.created(batch, {"job": self.show(batch)})

    async def list(self, request):
        return [self.show(batch) for batch in self.batches.made if batch.provider == self.name]

    def show(self, batch):
        return {
            "id": batch.id,
            "created_at": _iso(batch.created),
            "input_file_id": batch.input_file,
            "status": self.status(batch).upper(),
            "error": self.batches.failure if batch.state == "failed" else None,
            **self.outputs(batch),
        }


class _Anthropic(_Api):
    name = "anthropic"

    def routes(self):
        yield "POST", "/v1/messages/batches", self.create
        yield "GET", "/v1/messages/batches", self.list
        yield "GET", "/v1/messages/batches/{id}", self.retrieve
        yield "POST", "/v1/messages/batches/{id}/cancel", self.retrieve
        yield "GET", "/v1/messages/batches/{id}/results", self.results

    async def create(self, request):
        rows = [(row["custom_id"], row["params"]) for row in (await request.json())["requests"]]
        batch = self.batches.create(self.name, rows, headers=request.headers)
        return self.created(batch, self.show(batch))

    async def list(self, request):
        batches, more = self.batches.page(self.name, request.query.get("after_id"))
        last = batches[-1].id if batches else None
        return {"data": [self.show(b) for b in batches], "has_more": more, "last_id": last}

    async def results(self, request):
        def result(status, body):
            if status is None:
                return {"type": "expired"}
            if status == 200:
                return {"type": "succeeded", "message": body}
            return {"type": "errored", "error": body}

        batch = await self.batches.look(request)
        require(batch.state != "pending", "The batch has not ended.")
        lines = [{"custom_id": row[0], "result": result(*row[1:])} for row in batch.results]
        return web.Response(body=_jsonl(lines))

    def show(self, batch):
        pending = batch.state == "pending"
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": batch.id,
            "created_at": _iso(batch.created),
            "processing_status": "in_progress" if pending else "ended",
            "request_counts": {**counts, "processing" if pending else "succeeded": len(batch.rows)},
        }


class _Google(_Api):
    name = "google"

    def routes(self):
        yield "POST", "/v1beta/models/{model}:batchGenerateContent", self.create
        yield "GET", "/v1beta/batches", self.list
        yield "POST", "/v1beta/batches/{id}:cancel", self.retrieve
        yield "GET", "/v1beta/batches/{id}", self.retrieve

    async def create(self, request):
        require(request.content_length < 20 * 2**20, "Request payload size exceeds the limit.")
        body = (await request.json())["batch"]
        lines = body["inputConfig"]["requests"]["requests"]
        rows = [(line["metadata"]["key"], line["request"]) for line in lines]
        queued = sum(len(batch.rows) for batch in self.batches.made if batch.state == "pending")
        if self.batches.queue_rows is not None and queued + len(rows) > self.batches.queue_rows:
            return Fault(429)
        model = request.match_info["model"]
        batch = self.batches.create(self.name, rows, model, label=body["displayName"])
        return self.created(batch, self.show(batch))

    async def list(self, request):
        batches, more = self.batches.page(self.name, request.query.get("pageToken"))
        page = {"operations": [self.show(batch) for batch in batches]} if batches else {}
        return {**page, "nextPageToken": batches[-1].id} if more else page

    def show(self, batch):
        def row(row_id, status, body):
            error = body or {"error": {"code": 4, "message": "Deadline exceeded."}}
            return {"metadata": {"key": row_id}, **({"response": body} if status == 200 else error)}

        state = "succeeded" if batch.state == "completed" else batch.state
        facts = {"displayName": batch.label, "state": f"BATCH_STATE_{state.upper()}"}
        if batch.results:
            rows = [row(*result) for result in batch.results]
            facts["output"] = {"inlinedResponses": {"inlinedResponses": rows}}
        error = {"error": {"code": 8, "message": self.batches.failure}} if state == "failed" else {}
        return {"name": f"batches/{batch.id}", "metadata": facts, **error}


def _jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def _iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()
