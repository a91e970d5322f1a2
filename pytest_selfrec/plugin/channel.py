"""The link from an xdist worker to the controller's engine.

A message is one JSON text, ``[request id, method, arguments]``, and its answer is
``[request id, kind, value]``. Workers need no key, store or model.
"""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

import pytest

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.runner.plans import Plan, SuiteRef
from pytest_selfrec.runner.runner import STOPPED, Answer
from pytest_selfrec.runner.service import Selected
from pytest_selfrec.suite.loading import Overrides

_PACKED = "selfrec_properties"


class Link(Protocol):
    """The way from a test to the run's ``Service``, in this process or in another."""

    def prepare(self, selections: Mapping[Plan, Selected]) -> Future[Answer]:
        """Make ready to judge these cases. Only the first call of a run does anything."""

    def call(self, method: str, *args: Any) -> Future[Answer]:
        """Call a method of the run's ``Service``."""


class ChannelLink:
    """A worker's ``Link``."""

    def __init__(self, channel: Any, config: pytest.Config) -> None:
        self._channel = channel
        self._config = config
        self._ids = itertools.count()
        self._waiting: dict[int, Future[Answer]] = {}
        channel.setcallback(self._receive, endmarker=None)

    def prepare(self, selections: Mapping[Plan, Selected]) -> Future[Answer]:
        described = [
            {
                "name": plan.name,
                "file": _spellings(plan.ref.file, self._config),
                "keys": plan.ref.keys,
                "origin": _spellings(plan.ref.origin, self._config),
                "fingerprint": plan.fingerprint,
                "selected": selected,
            }
            for plan, selected in selections.items()
        ]
        return self.call("prepare", described)

    def call(self, method: str, *args: Any) -> Future[Answer]:
        number = next(self._ids)
        answer: Future[Answer] = Future()
        answer.set_running_or_notify_cancel()
        self._waiting[number] = answer
        try:
            self._channel.send(json.dumps([number, method, args]))
        except OSError:
            self._receive(None)
        return answer

    def _receive(self, message: str | None) -> None:
        if message is None:
            while self._waiting:
                self._waiting.popitem()[1].set_result(STOPPED)
        else:
            number, kind, value = json.loads(message)
            self._waiting.pop(number).set_result((kind, value))


def pack_properties(report: dict[str, Any]) -> None:
    """Make one text of a serialised report's properties: execnet sends values one by one."""
    properties = report.get("user_properties")
    if properties and all(type(value) in (str, int, float) for _, value in properties):
        report["user_properties"] = []
        report[_PACKED] = json.dumps(properties)


def unpack_properties(report: dict[str, Any]) -> None:
    if packed := report.pop(_PACKED, None):
        report["user_properties"] = list(map(tuple, json.loads(packed)))


def selections_from(
    described: list[dict[str, Any]], config: pytest.Config, overrides: Overrides
) -> dict[Plan, Selected]:
    """Load in the controller the suites that a worker collected."""
    selections = {}
    for entry in described:
        ref = SuiteRef(
            _found(entry["file"], config), entry["keys"], _found(entry["origin"], config)
        )
        plan = Plan(ref, entry["name"], overrides)
        if plan.fingerprint != entry["fingerprint"]:
            raise InputError(
                f"{ref.file or ref.origin}: a worker collected other cases than the controller. "
                "Give every machine the same suite, data and version of pytest-selfrec."
            )
        selections[plan] = Selected(*entry["selected"])
    return selections


def _spellings(path: Path | None, config: pytest.Config) -> list[str] | None:
    """A path, relative and absolute: a remote worker's copy of the project lies elsewhere."""
    if path is None:
        return None
    roots = (config.rootpath, config.invocation_params.dir)
    return [*(Path(os.path.relpath(path, root)).as_posix() for root in roots), str(path)]


def _found(spellings: list[str] | None, config: pytest.Config) -> Path | None:
    if spellings is None:
        return None
    roots = (config.rootpath, config.invocation_params.dir, config.rootpath)
    paths = [
        Path(os.path.abspath(root / path)) for root, path in zip(roots, spellings, strict=True)
    ]
    return next((path for path in paths if path.is_file()), paths[0])
