"""A loopback server that speaks for every hosted provider.

::

    with Server(reply=lambda call: "1", latency=0.2) as server:
        ...  # give a model base_url=server.url("anthropic"), and any key
    assert len(server.calls) == 40
"""

import asyncio
import inspect
import json
import socket
import threading
from functools import partial

from aiohttp import web

from pytest_selfrec.core.requests import Usage
from tests.support.batch_server import Batches
from tests.support.clouds import ROUTES
from tests.support.dialects import DIALECTS
from tests.support.prompt_cache import PromptCache
from tests.support.wire import FATAL, TRANSIENT, Answer, Call, Fault, Raw, Refused, require

__all__ = ["FATAL", "TRANSIENT", "Answer", "Call", "Fault", "Raw", "Server"]

SERVICES = {**DIALECTS, **ROUTES}


class Server:
    """``reply(call)`` gives a text, an ``Answer``, a ``Fault`` or a ``Raw``. It runs in the
    server's thread, and may be async. What it raises is raised again when the server is left."""

    def __init__(self, reply=lambda call: "1", latency=0.0, port=0):
        self.reply = reply
        self.latency = latency
        self.port = port
        self.calls = []
        """Every call given to ``reply``, in order of arrival."""
        self.refused = []
        """Why each request that the real service would refuse was refused."""
        self.usage = {}
        """The ``Usage`` billed, by model. A call is billed even if its client has gone."""
        self.window = None
        """The tokens that a prompt and its cap may have together, as at vLLM."""
        self.cuts_prompts = False
        """Whether a prompt past the window is cut and answered, as by Ollama."""
        self.live_ids_only = False
        """Whether ids that Together has dropped are refused, and xAI's retired ones redirected."""
        self.batches = Batches(self)
        self.cache = PromptCache()
        self.in_flight = 0
        self.peak = 0
        self._errors = []
        self._thread = None

    def url(self, provider="openai-compatible"):
        """The ``base_url`` for a model of this provider."""
        return f"http://127.0.0.1:{self.port}/{provider}{SERVICES[provider].root}"

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port = listener.getsockname()[1]
        ready = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener, ready)), daemon=True
        )
        self._thread.start()
        assert ready.wait(30), "the server did not start"
        return self

    def __exit__(self, *exc_info):
        self.stop()
        if self._errors:
            raise self._errors[0]

    def stop(self):
        """Drop every connection and stop listening, as a killed server would."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopped.set)
            self._thread.join()

    async def _serve(self, listener, ready):
        self._loop = asyncio.get_running_loop()
        self._stopped = asyncio.Event()
        app = web.Application(client_max_size=2**28)
        for name, dialect in SERVICES.items():
            for path in dialect.paths:
                app.router.add_post(f"/{name}{path}", partial(self._chat, dialect))
        self.batches.add_routes(app.router)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        ready.set()
        await self._stopped.wait()
        await runner.cleanup()

    async def answer(self, call):
        """Record the call, and bill what ``reply`` makes of it."""
        if fault := self._obstacle(call):
            self.refused.append(f"{call.model}: {fault.kind}")
            return fault
        self.calls.append(call)
        self.cache.bill(call)
        try:
            result = self.reply(call)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            self._errors.append(error)
            return Fault("bad_request")
        if isinstance(result, Fault | Raw):
            return result
        answer = (Answer(result) if isinstance(result, str) else result).billed(call)
        if self.live_ids_only and call.model.startswith("grok-4-1-fast"):
            answer.served = "grok-4.3"
        if answer.usage and self.window and call.prompt_tokens > self.window:
            answer.usage = answer.usage._replace(input=self.window)
        if answer.usage:
            before = self.usage.get(call.model, Usage(0, 0))
            self.usage[call.model] = Usage(*map(sum, zip(before, answer.usage, strict=True)))
        return answer

    def _obstacle(self, call):
        if self.window and not self.cuts_prompts and call.prompt_tokens + call.cap > self.window:
            return Fault("too_long")
        if (
            self.live_ids_only
            and call.provider == "together"
            and not call.model.startswith("team/")
        ):
            from genai_prices.data import providers

            [together] = (provider for provider in providers if provider.id == "together")
            return None if together.find_model(call.model.lower()) else Fault("unknown_model")
        return None

    async def _chat(self, dialect, request):
        try:
            body = json.loads(await request.read())
        except ConnectionError:
            return web.Response(status=400)
        if dialect.needs_key and not dialect.key(request.headers):
            return _json(*dialect.error("bad_key"))
        try:
            require(("input" in body) == request.path.endswith("/responses"), "Wrong endpoint.")
            call = dialect.read(body, request.match_info.get("model"), request.headers)
        except Refused as refusal:
            self.refused.append(str(refusal))
            return _json(*dialect.error("bad_request", message=str(refusal)))
        call.headers = request.headers
        call.wire = request.raw_path, request.raw_headers, await request.read()
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            result = await self.answer(call)
            if self.latency:
                await asyncio.sleep(self.latency)
            if isinstance(result, Fault):
                return await self.fail(dialect, request, result)
            if isinstance(result, Raw):
                return _json(result.status, result.body, result.headers)
            self.cache.keep(call)
            return _json(200, dialect.write(call, result))
        finally:
            self.in_flight -= 1

    async def fail(self, dialect, request, fault):
        """The response that a fault gives."""
        if fault.kind == "broken_json":
            return _json(200, b'{"choices": [{"mess')
        if fault.kind == "stall":
            while request.transport is not None:
                await asyncio.sleep(0.02)
        if fault.kind in ("drop", "stall"):
            if request.transport is not None:
                request.transport.abort()
            return web.Response()
        headers = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
        return _json(*dialect.error(fault.kind, dialect.key(request.headers)), headers)


def _json(status, body, headers=None):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return web.Response(
        status=status, body=content, headers=headers, content_type="application/json"
    )
