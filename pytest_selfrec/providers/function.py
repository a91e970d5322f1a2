"""A judge that is a Python function of the user's."""

from __future__ import annotations

import asyncio
import importlib
import importlib.util
import inspect
import json
import sys
import sysconfig
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_selfrec.core.errors import InputError, ModelUnavailable, NoReply, suggest
from pytest_selfrec.core.extensions import hash_of_files, located, run_file
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Reply, Request, Usage
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.providers.base import Provider

_imported_as: dict[Path, str] = {}
"""For each file that a judge covers, the hash of all that judge's files when last imported."""


class Function(Provider):
    """Calls ``function(input, texts)`` on a request's JSON, and replies with the result's.

    Each call of a sync function has a thread of its own, so a slow one holds up no other.
    """

    default_concurrency = 8
    remote = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._place, _, self._name = (model.function or "").rpartition(":")
        self._file = Path(model.source_file or "")
        self._files = [self._file, *map(Path, model.depends_on)]

    async def pin(self, *, offline: bool) -> Mapping[str, str]:
        return {"model": f"{self._name} {self._code}"}

    async def complete(self, request: Request) -> Reply:
        try:
            case = json.loads(request.messages[-1].content)
            arguments = case["input"], case["texts"]
        except (ValueError, LookupError, TypeError):
            raise NoReply("it is a function, which judges texts and takes no prompt.") from None
        try:
            function = self.load()
        except InputError as error:
            raise ModelUnavailable(str(error)) from None
        limit = asyncio.timeout(self.model.timeout)
        try:
            async with limit:
                result = await _in_a_thread(lambda: function(*arguments))
                if inspect.isawaitable(result):
                    result = await result
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # sys.exit() and pytest.fail() too are one verdict's.
            if limit.expired():
                raise NoReply(f"no result within {self.model.timeout:g} s.") from None
            raise NoReply(located(error, self._file)) from None
        return Reply(text=json.dumps(result, default=_plain), usage=Usage(0, 0))

    def load(self) -> Callable[..., Any]:
        """The function, imported at the first call. Raises ``InputError``."""
        return self._function

    @cached_property
    def _code(self) -> str:
        return hash_of_files(self._files)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        try:
            module = self._import()
        except (Exception, SystemExit) as error:
            raise InputError(f"{located(error, self._file)}. Correct the file.") from None
        try:
            function: Callable[..., Any] = attrgetter(self._name)(module)
        except AttributeError:
            hint = suggest(self._name, [n for n, value in vars(module).items() if callable(value)])
            raise InputError(f"{self._file} has no function {self._name!r}. {hint}") from None
        try:
            inspect.signature(function).bind("", [])
        except TypeError:
            raise InputError(f"{self._name} must take two arguments: (input, texts).") from None
        self._check_its_file_is_covered(function)
        return function

    def _import(self) -> ModuleType:
        for file in self._files:
            if file.suffix == ".py" and _imported_as.get(file) != self._code:
                _forget(file)
                _imported_as[file] = self._code
        if not self._place.endswith(".py"):
            return importlib.import_module(self._place)
        if str(self._file.parent) not in sys.path:
            sys.path.append(str(self._file.parent))
        name = f"_selfrec_plugin_{digest(self._place, self._code)[:12]}"
        return sys.modules.get(name) or run_file(self._file, name)

    def _check_its_file_is_covered(self, function: Callable[..., Any]) -> None:
        """An edit to a function that is only imported would otherwise go unnoticed."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        home = Path(code.co_filename if code else self._file).resolve()
        installed = any(home.is_relative_to(sysconfig.get_path(n)) for n in ("purelib", "stdlib"))
        if home.is_file() and not installed and home not in map(Path.resolve, self._files):
            raise InputError(f"{self._name} is defined in {home}. Add that file to depends_on.")


def _forget(file: Path) -> None:
    """Have the next import read the file anew: a notebook's process outlives an edit."""
    with suppress(OSError):
        Path(importlib.util.cache_from_source(str(file))).unlink()
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        alike = isinstance(path, str) and path.endswith(file.name) and name != "__main__"
        if alike and Path(str(path)).resolve() == file.resolve():
            del sys.modules[name]
            parent, _, child = name.rpartition(".")
            if getattr(sys.modules.get(parent), child, None) is module:
                delattr(sys.modules[parent], child)


async def _in_a_thread(call: Callable[[], Any]) -> Any:
    """Await a call in a daemon thread, which unlike an executor's does not hold up Ctrl-C."""
    outcome: Future[tuple[Any, BaseException | None]] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result((call(), None))
            except BaseException as error:
                outcome.set_result((None, error))

    threading.Thread(target=work, daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return result


def _plain(value: Any) -> Any:
    """An enum, a decimal or an array's scalar as JSON can hold it."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "item"):
        return value.item()
    raise NoReply(
        f"it returned a {type(value).__name__}. Return a position from 1, 'tie', a number, "
        "a bool or None."
    )
