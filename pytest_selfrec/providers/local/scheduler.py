"""Which job the child works on next."""

from __future__ import annotations

from typing import Any, Protocol

import torch

from pytest_selfrec.core.errors import ModelUnavailable, NoReply
from pytest_selfrec.core.text import one_line
from pytest_selfrec.providers.local import devices
from pytest_selfrec.providers.local.inference import Completer, Embedder
from pytest_selfrec.providers.local.loading import Shelf
from pytest_selfrec.providers.local.training import Trainer
from pytest_selfrec.providers.local.wire import (
    Completion,
    DefaultDtype,
    Embedding,
    Job,
    Progress,
    Send,
    Training,
    Weights,
)


class Worker(Protocol):
    """Does one kind of job on one model, a short step at a time."""

    def __init__(self, weights: Weights, shelf: Shelf, send: Send) -> None: ...

    def add(self, ticket: int, job: Any) -> None: ...

    def withdraw(self, ticket: int) -> None: ...

    def step(self) -> None: ...


_WORKERS: dict[type, type[Worker]] = {Completion: Completer, Embedding: Embedder, Training: Trainer}


class Scheduler:
    """Runs the child's jobs.

    It stays with one model until it has no jobs left, then turns to the oldest job.
    After an error, such as running out of memory, the jobs start again with half as many at a
    time, so that only one that fails alone is failed.
    """

    def __init__(self, send: Send) -> None:
        devices.configure()
        self._send = send
        self._shelf = Shelf()
        self._waiting: dict[tuple[type, Weights], dict[int, Job]] = {}
        self._started: dict[int, Job] = {}
        self._worker: Worker | None = None
        self._limit: int | None = None

    @property
    def idle(self) -> bool:
        return not self._waiting

    def accept(self, ticket: int, job: Job | None) -> None:
        if job is None:
            for jobs in self._waiting.values():
                jobs.pop(ticket, None)
            if self._started.pop(ticket, None) and self._worker:
                self._worker.withdraw(ticket)
        elif isinstance(job, DefaultDtype):
            self._send(ticket, devices.default_dtype(job.device))
        else:
            self._waiting.setdefault((type(job), job.weights), {})[ticket] = job

    def step(self) -> None:
        if self.idle:
            return
        group, waiting = next(iter(self._waiting.items()))
        try:
            if waiting or self._started:
                self._work(group, waiting)
        except Exception as error:
            self._worker = None
            self._recover(group, error)
        if not self._waiting[group] and not self._started:
            del self._waiting[group]
            self._worker = self._limit = None

    def _work(self, group: tuple[type, Weights], waiting: dict[int, Job]) -> None:
        kind, weights = group
        if self._worker is None:
            self._worker = _WORKERS[kind](weights, self._shelf, self._reply)
        room = None if self._limit is None else self._limit - len(self._started)
        for ticket in list(waiting)[:room]:
            job = self._started[ticket] = waiting.pop(ticket)
            self._worker.add(ticket, job)
        with torch.no_grad():
            self._worker.step()

    def _reply(self, ticket: int, value: object) -> None:
        if not isinstance(value, Progress):
            del self._started[ticket]
        self._send(ticket, value)

    def _recover(self, group: tuple[type, Weights], error: Exception) -> None:
        started, waiting = self._started, self._waiting[group]
        self._started, self._limit = {}, None
        if devices.is_out_of_memory(error):
            self._shelf.clear()
        if len(started) > 1 and not isinstance(error, NoReply):
            self._limit = len(started) // 2
            self._waiting[group] = started | waiting
            return
        failure = _explain(group[1], error, loading=not started)
        for ticket in list(started or waiting):
            waiting.pop(ticket, None)
            self._send(ticket, failure)


def _explain(weights: Weights, error: Exception, *, loading: bool) -> NoReply:
    if isinstance(error, NoReply):
        return error
    kind = ModelUnavailable if loading else NoReply
    if devices.is_out_of_memory(error):
        return kind(
            f"{weights.source} ran out of memory in {weights.dtype}. Free some, or use shorter "
            "texts, a smaller model or a smaller dtype."
        )
    what = weights.source + (f" with the adapter {weights.adapter}" if weights.adapter else "")
    return kind(
        f"{what} {'could not be loaded' if loading else 'failed'}: {type(error).__name__}: "
        f"{one_line(str(error))} Check the model's entry and files, and that this version of "
        "transformers supports it."
    )
