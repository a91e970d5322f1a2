"""Requests to a local model, as jobs for the child process."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from pytest_selfrec.core.extensions import register_provider
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Reply, Request, Settings, thinks
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.providers.base import Provider
from pytest_selfrec.providers.local import identity
from pytest_selfrec.providers.local.process import Connection
from pytest_selfrec.providers.local.wire import Completion, DefaultDtype, Embedding, Weights

T = TypeVar("T")


@register_provider("local")
class LocalProvider(Provider):
    """A transformers model from the Hugging Face hub or a folder."""

    default_concurrency = 512  # The more requests the child sees, the more prefixes it can share.
    remote = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.connection = Connection()
        self._pinning = asyncio.Lock()
        self._pins: dict[str, str] = {}

    async def complete(self, request: Request) -> Reply:
        weights = await self.weights()
        job: Completion | Embedding
        if request.embed:
            identity.require(self.model, "sentence_transformers")
            job = Embedding(weights=weights, text=request.messages[-1].content)
        else:
            job = self._completion(request, weights)
        reply: Reply = await self.connection.call(job)
        return reply

    def _completion(self, request: Request, weights: Weights) -> Completion:
        settings = request.settings
        # Models that drew the same noise would write more alike than independent samples do.
        which = self.model.training_key or weights.content
        seed = digest(settings.seed, request.messages, request.repeat, weights.revision, which)
        return Completion(
            weights=weights,
            messages=request.messages,
            opening=request.opening,
            options=request.options,
            thinks=request.thinks and not request.options,
            variables=dict(self.model.extra),
            cap=self.output_cap(request) if request.thinks else settings.max_tokens,
            answer_cap=settings.max_tokens,
            temperature=settings.temperature or 0.0,
            seed=int(seed, 16),
            logprobs=request.logprobs,
        )

    async def weights(self) -> Weights:
        """What the child must load for this model."""
        pins = await self.pin(offline=False)
        return Weights(
            source=self.model.model,
            revision=pins.get("revision"),
            dtype=pins["dtype"],
            device=self.model.device,
            adapter=self.model.adapter,
            content=(pins.get("model", ""), pins.get("adapter", "")),
        )

    async def pin(self, *, offline: bool) -> Mapping[str, str]:
        if offline:
            return await _in_thread(self._declared)
        async with self._pinning:
            if not self._pins:
                self._pins = await self._resolve()
        return self._pins

    def _declared(self) -> dict[str, str]:
        """What the entry itself fixes.

        The hub's cache is left out: it may hold another commit than the replies to be replayed.
        """
        model = self.model
        pins = {"dtype": model.dtype} if model.dtype else {}
        if identity.is_folder(model):
            pins["model"] = identity.content(model, model.model, "config.json")
        elif model.revision and identity.is_commit(model.revision):
            pins["revision"] = model.revision
        if model.adapter:
            pins["adapter"] = identity.content(model, model.adapter, "adapter_config.json")
        return pins

    async def _resolve(self) -> dict[str, str]:
        model = self.model
        identity.require(model, "torch", "transformers", "peft")
        dtype = identity.known_dtype(model)
        pins = await _in_thread(self._declared)
        if not identity.is_folder(model):
            pins["revision"] = await _in_thread(lambda: identity.commit(model))
        pins["dtype"] = dtype or await self.connection.call(DefaultDtype(model.device))
        return pins

    async def close(self) -> None:
        self.connection.close()

    def unsupported(self, settings: Settings) -> list[str]:
        name, notes = self.model.name, []
        if thinks(self.model, settings) and not identity.can_think(self.model):
            notes.append(f"{name}'s chat template has no <think> block, so it answers directly.")
        if self.model.reasoning_effort:
            notes.append(f"{name} is local and takes no reasoning_effort, so none is set.")
        return notes


async def _in_thread(work: Callable[[], T]) -> T:
    """Like ``asyncio.to_thread``, but Ctrl-C does not wait for a long hash or a slow hub."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="selfrec-pin", daemon=True).start()
    return await asyncio.wrap_future(future)
